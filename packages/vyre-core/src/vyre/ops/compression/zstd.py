"""The decoder for Zstandard frames and blocks (RFC 8878)."""

from dataclasses import dataclass, field

import vyre
from vyre import u32
from vyre.frontend.records import Record
from vyre.ops.compression.bit_reader import CACHE_SECTOR_BITS, extract_bits
from vyre.ops.compression.errors import BLOCK, DICTIONARY, DISTANCE, HEADER, MAGIC, TOO_LARGE
from vyre.ops.compression.frames import FrameDecoder
from vyre.ops.compression.huffman import LoadedCode
from vyre.ops.compression.literals import LiteralsSection, load_literals_code
from vyre.ops.compression.sequences import SequencesSection
from vyre.ops.compression.stream import BODY, START

# Phases.
_NEXT_BLOCK = 2
_END_OF_BLOCK = 3
_SEQUENCE, _LITERALS, _MATCH = range(BODY, BODY + 3)

_RAW_BLOCK, _RLE_BLOCK, _COMPRESSED_BLOCK = range(3)

# Bits of the frame header descriptor.
_HAS_CHECKSUM = 4
_RESERVED = 8
_SINGLE_SEGMENT = 32

_MAGIC = 0xFD2FB528
_MAX_BLOCK_SIZE = 128 << 10
_DEFAULT_MAX_WINDOW_SIZE = 128 << 20
"""The largest window that the reference decoder accepts by default."""


@dataclass
class HeaderFields(Record):
    """The fields of the current frame header and block header that later phases need."""

    descriptor: u32 = 0
    window_size: u32 = 0
    is_last_block: u32 = 0


@dataclass
class ZstdDecoder(FrameDecoder):
    """Decodes frames and blocks, and delegates the two sections of a compressed block."""

    TABLE_WORDS = LiteralsSection.TABLE_WORDS + SequencesSection.TABLE_WORDS
    MAX_HEADER_ITERATIONS = (
        LiteralsSection.MAX_HEADER_ITERATIONS + SequencesSection.MAX_HEADER_ITERATIONS
    )
    MAX_STEP_ITERATIONS = LiteralsSection.MAX_STEP_ITERATIONS

    # `state.load_decoder` constructs these components.
    literals: LiteralsSection = field(init=False)
    sequences: SequencesSection = field(init=False)
    header: HeaderFields = field(init=False)

    @vyre.function
    def read_header(self) -> None:
        if self.is_in_phase(_END_OF_BLOCK):
            block_size = self.output_position - self.block_output_start
            self.require(block_size <= self.max_block_size, BLOCK)
            self.position = self.block_end
            self.phase = _NEXT_BLOCK
            if self.header.is_last_block:
                self.finish_frame((self.header.descriptor & _HAS_CHECKSUM) != 0)
        if self.is_in_phase(START):
            magic = self.peek_bits()
            if self.start_frame(_NEXT_BLOCK):
                self.require(magic == _MAGIC, MAGIC)
                self._read_frame_header()
        if self.is_in_phase(_NEXT_BLOCK):
            self._start_block()

    @vyre.function
    def _read_frame_header(self) -> None:
        self.header.descriptor = self.read_bits(8)
        self.require((self.header.descriptor & _RESERVED) == 0, HEADER)
        is_single_segment = (self.header.descriptor & _SINGLE_SEGMENT) != 0
        if not is_single_segment:
            window_descriptor = self.read_bits(8)
            self.header.window_size = (8 + window_descriptor % 8) << (7 + window_descriptor // 8)
            max_window_size = max(self.max_output, _DEFAULT_MAX_WINDOW_SIZE)
            self.require(
                (window_descriptor // 8 <= 21) & (self.header.window_size <= max_window_size),
                TOO_LARGE,
            )
        dictionary_id = self.read_bits(u32((0, 8, 16, 32)[self.header.descriptor % 4]))
        self.require(dictionary_id == 0, DICTIONARY)
        self.read_content_size((u32(is_single_segment), 2, 4, 8)[self.header.descriptor >> 6])
        if is_single_segment:
            self.header.window_size = self.content_size
        self.max_block_size = min(self.header.window_size, _MAX_BLOCK_SIZE)
        self.match_offset = 1
        self.sequences.repeat_offset_2 = 4
        self.sequences.repeat_offset_3 = 8
        self.literals.has_code = 0
        self.sequences.has_tables = 0

    @vyre.function
    def _start_block(self) -> None:
        block_header = self.read_bits(24)
        block_type = extract_bits(block_header, 1, 2)
        block_size = block_header >> 3
        self.header.is_last_block = block_header % 2
        self.require((block_type <= _COMPRESSED_BLOCK) & (block_size <= self.max_block_size), BLOCK)
        self.enter_block(1 if block_type == _RLE_BLOCK else block_size, _END_OF_BLOCK)
        if block_type == _RAW_BLOCK:
            self.emit_input(block_size)
        elif block_type == _RLE_BLOCK:
            if block_size:
                self.emit_byte(self.read_bits(8))
                self.emit_match(1, block_size - 1)
        elif not self.try_skip_block(self.max_block_size):
            self.literals.read_header(self)
            self.sequences.read_header(self)
            self.phase = _SEQUENCE

    @vyre.function
    def load_codes(self) -> LoadedCode:
        return load_literals_code(self)

    @vyre.function
    def prefetch_input(self) -> None:
        positions = (
            self.position + self.sequences.bits_left,
            self.literals.stream_start + self.literals.stream_bits,
        )
        self.prefetch_positions(
            *[position - k * CACHE_SECTOR_BITS for position in positions for k in (1, 2)]
        )

    @vyre.function
    def decode_step(self, codes: LoadedCode) -> None:
        if self.is_in_phase(_SEQUENCE):
            self.literals.requested = self.literals.remaining
            self.sequences.match_length = 0
            self.phase = _LITERALS
            if self.sequences.remaining:
                self.sequences.read_sequence(self, self.literals)
            self.literals.remaining -= self.literals.requested
        if self.is_in_phase(_LITERALS):
            self.literals.emit_requested(self, codes)
            if self.literals.requested == 0:
                self.phase = _MATCH if self.sequences.match_length else _END_OF_BLOCK
        if self.is_in_phase(_MATCH):
            self.require(self.match_offset <= self.header.window_size, DISTANCE)
            self.emit_match(self.match_offset, self.sequences.match_length)
            self.phase = _SEQUENCE
        self.copy_pending()
