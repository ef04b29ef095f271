"""The block decoder for DEFLATE (RFC 1951). It accepts the same Huffman codes as zlib."""

from dataclasses import dataclass

import numpy as np

import vyre
from vyre import u32
from vyre.ops.compression.bit_reader import extract_bits
from vyre.ops.compression.errors import BLOCK, SYMBOL, TABLE
from vyre.ops.compression.huffman import (
    COMPLETE_KRAFT_SUM,
    LoadedCode,
    build_code,
    count_build_iterations,
    count_code_words,
    decode_symbol,
    load_code,
)
from vyre.ops.compression.stream import BODY, StreamDecoder

# Phases.
NEXT_BLOCK = 2
TRAILER = 3

_STORED, _FIXED, _DYNAMIC = range(3)

_END_OF_BLOCK = 256
_MAX_LENGTH_SYMBOL = 285
# The sizes of the literal/length and distance alphabets. Their last two symbols are never valid.
_LITERAL_SYMBOLS = 288
_DISTANCE_SYMBOLS = 32
_CODE_LENGTH_ORDER = np.array(
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15], np.uint32
)
_FIXED_LENGTHS = np.repeat(
    np.array([8, 9, 7, 8, 5], np.uint32), [144, 112, 24, 8, _DISTANCE_SYMBOLS]
)

# Offsets in a decoder's tables, which start with the code length of each symbol.
_LITERAL_CODE = _LITERAL_SYMBOLS + _DISTANCE_SYMBOLS
_DISTANCE_CODE = _LITERAL_CODE + count_code_words(_LITERAL_SYMBOLS)


