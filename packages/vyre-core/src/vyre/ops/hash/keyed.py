"""HMAC (RFC 2104) over any digest, computed as in its definition: concatenate, then hash."""

from collections.abc import Callable
from typing import Any

import vyre
from vyre import In, u32
from vyre.ops.hash import blake, legacy, sha2, sha3
from vyre.ops.hash.blocks import Hash
from vyre.ops.hash.driver import Digest, Messages, hash_items
from vyre.ops.hash.family import family
from vyre.ops.kit.arguments import Where
from vyre.ops.kit.batch_arguments import (
    UncheckedBatch,
    check_batches,
    parse_batch_arguments,
    rows_to_batch,
)
from vyre.ops.kit.concatenation import Items, concatenate_items, rows_to_items, xor_bytes
from vyre.ops.kit.items import get_item_length, make_uniform_offsets
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.slicing import copy_slices
from vyre.plans import Array, Size, let, plan
from vyre_spec import U32, ArgumentError

type HashName = str | Callable[..., Any]

INNER_PAD = 0x36
OUTER_PAD = 0x5C
DIGESTS: dict[str, Hash] = {
    "md5": legacy.MD5,
    "sha1": legacy.SHA1,
    "ripemd160": legacy.RIPEMD160,
    "sha224": sha2.SHA224,
    "sha256": sha2.SHA256,
    "sha384": sha2.SHA384,
    "sha512": sha2.SHA512,
    "sha3_256": sha3.SHA3_256,
    "sha3_512": sha3.SHA3_512,
    "blake2s": blake.BLAKE2S,
    "blake2b": blake.BLAKE2B,
    "blake3": blake.BLAKE3,
}


def resolve_digest(parameter_name: str, digest: HashName) -> Hash:
    """Return the algorithm for `digest`: a name, an op, or a constructor from `hashlib`.

    `parameter_name` identifies `digest` in the error message.
    """
    name = str(getattr(digest, "__name__", digest)).lower().removeprefix("openssl_")
    algorithm = DIGESTS.get(name.replace("sha-", "sha").replace("-", "_"))
    if algorithm is None:
        cause = f"{parameter_name} is {digest!r:.60}, which is not a supported digest"
        raise ArgumentError(cause, f"pass one of {', '.join(DIGESTS)}")
    return algorithm


@family.op()
def hmac(
    key: Messages, msg: Messages, digest: HashName = "sha256", *, backend: Where = None
) -> Digest:
    """Return the HMAC of each message in `msg`, like `hmac.digest`. `key` may also be a batch."""
    algorithm = resolve_digest("digest", digest)
    call = parse_batch_arguments(key=rows_to_batch(key), msg=msg)
    return call.format_digests(
        compute_hmac(algorithm, call.item_count, *call.arguments, backend=backend),
        algorithm.result_size,
    )


@plan
def compute_hmac(
    algorithm: Hash, count: Size, key: UncheckedBatch, message: UncheckedBatch
) -> Array:
    keys, messages = check_batches(key, message)
    return compute_macs(algorithm, count, pad_keys(algorithm, keys), messages)


def pad_keys(algorithm: Hash, keys: Items) -> Array:
    """Return `keys`, each zero-padded to one block of `algorithm`. A longer key is hashed first."""
    data, offsets = keys
    block_size = algorithm.block_size
    digest_size = algorithm.result_size
    count = let(offsets.length - 1)
    row_offsets = make_uniform_offsets(count + 1, block_size)
    total_bytes = let(count * block_size)
    short_lengths, long_lengths = (
        mapped(get_length, U32, count, given=(offsets, block_size, digest_size))
        for get_length in (_get_short_key_length, _get_hashed_key_length)
    )
    short_keys = copy_slices(data, offsets, short_lengths, row_offsets, total_bytes)
    hashed_keys = copy_slices(
        hash_items(algorithm, *keys),
        make_uniform_offsets(count, digest_size),
        long_lengths,
        row_offsets,
        total_bytes,
    )
    return xor_bytes(total_bytes, short_keys, hashed_keys)


def compute_macs(algorithm: Hash, count: Size, keys: Array, *parts: Items) -> Array:
    """Return the HMACs of `count` messages, each the concatenation of its `parts`.

    `algorithm` is the hash. `keys` holds one padded key for all messages, or one per message.
    """

    def hash_with_key(pad: int, *suffixes: Items) -> Array:
        padded_keys = xor_bytes(keys.length, keys, byte=pad)
        prefix = rows_to_items(
            padded_keys, keys.length // algorithm.block_size, algorithm.block_size
        )
        return hash_items(algorithm, *concatenate_items(count, prefix, *suffixes))

    return hash_with_key(
        OUTER_PAD, rows_to_items(hash_with_key(INNER_PAD, *parts), count, algorithm.result_size)
    )


@vyre.function
def _get_short_key_length(item: u32, offsets: In[u32], block_size: u32, digest_size: u32) -> u32:
    return (
        get_item_length(item, offsets) if get_item_length(item, offsets) <= block_size else u32(0)
    )


@vyre.function
def _get_hashed_key_length(item: u32, offsets: In[u32], block_size: u32, digest_size: u32) -> u32:
    return digest_size if get_item_length(item, offsets) > block_size else u32(0)
