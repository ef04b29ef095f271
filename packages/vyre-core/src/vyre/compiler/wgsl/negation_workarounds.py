"""Workarounds for a driver that miscompiles a negation folded into a funnel shift or a minimum."""

from vyre.compiler.lowering.rule_table import RuleTable
from vyre.compiler.wgsl.integers import lower_signed_min_max
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import I32, U32, Value
from vyre_spec.limits import U32_MAX

_MAX_SEARCH_DEPTH = 8
_NEGATING_OPS = ("add", "sub", "mul", "bit_not", "bit_xor")
"""The operators from which the driver can derive a negation."""


def add_negation_workarounds(rules: RuleTable) -> None:
    """Override the operators of `rules` that can produce or consume a folded negation."""
    rules.set_generic_rule(("add", "sub"), [U32], _lower_add_sub)
    rules.set_rule("mul", [U32], _lower_mul)
    rules.set_generic_rule(("min", "max"), [I32], _lower_min_max)


def _make_opaque(b: TypeLegalizer, value: Value) -> Value:
    """Return `value` behind an optimization barrier."""
    return b.call_intrinsic(Intrinsic.OPT_BARRIER_XOR, value.type, value)


def _lower_add_sub(op: str, b: TypeLegalizer, x: Value, y: Value) -> Value:
    """Emit the add or sub `op` of `x` and `y`, with a barrier on the zero of a negation.

    The driver can derive other negations, so a shifted operand gets a barrier too.
    """
    if x.constant is not None and y.constant is not None:
        return b.emit_native(op, x, y)
    if op == "sub" and x.constant == 0:
        return b.emit_native(op, _make_opaque(b, x), y)
    if 0 in (x.constant, y.constant):
        return b.emit_native(op, x, y)
    operands = [_make_opaque(b, term) if _is_shifted_word(b, term) else term for term in (x, y)]
    return b.emit_native(op, *operands)


def _is_shifted_word(b: TypeLegalizer, value: Value) -> bool:
    """Return whether `value` is a full word shifted right, once shifts and masks are merged."""
    is_shifted = False
    for _ in range(_MAX_SEARCH_DEPTH):
        op, operands = b.get_definition(value)
        if op != "shr" and (op not in ("bit_and", "min") or operands[1].constant is None):
            return is_shifted and b.get_upper_bound(value) == U32_MAX
        value = operands[0]
        is_shifted = is_shifted or op == "shr"
    return True


def _lower_mul(b: TypeLegalizer, x: Value, y: Value) -> Value:
    """Emit `x * y`, with a barrier on a factor such as -1, -3 or -4 that becomes a negation."""
    if (x.constant is None) != (y.constant is None):
        variable, factor = (x, y) if x.constant is None else (y, x)
        magnitude = -(factor.constant or 0) % (1 << 32)
        if 0 < magnitude < (1 << 31) and magnitude.bit_count() <= 2:
            return b.emit_native("mul", variable, _make_opaque(b, factor))
    return b.emit_native("mul", x, y)


def _lower_min_max(op: str, b: TypeLegalizer, *operands: Value) -> Value:
    """Emit the signed `op`, with a barrier on each of `operands` that may be a negation."""
    guarded_operands = [
        _make_opaque(b, operand) if b.get_definition(operand)[0] in _NEGATING_OPS else operand
        for operand in operands
    ]
    return lower_signed_min_max(op, b, *guarded_operands)
