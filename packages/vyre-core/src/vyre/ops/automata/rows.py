"""Converts the matches of a chunk to the i64 rows that ops return."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import vyre
from vyre import In, Out, i64, u32, u64
from vyre.ops.automata.text import NO_WORDS, Text, concatenate_arrays
from vyre.ops.kit.arguments import Result
from vyre.ops.kit.mapping import INVALID_INDEX
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.radix_sort import radix_sort_pairs
from vyre.plans import Array, Size, empty, pieces, plan
from vyre_spec import I64

OPEN_END = INVALID_INDEX
"""The end offset of a match that continues in a later chunk."""
NO_OPEN_ENDS = np.zeros(0, np.int64)


class Matches(NamedTuple):
    """The matches of one chunk, with offsets relative to it."""

    starts: Result
    tails: Result
    """The pattern index and the end offset of each match, from `pack_tail`."""


class Columns(NamedTuple):
    """The row layout after any item index.

    `select_columns(pattern, start, end, extra_argument)` returns the `width` values.
    """

    select_columns: Callable[..., Any]
    width: int
    extra_argument: int = 0


PATTERN_AND_SPAN = Columns(vyre.function(lambda pattern, start, end, _: (pattern, start, end)), 3)
SPAN = Columns(vyre.function(lambda pattern, start, end, _: (start, end)), 2)
START = Columns(vyre.function(lambda pattern, start, end, _: (start,)), 1)

NO_MATCHES = Matches(NO_WORDS, np.zeros(0, np.uint64))


@vyre.function
def pack_tail(pattern: u32, end: u32) -> u64:
    return (u64(pattern) << 32) | u64(end)


def merge_matches(text: Text, parts: Sequence[Matches], *, parts_are_sorted: bool) -> Matches:
    """Merge `parts`, which are matches in `text`, in order of start offset and then of pattern.

    The sort is stable, so matches with equal starts must already be in pattern order. With
    `parts_are_sorted`, a single part is not sorted again.
    """
    parts = [part for part in parts if len(part.starts)] or parts[:1] or [NO_MATCHES]
    matches = Matches(*map(concatenate_arrays, zip(*parts, strict=True)))
    if (parts_are_sorted and len(parts) == 1) or len(matches.starts) < 2:
        return matches
    return Matches(*_sort_by_start(*matches, backend=text.backend))


@plan
def _sort_by_start(starts: Array, tails: Array) -> tuple[Array, ...]:
    return radix_sort_pairs(starts, tails)


def build_rows(
    text: Text, base: int, matches: Matches, columns: Columns, open_ends: Result = NO_OPEN_ENDS
) -> Result:
    """Return the rows of `matches`, whose chunk starts at offset `base` of `text`.

    `columns` is the layout of a row. `open_ends` has, for each pattern, the actual end of its match
    that has `OPEN_END`.
    """
    width = columns.width + (text.offsets is not None)
    scalars = np.int64(base), columns.extra_argument
    rows = _build_rows(
        columns.select_columns,
        width,
        *matches,
        open_ends,
        text.offsets,
        *scalars,
        backend=text.backend,
    )
    return text.transfer_result(rows.reshape((len(matches.starts), width)))


@plan
def _build_rows(
    select_columns: Callable[..., Any],
    width: int,
    starts: Array,
    tails: Array,
    open_ends: Array,
    offsets: Array | None,
    base: Array,
    extra_argument: Size,
) -> Array:
    rows = empty(I64, starts.length * width)
    batch = () if offsets is None else (offsets,)
    for chunk in pieces(starts.length, [rows], width=width):
        arrays = chunk.of(starts), chunk.of(tails), open_ends, chunk.rescale(width, 1).of(rows)
        _write_rows[chunk.count](select_columns, *arrays, batch, (base, extra_argument))
    return rows


@vyre.kernel(bounds="zero")
def _write_rows(
    select_columns: Callable[..., Any],
    starts: In[u32],
    tails: In[u64],
    open_ends: In[i64],
    rows: Out[i64],
    batch: tuple[In, ...],
    scalars: tuple[In, ...],
) -> None:
    row = u32(vyre.invocation_id())
    base, extra_argument = scalars
    pattern = u32(tails[row] >> 32)
    stop = u32(tails[row])
    start = base + i64(starts[row])
    end = open_ends[pattern] if stop == OPEN_END else base + i64(stop)
    items = [find_segment(u32(start), offsets) for offsets in batch]
    origin = i64(batch[0][items[0]]) if len(batch) else i64(0)
    values = (*items, *select_columns(pattern, start - origin, end - origin, extra_argument))
    for column, value in enumerate(values):
        rows[row * len(values) + column] = i64(value)
