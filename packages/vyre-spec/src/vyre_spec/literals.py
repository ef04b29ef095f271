"""Conversion between literal values and bit patterns."""

import math
import re
from decimal import Decimal

from vyre_spec.types import BOOL, FORMATS, SIGNED, FloatFormat, Type, get_integer_range

Number = bool | int | float | Decimal
LiteralInput = Number | str

_HEX_PATTERN = "^0x[0-9a-fA-F]+$"
BIT_PATTERN_SCHEMA = {"type": "string", "pattern": _HEX_PATTERN}
LITERAL_SCHEMAS = [{"type": "number"}, {"type": "boolean"}, BIT_PATTERN_SCHEMA]
"""The JSON Schema of each form of a literal value."""
_MAX_JSON_INTEGER = 1 << 53
# Every format has reached zero or infinity long before this power of ten.
_MAX_DECIMAL_EXPONENT = 400
# No midpoint between two f64 values has this many significant digits.
_MAX_DECIMAL_DIGITS = 800


def encode(type_: Type, value: LiteralInput) -> int:
    """Return the bit pattern of `value` as one lane of `type_`, or raise ValueError."""
    if isinstance(value, bool) and type_ is not BOOL:
        raise ValueError(f"{value} is a bool, not a {type_}")
    if type_ in FORMATS and not isinstance(value, str):
        return _round_to_format(FORMATS[type_], value)
    values = get_integer_range(type_)
    pattern_count = 1 << type_.bits if type_ in FORMATS else values.stop - values.start
    if isinstance(value, str):
        if not re.fullmatch(_HEX_PATTERN, value):
            raise ValueError(f"{value[:40]!r} is not a bit pattern such as '0x1f'")
        if int(value, 16) >= pattern_count:
            raise ValueError(f"{value[:40]} has more bits than {type_}")
        return int(value, 16)
    if value != value or not values.start <= value < values.stop or value != int(value):
        description = (
            value if not isinstance(value, int) or value.bit_length() < 200 else "the number"
        )
        raise ValueError(
            f"{description} does not fit {type_} ({values.start} to {values.stop - 1})"
        )
    return int(value) % pattern_count


def to_canonical_literal(type_: Type, bits: int) -> bool | int | str:
    """Return the value that represents `bits` of `type_` in canonical JSON."""
    if type_ not in FORMATS:
        value = decode(type_, bits)
        if isinstance(value, int) and abs(value) <= _MAX_JSON_INTEGER:
            return value
    return f"0x{bits:0{2 * type_.size_bytes}x}"


def decode(type_: Type, bits: int) -> bool | int | float:
    """Return the Python number that `bits` represents in `type_`. A NaN loses its payload."""
    if type_ is BOOL:
        return bool(bits)
    if type_ in SIGNED:
        return bits - ((bits >> (type_.bits - 1)) << type_.bits)
    if type_ not in FORMATS:
        return bits
    float_format = FORMATS[type_]
    magnitude = bits & (float_format.sign - 1)
    if magnitude >= float_format.infinity:
        absolute_value = math.inf if magnitude == float_format.infinity else math.nan
    else:
        exponent_offset = max(magnitude >> float_format.fraction_bits, 1) - 1
        significand = magnitude - (exponent_offset << float_format.fraction_bits)
        absolute_value = math.ldexp(
            significand, exponent_offset + 1 - float_format.bias - float_format.fraction_bits
        )
    return -absolute_value if bits & float_format.sign else absolute_value


def _round_to_format(float_format: FloatFormat, value: Number) -> int:
    """Return the bits of `value` rounded to nearest even in `float_format`.

    The arithmetic is exact, because converting through f64 would round a decimal twice.
    """
    if value != value:
        return float_format.nan
    negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
    sign = float_format.sign if negative else 0
    if isinstance(value, Decimal) and value.is_finite() and value:
        value = _limit_precision(value)
    if value in (0, math.inf, -math.inf):
        return sign | (float_format.infinity if value else 0)
    numerator, denominator = value.as_integer_ratio()
    numerator = abs(numerator)
    exponent = numerator.bit_length() - denominator.bit_length()
    if (numerator << max(-exponent, 0)) < (denominator << max(exponent, 0)):
        exponent -= 1
    exponent_offset = max(exponent + float_format.bias - 1, 0)
    ulp_exponent = exponent_offset + 1 - float_format.bias - float_format.fraction_bits
    numerator = numerator << max(-ulp_exponent, 0)
    denominator = denominator << max(ulp_exponent, 0)
    significand, remainder = divmod(numerator, denominator)
    significand += 2 * remainder + significand % 2 > denominator
    return sign | min(
        (exponent_offset << float_format.fraction_bits) + significand, float_format.infinity
    )


def _limit_precision(value: Decimal) -> Number:
    """Return a number that rounds as `value` does, and is cheap to convert to a fraction."""
    if abs(value.adjusted()) > _MAX_DECIMAL_EXPONENT:
        return math.inf if value.adjusted() > 0 else 0
    digits = value.as_tuple().digits
    kept = digits[:_MAX_DECIMAL_DIGITS]
    dropped = digits[_MAX_DECIMAL_DIGITS:]
    return Decimal((0, (*kept, int(any(dropped))), value.adjusted() - len(kept)))
