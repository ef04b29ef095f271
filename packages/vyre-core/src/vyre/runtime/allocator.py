"""A caching allocator: device memory is kept for reuse for a short time after its array is deleted.

Buffers are only dropped, never destroyed, because enqueued commands may still refer to them. A
buffer leaves one collection before it joins the next, so an interrupt can drop it, but can never
give it to two arrays.
"""

import time
import weakref
from bisect import insort
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import chain

from vyre.array.memory import Allocation, DeviceBuffer
from vyre.runtime.device import Device, OutOfMemoryError
from vyre_spec import LimitError

_MIN_IDLE_LIMIT_BYTES = 64 << 20
_MIN_SIZE_STEP = 256


class CachingAllocator:
    """Allocates from `device` in size classes, eight for each power of two.

    `on_free` is called with the id of each buffer whose allocation has been deleted, and `on_trim`
    after idle buffers have been dropped.
    """

    def __init__(
        self, device: Device, on_free: Callable[[int], None], on_trim: Callable[[], None]
    ) -> None:
        self._device = device
        self._on_free = on_free
        self._on_trim = on_trim
        self._live_buffers: dict[weakref.ref[Allocation], DeviceBuffer] = {}
        self._live_bytes = 0
        self._freed_allocations: deque[weakref.ref[Allocation]] = deque()
        self._idle_buffers: defaultdict[int, list[DeviceBuffer]] = defaultdict(list)
        self._idle_bytes = 0
        self._peak_live_bytes = 0

    @property
    def reserved_bytes(self) -> int:
        return self._live_bytes + self._idle_bytes

    def allocate(self, size: int, name: str) -> Allocation:
        """Return `size` uninitialized bytes. `name` identifies the buffer in errors."""
        max_size = self._device.limits.max_buffer_bytes
        if size > max_size:
            cause = (
                f"buffer {name!r} needs {size:,} bytes, "
                f"and this device's max-buffer-size is {max_size:,}"
            )
            raise LimitError(cause, "split the data")
        step = max((1 << size.bit_length()) >> 4, _MIN_SIZE_STEP)
        size_class = min((size + -size % step) or step, max_size)
        self._reclaim_freed_buffers()
        if idle_buffers := self._idle_buffers[size_class]:
            self._idle_bytes -= size_class
            buffer = idle_buffers.pop()
        else:
            self._peak_live_bytes = max(self._peak_live_bytes, self._live_bytes + size_class)
            self.trim_idle_buffers(keep_bytes=max(self._peak_live_bytes, _MIN_IDLE_LIMIT_BYTES))
            buffer = self._allocate_from_device(size_class, name)
        allocation = Allocation(buffer, size)
        self._live_buffers[weakref.ref(allocation, self._freed_allocations.append)] = buffer
        self._live_bytes += size_class
        return allocation

    def trim_idle_buffers(self, *, keep_bytes: int = 0, keep_seconds: float = 0.0) -> None:
        """Drop idle buffers, oldest first, until at most `keep_bytes` are idle.

        Buffers that have been idle for less than `keep_seconds` are kept.
        """
        self._reclaim_freed_buffers()
        if self._idle_bytes <= keep_bytes:
            return
        cutoff = time.monotonic() - keep_seconds
        initial_idle_bytes = self._idle_bytes
        for buffer in sorted(chain(*self._idle_buffers.values()), key=lambda b: b.idle_since):
            if self._idle_bytes <= keep_bytes or buffer.idle_since > cutoff:
                break
            self._idle_bytes -= buffer.size
            self._idle_buffers[buffer.size].remove(buffer)
        if self._idle_bytes < initial_idle_bytes:
            del buffer
            self._peak_live_bytes = self._peak_live_bytes if keep_bytes else 0
            self._on_trim()

    def _reclaim_freed_buffers(self) -> None:
        while self._freed_allocations:
            reference = self._freed_allocations[0]
            if buffer := self._live_buffers.get(reference):
                self._on_free(buffer.id)
                buffer.idle_since = time.monotonic()
                del self._live_buffers[reference]
                self._live_bytes -= buffer.size
                # The lowest id is reused first, so that repeated work hits the launch cache.
                insort(self._idle_buffers[buffer.size], buffer, key=lambda b: -b.id)
                self._idle_bytes += buffer.size
            self._freed_allocations.popleft()

    def _allocate_from_device(self, size: int, name: str) -> DeviceBuffer:
        """Allocate `size` bytes for the buffer `name`.

        If memory is exhausted, drop all idle buffers and retry once.
        """
        purpose = f"buffer {name!r}"
        try:
            return self._device.allocate_buffer(size, purpose)
        except OutOfMemoryError:
            self.trim_idle_buffers()
        return self._device.allocate_buffer(size, purpose)
