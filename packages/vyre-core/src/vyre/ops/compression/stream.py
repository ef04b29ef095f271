"""The base of every format's decoder: a state machine that decodes one item in bounded steps.

Each item is decoded twice. The measuring pass only computes the output length, and the writing
pass, in which `is_writing` is set, stores the output.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import vyre
from vyre import u32
from vyre.ops.compression.bit_reader import CACHE_SECTOR_BITS, BitReader
from vyre.ops.compression.errors import CHECKSUM, DISTANCE, SIZE, TOO_LARGE, pack_error
from vyre.ops.kit.swar import WORD_MASK, funnel_shift_right, low_bit_mask

# Phases. A format numbers its header phases below `BODY`, and its block phases from `BODY` on.
START = 0
DONE = 1
BODY = 16

OUTPUT_CHECKSUM = 0
INPUT_CHECKSUM = 1
CHECKSUM_RECORD_WORDS = 6
"""A record is a checksum to verify: its kind, offset, length, value, mask and error."""

_WORDS_PER_COPY = 4


@dataclass
class StreamDecoder(BitReader):
    TABLE_WORDS: ClassVar[int] = 0
    MAX_HEADER_ITERATIONS: ClassVar[int] = 0
    MAX_STEP_ITERATIONS: ClassVar[int] = 0
    """Upper bounds on the loop iterations in `read_header` and in `decode_step`."""

    tables: Any = None
    checksum_records: Any = None
    table_offset: u32 = 0
    """The offset of this decoder's words in `tables`."""
    record_index: u32 = 0
    variant: u32 = 0
    max_output: u32 = 0
    is_writing: u32 = 0
    phase: u32 = START

    output_start: u32 = 0
    """The byte offset of the item's output in `work`."""
    output_position: u32 = 0
    history_start: u32 = 0
    """The offset of the first output byte that a match may refer to."""
    output_limit: u32 = 0
    partial_word: u32 = 0
    """The output word that contains `output_position`."""
    copy_source: u32 = 0
    pending_bytes: u32 = 0
    """The number of bytes that remain to be copied from `copy_source`."""

    def read_header(self) -> None:
        """Parse a bounded part of the headers and trailers between two blocks."""
        raise NotImplementedError

    @vyre.function
    def load_codes(self) -> Any:
        """Return the Huffman codes that `decode_step` keeps in registers."""
        return ()

    @vyre.function
    def prefetch_input(self) -> None:
        """Prefetch the input that the next few steps will read."""
        self.prefetch_positions(*[self.position + k * CACHE_SECTOR_BITS for k in range(1, 5)])

    def decode_step(self, codes: Any) -> None:
        """Decode a bounded part of a block with `codes`, and call `copy_pending` in any phase."""
        raise NotImplementedError

    @vyre.function
    def is_in_phase(self, phase: int) -> bool:
        return (self.phase == phase) & ((self.pending_bytes | self.error_code) == 0)

    @vyre.function
    def is_running(self) -> bool:
        return (self.error_code == 0) & (self.phase != DONE)

    @vyre.function
    def require_capacity(self, byte_count: u32) -> None:
        """Record an error unless `byte_count` more bytes fit in the item's output.

        The writing pass gives an item exactly its measured length, so it cannot overwrite another.
        """
        error_code = vyre.select(self.is_writing != 0, u32(SIZE), u32(TOO_LARGE))
        self.require(byte_count <= self.output_limit - self.output_position, error_code)

    @vyre.function
    def emit_byte(self, byte: u32) -> None:
        self.require_capacity(1)
        if (self.is_writing != 0) & (self.error_code == 0):
            shift = self.output_position % 4 * 8
            self.partial_word = (self.partial_word & low_bit_mask(shift)) | (byte << shift)
            self.work[self.output_position // 4] = self.partial_word
        self.output_position += 1

    @vyre.function
    def schedule_copy(self, source: u32, byte_count: u32) -> None:
        self.require_capacity(byte_count)
        self.copy_source = source
        self.pending_bytes = vyre.select(
            (self.is_writing != 0) & (self.error_code == 0), byte_count, 0
        )
        self.output_position += byte_count - self.pending_bytes

    @vyre.function
    def emit_input(self, byte_count: u32) -> None:
        source = self.input_start + self.position // 8
        self.position = self.get_position_after(byte_count)
        self.require_in_bounds()
        self.schedule_copy(source, byte_count)

    @vyre.function
    def emit_match(self, distance: u32, byte_count: u32) -> None:
        self.require(distance - 1 < self.output_position - self.history_start, DISTANCE)
        self.schedule_copy(self.output_position - distance, byte_count)

    @vyre.function
    def copy_pending(self) -> None:
        """Copy up to 16 pending bytes in whole words, loading no word that another item writes."""
        if self.pending_bytes:
            source = self.copy_source
            misalignment = self.output_position % 4
            distance = self.output_position - self.copy_source
            byte_count = min(self.pending_bytes, 4 * _WORDS_PER_COPY - misalignment, distance)
            next_source = source + 4 - misalignment
            last_word = (source + byte_count - 1) // 4
            next_words = [
                self.work[min(next_source // 4 + k, last_word)] for k in range(_WORDS_PER_COPY)
            ]
            source_words = [self.work[source // 4], *next_words]
            words = [
                funnel_shift_right(source_words[k], next_words[k], next_source % 4 * 8)
                for k in range(_WORDS_PER_COPY)
            ]
            kept_mask = low_bit_mask(8 * misalignment)
            first_word = (self.partial_word & kept_mask) | (words[0] & ~kept_mask)
            for k, word in enumerate([first_word, *words[1:]]):
                if 4 * k < misalignment + byte_count:
                    self.work[self.output_position // 4 + k] = self.partial_word = word
            self.output_position += byte_count
            self.pending_bytes -= byte_count
            # An overlapping match is periodic, so the next copy can use twice the distance.
            self.copy_source += vyre.select(byte_count < distance, byte_count, 0)

    @vyre.function
    def record_output_checksum(self, start_offset: u32, value: u32) -> None:
        """Record that the latest field, `value`, is the checksum of the output.

        It covers the output from byte `start_offset` of `work` to the current position.
        """
        self._record_checksum(
            OUTPUT_CHECKSUM,
            start_offset - self.output_start,
            self.output_position - start_offset,
            value,
            WORD_MASK,
        )

    @vyre.function
    def record_input_checksum(self, start_position: u32, value: u32, mask: u32 = WORD_MASK) -> None:
        """Record that the latest field, `value`, is the checksum of the preceding input.

        It covers the input from bit `start_position`, and only the bits in `mask` are compared.
        """
        self._record_checksum(
            INPUT_CHECKSUM,
            start_position // 8,
            (self.field_start - start_position) // 8,
            value,
            mask,
        )

    @vyre.function
    def _record_checksum(self, kind: u32, offset: u32, length: u32, value: u32, mask: u32) -> None:
        self.require_in_bounds()
        if (self.is_writing != 0) & (self.error_code == 0):
            error = pack_error(self.field_start // 8, CHECKSUM)
            for k, word in enumerate((kind, offset, length, value, mask, error)):
                self.checksum_records[self.record_index * CHECKSUM_RECORD_WORDS + k] = word
        self.record_index += 1
