"""Word arithmetic that hashes and ciphers share, for both u32 and u64."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import u32, u64
from vyre_spec import U32

Words = Any
"""A tuple of integer values in a kernel."""


@vyre.function
def rotl(x: Any, count: Any) -> Any:
    return (x << count) | (x >> (x.dtype.type.bits - count))


@vyre.function
def rotr(x: Any, count: int) -> Any:
    return (x >> count) | (x << (x.dtype.type.bits - count))


@vyre.function
def select_bits(mask: Any, if_set: Any, if_clear: Any) -> Any:
    """Return the bits of `if_set` where `mask` has ones, and those of `if_clear` elsewhere."""
    return if_clear ^ (mask & (if_set ^ if_clear))


@vyre.function
def majority(x: Any, y: Any, z: Any) -> Any:
    """Return the bits that are set in at least two of `x`, `y` and `z`."""
    return (x & y) | (z & (x | y))


@vyre.function
def swap_bytes(x: u32) -> u32:
    """Return `x` with its bytes in reverse order."""
    return u32((rotl(x, 8) & 0x00FF00FF) | (rotr(x, 8) & 0xFF00FF00))


@vyre.function
def widen_words(words: Words, word_type: Any = u64) -> Words:
    """Return the u32 `words` as little-endian words of `word_type`, which is u32 or u64."""
    if word_type.type is U32:
        return words
    return [u64(words[k]) | (u64(words[k + 1]) << 32) for k in range(0, len(words), 2)]


@vyre.function
def narrow_words(words: Words) -> Words:
    """Return the u32 or u64 `words` as u32 words, with the low half first."""
    return [u32(x >> shift) for x in words for shift in range(0, x.dtype.type.bits, 32)]


@vyre.function
def add_words(left: Words, right: Words) -> Words:
    return [x + y for x, y in zip(left, right, strict=True)]


@vyre.function
def xor_words(left: Words, right: Words) -> Words:
    return [x ^ y for x, y in zip(left, right, strict=True)]


@vyre.function
def apply_double_round(v: Words, quarter_round: Callable[..., Any]) -> Words:
    """Return the 4x4 state `v` after one double round of ChaCha or BLAKE.

    `quarter_round(k, a, b, c, d)` mixes each column and then each diagonal, for `k` from 0 to 7.
    """
    columns = [quarter_round(k, v[k], v[4 + k], v[8 + k], v[12 + k]) for k in range(4)]
    diagonals = [
        quarter_round(4 + k, *[columns[(k + row) % 4][row] for row in range(4)]) for k in range(4)
    ]
    return [diagonals[(k - row) % 4][row] for row in range(4) for k in range(4)]


def make_constant_table(values: Iterable[Any], bits: int = 32) -> NDArray[Any]:
    """Return `values` as an array of unsigned integers of `bits` bits, for kernels to capture.

    The array is read-only, so a launch does not have to check it for modifications.
    """
    array = np.array(list(values), f"u{bits // 8}")
    array.flags.writeable = False
    return array
