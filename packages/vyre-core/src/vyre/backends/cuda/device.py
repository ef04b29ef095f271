"""The `Device` for one NVIDIA GPU."""

import ctypes
import json
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from vyre.array.foreign import DEFAULT_STREAM, UNKNOWN_STREAM
from vyre.array.memory import DeviceBuffer
from vyre.backends.cuda import ptx
from vyre.backends.cuda.driver import DeviceAttribute, Driver, Gpu, PrimaryContext
from vyre.backends.cuda.graphs import CudaGraph
from vyre.backends.cuda.keep_alive import KeepAliveList
from vyre.backends.cuda.launches import CudaKernel, CudaLaunch
from vyre.backends.cuda.modules import load_kernel
from vyre.backends.cuda.resources import ResourceTracker
from vyre.backends.cuda.streams import DefaultStream
from vyre.backends.cuda.timer import EventTimer
from vyre.compiler.llvm.cuda_abi import KernelLayout
from vyre.compiler.llvm.target import CudaTarget
from vyre.compiler.lowering.traps import get_flag_word
from vyre.runtime.device import (
    SMALL_TRANSFER_BYTES,
    BufferRange,
    BufferView,
    Bytes,
    CompileOptions,
    Device,
    DeviceLimits,
    KernelBinary,
    OutOfMemoryError,
)
from vyre.runtime.workers import Task, call_uninterrupted
from vyre_spec import Program
from vyre_spec.arguments import Grid

_MAX_BUFFER_BYTES = 1 << 46
_STAGING_BYTES = 2 << 20
_MAX_DROPPED_RESOURCES = 256
_MIN_GRAPH_LAUNCHES = 2
_EARLY_RELEASE_OWNER_COUNT = 32
_HOST_ALLOC_DEVICE_MAP = 2


class CudaCode(NamedTuple):
    ptx: str
    layout: KernelLayout


@dataclass(frozen=True, eq=False)
class _Memory:
    """The handle of a buffer. The memory is released after the last reference to it."""

    address: int


