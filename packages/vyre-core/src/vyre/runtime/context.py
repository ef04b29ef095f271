"""An open `Device`, with its allocator, kernel cache, launcher and error tracker."""

import atexit
import math
import os
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array import DTYPES, DeviceArray
from vyre.array.memory import Allocation
from vyre.runtime.allocator import CachingAllocator
from vyre.runtime.builtin_kernels import build_bool_cast_program, build_zero_program
from vyre.runtime.device import SMALL_TRANSFER_BYTES, Device, OutOfMemoryError
from vyre.runtime.error_tracker import Dataflow, DeviceErrorTracker
from vyre.runtime.kernel_cache import KernelCache
from vyre.runtime.launcher import BoundLaunch, Launcher
from vyre.runtime.scratch_pool import ScratchPool
from vyre.runtime.shutdown import report_errors_at_exit
from vyre.runtime.workers import start_daemon_thread
from vyre_spec import BYTES, U32, BackendError, Program, VyreError
from vyre_spec.arguments import Shape
from vyre_spec.plans import CHUNK_ALIGNMENT

_IDLE_TIMEOUT_SECONDS = 2.0
_TRIM_THRESHOLD_BYTES = 16 << 20
_MIN_PACKED_BOOL_COUNT = 1 << 20
"""Where a bool takes 4 bytes, a transfer of this many or more packs each into one."""


class _ForkedLock:
    """Replaces the lock in a forked child, where any call of the driver would hang."""

    def __enter__(self) -> None:
        raise BackendError(
            "the GPU cannot be used in a process that was forked after it was opened",
            "start processes with multiprocessing.get_context('spawn')",
        )

    def __exit__(self, *_: object) -> None: ...


