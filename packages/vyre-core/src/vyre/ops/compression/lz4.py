"""The decoder for LZ4 blocks and frames, including skippable and legacy frames."""

from dataclasses import dataclass
from typing import Any

import vyre
from vyre import u32
from vyre.ops.compression.bit_reader import extract_bits
from vyre.ops.compression.errors import BLOCK, DICTIONARY, HEADER, MAGIC, SIZE, TOO_LARGE
from vyre.ops.compression.frames import FrameDecoder, is_skippable_frame
from vyre.ops.compression.stream import BODY, DONE, START
from vyre.ops.kit.swar import WORD_MASK

FORMATS = ("auto", "frame", "block", "sized_block")
_AUTO, _FRAMES, _BLOCK, _SIZED_BLOCK, _LEGACY, _MAYBE_SIZED_BLOCK = range(6)

# Phases.
_NEXT_BLOCK = 2
_END_OF_BLOCK = 3
_LITERALS = BODY
_MATCH = BODY + 1

_FRAME_MAGIC = 0x184D2204
_LEGACY_MAGIC = 0x184C2102

# Bits of the frame descriptor's FLG byte.
_HAS_DICTIONARY = 1
_HAS_CHECKSUM = 4
_HAS_SIZE = 8
_BLOCKS_HAVE_CHECKSUMS = 16
_INDEPENDENT = 32

_MAX_RATIO = 255
_LEGACY_BLOCK_SIZE = 8 << 20
_MAX_LEGACY_COMPRESSED_SIZE = _LEGACY_BLOCK_SIZE + _LEGACY_BLOCK_SIZE // _MAX_RATIO + 16
_MIN_LAST_LITERALS = 5


