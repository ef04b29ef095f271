"""The HMAC-based key derivation functions HKDF (RFC 5869) and PBKDF2 (RFC 8018)."""

from collections.abc import Callable

import vyre
from vyre import Const, In, InOut, u32
from vyre.ops.hash.blocks import MAX_BLOCKS_PER_DISPATCH, Block, Hash
from vyre.ops.hash.driver import Digest, Messages
from vyre.ops.hash.family import family
from vyre.ops.hash.keyed import (
    INNER_PAD,
    OUTER_PAD,
    HashName,
    compute_hmac,
    compute_macs,
    pad_keys,
    resolve_digest,
)
from vyre.ops.kit.arguments import Where, parse_int
from vyre.ops.kit.batch_arguments import (
    UncheckedBatch,
    check_batches,
    parse_batch_arguments,
    rows_to_batch,
)
from vyre.ops.kit.concatenation import Items, concatenate_items, rows_to_items, xor_bytes
from vyre.ops.kit.items import make_single_item_offsets
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.rows import (
    extract_columns,
    get_row_chunk,
    iter_row_chunks,
    set_columns,
    store_row,
)
from vyre.ops.kit.states import select_state
from vyre.ops.kit.swar import LANE_LOW_BITS
from vyre.ops.kit.word_access import load_words
from vyre.ops.kit.words import xor_words
from vyre.plans import Array, Size, empty, let, plan, repeat
from vyre_spec import BYTES

_ITERATIONS_PER_DISPATCH = MAX_BLOCKS_PER_DISPATCH // 2
_MAX_KEY_LENGTH = 1 << 16


@family.op()
def hkdf_extract(
    salt: Messages, ikm: Messages, digest: HashName = "sha256", *, backend: Where = None
) -> Digest:
    """Return the pseudorandom key that HKDF-Extract derives from the keying material `ikm`.

    `salt` may be empty. `digest` names the hash function of the HMAC.
    """
    algorithm = resolve_digest("digest", digest)
    call = parse_batch_arguments(salt=rows_to_batch(salt), ikm=ikm)
    keys = compute_hmac(algorithm, call.item_count, *call.arguments, backend=backend)
    return call.format_digests(keys, algorithm.result_size)


@family.op()
def hkdf_expand(
    prk: Messages,
    info: Messages = b"",
    length: int = 32,
    digest: HashName = "sha256",
    *,
    backend: Where = None,
) -> Digest:
    """Return the `length` bytes that HKDF-Expand derives from the pseudorandom key `prk`.

    `info` is the context string. `length` is at most 255 times the size of `digest`.
    """
    algorithm = resolve_digest("digest", digest)
    call = parse_batch_arguments(prk=rows_to_batch(prk), info=info)
    length = parse_int("length", length, 0, 255 * algorithm.result_size)
    keys = _hkdf_expand(algorithm, call.item_count, length, *call.arguments, backend=backend)
    return call.format_digests(keys, length)


@family.op()
def pbkdf2(
    hash_name: HashName,
    password: Messages,
    salt: Messages,
    iterations: int,
    dklen: int | None = None,
    *,
    backend: Where = None,
) -> Digest:
    """Return the key that PBKDF2-HMAC derives from `password`, like `hashlib.pbkdf2_hmac`.

    It runs `iterations` rounds of HMAC with the digest `hash_name` on `salt`. `dklen` is the key's
    length in bytes, at most 65,536.
    """
    algorithm = resolve_digest("hash_name", hash_name)
    call = parse_batch_arguments(password=password, salt=rows_to_batch(salt))
    length = (
        algorithm.result_size if dklen is None else parse_int("dklen", dklen, 1, _MAX_KEY_LENGTH)
    )
    sizes = call.item_count, length, parse_int("iterations", iterations, 1)
    return call.format_digests(_pbkdf2(algorithm, *sizes, *call.arguments, backend=backend), length)


@plan
def _hkdf_expand(
    algorithm: Hash, count: Size, length: Size, prk: UncheckedBatch, info: UncheckedBatch
) -> Array:
    secrets, infos = check_batches(prk, info)
    keys = pad_keys(algorithm, secrets)
    digest_size = algorithm.result_size

    def compute_block(block_index: Size, out: Array) -> Array:
        width = let(block_index.min(1) * digest_size)
        previous = rows_to_items(
            extract_columns(out, count, length, (block_index - 1) * digest_size, width),
            count,
            width,
        )
        return compute_macs(
            algorithm, count, keys, previous, infos, _encode_big_endian(block_index + 1, 1)
        )

    return _concatenate_blocks(count, length, digest_size, compute_block)