class DeviceContext:
    """Creates and transfers the arrays of `device`. `lock` guards it and all its components.

    In each method, `name` identifies the new buffer in errors.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.backend_name = device.name.partition(":")[0]
        self.lock: AbstractContextManager[object] = threading.RLock()
        self.errors = DeviceErrorTracker(device)
        self.scratch = ScratchPool(device, self.errors, self.allocate)
        self.launcher = Launcher(device, self.errors, self.scratch)
        self.kernels = KernelCache(device)
        self.allocator = CachingAllocator(
            device, self.errors.mark_valid, self._free_dropped_buffers
        )
        self._has_trim_thread = False
        self._is_closing = False
        atexit.register(self._close_at_exit)
        if hasattr(os, "register_at_fork"):
            self._register_fork_handlers()

    def get_storage_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return the dtype in which the device stores `dtype`."""
        return self.device.bool_dtype if dtype.kind == "b" else dtype

    def allocate(self, size: int, name: str) -> Allocation:
        """Return `size` uninitialized bytes for the array `name`. The caller holds the lock."""
        try:
            allocation = self.allocator.allocate(size, name)
        except OutOfMemoryError:
            if not self.scratch.release_blocks():
                raise
            allocation = self.allocator.allocate(size, name)
        if not self._has_trim_thread and self.allocator.reserved_bytes > _TRIM_THRESHOLD_BYTES:
            self._has_trim_thread = start_daemon_thread(self._trim_periodically)
        return allocation

    def zero_buffers(self, allocations: Sequence[Allocation]) -> None:
        """Fill `allocations` with zeros. The caller holds the lock."""
        for allocation in allocations:
            if allocation.size and self.device.prefers_zero_kernel(
                allocation.size, len(allocations)
            ):
                self._launch_zero_kernel(allocation)
            elif allocation.size:
                self.device.fill_zero(allocation.buffer, allocation.size)

    def create_empty(self, dtype: np.dtype[Any], shape: Shape, name: str) -> DeviceArray:
        """Return an uninitialized array of `dtype` and `shape`. `name` identifies it in errors.

        It holds earlier data, so the caller must overwrite it.
        """
        with self.lock:
            if self.errors.polls_for_traps:
                self.errors.poll_errors()
            allocation = self.allocate(
                math.prod(shape) * self.get_storage_dtype(dtype).itemsize, name
            )
        return DeviceArray(self, allocation, dtype, shape)

    def create_zeros(self, dtype: np.dtype[Any], shape: Shape, name: str) -> DeviceArray:
        with self.lock:
            array = self.create_empty(dtype, shape, name)
            self.zero_buffers([array.allocation])
        return array

    def copy_array(self, source: DeviceArray, name: str) -> DeviceArray:
        return self._copy_consecutively([source], source.shape, name)

    def concatenate(self, parts: Sequence[DeviceArray]) -> DeviceArray:
        """Join `parts` along axis 0. All but the last must have a multiple of 4 bytes."""
        shape = sum(map(len, parts)), *parts[0].shape[1:]
        return self._copy_consecutively(parts, shape, "result")

    def upload(self, host_array: NDArray[Any], name: str) -> DeviceArray:
        with self.lock:
            array = self.create_empty(host_array.dtype, host_array.shape, name)
            if _needs_bool_packing(array):
                packed = self.upload(np.asarray(host_array, bool).view(np.uint8), "bools")
                self._cast_bools(packed, array)
            else:
                flat = np.ascontiguousarray(host_array, self.get_storage_dtype(array.dtype)).ravel()
                self.device.copy_to_device(array.allocation.buffer, flat.view(np.uint8))
        return array

    def overwrite_array(self, destination: DeviceArray, source: DeviceArray) -> None:
        """Copy `source` over all of `destination` in one command, which no interrupt can split."""
        destination.check_writable("the array")
        with self.lock:
            outputs = () if destination.allocation.buffer.is_borrowed else [destination]
            self.errors.record_dataflow(
                Dataflow(_get_buffer_ids([source]), _get_buffer_ids(outputs))
            )
            self._enqueue_copy(source, destination, 0)
            self.replace_validity(destination, source)
            self._release_borrowed_arrays([source, destination])

    def replace_validity(self, destination: DeviceArray, source: DeviceArray) -> None:
        """Record that all of `destination` has been written, and is valid if `source` is."""
        if destination.allocation.buffer.is_borrowed:  # its id may soon mean other memory
            return
        covers_allocation = destination.nbytes == destination.allocation.size
        self.errors.record_dataflow(
            Dataflow(_get_buffer_ids([source]), _get_buffer_ids([destination]), covers_allocation)
        )

    def download(
        self, arrays: Sequence[DeviceArray], destinations: Sequence[NDArray[Any]] | None = None
    ) -> Sequence[NDArray[Any]]:
        """Copy `arrays` into `destinations`, or into new host arrays, and return those.

        A deferred error is raised before anything is written. Small arrays are read in the same
        wait as the errors.
        """
        if destinations is None:
            destinations = [np.empty(array.shape, array.dtype) for array in arrays]
        max_bytes = SMALL_TRANSFER_BYTES // max(len(arrays), 1)
        ranges = [
            (array.allocation.buffer, array.offset, array.nbytes * (array.nbytes <= max_bytes))
            for array in arrays
        ]
        with self.lock:
            contents = self.errors.raise_errors(_get_buffer_ids(arrays), ranges)
            for array, destination, data in zip(arrays, destinations, contents, strict=True):
                if array.nbytes <= max_bytes:
                    elements = data.view(self.get_storage_dtype(array.dtype))
                    destination[...] = elements.reshape(destination.shape)
                else:
                    self._download_large_array(array, destination)
        return destinations

    def synchronize(self) -> None:
        """Wait for the device, and raise the first error of this thread or of a finished one."""
        with self.lock:
            self.errors.raise_errors(adopt_orphans=True)

    def _copy_consecutively(
        self, parts: Sequence[DeviceArray], shape: Shape, name: str
    ) -> DeviceArray:
        """Return a new array of `shape` that holds the bytes of `parts`, in order.

        `name` identifies its buffer in error messages.
        """
        with self.lock:
            array = self.create_empty(parts[0].dtype, shape, name)
            self.errors.record_dataflow(Dataflow(_get_buffer_ids(parts), _get_buffer_ids([array])))
            offset = 0
            for part in parts:
                self._enqueue_copy(part, array, offset)
                offset += part.nbytes
            self._release_borrowed_arrays(parts)
        return array

    def _release_borrowed_arrays(self, arrays: Sequence[DeviceArray]) -> None:
        """If one of `arrays` is borrowed, order its library's later work after the work so far."""
        if any(array.allocation.buffer.is_borrowed for array in arrays):
            self.device.flush_if_needed()

    def _enqueue_copy(self, source: DeviceArray, destination: DeviceArray, offset: int) -> None:
        """Copy all of `source` to byte `offset` of `destination`."""
        if source.nbytes:
            self.device.copy_buffer(
                source.allocation.buffer,
                source.offset,
                destination.allocation.buffer,
                destination.offset + offset,
                source.nbytes,
            )

    def _download_large_array(self, array: DeviceArray, destination: NDArray[Any]) -> None:
        if _needs_bool_packing(array):
            packed = self.create_empty(DTYPES[BYTES], array.shape, "bools")
            self._cast_bools(array, packed)
            array = packed
            destination = destination.view(np.uint8)
        dtype = self.get_storage_dtype(array.dtype)
        is_direct = destination.dtype == dtype and destination.flags.c_contiguous
        contiguous = destination if is_direct else np.empty(array.shape, dtype)
        host_bytes = np.asarray(contiguous).reshape(-1).view(np.uint8)
        self.device.copy_to_host(array.allocation.buffer, array.offset, host_bytes)
        if not is_direct:
            destination[...] = contiguous

    def _cast_bools(self, source: DeviceArray, destination: DeviceArray) -> None:
        """Cast the bools of `source` to the bytes of `destination`, or its bytes to bools."""
        program = build_bool_cast_program(from_bools=source.dtype.kind == "b")
        flat_arrays = [array.reshape(array.size) for array in (source, destination)]
        chunk_length = self.device.limits.max_binding_bytes // 4
        chunk_length -= chunk_length % CHUNK_ALIGNMENT
        for start in range(0, source.size, chunk_length):
            stop = min(start + chunk_length, source.size)
            self.launch_builtin(program, [array.slice_rows(start, stop) for array in flat_arrays])

    def _launch_zero_kernel(self, allocation: Allocation) -> None:
        word_count = math.ceil(allocation.size / 4)
        key = allocation.buffer.id, word_count
        if launch := self.launcher.cache.get(key):
            self.launcher.enqueue_launch(launch)
            return
        words = DeviceArray(self, allocation, DTYPES[U32], (word_count,))
        self.launcher.cache.put(key, self.launch_builtin(build_zero_program(), [words]))

    def launch_builtin(self, program: Program, arrays: Sequence[DeviceArray]) -> BoundLaunch:
        """Launch `program` with one invocation for each element of the first of `arrays`."""
        grid = math.ceil(len(arrays[0]) / program.workgroup_size[0]), 1, 1
        kernel = self.kernels.get_kernel(program, None, grid)
        return self.launcher.bind_and_launch(kernel, arrays, grid)

    def _free_dropped_buffers(self) -> None:
        self.launcher.clear_cache()
        self.device.synchronize()

    def _trim_periodically(self) -> None:
        """Drop buffers that stay idle, until the allocator holds little memory."""
        while True:
            time.sleep(_IDLE_TIMEOUT_SECONDS / 2)
            with self.lock:
                if self._is_closing:
                    return
                try:
                    self.scratch.release_blocks(keep_seconds=_IDLE_TIMEOUT_SECONDS)
                    self.allocator.trim_idle_buffers(keep_seconds=_IDLE_TIMEOUT_SECONDS)
                except BackendError:  # the next submission of a user's thread raises it again
                    continue
                if self.allocator.reserved_bytes <= _TRIM_THRESHOLD_BYTES:
                    self._has_trim_thread = False
                    return

    def _register_fork_handlers(self) -> None:
        """Keep the host's own device usable in a forked child, and disable any other there."""
        lock: Any = self.lock
        if not self.device.shares_host_memory:
            os.register_at_fork(after_in_child=self._disable_after_fork)
            return
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
        os.register_at_fork(after_in_child=self._restart_after_fork)

    def _restart_after_fork(self) -> None:
        self._has_trim_thread = False
        self.errors.dismiss_pending_errors()

    def _disable_after_fork(self) -> None:
        self.lock = _ForkedLock()

    def _close_at_exit(self) -> None:
        """Report unread errors, and leave the driver idle before the interpreter finalizes."""
        if isinstance(self.lock, _ForkedLock):
            return
        with self.lock:
            self._is_closing = True
            errors: list[VyreError] = []
            if not self.device.is_lost:
                try:
                    errors = self.errors.get_unreported_errors()
                    self.device.synchronize()
                except BackendError as error:
                    errors.append(error)
        report_errors_at_exit(errors)


def _get_buffer_ids(arrays: Sequence[DeviceArray]) -> tuple[int, ...]:
    return tuple([array.allocation.buffer.id for array in arrays])


def _needs_bool_packing(array: DeviceArray) -> bool:
    is_wide_bool = array.dtype.kind == "b" and array.nbytes > array.size
    return is_wide_bool and array.size >= _MIN_PACKED_BOOL_COUNT
