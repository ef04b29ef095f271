"""IEEE 754 arithmetic implemented with integer operators, generic in the format.

An inexact significand has a sticky bit: its lowest bit is set if any discarded bit was.
"""

from vyre.compiler.lowering.builder import LoweringBuilder, outline_rule
from vyre.compiler.lowering.float_fields import FloatFields, get_bits_type, pack_float, select_nan
from vyre.compiler.lowering.wide_uint import WideUInt
from vyre_spec import I32, U32, U64, Type, Value
from vyre_spec.builder import Operand
from vyre_spec.types import FORMATS, SIGNED, UNSIGNED_OF, get_integer_range

_DIGIT_BITS = 12
_EXPONENT_OF_ZERO = -(1 << 20)


def shift_right_sticky(value: Value, count: Value) -> Value:
    """Return `value >> count`, with bit 0 set if any set bit was shifted out."""
    count = count.min(value.type.bits - 1)
    shifted = value >> count
    return shifted | ((shifted << count) != value).cast(value.type)


def round_to_nearest(type_: Type, significand: Value, exponent: Value) -> Value:
    """Return the magnitude bits of the float of `type_` nearest to `significand * 2**exponent`.

    An inexact `significand` must have two more bits than the format's precision.
    """
    fmt = FORMATS[type_]
    bits_type = get_bits_type(type_)
    if significand.type.bits < bits_type.bits:
        significand = significand.cast(bits_type)
    top_bit = significand.type.bits - 1
    leading_zeros = significand.clz().cast(U32)
    biased_exponent = exponent + (top_bit + fmt.bias) - leading_zeros.cast(I32)
    shift = (1 - biased_exponent).max(0).cast(U32) + (top_bit - fmt.fraction_bits - 2)
    unrounded = shift_right_sticky(significand << leading_zeros, shift).cast(bits_type)
    rounded = (unrounded + 1 + ((unrounded >> 2) & 1)) >> 2
    binade = (biased_exponent.max(1).min(2 * fmt.bias + 1) - 1).cast(U32).cast(bits_type)
    magnitude = ((binade << fmt.fraction_bits) + rounded).min(fmt.infinity)
    return (significand == 0).select(0, magnitude)


def _round_and_pack(
    x: FloatFields,
    is_negative: Value,
    significand: Value,
    exponent: Value,
    is_inf: Value,
    is_nan: Value,
) -> Value:
    """Return `significand * 2**exponent` in the format of `x`, with the sign `is_negative`.

    `is_inf` replaces the magnitude with infinity, and `is_nan` the result with NaN.
    """
    type_ = x.value.type
    magnitude = is_inf.select(x.format.infinity, round_to_nearest(type_, significand, exponent))
    return select_nan(x.builder, is_nan, pack_float(x.builder, type_, is_negative, magnitude))


@outline_rule
def add(b: LoweringBuilder, left: Value, right: Value) -> Value:
    should_swap = FloatFields(b, left).magnitude < FloatFields(b, right).magnitude
    x = FloatFields(b, should_swap.select(right, left))
    y = FloatFields(b, should_swap.select(left, right))
    larger, exponent = x.unpack()
    smaller, smaller_exponent = y.unpack()
    guard_bits = larger.type.bits - 2 - x.format.fraction_bits
    smaller = shift_right_sticky(smaller << guard_bits, (exponent - smaller_exponent).cast(U32))
    signs_differ = x.is_negative != y.is_negative
    total = (larger << guard_bits) + signs_differ.select(-smaller, smaller)
    is_negative = x.is_negative & ~(signs_differ & (total == 0))
    exponent = exponent - guard_bits
    return _round_and_pack(
        x, is_negative, total, exponent, x.is_inf, x.is_nan | (y.is_inf & signs_differ)
    )


def _is_product_nan(x: FloatFields, y: FloatFields) -> Value:
    return x.is_nan | y.is_nan | (x.is_inf & y.is_zero) | (x.is_zero & y.is_inf)


