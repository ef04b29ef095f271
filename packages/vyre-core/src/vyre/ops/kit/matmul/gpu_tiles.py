"""The tiled GPU schedule: register tiles, fed from double-buffered slices in workgroup memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import vyre
from vyre import In, Out, u32
from vyre.ops.kit.matmul.schedule import Layout, Schedule, Sizes, Task, count_chunks
from vyre.ops.kit.matmul.summation import ACCUMULATOR_TYPES, BLOCK_LENGTH, add_outer_product

_SECTOR_LENGTH = 8
"""This many invocations load consecutive inner indices, if those are adjacent in memory."""
_PADDING = 4
"""Keeps the rows of a slice aligned for vector loads, and starts them in different banks."""
_OUT_OF_BOUNDS = 0xFFFFFFFF


@dataclass(frozen=True)
class GpuTile:
    """A workgroup's `height` rows and `width` columns, and the share of each invocation.

    That is `thread_height` by `thread_width` elements, in squares of `vector_length` that are
    spread evenly over the tile. A slice has `depth` inner indices, and the loop over them
    `is_unrolled` or not.
    """

    height: int
    width: int
    thread_height: int
    thread_width: int
    vector_length: int = 4
    depth: int = 8
    is_unrolled: bool = True

    @cached_property
    def workgroup_size(self) -> int:
        return self.height * self.width // (self.thread_height * self.thread_width)


def create_gpu_schedule(tile: GpuTile) -> Schedule:
    """Return the schedule whose workgroups each compute one `tile`."""

    @vyre.kernel(workgroup_size=tile.workgroup_size, bounds="zero")
    def multiply_gpu_tiles(
        a: In, b: In, out: Out, a_layout: Layout, b_layout: Layout, sizes: Sizes
    ) -> None:
        accumulator = ACCUMULATOR_TYPES[a.dtype]
        task = sizes.get_task(u32(vyre.workgroup_id()), tile.height, tile.width)
        local_id = u32(vyre.local_id())
        # A vector load from workgroup memory is twice as fast if pairs of lanes share its address.
        pair_row, thread_column = divmod(local_id // 2, tile.width // tile.thread_width)
        thread_row = pair_row * 2 + local_id % 2
        fetch_a, stage_a, load_a = _create_slices(
            tile, accumulator, a, a_layout, task, task.row, tile.height, tile.thread_height
        )
        fetch_b, stage_b, load_b = _create_slices(
            tile, accumulator, b, b_layout, task, task.column, tile.width, tile.thread_width
        )
        totals = vyre.private(accumulator, tile.thread_height * tile.thread_width)
        stage_a(u32(0), fetch_a(u32(0)))
        stage_b(u32(0), fetch_b(u32(0)))
        vyre.barrier(storage=False)

        def load_fragments(step: u32, k: Any) -> Any:
            return load_a(step, u32(k), thread_row), load_b(step, u32(k), thread_column)

        step = u32(0)
        step_count = count_chunks(task.inner_length, tile.depth)
        fragments = load_fragments(step, 0)
        for _ in range(count_chunks(task.inner_length, BLOCK_LENGTH)):
            sums = [[accumulator(0)] * tile.thread_width] * tile.thread_height
            for _ in range(min(step_count - step, BLOCK_LENGTH // tile.depth)):
                next_a = fetch_a(step + 1)
                next_b = fetch_b(step + 1)
                # Fragments are loaded one product ahead, so that products hide their latency.
                for k in (
                    vyre.unroll(range(1, tile.depth)) if tile.is_unrolled else range(1, tile.depth)
                ):
                    fragments, sums = load_fragments(step, k), add_outer_product(sums, *fragments)
                step += 1
                stage_a(step, next_a)
                stage_b(step, next_b)
                vyre.barrier(storage=False)
                fragments, sums = load_fragments(step, 0), add_outer_product(sums, *fragments)
            for i, row_sums in enumerate(sums):
                for j, block_sum in enumerate(row_sums):
                    totals[i * tile.thread_width + j] += block_sum
        _store_totals(tile, totals, out, sizes, task, thread_row, thread_column)

    return Schedule(
        multiply_gpu_tiles, tile.height, tile.width, tile.workgroup_size, can_sum_groups=True
    )


@vyre.function
def _create_slices(
    tile: GpuTile,
    accumulator: Any,
    data: In,
    layout: Layout,
    task: Task,
    outer_start: u32,
    length: int,
    thread_length: int,
) -> Any:
    """Return the functions that move the operand `data`, of `layout`, through workgroup memory.

    The `tile` of `task` has `length` outer indices from `outer_start`, and an invocation multiplies
    `thread_length` of them, as values of `accumulator`. Those past the matrix hold arbitrary
    values, which reach no stored result.
    """
    pitch = length + _PADDING
    slices = vyre.shared(accumulator, 2 * tile.depth * pitch)
    outer_step = tile.workgroup_size // _SECTOR_LENGTH
    outer_offsets = range(0, length, outer_step)
    inner_offsets = range(0, tile.depth, _SECTOR_LENGTH)
    local_id = u32(vyre.local_id())
    is_inner_adjacent = layout.inner_stride == 1
    outer = local_id // _SECTOR_LENGTH if is_inner_adjacent else local_id % outer_step
    inner = local_id % _SECTOR_LENGTH if is_inner_adjacent else local_id // outer_step
    first_index = layout.get_index(task.batch, outer_start + outer, task.inner_start + inner)

    def fetch_line(k: u32) -> Any:
        is_padding = k + inner >= task.inner_length
        index = u32(_OUT_OF_BOUNDS) if is_padding else first_index + k * layout.inner_stride
        stride = u32(0) if is_padding else layout.outer_stride
        return [data[index + offset * stride] for offset in outer_offsets]

    def fetch_slice(step: u32) -> Any:
        return [fetch_line(step * tile.depth + k) for k in inner_offsets]

    def stage_slice(step: u32, lines: Any) -> None:
        for k, line in zip(inner_offsets, lines, strict=True):
            start = (step % 2 * tile.depth + inner + k) * pitch + outer
            for offset, value in zip(outer_offsets, line, strict=True):
                slices[start + offset] = accumulator(value)

    def load_fragment(step: u32, k: u32, thread: u32) -> Any:
        start = (step % 2 * tile.depth + k) * (pitch // tile.vector_length) + thread
        offsets = range(0, length // tile.vector_length, length // thread_length)
        return [x for i in offsets for x in vyre.load_run(slices, start + i, tile.vector_length)]

    return fetch_slice, stage_slice, load_fragment


@vyre.function
def _store_totals(
    tile: GpuTile,
    totals: Any,
    out: Out,
    sizes: Sizes,
    task: Task,
    thread_row: u32,
    thread_column: u32,
) -> None:
    """Store in `out` the `totals` of the invocation at `thread_row` and `thread_column` of `tile`.

    `task` and `sizes` locate the tile.
    """
    length = tile.vector_length
    vectors_per_row = tile.thread_width // length
    for vector in range(tile.thread_height * vectors_per_row):
        i, j = divmod(u32(vector), vectors_per_row)
        row = (i // length * (tile.height // tile.thread_height) + thread_row) * length + i % length
        column = (j * (tile.width // tile.thread_width) + thread_column) * length
        if (row < sizes.row_count - task.row) & (column < sizes.column_count - task.column):
            values = [out.dtype(total) for total in vyre.load_run(totals, vector, length)]
            index = task.out_index + row * sizes.column_count + column
            if sizes.column_count % length == 0:
                vyre.store_run(out, index // length, values)
            else:
                for k, value in enumerate(values):
                    if column + k < sizes.column_count - task.column:
                        out[index + k] = value
