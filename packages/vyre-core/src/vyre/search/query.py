"""The patterns or rules of a scan, in a picklable form for worker processes."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from vyre.ops.automata.patterns import encode_literal, to_pattern_list
from vyre.ops.detect.named import NamedSources
from vyre.ops.rule.sets import ParsedRules
from vyre.search.patterns import PatternSet
from vyre_spec import ArgumentError


@dataclass(frozen=True)
class Query:
    literals: NamedSources
    regexes: NamedSources
    detectors: list[str]
    ignore_case: bool
    rules: ParsedRules | None

    def compile_patterns(self) -> PatternSet:
        """Compile the patterns. Their DFAs are cached, so only the first call is slow."""
        if self.rules:
            return PatternSet(self.rules.literals, self.rules.regexes, self.rules.detectors)
        sources = self.literals, self.regexes, self.detectors
        return PatternSet(*sources, ignore_case=self.ignore_case, by_line=True)


def build_query(
    literals: Any, regexes: Any, detectors: str | Iterable[str], rules: Any, ignore_case: bool
) -> Query:
    """Build a `Query` from `literals`, `regexes`, `detectors` and `ignore_case`, or from `rules`.

    The query is compiled here, to report invalid patterns early.
    """
    patterns = _assign_names(literals), _assign_names(regexes), to_pattern_list(detectors)
    if rules is None and not any(patterns):
        raise ArgumentError(
            "the query has no literals, regexes, detectors or rules", "pass at least one of them"
        )
    if rules is not None and (any(patterns) or ignore_case):
        fix = "put the patterns in the rule file, as regexes with (?i) to ignore case"
        raise ArgumentError(
            "rules cannot be combined with literals, regexes, detectors or ignore_case", fix
        )
    if isinstance(rules, str | os.PathLike):
        rules = ParsedRules.load(rules)
    elif rules is not None and not isinstance(rules, ParsedRules):
        rules = ParsedRules(rules)
    query = Query(*patterns, ignore_case, rules)
    query.compile_patterns()
    return query


def _assign_names(patterns: Any) -> NamedSources:
    """Return the distinct `patterns` as (name, source). Without a dict, the source is the name."""
    if isinstance(patterns, Mapping):
        return list(patterns.items())
    sources: list[Any] = [
        pattern if isinstance(pattern, str | re.Pattern) else encode_literal(pattern)
        for pattern in to_pattern_list(patterns)
    ]
    named = [(os.fsdecode(getattr(pattern, "pattern", pattern)), pattern) for pattern in sources]
    return list(dict.fromkeys(named))
