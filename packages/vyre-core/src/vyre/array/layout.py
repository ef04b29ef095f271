"""Strided layouts, which map the indices of an array to those of a flat buffer."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from vyre_spec.arguments import Shape


class Layout(NamedTuple):
    """Element (i, j, ...) is at `offset + i * strides[0] + j * strides[1] + ...`, in elements.

    Layouts that address the same elements are equal, because `create_layout` normalizes them.
    """

    shape: Shape
    strides: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_broadcast(self) -> bool:
        """Whether several indices address one element."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.size > 0 and any(length > 1 and not stride for length, stride in pairs)

    def is_whole(self, buffer_length: int) -> bool:
        """Return whether this addresses all `buffer_length` elements, in row-major order."""
        return math.prod(self.shape) == buffer_length and self == create_dense_layout(self.shape)

    def get_extent(self) -> tuple[int, int]:
        """Return the lowest index that this layout addresses, and one more than the highest."""
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return (
            self.offset + sum(min(span, 0) for span in spans),
            self.offset + sum(max(span, 0) for span in spans) + 1,
        )

    def select_axes(self, axes: Iterable[int]) -> "Layout":
        """Return the layout of `axes`, in that order. Any other axis has the index 0."""
        pairs = [(self.shape[axis], self.strides[axis]) for axis in axes]
        return Layout(tuple([n for n, _ in pairs]), tuple([s for _, s in pairs]), self.offset)

    def squeeze(self) -> "Layout":
        """Return this layout without its axes of length 1."""
        if 1 not in self.shape:
            return self
        return self.select_axes(axis for axis, length in enumerate(self.shape) if length != 1)

    def insert_axis(self, axis: int, length: int = 1, stride: int = 0) -> "Layout":
        shape, strides, offset = self
        return create_layout(
            (*shape[:axis], length, *shape[axis:]),
            (*strides[:axis], stride, *strides[axis:]),
            offset,
        )

    def slice_axis(self, axis: int, indices: range) -> "Layout":
        """Return the layout that has only `indices` on `axis`."""
        shape, strides, offset = self
        return create_layout(
            (*shape[:axis], len(indices), *shape[axis + 1 :]),
            (*strides[:axis], strides[axis] * indices.step, *strides[axis + 1 :]),
            offset + strides[axis] * indices.start,
        )

    def broadcast(self, shape: Shape) -> "Layout":
        """Return this layout repeated to `shape`, to which it must be broadcastable."""
        if shape == self.shape:
            return self
        return create_layout(
            shape, (0,) * (len(shape) - len(self.shape)) + self.strides, self.offset
        )


def create_layout(shape: Shape, strides: Sequence[int], offset: int) -> Layout:
    """Return the layout of `shape`, `strides` and `offset`, with 0 for any that has no effect."""
    if 0 in shape:
        return Layout(shape, (0,) * len(shape), 0)
    pairs = zip(shape, strides, strict=True)
    return Layout(shape, tuple([stride * (length > 1) for length, stride in pairs]), offset)


@lru_cache(maxsize=1024)
def create_dense_layout(shape: Shape) -> Layout:
    """Return the row-major layout of `shape`."""
    return create_layout(shape, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))], 0)


def coalesce_axes(layouts: Sequence[Layout]) -> list[Layout]:
    """Merge the adjacent axes that are contiguous in all of `layouts`, which have one shape."""
    shape: list[int] = []
    axes: list[int] = []
    for axis, length in enumerate(layouts[0].shape):
        if length == 1:
            continue
        if axes and all(x.strides[axes[-1]] == x.strides[axis] * length for x in layouts):
            shape[-1] *= length
            axes[-1] = axis
        else:
            shape.append(length)
            axes.append(axis)
    return [Layout(tuple(shape), tuple([x.strides[k] for k in axes]), x.offset) for x in layouts]


@lru_cache(maxsize=1024)
def compose_layouts(view: Layout, source: Layout) -> Layout | None:
    """Return the layout of `view`, which indexes the elements of `source` in row-major order.

    Return None if no strides can express it, which is when a step of `view` can carry from one axis
    of `source` into the next.
    """
    if not view.size:
        return view
    ((lengths, source_strides, source_offset),) = coalesce_axes([source])

    def unravel_index(index: int) -> list[int]:
        coordinates = []
        for length in reversed(lengths):
            index, coordinate = divmod(index, length)
            coordinates.append(coordinate)
        return coordinates[::-1]

    origin = unravel_index(view.offset)
    steps = [
        [
            end - start
            for start, end in zip(origin, unravel_index(view.offset + stride), strict=True)
        ]
        for stride in view.strides
    ]
    for axis, length in enumerate(lengths):
        start, stop = Layout(view.shape, tuple([x[axis] for x in steps]), origin[axis]).get_extent()
        if start < 0 or stop > length:
            return None
    return Layout(
        view.shape,
        tuple([int(math.sumprod(step, source_strides)) for step in steps]),
        source_offset + int(math.sumprod(origin, source_strides)),
    )
