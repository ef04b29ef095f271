"""`erf` and `erfc`. Below 1/2 a polynomial gives `erf`, and from there on another gives `erfc`."""

from vyre_spec.builder import Value
from vyre_spec.transcendentals.coefficients import ERF, ERFC
from vyre_spec.transcendentals.double_word import (
    DoubleWord,
    evaluate_extended_polynomial,
    fma,
    two_product,
    two_sum,
)
from vyre_spec.transcendentals.exponential import compute_extended_exp
from vyre_spec.transcendentals.fields import (
    copysign,
    get_precision,
    make_power_of_two,
    scale_by_power_of_two,
)
from vyre_spec.types import F32, F64

_SERIES_LIMIT = 0.5
_UNDERFLOW_GUARD = 2.0**32
"""Scaling a tiny operand by this keeps the rounding error of a partial product small."""
_UNDERFLOW_LIMITS = {F32: 10.5, F64: 27.5}
"""From here on `erfc` rounds to zero."""


def _compute_erf_ratio(x: Value) -> DoubleWord:
    """Return `erf(x) / x`, for |x| below `_SERIES_LIMIT`."""
    return evaluate_extended_polynomial(ERF, two_product(x, x))


def _compute_tail(x: Value) -> tuple[DoubleWord, Value]:
    """Return a mantissa and an i32 exponent of `erfc(|x|)`, for |x| from `_SERIES_LIMIT`."""
    magnitude = abs(x).min(_UNDERFLOW_LIMITS[x.type])
    square = two_product(magnitude, magnitude)
    gaussian, exponent = compute_extended_exp(-square.high, -square.low)
    reciprocal = two_sum(magnitude, 2).invert()
    scaled = evaluate_extended_polynomial(ERFC, reciprocal.scale(-4) + 1)
    return gaussian * (scaled * reciprocal), exponent


def _subtract_tail(minuend: int, mantissa: DoubleWord, exponent: Value) -> Value:
    """Return `minuend - mantissa * 2^exponent`."""
    type_ = mantissa.high.type
    factor = make_power_of_two(exponent.max(-get_precision(type_) - 4), type_)
    return (mantissa.scale(-factor) + minuend).high


def erf(x: Value) -> Value:
    b = x.code
    ratio = _compute_erf_ratio(x)
    scaled = x * _UNDERFLOW_GUARD
    result = b.var(fma(ratio.high, scaled, ratio.low * scaled) * (1 / _UNDERFLOW_GUARD))
    with b.if_(~(abs(x) < _SERIES_LIMIT)):
        result.set(_subtract_tail(1, *_compute_tail(x)))
    return copysign(result.get(), x)


def erfc(x: Value) -> Value:
    b = x.code
    result = b.var((_compute_erf_ratio(x) * -x + 1).high)
    with b.if_(~(abs(x) < _SERIES_LIMIT)):
        mantissa, exponent = _compute_tail(x)
        if_positive = scale_by_power_of_two(mantissa.round(), exponent)
        result.set((x < 0).select(_subtract_tail(2, mantissa, exponent), if_positive))
    return result.get()
