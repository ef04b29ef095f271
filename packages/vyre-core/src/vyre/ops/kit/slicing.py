"""Batched memcpy: copy slices of a byte array to new offsets, load-balanced for any lengths."""

import vyre
from vyre import In, InOut, u32
from vyre.ops.kit.items import lengths_to_offsets
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.offsets import binary_search_last, find_segment
from vyre.ops.kit.swar import low_bit_mask
from vyre.ops.kit.word_access import load_unaligned_words, load_words, store_words
from vyre.plans import Array, Size, empty, pieces, read
from vyre_spec import BYTES, U32

_VECTOR_BYTES = 16
_TILE_BYTES = 4096


def copy_slices(source: Array, starts: Array, lengths: Array, offsets: Array, total: Size) -> Array:
    """Return `total` bytes, with `lengths[k]` bytes from `source[starts[k]]` at each `offsets[k]`.

    Bytes between the slices are zero.
    """
    out = empty(BYTES, total)
    tile_count = total.div_ceil(_TILE_BYTES)
    first_items = mapped(_find_first_item, U32, tile_count + 1, given=(offsets, total))
    slices = starts, lengths, offsets, first_items
    for chunk in pieces(total, [out]):
        for window in pieces(source.length, [source], at_least_one=True):
            launch = _copy_vector[chunk.count.div_ceil(_VECTOR_BYTES)]
            launch(window.of(source), *slices, chunk.of(out), window.start, chunk.start)
    return out


def gather_slices(source: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the concatenated slices of `source` at `starts` with `lengths`, and their offsets.

    This synchronizes with the device to read the total length.
    """
    offsets = lengths_to_offsets(lengths)
    return copy_slices(source, starts, lengths, offsets, read(offsets, lengths.length)), offsets


@vyre.function
def _find_first_item(tile: u32, offsets: In[u32], total: u32) -> u32:
    return find_segment(tile * _TILE_BYTES if tile <= total // _TILE_BYTES else total, offsets)


@vyre.kernel(bounds="zero")
def _copy_vector(
    source: In,
    starts: In[u32],
    lengths: In[u32],
    offsets: In[u32],
    first_items: In[u32],
    out: InOut,
    window_start: u32,
    chunk_start: u32,
) -> None:
    """Assemble one 16-byte vector of `out` from the slices that overlap it.

    Slice k copies `lengths[k]` bytes from `starts[k]` to `offsets[k]`, and `first_items` has the
    first slice of each tile. `out` begins at byte `chunk_start`, and `source` at `window_start`.
    Bytes outside the window `source` read as zeros, so later windows are ORed into `out`.
    """
    vector_index = u32(vyre.invocation_id())
    start = chunk_start + vector_index * _VECTOR_BYTES
    position = start
    item = first_items[start // _TILE_BYTES]
    last_item = first_items[start // _TILE_BYTES + 1]
    words = [u32(0) for _ in range(4)]
    if window_start:
        words = [*load_words(out, vector_index, 4)]
    for _ in range(_VECTOR_BYTES):
        if position - start >= _VECTOR_BYTES or position >= offsets[u32(len(offsets)) - 1]:
            break
        item += binary_search_last(last_item - item + 1, lambda k: offsets[item + k] <= position)  # noqa: B023
        stop = min(max(offsets[item] + lengths[item], start) - start, _VECTOR_BYTES)
        source_offset = starts[item] + start - offsets[item] - window_start
        loaded = load_unaligned_words(source, source_offset, 4)
        masks = [
            _get_prefix_mask(stop, k) & ~_get_prefix_mask(position - start, k) for k in range(4)
        ]
        words = [words[k] | (loaded[k] & masks[k]) for k in range(4)]
        position = offsets[item + 1]
    store_words(out, vector_index, words)


@vyre.function
def _get_prefix_mask(byte_count: u32, word_index: int) -> u32:
    """Return word `word_index` of the mask that selects a vector's first `byte_count` bytes."""
    return low_bit_mask(8 * (max(byte_count, 4 * word_index) - 4 * word_index))