@plan
def _pbkdf2(
    algorithm: Hash,
    count: Size,
    length: Size,
    iterations: Size,
    password: UncheckedBatch,
    salt: UncheckedBatch,
) -> Array:
    passwords, salts = check_batches(password, salt)
    keys = pad_keys(algorithm, passwords if password[1] else concatenate_items(count, passwords))

    def compute_block(block_index: Size, _: Array) -> Array:
        latest_macs = compute_macs(
            algorithm, count, keys, salts, _encode_big_endian(block_index + 1, 4)
        )
        xor_sums = xor_bytes(latest_macs.length, latest_macs)
        for chunk in iter_row_chunks(count, algorithm.block_size):
            arrays = [
                get_row_chunk(chunk, array, algorithm.result_size)
                for array in (latest_macs, xor_sums)
            ]
            chunk_keys = get_row_chunk(chunk, keys, algorithm.block_size)
            for dispatch_index in repeat((iterations - 1).div_ceil(_ITERATIONS_PER_DISPATCH)):
                iteration_count = (iterations - 1 - dispatch_index * _ITERATIONS_PER_DISPATCH).min(
                    _ITERATIONS_PER_DISPATCH
                )
                _iterate_pbkdf2[chunk.count](
                    algorithm, chunk_keys, *arrays, algorithm.default_parameters, iteration_count
                )
        return xor_sums

    return _concatenate_blocks(count, length, algorithm.result_size, compute_block)


def _concatenate_blocks(
    count: Size, length: Size, block_size: int, compute_block: Callable[[Size, Array], Array]
) -> Array:
    """Return `count` rows of `length` bytes, generated `block_size` bytes at a time.

    `compute_block(block_index, rows)` returns the next block of every row.
    """
    out = empty(BYTES, count * length)
    for block_index in repeat(length.div_ceil(block_size)):
        set_columns(
            out,
            count,
            length,
            block_index * block_size,
            compute_block(block_index, out),
            block_size,
        )
    return out


def _encode_big_endian(number: Size, byte_count: int) -> Items:
    data = mapped(_get_big_endian_byte, BYTES, let(byte_count), given=(number, byte_count))
    return data, make_single_item_offsets(let(byte_count))


@vyre.function
def _get_big_endian_byte(index: u32, number: u32, byte_count: u32) -> u32:
    return (number >> (8 * (byte_count - 1 - index))) & 0xFF


@vyre.kernel(bounds="zero")
def _iterate_pbkdf2(
    algorithm: Const[Hash],
    keys: In,
    latest_macs: InOut,
    xor_sums: InOut,
    parameters: tuple[In, ...],
    iteration_count: u32,
) -> None:
    """Apply HMAC to `latest_macs` `iteration_count` times, and XOR each result into `xor_sums`.

    The HMAC uses the hash `algorithm` with its `parameters`. An iteration absorbs two blocks,
    because the states after the padded `keys` are cached. The first two steps of the loop compute
    those states, so that the hash's code is inlined only once.
    """
    item = u32(vyre.invocation_id())
    digest_words = algorithm.result_size // 4
    block_size = algorithm.block_size
    digest = load_words(latest_macs, item, digest_words)
    xor_sum = load_words(xor_sums, item, digest_words)
    inner = outer = algorithm.initialize_state(parameters)
    for step in range(2 * iteration_count + 2):
        is_outer = step % 2 == 1
        is_key = step < 2
        words = (*digest, *[u32(0) for _ in range(block_size // 4 - digest_words)])
        if is_key:
            pad = u32(OUTER_PAD * LANE_LOW_BITS if is_outer else INNER_PAD * LANE_LOW_BITS)
            words = tuple([word ^ pad for word in load_words(keys, item, block_size // 4)])
        message_block = Block(
            words, u32(not is_key) * block_size, u32(block_size + 4 * digest_words), not is_key
        )
        state = algorithm.absorb_block(
            select_state(is_outer, outer, inner), message_block, parameters
        )
        if is_key:
            inner = select_state(is_outer, inner, state)
            outer = select_state(is_outer, state, outer)
        else:
            digest = algorithm.finalize(state, message_block, None, parameters)[:digest_words]
            if is_outer:
                xor_sum = xor_words(xor_sum, digest)
    store_row(latest_macs, item, digest)
    store_row(xor_sums, item, xor_sum)
