"""The rule table of NVIDIA GPUs: LLVM's rules, with native 16-bit floats and fast functions."""

import math
from collections.abc import Callable
from functools import cache, partial

from vyre.compiler.llvm.cuda_instructions import FastIntrinsic
from vyre.compiler.llvm.rules import add_half_cast_rules, create_rule_table
from vyre.compiler.llvm.target import CudaTarget
from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre.compiler.lowering.float_fields import select_nan
from vyre.compiler.lowering.rule_table import Rule, RuleTable
from vyre_spec import BF16, F16, F32, F64, Value

type _Approximate = Callable[..., Value]

_FAST_RULES: dict[str, _Approximate] = {
    "div": lambda call, x, y: call(FastIntrinsic.DIV, x, y),
    "sqrt": lambda call, x: call(FastIntrinsic.SQRT, x),
    "sin": lambda call, x: call(FastIntrinsic.SIN, x),
    "cos": lambda call, x: call(FastIntrinsic.COS, x),
    "exp": lambda call, x: call(FastIntrinsic.EXP2, x * math.log2(math.e)),
    "log": lambda call, x: call(FastIntrinsic.LOG2, x) * math.log(2),
}
"""Each takes a function that calls an intrinsic, and then the f32 operands."""


@cache
def get_cuda_rule_table(target: CudaTarget) -> RuleTable:
    """Return the rules for `target`. They are cached, and with them their helper functions."""
    rules = create_rule_table(target)
    for type_ in (F32, F64):
        for op in ("negate", "abs"):
            # The semantic rule keeps the bits of a NaN, and is the same for every float type.
            rules.set_rule(op, [type_], partial(_lower_sign_change, op, rules.operations[op, F16]))
    half_types = (F16, BF16) if target.is_ampere_or_newer else (F16,)
    rules.set_generic_rule(("add", "sub", "mul", "fma"), half_types, _lower_half_arithmetic)
    if target.is_ampere_or_newer:
        add_half_cast_rules(rules, BF16)
    for op, approximate in _FAST_RULES.items():
        rules.set_rule(op, [F32], partial(_lower_if_fast, approximate, rules.operations[op, F32]))
    return rules


def _lower_sign_change(op: str, exact_rule: Rule, b: TypeLegalizer, value: Value) -> Value:
    """Emit `op` on `value` by `exact_rule` where its bits are observed, and natively elsewhere."""
    return b.add_twin(exact_rule(b, value), op, value)


def _lower_half_arithmetic(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    result = b.emit_native(op, *operands)
    return select_nan(b, b.apply("is_nan", result), result)


def _lower_if_fast(
    approximate: _Approximate, exact_rule: Rule, b: TypeLegalizer, *operands: Value
) -> Value:
    """Apply `approximate` to `operands` if the program has fast floats, and else `exact_rule`."""

    def call_intrinsic(intrinsic: FastIntrinsic, *arguments: Value) -> Value:
        return b.emit_native_call(intrinsic, F32, arguments)

    return approximate(call_intrinsic, *operands) if b.has_fast_floats else exact_rule(b, *operands)
