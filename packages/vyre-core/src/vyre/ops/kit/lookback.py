"""Decoupled look-back: each partition of a scan publishes its aggregate and reads earlier ones.

The aggregates are held in the *tile state*, in three levels. The last of each 256 partitions also
publishes the aggregate of all 256, and so does the last of each 256 such groups. The exclusive
prefix of a partition is then a reduction of at most 255 entries from each level. That reduction
tree depends only on the partition index, so it is deterministic for floats too.

A workgroup may take a *batch* of consecutive partitions, so that they share one wait for their
predecessors. That does not change the tree.
"""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import InOut, u32
from vyre.ops.kit.block import WORKGROUP_SIZE, SharedStates, block_reduce
from vyre.ops.kit.mapping import INVALID_INDEX, Function
from vyre.ops.kit.states import (
    State,
    combine_states,
    count_state_words,
    get_identity,
    select_state,
    state_to_words,
    words_to_state,
)
from vyre.plans import Array, Size, zeros
from vyre_spec import U32, Monoid

_LEVEL_COUNT = 3
_MAX_POLLS = 128
_READY_FLAG = 1 << 31


def allocate_tile_state(monoid: Monoid, partition_count: Size) -> Array:
    """Return the zeroed tile state for a scan with `monoid` over `partition_count` partitions.

    Word 0 counts the tickets. A row follows for each word of each level's entries.
    """
    return zeros(U32, partition_count * (_LEVEL_COUNT * (count_state_words(monoid) + 1)) + 1)


@vyre.function
def take_ticket(tile_state: InOut[u32]) -> u32:
    """Return the number of workgroups that have called this on `tile_state` before.

    If that selects the partition, every predecessor has at least started.
    """
    ticket = vyre.atomic_add(tile_state, 0, 1) if vyre.local_id() == 0 else u32(0)
    return u32(vyre.workgroup_broadcast(ticket, 0))


@vyre.function
def compute_prefixes(
    monoid: Monoid,
    shared_states: SharedStates,
    tile_state: InOut[u32],
    reduce_partition: Function,
    first_partition: u32,
    batch_size: int,
) -> Any:
    """Return the exclusive prefixes of `batch_size` partitions, from `first_partition` on.

    `batch_size` divides 256 and `first_partition`. The prefixes are states of `monoid`, from the
    aggregates in `tile_state`, and `shared_states` is scratch memory. `reduce_partition(index)`
    returns a partition's aggregate. It is also called for any predecessor that has not published
    its aggregate in time.
    """
    partition = first_partition
    prefixes = [get_identity(monoid) for _ in range(batch_size)]
    for _ in range(INVALID_INDEX):
        aggregates = [reduce_partition(partition + k) for k in range(batch_size)]
        prefixes, stalled = _look_back(monoid, shared_states, tile_state, partition, aggregates)
        if stalled == INVALID_INDEX and partition == first_partition:
            break
        partition = first_partition if stalled == INVALID_INDEX else stalled - stalled % batch_size
    return prefixes


@vyre.function
def _look_back(
    monoid: Monoid,
    shared_states: SharedStates,
    tile_state: InOut[u32],
    first_partition: u32,
    aggregates: Sequence[State],
) -> tuple[Any, u32]:
    """Publish the `aggregates` of the batch at `first_partition`, and return its prefixes.

    Aggregates are exchanged through `tile_state` and combined with `monoid`, and `shared_states` is
    scratch memory. The second result is `INVALID_INDEX`, or if polling for an entry times out, the
    partition that owes it.
    """
    last = len(aggregates) - 1
    aggregate = aggregates[last]
    entry_words = len(state_to_words(aggregate)) + 1
    partition_count = u32(len(tile_state)) // (_LEVEL_COUNT * entry_words)
    local_id = u32(vyre.local_id())

    def get_indices(level: u32, entry: u32) -> Any:
        return [1 + (level * entry_words + k) * partition_count + entry for k in range(entry_words)]

    if local_id == 0:
        for k, state in enumerate(aggregates[:last]):
            _publish_aggregate(tile_state, get_indices(u32(0), first_partition + k), state)
    prefixes = [get_identity(monoid) for _ in aggregates]
    stalled = u32(INVALID_INDEX)
    is_last_in_group = True
    for level in range(_LEVEL_COUNT):
        entry = (first_partition + last) >> (8 * level)
        if is_last_in_group and local_id == 0:
            _publish_aggregate(tile_state, get_indices(u32(level), entry), aggregate)
        if entry == 0:
            break
        predecessor = entry - entry % WORKGROUP_SIZE + local_id
        state = get_identity(monoid)
        is_ready = True
        if predecessor < entry:
            indices = get_indices(u32(level), predecessor)
            state, is_ready = _poll_aggregate(monoid, tile_state, indices)
        stalled = vyre.workgroup_reduce(
            "min", INVALID_INDEX if is_ready else ((predecessor + 1) << (8 * level)) - 1
        )
        if stalled != INVALID_INDEX:
            break
        last_prefix = block_reduce(monoid, shared_states, state)
        level_prefixes = [last_prefix for _ in range(last)]
        if last > 0 and level == 0:  # at the other levels, the batch has one entry
            masks = [predecessor < first_partition + k for k in range(last)]
            states = [select_state(mask, state, get_identity(monoid)) for mask in masks]
            level_prefixes = [block_reduce(monoid, shared_states, tuple(x)) for x in states]
        pairs = zip([*level_prefixes, last_prefix], prefixes, strict=True)
        prefixes = [combine_states(monoid, x, y) for x, y in pairs]
        aggregate = combine_states(monoid, last_prefix, aggregate)
        is_last_in_group &= entry % WORKGROUP_SIZE == WORKGROUP_SIZE - 1
    return prefixes, stalled


@vyre.function
def _publish_aggregate(tile_state: InOut[u32], indices: Sequence[u32], aggregate: State) -> None:
    """Store `aggregate` at `indices` of `tile_state`.

    Atomics are relaxed, so bit 31 of every word is its ready flag. The displaced bits go in one
    extra word.
    """
    words = state_to_words(aggregate)
    high_bits = sum((word >> 31) << k for k, word in enumerate(words))
    for k, word in enumerate((*words, high_bits)):
        vyre.atomic_exchange(tile_state, indices[k], word | _READY_FLAG)


@vyre.function
def _poll_aggregate(
    monoid: Monoid, tile_state: InOut[u32], indices: Sequence[u32]
) -> tuple[State, bool]:
    """Return the aggregate at `indices` of `tile_state`, and whether it became ready in time.

    The aggregate is a state of `monoid`.
    """
    words = [u32(0) for _ in indices]
    for _ in range(_MAX_POLLS):
        words = [vyre.atomic_load(tile_state, index) for index in indices]
        if min(words) >= _READY_FLAG:
            break
    decoded = [(word - _READY_FLAG) | ((words[-1] >> k) << 31) for k, word in enumerate(words[:-1])]
    return words_to_state(monoid, decoded), min(words) >= _READY_FLAG
