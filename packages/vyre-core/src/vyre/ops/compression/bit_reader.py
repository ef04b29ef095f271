"""The bit reader. Bit positions count from the least significant bit of an item's first byte."""

from dataclasses import dataclass
from typing import Any

import vyre
from vyre import u32
from vyre.frontend.records import Record
from vyre.ops.compression.errors import TRUNCATED
from vyre.ops.kit.swar import funnel_shift_right, low_bit_mask

CACHE_SECTOR_BITS = 256
"""The number of bits that a GPU's cache fetches at a time."""


@dataclass
class BitReader(Record):
    """Reads the bit fields of one item, and records the first decode error.

    A decode step may continue after an error, so no value that it reads can be assumed in range.
    """

    work: Any
    """The u32 work buffer: the input of a group of items, followed by their output."""
    input_start: u32
    """The byte offset of the item in `work`."""
    input_bits: u32
    position: u32 = 0
    field_start: u32 = 0
    """The bit position of the most recent field. An error is reported at that position."""
    error_code: u32 = 0
    error_position: u32 = 0
    prefetch_sink: u32 = 0
    """Accumulates prefetched words, only so that dead code elimination keeps their loads."""

    @vyre.function
    def load_bits(self, position: u32) -> u32:
        """Return the 32 bits at `position`.

        Bits past the end belong to another item, so the caller must not act on them.
        """
        bit = min(position, self.input_bits) + self.input_start % 4 * 8
        word = self.input_start // 4 + bit // 32
        shift = bit % 32
        return funnel_shift_right(self.work[word], self.work[word + 1], shift)

    @vyre.function
    def peek_bits(self) -> u32:
        """Return the next 32 bits without consuming them, zero-filled past the end of the item."""
        self.field_start = self.position
        return self.load_bits(self.position) & low_bit_mask(
            max(self.input_bits, self.position) - self.position
        )

    @vyre.function
    def read_bits(self, bit_count: Any) -> u32:
        self.field_start = self.position
        self.position += bit_count
        return self.load_bits(self.field_start) & low_bit_mask(bit_count)

    @vyre.function
    def prefetch_positions(self, *positions: u32) -> None:
        """Load the input at the bit `positions` into the cache.

        Invocations run in lockstep, so otherwise the cache miss of each would stall all of them in
        turn.
        """
        word_indices = [
            (self.input_start + min(bit, self.input_bits) // 8) // 4 for bit in positions
        ]
        self.prefetch_sink += sum([self.work[index] for index in word_indices])

    @vyre.function
    def align_to_byte(self) -> None:
        self.position = (self.position + 7) & ~u32(7)

    @vyre.function
    def get_position_after(self, byte_count: u32) -> u32:
        """Return the bit position `byte_count` bytes ahead, clamped to just past the end."""
        return (
            min(
                self.position // 8 + min(byte_count, self.input_bits // 8 + 1),
                self.input_bits // 8 + 1,
            )
            * 8
        )

    @vyre.function
    def require(self, condition: bool, error_code: Any) -> None:
        """Record `error_code` if `condition` is false and no error is recorded yet.

        An error past the end of the item is later reported as `TRUNCATED`.
        """
        if (not condition) & (self.error_code == 0):
            self.error_code = error_code
            self.error_position = vyre.select(
                self.position > self.input_bits, self.position, self.field_start
            )

    @vyre.function
    def require_in_bounds(self) -> None:
        self.require(self.position <= self.input_bits, TRUNCATED)


@vyre.function
def extract_bits(word: u32, first_bit: Any, bit_count: Any) -> u32:
    """Return `bit_count` bits of `word` starting at `first_bit`. Both must be below 32."""
    return u32((word >> (first_bit % 32)) & ((u32(1) << (bit_count % 32)) - 1))


@vyre.function
def floor_log2(word: u32) -> u32:
    return u32(31 - vyre.clz(word))
