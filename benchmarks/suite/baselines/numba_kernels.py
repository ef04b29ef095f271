"""Baselines written as serial loops for Numba."""

import numba
import numpy as np


def prefix_brace(text):
    """Return the brace depth, the nesting depth and the line number before each byte of `text`."""
    return fill_depths(text, *allocate_depths(len(text)))


def allocate_depths(length):
    """Return three result arrays of at least `length` u32 elements.

    They start at different offsets, so that they use different cache sets.
    """
    return [np.empty(length + 100 * k + (k == 2), np.uint32)[100 * k :] for k in range(3)]


@numba.njit
def fill_depths(text, braces, nested, lines):
    lines[0] = brace = depth = line = 0
    for index, byte in enumerate(text):
        braces[index] = brace
        nested[index] = depth
        line += byte == 10
        lines[index + 1] = line
        brace = max(brace + (byte == 123) - (byte == 125), 0)
        depth = max(depth + (byte == 123 or byte == 40) - (byte == 125 or byte == 41), 0)
    return braces, nested, lines
