"""The rule table of LLVM targets: the semantic rules, overridden where LLVM has an instruction."""

import operator
from functools import cache, partial, reduce

from vyre.compiler.llvm.target import LlvmTarget
from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre.compiler.lowering.float_fields import select_nan
from vyre.compiler.lowering.floats import ROUNDING_OPS
from vyre.compiler.lowering.math_functions import inline_definition, outline_math_rule
from vyre.compiler.lowering.rule_table import Rule, RuleTable
from vyre.compiler.lowering.semantic_rules import create_semantic_rules
from vyre_spec import BOOL, F16, F32, F64, OPERATORS, U32, U64, Type, Value
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.types import INTEGERS, SIGNED, VALUES, VECTORS, get_integer_range

_NATIVE_FLOATS = (F32, F64)


@cache
def get_rule_table(target: LlvmTarget) -> RuleTable:
    """Return the rules for `target`. They are cached, and with them their helper functions."""
    return create_rule_table(target)


def create_rule_table(target: LlvmTarget) -> RuleTable:
    """Return a new table of the rules for the instructions that `target` has."""
    rules = create_semantic_rules()
    rules.set_rule("select", [BOOL], _lower_select)
    rules.remove_rules(["mul_hi"], SIGNED)
    rules.set_cast_rule(INTEGERS, [BOOL], lambda _, x, __: x != 0)
    _add_vector_rules(rules)
    _add_float_rules(rules, target)
    for op in MATH_OPERATORS:
        rule = outline_math_rule(op, _inline_without_canonicalization)
        rules.set_rule(op, _NATIVE_FLOATS, partial(_canonicalize_result, rule))
    return rules


def _lower_select(b: TypeLegalizer, condition: Value, if_true: Value, if_false: Value) -> Value:
    if if_true.type is BOOL:
        return _select_bools(b, condition, if_true, if_false)
    if if_true.type in VECTORS:
        return b.vector(*map(condition.select, if_true.lanes, if_false.lanes))
    return b.move_floats("select", condition, if_true, if_false)


def _select_bools(b: TypeLegalizer, condition: Value, if_true: Value, if_false: Value) -> Value:
    """Emit `if_true if condition else if_false`, all bools, as bitwise logic.

    That recovers the `and` and `or` of Python.
    """
    inverse = ~condition
    arms = [(condition, inverse, if_true), (inverse, condition, if_false)]
    terms = []
    for arm_condition, other_condition, value in arms:
        op, operands = b.get_definition(value)
        factors = {operand.key for operand in (*(operands if op == "bit_and" else ()), value)}
        if arm_condition.key in factors:
            terms.append(value)
        elif other_condition.key not in factors:
            terms.append(arm_condition & value)
    return reduce(operator.or_, terms, b.lit(False))


def _add_vector_rules(rules: RuleTable) -> None:
    """Add to `rules` the scalarization of every operator and cast on the IR's vectors."""
    rules.set_generic_rule([op for op in OPERATORS if op != "select"], VECTORS, _apply_to_lanes)
    rules.set_rule("eq", VECTORS, lambda _, x, y: ~(x ^ y).cast(BOOL))
    rules.set_rule("ne", VECTORS, lambda _, x, y: (x ^ y).cast(BOOL))
    rules.set_cast_rule(VECTORS, VALUES, _convert_from_vector)
    rules.set_cast_rule(INTEGERS, VECTORS, _convert_to_vector)


def _apply_to_lanes(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    lane_count = operands[0].type.lanes
    columns = [x.lanes if x.type in VECTORS else [x] * lane_count for x in operands]
    return b.vector(*map(partial(b.apply, op), *columns))


def _convert_from_vector(b: TypeLegalizer, vector: Value, target: Type) -> Value:
    lanes = vector.lanes
    if target is BOOL:
        return reduce(operator.or_, lanes) != 0
    if target in VECTORS:
        return b.vector(*lanes[: target.lanes])
    return (b.vector(*lanes[:2]) if target.bits == 64 else lanes[0]).bitcast(target)


def _convert_to_vector(b: TypeLegalizer, value: Value, target: Type) -> Value:
    if value.type is U64:
        return value.bitcast(target)
    return b.vector(*[value.bitcast(U32)] * target.lanes)


def _add_float_rules(rules: RuleTable, target: LlvmTarget) -> None:
    """Make `rules` use the float instructions of `target`. The rest stays softfloat."""
    arithmetic_ops = ["add", "sub", "mul", "div", "sqrt", "min", "max"]
    if target.has_fma:
        arithmetic_ops.append("fma")
    if target.has_rounding:
        arithmetic_ops += ROUNDING_OPS
    rules.set_generic_rule(arithmetic_ops, _NATIVE_FLOATS, _lower_arithmetic)
    rules.set_generic_rule(("negate", "abs"), _NATIVE_FLOATS, lambda op, b, x: b.move_floats(op, x))
    rules.remove_rules(("eq", "ne", "lt", "le", "is_nan"), _NATIVE_FLOATS)
    rules.set_cast_rule(INTEGERS, _NATIVE_FLOATS, TypeLegalizer.emit_native_cast)
    rules.set_cast_rule(_NATIVE_FLOATS, INTEGERS, _convert_to_integer)
    rules.set_cast_rule(_NATIVE_FLOATS, _NATIVE_FLOATS, _convert_format)
    if target.has_f16_conversion:
        add_half_cast_rules(rules, F16)


def add_half_cast_rules(rules: RuleTable, type_: Type) -> None:
    """Make `rules` convert between f32 and the 16-bit float `type_` with instructions."""
    rules.set_cast_rule([type_], [F32], _convert_format)
    rules.set_cast_rule([F32], [type_], _convert_to_half)


def _inline_without_canonicalization(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    """Emit the definition of the math operator `op` as the whole body of a helper function."""
    b.ignores_nan_bits = True
    return inline_definition(op, b, *operands)


def _canonicalize_result(rule: Rule, b: TypeLegalizer, *operands: Value) -> Value:
    result = rule(b, *operands)
    return b.canonicalize(result) if result.type in _NATIVE_FLOATS else result


def _lower_arithmetic(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    return b.canonicalize(b.emit_native(op, *operands))


def _convert_format(b: TypeLegalizer, value: Value, target: Type) -> Value:
    return b.canonicalize(value if value.type is target else b.emit_native_cast(value, target))


def _convert_to_half(b: TypeLegalizer, value: Value, target: Type) -> Value:
    return select_nan(b, b.apply("is_nan", value), b.emit_native_cast(value, target))


def _convert_to_integer(b: TypeLegalizer, value: Value, target: Type) -> Value:
    """Convert the float `value` to the integer type `target`, truncating and saturating.

    LLVM's result is poison out of range, and is then not used.
    """
    limits = get_integer_range(target)
    below_range = b.apply("is_nan", value).select(0, b.lit(limits.start, target))
    truncated = (value > float(limits.start)).select(b.emit_native_cast(value, target), below_range)
    return (value >= float(limits.stop)).select(limits.stop - 1, truncated)
