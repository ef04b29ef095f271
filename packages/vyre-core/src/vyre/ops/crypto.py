"""ChaCha20 (RFC 8439), with a 32-byte key, a 12-byte nonce and a 32-bit block counter.

`key` and `nonce` are each either `Data`, which is broadcast to every item, or a `Batch`. Nothing
here authenticates a message, or is hardened against side channels. See
[Hashes and ciphers](hashes.md).
"""

import numpy as np

import vyre
from vyre import In, Out, u32
from vyre.ops.kit.arguments import Batch, Data, Result, Where, parse_int
from vyre.ops.kit.batch_arguments import (
    UncheckedBatch,
    check_batches,
    parse_batch_arguments,
    rows_to_batch,
)
from vyre.ops.kit.concatenation import Items, xor_bytes
from vyre.ops.kit.family import Family
from vyre.ops.kit.items import get_item_length, make_uniform_offsets, offsets_to_lengths
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.results import Bytes, convert_result_like
from vyre.ops.kit.rows import get_row_chunk, iter_row_chunks, store_row
from vyre.ops.kit.slicing import copy_slices
from vyre.ops.kit.word_access import load_words
from vyre.ops.kit.words import Words, add_words, apply_double_round, rotl, xor_words
from vyre.plans import Array, Size, empty, let, plan
from vyre_spec import BYTES, U32, ArgumentError

family = Family("crypto")

_BLOCK_SIZE = 64
_KEY_SIZE = 32
_NONCE_SIZE = 12
_CONSTANTS = tuple(np.frombuffer(b"expand 32-byte k", "<u4").tolist())


@family.op()
def chacha20_block(
    key: Data | Batch, counter: int, nonce: Data | Batch, *, backend: Where = None
) -> bytes | Result:
    """Return block `counter` of the keystream of `key` and `nonce`.

    The result is 64 bytes, or a `uint8` row per batch item.
    """
    call = parse_batch_arguments(key=rows_to_batch(key), nonce=rows_to_batch(nonce))
    _check_total_sizes(*call.arguments)
    blocks = _generate_blocks(
        call.item_count, parse_int("counter", counter), *call.arguments, backend=backend
    )
    return call.format_digests(blocks, _BLOCK_SIZE)


@family.op()
def chacha20(
    key: Data | Batch,
    nonce: Data | Batch,
    data: Data | Batch,
    counter: int = 0,
    *,
    backend: Where = None,
) -> Bytes:
    """Encrypt or decrypt each item of `data`, starting at block `counter` of its keystream.

    The result has the form of `data`. Items with the same `key` and `nonce` get the same keystream,
    which leaks their plaintexts.
    """
    call = parse_batch_arguments(key=rows_to_batch(key), nonce=rows_to_batch(nonce), data=data)
    keys, nonces, (_, offsets) = call.arguments
    _check_total_sizes(keys, nonces)
    if call.is_batch and offsets is None:
        cause = (
            f"data is a single message, but key or nonce is a batch of length {call.item_count:,}"
        )
        raise ArgumentError(cause, "pass data as a batch of the same length")
    output = _chacha20(parse_int("counter", counter), *call.arguments, backend=backend)
    return convert_result_like(data, output, offsets)


def _check_total_sizes(*arguments: tuple[Result, Result | None]) -> None:
    """Check the total sizes of the key and nonce `arguments`. The device checks each item."""
    for name, size, (data, offsets) in zip(
        ("key", "nonce"), (_KEY_SIZE, _NONCE_SIZE), arguments, strict=True
    ):
        if len(data) != size * (1 if offsets is None else len(offsets) - 1):
            raise ArgumentError(
                f"{name} has {len(data):,} bytes", f"pass exactly {size} bytes per {name}"
            )


@plan
def _generate_blocks(
    count: Size, counter: Size, key: UncheckedBatch, nonce: UncheckedBatch
) -> Array:
    keys, nonces = check_batches(key, nonce)
    return _generate_keystream(
        keys, nonces, counter, make_uniform_offsets(count + 1, 1), count * _BLOCK_SIZE
    )


