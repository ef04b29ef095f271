"""Presents files to the engine as the symbols that a search needs, and maps offsets back."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import IncrementalNewlineDecoder
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vyre.ops.automata.text import ALIGNMENT, Text
from vyre.search.contents import Contents
from vyre.search.decoding import CR, LF, UTF8, Bytes, Encoding, Offsets, to_code_points

BLOCK_SIZE = 1 << 18
"""The number of file bytes that are decoded at a time."""


@dataclass(frozen=True)
class Transcoding:
    """A conversion of decoded text to symbols, character by character."""

    encode_text: Callable[[str], bytes]
    symbol_encoding: Encoding | None
    """The encoding of the symbols, or None for one byte per character."""
    translates_newlines: bool = False
    """Whether CRLF and CR become LF."""
    preserves_ascii: bool = True
    preserves_utf8: bool = False
    """Whether every UTF-8 file, valid or not, can be searched as it is."""

    def is_identity(self, data: Bytes) -> bool:
        """Return whether `data`, from a UTF-8 file, needs no conversion."""
        if self.preserves_utf8:
            return True
        is_ascii = self.preserves_ascii and data.max(initial=0) < 0x80
        return bool(is_ascii and not (self.translates_newlines and (data == CR).any()))

    def convert_text(self, text: str) -> bytes:
        if self.translates_newlines:
            text = IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
        return text.encode() if self.preserves_ascii and text.isascii() else self.encode_text(text)

    def find_file_offsets(self, text: str, encoding: Encoding, offsets: Offsets) -> Offsets:
        """Map `offsets` in the symbols of `text` to offsets in its bytes under `encoding`."""
        if self.symbol_encoding:
            codec, errors, *_ = self.symbol_encoding
            converted = self.convert_text(text).decode(codec, errors)
            offsets = self.symbol_encoding.find_character_indices(converted, offsets)
        if self.translates_newlines and "\r" in text:
            code_points = to_code_points(text)
            crlf_starts = np.flatnonzero((code_points[:-1] == CR) & (code_points[1:] == LF))
            offsets = offsets + np.searchsorted(crlf_starts - np.arange(len(crlf_starts)), offsets)
        return encoding.find_byte_offsets(text, offsets)


AS_UTF8 = Transcoding(str.encode, UTF8, preserves_utf8=True)


class _Block(NamedTuple):
    """A range of `Contents` that holds whole characters."""

    start: int
    stop: int
    encoding: Encoding | None
    """None if the bytes are their own symbols."""


class TranscodedText:
    """The symbols of `contents`. A large file is indexed as it is read, with no separate pass."""

    def __init__(self, contents: Contents, transcoding: Transcoding) -> None:
        self._contents = contents
        self._transcoding = transcoding
        self._blocks: list[_Block] = []
        self._symbol_starts = [0]
        """The symbol offset of each block, followed by the number of symbols indexed so far."""
        self._cache: dict[int, Bytes] = {}
        """The symbols of recently indexed blocks, by block index."""
        self._chunk_size = contents.text.get_chunk_size()
        self._pending: Iterator[tuple[_Block, bytes]] = iter(())
        self._file_offsets = contents.text.offsets
        if self._file_offsets is None:
            self._pending = _split_file(contents, transcoding, 0, 0, contents.text.length)
        else:
            self._index_batch()

    def create_text(self) -> Text:
        return Text(
            self._contents.text.length,
            self._read_symbols,
            self._file_offsets,
            max_chunk_size=self._contents.text.max_chunk_size,
            lazy_clamp=self._clamp_offset,
        )

    def map_offsets(self, offsets: Offsets, *, is_end: bool) -> Offsets:
        """Map symbol `offsets` to offsets in `contents`.

        If `is_end`, they are ends of matches, and each stays in the block of the preceding symbol.
        """
        result = np.empty_like(offsets)
        if not len(offsets):
            return result
        first = bisect_right(self._symbol_starts, int(offsets.min()) - is_end) - 1
        last = bisect_right(self._symbol_starts, int(offsets.max()) - is_end)
        order = np.argsort(offsets, kind="stable")
        bounds = np.searchsorted(offsets[order] - is_end, self._symbol_starts[first : last + 1])
        for position in np.flatnonzero(np.diff(bounds)).tolist():
            selected = order[bounds[position] : bounds[position + 1]]
            block = self._blocks[first + position]
            relative = offsets[selected] - self._symbol_starts[first + position]
            if block.encoding:
                text = self._decode_block(block, block.encoding)
                relative = self._transcoding.find_file_offsets(text, block.encoding, relative)
            # A truncated last code unit is shorter than its replacement character.
            result[selected] = np.minimum(block.start + relative, block.stop)
        return result

    def _index_batch(self) -> None:
        contents = self._contents
        data = contents.read_bytes(0, contents.text.length)
        if not contents.encodings and self._transcoding.is_identity(data):
            self._append_block(_Block(0, len(data), None), b"")
            return
        file_offsets = [0]
        for file_index, (start, stop) in enumerate(pairwise(contents.offsets.tolist())):
            for block, symbols in _split_file(contents, self._transcoding, file_index, start, stop):
                self._append_block(block, symbols)
            file_offsets.append(self._symbol_starts[-1])
        self._file_offsets = np.array(file_offsets, np.uint32)

    def _append_block(self, block: _Block, symbols: bytes) -> None:
        symbol_stop = self._symbol_starts[-1]
        if block.encoding:
            self._cache[len(self._blocks)] = np.frombuffer(symbols, np.uint8)
            symbol_stop += len(symbols)
        else:
            symbol_stop += block.stop - block.start
            previous = self._blocks[-1] if self._blocks else None
            if previous and not previous.encoding and previous.stop == block.start:
                # Merged, so that a run of unconverted blocks is read without a copy.
                block = block._replace(start=self._blocks.pop().start)
                self._symbol_starts.pop()
        self._blocks.append(block)
        self._symbol_starts.append(symbol_stop)

    def _clamp_offset(self, offset: int) -> int:
        while self._symbol_starts[-1] < offset and (pending := next(self._pending, None)):
            self._append_block(*pending)
        return min(offset, self._symbol_starts[-1])

    def _read_symbols(self, start: int, stop: int) -> Bytes:
        first = bisect_right(self._symbol_starts, start) - 1
        indices = range(first, bisect_left(self._symbol_starts, stop))
        parts = [self._slice_block(index, start, stop) for index in indices]
        # The engine reads the start of a chunk before it searches the previous chunk.
        expired = bisect_right(self._symbol_starts, start - self._chunk_size - ALIGNMENT) - 1
        self._cache = {index: data for index, data in self._cache.items() if index >= expired}
        return parts[0] if len(parts) == 1 else np.concat([np.empty(0, np.uint8), *parts])

    def _slice_block(self, index: int, start: int, stop: int) -> Bytes:
        """Return the symbols of block `index` whose offsets are in `range(start, stop)`."""
        block = self._blocks[index]
        start = max(start - self._symbol_starts[index], 0)
        stop -= self._symbol_starts[index]
        if not block.encoding:
            stop = min(block.start + stop, block.stop)
            return self._contents.read_bytes(block.start + start, stop)
        if index in self._cache:
            return self._cache[index][start:stop]
        symbols = self._transcoding.convert_text(self._decode_block(block, block.encoding))
        return np.frombuffer(symbols, np.uint8)[start:stop]

    def _decode_block(self, block: _Block, encoding: Encoding) -> str:
        data = self._contents.read_bytes(block.start, block.stop)
        return encoding.decode_block(data, is_final=True)[0]


def _split_file(
    contents: Contents, transcoding: Transcoding, file_index: int, start: int, stop: int
) -> Iterator[tuple[_Block, bytes]]:
    """Yield the blocks of file `file_index`, which occupies `range(start, stop)` of `contents`.

    Each comes with its symbols if `transcoding` converts it.
    """
    encoding = contents.get_encoding(file_index)
    start += len(encoding.bom)
    while start < stop:
        data = contents.read_bytes(start, min(start + BLOCK_SIZE, stop))
        byte_count = len(data)
        if encoding.codec == UTF8.codec and transcoding.is_identity(data):
            yield _Block(start, start + byte_count, None), b""
        else:
            text, byte_count = encoding.decode_block(data, is_final=start + byte_count == stop)
            yield _Block(start, start + byte_count, encoding), transcoding.convert_text(text)
        start += byte_count
