"""Computes the entry state of every segment in parallel, for any DFA.

Most symbols lead to few distinct states, so each segment boundary looks back for the symbol with
the smallest image. If that image is a single state, the entry state is resolved. Otherwise every
candidate state is run up to the boundary, and the distinct results become nodes. Each node links to
its successor at the next boundary, and pointer jumping finds the reachable nodes.

For any text, the cost is that of one pass per node of a boundary.
"""

from typing import Any, NamedTuple

import vyre
from vyre import Const, In, InOut, Out, u32
from vyre.ops.automata.dfa import STATE_MASK
from vyre.ops.automata.dfa_kernel import DfaRunner, ReadMode, create_runner
from vyre.ops.kit.mapping import INVALID_INDEX, mapped
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.plans import Array, Size, bit_length, empty, let, read, repeat, when, zeros
from vyre_spec import U32

_MAX_LOOKBACK = 256
_MIN_CONVERGENCE_DISTANCE = 32
_LOG2_JUMP_LENGTH = 4


class DfaInput(NamedTuple):
    """The plan values that a kernel passes to `create_runner`."""

    mode: ReadMode
    text: Array
    bitmap: Array
    tables: Array
    sizes: tuple[Size, Size]


def compute_entry_states(dfa_input: DfaInput, initial_states: Array, boundary_count: Size) -> Array:
    """Return `boundary_count` entry states for each DFA, given its state in `initial_states`.

    `dfa_input` has the DFAs and the text that they read.
    """
    count = let(initial_states.length * boundary_count)
    entries = empty(U32, count)
    candidate_counts = empty(U32, count)
    _find_sync_points[count](*dfa_input, boundary_count, initial_states, entries, candidate_counts)
    for _ in when(boundary_count - 1):
        offsets = counts_to_offsets(candidate_counts)
        candidate_count = read(offsets, count)
        for _ in when(candidate_count):
            slots = zeros(U32, candidate_count)
            _insert_candidates[candidate_count](*dfa_input, boundary_count, offsets, entries, slots)
            _resolve_ambiguous_entries(dfa_input, boundary_count, offsets, slots, entries)
    return entries


def gather_last_states(entries: Array, boundary_count: Size) -> Array:
    """Return each DFA's state at the last of its `boundary_count` boundaries in `entries`."""
    return mapped(
        _get_last_state, U32, entries.length // boundary_count, given=(entries, boundary_count)
    )


@vyre.function
def _get_last_state(dfa_index: u32, entries: In[u32], boundary_count: u32) -> u32:
    return u32(entries[(dfa_index + 1) * boundary_count - 1])


def _resolve_ambiguous_entries(
    dfa_input: DfaInput, boundary_count: Size, offsets: Array, slots: Array, entries: Array
) -> None:
    """Write to `entries` the reachable state of each boundary that has candidates in `slots`.

    `offsets` delimits the slots of each boundary. Each DFA of `dfa_input` has `boundary_count`
    boundaries.
    """
    ranks = counts_to_offsets(mapped(_is_occupied, U32, slots.length, (slots,)))
    node_count = read(ranks, slots.length)
    node_offsets = mapped(_get_rank, U32, offsets.length, (offsets,), (ranks,))
    states = empty(U32, node_count)
    _compact_states[slots.length](slots, ranks, states)
    links = empty(U32, node_count * 2)
    scratch_links = empty(U32, node_count * 2)
    reached = zeros(U32, node_count)
    _link_nodes[node_count * 2](*dfa_input, boundary_count, node_offsets, states, entries, links)
    for _ in repeat(bit_length(boundary_count.min(node_count)).div_ceil(2 * _LOG2_JUMP_LENGTH)):
        _jump_pointers[node_count * 2](links, scratch_links, reached)
        _jump_pointers[node_count * 2](scratch_links, links, reached)
    _store_entry_states[node_count](node_offsets, states, reached, entries)


@vyre.function
def _is_occupied(_: u32, slot: u32) -> bool:
    return slot != 0


@vyre.function
def _get_rank(_: u32, offset: u32, ranks: In[u32]) -> u32:
    return u32(ranks[offset])


@vyre.function
def _run_candidate(
    runner: DfaRunner, sync_position: u32, candidate_index: u32, boundary: u32
) -> u32:
    """Run `runner` up to `boundary` from a state that the symbol at `sync_position` leads to.

    `candidate_index` selects that state from the symbol's image.
    """
    symbol, resets = runner.load_symbol(runner.to_memory_index(sync_position))
    state = vyre.select(resets, 0, runner.tables[runner.get_image(symbol)[0] + candidate_index])
    for position in range(sync_position + 1, boundary):
        state = (
            runner.get_transition(state, runner.load_symbol(runner.to_memory_index(position))[0])
            & STATE_MASK
        )
    return u32(state)


