"""Loads and copies that cross chunk boundaries.

A *window* is the chunk of a randomly accessed array that is bound for one launch.
"""

from typing import Any

import vyre
from vyre import In, InOut, u32
from vyre.ops.kit.mapping import Function, Operands, picked
from vyre.ops.kit.word_access import load_unaligned_words, load_words, store_words
from vyre.plans import Array, Size, empty, pieces
from vyre_spec import BYTES

_VECTOR_BYTES = 16


@vyre.function
def load_across_chunks(chunk: In, next_chunk: In, index: u32) -> Any:
    """Return element `index` of the concatenation of `chunk` and `next_chunk`."""
    return chunk[index] if index < len(chunk) else next_chunk[index - len(chunk)]


def copy_range(a: Array, start: Size, count: Size) -> Array:
    """Return a copy of `count` elements of `a` from `start`, which need not be chunk-aligned."""
    if a.element is BYTES:
        return gather_words(lambda load, i, start: load(start + i, 4), a, count, (start,))
    return picked(_offset_index, a, count, given=(start,))


@vyre.function
def _offset_index(index: u32, start: u32) -> Any:
    return start + index, 0


def gather_words(
    get_words: Function, source: Array, count: Size, extra_args: Operands = ()
) -> Array:
    """Gather `count` bytes from the byte array `source`, four words per invocation.

    `get_words(load, i, *extra_args)` returns the four output words that start at byte i. It may
    only shift and mask the results of `load(byte_offset, word_count)`, because it is called for
    each window of `source` and the results are ORed.
    """
    out = empty(BYTES, count)
    for chunk in pieces(count, [out]):
        for window in pieces(source.length, [source], at_least_one=True):
            _gather_vector[chunk.count.div_ceil(_VECTOR_BYTES)](
                get_words, window.of(source), window.start, chunk.start, extra_args, chunk.of(out)
            )
    return out


@vyre.kernel(bounds="zero")
def _gather_vector(
    get_words: Function,
    window: In,
    window_start: u32,
    chunk_start: u32,
    extra_args: tuple[In, ...],
    out: InOut,
) -> None:
    """Store one vector of `out`, the chunk at `chunk_start`, as `get_words` computes it.

    `get_words` receives a load function, the vector's byte offset and `extra_args`. It loads from
    `window`, which begins at `window_start`. Bytes outside that are zeros, so later windows are
    ORed in.
    """
    vector_index = u32(vyre.invocation_id())
    words = get_words(
        lambda offset, word_count: load_unaligned_words(window, offset - window_start, word_count),
        chunk_start + vector_index * _VECTOR_BYTES,
        *extra_args,
    )
    if window_start:
        words = [x | y for x, y in zip(words, load_words(out, vector_index, 4), strict=True)]
    store_words(out, vector_index, words)
