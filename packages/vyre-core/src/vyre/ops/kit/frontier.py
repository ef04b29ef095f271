"""Propagate values along the edges of a CSR graph, in rounds whose work follows the frontier.

The graph may be replicated `width` times. A *slot* is then one node of one replica, with index
`node * width + replica`. In a round, each slot of the frontier sends a message along each of its
edges. The slots that the messages change are the next frontier.

A wide round launches an invocation for each edge, whatever the degrees. Narrow rounds run in one
workgroup, many per dispatch, so that a long path does not synchronize with the host at each edge.
"""

from dataclasses import dataclass
from typing import Any

import vyre
from vyre import Const, In, InOut, Out, u32, vec4u32
from vyre.ops.kit.mapping import INVALID_INDEX, Function
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.offsets import binary_search_last
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State
from vyre.plans import Array, Size, empty, let, read, repeat, unless, until, when, zeros
from vyre_spec import U32, VEC4U32
from vyre_spec.limits import U32_MAX

FRONTIER_SIZE, EDGE_COUNT, ROUND_COUNT = range(3)
"""Indices in the progress array: the next frontier's size, its edge count, and the rounds run."""

_COUNTERS = FRONTIER_SIZE, EDGE_COUNT, ROUND_COUNT
_WORKGROUP_SIZE = 256
_MAX_NARROW_EDGES = 1024
_MAX_NARROW_ROUNDS = 1000
"""Rounds per dispatch, limited to stay under Mesa's cap on loop iterations."""


@dataclass(frozen=True)
class PropagationRule:
    """The device functions that define a traversal. `labels` are its per-slot arrays."""

    seed: Function
    """`(k, *seed_args, *labels)` returns a slot of the first frontier, or `INVALID_INDEX`."""
    first_message: Function
    """`(slot, labels[0], *seed_args)` returns the message that `slot` sends in round 1."""
    message: Function
    """`(slot, labels[0])` returns a later round's message, from the labels at its start."""
    deliver: Function
    """`(slot, message, round, *labels)` returns true once in each round that changes `slot`."""


def propagate_labels(
    rule: PropagationRule,
    offsets: Array,
    targets: Array,
    labels: tuple[Array, ...],
    seed_count: Size,
    seed_args: tuple[Array, ...],
    *,
    width: Size | int = 1,
    max_rounds: Size | int = U32_MAX,
) -> Array:
    """Update `labels` by `rule` over the graph `offsets`, `targets`. Return the progress array.

    Each node has `width` slots in `labels`, one for each replica of the graph. The first frontier
    comes from `seed_count` calls of `rule.seed` with `seed_args`. At least one round runs. Rounds
    then continue until the frontier is empty or `max_rounds` is reached.
    """
    queue = empty(U32, labels[0].length)
    progress = zeros(U32, 3)
    graph = offsets, targets, width
    buffers = queue, progress, labels
    _enqueue_seeds[seed_count](rule.seed, seed_count, seed_args, offsets, width, *buffers)

    def launch_wide_round(round_: Size | int, get_message: Function, *extra_args: Array) -> None:
        @vyre.function
        def output_edge_range(
            _: u32, before: State, after: State, slot: u32, offsets: In[u32], width: u32, *rest: Any
        ) -> State:
            return (_make_edge_range(before[0], slot, offsets, width, get_message(slot, *rest)),)

        frontier_size = read(progress, FRONTIER_SIZE)
        edge_count = read(progress, EDGE_COUNT)
        (edge_ranges,) = scanned(
            make_sum_monoid(U32),
            frontier_size,
            (queue,),
            [VEC4U32],
            lift=_lift_degree,
            output_op=output_edge_range,
            given=(offsets, width, labels[0], *extra_args),
        )
        _begin_round[1](progress)
        _run_wide_round[edge_count](rule.deliver, edge_ranges, edge_count, round_, *graph, *buffers)

    launch_wide_round(1, rule.first_message, *seed_args)
    for _ in repeat(U32_MAX):
        frontier_size, edge_count, round_count = (read(progress, index) for index in _COUNTERS)
        has_work = let(frontier_size.min(max_rounds - round_count))
        is_wide = (frontier_size - _WORKGROUP_SIZE) + (edge_count - _MAX_NARROW_EDGES)
        for _ in when(has_work):
            for _ in when(is_wide):
                launch_wide_round(round_count + 1, rule.message)
            for _ in unless(is_wide):
                _run_narrow_rounds[_WORKGROUP_SIZE](rule, max_rounds, *graph, *buffers)
        until(1 - has_work)
    return progress


@vyre.function
def is_first_change(last_changed_round: InOut[u32], slot: u32, round_: u32) -> bool:
    """Record that `slot` changed in `round_`, and return whether this is the first such call.

    This deduplicates a `deliver` that can change a slot twice in a round. `last_changed_round`
    starts as zeros.
    """
    return vyre.atomic_exchange(last_changed_round, slot, round_) != round_


