"""Regex search in one chunk: one backward pass and one forward pass for a group of regexes.

The forward DFAs skip the blocks in which no match starts or continues.
"""

import vyre
from vyre import In, InOut, Out, u32, u64
from vyre.ops.automata.bimachine import MATCH_ENDS, MATCH_STARTS, PRECEDING_CONTEXT_COUNT
from vyre.ops.automata.dfa import STATE_MASK
from vyre.ops.automata.dfa_kernel import (
    BLOCKS_PER_SEGMENT,
    BYTES_BACKWARD,
    SYMBOLS_FORWARD,
    VectorTrace,
    create_runner,
)
from vyre.ops.automata.entry_states import DfaInput, compute_entry_states, gather_last_states
from vyre.ops.automata.nfa import Context
from vyre.ops.automata.rows import OPEN_END, pack_tail
from vyre.ops.kit.mapping import make_filled_array
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.ops.kit.swar import reduce_or
from vyre.plans import Array, Size, empty, let, pieces, plan, read, zeros
from vyre_spec import U32, U64

_EDGE_CONTEXT = int(Context.EDGE)
_BYTE_VALUE_COUNT = 256
_SYMBOLS_PER_VECTOR = SYMBOLS_FORWARD.vector_size


@plan
def compute_backward_exit_state(
    data: Array, item_starts: Array, tables: Array, entry_state: Array, segment_size: Size
) -> Array:
    """Return the backward DFA's state at the start of `data`, given `entry_state` at its end.

    `tables` holds the DFA, which resets at the bits of `item_starts`. Each invocation reads
    `segment_size` bytes.
    """
    segment_count = let(data.length.div_ceil(segment_size))
    dfa_input = DfaInput(BYTES_BACKWARD, data, item_starts, tables, (segment_size, segment_count))
    return gather_last_states(
        compute_entry_states(dfa_input, entry_state, segment_count + 1), segment_count + 1
    )


