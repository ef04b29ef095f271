"""Split batches that exceed the binding limit into groups of consecutive items.

A `Batches` tuple alternates the data and the offsets of each batch. Any batch but the first may
have a single item, which is broadcast to every item of the first.
"""

from collections.abc import Callable, Sequence
from typing import Any

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.offsets import binary_search_last, check_offsets
from vyre.ops.kit.windows import copy_range
from vyre.plans import Array, Size, empty, let, pieces, read, repeat, unless, until, when, zeros
from vyre_spec import U32
from vyre_spec.limits import U32_MAX
from vyre_spec.plans import BindingLimit

Batches = tuple[Array, ...]

MAX_GROUP_ELEMENTS = BindingLimit() // 2
"""The maximum elements of one batch in a group, unless the group's first item alone has more.

Scratch arrays may be larger.
"""


def map_items(
    process_group: Callable[[Batches, Array], None],
    element: Any,
    batches: Batches,
    item_bytes: int = 128,
) -> Array:
    """Return an array of type `element` with one result for each item of the byte `batches`.

    `process_group(group, out)` must write all of `out`. The offsets in `group` are checked and
    u32. Batches that fit in one group are neither copied nor read back. `item_bytes` is the
    maximum size of one item's entry in any scratch array.
    """
    data = batches[::2]
    max_items = (BindingLimit() // item_bytes).max(1)
    offsets = [check_offsets(x, d.length) for d, x in zip(data, batches[1::2], strict=True)]
    item_count = let(offsets[0].length - 1)
    out = empty(element, item_count)
    excess_elements = (array.length - MAX_GROUP_ELEMENTS for array in data)
    excess = let(sum(excess_elements, start=item_count - max_items))
    for _ in unless(excess):
        process_group(tuple(x for batch in zip(data, offsets, strict=True) for x in batch), out)
    for _ in when(excess.min(item_count)):
        cursor = zeros(U32, 1)
        for _ in repeat(U32_MAX):
            first_item = read(cursor)
            group, group_size = _extract_group(data, offsets, first_item, max_items, cursor)
            results = empty(element, group_size)
            process_group(group, results)
            for window in pieces(item_count, [out]):
                _copy_results[group_size](results, window.of(out), first_item, window.start)
            until(first_item + group_size + 1 - item_count)
    return out


@vyre.function
def get_item_range(offsets: In[u32], item: u32) -> tuple[u32, u32]:
    """Return the start and length of `item`, which is clamped to the last item of `offsets`."""
    index = min(item, u32(len(offsets)) - 2)
    return offsets[index], offsets[index + 1] - offsets[index]


def _extract_group(
    data: Sequence[Array],
    offsets: Sequence[Array],
    first_item: Size,
    max_items: Size,
    cursor: Array,
) -> tuple[Batches, Size]:
    """Return a copy of the group that starts at `first_item`, and its size. Advance `cursor`.

    `data` and `offsets` have an entry for each batch. The group has at most `max_items` items.
    """
    starts = [let(first_item.min(array.length - 2)) for array in offsets]
    lookahead = [
        copy_range(array, start, (array.length - start).min(max_items + 1))
        for array, start in zip(offsets, starts, strict=True)
    ]
    _advance_cursor[1](tuple(lookahead), cursor, MAX_GROUP_ELEMENTS)
    group_size = let(read(cursor) - first_item)
    group: list[Array] = []
    for elements, group_offsets in zip(data, lookahead, strict=True):
        item_count = let(group_size.min(group_offsets.length - 1))
        base = read(group_offsets)
        end = read(group_offsets, item_count)
        group += (
            copy_range(elements, base, end - base),
            mapped(_rebase_offset, U32, item_count + 1, (group_offsets,), (base,)),
        )
    return tuple(group), group_size


@vyre.function
def _rebase_offset(_: u32, offset: u32, base: u32) -> u32:
    return offset - base


@vyre.kernel(workgroup_size=1, bounds="zero")
def _advance_cursor(lookahead: tuple[In, ...], cursor: InOut[u32], capacity: u32) -> None:
    """Add to `cursor` the number of items in `lookahead` that fit in `capacity` elements."""

    def fits_capacity(item_count: u32) -> bool:
        ends = [(offsets, offsets[min(item_count, u32(len(offsets)) - 1)]) for offsets in lookahead]
        return all((end - offsets[0] <= capacity) | (end == offsets[1]) for offsets, end in ends)

    cursor[0] += binary_search_last(len(lookahead[0]), fits_capacity)


@vyre.kernel(bounds="zero")
def _copy_results(results: In, window: Out, first_item: u32, window_start: u32) -> None:
    k = u32(vyre.invocation_id())
    window[first_item + k - window_start] = results[k]
