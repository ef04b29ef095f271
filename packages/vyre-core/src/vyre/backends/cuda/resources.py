"""Frees the driver's objects after the Python objects that own them, outside any finalizer."""

import weakref
from collections import deque
from collections.abc import Callable

from vyre.backends.cuda.driver import PrimaryContext


class _Resource(weakref.ref[object]):
    __slots__ = ("destructor_name", "handle")
    destructor_name: str
    handle: int


class ResourceTracker:
    """Tracks the memory, modules and graphs of `context`."""

    def __init__(self, context: PrimaryContext) -> None:
        self._context = context
        self._live: dict[int, _Resource] = {}
        self._dropped: deque[weakref.ref[object]] = deque()

    @property
    def dropped_count(self) -> int:
        return len(self._dropped)

    def track(self, owner: object, destructor_name: str, handle: int) -> None:
        """Have the driver's function `destructor_name` free `handle` once `owner` is deleted."""
        resource = _Resource(owner, self._dropped.append)
        resource.destructor_name = destructor_name
        resource.handle = handle
        self._live[id(resource)] = resource

    def free_dropped(self, wait: Callable[[], None]) -> None:
        """Call `wait`, which must finish all work, and free what was dropped before that."""
        count = len(self._dropped)
        wait()
        for _ in range(count):
            resource = self._live.pop(id(self._dropped.popleft()), None)
            if resource is not None:
                self._context.call(resource.destructor_name, resource.handle)
