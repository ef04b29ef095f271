"""The functions that join, repeat and shift arrays."""

import math
from collections.abc import Sequence

from vyre.array import DeviceArray
from vyre.array.errors import ArrayValueError, DTypeError
from vyre.array_api.arguments import (
    Axes,
    parse_axis,
    parse_integer,
    parse_integers,
    parse_shape,
    require_array,
)
from vyre.array_api.creation import cast_array
from vyre.array_api.cumulative import cumulative_sum
from vyre.array_api.dtypes import BOOL, int64, promote_types
from vyre.array_api.indexing import take
from vyre.array_api.ranges import arange
from vyre.array_api.searching import searchsorted
from vyre.array_api.statistics import any as any_true
from vyre.array_api.views import broadcast_to, expand_dims, reshape, slice_axis
from vyre.fusion.dispatch import array_function
from vyre.fusion.trace import get_trace


@array_function
def concat(arrays: Sequence[DeviceArray], /, *, axis: int | None = 0) -> DeviceArray:
    """Return `arrays` joined along `axis`. If that is None, they are flattened first."""
    parts = [require_array(array, "an item of arrays") for array in arrays]
    if not parts:
        raise ArrayValueError("arrays is empty", "pass at least one array")
    if axis is None:
        parts = [reshape(part, -1) for part in parts]
    index = parse_axis(axis or 0, parts[0].ndim)
    before = parts[0].shape[:index]
    after = parts[0].shape[index + 1 :]
    for part in parts:
        if part.ndim <= index or (part.shape[:index], part.shape[index + 1 :]) != (before, after):
            cause = f"the shapes {parts[0].shape} and {part.shape} cannot be joined on axis {axis}"
            raise ArrayValueError(cause, "make their other lengths equal")
    trace = get_trace()
    shape = *before, sum(part.shape[index] for part in parts), *after
    result = trace.create_empty(promote_types(part.dtype for part in parts), shape)
    start = 0
    for part in parts:
        trace.record_copy(slice_axis(result, index, start, start + part.shape[index]), part)
        start += part.shape[index]
    return result


def stack(arrays: Sequence[DeviceArray], /, *, axis: int = 0) -> DeviceArray:
    """Return `arrays`, which have one shape, joined along the new `axis`."""
    shapes = dict.fromkeys(require_array(array, "an item of arrays").shape for array in arrays)
    if len(shapes) > 1:
        cause = f"the shapes {' and '.join(map(str, shapes))} cannot be stacked"
        raise ArrayValueError(cause, "give the arrays one shape")
    return concat([expand_dims(array, parse_integer(axis, "axis")) for array in arrays], axis=axis)


@array_function
def roll(x: DeviceArray, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> DeviceArray:
    """Return `x` rotated by `shift` on each of `axis`. None rotates it as if it were flat."""
    if axis is None:
        return reshape(roll(reshape(x, -1), parse_integer(shift, "shift"), axis=0), x.shape)
    axes = parse_integers(axis, "axis")
    shifts = parse_integers(shift, "shift")
    shifts *= len(axes) if len(shifts) == 1 else 1
    if len(shifts) != len(axes):
        raise ArrayValueError(f"shift is {shift}, but axis is {axis}", "give them one length")
    x = cast_array(require_array(x), x.dtype)  # fused away, unless there is no axis
    for distance, index in zip(shifts, axes, strict=True):
        index = parse_axis(index, x.ndim)
        split = -distance % (x.shape[index] or 1)
        x = concat([slice_axis(x, index, split, None), slice_axis(x, index, 0, split)], axis=index)
    return x


@array_function
def tile(x: DeviceArray, repetitions: tuple[int, ...], /) -> DeviceArray:
    """Return `x` repeated `repetitions[k]` times on each axis k, counting from the end."""
    counts = parse_shape(repetitions, "repetitions")
    counts = (1,) * (require_array(x).ndim - len(counts)) + counts
    layout = x.layout.broadcast((1,) * (len(counts) - x.ndim) + x.shape)
    shape = tuple(map(math.prod, zip(counts, layout.shape, strict=True)))
    for axis, count in enumerate(counts):
        layout = layout.insert_axis(2 * axis, count)
    return reshape(x.create_view(layout), shape, copy=True)


def repeat(
    x: DeviceArray, repeats: int | DeviceArray, /, *, axis: int | None = None
) -> DeviceArray:
    """Return `x` with each element on `axis` repeated `repeats` times. None flattens it first."""
    x = reshape(x, -1) if axis is None else require_array(x)
    index = parse_axis(axis or 0, x.ndim)
    length = x.shape[index]
    if not isinstance(repeats, DeviceArray):
        (count,) = parse_shape(parse_integer(repeats, "repeats"), "repeats")
        shape = *x.shape[:index], length * count, *x.shape[index + 1 :]
        return reshape(x.create_view(x.layout.insert_axis(index + 1, count)), shape, copy=True)
    if repeats.dtype.kind not in "iu":
        raise DTypeError(f"repeats has the dtype {repeats.dtype}", "pass integers")
    if any_true(repeats < 0):
        raise ArrayValueError("repeats has a negative element", "pass counts of 0 or more")
    starts = cumulative_sum(broadcast_to(repeats, length), dtype=int64, include_initial=True)
    positions = arange(int(starts[-1]), device=x.device)
    return take(x, searchsorted(starts[1:], positions, side="right"), axis=index)


@array_function
def diff(
    x: DeviceArray,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: DeviceArray | None = None,
    append: DeviceArray | None = None,
) -> DeviceArray:
    """Return the `n`th forward difference along `axis` of `prepend`, `x` and `append`, joined."""
    index = parse_axis(axis, require_array(x).ndim)
    (count,) = parse_shape(parse_integer(n, "n"), "n")
    x = concat([part for part in (prepend, x, append) if part is not None], axis=index)
    for _ in range(min(count, x.shape[index])):
        later = slice_axis(x, index, 1, None)
        earlier = slice_axis(x, index, 0, -1)
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x
