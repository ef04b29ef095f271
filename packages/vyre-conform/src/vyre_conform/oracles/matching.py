"""Oracles for `match` and `rule`, using `re`, `bytes`, `fnmatch` and Python's `eval`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from vyre_conform.oracles import Oracles
from vyre_conform.oracles.batches import BYTES_PER_ITEM
from vyre_conform.oracles.draw import Draw
from vyre_conform.reference.values import Values

oracles = Oracles()

Row = tuple[int, ...]

_ALPHABETS = (b"ab", b"aaaaaaab", b"abc \n", b"aA_0\0\xff.")
_REGEXES = (
    *rb"a+ a+?b (?:ab|a)(?:c|ba)* \bab*\B (?m)^a.*$ (?i)A\w{2,3} (?s)b.*?(?:\n\n|\Z)".split(),
    *rb"[^b]{5,} \Aa* (?:aa)+ a*$ b(?:a?)*?b \0|\xff\. (?:|a)+b? a[^c]*(?:c|$)".split(),
)
"""None of these backtracks excessively in `re` on any of `_ALPHABETS`."""
_GLOBS = (b"*", b"a*", b"*a?b*", b"[!b]*[a-c]", b"", b"*\n*", b"??")
_RULES = {
    "literals": {"pair": "ab", "dot": "."},
    "regexes": {"run": "a{3,}"},
    "rules": {
        "either": "pattern_exists('pair') or not pattern_exists('run')",
        "dense": "pattern_count('run') > pattern_count('dot') and 3 <= file_size < 4000",
        "counted": "pattern_count('pair') != 2 and (False or file_size >= 100)",
    },
}


def draw_item_or_batch(draw: Draw, text: Values) -> Any:
    """Return `text` whole or split into a batch, depending on the variant of `draw`."""
    if draw.option(True, False):
        return text
    offsets = draw.generate_offsets(len(text) // BYTES_PER_ITEM + 2, len(text)).tolist()
    return [text[start:stop].tobytes() for start, stop in pairwise(offsets)]


def collect_rows(find: Callable[[bytes], Iterable[Row]], width: int, data: Any) -> Values:
    """Return the rows that `find` yields for `data`, sorted by start offset within each item.

    A row has `width` columns and ends with start and stop. For a batch, the item index is
    prepended.
    """
    if isinstance(data, list):
        rows = [
            (item_index, *row)
            for item_index, item in enumerate(data)
            for row in _sort_by_start(find(item))
        ]
        return np.array(rows, np.int64).reshape(-1, width + 1)
    return np.array(_sort_by_start(find(bytes(data))), np.int64).reshape(-1, width)


def _sort_by_start(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row[-2])


def find_regex_spans(regex: bytes, item: bytes) -> list[Row]:
    """Return the start and stop offsets of the non-empty matches of `regex` in `item`."""
    return [match.span() for match in re.finditer(regex, item) if match[0]]


def find_occurrences(needle: bytes, item: bytes) -> Iterator[Row]:
    """Yield the start and stop offsets of `needle` in `item`, including overlapping ones."""
    start = -1
    while (start := item.find(needle, start + 1)) >= 0:
        yield start, start + len(needle)


def find_pattern_rows(
    find: Callable[[bytes, bytes], Iterable[Row]], data: Any, patterns: Any
) -> Values:
    """Return a row (pattern index, start, stop) for each match of `patterns` in `data`.

    `find(pattern, item)` yields the spans of one pattern in one item.
    """

    def find_in_item(item: bytes) -> list[Row]:
        return [
            (pattern_index, *span)
            for pattern_index, pattern in enumerate(patterns)
            for span in find(pattern, item)
        ]

    return collect_rows(find_in_item, 3, data)


def _draw_text(draw: Draw) -> Values:
    return draw.generate_text(_ALPHABETS[draw.randrange(len(_ALPHABETS))])


def _draw_needle(draw: Draw, text: Values) -> bytes:
    """Return a needle, chosen by `draw`, that is usually a substring of `text`."""
    start = draw.randrange(len(text))
    return text[start : start + 2 ** draw.randrange(6)].tobytes() + b"a" * (start % 4 == 0)


def _draw_text_and_needle(draw: Draw) -> tuple[Any, ...]:
    return (text := _draw_text(draw)), _draw_needle(draw, text)


def _draw_text_and_literals(draw: Draw) -> tuple[Any, ...]:
    return draw_item_or_batch(draw, text := _draw_text(draw)), [
        _draw_needle(draw, text) for _ in range(5)
    ]


def _draw_text_and_regexes(draw: Draw) -> tuple[Any, ...]:
    return draw_item_or_batch(draw, _draw_text(draw)), [
        _REGEXES[draw.randrange(len(_REGEXES))] for _ in range(3)
    ]


oracles.of("match.find", _draw_text_and_needle)(lambda data, needle: bytes(data).find(needle))
oracles.of("match.contains", _draw_text_and_needle)(lambda data, needle: needle in bytes(data))
oracles.of("match.literals", _draw_text_and_literals)(partial(find_pattern_rows, find_occurrences))
oracles.of("match.regex", _draw_text_and_regexes)(partial(find_pattern_rows, find_regex_spans))


@oracles.of("match.find_all", _draw_text_and_needle)
def _find_all(data: Values, needle: bytes) -> Values:
    return np.array([start for start, _ in find_occurrences(needle, bytes(data))], np.int64)


def _draw_dfa_arguments(draw: Draw) -> tuple[Any, ...]:
    """Return text, a DFA table and a start state from `draw`.

    Half of the tables are permutation automata.
    """
    state_count = 1 + draw.randrange(9)
    table = draw.rng.integers(state_count, size=(state_count, 256))
    return (
        _draw_text(draw),
        table.argsort(axis=0) if draw.randrange(2) else table,
        draw.randrange(state_count),
    )


@oracles.of("match.dfa_scan", _draw_dfa_arguments)
def _run_dfa(data: Values, table: Values, start: int) -> Values:
    transitions = table.tolist()
    states = accumulate(bytes(data), lambda state, byte: transitions[state][byte], initial=start)
    return np.fromiter(states, np.uint32)[1:]


def _draw_names_and_globs(draw: Draw) -> tuple[Any, ...]:
    text = _draw_text(draw)
    offsets = draw.generate_offsets(draw.size // BYTES_PER_ITEM + 2).tolist()
    return [text[start:stop].tobytes() for start, stop in pairwise(offsets)], list(_GLOBS)


@oracles.of("match.glob", _draw_names_and_globs)
def _match_globs(names: Sequence[bytes], globs: Sequence[bytes]) -> Values:
    return np.array([[fnmatchcase(name, pattern) for pattern in globs] for name in names])


def _draw_match_rows(draw: Draw) -> Values:
    starts = np.sort(draw.rng.integers(draw.size + 1, size=draw.size // 3))
    return np.stack([draw.rng.integers(7, size=len(starts)), starts, starts + 1], axis=1)


@oracles.of(
    "match.filter",
    lambda draw: (_draw_match_rows(draw), draw.generate_text(b"\0\1\4\5", draw.size + 1), [1, 4]),
)
def _filter_matches(rows: Values, classes: Values, keep: Sequence[int]) -> Values:
    return rows[np.isin(classes[rows[:, 1]], keep)]


@oracles.of("match.scatter", lambda draw: (_draw_match_rows(draw), draw.rng.integers(4, size=7)))
def _count_matches_by_rule(rows: Values, rule_indices: Values) -> Values:
    return np.bincount(rule_indices[rows[:, 0]], minlength=rule_indices.max() + 1).astype(np.uint32)


def _evaluate_formulas(
    counts: Mapping[str, int], file_size: int, rules: Mapping[str, str]
) -> list[bool]:
    names = {"pattern_exists": counts.get, "pattern_count": counts.get, "file_size": file_size}
    return [bool(eval(formula, names)) for formula in rules.values()]


@oracles.of("rule.evaluate", lambda draw: (draw_item_or_batch(draw, _draw_text(draw)), _RULES))
def _evaluate_rules(data: Any, tables: Mapping[str, Mapping[str, str]]) -> Values:
    if isinstance(data, list):
        return np.array([_evaluate_rules(item, tables) for item in data])
    counts: Counter[str] = Counter()
    for table, find in (("literals", find_occurrences), ("regexes", find_regex_spans)):
        for name, pattern in tables.get(table, {}).items():
            counts[name] = len(list(find(pattern.encode(), bytes(data))))
    return np.array(_evaluate_formulas(counts, len(data), tables["rules"]))


def _draw_match_counts(draw: Draw) -> tuple[Any, ...]:
    files = draw.size // BYTES_PER_ITEM
    return draw.rng.integers(4, size=(files, 3)), 3 ** draw.rng.integers(25, size=files), _RULES


@oracles.of("rule.verdicts", _draw_match_counts)
def _compute_verdicts(
    counts: Values, sizes: Values, tables: Mapping[str, Mapping[str, str]]
) -> Values:
    names = [*tables["literals"], *tables["regexes"]]
    rules = tables["rules"]
    files = zip(counts.tolist(), sizes.tolist(), strict=True)
    results = [
        _evaluate_formulas(dict(zip(names, row, strict=True)), size, rules) for row, size in files
    ]
    return np.array(results, np.bool_).reshape(len(sizes), len(rules))
