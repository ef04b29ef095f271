"""The exponential and hyperbolic functions.

Each writes its argument as `k ln 2 + r`, with an integer `k` and |r| up to about ln 2 / 2.
"""

import math

from vyre_spec.builder import Value
from vyre_spec.transcendentals.coefficients import EXP, EXP2, EXPM1, LN_2, LOG2_E
from vyre_spec.transcendentals.double_word import (
    DoubleWord,
    evaluate_polynomial,
    fast_two_sum,
    fma,
    round_product,
    two_product,
    two_sum,
)
from vyre_spec.transcendentals.fields import (
    WORD_TYPES,
    copysign,
    get_precision,
    keep_if_tiny,
    make_power_of_two,
    scale_by_power_of_two,
    select_constant,
    to_bits,
)
from vyre_spec.types import FORMATS, Type

_LN_2_ROUNDED = 0.6875
"""For thresholds, which need only be near."""


def saturate_exponential(x: Value, result: Value, log_of_two: float = _LN_2_ROUNDED) -> Value:
    """Return `result`, an exponential of `x`, or its limit where `x` is far out of range.

    `log_of_two` is the `x` for which that exponential is about 2.
    """
    limit = (FORMATS[x.type].bias + 2 * get_precision(x.type)) * log_of_two
    return (abs(x) > limit).select(select_constant(x > 0, math.inf, 0, x.type), result)


def _apply_exponent(x: Value, mantissa: Value, exponent: Value, log_of_two: float) -> Value:
    """Return `mantissa * 2^exponent`, an exponential of `x` as in `saturate_exponential`."""
    b = x.code
    fmt = FORMATS[x.type]
    field = exponent.cast(WORD_TYPES[x.type]) << fmt.fraction_bits
    result = b.var((to_bits(mantissa) + field).bitcast(x.type))
    with b.if_(~(abs(x) < (fmt.bias - 2) * log_of_two)):
        result.set(saturate_exponential(x, scale_by_power_of_two(mantissa, exponent), log_of_two))
    return result.get()


def exp(x: Value) -> Value:
    ln_2_high, ln_2_low = LN_2[x.type]
    k, exponent = round_product(x, LOG2_E[x.type][0])
    r = fma(k, -ln_2_low, fma(k, -ln_2_high, x))
    mantissa = fma(fma(evaluate_polynomial(EXP, r), r, 1), r, 1)
    return _apply_exponent(x, mantissa, exponent, _LN_2_ROUNDED)


def exp2(x: Value) -> Value:
    k, exponent = round_product(x, 1)
    r = x - k
    return _apply_exponent(x, fma(evaluate_polynomial(EXP2, r), r, 1), exponent, 1)


def _reduce_expm1(x: Value, low: Value | None = None) -> tuple[DoubleWord, Value]:
    """Return `m` and the i32 `k` such that `exp(x + low) = (1 + m) * 2^k`."""
    ln_2_high, ln_2_low = LN_2[x.type]
    k, exponent = round_product(x, LOG2_E[x.type][0])
    correction = k * -ln_2_low if low is None else fma(k, -ln_2_low, low)
    r = fast_two_sum(fma(k, -ln_2_high, x), correction)
    square = two_product(r.high, r.high)
    head = fast_two_sum(r.high, square.high * 0.5)
    errors = fma(square.low, 0.5, head.low) + fma(r.low, head.high, r.low)
    tail = fma(square.high * r.high, evaluate_polynomial(EXPM1, r.high), errors)
    return fast_two_sum(head.high, tail), exponent


def compute_extended_exp(x: Value, low: Value | None = None) -> tuple[DoubleWord, Value]:
    """Return a mantissa and an i32 exponent of `exp(x + low)`, with about 4 extra bits."""
    m, exponent = _reduce_expm1(x, low)
    head = fast_two_sum(1, m.high)
    return fast_two_sum(head.high, head.low + m.low), exponent


def _make_inverse_power(exponent: Value, type_: Type) -> Value:
    """Return `2^-exponent` as a `type_`, but no less than a value that is negligible beside 1."""
    return make_power_of_two(-exponent.min(get_precision(type_) + 12), type_)


def expm1(x: Value) -> Value:
    clamped = x.max(-get_precision(x.type))
    m, exponent = _reduce_expm1(clamped)
    mantissa = two_sum(-_make_inverse_power(exponent, x.type), 1) + m
    result = saturate_exponential(clamped, scale_by_power_of_two(mantissa.high, exponent))
    return (x == 0).select(x, result)


def _combine_exponentials(x: Value, sign: int) -> Value:
    """Return `(exp(|x|) + sign * exp(-|x|)) / 2`."""
    magnitude = abs(x)
    mantissa, exponent = compute_extended_exp(magnitude)
    inverse = mantissa.invert().scale(_make_inverse_power(exponent + exponent, x.type))
    total = mantissa + (inverse if sign > 0 else -inverse)
    return saturate_exponential(magnitude, scale_by_power_of_two(total.high, exponent - 1))


def sinh(x: Value) -> Value:
    return keep_if_tiny(x, copysign(_combine_exponentials(x, -1), x))


def cosh(x: Value) -> Value:
    return _combine_exponentials(x, 1)


def tanh(x: Value) -> Value:
    mantissa, exponent = compute_extended_exp((abs(x) * 2).min(get_precision(x.type)))
    one = _make_inverse_power(exponent, x.type)
    return keep_if_tiny(x, copysign(((mantissa - one) / (mantissa + one)).round(), x))
