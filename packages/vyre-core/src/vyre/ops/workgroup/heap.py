"""A priority queue: a binary heap that the leader invocation maintains for the workgroup."""

from typing import Any, NamedTuple

import vyre
from vyre import u32
from vyre.ops.workgroup import harness
from vyre.ops.workgroup.collective import (
    allocate_slots,
    check_capacity,
    is_leader,
    load_uniform,
    store_uniform,
)
from vyre.ops.workgroup.family import family

_MAX_HEIGHT = 32


class Heap(NamedTuple):
    priorities: Any
    values: Any
    counts: Any

    @vyre.function
    def size(self) -> u32:
        return load_uniform(self.counts)

    @vyre.function(bounds="zero")
    def push(self, priority: int, value: int, when: bool = True) -> None:
        """Insert (`priority`, `value`) if `when` is true. Only then must they fit a u32."""
        size = self.size()
        rank, count = allocate_slots(bool(when))
        if when:
            self.priorities[size + rank] = priority
            self.values[size + rank] = value
        count = check_capacity(count, len(self.values) - size, "priority queue")
        vyre.barrier(storage=False)
        if is_leader():
            for k in range(count):
                self._sift_up(size + k)
        store_uniform(self.counts, size + count)

    @vyre.function(bounds="zero")
    def pop(self, when: bool = True) -> tuple[u32, u32, bool]:
        size = self.size()
        rank, count = allocate_slots(bool(when))
        if is_leader():
            for k in range(min(count, size)):
                self._swap_entries(0, size - 1 - k)
                self._sift_down(size - 1 - k)
        vyre.barrier(storage=False)
        found = bool(when) and rank < size
        index = vyre.select(found, size - 1 - rank, len(self.values))
        priority = self.priorities[index]
        value = self.values[index]
        store_uniform(self.counts, size - min(count, size))
        return priority, value, found

    @vyre.function
    def _is_less(self, i: u32, j: u32) -> Any:
        priority_i = self.priorities[i]
        priority_j = self.priorities[j]
        return priority_i < priority_j or (
            priority_i == priority_j and self.values[i] < self.values[j]
        )

    @vyre.function
    def _swap_entries(self, i: u32, j: u32) -> None:
        for array in (self.priorities, self.values):
            array[i], array[j] = array[j], array[i]

    @vyre.function
    def _sift_up(self, index: u32) -> None:
        for _ in range(_MAX_HEIGHT):
            parent = (index - 1) // 2
            if index == 0 or not self._is_less(index, parent):
                break
            self._swap_entries(index, parent)
            index = parent

    @vyre.function
    def _sift_down(self, size: u32) -> None:
        """Restore the heap order of the first `size` entries, starting at the root."""
        index = u32(0)
        for _ in range(_MAX_HEIGHT):
            child = 2 * index + 1
            child += child + 1 < size and self._is_less(child + 1, child)
            if child >= size or not self._is_less(child, index):
                break
            self._swap_entries(index, child)
            index = child


@family.structure(harness.HEAP)
def queue_priority(capacity: int) -> Heap:
    """Create a min-heap of up to `capacity` u32 pairs, ordered by priority and then by value.

    Its collective methods are `push(priority, value, when=True)`, `size()`, and `pop(when=True)`,
    which returns a priority, a value and whether an entry was available.
    """
    return Heap(vyre.shared(u32, capacity), vyre.shared(u32, capacity), vyre.shared(u32, 1))
