"""Keeps memory that is shared with another library allocated while the GPU may still use it."""

import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence

from vyre.runtime.workers import start_daemon_thread
from vyre_spec import VyreError

_RELEASE_INTERVAL_SECONDS = 0.02


class KeepAliveList:
    """Holds references, and drops each after a later call of `wait`, which finishes earlier work.

    A background thread does that periodically. Beyond `max_bytes`, the caller does it, so that the
    host cannot run far enough ahead of the GPU to exhaust the other library's memory.
    """

    def __init__(self, wait: Callable[[], None], max_bytes: int) -> None:
        self._wait = wait
        self._max_bytes = max_bytes
        self._owners_by_address: dict[int, object] = {}
        self._byte_count = 0
        self._owners_by_user: dict[weakref.ref[object], object] = {}
        self._dropped_users: deque[weakref.ref[object]] = deque()
        self._has_thread = False

    @property
    def owner_count(self) -> int:
        return len(self._owners_by_address)

    def hold_owners(
        self, addresses: Sequence[int], sizes: Sequence[int], owners: Sequence[object]
    ) -> None:
        """Hold the `owners` of the memory of `sizes` at `addresses` for the work so far."""
        held_owners = self._owners_by_address
        for index, address in enumerate(addresses):
            if address not in held_owners:
                held_owners[address] = owners[index]
                self._byte_count += sizes[index]
        if self._byte_count > self._max_bytes:
            self.release_owners(self._wait)
        if not self._has_thread:
            self._start_thread()

    def hold_for_user(self, user: object, address: int, byte_count: int, owner: object) -> None:
        """Hold `owner`, of `byte_count` bytes at `address`, for the work of `user`'s lifetime."""
        self._owners_by_user[weakref.ref(user, self._dropped_users.append)] = owner
        self.hold_owners([address], [byte_count], [owner])

    def release_owners(self, wait: Callable[[], None]) -> None:
        """Call `wait`, and then drop what was held for the work before it."""
        owners = self._owners_by_address
        self._owners_by_address = {}
        self._byte_count = 0
        dropped_users = list(self._dropped_users.copy())
        try:
            wait()
        except BaseException:
            self._owners_by_address[-id(owners)] = owners
            raise
        for user in dropped_users:
            if self._owners_by_user.pop(user, None) is not None:
                self._dropped_users.remove(user)

    def _start_thread(self) -> None:
        self._has_thread = start_daemon_thread(self._release_periodically)

    def _release_periodically(self) -> None:
        while True:
            time.sleep(_RELEASE_INTERVAL_SECONDS)
            if self._owners_by_address or self._dropped_users:
                try:
                    self.release_owners(self._wait)
                except VyreError:  # the next call of a user's thread raises it again
                    continue
            elif not self._owners_by_user:
                self._has_thread = False
                if self._owners_by_address or self._owners_by_user:  # added since the tests above
                    self._start_thread()
                return