@outline_rule
def multiply(b: LoweringBuilder, left: Value, right: Value) -> Value:
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    width = x.bits.type.bits
    x_significand, x_exponent = x.unpack_normalized(width - 1)
    y_significand, y_exponent = y.unpack_normalized(width - 1)
    product = WideUInt.from_product(x_significand, y_significand)
    significand = product.high | (product.low != 0).cast(x_significand.type)
    exponent = x_exponent + y_exponent + width
    is_negative = x.is_negative != y.is_negative
    is_inf = x.is_inf | y.is_inf
    return _round_and_pack(x, is_negative, significand, exponent, is_inf, _is_product_nan(x, y))


@outline_rule
def fused_multiply_add(b: LoweringBuilder, left: Value, right: Value, addend: Value) -> Value:
    """Return `left * right + addend`, rounded once."""
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    z = FloatFields(b, addend)
    bits_type = x.bits.type
    width = bits_type.bits
    x_significand, x_exponent = x.unpack_normalized(width - 2)
    y_significand, y_exponent = y.unpack_normalized(width - 2)
    z_significand, z_exponent = z.unpack_normalized(width - 3)
    product_exponent = (x.is_zero | y.is_zero).select(_EXPONENT_OF_ZERO, x_exponent + y_exponent)
    addend_exponent = z.is_zero.select(_EXPONENT_OF_ZERO, z_exponent - width)
    exponent = product_exponent.max(addend_exponent)

    def align_term(term: WideUInt, term_exponent: Value) -> WideUInt:
        shift = (exponent - term_exponent).cast(U32).min(2 * width - 1)
        shifted = term >> shift
        sticky_bit = (shifted << shift).is_not_equal(term).cast(bits_type)
        return WideUInt(shifted.low | sticky_bit, shifted.high)

    product = align_term(WideUInt.from_product(x_significand, y_significand), product_exponent)
    summand = align_term(WideUInt(b.lit(0, bits_type), z_significand), addend_exponent)
    product_is_negative = x.is_negative != y.is_negative
    signs_differ = product_is_negative != z.is_negative
    addend_is_larger = product < summand
    difference = WideUInt.select(addend_is_larger, summand - product, product - summand)
    total = WideUInt.select(signs_differ, difference, product + summand)
    leading_zeros = total.clz()
    total <<= leading_zeros
    significand = total.high | (total.low != 0).cast(bits_type)

    product_is_inf = x.is_inf | y.is_inf
    is_negative = addend_is_larger.select(z.is_negative, product_is_negative)
    is_negative &= ~(signs_differ & (significand == 0))
    is_negative = z.is_inf.select(
        z.is_negative, product_is_inf.select(product_is_negative, is_negative)
    )
    is_nan = _is_product_nan(x, y) | z.is_nan | (product_is_inf & z.is_inf & signs_differ)
    exponent += width - leading_zeros.cast(I32)
    return _round_and_pack(x, is_negative, significand, exponent, product_is_inf | z.is_inf, is_nan)


class _LongDivision:
    """Division by a `divisor` whose top bit is `leading_bit`.

    The partial remainder stays below twice the divisor.
    """

    def __init__(self, divisor: Value, leading_bit: int) -> None:
        self._divisor = divisor
        self._leading_bit = leading_bit
        self._reciprocal = (1 << 31) / ((divisor >> (leading_bit - 15)).cast(U32) + 1)

    def compute_digit(self, remainder: Value, bit_count: Operand) -> tuple[Value, Value]:
        """Return the next `bit_count` quotient bits of `remainder`, and the next remainder.

        `bit_count` is at most 12. The digit may be too small by one.
        """
        product = (remainder >> (self._leading_bit - 14)).cast(U32) * self._reciprocal
        digit = (product >> (30 - bit_count)).cast(remainder.type)
        return digit, (remainder << bit_count) - digit * self._divisor


