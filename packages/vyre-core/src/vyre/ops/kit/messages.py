"""Load one item of a batch of bytes as words, at any alignment and across chunk boundaries."""

from typing import NamedTuple

import vyre
from vyre import In, u32
from vyre.ops.kit.states import select_state
from vyre.ops.kit.swar import funnel_shift_right, low_bit_mask
from vyre.ops.kit.windows import load_across_chunks
from vyre.ops.kit.word_access import load_masked_vectors, try_load_full_vectors
from vyre.ops.kit.words import Words


class Message(NamedTuple):
    """A byte range of an array that is bound as two consecutive chunks."""

    window: In
    next_window: In
    """The chunk that follows `window`."""
    start: u32
    """The offset from the start of `window`. It wraps if the message starts before `window`."""
    length: u32

    @vyre.function
    def load_words(self, offset: u32, count: int) -> Words:
        """Return `count` little-endian words from byte `offset`, zeroed past the message's end."""
        words = [u32(0) for _ in range(count)]
        if offset < self.length:
            words = self.load_unmasked_words(offset, count)
            if self.length - offset < 4 * count:
                words = _mask_tail_bytes(words, self.length - offset)
        return words

    @vyre.function
    def load_unmasked_words(self, offset: u32, count: int) -> Words:
        """Return `count` words from byte `offset`, including any data past the message's end."""
        position = self.start + offset
        loaded = _load_vectors(self.window, self.next_window, position // 16, (count + 7) // 4)
        words = loaded[:count]
        if position % 16:
            words = _skip_bytes(loaded, position % 16)[:count]
        return words


@vyre.function
def load_item_range(offsets: In[u32], next_offsets: In[u32], item: u32) -> tuple[u32, u32]:
    """Return the start and length of `item`, from the chunks `offsets` and `next_offsets`."""
    return offsets[item], load_across_chunks(offsets, next_offsets, item + 1) - offsets[item]


@vyre.function
def is_in_window(window: In, next_window: In, window_start: u32, position: u32) -> bool:
    """Return whether `position` is in `window`, which begins at `window_start`.

    The last window, whose `next_window` is empty, also holds the end of the data.
    """
    return (position >= window_start) & (
        (position - window_start < len(window)) | (len(next_window) == 0)
    )


@vyre.function
def _mask_tail_bytes(words: Words, length: u32) -> Words:
    """Return `words` with every byte at offset `length` or above set to zero."""
    full_words = length // 4
    tail_mask = low_bit_mask(length % 4 * 8)
    return [
        vyre.select(k < full_words, word, vyre.select(k == full_words, word & tail_mask, 0))
        for k, word in enumerate(words)
    ]


@vyre.function
def _skip_bytes(words: Words, byte_count: u32) -> Words:
    """Return `words` without their first `byte_count` bytes, which must be fewer than 16."""
    for step in (2, 1):
        words = select_state((byte_count & (4 * step)) != 0, words[step:], words[:-step])
    shift = byte_count % 4 * 8
    return [funnel_shift_right(words[k], words[k + 1], shift) for k in range(len(words) - 1)]


@vyre.function
def _load_vectors(window: In, next_window: In, first: u32, count: int) -> Words:
    """Return the words of `count` 16-byte vectors, starting at vector `first` of `window`.

    The slow path, which continues into `next_window`, is a loop to keep the shader small.
    """
    words, is_in_bounds = try_load_full_vectors(window, 4, [first + k for k in range(count)])
    if not is_in_bounds:
        for k in range(count):
            current = load_masked_vectors(window, 4, [first + k])
            following = load_masked_vectors(next_window, 4, [first + k - u32(len(window)) // 16])
            words = (*words[4:], *[x | y for x, y in zip(current, following, strict=True)])
    return words
