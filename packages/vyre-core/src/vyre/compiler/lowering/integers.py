"""Integer semantics: division by zero, signed overflow in division, and shift counts."""

from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.rule_table import RuleTable
from vyre_spec import Value
from vyre_spec.types import INTEGERS, SIGNED, UNSIGNED, UNSIGNED_OF, VECTORS


def add_integer_rules(rules: RuleTable) -> None:
    """Add to `rules` the integer operators that hardware lacks or leaves partly undefined."""
    rules.set_rule("negate", INTEGERS, lambda _, x: 0 - x)
    rules.set_rule("abs", UNSIGNED, lambda _, x: x)
    rules.set_rule("abs", SIGNED, lambda _, x: (x < 0).select(-x, x))
    rules.set_rule("sign", UNSIGNED, lambda _, x: x.min(1))
    rules.set_rule("sign", SIGNED, lambda _, x: x.min(1).max(-1))
    rules.set_rule("abs_diff", INTEGERS, lambda _, x, y: to_unsigned(x.max(y) - x.min(y)))
    rules.set_generic_rule(("shl", "shr"), (*INTEGERS, *VECTORS), _lower_shift)
    rules.set_generic_rule(("div", "mod"), UNSIGNED, _lower_unsigned_division)
    rules.set_rule("div", SIGNED, _lower_signed_div)
    rules.set_rule("mod", SIGNED, _lower_signed_mod)
    rules.set_rule("mul_hi", SIGNED, _lower_signed_mul_hi)


def to_unsigned(value: Value) -> Value:
    """Return the integer `value` bitcast to the unsigned type of the same width."""
    return value.bitcast(UNSIGNED_OF[value.type])


def mask_shift_count(value: Value, count: Value) -> Value:
    """Return `count` modulo the bit width of `value`, or of its lanes if it is a vector."""
    lane_bits = 8 * value.type.size_bytes // value.type.lanes
    return count & (lane_bits - 1)


def _lower_shift(op: str, b: LoweringBuilder, value: Value, count: Value) -> Value:
    return b.emit_native(op, value, mask_shift_count(value, count))


def _lower_unsigned_division(op: str, b: LoweringBuilder, dividend: Value, divisor: Value) -> Value:
    """Emit `op`, "div" or "mod", of `dividend` by `divisor`. The result is 0 if `divisor` is 0."""
    if divisor.constant and divisor.constant.bit_count() == 1:
        if op == "div":
            return dividend >> (divisor.constant.bit_length() - 1)
        return dividend & (divisor.constant - 1)
    return (divisor == 0).select(0, b.emit_native(op, dividend, divisor.max(1)))


def _lower_signed_div(_: LoweringBuilder, dividend: Value, divisor: Value) -> Value:
    """Divide the magnitudes of `dividend` and `divisor`, so that `MIN / -1` wraps."""
    quotient = (to_unsigned(abs(dividend)) / to_unsigned(abs(divisor))).bitcast(dividend.type)
    return ((dividend ^ divisor) < 0).select(-quotient, quotient)


def _lower_signed_mod(_: LoweringBuilder, dividend: Value, divisor: Value) -> Value:
    remainder = (to_unsigned(abs(dividend)) % to_unsigned(abs(divisor))).bitcast(dividend.type)
    return (dividend < 0).select(-remainder, remainder)


def _lower_signed_mul_hi(_: LoweringBuilder, x: Value, y: Value) -> Value:
    high = to_unsigned(x).mul_hi(to_unsigned(y)).bitcast(x.type)
    return high - (x < 0).select(y, 0) - (y < 0).select(x, 0)
