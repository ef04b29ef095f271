"""The functions that create arrays from the indices of their elements."""

import math
from typing import Any

import numpy as np

from vyre.array import DeviceArray
from vyre.array.dtypes import parse_dtype
from vyre.array.errors import ArrayValueError, DTypeError
from vyre.array.layout import create_layout
from vyre.array_api.arguments import parse_integer, parse_shape, require_array, resolve_context
from vyre.array_api.creation import cast_array
from vyre.array_api.dtypes import float64, int64
from vyre.array_api.elementwise import where
from vyre.array_api.views import broadcast_arrays, expand_dims, reshape
from vyre.fusion.dispatch import array_function
from vyre.fusion.graph import DType
from vyre.fusion.scalars import create_scalar
from vyre.fusion.trace import get_trace
from vyre.runtime.context import DeviceContext
from vyre_spec.arguments import Shape


def create_coordinates(shape: Shape, axis: int) -> DeviceArray:
    """Return the traced u32 array of `shape` whose elements are their own indices on `axis`."""
    strides = [int(index == axis % len(shape)) for index in range(len(shape))]
    return get_trace().create_indices(create_layout(shape, strides, 0))


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: str | None = None
) -> DeviceArray:
    """Return `start + k * step` for each k that stays before `stop`, as `dtype` on `device`."""
    bounds = [
        x.item() if isinstance(x, DeviceArray | np.generic) else x
        for x in ((0, start, step) if stop is None else (start, stop, step))
    ]
    if not all(isinstance(bound, int | float) for bound in bounds):
        raise DTypeError(f"start, stop and step are {bounds!r:.60}", "pass real numbers")
    start, stop, step = bounds
    is_integral = all(isinstance(bound, int) for bound in bounds)
    dtype = (int64 if is_integral else float64) if dtype is None else parse_dtype(dtype)
    if not (step and (is_integral or math.isfinite((stop - start) / step))):
        cause = f"the range from {start} to {stop} in steps of {step} has no length"
        raise ArrayValueError(cause, "pass finite bounds, and a step other than 0")
    length = max(-((start - stop) // step) if is_integral else math.ceil((stop - start) / step), 0)
    context = resolve_context(device)
    if not (is_integral and dtype.kind in "iu"):
        return _create_progression(context, length, np.float64(start), np.float64(step), dtype)
    for value in (start, start + (length - 1) * step) if length else ():
        create_scalar(value, dtype)  # raises unless it fits
    start, step = (np.uint64(value % (1 << 64)) for value in (start, step))
    return _create_progression(context, length, start, step, dtype)


def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: str | None = None,
    endpoint: bool = True,
) -> DeviceArray:
    """Return `num` equally spaced numbers from `start` to `stop`, as `dtype` on `device`.

    Without `endpoint`, they end one step before `stop`.
    """
    (length,) = parse_shape(parse_integer(num, "num"), "num")
    interval_count = max(length - bool(endpoint), 1)
    first = float(start)
    last = float(stop)
    step = (last - first) / interval_count
    step = step if math.isfinite(step) else last / interval_count - first / interval_count
    final = last if endpoint and length > 1 else None
    return _create_progression(
        resolve_context(device),
        length,
        np.float64(first),
        np.float64(step),
        parse_dtype(dtype),
        final,
    )


@array_function
def _create_progression(
    context: DeviceContext,
    length: int,
    start: Any,
    step: Any,
    dtype: DType,
    final: float | None = None,
) -> DeviceArray:
    """Return `length` terms `start + k * step` as `dtype`. `final` replaces the last."""
    get_trace().check_context(context)
    indices = create_coordinates((length,), 0)
    terms = where(indices == 0, start, indices * step + start)
    return cast_array(terms if final is None else where(indices == length - 1, final, terms), dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: Any = None,
    device: str | None = None,
) -> DeviceArray:
    """Return an `n_rows` by `n_cols` matrix of `dtype` on `device`, with ones on diagonal `k`."""
    shape = parse_shape((n_rows, n_rows if n_cols is None else n_cols))
    return _create_diagonal(
        resolve_context(device), shape, parse_integer(k, "k"), parse_dtype(dtype)
    )


@array_function
def _create_diagonal(context: DeviceContext, shape: Shape, k: int, dtype: DType) -> DeviceArray:
    get_trace().check_context(context)
    return cast_array(_get_diagonal_indices(shape) == k, dtype)


@array_function
def tril(x: DeviceArray, /, *, k: int = 0) -> DeviceArray:
    """Return each matrix of `x` with zeros above diagonal `k`."""
    is_kept = _get_diagonal_indices(require_array(x).shape) <= parse_integer(k, "k")
    return where(is_kept, x, x.dtype.type(0))


@array_function
def triu(x: DeviceArray, /, *, k: int = 0) -> DeviceArray:
    """Return each matrix of `x` with zeros below diagonal `k`."""
    is_kept = _get_diagonal_indices(require_array(x).shape) >= parse_integer(k, "k")
    return where(is_kept, x, x.dtype.type(0))


def _get_diagonal_indices(shape: Shape) -> DeviceArray:
    """Return the column minus the row, for each element of an array of matrices of `shape`."""
    if len(shape) < 2:
        raise ArrayValueError(f"x has the shape {shape}", "pass an array with two axes or more")
    difference: DeviceArray = cast_array(create_coordinates(shape, -1), int64) - create_coordinates(
        shape, -2
    )
    return difference


def meshgrid(*arrays: DeviceArray, indexing: str = "xy") -> tuple[DeviceArray, ...]:
    """Return the coordinates of the grid that has each of `arrays` on one axis.

    If `indexing` is "xy", the first two axes are exchanged, and if it is "ij" they are not.
    """
    if indexing not in ("xy", "ij"):
        raise ArrayValueError(f"indexing is {indexing!r:.40}", 'use "xy" or "ij"')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        expand_dims(reshape(x, -1), tuple(other for other in axes if other != axis))
        for x, axis in zip(arrays, axes, strict=True)
    ]
    return tuple([cast_array(x, x.dtype) for x in broadcast_arrays(*lines)])
