"""Histograms, moments and entropy. Arrays are flattened."""

from vyre.ops.stats.family import family
from vyre.ops.stats.histograms import byte_histogram, histogram
from vyre.ops.stats.moments import mean, std_dev, variance
from vyre.ops.stats.randomness import MAX_WINDOW_SIZE, chi_square, entropy, sliding_entropy

__all__ = [
    "MAX_WINDOW_SIZE",
    "byte_histogram",
    "chi_square",
    "entropy",
    "family",
    "histogram",
    "mean",
    "sliding_entropy",
    "std_dev",
    "variance",
]
