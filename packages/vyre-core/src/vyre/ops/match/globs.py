"""Glob matching, by translation to regexes that match a whole name."""

import fnmatch

import numpy as np

import vyre
from vyre import In, u32
from vyre.ops.automata.nfa import Regex
from vyre.ops.automata.patterns import (
    Patterns,
    Regexes,
    encode_literal,
    is_single_pattern,
    to_pattern_list,
)
from vyre.ops.automata.text import parse_text
from vyre.ops.kit.arguments import Batch, Data, Result, Where, is_batch, parse_bytes
from vyre.ops.kit.items import get_item_length
from vyre.ops.kit.mapping import mapped
from vyre.ops.match.family import family
from vyre.ops.match.rows import scatter
from vyre.plans import Array, plan
from vyre.ragged import Ragged
from vyre_spec import BOOL


@family.op()
def glob(names: Data | Batch, patterns: Patterns, *, backend: Where = None) -> Result:
    """Match each of `names` against each of `patterns`, like `fnmatch.fnmatchcase` on bytes.

    The bool result has an axis for a batch of names, and then one for a list of patterns.
    """
    globs = list(map(encode_literal, to_pattern_list(patterns)))
    batch = names
    if not is_batch(names):
        batch = Ragged(name := parse_bytes("names", names), [0, len(name)])
    text = parse_text(batch, backend, "names")
    item_count = len(batch)
    regexes = Regexes([_translate_glob(pattern) for pattern in globs])  # type: ignore[misc]
    rows = text.concatenate_results(regexes.find_rows(text))
    counts = scatter(rows, range(len(globs)), item_count, backend=backend)
    matches_empty = np.array([not pattern.strip(b"*") for pattern in globs], np.uint8)
    is_match = _counts_to_bools(
        counts.reshape((counts.size,)), text.offsets, matches_empty, backend=backend
    )
    shape = [item_count] * is_batch(names) + [len(globs)] * (not is_single_pattern(patterns))
    return is_match.reshape(tuple(shape))


def _translate_glob(pattern: bytes) -> Regex:
    translated = fnmatch.translate(pattern.decode("latin-1"))
    return Regex(rb"\A" + translated.encode("latin-1"), glob=pattern)


@plan
def _counts_to_bools(counts: Array, offsets: Array, matches_empty: Array) -> Array:
    return mapped(_is_match, BOOL, counts.length, (counts,), (offsets, matches_empty))


@vyre.function
def _is_match(index: u32, count: u32, offsets: In[u32], matches_empty: In) -> bool:
    """Return whether the (name, pattern) pair at `index`, which has `count` match rows, matches.

    `offsets` delimits the names. An empty match has no row, so the pattern's entry of
    `matches_empty` decides for an empty name.
    """
    item, pattern = divmod(index, len(matches_empty))
    return bool(count if get_item_length(item, offsets) else matches_empty[pattern])
