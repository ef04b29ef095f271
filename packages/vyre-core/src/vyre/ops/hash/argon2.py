"""Argon2id (RFC 9106): argument validation, the initial hash H_0 and the final tag."""

from typing import Any

import numpy as np

import vyre
from vyre import In, Out, u32
from vyre.ops.hash.argon2_memory import ARGON2ID_TYPE, BLOCK_WORDS, SLICES, fill_memory
from vyre.ops.hash.blake import BLAKE2B, pack_parameter_word
from vyre.ops.hash.blocks import Block
from vyre.ops.hash.driver import Digest, Messages, hash_items
from vyre.ops.hash.family import family
from vyre.ops.kit.arguments import Where, parse_int
from vyre.ops.kit.batch_arguments import (
    UncheckedBatch,
    check_batches,
    parse_batch_arguments,
    rows_to_batch,
)
from vyre.ops.kit.concatenation import Items, concatenate_items, rows_to_items
from vyre.ops.kit.items import get_item_length, make_single_item_offsets
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.swar import extract_byte
from vyre.ops.kit.word_access import load_words
from vyre.ops.kit.words import narrow_words
from vyre.plans import Array, Size, empty, let, plan, repeat, zeros
from vyre_spec import BYTES, U32
from vyre_spec.plans import BindingLimit

_VERSION = 0x13
_SEED_WORDS = 18
_MAX_MEMORY_KIB = 1 << 21
"""The maximum memory of all passwords that are hashed concurrently."""
_BASE_PARAMETER_WORD = pack_parameter_word(0)


@family.op()
def argon2id(
    secret: Messages,
    salt: Messages,
    time_cost: int = 3,
    memory_cost: int = 65_536,
    parallelism: int = 4,
    hash_len: int = 32,
    *,
    backend: Where = None,
) -> Digest:
    """Return the raw Argon2id tag (version 1.3) of each password in `secret`, of `hash_len` bytes.

    Each `salt` has at least 8 bytes. `time_cost` is the number of passes, and `parallelism` the
    number of lanes. `memory_cost` is in KiB, up to 2 GiB. The memory of one password cannot be
    split, so it must fit in one binding. As many passwords as fit in one binding are hashed
    concurrently.
    """
    call = parse_batch_arguments(secret=secret, salt=rows_to_batch(salt))
    lane_count = parse_int("parallelism", parallelism, 1, 4096)
    tag_length = parse_int("hash_len", hash_len, 4, 16_384)
    pass_count = parse_int("time_cost", time_cost, 1)
    memory_kib = parse_int("memory_cost", memory_cost, 2 * SLICES * lane_count, _MAX_MEMORY_KIB)
    header = np.array(
        [lane_count, tag_length, memory_kib, pass_count, _VERSION, ARGON2ID_TYPE], "<u4"
    ).view(np.uint8)
    sizes = call.item_count, pass_count, lane_count, memory_kib // (SLICES * lane_count), tag_length
    return call.format_digests(
        _argon2id(header, *call.arguments, *sizes, backend=backend), tag_length
    )


