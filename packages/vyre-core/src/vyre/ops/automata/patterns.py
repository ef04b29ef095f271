"""Compiled pattern sets. Equal sets share their tables through an LRU cache and the disk."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from vyre.ops.automata.aho_corasick import MAX_LITERAL_LENGTH, LiteralGroup, build_literal_groups
from vyre.ops.automata.bimachine import compile_bimachine
from vyre.ops.automata.chunked_search import find_regex_rows
from vyre.ops.automata.groups import RegexGroup, build_regex_groups
from vyre.ops.automata.literals import find_literal_rows
from vyre.ops.automata.nfa import PatternError, Regex
from vyre.ops.automata.rows import PATTERN_AND_SPAN, Columns
from vyre.ops.automata.table_cache import load_or_build_groups
from vyre.ops.automata.text import Text
from vyre.ops.kit.arguments import Result, parse_bytes, parse_int
from vyre_spec import ArgumentError

type Pattern = str | bytes
type Patterns = Pattern | re.Pattern[Any] | Iterable[Pattern | re.Pattern[Any]]

_CACHE_SIZE = 32
_MIN_STORED_LITERAL_BYTES = 256
"""A smaller set compiles about as fast as it is read from the disk cache."""


class Literals:
    """Compiled literals for `match.literals`. `ignore_case` folds the case of ASCII letters."""

    def __init__(self, patterns: Patterns, *, ignore_case: bool = False) -> None:
        self.patterns = tuple(map(encode_literal, to_pattern_list(patterns)))
        self.groups = _compile_literals(self.patterns, ignore_case)

    def find_rows(self, text: Text, columns: Columns = PATTERN_AND_SPAN) -> Iterator[Result]:
        return find_literal_rows(self.groups, text, columns)


class Regexes:
    """Compiled regexes for `match.regex`, with the `flags` of `re`.

    With `by_line` they match as in grep: no match has a newline, and anchors apply to each line.
    """

    def __init__(self, patterns: Patterns, flags: int = 0, *, by_line: bool = False) -> None:
        flags = parse_int("flags", flags)
        self.patterns = tuple(
            _to_regex(pattern, flags, by_line) for pattern in to_pattern_list(patterns)
        )
        self.groups = _compile_regexes(self.patterns)

    def find_rows(self, text: Text, columns: Columns = PATTERN_AND_SPAN) -> Iterator[Result]:
        return find_regex_rows(self.groups, text, columns)


def is_single_pattern(patterns: Any) -> bool:
    return isinstance(patterns, str | bytes | bytearray | memoryview | re.Pattern | Regex)


def to_pattern_list(patterns: Any) -> list[Any]:
    """Return `patterns`, which is one pattern or an ordered iterable of them, as a list."""
    if is_single_pattern(patterns):
        return [patterns]
    if isinstance(patterns, set | frozenset | Mapping) or not isinstance(patterns, Iterable):
        cause = f"patterns has type {type(patterns).__name__}, which is not a sequence"
        raise ArgumentError(cause, "pass a list of str or bytes")
    return list(patterns)


def encode_literal(pattern: Any) -> bytes:
    """Return the bytes of `pattern`. A `str` is encoded as UTF-8."""
    if not isinstance(pattern, str):
        is_bytes = type(pattern) is bytes
        return pattern if is_bytes else np.asarray(parse_bytes("a pattern", pattern)).tobytes()
    try:
        return pattern.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise PatternError(
            f"pattern {pattern!a:.60} has a lone surrogate", "pass it as bytes"
        ) from None


def _to_regex(pattern: Any, flags: int, by_line: bool) -> Regex:
    if isinstance(pattern, Regex):
        return pattern
    if isinstance(pattern, re.Pattern):
        flags = flags | pattern.flags
        pattern = pattern.pattern
    return Regex(
        pattern if isinstance(pattern, str) else encode_literal(pattern), int(flags), by_line
    )


@lru_cache(_CACHE_SIZE)
def _compile_literals(literals: tuple[bytes, ...], ignore_case: bool) -> list[LiteralGroup]:
    for index, literal in enumerate(literals):
        if not 0 < len(literal) <= MAX_LITERAL_LENGTH:
            fix = f"use literals of 1 to {MAX_LITERAL_LENGTH:,} bytes"
            raise PatternError(f"pattern {index} has {len(literal):,} bytes", fix)

    def build_groups() -> list[LiteralGroup]:
        return list(build_literal_groups(literals, ignore_case))

    if sum(map(len, literals)) < _MIN_STORED_LITERAL_BYTES:
        return build_groups()
    return load_or_build_groups((literals, ignore_case), build_groups)


@lru_cache(_CACHE_SIZE)
def _compile_regexes(regexes: tuple[Regex, ...]) -> list[RegexGroup]:
    return load_or_build_groups(regexes, partial(_build_regex_groups, regexes))


def _build_regex_groups(regexes: tuple[Regex, ...]) -> list[RegexGroup]:
    members = []
    for index, regex in enumerate(regexes):
        try:
            members.append(compile_bimachine(regex))
        except PatternError as error:
            cause = f"pattern {index}, {regex.glob or regex.source!r:.80}, {error.cause}"
            raise PatternError(cause, error.fix) from None
    return list(build_regex_groups(members))
