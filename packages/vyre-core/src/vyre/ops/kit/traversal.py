"""Graph traversals built on `frontier`: breadth-first search, and propagation of bit sets."""

from typing import Any

import vyre
from vyre import In, InOut, i32, u32
from vyre.ops.kit.frontier import PropagationRule, is_first_change, propagate_labels
from vyre.ops.kit.mapping import INVALID_INDEX, make_filled_array, to_index
from vyre.plans import Array, Size, zeros
from vyre_spec import I32, U32
from vyre_spec.limits import U32_MAX


def compute_bfs_depths(sources: Array, offsets: Array, targets: Array) -> tuple[Array, Array]:
    """Return each node's distance from the nearest of `sources`, and the progress array.

    `offsets` and `targets` are a checked CSR graph. An unreachable node has distance -1.
    """
    depths = make_filled_array(I32, offsets.length - 1, -1)
    return depths, propagate_labels(
        _BFS_RULE, offsets, targets, (depths,), sources.length, (sources,)
    )


@vyre.function
def load_source_node(index: u32, sources: In, node_count: u32) -> u32:
    """Return `sources[index]` as a u32. Trap unless it is below `node_count`."""
    if to_index(sources[index]) >= node_count:
        vyre.trap("the source at this index is not a valid node index", index)
    return to_index(sources[index])


@vyre.function
def _visit_source(index: u32, sources: In, depths: InOut[i32]) -> u32:
    node = load_source_node(index, sources, len(depths))
    return node if _visit_node(node, 0, 0, depths) else INVALID_INDEX


@vyre.function
def _visit_node(node: u32, _: u32, round_: u32, depths: InOut[i32]) -> bool:
    """Set `depths[node]` to `round_` if `node` is unvisited. Return whether this call was first.

    The race is benign: every invocation that finds it unvisited in a round stores the same depth.
    """
    return (
        vyre.atomic_load(depths, node) < 0 and vyre.atomic_exchange(depths, node, i32(round_)) < 0
    )


@vyre.function
def _get_empty_message(*_: Any) -> u32:
    return 0


_BFS_RULE = PropagationRule(_visit_source, _get_empty_message, _get_empty_message, _visit_node)


def propagate_bits(
    state: Array,
    transfer: Array,
    offsets: Array,
    targets: Array,
    width: Size,
    max_rounds: Size | int = U32_MAX,
) -> Array:
    """OR each node's `state | transfer` into the `state` of its successors, in place.

    Each node of the CSR graph `offsets`, `targets` has `width` words. Rounds repeat until a fixed
    point or `max_rounds`. Return the progress array of `propagate_labels`.
    """
    labels = state, zeros(U32, state.length)
    return propagate_labels(
        _BIT_SET_RULE,
        offsets,
        targets,
        labels,
        state.length,
        (transfer,),
        width=width,
        max_rounds=max_rounds,
    )


@vyre.function
def _get_initial_bits(slot: u32, state: In[u32], transfer: In[u32]) -> Any:
    return state[slot] | transfer[slot]


@vyre.function
def _seed_nonzero_slot(slot: u32, transfer: In[u32], state: In[u32], _: Any) -> u32:
    return slot if _get_initial_bits(slot, state, transfer) else INVALID_INDEX


@vyre.function
def _get_state_bits(slot: u32, state: In[u32]) -> Any:
    """Return `state[slot]`. `transfer` is omitted, since round 1 has already propagated it."""
    return state[slot]


@vyre.function
def _merge_bits(
    slot: u32, bits: u32, round_: u32, state: InOut[u32], last_changed_round: InOut[u32]
) -> bool:
    if not (bits & ~vyre.atomic_load(state, slot)) or not (
        bits & ~vyre.atomic_or(state, slot, bits)
    ):
        return False
    return is_first_change(last_changed_round, slot, round_)


_BIT_SET_RULE = PropagationRule(_seed_nonzero_slot, _get_initial_bits, _get_state_bits, _merge_bits)
