"""The frame logic that the LZ4 and Zstandard decoders share."""

from dataclasses import dataclass

import vyre
from vyre import u32
from vyre.ops.compression.errors import SIZE, TRUNCATED
from vyre.ops.compression.stream import DONE, START, StreamDecoder
from vyre.ops.kit.swar import WORD_MASK, low_bit_mask


@vyre.function
def is_skippable_frame(magic: u32) -> bool:
    return (magic >> 4) == 0x184D2A5


@dataclass
class FrameDecoder(StreamDecoder):
    """A decoder for a format of frames, which consist of blocks."""

    frame_start: u32 = 0
    """The offset in `work` of the current frame's output."""
    block_output_start: u32 = 0
    """The offset in `work` of the current block's output."""
    content_size: u32 = 0
    """The frame's declared content size, if `has_content_size`."""
    has_content_size: u32 = 0
    skipped_capacity: u32 = 0
    """An upper bound on the output of the blocks that the measuring pass skipped."""
    max_block_size: u32 = 0
    block_end: u32 = 0
    match_offset: u32 = 0

    @vyre.function
    def start_frame(self, phase: int) -> bool:
        """Consume a magic number, and enter `phase` if it starts a frame with content.

        Return False for a skippable frame, and at the end of the input.
        """
        if (self.position == self.input_bits) & (self.input_bits > 0):
            self.phase = DONE
        elif is_skippable_frame(self.read_bits(32)):
            self.position = self.get_position_after(self.read_bits(32))
        else:
            self.frame_start = self.history_start = self.output_position
            self.phase = phase
            self.has_content_size = 0
            self.skipped_capacity = 0
        return self.phase == phase

    @vyre.function
    def read_content_size(self, byte_count: u32) -> None:
        """Read a content size of `byte_count` bytes, and record an error if it cannot fit."""
        low = self.peek_bits()
        high = self.load_bits(self.position + 32)
        self.position += 8 * byte_count
        self.content_size = (
            WORD_MASK if (byte_count == 8) & (high != 0) else low & low_bit_mask(8 * byte_count)
        )
        self.content_size += 256 * u32(byte_count == 2)
        self.has_content_size = u32(byte_count != 0)
        self.require_capacity(self.content_size)

    @vyre.function
    def enter_block(self, length: u32, phase: int) -> None:
        output_start = self.output_position
        block_end = self.get_position_after(length)
        self.block_output_start = output_start
        self.block_end = block_end
        self.phase = phase
        self.require(self.block_end <= self.input_bits, TRUNCATED)

    @vyre.function
    def try_skip_block(self, max_size: u32) -> bool:
        """Return whether to skip a block whose output is at most `max_size` bytes.

        The measuring pass trusts a declared content size, as far as the blocks could produce it.
        """
        is_skipped = (self.is_writing == 0) & (self.has_content_size != 0)
        self.skipped_capacity += min(
            max_size * u32(is_skipped), self.content_size - self.skipped_capacity
        )
        return is_skipped

    @vyre.function
    def finish_frame(self, has_checksum: bool) -> None:
        self.output_position += min(
            self.content_size - min(self.output_position - self.frame_start, self.content_size),
            self.skipped_capacity,
        )
        self.require(
            (self.has_content_size == 0)
            | (self.content_size == self.output_position - self.frame_start),
            SIZE,
        )
        if has_checksum:
            self.record_output_checksum(self.frame_start, self.read_bits(32))
        self.phase = START
