"""Checks the math operators on edge values and on operands from the range of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from vyre_conform.reference.values import Values, from_bits
from vyre_conform.strategies.math_operands import generate_math_operands
from vyre_conform.strategies.values import get_edge_rows
from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import ROWS_PER_TRIAL, Trial, build_elementwise_trial
from vyre_spec import OPERATORS, Builder, Type, Value
from vyre_spec.types import FLOATS

_MAX_FAMILY_SAMPLES = 1 << 11
_FAMILIES = {
    "exponentials": ("exp", "exp2", "expm1", "sinh", "cosh", "tanh"),
    "logarithms and cbrt": ("log", "log2", "log10", "log1p", "cbrt"),
    "trigonometric and error functions": ("sin", "cos", "tan", "erf", "erfc"),
    "inverse functions": ("asin", "acos", "atan", "asinh", "acosh", "atanh"),
    "binary functions": ("pow", "atan2", "hypot", "copysign", "nextafter"),
    "scaling": ("ldexp", "frexp_mantissa", "frexp_exponent"),
}
"""A quick run compiles one program for each. The first operator has the most operands."""


@dataclass(frozen=True)
class MathTrial(Trial):
    """Applies each of `ops` to the same rows."""

    ops: tuple[str, ...] = ()

    def iter_subchecks(self) -> Iterator["MathTrial"]:
        for op in self.ops if len(self.ops) > 1 else ():
            yield _build_trial(op, (op,), list(self.inputs.values()))


def generate_jobs(settings: Settings) -> Iterator[Job]:
    if not settings.is_in_backend_version(["math"]):
        return
    for type_ in (type_ for type_ in FLOATS if type_ in settings.types):
        for family, ops in _FAMILIES.items():
            yield Job.create(f"{family} of {type_}", _generate_family_trials, settings, ops, type_)
            for op in ops if settings.strength != "quick" else ():
                yield Job.create(f"{op}({type_})", _generate_operator_trials, settings, op, type_)


def _generate_family_trials(
    name: str, settings: Settings, ops: tuple[str, ...], type_: Type
) -> Iterator[Trial]:
    rng = settings.create_rng(name)
    types = OPERATORS[ops[0]].get_operand_types(type_)
    row_count = min(settings.samples, _MAX_FAMILY_SAMPLES) // len(ops) + 1
    batches = [get_edge_rows(types)] + [
        generate_math_operands(op, type_, row_count, rng)
        for op in ops
        if OPERATORS[op].arity == len(types)
    ]
    yield _build_trial(name, ops, list(map(np.concatenate, zip(*batches, strict=True))))


def _generate_operator_trials(
    name: str, settings: Settings, op: str, type_: Type
) -> Iterator[Trial]:
    if type_.bits == 16 and OPERATORS[op].arity == 1:
        columns = [from_bits(type_, np.arange(1 << 16))]
    else:
        columns = generate_math_operands(op, type_, settings.samples, settings.create_rng(name))
    for start in range(0, len(columns[0]), ROWS_PER_TRIAL):
        yield _build_trial(name, (op,), [x[start : start + ROWS_PER_TRIAL] for x in columns])


def _build_trial(name: str, ops: tuple[str, ...], columns: Sequence[Values]) -> MathTrial:
    """Build the trial `name`, in which each of `ops` takes its operands from `columns`."""

    def apply_operators(b: Builder, *operands: Value) -> dict[str, Value]:
        return {op: b.apply(op, *operands[: OPERATORS[op].arity]) for op in ops}

    trial = build_elementwise_trial(f"{name} on loaded values.", columns, apply_operators)
    return MathTrial(**{field.name: getattr(trial, field.name) for field in fields(trial)}, ops=ops)
