"""Finds the first occurrence of a short needle in one pass, without a DFA."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import vyre
from vyre import In, InOut, u32
from vyre.api import get_binding_limit, select_device
from vyre.ops.kit.arguments import Result, Where
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.monoids import extract_index
from vyre.ops.kit.swar import funnel_shift_right, low_bit_mask, reduce_or
from vyre.ops.kit.word_access import load_unaligned_words, load_words
from vyre.plans import Array, Size, let, plan, zeros
from vyre_spec import BOOL, I64, U32

_MAX_NEEDLE_LENGTH = 32
"""Bounds the work at each offset, for any text."""
_OFFSETS_PER_THREAD = 32


def can_search_directly(data: Result, needle: bytes, backend: Where) -> bool:
    binding_limit = get_binding_limit(backend, select_device(backend, [data]))
    return len(needle) <= _MAX_NEEDLE_LENGTH and len(data) <= binding_limit


def find_first_offset(data: Result, needle: bytes, backend: Where, *, as_bool: bool) -> Result:
    """Return one element: the first offset of `needle` in `data`, or -1.

    With `as_bool`, the element is whether `needle` occurs.
    """
    words = tuple(np.frombuffer(needle.ljust(_MAX_NEEDLE_LENGTH, b"\0"), "<u4"))
    return _find_first_offset(data, words, len(needle), as_bool, backend=backend)


@plan
def _find_first_offset(
    data: Array, needle: tuple[Array, ...], length: Size, as_bool: bool
) -> Array:
    found = zeros(U32, 1)
    offset_count = let(data.length + 1 - length)
    _search_needle[offset_count.div_ceil(_OFFSETS_PER_THREAD)](
        data, needle, length, offset_count, found
    )
    if as_bool:
        return mapped(lambda _, word: word != 0, BOOL, found.length, (found,))
    return mapped(lambda _, word: extract_index((~word,))[0], I64, found.length, (found,))


@vyre.kernel(bounds="zero")
def _search_needle(
    data: In, needle: tuple[In, ...], length: u32, offset_count: u32, found: InOut[u32]
) -> None:
    """Store the bitwise complement of the first offset of `needle` in `found`.

    `needle` holds `length` bytes as words, and the first `offset_count` offsets of `data` are
    tried. The first four bytes filter the candidates for a full comparison.
    """
    thread_index = u32(vyre.invocation_id())
    masks = [low_bit_mask(8 * (max(length, k) - k)) for k in range(0, _MAX_NEEDLE_LENGTH, 4)]
    words = (
        *load_words(data, thread_index, _OFFSETS_PER_THREAD // 4),
        *load_words(data, (thread_index + 1) * (_OFFSETS_PER_THREAD // 4), 1),
    )
    prefixes = [
        funnel_shift_right(words[k // 4], words[k // 4 + 1], k % 4 * 8)
        for k in range(_OFFSETS_PER_THREAD)
    ]
    differences = [(prefix ^ needle[0]) & masks[0] for prefix in prefixes]
    if min(differences) == 0:
        candidates = reduce_or(
            [u32(difference == 0) << k for k, difference in enumerate(differences)]
        )
        for _ in range(vyre.popcount(candidates)):
            offset = thread_index * _OFFSETS_PER_THREAD + vyre.ctz(candidates)
            if offset < offset_count and _are_equal_under_masks(
                load_unaligned_words(data, offset, len(needle)), needle, masks
            ):
                if vyre.atomic_load(found, 0) < ~offset:
                    vyre.atomic_max(found, 0, ~offset)
                break
            candidates &= candidates - 1


@vyre.function
def _are_equal_under_masks(
    words: Sequence[u32], other_words: Sequence[Any], masks: Sequence[u32]
) -> bool:
    return (
        reduce_or([(x ^ y) & mask for x, y, mask in zip(words, other_words, masks, strict=True)])
        == 0
    )
