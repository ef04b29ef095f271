"""Assigns the elements of a loop to invocations.

Shapes and strides are arguments of the kernel. Only a large loop is *specialized*: on its
rank, on which accesses are contiguous, and on a GPU on the power of two above its row length.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from vyre.array.layout import Layout, coalesce_axes
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.fusion.graph import Reduce
from vyre.fusion.kernel_spec import Body, Geometry, LaneStride, Schedule
from vyre.fusion.reductions import LANE_COUNT, get_block_length
from vyre.fusion.targets import LoopTarget
from vyre_spec.arguments import Grid

_GENERIC_RANK = 4
_SERIAL_WORKGROUP_SIZE = 128
_MIN_SIMD_LENGTH = 8
_SIMD_MAP_LANES = 16
_SIMD_MAP_DEPTH = 256
_UNROLLED_MAP_DEPTH = 8
_MAX_UNROLLED_INSTRUCTIONS = 480


class ScheduledLoop(NamedTuple):
    schedule: Schedule
    words: list[int]
    """The contents of the kernel's `layout`."""
    grid: Grid


def schedule_map(body: Body, layouts: Sequence[Layout], target: LoopTarget) -> ScheduledLoop:
    """Schedule `body`, which has no reduction and accesses `layouts`, for `target`."""
    out = layouts[body.stores[0].access]
    axes = sorted(range(len(out.shape)), key=lambda axis: -abs(out.strides[axis]))
    layouts = coalesce_axes([layout.select_axes(axes) for layout in layouts])
    if not layouts[0].shape:
        layouts = [layout.insert_axis(0) for layout in layouts]
    if target.is_simd:
        layouts = _select_lane_axis(layouts, len(layouts[0].shape))
        return _finish_schedule(body, layouts, target, _SIMD_MAP_LANES, _SIMD_MAP_DEPTH)
    length = layouts[0].shape[-1]
    depth = _UNROLLED_MAP_DEPTH
    while depth > 1 and not _can_unroll(body, depth):
        depth //= 2
    if target.can_unroll and out.size >= target.large_size and length >= LANE_COUNT * depth:
        lane_count = min(_round_down_to_power_of_two(length // depth), target.workgroup_size // 2)
        return _finish_schedule(body, layouts, target, lane_count, depth)
    layouts = [layout.insert_axis(len(layout.shape)) for layout in layouts]
    return _finish_schedule(body, layouts, target, 1, 1)


def schedule_reduction(
    body: Body, layouts: Sequence[Layout], reduction: Reduce, target: LoopTarget
) -> ScheduledLoop:
    """Schedule `body`, whose reductions are like `reduction`, on `layouts` for `target`."""
    rows = coalesce_axes([layout.select_axes(range(len(layout.shape) - 1)) for layout in layouts])
    layouts = [
        Layout((*row.shape, layout.shape[-1]), (*row.strides, layout.strides[-1]), layout.offset)
        for row, layout in zip(rows, layouts, strict=True)
    ]
    length = max(layout.shape[-1] for layout in layouts)
    lane_count = target.workgroup_size
    depth = reduction.depth
    if not target.is_simd and rows[0].size * length >= target.large_size:
        capacity = _round_down_to_power_of_two(2 * max(length, LANE_COUNT) - 1)
        depth = min(depth, capacity // LANE_COUNT)
        lane_count = min(capacity // depth, lane_count)
    if reduction.is_serial:
        lane_count = 1
        layouts = _select_lane_axis(layouts, len(rows[0].shape)) if target.is_simd else layouts
    block_length = get_block_length(reduction, target)
    return _finish_schedule(body, layouts, target, lane_count, depth, block_length)


def _finish_schedule(
    body: Body,
    layouts: Sequence[Layout],
    target: LoopTarget,
    lane_count: int,
    depth: int,
    block_length: int = 0,
) -> ScheduledLoop:
    """Give each block of a row of `layouts` to `lane_count` invocations of `body` on `target`.

    Each takes `depth` elements of a tile. `block_length` is by default what they take in one tile
    each. The layout of a partial reduction's output has blocks in place of columns.
    """
    is_serial = lane_count == 1
    block_length = block_length or lane_count * depth
    row_length = max(layout.shape[-1] for layout in layouts)
    row_shape = layouts[0].shape[:-1]
    is_specialized = math.prod(row_shape) * row_length >= target.large_size
    layouts = [*layouts, Layout((*row_shape, row_length), (*[0] * len(row_shape), 1), 0)]

    # Each axis has its length, and then the stride of each access.
    axes = [[length, *[x.strides[k] for x in layouts]] for k, length in enumerate(row_shape)][::-1]
    unit_axis = [1] + [0] * len(layouts)
    axes = axes or [unit_axis] * is_serial  # the lanes of a serial schedule share a block index
    column_strides = [x.strides[-1] * (x.shape[-1] == row_length) for x in layouts]
    if row_length > block_length:
        block_strides = [
            x.strides[-1] * (block_length if x.shape[-1] == row_length else 1) for x in layouts
        ]
        axes.insert(
            len(axes) if is_serial else 0, [ceil_div(row_length, block_length), *block_strides]
        )
    rank = max(len(axes), 1 if is_specialized else _GENERIC_RANK)
    axes += [unit_axis] * (rank - len(axes))
    lengths, *row_strides = zip(*axes, strict=True)

    task_count = math.prod(lengths)
    words = [*Geometry(task_count, row_length, block_length, depth), *lengths]
    for layout, strides, column_stride in zip(layouts, row_strides, column_strides, strict=True):
        words += [layout.offset, *strides, column_stride]
    lane_strides = axes[0][1:] if is_serial else column_strides
    can_unroll = target.can_unroll or (
        target.is_simd and is_serial and row_length >= LANE_COUNT * depth
    )
    is_unrolled = is_specialized and can_unroll and _can_unroll(body, depth)
    schedule = Schedule(
        _SERIAL_WORKGROUP_SIZE if is_serial else lane_count,
        is_serial,
        rank,
        tuple([_classify_stride(stride, target, is_specialized) for stride in lane_strides[:-1]]),
        depth if is_unrolled else 0,
        target.is_simd,
    )
    grid = task_count, 1, 1
    if is_serial:
        width = lengths[0] if target.is_simd else task_count
        grid = ceil_div(width, _SERIAL_WORKGROUP_SIZE), task_count // width, 1
    return ScheduledLoop(schedule, words, grid)


def _select_lane_axis(layouts: Sequence[Layout], axis_count: int) -> list[Layout]:
    """Return `layouts` with the longest of their first `axis_count` axes last among those.

    They are unchanged if that position already has enough elements to fill a vector.
    """
    shape = layouts[0].shape
    axes = list(range(len(shape)))
    if axis_count and shape[axis_count - 1] < _MIN_SIMD_LENGTH:
        axes.insert(axis_count - 1, axes.pop(shape.index(max(shape[:axis_count]))))
    return [layout.select_axes(axes) for layout in layouts]


def _classify_stride(stride: int, target: LoopTarget, is_specialized: bool) -> LaneStride:
    if not is_specialized:
        return "test" if target.is_simd else "any"
    return 0 if stride == 0 else 1 if stride == 1 else "any"


def _can_unroll(body: Body, depth: int) -> bool:
    return len(body.instructions) * depth <= _MAX_UNROLLED_INSTRUCTIONS


def _round_down_to_power_of_two(count: int) -> int:
    return 1 << (count.bit_length() - 1)
