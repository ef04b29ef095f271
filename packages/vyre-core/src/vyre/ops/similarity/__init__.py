"""Distances, similarity scores and fingerprints of byte strings. Text is compared bytewise.

`Strings` is `Data` or a `Batch`. Two strings give a scalar, two batches of equal length one result
per pair, and a string and a batch one result per item.

Strings may have any length. `levenshtein`, `damerau_levenshtein`, `jaro` and `jaro_winkler` take
time proportional to the product of a pair's lengths, and memory proportional to their sum. Those
four synchronize with the device, to check whether any string exceeds 64 bytes. They split a batch
only between pairs: each string must fit in one binding, and the shorter of a pair in three quarters
of one.
"""

from vyre.ops.similarity.edit_distance import damerau_levenshtein, levenshtein
from vyre.ops.similarity.family import family
from vyre.ops.similarity.hamming_distance import hamming
from vyre.ops.similarity.jaro_similarity import jaro, jaro_winkler
from vyre.ops.similarity.n_grams import NgramCounts, ngram_histogram, ngrams
from vyre.ops.similarity.simhash import simhash64

__all__ = [
    "NgramCounts",
    "damerau_levenshtein",
    "family",
    "hamming",
    "jaro",
    "jaro_winkler",
    "levenshtein",
    "ngram_histogram",
    "ngrams",
    "simhash64",
]