class CudaDevice(Device):
    limits = DeviceLimits(
        max_buffer_bytes=_MAX_BUFFER_BYTES, max_binding_bytes=_MAX_BUFFER_BYTES, offset_alignment=1
    )
    bool_dtype = np.dtype(bool)
    target: CudaTarget

    def __init__(self, driver: Driver, gpu: Gpu) -> None:
        self.name = f"cuda:{gpu.ordinal}"
        self.gpu = gpu
        attribute = DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        max_shared_bytes = driver.get_attribute(gpu.ordinal, attribute)
        self.target = ptx.create_cuda_target(gpu.compute_capability, max_shared_bytes)
        context = self._context = PrimaryContext(driver, gpu.ordinal)
        self._stream = DefaultStream(context)
        self._resources = ResourceTracker(context)
        self._command_count = 0
        self._staging = self._allocate_pinned(_STAGING_BYTES)
        self.trap_flag = ctypes.c_uint32.from_buffer(self._allocate_pinned(4))
        self.trap_flag.value = 0
        # With one GPU, a launch in the wrong context fails and is repeated, so none tests for that.
        self._try_launch = (
            driver.library["cuLaunchKernel"]
            if driver.query("cuDeviceGetCount") == 1
            else partial(context.try_call, "cuLaunchKernel")
        )
        max_held_bytes = self._get_memory_usage()[1] // 8
        self._imports = KeepAliveList(self._stream.wait_for_enqueued_work, max_held_bytes)
        self._exports = KeepAliveList(partial(context.call, "cuCtxSynchronize"), max_held_bytes)
        self._producer_streams = weakref.WeakKeyDictionary[_Memory, int]()
        """The stream of each imported buffer whose producer does not use the default one."""

    @property
    def queue_position(self) -> object:
        return self._command_count

    @property
    def is_lost(self) -> bool:
        return self._context.is_lost

    # Memory.

    def allocate_buffer(self, byte_count: int, purpose: str) -> DeviceBuffer:
        try:
            memory = _Memory(self._context.query("cuMemAlloc_v2", byte_count))
        except OutOfMemoryError as error:
            free_bytes, total_bytes = self._get_memory_usage()
            cause = (
                f"{self.name} is out of memory for {purpose}, of {byte_count:,} bytes: "
                f"{free_bytes:,} of its {total_bytes:,} are free"
            )
            self._exports.release_owners(partial(self._context.call, "cuCtxSynchronize"))
            self.synchronize()  # so that a second try finds what was only waiting to be freed
            raise OutOfMemoryError(cause, error.fix) from None
        self._resources.track(memory, "cuMemFree_v2", memory.address)
        return DeviceBuffer(memory, byte_count)

    def copy_to_device(self, buffer: DeviceBuffer, data: Bytes) -> None:
        self._command_count += 1
        address = buffer.handle.address
        if data.nbytes > SMALL_TRANSFER_BYTES:
            self._stream.wait()
            self._context.call("cuMemcpyHtoD_v2", address, data.ctypes.data, data.nbytes)
        elif data.nbytes:  # the driver reads pageable memory at once, and `data` may be pinned
            self._context.call("cuMemcpyHtoDAsync_v2", address, data.tobytes(), data.nbytes, None)

    def copy_to_host(self, buffer: DeviceBuffer, offset: int, destination: Bytes) -> None:
        self._stream.wait()
        if destination.nbytes:
            arguments = destination.ctypes.data, buffer.handle.address + offset, destination.nbytes
            self._context.call("cuMemcpyDtoH_v2", *arguments)

    def read_ranges(self, ranges: Sequence[BufferRange]) -> list[Bytes]:
        """Copy `ranges` to pinned memory, so that one wait serves them all."""
        bounds = [0, *accumulate(byte_count for _, _, byte_count in ranges)]
        if bounds[-1] > _STAGING_BYTES:
            return super().read_ranges(ranges)
        for (buffer, offset, byte_count), start in zip(ranges, bounds, strict=False):
            if byte_count:
                addresses = ctypes.addressof(self._staging) + start, buffer.handle.address + offset
                self._context.call("cuMemcpyDtoHAsync_v2", *addresses, byte_count, None)
        self._stream.wait()
        return [
            np.frombuffer(self._staging, np.uint8, byte_count, start).copy()
            for (_, _, byte_count), start in zip(ranges, bounds, strict=False)
        ]

    def copy_buffer(
        self,
        source: DeviceBuffer,
        source_offset: int,
        destination: DeviceBuffer,
        destination_offset: int,
        byte_count: int,
    ) -> None:
        self._command_count += 1
        source_address = source.handle.address + source_offset
        destination_address = destination.handle.address + destination_offset
        self._context.call(
            "cuMemcpyDtoDAsync_v2", destination_address, source_address, byte_count, None
        )

    def fill_zero(self, buffer: DeviceBuffer, byte_count: int) -> None:
        self._command_count += 1
        self._context.call("cuMemsetD8Async", buffer.handle.address, 0, byte_count, None)

    def _allocate_pinned(self, byte_count: int) -> "ctypes.Array[ctypes.c_uint8]":
        """Return `byte_count` bytes of host memory, which the GPU reaches at the same address."""
        address = self._context.query("cuMemHostAlloc", byte_count, _HOST_ALLOC_DEVICE_MAP)
        return (ctypes.c_uint8 * byte_count).from_address(address)

    def _get_memory_usage(self) -> tuple[int, int]:
        """Return the GPU's free bytes and its total bytes."""
        total_bytes = ctypes.c_size_t()
        return self._context.query("cuMemGetInfo_v2", ctypes.byref(total_bytes)), total_bytes.value

    # Memory that is shared with other libraries.

    def get_address(self, buffer: DeviceBuffer) -> int:
        memory: _Memory = buffer.handle
        return memory.address

    def import_buffer(
        self, address: int, byte_count: int, owner: object, stream: int = DEFAULT_STREAM
    ) -> DeviceBuffer:
        memory = _Memory(address)
        self._imports.hold_for_user(memory, address, byte_count, owner)
        self._stream.order_streams(stream, DEFAULT_STREAM)
        if stream not in (0, DEFAULT_STREAM):
            self._producer_streams[memory] = stream
        return DeviceBuffer.borrow(memory, byte_count, address)

    def alias_memory(self, address: int, byte_count: int) -> DeviceBuffer:
        return DeviceBuffer.borrow(_Memory(address), byte_count, address)

    def export_buffer(self, buffer: DeviceBuffer, user: object, owner: object, stream: int) -> None:
        self._stream.order_streams(DEFAULT_STREAM, stream)
        if stream not in (0, DEFAULT_STREAM):  # which may no longer exist when `user` is deleted
            self._exports.hold_for_user(user, buffer.handle.address, buffer.size, owner)

    def rebind_launch(self, launch: CudaLaunch, addresses: Sequence[int]) -> None:
        launch.set_addresses(addresses)
        # Early release lets the producer reuse its memory, and is cheaper than in another thread.
        if self._imports.owner_count >= _EARLY_RELEASE_OWNER_COUNT and self._stream.is_idle():
            self._imports.release_owners(lambda: None)

    def order_streams(self, earlier: int, later: int) -> None:
        self._stream.order_streams(earlier, later)

    def hold_owners(
        self, addresses: Sequence[int], sizes: Sequence[int], owners: Sequence[object]
    ) -> None:
        self._imports.hold_owners(addresses, sizes, owners)

    # Kernels.

    def compile_program(self, program: Program, options: CompileOptions) -> KernelBinary:
        return call_uninterrupted(partial(_compile_program, program, options))

    def serialize_code(self, code: CudaCode) -> bytes:
        return json.dumps([code.ptx, asdict(code.layout)]).encode()

    def deserialize_code(self, data: bytes) -> CudaCode:
        text, layout = json.loads(data)
        return CudaCode(text, KernelLayout(**layout))

    def load_kernel(self, binary: KernelBinary) -> Task[CudaKernel]:
        self._limit_dropped_resources()
        return Task(partial(load_kernel, self._context, self._resources, *binary.code)).start()

    def bind_launch(
        self,
        kernel: CudaKernel,
        views: Mapping[str, BufferView],
        grid: Grid,
        status_buffer: DeviceBuffer,
    ) -> CudaLaunch:
        flag_address = ctypes.addressof(self.trap_flag)
        return CudaLaunch(kernel, views, grid, status_buffer.handle.address, flag_address)

    def enqueue_launch(self, launch: CudaLaunch, scalar_bytes: bytes, status_offset: int) -> bool:
        self._command_count += 1
        launch.scalars[:] = scalar_bytes
        launch.status[0] = launch.status_address + 4 * status_offset
        if not launch.is_one_grid:
            for arguments in launch.iter_grid_arguments():
                self._context.call("cuLaunchKernel", *arguments)
        elif self._try_launch(*launch.arguments):
            self._context.call("cuLaunchKernel", *launch.arguments)
        return launch.has_borrowed_buffer

    def bind_sequence(self, launches: Sequence[tuple[CudaLaunch, bytes]]) -> CudaGraph | None:
        if len(launches) < _MIN_GRAPH_LAUNCHES or not all(x.is_one_grid for x, _ in launches):
            return None
        self._limit_dropped_resources()
        return CudaGraph(self._context, self._resources, launches)

    def enqueue_sequence(self, sequence: CudaGraph, status_offsets: list[int]) -> None:
        self._command_count += 1
        sequence.enqueue(status_offsets)

    # The queue. The driver starts each command at once.

    def create_timer(self) -> EventTimer:
        return EventTimer(self._context, self._stream)

    def flush_commands(self) -> None:
        pass

    def flush_if_needed(self) -> None:
        """Make the producer of each imported buffer wait for the work so far."""
        if self._producer_streams:
            for stream in set(self._producer_streams.values()):
                if stream == UNKNOWN_STREAM:
                    self._stream.wait()
                else:
                    self._stream.order_streams(DEFAULT_STREAM, stream)

    def synchronize(self) -> None:
        self._resources.free_dropped(partial(self._imports.release_owners, self._stream.wait))

    def _limit_dropped_resources(self) -> None:
        if self._resources.dropped_count > _MAX_DROPPED_RESOURCES:
            self.synchronize()


def _compile_program(program: Program, options: CompileOptions) -> KernelBinary:
    from vyre.compiler.llvm.cuda_kernel import compile_cuda_kernel  # slow to import

    target = options.target
    assert isinstance(target, CudaTarget)
    kernel = compile_cuda_kernel(
        program, target, options.inline_uniforms, vectorize=options.vectorize
    )
    text = ptx.compile_to_ptx(kernel.assembly, target, optimize=kernel.is_worth_optimizing)
    return KernelBinary(
        code=CudaCode(text, kernel.layout),
        traps=kernel.traps,
        status_word_count=get_flag_word(len(kernel.traps)) if kernel.traps else 0,
        write_only_buffers=kernel.write_only_buffers,
        overwritten_buffers=kernel.overwritten_buffers,
        can_vectorize=kernel.can_vectorize,
    )
