"""The functions that rearrange an array without copying it."""

import math
from typing import Any

from vyre.array import DeviceArray
from vyre.array.device_array import check_same_device
from vyre.array.errors import ArrayValueError, AxisError
from vyre.array.layout import Layout, compose_layouts, create_dense_layout
from vyre.array_api.arguments import (
    Axes,
    ShapeLike,
    broadcast_shapes,
    check_broadcast,
    parse_axes,
    parse_axis,
    parse_integers,
    parse_shape,
    require_array,
)
from vyre.array_api.creation import cast_array
from vyre_spec.arguments import Shape


def reshape(x: DeviceArray, /, shape: ShapeLike, *, copy: bool | None = None) -> DeviceArray:
    """Return the elements of `x` with `shape`, in which one length may be -1.

    The result is a view if the strides of `x` allow one. `copy` demands or forbids a copy.
    """
    dense = create_dense_layout(_resolve_shape(require_array(x), shape))
    layout = None if copy else compose_layouts(dense, x.layout)
    if layout is not None:
        return x.create_view(layout)
    if copy is not None and not copy:
        cause = f"copy is False, but a view with strides {x.layout.strides} needs one for {shape}"
        raise ArrayValueError(cause, "omit copy")
    return cast_array(x, x.dtype).create_view(dense)


def _resolve_shape(x: DeviceArray, shape: Any) -> Shape:
    lengths = parse_integers(shape, "shape")
    if lengths.count(-1) == 1 and (known_size := -math.prod(lengths)):
        lengths = tuple([x.size // known_size if length == -1 else length for length in lengths])
    if math.prod(parse_shape(lengths)) != x.size:
        cause = f"a device array of shape {x.shape} cannot be reshaped to {shape}"
        raise ArrayValueError(cause, f"give lengths whose product is {x.size}")
    return lengths


def broadcast_to(x: DeviceArray, /, shape: ShapeLike) -> DeviceArray:
    """Return a view that repeats `x` to `shape`. If it repeats an element, it is read-only."""
    lengths = parse_shape(shape)
    check_broadcast(require_array(x).shape, lengths)
    return x.create_view(x.layout.broadcast(lengths))


def broadcast_arrays(*arrays: DeviceArray) -> tuple[DeviceArray, ...]:
    """Return views of `arrays` that have one shape."""
    shape = broadcast_shapes(*[require_array(x).shape for x in arrays])
    for x in arrays:
        check_same_device(arrays[0].context, x.context)
    return tuple([broadcast_to(x, shape) for x in arrays])


def expand_dims(x: DeviceArray, /, axis: int | tuple[int, ...] = 0) -> DeviceArray:
    """Return a view of `x` that has a new axis of length 1 at each position in `axis`."""
    layout = require_array(x).layout
    for position in sorted(parse_axes(axis, x.ndim + len(parse_integers(axis, "axis")))):
        layout = layout.insert_axis(position)
    return x.create_view(layout)


def squeeze(x: DeviceArray, /, axis: int | tuple[int, ...]) -> DeviceArray:
    """Return a view of `x` without the axes in `axis`, which must have length 1."""
    axes = parse_axes(parse_integers(axis, "axis"), require_array(x).ndim)
    if any(x.shape[index] != 1 for index in axes):
        cause = f"axis {axis} of the shape {x.shape} cannot be squeezed"
        raise ArrayValueError(cause, "name only axes of length 1")
    return x.create_view(x.layout.select_axes(k for k in range(x.ndim) if k not in axes))


def permute_dims(x: DeviceArray, /, axes: tuple[int, ...]) -> DeviceArray:
    """Return a view whose axis k is axis `axes[k]` of `x`."""
    order = parse_axes(tuple(axes), require_array(x).ndim)
    if len(order) != x.ndim:
        raise AxisError(f"the axes {axes} do not permute {x.ndim} axes", "list each axis once")
    return x.create_view(x.layout.select_axes(order))


def moveaxis(
    x: DeviceArray, source: int | tuple[int, ...], destination: int | tuple[int, ...], /
) -> DeviceArray:
    """Return a view of `x` with the axes `source` at the positions `destination`."""
    sources = parse_axes(source, require_array(x).ndim)
    destinations = parse_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        cause = f"source is {source}, but destination is {destination}"
        raise AxisError(cause, "give them one length")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(position, axis)
    return x.create_view(x.layout.select_axes(order))


def matrix_transpose(x: DeviceArray, /) -> DeviceArray:
    """Return a view of `x` with its last two axes exchanged."""
    if require_array(x).ndim < 2:
        raise ArrayValueError(f"x has the shape {x.shape}", "pass an array with two axes or more")
    shape, strides, offset = x.layout
    return x.create_view(Layout(shape[:-2] + shape[:-3:-1], strides[:-2] + strides[:-3:-1], offset))


def flip(x: DeviceArray, /, *, axis: Axes = None) -> DeviceArray:
    """Return a view of `x` that is reversed on each of `axis`, by default on all."""
    layout = require_array(x).layout
    for index in parse_axes(axis, x.ndim):
        layout = layout.slice_axis(index, range(x.shape[index])[::-1])
    return x.create_view(layout)


def unstack(x: DeviceArray, /, *, axis: int = 0) -> tuple[DeviceArray, ...]:
    """Return a view of `x` for each index of `axis`."""
    return tuple(moveaxis(x, parse_axis(axis, require_array(x).ndim), 0))


def slice_axis(x: DeviceArray, axis: int, start: int | None, stop: int | None) -> DeviceArray:
    """Return the view of `x` that has the indices from `start` to `stop` on `axis`."""
    axis %= x.ndim
    return x.create_view(x.layout.slice_axis(axis, range(x.shape[axis])[start:stop]))
