"""The launch of a kernel that accumulates: the kernel itself, and then one finisher per buffer.

The kernel may run more than once, with its other outputs restored in between. That happens if a
term needs limbs that the scratch memory of a large buffer did not have, and for a first pass.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from vyre.array.memory import Allocation
from vyre.compiler.accumulation.layout import (
    MISSING_LIMBS_WORD,
    TILE_SIZE,
    AccumulatedBuffer,
    ScratchLayout,
)
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.runtime.device import BufferView, LaunchHandle
from vyre.runtime.error_tracker import Dataflow
from vyre.runtime.kernel_cache import CompiledKernel
from vyre.runtime.launch_profiler import LaunchProfiler, subscribers
from vyre.runtime.scratch_pool import ScratchBlock, ScratchPool
from vyre_spec import LimitError
from vyre_spec.arguments import Grid
from vyre_spec.limits import U32_MAX

_MAX_FULL_RANGE_BYTES = 128 << 20
"""Larger scratch memory has only a window of limbs, which the host must wait to check."""
_REPLICA_COUNTS = 16, 4, 1
"""Each has its own finisher."""
_MAX_REPLICATED_CELLS = 1 << 16
_MIN_INVOCATIONS_PER_REPLICA = 64
_MAX_FINISHER_WORKGROUPS = 2048
_MAX_HOST_FINISHER_WORKGROUPS = 64
_LAYOUT_STRUCT = struct.Struct("<6I8x")


class _Accumulator(NamedTuple):
    buffer: AccumulatedBuffer
    layout: ScratchLayout[int]
    byte_count: int


class _Command(NamedTuple):
    name: str | None
    handle: LaunchHandle
    dataflow: Dataflow
    layout_bytes: bytes


class AccumulatingLaunch:
    """Launches `grid` workgroups of `kernel`, which has `dataflow`, on `views`.

    Its scratch memory comes from `pool`, and `profiler` times its commands during a profile.
    """

    def __init__(
        self,
        pool: ScratchPool,
        profiler: LaunchProfiler,
        kernel: CompiledKernel,
        views: Mapping[str, BufferView],
        grid: Grid,
        dataflow: Dataflow,
    ) -> None:
        self._pool = pool
        self._profiler = profiler
        self._device = pool.device
        self._errors = pool.errors
        self._kernel = kernel
        self._grid = grid
        self._dataflow = dataflow
        self._views = {
            name: self._alias_view(view, self._device.get_address(view.buffer) + view.offset)
            if view.buffer.is_borrowed
            else view
            for name, view in views.items()
        }
        self._addresses: Sequence[int] = ()
        accumulated_names = {buffer.name for buffer in kernel.finishers}
        output_names = [kernel.buffer_names[index] for index in kernel.writable_indices]
        self._other_output_names = [name for name in output_names if name not in accumulated_names]
        self._has_first_pass = any(buffer.format.needs_first_pass for buffer in kernel.finishers)
        self._accumulators = [
            self._plan_accumulator(buffer, buffer.format.ordinary_limbs)
            for buffer in kernel.finishers
        ]
        self._is_windowed = any(
            layout.limb_count < buffer.format.limb_count for buffer, layout, _ in self._accumulators
        )
        self._binding: tuple[object, list[_Command]] = None, []

    def move_views(self, addresses: Sequence[int]) -> None:
        """Move the first views to `addresses`, as `Device.rebind_launch` does."""
        if addresses == self._addresses:
            return
        self._addresses = ()
        self._binding = None, []
        for (name, view), address in zip(list(self._views.items()), addresses, strict=False):
            if view.buffer.is_borrowed:
                self._views[name] = self._alias_view(view, address)
        self._addresses = addresses

    def enqueue(self, scalar_bytes: bytes) -> bool:
        """Enqueue every command, with the kernel's `scalar_bytes`, as `Device.enqueue_launch`."""
        blocks = self._acquire_blocks()
        commands = self._bind_commands(blocks)
        backups = self._back_up_outputs() if self._is_windowed or self._has_first_pass else []
        queue_position = self._device.queue_position
        try:
            needs_flush = self._run_kernel(commands[0], scalar_bytes, backups)
            while self._is_windowed and self._widen_windows(blocks):
                self._restore_outputs(backups)
                blocks.clear()
                blocks = self._acquire_blocks()
                commands = self._bind_commands(blocks)
                needs_flush |= self._run_kernel(commands[0], scalar_bytes, backups)
            for block, command in zip(blocks, commands[1:], strict=True):
                needs_flush |= self._enqueue_command(command, command.layout_bytes)
                block.is_zero = True
        except BaseException:
            if self._device.queue_position != queue_position and not self._device.is_lost:
                self._errors.mark_interrupted(self._dataflow.outputs)
            raise
        return needs_flush

    def _run_kernel(
        self, command: _Command, scalar_bytes: bytes, backups: Sequence[Allocation]
    ) -> bool:
        """Enqueue `command` with `scalar_bytes`, after any first pass, which `backups` undo."""
        if self._has_first_pass:
            layouts = [
                accumulator.layout._replace(is_first_pass=1) for accumulator in self._accumulators
            ]
            self._enqueue_command(command, scalar_bytes + _pack_layouts(layouts))
            self._restore_outputs(backups)
        return self._enqueue_command(command, scalar_bytes + command.layout_bytes)

    def _enqueue_command(self, command: _Command, scalar_bytes: bytes) -> bool:
        status_offset = self._errors.record_dataflow(command.dataflow)
        if subscribers:
            return self._profiler.enqueue_launch(
                command.name or "unnamed", command.handle, scalar_bytes, status_offset
            )
        return self._device.enqueue_launch(command.handle, scalar_bytes, status_offset)

    # Scratch memory.

    def _plan_accumulator(self, buffer: AccumulatedBuffer, window: range) -> _Accumulator:
        """Return the accumulator of `buffer`: all limbs, or else just `window`."""
        format_ = buffer.format
        element_count = math.prod(self._views[buffer.name].shape)
        word_bytes = format_.limb_type.stride
        max_bytes = min(self._device.limits.max_binding_bytes, U32_MAX * word_bytes)
        workgroup_count = math.prod(self._grid)
        contention = workgroup_count * buffer.workgroup_invocations // max(element_count, 1)
        tile_count = max(ceil_div(element_count, TILE_SIZE), 1)
        uses_tile_list = contention == 0
        max_replicas = min(
            workgroup_count,
            contention // _MIN_INVOCATIONS_PER_REPLICA,
            _MAX_REPLICATED_CELLS // (tile_count * TILE_SIZE),
        )
        for replica_count in (count for count in _REPLICA_COUNTS if count <= max(max_replicas, 1)):
            layout = ScratchLayout(
                tile_count, replica_count, 0, format_.limb_count, uses_tile_list, 0
            )
            accumulator = _Accumulator(buffer, layout, layout.word_count * word_bytes)
            if accumulator.byte_count <= min(max_bytes, _MAX_FULL_RANGE_BYTES):
                return accumulator
        layout = ScratchLayout(tile_count, 1, window.start, len(window), uses_tile_list, 0)
        accumulator = _Accumulator(buffer, layout, layout.word_count * word_bytes)
        if accumulator.byte_count > max_bytes:
            cause = (
                f"the atomics on {buffer.name!r} need {accumulator.byte_count:,} bytes of scratch "
                f"memory, and this device can bind {max_bytes:,}"
            )
            raise LimitError(cause, "accumulate into a smaller slice in each launch")
        return accumulator

    def _acquire_blocks(self) -> list[ScratchBlock]:
        return [
            self._pool.acquire_block(slot, accumulator.byte_count, accumulator.buffer.scratch_name)
            for slot, accumulator in enumerate(self._accumulators)
        ]

    def _widen_windows(self, blocks: Sequence[ScratchBlock]) -> bool:
        """Wait for the kernel, and plan for any limbs that `blocks` lacked. Return whether any."""
        accumulators = self._accumulators
        ranges = [
            (block.allocation.buffer, MISSING_LIMBS_WORD * buffer.format.limb_type.stride, 4)
            for block, (buffer, _, _) in zip(blocks, accumulators, strict=True)
        ]
        states = [int(data.view("<u4")[0]) for data in self._device.read_ranges(ranges)]
        for slot, state in enumerate(states):
            if state:
                buffer, layout, _ = accumulators[slot]
                window = range(layout.first_limb, layout.first_limb + layout.limb_count)
                window = buffer.format.widen_window(window, state)
                accumulators[slot] = self._plan_accumulator(buffer, window)
        return any(states)

    def _back_up_outputs(self) -> list[Allocation]:
        """Return copies of the outputs that the kernel itself writes."""
        backups = []
        for name in self._other_output_names:
            buffer, offset, byte_count, _ = self._views[name]
            backups.append(backup := self._pool.allocate(byte_count, f"the copy of {name}"))
            if byte_count:
                self._device.copy_buffer(buffer, offset, backup.buffer, 0, byte_count)
        return backups

    def _restore_outputs(self, backups: Sequence[Allocation]) -> None:
        for name, backup in zip(self._other_output_names, backups, strict=True):
            buffer, offset, byte_count, _ = self._views[name]
            if byte_count:
                self._device.copy_buffer(backup.buffer, 0, buffer, offset, byte_count)

    # Binding.

    def _alias_view(self, view: BufferView, address: int) -> BufferView:
        """Return the borrowed `view` at `address`. A cached launch must not keep its owner."""
        return view._replace(buffer=self._device.alias_memory(address, view.byte_count), offset=0)

    def _bind_commands(self, blocks: Sequence[ScratchBlock]) -> list[_Command]:
        """Return the kernel's command and then the finishers', bound to `blocks`."""
        key = *self._accumulators, *[block.allocation.buffer.id for block in blocks]
        if self._binding[0] == key:
            return self._binding[1]
        accumulators = self._accumulators
        views = dict(self._views)
        finishers = []
        for accumulator, block in zip(accumulators, blocks, strict=True):
            shape = (accumulator.layout.word_count,)
            scratch = BufferView(block.allocation.buffer, 0, accumulator.byte_count, shape)
            views[accumulator.buffer.scratch_name] = scratch
            finishers.append(self._bind_finisher(accumulator, scratch))
        layout_bytes = _pack_layouts([accumulator.layout for accumulator in accumulators])
        handle = self._bind_kernel(self._kernel, views, self._grid)
        self._binding = (
            key,
            [_Command(self._kernel.name, handle, self._dataflow, layout_bytes), *finishers],
        )
        return self._binding[1]

    def _bind_finisher(self, accumulator: _Accumulator, scratch: BufferView) -> _Command:
        """Return the command that finishes `accumulator`, whose memory is `scratch`.

        A trap of the kernel leaves `scratch` valid, and only a failure of this command does not.
        """
        buffer, layout, _ = accumulator
        finisher = self._kernel.finishers[buffer](layout.replica_count)
        elements = self._views[buffer.name]
        views = {"elements": elements._replace(shape=(math.prod(elements.shape),))}
        is_host = self._device.shares_host_memory
        max_workgroups = _MAX_HOST_FINISHER_WORKGROUPS if is_host else _MAX_FINISHER_WORKGROUPS
        grid = min(layout.tile_count, max_workgroups), 1, 1
        dataflow = Dataflow(
            inputs=(scratch.buffer.id,),
            outputs=tuple(x.buffer.id for x in (scratch, elements) if not x.buffer.is_borrowed),
            status_word_count=finisher.binary.status_word_count,
            decode_status=partial(self._device.decode_status, finisher.binary, grid),
        )
        handle = self._bind_kernel(finisher, views | {"scratch": scratch}, grid)
        return _Command(finisher.name, handle, dataflow, _pack_layouts([layout]))

    def _bind_kernel(
        self, kernel: CompiledKernel, views: Mapping[str, BufferView], grid: Grid
    ) -> LaunchHandle:
        self._errors.expects_status |= kernel.binary.always_writes_status
        handle = kernel.load_task.get_result_from_worker()
        return self._device.bind_launch(handle, views, grid, self._errors.status_buffer)


def _pack_layouts(layouts: Sequence[ScratchLayout[int]]) -> bytes:
    return b"".join([_LAYOUT_STRUCT.pack(*layout) for layout in layouts])