@plan
def _argon2id(
    header: Array,
    secret: UncheckedBatch,
    salt: UncheckedBatch,
    count: Size,
    pass_count: Size,
    lane_count: Size,
    segment_length: Size,
    tag_length: Size,
) -> Array:
    secrets, salts = check_batches(secret, salt)
    _check_salts[salts[1].length - 1](salts[1])
    empty_key_and_associated_data = zeros(BYTES, 8), make_single_item_offsets(let(8))
    parts = (
        (header, make_single_item_offsets(header.length)),
        *_prefix_with_lengths(secrets),
        *_prefix_with_lengths(salts),
        empty_key_and_associated_data,
    )
    digests = hash_items(BLAKE2B, *concatenate_items(count, *parts))

    memory_kib = let(segment_length * SLICES * lane_count)
    tag_words = let(tag_length.div_ceil(4))
    group_size = let(
        ((BindingLimit() // 1024).min(_MAX_MEMORY_KIB) // memory_kib).max(1).min(count)
    )
    memory = empty(U32, group_size * memory_kib * BLOCK_WORDS)
    tags = empty(U32, count * tag_words)
    for group in repeat(count.div_ceil(group_size)):
        first_item = let(group * group_size)
        item_count = let((count - first_item).min(group_size))
        row_count = let(item_count * lane_count)
        seeds = mapped(
            _get_seed_word,
            U32,
            row_count * 2 * _SEED_WORDS,
            given=(digests, first_item, lane_count, row_count),
        )
        _compute_variable_length_hash[row_count * 2](seeds, _SEED_WORDS, memory, 0, 4 * BLOCK_WORDS)
        fill_memory(memory, row_count, lane_count, segment_length, pass_count)
        last_column = (segment_length * SLICES - 1) * row_count
        final_blocks = mapped(
            _get_final_block_word,
            U32,
            item_count * BLOCK_WORDS,
            given=(memory, last_column, lane_count),
        )
        _compute_variable_length_hash[item_count](
            final_blocks, BLOCK_WORDS, tags, first_item, tag_length
        )
    return mapped(_get_tag_byte, BYTES, count * tag_length, given=(tags, tag_length))


def _prefix_with_lengths(items: Items) -> tuple[Items, Items]:
    """Return the length of each of `items` as four little-endian bytes, followed by `items`."""
    count = items[1].length - 1
    length_bytes = mapped(_get_length_byte, BYTES, count * 4, given=(items[1],))
    return rows_to_items(length_bytes, count, 4), items


@vyre.kernel(bounds="zero")
def _check_salts(offsets: In[u32]) -> None:
    item = u32(vyre.invocation_id())
    if get_item_length(item, offsets) < 8:
        vyre.trap("the salt at this item index is shorter than the minimum of 8 bytes", item)


@vyre.function
def _get_length_byte(index: u32, offsets: In[u32]) -> u32:
    return extract_byte(get_item_length(index // 4, offsets), index % 4)


@vyre.function
def _get_seed_word(
    index: u32, digests: In, first_item: u32, lane_count: u32, row_count: u32
) -> Any:
    """Return word `index` of the inputs to H' that generate the first two columns.

    The input for one block is its item's H_0 from `digests`, its column index and its lane index. A
    column has `row_count` blocks: `lane_count` for each item from `first_item` on.
    """
    block_index, word_index = divmod(index, _SEED_WORDS)
    column = block_index // row_count
    item = first_item + block_index % row_count // lane_count
    lane_index = block_index % lane_count
    if word_index < 16:
        return load_words(digests, 16 * item + word_index, 1)[0]
    return column if word_index == 16 else lane_index


@vyre.function
def _get_final_block_word(index: u32, memory: In[u32], last_column: u32, lane_count: u32) -> u32:
    """Return word `index` of the final blocks: per item, the XOR of its lanes' last blocks.

    Each item has `lane_count` lanes, and the last blocks start at block `last_column` of `memory`.
    """
    item, word_index = divmod(index, BLOCK_WORDS)
    result = u32(0)
    for lane_index in range(lane_count):
        result ^= memory[(last_column + item * lane_count + lane_index) * BLOCK_WORDS + word_index]
    return result


@vyre.function
def _get_tag_byte(index: u32, tags: In[u32], tag_length: u32) -> u32:
    item, byte_index = divmod(index, tag_length)
    return extract_byte(tags[item * ((tag_length + 3) // 4) + byte_index // 4], byte_index % 4)


@vyre.kernel(bounds="zero")
def _compute_variable_length_hash(
    rows: In[u32], input_words: u32, out: Out[u32], first_row: u32, output_length: u32
) -> None:
    """Write H' of each of `rows`, of `output_length` bytes, to `out` from row `first_row` on.

    An input row has `input_words` words. Beyond 64 bytes, each digest contributes its first half to
    the output and is hashed again.
    """
    row = u32(vyre.invocation_id())
    output_words = (output_length + 3) // 4
    block_count = input_words // 32 + 1
    digest_count = (max(output_length, 64) - 1) // 32
    state = BLAKE2B.initialize_state((_BASE_PARAMETER_WORD | min(output_length, 64),))
    for iteration in range(block_count + digest_count - 1):
        step = u32(iteration)
        output_offset = 32 * (max(step + 1, block_count) - block_count)
        if step < block_count:
            indices = [32 * step + k - 1 for k in range(32)]
            words = [vyre.select(k < input_words, rows[row * input_words + k], 0) for k in indices]
            words = [output_length if step == 0 else words[0], *words[1:]]
            block = Block(words, 128 * step, 4 + 4 * input_words, step == block_count - 1)
        else:
            block = Block(
                (*narrow_words(state), *[u32(0) for _ in range(16)]), u32(0), u32(64), True
            )
            state = BLAKE2B.initialize_state(
                (_BASE_PARAMETER_WORD | min(output_length - output_offset, 64),)
            )
        state = BLAKE2B.absorb_block(state, block, ())
        for k, word in enumerate(narrow_words(state)):
            if output_offset // 4 + k < output_words:
                out[(first_row + row) * output_words + output_offset // 4 + k] = word
