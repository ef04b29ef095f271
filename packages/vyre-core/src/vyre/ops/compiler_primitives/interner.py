"""String interning, load-balanced over bytes regardless of the strings' lengths.

Each iteration hashes the unresolved strings, and the first string in each bucket is the candidate
for that bucket. A string that equals its candidate byte for byte is resolved. So a hash collision
costs another iteration, and never changes the result.
"""

from collections.abc import Callable

import vyre
from vyre import In, InOut, u32
from vyre.ops.compiler_primitives.family import family
from vyre.ops.kit.arguments import Batch, Result, Where, parse_batch
from vyre.ops.kit.items import get_item_length
from vyre.ops.kit.mapping import INVALID_INDEX, make_filled_array, mapped, set_flag
from vyre.ops.kit.offsets import check_offsets, for_each_segment
from vyre.ops.kit.scanning import compute_class_ids
from vyre.plans import Array, plan, read, repeat, until, zeros
from vyre_spec import BYTES, U32
from vyre_spec.limits import U32_MAX

_BYTES_PER_INVOCATION = 32


@family.op()
def string_interner(strings: Batch, *, backend: Where = None) -> Result:
    """Return a u32 id for each of `strings`, counting distinct ones from 0 by first occurrence."""
    return _string_interner(*parse_batch("strings", strings, BYTES), backend=backend)


@plan
def _string_interner(data: Array, offsets: Array) -> Array:
    count = offsets.length - 1
    offsets = check_offsets(offsets, data.length)
    first_occurrences = make_filled_array(U32, count, INVALID_INDEX)
    invocation_count = data.length.div_ceil(_BYTES_PER_INVOCATION)
    for seed in repeat(U32_MAX):
        hashes = zeros(U32, count)
        table = make_filled_array(U32, count * 2, INVALID_INDEX)
        is_incomplete = zeros(U32, 1)
        _hash_strings[invocation_count](data, offsets, first_occurrences, hashes, seed)
        _claim_buckets[count](first_occurrences, hashes, table)
        candidates = mapped(_find_candidate, U32, count, (hashes,), (offsets, table))
        _verify_candidates[invocation_count](data, offsets, first_occurrences, candidates)
        _resolve_strings[count](candidates, first_occurrences, is_incomplete)
        until(1 - read(is_incomplete))
    return compute_class_ids(first_occurrences, count)


@vyre.function
def _mix_bits(x: u32) -> u32:
    x = (x ^ (x >> 16)) * 0x9E3779B1
    x = (x ^ (x >> 15)) * 0x85EBCA77
    return x ^ (x >> 13)


@vyre.function
def _for_each_unresolved_range(
    data: In[bytes], offsets: In[u32], first_occurrences: In[u32], visit: Callable[..., None]
) -> None:
    """Call `visit(string, start, stop)` for each unresolved string in this invocation's bytes.

    `offsets` delimits the strings of `data`. A string is unresolved if its entry of
    `first_occurrences` is `INVALID_INDEX`.
    """

    def visit_if_unresolved(string: u32, start: u32, stop: u32) -> None:
        if first_occurrences[string] == INVALID_INDEX:
            visit(string, start, stop)

    first = u32(vyre.invocation_id()) * _BYTES_PER_INVOCATION
    for_each_segment(
        offsets, first, first + min(len(data) - first, _BYTES_PER_INVOCATION), visit_if_unresolved
    )


@vyre.kernel(bounds="zero")
def _hash_strings(
    data: In[bytes], offsets: In[u32], first_occurrences: In[u32], hashes: InOut[u32], seed: u32
) -> None:
    """Add to `hashes` the hash, with `seed`, of each unresolved string of `data`, `offsets`.

    A string is unresolved while `first_occurrences` has `INVALID_INDEX` for it. The hash is a sum,
    so ranges can arrive in any order.
    """

    def accumulate_hash(string: u32, start: u32, stop: u32) -> None:
        first = start - offsets[string]
        salt = _mix_bits(seed + 1)
        terms = (
            _mix_bits(_mix_bits((first + k) ^ salt) + data[start + k]) for k in range(stop - start)
        )
        vyre.atomic_add(hashes, string, sum(terms, u32(0)))

    _for_each_unresolved_range(data, offsets, first_occurrences, accumulate_hash)


@vyre.kernel(bounds="zero")
def _claim_buckets(first_occurrences: In[u32], hashes: In[u32], table: InOut[u32]) -> None:
    """Store in each bucket of `table` the first unresolved string that hashes to it.

    `hashes` has each string's hash, and `first_occurrences` has `INVALID_INDEX` for an unresolved
    one.
    """
    string = u32(vyre.invocation_id())
    bucket = hashes[string] % len(table)
    if first_occurrences[string] == INVALID_INDEX and vyre.atomic_load(table, bucket) > string:
        vyre.atomic_min(table, bucket, string)


@vyre.function
def _find_candidate(string: u32, hash_: u32, offsets: In[u32], table: In[u32]) -> u32:
    """Return the string in the bucket of `hash_` in `table`, if it is as long as `string`.

    Otherwise return `INVALID_INDEX`. `offsets` delimits the strings.
    """
    candidate = table[hash_ % len(table)]
    return (
        candidate
        if get_item_length(candidate, offsets) == get_item_length(string, offsets)
        else INVALID_INDEX
    )


@vyre.kernel(bounds="zero")
def _verify_candidates(
    data: In[bytes], offsets: In[u32], first_occurrences: In[u32], candidates: InOut[u32]
) -> None:
    """Set a string's entry of `candidates` to `INVALID_INDEX` if the two differ in any byte.

    This covers the strings of `data`, `offsets` that are unresolved in `first_occurrences`.
    """

    def compare_range(string: u32, start: u32, stop: u32) -> None:
        candidate_start = offsets[vyre.atomic_load(candidates, string)] + start - offsets[string]
        if any(data[start + k] != data[candidate_start + k] for k in range(stop - start)):
            vyre.atomic_max(candidates, string, INVALID_INDEX)

    _for_each_unresolved_range(data, offsets, first_occurrences, compare_range)


@vyre.kernel(bounds="zero")
def _resolve_strings(
    candidates: In[u32], first_occurrences: InOut[u32], is_incomplete: InOut[u32]
) -> None:
    """Copy the verified `candidates` into the unresolved entries of `first_occurrences`.

    Set `is_incomplete` if any string stays unresolved.
    """
    string = u32(vyre.invocation_id())
    if first_occurrences[string] == INVALID_INDEX:
        first_occurrences[string] = candidates[string]
        if candidates[string] == INVALID_INDEX:
            set_flag(is_incomplete)
