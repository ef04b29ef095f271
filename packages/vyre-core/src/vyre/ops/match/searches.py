"""The ops that search for a needle, for literals and for regexes."""

from typing import Any

import numpy as np

from vyre.array import DeviceArray
from vyre.ops.automata.literals import find_literal_rows
from vyre.ops.automata.patterns import Literals, Pattern, Patterns, Regexes, encode_literal
from vyre.ops.automata.rows import START
from vyre.ops.automata.text import parse_text
from vyre.ops.kit.arguments import Batch, Data, Result, Where, parse_bytes, to_python_scalar
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.monoids import SATURATING_SUM
from vyre.ops.match.family import family
from vyre.ops.match.substring import can_search_directly, find_first_offset
from vyre.plans import Array, Size, plan
from vyre_spec import I64


@family.op(SATURATING_SUM)
def find(data: Data, needle: Pattern, *, backend: Where = None) -> int | DeviceArray:
    """Return the offset of the first occurrence of `needle` in `data`, or -1, like `bytes.find`."""
    return _find_first(data, needle, backend, as_bool=False)  # type: ignore[no-any-return]


@family.op(SATURATING_SUM)
def contains(data: Data, needle: Pattern, *, backend: Where = None) -> bool | DeviceArray:
    """Return whether `needle` occurs in `data`."""
    return _find_first(data, needle, backend, as_bool=True)  # type: ignore[no-any-return]


def _find_first(argument: Data, pattern: Pattern, backend: Where, *, as_bool: bool) -> Any:
    data = parse_bytes("data", argument)
    needle = encode_literal(pattern)
    if can_search_directly(data, needle, backend):
        result = find_first_offset(data, needle, backend, as_bool=as_bool)
    else:
        text = parse_text(data, backend)
        offset = 0
        if needle:
            rows = find_literal_rows(Literals(needle).groups, text, START, max_matches=1)
            offset = next(filter(len, rows), np.array(-1)).item()
        result = text.transfer_result(np.array([offset >= 0 if as_bool else offset]))
    return to_python_scalar(result)


@family.op(SATURATING_SUM)
def find_all(data: Data, needle: Pattern, *, backend: Where = None) -> Result:
    """Return every offset at which `needle` occurs in `data`, overlapping occurrences included."""
    text = parse_text(parse_bytes("data", data), backend)
    needle = encode_literal(needle)
    if not needle:
        return text.transfer_result(_generate_offsets(text.length + 1, backend=backend))
    rows = text.concatenate_results(Literals(needle).find_rows(text, START))
    return rows.reshape((len(rows),))


@plan
def _generate_offsets(count: Size) -> Array:
    return mapped(lambda index: index, I64, count)


@family.op(SATURATING_SUM)
def literals(data: Data | Batch, patterns: Patterns | Literals, *, backend: Where = None) -> Result:
    """Return a row of pattern, start and end for every occurrence of `patterns` in `data`.

    Rows are sorted by start and then by pattern. `match.Literals(patterns, ignore_case=False)`
    precompiles a set.
    """
    compiled = patterns if isinstance(patterns, Literals) else Literals(patterns)
    text = parse_text(data, backend)
    return text.concatenate_results(compiled.find_rows(text))


@family.op(SATURATING_SUM)
def regex(data: Data | Batch, patterns: Patterns | Regexes, *, backend: Where = None) -> Result:
    """Return rows like `literals`: the non-empty spans of `re.finditer` for each of `patterns`.

    The patterns are searched in `data`. Back-references, look-around, atomic groups and a state
    explosion raise a `match.PatternError`. `match.Regexes(patterns, flags=0, by_line=False)`
    precompiles a set.
    """
    compiled = patterns if isinstance(patterns, Regexes) else Regexes(patterns)
    text = parse_text(data, backend)
    return text.concatenate_results(compiled.find_rows(text))
