"""Evaluates the branching program of a rule set for each file."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

import vyre
from vyre import In, u32, u64
from vyre.ops.automata.text import parse_text
from vyre.ops.kit.arguments import (
    ArrayLike,
    Batch,
    Data,
    Result,
    Where,
    parse_index_vector,
    parse_indices,
)
from vyre.ops.kit.items import offsets_to_lengths
from vyre.ops.kit.mapping import mapped
from vyre.ops.match.rows import scatter
from vyre.ops.rule.family import family
from vyre.ops.rule.formulas import CONSTANT, EQUAL, FILE_SIZE, GREATER, LESS, TRUE
from vyre.ops.rule.sets import ParsedRules, RuleSet
from vyre.plans import Array, Size, plan
from vyre_spec import BOOL, ArgumentError
from vyre_spec.types import SIGNED

type Rules = RuleSet | Mapping[str, Mapping[str, Any]]

_WORDS_PER_BRANCH = 7


@family.op()
def evaluate(data: Data | Batch, rules: Rules, *, backend: Where = None) -> Result:
    """Return whether each rule of `rules` holds for `data`. A batch gives one row per item.

    The bools are in the order of the rules. `rules` has the tables of a rule file.
    `rule.RuleSet(rules)` and `rule.RuleSet.load(path)` precompile a set.
    """
    rules = _compile_rules(rules)
    text = parse_text(data, backend)
    item_count = None if text.offsets is None else len(data)
    pattern_count = len(rules.patterns.names)
    parts = [part for stream in rules.patterns.find_rows(text) for part in stream]
    rows = text.concatenate_results(
        parts or [text.transfer_result(np.zeros((0, 3 if item_count is None else 4), np.int64))]
    )
    counts = scatter(rows, range(pattern_count), item_count, backend=backend)
    if item_count is not None:
        return verdicts(
            counts, _compute_item_lengths(text.offsets, backend=backend), rules, backend=backend
        )
    result = verdicts(counts.reshape((1, pattern_count)), [text.length], rules, backend=backend)
    return result.reshape((len(rules.names),))


@plan
def _compute_item_lengths(offsets: Array) -> Array:
    return offsets_to_lengths(offsets)


@family.op()
def verdicts(counts: ArrayLike, sizes: ArrayLike, rules: Rules, *, backend: Where = None) -> Result:
    """Apply `rules` to a batch as `evaluate` does, from the files' `sizes` and match `counts`.

    `counts` has one row per file. Its columns are the literals, the regexes and then the detectors:
    `RuleSet.patterns.names`.
    """
    return compute_verdicts(counts, sizes, _compile_rules(rules), backend)


def compute_verdicts(
    counts: ArrayLike, sizes: ArrayLike, rules: ParsedRules, backend: Where = None
) -> Result:
    """Return which of `rules` hold for each file, given the match `counts` and the file `sizes`.

    This implements `verdicts`, and needs the formulas of `rules` but no automata.
    """
    counts = parse_indices("counts", counts)
    sizes = parse_index_vector("sizes", sizes)
    pattern_count = len(rules.pattern_names)
    if counts.shape != (len(sizes), pattern_count):
        fix = f"pass {len(sizes)} rows, one per element of sizes, and {pattern_count} columns"
        raise ArgumentError(f"counts has shape {counts.shape}", fix)
    arrays = counts.reshape((counts.size,)), sizes, rules.entry_labels, rules.branch_words
    return _evaluate_rules(*arrays, pattern_count, backend=backend).reshape(
        (len(sizes), len(rules.names))
    )


def _compile_rules(rules: Rules) -> RuleSet:
    if isinstance(rules, RuleSet):
        return rules
    try:
        tables = tuple([(name, tuple(table.items())) for name, table in rules.items()])
        hash(tables)
    except (AttributeError, TypeError):
        return RuleSet(rules)  # raises the specific error
    return _compile_cached_rules(tables)


@lru_cache(8)
def _compile_cached_rules(tables: tuple[tuple[str, Any], ...]) -> RuleSet:
    return RuleSet({name: dict(items) for name, items in tables})


@plan
def _evaluate_rules(
    counts: Array, sizes: Array, entry_labels: Array, branch_words: Array, pattern_count: Size
) -> Array:
    for array, row_length in ((counts, pattern_count), (sizes, 1)):
        if array.element in SIGNED:
            _check_nonnegative[array.length](array, row_length)
    extra_args = counts, sizes, entry_labels, branch_words, pattern_count
    return mapped(_evaluate_rule, BOOL, sizes.length * entry_labels.length, given=extra_args)


@vyre.function
def _evaluate_rule(
    index: u32,
    counts: In,
    sizes: In,
    entry_labels: In[u32],
    branch_words: In[u64],
    pattern_count: u32,
) -> bool:
    file, rule = divmod(index, len(entry_labels))

    def load_operand(kind: u64, value: u64) -> u64:
        if kind == CONSTANT:
            return value
        return (
            u64(sizes[file])
            if kind == FILE_SIZE
            else u64(counts[file * pattern_count + u32(value)])
        )

    label = entry_labels[rule]
    for _ in range(entry_labels[rule]):
        if label <= TRUE:
            break
        branch = [
            branch_words[(label - TRUE - 1) * _WORDS_PER_BRANCH + k]
            for k in range(_WORDS_PER_BRANCH)
        ]
        left = load_operand(*branch[:2])
        right = load_operand(*branch[2:4])
        outcome = u64(LESS if left < right else EQUAL if left == right else GREATER)
        label = u32(branch[5] if outcome & branch[4] else branch[6])
    return bool(label == TRUE)


@vyre.kernel(bounds="zero")
def _check_nonnegative(values: In, row_length: u32) -> None:
    """Trap on a negative element of `values`, which has a row of `row_length` for each file."""
    index = u32(vyre.invocation_id())
    if values[index] < 0:
        vyre.trap("the file at this index has a negative size or count", index // row_length)
