"""Checks the arrays, axes, shapes and devices that array functions take."""

import operator
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from vyre.array import DeviceArray
from vyre.array.errors import ArrayIndexError, ArrayValueError, AxisError, DTypeError
from vyre.array.tracing import current_tracer
from vyre.backends.registry import get_context
from vyre.runtime.context import DeviceContext
from vyre_spec.arguments import Shape

type Axes = int | tuple[int, ...] | None
type ShapeLike = int | Sequence[int]

MAX_DIMENSIONS = 64


def require_array(value: Any, name: str = "x") -> DeviceArray:
    """Return `value`, the argument `name`, if it is a device array."""
    if not isinstance(value, DeviceArray):
        cause = f"{name} is {type(value).__name__}, not a device array"
        raise DTypeError(cause, "convert it with asarray")
    return value


def require_indices(value: Any, name: str = "indices") -> DeviceArray:
    """Return `value`, the argument `name`, if it is a device array of integers."""
    array = require_array(value, name)
    if array.dtype.kind not in "iu":
        raise ArrayIndexError(f"{name} has the dtype {array.dtype}", "pass integers")
    return array


def parse_integer(value: Any, name: str) -> int:
    """Return the argument `name`, whose `value` must be an integer."""
    if not hasattr(value, "__index__"):
        raise DTypeError(f"{name} is {value!r:.40}", "pass an integer")
    return operator.index(value)


def parse_integers(values: Any, name: str) -> tuple[int, ...]:
    """Return the argument `name`, whose `values` are one integer or a sequence of them."""
    is_sequence = isinstance(values, Sequence) or getattr(values, "ndim", 0) == 1
    return tuple([parse_integer(value, name) for value in (values if is_sequence else [values])])


def parse_shape(shape: Any, name: str = "shape") -> Shape:
    lengths = parse_integers(shape, name)
    if min(lengths, default=0) < 0 or len(lengths) > MAX_DIMENSIONS:
        fix = f"use up to {MAX_DIMENSIONS} non-negative integers"
        raise ArrayValueError(f"{name} is {shape!r:.60}", fix)
    return lengths


def parse_axis(axis: Any, ndim: int) -> int:
    """Return `axis`, which may count from the end, as an index below `ndim`."""
    index = parse_integer(axis, "axis")
    if not -ndim <= index < ndim:
        fix = f"use one from {-ndim} to {ndim - 1}" if ndim else "pass an array that has an axis"
        raise AxisError(f"axis {index} is out of range for an array with {ndim} axes", fix)
    return index % ndim


def parse_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Return `axes`, one or several or None for all, as distinct indices below `ndim`."""
    if axes is None:
        return tuple(range(ndim))
    indices = tuple([parse_axis(axis, ndim) for axis in parse_integers(axes, "axis")])
    if len(set(indices)) < len(indices):
        raise AxisError(f"the axes {axes} name one axis twice", "list each axis once")
    return indices


def resolve_context(device: Any, like: DeviceArray | None = None) -> DeviceContext:
    """Return the context of `device`. None means that of `like`, of the trace, or the default."""
    tracer = current_tracer.get()
    if device is None and like is not None:
        return like.context
    if device is None and tracer:
        context: DeviceContext = tracer.context
        return context
    return get_context(device)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape to which arrays of `shapes` are broadcast."""
    result = []
    for lengths in zip_longest(*[parse_shape(shape)[::-1] for shape in shapes], fillvalue=1):
        length, *others = set(lengths) - {1} or {1}
        if others:
            cause = f"the shapes {' and '.join(map(str, shapes))} cannot be broadcast together"
            raise ArrayValueError(cause, "make the lengths of each axis equal, or 1")
        result.append(length)
    return tuple(result[::-1])


def check_broadcast(shape: Shape, target: Shape) -> None:
    """Raise unless an array of `shape` can be broadcast to the shape `target`."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    if len(shape) > len(target) or any(length not in (1, goal) for length, goal in pairs):
        cause = f"the shape {shape} cannot be broadcast to {target}"
        raise ArrayValueError(cause, "make the lengths of each axis equal, or 1")
