"""A compiled trace: its allocations and launches, which each call replays on its own arrays."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from vyre.array import DeviceArray
from vyre.array.memory import Allocation
from vyre.fusion.graph import Buffer, Check, Launch, View, get_writes
from vyre.fusion.loops import Loop, fuse_loops
from vyre.fusion.lowering import lower_loop
from vyre.fusion.reductions import split_reductions
from vyre.fusion.scalars import pack_scalars
from vyre.fusion.simplify import eliminate_dead_steps, find_temporaries, propagate_views
from vyre.fusion.targets import LOOP_TARGETS, PORTABLE_TARGET
from vyre.fusion.trace import Trace
from vyre.runtime.launcher import BoundLaunch, LaunchSequence


class _BoundSegment(NamedTuple):
    """Consecutive launches, bound to memory, and the checks that follow them."""

    launches: list[tuple[BoundLaunch, Launch]]
    sequence: LaunchSequence | None
    """The same launches, if they can be one command."""
    checks: list[Check]


class Executable:
    """The steps of `trace`, which must compute the buffers `outputs`.

    Each buffer has a *slot*: an index into the inputs of a call, followed by its allocations.
    """

    def __init__(self, trace: Trace, outputs: Collection[Buffer]) -> None:
        self.context = trace.context
        self._steps = _lower_steps(trace, {*trace.inputs, *outputs})
        written = {buffer for step in self._steps for buffer in get_writes(step)}
        self.written_inputs = [k for k, buffer in enumerate(trace.inputs) if buffer in written]
        self.slots: dict[Buffer, int] = {}
        for slot, buffer in enumerate(trace.inputs):
            self.slots.setdefault(buffer, slot)
        self._input_count = len(trace.inputs)
        self._allocation_sizes: list[int] = []
        for buffer in outputs:
            if buffer not in self.slots:
                self.slots[buffer] = self._add_slot(self._get_byte_count(buffer))
        self._assign_temporaries()

    def run(self, inputs: Sequence[DeviceArray], numbers: Sequence[Any]) -> list[Allocation]:
        """Enqueue the steps on the contiguous `inputs`, and return the memory of each slot.

        `numbers` has the value of each `Parameter`.
        """
        context = self.context
        launcher = context.launcher
        key_parts: list[Any] = [self]
        allocations = []
        for array in inputs:
            allocations.append(array.allocation)
            key_parts.append(array.binding_key)
        with context.lock:
            for size in self._allocation_sizes:
                allocation = context.allocate(size, "result")
                allocations.append(allocation)
                key_parts.append(allocation.buffer.id)
            key = tuple(key_parts)
            segments = launcher.cache.get(key)
            if segments is None:
                segments = launcher.cache.put(key, self._bind_segments(inputs, allocations))
            for launches, sequence, checks in segments:
                if sequence:
                    launcher.enqueue_sequence(sequence)
                else:
                    for launch, step in launches:
                        scalar_bytes = step.scalar_bytes
                        if step.parameters:
                            scalar_bytes += pack_scalars(step.parameters, numbers)
                        launcher.enqueue_launch(launch, scalar_bytes)
                context.device.flush_if_needed()
                for function, views in checks:
                    function(*context.download(self._resolve_views(views, inputs, allocations)))
        return allocations

    def _bind_segments(
        self, inputs: Sequence[DeviceArray], allocations: Sequence[Allocation]
    ) -> list[_BoundSegment]:
        writes_borrowed = any(allocations[k].buffer.is_borrowed for k in self.written_inputs)
        segments = []
        for _, group in groupby(self._steps, key=type):
            steps = list(group)
            launches = [
                (self._bind_launch(step, inputs, allocations), step)
                for step in steps
                if isinstance(step, Launch)
            ]
            is_fixed = not (writes_borrowed or any(step.parameters for _, step in launches))
            sequence = None
            if is_fixed and len(launches) > 1:
                sequence = LaunchSequence([(bound, step.scalar_bytes) for bound, step in launches])
            checks = [step for step in steps if isinstance(step, Check)]
            segments.append(_BoundSegment(launches, sequence, checks))
        return segments

    def _bind_launch(
        self, step: Launch, inputs: Sequence[DeviceArray], allocations: Sequence[Allocation]
    ) -> BoundLaunch:
        arrays = self._resolve_views(step.views, inputs, allocations)
        return self.context.launcher.create_bound_launch(step.kernel, arrays, step.grid)

    def _resolve_views(
        self,
        views: Sequence[View],
        inputs: Sequence[DeviceArray],
        allocations: Sequence[Allocation],
    ) -> list[DeviceArray]:
        """Return the contiguous `views` as arrays, in `allocations`, which start with `inputs`."""
        arrays = []
        for buffer, layout in views:
            slot = self.slots[buffer]
            offset = layout.offset * self.context.get_storage_dtype(buffer.dtype).itemsize
            offset += inputs[slot].offset if slot < len(inputs) else 0
            arrays.append(
                DeviceArray(self.context, allocations[slot], buffer.dtype, layout.shape, offset)
            )
        return arrays

    def _get_byte_count(self, buffer: Buffer) -> int:
        return buffer.length * self.context.get_storage_dtype(buffer.dtype).itemsize

    def _add_slot(self, byte_count: int) -> int:
        self._allocation_sizes.append(byte_count)
        return self._input_count + len(self._allocation_sizes) - 1

    def _assign_temporaries(self) -> None:
        """Give each remaining buffer the smallest slot that fits it and is free while it lives."""
        last_uses = {
            view.buffer: index
            for index, step in enumerate(self._steps)
            for view in step.views
            if view.buffer not in self.slots
        }
        sizes = self._allocation_sizes
        free: list[int] = []
        for index, step in enumerate(self._steps):
            buffers = dict.fromkeys(view.buffer for view in step.views if view.buffer in last_uses)
            for buffer in buffers:
                if buffer in self.slots:
                    continue
                size = self._get_byte_count(buffer)
                fitting = [slot for slot in free if sizes[slot - self._input_count] >= size]
                if fitting:
                    self.slots[buffer] = min(fitting, key=lambda k: sizes[k - self._input_count])
                    free.remove(self.slots[buffer])
                elif free:
                    self.slots[buffer] = free.pop()
                    sizes[self.slots[buffer] - self._input_count] = size
                else:
                    self.slots[buffer] = self._add_slot(size)
            free += [self.slots[buffer] for buffer in buffers if last_uses[buffer] == index]


def _lower_steps(trace: Trace, external: set[Buffer]) -> list[Launch | Check]:
    """Return the steps of `trace` as launches and checks. The `external` buffers outlive them."""
    context = trace.context
    target = LOOP_TARGETS.get(context.backend_name, PORTABLE_TARGET)
    steps = eliminate_dead_steps(trace.steps, external)
    steps = propagate_views(steps, find_temporaries(steps, external))
    lowered: list[Launch | Check] = []
    with context.lock:
        for group in fuse_loops(list(split_reductions(steps, target)), external, target):
            lowered += lower_loop(group, context, target) if isinstance(group, Loop) else [group]
    return lowered
