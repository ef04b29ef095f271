"""Workgroup collectives. Every array in this module has one row per workgroup."""

from collections.abc import Callable

import numpy as np

from vyre_conform.reference.values import Values

Combine = Callable[[Values, Values], Values]


def _inclusive_scan(rows: Values, combine: Combine) -> Values:
    """Return the inclusive Hillis-Steele scan of `rows` under `combine`.

    The stride doubles in each round. The language specifies this tree for float sums.
    """
    rows = rows.copy()
    stride = 1
    while stride < rows.shape[1]:
        combined = combine(rows[:, :-stride].ravel(), rows[:, stride:].ravel())
        rows[:, stride:] = combined.reshape(len(rows), -1)
        stride *= 2
    return rows


def reduce_rows(rows: Values, combine: Combine) -> Values:
    return np.repeat(_inclusive_scan(rows, combine)[:, -1:], rows.shape[1], axis=1)


def exclusive_scan(rows: Values, combine: Combine, identity: Values) -> Values:
    shifted = np.roll(_inclusive_scan(rows, combine), 1, axis=1)
    shifted[:, 0] = identity
    return shifted


def broadcast_rows(rows: Values, sources: Values) -> Values:
    """Return the elements of `rows` at the indices `sources`, or zero if out of bounds."""
    in_bounds = sources < rows.shape[1]
    selected = np.take_along_axis(rows, np.where(in_bounds, sources, 0), axis=1)
    return np.where(in_bounds, selected, np.zeros_like(rows))


def rank_keys(keys: Values, bits: int) -> Values:
    """Count the preceding `keys` in each row whose low `bits` bits equal those of each key."""
    ranks = np.zeros_like(keys)
    digits = keys % (1 << bits)
    for digit in np.unique(digits):
        matches = digits == digit
        ranks[matches] = np.cumsum(matches, axis=1)[matches] - 1
    return ranks
