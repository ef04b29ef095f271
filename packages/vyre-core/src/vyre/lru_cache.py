"""The bounded cache behind specializations, plans, kernels, launch graphs and bound launches."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass


@dataclass(slots=True)
class _Entry[V]:
    value: V
    last_use: int


class LRUCache[K: Hashable, V]:
    """Holds up to `capacity` values, and evicts the least recently used eighth when it is full.

    A hit hashes its key once and takes no lock, because it is part of every launch. Each update is
    one dict operation, so neither another thread nor an interrupt can corrupt the cache.
    """

    __slots__ = ("_clock", "_entries", "capacity")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: dict[K, _Entry[V]] = {}
        self._clock = 0
        """It advances only at `put`, so the hits between two of those count as simultaneous."""

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries.copy())

    def get(self, key: K) -> V | None:
        """Return the value for `key` and mark it as recently used. Return None on a miss."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.last_use = self._clock
        return entry.value

    def put(self, key: K, value: V) -> V:
        """Store `value` under `key`, and return it."""
        if len(self._entries) >= self.capacity and key not in self._entries:
            oldest_first = sorted(self._entries.copy().items(), key=lambda item: item[1].last_use)
            for old_key, _ in oldest_first[: max(self.capacity // 8, 1)]:
                self._entries.pop(old_key, None)
        self._entries[key] = _Entry(value, self._clock)
        self._clock += 1
        return value

    def values(self) -> list[V]:
        return [entry.value for entry in self._entries.copy().values()]

    def clear(self) -> None:
        self._entries.clear()
