"""The sequences section of a Zstandard block (RFC 8878, section 3.1.1.3.2).

A sequence is a literals length, an offset and a match length.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import u32
from vyre.frontend.records import Record
from vyre.ops.compression import fse
from vyre.ops.compression.bit_reader import extract_bits
from vyre.ops.compression.errors import BLOCK, TABLE
from vyre.ops.compression.frames import FrameDecoder
from vyre.ops.compression.literals import LiteralsSection

_PREDEFINED_MODE, _RLE_MODE, _FSE_COMPRESSED_MODE, _REPEAT_MODE = range(4)

# These are indexed by symbol type: literals length, offset, match length.
_SYMBOL_COUNTS = (36, 32, 53)
_MAX_ACCURACY_LOGS = (9, 8, 9)
_PREDEFINED_ACCURACY_LOGS = (6, 5, 6)
_PREDEFINED_DISTRIBUTIONS = (
    [4, 3, *[2] * 11, 1, 1, 1, *[2] * 9, 3, 2, *[1] * 5, *[-1] * 4],
    [*[1] * 6, 2, 2, 2, *[1] * 15, *[-1] * 5],
    [1, 4, 3, *[2] * 6, *[1] * 37, *[-1] * 7],
)
# The extra bits of each literals length code, and of each match length code.
_EXTRA_BIT_ROWS = (
    [*[0] * 16, 1, 1, 1, 1, 2, 2, 3, 3, 4, *range(6, 17)],
    [*[0] * 32, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, *range(7, 17)],
)


def _pad_rows(rows: tuple[list[int], ...]) -> NDArray[np.int64]:
    return np.array([row + [0] * (fse.MAX_SYMBOLS - len(row)) for row in rows])


_PREDEFINED_COUNTS = (_pad_rows(_PREDEFINED_DISTRIBUTIONS) + 1).astype(np.uint32)
_EXTRA_BITS = _pad_rows(_EXTRA_BIT_ROWS)
_BASELINES = np.cumsum(1 << _EXTRA_BITS, 1) - (1 << _EXTRA_BITS)
_LENGTH_CODES = ((_BASELINES << 8) | _EXTRA_BITS).astype(np.uint32)
"""The baseline and the extra bit count of each length code. The codes' ranges are contiguous."""

_FSE_TABLES = LiteralsSection.TABLE_WORDS
"""The offset of the three FSE tables in a decoder's tables."""
_FSE_TABLE_WORDS = 1 + (1 << max(_MAX_ACCURACY_LOGS))


