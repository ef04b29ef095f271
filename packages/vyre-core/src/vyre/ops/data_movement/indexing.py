"""Broadcast, gather and scatter: each result element is selected by an index."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

import vyre
from vyre import In, InOut, u32
from vyre.ops.data_movement.family import family
from vyre.ops.kit import arguments
from vyre.ops.kit.arguments import (
    ArrayLike,
    Result,
    Where,
    check_same_length,
    get_element_type,
    parse_array,
    parse_array_as,
    parse_index_vector,
    vector,
)
from vyre.ops.kit.chunked_sums import add_across_chunks, count_extra_chunks, get_digit_count
from vyre.ops.kit.mapping import copy_array, picked, to_index
from vyre.plans import Array, Size, pieces, plan, unless, when, zeros
from vyre_spec import I32, U32, ArgumentError
from vyre_spec.arguments import parse_dimensions
from vyre_spec.types import ACCUMULABLE, FLOATS

_MAX_RANK = 32


@family.op()
def broadcast(a: ArrayLike, shape: int | Sequence[int], *, backend: Where = None) -> Result:
    """Return the scalar or array `a` broadcast to `shape`, by NumPy's rules."""
    a = parse_array("a", a)
    shape = parse_dimensions(shape, "shape")
    padded_shape: tuple[int, ...] = (1,) * (len(shape) - a.ndim) + a.shape
    arguments.parse_int("the number of axes", len(shape), maximum=_MAX_RANK)
    if len(padded_shape) != len(shape) or any(
        x not in (1, y) for x, y in zip(padded_shape, shape, strict=True)
    ):
        raise ArgumentError(
            f"cannot broadcast shape {a.shape} to {shape}", "broadcast only axes of length 1"
        )
    count: int = arguments.parse_int("the size of the result", math.prod(shape))
    # Merge adjacent axes of the same kind, as each axis but the outermost costs a division.
    axes = [
        (x == y, y) for x, y in zip(padded_shape[::-1], shape[::-1], strict=True) if y > 1 and count
    ]
    merged_axes = [
        (is_kept, math.prod(y for _, y in group))
        for is_kept, group in groupby(axes, lambda x: x[0])
    ]
    kept = tuple(is_kept for is_kept, _ in merged_axes)
    lengths = tuple(np.uint32(n) for _, n in merged_axes[:-1])
    return _broadcast(a.reshape((a.size,)), count, kept, lengths, backend=backend).reshape(shape)


@plan
def _broadcast(a: Array, count: Size, kept: tuple[bool, ...], lengths: tuple[Array, ...]) -> Array:
    """Return the `count` elements of `a` after broadcasting.

    `kept` and `lengths` describe the axes, innermost first: whether `a` has the axis at full
    length, and that length.
    """

    @vyre.function
    def compute_source_index(i: u32, *lengths: Any) -> Any:
        index = u32(0)
        stride = u32(1)
        for k, length in enumerate(lengths):
            coordinate = i - i // length * length
            i //= length
            if kept[k]:
                index += coordinate * stride
                stride *= length
        return index + i * stride * any(kept[-1:]), 0

    return picked(compute_source_index, a, count, given=lengths)


@family.op()
def gather(a: ArrayLike, indices: ArrayLike, *, backend: Where = None) -> Result:
    """Return `a[indices]`, which has the shape of `indices`."""
    indices = arguments.parse_indices("indices", indices)
    flat_indices = indices.reshape((indices.size,))
    return _gather(vector("a", a), flat_indices, backend=backend).reshape(indices.shape)


@plan
def _gather(a: Array, indices: Array) -> Array:
    return picked(
        lambda i, index, length: (_check_index(i, index, length), 0),
        a,
        indices.length,
        (indices,),
        (a.length,),
    )


@vyre.function
def _check_index(position: u32, index: Any, length: u32) -> u32:
    """Return `index` as a u32, or trap with `position` if it is not below `length`."""
    if to_index(index) >= length:
        vyre.trap("the index at this position is out of range", position)
    return to_index(index)


@family.op()
def scatter(
    a: ArrayLike, indices: ArrayLike, values: ArrayLike, *, backend: Where = None
) -> Result:
    """Return a copy of `a` with `a[indices] = values`. The last of duplicate indices wins."""
    a = vector("a", a)
    indices = parse_index_vector("indices", indices)
    values = vector("values", parse_array_as("values", values, get_element_type(a)))
    check_same_length(indices=indices, values=values)
    return _scatter(a, indices, values, backend=backend)


@plan
def _scatter(a: Array, indices: Array, values: Array) -> Array:
    last_writers = zeros(U32, a.length)
    for chunk in pieces(indices.length, [indices]):
        for window in pieces(a.length, [last_writers], at_least_one=True):
            _record_last_writers[chunk.count](
                chunk.of(indices), window.of(last_writers), chunk.start, window.start, a.length
            )
    return picked(
        lambda _, last_writer, old: (last_writer - 1, old), values, a.length, (last_writers, a)
    )


@vyre.kernel(bounds="zero")
def _record_last_writers(
    indices: In, last_writers: InOut[u32], start: u32, base: u32, length: u32
) -> None:
    """Store in `last_writers` one plus the last position at which each index occurs in `indices`.

    `start` and `base` are the offsets of the chunks `indices` and `last_writers`. `length` is that
    of the whole indexed array, for the bounds check.
    """
    i = u32(vyre.invocation_id())
    vyre.atomic_max(last_writers, _check_index(start + i, indices[i], length) - base, start + i + 1)


@family.op()
def scatter_add(
    a: ArrayLike, indices: ArrayLike, values: ArrayLike, *, backend: Where = None
) -> Result:
    """Return a copy of `a` with each of `values` added at its index in `indices`.

    A float element is the exact sum of itself and its values, rounded once. Integers wrap.
    """
    a = vector("a", a, (U32, I32, *ACCUMULABLE))
    indices = parse_index_vector("indices", indices)
    values = vector("values", parse_array_as("values", values, get_element_type(a)))
    check_same_length(indices=indices, values=values)
    return _scatter_add(a, indices, values, backend=backend)


@plan
def _scatter_add(a: Array, indices: Array, values: Array) -> Array:
    out = copy_array(a)

    def add_chunks(width: int) -> None:
        """Add in windows of `out` that leave room for scratch memory of `width` times the size."""
        for window in pieces(a.length, [out], width=width, at_least_one=True):
            for chunk in pieces(indices.length, [indices, values]):
                arrays = chunk.of(indices), chunk.of(values), window.of(out)
                _add_values[chunk.count](*arrays, chunk.start, window.start, a.length)

    if a.element not in FLOATS:
        add_chunks(2 if a.element in ACCUMULABLE else 1)
        return out
    extra_chunk_count = count_extra_chunks(values, indices)
    for _ in unless(extra_chunk_count):
        add_chunks((get_digit_count(a.element) + 4) * 4 // a.element.stride)
    for _ in when(extra_chunk_count):
        add_across_chunks(_check_index, out, indices, values)
    return out


@vyre.kernel(bounds="zero")
def _add_values(indices: In, values: In, out: InOut, start: u32, base: u32, length: u32) -> None:
    """Add `values` to `out` at `indices`. `start`, `base` and `length` are as for `scatter`."""
    i = u32(vyre.invocation_id())
    vyre.atomic_add(out, _check_index(start + i, indices[i], length) - base, values[i])