@outline_rule
def divide(b: LoweringBuilder, left: Value, right: Value) -> Value:
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    leading_bit = x.format.fraction_bits
    remainder, exponent = x.unpack_normalized(leading_bit)
    divisor, divisor_exponent = y.unpack_normalized(leading_bit)
    division = _LongDivision(divisor, leading_bit)
    quotient = b.lit(0, divisor.type)
    quotient_bits = leading_bit + 3
    for bit_offset in range(0, quotient_bits, _DIGIT_BITS):
        bit_count = min(_DIGIT_BITS, quotient_bits - bit_offset)
        digit, remainder = division.compute_digit(remainder, bit_count)
        quotient = (quotient << bit_count) + digit
    is_inexact = (remainder != 0) & (remainder != divisor)
    quotient += (remainder >= divisor).cast(divisor.type)
    quotient |= is_inexact.cast(divisor.type)
    return _round_and_pack(
        x,
        x.is_negative != y.is_negative,
        y.is_inf.select(0, quotient),
        exponent - divisor_exponent - quotient_bits,
        x.is_inf | y.is_zero,
        x.is_nan | y.is_nan | (x.is_inf & y.is_inf) | (x.is_zero & y.is_zero),
    )


@outline_rule
def fmod(b: LoweringBuilder, left: Value, right: Value) -> Value:
    """Return the exact remainder of `left / right` truncated, which has the sign of `left`."""
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    leading_bit = x.format.fraction_bits
    dividend, exponent = x.unpack_normalized(leading_bit)
    divisor, divisor_exponent = y.unpack_normalized(leading_bit)
    is_nan = ~x.is_finite | y.is_nan | y.is_zero
    is_below_divisor = x.magnitude < y.magnitude
    quotient_bits = (is_nan | is_below_divisor).select(0, (exponent - divisor_exponent).cast(U32))
    division = _LongDivision(divisor, leading_bit)
    remainder = b.var(dividend)
    with b.loop((quotient_bits + (_DIGIT_BITS - 1)) / _DIGIT_BITS) as iteration:
        bit_count = (quotient_bits - iteration * _DIGIT_BITS).min(_DIGIT_BITS)
        remainder.set(division.compute_digit(remainder, bit_count)[1])
    reduced = (remainder >= divisor).select(remainder - divisor, remainder)
    magnitude = round_to_nearest(left.type, reduced, divisor_exponent)
    magnitude = is_below_divisor.select(x.magnitude, magnitude)
    return select_nan(b, is_nan, pack_float(b, left.type, x.is_negative, magnitude))


@outline_rule
def sqrt(b: LoweringBuilder, operand: Value) -> Value:
    """Return the square root of `operand`, by digit recurrence.

    The partial root has `precision` bits after the binary point. It is never too large, and is too
    small by less than two units.
    """
    x = FloatFields(b, operand)
    leading_bit = x.format.fraction_bits
    significand, exponent = x.unpack_normalized(leading_bit)
    exponent += leading_bit
    bits_type = significand.type
    radicand = significand << (exponent.cast(U32) & 1)

    def compute_residual(root: Value, precision: int) -> Value:
        shift = 2 * precision - leading_bit
        return ((radicand << shift) if shift > 0 else (radicand >> -shift)) - root * root

    root = b.lit(16)
    precision = 4
    final_precision = leading_bit + 2
    for bit in (8, 4, 2, 1):
        fits = (root + bit) * (root + bit) <= (radicand >> (leading_bit - 8)).cast(U32)
        root += fits.select(bit, 0)
    root = root.cast(bits_type)
    while precision < final_precision:
        bit_count = min(precision - 2, _DIGIT_BITS, final_precision - precision)
        shift = max(precision - 16, 0)
        slope = ((2 * root + 2) >> shift).cast(U32) + int(shift > 0)
        digit = ((compute_residual(root, precision) >> shift).cast(U32) << bit_count) / slope
        root = (root << bit_count) + digit.cast(bits_type)
        precision += bit_count
    root += (compute_residual(root, precision) > 2 * root).cast(bits_type)
    root = x.is_zero.select(0, root | (compute_residual(root, precision) != 0).cast(bits_type))
    is_nan = x.is_nan | (x.is_negative & ~x.is_zero)
    return _round_and_pack(x, x.is_negative, root, (exponent >> 1) - precision, x.is_inf, is_nan)


