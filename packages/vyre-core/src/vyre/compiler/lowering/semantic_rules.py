"""The rule table that every target starts from."""

from vyre.compiler.lowering.floats import add_float_rules
from vyre.compiler.lowering.integers import add_integer_rules
from vyre.compiler.lowering.math_functions import add_math_rules
from vyre.compiler.lowering.rule_table import RuleTable
from vyre_spec.types import NUMBERS


def create_semantic_rules() -> RuleTable:
    """Return a new table whose rules give the IR's exact results with integer operations alone.

    What they emit has no division by zero, no signed division, no shift by the bit width or more,
    and no float arithmetic.
    """
    rules = RuleTable()
    rules.set_rule("gt", NUMBERS, lambda _, x, y: y < x)
    rules.set_rule("ge", NUMBERS, lambda _, x, y: y <= x)
    add_integer_rules(rules)
    add_float_rules(rules)
    add_math_rules(rules)
    return rules
