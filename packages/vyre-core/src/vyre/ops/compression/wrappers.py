"""The containers of DEFLATE blocks: raw, zlib (RFC 1950) and gzip (RFC 1952)."""

from dataclasses import dataclass

import vyre
from vyre import u32
from vyre.ops.compression.bit_reader import extract_bits
from vyre.ops.compression.deflate import NEXT_BLOCK, TRAILER, DeflateBlockDecoder
from vyre.ops.compression.errors import DICTIONARY, HEADER, MAGIC, SIZE, TRAILING
from vyre.ops.compression.stream import DONE, START
from vyre.ops.primitive.bitwise import byte_swap

RAW, ZLIB, GZIP = range(3)

# Phases.
_NAME_AND_COMMENT = 4
_PADDING = 5

# Bits of the gzip header's FLG byte.
_HAS_CHECKSUM = 2
_HAS_EXTRA = 4
_HAS_NAME = 8
_HAS_COMMENT = 16
_RESERVED = 0xE0

_DEFLATE_METHOD = 8
_MAX_SCAN_ITERATIONS = 128
"""The maximum bytes of a name or comment, or words of padding, that one call consumes."""


@dataclass
class DeflateDecoder(DeflateBlockDecoder):
    MAX_HEADER_ITERATIONS = DeflateBlockDecoder.MAX_HEADER_ITERATIONS + 2 * (
        _MAX_SCAN_ITERATIONS + 1
    )

    member_start: u32 = 0
    """The bit position of the current gzip member's header."""
    flags: u32 = 0

    @vyre.function
    def read_header(self) -> None:
        if self.is_in_phase(TRAILER):
            self._read_trailer()
        if self.is_in_phase(_PADDING):
            self._skip_padding()
        if self.is_in_phase(START):
            self.phase = NEXT_BLOCK
            self.history_start = self.output_position
            if self.variant == ZLIB:
                self._start_zlib()
            elif self.variant == GZIP:
                self._start_member()
        if self.is_in_phase(_NAME_AND_COMMENT):
            self._finish_member_header()
        if self.is_in_phase(NEXT_BLOCK):
            self.start_block()

    @vyre.function
    def _start_zlib(self) -> None:
        header = byte_swap(self.read_bits(16)) >> 16
        method = extract_bits(header, 8, 4)
        window = header >> 12
        self.require((header % 31 == 0) & (method == _DEFLATE_METHOD) & (window <= 7), HEADER)
        self.require((header & 32) == 0, DICTIONARY)

    @vyre.function
    def _start_member(self) -> None:
        self.member_start = self.position
        self.phase = _NAME_AND_COMMENT
        if self.input_bits == 0:
            self.phase = DONE
        else:
            self.require(self.read_bits(16) == 0x8B1F, MAGIC)
            header = self.read_bits(16)
            self.flags = header >> 8
            self.require(
                ((header & 0xFF) == _DEFLATE_METHOD) & ((self.flags & _RESERVED) == 0), HEADER
            )
            self.position += 6 * 8  # MTIME, XFL and OS
            if self.flags & _HAS_EXTRA:
                self.position = self.get_position_after(self.read_bits(16))

    @vyre.function
    def _finish_member_header(self) -> None:
        for _ in range(_MAX_SCAN_ITERATIONS):
            string_flags = self.flags & (_HAS_NAME | _HAS_COMMENT)
            if not string_flags:
                break
            if self.read_bits(8) == 0:
                self.flags ^= string_flags & ~(string_flags - 1)
        if not (self.flags & (_HAS_NAME | _HAS_COMMENT)):
            self.phase = NEXT_BLOCK
            if self.flags & _HAS_CHECKSUM:
                self.record_input_checksum(self.member_start, self.read_bits(16), 0xFFFF)

    @vyre.function
    def _read_trailer(self) -> None:
        self.align_to_byte()
        if self.variant != RAW:
            checksum = self.read_bits(32)
            self.record_output_checksum(
                self.history_start, byte_swap(checksum) if self.variant == ZLIB else checksum
            )
        if self.variant == GZIP:
            self.require(self.read_bits(32) == self.output_position - self.history_start, SIZE)
            self.require_in_bounds()
            self.phase = _PADDING
        else:
            self.field_start = self.position
            self.phase = DONE
            self.require(self.position == self.input_bits, TRAILING)

    @vyre.function
    def _skip_padding(self) -> None:
        """Skip some of the zero bytes that may follow a gzip member."""
        for _ in range(_MAX_SCAN_ITERATIONS):
            word = self.peek_bits()
            self.position = min(self.position + vyre.ctz(word) // 8 * 8, self.input_bits)
            if word or self.position == self.input_bits:
                self.phase = START if word else DONE
                break
