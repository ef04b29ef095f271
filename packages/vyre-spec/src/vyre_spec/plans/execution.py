"""The semantics of a plan, over any executor that can hold buffers and run programs.

A plan is compiled to closures once, because executing it is most of the cost of a small op.
"""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Protocol

from vyre_spec.arguments import Argument, Grid, grid
from vyre_spec.errors import PlanError
from vyre_spec.limits import U32_MAX
from vyre_spec.node import cache_by_identity
from vyre_spec.plan_models import steps as s
from vyre_spec.plan_models.sizes import SIZE_OPS, Arithmetic, Length, Named, Size
from vyre_spec.program import Program
from vyre_spec.types import U32, Type, get_host_shape


class PlanExecutor[A: Sized](Protocol):
    """Holds a plan's buffers and runs its programs, on the host or on a device."""

    @property
    def binding_limit(self) -> int: ...

    def create_buffer(self, name: str, contents: Argument, *, writable: bool) -> A:
        """Create buffer `name` with `contents`, whose memory it must not share if `writable`."""
        ...

    def create_constant_buffer(self, name: str, element: Type, data: bytes) -> A:
        """Create the small writable buffer `name` of `element` from the bytes `data`."""
        ...

    def slice_buffer(self, buffer: A, start: int, stop: int) -> A:
        """Return a view of rows `start` to `stop` of `buffer`."""
        ...

    def truncate(self, buffer: A, length: int) -> A:
        """Return the first `length` rows of `buffer`, which is not used again."""
        ...

    def read_u32(self, buffer: A, index: int) -> int: ...

    def dispatch(self, program: Program, buffers: Mapping[str, A], workgroups: Grid) -> None:
        """Run `workgroups` of `program` on `buffers`, modifying the `read_write` ones in place."""
        ...


def interpret_plan[A: Sized](
    plan: s.Plan, arguments: Mapping[str, Argument], executor: PlanExecutor[A]
) -> dict[str, A]:
    """Run the validated `plan` with `arguments` on `executor`, and return its outputs."""
    return PlanExecutionState.start(plan, arguments, executor).finish()


@dataclass(slots=True)
class PlanExecutionState:
    """The buffers and size variables of `plan` after its first `done` top-level steps."""

    plan: s.Plan
    machine: PlanExecutor[Any]
    buffers: dict[str, Any]
    sizes: dict[str, int]
    done: int = 0

    @classmethod
    def start(
        cls, plan: s.Plan, arguments: Mapping[str, Argument], executor: PlanExecutor[Any]
    ) -> "PlanExecutionState":
        buffers = {
            buffer.name: executor.create_buffer(
                buffer.name, arguments[buffer.name], writable=buffer.access.writable
            )
            for buffer in plan.buffers
        }
        return cls(plan, executor, buffers, {})

    def step(self) -> None:
        _compile_plan(self.plan)[self.done](self)
        self.done += 1

    def finish(self) -> dict[str, Any]:
        for action in _compile_plan(self.plan)[self.done :]:
            action(self)
        return {name: self.buffers[name] for name in self.plan.outputs}


_Action = Callable[[PlanExecutionState], None]
_Programs = Mapping[str | None, Program]


@cache_by_identity
def _compile_plan(plan: s.Plan) -> list[_Action]:
    return _compile_steps(plan.steps, {program.name: program for program in plan.programs})


def _compile_steps(steps: Sequence[s.Step], programs: _Programs) -> list[_Action]:
    return [_STEP_COMPILERS[step.kind](step, programs) for step in steps]


def _compile_size(size: Size) -> Callable[[PlanExecutionState], int]:
    if isinstance(size, int):
        return lambda _: size
    if isinstance(size, Named):
        return lambda state: state.sizes[size.name]
    if isinstance(size, Length):
        return lambda state: len(state.buffers[size.buffer])
    if not isinstance(size, Arithmetic):
        return lambda state: state.machine.binding_limit
    op = SIZE_OPS[size.op]
    left = _compile_size(size.left)
    right = _compile_size(size.right)
    if size.op not in ("add", "mul"):
        constant = size.right
        if isinstance(constant, int):
            return lambda state: op(left(state), constant)
        return lambda state: op(left(state), right(state))

    def evaluate_checked(state: PlanExecutionState) -> int:
        value = op(left(state), right(state))
        if value >> 64:
            raise PlanError(f"size {value} does not fit in 64 bits", "correct the size expression")
        return value

    return evaluate_checked


def _compile_allocate(step: s.Allocate, _: _Programs) -> _Action:
    get_length = _compile_size(step.length)
    inner = get_host_shape(step.element, 0)[1:]

    def run_allocate(state: PlanExecutionState) -> None:
        length = get_length(state)
        if length > U32_MAX:
            cause = f"buffer {step.name!r} needs {length} elements, more than a u32 can index"
            raise PlanError(cause, "split the input")
        state.buffers.pop(step.name, None)  # free the previous iteration's buffer for reuse
        zeros = Argument(step.element, (length, *inner), None)
        state.buffers[step.name] = state.machine.create_buffer(step.name, zeros, writable=True)

    return run_allocate


