"""Lowers each math operator to the specification's definition of it."""

from vyre.compiler.lowering.builder import LoweringBuilder, outline_rule
from vyre.compiler.lowering.rule_table import Rule, RuleTable
from vyre.compiler.passes.rewriter import IRRewriter
from vyre_spec import BF16, F16, F32, F64, Value
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.transcendentals import definition


def add_math_rules(rules: RuleTable) -> None:
    """Add to `rules` the math operators. A 16-bit definition only converts, so it is inlined."""
    rules.set_generic_rule(MATH_OPERATORS, (F16, BF16), inline_definition)
    for op in MATH_OPERATORS:
        rules.set_rule(op, (F32, F64), outline_math_rule(op, inline_definition))


def inline_definition(op: str, b: LoweringBuilder, *operands: Value) -> Value:
    """Emit the body of the function that defines `op`, applied to `operands`."""
    function = definition(op, operands[0].type)
    program = b.header.model_copy(update={"functions": (function,)})
    return IRRewriter(program, b).inline_call(function, operands)


def outline_math_rule(op: str, generic_rule: Rule) -> Rule:
    """Return a rule that calls `generic_rule` for `op` as a helper function named for `op`."""

    def apply_rule(b: LoweringBuilder, *operands: Value) -> Value:
        return generic_rule(op, b, *operands)

    apply_rule.__name__ = op
    return outline_rule(apply_rule)