@plan
def _chacha20(
    counter: Size, key: UncheckedBatch, nonce: UncheckedBatch, message: UncheckedBatch
) -> Array:
    """Return `message` XORed with the keystream of `key` and `nonce`, from block `counter` on.

    For a batch, each item's keystream is generated block-aligned, and then copied to the item's
    offset.
    """
    keys, nonces, (data, offsets) = check_batches(key, nonce, message)
    count = let(offsets.length - 1)
    first_blocks = mapped(_get_first_block, U32, count + 1, given=(offsets, counter))
    if not message[1]:
        return _generate_keystream(keys, nonces, counter, first_blocks, data.length, data)
    keystream = _generate_keystream(
        keys, nonces, counter, first_blocks, (count + data.length // _BLOCK_SIZE) * _BLOCK_SIZE
    )
    starts = mapped(_get_block_offset, U32, count, (first_blocks,))
    keystream = copy_slices(keystream, starts, offsets_to_lengths(offsets), offsets, data.length)
    return xor_bytes(data.length, data, keystream)


@vyre.function
def _get_first_block(item: u32, offsets: In[u32], counter: u32) -> u32:
    """Return the index of the first keystream block of `item`, and trap if `counter` overflows.

    `offsets` delimits the items. The formula reserves enough blocks for every item without a prefix
    sum.
    """
    length = get_item_length(item, offsets) if item + 1 < len(offsets) else 0
    if length and (length - 1) // _BLOCK_SIZE > ~counter:
        vyre.trap("the block counter overflows u32 at this item index; pass a lower counter", item)
    return u32(item + offsets[item] // _BLOCK_SIZE)


@vyre.function
def _get_block_offset(_: u32, block: u32) -> u32:
    return block * _BLOCK_SIZE


def _generate_keystream(
    keys: Items, nonces: Items, counter: Size, first_blocks: Array, length: Size, *inputs: Array
) -> Array:
    """Return `length` bytes of keystream, XORed with any `inputs`.

    Item k uses its entries of `keys` and `nonces`, and counts blocks from `counter`. Its keystream
    starts at block `first_blocks[k]`.
    """
    for (_, offsets), size in ((keys, _KEY_SIZE), (nonces, _NONCE_SIZE)):
        _check_lengths[offsets.length - 1](offsets, size)
    out = empty(BYTES, length)
    for chunk in iter_row_chunks(let(length.div_ceil(_BLOCK_SIZE)), _BLOCK_SIZE):
        chunk_out, *chunk_inputs = [
            get_row_chunk(chunk, array, _BLOCK_SIZE) for array in (out, *inputs)
        ]
        _generate_keystream_blocks[chunk.count](
            keys[0], nonces[0], first_blocks, tuple(chunk_inputs), chunk_out, counter, chunk.start
        )
    return out


@vyre.kernel(bounds="zero")
def _check_lengths(offsets: In[u32], size: u32) -> None:
    item = u32(vyre.invocation_id())
    if get_item_length(item, offsets) != size:
        vyre.trap("at this item index, the key is not 32 bytes or the nonce is not 12 bytes", item)


@vyre.kernel(bounds="zero")
def _generate_keystream_blocks(
    keys: In,
    nonces: In,
    first_blocks: In[u32],
    inputs: tuple[In, ...],
    out: Out,
    counter: u32,
    first_row: u32,
) -> None:
    row = u32(vyre.invocation_id())
    block = first_row + row
    item = find_segment(block, first_blocks)
    key, nonce = [
        load_words(source, min(item, u32(len(source)) // size - 1), size // 4)
        for source, size in ((keys, _KEY_SIZE), (nonces, _NONCE_SIZE))
    ]
    state = (
        *[u32(constant) for constant in _CONSTANTS],
        *key,
        counter + block - first_blocks[item],
        *nonce,
    )
    words = state
    for _ in range(10):
        words = apply_double_round(words, _apply_quarter_round)
    words = add_words(words, state)
    for input_array in inputs:
        words = xor_words(words, load_words(input_array, row, len(words)))
    store_row(out, row, words)


@vyre.function
def _apply_quarter_round(_: int, a: u32, b: u32, c: u32, d: u32) -> Words:
    for d_rotation, b_rotation in ((16, 12), (8, 7)):
        a += b
        d = rotl(d ^ a, d_rotation)
        c += d
        b = rotl(b ^ c, b_rotation)
    return a, b, c, d
