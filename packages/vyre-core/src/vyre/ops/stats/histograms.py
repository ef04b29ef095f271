"""Histograms of byte values and of numbers."""

from typing import Any

import numpy as np

import vyre
from vyre import u32
from vyre.ops import reduce
from vyre.ops.kit.arguments import (
    ArrayLike,
    Data,
    Result,
    Where,
    parse_array,
    parse_bytes,
    parse_flat_array,
    parse_int,
)
from vyre.ops.kit.histogram import compute_histogram
from vyre.ops.stats.binning import count_per_bin, get_binning
from vyre.ops.stats.family import family
from vyre.plans import Array, plan

BYTE_VALUES = 256
_MAX_BINS = 8_000_000
"""Small enough that any adapter can bind the bin table."""


@family.op()
def byte_histogram(data: Data, *, backend: Where = None) -> Result:
    """Return how often each of the 256 byte values occurs in `data`, as u32."""
    return _byte_histogram(parse_bytes("data", data), backend=backend)


def count_byte_values(data: Array) -> Array:
    return compute_histogram(_get_byte_bin, data, BYTE_VALUES)


_byte_histogram = plan(count_byte_values)


@vyre.function
def _get_byte_bin(byte: u32) -> u32:
    return byte


@family.op()
def histogram(
    a: ArrayLike,
    bins: int | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    *,
    backend: Where = None,
) -> Result:
    """Return the bin counts of `a` as u32, like `numpy.histogram`.

    `bins` is the bin edges, or the number of uniform bins that cover `range`, which defaults to the
    minimum and maximum of `a`. The last bin includes its right edge. Elements outside the bins are
    ignored, and so are NaNs, which require a `range`.
    """
    a = parse_flat_array("a", a)
    extrema: list[Any] = []
    bins = np.asarray(parse_array("bins", bins))
    if not bins.ndim:
        bins = parse_int("bins", bins, 1, _MAX_BINS)
        if range is None and a.size:
            extrema = [
                reduction(a, backend=backend).item() for reduction in (reduce.min, reduce.max)
            ]
    return _histogram(a, *get_binning(a.dtype, extrema, bins, range), backend=backend)


_histogram = plan(count_per_bin)
