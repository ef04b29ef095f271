"""Checks every cast and basic operator on every type, with loaded and with literal operands."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from vyre_conform.reference.values import Values, from_bits, get_type, to_bits
from vyre_conform.strategies.values import (
    generate_operand_columns,
    generate_random_values,
    get_edge_rows,
)
from vyre_conform.suites.job import Job, Settings
from vyre_conform.suites.midpoints import list_midpoint_bits
from vyre_conform.trial import ROWS_PER_TRIAL, Trial, build_elementwise_trial
from vyre_spec import OPERATORS, Builder, Type, Value
from vyre_spec.casts import CASTS
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.types import F32, FLOATS, VECTORS

_ARITHMETIC = ("add", "sub", "mul", "div", "sqrt", "fma")
_LITERAL_ROWS = 6
_SAMPLES_PER_LITERAL_TRIAL = 1 << 18


def generate_jobs(settings: Settings) -> Iterator[Job]:
    settings = settings.for_type_matrix()
    for operator in OPERATORS.values():
        for types in operator.signatures:
            if set(types) <= set(settings.types) and operator.name not in MATH_OPERATORS:
                name = f"{operator.name}({', '.join(types)})"
                yield Job.create(name, _generate_trials, settings, types, operator.name, None)
    for kind, pairs in CASTS.items():
        for source, target in pairs:
            if source in settings.types and target in settings.types:
                yield Job.create(
                    f"{kind}<{target}>({source})",
                    _generate_trials,
                    settings,
                    (source,),
                    kind,
                    target,
                )


def _generate_trials(
    name: str, settings: Settings, types: Sequence[Type], op: str, target: Type | None
) -> Iterator[Trial]:
    def apply_op(b: Builder, *operands: Value) -> Value:
        if target is None:
            return b.apply(op, *operands)
        return operands[0].cast(target) if op == "cast" else operands[0].bitcast(target)

    rng = settings.create_rng(name)
    columns = generate_operand_columns(types, settings.samples, rng)
    if op == "cast" and target in FLOATS and (midpoint_bits := list_midpoint_bits(types[0])):
        columns = [np.concatenate([from_bits(types[0], midpoint_bits), *columns])]
    if op == "fma":
        _add_cancelling_addends(columns, settings.samples // 4)
    for start in range(0, len(columns[0]), ROWS_PER_TRIAL):
        rows = [column[start : start + ROWS_PER_TRIAL] for column in columns]
        yield build_elementwise_trial(
            f"{name} on loaded values.", rows, lambda *a: {"out": apply_op(*a)}
        )
        if types[0] is F32 and op in _ARITHMETIC:
            yield build_elementwise_trial(
                f"{name} in a loop.", rows, partial(_apply_in_loop, apply_op)
            )
    for _ in range(1 + settings.samples // _SAMPLES_PER_LITERAL_TRIAL):
        yield _build_literal_trial(name, types, apply_op, rng)


def _apply_in_loop(compute: Callable[..., Value], b: Builder, *operands: Value) -> dict[str, Value]:
    """Apply `compute` to `operands` in a loop, where a backend may use a different code path."""
    result = b.var(operands[0], name="result")
    with b.loop(b.num_workgroups(1)):
        result.set(compute(b, result, *operands[1:]))
    return {"out": result}


def _add_cancelling_addends(columns: Sequence[Values], count: int) -> None:
    """Set the last `count` addends in `columns` to the negated, rounded product.

    The fma result is then exactly the error that an unfused multiply and add would lose.
    """
    a, b, c = (column[len(column) - count :] for column in columns)
    with np.errstate(all="ignore"):
        c[:] = -(a * b)


def _build_literal_trial(
    name: str,
    types: Sequence[Type],
    compute: Callable[..., Value],
    rng: np.random.Generator,
) -> Trial:
    """Build a trial in which each invocation applies `compute` with one or all operands literal.

    `name` describes the operation, and `rng` draws the rows. Compile time limits the row count:
    32-bit integer `types` get every pair of edge values, and other types a sample.
    """
    rows = get_edge_rows(types)
    count = _LITERAL_ROWS
    compiles_quickly = all(type_.size_bytes == 4 and type_ not in FLOATS for type_ in types)
    row_indices = rng.permutation(len(rows[0]))[: 256 if compiles_quickly else count].tolist()
    variants = [(row, range(len(types))) for row in row_indices]
    if len(types) > 1:
        mixed = product(row_indices[: 16 if compiles_quickly else count // 2], range(len(types)))
        variants += [(row, range(position, position + 1)) for row, position in mixed]
    random_columns = [generate_random_values(type_, count, rng) for type_ in types]
    columns = [
        np.concatenate([edge_column[[row for row, _ in variants]], random_column])
        for edge_column, random_column in zip(rows, random_columns, strict=True)
    ]
    variants += [(0, range(len(types)))] * (count if compiles_quickly else count // 3)

    def select_variant(b: Builder, *loaded: Value) -> dict[str, Value]:
        result = b.var(compute(b, *loaded), name="result")
        for row, (_, literal_positions) in enumerate(variants):
            operands = [
                _build_literal(b, column[row : row + 1]) if position in literal_positions else value
                for position, (column, value) in enumerate(zip(columns, loaded, strict=True))
            ]
            result.set((b.invocation_id() == row).select(compute(b, *operands), result))
        return {"out": result}

    return build_elementwise_trial(f"{name} on literals.", columns, select_variant)


def _build_literal(b: Builder, row: Values) -> Value:
    type_ = get_type(row)
    bits = to_bits(row).tolist()[0]
    return b.vector(*bits) if type_ in VECTORS else b.lit_from_bits(bits, type_)
