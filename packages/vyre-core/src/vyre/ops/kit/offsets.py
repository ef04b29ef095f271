"""Validate and search offsets, which delimit an array's segments, a batch's items or CSR rows."""

import vyre
from vyre import In, u32
from vyre.ops.kit.mapping import Function, mapped, to_index_array
from vyre.ops.kit.windows import load_across_chunks
from vyre.plans import Array, Size, pieces
from vyre_spec import U32


def check_offsets(offsets: Array, total: Size) -> Array:
    """Return `offsets` as u32. Trap unless they are non-decreasing from 0 to `total`."""
    offsets = to_index_array(offsets)
    for chunk in pieces(offsets.length, [offsets]):
        _check_chunk[chunk.count](chunk.of(offsets), chunk.next.of(offsets), chunk.start, total)
    return offsets


def check_csr(offsets: Array, targets: Array) -> tuple[Array, Array]:
    """Return `offsets` and `targets` as u32. Trap unless they are a valid CSR graph."""
    offsets = check_offsets(offsets, targets.length)
    targets = to_index_array(targets)
    _check_targets[targets.length](targets, offsets.length - 1)
    return offsets, targets


def compute_segment_ids(offsets: Array, total: Size) -> Array:
    """Return the index of the segment of `offsets` that contains each of `total` elements."""
    return mapped(find_segment, U32, total, given=(offsets,))


@vyre.function
def find_segment(position: u32, offsets: In[u32]) -> u32:
    """Return the index of the last of `offsets` that is at most `position`."""
    return binary_search_last(len(offsets), lambda k: offsets[k] <= position)


@vyre.function
def for_each_segment(offsets: In[u32], start: u32, end: u32, visit: Function) -> None:
    """Call `visit(segment, start, stop)` for each segment's overlap with `start` to `end`.

    `offsets` delimits the segments.
    """
    for _ in range(end - start):
        segment = find_segment(start, offsets)
        stop = min(max(offsets[segment + 1], start + 1), end)
        visit(segment, start, stop)
        if stop == end:
            break
        start = stop


@vyre.function
def binary_search_last(count: u32, predicate: Function) -> u32:
    """Return the last index below `count` that satisfies `predicate`.

    `predicate` must be true on a prefix of the indices that includes 0, and false on the rest.
    """
    index = u32(0)
    bit_count = 32 - vyre.clz(max(count, 1) - 1)
    for k in range(bit_count):
        candidate = index | (u32(1) << ((bit_count - 1 - u32(k)) % 32))
        index = vyre.select((candidate < count) & predicate(candidate), candidate, index)
    return index


@vyre.kernel(bounds="zero")
def _check_chunk(offsets: In[u32], next_offsets: In[u32], start: u32, total: u32) -> None:
    k = u32(vyre.invocation_id())
    is_last = k + 1 == u32(len(offsets)) + len(next_offsets)
    if start + k == 0 and offsets[k] != 0:
        vyre.trap("the first offset is not 0", offsets[k])
    if not is_last and not offsets[k] <= load_across_chunks(offsets, next_offsets, k + 1) <= total:
        vyre.trap("the offset at this index decreases, or is out of range", start + k + 1)
    if is_last and offsets[k] != total:
        vyre.trap("the last offset must equal this element count", total)


@vyre.kernel(bounds="zero")
def _check_targets(targets: In[u32], node_count: u32) -> None:
    edge = u32(vyre.invocation_id())
    if targets[edge] >= node_count:
        vyre.trap("the target of the edge at this index is not a valid node index", edge)
