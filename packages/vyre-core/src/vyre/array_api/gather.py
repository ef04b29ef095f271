"""Reads and writes the elements that arrays of integers select."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import In, InOut, Out, u32
from vyre.array import DeviceArray
from vyre.array.errors import ArrayIndexError
from vyre.array.layout import create_layout
from vyre.array_api import scalar_functions, statistics
from vyre.array_api.arguments import broadcast_shapes
from vyre.array_api.creation import convert_array
from vyre.array_api.dtypes import uint32
from vyre.array_api.ufuncs import Ufunc
from vyre.array_api.views import broadcast_to, expand_dims, reshape
from vyre.fusion.dispatch import array_function
from vyre.fusion.trace import get_trace
from vyre_spec.arguments import Shape

type AxisIndices = Sequence[tuple[int, DeviceArray]]
"""An axis of the user's array, and the indices on it, for each leading axis of a view."""

_add_offset = Ufunc(
    "index",
    lambda _, dtype, *__: (uint32, dtype, uint32, uint32, uint32),
    lambda total, index, length, stride: (
        total + scalar_functions.wrap_index(index, length) * stride
    ),
)


def get_result_shape(view: DeviceArray, indices: AxisIndices, position: int) -> Shape:
    """Return the shape of `gather_elements` of `view`, `indices` and `position`."""
    shapes = [array.shape for _, array in indices]
    try:
        index_shape = broadcast_shapes(*shapes)
    except ValueError:
        cause = f"index arrays of the shapes {' and '.join(map(str, shapes))} cannot be broadcast"
        raise ArrayIndexError(cause, "make the lengths of each axis equal, or 1") from None
    rest = view.shape[len(indices) :]
    return *rest[:position], *index_shape, *rest[position:]


@array_function
def gather_elements(view: DeviceArray, indices: AxisIndices, position: int) -> DeviceArray:
    """Return `view` at `indices`, whose shape follows the first `position` of its other axes."""
    result = get_trace().record_gather(view, _compute_addresses(view, indices, position))
    for (axis, array), length in zip(indices, view.shape, strict=False):
        check_indices(array, axis, length)
    return result


@array_function
def scatter_elements(
    view: DeviceArray, indices: AxisIndices, position: int, values: DeviceArray
) -> None:
    """Store `values` in `gather_elements` of `view`, `indices` and `position`.

    Of several values for one element, the last is stored.
    """
    trace = get_trace()
    for (axis, array), length in zip(indices, view.shape, strict=False):
        check_indices(array, axis, length)
    addresses = _compute_addresses(view, indices, position)
    if not (count := addresses.size):
        return
    sources = reshape(
        broadcast_to(convert_array(values, view.dtype), addresses.shape), -1, copy=True
    )
    addresses = reshape(addresses, -1)
    target = trace.import_array(view).flatten_buffer()
    winners = trace.create_empty(uint32, target.shape)
    _clear_winners[count](addresses, winners)
    _elect_winners[count](addresses, winners)
    _store_winners[count](addresses, winners, sources, target)


def gather_along_axis(x: DeviceArray, indices: DeviceArray, axis: int) -> DeviceArray:
    """Return each row of `x` along `axis` at that row of `indices`, which are not checked."""
    trace = get_trace()
    first = x.layout.select_axes(k for k in range(x.ndim) if k != axis).insert_axis(axis)
    words = np.uint32(x.shape[axis]), np.uint32(x.layout.strides[axis] % (1 << 32))
    return trace.record_gather(x, _add_offset(trace.create_indices(first), indices, *words))


def check_indices(indices: DeviceArray, axis: int, length: int) -> None:
    """Record a check that all `indices` are valid for `axis`, which has `length`."""
    if indices.size:
        extremes = statistics.min(indices), statistics.max(indices)
        get_trace().record_check(partial(_check_extremes, axis, length), *extremes)


def check_index(index: int, axis: int, length: int) -> None:
    """Raise unless `index` is valid for `axis`, which has `length`."""
    if not -length <= index < length:
        cause = f"index {index} is out of range for axis {axis}, which has length {length}"
        fix = (
            f"use one from {-length} to {length - 1}"
            if length
            else "index an axis that has elements"
        )
        raise ArrayIndexError(cause, fix)


def _check_extremes(axis: int, length: int, *extremes: NDArray[Any]) -> None:
    for extreme in extremes:
        check_index(int(extreme), axis, length)


def _compute_addresses(view: DeviceArray, indices: AxisIndices, position: int) -> DeviceArray:
    """Return the index into the buffer of `view` of each element of `gather_elements`.

    `indices` and `position` are as there.
    """
    shape = get_result_shape(view, indices, position)
    lengths, strides, offset = view.layout
    rest = strides[len(indices) :]
    index_strides = (0,) * (len(shape) - len(rest))
    layout = create_layout(shape, (*rest[:position], *index_strides, *rest[position:]), offset)
    addresses: DeviceArray = get_trace().create_indices(layout)
    trailing_axes = tuple(range(position - len(rest), 0))
    for (_, array), length, stride in zip(indices, lengths, strides, strict=False):
        words = np.uint32(length), np.uint32(stride % (1 << 32))
        addresses = _add_offset(addresses, expand_dims(array, trailing_axes), *words)
    return addresses


@vyre.kernel(bounds="zero")
def _clear_winners(addresses: In[u32], winners: InOut[u32]) -> None:
    vyre.atomic_exchange(winners, addresses[vyre.invocation_id()], 0)


@vyre.kernel(bounds="zero")
def _elect_winners(addresses: In[u32], winners: InOut[u32]) -> None:
    i = u32(vyre.invocation_id())
    vyre.atomic_max(winners, addresses[i], i)


@vyre.kernel(bounds="zero")
def _store_winners(addresses: In[u32], winners: In[u32], sources: In, target: Out) -> None:
    i = u32(vyre.invocation_id())
    if winners[addresses[i]] == i:
        target[addresses[i]] = sources[i]
