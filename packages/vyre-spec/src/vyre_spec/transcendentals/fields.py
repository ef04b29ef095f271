"""Operations on the sign and the exponent of an f32 or f64, none of which rounds twice."""

import math

from vyre_spec.builder import Operand, Value
from vyre_spec.types import F32, F64, FORMATS, I32, I64, U32, U64, Type

WORD_TYPES = {F32: U32, F64: U64}
SIGNED_WORD_TYPES = {F32: I32, F64: I64}


def get_precision(type_: Type) -> int:
    """Return the number of significant bits of the float `type_`."""
    return FORMATS[type_].fraction_bits + 1


def to_bits(x: Value) -> Value:
    return x.bitcast(WORD_TYPES[x.type])


def get_sign_bit(x: Value) -> Value:
    """Return the bits of `x` with all but the sign cleared."""
    return to_bits(x) & FORMATS[x.type].sign


def flip_sign(x: Value, sign_bit: Value) -> Value:
    """Return `x`, negated if `sign_bit`, a result of `get_sign_bit`, is set."""
    return (to_bits(x) ^ sign_bit).bitcast(x.type)


def copysign(x: Value, y: Value) -> Value:
    return flip_sign(abs(x), get_sign_bit(y))


def select_constant(condition: Value, if_true: float, if_false: float, type_: Type) -> Value:
    return condition.select(condition.code.lit(if_true, type_), if_false)


def get_exponent(magnitude: Value) -> Value:
    """Return the unbiased exponent field of `magnitude`, whose sign is clear, as an i32."""
    fmt = FORMATS[magnitude.type]
    return (to_bits(magnitude) >> fmt.fraction_bits).cast(I32) - fmt.bias


def make_power_of_two(exponent: Value, type_: Type) -> Value:
    """Return `2^exponent` as a `type_`. The i32 `exponent` must be that of a normal number."""
    fmt = FORMATS[type_]
    return ((exponent + fmt.bias).cast(WORD_TYPES[type_]) << fmt.fraction_bits).bitcast(type_)


def get_normalizing_exponent(magnitude: Value) -> Value:
    """Return the exponent of `magnitude`, clamped so that it and its negation are both normal."""
    limit = FORMATS[magnitude.type].bias - 1
    return get_exponent(magnitude).max(-limit).min(limit)


def scale_by_power_of_two(x: Value, exponent: Value) -> Value:
    """Return `x * 2^exponent`, rounded once, with gradual underflow and overflow.

    Half of `exponent` must be normal, and must keep `x` normal.
    """
    half = exponent >> 1
    return x * make_power_of_two(half, x.type) * make_power_of_two(exponent - half, x.type)


def frexp(x: Value) -> tuple[Value, Value]:
    """Return the mantissa in [0.5, 1) and the exponent of `x`; or `x` and 0 if there are none."""
    fmt = FORMATS[x.type]
    precision = get_precision(x.type)
    is_subnormal = abs(x) < 2.0 ** (1 - fmt.bias)
    normal = is_subnormal.select(x * 2.0**precision, x)
    exponent = get_exponent(abs(normal)) + select_constant(is_subnormal, 1 - precision, 1, I32)
    sign_and_fraction = to_bits(normal) & (fmt.sign | (fmt.smallest_normal - 1))
    mantissa = (sign_and_fraction | (fmt.one - fmt.smallest_normal)).bitcast(x.type)
    has_exponent = is_finite(x) & (x != 0)
    return has_exponent.select(mantissa, x), has_exponent.select(exponent, 0)


def ldexp(x: Value, shift: Value) -> Value:
    bias = FORMATS[x.type].bias
    mantissa, exponent = frexp(x)
    limit = bias + get_precision(x.type) + 2
    total = exponent + shift.max(-4 * bias).min(4 * bias)
    return scale_by_power_of_two(mantissa, total.max(-limit).min(limit))


def nextafter(x: Value, y: Value, type_: Type) -> Value:
    """Return the value of `type_` next to `x` toward `y`, which may be in a wider format."""
    fmt = FORMATS[type_]
    magnitude = abs(x)
    grows = (x == 0) | ((x < y) == (x > 0))
    step = 1 << (FORMATS[x.type].fraction_bits - fmt.fraction_bits)
    bits = to_bits(magnitude)
    neighbor = grows.select(bits + step, bits - step).bitcast(x.type)
    if type_ is not x.type:  # its subnormals and its infinity are encoded differently
        min_normal = 2.0 ** (1 - fmt.bias)
        gap = min_normal * 2.0**-fmt.fraction_bits
        max_finite = (2 - 2.0**-fmt.fraction_bits) * 2.0**fmt.bias
        subnormal = magnitude + select_constant(grows, gap, -gap, x.type)
        neighbor = (magnitude <= min_normal).select(subnormal, neighbor)
        neighbor = is_finite(x).select(neighbor, max_finite)
    result = copysign(neighbor, (x == 0).select(y, x))
    return (x == y).select(y, (is_nan(x) | is_nan(y)).select(math.nan, result))


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def is_nan(x: Value) -> Value:
    return x.code.apply("is_nan", x)


def keep_if_tiny(x: Value, result: Operand) -> Value:
    """Return `x` where `x + x^3` rounds to it, and otherwise `result`."""
    return (abs(x) < 2.0 ** -(get_precision(x.type) // 2 + 1)).select(x, result)
