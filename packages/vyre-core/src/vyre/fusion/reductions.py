"""The order of a reduction, and its division into kernels.

A row is cut into *tiles* of `LANE_COUNT * DEPTH` elements. Partial result k of a tile combines its
elements k, k + `LANE_COUNT` and so on, from left to right. The partial results of all tiles are
then combined pairwise, in a balanced binary tree. So a kernel may take any power of two of tiles
as one *block*, and leave the rest of the tree to the next kernel.
"""

from collections.abc import Iterator, Sequence

from vyre.array.layout import Layout, create_dense_layout
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.fusion.graph import Buffer, Map, Reduce, Step, View
from vyre.fusion.targets import LoopTarget

LANE_COUNT = 32
DEPTH = 16
_MIN_COALESCED_ROWS = 8


def get_block_length(reduction: Reduce, target: LoopTarget) -> int:
    """Return the most elements of a row that one kernel for `reduction` reduces on `target`."""
    return reduction.depth * (LANE_COUNT if reduction.is_serial else target.partials_per_block)


def split_reductions(steps: Sequence[Step], target: LoopTarget) -> Iterator[Step]:
    """Choose the schedule of each reduction in `steps`, and split any row that exceeds a block."""
    definitions: dict[Buffer, Map] = {}
    for step in steps:
        if isinstance(step, Map):
            definitions[step.out.buffer] = step
        if isinstance(step, Reduce):
            is_serial = _prefers_serial(_find_source_layout(step.operand, definitions), target)
            yield from _split_rows(step._replace(is_serial=is_serial), target)
        else:
            yield step


def _split_rows(step: Reduce, target: LoopTarget) -> Iterator[Reduce]:
    *row_shape, length = step.operand.layout.shape
    block_count = ceil_div(length, get_block_length(step, target))
    if block_count == 1:
        yield step
        return
    layout = create_dense_layout((*row_shape, block_count))
    partials = View(Buffer(step.out.buffer.dtype, layout.size), layout)
    yield step._replace(out=partials, is_partial=True)
    is_serial = step.is_serial and block_count <= LANE_COUNT
    yield from _split_rows(Reduce(step.out, step.operator, partials, 1, is_serial), target)


def _find_source_layout(view: View, definitions: dict[Buffer, Map]) -> Layout:
    """Return the layout in which `view` will be read from memory, once `definitions` are fused."""
    visited = set()
    while (step := definitions.get(view.buffer)) and step.out == view and view not in visited:
        visited.add(view)
        operands = (x for x in step.operands if isinstance(x, View) and not x.layout.is_broadcast)
        view = next(operands, view)
    return view.layout


def _prefers_serial(layout: Layout, target: LoopTarget) -> bool:
    """Return whether `layout` has many rows, which are short, or else adjacent in memory."""
    *row_shape, length = layout.shape
    if layout.size // length * max(length, 2 * LANE_COUNT) < target.large_size:
        return False
    has_adjacent_rows = any(
        abs(stride) == 1 and row_count >= _MIN_COALESCED_ROWS
        for row_count, stride in zip(row_shape, layout.strides, strict=False)
    )
    return length < LANE_COUNT or (has_adjacent_rows and abs(layout.strides[-1]) > 1)
