"""Maps each value to its histogram bin.

A linear estimate is correct for uniform bins. A binary search is the fallback.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import In, f32, u32
from vyre.array import DTYPES
from vyre.ops.kit.histogram import compute_histogram
from vyre.ops.kit.mapping import INVALID_INDEX, mapped
from vyre.ops.kit.offsets import binary_search_last
from vyre.ops.kit.sort_keys import to_sort_key
from vyre.plans import Array
from vyre_spec import BF16, U32, U64, ArgumentError
from vyre_spec.limits import U32_MAX

Binning = tuple[NDArray[Any], tuple[np.uint32, ...]]
"""The bin edges, and the coefficients for `_estimate_bin`."""

_MAX_CACHED_BINS = 1 << 16
_INTEGER_EDGE_LIMIT = 1 << 40
"""Outside the range of every integer type of up to 32 bits."""


def get_binning(
    dtype: np.dtype[Any], extrema: Sequence[Any], bins: Any, value_range: Any
) -> Binning:
    """Return the binning of `dtype` values for the `bins` and `value_range` of `numpy.histogram`.

    `extrema` holds the minimum and the maximum element, if `numpy.histogram` would need them.
    """
    is_cacheable = type(value_range) in (tuple, list) and all(
        type(x) in (int, float) for x in value_range
    )
    if is_cacheable and type(bins) is int and bins <= _MAX_CACHED_BINS:
        return _get_cached_binning(dtype, bins, *value_range)
    return _compute_binning(dtype, extrema, bins, value_range)


@lru_cache(16, typed=True)
def _get_cached_binning(dtype: np.dtype[Any], bins: int, *value_range: float) -> Binning:
    return _compute_binning(dtype, (), bins, value_range)


def _compute_binning(
    dtype: np.dtype[Any], extrema: Sequence[Any], bins: Any, value_range: Any
) -> Binning:
    try:
        edges = np.histogram_bin_edges(
            np.array(extrema, dtype if dtype.kind in "iuf" else float), bins, value_range
        )
    except (TypeError, ValueError) as error:
        fix = "pass increasing bin edges, or a finite range"
        raise ArgumentError(f"invalid bins or range: {error}", fix) from None
    if edges.ndim != 1 or len(edges) < 2 or np.isnan(edges).any():
        raise ArgumentError(
            f"invalid bin edges {edges!r:.60}", "pass two or more edges, without NaN"
        )
    if edges.dtype == DTYPES[BF16]:  # NumPy cannot compare bfloat16 with every dtype
        edges = edges.astype(np.float32)
    low, high = np.nan_to_num(edges[[0, -1]]).tolist()
    with np.errstate(all="ignore"):
        return _convert_edges(edges, dtype), _compute_coefficients(low, high, len(edges))


def _convert_edges(edges: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return edges that bin `dtype` values like `edges`, in a type to which those convert exactly.

    The type is chosen so that the conversion is fast.
    """
    if dtype.itemsize == 8:
        return edges.astype(f"{np.result_type(dtype, edges.dtype).kind}8")
    edges = edges.astype(np.float64)
    if dtype.kind in "biu":
        integer_edges = np.append(np.ceil(edges[:-1]), np.floor(edges[-1]))
        return integer_edges.clip(-_INTEGER_EDGE_LIMIT, _INTEGER_EDGE_LIMIT).astype(np.int64)
    nearest = edges.astype(np.float32)
    rounded_up = np.where(nearest < edges, np.nextafter(nearest, np.inf), nearest)
    rounded_down = np.where(nearest > edges, np.nextafter(nearest, -np.inf), nearest)
    return np.append(rounded_up[:-1], rounded_down[-1])


def _compute_coefficients(low: float, high: float, edge_count: int) -> tuple[np.uint32, ...]:
    """Return the exponent, start and slope that map `low`..`high` linearly to bin indices.

    There are `edge_count - 1` bins. The results are in fixed point, scaled so that the bound of
    larger magnitude takes 30 bits.
    """
    exponent = math.frexp(max(abs(low), abs(high)))[1]
    start, stop = (int(math.ldexp(end, 30 - exponent)) for end in (low, high))
    slope = min(((edge_count - 1) << 32) // max(stop - start, 1), U32_MAX)
    return tuple(np.uint32(word & U32_MAX) for word in (128 + exponent, start, slope))


def count_per_bin(a: Array, edges: Array, coefficients: tuple[Array, ...]) -> Array:
    """Return how many elements of `a` fall in each bin between `edges`.

    `coefficients` come from `_compute_coefficients`, and give a first estimate of each bin.
    """

    @vyre.function
    def get_bin_index(x: Any, table: In, *coefficients: Any) -> u32:
        return _find_bin(to_sort_key(edges.dtype(x)), table, _estimate_bin(f32(x), *coefficients))

    key_type = U64 if edges.element.bits == 64 else U32
    table = mapped(_compute_bin_table_entry, key_type, edges.length * 2, given=(edges,))
    return compute_histogram(get_bin_index, a, edges.length - 1, (table, *coefficients))


@vyre.function
def _estimate_bin(x: f32, exponent: u32, start: u32, slope: u32) -> u32:
    """Estimate the bin of `x` in fixed point, which is cheaper than exact float arithmetic.

    `exponent` is the biased exponent that scales `x` to fixed point, `start` the scaled lowest
    edge, and `slope` the bins per unit times 2^32.
    """
    bits = vyre.bitcast(x, u32)
    magnitude = ((bits << 8) | (1 << 31)) >> (exponent - ((bits >> 23) & 0xFF))
    return u32(vyre.mul_hi(vyre.select((bits >> 31) == 1, -magnitude, magnitude) - start, slope))


@vyre.function
def _compute_bin_table_entry(k: u32, edges: In) -> Any:
    """Return the sort key of `edges[k // 2]` for even `k`, or its bin's width in keys for odd `k`.

    The last edge has width 0.
    """
    start = to_sort_key(edges[k // 2])
    stop = to_sort_key(edges[min(k // 2 + 1, u32(len(edges)) - 1)])
    return vyre.select(k % 2 == 0, start, max(start, stop) - start)


@vyre.function
def _find_bin(key: Any, table: In, estimate: u32) -> u32:
    """Return the bin of the sort key `key`, or `INVALID_INDEX`. `estimate` is tested first.

    `table` has each edge's sort key, followed by the width of its bin.
    """
    bin_count = u32(len(table)) // 2 - 1
    bin_index = estimate
    start, width = vyre.load_run(table, estimate, 2)
    if key - start >= width:
        bin_index = INVALID_INDEX
        if table[0] <= key <= table[2 * bin_count]:
            bin_index = binary_search_last(bin_count, lambda k: table[2 * k] <= key)
    return bin_index
