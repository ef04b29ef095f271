"""Segmented reduction, load-balanced for any segment lengths.

The array is split into fixed-size blocks. A segment that lies within one block is reduced by one
invocation. Each block also reduces its *head*, which belongs to a segment that started earlier, and
its *tail*, whose segment continues in the next block. A segmented scan of these partial results,
which restarts at each tail, combines them.
"""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import Const, In, Out, u32
from vyre.ops.kit.mapping import Function, load_elements
from vyre.ops.kit.monoids import make_segmented_monoid
from vyre.ops.kit.offsets import check_offsets, find_segment
from vyre.ops.kit.reduction import identity_op
from vyre.ops.kit.scanning import scan_and_scatter
from vyre.ops.kit.states import (
    State,
    cast_state,
    combine_states,
    get_identity,
    lift_elements,
    select_state,
)
from vyre.ops.kit.tiles import get_vector_length, load_states
from vyre.plans import Array, empty, let, pieces
from vyre_spec import U32, Monoid
from vyre_spec.plans import CHUNK_ALIGNMENT

_BLOCK_SIZE = 128
_ITEMS_PER_ITERATION = 16
_SEGMENT_START = 1 << 31


def segmented_reduce(
    monoid: Monoid,
    offsets: Array,
    inputs: tuple[Array, ...],
    result_types: Sequence[Any],
    *,
    lift: Function = lift_elements,
    output_op: Function = identity_op,
    tile_monoid: Monoid | None = None,
    empty_segment_error: str = "",
) -> tuple[Array, ...]:
    """Reduce each segment of `inputs` that `offsets` delimits, with `monoid`.

    `result_types`, `lift`, `output_op` and `tile_monoid` are as in `transform_reduce`. An empty
    segment traps with `empty_segment_error` if that is set, and otherwise reduces to the identity.
    """
    tile_monoid = tile_monoid or monoid
    count = inputs[0].length
    segment_count = offsets.length - 1
    offsets = check_offsets(offsets, count)
    outputs = tuple(empty(element, segment_count) for element in result_types)
    partial_count = let(count.div_ceil(_BLOCK_SIZE) * 2)
    partials = tuple(empty(type_, partial_count) for type_ in (U32, *tile_monoid.types))
    alignment = CHUNK_ALIGNMENT * _BLOCK_SIZE // 2
    for chunk in pieces(count, inputs, multiple=alignment, at_least_one=True):
        arguments = tile_monoid, lift, chunk.slice_arrays(inputs), offsets, chunk.start
        chunk_partials = chunk.rescale(2, _BLOCK_SIZE).slice_arrays(partials)
        _reduce_heads_and_tails[chunk.count.div_ceil(_BLOCK_SIZE)](
            *arguments, get_vector_length(inputs), chunk_partials
        )
        for window in pieces(segment_count, outputs):
            windows = window.slice_arrays(outputs)
            _reduce_short_segments[window.count](
                *arguments, output_op, empty_segment_error, windows, window.start
            )

    @vyre.function
    def output_segment(i: u32, before: State, after: State, tag: u32, *state: Any) -> Any:
        return tag % _SEGMENT_START - 1, *output_op(after[1:])

    scan_and_scatter(
        outputs,
        make_segmented_monoid(monoid),
        partial_count,
        partials,
        lift=_lift_partial,
        output_op=output_segment,
    )
    return outputs


@vyre.function
def _lift_partial(_: u32, tag: u32, *state: Any) -> State:
    return (tag >= _SEGMENT_START, *state)


@vyre.kernel(bounds="zero")
def _reduce_heads_and_tails(
    monoid: Const[Monoid],
    lift: Function,
    inputs: tuple[In, ...],
    offsets: In[u32],
    chunk_start: u32,
    vector_length: Const[int],
    partials: tuple[Out, ...],
) -> None:
    """Store the reductions of one block's head and tail in `partials`, with a tag for each.

    `inputs` is the chunk at `chunk_start`, loaded `vector_length` elements at a time. `lift` maps
    its elements to states of `monoid`, and `offsets` delimits the segments. A head that ends its
    segment is tagged with the segment index plus 1, and a tail that starts a segment with
    `_SEGMENT_START`.
    """
    block = u32(vyre.invocation_id())
    start = chunk_start + block * _BLOCK_SIZE
    first, last = [find_segment(start + k, offsets) for k in (0, _BLOCK_SIZE - 1)]
    head_length = vyre.select(offsets[first] < start, offsets[first + 1] - start, 0)
    has_tail = (offsets[last] >= start) & (max(offsets[last + 1], start) - start > _BLOCK_SIZE)
    tail_start = vyre.select(has_tail, offsets[last] - start, _BLOCK_SIZE)

    head = tail = get_identity(monoid)
    for iteration in range(_BLOCK_SIZE // _ITEMS_PER_ITERATION):
        indices = [
            (block * _BLOCK_SIZE + iteration * _ITEMS_PER_ITERATION + k) // vector_length
            for k in range(0, _ITEMS_PER_ITERATION, vector_length)
        ]
        vectors = [
            load_states(monoid, lift, inputs, (), chunk_start, index, vector_length)
            for index in indices
        ]
        for i, _, state in [item for vector in vectors for item in vector]:
            head_state = select_state(i - start < head_length, state, get_identity(monoid))
            head = combine_states(monoid, head, head_state)
            tail_state = select_state(i - start >= tail_start, state, get_identity(monoid))
            tail = combine_states(monoid, tail, tail_state)
    head_tag = vyre.select(0 < head_length <= _BLOCK_SIZE, first + 1, 0)
    tail_tag = vyre.select(has_tail, u32(_SEGMENT_START), 0)
    pairs = (head_tag, tail_tag), *zip(head, tail, strict=True)
    for out, pair in zip(partials, pairs, strict=True):
        vyre.store_run(out, block, pair)


@vyre.kernel(bounds="zero")
def _reduce_short_segments(
    monoid: Const[Monoid],
    lift: Function,
    inputs: tuple[In, ...],
    offsets: In[u32],
    chunk_start: u32,
    output_op: Function,
    empty_segment_error: Const[str],
    outputs: tuple[Out, ...],
    window_start: u32,
) -> None:
    """Reduce each segment that is empty or lies within one block of the chunk `inputs`.

    The chunk starts at `chunk_start`, and `offsets` delimits the segments. `lift` maps an element
    to a state of `monoid`, and `output_op` a total to its elements of `outputs`, which begin at
    segment `window_start`. An empty segment traps with `empty_segment_error`, if that is set.
    """
    index = u32(vyre.invocation_id())
    start = offsets[window_start + index]
    stop = offsets[window_start + index + 1]
    if empty_segment_error and start == stop:
        vyre.trap(empty_segment_error, window_start + index)
    if start == stop or (
        (start ^ (stop - 1)) < _BLOCK_SIZE and start - chunk_start < len(inputs[0])
    ):
        total = get_identity(monoid)
        for position in range(start, stop):
            i = u32(position)
            state = cast_state(monoid, lift(i, *load_elements(inputs, i - chunk_start)))
            total = combine_states(monoid, total, state)
        for out, value in zip(outputs, output_op(total), strict=True):
            out[index] = out.dtype(value)
