"""Literal search with Aho-Corasick DFAs.

The state depends only on the last `max_length` bytes read, so a segment recovers its entry state by
overlapping its neighbor.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import vyre
from vyre import In, Out, u32, u64
from vyre.ops.automata.aho_corasick import LiteralGroup
from vyre.ops.automata.dfa import OUTPUT_SHIFT, STATE_MASK
from vyre.ops.automata.dfa_kernel import BYTES_BACKWARD, create_runner
from vyre.ops.automata.rows import Columns, Matches, build_rows, merge_matches, pack_tail
from vyre.ops.automata.text import Text
from vyre.ops.kit.arguments import Result
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.plans import Array, Size, empty, let, pieces, plan, read
from vyre_spec import U32, U64
from vyre_spec.limits import U32_MAX

_VECTOR_SIZE = BYTES_BACKWARD.vector_size
_BLOCK_SIZE = 2 * _VECTOR_SIZE


def find_literal_rows(
    groups: Sequence[LiteralGroup], text: Text, columns: Columns, max_matches: int = U32_MAX
) -> Iterator[Result]:
    """Yield `columns` of the matches of `groups` in `text`, by the chunk in which they start.

    A chunk has at most `max_matches` rows per group.
    """
    max_length = max((group.max_length for group in groups), default=0)
    for start, stop in text.iter_chunks():
        data = text.load_range(start, stop + max_length)
        item_starts = text.mark_item_starts(start, data)
        parts = []
        for group in groups:
            min_segment_size = max(_BLOCK_SIZE, 1 << group.max_length.bit_length())
            segment_size = max(
                text.get_segment_size(len(data), min_size=4 * min_segment_size), min_segment_size
            )
            sizes = segment_size, group.max_length, stop - start, max_matches
            arrays = _find_literals(
                data, item_starts, group.tables.get_words_for(data), *sizes, backend=text.backend
            )
            parts.append(Matches(*arrays))
        yield build_rows(text, start, merge_matches(text, parts, parts_are_sorted=True), columns)


@plan
def _find_literals(
    data: Array,
    item_starts: Array,
    tables: Array,
    segment_size: Size,
    max_length: Size,
    chunk_size: Size,
    max_matches: Size,
) -> tuple[Array, ...]:
    """Return the starts and tails of the matches that start in the first `chunk_size` bytes.

    At most `max_matches` are returned. `tables` holds the DFA of literals of up to `max_length`
    bytes, and `item_starts` marks the items of `data`. Each invocation counts in `segment_size`
    bytes.
    """
    sizes = (segment_size, let(data.length.div_ceil(segment_size)))
    block_count = let(chunk_size.div_ceil(_BLOCK_SIZE))
    entries = empty(U32, block_count)
    counts = empty(U32, block_count)
    _count_matches[sizes[1]](
        data, item_starts, tables, sizes, max_length.div_ceil(_VECTOR_SIZE), entries, counts
    )
    offsets = counts_to_offsets(counts)
    match_count = let(read(offsets, block_count).min(max_matches))
    starts = empty(U32, match_count)
    tails = empty(U64, match_count)
    for window in pieces(match_count, [tails]):
        arrays = entries, offsets, window.of(starts), window.of(tails)
        _write_matches[block_count](data, item_starts, tables, sizes, *arrays, window.start)
    return starts, tails


@vyre.kernel(bounds="zero")
def _count_matches(
    data: In,
    item_starts: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    overlap_vectors: u32,
    entries: Out[u32],
    counts: Out[u32],
) -> None:
    """Write each block's entry state to `entries`, and its number of matches to `counts`.

    The DFA first reads `overlap_vectors` vectors of the adjacent segment, to reach its entry state.
    `data`, `item_starts`, `tables` and `sizes` are the arguments of `create_runner`.
    """
    runner = create_runner(BYTES_BACKWARD, data, item_starts, tables, u32(0), sizes)
    vector_count = runner.segment_size // _VECTOR_SIZE
    state = u32(0)
    entry = u32(0)
    count = u32(0)
    first_vector = u32(vyre.invocation_id()) * vector_count
    for vector_index in range(
        max(first_vector, overlap_vectors) - overlap_vectors, first_vector + vector_count
    ):
        if vector_index % (_BLOCK_SIZE // _VECTOR_SIZE) == 0:
            entry = state
            count = u32(0)
        state, trace = runner.run_vector(vector_index, state)
        count += sum(transition >> OUTPUT_SHIFT for transition in trace.transitions)
        block, index_in_block = divmod(trace.vector_index, _BLOCK_SIZE // _VECTOR_SIZE)
        if (index_in_block == 0) & (vector_index >= first_vector):
            entries[block] = entry
            counts[block] = count


@vyre.kernel(bounds="zero")
def _write_matches(
    data: In,
    item_starts: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    entries: In[u32],
    offsets: In[u32],
    starts: Out[u32],
    tails: Out[u64],
    base: u32,
) -> None:
    """Write each block's matches to `starts` and `tails`, which begin at match index `base`.

    `entries` has each block's entry state, and `offsets` the index of its first match. `data`,
    `item_starts`, `tables` and `sizes` are the arguments of `create_runner`.
    """
    block = u32(vyre.invocation_id())
    runner = create_runner(BYTES_BACKWARD, data, item_starts, tables, u32(0), sizes)
    first_index = offsets[block]
    match_index = offsets[block + 1]
    if (
        first_index == match_index
        or match_index <= base
        or max(first_index, base) - base >= len(starts)
    ):
        return
    state = entries[block]
    stop = min((block + 1) * _BLOCK_SIZE, len(data))
    for distance in range(stop - block * _BLOCK_SIZE):
        start = stop - 1 - distance
        symbol, resets = runner.load_symbol(start)
        transition: Any = runner.get_transition(state, symbol)
        state = vyre.select(resets, 0, transition & STATE_MASK)
        match_index -= transition >> OUTPUT_SHIFT
        for k in range(transition >> OUTPUT_SHIFT):
            list_offset = (
                runner.get_extra_offset()
                + tables[runner.get_extra_offset() + (transition & STATE_MASK)]
                + 2 * u32(k)
            )
            starts[match_index + k - base] = start
            tails[match_index + k - base] = pack_tail(
                tables[list_offset], start + tables[list_offset + 1]
            )
        if match_index == first_index:
            break
