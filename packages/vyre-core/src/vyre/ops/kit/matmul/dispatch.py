"""Launches the kernels of a matrix product."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vyre.array.dtypes import DTYPES
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.ops.kit.matmul.schedule import Layout, ProductShape, Sizes
from vyre.ops.kit.matmul.selection import select_schedule, select_segment_length
from vyre.ops.kit.matmul.summation import ACCUMULATOR_TYPES, GROUP_LENGTH, add_groups

_ACCUMULATOR_DTYPES = {DTYPES[x.type]: DTYPES[y.type] for x, y in ACCUMULATOR_TYPES.items()}


class StridedMatrices(NamedTuple):
    """A batch of matrices in the one-dimensional array `data`.

    Element (b, i, j) is `data[offset + b * batch_stride + i * row_stride + j * column_stride]`.
    """

    data: Any
    offset: int
    batch_stride: int
    row_stride: int
    column_stride: int


def launch_matmul(
    a: StridedMatrices,
    b: StridedMatrices,
    out: Any,
    shape: ProductShape,
    device_kind: str,
    allocate: Callable[[np.dtype[Any], int], Any],
) -> None:
    """Launch the kernels that store `a @ b` in the flat, row-major array `out`.

    `shape` is the batch, row and column counts and the inner length, all positive. `device_kind` is
    "cuda", "wgpu" or "cpu". `allocate(dtype, length)` returns an uninitialized temporary.
    """
    batch_count, row_count, column_count, inner_length = shape
    element_count = batch_count * row_count * column_count
    accumulator = _ACCUMULATOR_DTYPES[out.dtype]

    def create_result(sum_count: int) -> Any:
        return out if sum_count == 1 else allocate(accumulator, sum_count * element_count)

    a_layout = _create_layout(a.offset, a.batch_stride, a.row_stride, a.column_stride)
    b_layout = _create_layout(b.offset, b.batch_stride, b.column_stride, b.row_stride)
    if column_count == 1:  # the transposed product has the same elements in the same order
        a, b, a_layout, b_layout = b, a, b_layout, a_layout
        shape = batch_count, 1, row_count, inner_length
    schedule = select_schedule(shape, b_layout, device_kind, accumulator.itemsize)
    segment_length = select_segment_length(schedule, shape, device_kind)
    sum_count = ceil_div(inner_length, segment_length)
    sums = create_result(sum_count)
    schedule.kernel[sum_count * schedule.count_tiles(shape) * schedule.invocation_count](
        a.data, b.data, sums, a_layout, b_layout, Sizes(*shape, segment_length)
    )
    while sum_count > 1:
        group_count = ceil_div(sum_count, GROUP_LENGTH)
        group_sums = create_result(group_count)
        add_groups[element_count, group_count](sums, group_sums, sum_count, element_count)
        sums, sum_count = group_sums, group_count


def _create_layout(*offset_and_strides: int) -> Layout:
    return Layout(*[value & 0xFFFFFFFF for value in offset_and_strides])