@vyre.kernel(bounds="zero")
def _find_sync_points(
    mode: Const[ReadMode],
    text: In,
    bitmap: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    boundary_count: u32,
    initial_states: In[u32],
    entries: Out[u32],
    candidate_counts: Out[u32],
) -> None:
    """Find the symbol with the smallest image before each of a DFA's `boundary_count` boundaries.

    If that image has one state, `entries` gets the entry state. Otherwise it gets the position of
    the symbol, and `candidate_counts` the size of the image. Boundary 0 gets the DFA's entry of
    `initial_states`. `mode`, `text`, `bitmap`, `tables` and `sizes` are the fields of a `DfaInput`.
    """
    boundary_index = u32(vyre.invocation_id())
    dfa_index, segment = divmod(boundary_index, boundary_count)
    runner = create_runner(mode, text, bitmap, tables, dfa_index, sizes)
    if segment == 0:
        entries[boundary_index] = initial_states[dfa_index]
        candidate_counts[boundary_index] = 0
        return
    boundary = segment * runner.segment_size
    min_image_size = u32(INVALID_INDEX)
    sync_position = u32(0)
    for distance in range(_MAX_LOOKBACK):
        symbol, resets = runner.load_symbol(runner.to_memory_index(boundary - 1 - distance))
        image_size = vyre.select(resets, 1, runner.get_image(symbol)[1])
        if (image_size == 1) | (
            (image_size < min_image_size) & (distance >= _MIN_CONVERGENCE_DISTANCE)
        ):
            min_image_size = image_size
            sync_position = boundary - 1 - distance
        if image_size == 1:
            break
    entries[boundary_index] = (
        _run_candidate(runner, sync_position, 0, boundary) if min_image_size == 1 else sync_position
    )
    candidate_counts[boundary_index] = vyre.select(min_image_size == 1, 0, min_image_size)


@vyre.kernel(bounds="zero")
def _insert_candidates(
    mode: Const[ReadMode],
    text: In,
    bitmap: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    boundary_count: u32,
    offsets: In[u32],
    sync_positions: In[u32],
    slots: InOut[u32],
) -> None:
    """Run each candidate to its boundary, and insert `state + 1` into that boundary's hash set.

    The hash sets are segments of `slots`, delimited by `offsets`. A candidate starts from the
    symbol at its boundary's entry of `sync_positions`. Each DFA has `boundary_count` boundaries.
    `mode`, `text`, `bitmap`, `tables` and `sizes` are the fields of a `DfaInput`.
    """
    candidate = u32(vyre.invocation_id())
    boundary_index = find_segment(candidate, offsets)
    dfa_index, segment = divmod(boundary_index, boundary_count)
    runner = create_runner(mode, text, bitmap, tables, dfa_index, sizes)
    first_slot = offsets[boundary_index]
    key = (
        _run_candidate(
            runner,
            sync_positions[boundary_index],
            candidate - first_slot,
            segment * runner.segment_size,
        )
        + 1
    )
    slot_count = offsets[boundary_index + 1] - first_slot
    for probe in range(slot_count):
        slot = first_slot + (key + probe) % slot_count
        if vyre.atomic_compare_exchange(slots, slot, 0, key) in (0, key):
            break


@vyre.kernel(bounds="zero")
def _compact_states(slots: In[u32], ranks: In[u32], states: Out[u32]) -> None:
    slot = u32(vyre.invocation_id())
    if slots[slot]:
        states[ranks[slot]] = slots[slot] - 1


@vyre.kernel(bounds="zero")
def _link_nodes(
    mode: Const[ReadMode],
    text: In,
    bitmap: In[u32],
    tables: In[u32],
    sizes: tuple[In, ...],
    boundary_count: u32,
    node_offsets: In[u32],
    states: In[u32],
    entries: In[u32],
    links: Out[u32],
) -> None:
    """Store in `links` each node's successor at the next boundary.

    The second half of `links` leads from resolved boundaries to the ambiguous ones that follow.
    `states` has the DFA state of each node, `node_offsets` delimits the nodes of each boundary, and
    `entries` has the state of a boundary without nodes. Each DFA has `boundary_count` boundaries.
    `mode`, `text`, `bitmap`, `tables` and `sizes` are the fields of a `DfaInput`.
    """

    def is_ambiguous(boundary: u32) -> Any:
        return node_offsets[boundary + 1] > node_offsets[boundary] + 1

    link_index = u32(vyre.invocation_id())
    is_head, node = divmod(link_index, len(states))
    boundary_index = find_segment(node, node_offsets)
    source = boundary_index
    state = states[node]
    needs_link = is_ambiguous(boundary_index)
    link = u32(INVALID_INDEX)
    if is_head:
        source = boundary_index - 1
        state = (
            states[node_offsets[source]]
            if node_offsets[source] < node_offsets[boundary_index]
            else entries[source]
        )
        needs_link = node == node_offsets[boundary_index] and not is_ambiguous(source)
    if needs_link and is_ambiguous(source + 1):
        dfa_index, segment = divmod(source, boundary_count)
        runner = create_runner(mode, text, bitmap, tables, dfa_index, sizes)
        state, _ = runner.run_segment(segment, state, lambda accumulator, _: accumulator, u32(0))
        for successor in range(node_offsets[source + 1], node_offsets[source + 2]):
            link = vyre.select(states[successor] == state, successor, link)
    links[link_index] = link


@vyre.kernel(bounds="zero")
def _jump_pointers(links: In[u32], next_links: Out[u32], reached: InOut[u32]) -> None:
    """Do one round of pointer jumping on `links`, and propagate `reached` along them.

    The longer links are written to `next_links`.
    """
    node = u32(vyre.invocation_id())
    is_reached = node >= len(reached) or vyre.atomic_load(reached, node) != 0
    for _ in range(1 << _LOG2_JUMP_LENGTH):
        node = links[node]
        if node == INVALID_INDEX:
            break
        if is_reached:
            vyre.atomic_or(reached, node, 1)
    next_links[vyre.invocation_id()] = node


@vyre.kernel(bounds="zero")
def _store_entry_states(
    node_offsets: In[u32], states: In[u32], reached: In[u32], entries: Out[u32]
) -> None:
    node = u32(vyre.invocation_id())
    boundary_index = find_segment(node, node_offsets)
    if reached[node] or node_offsets[boundary_index + 1] - node_offsets[boundary_index] == 1:
        entries[boundary_index] = states[node]
