"""Division as Python rounds it, for typed values."""

from vyre_spec import F32, F64, I32, U32, U64, Builder, Value
from vyre_spec.types import FLOATS, FORMATS, SIGNED

_QUOTIENT_BITS = 57
"""At least two more than an f64 keeps, so that a sticky bit rounds correctly."""


def floor_divide(x: Value, y: Value) -> Value:
    """Return `x // y`, as NumPy gives it."""
    if x.type in SIGNED:
        if shift := _get_log2(y):
            return x >> shift
        return x / y - _has_opposite_sign(x % y, y).cast(x.type)
    if x.type not in FLOATS:
        return x / y
    if x.type.bits < F32.bits:  # NumPy computes it in f32
        return floor_divide(x.cast(F32), y.cast(F32)).cast(x.type)
    # Without the remainder, the dividend divides all but exactly.
    remainder = x % y
    quotient = (x - remainder) / y - _has_opposite_sign(remainder, y).cast(x.type)
    whole = x.code.apply("floor", quotient)
    whole = (quotient - whole > 0.5).select(whole + 1, whole)
    return (y == 0).select(x / y, (quotient == 0).select(x / y * 0, whole))


def floor_modulo(x: Value, y: Value) -> Value:
    """Return `x % y`, which has the sign of `y`."""
    if x.type in SIGNED and (shift := _get_log2(y)):
        return x & ((1 << shift) - 1)
    remainder = x % y
    if x.type in FLOATS:
        zero = (y < 0).select(x.code.lit_from_bits(FORMATS[x.type].sign, x.type), 0)
        remainder = (remainder == 0).select(zero, remainder)
    elif x.type not in SIGNED:
        return remainder
    return _has_opposite_sign(remainder, y).select(remainder + y, remainder)


def divide_exactly(b: Builder, x: Value, y: Value) -> Value:
    """Return the quotient of the u64 values `x` and `y` as an f64, rounded once."""
    x_shift = x.clz().cast(U32)
    y_shift = y.clz().cast(U32)
    divisor = y << y_shift
    remainder = b.var(x << x_shift)
    quotient = b.var(0, U64)
    carry = b.var(False)
    with b.loop(_QUOTIENT_BITS):
        is_set = carry | (remainder >= divisor)
        quotient.set((quotient << 1) | is_set.cast(U64))
        reduced = is_set.select(remainder - divisor, remainder)
        carry.set((reduced >> 63) != 0)
        remainder.set(reduced << 1)
    sticky_bit = (carry | (remainder != 0)).cast(U64)
    exponent = (y_shift - x_shift - (_QUOTIENT_BITS - 1)).cast(I32)
    return (quotient | sticky_bit).cast(F64) * create_power_of_two(exponent)


def create_power_of_two(exponent: Value) -> Value:
    """Return the f64 `2 ** exponent`, for an i32 from -1022 to 1023."""
    form = FORMATS[F64]
    return ((exponent + form.bias).cast(U32).cast(U64) << form.fraction_bits).bitcast(F64)


def _get_log2(divisor: Value) -> int:
    """Return k if the signed `divisor` is the constant `2 ** k`, and otherwise 0."""
    bits = divisor.constant or 0
    is_power = bits.bit_count() == 1 and bits.bit_length() < divisor.type.bits
    return bits.bit_length() - 1 if is_power else 0


def _has_opposite_sign(remainder: Value, divisor: Value) -> Value:
    return (remainder != 0) & ((remainder < 0) != (divisor < 0))
