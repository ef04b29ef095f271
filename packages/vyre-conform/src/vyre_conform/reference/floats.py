"""The operators on floats.

Narrow formats are computed in f64 and then rounded. That is two roundings, but for the basic
operations f64 has enough bits (2p + 2) that the result is the correctly rounded one. `fma` and
casts from 64-bit integers lack that guarantee, so they first round to odd.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vyre_conform.reference.values import DTYPES, Values, from_bits, get_type, to_bits
from vyre_spec.types import F64, FORMATS, Type


def to_f64(a: Values) -> Values:
    return a.astype(np.float64)


def round_to_type(values: Values, type_: Type) -> Values:
    """Round the f64 `values` to the nearest `type_`, ties to even, and canonicalize NaNs."""
    float_format = FORMATS[type_]
    if type_ is not F64:
        ulp_exponent = (
            np.maximum(np.frexp(values)[1] - 1, 1 - float_format.bias) - float_format.fraction_bits
        )
        values = np.ldexp(np.rint(np.ldexp(values, -ulp_exponent)), ulp_exponent)
    return np.where(
        np.isnan(values), from_bits(type_, float_format.nan), values.astype(DTYPES[type_])
    )


def _wrap_arithmetic(operation: Callable[..., Any]) -> Callable[..., Values]:
    """Return a function that computes `operation` in f64 and rounds to its operands' type."""
    return lambda *operands: round_to_type(operation(*map(to_f64, operands)), get_type(operands[0]))


def _wrap_predicate(predicate: Callable[..., Values]) -> Callable[..., Values]:
    """Return a function that evaluates `predicate` on its operands converted to f64."""
    return lambda *operands: predicate(*map(to_f64, operands))


def _min(a: Values, b: Values) -> Values:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def _add_round_to_odd(a: Values, b: Values) -> Values:
    """Return `a + b` rounded to odd, so that a second rounding to a narrower type is correct."""
    total = a + b
    b_part = total - a
    error = (a - (total - b_part)) + (b - b_part)
    needs_adjustment = np.isfinite(total) & (error != 0) & (to_bits(total) % 2 == 0)
    return np.where(needs_adjustment, np.nextafter(total, np.copysign(np.inf, error)), total)


def _fma_f64(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    (a_numerator, a_denominator), (b_numerator, b_denominator), (c_numerator, c_denominator) = (
        x.as_integer_ratio() for x in (a, b, c)
    )
    numerator = (
        a_numerator * b_numerator * c_denominator + c_numerator * a_denominator * b_denominator
    )
    try:
        return numerator / (
            a_denominator * b_denominator * c_denominator
        )  # Python rounds a ratio of integers correctly
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def _fma(a: Values, b: Values, c: Values) -> Values:
    if get_type(a) is F64:
        return round_to_type(np.array(list(map(_fma_f64, a.tolist(), b.tolist(), c.tolist()))), F64)
    return round_to_type(_add_round_to_odd(to_f64(a) * to_f64(b), to_f64(c)), get_type(a))


def _get_sign_mask(a: Values) -> int:
    return FORMATS[get_type(a)].sign


OPERATIONS: dict[str, Callable[..., Values]] = {
    "add": _wrap_arithmetic(np.add),
    "sub": _wrap_arithmetic(np.subtract),
    "mul": _wrap_arithmetic(np.multiply),
    "div": _wrap_arithmetic(np.divide),
    "mod": _wrap_arithmetic(np.fmod),
    "sqrt": _wrap_arithmetic(np.sqrt),
    "fma": _fma,
    "min": _wrap_arithmetic(_min),
    "max": _wrap_arithmetic(lambda a, b: -_min(-a, -b)),
    "floor": _wrap_arithmetic(np.floor),
    "ceil": _wrap_arithmetic(np.ceil),
    "round": _wrap_arithmetic(np.rint),
    "trunc": _wrap_arithmetic(np.trunc),
    "sign": _wrap_arithmetic(lambda a: np.sign(a) + 0.0),
    "negate": lambda a: (to_bits(a) ^ _get_sign_mask(a)).view(a.dtype),
    "abs": lambda a: (to_bits(a) & (_get_sign_mask(a) - 1)).view(a.dtype),
    "eq": _wrap_predicate(np.equal),
    "ne": _wrap_predicate(np.not_equal),
    "lt": _wrap_predicate(np.less),
    "le": _wrap_predicate(np.less_equal),
    "gt": _wrap_predicate(np.greater),
    "ge": _wrap_predicate(np.greater_equal),
    "is_nan": _wrap_predicate(np.isnan),
    "is_inf": _wrap_predicate(np.isinf),
    "is_finite": _wrap_predicate(np.isfinite),
}
