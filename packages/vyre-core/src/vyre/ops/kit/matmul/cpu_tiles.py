"""The tiled CPU schedule: each lane owns columns, and multiplies them by elements of `a`.

Each block of both operands is first packed into arrays of a constant size, so the inner loop has
no strides and no bounds checks. Private arrays are interleaved by lane, whatever a gang's width.
"""

from typing import Any

import vyre
from vyre import In, Out, u32
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.ops.kit.matmul.schedule import Layout, Schedule, Sizes, Task, count_chunks
from vyre.ops.kit.matmul.summation import ACCUMULATOR_TYPES, BLOCK_LENGTH, add_outer_product

_LANE_COUNT = 16
_PITCH = BLOCK_LENGTH + _LANE_COUNT
"""Starts the packed rows of `a` and columns of `b` in different cache sets."""
_UNROLL_COUNT = 4


def create_cpu_schedule(height: int, width: int, thread_height: int, thread_width: int) -> Schedule:
    """Return the schedule for tiles of `height` rows and `width` columns.

    An invocation has `thread_height` by `thread_width` sums in registers at a time. Those rows are
    a *strip*, and those columns of all invocations a *panel*.
    """
    packed_height = ceil_div(height, _LANE_COUNT) * _LANE_COUNT
    lane_width = width // _LANE_COUNT

    @vyre.kernel(workgroup_size=_LANE_COUNT, bounds="zero")
    def multiply_cpu_tiles(
        a: In, b: In, out: Out, a_layout: Layout, b_layout: Layout, sizes: Sizes
    ) -> None:
        accumulator = ACCUMULATOR_TYPES[a.dtype]
        task = sizes.get_task(u32(vyre.workgroup_id()), height, width)
        row_count = min(sizes.row_count - task.row, height)
        column_count = min(sizes.column_count - task.column, width)
        packed_a = vyre.shared(accumulator, packed_height * _PITCH)
        packed_b = vyre.private(accumulator, lane_width * _PITCH)
        totals = vyre.private(accumulator, lane_width * height)

        def multiply_strip(step_count: u32, row: u32, column: u32) -> None:
            sums = [[accumulator(0)] * thread_width] * thread_height
            for step in range(step_count):
                for k in [u32(step) * _UNROLL_COUNT + k for k in range(_UNROLL_COUNT)]:
                    sums = add_outer_product(
                        sums,
                        [packed_a[(row + i) * _PITCH + k] for i in range(thread_height)],
                        [packed_b[(column + j) * _PITCH + k] for j in range(thread_width)],
                    )
            for i, row_sums in enumerate(sums):
                for j, block_sum in enumerate(row_sums):
                    totals[(column + j) * height + row + i] += block_sum

        for offset in range(0, task.inner_length, BLOCK_LENGTH):
            length = min(task.inner_length - u32(offset), BLOCK_LENGTH)
            block = Task(*task[:3], task.inner_start + u32(offset), length, task.out_index)
            _pack_rows(a, a_layout, block, row_count, packed_a)
            vyre.barrier(storage=False)
            _pack_columns(b, b_layout, block, column_count, packed_b)
            step_count = _count_bounded_chunks(length, _UNROLL_COUNT, BLOCK_LENGTH)
            for panel in range(
                _count_bounded_chunks(column_count, thread_width * _LANE_COUNT, width)
            ):
                for strip in range(_count_bounded_chunks(row_count, thread_height, height)):
                    multiply_strip(
                        step_count, u32(strip) * thread_height, u32(panel) * thread_width
                    )
            vyre.barrier(storage=False)
        for row in range(row_count):
            for j in range(count_chunks(column_count, _LANE_COUNT)):
                column = u32(j) * _LANE_COUNT + u32(vyre.local_id())
                total = totals[u32(j) * height + u32(row)]
                if column < column_count:
                    out[task.out_index + u32(row) * sizes.column_count + column] = out.dtype(total)

    return Schedule(multiply_cpu_tiles, height, width, _LANE_COUNT, can_sum_groups=True)


@vyre.function
def _count_bounded_chunks(length: u32, chunk_length: int, max_length: int) -> u32:
    """Return `count_chunks(length, chunk_length)`, in a form that `max_length` provably bounds."""
    return min(count_chunks(length, chunk_length), max_length // chunk_length)


@vyre.function
def _pack_rows(a: In, layout: Layout, block: Task, row_count: u32, packed: Any) -> None:
    """Copy `row_count` rows of `block` of `a` to `packed`, in the order that suits `layout`."""
    lane = u32(vyre.local_id())
    first = layout.get_index(block.batch, block.row, block.inner_start)

    def copy_element(row: u32, k: u32, index: u32) -> None:
        packed[row * _PITCH + k] = _pad_block(packed.dtype(a[first + index]), k, block)

    def copy_rows(inner_stride: Any) -> None:
        for row in range(row_count):
            for offset in range(0, block.inner_length, _LANE_COUNT):
                k = u32(offset) + lane
                copy_element(u32(row), k, u32(row) * layout.outer_stride + k * inner_stride)

    if layout.inner_stride == 1:
        copy_rows(1)
    elif layout.outer_stride == 1:
        for k in range(_get_padded_length(block)):
            for offset in range(0, row_count, _LANE_COUNT):
                row = u32(offset) + lane
                copy_element(row, u32(k), row + u32(k) * layout.inner_stride)
    else:
        copy_rows(layout.inner_stride)


@vyre.function
def _pack_columns(b: In, layout: Layout, block: Task, column_count: u32, packed: Any) -> None:
    """Copy this lane's share of `column_count` columns of `block` of `b` to `packed`.

    The order suits `layout`.
    """
    first = layout.get_index(block.batch, block.column, block.inner_start)
    lane_width = count_chunks(column_count, _LANE_COUNT)

    def copy_element(j: u32, k: u32, outer_stride: Any) -> None:
        column = j * _LANE_COUNT + u32(vyre.local_id())
        value = packed.dtype(b[first + k * layout.inner_stride + column * outer_stride])
        packed[j * _PITCH + k] = _pad_block(value, k, block)

    if layout.outer_stride == 1:
        for k in range(_get_padded_length(block)):
            for j in range(lane_width):
                copy_element(u32(j), u32(k), 1)
    else:
        for j in range(lane_width):
            for k in range(_get_padded_length(block)):
                copy_element(u32(j), u32(k), layout.outer_stride)


@vyre.function
def _get_padded_length(block: Task) -> u32:
    return count_chunks(block.inner_length, _UNROLL_COUNT) * _UNROLL_COUNT


@vyre.function
def _pad_block(value: Any, k: u32, block: Task) -> Any:
    """Return `value`, or zero if its inner index `k` is past the end of `block`."""
    return vyre.select(k < block.inner_length, value, value.dtype(0))
