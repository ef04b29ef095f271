"""The functions that find the positions of elements."""

from typing import Any

import vyre
from vyre import Const, In, Out, i64, u32
from vyre.array import DeviceArray
from vyre.array.errors import ArrayValueError
from vyre.array.tracing import reject_tracing
from vyre.array_api.arguments import require_array, require_indices
from vyre.array_api.creation import asarray, cast_array, convert_array
from vyre.array_api.dtypes import BOOL, int64, result_type, uint32
from vyre.array_api.gather import gather_elements
from vyre.array_api.ranges import arange
from vyre.array_api.views import reshape
from vyre.fusion.dispatch import array_function
from vyre.fusion.trace import get_trace
from vyre.ops.data_movement.masks import compact
from vyre.ops.kit.sort_keys import to_sort_key


def nonzero(x: DeviceArray, /) -> tuple[DeviceArray, ...]:
    """Return the indices of the nonzero elements of `x` on each axis, in row-major order."""
    if not require_array(x).ndim:
        raise ArrayValueError("nonzero needs an axis, and x has none", "reshape it to (1,)")
    reject_tracing("compute a shape from values, as a mask or nonzero does", "use xp.where")
    positions = arange(x.size, dtype=uint32, device=x.device)
    return _unravel_indices(compact(positions, reshape(convert_array(x, BOOL), -1)), x.shape)


@array_function
def _unravel_indices(positions: Any, shape: tuple[int, ...]) -> tuple[DeviceArray, ...]:
    coordinates = []
    for length in shape[:0:-1]:
        coordinates.append(positions % length)
        positions = positions // length
    return tuple([cast_array(indices, int64) for indices in (positions, *coordinates[::-1])])


def searchsorted(
    x1: DeviceArray,
    x2: DeviceArray | int | float,
    /,
    *,
    side: str = "left",
    sorter: DeviceArray | None = None,
) -> DeviceArray:
    """Return the index at which each of `x2` belongs in `x1`, on the `side` of equal elements.

    `x1` is sorted, or else `sorter` has the indices that sort it.
    """
    if side not in ("left", "right"):
        raise ArrayValueError(f"side is {side!r:.40}", 'use "left" or "right"')
    if require_array(x1, "x1").ndim != 1:
        raise ArrayValueError(f"x1 has the shape {x1.shape}", "pass an array with one axis")
    if sorter is not None:
        if require_indices(sorter, "sorter").shape != x1.shape:
            cause = f"x1 has the shape {x1.shape}, and sorter the shape {sorter.shape}"
            raise ArrayValueError(cause, "pass argsort of x1")
        x1 = gather_elements(x1, [(0, sorter)], 0)
    if not isinstance(x2, DeviceArray):
        x2 = asarray(
            x2, dtype=result_type(x1, x2) if isinstance(x2, int | float) else None, device=x1.device
        )
    return _search_sorted(x1, x2, side == "right")


@array_function
def _search_sorted(table: DeviceArray, values: DeviceArray, is_right: bool) -> DeviceArray:
    dtype = result_type(table, values)
    result = get_trace().create_empty(int64, values.shape)
    arrays = convert_array(table, dtype), reshape(convert_array(values, dtype), -1)
    _bisect[values.size](is_right, *arrays, reshape(result, -1))
    return result


@vyre.kernel(bounds="zero")
def _bisect(is_right: Const[bool], table: In, values: In, out: Out[i64]) -> None:
    i = vyre.invocation_id()
    key = to_sort_key(values[i])
    start = u32(0)
    count = u32(len(table))
    for _ in range(32 - vyre.clz(count)):
        half = count >> 1
        pivot = to_sort_key(table[start + half])
        is_before = (count > 0) & (pivot <= key if is_right else pivot < key)
        start = vyre.select(is_before, start + half + 1, start)
        count = vyre.select(is_before, count - half - 1, half)
    out[i] = i64(start)
