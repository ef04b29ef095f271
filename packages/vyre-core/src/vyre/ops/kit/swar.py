"""SWAR (SIMD within a register): operations on the four byte lanes of a u32. Lane 0 is the lowest.

A predicate returns *flags*: a word in which bit 7 is set in each lane that satisfies it.
"""

from collections.abc import Sequence
from typing import Any

import vyre
from vyre import u32

LANE_LOW_BITS = 0x01010101
LANE_HIGH_BITS = 0x80808080
WORD_MASK = 0xFFFFFFFF
_ASCII_MASK = 0x7F7F7F7F
_NIBBLE_MASK = 0x0F0F0F0F


@vyre.function
def extract_byte(word: u32, lane: int) -> u32:
    return (word >> (8 * lane)) & 0xFF


@vyre.function
def funnel_shift_right(low: u32, high: u32, shift: Any) -> u32:
    """Return the low 32 bits of the pair `high:low` shifted right by `shift`, which is below 32."""
    return (low >> shift) | ((high << 1) << (shift ^ 31))  # type: ignore[no-any-return]


@vyre.function
def low_bit_mask(bit_count: u32) -> u32:
    """Return a mask of the lowest `bit_count` bits, which is all ones for 32 or more."""
    return ~(u32(WORD_MASK) << bit_count)


@vyre.function
def reduce_or(words: Sequence[u32]) -> u32:
    """Return the bitwise OR of all `words`."""
    total = words[0]
    for word in words[1:]:
        total |= word
    return total


@vyre.function
def flag_bytes_in_range(word: u32, bounds: bytes) -> u32:
    """Flag the bytes of `word` from `bounds[0]` to `bounds[-1]` inclusive, which must be ASCII."""
    low_bits = word & _ASCII_MASK
    at_least_first = low_bits + (0x80 - bounds[0]) * LANE_LOW_BITS
    above_last = low_bits + (0x7F - bounds[-1]) * LANE_LOW_BITS
    return at_least_first & ~above_last & ~word & LANE_HIGH_BITS


@vyre.function
def flag_nonzero_bytes(word: u32) -> u32:
    return (((word & _ASCII_MASK) + _ASCII_MASK) | word) & LANE_HIGH_BITS


@vyre.function
def flag_hex_digits(word: u32) -> u32:
    digits = flag_bytes_in_range(word, b"09")
    return digits | flag_bytes_in_range(word | (0x20 * LANE_LOW_BITS), b"af")


@vyre.function
def decode_hex_digits(word: u32) -> u32:
    """Return the value of the hex digit in each lane of `word`. Any byte gives a value below 16."""
    return ((word & _NIBBLE_MASK) + ((word >> 6) & LANE_LOW_BITS) * 9) & _NIBBLE_MASK


@vyre.function
def flags_to_byte_masks(flags: u32) -> u32:
    """Return 0xFF in each lane that is set in `flags`, and 0 in the others."""
    return (flags >> 7) * 0xFF


@vyre.function
def flags_to_bits(flags: Sequence[u32]) -> u32:
    """Pack up to eight words of `flags` into a bitmask with one bit per lane."""
    return sum((((word >> 7) * 0x01020408) >> 24) << (4 * k) for k, word in enumerate(flags))


@vyre.function
def bits_to_flags(bits: u32) -> u32:
    """Expand the lowest four of `bits` into one word of flags."""
    return ((bits & 15) * 0x10204080) & LANE_HIGH_BITS


@vyre.function
def transpose_bit_planes(words: Sequence[u32]) -> Any:
    """Return the eight bit planes of eight `words`: bit i of plane k is bit k of byte i."""
    # Each step swaps one bit of the word index with one bit of the bit index within the word.
    for stride, shift in ((4, 16), (4, 2), (2, 8), (2, 1), (1, 4)):
        low_mask = WORD_MASK // ((1 << shift) + 1)
        high_mask = WORD_MASK - low_mask
        words = [
            ((words[k - stride] >> shift) & low_mask) | (words[k] & high_mask)
            if k & stride
            else (words[k] & low_mask) | ((words[k + stride] << shift) & high_mask)
            for k in range(8)
        ]
    return [words[k % 4 * 2 + k // 4] for k in range(8)]
