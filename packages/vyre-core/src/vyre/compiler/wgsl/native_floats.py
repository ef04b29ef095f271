"""Exact floats on hardware instructions, with a softfloat slow path where those are inexact.

Each operand passes through an optimization barrier, which adds a zero that the driver cannot fold,
so the driver has nothing to fuse, reorder or fold. (Two xors would cancel.) The left and right
operands get different zeros, so even `x - x` is opaque. The result passes through a barrier too.
Otherwise the driver may turn a later test of its bits into a float comparison, which treats a
subnormal as zero.
"""

from collections.abc import Callable

from vyre.compiler.lowering import softfloat
from vyre.compiler.lowering.builder import outline_rule
from vyre.compiler.lowering.float_fields import (
    FloatFields,
    canonicalize_nan,
    pack_float,
    select_nan,
)
from vyre.compiler.lowering.rule_table import Rule
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import F16, F32, F64, I32, U32, Type, Value
from vyre_spec.types import FORMATS

F32_FORMAT = FORMATS[F32]
_MIN_NORMAL = F32_FORMAT.smallest_normal
_FRACTION_MASK = _MIN_NORMAL - 1
_MIN_SAFE_ADDEND = _MIN_NORMAL + (F32_FORMAT.fraction_bits << F32_FORMAT.fraction_bits)
"""Floats of at least this magnitude are multiples of the smallest normal, and so are their sums."""
_OPERAND_BARRIERS = (
    Intrinsic.OPT_BARRIER_LEFT,
    Intrinsic.OPT_BARRIER_RIGHT,
    Intrinsic.OPT_BARRIER_RIGHT,
)


def call_with_barriers(b: TypeLegalizer, intrinsic: Intrinsic, *operands: Value) -> Value:
    """Emit the f32 `intrinsic`, with optimization barriers on `operands` and on the result."""
    opaque_operands = [
        b.call_intrinsic(barrier, F32, operand)
        for barrier, operand in zip(_OPERAND_BARRIERS, operands, strict=False)
    ]
    result = b.call_intrinsic(intrinsic, F32, *opaque_operands)
    return b.call_intrinsic(Intrinsic.OPT_BARRIER_LEFT, F32, result)


