"""What every kernel of the matrix product has in common: its parameters and its tasks.

A *task* is one tile of the output and one *segment* of the inner axis, which is a block or a group
of blocks. A kernel takes `(a, b, out, a_layout, b_layout, sizes)`, and stores in `out` the sum of
each segment, in the shape (segment, batch, row, column). All index arithmetic wraps.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import vyre
from vyre import u32
from vyre.compiler.passes.arithmetic import ceil_div

type ProductShape = tuple[int, int, int, int]
"""The batch, row and column counts, and the inner length."""


@dataclass(frozen=True)
class Schedule:
    """A `kernel` whose tiles have `height` rows and `width` columns.

    A task takes `invocation_count` invocations. Unless it `can_sum_groups`, a segment is a block.
    It is not selected for tasks of fewer than `min_task_length` inner indices.
    """

    kernel: Any
    height: int
    width: int
    invocation_count: int
    can_sum_groups: bool = False
    min_task_length: int = 0

    def count_tiles(self, shape: ProductShape) -> int:
        batch_count, row_count, column_count, _ = shape
        return batch_count * ceil_div(row_count, self.height) * ceil_div(column_count, self.width)


class Layout(NamedTuple):
    """The strides of an operand. Its outer axis is the rows of `a`, or the columns of `b`."""

    offset: u32
    batch_stride: u32
    outer_stride: u32
    inner_stride: u32

    def get_index(self, batch: u32, outer: u32, inner: u32) -> u32:
        first = self.offset + batch * self.batch_stride
        return first + outer * self.outer_stride + inner * self.inner_stride


class Task(NamedTuple):
    """One segment of the tile of the matrix `batch` that starts at `row` and `column`."""

    batch: u32
    row: u32
    column: u32
    inner_start: u32
    inner_length: u32
    out_index: u32
    """The index of the tile's first element in the result."""


class Sizes(NamedTuple):
    batch_count: u32
    row_count: u32
    column_count: u32
    inner_length: u32
    segment_length: u32

    def get_task(self, index: u32, tile_height: int, tile_width: int) -> Task:
        """Return task number `index`, for tiles of `tile_height` rows and `tile_width` columns."""
        index, tile_column = divmod(index, count_chunks(self.column_count, tile_width))
        matrix, tile_row = divmod(index, count_chunks(self.row_count, tile_height))
        segment, batch = divmod(matrix, self.batch_count)
        row = tile_row * tile_height
        column = tile_column * tile_width
        start = segment * self.segment_length
        length = min(self.inner_length - start, self.segment_length)
        out_index = (matrix * self.row_count + row) * self.column_count + column
        return Task(batch, row, column, start, length, out_index)


@vyre.function
def count_chunks(length: u32, chunk_length: int) -> u32:
    """Return how many chunks of `chunk_length` cover the positive `length`, without overflow."""
    return (length - 1) // chunk_length + 1
