"""Load byte vectors with a 16-byte halo on each side, across chunks, and find where items start.

Each chunk has a `halo` array. It holds the 16 bytes before the chunk, the 16 bytes after it, and
how many of the latter are valid. For a batch of several items a bitmap follows, with a bit for each
byte that is set if an item starts there.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.kit.swar import funnel_shift_right
from vyre.ops.kit.word_access import load_words
from vyre.ops.kit.words import Words
from vyre.plans import Array, Piece, pieces, when, zeros
from vyre_spec import U32

TILE_BYTES = 4096
"""Chunk boundaries are multiples of this."""
_RIGHT_LENGTH_INDEX = 8
_BITMAP_START = 9
_BITMAP_BIAS = 32
"""The number of bytes before the chunk that the bitmap also covers."""


def iter_chunks_with_halo(data: Array, offsets: Array) -> Iterator[tuple[Piece, Array]]:
    """Yield each chunk of the batch `data`, `offsets`, together with its halo array."""
    has_several_items = (offsets.length - 2).min(1)
    for chunk in pieces(data.length, [data], multiple=TILE_BYTES):
        halo = zeros(U32, (chunk.count // 32 + 4) * has_several_items + _BITMAP_START)
        for _ in when(data.length - chunk.count):
            _copy_halo[1](chunk.previous.of(data), chunk.next.of(data), halo, chunk.start)
        for _ in when(has_several_items):
            _mark_item_starts[offsets.length](offsets, halo, chunk.start)
        yield chunk, halo


@vyre.kernel(bounds="zero")
def _copy_halo(previous_chunk: In, next_chunk: In, halo: Out[u32], chunk_start: u32) -> None:
    if chunk_start:
        vyre.store_run(halo, 0, load_words(previous_chunk, u32(len(previous_chunk)) // 16 - 1, 4))
    vyre.store_run(halo, 1, load_words(next_chunk, 0, 4))
    halo[_RIGHT_LENGTH_INDEX] = min(len(next_chunk), 16)


@vyre.kernel(bounds="zero")
def _mark_item_starts(offsets: In[u32], halo: InOut[u32], chunk_start: u32) -> None:
    offset = offsets[u32(vyre.invocation_id())]
    if offset >= max(chunk_start, _BITMAP_BIAS) - _BITMAP_BIAS:
        bit = offset - chunk_start + _BITMAP_BIAS
        vyre.atomic_or(halo, _BITMAP_START + bit // 32, u32(1) << (bit % 32))


class HaloVector(NamedTuple):
    """Vector `vector_index` of `word_count` words in the chunk `data`, with access to its halo.

    Bytes outside the batch read as zeros.
    """

    data: In
    halo: In
    vector_index: Any
    word_count: int

    @vyre.function
    def load_words(self) -> Words:
        return load_words(self.data, self.vector_index, self.word_count)

    @vyre.function
    def load_before(self, count: int) -> Words:
        """Return the `count` words that precede the vector. `count` is 1 or 4."""
        words = load_words(self.data, self.vector_index * (self.word_count // count) - 1, count)
        if self.vector_index == 0:
            words = vyre.load_run(self.halo, 4 // count - 1, count)
        return words

    @vyre.function
    def load_after(self, count: int) -> Words:
        """Return the `count` words that follow the vector. `count` is 1 or 4."""
        words = load_words(self.data, (self.vector_index + 1) * (self.word_count // count), count)
        if self.vector_index + 1 == u32(len(self.data)) // (4 * self.word_count):
            halo_words = vyre.load_run(self.halo, 4 // count, count)
            words = tuple([x | y for x, y in zip(words, halo_words, strict=True)])
        return words

    @vyre.function
    def is_in_bounds(self, byte_offset: u32) -> bool:
        """Return whether the batch has a byte at `byte_offset` from the start of the vector."""
        end = len(self.data) + self.halo[_RIGHT_LENGTH_INDEX]
        return self.vector_index * (4 * self.word_count) + byte_offset < end  # type: ignore[no-any-return]

    @vyre.function
    def load_start_bits(self, byte_offset: int) -> u32:
        """Return a bitmask whose bit k is set if an item starts at `byte_offset + k`."""
        bits = u32(0)
        first_bit = self.vector_index * (4 * self.word_count) + (_BITMAP_BIAS + byte_offset)
        if len(self.halo) > _BITMAP_START:
            index = _BITMAP_START + first_bit // 32
            bits = funnel_shift_right(self.halo[index], self.halo[index + 1], first_bit % 32)
        return bits
