"""The literals section of a Zstandard block (RFC 8878, sections 3.1.1.3.1 and 4.2).

Literals are decoded on demand as the sequences consume them, so they need no buffer.
"""

from dataclasses import dataclass

import vyre
from vyre import u32
from vyre.frontend.records import Record
from vyre.ops.compression import fse
from vyre.ops.compression.bit_reader import extract_bits, floor_log2
from vyre.ops.compression.errors import BLOCK, TABLE
from vyre.ops.compression.frames import FrameDecoder
from vyre.ops.compression.huffman import (
    MAX_CODE_LENGTH,
    LoadedCode,
    build_code,
    count_build_iterations,
    count_code_words,
    decode_symbol,
    load_code,
)

_RAW, _RLE, _COMPRESSED, _TREELESS = range(4)
_MAX_HUFFMAN_BITS = 11
_WEIGHT_ACCURACY_LOG = 6
_LITERALS_PER_STEP = 4

# Offsets in a decoder's tables.
_WEIGHTS = fse.MAX_SYMBOLS
_WEIGHT_TABLE = _WEIGHTS + 257
_HUFFMAN_CODE = _WEIGHT_TABLE + 1 + (1 << _WEIGHT_ACCURACY_LOG)


@dataclass
class LiteralsSection(Record):
    """The state of a block's literals. Its methods read and write through `decoder`."""

    TABLE_WORDS = _HUFFMAN_CODE + count_code_words(256)
    MAX_HEADER_ITERATIONS = (
        fse.count_table_iterations(_WEIGHT_ACCURACY_LOG) + 3 * 257 + count_build_iterations(256)
    )
    MAX_STEP_ITERATIONS = _LITERALS_PER_STEP + 1

    has_code: u32 = 0
    block_type: u32 = 0
    remaining: u32 = 0
    """The number of literals that no sequence has requested yet."""
    requested: u32 = 0
    """The number of literals that the current sequence has requested, and that are not emitted."""
    stream_start: u32 = 0
    """The bit position of the raw literals, or of the current Huffman-coded stream."""
    stream_bits: u32 = 0
    stream_end: u32 = 0
    jump_position: u32 = 0
    """The bit position of the next stream's size in the jump table."""
    stream_count: u32 = 0
    section_end: u32 = 0
    literals_per_stream: u32 = 0
    left_in_stream: u32 = 0

    @vyre.function
    def read_header(self, decoder: FrameDecoder) -> None:
        """Parse the section's header and Huffman tree, and advance `decoder` past the section."""
        header = decoder.peek_bits()
        block_type = header % 4
        size_format = extract_bits(header, 2, 2)
        self.block_type = block_type
        if self.block_type < _COMPRESSED:
            decoder.position += u32((3, 4, 3, 4)[size_format])
            self.remaining = decoder.read_bits(u32((5, 12, 5, 20)[size_format]))
            self.stream_start = decoder.position
            decoder.position = decoder.get_position_after(
                self.remaining if self.block_type == _RAW else 1
            )
        else:
            decoder.position += 4
            size_bits = u32((10, 10, 14, 18)[size_format])
            self.remaining = decoder.read_bits(size_bits)
            self.section_end = decoder.get_position_after(decoder.read_bits(size_bits))
            decoder.require(self.section_end <= decoder.block_end, BLOCK)
            if self.block_type == _COMPRESSED:
                _read_huffman_tree(decoder)
                self.has_code = 1
            decoder.require(self.has_code != 0, TABLE)
            self._locate_streams(decoder, size_format != 0)
        decoder.require(self.remaining <= decoder.max_block_size, BLOCK)

    @vyre.function
    def _locate_streams(self, decoder: FrameDecoder, has_four_streams: bool) -> None:
        stream_count = 4 if has_four_streams else 1
        jump_table = decoder.position
        self.stream_count = stream_count
        self.jump_position = jump_table
        self.left_in_stream = 0
        self.literals_per_stream = (self.remaining + self.stream_count - 1) // self.stream_count
        self.stream_end = decoder.position + 48 * u32(has_four_streams)
        decoder.require(self.remaining >= (6 if has_four_streams else 1), BLOCK)
        if has_four_streams and self.remaining == 3 * self.literals_per_stream:
            # The fourth stream is empty and will never be opened, so validate it here.
            last_start = self.stream_end + 8 * sum([decoder.read_bits(16) for _ in range(3)])
            decoder.require(
                (last_start + 8 == self.section_end) & (decoder.load_bits(last_start) % 256 == 1),
                BLOCK,
            )
        decoder.position = self.section_end

    @vyre.function
    def emit_requested(self, decoder: FrameDecoder, code: LoadedCode) -> None:
        """Emit some of the `requested` literals to the output of `decoder`.

        `code` is the loaded Huffman code. The measuring pass only counts the literals.
        """
        if (self.block_type == _RAW) | (decoder.is_writing == 0):
            decoder.schedule_copy(decoder.input_start + self.stream_start // 8, self.requested)
            self.stream_start += 8 * self.requested
            self.requested = 0
        for _ in range(min(self.requested, _LITERALS_PER_STEP)):
            self.requested -= 1
            decoder.emit_byte(self._decode_literal(decoder, code))

    @vyre.function
    def _decode_literal(self, decoder: FrameDecoder, code: LoadedCode) -> u32:
        if self.block_type == _RLE:
            return decoder.load_bits(self.stream_start) & 0xFF
        if self.left_in_stream == 0:
            self._open_stream(decoder)
        position = self.stream_start + self.stream_bits - MAX_CODE_LENGTH
        bits = extract_bits(~decoder.load_bits(position), 0, MAX_CODE_LENGTH)
        symbol, length = decode_symbol(decoder.tables, code, bits)
        self.stream_bits -= length
        self.left_in_stream -= 1
        decoder.require((self.left_in_stream != 0) | (self.stream_bits == 0), BLOCK)
        return (255 - symbol) & 0xFF

    @vyre.function
    def _open_stream(self, decoder: FrameDecoder) -> None:
        self.stream_count -= 1
        self.stream_start = self.stream_end
        self.stream_end += 8 * (decoder.load_bits(self.jump_position) & 0xFFFF)
        if self.stream_count == 0:
            self.stream_end = self.section_end
        decoder.require(self.stream_end <= self.section_end, BLOCK)
        self.stream_bits = fse.count_backward_bits(decoder, self.stream_start, self.stream_end)
        next_jump_position = self.jump_position + 16
        literal_count = min(self.literals_per_stream, self.remaining + self.requested + 1)
        self.jump_position = next_jump_position
        self.left_in_stream = literal_count


@vyre.function
def load_literals_code(decoder: FrameDecoder) -> LoadedCode:
    return load_code(decoder.tables, decoder.table_offset + _HUFFMAN_CODE, _MAX_HUFFMAN_BITS)


@vyre.function
def _read_huffman_tree(decoder: FrameDecoder) -> None:
    """Read a Huffman tree description, and build its code in the tables of `decoder`."""
    tables = decoder.tables
    weights = decoder.table_offset + _WEIGHTS
    header = decoder.read_bits(8)
    if header < 128:
        weight_count = _read_fse_weights(decoder, decoder.get_position_after(header))
    else:
        weight_count = header - 127
        for k in range(weight_count):
            tables[weights + k] = decoder.load_bits(decoder.position + 4 * (u32(k) ^ 1)) & 15
        decoder.position = decoder.get_position_after((weight_count + 1) // 2)
    total = u32(0)
    has_weight_one = False
    for k in range(weight_count):
        total += (u32(1) << tables[weights + k]) >> 1
        has_weight_one |= tables[weights + k] == 1
    # The last weight is implicit: it makes the total a power of two.
    max_bits = floor_log2(total) + 1
    remainder = (u32(1) << max_bits) - total
    tables[weights + weight_count] = floor_log2(remainder) + 1
    decoder.require(
        has_weight_one & (max_bits <= _MAX_HUFFMAN_BITS) & (vyre.popcount(remainder) == 1), TABLE
    )

    def get_length(symbol: u32) -> u32:
        """Return the code length of the complement of `symbol`.

        Zstandard's code is canonical once both its bits and its symbols are complemented.
        """
        weight = tables[weights + 255 - symbol] if 255 - symbol <= weight_count else 0
        return max_bits + 1 - weight if weight else 0

    if not decoder.error_code:
        build_code(tables, decoder.table_offset + _HUFFMAN_CODE, 256, get_length)


@vyre.function
def _read_fse_weights(decoder: FrameDecoder, end: u32) -> u32:
    """Read the FSE-compressed Huffman weights of `decoder` up to bit `end`. Return their number.

    Two interleaved states alternate until one needs more bits than remain.
    """
    table = decoder.table_offset + _WEIGHT_TABLE
    weights = decoder.table_offset + _WEIGHTS
    accuracy_log = fse.read_counts(decoder, _MAX_HUFFMAN_BITS + 1, _WEIGHT_ACCURACY_LOG)
    reader = fse.BackwardBitReader(
        decoder, decoder.position, fse.count_backward_bits(decoder, decoder.position, end)
    )
    weight_count = u32(0)
    state, other_state = [reader.read_bits(accuracy_log) for _ in range(2)]
    decoder.require(not reader.is_overrun(), TABLE)
    if not decoder.error_code:
        fse.build_table(decoder, table, _MAX_HUFFMAN_BITS + 1, accuracy_log)
        for _ in range(256):
            entry = decoder.tables[table + 1 + state]
            decoder.tables[weights + weight_count] = fse.get_symbol(entry)
            weight_count += 1
            if reader.is_overrun():
                break
            state = other_state
            other_state = fse.get_next_state(entry, reader.read_bits(fse.get_bit_count(entry)))
    decoder.require(weight_count < 256, TABLE)
    decoder.position = end
    return weight_count
