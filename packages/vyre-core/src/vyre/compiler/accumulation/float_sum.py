"""Exact sums of floats, in a fixed-point superaccumulator with redundant, signed limbs.

A term is cut into digits, and each is added to its limb with one atomic. Integer addition is
associative, so the order cannot matter. Carries move up only when a limb overflows.
"""

from vyre.compiler.accumulation.layout import (
    LIMB_GROUP_MASK,
    AccumulatorFormat,
    StateFlag,
)
from vyre.compiler.accumulation.scratch import Scratch
from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.float_fields import FloatFields, pack_float, select_nan
from vyre.compiler.lowering.softfloat import round_to_nearest, shift_right_sticky
from vyre.compiler.passes.arithmetic import ceil_div
from vyre_spec import BOOL, I32, I64, U32, U64, Type, Value, Variable

_INFINITIES = StateFlag.POSITIVE_INFINITY | StateFlag.NEGATIVE_INFINITY


def emit_update(scratch: Scratch, cell: Value, value: Value) -> None:
    """Add the float `value` to `cell` of `scratch`."""
    b = scratch.builder
    term = FloatFields(b, value)
    special_flags = _get_special_flags(term)
    flags = b.var(0)
    with b.if_(special_flags != 0):
        flags.set(special_flags & ~scratch.load_state(cell))
    with b.if_(special_flags == 0):
        first_limb, digits = _split_term(scratch.format, term)
        carry = b.lit(0, digits[0].type)
        for offset, digit in enumerate(digits):
            carry = _add_to_limb(scratch, cell, first_limb + offset, digit + carry, flags)
        with b.if_(carry != 0):
            pending_carry = b.var(carry)
            with b.loop(first_limb + len(digits), scratch.format.limb_count) as limb:
                pending_carry.set(_add_to_limb(scratch, cell, limb, pending_carry.get(), flags))
                with b.if_(pending_carry == 0):
                    b.break_()
    with b.if_(flags != 0):
        scratch.set_flags(cell, flags.get())


def emit_result(scratch: Scratch, cell: Value, state: Value, initial_value: Value) -> Value:
    """Return the rounded sum of `initial_value` and `cell`, which has `state`. Zero its limbs."""
    b = scratch.builder
    format_ = scratch.format
    stored_groups = state
    initial = FloatFields(b, initial_value)
    initial_flags = _get_special_flags(initial)
    initial_limb, initial_digits = _split_term(format_, initial)
    for offset in (0, len(initial_digits) - 1):
        state |= (initial_flags == 0).select(scratch.get_limb_flag(initial_limb + offset), 0)
    state |= initial_flags

    groups = state & LIMB_GROUP_MASK
    first_limb = groups.ctz() * format_.limbs_per_group
    stop_limb = (32 - groups.clz()) * format_.limbs_per_group
    carry_bits = format_.limb_bits + scratch.layout.replica_count.bit_length() - format_.digit_bits
    total = _CarryPropagator(b, format_)
    with b.loop(first_limb, stop_limb + ceil_div(carry_bits, format_.digit_bits)) as limb:
        with b.if_((limb >= stop_limb) & total.has_absorbed_carries):
            b.break_()
        for offset, digit in enumerate(initial_digits):
            total.add_limb((limb == initial_limb + offset).select(digit, 0))
        is_stored = (limb < stop_limb) & ((stored_groups & scratch.get_limb_flag(limb)) != 0)
        with b.if_(is_stored & scratch.is_in_window(limb)):
            for word in scratch.take_limb(cell, limb):
                total.add_limb(word)
        total.finish_limb(limb)

    infinities = state & _INFINITIES
    is_finite = infinities == 0
    is_negative = is_finite.select(
        total.is_negative | (state == StateFlag.NEGATIVE_ZERO),
        infinities == StateFlag.NEGATIVE_INFINITY,
    )
    magnitude = is_finite.select(total.round_magnitude(), initial.format.infinity)
    return select_nan(
        b, infinities == _INFINITIES, pack_float(b, format_.type, is_negative, magnitude)
    )


def _get_signed_type(format_: AccumulatorFormat) -> Type:
    return I64 if format_.limb_bits == 64 else I32


def _get_special_flags(term: FloatFields) -> Value:
    """Return the flags of a `term` that is zero or not finite, and otherwise 0."""
    zero = term.is_negative.select(StateFlag.NEGATIVE_ZERO, StateFlag.POSITIVE_ZERO)
    infinity = term.is_negative.select(StateFlag.NEGATIVE_INFINITY, StateFlag.POSITIVE_INFINITY)
    return term.is_finite.select(
        term.is_zero.select(zero, 0), term.is_nan.select(_INFINITIES, infinity)
    )