@outline_rule
def convert_format(b: LoweringBuilder, value: Value, target: Type) -> Value:
    """Return the float `value` rounded to the float type `target`."""
    x = FloatFields(b, value)
    fmt = FORMATS[target]
    shift = fmt.fraction_bits - x.format.fraction_bits
    if shift >= 0 and fmt.exponent_bits >= x.format.exponent_bits:
        magnitude = _extend_magnitude(x, target, shift)
    elif shift < 0 and fmt.exponent_bits <= x.format.exponent_bits:
        magnitude = _narrow_magnitude(x, target, -shift)
    else:
        magnitude = x.is_inf.select(fmt.infinity, round_to_nearest(target, *x.unpack()))
    return select_nan(b, x.is_nan, pack_float(b, target, x.is_negative, magnitude))


def _extend_magnitude(x: FloatFields, target: Type, shift: int) -> Value:
    """Return the magnitude bits of `x` in `target`, which has `shift` more fraction bits."""
    fmt = FORMATS[target]
    bits_type = get_bits_type(target)
    if fmt.bias == x.format.bias:
        return x.magnitude << shift
    # A subnormal is shifted left until its leading bit reads as a biased exponent of one.
    min_normal_zeros = 31 - x.format.fraction_bits
    normalizing_shift = x.magnitude.clz().max(min_normal_zeros) - min_normal_zeros
    rebias = (fmt.bias - x.format.bias - normalizing_shift).cast(bits_type) << fmt.fraction_bits
    finite_magnitude = x.is_zero.select(
        0, ((x.magnitude << normalizing_shift).cast(bits_type) << shift) + rebias
    )
    return x.is_finite.select(finite_magnitude, fmt.infinity)


def _narrow_magnitude(x: FloatFields, target: Type, shift: int) -> Value:
    """Return the magnitude bits of `x` rounded to `target`, with `shift` fewer fraction bits."""
    b = x.builder
    fmt = FORMATS[target]
    bits_type = x.bits.type
    fraction_bits = x.format.fraction_bits
    bits = x.magnitude
    total_shift = b.lit(shift)
    if fmt.bias != x.format.bias:
        # A result with a biased exponent below one is subnormal, so more bits are discarded.
        exponent = (bits >> fraction_bits).cast(U32)
        min_exponent = x.format.bias - fmt.bias + 1
        bits -= (exponent.max(1).min(min_exponent) - 1).cast(bits_type) << fraction_bits
        total_shift = (min_exponent + shift - exponent.min(min_exponent)).min(fraction_bits + 2)
    below_half = (b.lit(1, bits_type) << (total_shift - 1)) - 1
    rounded = (bits + below_half + ((bits >> total_shift) & 1)) >> total_shift
    return rounded.min(fmt.infinity).cast(get_bits_type(target))


@outline_rule
def convert_from_integer(b: LoweringBuilder, value: Value, target: Type) -> Value:
    """Return the integer `value` rounded to the float type `target`."""
    significand = abs(value).bitcast(UNSIGNED_OF[value.type])
    magnitude = round_to_nearest(target, significand, b.lit(0, I32))
    return pack_float(b, target, value < 0, magnitude)


@outline_rule
def convert_to_integer(b: LoweringBuilder, value: Value, target: Type) -> Value:
    """Return the float `value` truncated to the integer type `target`, saturating. NaN gives 0."""
    x = FloatFields(b, value)
    limits = get_integer_range(target)
    significand, exponent = x.unpack()
    significand = significand.cast(U64 if 64 in (target.bits, value.type.bits) else U32)
    truncated = significand >> (-exponent).cast(U32).min(significand.type.bits - 1)
    magnitude = (exponent < 0).select(truncated, significand << exponent.cast(U32)).cast(target)
    magnitude_bits = target.bits - (target in SIGNED)
    overflows = (exponent >= magnitude_bits - x.format.fraction_bits) | x.is_inf
    positive = overflows.select(limits.stop - 1, magnitude)
    negative = overflows.select(limits.start, -magnitude) if target in SIGNED else 0
    return x.is_nan.select(0, x.is_negative.select(negative, positive))