def apply_f16_operator(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    """Emit the add or mul `op` on f16 `operands` as one f32 instruction.

    No operand or result is subnormal in f32, and the final cast canonicalizes a NaN.
    """
    f32_operands = [operand.cast(F32) for operand in operands]
    return call_with_barriers(b, Intrinsic[f"F32_{op.upper()}"], *f32_operands).cast(F16)


def apply_f64_operator(op: str, b: TypeLegalizer, left: Value, right: Value) -> Value:
    """Emit the add or mul `op` of `left` and `right` on hardware whose f64 follows IEEE 754.

    A barrier on an operand's high word makes all of it opaque. The bits of a NaN operand do not
    matter, so a chain of operations canonicalizes only its last result.
    """
    opaque_operands = []
    for barrier, operand in zip(_OPERAND_BARRIERS, (left, right), strict=False):
        low, high = b.split_words(b.get_noncanonical(operand))
        opaque_operands.append(b.vector(low, b.call_intrinsic(barrier, U32, high)))
    noncanonical = b.call_intrinsic(Intrinsic[f"F64_{op.upper()}"], F64, *opaque_operands)
    result = canonicalize_nan(b, noncanonical)
    b.record_noncanonical(result, noncanonical)
    return result


def convert_f32_to_f64(b: TypeLegalizer, value: Value, _: Type) -> Value:
    """Return the f32 `value` as an f64.

    Copying its fields into an f64 gives `value` divided by a power of two, even for a subnormal.
    One multiplication undoes that.
    """
    x = FloatFields(b, value)
    f64_format = FORMATS[F64]
    shift = f64_format.exponent_bits - F32_FORMAT.exponent_bits
    mask = F32_FORMAT.sign | ((F32_FORMAT.sign - 1) >> shift)
    high = (x.bits.bitcast(I32) >> shift).bitcast(U32) & mask
    high = x.is_finite.select(high, high | (f64_format.infinity >> 32))
    scaled = b.join_words([x.bits << (32 - shift), high], F64)
    return scaled * 2.0 ** (f64_format.bias - F32_FORMAT.bias)


def convert_f16(b: TypeLegalizer, value: Value, target: Type) -> Value:
    """Return `value` converted from f16 to f32 or from f32 to f16, as `target` says.

    Without the barriers, a driver eliminates the rounding of a round trip through f16.
    """
    intrinsic = Intrinsic.F16_TO_F32 if target is F32 else Intrinsic.F16_FROM_F32
    converted = b.reinterpret(call_with_barriers(b, intrinsic, value), target)
    return select_nan(b, FloatFields(b, value).is_nan, converted)


def convert_integer_to_f32(b: TypeLegalizer, value: Value, _: Type) -> Value:
    """Return the 32-bit integer `value` as an f32. Each half converts exactly; their sum rounds."""
    magnitude = abs(value).bitcast(U32)
    halves = [
        b.call_intrinsic(Intrinsic.F32_FROM_U32, F32, magnitude & mask)
        for mask in (0xFFFF0000, 0xFFFF)
    ]
    is_negative = value < 0
    total = call_with_barriers(b, Intrinsic.F32_ADD, *halves)
    return pack_float(b, F32, is_negative, total.bitcast(U32))


def _is_nonzero_below(x: FloatFields, limit: int = _MIN_NORMAL) -> Value:
    """Return whether the magnitude bits of `x` are nonzero and below `limit`."""
    return x.magnitude - 1 < limit - 1


def _may_be_flushed(result: FloatFields) -> Value:
    """Return whether `result` is zero, subnormal, NaN, or the smallest normal.

    Hardware that flushes subnormals may have rounded up to the smallest normal incorrectly.
    """
    return (result.magnitude <= _MIN_NORMAL) | result.is_nan


def _is_normal(x: FloatFields) -> Value:
    return x.magnitude - _MIN_NORMAL < F32_FORMAT.infinity - _MIN_NORMAL


def _emit_slow_path(
    b: TypeLegalizer, fast_result: Value, may_be_wrong: Value, slow_rule: Rule, *operands: Value
) -> Value:
    """Return `fast_result`, or `slow_rule` on `operands` in a branch taken if `may_be_wrong`."""
    result = b.var(fast_result)
    with b.if_(may_be_wrong):
        result.set(slow_rule(b, *operands))
    return result.get()


@outline_rule
def add(b: TypeLegalizer, left: Value, right: Value) -> Value:
    total = canonicalize_nan(b, call_with_barriers(b, Intrinsic.F32_ADD, left, right))
    if b.target.keeps_subnormals:
        return total
    may_be_wrong = _is_nonzero_below(FloatFields(b, left), _MIN_SAFE_ADDEND)
    may_be_wrong |= _is_nonzero_below(FloatFields(b, right), _MIN_SAFE_ADDEND)
    return _emit_slow_path(b, total, may_be_wrong, softfloat.add, left, right)


@outline_rule
def multiply(b: TypeLegalizer, left: Value, right: Value) -> Value:
    product = call_with_barriers(b, Intrinsic.F32_MUL, left, right)
    if b.target.keeps_subnormals:
        return canonicalize_nan(b, product)
    x, y, result = (FloatFields(b, value) for value in (left, right, product))
    may_be_wrong = _may_be_flushed(result) & ~(result.is_zero & (x.is_zero | y.is_zero))
    return _emit_slow_path(b, product, may_be_wrong, softfloat.multiply, left, right)


@outline_rule
def fused_multiply_add(b: TypeLegalizer, *operands: Value) -> Value:
    if not b.target.fused_fma:
        return softfloat.fused_multiply_add(b, *operands)
    total = call_with_barriers(b, Intrinsic.F32_FMA, *operands)
    x, y, z, result = (FloatFields(b, value) for value in (*operands, total))
    may_be_wrong = _may_be_flushed(result) & ~(result.is_zero & (x.is_zero | y.is_zero))
    may_be_wrong |= _is_nonzero_below(x) | _is_nonzero_below(y) | _is_nonzero_below(z)
    return _emit_slow_path(b, total, may_be_wrong, softfloat.fused_multiply_add, *operands)


def _extract_significand(estimate: Value) -> Value:
    """Return, as a 24-bit integer, the significand of an f32 `estimate` of a number in [1, 2)."""
    return estimate.bitcast(U32) - (F32_FORMAT.one - _MIN_NORMAL)


def _correct_estimate(estimate: Value, exceeds: Callable[[int], Value]) -> tuple[Value, Value]:
    """Return the integer nearest to an exact result, and whether it is within 2 of `estimate`.

    `exceeds(k)` tests exactly whether that result is above `estimate + k + 1/2`.
    """
    increments = [exceeds(k).cast(U32) for k in (-2, -1, 0, 1)]
    return sum(increments, estimate - 2), exceeds(-3) & ~exceeds(2)


@outline_rule
def divide(b: TypeLegalizer, left: Value, right: Value) -> Value:
    """Return `left / right`: the hardware's significand quotient, corrected by its remainder."""
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    x_fraction = x.bits & _FRACTION_MASK
    y_fraction = y.bits & _FRACTION_MASK
    scale = (x_fraction < y_fraction).cast(U32)
    scaled_x = ((x_fraction | F32_FORMAT.one) + (scale << 23)).bitcast(F32)
    scaled_y = (y_fraction | F32_FORMAT.one).bitcast(F32)
    estimate = _extract_significand(call_with_barriers(b, Intrinsic.F32_DIV, scaled_x, scaled_y))
    dividend = x_fraction | _MIN_NORMAL
    divisor = y_fraction | _MIN_NORMAL
    twice_remainder = (((dividend << (scale + 23)) - estimate * divisor) << 1).cast(I32)
    quotient, is_corrected = _correct_estimate(
        estimate, lambda k: twice_remainder > divisor.cast(I32) * (2 * k + 1)
    )
    binade = (x.magnitude >> 23) - (y.magnitude >> 23) - scale + (F32_FORMAT.bias - 1)
    magnitude = x.is_zero.select(0, (binade << 23) + quotient)
    is_exact = _is_normal(y) & (
        x.is_zero | (_is_normal(x) & is_corrected & (binade < 2 * F32_FORMAT.bias))
    )
    result = pack_float(b, F32, x.is_negative != y.is_negative, magnitude)
    return _emit_slow_path(b, result, ~is_exact, softfloat.divide, left, right)


@outline_rule
def sqrt(b: TypeLegalizer, operand: Value) -> Value:
    """Return the root of `operand`: the hardware's significand root, corrected by its remainder."""
    x = FloatFields(b, operand)
    fraction = x.bits & _FRACTION_MASK
    exponent = (x.bits >> 23) + F32_FORMAT.bias
    scaled = ((fraction | F32_FORMAT.one) + ((exponent & 1) << 23)).bitcast(F32)
    estimate = _extract_significand(call_with_barriers(b, Intrinsic.F32_SQRT, scaled))
    remainder = ((fraction | _MIN_NORMAL) << ((exponent & 1) + 23)) - estimate * estimate
    root, is_corrected = _correct_estimate(
        estimate, lambda k: remainder.cast(I32) > estimate.cast(I32) * (2 * k + 1) + k * (k + 1)
    )
    result = x.is_zero.select(operand, ((((exponent >> 1) - 1) << 23) + root).bitcast(F32))
    is_exact = x.is_zero | (_is_normal(x) & ~x.is_negative & is_corrected)
    return _emit_slow_path(b, result, ~is_exact, softfloat.sqrt, operand)
