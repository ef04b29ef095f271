"""A hash map and disjoint sets. Invocations may update them concurrently; read after a barrier."""

from collections.abc import Callable
from typing import Any, NamedTuple

import vyre
from vyre import u32
from vyre.ops.kit.mapping import INVALID_INDEX
from vyre.ops.workgroup import harness
from vyre.ops.workgroup.family import family


class HashMap(NamedTuple):
    """An open-addressing hash map with linear probing and a load factor of at most 1/2.

    A zero in `keys` marks a free slot, so the key 0 is kept in the last slot, stored as 1.
    """

    keys: Any
    values: Any
    counts: Any

    @vyre.function
    def size(self) -> Any:
        return vyre.atomic_load(self.counts, 0)

    @vyre.function(bounds="zero")
    def update(self, key: u32, value: u32, atomic: Any = vyre.atomic_add) -> None:
        def claim_slot(slot: u32, stored_key: u32) -> Any:
            previous_key = vyre.atomic_compare_exchange(self.keys, slot, 0, stored_key)
            if previous_key == 0 and vyre.atomic_add(self.counts, 0, 1) >= len(self.keys) // 2:
                vyre.trap("the hash map overflows its capacity", len(self.keys) // 2)
            return previous_key

        atomic(self.values, self._find_slot(key, claim_slot), value)

    @vyre.function(bounds="zero")
    def get(self, key: u32) -> tuple[u32, bool]:
        slot = self._find_slot(key, lambda slot, _: vyre.atomic_load(self.keys, slot))
        found = vyre.atomic_load(self.keys, slot) != 0
        return vyre.atomic_load(self.values, vyre.select(found, slot, INVALID_INDEX)), found

    @vyre.function
    def _find_slot(self, key: u32, load_key: Callable[..., Any]) -> u32:
        """Return the slot of `key`, or the free slot that ends its probe sequence.

        `load_key(slot, stored_key)` returns the key in a slot, and may claim a free slot.
        """
        slot_count = len(self.keys) - 1
        slot = vyre.mul_hi(key * 0x9E3779B1, u32(slot_count)) if key else u32(slot_count)
        for _ in range(slot_count):
            if load_key(slot, max(key, 1)) in (0, max(key, 1)):
                return slot
            slot = (slot + 1) % slot_count
        return INVALID_INDEX


class DisjointSets(NamedTuple):
    """A union-find forest. `parent_deltas` holds `member - parent`, so zeros are singleton sets."""

    parent_deltas: Any

    @vyre.function(bounds="zero")
    def find(self, member: u32) -> u32:
        if member >= len(self.parent_deltas):
            vyre.trap("this member is out of range for the union-find", member)
        for _ in range(len(self.parent_deltas)):
            delta = vyre.atomic_load(self.parent_deltas, member)
            if delta == 0:
                break
            # A node's ancestors stay its ancestors, so path halving is safe without a lock.
            delta += vyre.atomic_load(self.parent_deltas, member - delta)
            vyre.atomic_max(self.parent_deltas, member, delta)
            member -= delta
        return member

    @vyre.function(bounds="zero")
    def union(self, a: u32, b: u32) -> None:
        for _ in range(len(self.parent_deltas)):
            a = self.find(a)
            b = self.find(b)
            if (
                a == b
                or vyre.atomic_compare_exchange(
                    self.parent_deltas, max(a, b), 0, vyre.abs_diff(a, b)
                )
                == 0
            ):
                break


@family.structure(harness.MAP)
def hashmap(capacity: int) -> HashMap:
    """Create a hash map from up to `capacity` u32 keys to u32 values, which start at 0.

    `update(key, value, atomic=vyre.atomic_add)` applies `atomic` to a key's value. After a barrier,
    `get(key)` returns the value and whether the key is present, and `size()` the number of keys.
    """
    assert capacity > 0, "a hash map needs a capacity of 1 or more"
    slot_count = 2 * capacity + 1
    return HashMap(vyre.shared(u32, slot_count), vyre.shared(u32, slot_count), vyre.shared(u32, 1))


@family.structure(harness.SETS)
def union_find(count: int) -> DisjointSets:
    """Create disjoint sets of the integers below `count`, each initially a singleton.

    `union(a, b)` merges two sets. After a barrier, `find(a)` returns the lowest member of a's set.
    """
    return DisjointSets(vyre.shared(u32, count))