def _compile_constants(step: s.Constants, _: _Programs) -> _Action:
    name = step.name
    values = list(map(_compile_size, step.values))

    def run_constants(state: PlanExecutionState) -> None:
        try:
            data = b"".join([value(state).to_bytes(4, "little") for value in values])
        except OverflowError:
            largest = max(value(state) for value in values)
            cause = f"constants step {name!r}: value {largest} exceeds the u32 maximum {U32_MAX}"
            raise PlanError(cause, "split the input") from None
        state.buffers[name] = state.machine.create_constant_buffer(name, U32, data)

    return run_constants


def _compile_let(step: s.Define, _: _Programs) -> _Action:
    value = _compile_size(step.value)

    def run_let(state: PlanExecutionState) -> None:
        state.sizes[step.name] = value(state)

    return run_let


def _compile_read(step: s.Read, _: _Programs) -> _Action:
    get_index = _compile_size(step.index)

    def run_read(state: PlanExecutionState) -> None:
        buffer = state.buffers[step.buffer]
        index = get_index(state)
        state.sizes[step.name] = state.machine.read_u32(buffer, index) if index < len(buffer) else 0

    return run_read


def _compile_truncate(step: s.Shorten, _: _Programs) -> _Action:
    get_length = _compile_size(step.length)

    def run_truncate(state: PlanExecutionState) -> None:
        buffer = state.buffers[step.buffer]
        length = get_length(state)
        if length < len(buffer):
            state.buffers[step.buffer] = state.machine.truncate(buffer, length)

    return run_truncate


def _compile_dispatch(step: s.Dispatch, programs: _Programs) -> _Action:
    program = programs[step.program]
    bindings = [(binding.parameter, _compile_binding(binding)) for binding in step.bindings]
    static_counts = [
        (buffer.name, buffer.count)
        for buffer in program.buffers
        if buffer.count and buffer.access.from_host
    ]
    x, y, z = map(_compile_size, (*step.workgroups, 1, 1)[:3])
    max_safe_count = U32_MAX // max(program.workgroup_size)

    def run_dispatch(state: PlanExecutionState) -> None:
        buffers = {parameter: get_buffer(state) for parameter, get_buffer in bindings}
        for name, count in static_counts:
            if len(buffers[name]) != count:
                length = len(buffers[name])
                cause = f"uniform buffer {name!r} of {step.program!r} has length {length}"
                raise PlanError(cause, f"bind {count} elements")
        counts = x(state), y(state), z(state)
        workgroups = counts if max(counts) <= max_safe_count else grid(program, counts)
        state.machine.dispatch(program, buffers, workgroups)

    return run_dispatch


def _compile_binding(binding: s.Binding) -> Callable[[PlanExecutionState], Any]:
    name = binding.buffer
    if binding.piece is None:
        return lambda state: state.buffers[name]
    get_index = _compile_size(binding.piece.index)
    get_length = _compile_size(binding.piece.length)

    def get_chunk(state: PlanExecutionState) -> Any:
        buffer = state.buffers[name]
        length = get_length(state)
        if length % s.CHUNK_ALIGNMENT:
            cause = f"a chunk of {name!r} has {length} elements"
            raise PlanError(cause, f"use a multiple of {s.CHUNK_ALIGNMENT}")
        start = get_index(state) * length
        buffer_length = len(buffer)
        if not start and buffer_length <= length:
            return buffer
        return state.machine.slice_buffer(
            buffer, min(start, buffer_length), min(start + length, buffer_length)
        )

    return get_chunk


def _compile_repeat(step: s.Repeat, programs: _Programs) -> _Action:
    get_iteration_count = _compile_size(step.times)
    body = _compile_steps(step.body, programs)
    until = None if step.until is None else _compile_size(step.until)

    def run_repeat(state: PlanExecutionState) -> None:
        iteration_count = get_iteration_count(state)
        for iteration in range(iteration_count):
            state.sizes[step.counter] = iteration
            for action in body:
                action(state)
            if until and until(state):
                return
        if until:
            cause = f"repeat {step.counter!r} did not finish in {iteration_count} iterations"
            raise PlanError(cause, "increase its `times`")

    return run_repeat


_STEP_COMPILERS: dict[str, Callable[[Any, _Programs], _Action]] = {
    "allocate": _compile_allocate,
    "constants": _compile_constants,
    "let": _compile_let,
    "read": _compile_read,
    "shorten": _compile_truncate,
    "dispatch": _compile_dispatch,
    "repeat": _compile_repeat,
}
