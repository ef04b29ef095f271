"""Selects the schedule of a matrix product, by device and shape. No choice changes a bit."""

import math
from dataclasses import replace

from vyre.compiler.passes.arithmetic import ceil_div
from vyre.ops.kit.matmul.cpu_tiles import create_cpu_schedule
from vyre.ops.kit.matmul.gpu_tiles import GpuTile, create_gpu_schedule
from vyre.ops.kit.matmul.schedule import Layout, ProductShape, Schedule
from vyre.ops.kit.matmul.summation import BLOCK_LENGTH, GROUP_LENGTH
from vyre.ops.kit.matmul.thin_products import CPU_COLUMNS, CPU_ROWS, ELEMENTWISE

_CUDA_LARGE_TILES = tuple(
    replace(create_gpu_schedule(GpuTile(height, 128, 16, 8)), min_task_length=2 * BLOCK_LENGTH)
    for height in (256, 128)
)
"""A multiprocessor holds too few of these to hide the prologue and epilogue of a short task."""
_CUDA_FEW_ROWS = create_gpu_schedule(GpuTile(8, 64, 2, 4, vector_length=2, depth=16))
_CUDA_FEW_COLUMNS = create_gpu_schedule(GpuTile(64, 8, 4, 2, vector_length=2, depth=16))
TILED_SCHEDULES: dict[tuple[str, int], tuple[Schedule, ...]] = {
    ("cuda", 4): (
        *_CUDA_LARGE_TILES,
        create_gpu_schedule(GpuTile(64, 64, 8, 4)),
        create_gpu_schedule(GpuTile(32, 32, 4, 4)),
        _CUDA_FEW_ROWS,
        _CUDA_FEW_COLUMNS,
    ),
    ("cuda", 8): (
        create_gpu_schedule(GpuTile(64, 64, 8, 4, vector_length=2)),
        create_gpu_schedule(GpuTile(32, 32, 4, 4, vector_length=2)),
        _CUDA_FEW_ROWS,
        _CUDA_FEW_COLUMNS,
    ),
    # An adapter may emulate fma, which makes unrolled code too long.
    ("wgpu", 4): (
        create_gpu_schedule(GpuTile(64, 64, 4, 4, is_unrolled=False)),
        create_gpu_schedule(GpuTile(32, 32, 4, 4, is_unrolled=False)),
    ),
    ("wgpu", 8): (create_gpu_schedule(GpuTile(16, 16, 2, 2, vector_length=2, is_unrolled=False)),),
    ("cpu", 4): (create_cpu_schedule(132, 256, 6, 2), create_cpu_schedule(66, 64, 6, 2)),
    ("cpu", 8): (create_cpu_schedule(132, 128, 6, 1), create_cpu_schedule(66, 32, 6, 1)),
}
"""By the kind of device and the bytes of an accumulator, in descending order of peak speed."""
MIN_TASK_COUNTS = {"cuda": 200, "wgpu": 200, "cpu": 16}
"""With fewer tasks, part of the device is idle."""
_MAX_BLOCK_SUM_COUNT = 1 << 24
"""Bounds the temporary of a tiled product to what every adapter can bind."""
_GOOD_UTILIZATION = 0.6
_MIN_GPU_UTILIZATION = 0.1
_MIN_CPU_TILE_PRODUCTS = 1024
"""Fewer products take less time than zeroing the packed arrays of a tile."""
_MIN_CPU_VECTOR_LENGTH = 16


def select_schedule(
    shape: ProductShape, b_layout: Layout, device_kind: str, accumulator_bytes: int
) -> Schedule:
    """Return the schedule for `shape` on `device_kind`, with sums of `accumulator_bytes` bytes.

    `b_layout` describes the right operand.
    """
    _, row_count, column_count, inner_length = shape
    if device_kind == "cpu":
        if row_count == 1 and column_count >= _MIN_CPU_VECTOR_LENGTH:
            return CPU_ROWS if b_layout.outer_stride == 1 else CPU_COLUMNS
        if row_count * column_count * min(inner_length, BLOCK_LENGTH) < _MIN_CPU_TILE_PRODUCTS:
            return CPU_COLUMNS if column_count > 2 else ELEMENTWISE
    schedules = TILED_SCHEDULES[device_kind, accumulator_bytes]
    for schedule in schedules:
        segment_length = select_segment_length(schedule, shape, device_kind)
        if min(inner_length, segment_length) < schedule.min_task_length:
            continue
        segment_count = ceil_div(inner_length, segment_length)
        has_enough_tasks = (
            schedule.count_tiles(shape) * segment_count >= MIN_TASK_COUNTS[device_kind]
        )
        if has_enough_tasks and _get_utilization(schedule, shape) >= _GOOD_UTILIZATION:
            return schedule
    if device_kind == "cpu":
        return schedules[-1]  # it skips the strips and panels that lie outside the matrix
    schedule = max(reversed(schedules), key=lambda schedule: _get_utilization(schedule, shape))
    return schedule if _get_utilization(schedule, shape) >= _MIN_GPU_UTILIZATION else ELEMENTWISE


def select_segment_length(schedule: Schedule, shape: ProductShape, device_kind: str) -> int:
    """Return how many inner indices a task of `schedule` sums, for `shape` on `device_kind`."""
    has_enough_tiles = schedule.count_tiles(shape) >= MIN_TASK_COUNTS[device_kind]
    block_sum_count = math.prod(shape[:3]) * ceil_div(shape[3], BLOCK_LENGTH)
    if schedule.can_sum_groups and (has_enough_tiles or block_sum_count > _MAX_BLOCK_SUM_COUNT):
        return BLOCK_LENGTH * GROUP_LENGTH
    return BLOCK_LENGTH


def _get_utilization(schedule: Schedule, shape: ProductShape) -> float:
    """Return the share of the elements of the tiles of `schedule` that lie within `shape`."""
    return math.prod(shape[:3]) / (schedule.count_tiles(shape) * schedule.height * schedule.width)
