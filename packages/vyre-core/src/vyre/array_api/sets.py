"""Set functions. Unique values are sorted; the zeros are equal, and each NaN is distinct."""

from typing import Any, NamedTuple

import numpy as np

from vyre.array import DeviceArray
from vyre.array_api.arguments import require_array
from vyre.array_api.creation import convert_array, full, zeros
from vyre.array_api.cumulative import cumulative_sum
from vyre.array_api.dtypes import BOOL, int64
from vyre.array_api.elementwise import minimum
from vyre.array_api.gather import gather_along_axis
from vyre.array_api.manipulation import concat, diff
from vyre.array_api.searching import nonzero, searchsorted
from vyre.array_api.sorting import argsort, sort
from vyre.array_api.statistics import any as any_true
from vyre.array_api.views import reshape
from vyre.fusion.dispatch import array_function


class UniqueAllResult(NamedTuple):
    values: DeviceArray
    indices: DeviceArray
    inverse_indices: DeviceArray
    counts: DeviceArray


class UniqueCountsResult(NamedTuple):
    values: DeviceArray
    counts: DeviceArray


class UniqueInverseResult(NamedTuple):
    values: DeviceArray
    inverse_indices: DeviceArray


def unique_values(x: DeviceArray, /) -> DeviceArray:
    """Return the distinct elements of `x`."""
    elements = sort(reshape(x, -1))
    values: DeviceArray = elements[_flag_run_starts(elements)]
    return values


def unique_counts(x: DeviceArray, /) -> UniqueCountsResult:
    """Return the distinct elements of `x`, and how often each occurs."""
    elements = sort(reshape(x, -1))
    (starts,) = nonzero(_flag_run_starts(elements))
    return UniqueCountsResult(elements[starts], _get_run_lengths(starts, x.size))


def unique_inverse(x: DeviceArray, /) -> UniqueInverseResult:
    """Return the distinct elements of `x`, and the index among them of each element."""
    result = unique_all(x)
    return UniqueInverseResult(result.values, result.inverse_indices)


def unique_all(x: DeviceArray, /) -> UniqueAllResult:
    """Return the distinct elements of `x`, their first indices, the inverse, and the counts."""
    flat = reshape(x, -1)
    order = argsort(flat)
    elements = flat[order]
    is_start = _flag_run_starts(elements)
    (starts,) = nonzero(is_start)
    inverse = zeros(x.size, dtype=int64, device=x.device)
    inverse[order] = cumulative_sum(is_start) - 1
    counts = _get_run_lengths(starts, x.size)
    return UniqueAllResult(elements[starts], order[starts], reshape(inverse, x.shape), counts)


@array_function
def _flag_run_starts(elements: DeviceArray) -> DeviceArray:
    return concat([full(min(elements.size, 1), True), elements[1:] != elements[:-1]])


def _get_run_lengths(starts: DeviceArray, size: int) -> DeviceArray:
    return diff(starts, append=full(1, size, device=starts.device))


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> DeviceArray:
    """Return whether each element of `x1` is in `x2`, or with `invert` whether it is not."""
    if not isinstance(x2, DeviceArray | int | float | np.generic):
        require_array(x2, "x2")
    if not isinstance(x2, DeviceArray):
        is_member: DeviceArray = require_array(x1, "x1") == x2
    elif not isinstance(x1, DeviceArray):
        is_member = any_true(
            x2 == (x1 if isinstance(x1, int | float | np.generic) else require_array(x1, "x1"))
        )
    else:
        is_member = _find_members(x1, x2)
    return ~is_member if invert else is_member


@array_function
def _find_members(values: DeviceArray, members: DeviceArray) -> DeviceArray:
    if not members.size:
        return zeros(values.shape, dtype=BOOL)
    table = sort(reshape(members, -1))
    keys = reshape(values, -1)
    if {table.dtype.kind, keys.dtype.kind} == {"i", "u"}:  # promotion to a float would round
        keys = convert_array(keys, table.dtype)
    candidates = gather_along_axis(table, minimum(searchsorted(table, keys), table.size - 1), 0)
    is_member: DeviceArray = reshape(candidates, values.shape) == values
    return is_member
