"""Expands operators on bool, signed integers, 64-bit integers and vectors into u32 operations."""

import operator
from collections.abc import Callable
from functools import partial, reduce

from vyre.compiler.lowering.builder import outline_rule
from vyre.compiler.lowering.integers import mask_shift_count, to_unsigned
from vyre.compiler.lowering.rule_table import RuleTable
from vyre.compiler.lowering.wide_uint import WideUInt
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import BOOL, I32, I64, OPERATORS, U32, U64, Type, Value
from vyre_spec.types import INTEGERS, SIGNED, VECTORS

_BITWISE_OPS = ("bit_and", "bit_or", "bit_xor", "bit_not")
_SIGN_AGNOSTIC_OPS = (
    *_BITWISE_OPS,
    *("add", "sub", "mul", "shl", "eq", "ne", "popcount", "clz", "ctz", "reverse_bits"),
)
_VECTOR_OPS = [
    name for name, op in OPERATORS.items() if set(VECTORS) <= set(op.types) and name != "select"
]
_I64_SIGN = 1 << 63


def add_word_rules(rules: RuleTable) -> None:
    """Add to `rules` the integer operators and casts that WGSL's u32 does not provide."""
    rules.set_rule("bit_xor", [BOOL], lambda _, x, y: x != y)
    rules.set_rule("mul_hi", [U32], _lower_mul_hi)
    _add_signed_rules(rules)
    _add_64_bit_rules(rules)
    rules.set_generic_rule(_VECTOR_OPS, VECTORS, _apply_wordwise)
    rules.set_rule("ne", (U64, *VECTORS), _lower_not_equal)
    rules.set_rule("eq", (U64, *VECTORS), lambda _, x, y: ~(x != y))
    sources = BOOL, *INTEGERS, *VECTORS
    rules.set_cast_rule(sources, (*INTEGERS, *VECTORS), _lower_integer_cast)
    rules.set_cast_rule(sources, [BOOL], lambda b, x, _: x != b.lit_from_bits(0, x.type))


def _add_signed_rules(rules: RuleTable) -> None:
    rules.set_generic_rule(_SIGN_AGNOSTIC_OPS, SIGNED, _apply_unsigned)
    rules.set_generic_rule(("min", "max"), [I32], lower_signed_min_max)
    rules.set_rule("lt", [I32], lambda b, x, y: b.call_intrinsic(Intrinsic.SIGNED_LT, BOOL, x, y))
    rules.set_rule("le", [I32], lambda b, x, y: b.call_intrinsic(Intrinsic.SIGNED_LE, BOOL, x, y))
    rules.set_rule("shr", [I32], _lower_i32_shr)
    rules.set_rule("lt", [I64], _lower_i64_less)
    rules.set_rule("shr", [I64], _lower_i64_shr)


def _add_64_bit_rules(rules: RuleTable) -> None:
    rules.set_generic_rule(_BITWISE_OPS, [U64], _apply_wordwise)
    for op, compute in (
        ("add", operator.add),
        ("sub", operator.sub),
        ("mul", operator.mul),
        ("mul_hi", WideUInt.mul_hi),
        ("shl", operator.lshift),
        ("shr", operator.rshift),
    ):
        rules.set_rule(op, [U64], partial(_apply_to_halves, compute))
    rules.set_rule("div", [U64], _divide_u64)
    rules.set_rule("mod", [U64], lambda _, x, y: (y == 0).select(0, x - x / y * y))
    rules.set_rule("lt", [U64], lambda b, x, y: _split_halves(b, x) < _split_halves(b, y))
    rules.set_rule("le", (U64, I64), lambda _, x, y: ~(y < x))
    rules.set_rule("min", (U64, I64), lambda _, x, y: (x < y).select(x, y))
    rules.set_rule("max", (U64, I64), lambda _, x, y: (x < y).select(y, x))
    rules.set_rule("clz", [U64], lambda b, x: _split_halves(b, x).clz().cast(U64))
    rules.set_rule("ctz", [U64], lambda _, x: (~x & (x - 1)).popcount())
    rules.set_rule("popcount", [U64], _lower_u64_popcount)
    rules.set_rule("reverse_bits", [U64], _lower_u64_reverse_bits)


