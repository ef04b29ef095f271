"""Float semantics: comparisons, rounding, arithmetic, math functions and casts, on integers."""

from functools import partial

from vyre.compiler.lowering import softfloat
from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.float_fields import FloatFields, pack_float, select_nan
from vyre.compiler.lowering.rule_table import RuleTable
from vyre_spec import BF16, BOOL, F16, F32, F64, U32, Value
from vyre_spec.types import FLOATS, INTEGERS

ROUNDING_OPS = ("floor", "ceil", "round", "trunc")


def add_float_rules(rules: RuleTable) -> None:
    """Add to `rules` every float operator and cast, implemented with integer operations."""
    arithmetic_rules = {
        "add": softfloat.add,
        "mul": softfloat.multiply,
        "div": softfloat.divide,
        "sqrt": softfloat.sqrt,
        "fma": softfloat.fused_multiply_add,
        "mod": softfloat.fmod,
    }
    for op, rule in arithmetic_rules.items():
        rules.set_rule(op, (F32, F64), rule)
        rules.set_rule(op, (F16, BF16), partial(_lower_half_arithmetic, op))
    rules.set_rule("sub", FLOATS, lambda _, x, y: x + -y)

    rules.set_rule("negate", FLOATS, _lower_negate)
    rules.set_rule("abs", FLOATS, lambda b, x: b.reinterpret(FloatFields(b, x).magnitude, x.type))
    rules.set_rule("sign", FLOATS, _lower_sign)
    rules.set_generic_rule(ROUNDING_OPS, FLOATS, _round_to_integral)

    rules.set_rule("is_nan", FLOATS, lambda b, x: FloatFields(b, x).is_nan)
    rules.set_rule("is_inf", FLOATS, lambda b, x: FloatFields(b, x).is_inf)
    rules.set_rule("is_finite", FLOATS, lambda b, x: FloatFields(b, x).is_finite)
    rules.set_rule("eq", FLOATS, _lower_equal)
    rules.set_rule("ne", FLOATS, lambda _, x, y: ~(x == y))
    rules.set_rule("lt", FLOATS, _lower_less)
    rules.set_rule("le", FLOATS, lambda _, x, y: (x < y) | (x == y))
    rules.set_generic_rule(("min", "max"), FLOATS, _lower_min_max)

    rules.set_cast_rule(INTEGERS, FLOATS, softfloat.convert_from_integer)
    rules.set_cast_rule(FLOATS, FLOATS, softfloat.convert_format)
    rules.set_cast_rule(FLOATS, INTEGERS, softfloat.convert_to_integer)
    rules.set_cast_rule(FLOATS, [BOOL], lambda b, x, _: ~FloatFields(b, x).is_zero)
    rules.set_cast_rule([BOOL], FLOATS, lambda b, x, target: x.select(b.lit(1, target), 0))


def _lower_half_arithmetic(op: str, b: LoweringBuilder, *operands: Value) -> Value:
    """Emit `op` on 16-bit float `operands` by computing it in f32.

    f32 has at least 2p + 2 bits for a precision p of these formats, so the double rounding is
    harmless, except in `fma`.
    """
    if op == "fma" and not b.has_fast_floats:
        return softfloat.fused_multiply_add(b, *operands)
    return b.apply(op, *[operand.cast(F32) for operand in operands]).cast(operands[0].type)


def _lower_negate(b: LoweringBuilder, value: Value) -> Value:
    x = FloatFields(b, value)
    return b.reinterpret(x.bits ^ x.format.sign, value.type)


def _lower_sign(b: LoweringBuilder, value: Value) -> Value:
    x = FloatFields(b, value)
    is_nan = x.is_nan
    sign = x.is_zero.select(0, pack_float(b, value.type, x.is_negative, x.format.one))
    return select_nan(b, is_nan, sign)


def _lower_equal(b: LoweringBuilder, left: Value, right: Value) -> Value:
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    return ((x.bits == y.bits) & ~x.is_nan) | (x.is_zero & y.is_zero)


def _is_ordered_before(x: FloatFields, y: FloatFields) -> Value:
    """Return whether `x` precedes `y` in IEEE 754's total order, in which -0 precedes +0."""
    return (x.is_negative | y.is_negative).select(y.bits < x.bits, x.bits < y.bits)


def _lower_less(b: LoweringBuilder, left: Value, right: Value) -> Value:
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    return _is_ordered_before(x, y) & ~(x.is_nan | y.is_nan | (x.is_zero & y.is_zero))


def _lower_min_max(op: str, b: LoweringBuilder, left: Value, right: Value) -> Value:
    x = FloatFields(b, left)
    y = FloatFields(b, right)
    selects_left = _is_ordered_before(x, y) if op == "min" else _is_ordered_before(y, x)
    return select_nan(b, x.is_nan | y.is_nan, selects_left.select(left, right))


def _round_to_integral(op: str, b: LoweringBuilder, value: Value) -> Value:
    """Return `value` rounded by `op`, which is one of `ROUNDING_OPS`.

    An increment is added to the magnitude bits, and the fractional bits are then cleared. A carry
    propagates into the exponent.
    """
    x = FloatFields(b, value)
    fmt = x.format
    bits_type = x.bits.type
    exponent = (x.magnitude >> fmt.fraction_bits).cast(U32) - fmt.bias
    fraction_mask = b.lit(fmt.smallest_normal - 1, bits_type) >> exponent.min(fmt.fraction_bits)
    if op == "round":
        is_odd = ((x.magnitude & (fraction_mask + 1)) != 0) & (fraction_mask != 0)
        increment = (fraction_mask >> 1) + is_odd.cast(bits_type)
        rounds_to_one = x.magnitude > fmt.one - fmt.smallest_normal
    else:
        rounds_away = {"floor": x.is_negative, "ceil": ~x.is_negative, "trunc": b.lit(False)}[op]
        increment = rounds_away.select(fraction_mask, 0)
        rounds_to_one = rounds_away & ~x.is_zero
    zero_or_one = rounds_to_one.select(b.lit(fmt.one, bits_type), 0)
    is_below_one = x.magnitude < fmt.one
    magnitude = is_below_one.select(zero_or_one, (x.magnitude + increment) & ~fraction_mask)
    return select_nan(b, x.is_nan, pack_float(b, value.type, x.is_negative, magnitude))
