"""Wrapping sums and extrema, which need only the sum or the maximum of unsigned 64-bit keys.

A key of zero is the identity of both. A key takes one limb, or two with the low one first.
"""

from vyre.compiler.accumulation.layout import AccumulatorFormat
from vyre.compiler.accumulation.scratch import Scratch
from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.float_fields import FloatFields, canonicalize_nan
from vyre_spec import U32, U64, Value
from vyre_spec.types import FLOATS, SIGNED


def emit_update(scratch: Scratch, cell: Value, value: Value) -> None:
    """Combine `value` into `cell` of `scratch`."""
    b = scratch.builder
    format_ = scratch.format
    key = _encode_key(b, format_, value)
    low = key.cast(format_.limb_type)
    op = _get_key_operator(format_)

    def update_limb(limb: int, operand: Value) -> Value:
        old_value = scratch.update_limb(op, cell, limb, operand)
        with b.if_((old_value == 0) & (operand != 0)):
            scratch.set_flags(cell, b.lit(1))
        return old_value

    if format_.limb_count == 1:
        update_limb(0, low)
        return
    high = (key >> 32).cast(U32)
    if op == "add":
        high += (update_limb(0, low) + low < low).cast(U32)
        with b.if_(high != 0):
            update_limb(1, high)
        return
    is_first_pass = scratch.layout.is_first_pass != 0
    with b.if_(is_first_pass):
        update_limb(1, high)
    with b.if_(~is_first_pass), b.if_(scratch.update_limb("load", cell, 1) == high):
        update_limb(0, low)


def emit_result(scratch: Scratch, cell: Value, state: Value, initial_value: Value) -> Value:
    """Return the combination of `initial_value` and `cell`, whatever `state`. Zero its limbs."""
    b = scratch.builder
    format_ = scratch.format
    total = _encode_key(b, format_, initial_value)
    limbs = [scratch.take_limb(cell, limb) for limb in range(format_.limb_count)]
    for replica_words in zip(*limbs, strict=True):
        key = b.lit(0, U64)
        for limb, word in enumerate(replica_words):
            key |= word.cast(U64) << (limb * format_.limb_bits)
        total = b.apply(_get_key_operator(format_), total, key)
    return _decode_key(b, format_, total)


def _get_key_operator(format_: AccumulatorFormat) -> str:
    return "add" if format_.op == "add" else "max"


def _get_key_mask(format_: AccumulatorFormat) -> int:
    """Return the bits to invert, so that the preferred value of `format_` has the higher key."""
    if format_.op == "add":
        return 0
    sign_bit = 1 << (format_.type.bits - 1)
    is_signed = format_.type in SIGNED or format_.type in FLOATS
    return (sign_bit if is_signed else 0) ^ (2 * sign_bit - 1 if format_.op == "min" else 0)


def _invert_negative_magnitude(bits: Value, bit_count: int) -> Value:
    """Convert the u64 `bits` between sign-magnitude and ones' complement of `bit_count` bits."""
    magnitude_mask = (1 << (bit_count - 1)) - 1
    return (bits > magnitude_mask).select(bits ^ magnitude_mask, bits)


def _encode_key(b: LoweringBuilder, format_: AccumulatorFormat, value: Value) -> Value:
    """Return the key of `value` in `format_`. That of a NaN is the highest."""
    if format_.type not in FLOATS:
        return value.cast(U64) ^ _get_key_mask(format_)
    fields = FloatFields(b, value)
    bit_count = format_.type.bits
    key = _invert_negative_magnitude(fields.bits.cast(U64), bit_count) ^ _get_key_mask(format_)
    return fields.is_nan.select((1 << bit_count) - 1, key)


def _decode_key(b: LoweringBuilder, format_: AccumulatorFormat, key: Value) -> Value:
    bits = key ^ _get_key_mask(format_)
    if format_.type not in FLOATS:
        return bits.cast(format_.type)
    bits = _invert_negative_magnitude(bits, format_.type.bits)
    float_bits = bits if format_.type.bits == 64 else bits.cast(U32)
    return canonicalize_nan(b, float_bits.bitcast(format_.type))
