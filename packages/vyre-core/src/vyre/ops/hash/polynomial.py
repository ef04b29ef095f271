"""The Rabin-Karp polynomial hash, of whole messages or of every sliding window."""

from typing import Any

import numpy as np

import vyre
from vyre import In, u32
from vyre.ops.hash.blocks import Block
from vyre.ops.hash.driver import Messages, Number, compute_hash_value
from vyre.ops.hash.family import family
from vyre.ops.hash.tree import LEAF_SIZE, Checksum
from vyre.ops.kit.arguments import Where, parse_int
from vyre.ops.kit.batch_arguments import parse_batch_arguments
from vyre.ops.kit.items import (
    get_item_length,
    lengths_to_offsets,
    make_single_item_offsets,
    normalize_offsets,
)
from vyre.ops.kit.mapping import mapped, picked
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.reduction import transform_reduce
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State
from vyre.ops.kit.windows import copy_range
from vyre.ops.kit.words import Words
from vyre.plans import Array, Size, let, plan, read
from vyre.ragged import Ragged
from vyre_spec import U32, Monoid


@vyre.function
def _combine_nodes(left: State, right: State) -> State:
    return left[0] * right[1] + right[0], left[1] * right[1]


class Polynomial(Checksum):
    """The Rabin-Karp hash. A tree node is a hash and `base ** length`."""

    monoid = Monoid("polynomial hash", (U32, U32), (0, 1), _combine_nodes)

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return (u32(0),)

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> State:
        return (block.fold_bytes(state[0], lambda h, byte: h * parameters[0] + byte),)

    @vyre.function
    def make_leaf_node(self, result: Words, length: u32, parameters: Words) -> State:
        power = u32(1)
        square = parameters[0]
        for bit in range(LEAF_SIZE.bit_length()):
            power = vyre.select(((length >> bit) & 1) == 1, power * square, power)
            square = square**2
        return result[0], power


POLYNOMIAL = Polynomial()


@family.op(POLYNOMIAL.monoid)
def rolling(
    data: Messages, window: int | None = None, base: int = 257, *, backend: Where = None
) -> Number | Ragged:
    """Return the Rabin-Karp hash of `data`: from 0, `h = h * base + byte` per byte, modulo 2^32.

    With a `window`, return an array with the hash of every substring of `window` bytes, and for a
    batch a `vyre.Ragged` of such arrays.
    """
    base = parse_int("base", base)
    if window is None:
        return compute_hash_value(POLYNOMIAL, data, np.uint32(base), backend=backend)
    call = parse_batch_arguments(data=data)
    window = parse_int("window", window, 1)
    sizes = window, base, pow(base, window, 1 << 32)
    window_hashes, offsets = _hash_windows(*call.arguments[0], *sizes, backend=backend)
    return Ragged(window_hashes, offsets) if call.is_batch else window_hashes


@plan
def _hash_windows(
    data: Array, batch_offsets: Array | None, window: Size, base: Size, power: Size
) -> tuple[Array, ...]:
    """Return the hash of every `window` bytes of `data`, and the offsets of each item's hashes.

    When the window slides, one byte enters and one leaves. A scan composes these affine updates.
    `power` is `base ** window`. `batch_offsets` delimits the items, or is None for a single item.
    """
    monoid = POLYNOMIAL.monoid
    count = let(data.length + 1 - window)
    first_length = let(window.min(data.length))
    first_hash, _ = transform_reduce(
        monoid, first_length, (data,), [U32, U32], lift=_make_byte_node, extra_args=(base,)
    )
    inputs = (data, copy_range(data, window, count))
    extra_args = (base, power, first_hash)
    (window_hashes,) = scanned(
        monoid,
        count,
        inputs,
        [U32],
        lift=_make_slide_update,
        output_op=_apply_updates,
        given=extra_args,
    )
    if batch_offsets is None:
        return window_hashes, make_single_item_offsets(count)
    offsets = normalize_offsets(data, batch_offsets)
    output_offsets = lengths_to_offsets(
        mapped(_count_windows, U32, offsets.length - 1, given=(offsets, window))
    )
    window_count = read(output_offsets, offsets.length - 1)
    item_hashes = picked(
        _get_window_start, window_hashes, window_count, given=(offsets, output_offsets)
    )
    return item_hashes, output_offsets


@vyre.function
def _make_byte_node(_: u32, byte: u32, base: u32) -> State:
    return byte, base


@vyre.function
def _make_slide_update(
    _: u32, leaving: u32, entering: u32, base: u32, power: u32, first_hash: Any
) -> State:
    return entering - leaving * power, base


@vyre.function
def _apply_updates(_: u32, updates: State, *extra_args: Any) -> State:
    return (extra_args[-1][0] * updates[1] + updates[0],)


@vyre.function
def _count_windows(item: u32, offsets: In[u32], window: u32) -> u32:
    return u32(max(get_item_length(item, offsets) + 1, window) - window)


@vyre.function
def _get_window_start(index: u32, offsets: In[u32], output_offsets: In[u32]) -> Any:
    item = find_segment(index, output_offsets)
    return offsets[item] + index - output_offsets[item], 0
