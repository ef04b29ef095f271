"""Offsets and decode errors of the items in a batch of bytes, for use in plans.

An `errors` array has a word for each item: the bitwise complement of the offset of its first
invalid byte, or 0 if the item is valid.
"""

from typing import Any

import vyre
from vyre import In, InOut, u32
from vyre.ops.kit.mapping import mapped, set_flag
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.offsets import check_offsets, find_segment
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State
from vyre.ops.kit.swar import low_bit_mask
from vyre.plans import Array, Size, let, read, shorten, zeros
from vyre_spec import U32

SUM = make_sum_monoid(U32)


def normalize_offsets(data: Array, offsets: Array | None) -> Array:
    """Return `offsets` into `data`, checked and as u32. If it is None, `data` is a single item."""
    if offsets is None:
        return make_single_item_offsets(data.length)
    return check_offsets(offsets, data.length)


def make_single_item_offsets(length: Size) -> Array:
    """Return the offsets `[0, length]`."""
    return make_uniform_offsets(let(2), length)


def make_uniform_offsets(count: Size, stride: Size | int) -> Array:
    """Return the first `count` multiples of `stride`, starting at 0."""
    return mapped(_scale_index, U32, count, given=(stride,))


@vyre.function
def _scale_index(index: u32, stride: u32) -> u32:
    return index * stride


def offsets_to_lengths(offsets: Array) -> Array:
    """Return the length of each item that `offsets` delimits."""
    return mapped(get_item_length, U32, offsets.length - 1, given=(offsets,))


@vyre.function
def get_item_length(item: u32, offsets: In[u32]) -> u32:
    return u32(offsets[item + 1] - offsets[item])


def lengths_to_offsets(lengths: Array) -> Array:
    """Return the offsets of contiguous items with `lengths`. Trap if the total overflows a u32."""
    return scanned(SUM, lengths.length + 1, (lengths,), [U32], output_op=get_checked_offset)[0]


@vyre.function
def get_checked_offset(_: u32, before: State, after: State, *rest: Any) -> State:
    """Return the exclusive sum `before`, and trap if the inclusive sum `after` has wrapped."""
    if after[0] < before[0]:
        vyre.trap("the result size exceeds the u32 maximum of 2^32 - 1 bytes; split the input")
    return before


@vyre.function
def report_errors(errors: InOut[u32], offsets: In[u32], start: u32, error_bits: u32) -> None:
    """Record in `errors` that byte `start + k` is invalid, for each set bit k of `error_bits`.

    Bytes past the last item of `offsets` are ignored.
    """
    for _ in range(32):
        position = start + vyre.ctz(error_bits)
        if error_bits == 0 or position >= offsets[u32(len(offsets)) - 1]:
            break
        item = find_segment(position, offsets)
        error = ~(position - offsets[item])
        if vyre.atomic_load(errors, item) < error:  # avoids contention on one item's word
            vyre.atomic_max(errors, item, error)
        error_bits &= ~low_bit_mask(offsets[item + 1] - start)


def read_total_and_error_flag(offsets: Array, errors: Array) -> tuple[Size, Size]:
    """Return the last of `offsets`, and 1 if any of `errors` is set, with one synchronization."""
    summary = zeros(U32, 2)
    _summarize_items[offsets.length](offsets, errors, summary)
    return read(summary, 1), read(summary, 0)


def truncate_if_no_errors(errors: Array, has_error: Size) -> Array:
    """Return `errors`, emptied if `has_error` is 0, so the host can test it without a readback."""
    return shorten(errors, errors.length * has_error)


@vyre.kernel(bounds="zero")
def _summarize_items(offsets: In[u32], errors: In[u32], summary: InOut[u32]) -> None:
    item = u32(vyre.invocation_id())
    if errors[item]:
        set_flag(summary)
    if item + 1 == len(offsets):
        summary[1] = offsets[item]
