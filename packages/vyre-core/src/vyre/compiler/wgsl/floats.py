"""Chooses the float operators and casts that use the hardware instead of the softfloat rules."""

from functools import partial

from vyre.compiler.lowering.floats import ROUNDING_OPS
from vyre.compiler.lowering.math_functions import outline_math_rule
from vyre.compiler.lowering.rule_table import Rule, RuleTable
from vyre.compiler.wgsl import native_floats
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.shared_fma import emit_with_shared_fma
from vyre.compiler.wgsl.target import WgslTarget
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import BOOL, F16, F32, F64, I32, U32, Value
from vyre_spec.operators import APPROXIMATED_OPERATORS, EXACT_MATH_OPERATORS, MATH_OPERATORS

_FAST_OPS = (
    *("add", "sub", "mul", "div", "sqrt", "fma", "lt", "le", "min", "max"),
    *ROUNDING_OPS,
    *APPROXIMATED_OPERATORS,
)
"""The f32 operators that become a single WGSL operation in a program with fast floats."""


def add_hardware_float_rules(rules: RuleTable, target: WgslTarget) -> None:
    """Override the float rules in `rules` wherever the hardware of `target` is usable."""
    if target.native_floats:
        rules.set_rule("add", [F32], native_floats.add)
        rules.set_rule("mul", [F32], native_floats.multiply)
        rules.set_rule("div", [F32], native_floats.divide)
        rules.set_rule("sqrt", [F32], native_floats.sqrt)
        rules.set_rule("fma", [F32], native_floats.fused_multiply_add)
        rules.set_generic_rule(("add", "mul"), [F16], native_floats.apply_f16_operator)
        rules.set_cast_rule((U32, I32), [F32], native_floats.convert_integer_to_f32)
    if target.float64:
        rules.set_generic_rule(("add", "mul"), [F64], native_floats.apply_f64_operator)
        rules.set_cast_rule([F32], [F64], native_floats.convert_f32_to_f64)
    if target.converts_f16:
        rules.set_cast_rule([F32], [F16], native_floats.convert_f16)
        rules.set_cast_rule([F16], [F32], native_floats.convert_f16)
    if target.shares_fma:
        for op in MATH_OPERATORS:
            if op not in EXACT_MATH_OPERATORS:
                rules.set_rule(op, (F32, F64), outline_math_rule(op, emit_with_shared_fma))
    for op in _FAST_OPS:
        rules.set_rule(op, [F32], partial(_lower_fast_or_exact, op, rules.operations[op, F32]))


def _lower_fast_or_exact(op: str, exact_rule: Rule, b: TypeLegalizer, *operands: Value) -> Value:
    """Emit WGSL's own `op` if the program has fast floats, and apply `exact_rule` otherwise."""
    if not b.has_fast_floats:
        return exact_rule(b, *operands)
    result_type = BOOL if op in ("lt", "le") else F32
    return b.call_intrinsic(Intrinsic[f"F32_{op.upper()}"], result_type, *operands)
