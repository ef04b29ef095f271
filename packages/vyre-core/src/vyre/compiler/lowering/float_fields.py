"""Access to the bit fields of a float of any format, and NaN canonicalization."""

from dataclasses import dataclass
from functools import cached_property

from vyre.compiler.lowering.builder import LoweringBuilder
from vyre_spec import I32, U32, U64, Type, Value
from vyre_spec.builder import Operand
from vyre_spec.types import FORMATS, FloatFormat


def get_bits_type(float_type: Type) -> Type:
    """Return the narrowest unsigned type of the IR that holds the bits of `float_type`."""
    return U64 if float_type.bits == 64 else U32


@dataclass(frozen=True, eq=False)
class FloatFields:
    """The fields and the class of the float `value`. Each property emits code into `builder`."""

    builder: LoweringBuilder
    value: Value

    @cached_property
    def format(self) -> FloatFormat:
        return FORMATS[self.value.type]

    @property
    def bits(self) -> Value:
        return self.builder.reinterpret(self.value, get_bits_type(self.value.type))

    @property
    def magnitude(self) -> Value:
        """The bit pattern without the sign bit."""
        return self.bits & (self.format.sign - 1)

    @property
    def is_negative(self) -> Value:
        """Whether the sign bit is set, as it is in -0."""
        return self.bits >= self.format.sign

    @property
    def is_zero(self) -> Value:
        return self.magnitude == 0

    @property
    def is_nan(self) -> Value:
        return self.magnitude > self.format.infinity

    @property
    def is_inf(self) -> Value:
        return self.magnitude == self.format.infinity

    @property
    def is_finite(self) -> Value:
        return self.magnitude < self.format.infinity

    def unpack(self) -> tuple[Value, Value]:
        """Return the significand and i32 exponent of a finite `significand * 2**exponent`."""
        fraction_bits = self.format.fraction_bits
        binade = (self.magnitude >> fraction_bits).cast(U32).max(1) - 1
        significand = self.magnitude - (binade.cast(self.bits.type) << fraction_bits)
        return significand, binade.cast(I32) + (1 - self.format.bias - fraction_bits)

    def unpack_normalized(self, leading_bit: int) -> tuple[Value, Value]:
        """Return `unpack()`, with a nonzero significand's top bit shifted to `leading_bit`."""
        significand, exponent = self.unpack()
        shift = significand.clz().cast(U32) - (significand.type.bits - 1 - leading_bit)
        return significand << shift, exponent - shift.cast(I32)


def pack_float(b: LoweringBuilder, type_: Type, is_negative: Value, magnitude: Operand) -> Value:
    """Return the float of `type_` with the sign `is_negative` and the `magnitude` bits."""
    bits_type = get_bits_type(type_)
    sign = is_negative.select(b.lit(FORMATS[type_].sign, bits_type), 0)
    return b.reinterpret(sign | b.to_value(magnitude, bits_type), type_)


def select_nan(b: LoweringBuilder, is_nan: Value, value: Value) -> Value:
    """Return the canonical NaN if `is_nan` holds, and the float `value` otherwise."""
    return is_nan.select(b.lit_from_bits(FORMATS[value.type].nan, value.type), value)


def canonicalize_nan(b: LoweringBuilder, value: Value) -> Value:
    """Return `value`, with any NaN replaced by the canonical NaN of its type."""
    return select_nan(b, FloatFields(b, value).is_nan, value)
