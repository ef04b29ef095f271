"""The logarithms, the inverse hyperbolic functions and `pow`.

Each writes a positive argument as `m * 2^k`, with `m` near 1.
"""

import math
from typing import NamedTuple

from vyre_spec.builder import Value
from vyre_spec.literals import encode
from vyre_spec.transcendentals.coefficients import ATANH, LN_2, LOG, LOG2_E, LOG10_E, Constant
from vyre_spec.transcendentals.double_word import (
    DoubleWord,
    evaluate_odd_series,
    evaluate_polynomial,
    fast_two_sum,
    fma,
    select,
    two_product,
)
from vyre_spec.transcendentals.exponential import compute_extended_exp, saturate_exponential
from vyre_spec.transcendentals.fields import (
    SIGNED_WORD_TYPES,
    copysign,
    get_precision,
    is_finite,
    keep_if_tiny,
    make_power_of_two,
    scale_by_power_of_two,
    select_constant,
    to_bits,
)
from vyre_spec.types import FORMATS, I32


class _Decomposition(NamedTuple):
    """`mantissa * 2^(exponent + offset)`."""

    mantissa: Value
    exponent: Value
    """An i32."""
    offset: Value
    """A float: zero for a normal number, and the logarithm itself where that is not finite."""


def _decompose(x: Value, min_mantissa: float) -> _Decomposition:
    """Return `x` with a mantissa from `min_mantissa` to twice that."""
    b = x.code
    fmt = FORMATS[x.type]
    precision = get_precision(x.type)
    bits = b.var(to_bits(x))
    offset = b.var(0, x.type)
    with b.if_(bits - fmt.smallest_normal >= fmt.infinity - fmt.smallest_normal):
        bits.set(to_bits(x * 2.0**precision))
        if_positive = is_finite(x).select(-precision, x)
        offset.set(
            (x > 0).select(if_positive, select_constant(x == 0, -math.inf, math.nan, x.type))
        )
    min_bits = encode(x.type, min_mantissa)
    distance = bits - min_bits
    mantissa = ((distance & (fmt.smallest_normal - 1)) + min_bits).bitcast(x.type)
    exponent = (distance.bitcast(SIGNED_WORD_TYPES[x.type]) >> fmt.fraction_bits).cast(I32)
    return _Decomposition(mantissa, exponent, offset.get())


def log(x: Value) -> Value:
    ln_2_high, ln_2_low = LN_2[x.type]
    mantissa, exponent, offset = _decompose(x, 2 / 3)
    k = exponent.cast(x.type)
    f = mantissa - 1
    tail = fma(evaluate_polynomial(LOG, f), f * f, k * ln_2_low)
    return fma(k + offset, ln_2_high, f + tail)


def _compute_extended_log(
    x: Value, low: Value | None = None, doublings: Value | None = None, *, is_extended: bool = False
) -> tuple[DoubleWord, Value]:
    """Return `log((x + low) * 2^doublings)`, and a float that replaces it unless that is finite.

    It has about 5 extra bits, or 12 if `is_extended`. It is `k ln 2 + 2 atanh((m - 1) / (m + 1))`.
    """
    mantissa, exponent, offset = _decompose(x, math.sqrt(0.5))
    numerator = DoubleWord.from_float(mantissa - 1)
    denominator = fast_two_sum(1, mantissa)
    if low is not None:
        low *= make_power_of_two(-exponent.min(FORMATS[x.type].bias - 1), x.type)
        numerator = fast_two_sum(numerator.high, low)
        denominator = DoubleWord(denominator.high, denominator.low + low)
    half_log = evaluate_odd_series(ATANH, numerator / denominator, is_extended=is_extended)
    k = (exponent if doublings is None else exponent + doublings).cast(x.type) + offset
    return DoubleWord.from_constant(LN_2, x) * k + half_log.scale(2), offset


def _round_log(logarithm: DoubleWord, special: Value) -> Value:
    """Return the results of `_compute_extended_log` as one float."""
    return is_finite(special).select(logarithm.round(), special)


def _compute_scaled_log(x: Value, factor: Constant) -> Value:
    logarithm, special = _compute_extended_log(x)
    return _round_log(logarithm * DoubleWord.from_constant(factor, x), special)


def log2(x: Value) -> Value:
    return _compute_scaled_log(x, LOG2_E)


def log10(x: Value) -> Value:
    return _compute_scaled_log(x, LOG10_E)


def log1p(x: Value) -> Value:
    total = fast_two_sum(x.max(1), x.min(1))
    result = _round_log(*_compute_extended_log(total.high, total.low))
    return (abs(x) < 2.0 ** -get_precision(x.type)).select(x, result)


def _compute_log_of_root_sum(x: Value, addend: int) -> Value:
    """Return `log(x + sqrt(x^2 + addend))`, for an `x` that is not negative."""
    is_large = x > 2.0 ** (get_precision(x.type) // 2 + 4)  # the sum is then 2 x
    total = select(is_large, DoubleWord.from_float(x), (two_product(x, x) + addend).sqrt() + x)
    return _round_log(*_compute_extended_log(total.high, total.low, is_large.cast(I32)))


def asinh(x: Value) -> Value:
    return keep_if_tiny(x, copysign(_compute_log_of_root_sum(abs(x), 1), x))


def acosh(x: Value) -> Value:
    return (x < 1).select(math.nan, _compute_log_of_root_sum(x, -1))


def atanh(x: Value) -> Value:
    magnitude = abs(x)
    ratio = fast_two_sum(1, magnitude) / fast_two_sum(1, -magnitude)
    result = _compute_extended_log(ratio.high, ratio.low)[0].high * 0.5
    at_limit = select_constant(magnitude == 1, math.inf, math.nan, x.type)
    return keep_if_tiny(x, copysign((magnitude < 1).select(result, at_limit), x))


def _is_integer(x: Value) -> Value:
    return x.code.apply("trunc", x) == x


def power(x: Value, y: Value) -> Value:
    magnitude = abs(x)
    logarithm, special = _compute_extended_log(magnitude, is_extended=True)
    product = logarithm * y
    mantissa, exponent = compute_extended_exp(product.high, product.low)
    estimate = is_finite(special).select(product.high, special * y)
    result = saturate_exponential(estimate, scale_by_power_of_two(mantissa.high, exponent))
    result = ((y == 0) | (magnitude == 1)).select(1, result)
    is_integer = _is_integer(y)
    result = (is_integer & ~_is_integer(y * 0.5)).select(copysign(result, x), result)
    return ((x < 0) & is_finite(x) & ~is_integer).select(math.nan, result)
