"""Finite State Entropy (RFC 8878, section 4.1), and Zstandard's backward bitstreams.

A table is its accuracy log, then an entry per state: a symbol, a number of bits and a baseline. A
*count* is as the format encodes it: a symbol's probability plus one, so 0 is a probability of "less
than 1", which takes one state.
"""

from dataclasses import dataclass
from typing import Any

import vyre
from vyre import i32, u32
from vyre.frontend.records import Record
from vyre.ops.compression.bit_reader import extract_bits, floor_log2
from vyre.ops.compression.errors import BLOCK, TABLE
from vyre.ops.compression.stream import StreamDecoder
from vyre.ops.kit.swar import low_bit_mask

MAX_SYMBOLS = 53
"""The largest alphabet. A decoder's tables start with one count per symbol."""


def count_table_iterations(accuracy_log: int) -> int:
    """Return an upper bound on the loop iterations to read and build a table of `accuracy_log`."""
    return (2 << accuracy_log) + 5 * (MAX_SYMBOLS + 2)


@dataclass
class BackwardBitReader(Record):
    """Reads the `bits_left` bits at position `start`, from the last bit to the first."""

    decoder: StreamDecoder
    start: u32
    bits_left: u32

    @vyre.function
    def read_bits(self, bit_count: Any) -> u32:
        self.bits_left -= bit_count
        return self.decoder.load_bits(self.start + self.bits_left) & low_bit_mask(bit_count)

    @vyre.function
    def is_overrun(self) -> bool:
        return i32(self.bits_left) < 0


@vyre.function
def count_backward_bits(decoder: StreamDecoder, start: u32, end: u32) -> u32:
    """Return the number of bits between `start` and `end` that precede the final 1 bit.

    They are bit offsets in the input of `decoder`, which records an error if the last byte has no 1
    bit.
    """
    last_byte = decoder.load_bits(end - 8) & 0xFF
    decoder.require((start < end) & (last_byte != 0), BLOCK)
    return end - 8 - start + floor_log2(last_byte)


@vyre.function
def get_symbol(entry: u32) -> u32:
    return entry & 0xFF


@vyre.function
def get_bit_count(entry: u32) -> u32:
    return (entry >> 8) & 15


@vyre.function
def get_next_state(entry: u32, bits: u32) -> u32:
    return (entry >> 16) + extract_bits(bits, 0, get_bit_count(entry))


@vyre.function
def read_counts(decoder: StreamDecoder, symbol_count: u32, max_accuracy_log: u32) -> u32:
    """Read a table description of `symbol_count` counts from `decoder`; return its accuracy log.

    An accuracy log above `max_accuracy_log` is an error.
    """
    accuracy_log = 5 + decoder.read_bits(4)
    decoder.require(accuracy_log <= max_accuracy_log, TABLE)
    remaining = u32(1) << accuracy_log
    zero_run = u32(0)
    has_repeat_flag = False
    for symbol in range(symbol_count):
        count = u32(1)
        if has_repeat_flag & (zero_run == 0):
            zero_run = decoder.read_bits(2)
            has_repeat_flag = zero_run == 3
        if zero_run:
            zero_run -= 1
        elif remaining:
            # The smallest values are encoded with one bit fewer than the others.
            width = floor_log2(remaining + 1)
            bits = decoder.peek_bits()
            threshold = (u32(2) << width) - 2 - remaining
            count = extract_bits(bits, 0, width)
            if count >= threshold:
                count += extract_bits(bits, width, 1) * ((u32(1) << width) - threshold)
                decoder.position += 1
            decoder.position += width
            remaining -= _count_states(count)
            has_repeat_flag = count == 1
        decoder.tables[decoder.table_offset + symbol] = count
    decoder.align_to_byte()
    decoder.require(remaining == 0, TABLE)
    return accuracy_log


@vyre.function
def _count_states(count: u32) -> u32:
    return count - 1 if count else 1


@vyre.function
def build_table(decoder: StreamDecoder, table: u32, symbol_count: u32, accuracy_log: u32) -> None:
    """Build a decoding table of `2**accuracy_log` states at offset `table` of `decoder.tables`.

    The `symbol_count` counts at `decoder.table_offset` must be valid, and are overwritten.
    """
    tables = decoder.tables
    counts = decoder.table_offset
    entries = table + 1
    table_size = u32(1) << accuracy_log
    tables[table] = accuracy_log
    high_threshold = table_size
    for symbol in range(symbol_count):
        if tables[counts + symbol] == 0:
            high_threshold -= 1
            tables[entries + high_threshold] = symbol
    state = u32(0)
    next_symbol = u32(0)
    remaining = u32(0)
    for _ in range(table_size + symbol_count):
        if remaining == 0:
            if next_symbol == symbol_count:
                break
            count = tables[counts + next_symbol]
            remaining = max(count, 1) - 1
            tables[counts + next_symbol] = _count_states(count)
            next_symbol += 1
        else:
            if state < high_threshold:
                tables[entries + state] = next_symbol - 1
                remaining -= 1
            state = (state + table_size // 2 + table_size // 8 + 3) & (table_size - 1)
    for state in range(table_size):
        symbol = tables[entries + state]
        state_rank = tables[counts + symbol]
        bit_count = accuracy_log - floor_log2(state_rank)
        tables[counts + symbol] = state_rank + 1
        tables[entries + state] = (
            (((state_rank << bit_count) - table_size) << 16) | (bit_count << 8) | symbol
        )
