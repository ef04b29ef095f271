"""Stable sorts along an axis, by the radix sort of the op library. NaNs sort above all numbers."""

from typing import Any

import numpy as np

from vyre.array import DeviceArray
from vyre.array_api.arguments import parse_axis, require_array
from vyre.array_api.creation import cast_array, zeros
from vyre.array_api.dtypes import int64, uint32
from vyre.array_api.ranges import create_coordinates
from vyre.array_api.views import flip, moveaxis, reshape
from vyre.fusion.dispatch import array_function
from vyre.ops import sort as radix_sort


@array_function
def sort(
    x: DeviceArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> DeviceArray:
    """Return `x` sorted on `axis`, in `descending` order or not. It is always `stable`."""
    return _sort_along_axis(x, axis, descending, returns_indices=False)


@array_function
def argsort(
    x: DeviceArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> DeviceArray:
    """Return the indices that `sort` of `x`, `axis`, `descending` and `stable` takes."""
    return _sort_along_axis(x, axis, descending, returns_indices=True)


def _sort_along_axis(
    x: DeviceArray, axis: int, descending: bool, *, returns_indices: bool
) -> DeviceArray:
    index = parse_axis(axis, require_array(x).ndim)
    dtype = int64 if returns_indices else x.dtype
    if not x.size:
        return zeros(x.shape, dtype=dtype)
    rows = moveaxis(x, index, -1)
    # Reversing before and after an ascending sort keeps equal elements in their order.
    keys = reshape(flip(rows, axis=-1) if descending else rows, -1)
    result = reshape(_sort_rows(keys, x.shape[index], returns_indices), rows.shape)
    if descending:
        result = flip(x.shape[index] - 1 - result if returns_indices else result, axis=-1)
    result = moveaxis(result, -1, index)
    return result if result.is_contiguous and result.dtype == dtype else cast_array(result, dtype)


def _sort_rows(keys: DeviceArray, length: int, returns_indices: bool) -> Any:
    """Return each row of `length` of the flat `keys` sorted, or its order if `returns_indices`."""
    if keys.size == length:
        return (radix_sort.argsort if returns_indices else radix_sort.sort)(keys)
    sorted_keys, order = radix_sort.sort_by_key(
        keys, cast_array(create_coordinates(keys.shape, 0), uint32)
    )
    row_dtype = np.min_scalar_type(keys.size // length - 1)  # a narrower key takes fewer passes
    row_indices = cast_array(require_array(order) // length, row_dtype)
    return radix_sort.sort_by_key(row_indices, order % length if returns_indices else sorted_keys)[
        1
    ]
