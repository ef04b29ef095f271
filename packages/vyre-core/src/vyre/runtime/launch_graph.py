"""Records the allocations and launches of a plan, and replays them, as CUDA Graphs does.

Until a plan reads from the device, its allocations and launches follow from the shapes and scalars
of its arguments alone. The second run with the same ones records that prefix, and later runs replay
it without evaluating any size expression.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from vyre.array import DeviceArray
from vyre.compiler.target import Target
from vyre.lru_cache import LRUCache
from vyre.runtime.context import DeviceContext
from vyre.runtime.kernel_cache import CompiledKernel
from vyre.runtime.launcher import LaunchSequence
from vyre.runtime.plan_executor import DevicePlanExecutor, InlineConstants, PlanBuffer
from vyre_spec import Plan
from vyre_spec.arguments import Argument, Grid, Shape
from vyre_spec.node import Node, cache_by_identity
from vyre_spec.plans.execution import PlanExecutionState

_MAX_GRAPHS_PER_PLAN = 64
_MAX_LAUNCHES_PER_GRAPH = 128


class _View(NamedTuple):
    """Part of a base array. The bases are the device arguments, and then the allocations."""

    base_index: int
    offset: int
    dtype: np.dtype[Any]
    shape: Shape


class _AllocationNode(NamedTuple):
    name: str
    size: int
    is_zeroed: bool


class _LaunchNode(NamedTuple):
    kernel: CompiledKernel
    views: list[_View]
    grid: Grid
    scalar_bytes: bytes


@dataclass(eq=False, slots=True)
class LaunchGraph:
    """The work of the first `step_count` steps of a plan, and its buffers and sizes after them."""

    allocations: list[_AllocationNode]
    launches: list[_LaunchNode]
    buffers: dict[str, _View | InlineConstants]
    sizes: dict[str, int]
    step_count: int
    copies_arguments: bool

    def replay(self, context: DeviceContext, inputs: Sequence[Any]) -> dict[str, Any]:
        """Enqueue the recorded launches in `context`, and return the plan's buffers by name.

        `inputs` are device arrays and the bytes of scalars.
        """
        launcher = context.launcher
        input_arrays = [value for value in inputs if type(value) is not bytes]
        key_parts: list[Hashable] = [self]
        allocations = []
        zeroed_allocations = []
        for array in input_arrays:
            allocations.append(array.allocation)
            key_parts.append(array.binding_key)
        for name, size, is_zeroed in self.allocations:
            allocation = context.allocate(size, name)
            allocations.append(allocation)
            key_parts.append(allocation.buffer.id)
            if is_zeroed:
                zeroed_allocations.append(allocation)
        if zeroed_allocations:
            context.zero_buffers(zeroed_allocations)

        def resolve_view(view: _View) -> DeviceArray:
            base_index, offset, dtype, shape = view
            if base_index < len(input_arrays):
                offset += input_arrays[base_index].offset
            return DeviceArray(context, allocations[base_index], dtype, shape, offset)

        key = tuple(key_parts)
        sequence = launcher.cache.get(key)
        if sequence is None:
            launches = [
                (launcher.bind_arrays(kernel, list(map(resolve_view, views)), grid), scalar_bytes)
                for kernel, views, grid, scalar_bytes in self.launches
            ]
            sequence = launcher.cache.put(key, LaunchSequence(launches))
        launcher.enqueue_sequence(sequence)
        return {
            name: resolve_view(buffer) if isinstance(buffer, _View) else buffer.copy()
            for name, buffer in self.buffers.items()
        }


@cache_by_identity
def _get_graph_cache(_: Plan) -> LRUCache[Hashable, LaunchGraph | Literal[False]]:
    """Return the graphs of a plan. False marks a key that has had only its first run."""
    return LRUCache(_MAX_GRAPHS_PER_PLAN)


def run_plan(
    plan: Plan, arguments: Mapping[str, Argument], executor: DevicePlanExecutor
) -> dict[str, DeviceArray]:
    """Run `plan` on `arguments` with `executor`, recording or replaying a graph where possible."""
    graphs = _get_graph_cache(plan)
    state = PlanExecutionState.start(plan, arguments, executor)
    inputs = [b.data if type(b) is InlineConstants else b for b in state.buffers.values()]
    key = _get_graph_key(executor.context, executor.target, executor.overwritten, inputs)
    graph = graphs.get(key)
    if graph:
        state.buffers = graph.replay(executor.context, inputs)
        state.sizes = graph.sizes.copy()
        state.done = graph.step_count
    elif graph is None:
        graphs.put(key, False)
    else:
        graphs.put(key, _record_graph(state, executor))
    return _run_remaining_steps(state, executor)


def try_replay_graph(
    plan: Plan, inputs: Sequence[Any], overwritten: frozenset[str], context: DeviceContext
) -> dict[str, DeviceArray] | None:
    """Run `plan` from its graph for `inputs`, without parsing them. Return None if it has none.

    `inputs` are arrays of `context` and the bytes of scalars. `overwritten` names the buffers that
    the plan writes in full, which need no zeroing.
    """
    graph = _get_graph_cache(plan).get(_get_graph_key(context, None, overwritten, inputs))
    if not graph or graph.copies_arguments:
        return None
    with context.lock:
        buffers = graph.replay(context, inputs)
        if graph.step_count < len(plan.steps):
            executor = DevicePlanExecutor(context, None, overwritten)
            sizes = graph.sizes.copy()
            state = PlanExecutionState(plan, executor, buffers, sizes, graph.step_count)
            with context.errors.raise_pending_errors_first():
                buffers = _run_remaining_steps(state, executor)
        context.device.flush_if_needed()
    return buffers


def _get_graph_key(
    context: DeviceContext,
    target: Target | None,
    overwritten: frozenset[str],
    inputs: Sequence[Any],
) -> Hashable:
    signature = [value if type(value) is bytes else value.shape for value in inputs]
    return context, target, overwritten, context.device.limits.max_binding_bytes, *signature


def _run_remaining_steps(
    state: PlanExecutionState, executor: DevicePlanExecutor
) -> dict[str, DeviceArray]:
    try:
        return {name: executor.to_device_array(buffer) for name, buffer in state.finish().items()}
    finally:
        executor.flush_deferred_launches()


def _record_graph(state: PlanExecutionState, executor: DevicePlanExecutor) -> LaunchGraph:
    """Run `state` through the first step that cannot be recorded, and return the steps before.

    `executor` gives the device and target, and is left in `state` to run the remaining steps.
    """
    recorder = _GraphRecorder(executor.context, executor.target, executor.overwritten)
    state.machine = recorder
    for name, buffer in state.buffers.items():
        if isinstance(buffer, DeviceArray):
            # A new view for each argument: two may be one array in this run, and not in the next.
            state.buffers[name] = recorder.add_base(buffer.slice_rows(0, len(buffer)))
    while not recorder.has_stopped:
        graph = LaunchGraph(
            allocations=recorder.allocations.copy(),
            launches=recorder.launches.copy(),
            buffers={
                name: buffer.copy()
                if isinstance(buffer, InlineConstants)
                else recorder.get_view(buffer)
                for name, buffer in state.buffers.items()
            },
            sizes=state.sizes.copy(),
            step_count=state.done,
            copies_arguments=any(buffer.access.writable for buffer in state.plan.buffers),
        )
        if state.done == len(state.plan.steps):
            break
        try:
            state.step()
        finally:
            recorder.flush_deferred_launches()
    state.machine = executor
    live_names = {*state.plan.outputs, *_iter_strings(state.plan.steps[graph.step_count :])}
    graph.buffers = {name: buffer for name, buffer in graph.buffers.items() if name in live_names}
    return graph


def _iter_strings(values: Iterable[Any]) -> Iterator[str]:
    """Yield every string in `values`, and in the tuples and nodes nested in it."""
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, tuple | Node):  # a node iterates over its fields, as pairs
            yield from _iter_strings(value)


@dataclass(slots=True)
class _GraphRecorder(DevicePlanExecutor):
    """Executes steps and records them, until one depends on device data or copies an array."""

    views: dict[int, tuple[DeviceArray, _View]] = field(default_factory=dict)
    """Keyed by the array's id, which stays unique because the value keeps the array alive."""
    base_count: int = 0
    allocations: list[_AllocationNode] = field(default_factory=list)
    launches: list[_LaunchNode] = field(default_factory=list)
    has_stopped: bool = False

    def add_base(self, array: DeviceArray) -> DeviceArray:
        self.views[id(array)] = array, _View(self.base_count, 0, array.dtype, array.shape)
        self.base_count += 1
        return array

    def get_view(self, array: DeviceArray) -> _View:
        return self.views[id(array)][1]

    def create_buffer(self, name: str, contents: Argument, *, writable: bool) -> PlanBuffer:
        buffer = DevicePlanExecutor.create_buffer(self, name, contents, writable=writable)
        if not self.has_stopped:
            assert isinstance(buffer, DeviceArray)
            is_zeroed = name not in self.overwritten
            self.allocations.append(_AllocationNode(name, buffer.nbytes, is_zeroed))
            self.add_base(buffer)
        return buffer

    def to_device_array(self, buffer: PlanBuffer) -> DeviceArray:
        self.has_stopped |= isinstance(buffer, InlineConstants)
        return DevicePlanExecutor.to_device_array(self, buffer)

    def slice_rows(self, array: DeviceArray, start: int, stop: int, *, copy: bool) -> DeviceArray:
        rows = DevicePlanExecutor.slice_rows(self, array, start, stop, copy=copy)
        self.has_stopped |= copy
        if not self.has_stopped:
            parent = self.get_view(array)
            offset = parent.offset + rows.offset - array.offset
            self.views[id(rows)] = rows, _View(parent.base_index, offset, rows.dtype, rows.shape)
        return rows

    def read_u32(self, buffer: PlanBuffer, index: int) -> int:
        self.has_stopped |= isinstance(buffer, DeviceArray)
        return DevicePlanExecutor.read_u32(self, buffer, index)

    def launch_kernel(
        self, kernel: CompiledKernel, arrays: Sequence[DeviceArray], grid: Grid, scalar_bytes: bytes
    ) -> None:
        DevicePlanExecutor.launch_kernel(self, kernel, arrays, grid, scalar_bytes)
        self.has_stopped |= len(self.launches) == _MAX_LAUNCHES_PER_GRAPH
        if not self.has_stopped:
            views = list(map(self.get_view, arrays))
            self.launches.append(_LaunchNode(kernel, views, grid, scalar_bytes))
