"""The `Device` for the host's processor. Each command has finished when its method returns."""

import ctypes
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from vyre.array.foreign import DEFAULT_STREAM
from vyre.array.memory import DeviceBuffer
from vyre.backends.cpu import jit
from vyre.backends.cpu.scheduler import Scheduler
from vyre.compiler.llvm.cpu_abi import CACHE_LINE_BYTES, KERNEL_NAME, KernelLayout, LaunchFailure
from vyre.compiler.llvm.target import LlvmTarget
from vyre.compiler.lowering.traps import get_flag_word
from vyre.runtime.device import (
    BufferRange,
    BufferView,
    Bytes,
    CompileOptions,
    Device,
    DeviceLimits,
    InterruptedLaunchError,
    KernelBinary,
    OutOfMemoryError,
)
from vyre.runtime.workers import Task, call_uninterrupted
from vyre_spec import Program, VyreError
from vyre_spec.arguments import Grid

_MAX_BUFFER_BYTES = 1 << 46
_MIN_COLORED_BYTES = 1 << 16
_PARALLEL_FILL_BYTES = range(16 << 20, 8 << 30)


class CpuCode(NamedTuple):
    object_code: bytes
    layout: KernelLayout


class CpuKernel(NamedTuple):
    library: jit.Library
    layout: KernelLayout
    status_word_count: int


class CpuLaunch(NamedTuple):
    arguments: bytes
    status_address: int
    kernel: CpuKernel
    """It keeps the code loaded."""


class _Memory(NamedTuple):
    """The handle of a buffer: its `address`, and the `owner` that keeps that valid."""

    address: int
    owner: object