@vyre.function
def _get_degree(slot: u32, offsets: In[u32], width: u32) -> u32:
    return offsets[slot // width + 1] - offsets[slot // width]  # type: ignore[no-any-return]


@vyre.function
def _lift_degree(_: u32, slot: u32, offsets: In[u32], width: u32, *rest: Any) -> State:
    return (_get_degree(slot, offsets, width),)


@vyre.function
def _make_edge_range(first_edge: u32, slot: u32, offsets: In[u32], width: u32, message: u32) -> Any:
    """Return the vec4u32 that describes the outgoing edges of `slot` in one round.

    Its lanes are `first_edge`, where they start among the round's edges; the displacement from
    there to their indices in the graph with CSR `offsets`; the replica, out of `width`; and
    `message`.
    """
    return vec4u32(first_edge, offsets[slot // width] - first_edge, slot % width, message)


@vyre.function
def _traverse_edge(
    deliver: Function,
    edge: u32,
    edge_ranges: In[vec4u32],
    frontier_size: u32,
    round_: u32,
    targets: In[u32],
    width: u32,
    labels: Any,
) -> u32:
    """Call `deliver` for `edge`. Return its target slot if that changed, else `INVALID_INDEX`.

    `edge` counts the edges of the frontier, whose `frontier_size` entries are in `edge_ranges`.
    Each node in `targets` has `width` slots. `round_` and `labels` are passed to `deliver`.
    """
    source = binary_search_last(frontier_size, lambda k: edge_ranges[k][0] <= edge)
    _, displacement, replica, message = edge_ranges[source]
    slot = targets[edge + displacement] * width + replica
    return slot if deliver(slot, message, round_, *labels) else INVALID_INDEX


@vyre.function
def _enqueue_slot(
    slot: u32, offsets: In[u32], width: u32, queue: Out[u32], progress: InOut[u32]
) -> None:
    """Append `slot` to `queue` unless it is `INVALID_INDEX`, and update `progress`.

    Its edges are counted in the graph with CSR `offsets` and `width` replicas. The whole workgroup
    must call this, because one atomic reserves the indices for all of it.
    """
    is_valid = slot != INVALID_INDEX
    rank = vyre.workgroup_scan("add", u32(is_valid))
    degree = _get_degree(slot, offsets, width) if is_valid else u32(0)
    edge_count = vyre.workgroup_reduce("add", degree)
    first = u32(0)
    if vyre.local_id() == _WORKGROUP_SIZE - 1 and rank + is_valid:
        first = vyre.atomic_add(progress, FRONTIER_SIZE, rank + is_valid)
        vyre.atomic_add(progress, EDGE_COUNT, edge_count)
    first = vyre.workgroup_broadcast(first, _WORKGROUP_SIZE - 1)
    if is_valid:
        queue[first + rank] = slot


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _enqueue_seeds(
    get_seed: Function,
    seed_count: u32,
    seed_args: tuple[In, ...],
    offsets: In[u32],
    width: u32,
    queue: Out[u32],
    progress: InOut[u32],
    labels: tuple[InOut, ...],
) -> None:
    k = u32(vyre.invocation_id())
    slot = get_seed(k, *seed_args, *labels) if k < seed_count else INVALID_INDEX
    _enqueue_slot(slot, offsets, width, queue, progress)


@vyre.kernel(workgroup_size=1, bounds="zero")
def _begin_round(progress: InOut[u32]) -> None:
    progress[FRONTIER_SIZE] = 0
    progress[EDGE_COUNT] = 0
    progress[ROUND_COUNT] += 1


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _run_wide_round(
    deliver: Function,
    edge_ranges: In[vec4u32],
    edge_count: u32,
    round_: u32,
    offsets: In[u32],
    targets: In[u32],
    width: u32,
    queue: Out[u32],
    progress: InOut[u32],
    labels: tuple[InOut, ...],
) -> None:
    edge = u32(vyre.invocation_id())
    slot = u32(INVALID_INDEX)
    if edge < edge_count:
        slot = _traverse_edge(
            deliver, edge, edge_ranges, len(edge_ranges), round_, targets, width, labels
        )
    _enqueue_slot(slot, offsets, width, queue, progress)


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _run_narrow_rounds(
    rule: Const[PropagationRule],
    max_rounds: u32,
    offsets: In[u32],
    targets: In[u32],
    width: u32,
    queue: InOut[u32],
    progress: InOut[u32],
    labels: tuple[InOut, ...],
) -> None:
    edge_ranges = vyre.shared(vec4u32, _WORKGROUP_SIZE)
    local_id = u32(vyre.local_id())
    for _ in range(_MAX_NARROW_ROUNDS):
        size, edge_count, rounds = [vyre.workgroup_broadcast(progress[k], 0) for k in _COUNTERS]
        if (
            not 0 < size <= _WORKGROUP_SIZE
            or edge_count > _MAX_NARROW_EDGES
            or rounds >= max_rounds
        ):
            break
        slot = queue[local_id] if local_id < size else u32(INVALID_INDEX)
        degree = _get_degree(slot, offsets, width) if local_id < size else u32(0)
        first_edge = vyre.workgroup_scan("add", degree)
        message = rule.message(slot, labels[0])
        edge_ranges[local_id] = _make_edge_range(first_edge, slot, offsets, width, message)
        vyre.barrier()
        if local_id == 0:
            new_round_count = rounds + 1
            progress[FRONTIER_SIZE] = 0
            progress[EDGE_COUNT] = 0
            progress[ROUND_COUNT] = new_round_count
        vyre.barrier()
        for iteration in range((edge_count + (_WORKGROUP_SIZE - 1)) // _WORKGROUP_SIZE):
            edge = u32(iteration) * _WORKGROUP_SIZE + local_id
            slot = u32(INVALID_INDEX)
            if edge < edge_count:
                slot = _traverse_edge(
                    rule.deliver, edge, edge_ranges, size, rounds + 1, targets, width, labels
                )
            _enqueue_slot(slot, offsets, width, queue, progress)
        vyre.barrier()
