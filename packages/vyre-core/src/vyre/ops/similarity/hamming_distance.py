"""The Hamming distance, with one invocation per block of each pair to balance uneven lengths."""

from typing import Any

import vyre
from vyre import In, InOut, u32
from vyre.ops.kit.arguments import Result, Scalar, Where
from vyre.ops.kit.item_groups import Batches, get_item_range, map_items
from vyre.ops.kit.messages import Message
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.swar import flag_nonzero_bytes, flags_to_bits, low_bit_mask
from vyre.ops.similarity.family import family
from vyre.ops.similarity.pairs import Strings, compare_strings
from vyre.plans import Array, pieces, plan
from vyre_spec import U32

_BLOCK_SIZE = 256
_BYTES_PER_ITERATION = 32


@family.op()
def hamming(a: Strings, b: Strings, *, backend: Where = None) -> Scalar | Result:
    """Return the number of offsets at which `a` and `b` differ, as a u32.

    Every offset past the end of the shorter string counts as a difference.
    """
    return compare_strings(_compute_hamming_distances, a, b, backend=backend)


@plan
def _compute_hamming_distances(batches: Batches) -> Array:
    return map_items(_compute_group_distances, U32, batches, item_bytes=8)


def _compute_group_distances(batches: Batches, distances: Array) -> None:
    a, a_offsets, b, b_offsets = batches
    for chunk in pieces(a.length, [a], at_least_one=True):
        for window in pieces(b.length, [b], at_least_one=True):
            a_window = chunk.of(a), chunk.next.of(a), a_offsets, chunk.start
            b_window = window.of(b), window.next.of(b), b_offsets, window.start
            _count_first_blocks[distances.length](a_window, b_window, distances)
            _count_later_blocks[a.length // _BLOCK_SIZE](a_window, b_window, distances)


@vyre.kernel(bounds="zero")
def _count_first_blocks(a: tuple[In, ...], b: tuple[In, ...], distances: InOut[u32]) -> None:
    pair = u32(vyre.invocation_id())
    x = _get_message(a, pair)
    y = _get_message(b, pair)
    initial_distance = distances[pair] if a[-1] or b[-1] else vyre.abs_diff(x.length, y.length)
    distances[pair] = initial_distance + _count_mismatches(x, y, u32(0))


@vyre.kernel(bounds="zero")
def _count_later_blocks(a: tuple[In, ...], b: tuple[In, ...], distances: InOut[u32]) -> None:
    """Add the mismatches of every block but the first of each pair to `distances`.

    The pairs come from the batches `a` and `b`. Each full block contains exactly one invocation's
    `position`, and that invocation counts the next block.
    """
    position = u32(vyre.invocation_id()) * _BLOCK_SIZE + _BLOCK_SIZE - 1
    offsets = a[2]
    pair = find_segment(position, offsets)
    start = (position - offsets[pair]) // _BLOCK_SIZE * _BLOCK_SIZE + _BLOCK_SIZE
    count = _count_mismatches(_get_message(a, pair), _get_message(b, pair), start)
    if count:
        vyre.atomic_add(distances, pair, count)


@vyre.function
def _get_message(batch: Any, pair: u32) -> Message:
    window, next_window, offsets, base = batch
    start, length = get_item_range(offsets, pair)
    return Message(window, next_window, start - base, length)


@vyre.function
def _count_mismatches(x: Message, y: Message, start: u32) -> u32:
    """Count the mismatches of `x` and `y` in the block at `start`.

    An iteration counts only for the pair of windows in which it starts.
    """
    count = u32(0)
    remaining = max(min(x.length, y.length), start) - start
    for offset in range(0, min(remaining, _BLOCK_SIZE), _BYTES_PER_ITERATION):
        if all(message.start + start + offset < len(message.window) for message in (x, y)):
            x_words, y_words = [
                message.load_unmasked_words(start + offset, _BYTES_PER_ITERATION // 4)
                for message in (x, y)
            ]
            differing = flags_to_bits(
                [flag_nonzero_bytes(p ^ q) for p, q in zip(x_words, y_words, strict=True)]
            )
            count += vyre.popcount(differing & low_bit_mask(remaining - offset))
    return count
