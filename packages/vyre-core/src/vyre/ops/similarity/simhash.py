"""Charikar's SimHash: each bit is the majority vote of the hashes of the n-grams.

Votes are counted in 8-bit counters, eight per u64, so 255 n-grams at a time. That covers a short
item. The blocks of a longer item add their counters to its row of `vote_counts`.
"""

from collections.abc import Sequence

import vyre
from vyre import In, InOut, Out, u32, u64
from vyre.ops.kit.arguments import Result, Scalar, Where, is_batch, parse_int, to_scalar
from vyre.ops.kit.item_groups import MAX_GROUP_ELEMENTS, Batches, get_item_range, map_items
from vyre.ops.kit.offsets import for_each_segment
from vyre.ops.kit.windows import load_across_chunks
from vyre.ops.similarity.bit_planes import keep_low_bits
from vyre.ops.similarity.family import family
from vyre.ops.similarity.n_grams import MAX_PACKED_LENGTH, pack_bytes
from vyre.ops.similarity.pairs import Strings, parse_strings
from vyre.plans import Array, Size, pieces, plan, zeros
from vyre_spec import U32, U64

_HASH_BITS = 64
_BLOCK_SIZE = 255


@family.op()
def simhash64(data: Strings, n: int = 4, *, backend: Where = None) -> Scalar | Result:
    """Return a u64 fingerprint of each string in `data`. Similar strings differ in few bits.

    A bit is set if it is set in the hashes of more than half of the n-grams, repeats included. The
    hash is SplitMix64's first output, seeded with the n-gram as a big-endian number. `n` is from 1
    to 8. A string shorter than `n` is a single n-gram, and an empty string gives 0.
    """
    n = parse_int("n", n, 1, MAX_PACKED_LENGTH)
    hashes = _compute_simhashes(parse_strings("data", data), n, backend=backend)
    return hashes if is_batch(data) else to_scalar(hashes)


@plan
def _compute_simhashes(batch: Batches, n: Size) -> Array:
    def hash_group(group: Batches, hashes: Array) -> None:
        data, offsets = group
        vote_counts = zeros(
            U32, data.length.min(MAX_GROUP_ELEMENTS).div_ceil(_BLOCK_SIZE) * _HASH_BITS
        )
        for chunk in pieces(data.length, [data], at_least_one=True):
            parts = chunk.of(data), chunk.next.of(data), offsets, vote_counts
            _count_long_item_votes[chunk.count.div_ceil(_BLOCK_SIZE)](*parts, chunk.start, n)
            # Only a single long item has several chunks, and the last iteration writes its hash.
            _write_fingerprints[hashes.length](*parts, hashes, n)

    return map_items(hash_group, U64, batch)


@vyre.function
def _splitmix64(seed: u64) -> u64:
    x = seed + 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


@vyre.function
def _count_votes(
    data: In[bytes], next_chunk: In[bytes], start: u32, ngram_count: u32, n: u32
) -> list[u64]:
    """Count the votes of `ngram_count` n-grams from `start`. Byte j of word k is for bit 8j + k.

    Each n-gram is `n` bytes of `data`, which continues in `next_chunk`.
    """
    votes = [u64(0) for _ in range(8)]
    ngram = pack_bytes(u64, data, next_chunk, start, max(n, 1) - 1)
    for k in range(ngram_count):
        ngram = keep_low_bits(
            (ngram << 8) | u64(load_across_chunks(data, next_chunk, start + k + n - 1)), 8 * n
        )
        hash_ = _splitmix64(ngram)
        votes = [
            counters + ((hash_ >> bit) & 0x0101010101010101) for bit, counters in enumerate(votes)
        ]
    return votes


@vyre.function
def _extract_counters(votes: Sequence[u64], byte: u32) -> Sequence[u32]:
    return [u32(counters >> (8 * byte % _HASH_BITS)) & 0xFF for counters in votes]


@vyre.function
def _get_row_offset(start: u32) -> u32:
    """Return the offset in `vote_counts` of the long item at `start`.

    Long items start more than `_BLOCK_SIZE` apart, so each has its own row.
    """
    return start // _BLOCK_SIZE * _HASH_BITS


@vyre.kernel(bounds="zero")
def _count_long_item_votes(
    data: In[bytes],
    next_chunk: In[bytes],
    offsets: In[u32],
    vote_counts: InOut[u32],
    base: u32,
    n: u32,
) -> None:
    def add_votes(item: u32, start: u32, stop: u32) -> None:
        item_start, length = get_item_range(offsets, item)
        if length > _BLOCK_SIZE:
            count = max(min(stop, item_start + length + 1 - n), start) - start
            votes = _count_votes(data, next_chunk, start - base, count, n)
            for byte in range(8):
                for bit, total in enumerate(_extract_counters(votes, byte)):
                    vyre.atomic_add(
                        vote_counts, _get_row_offset(item_start) + 8 * byte + bit, total
                    )

    first = u32(vyre.invocation_id()) * _BLOCK_SIZE
    for_each_segment(
        offsets, base + first, base + first + min(len(data) - first, _BLOCK_SIZE), add_votes
    )


@vyre.kernel(bounds="zero")
def _write_fingerprints(
    data: In[bytes],
    next_chunk: In[bytes],
    offsets: In[u32],
    vote_counts: In[u32],
    hashes: Out[u64],
    n: u32,
) -> None:
    item = u32(vyre.invocation_id())
    start, length = get_item_range(offsets, item)
    ngram_length = min(n, length)
    is_long = length > _BLOCK_SIZE
    hash_ = u64(0)
    ngram_count = length + 1 - max(ngram_length, 1)
    votes = _count_votes(data, next_chunk, start, u32(0) if is_long else ngram_count, ngram_length)
    for byte in range(8):
        totals = _extract_counters(votes, byte)
        if is_long:
            totals = vyre.load_run(vote_counts, _get_row_offset(start) // 8 + byte, 8)
        bits = sum(u32(total > ngram_count // 2) << bit for bit, total in enumerate(totals))
        hash_ |= u64(bits) << (8 * byte % _HASH_BITS)
    hashes[item] = hash_