def _lower_mul_hi(b: TypeLegalizer, x: Value, y: Value) -> Value:
    if (x.constant is not None and y.constant is not None) or 0 in (x.constant, y.constant):
        return b.emit_native("mul_hi", x, y)  # which is folded to a constant
    for factor, other in ((x, y), (y, x)):
        if factor.constant and factor.constant.bit_count() == 1:
            return (other >> 1) >> (32 - factor.constant.bit_length())
    if b.target.int64:
        return b.call_intrinsic(Intrinsic.MUL_HI, U32, x, y)
    x_low = x & 0xFFFF
    x_high = x >> 16
    y_low = y & 0xFFFF
    y_high = y >> 16
    first = x_low * y_high + ((x_low * y_low) >> 16)
    second = x_high * y_low + (first & 0xFFFF)
    return x_high * y_high + (first >> 16) + (second >> 16)


def _apply_unsigned(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    """Emit `op`, whose result does not depend on signedness, on `operands` as unsigned."""
    result = b.apply(op, *map(to_unsigned, operands))
    return result if result.type is BOOL else result.bitcast(operands[0].type)


def lower_signed_min_max(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    return b.call_intrinsic(Intrinsic[f"SIGNED_{op.upper()}"], I32, *operands)


def _lower_i32_shr(b: TypeLegalizer, value: Value, count: Value) -> Value:
    return b.call_intrinsic(Intrinsic.SIGNED_SHR, I32, value, mask_shift_count(value, count))


def _lower_i64_less(_: TypeLegalizer, x: Value, y: Value) -> Value:
    return (to_unsigned(x) ^ _I64_SIGN) < (to_unsigned(y) ^ _I64_SIGN)


def _lower_i64_shr(b: TypeLegalizer, value: Value, count: Value) -> Value:
    sign_mask = (value < 0).select(b.lit(-1, I64), 0)
    return (to_unsigned(value ^ sign_mask) >> count).bitcast(I64) ^ sign_mask


def _apply_wordwise(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    """Emit `op` on the corresponding words of `operands`. A shift count applies to every word."""
    type_ = operands[0].type
    operand_words = [b.split_words(operand) for operand in operands]
    if op in ("shl", "shr"):
        operand_words[1] *= type_.lanes
    return b.join_words([b.apply(op, *words) for words in zip(*operand_words, strict=True)], type_)


def _lower_not_equal(b: TypeLegalizer, x: Value, y: Value) -> Value:
    return reduce(operator.or_, map(Value.__ne__, b.split_words(x), b.split_words(y)))


def _split_halves(b: TypeLegalizer, value: Value) -> WideUInt:
    return WideUInt(*b.split_words(value))


def _apply_to_halves(compute: Callable[..., WideUInt], b: TypeLegalizer, *operands: Value) -> Value:
    """Return the u64 that `compute` gives, with each u64 of `operands` passed as a `WideUInt`."""
    result = compute(*[_split_halves(b, x) if x.type is U64 else x for x in operands])
    return b.join_words([result.low, result.high], U64)


def _lower_u64_popcount(b: TypeLegalizer, value: Value) -> Value:
    low, high = b.split_words(value)
    return (low.popcount() + high.popcount()).cast(U64)


def _lower_u64_reverse_bits(b: TypeLegalizer, value: Value) -> Value:
    words = reversed(b.split_words(value))
    return b.join_words([b.apply("reverse_bits", word) for word in words], U64)


@outline_rule
def _divide_u64(b: TypeLegalizer, dividend: Value, divisor: Value) -> Value:
    """Return `dividend / divisor`, or 0 if `divisor` is 0.

    Each unrolled round subtracts an underestimate that is accurate to 14 bits, so five suffice.
    """
    divisor_zeros = divisor.clz().cast(U32)
    divisor_top = ((divisor << divisor_zeros) >> 48).cast(U32) + 1
    quotient = b.lit(0, U64)
    remainder = dividend
    for _ in range(5):
        remainder_zeros = remainder.clz().cast(U32)
        digit = ((remainder << remainder_zeros) >> 32).cast(U32) / divisor_top
        right_shift = remainder_zeros + 16
        estimate = (divisor_zeros < right_shift).select(
            (digit >> (right_shift - divisor_zeros).min(31)).cast(U64),
            digit.cast(U64) << (divisor_zeros - right_shift),
        )
        quotient += estimate
        remainder -= estimate * divisor
    return (divisor == 0).select(0, quotient + (remainder >= divisor).cast(U64))


def _lower_integer_cast(b: TypeLegalizer, value: Value, target: Type) -> Value:
    """Return `value` truncated, extended, or splatted to the integer or vector type `target`."""
    words = b.split_words(value)
    word_count = target.size_bytes // 4
    if len(words) == 1 and target in VECTORS:
        return b.join_words(words * word_count, target)
    if len(words) < word_count:
        words.append(to_unsigned(value >> 31) if value.type is I32 else b.lit(0))
    return b.join_words(words[:word_count], target)
