"""The rule table of the WGSL target: the semantic rules, with overrides for words and hardware."""

from dataclasses import replace
from functools import lru_cache

from vyre.compiler.lowering.rule_table import RuleTable
from vyre.compiler.lowering.semantic_rules import create_semantic_rules
from vyre.compiler.wgsl.floats import add_hardware_float_rules
from vyre.compiler.wgsl.integers import add_word_rules
from vyre.compiler.wgsl.negation_workarounds import add_negation_workarounds
from vyre.compiler.wgsl.target import WgslTarget
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer, get_word_type
from vyre_spec import BOOL, F64, U32, Value


def get_rule_table(target: WgslTarget) -> RuleTable:
    """Return the rules for `target`. They are cached, and with them their helper functions."""
    # No rule reads these options, which vary between the programs of one device.
    return create_rule_table(replace(target, loop_cap=False, subgroup_size=0))


@lru_cache(maxsize=64)
def create_rule_table(target: WgslTarget) -> RuleTable:
    rules = create_semantic_rules()
    rules.set_rule("select", [BOOL], _lower_select)
    add_word_rules(rules)
    add_hardware_float_rules(rules, target)
    if target.misfolds_negation:
        add_negation_workarounds(rules)
    return rules


def _lower_select(b: TypeLegalizer, condition: Value, if_true: Value, if_false: Value) -> Value:
    type_ = if_true.type
    if type_ is U32 or type_ is BOOL:
        return b.emit_native("select", condition, if_true, if_false)
    if get_word_type(type_) is U32:
        choices = b.reinterpret(if_true, U32), b.reinterpret(if_false, U32)
        return b.reinterpret(b.emit_native("select", condition, *choices), type_)
    result = _select_words(b, condition, if_true, if_false)
    if type_ is F64 and b.target.float64:
        operands = map(b.get_noncanonical, (condition, if_true, if_false))
        b.record_noncanonical(result, _select_words(b, *operands))
    return result


def _select_words(b: TypeLegalizer, condition: Value, if_true: Value, if_false: Value) -> Value:
    pairs = zip(b.split_words(if_true), b.split_words(if_false), strict=True)
    return b.join_words([condition.select(*pair) for pair in pairs], if_true.type)
