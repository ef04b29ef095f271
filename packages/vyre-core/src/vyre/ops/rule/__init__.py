"""Classify files with boolean [formulas](text.md#rules) over their pattern matches."""

from vyre.ops.rule.family import family
from vyre.ops.rule.formulas import RuleError
from vyre.ops.rule.sets import RuleSet
from vyre.ops.rule.verdicts import evaluate, verdicts

__all__ = ["RuleError", "RuleSet", "evaluate", "family", "verdicts"]
