"""Detects data races: conflicting, unordered accesses to an element by two invocations.

Invocations are numbered workgroup by workgroup. For each element and access kind, the minimum and
maximum invocation index therefore show whether another workgroup accessed it. The same two since
the last barrier show whether another invocation of the same workgroup did.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from vyre_conform.reference.values import Values

_SITE_BITS = 17
_LOCAL_INDEX_BITS = 10
_GLOBAL_INDEX_BITS = 45


class AccessKind(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC_READ = "atomically reads"
    ATOMIC_WRITE = "atomically updates"


_CONFLICTS = {
    AccessKind.READ: (AccessKind.WRITE, AccessKind.ATOMIC_WRITE),
    AccessKind.WRITE: tuple(AccessKind),
    AccessKind.ATOMIC_READ: (AccessKind.WRITE,),
    AccessKind.ATOMIC_WRITE: (AccessKind.READ, AccessKind.WRITE),
}


@dataclass(frozen=True)
class AccessRecord:
    invocation: int
    kind: AccessKind
    site: int


@dataclass(frozen=True)
class Race:
    address: int
    earlier: AccessRecord
    later: AccessRecord


class _AccessHistory:
    """For each element, the latest epoch and the minimum and maximum invocation index in it."""

    def __init__(self, elements: int, index_bits: int) -> None:
        self.index_bits = index_bits
        self.xor_masks = (0, (1 << index_bits) - 1)
        self.keys = [np.zeros(elements, np.int64) for _ in self.xor_masks]

    def record_accesses(
        self, addresses: Values, epochs: Values | int, indices: Values, site: int
    ) -> None:
        for keys, xor_mask in zip(self.keys, self.xor_masks, strict=True):
            key = (((epochs << self.index_bits) | (indices ^ xor_mask)) << _SITE_BITS) | site
            np.maximum.at(keys, addresses, key)

    def find_conflict(
        self, addresses: Values, epochs: Values | int, indices: Values, group_size: int
    ) -> tuple[int, int, int] | None:
        """Find an access whose element was accessed in the same epoch by another group.

        `epochs` has the epoch of each access. A group is `group_size` consecutive `indices`. Return
        the position of the access in `addresses` and the other access's invocation index and site,
        or None.
        """
        for keys, xor_mask in zip(self.keys, self.xor_masks, strict=True):
            recorded_keys = keys[addresses]
            other_indices = ((recorded_keys >> _SITE_BITS) & self.xor_masks[1]) ^ xor_mask
            conflicts = (recorded_keys >> (_SITE_BITS + self.index_bits)) == epochs
            conflicts &= other_indices // group_size != indices // group_size
            if conflicts.any():
                position = int(conflicts.argmax())
                return (
                    position,
                    int(other_indices[position]),
                    int(recorded_keys[position]) % (1 << _SITE_BITS),
                )
        return None


class RaceDetector:
    """The access history of one buffer."""

    def __init__(self, element_count: int, workgroup_size: int, *, across_workgroups: bool) -> None:
        self.element_count = element_count
        self.workgroup_size = workgroup_size
        self.across_workgroups = across_workgroups
        self.dispatch_history: dict[AccessKind, _AccessHistory] = {}
        self.workgroup_history: dict[AccessKind, _AccessHistory] = {}

    def record_access(
        self, kind: AccessKind, addresses: Values, invocations: Values, epochs: Values, site: int
    ) -> Race | None:
        """Record accesses of `kind` to `addresses` by `invocations`, and return a race if any.

        `epochs` start at 1 and increase at each barrier of an invocation's workgroup. `site` is the
        number of the accessing statement.
        """
        size = self.workgroup_size
        scopes: list[tuple[dict[AccessKind, _AccessHistory], int, Values | int, Values, int]] = []
        if self.across_workgroups:
            scopes.append((self.dispatch_history, _GLOBAL_INDEX_BITS, 1, invocations, size))
        if size > 1:
            scopes.append(
                (self.workgroup_history, _LOCAL_INDEX_BITS, epochs, invocations % size, 1)
            )
        for history, index_bits, scope_epochs, indices, group_size in scopes:
            if kind not in history:
                history[kind] = _AccessHistory(self.element_count, index_bits)
            history[kind].record_accesses(addresses, scope_epochs, indices, site)
            for other_kind in _CONFLICTS[kind]:
                conflict = other_kind in history and history[other_kind].find_conflict(
                    addresses, scope_epochs, indices, group_size
                )
                if conflict:
                    position, other_index, other_site = conflict
                    invocation = int(invocations[position])
                    earlier = AccessRecord(
                        invocation - int(indices[position]) + other_index, other_kind, other_site
                    )
                    return Race(
                        int(addresses[position]), earlier, AccessRecord(invocation, kind, site)
                    )
        return None