@plan
def find_regexes(
    data: Array,
    item_starts: Array,
    backward: Array,
    forward: Array,
    backward_state: Array,
    forward_states: Array,
    preceding_context: Size,
    is_last: Size,
    first_pattern: Size,
    segment_size: Size,
) -> tuple[Array, ...]:
    """Return the starts and tails by pattern, then each pattern's exit state and first match end.

    `backward` and `forward` are the tables of the DFAs, whose patterns are numbered from
    `first_pattern`. `item_starts` is a bitmap of the bytes that start an item, and a thread reads
    `segment_size` bytes. `is_last` is 1 if `data` is the last chunk. `backward_state` and
    `forward_states` are the entry states, and `preceding_context` is that of the byte before
    `data`. A first end is recorded only for a match that crosses a segment boundary.
    """
    # The last chunk has at least one symbol of padding, at which every match ends.
    sizes = segment_size, let((data.length + is_last).div_ceil(segment_size))
    segment_count = sizes[1]
    pattern_count = forward_states.length
    dfa_input = DfaInput(BYTES_BACKWARD, data, item_starts, backward, sizes)
    symbols = empty(U32, segment_count * segment_size // 2)
    bitmap = zeros(U32, pattern_count * segment_count)
    entries = compute_entry_states(dfa_input, backward_state, segment_count)
    _label_bytes[segment_count](*dfa_input[1:], entries, preceding_context, symbols, bitmap)

    dfa_input = DfaInput(SYMBOLS_FORWARD, symbols, bitmap, forward, sizes)
    entries = compute_entry_states(dfa_input, forward_states, segment_count)
    thread_count = bitmap.length
    counts = empty(U32, thread_count)
    exit_states = empty(U32, pattern_count)
    first_ends = make_filled_array(U32, pattern_count, OPEN_END)
    _count_matches[thread_count](*dfa_input[1:], entries, counts, exit_states, first_ends)
    offsets = counts_to_offsets(counts)
    match_count = read(offsets, thread_count)
    starts = empty(U32, match_count)
    tails = empty(U64, match_count)
    for window in pieces(match_count, [tails]):
        arrays = entries, offsets, window.of(starts), window.of(tails)
        _write_matches[thread_count](*dfa_input[1:], *arrays, window.start, first_pattern)
    return starts, tails, exit_states, first_ends


@vyre.kernel(bounds="zero")
def _label_bytes(
    data: In,
    item_starts: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    entries: In[u32],
    first_context: u32,
    symbols: Out[u32],
    bitmap: InOut[u32],
) -> None:
    """Run the backward DFA over `data`, and write one 16-bit symbol per byte to `symbols`.

    `bitmap` gets a bit for each pattern and block in which a match can start. `entries` has each
    segment's entry state, and `first_context` is the context of the byte before `data`.
    `item_starts`, `tables` and `sizes` come from a `DfaInput`.
    """
    thread_index = u32(vyre.invocation_id())
    runner = create_runner(BYTES_BACKWARD, data, item_starts, tables, u32(0), sizes)
    context_offset = runner.get_extra_offset()
    vector_size = BYTES_BACKWARD.vector_size

    def store_symbols(_: u32, trace: VectorTrace) -> u32:
        context = (
            tables[context_offset + data[trace.vector_index * vector_size - 1]]
            if trace.vector_index
            else first_context
        )
        preceding_contexts = (
            context,
            *[tables[context_offset + byte] for byte in trace.symbols[:-1]],
        )
        labels = [
            (transition & STATE_MASK) * PRECEDING_CONTEXT_COUNT
            + vyre.select((trace.resets & (1 << k)) != 0, _EDGE_CONTEXT, context)
            for k, (transition, context) in enumerate(
                zip(trace.transitions, preceding_contexts, strict=True)
            )
        ]
        words = [labels[k] | (labels[k + 1] << 16) for k in range(0, vector_size, 2)]
        store_count = vector_size // _SYMBOLS_PER_VECTOR
        for k in vyre.unroll(range(store_count)):
            vector_words = words[k * _SYMBOLS_PER_VECTOR // 2 : (k + 1) * _SYMBOLS_PER_VECTOR // 2]
            vyre.store_run(
                symbols,
                runner.get_interleaved_index(trace.vector_index * store_count + k),
                vector_words,
            )
        if reduce_or(trace.transitions) > STATE_MASK:
            start_mask = reduce_or(
                [tables[context_offset + _BYTE_VALUE_COUNT + symbol] for symbol in labels]
            )
            segment_index, block = divmod(
                trace.vector_index // (runner.segment_size // vector_size // BLOCKS_PER_SEGMENT),
                BLOCKS_PER_SEGMENT,
            )
            for _ in range(vyre.popcount(start_mask)):
                bitmap[vyre.ctz(start_mask) * runner.segment_count + segment_index] |= (
                    u32(1) << block
                )
                start_mask &= start_mask - 1
        return u32(0)

    runner.run_segment(thread_index, entries[thread_index], store_symbols, u32(0))


@vyre.kernel(bounds="zero")
def _count_matches(
    symbols: In[u32],
    bitmap: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    entries: In[u32],
    counts: Out[u32],
    exit_states: Out[u32],
    first_ends: InOut[u32],
) -> None:
    """Store in `counts` the number of matches that start in each segment of `symbols`, by pattern.

    `entries` has each segment's entry state. For each pattern, `exit_states` gets the state after
    the last segment, and `first_ends` the first end in a segment that is entered within a match.
    `bitmap`, `tables` and `sizes` come from a `DfaInput`.
    """

    def accumulate_matches(accumulator: tuple[u32, u32], trace: VectorTrace) -> tuple[u32, u32]:
        first_offset = trace.vector_index * len(trace.transitions)
        ends = [
            vyre.select((transition & MATCH_ENDS) != 0, first_offset + k, OPEN_END)
            for k, transition in enumerate(trace.transitions)
        ]
        count = sum(u32((transition & MATCH_STARTS) != 0) for transition in trace.transitions)
        return accumulator[0] + count, min(accumulator[1], *ends)

    thread_index = u32(vyre.invocation_id())
    pattern, segment_index = divmod(thread_index, sizes[1])
    runner = create_runner(SYMBOLS_FORWARD, symbols, bitmap, tables, pattern, sizes)
    state, (counts[thread_index], end) = runner.run_segment(
        segment_index, entries[thread_index], accumulate_matches, (u32(0), u32(OPEN_END))
    )
    if entries[thread_index] and end < vyre.atomic_load(first_ends, pattern):
        vyre.atomic_min(first_ends, pattern, end)
    if segment_index == runner.segment_count - 1:
        exit_states[pattern] = state


@vyre.kernel(bounds="zero")
def _write_matches(
    symbols: In[u32],
    bitmap: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    entries: In[u32],
    offsets: In[u32],
    starts: Out[u32],
    tails: Out[u64],
    base: u32,
    first_pattern: u32,
) -> None:
    """Write the matches of each segment to `starts` and `tails`, which begin at index `base`.

    `entries` has each segment's entry state, and `offsets` the index of its first match. Patterns
    are numbered from `first_pattern`, and `symbols`, `bitmap`, `tables` and `sizes` come from a
    `DfaInput`. The starts and ends of one pattern alternate, so an end belongs to the latest start.
    """
    thread_index = u32(vyre.invocation_id())
    pattern, segment_index = divmod(thread_index, sizes[1])
    if offsets[thread_index + 1] < base or max(offsets[thread_index], base) - base > len(starts):
        return
    first_match_index = offsets[thread_index - segment_index]

    def store_end(match_index: u32, end: u32) -> None:
        if match_index > first_match_index:
            tails[match_index - 1 - base] = pack_tail(first_pattern + pattern, end)

    def store_matches(match_index: u32, trace: VectorTrace) -> u32:
        first_offset = trace.vector_index * len(trace.transitions)
        start_mask, end_mask = [
            sum(
                u32((transition & event) != 0) << k
                for k, transition in enumerate(trace.transitions)
            )
            for event in (MATCH_STARTS, MATCH_ENDS)
        ]
        events = start_mask | end_mask
        for _ in range(vyre.popcount(events)):
            k = vyre.ctz(events)
            events &= events - 1
            if (end_mask >> k) & 1:
                store_end(match_index, first_offset + k)
            if (start_mask >> k) & 1:
                start = first_offset + k
                next_index = match_index + 1
                starts[match_index - base] = start
                match_index = next_index
        return match_index

    runner = create_runner(SYMBOLS_FORWARD, symbols, bitmap, tables, pattern, sizes)
    state, match_index = runner.run_segment(
        segment_index, entries[thread_index], store_matches, offsets[thread_index]
    )
    if state and segment_index == runner.segment_count - 1:
        store_end(match_index, u32(OPEN_END))
