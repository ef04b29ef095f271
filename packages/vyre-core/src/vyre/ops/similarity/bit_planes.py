"""The match masks of bit-parallel string algorithms, computed from bit planes.

The usual table of 256 masks does not fit in registers. Eight bit planes do: plane k holds bit k of
each byte of the string.
"""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import i32, u32, u64
from vyre.ops.similarity.pairs import StringView

MAX_SHORT_LENGTH = 64
"""The maximum length of a string whose bit planes are single u64 words."""


@vyre.function
def is_short_pair(a: StringView, b: StringView) -> bool:
    return max(a.length, b.length) <= MAX_SHORT_LENGTH


@vyre.function
def build_bit_planes(text: StringView, start: u32) -> list[u32]:
    """Return the eight u32 bit planes of the 32 bytes of `text` from offset `start`."""
    planes = [u32(0) for _ in range(8)]
    for k in range(0, min(max(text.length, start) - start, 32), 4):
        word = sum(text.get_byte(start + k + byte) << (8 * byte) for byte in range(4))
        planes = [
            plane | (_pack_low_bits(word >> bit) << (k % 32)) for bit, plane in enumerate(planes)
        ]
    return planes


@vyre.function
def build_short_bit_planes(text: StringView) -> list[u64]:
    """Return the eight u64 bit planes of `text`, which has at most `MAX_SHORT_LENGTH` bytes."""
    halves = zip(build_bit_planes(text, u32(0)), build_bit_planes(text, u32(32)), strict=True)
    return [u64(low) | (u64(high) << 32) for low, high in halves]


@vyre.function
def _pack_low_bits(word: u32) -> u32:
    """Pack bit 0 of each byte of `word` into four bits. The product collects them at the top."""
    return ((word & 0x01010101) * 0x10204080) >> 28


@vyre.function
def compute_match_mask(byte: u32, planes: Sequence[Any]) -> Any:
    """Return the mask of the offsets of `byte` in `planes`. Bits past the end are unspecified."""
    mismatch_mask = planes[0].dtype(0)
    for bit, plane in enumerate(planes):
        mismatch_mask |= plane ^ plane.dtype(i32(byte << (31 - bit)) >> 31)
    return ~mismatch_mask


@vyre.function
def keep_low_bits(word: Any, bit_count: u32) -> Any:
    """Return `word` with every bit at index `bit_count` or above cleared."""
    return word & ((word.dtype(1) << bit_count) - 1)
