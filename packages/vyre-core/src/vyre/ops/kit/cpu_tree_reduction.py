"""The CPU schedule of float sums, which follows the order of `tiles.reduce_tile` exactly.

There, invocation k of a workgroup folds vectors k, k + 256 and so on. Here one gang streams
through the tile, and keeps the state of each invocation in an array.
"""

from typing import Any

import vyre
from vyre import Const, In, Out, u32
from vyre.ops.kit.block import ROW_LENGTH, WORKGROUP_SIZE
from vyre.ops.kit.cpu_chunks import LANE_COUNT, get_chunk_bounds
from vyre.ops.kit.mapping import Function
from vyre.ops.kit.states import combine_states, get_identity
from vyre.ops.kit.tiles import load_states
from vyre_spec import Monoid


@vyre.kernel(workgroup_size=LANE_COUNT, bounds="zero")
def reduce_tile_in_tree_order(
    monoid: Const[Monoid],
    lift: Function,
    lift_args: tuple[In, ...],
    output_op: Function,
    output_args: tuple[In, ...],
    inputs: tuple[In, ...],
    outputs: tuple[Out, ...],
    count: u32,
    tile_size: u32,
    vector_length: Const[int],
) -> None:
    """Reduce one tile of the `count` elements of `inputs` for each workgroup, into `outputs`.

    A tile has `tile_size` elements, loaded `vector_length` at a time. `lift`, with `lift_args`,
    maps elements to states of `monoid`, and `output_op`, with `output_args`, maps the total to the
    results. The order is that of `reduction._reduce_tiles`. That also adds an identity for each
    element past the end, which changes no sum that starts from +0.
    """
    identity = get_identity(monoid)
    states = [vyre.shared(field.dtype, WORKGROUP_SIZE) for field in identity]

    def load_state(invocation: u32) -> Any:
        return tuple([array[invocation] for array in states])

    def store_state(invocation: u32, state: Any) -> None:
        for array, field in zip(states, state, strict=True):
            array[invocation] = field

    def accumulate(invocation: u32, index: u32, length: int) -> None:
        state = load_state(invocation)
        for item in load_states(monoid, lift, inputs, lift_args, u32(0), index, length):
            state = combine_states(monoid, state, item[2])
        store_state(invocation, state)

    lane = u32(vyre.local_id())
    for row in range(WORKGROUP_SIZE // LANE_COUNT):
        store_state(u32(row) * LANE_COUNT + lane, identity)
    start, stop = get_chunk_bounds(count, tile_size)
    vector_stop = stop // vector_length
    for step in range((vector_stop - start // vector_length + LANE_COUNT - 1) // LANE_COUNT):
        index = start // vector_length + u32(step) * LANE_COUNT + lane
        if index < vector_stop:
            accumulate(u32(step) * LANE_COUNT % WORKGROUP_SIZE + lane, index, vector_length)
    vyre.barrier()
    if lane != 0:
        return
    for tail_index in range(vector_stop * vector_length, stop):
        accumulate(vector_stop % WORKGROUP_SIZE, u32(tail_index), 1)
    total = identity
    for row_start in range(0, WORKGROUP_SIZE, ROW_LENGTH):
        row_total = identity
        for column in range(ROW_LENGTH):
            row_total = combine_states(monoid, row_total, load_state(u32(row_start + column)))
        total = combine_states(monoid, total, row_total)
    for out, value in zip(outputs, output_op(total, *output_args), strict=True):
        out[vyre.workgroup_id()] = out.dtype(value)
