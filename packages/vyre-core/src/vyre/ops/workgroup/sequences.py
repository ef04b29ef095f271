"""A stack, a FIFO queue and a bump allocator in shared memory."""

from typing import Any, NamedTuple

import vyre
from vyre import u32
from vyre.ops.workgroup import harness
from vyre.ops.workgroup.collective import (
    allocate_slots,
    check_capacity,
    load_uniform,
    store_uniform,
)
from vyre.ops.workgroup.family import family


class Stack(NamedTuple):
    items: Any
    counts: Any

    @vyre.function
    def size(self) -> u32:
        return load_uniform(self.counts)

    @vyre.function(bounds="zero")
    def push(self, value: Any, when: bool = True) -> None:
        size = self.size()
        rank, count = allocate_slots(bool(when))
        if when:
            self.items[size + rank] = value
        store_uniform(self.counts, size + check_capacity(count, len(self.items) - size, "stack"))

    @vyre.function(bounds="zero")
    def pop(self, when: bool = True) -> tuple[Any, bool]:
        size = self.size()
        rank, count = allocate_slots(bool(when))
        found = bool(when) and rank < size
        value = self.items[vyre.select(found, size - 1 - rank, len(self.items))]
        store_uniform(self.counts, size - min(count, size))
        return value, found


class Queue(NamedTuple):
    """A ring buffer. `counts` holds its size and the index of its head."""

    items: Any
    counts: Any

    @vyre.function
    def size(self) -> u32:
        return load_uniform(self.counts)

    @vyre.function(bounds="zero")
    def push(self, value: Any, when: bool = True) -> None:
        size = self.size()
        capacity = len(self.items)
        rank, count = allocate_slots(bool(when))
        if when and size + rank < capacity:
            self.items[(self.counts[1] + size + rank) % capacity] = value
        store_uniform(self.counts, size + check_capacity(count, capacity - size, "queue"))

    @vyre.function(bounds="zero")
    def pop(self, when: bool = True) -> tuple[Any, bool]:
        size = self.size()
        capacity = len(self.items)
        rank, count = allocate_slots(bool(when))
        found = bool(when) and rank < size
        head = self.counts[1]
        pop_count = min(count, size)
        value = self.items[vyre.select(found, (head + rank) % capacity, capacity)]
        store_uniform(self.counts, size - pop_count, (head + pop_count) % capacity)
        return value, found


class Arena(NamedTuple):
    items: Any
    counts: Any

    @vyre.function
    def size(self) -> u32:
        return load_uniform(self.counts)

    @vyre.function
    def allocate(self, count: u32 = 1) -> u32:
        size = self.size()
        # Clamped to capacity + 1, `count` still overflows the arena, and the sum cannot wrap.
        offset, total = allocate_slots(min(count, len(self.items) + 1))
        store_uniform(self.counts, size + check_capacity(total, len(self.items) - size, "arena"))
        return size + offset

    @vyre.function
    def reset(self) -> None:
        store_uniform(self.counts, 0)


@family.structure(harness.SEQUENCE)
def stack(element: Any, capacity: int) -> Stack:
    """Create a LIFO stack of up to `capacity` values of type `element`.

    Its collective methods are `push(value, when=True)`, `size()`, and `pop(when=True)`, which
    returns a value and whether one was available.
    """
    return Stack(vyre.shared(element, capacity), vyre.shared(u32, 1))


@family.structure(harness.SEQUENCE)
def queue_fifo(element: Any, capacity: int) -> Queue:
    """Create a FIFO queue of up to `capacity` values of type `element`.

    Its methods are those of `stack`.
    """
    return Queue(vyre.shared(element, capacity), vyre.shared(u32, 2))


@family.structure(harness.ARENA)
def typed_arena(element: Any, capacity: int) -> Arena:
    """Create a bump allocator over `items`, a shared array of `capacity` values of type `element`.

    Its collective methods are `allocate(count=1)`, which returns the index of the first value,
    `size()`, and `reset()`, which frees all allocations without clearing them.
    """
    return Arena(vyre.shared(element, capacity), vyre.shared(u32, 1))
