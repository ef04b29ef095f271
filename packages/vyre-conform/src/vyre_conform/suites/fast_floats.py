"""Checks that with `"floats": "fast"` each operator meets WGSL's f32 accuracy bound.

The 16-bit formats may then round in either direction. f64 has the same bounds in f64 ULPs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vyre_conform.reference.floats import round_to_type, to_f64
from vyre_conform.reference.values import Values, get_type
from vyre_conform.strategies.values import generate_operand_columns
from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import ROWS_PER_TRIAL, Trial, build_elementwise_trial
from vyre_spec import OPERATORS, Type
from vyre_spec.operators import APPROXIMATED_OPERATORS, MATH_OPERATORS
from vyre_spec.types import BOOL, F32, F64, FLOATS, FORMATS


@dataclass(frozen=True)
class Accuracy:
    exact_function: Callable[..., Any]
    ulps: Callable[..., Any] = lambda *_: 0
    """The permitted error in ULPs, in addition to rounding in either direction."""
    absolute: Callable[..., Any] = lambda *_: 0
    domain: Callable[..., Any] = lambda *_: True
    """WGSL specifies no accuracy outside this domain, or for infinities, NaNs and subnormals."""


def _is_near_one(x: Values) -> Values:
    return (x >= 0.5) & (x <= 2)


def _is_within_pi(x: Values) -> Values:
    return np.abs(x) <= np.pi


def _is_in_normal_range(x: Values) -> Values:
    return (np.abs(x) >= 2.0**-126) & (np.abs(x) <= 2.0**126)


ACCURACIES = {
    "add": Accuracy(np.add),
    "sub": Accuracy(np.subtract),
    "mul": Accuracy(np.multiply),
    "div": Accuracy(np.divide, ulps=lambda *_: 2.5, domain=lambda _, y: _is_in_normal_range(y)),
    # As for `1 / inverseSqrt(x)`: 2 ULP, which is up to 4 of the reciprocal's, and then 2.5.
    "sqrt": Accuracy(np.sqrt, ulps=lambda _: 6.5),
    # As for `a * b + c`, whose product may be rounded separately.
    "fma": Accuracy(
        lambda a, b, c: a * b + c,
        absolute=lambda a, b, _: np.abs(a * b) * 2.0**-23,
        domain=lambda a, b, _: _is_in_normal_range(a * b),
    ),
    "sin": Accuracy(np.sin, absolute=lambda _: 2.0**-11, domain=_is_within_pi),
    "cos": Accuracy(np.cos, absolute=lambda _: 2.0**-11, domain=_is_within_pi),
    "exp": Accuracy(np.exp, ulps=lambda x: 3 + 2 * np.abs(x)),
    "log": Accuracy(
        np.log, ulps=lambda x: 3 * ~_is_near_one(x), absolute=lambda x: 2.0**-21 * _is_near_one(x)
    ),
}
"""The other operators are exact, except that zeros may have either sign."""


def generate_jobs(settings: Settings) -> Iterator[Job]:
    for operator in OPERATORS.values():
        for types in operator.signatures:
            # Formats other than f32 have a fast path only for arithmetic.
            relevant = types[0] is F32 or (types[0] in FLOATS and operator.name in ACCURACIES)
            if operator.name in MATH_OPERATORS:
                relevant = operator.name in APPROXIMATED_OPERATORS and types[0] is not F64
            if relevant and types[0] in settings.types:
                yield Job.create(
                    f"fast {operator.name}({types[0]})",
                    _generate_trials,
                    settings,
                    operator.name,
                    types,
                )


def _is_normal_or_zero(values: Values, type_: Type) -> Values:
    """Return where the f64 `values` are zero, or normal in `type_` with a binade of margin."""
    bias = FORMATS[type_].bias
    normal: Values = (np.abs(values) >= 2.0 ** (2 - bias)) & (np.abs(values) <= 2.0 ** (bias - 1))
    return np.where(values == 0, True, normal)


def _generate_trials(
    name: str, settings: Settings, op: str, types: tuple[Type, ...]
) -> Iterator[Trial]:
    type_ = types[0]
    accuracy = ACCURACIES.get(op)
    columns = generate_operand_columns(
        types, min(settings.samples, ROWS_PER_TRIAL), settings.create_rng(name)
    )
    with np.errstate(all="ignore"):
        f64_columns = list(map(to_f64, columns))
        in_domain = np.all([_is_normal_or_zero(column, type_) for column in f64_columns], axis=0)
        if accuracy:
            in_domain &= accuracy.domain(*f64_columns) & _is_normal_or_zero(
                accuracy.exact_function(*f64_columns), type_
            )
            # A zero that is really an underflow of f64 is excluded too.
            in_domain &= (accuracy.exact_function(*f64_columns) != 0) | (
                op not in ("mul", "div", "exp")
            )
        elif op == "mod":
            in_domain &= (f64_columns[1] != 0) & _is_normal_or_zero(np.fmod(*f64_columns), type_)
        rows = [column[in_domain] for column in columns]
        trial = build_elementwise_trial(
            f"{name}.", rows, lambda b, *x: {"out": b.apply(op, *x)}, "fast"
        ).with_expected_output()
        assert isinstance(trial.expected, dict)
        exact = trial.expected["out"]
        if get_type(exact) is not BOOL:
            bounds = _compute_bounds(accuracy, rows, exact) if accuracy else (exact, exact.copy())
            trial = replace(trial, expected={}, within={"out": bounds})
    yield trial


def _compute_bounds(accuracy: Accuracy, rows: list[Values], exact: Values) -> tuple[Values, Values]:
    """Return the lower and upper bounds that `accuracy` permits for the operands `rows`.

    `exact` holds the results in exact mode, and determines the type of the bounds.
    """
    type_ = get_type(exact)
    f64_columns = list(map(to_f64, rows))
    true_values = exact if type_ is F64 else accuracy.exact_function(*f64_columns)
    fraction_bits = FORMATS[F64 if type_ is F64 else F32].fraction_bits
    ulp = np.ldexp(1.0, np.frexp(true_values)[1] - 1 - fraction_bits)
    error = accuracy.ulps(*f64_columns) * ulp + accuracy.absolute(*f64_columns) * 2.0 ** (
        23 - fraction_bits
    )
    return _round_toward(true_values - error, type_, -np.inf), _round_toward(
        true_values + error, type_, np.inf
    )


def _round_toward(values: Values, type_: Type, direction: float) -> Values:
    """Round the f64 `values` to `type_` toward `direction`, which is +inf or -inf."""
    nearest = round_to_type(values, type_)
    needs_step = to_f64(nearest) < values if direction > 0 else to_f64(nearest) > values
    return np.where(needs_step, np.nextafter(nearest, nearest.dtype.type(direction)), nearest)
