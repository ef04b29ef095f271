"""Single-pass scan with decoupled look-back, for any monoid, fused with input and output maps.

A workgroup reduces one partition, and gets its exclusive prefix from the tile state (see
`lookback`). It then reads the partition again, by now from the cache, and scans it tile by tile. No
forward-progress guarantee is needed: if a predecessor has not published its aggregate in time, the
workgroup reduces that partition itself.

On a CPU, an exactly associative monoid takes two passes instead: reduce, then scan.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import vyre
from vyre import Const, In, InOut, Out, u32
from vyre.ops.kit.block import WORKGROUP_SIZE, allocate_shared_states, block_scan
from vyre.ops.kit.cpu_chunks import BATCH_LENGTH, get_chunk_bounds, split_into_chunks
from vyre.ops.kit.cpu_reduction import is_exactly_associative, reduce_chunks, uses_cpu_schedule
from vyre.ops.kit.lookback import allocate_tile_state, compute_prefixes, take_ticket
from vyre.ops.kit.mapping import Function, Operands, mapped
from vyre.ops.kit.monoids import SATURATING_SUM, make_sum_monoid
from vyre.ops.kit.reduction import identity_op
from vyre.ops.kit.states import (
    State,
    combine_states,
    count_state_words,
    get_identity,
    lift_elements,
    select_state,
    state_to_words,
)
from vyre.ops.kit.tiles import ELEMENTS_PER_ITERATION, get_vector_length, load_states, reduce_tile
from vyre.plans import Array, Size, empty, pieces, uses_cuda_schedule, zeros
from vyre_spec import BYTES, U32, LimitError, Monoid

_VECTOR_LENGTH = 4
"""Consecutive elements per invocation, so that adjacent invocations access adjacent 16 bytes."""
_MAX_STATE_WORDS = 12
_MIN_CHUNK_LENGTH = 1 << 15


@dataclass(frozen=True)
class ScanConfig:
    """The monoid and callbacks that specialize the scan kernel, as described in `scanned`."""

    monoid: Monoid
    lift: Function
    output_op: Function
    store_op: Function


@dataclass(frozen=True)
class _ScanSchedule:
    """How the scan kernel lays out its work."""

    partition_size: int
    batch_size: int
    """The partitions per workgroup."""
    tile_size: int
    scan_vector_length: int
    reduce_vector_length: int
    uses_tickets: bool
    """Whether workgroups take partitions in the order in which they start, and not by id."""


def get_tile_size(monoid: Monoid) -> int:
    """Return the elements per tile for which `monoid` fits in 16 KiB of workgroup memory."""
    words = count_state_words(monoid)
    if words > _MAX_STATE_WORDS:
        cause = f"the state of {monoid.name} has {words} words; the limit is {_MAX_STATE_WORDS}"
        raise LimitError(cause, "use fewer or narrower arrays")
    return WORKGROUP_SIZE * _VECTOR_LENGTH * (4 if words <= 3 else 2 if words <= 6 else 1)


def get_partition_size(inputs: Sequence[Array]) -> int:
    """Return the elements per partition, so that `inputs` are still cached for the second read."""
    return ELEMENTS_PER_ITERATION * max(4 // min(array.element.stride for array in inputs), 1)


def get_batch_size(inputs: Sequence[Array]) -> int:
    """Return the partitions per workgroup for `inputs`.

    The latency of the look-back limits a scan unless a multiprocessor has about 160 KiB of input in
    flight, and much more than that would leave its L1 cache before the second read.
    """
    partition_bytes = get_partition_size(inputs) * sum(array.element.stride for array in inputs)
    return 2 if uses_cuda_schedule() and partition_bytes <= 16 << 10 else 1


@vyre.function
def select_inclusive(_: u32, before: State, after: State, *rest: Any) -> State:
    """Return the inclusive prefix `after`, not `before`: the `output_op` of an inclusive scan."""
    return after


@vyre.function
def select_exclusive(_: u32, before: State, after: State, *rest: Any) -> State:
    """Return the exclusive prefix `before`, not `after`: the `output_op` of an exclusive scan."""
    return before


@vyre.function
def store_vectors(outputs: Any, vector_index: u32, results: Any, _: Any) -> None:
    """Store the k-th value of each of `results` in vector `vector_index` of `outputs[k]`."""
    for k, out in enumerate(outputs):
        vyre.store_run(out, vector_index, [out.dtype(values[k]) for values in results])


def scanned(
    monoid: Monoid,
    count: Size,
    inputs: tuple[Array, ...],
    result_types: Sequence[Any],
    *,
    lift: Function = lift_elements,
    output_op: Function = select_inclusive,
    store_op: Function = store_vectors,
    given: Operands = (),
) -> tuple[Array, ...]:
    """Scan `count` elements of `inputs` with `monoid`. Return an array for each of `result_types`.

    `lift(i, *elements, *given)` returns a state. `output_op(i, before, after, *elements, *given)`
    returns an element of each result, from the exclusive and inclusive prefixes. An input reads as
    zeros past its end. `store_op` stores the values of `output_op` for consecutive elements, and
    has the signature of `store_vectors`.
    """
    outputs = tuple(empty(element, count) for element in result_types)
    _launch_scan(ScanConfig(monoid, lift, output_op, store_op), count, inputs, given, outputs, ())
    return outputs


def counts_to_offsets(counts: Array) -> Array:
    """Return the exclusive prefix sums of `counts` and then their total, saturated to u32."""
    length = counts.length + 1
    return scanned(SATURATING_SUM, length, (counts,), [U32], output_op=select_exclusive)[0]


def compute_class_ids(representatives: Array, count: Size) -> Array:
    """Return a dense equivalence class id for each of `count` elements, by first occurrence.

    `representatives[i]` is the index of the first member of the class of element i.
    """
    (ids,) = scanned(
        make_sum_monoid(U32),
        count,
        (representatives,),
        [U32],
        lift=lambda i, first: (i == first,),
        output_op=select_exclusive,
    )
    return mapped(lambda _, first, ids: ids[first], U32, count, (representatives,), (ids,))


def scan_and_scatter(
    outputs: tuple[Array, ...],
    monoid: Monoid,
    count: Size,
    inputs: tuple[Array, ...],
    *,
    lift: Function,
    output_op: Function,
    extra_args: Operands = (),
    dense: bool = False,
) -> Array:
    """Scan as `scanned` does, scatter into `outputs`, and return the words of the final state.

    `monoid`, `count`, `inputs`, `lift` and `extra_args` define the scan. `output_op` returns a
    destination index and then an element for each of `outputs`. An index out of range, such as
    `INVALID_INDEX`, stores nothing. Set `dense` to coalesce the stores if adjacent elements often
    have adjacent destinations.
    """
    config = ScanConfig(monoid, lift, output_op, _scatter_coalesced if dense else _scatter_results)
    final_state = zeros(U32, count_state_words(monoid))
    for window in pieces(outputs[0].length, outputs):
        windows = (*window.slice_arrays(outputs), final_state)
        _launch_scan(config, count, inputs, extra_args, (), windows, window.start)
    return final_state


def _launch_scan(
    config: ScanConfig,
    count: Size,
    inputs: tuple[Array, ...],
    extra_args: Operands,
    outputs: tuple[Array, ...],
    windows: tuple[Array, ...],
    *window_start: Size,
) -> None:
    """Scan each chunk of `inputs` into that of `outputs`, or scatter it into `windows`.

    `config` defines the scan of the `count` elements, and `extra_args` go to its functions.
    `window_start` is the output index at which `windows` begin.
    """
    if uses_cpu_schedule(config.monoid):
        _launch_chunked_scan(config, count, inputs, extra_args, (*outputs, *windows), window_start)
        return
    tile_size = get_tile_size(config.monoid)
    only_bytes = not windows and all(array.element is BYTES for array in (*inputs, *outputs))
    partition_size, batch_size = get_partition_size(inputs), get_batch_size(inputs)
    if config.monoid.commutes and is_exactly_associative(config.monoid):
        # One long partition is faster than a batch, but its size would change a float sum's bits.
        partition_size, batch_size = partition_size * batch_size, 1
    schedule = _ScanSchedule(
        partition_size=partition_size,
        batch_size=batch_size,
        tile_size=tile_size,
        scan_vector_length=tile_size // WORKGROUP_SIZE if only_bytes else _VECTOR_LENGTH,
        reduce_vector_length=get_vector_length(inputs),
        uses_tickets=not uses_cuda_schedule(),
    )
    batch_length = schedule.partition_size * schedule.batch_size
    partition_count = count.div_ceil(batch_length) * schedule.batch_size
    tile_state = allocate_tile_state(config.monoid, partition_count)
    for chunk in pieces(count, (*inputs, *outputs), multiple=batch_length):
        arrays = chunk.slice_arrays(inputs), extra_args, (*chunk.slice_arrays(outputs), *windows)
        launch = _scan_partition[chunk.count.div_ceil(batch_length) * WORKGROUP_SIZE]
        launch(config, schedule, *arrays, tile_state, chunk.start, count, window_start)


def _launch_chunked_scan(
    config: ScanConfig,
    count: Size,
    inputs: tuple[Array, ...],
    extra_args: Operands,
    outputs: tuple[Array, ...],
    window_start: tuple[Size, ...],
) -> None:
    """Launch the scan `config` of `count` elements of `inputs` into `outputs`, on a CPU.

    It reduces all chunks but the last, and then scans each serially. `extra_args` and
    `window_start` are as in `_launch_scan`.
    """
    monoid = config.monoid
    chunks = split_into_chunks(count, _MIN_CHUNK_LENGTH)
    functions = (config.lift, extra_args), (identity_op, ())
    aggregates = reduce_chunks(
        monoid, count, chunks.length, chunks.count - 1, inputs, monoid.types, *functions
    )
    if config.store_op is _scatter_coalesced:
        config = replace(config, store_op=_scatter_results)
    launch = _scan_chunk[chunks.count]
    launch(config, inputs, extra_args, aggregates, outputs, count, chunks.length, window_start)


@vyre.kernel(workgroup_size=1, bounds="zero")
def _scan_chunk(
    config: Const[ScanConfig],
    inputs: tuple[In, ...],
    extra_args: tuple[In, ...],
    aggregates: tuple[In, ...],
    outputs: tuple[Out, ...],
    count: u32,
    chunk_length: u32,
    window_start: tuple[In, ...],
) -> None:
    monoid = config.monoid
    prefix = get_identity(monoid)
    for chunk in range(vyre.invocation_id()):
        prefix = combine_states(monoid, prefix, tuple([array[chunk] for array in aggregates]))
    start, stop = get_chunk_bounds(count, chunk_length)
    for index in range(start // BATCH_LENGTH, (stop - 1) // BATCH_LENGTH + 1):
        items = _load_items(config, inputs, extra_args, u32(0), count, u32(index), BATCH_LENGTH)
        results, prefix = _scan_vector(config, prefix, items, extra_args)
        config.store_op(outputs, u32(index), results, (), *window_start)
    if len(window_start) and stop == count:
        _store_final_state(outputs[-1], prefix)


@vyre.kernel(workgroup_size=WORKGROUP_SIZE, bounds="zero")
def _scan_partition(
    config: Const[ScanConfig],
    schedule: Const[_ScanSchedule],
    inputs: tuple[In, ...],
    extra_args: tuple[In, ...],
    outputs: tuple[Out, ...],
    tile_state: InOut[u32],
    chunk_start: u32,
    count: u32,
    window_start: tuple[In, ...],
) -> None:
    monoid = config.monoid
    partition_size = schedule.partition_size
    batch_length = partition_size * schedule.batch_size
    tile_size = schedule.tile_size
    scan_vector_length = schedule.scan_vector_length
    reduce_vector_length = schedule.reduce_vector_length
    vectors_per_tile = tile_size // scan_vector_length
    shared_states = allocate_shared_states(monoid, vectors_per_tile)
    staged_outputs = outputs[:-1] if config.store_op is _scatter_coalesced else ()
    staging = (
        shared_states[0],
        *[vyre.shared(out.dtype, WORKGROUP_SIZE * _VECTOR_LENGTH) for out in staged_outputs],
    )

    def load_vector(index: u32, length: int) -> Any:
        return _load_items(config, inputs, extra_args, chunk_start, count, index, length)

    def reduce_partition(partition: u32) -> State:
        first_vector = (partition * partition_size - chunk_start) // reduce_vector_length
        has_successor = partition < (count - 1) // partition_size
        iterations = u32(partition_size // ELEMENTS_PER_ITERATION) if has_successor else u32(0)
        return reduce_tile(
            monoid,
            shared_states,
            lambda index: [item[2] for item in load_vector(index, reduce_vector_length)],
            reduce_vector_length,
            first_vector,
            iterations,
        )

    if schedule.uses_tickets:
        batch = take_ticket(tile_state)
    else:
        batch = chunk_start // batch_length + u32(vyre.workgroup_id())
    first_partition = batch * schedule.batch_size
    prefixes = compute_prefixes(
        monoid, shared_states, tile_state, reduce_partition, first_partition, schedule.batch_size
    )
    prefix = prefixes[0]
    remaining = count - batch * batch_length
    for tile in range((min(remaining, batch_length) - 1) // tile_size + 1):
        for k in vyre.unroll(range(1, schedule.batch_size)):
            if tile == k * (partition_size // tile_size):
                prefix = prefixes[k]
        tile_start = batch * batch_length - chunk_start + u32(tile) * tile_size
        first_vector = tile_start // scan_vector_length + vyre.local_id()
        indices = [first_vector + k for k in range(0, vectors_per_tile, WORKGROUP_SIZE)]
        vectors = [load_vector(index, scan_vector_length) for index in indices]
        totals = [_reduce_vector(monoid, items) for items in vectors]
        local_prefixes, aggregate = block_scan(monoid, shared_states, totals)
        for index, items, local_prefix in zip(indices, vectors, local_prefixes, strict=True):
            vector_prefix = combine_states(monoid, prefix, local_prefix)
            results, _ = _scan_vector(config, vector_prefix, items, extra_args)
            config.store_op(outputs, index, results, staging, *window_start)
        prefix = combine_states(monoid, prefix, aggregate)
    if len(window_start) and remaining <= batch_length and vyre.local_id() == 0:
        _store_final_state(outputs[-1], prefix)


@vyre.function
def _load_items(
    config: ScanConfig,
    inputs: Any,
    extra_args: Any,
    chunk_start: u32,
    count: u32,
    vector_index: u32,
    length: int,
) -> Any:
    """Load vector `vector_index` of `inputs`, of `length` elements, as `load_states` does.

    `inputs` start at global index `chunk_start`, and `config.lift` receives `extra_args`. Each
    state from index `count` on is the identity.
    """
    monoid = config.monoid
    items = load_states(monoid, config.lift, inputs, extra_args, chunk_start, vector_index, length)
    if not any(monoid.identity):  # the zeros past the end need no masking
        return items
    return [(i, row, select_state(i < count, x, get_identity(monoid))) for i, row, x in items]


@vyre.function
def _store_final_state(final_state: Out[u32], state: State) -> None:
    for k, word in enumerate(state_to_words(state)):
        final_state[k] = word


@vyre.function
def _reduce_vector(monoid: Monoid, items: Any) -> State:
    total = items[0][2]
    for _, _, state in items[1:]:
        total = combine_states(monoid, total, state)
    return total  # type: ignore[no-any-return]


@vyre.function
def _scan_vector(config: ScanConfig, prefix: State, items: Any, extra_args: Any) -> Any:
    """Scan `items` serially from `prefix`, and return their results and the new prefix.

    Each result comes from `config.output_op`, which also receives `extra_args`.
    """
    results: tuple[Any, ...] = ()
    for i, row, state in items:
        before = prefix
        prefix = combine_states(config.monoid, prefix, state)
        results = (*results, config.output_op(i, before, prefix, *row, *extra_args))
    return results, prefix


@vyre.function
def _scatter_results(outputs: Any, _: u32, results: Any, staging: Any, window_start: u32) -> None:
    for index, *values in results:
        for out, value in zip(outputs[:-1], values, strict=True):
            out[index - window_start] = out.dtype(value)


@vyre.function
def _scatter_coalesced(
    outputs: Any, vector_index: u32, results: Any, staging: Any, window_start: u32
) -> None:
    """Exchange `results` from a blocked to a striped arrangement in `staging`, and scatter them.

    `results` belong to vector `vector_index`. `outputs` are the windows that begin at output index
    `window_start`.
    """
    local_id = u32(vyre.local_id())
    vyre.barrier(storage=False)
    for k, array in enumerate(staging):
        for lane, values in enumerate(results):
            array[local_id * _VECTOR_LENGTH + lane] = array.dtype(values[k])
    vyre.barrier(storage=False)
    striped = [
        [array[local_id + k * WORKGROUP_SIZE] for array in staging] for k in range(_VECTOR_LENGTH)
    ]
    _scatter_results(outputs, vector_index, striped, staging, window_start)
