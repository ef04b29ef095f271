"""A rule set: named patterns, and a formula over them for each rule."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Self

import numpy as np

from vyre.ops.automata.stray_characters import check_stray_characters, read_pattern_file
from vyre.ops.detect.named import DETECTORS, NamedPatterns
from vyre.ops.detect.spans import REGEXES
from vyre.ops.rule.formulas import Branch, BranchProgram, RuleError
from vyre_spec import VyreError
from vyre_spec.errors import suggest_fix

_TABLE_NAMES = "literals", "regexes", "rules"


class ParsedRules:
    """The compiled formulas of a rule set, and the sources of its patterns."""

    def __init__(self, tables: Mapping[str, Mapping[str, Any]]) -> None:
        literals, regexes, rules = _validate_tables(tables)
        self.tables = tables
        self.names = list(rules)
        self.patterns_by_rule: list[list[str]] = []
        """The names of the patterns that each rule references."""
        known_patterns = {*literals, *regexes, *DETECTORS}
        branches = BranchProgram()
        entry_labels = []
        for name, formula in rules.items():
            first_branch = len(branches)
            try:
                entry_labels.append(branches.add_formula(formula))
            except RuleError as error:
                raise RuleError(f"rule {name!r} {error.cause}", error.fix) from None
            self.patterns_by_rule.append(
                _find_referenced_patterns(name, branches[first_branch:], known_patterns)
            )
        used = chain.from_iterable(self.patterns_by_rule)
        self.literals = list(literals.items())
        self.regexes = list(regexes.items())
        self.detectors = order_detectors(
            name for name in used if name not in literals and name not in regexes
        )
        self.pattern_names = [*literals, *regexes, *self.detectors]
        pattern_indices = {name: index for index, name in enumerate(self.pattern_names)}
        self.entry_labels = np.array(entry_labels, "u4")
        self.branch_words = np.array(
            [word for branch in branches for word in branch.encode_words(pattern_indices)], "u8"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only `tables`, so that the receiving process builds its own DFAs."""
        return type(self), (self.tables,)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load a rule set from the TOML file at `path`."""
        text = read_pattern_file(path)
        try:
            tables = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            fix = "correct the syntax; put a regex in single quotes to keep its backslashes"
            raise RuleError(f"{path} is not valid TOML: {error}", fix) from None
        try:
            for table_name, table in zip(_TABLE_NAMES, _validate_tables(tables), strict=True):
                for key, value in table.items():
                    check_stray_characters(f"{table_name}.{key}", value)
            return cls(tables)
        except VyreError as error:
            raise RuleError(f"in {path}, {error.cause}", error.fix) from None


class RuleSet(ParsedRules):
    """A compiled rule set. `tables` has `literals`, `regexes` and `rules`, each keyed by name."""

    def __init__(self, tables: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(tables)
        self.patterns = NamedPatterns(self.literals, self.regexes, self.detectors)


def order_detectors(names: Iterable[str]) -> list[str]:
    """Return the distinct `names` in the order in which `NamedPatterns` numbers them."""
    return sorted(dict.fromkeys(names), key=lambda name: name not in REGEXES)


def _validate_tables(tables: Any) -> list[Mapping[str, Any]]:
    """Validate `tables`, and return its literals, regexes and rules."""
    if not isinstance(tables, Mapping):
        fix = "pass a dict of tables, or a RuleSet; RuleSet.load reads a file"
        raise RuleError(f"the rule set has type {type(tables).__name__}, not a mapping", fix)
    for name, table in tables.items():
        if name not in _TABLE_NAMES or not isinstance(table, Mapping):
            fix = suggest_fix(
                str(name), _TABLE_NAMES, "use the tables [literals], [regexes] and [rules]"
            )
            raise RuleError(f"{name!r} is not a table of a rule set", fix)
        for key, value in table.items():
            if not isinstance(key, str):
                raise RuleError(
                    f"table {name} has the non-string key {key!r:.40}", "make it a string"
                )
            if not isinstance(value, str if name == "rules" else str | bytes):
                raise RuleError(f"{name}.{key} has type {type(value).__name__}", "make it a string")
    literals, regexes, rules = (tables.get(name, {}) for name in _TABLE_NAMES)
    for name in literals.keys() & regexes.keys():
        raise RuleError(f"{name!r} is both a literal and a regex", "rename one of the two")
    if not rules:
        raise RuleError(
            "the rule set has no rules",
            'add a rule to [rules], such as found = "pattern_exists(url)"',
        )
    return [literals, regexes, rules]


def _find_referenced_patterns(
    rule: str, branches: list[Branch], known_patterns: set[str]
) -> list[str]:
    referenced = {
        operand.pattern
        for branch in branches
        for operand in (branch.left, branch.right)
        if operand.pattern is not None
    }
    for name in sorted(referenced - known_patterns):
        fix = suggest_fix(
            name, sorted(known_patterns), "add it to [literals] or [regexes], or name a detector"
        )
        raise RuleError(f"rule {rule!r} references the undefined pattern {name!r}", fix)
    return sorted(referenced)
