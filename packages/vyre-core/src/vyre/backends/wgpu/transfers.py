"""Copies between host and device, through staging buffers that are reused.

Large copies go in chunks, so that the bus and the host's threads work at the same time.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

import numpy as np
import wgpu

from vyre.array.memory import DeviceBuffer
from vyre.backends.wgpu import ffi
from vyre.backends.wgpu.commands import RECEIPT_BYTES, CommandRecorder, pad_to_word
from vyre.backends.wgpu.ffi import Handle
from vyre.runtime.device import SMALL_TRANSFER_BYTES, BufferRange, Bytes
from vyre.runtime.workers import MAX_WORKER_COUNT, Task

_ALIGNMENT = 8
_CHUNK_BYTES = 24 << 20
"""Not a power of two. If chunks filled wgpu's blocks of host memory, each small write would have
the driver allocate and free another block."""
_MAX_IN_FLIGHT = 2
_BYTES_PER_THREAD = 2 << 20
_MAX_THREAD_COUNT = min(MAX_WORKER_COUNT, 8)
_READ = wgpu.MapMode.READ
_WRITE = wgpu.MapMode.WRITE
_USAGES = {
    _READ: wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST,
    _WRITE: wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC,
}


@dataclass
class _StagingBuffer:
    """Holds `capacity` bytes of data. In a buffer for reading, the receipts precede them."""

    buffer: Handle
    mode: int
    capacity: int
    map_request: ffi.MapRequest = field(default_factory=ffi.MapRequest)
    serial: int = 0
    submission_index: int | None = None


class TransferEngine:
    def __init__(self, commands: CommandRecorder) -> None:
        self.commands = commands
        commands.read_receipts = partial(self.read_ranges, ())
        # A buffer in use is not listed here, so an interrupt abandons it in whatever state it has.
        self._free_staging: dict[tuple[int, int], deque[_StagingBuffer]] = {}

    def upload(self, buffer: Handle, data: Bytes) -> None:
        if len(data) <= SMALL_TRANSFER_BYTES:
            if len(data):
                self.commands.write_buffer(buffer, data.tobytes())
            return
        for start in range(0, len(data), _CHUNK_BYTES):
            chunk = data[start : start + _CHUNK_BYTES]
            staging = self._acquire_staging(_WRITE, _CHUNK_BYTES, reserve_count=_MAX_IN_FLIGHT - 1)
            _copy_in_parallel(self._map_staging(staging, len(chunk)), chunk)
            ffi.unmap_buffer(staging.buffer)
            self.commands.record_copy(staging.buffer, 0, buffer, start, len(chunk))
            staging.submission_index = self.commands.submit_commands()
            self._free_staging[_WRITE, _CHUNK_BYTES].append(staging)

    def read_ranges(self, ranges: Sequence[BufferRange]) -> list[Bytes]:
        """Read `ranges`, which must fit in one staging buffer, after all recorded work."""
        offsets = [0, *accumulate([size + -size % _ALIGNMENT for _, _, size in ranges])]
        if not offsets[-1] and self.commands.is_verified:
            return [np.empty(0, np.uint8) for _ in ranges]
        staging = self._acquire_staging(
            _READ, SMALL_TRANSFER_BYTES if offsets[-1] <= SMALL_TRANSFER_BYTES else _CHUNK_BYTES
        )
        self._start_read(staging, ranges, offsets)
        data = self._finish_read(staging, offsets[-1])
        parts = [
            data[offset : offset + size].copy()
            for (_, _, size), offset in zip(ranges, offsets, strict=False)
        ]
        self._release_staging(staging)
        return parts

    def download(self, buffer: DeviceBuffer, offset: int, destination: Bytes) -> None:
        in_flight: deque[tuple[_StagingBuffer, Bytes]] = deque()
        for start in range(0, len(destination), _CHUNK_BYTES):
            staging = self._acquire_staging(_READ, _CHUNK_BYTES)
            chunk = destination[start : start + _CHUNK_BYTES]
            self._start_read(staging, [(buffer, offset + start, len(chunk))], [0])
            in_flight.append((staging, chunk))
            while len(in_flight) >= (
                _MAX_IN_FLIGHT if start + _CHUNK_BYTES < len(destination) else 1
            ):
                staging, chunk = in_flight.popleft()
                _copy_in_parallel(chunk, self._finish_read(staging, len(chunk)))
                self._release_staging(staging)

    def _acquire_staging(self, mode: int, capacity: int, reserve_count: int = 0) -> _StagingBuffer:
        """Return a staging buffer of `capacity` bytes with the map mode `mode`.

        A free buffer is reused if there are more than `reserve_count`. Otherwise one is created.
        """
        free = self._free_staging.setdefault((mode, capacity), deque())
        if len(free) > reserve_count:
            return free.popleft()
        size = capacity + RECEIPT_BYTES * (mode == _READ)
        buffer = ffi.create_buffer(self.commands.gpu, size, _USAGES[mode], "a staging buffer")
        return _StagingBuffer(buffer, mode, capacity)

    def _release_staging(self, staging: _StagingBuffer) -> None:
        ffi.unmap_buffer(staging.buffer)
        self._free_staging[staging.mode, staging.capacity].append(staging)

    def _start_read(
        self, staging: _StagingBuffer, ranges: Sequence[BufferRange], staging_offsets: Sequence[int]
    ) -> None:
        for (buffer, offset, size), staging_offset in zip(ranges, staging_offsets, strict=False):
            if size:
                target_offset = RECEIPT_BYTES + staging_offset
                self.commands.record_copy(
                    buffer.handle, offset, staging.buffer, target_offset, size
                )
        staging.serial, staging.submission_index = self.commands.submit_readback(staging.buffer)

    def _finish_read(self, staging: _StagingBuffer, size: int) -> Bytes:
        mapped_bytes = self._map_staging(staging, RECEIPT_BYTES + size)
        self.commands.verify_receipts(mapped_bytes[:RECEIPT_BYTES].data, staging.serial)
        return mapped_bytes[RECEIPT_BYTES:]

    def _map_staging(self, staging: _StagingBuffer, size: int) -> Bytes:
        request = staging.map_request
        ffi.map_buffer(staging.buffer, staging.mode, pad_to_word(size), request)
        self.commands.wait_until(request.is_finished, staging.submission_index)
        if not request.has_succeeded():
            self.commands.raise_device_lost(f"mapping a {size:,}-byte staging buffer failed")
        return ffi.get_mapped_bytes(staging.buffer, pad_to_word(size))[:size]


def _copy_in_parallel(target: Bytes, source: Bytes) -> None:
    """Copy `source` to `target` in threads. One core cannot saturate the bus."""
    part_count = min(len(target) // _BYTES_PER_THREAD, _MAX_THREAD_COUNT)
    if part_count < 2:
        target[:] = source
        return
    parts = zip(np.array_split(target, part_count), np.array_split(source, part_count), strict=True)
    tasks = [Task(partial(np.copyto, *part)) for part in parts]
    try:
        for task in tasks[1:]:
            task.start()
        for task in tasks:
            task.get_result()
    except BaseException:  # no worker may write to the caller's array after this returns
        for task in tasks:
            task.get_result()
        raise
