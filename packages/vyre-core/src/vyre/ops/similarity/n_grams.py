"""N-grams, the substrings of n consecutive bytes, and their histogram."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.kit.arguments import Data, Result, Where, parse_bytes, parse_int
from vyre.ops.kit.radix_sort import radix_sort_pairs
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.ops.kit.swar import low_bit_mask
from vyre.ops.kit.windows import gather_words, load_across_chunks
from vyre.ops.kit.words import select_bits
from vyre.ops.similarity.family import family
from vyre.plans import Array, Size, empty, let, pieces, plan, read, zeros
from vyre_spec import BYTES, U32, U64, Type, plans

MAX_PACKED_LENGTH = 8
"""The maximum length of an n-gram that is packed into a u64."""


class NgramCounts(NamedTuple):
    grams: Result
    counts: Result


@family.op()
def ngrams(data: Data, n: int, *, backend: Where = None) -> Result:
    """Return rows of uint8, where row i is `data[i:i + n]`. Fewer than `n` bytes give no rows."""
    data = parse_bytes("data", data)
    n = parse_int("n", n, 1)
    row_count = max(len(data) - n + 1, 0)
    size = parse_int("the size of the result", row_count * n)
    return _gather_ngrams(data, n, size, backend=backend).reshape((row_count, n))


@plan
def _gather_ngrams(data: Array, n: Size, size: Size) -> Array:
    return gather_words(_load_ngram_words, data, size, (n,))


@vyre.function
def _load_ngram_words(read: Callable[..., Any], offset: u32, n: u32) -> Any:
    """Return the four words at byte `offset` of the result, whose rows have `n` bytes.

    `read(start, count)` loads `count` words of the input from byte `start`. A word has the rest of
    one row, and then possibly bytes from `n - 1` offsets further back.
    """
    row, column = divmod(offset, n)
    row_step, column_step = divmod(u32(4), n)
    words: tuple[Any, ...] = ()
    for _ in vyre.unroll(range(4)):
        (word,) = read(row + column, 1)
        remaining = n - column
        if remaining < 4:
            word = select_bits(low_bit_mask(8 * remaining), word, read(row + 1 - remaining, 1)[0])
        words = (*words, word)
        wraps = column_step >= remaining
        row += row_step + wraps
        column = vyre.select(wraps, column_step - remaining, column + column_step)
    return words


@family.op()
def ngram_histogram(data: Data, n: int, *, backend: Where = None) -> NgramCounts:
    """Return `grams`, the distinct rows of `ngrams` in ascending order, and their u32 `counts`.

    The n-grams are those of `data`, and `n` is from 1 to 8. The op synchronizes with the device, to
    read the number of distinct rows.
    """
    data = parse_bytes("data", data)
    n = parse_int("n", n, 1, MAX_PACKED_LENGTH)
    grams, counts = _count_ngrams(data, n, U32 if n <= 4 else U64, backend=backend)
    return NgramCounts(grams.reshape((len(counts), n)), counts)


@plan
def _count_ngrams(data: Array, n: Size, key_type: Type) -> tuple[Array, Array]:
    ngram_count = let(data.length + 1 - n)
    keys = empty(key_type, ngram_count)
    ends = empty(U32, ngram_count)
    for chunk in pieces(ngram_count, [keys]):
        _pack_keys[chunk.count](chunk.of(data), chunk.next.of(data), chunk.of(keys), n)
    (keys,) = radix_sort_pairs(keys)
    for chunk in pieces(ngram_count, [keys]):
        _mark_run_ends[chunk.count](chunk.of(keys), chunk.next.of(keys), chunk.of(ends))
    ranks = counts_to_offsets(ends)
    distinct_count = read(ranks, ngram_count)
    grams = empty(BYTES, distinct_count * n)
    counts = zeros(U32, distinct_count)
    for chunk in pieces(ngram_count, [keys]):
        for window in pieces(distinct_count, [keys]):
            rows = plans.Piece(index=window.descriptor.index, length=n * window.descriptor.length)
            parts = *chunk.slice_arrays((keys, ends, ranks)), replace(grams, piece=rows)
            _write_histogram[chunk.count](*parts, window.of(counts), chunk.start, window.start, n)
    return grams, counts


@vyre.function
def pack_bytes(
    type_: Any, data: In[bytes], next_chunk: In[bytes], start: u32, byte_count: u32
) -> Any:
    """Return `byte_count` bytes of `data` from `start` as a big-endian integer of `type_`.

    Bytes past the end of `data` come from `next_chunk`.
    """
    number = type_(0)
    for k in range(byte_count):
        number = (number << 8) | type_(load_across_chunks(data, next_chunk, start + k))
    return number


@vyre.kernel(bounds="zero")
def _pack_keys(data: In[bytes], next_chunk: In[bytes], keys: Out, n: u32) -> None:
    index = u32(vyre.invocation_id())
    keys[index] = pack_bytes(keys.dtype, data, next_chunk, index, n)


@vyre.kernel(bounds="zero")
def _mark_run_ends(keys: In, next_chunk: In, ends: Out[u32]) -> None:
    """Flag in `ends` the last element of each run of equal `keys`, which `next_chunk` continues."""
    index = u32(vyre.invocation_id())
    ends[index] = u32(
        (index + 1 == u32(len(keys)) + len(next_chunk))
        | (keys[index] != load_across_chunks(keys, next_chunk, index + 1))
    )


@vyre.kernel(bounds="zero")
def _write_histogram(
    keys: In,
    ends: In[u32],
    ranks: In[u32],
    grams: Out[bytes],
    counts: InOut[u32],
    start: u32,
    base: u32,
    n: u32,
) -> None:
    """Write the n-gram of each run of equal `keys` to `grams`, `n` bytes each, and count it.

    `keys` is the chunk at index `start`. `ends` flags the last key of a run, and `ranks` has its
    run's index. `grams` and `counts` begin at run `base`. A run's count is its stop minus the
    previous run's stop.
    """
    index = u32(vyre.invocation_id())
    row = ranks[index] - base
    stop = start + index + 1
    if ends[index]:
        vyre.atomic_add(counts, row, stop)
        vyre.atomic_add(counts, row + 1, -stop)
        for k in range(n if row < len(counts) else 0):
            grams[row * n + k] = u32(keys[index] >> (8 * (n - 1 - k))) & 0xFF
