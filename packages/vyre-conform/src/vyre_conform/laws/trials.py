"""Builds the trials in which a backend evaluates laws, and generates their inputs."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vyre_conform.check import LawCoverage
from vyre_conform.laws.building import build_formula
from vyre_conform.reference.values import Values, from_bits
from vyre_conform.strategies.values import (
    cartesian_product,
    generate_random_rows,
    get_eight_bit_values,
    sample_edge_rows,
)
from vyre_conform.trial import ROWS_PER_TRIAL, Trial, build_elementwise_trial
from vyre_spec import BOOL, U32, Buffer, Builder, Memory, Type, Value
from vyre_spec.certificate import Evidence
from vyre_spec.laws import Law

_MAX_ENUMERATED_ROWS = 1 << 16

Rows = tuple[list[Values], tuple[Evidence, ...]]


@dataclass(frozen=True, kw_only=True)
class LawTrial(Trial):
    """A trial of several laws. Each row of output `held` has one bit per law that holds.

    A backend that writes nothing therefore fails every law.
    """

    laws: Sequence[Law]
    type: Type

    def iter_subchecks(self) -> Iterator["LawTrial"]:
        columns = [array for name, array in self.inputs.items() if name != "zero"]
        for law in self.laws if len(self.laws) > 1 else ():
            yield build_law_trial([law], self.type, (columns, self.law_coverage[0].evidence))


def build_law_trial(laws: Sequence[Law], type_: Type, rows: Rows) -> LawTrial:
    """Build a trial that evaluates `laws` on `type_` for each of `rows`.

    The variables of all the laws must have the same types, when ordered by name.
    """
    columns, evidence = rows

    def build_result_mask(builder: Builder, *values: Value) -> dict[str, Value]:
        # An optimization barrier: an optimizer that saw equal operands would fold the law away.
        zero = builder.read_only("zero", U32)[0]
        use_counter = itertools.count(1)
        mask = builder.lit(0)
        for bit, law in enumerate(laws):
            memories = dict(zip(law.get_variables(type_), builder.buffers, strict=False))

            def read_variable(name: str, memories: dict[str, Buffer] = memories) -> Value:
                return Memory(builder, memories[name])[
                    builder.invocation_id() + zero * next(use_counter)
                ]

            def wrap_constant(value: Value) -> Value:
                other = builder.lit_from_bits(int(not value.constant), value.type)
                return (zero == next(use_counter)).select(other, value)

            mask |= (
                build_formula(builder, law, type_, read_variable, wrap_constant)
                .build_predicate()
                .cast(U32)
                << bit
            )
        return {"held": mask}

    trial = build_elementwise_trial("", columns, build_result_mask)
    return LawTrial(
        f"On {type_}, {'; '.join(map(str, laws))}.",
        trial.program,
        trial.workgroups,
        {**trial.inputs, "zero": np.zeros(1, np.uint32)},
        trial.sizes,
        {"held": np.full(len(columns[0]), (1 << len(laws)) - 1, np.uint32)},
        law_coverage=tuple(LawCoverage(str(law), type_, evidence) for law in laws),
        laws=laws,
        type=type_,
    )


def generate_law_rows(
    types: Sequence[Type], samples: int, rng: np.random.Generator, *, triples: bool = False
) -> Iterator[Rows]:
    """Yield input columns for variables of `types`, with the kinds of evidence that they give.

    Small domains are enumerated. Others get edge values, 8-bit values and `samples` random rows
    from `rng`. The 8-bit values are combined pairwise, unless `triples` is set.
    """
    sizes = [2 if type_ is BOOL else 1 << type_.bits for type_ in types]
    if math.prod(sizes) <= _MAX_ENUMERATED_ROWS:
        all_values = [
            from_bits(type_, np.arange(size)) for type_, size in zip(types, sizes, strict=True)
        ]
        yield cartesian_product(all_values), ("all-values",)
        return
    eight_bit_values = list(map(get_eight_bit_values, types))
    row_sets = (
        sample_edge_rows(types, rng),
        _build_pairwise_columns(eight_bit_values),
        generate_random_rows(types, min(samples, _MAX_ENUMERATED_ROWS), rng),
    )
    columns = [np.concatenate(chunks) for chunks in zip(*row_sets, strict=True)]
    yield columns, ("edges", "8-bit" if len(types) <= 2 else "8-bit-pairs", "random")
    for start in range(_MAX_ENUMERATED_ROWS, samples, ROWS_PER_TRIAL):
        yield generate_random_rows(types, min(samples - start, ROWS_PER_TRIAL), rng), ("random",)
    for start in range(0, 1 << 24, ROWS_PER_TRIAL) if triples and len(types) == 3 else ():
        yield (
            cartesian_product(eight_bit_values, np.arange(start, start + ROWS_PER_TRIAL)),
            ("8-bit",),
        )


def _build_pairwise_columns(choices: Sequence[Values]) -> list[Values]:
    """Return columns from `choices` in which any two of the first three cover every value pair."""
    if len(choices) == 1:
        return list(choices)
    first, second = np.divmod(np.arange(_MAX_ENUMERATED_ROWS), 256)
    column_indices = [first, *[(second + k * first) % 256 for k in range(len(choices) - 1)]]
    return [values[indices] for values, indices in zip(choices, column_indices, strict=True)]
