"""Block scan and block reduce: workgroup-wide collectives for any monoid, in shared memory."""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import u32
from vyre.ops.kit.states import State, combine_states, get_identity, state_to_words, words_to_state
from vyre_spec import Monoid

SharedStates = Sequence[Any]
"""States in workgroup memory, as one shared u32 array for each word of the state."""

WORKGROUP_SIZE = 256
ROW_LENGTH = 16
"""A block reduction folds rows of this many states, and then the rows."""
_LOAD_BATCH_SIZE = 4
"""The states that an invocation loads before it uses the first, to hide memory latency."""


@vyre.function
def allocate_shared_states(monoid: Monoid, count: int) -> SharedStates:
    """Allocate shared memory for `count` states of `monoid`, padded to avoid bank conflicts."""
    return [vyre.shared(u32, count + count // 16 + 1) for _ in state_to_words(get_identity(monoid))]


@vyre.function
def _store_state(shared_states: SharedStates, index: u32, state: State) -> None:
    for array, word in zip(shared_states, state_to_words(state), strict=True):
        array[index] = word


@vyre.function
def _load_state(monoid: Monoid, shared_states: SharedStates, index: u32) -> State:
    return words_to_state(monoid, [array[index] for array in shared_states])


@vyre.function
def block_scan(
    monoid: Monoid, shared_states: SharedStates, states: Sequence[State]
) -> tuple[Any, State]:
    """Return the exclusive prefix of each of this invocation's `states`, and the block aggregate.

    The states are combined with `monoid`, and `shared_states` is scratch memory. The arrangement is
    striped: `states[0]` of every invocation comes first, then `states[1]`, and so on. They are
    split into rows. Each row is reduced left to right, and then so are the rows.
    """
    width = 32
    aggregate = _rake_rows(monoid, shared_states, states, width, True)
    indices = [u32(vyre.local_id()) + k * vyre.workgroup_size() for k in range(len(states))]
    row_prefixes = [
        _load_state(monoid, shared_states, i // width * (width + 1) + width) for i in indices
    ]
    local_prefixes = [_load_state(monoid, shared_states, i + i // width) for i in indices]
    pairs = zip(row_prefixes, local_prefixes, strict=True)
    return [combine_states(monoid, x, y) for x, y in pairs], aggregate


@vyre.function
def block_reduce(monoid: Monoid, shared_states: SharedStates, state: State) -> State:
    """Return the reduction by `monoid` of every invocation's `state`, by rows as in `block_scan`.

    `shared_states` is scratch memory.
    """
    return _rake_rows(monoid, shared_states, [state], ROW_LENGTH, False)


@vyre.function
def reduce_serially(monoid: Monoid, shared_states: SharedStates, state: State) -> State:
    """Return the reduction by `monoid` of every invocation's `state`, from first to last.

    Each invocation does all of the work, so this is for small workgroups. `shared_states` must not
    be in use.
    """
    _store_state(shared_states, u32(vyre.local_id()), state)
    vyre.barrier(storage=False)
    total = get_identity(monoid)
    for index in range(vyre.workgroup_size()):
        total = combine_states(monoid, total, _load_state(monoid, shared_states, u32(index)))
    return total


@vyre.function
def _rake_rows(
    monoid: Monoid, shared_states: SharedStates, states: Sequence[State], width: int, is_scan: bool
) -> State:
    """Reduce `states` under `monoid` in rows of `width`, then the rows. Return the aggregate.

    Each row's total is stored directly after it in `shared_states`. If `is_scan`, every state and
    row total there is replaced by its exclusive prefix.
    """
    local_id = u32(vyre.local_id())
    size = vyre.workgroup_size()
    row_count = len(states) * size // width
    pitch = width + 1

    def reduce_row(first: u32, stride: int, count: int, total_index: u32) -> None:
        total = get_identity(monoid)
        for batch in range(count // _LOAD_BATCH_SIZE):
            indices = [
                first + (batch * _LOAD_BATCH_SIZE + k) * stride for k in range(_LOAD_BATCH_SIZE)
            ]
            loaded = [_load_state(monoid, shared_states, index) for index in indices]
            for index, state in zip(indices, loaded, strict=True):
                if is_scan:
                    _store_state(shared_states, index, total)
                total = combine_states(monoid, total, state)
        _store_state(shared_states, total_index, total)

    vyre.barrier(storage=False)
    for k, state in enumerate(states):
        padded_index = local_id + local_id // width + k * (size // width * pitch)
        _store_state(shared_states, padded_index, state)
    vyre.barrier(storage=False)
    if local_id < row_count:
        reduce_row(local_id * pitch, 1, width, local_id * pitch + width)
    vyre.barrier(storage=False)
    if local_id == 0:
        reduce_row(width, pitch, row_count, row_count * pitch)
    vyre.barrier(storage=False)
    return _load_state(monoid, shared_states, row_count * pitch)