@dataclass
class DeflateBlockDecoder(StreamDecoder):
    TABLE_WORDS = _DISTANCE_CODE + count_code_words(_DISTANCE_SYMBOLS)
    MAX_HEADER_ITERATIONS = 2 * (_LITERAL_SYMBOLS + 2 * _DISTANCE_SYMBOLS) + sum(
        map(count_build_iterations, (_LITERAL_SYMBOLS, _DISTANCE_SYMBOLS, len(_CODE_LENGTH_ORDER)))
    )

    phase_after_block: u32 = 0

    @vyre.function
    def start_block(self) -> None:
        header = self.read_bits(3)
        block_type = header >> 1
        self.phase_after_block = NEXT_BLOCK + header % 2
        self.require(block_type <= _DYNAMIC, BLOCK)
        if block_type == _STORED:
            self.align_to_byte()
            lengths = self.read_bits(32)
            self.require((lengths >> 16) == (~lengths & 0xFFFF), BLOCK)
            self.emit_input(lengths & 0xFFFF)
            self.phase = self.phase_after_block
        elif not self.error_code:
            literal_count = u32(_LITERAL_SYMBOLS)
            distance_count = u32(_DISTANCE_SYMBOLS)
            if block_type == _FIXED:
                for symbol in range(literal_count + distance_count):
                    self.tables[self.table_offset + symbol] = _FIXED_LENGTHS[symbol]
            else:
                literal_count, distance_count = self._read_code_lengths()
            self.require(self.tables[self.table_offset + _END_OF_BLOCK] != 0, TABLE)
            self._build_huffman_code(_LITERAL_CODE, 0, literal_count)
            self._build_huffman_code(_DISTANCE_CODE, literal_count, distance_count)
            self.phase = BODY

    @vyre.function
    def _build_huffman_code(
        self, code_offset: int, first_length: u32, symbol_count: u32, must_be_complete: bool = False
    ) -> None:
        """Build a code at `code_offset` from `symbol_count` code lengths at `first_length`.

        Unless `must_be_complete`, the code may be empty, or have a single symbol of one bit.
        """
        lengths_offset = self.table_offset + first_length
        tables = self.tables
        kraft_sum, used_count = build_code(
            tables,
            self.table_offset + code_offset,
            symbol_count,
            lambda k: tables[lengths_offset + k],
        )
        is_trivial = (used_count <= 1) & (kraft_sum == used_count * (COMPLETE_KRAFT_SUM // 2))
        self.require(
            (kraft_sum == COMPLETE_KRAFT_SUM) | (is_trivial & (not must_be_complete)), TABLE
        )

    @vyre.function
    def _read_code_lengths(self) -> tuple[u32, u32]:
        """Read the code lengths of a dynamic block, and return the sizes of its two alphabets.

        The lengths have their own Huffman code, which is built in the space of the distance code.
        """
        counts = self.read_bits(14)
        literal_count = 257 + extract_bits(counts, 0, 5)
        distance_count = 1 + extract_bits(counts, 5, 5)
        self.require(
            (literal_count <= _LITERAL_SYMBOLS - 2) & (distance_count <= _DISTANCE_SYMBOLS - 2),
            TABLE,
        )
        for k in range(len(_CODE_LENGTH_ORDER)):
            is_present = k < 4 + (counts >> 10)
            self.tables[self.table_offset + _CODE_LENGTH_ORDER[k]] = self.read_bits(
                3 * u32(is_present)
            )
        self._build_huffman_code(_DISTANCE_CODE, 0, len(_CODE_LENGTH_ORDER), must_be_complete=True)
        code = load_code(self.tables, self.table_offset + _DISTANCE_CODE, 7)
        length = u32(0)
        repeat_count = u32(0)
        for k in range(literal_count + distance_count):
            if repeat_count == 0:
                symbol, bits = self._read_symbol(code)
                extra_bits = u32((0, 2, 3, 7)[max(symbol, 15) - 15])
                repeat_count = u32((1, 3, 3, 11)[max(symbol, 15) - 15]) + extract_bits(
                    bits, 0, extra_bits
                )
                length = symbol if symbol < 16 else length * u32(symbol == 16)
                self.position += extra_bits
                self.require((symbol != 16) | (k > 0), TABLE)
            self.tables[self.table_offset + k] = length
            repeat_count -= 1
        self.require(repeat_count == 0, TABLE)
        return literal_count, distance_count

    @vyre.function
    def _read_symbol(self, code: LoadedCode) -> tuple[u32, u32]:
        """Read one symbol of `code`, and return it with at least 17 of the bits that follow it."""
        bits = self.peek_bits()
        symbol, length = decode_symbol(self.tables, code, vyre.reverse_bits(bits) >> 17)
        self.position += length
        return symbol, bits >> length

    @vyre.function
    def _decode_with_extra_bits(self, symbol: u32, bits: u32, mantissa_bits: int) -> u32:
        """Return the length or distance for `symbol`, consuming its extra bits from `bits`.

        A symbol is like a float with `mantissa_bits` bits, and the extra bits extend its mantissa.
        """
        extra_bits = (max(symbol >> mantissa_bits, 1) - 1) & 15
        self.position += extra_bits
        return ((symbol - (extra_bits << mantissa_bits)) << extra_bits) + extract_bits(
            bits, 0, extra_bits
        )

    @vyre.function
    def load_codes(self) -> list[LoadedCode]:
        return [
            load_code(self.tables, self.table_offset + k) for k in (_LITERAL_CODE, _DISTANCE_CODE)
        ]

    @vyre.function
    def decode_step(self, codes: list[LoadedCode]) -> None:
        if self.is_in_phase(BODY):
            symbol, bits = self._read_symbol(codes[0])
            if symbol < _END_OF_BLOCK:
                self.emit_byte(symbol)
            elif symbol == _END_OF_BLOCK:
                self.phase = self.phase_after_block
            else:
                self.require(symbol <= _MAX_LENGTH_SYMBOL, SYMBOL)
                length = (
                    255
                    if symbol == _MAX_LENGTH_SYMBOL
                    else self._decode_with_extra_bits(symbol - 257, bits, 2)
                )
                symbol, bits = self._read_symbol(codes[1])
                self.require(symbol < _DISTANCE_SYMBOLS - 2, SYMBOL)
                self.emit_match(1 + self._decode_with_extra_bits(symbol, bits, 1), 3 + length)
            self.require_in_bounds()
        self.copy_pending()
