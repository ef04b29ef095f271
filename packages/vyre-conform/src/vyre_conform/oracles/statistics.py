"""Oracles for `stats`, using NumPy and SciPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre_conform.oracles import Draw, Near, Oracles
from vyre_conform.oracles.arrays import ELEMENT_TYPES, NUMERIC_TYPES
from vyre_conform.reference.values import Values

oracles = Oracles()


def _draw_bytes(draw: Draw) -> tuple[Values]:
    """Return a byte array from `draw` whose alphabet has 1, 7 or 256 values."""
    return (
        draw.generate_text(
            bytes(draw.rng.permutation(256).astype(np.uint8))[: (1, 7, 256)[draw.randrange(3)]]
        ),
    )


@oracles.of("stats.byte_histogram", _draw_bytes)
def _compute_byte_histogram(data: Values) -> Values:
    return np.bincount(data, minlength=256).astype(np.uint32)


def _draw_histogram_arguments(draw: Draw) -> tuple[Any, ...]:
    a = draw.ordinary(draw.type(NUMERIC_TYPES))
    edges = np.sort(np.append(a[:20].astype(np.float64), [0, 1]))
    bins_and_ranges = (7, (-2, 5)), (5000, (0, 5000)), (edges, None)
    return a, *bins_and_ranges[draw.randrange(3 if a.itemsize > 2 else 1)]


@oracles.of("stats.histogram", _draw_histogram_arguments)
def _compute_histogram(a: Values, bins: Any, range_: Any) -> Values:
    values = a if a.dtype.kind in "iuf" else a.astype(np.float64)
    return np.histogram(values, bins, range_)[0].astype(np.uint32)


def _compute_moment(function: Callable[..., Any], a: Values, *ddof: int) -> Near:
    if len(a) <= sum(ddof):
        return Near(np.nan, np.float64)
    values = a.astype(np.float64)
    moment = function(values, ddof=ddof[0]) if ddof else function(values)
    return Near(moment, np.float64, 1e-12 * (moment if ddof else abs(values).mean()))


oracles.of("stats.mean", lambda draw: (draw.ordinary(draw.type(ELEMENT_TYPES)),))(
    partial(_compute_moment, np.mean)
)
for _name, _function in (("variance", np.var), ("std_dev", np.std)):
    oracles.of(
        f"stats.{_name}", lambda draw: (draw.ordinary(draw.type(ELEMENT_TYPES)), draw.randrange(2))
    )(partial(_compute_moment, _function))


@oracles.of("stats.chi_square", _draw_bytes, "scipy")
def _compute_chi_square(data: Values) -> Near:
    from scipy.stats import chisquare

    return Near(
        chisquare(_compute_byte_histogram(data)).statistic if len(data) else 0,
        np.float64,
        ulps=1000,
    )


@oracles.of("stats.entropy", _draw_bytes, "scipy")
def _compute_entropy(data: Values) -> Near:
    from scipy.stats import entropy

    return Near(
        entropy(_compute_byte_histogram(data), base=2) if len(data) else 0, np.float32, 1e-5
    )


@oracles.of(
    "stats.sliding_entropy",
    lambda draw: (draw.generate_text(b"aaaabbc\0\xff"), 1 + draw.randrange(min(draw.size, 300))),
    "scipy",
)
def _compute_sliding_entropy(data: Values, window: int) -> Near:
    from scipy.special import entr

    total = np.zeros(max(len(data) + 1 - window, 0))
    for byte in np.unique(data):
        prefix_counts = np.cumsum(np.insert(data == byte, 0, False))
        total += entr((prefix_counts[window:] - prefix_counts[: len(total)]) / window)
    return Near(total / np.log(2), np.float32, 1e-5)