@dataclass
class SequencesSection(Record):
    """The state of a block's sequences. Its methods read and write through `decoder`."""

    TABLE_WORDS = 3 * _FSE_TABLE_WORDS
    MAX_HEADER_ITERATIONS = 3 * fse.count_table_iterations(max(_MAX_ACCURACY_LOGS))

    has_tables: u32 = 0
    remaining: u32 = 0
    bits_left: u32 = 0
    """The number of unread bits of the bitstream, which starts at the decoder's `position`."""
    literals_length_state: u32 = 0
    offset_state: u32 = 0
    match_length_state: u32 = 0
    match_length: u32 = 0
    repeat_offset_2: u32 = 0
    repeat_offset_3: u32 = 0
    """The first repeat offset is the decoder's `match_offset`."""

    @vyre.function
    def read_header(self, decoder: FrameDecoder) -> None:
        """Read the section's header, FSE tables and three initial states from `decoder`."""
        self.remaining = decoder.read_bits(8)
        if self.remaining == 255:
            self.remaining = 0x7F00 + decoder.read_bits(16)
        elif self.remaining >= 128:
            self.remaining = ((self.remaining - 128) << 8) + decoder.read_bits(8)
        if self.remaining == 0:
            decoder.require(decoder.position == decoder.block_end, BLOCK)
        else:
            modes = decoder.read_bits(8)
            decoder.require(modes % 4 == 0, BLOCK)
            for k in range(3):
                self._read_table(decoder, k, extract_bits(modes, 6 - 2 * k, 2))
            bitstream_start = decoder.position
            self.has_tables = 1
            decoder.field_start = bitstream_start
            bit_count = fse.count_backward_bits(decoder, decoder.position, decoder.block_end)
            reader = fse.BackwardBitReader(decoder, decoder.position, bit_count)
            states = [
                reader.read_bits(decoder.tables[_get_table_offset(decoder, k)]) for k in range(3)
            ]
            self.literals_length_state, self.offset_state, self.match_length_state = states
            self.bits_left = reader.bits_left

    @vyre.function
    def _read_table(self, decoder: FrameDecoder, symbol_type: u32, mode: u32) -> None:
        symbol_count = u32(_SYMBOL_COUNTS[symbol_type])
        accuracy_log = u32(0)
        if mode == _REPEAT_MODE:
            decoder.require(self.has_tables != 0, TABLE)
        elif mode == _FSE_COMPRESSED_MODE:
            max_accuracy_log = u32(_MAX_ACCURACY_LOGS[symbol_type])
            accuracy_log = fse.read_counts(decoder, symbol_count, max_accuracy_log)
        else:
            rle_symbol = decoder.read_bits(8 * u32(mode == _RLE_MODE))
            decoder.require(rle_symbol < symbol_count, TABLE)
            accuracy_log = 0 if mode == _RLE_MODE else u32(_PREDEFINED_ACCURACY_LOGS[symbol_type])
            for symbol in range(symbol_count):
                count = (
                    1 + u32(symbol == rle_symbol)
                    if mode == _RLE_MODE
                    else _PREDEFINED_COUNTS[symbol_type, symbol]
                )
                decoder.tables[decoder.table_offset + symbol] = count
        if (mode != _REPEAT_MODE) & (decoder.error_code == 0):
            table = _get_table_offset(decoder, symbol_type)
            fse.build_table(decoder, table, symbol_count, accuracy_log)

    @vyre.function
    def read_sequence(self, decoder: FrameDecoder, literals: LiteralsSection) -> None:
        """Decode one sequence to `literals.requested`, `decoder.match_offset`, `match_length`."""
        states = self.literals_length_state, self.offset_state, self.match_length_state
        literals_entry, offset_entry, match_entry = [
            decoder.tables[_get_table_offset(decoder, k) + 1 + states[k]] for k in range(3)
        ]
        literals_code = _LENGTH_CODES[0, fse.get_symbol(literals_entry)]
        match_code = _LENGTH_CODES[1, fse.get_symbol(match_entry)]
        reader = fse.BackwardBitReader(decoder, decoder.position, self.bits_left)
        offset_code = fse.get_symbol(offset_entry) % 32
        offset_value = (u32(1) << offset_code) + reader.read_bits(offset_code)
        extra_bits = reader.read_bits(literals_code % 32 + match_code % 32)
        literals.requested = (literals_code >> 8) + extract_bits(extra_bits, 0, literals_code % 32)
        self.match_length = 3 + (match_code >> 8) + (extra_bits >> (literals_code % 32))
        self._resolve_offset(decoder, offset_value, literals.requested)

        self.remaining -= 1
        if self.remaining:
            state_bits = reader.read_bits(
                fse.get_bit_count(literals_entry)
                + fse.get_bit_count(match_entry)
                + fse.get_bit_count(offset_entry)
            )
            self.offset_state = fse.get_next_state(offset_entry, state_bits)
            self.match_length_state = fse.get_next_state(
                match_entry, state_bits >> fse.get_bit_count(offset_entry)
            )
            self.literals_length_state = fse.get_next_state(
                literals_entry,
                state_bits >> (fse.get_bit_count(offset_entry) + fse.get_bit_count(match_entry)),
            )
        bits_left = reader.bits_left
        field_start = decoder.position + bits_left * u32(not reader.is_overrun())
        self.bits_left = bits_left
        decoder.field_start = field_start
        is_valid = (not reader.is_overrun()) & ((self.remaining != 0) | (reader.bits_left == 0))
        decoder.require(is_valid & (literals.requested <= literals.remaining), BLOCK)

    @vyre.function
    def _resolve_offset(
        self, decoder: FrameDecoder, offset_value: u32, literals_length: u32
    ) -> None:
        """Set `decoder.match_offset` from `offset_value`, and update the repeat offsets.

        The values 1 to 3 select a repeat offset, which moves to the front. The selection shifts by
        one if `literals_length` is 0.
        """
        first = decoder.match_offset
        second = self.repeat_offset_2
        third = self.repeat_offset_3
        repeat_index = offset_value - u32(literals_length != 0)
        decoder.match_offset = vyre.select(
            offset_value > 3, offset_value - 3, (first, second, third, first - 1)[repeat_index]
        )
        self.repeat_offset_2 = vyre.select(repeat_index > 0, first, second)
        self.repeat_offset_3 = vyre.select(repeat_index > 1, second, third)


@vyre.function
def _get_table_offset(decoder: FrameDecoder, symbol_type: u32) -> u32:
    return decoder.table_offset + _FSE_TABLES + symbol_type * _FSE_TABLE_WORDS
