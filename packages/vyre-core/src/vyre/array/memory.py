"""The device memory behind an array."""

from itertools import count
from typing import Any


class DeviceBuffer:
    """`size` bytes of device memory, which are freed after the last reference to `handle`.

    Only the device that created `handle` interprets it. Buffers with one `id` are the same memory,
    so it can be part of a cache key: an allocated buffer's is never reused, and a borrowed buffer's
    is the complement of twice its address, less one if it is read-only.
    """

    __slots__ = ("handle", "id", "idle_since", "read_only_reason", "size")
    _ids = count()

    def __init__(self, handle: Any, size: int) -> None:
        self.handle = handle
        self.size = size
        self.id = next(self._ids)
        self.idle_since = 0.0
        self.read_only_reason = ""

    @classmethod
    def borrow(cls, handle: Any, size: int, address: int) -> "DeviceBuffer":
        """Return a buffer for `size` bytes at `address`, which belong to another library.

        `handle` is the device's reference to that memory.
        """
        buffer = cls(handle, size)
        buffer.id = ~(2 * address)
        return buffer

    def forbid_writes(self, reason: str) -> None:
        """Make this borrowed buffer read-only, because of `reason`, unless that is empty."""
        self.read_only_reason = reason
        self.id -= bool(reason)

    @property
    def is_borrowed(self) -> bool:
        return self.id < 0


class Allocation:
    """The first `size` bytes of `buffer`, in use by one array and its views."""

    __slots__ = ("__weakref__", "buffer", "is_exported", "size")

    def __init__(self, buffer: DeviceBuffer, size: int) -> None:
        self.buffer = buffer
        self.is_exported = False
        self.size = size
