"""Device-wide reduction with any monoid, fused with a transform of the inputs and of the result."""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import Const, In, Out, u32
from vyre.ops.kit.block import WORKGROUP_SIZE, allocate_shared_states
from vyre.ops.kit.cpu_chunks import LANE_COUNT
from vyre.ops.kit.cpu_reduction import reduce_chunks, uses_cpu_schedule
from vyre.ops.kit.cpu_tree_reduction import reduce_tile_in_tree_order
from vyre.ops.kit.mapping import Function, Operands
from vyre.ops.kit.states import State, get_identity, lift_elements, select_state
from vyre.ops.kit.tiles import ELEMENTS_PER_ITERATION, get_vector_length, load_states, reduce_tile
from vyre.plans import Array, Size, empty, get_schedule, let, pieces
from vyre_spec import Monoid

_MAX_TILE_SIZE = 1 << 16


@vyre.function
def identity_op(state: State, *extra_args: Any) -> State:
    """Return `state` unchanged. This is the default `output_op` of reductions."""
    return state


def transform_reduce(
    monoid: Monoid,
    count: Size,
    inputs: tuple[Array, ...],
    result_types: Sequence[Any],
    *,
    lift: Function = lift_elements,
    output_op: Function = identity_op,
    extra_args: Operands = (),
    tile_monoid: Monoid | None = None,
) -> tuple[Array, ...]:
    """Reduce `count` elements of `inputs`. Return a one-element array for each of `result_types`.

    `lift(i, *elements, *extra_args)` returns a state of `monoid`, and
    `output_op(state, *extra_args)` the results. `tile_monoid` is `monoid` on narrower types that
    are exact for up to 65,536 elements.
    """
    tile_monoid = tile_monoid or monoid
    if uses_cpu_schedule(monoid):
        chunk_count = let(count.div_ceil(_MAX_TILE_SIZE))
        partial_results = reduce_chunks(
            tile_monoid,
            count,
            _MAX_TILE_SIZE,
            chunk_count,
            inputs,
            tile_monoid.types,
            (lift, extra_args),
            (identity_op, ()),
        )
        functions = (lift_elements, ()), (output_op, extra_args)
        return reduce_chunks(
            monoid, chunk_count, chunk_count, 1, partial_results, result_types, *functions
        )
    vector_length = get_vector_length(inputs)
    # A non-commutative monoid needs a blocked arrangement, which is fast only for small tiles.
    tile_size = ELEMENTS_PER_ITERATION * (vector_length if monoid.commutes else 1)
    tile_count = let(count.div_ceil(tile_size))
    aggregates = tuple(empty(type_, tile_count) for type_ in tile_monoid.types)
    outputs = tuple(empty(element, 1) for element in result_types)
    if get_schedule() == "cpu" and monoid.commutes:
        arguments = identity_op, (), inputs, aggregates, count, tile_size, vector_length
        reduce_tile_in_tree_order[tile_count * LANE_COUNT](
            tile_monoid, lift, extra_args, *arguments
        )
        final_arguments = output_op, extra_args, aggregates, outputs, tile_count, tile_count, 4
        reduce_tile_in_tree_order[LANE_COUNT](monoid, lift_elements, (), *final_arguments)
        return outputs
    iterations = count.min(tile_size).div_ceil(ELEMENTS_PER_ITERATION)
    for chunk in pieces(count, inputs, multiple=tile_size):
        arrays = chunk.slice_arrays(inputs), extra_args, (), aggregates
        sizes = chunk.start, chunk.start // tile_size, chunk.count, iterations
        launch = _reduce_tiles[chunk.count.div_ceil(tile_size) * WORKGROUP_SIZE]
        launch(tile_monoid, lift, identity_op, vector_length, *arrays, *sizes)
    final_arrays = aggregates, (), extra_args, outputs
    iterations = tile_count.div_ceil(ELEMENTS_PER_ITERATION)
    launch = _reduce_tiles[WORKGROUP_SIZE]
    launch(monoid, lift_elements, output_op, 4, *final_arrays, 0, 0, tile_count, iterations)
    return outputs


@vyre.kernel(workgroup_size=WORKGROUP_SIZE, bounds="zero")
def _reduce_tiles(
    monoid: Const[Monoid],
    lift: Function,
    output_op: Function,
    vector_length: Const[int],
    inputs: tuple[In, ...],
    lift_args: tuple[In, ...],
    output_args: tuple[In, ...],
    outputs: tuple[Out, ...],
    chunk_start: u32,
    first_tile: u32,
    count: u32,
    iterations: u32,
) -> None:
    """Reduce one tile of `inputs` per workgroup, and store the results from `first_tile` on.

    `inputs` is a chunk of `count` elements from index `chunk_start`, read in vectors of
    `vector_length`. A tile takes `iterations` steps. `lift` with `lift_args` maps an element to a
    state of `monoid`, and `output_op` with `output_args` maps a tile's state to its elements of
    `outputs`.
    """

    def load_vector(vector_index: u32) -> Any:
        items = load_states(
            monoid, lift, inputs, lift_args, chunk_start, vector_index, vector_length
        )
        return [
            select_state(i - chunk_start < count, state, get_identity(monoid))
            for i, _, state in items
        ]

    shared_states = allocate_shared_states(monoid, WORKGROUP_SIZE)
    tile = u32(vyre.workgroup_id())
    first_vector = tile * iterations * (ELEMENTS_PER_ITERATION // vector_length)
    state = reduce_tile(monoid, shared_states, load_vector, vector_length, first_vector, iterations)
    if vyre.local_id() == 0:
        for out, value in zip(outputs, output_op(state, *output_args), strict=True):
            out[first_tile + tile] = out.dtype(value)