def _split_term(format_: AccumulatorFormat, term: FloatFields) -> tuple[Value, list[Value]]:
    """Return the first limb of `format_` that `term` overlaps, and its signed digits from there."""
    significand, exponent = term.unpack()
    if significand.type.bits < format_.limb_bits:
        significand = significand.cast(format_.limb_type)
    position = (exponent - format_.min_exponent).cast(U32)
    digit_bits = format_.digit_bits
    shift = position % digit_bits
    magnitudes = [significand << shift]
    for offset in range(1, format_.digits_per_term):
        magnitudes[-1] &= (1 << digit_bits) - 1
        magnitudes.append(significand >> (offset * digit_bits - shift))
    digits = [magnitude.cast(_get_signed_type(format_)) for magnitude in magnitudes]
    return position / digit_bits, [term.is_negative.select(-digit, digit) for digit in digits]


def _add_to_limb(
    scratch: Scratch, cell: Value, limb: Value, addend: Value, flags: Variable
) -> Value:
    """Add the signed `addend` to `limb` of `cell` in `scratch`, and return the carry out of it.

    The bits that the cell's state may still lack are set in `flags`.
    """
    b = scratch.builder
    format_ = scratch.format
    old_value = b.var(0, addend.type)
    is_in_window = scratch.is_in_window(limb)
    with b.if_((addend != 0) & is_in_window):
        old_bits = scratch.update_limb("add", cell, limb, addend.bitcast(format_.limb_type))
        old_value.set(old_bits.bitcast(addend.type))
    with b.if_((addend != 0) & (old_value == 0)):
        flags |= scratch.get_limb_flag(limb) | is_in_window.select(0, StateFlag.OUTSIDE_WINDOW)
    new_value = old_value + addend
    has_overflowed = ((new_value ^ old_value) & (new_value ^ addend)) < 0
    carry = b.lit(1 << (format_.limb_bits - format_.digit_bits), addend.type)
    return has_overflowed.select((addend < 0).select(-carry, carry), 0)


class _LeadingBits:
    """The top 64 bits of a number whose digits arrive from low to high, the last of them sticky."""

    def __init__(self, b: LoweringBuilder) -> None:
        self.significand = b.var(0, U64)
        self.bit_length = b.var(0)

    def prepend_digit(self, digit: Value, position: Value) -> None:
        """Add the u64 `digit` at bit `position`, which is above all earlier digits."""
        leading_zeros = digit.clz().cast(U32)
        bit_length = position + 64 - leading_zeros
        lower_bits = shift_right_sticky(self.significand, bit_length - self.bit_length)
        is_zero = digit == 0
        self.significand.set(
            is_zero.select(self.significand, (digit << leading_zeros) | lower_bits)
        )
        self.bit_length.set(is_zero.select(self.bit_length, bit_length))


class _CarryPropagator:
    """Normalizes redundant limbs of `format_`, from low to high, and rounds their value.

    The sign is known only at the end, so it keeps the leading bits of the negation as well.
    """

    def __init__(self, b: LoweringBuilder, format_: AccumulatorFormat) -> None:
        self._format = format_
        self._digit_mask = (1 << format_.digit_bits) - 1
        self._digit_sum = b.var(0, _get_signed_type(format_))
        self._carry = b.var(0, _get_signed_type(format_))
        self._is_nonzero = b.var(False, BOOL)
        self._value = _LeadingBits(b)
        self._negation = _LeadingBits(b)

    @property
    def is_negative(self) -> Value:
        return self._digit_sum < 0

    @property
    def has_absorbed_carries(self) -> Value:
        """Whether the higher digits only extend the sign, in the value and in its negation."""
        return (self._digit_sum == 0) | ((self._digit_sum == -1) & self._is_nonzero)

    def add_limb(self, bits: Value) -> None:
        """Add the signed number with `bits` at the current limb."""
        value = bits.bitcast(self._digit_sum.type)
        self._digit_sum += value & self._digit_mask
        self._carry += value >> self._format.digit_bits

    def finish_limb(self, limb: Value) -> None:
        """Finish the current limb, whose index is `limb`, and carry into the next."""
        digit_bits = self._format.digit_bits
        digit = self._digit_sum & self._digit_mask
        negated_digit = self._is_nonzero.select(~digit, -digit) & self._digit_mask
        self._value.prepend_digit(digit.cast(U64), limb * digit_bits)
        self._negation.prepend_digit(negated_digit.cast(U64), limb * digit_bits)
        self._is_nonzero |= digit != 0
        self._digit_sum.set(self._carry + (self._digit_sum >> digit_bits))
        self._carry.set(0)

    def round_magnitude(self) -> Value:
        """Return the magnitude bits of the nearest float. All carries must have been absorbed."""
        significand = self.is_negative.select(self._negation.significand, self._value.significand)
        bit_length = self.is_negative.select(self._negation.bit_length, self._value.bit_length)
        exponent = bit_length.cast(I32) + (self._format.min_exponent - 64)
        return round_to_nearest(self._format.type, significand, exponent)
