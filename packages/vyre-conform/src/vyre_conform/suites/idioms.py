"""Checks expressions that compilers often rewrite, where the rewrite would change the bits."""

from collections.abc import Callable, Iterator

import numpy as np

from vyre_conform.strategies.values import generate_random_rows, sample_edge_rows
from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import ROWS_PER_TRIAL, Trial, build_elementwise_trial
from vyre_spec import BF16, F16, F32, I32, U32, Type, Value
from vyre_spec.types import FLOATS, FORMATS, INTEGERS

_Idiom = Callable[..., Value]


def _build_precision_limit(a: Value) -> Value:
    """Return the smallest power of two in the type of `a` that is unchanged by adding one."""
    return a.code.lit(2.0 ** (FORMATS[a.type].fraction_bits + 1), a.type)


def _build_zero(a: Value) -> Value:
    return a.code.lit(0, a.type)


_FLOAT_IDIOMS: dict[str, _Idiom] = {
    "a * b + c": lambda a, b, c: a * b + c,
    "a * b + a * c": lambda a, b, c: a * b + a * c,
    "a * b - b * b": lambda a, b: a * b - b * b,
    "(a + b) - a": lambda a, b: (a + b) - a,
    "(a * b) / b": lambda a, b: (a * b) / b,
    "select(a < b, a, b)": lambda a, b: (a < b).select(a, b),
    "not a < b": lambda a, b: ~(a < b),
    "a * 0": lambda a: a * 0.0,
    "a * 1": lambda a: a * 1.0,
    "a + 0": lambda a: a + 0.0,
    "0 - a": lambda a: 0.0 - a,
    "a * -0": lambda a: a * -0.0,
    "a - a": lambda a: a - a,
    "a / a": lambda a: a / a,
    "a != a": lambda a: a != a,
    "a / 3": lambda a: a / 3.0,
    "(a + 0.1) + 0.2": lambda a: (a + 0.1) + 0.2,
    "sqrt(a * a)": lambda a: a.code.apply("sqrt", a * a),
    "a large constant + 1 + 1": lambda a: _build_precision_limit(a) + 1.0 + 1.0,
}
_INTEGER_IDIOMS: dict[str, _Idiom] = {
    "a + 1 > a": lambda a: a + 1 > a,
    "a * 2 / 2": lambda a: a * 2 / 2,
    "a / a": lambda a: a / a,
    "abs(a) >= 0": lambda a: abs(a) >= 0,
    "a << 8 >> 8": lambda a: (a << 8) >> 8,
    "a - b < 0": lambda a, b: a - b < 0,
    "-a < -b": lambda a, b: -a < -b,
    "a / b * b + a % b": lambda a, b: a / b * b + a % b,
    "(a * -1 >> 1 >> 18) + b * 8192 + c": lambda a, b, c: (
        ((a * ~_build_zero(a)) >> 1 >> 18) + b * (8192 % (1 << b.type.bits)) + c
    ),
    "(~a + 1 >> 30) + (b << 2) + c": lambda a, b, c: ((~a + 1) >> 30) + (b << 2) + c,
    "a << b | a >> -b": lambda a, b: (a << b.cast(U32)) | (a >> -b.cast(U32)),
}
_ROUND_TRIPS = ((F32, F16), (F32, BF16), (F32, I32), (U32, F32))


def generate_jobs(settings: Settings) -> Iterator[Job]:
    settings = settings.for_type_matrix()
    for idioms, types in ((_FLOAT_IDIOMS, FLOATS), (_INTEGER_IDIOMS, INTEGERS)):
        for type_ in types:
            for text in idioms if type_ in settings.types else ():
                yield Job.create(
                    f"{text} on {type_}", _generate_idiom_trials, settings, type_, text
                )
    for type_, intermediate_type in _ROUND_TRIPS:
        if {type_, intermediate_type} <= set(settings.types):
            yield Job.create(
                f"{type_} to {intermediate_type} and back",
                _generate_round_trip_trials,
                settings,
                type_,
                intermediate_type,
            )


def _generate_idiom_trials(
    name: str, settings: Settings, type_: Type, text: str
) -> Iterator[Trial]:
    yield _build_trial(
        name, settings, type_, (_FLOAT_IDIOMS if type_ in FLOATS else _INTEGER_IDIOMS)[text]
    )


def _generate_round_trip_trials(
    name: str, settings: Settings, type_: Type, intermediate_type: Type
) -> Iterator[Trial]:
    yield _build_trial(name, settings, type_, lambda a: a.cast(intermediate_type).cast(type_))


def _build_trial(name: str, settings: Settings, type_: Type, idiom: _Idiom) -> Trial:
    samples = min(settings.samples, ROWS_PER_TRIAL)
    types = [type_] * idiom.__code__.co_argcount
    rng = settings.create_rng(name)
    column_parts = zip(
        sample_edge_rows(types, rng), generate_random_rows(types, samples, rng), strict=True
    )
    columns = list(map(np.concatenate, column_parts))
    return build_elementwise_trial(f"{name}.", columns, lambda _, *values: {"out": idiom(*values)})