class CpuDevice(Device):
    name = "cpu"
    limits = DeviceLimits(
        max_buffer_bytes=_MAX_BUFFER_BYTES, max_binding_bytes=_MAX_BUFFER_BYTES, offset_alignment=1
    )
    bool_dtype = np.dtype(bool)
    shares_host_memory = True
    target: LlvmTarget

    def __init__(self) -> None:
        self.target = jit.detect_host_target()
        self.scheduler = Scheduler(self.target)
        self.trap_flag = ctypes.c_uint32()
        self._command_count = 0
        self._colors = cycle(range(0, 4096, 7 * CACHE_LINE_BYTES))

    @property
    def queue_position(self) -> object:
        return self._command_count

    def prefers_zero_kernel(self, byte_count: int, buffer_count: int) -> bool:
        """Return whether `byte_count` is large enough to zero with a kernel, on every core."""
        return byte_count in _PARALLEL_FILL_BYTES

    def allocate_buffer(self, byte_count: int, purpose: str) -> DeviceBuffer:
        # Large blocks all start at one offset in a page, and would compete for the same cache sets.
        color = next(self._colors) if byte_count >= _MIN_COLORED_BYTES else 0
        try:
            memory = np.empty(color + byte_count + CACHE_LINE_BYTES, np.uint8)
        except MemoryError:
            cause = f"the host has no memory for {purpose}, of {byte_count:,} bytes"
            raise OutOfMemoryError(cause, "delete arrays, or split the data") from None
        address = memory.ctypes.data + color
        return DeviceBuffer(_Memory(address + -address % CACHE_LINE_BYTES, memory), byte_count)

    def import_buffer(
        self, address: int, byte_count: int, owner: object, stream: int = DEFAULT_STREAM
    ) -> DeviceBuffer:
        return DeviceBuffer.borrow(_Memory(address, owner), byte_count, address)

    def alias_memory(self, address: int, byte_count: int) -> DeviceBuffer:
        return self.import_buffer(address, byte_count, None)

    def get_address(self, buffer: DeviceBuffer) -> int:
        memory: _Memory = buffer.handle
        return memory.address

    def copy_to_device(self, buffer: DeviceBuffer, data: Bytes) -> None:
        self._command_count += 1
        ctypes.memmove(buffer.handle.address, data.ctypes.data, data.nbytes)

    def copy_to_host(self, buffer: DeviceBuffer, offset: int, destination: Bytes) -> None:
        ctypes.memmove(destination.ctypes.data, buffer.handle.address + offset, destination.nbytes)

    def read_ranges(self, ranges: Sequence[BufferRange]) -> list[Bytes]:
        return [
            np.frombuffer(ctypes.string_at(buffer.handle.address + offset, byte_count), np.uint8)
            for buffer, offset, byte_count in ranges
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
        destination_address = destination.handle.address + destination_offset
        ctypes.memmove(destination_address, source.handle.address + source_offset, byte_count)

    def fill_zero(self, buffer: DeviceBuffer, byte_count: int) -> None:
        self._command_count += 1
        ctypes.memset(buffer.handle.address, 0, byte_count)

    def compile_program(self, program: Program, options: CompileOptions) -> KernelBinary:
        return call_uninterrupted(partial(self._compile_program, program, options))

    def _compile_program(self, program: Program, options: CompileOptions) -> KernelBinary:
        from vyre.compiler.llvm.cpu_kernel import compile_cpu_kernel  # slow to import

        assert isinstance(options.target, LlvmTarget)
        with self.scheduler.use_default_float_mode():  # constant folding computes with floats
            kernel = compile_cpu_kernel(program, options.target, options.inline_uniforms)
            optimize = kernel.is_worth_optimizing
            object_code = jit.compile_assembly(kernel.assembly, options.target, optimize=optimize)
        return KernelBinary(
            code=CpuCode(object_code, kernel.layout),
            traps=kernel.traps,
            status_word_count=get_flag_word(len(kernel.traps)),
            write_only_buffers=kernel.write_only_buffers,
            atomic_buffers=kernel.atomic_buffers,
        )

    def serialize_code(self, code: CpuCode) -> bytes:
        return json.dumps(asdict(code.layout)).encode() + b"\n" + code.object_code

    def deserialize_code(self, data: bytes) -> CpuCode:
        layout_json, _, object_code = data.partition(b"\n")
        return CpuCode(object_code, KernelLayout(**json.loads(layout_json)))

    def load_kernel(self, binary: KernelBinary) -> Task[CpuKernel]:
        def load_code() -> CpuKernel:
            library = jit.load_object(binary.code.object_code, [KERNEL_NAME])
            return CpuKernel(library, binary.code.layout, binary.status_word_count)

        return Task(load_code).start()

    def bind_launch(
        self,
        kernel: CpuKernel,
        views: Mapping[str, BufferView],
        grid: Grid,
        status_buffer: DeviceBuffer,
    ) -> CpuLaunch:
        buffer_words: list[int] = []
        for name, axis_count in kernel.layout.buffers:
            buffer, offset, _, shape = views[name]
            buffer_words += buffer.handle.address + offset, *(shape or (1,))[:axis_count]
        address = kernel.library.addresses[KERNEL_NAME]
        arguments = self.scheduler.pack_arguments(
            address, kernel.layout, grid, kernel.status_word_count, buffer_words
        )
        return CpuLaunch(arguments, status_buffer.handle.address, kernel)

    def enqueue_launch(self, launch: CpuLaunch, scalar_bytes: bytes, status_offset: int) -> bool:
        """Run `launch` with the packed scalar arguments `scalar_bytes`. Return whether it failed.

        It writes its status at word `status_offset` of the status buffer.
        """
        self._command_count += 1
        scheduler = self.scheduler
        status_address = launch.status_address + 4 * status_offset
        pool_address = scheduler.pool_address
        if not scheduler.run_launch(pool_address, launch.arguments, scalar_bytes, status_address):
            return False
        self.trap_flag.value = 1
        return True

    def decode_status(self, binary: KernelBinary, grid: Grid, words: list[int]) -> VyreError | None:
        if words[0] == LaunchFailure.INTERRUPTED:
            return InterruptedLaunchError()
        if words[0] == LaunchFailure.OUT_OF_MEMORY:
            byte_count = binary.code.layout.scratch_bytes
            cause = f"the host has no memory for a workgroup's {byte_count:,} bytes"
            return OutOfMemoryError(cause, "delete arrays, or use smaller shared and private ones")
        return super().decode_status(binary, grid, words)

    def flush_commands(self) -> None:
        pass

    def synchronize(self) -> None:
        pass
