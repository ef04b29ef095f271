"""Divides an array among a CPU's cores, for the schedules in which one workgroup is one thread."""

from dataclasses import dataclass
from typing import Any

import vyre
from vyre import u32
from vyre.ops.kit.mapping import Function
from vyre.plans import Size, let

LANE_COUNT = 16
"""The workgroup size of a schedule that uses SIMD: about one gang."""
BATCH_LENGTH = 8
"""The elements that a thread loads at once. A load after a store can have to wait for it."""
_MAX_CHUNK_COUNT = 256


@dataclass(frozen=True)
class Chunks:
    """`count` consecutive chunks of `length` elements. The last may be shorter."""

    length: Size
    count: Size


def split_into_chunks(element_count: Size, min_length: int) -> Chunks:
    """Return the chunks of `element_count` elements, which have at least `min_length` each.

    That, like the result's length, is a multiple of `BATCH_LENGTH`.
    """
    batch_count = element_count.div_ceil(_MAX_CHUNK_COUNT * BATCH_LENGTH)
    length = let((batch_count * BATCH_LENGTH).max(min_length))
    return Chunks(length, let(element_count.div_ceil(length)))


@vyre.function
def get_chunk_bounds(element_count: u32, chunk_length: u32) -> tuple[u32, u32]:
    """Return the first index of this workgroup's chunk, and the index after its last.

    `element_count` elements are split into chunks of `chunk_length`.
    """
    start = u32(vyre.workgroup_id()) * chunk_length
    return start, start + min(chunk_length, element_count - start)


@vyre.function
def visit_chunk(arrays: Any, chunk_length: u32, visit_rows: Function) -> None:
    """Call `visit_rows` on batches of this workgroup's chunk of `arrays`, in order.

    A chunk has up to `chunk_length` elements. `visit_rows` takes a list of rows, each of which has
    one element of each array.
    """
    start, stop = get_chunk_bounds(u32(len(arrays[0])), chunk_length)
    for batch in range(start // BATCH_LENGTH, stop // BATCH_LENGTH):
        columns = [vyre.load_run(array, batch, BATCH_LENGTH) for array in arrays]
        visit_rows([[column[k] for column in columns] for k in range(BATCH_LENGTH)])
    for index in range(stop - stop % BATCH_LENGTH, stop):
        visit_rows([[array[index] for array in arrays]])
