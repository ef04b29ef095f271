"""Concatenate batches of bytes item by item. A batch with a single item is broadcast."""

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.kit.item_groups import get_item_range
from vyre.ops.kit.items import make_uniform_offsets
from vyre.ops.kit.slicing import copy_slices
from vyre.ops.kit.swar import LANE_LOW_BITS
from vyre.ops.kit.word_access import load_words, store_words
from vyre.ops.kit.words import Words, xor_words
from vyre.plans import Array, Size, empty, let, pieces, zeros
from vyre_spec import BYTES, U32

Items = tuple[Array, Array]
"""The bytes of a batch, and its checked offsets."""


def concatenate_items(count: Size, *batches: Items) -> Items:
    """Return a batch of `count` items, where item k concatenates item k of each of `batches`."""
    sizes = [data.length * count // (offsets.length - 1) for data, offsets in batches]
    total = let(sum(sizes[1:], start=sizes[0]))
    result_offsets = zeros(U32, count + 1)
    for _, offsets in batches:
        _add_offsets[count + 1](offsets, result_offsets)
    layers = []
    cursors = zeros(U32, count + 1)
    for data, offsets in batches:
        starts, lengths, destinations = (zeros(U32, count + 2) for _ in range(3))
        _compute_slices[count + 1](offsets, result_offsets, cursors, starts, lengths, destinations)
        layers.append(copy_slices(data, starts, lengths, destinations, total))
    return xor_bytes(total, *layers), result_offsets


def rows_to_items(data: Array, count: Size, width: Size | int) -> Items:
    """Return `data` as a batch of `count` items of `width` bytes each."""
    return data, make_uniform_offsets(count + 1, width)


def xor_bytes(length: Size, *arrays: Array, byte: int = 0) -> Array:
    """Return `length` bytes: the elementwise XOR of `arrays` and the constant `byte`."""
    out = empty(BYTES, length)
    for chunk in pieces(length, [out]):
        launch = _xor_vectors[chunk.count.div_ceil(16)]
        launch(chunk.slice_arrays(arrays), byte * LANE_LOW_BITS, chunk.of(out))
    return out


@vyre.kernel(bounds="zero")
def _add_offsets(offsets: In[u32], result_offsets: InOut[u32]) -> None:
    item = u32(vyre.invocation_id())
    result_offsets[item] += item * offsets[1] if len(offsets) == 2 else offsets[item]


@vyre.kernel(bounds="zero")
def _compute_slices(
    offsets: In[u32],
    result_offsets: In[u32],
    cursors: InOut[u32],
    starts: Out[u32],
    lengths: Out[u32],
    destinations: Out[u32],
) -> None:
    """Write the `copy_slices` arguments for the batch with `offsets`, and advance `cursors`.

    Those arguments are `starts`, `lengths` and `destinations`. `cursors` holds the bytes already
    assigned in each result item, which starts at its entry of `result_offsets`. Slice 0 is empty,
    and covers the bytes that earlier batches contribute to item 0.
    """
    item = u32(vyre.invocation_id())
    starts[item + 1], lengths[item + 1] = get_item_range(offsets, item)
    destinations[item + 1] = result_offsets[item] + cursors[item]
    if item + 1 < len(result_offsets):
        cursors[item] += get_item_range(offsets, item)[1]


@vyre.kernel(bounds="zero")
def _xor_vectors(arrays: tuple[In, ...], word: u32, out: Out) -> None:
    vector_index = u32(vyre.invocation_id())
    words: Words = (word, word, word, word)
    for array in arrays:
        words = xor_words(words, load_words(array, vector_index, 4))
    store_words(out, vector_index, words)