@dataclass
class Lz4Decoder(FrameDecoder):
    flags: u32 = 0
    block_input_start: u32 = 0
    token: u32 = 0
    length: u32 = 0
    length_continues: u32 = 0
    """Whether the next input byte is an extension byte of `length`."""

    @vyre.function
    def read_header(self) -> None:
        if self.is_in_phase(_END_OF_BLOCK):
            self._finish_block()
        if self.is_in_phase(START):
            self._start_frame_or_block()
        if self.is_in_phase(_NEXT_BLOCK):
            self._start_block()
        self._retry_without_size_prefix()

    @vyre.function
    def _retry_without_size_prefix(self) -> None:
        """Restart the item as a plain block if decoding it with a size prefix failed.

        A size prefix can also be a valid sequence, so only decoding distinguishes the two.
        """
        if (self.error_code != 0) & (self.variant == _MAYBE_SIZED_BLOCK):
            self.error_code = self.position = self.pending_bytes = self.length_continues = 0
            self.output_position = self.output_start
            self.variant = _BLOCK
            self.phase = START
            self.output_limit = (
                self.output_limit if self.is_writing else self.output_start + self.max_output
            )

    @vyre.function
    def _start_frame_or_block(self) -> None:
        magic = self.peek_bits()
        is_frame = (magic == _FRAME_MAGIC) | (magic == _LEGACY_MAGIC) | is_skippable_frame(magic)
        if self.variant == _AUTO:
            may_be_size = (self.input_bits > 32) & (magic // _MAX_RATIO < self.input_bits // 8)
            self.variant = _FRAMES if is_frame else _MAYBE_SIZED_BLOCK if may_be_size else _BLOCK
        if self.variant in (_BLOCK, _SIZED_BLOCK, _MAYBE_SIZED_BLOCK):
            self.frame_start = self.output_position
            self.read_content_size(4 * u32(self.variant == _SIZED_BLOCK))
            if self.variant == _MAYBE_SIZED_BLOCK:
                size_prefix = self.read_bits(32)
                output_limit = self.output_limit if self.is_writing else WORD_MASK
                self.content_size = size_prefix
                self.output_limit = output_limit
            self._enter_lz4_block((self.input_bits - self.position) // 8)
        elif self.start_frame(_NEXT_BLOCK):
            self.require(is_frame, MAGIC)
            self.variant = _LEGACY
            self.flags = _INDEPENDENT
            self.max_block_size = _LEGACY_BLOCK_SIZE
            if magic == _FRAME_MAGIC:
                self._read_frame_descriptor()

    @vyre.function
    def _read_frame_descriptor(self) -> None:
        start = self.position
        self.flags = self.read_bits(16)
        self.variant = _FRAMES
        self.require((self.flags & 0xCFC2) == 0x4040, HEADER)  # the version, and reserved bits
        self.max_block_size = u32(256) << (2 * extract_bits(self.flags, 12, 3))
        self.read_content_size(8 * u32((self.flags & _HAS_SIZE) != 0))
        # As in liblz4, a content size of 0 means unknown, and a dictionary id of 0 means none.
        self.has_content_size = u32(self.content_size != 0)
        if self.flags & _HAS_DICTIONARY:
            self.require(self.read_bits(32) == 0, DICTIONARY)
        self.record_input_checksum(start, self.read_bits(8) << 8, 0xFF00)

    @vyre.function
    def _start_block(self) -> None:
        word = self.peek_bits()
        is_legacy = self.variant == _LEGACY
        if is_legacy and (self.position == self.input_bits or word > _MAX_LEGACY_COMPRESSED_SIZE):
            self.phase = START
        elif not is_legacy and word == 0:
            self.position += 32
            self.finish_frame((self.flags & _HAS_CHECKSUM) != 0)
        else:
            length = word & (WORD_MASK >> 1)
            self.position += 32
            self.require(is_legacy | (length <= self.max_block_size), BLOCK)
            self._enter_lz4_block(length, is_uncompressed=word != length)
            if self.flags & _INDEPENDENT:
                self.history_start = self.block_output_start

    @vyre.function
    def _enter_lz4_block(self, length: u32, is_uncompressed: bool = False) -> None:
        self.enter_block(length, _END_OF_BLOCK)
        self.block_input_start = self.position
        if is_uncompressed:
            self.emit_input(length)
        elif self.try_skip_block(min(length, WORD_MASK // _MAX_RATIO) * _MAX_RATIO):
            self.position = self.block_end
        else:
            self.phase = _LITERALS

    @vyre.function
    def _finish_block(self) -> None:
        if self.variant == _MAYBE_SIZED_BLOCK:
            self.require(self.content_size == self.output_position - self.frame_start, SIZE)
            if self.error_code == 0:
                self.field_start = 0
                self.variant = _SIZED_BLOCK
                self.phase = DONE
                self.require(self.content_size <= self.max_output, TOO_LARGE)
        elif self.variant in (_BLOCK, _SIZED_BLOCK):
            self.field_start = 0
            self.finish_frame(has_checksum=False)
            self.phase = DONE
        else:
            self.require(
                self.output_position - self.block_output_start <= self.max_block_size, BLOCK
            )
            if self.flags & _BLOCKS_HAVE_CHECKSUMS:
                self.record_input_checksum(self.block_input_start, self.read_bits(32))
            self.phase = _NEXT_BLOCK

    @vyre.function
    def _read_length(self, bits: u32, header_bits: int, nibble: u32) -> bool:
        """Consume one step of a length field from `bits`, and return whether it is complete.

        The first step consumes `header_bits` and starts from `nibble`. Each step consumes at most
        one extension byte.
        """
        is_first_byte = self.length_continues == 0
        is_extended = (nibble == 15) | (not is_first_byte)
        byte = (vyre.select(is_first_byte, bits >> header_bits, bits) & 0xFF) * u32(is_extended)
        self.length = min(vyre.select(is_first_byte, nibble, self.length) + byte, WORD_MASK - 0xFFF)
        self.position += header_bits * u32(is_first_byte) + 8 * u32(is_extended)
        self.length_continues = u32(byte == 0xFF)
        self.require(self.position <= self.block_end, BLOCK)
        return byte != 0xFF

    @vyre.function
    def decode_step(self, _: Any) -> None:
        """Decode a whole sequence if it is short, which keeps invocations converged."""
        if self.is_in_phase(_LITERALS):
            bits = self.peek_bits()
            is_first_sequence = self.position == self.block_input_start
            self.token = vyre.select(self.length_continues == 0, bits & 0xFF, self.token)
            if self._read_length(bits, 8, self.token >> 4):
                self.emit_input(self.length)
                self.phase = _MATCH
                if self.position >= self.block_end:
                    has_last_literals = (self.length >= _MIN_LAST_LITERALS) | (
                        is_first_sequence & (self.token % 16 == 0)
                    )
                    self.require((self.position == self.block_end) & has_last_literals, BLOCK)
                    self.phase = _END_OF_BLOCK
        self.copy_pending()
        if self.is_in_phase(_MATCH):
            bits = self.peek_bits()
            self.match_offset = vyre.select(
                self.length_continues == 0, bits & 0xFFFF, self.match_offset
            )
            if self._read_length(bits, 16, self.token % 16):
                self.emit_match(self.match_offset, 4 + self.length)
                self.phase = _LITERALS
        self.copy_pending()
        self._retry_without_size_prefix()
