"""A string interner for one workgroup."""

from typing import Any, NamedTuple

import vyre
from vyre import u32
from vyre.ops.kit.mapping import INVALID_INDEX
from vyre.ops.workgroup import harness
from vyre.ops.workgroup.collective import check_capacity, load_uniform, store_uniform
from vyre.ops.workgroup.family import family


class Interner(NamedTuple):
    data: Any
    starts: Any
    lengths: Any
    hashes: Any
    counts: Any

    @vyre.function
    def size(self) -> u32:
        return load_uniform(self.counts)

    @vyre.function
    def intern(self, start: int, length: int, when: bool = True) -> u32:
        """Return the id of the `length` elements of `data` at `start`, adding them if they are new.

        An invocation participates only if `when` is true. Every element of the string is read here,
        under the caller's `bounds` option.
        """
        offset: u32 = vyre.select(when, start, 0)
        count: u32 = vyre.select(when, length, 0)
        hash_value = u32(0)
        for k in range(count):
            hash_value = (hash_value ^ u32(self.data[offset + k])) * 0x01000193
        return self._find_or_add(offset, count, hash_value, when)

    @vyre.function(bounds="zero")
    def _find_or_add(self, start: u32, length: u32, hash_value: u32, when: bool) -> u32:
        """Return the id of the `length` bytes at `start`, by a linear search in lockstep.

        `hash_value` is their hash, and an invocation searches only if `when` is true. At the end of
        the entries, the first invocation that is still searching appends its string.
        """
        size = self.size()
        string_id = u32(INVALID_INDEX)
        for entry in range(len(self.starts) + 1):
            is_searching = bool(when) and string_id == INVALID_INDEX
            if entry == size:
                if not vyre.workgroup_reduce("or", is_searching):
                    break
                if not vyre.workgroup_scan("or", is_searching) and is_searching:
                    self.starts[entry] = start
                    self.lengths[entry] = length
                    self.hashes[entry] = hash_value
                size += check_capacity(1, len(self.starts) - size, "string interner")
                vyre.barrier(storage=False)
            if is_searching and (self.hashes[entry], self.lengths[entry]) == (hash_value, length):
                entry_start = self.starts[entry]
                if all(self.data[start + k] == self.data[entry_start + k] for k in range(length)):
                    string_id = entry
        store_uniform(self.counts, size)
        return string_id


@family.structure(harness.INTERNER)
def string_interner(data: Any, capacity: int) -> Interner:
    """Create an interner that numbers up to `capacity` distinct slices of the array `data`.

    Ids count from 0, in order of first occurrence. The collective methods are `intern(start,
    length, when=True)`, which returns the id, and `size()`. String k first occurs at `starts[k]`,
    and has the length `lengths[k]`.
    """
    starts, lengths, hashes = [vyre.shared(u32, capacity) for _ in range(3)]
    return Interner(data, starts, lengths, hashes, vyre.shared(u32, 1))
