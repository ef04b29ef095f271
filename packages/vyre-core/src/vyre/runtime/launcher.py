"""The one launch path: bind a kernel to arrays, record its dataflow, and enqueue it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from vyre.array import DeviceArray
from vyre.lru_cache import LRUCache
from vyre.runtime.accumulating_launch import AccumulatingLaunch
from vyre.runtime.device import BufferView, Device, LaunchHandle, SequenceHandle
from vyre.runtime.error_tracker import STATUS_WORDS, Dataflow, DeviceErrorTracker
from vyre.runtime.kernel_cache import CompiledKernel
from vyre.runtime.launch_profiler import LaunchProfiler, subscribers
from vyre.runtime.scratch_pool import ScratchPool
from vyre_spec.arguments import Grid

_CACHE_CAPACITY = 1024
_MIN_SEQUENCE_USES = 4
"""A device takes as long to bind a sequence as to enqueue its launches many times."""


@dataclass(frozen=True, slots=True)
class BoundLaunch:
    """The part of a launch that depends only on its kernel, arrays and grid, not its scalars."""

    kernel: CompiledKernel
    grid: Grid
    handle: LaunchHandle
    dataflow: Dataflow
    write_only_buffer_ids: tuple[int, ...]
    exposed_input_ids: tuple[int, ...]
    """The inputs, if the launch writes borrowed memory, which cannot be marked as invalid."""
    accumulation: AccumulatingLaunch | None = None
    """What is enqueued instead of `handle`, if the kernel has finishers."""


@dataclass(slots=True)
class LaunchSequence:
    """`launches` that are always enqueued together, each with its packed scalar arguments."""

    launches: list[tuple[BoundLaunch, bytes]]
    use_count: int = 0
    handle: SequenceHandle | None = None
    dataflows: Sequence[Dataflow] = ()
    status_word_count: int = 0


class Launcher:
    """The caller of every method holds the context's lock."""

    def __init__(self, device: Device, errors: DeviceErrorTracker, scratch: ScratchPool) -> None:
        self.device = device
        self._errors = errors
        self._scratch = scratch
        self.profiler = LaunchProfiler(device)
        self.cache = LRUCache[Hashable, Any](_CACHE_CAPACITY)
        """Every value that holds a `BoundLaunch`, so that `clear_cache` reaches them all."""

    def clear_cache(self) -> None:
        """Drop all bound launches, which keep their buffers alive."""
        self.cache.clear()
        self.device.drop_cached_bindings()

    def bind_arrays(
        self, kernel: CompiledKernel, arrays: Sequence[DeviceArray], grid: Grid
    ) -> BoundLaunch:
        """Return the launch of `grid` workgroups of `kernel` on `arrays`, cached if possible."""
        key = kernel, grid, *[array.binding_key for array in arrays]
        launch: BoundLaunch | None = self.cache.get(key)
        if launch is None:
            launch = self.create_bound_launch(kernel, arrays, grid)
            self.cache.put(key, launch)
        return launch

    def enqueue_launch(self, launch: BoundLaunch, scalar_bytes: bytes = b"") -> bool:
        """Enqueue `launch` with `scalar_bytes` as its inline uniforms. Its arrays must be alive.

        Return the result of `Device.enqueue_launch`.
        """
        errors = self._errors
        if errors.polls_for_traps:
            errors.poll_errors(launch.exposed_input_ids)
        if launch.accumulation:
            return launch.accumulation.enqueue(scalar_bytes)
        status_offset = errors.record_dataflow(launch.dataflow)
        if subscribers:
            name = launch.kernel.name or "unnamed"
            return self.profiler.enqueue_launch(name, launch.handle, scalar_bytes, status_offset)
        return self.device.enqueue_launch(launch.handle, scalar_bytes, status_offset)

    def enqueue_sequence(self, sequence: LaunchSequence) -> None:
        """Enqueue `sequence`, which writes no borrowed memory. If it repeats, it is one command."""
        sequence.use_count += 1
        if sequence.use_count == _MIN_SEQUENCE_USES:
            sequence.dataflows = [launch.dataflow for launch, _ in sequence.launches]
            sequence.status_word_count = sum(x.status_word_count for x in sequence.dataflows)
            handles = [(launch.handle, scalar_bytes) for launch, scalar_bytes in sequence.launches]
            accumulates = any(launch.accumulation for launch, _ in sequence.launches)
            if sequence.status_word_count <= STATUS_WORDS and not accumulates:
                sequence.handle = self.device.bind_sequence(handles)
        if sequence.handle is None or subscribers:  # a profile times each launch
            for launch, scalar_bytes in sequence.launches:
                self.enqueue_launch(launch, scalar_bytes)
            return
        errors = self._errors
        if errors.polls_for_traps:
            errors.poll_errors()
        status_offsets = errors.record_dataflows(sequence.dataflows, sequence.status_word_count)
        self.device.enqueue_sequence(sequence.handle, status_offsets)

    def bind_and_launch(
        self,
        kernel: CompiledKernel,
        arrays: Sequence[DeviceArray],
        grid: Grid,
        scalar_bytes: bytes = b"",
    ) -> BoundLaunch:
        """Launch `kernel` on `arrays`, and return what `enqueue_launch` needs to repeat that.

        `grid` has the workgroup counts, and `scalar_bytes` the packed scalar arguments.
        """
        launch = self.bind_arrays(kernel, arrays, grid)
        self.enqueue_launch(launch, scalar_bytes)
        return launch

    def create_bound_launch(
        self, kernel: CompiledKernel, arrays: Sequence[DeviceArray], grid: Grid
    ) -> BoundLaunch:
        """Return a new launch of `grid` workgroups of `kernel` on `arrays`, outside the cache."""
        binary = kernel.binary
        views = {
            name: BufferView(array.allocation.buffer, array.offset, array.nbytes, array.shape)
            for name, array in zip(kernel.buffer_names, arrays, strict=True)
        }
        write_only = binary.write_only_buffers
        outputs = [arrays[k].allocation.buffer for k in kernel.writable_indices]
        dataflow = Dataflow(
            inputs=tuple([views[name].buffer.id for name in views if name not in write_only]),
            outputs=tuple([buffer.id for buffer in outputs if not buffer.is_borrowed]),
            status_word_count=binary.status_word_count,
            decode_status=partial(self.device.decode_status, binary, grid),
        )
        self._errors.expects_status |= binary.always_writes_status
        write_only_ids = tuple([views[name].buffer.id for name in write_only])
        exposed_ids = dataflow.inputs if len(dataflow.outputs) < len(outputs) else ()
        if kernel.finishers:
            launch = AccumulatingLaunch(self._scratch, self.profiler, kernel, views, grid, dataflow)
            return BoundLaunch(kernel, grid, None, dataflow, write_only_ids, exposed_ids, launch)
        kernel_handle = kernel.load_task.get_result_from_worker()
        handle = self.device.bind_launch(kernel_handle, views, grid, self._errors.status_buffer)
        return BoundLaunch(kernel, grid, handle, dataflow, write_only_ids, exposed_ids)
