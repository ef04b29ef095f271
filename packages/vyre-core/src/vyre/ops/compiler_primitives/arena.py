"""Bump allocation, as a scan.

A sequence of objects maps an offset x to `align(x + lead, alignment) + tail`, where `alignment` is
the largest in the sequence. Such functions compose into one of the same form.
"""

from typing import Any

import numpy as np

import vyre
from vyre import In, u32, u64
from vyre.ops.compiler_primitives.family import family
from vyre.ops.kit.arguments import (
    ArrayLike,
    Result,
    Where,
    check_same_length,
    parse_array_as,
    parse_index_vector,
    parse_int,
    vector,
)
from vyre.ops.kit.mapping import mapped, to_index
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State, select_state
from vyre.plans import Array, plan
from vyre_spec import U32, U64, Monoid

_MAX_CAPACITY = (1 << 64) - 1


@vyre.function
def _align_up(offset: u64, mask: u32) -> u64:
    """Return `offset` rounded up to a multiple of `mask + 1`, a power of two."""
    return (offset + u64(mask)) & ~u64(mask)


@vyre.function
def _compose_layouts(earlier: State, later: State) -> Any:
    """Return the layout of `earlier` followed by `later`. Each is (lead, alignment - 1, tail)."""
    lead, mask, tail = earlier
    next_lead, next_mask, next_tail = later
    gap = tail + next_lead
    with_earlier_alignment = lead, mask, _align_up(gap, next_mask) + next_tail
    with_later_alignment = lead + _align_up(gap, mask), next_mask, next_tail
    return select_state(mask >= next_mask, with_earlier_alignment, with_later_alignment)


def _constrain_layout(state: State) -> State:
    """Map an arbitrary `state` to a valid layout, for checking the monoid laws.

    Alignments are powers of two, and no bytes precede the first object of a sequence.
    """
    lead, mask, tail = state
    mask = (1 << (mask % 8)) - 1
    return (mask == 0).select(lead & 0, lead >> 8), mask, tail >> 8


_LAYOUT = Monoid("layout", (U64, U32, U64), (0, 0, 0), _compose_layouts, bound=_constrain_layout)


@family.op(_LAYOUT)
def typed_arena(
    kinds: ArrayLike,
    sizes: ArrayLike,
    alignments: ArrayLike,
    capacity: int | None = None,
    *,
    backend: Where = None,
) -> Result:
    """Return the offset of each object when laid out in order, then the end of the last, as u64.

    Object i has the size `sizes[kinds[i]]` and the alignment `alignments[kinds[i]]`, which must be
    a power of two. Exceeding `capacity` is an error.
    """
    sizes = vector("sizes", parse_array_as("sizes", sizes, U32))
    alignments = vector("alignments", parse_array_as("alignments", alignments, U32))
    check_same_length(sizes=sizes, alignments=alignments)
    byte_limit = (
        _MAX_CAPACITY
        if capacity is None
        else parse_int("capacity", capacity, maximum=_MAX_CAPACITY)
    )
    kinds = parse_index_vector("kinds", kinds)
    return _typed_arena(kinds, sizes, alignments, np.uint64(byte_limit), backend=backend)


@plan
def _typed_arena(kinds: Array, sizes: Array, alignments: Array, capacity: Array) -> Array:
    count = kinds.length
    tables = (sizes, alignments)
    (ends,) = scanned(
        _LAYOUT,
        count + 1,
        (kinds,),
        [U64],
        lift=_get_object_layout,
        output_op=_compute_end_offset,
        given=(*tables, count),
    )
    return mapped(_compute_start_offset, U64, count + 1, (ends, kinds), (*tables, count, capacity))


@vyre.function
def _get_object_layout(i: u32, kind: Any, sizes: In[u32], alignments: In[u32], count: u32) -> Any:
    """Return the layout of one object of `kind`, or the identity if `i` is `count` or more.

    `sizes` and `alignments` are indexed by kind.
    """
    return select_state(i < count, (u64(0), alignments[kind] - 1, u64(sizes[kind])), (0, 0, 0))


@vyre.function
def _compute_end_offset(_: u32, exclusive: State, inclusive: State, *rest: Any) -> State:
    return (_align_up(inclusive[0], inclusive[1]) + inclusive[2],)


@vyre.function
def _compute_start_offset(
    i: u32, end: u64, kind: Any, sizes: In[u32], alignments: In[u32], count: u32, capacity: u64
) -> u64:
    """Validate object `i` and return its offset. If `i` equals `count`, return `end`.

    The object ends at `end`, which must not exceed `capacity`. Its `kind` indexes `sizes` and
    `alignments`.
    """
    if i == count:
        return end
    if to_index(kind) >= len(sizes):
        vyre.trap("the kind of the object at this index is out of range for sizes", i)
    if vyre.popcount(alignments[kind]) != 1:
        vyre.trap("the alignment of the object at this index is not a power of two", i)
    if end > capacity:
        vyre.trap("the object at this index exceeds the capacity", i)
    return end - u64(sizes[kind])
