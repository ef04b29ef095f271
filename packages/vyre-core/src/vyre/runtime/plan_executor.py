"""Runs plans and single programs with their buffers on a device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array import DTYPES, DeviceArray, to_array
from vyre.compiler.target import Target
from vyre.runtime.context import DeviceContext
from vyre.runtime.host_memory import borrow_array
from vyre.runtime.kernel_cache import CompiledKernel
from vyre_spec import Access, Program, Type
from vyre_spec.arguments import Argument, Grid
from vyre_spec.node import cache_by_identity
from vyre_spec.types import NUMBERS, get_stored_type

_MAX_INLINE_BYTES = 64
_MAX_DEFERRED_LAUNCHES = 256
_MAX_CACHED_READ_BYTES = 256


@dataclass(slots=True)
class InlineConstants:
    """A few scalars that stay on the host, and are passed with a launch as push constants are."""

    name: str
    element: Type
    data: bytes
    device_array: DeviceArray | None = None
    """The uploaded copy, once a program has needed the scalars in device memory."""

    def copy(self) -> "InlineConstants":
        return InlineConstants(self.name, self.element, self.data)

    def __len__(self) -> int:
        return len(self.data) // self.element.stride


type PlanBuffer = DeviceArray | InlineConstants


@dataclass(slots=True)
class DevicePlanExecutor:
    """The `PlanExecutor` for a device. The caller holds the lock of `context`."""

    context: DeviceContext
    target: Target | None
    overwritten: frozenset[str] = frozenset()
    """Buffers that are written entirely before they are read, and so need no zeroing."""
    _last_read: tuple[DeviceArray, NDArray[Any]] | None = None
    _deferred_launches: list[tuple[CompiledKernel, Sequence[DeviceArray], Grid, bytes]] = field(
        default_factory=list
    )
    """All launches since the first whose kernel the driver is still loading."""
    _allocated_while_deferring: set[str] = field(default_factory=set)

    @property
    def binding_limit(self) -> int:
        return self.context.device.limits.max_binding_bytes

    def create_buffer(self, name: str, contents: Argument, *, writable: bool) -> PlanBuffer:
        context = self.context
        data = contents.data
        if isinstance(data, DeviceArray):
            array = data.reshape(contents.shape)  # a 0-d array binds as one element
            return context.copy_array(array, name) if writable else array
        element = get_stored_type(contents.element)
        if data is None:
            if name in self._allocated_while_deferring:  # free an earlier iteration's buffer
                self.flush_deferred_launches()
            if self._deferred_launches:
                self._allocated_while_deferring.add(name)
            create = context.create_empty if name in self.overwritten else context.create_zeros
            return create(DTYPES[element], contents.shape, name)
        if type(data) is bytes and len(data) <= _MAX_INLINE_BYTES and contents.element in NUMBERS:
            return InlineConstants(name, element, data)
        host_array = to_array(contents)
        borrowed = None if writable else borrow_array(context, host_array)
        return context.upload(host_array, name) if borrowed is None else borrowed

    def create_constant_buffer(self, name: str, element: Type, data: bytes) -> InlineConstants:
        return InlineConstants(name, element, data)

    def to_device_array(self, buffer: PlanBuffer) -> DeviceArray:
        if isinstance(buffer, DeviceArray):
            return buffer
        if buffer.device_array is None:
            host_array = np.frombuffer(buffer.data, DTYPES[buffer.element])
            buffer.device_array = self.context.upload(host_array, buffer.name)
        return buffer.device_array

    def slice_buffer(self, buffer: PlanBuffer, start: int, stop: int) -> DeviceArray:
        return self.slice_rows(self.to_device_array(buffer), start, stop, copy=False)

    def truncate(self, buffer: PlanBuffer, length: int) -> DeviceArray:
        """Return the first `length` rows of `buffer`, copied if they are under a quarter of it."""
        array = self.to_device_array(buffer)
        return self.slice_rows(array, 0, length, copy=4 * length < len(array))

    def slice_rows(self, array: DeviceArray, start: int, stop: int, *, copy: bool) -> DeviceArray:
        rows = array.slice_rows(start, stop)
        if not copy:
            return rows
        self.flush_deferred_launches()
        return self.context.copy_array(rows, "result")

    def read_u32(self, buffer: PlanBuffer, index: int) -> int:
        if isinstance(buffer, InlineConstants) and buffer.device_array is None:
            return int.from_bytes(buffer.data[4 * index : 4 * index + 4], "little")
        array = self.to_device_array(buffer)
        self.flush_deferred_launches()
        if array.nbytes > _MAX_CACHED_READ_BYTES:
            return int(array.slice_rows(index, index + 1).numpy()[0])
        if self._last_read is None or self._last_read[0] is not array:
            self._last_read = array, array.numpy()
        return int(self._last_read[1][index])

    def dispatch(
        self, program: Program, buffers: Mapping[str, PlanBuffer], workgroups: Grid
    ) -> None:
        self._last_read = None
        inline_names = []
        scalar_bytes = b""
        for name in _get_uniform_names(program):
            buffer = buffers[name]
            if isinstance(buffer, InlineConstants) and buffer.device_array is None:
                inline_names.append(name)
                scalar_bytes += buffer.data + bytes(-len(buffer.data) % 16)
        kernel = self.context.kernels.get_kernel(
            program, self.target, workgroups, tuple(inline_names), asynchronous=True
        )
        arrays = [self.to_device_array(buffers[name]) for name in kernel.buffer_names]
        self.launch_kernel(kernel, arrays, workgroups, scalar_bytes)

    def launch_kernel(
        self, kernel: CompiledKernel, arrays: Sequence[DeviceArray], grid: Grid, scalar_bytes: bytes
    ) -> None:
        """Launch `grid` workgroups of `kernel` on `arrays` and the packed `scalar_bytes`.

        The launch is deferred while this kernel or an earlier one is still loading.
        """
        if not self._deferred_launches and kernel.load_task.is_done:
            self.context.launcher.bind_and_launch(kernel, arrays, grid, scalar_bytes)
            return
        self._deferred_launches.append((kernel, arrays, grid, scalar_bytes))
        if len(self._deferred_launches) == _MAX_DEFERRED_LAUNCHES:
            self.flush_deferred_launches()

    def flush_deferred_launches(self) -> None:
        """Enqueue the deferred launches. Call this before using the results of `dispatch`."""
        if launches := self._deferred_launches:
            self._deferred_launches = []
            self._allocated_while_deferring = set()
            for launch in launches:
                self.context.launcher.bind_and_launch(*launch)


@cache_by_identity
def _get_uniform_names(program: Program) -> list[str]:
    return [buffer.name for buffer in program.buffers if buffer.access is Access.UNIFORM]


def run_program(
    context: DeviceContext,
    target: Target | None,
    program: Program,
    arguments: Mapping[str, Argument],
    grid: Grid,
) -> dict[str, DeviceArray]:
    """Run `grid` workgroups of `program` on `arguments`, and return its `read_write` buffers.

    It is compiled for `target`, or for the device's if that is None. The caller holds the lock of
    `context`.
    """
    binary = context.kernels.get_kernel(program, target, grid).binary
    overwritten = frozenset(
        name
        for name, elements_per_workgroup in binary.overwritten_buffers
        if min(grid) and elements_per_workgroup * grid[0] >= arguments[name].shape[0]
    )
    executor = DevicePlanExecutor(context, target, overwritten)
    result_names = [buffer.name for buffer in program.buffers if buffer.access is Access.READ_WRITE]
    # Uploads come first, since each would otherwise have to flush the fills before it.
    names = sorted(arguments, key=lambda name: arguments[name].data is None)
    arrays = {
        name: executor.to_device_array(
            executor.create_buffer(name, arguments[name], writable=name in result_names)
        )
        for name in names
    }
    executor.dispatch(program, arrays, grid)
    executor.flush_deferred_launches()
    return {name: arrays[name] for name in result_names}
