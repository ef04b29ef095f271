"""The schedules of products that are too thin to reuse an element. Each task sums one block."""

from typing import Any

import vyre
from vyre import In, Out, u32
from vyre.ops.kit.matmul.schedule import Layout, Schedule, Sizes
from vyre.ops.kit.matmul.summation import ACCUMULATOR_TYPES, multiply_add

_CHAIN_COUNT = 6
"""Enough to hide most of the latency of an fma, with few enough indices to stay in registers."""
_LANE_COUNT = 16
_STREAM_WIDTH = 1024
_STREAM_COUNT = 8


def _create_column_schedule(width: int, workgroup_size: int | None) -> Schedule:
    """Return a schedule whose invocations each multiply a row of `a` by `width` columns of `b`."""

    @vyre.kernel(workgroup_size=workgroup_size, bounds="zero")
    def multiply_columns(
        a: In, b: In, out: Out, a_layout: Layout, b_layout: Layout, sizes: Sizes
    ) -> None:
        accumulator = ACCUMULATOR_TYPES[a.dtype]
        task = sizes.get_task(u32(vyre.invocation_id()), 1, width)
        a_index = a_layout.get_index(task.batch, task.row, task.inner_start)
        b_index = b_layout.get_index(task.batch, task.column, task.inner_start)
        sums = [accumulator(0)] * width
        for _ in range(task.inner_length):
            x = accumulator(a[a_index])
            sums = [
                multiply_add(x, accumulator(b[b_index + j * b_layout.outer_stride]), block_sum)
                for j, block_sum in enumerate(sums)
            ]
            a_index += a_layout.inner_stride
            b_index += b_layout.inner_stride
        for j, block_sum in enumerate(sums):
            if j < sizes.column_count - task.column:
                out[task.out_index + j] = out.dtype(accumulator(0) + block_sum)

    return Schedule(multiply_columns, 1, width, 1)


@vyre.kernel(workgroup_size=_LANE_COUNT, bounds="zero")
def _stream_rows(a: In, b: In, out: Out, a_layout: Layout, b_layout: Layout, sizes: Sizes) -> None:
    """Multiply a row of `a` by `b`, whose outer stride is 1, reading `b` along its rows."""
    accumulator = ACCUMULATOR_TYPES[a.dtype]
    task = sizes.get_task(u32(vyre.workgroup_id()), 1, _STREAM_WIDTH)
    lane = u32(vyre.local_id())
    width = min(sizes.column_count - task.column, _STREAM_WIDTH)
    sums = vyre.shared(accumulator, _STREAM_WIDTH)

    def add_rows(first: Any, row_count: int) -> None:
        indices = [task.inner_start + u32(first) + k for k in range(row_count)]
        factors = [accumulator(a[a_layout.get_index(task.batch, task.row, k)]) for k in indices]
        starts = [b_layout.get_index(task.batch, task.column, k) for k in indices]
        for offset in range(0, width, _LANE_COUNT):
            column = u32(offset) + lane
            block_sum = sums[column]
            for factor, start in zip(factors, starts, strict=True):
                block_sum = multiply_add(factor, accumulator(b[start + column]), block_sum)
            sums[column] = block_sum

    remainder_start = task.inner_length // _STREAM_COUNT * _STREAM_COUNT
    for k in range(0, remainder_start, _STREAM_COUNT):
        add_rows(k, _STREAM_COUNT)
        vyre.barrier(storage=False)  # so that the gangs read a cache line while it is cached
    for k in range(remainder_start, task.inner_length):
        add_rows(k, 1)
    for offset in range(0, width, _LANE_COUNT):
        column = u32(offset) + lane
        if column < width:
            out[task.out_index + column] = out.dtype(accumulator(0) + sums[column])


ELEMENTWISE = _create_column_schedule(1, None)
CPU_COLUMNS = _create_column_schedule(_CHAIN_COUNT, 1)
CPU_ROWS = Schedule(_stream_rows, 1, _STREAM_WIDTH, _LANE_COUNT)
