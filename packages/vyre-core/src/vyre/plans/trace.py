"""The state that is recorded while a plan's function is traced."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from vyre.annotations import KernelType
from vyre.frontend.captures import Captures
from vyre.frontend.kernel import BoundArguments, Kernel, launch_recorder
from vyre.runtime.backend import Schedule
from vyre_spec import Access, Buffer, Plan, Program, Type, VyreError, plans
from vyre_spec.arguments import Argument
from vyre_spec.node import cache_by_identity
from vyre_spec.serialize import append_hash_to_name
from vyre_spec.types import get_stored_type

Size = plans.Length | plans.Named | plans.BindingLimit | plans.Arithmetic
"""A nonnegative integer expression that is evaluated when the plan runs."""


@dataclass(frozen=True, eq=False)
class Array:
    """A symbolic array of a plan, or a chunk of one. If `ndim` is 0, it is a host scalar."""

    name: str
    element: Type
    ndim: int = 1
    piece: plans.Piece | None = None

    @property
    def length(self) -> Size:
        """The length of the whole array, even if this is a chunk of it."""
        return plans.Length(buffer=self.name)

    @property
    def dtype(self) -> KernelType:
        return KernelType(self.element)


@dataclass
class Block:
    steps: list[plans.Step] = field(default_factory=list)
    until: Size | None = None


class TracedPlan(NamedTuple):
    """A valid plan, and what a call needs to run it."""

    plan: Plan
    tables: dict[str, Argument]
    overwritten: frozenset[str]
    returns_tuple: bool
    captures: Sequence[Captures]
    """The captures to validate at each call; none if only library code was traced."""


class Trace:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.blocks = [Block()]
        self.buffers: list[Buffer] = []
        self.programs: dict[str | None, Program] = {}
        self.overwritten: set[str] = set()
        self.tables: dict[str, Any] = {}
        self.captures: list[Captures] = []
        self._name_suffixes = count()

    def create_name(self, kind: str) -> str:
        return f"{kind} {next(self._name_suffixes)}"

    def append_step(self, step: plans.Step) -> None:
        self.blocks[-1].steps.append(step)

    def declare_input(self, name: str, element: Type, ndim: int) -> Array:
        """Declare the plan input `name` of type `element`: an array, or a scalar if `ndim` is 0."""
        access = Access.READ_ONLY if ndim else Access.UNIFORM
        length = None if ndim else 1
        self.buffers.append(Buffer(name=name, access=access, element=element, count=length))
        return Array(name, element, ndim)

    def record_launch(self, kernel: Kernel, invocations: Size | int, bound: BoundArguments) -> None:
        """Record a one-dimensional launch of `kernel` with the arguments `bound`.

        If the kernel synchronizes, `invocations` is rounded up to whole workgroups.
        """
        # A Python integer is a size, and so a u32.
        compiled = kernel.get_specialization(
            [
                (
                    parameter,
                    np.uint32(0) if parameter.role == "scalar" and type(value) is int else value,
                )
                for parameter, value in bound
            ]
        )
        if compiled.translation.printing:
            cause = f"{kernel.source.name} calls print, which a plan or an op cannot run"
            raise VyreError(cause, "remove the call, or launch the kernel outside the plan")
        if isinstance(invocations, int):
            kernel.reject_certain_races(compiled, (invocations, 1, 1))
        arguments = {parameter.name: value for parameter, value in bound} | {
            "invocations x": invocations
        }
        elements = {buffer.name: buffer.element for buffer in compiled.program.buffers}
        for name, table in compiled.translation.tables.items():
            element = get_stored_type(elements[name])
            arguments[name] = array = self.declare_input(self.create_name("table"), element, 1)
            self.tables[array.name] = table
        self.captures.append(compiled.translation.captures)
        program = _append_hash_to_name(compiled.program)
        self.programs[program.name] = program
        host_buffer_names = [buffer.name for buffer in program.buffers if buffer.access.from_host]
        size = program.workgroup_size[0]
        self.append_step(
            plans.Dispatch(
                program=program.name or "",
                bindings=tuple(
                    self._create_binding(name, arguments[name]) for name in host_buffer_names
                ),
                workgroups=(
                    -(-invocations // size)
                    if isinstance(invocations, int)
                    else invocations.div_ceil(size),
                ),
            )
        )

    def _create_binding(self, parameter: str, value: Any) -> plans.Binding:
        if isinstance(value, Array):
            return plans.Binding(parameter=parameter, buffer=value.name, piece=value.piece)
        if not isinstance(value, Size | int):
            cause = f"in a plan, argument {parameter} cannot be {type(value).__name__}"
            raise VyreError(cause, "pass it to the plan's function, or make it a vyre.Const")
        self.append_step(
            plans.Constants(name=(name := self.create_name(parameter)), values=(value,))
        )
        return plans.Binding(parameter=parameter, buffer=name)


_append_hash_to_name = cache_by_identity(append_hash_to_name)
"""The name is part of the hash, so it must not vary from plan to plan."""

_current_trace: ContextVar[Trace] = ContextVar("trace")


def get_trace() -> Trace:
    """Return the trace of the plan function that is running."""
    trace = _current_trace.get(None)
    if trace is None:
        cause = "a function of vyre.plans was called outside a plan"
        raise VyreError(cause, "call it in a @vyre.plans.plan function")
    return trace


def get_schedule() -> Literal["gpu", "cpu"]:
    """Return "cpu" if the plan is being traced for the `cpu` backend, and "gpu" for any other."""
    return "cpu" if get_trace().schedule == "cpu" else "gpu"


def uses_cuda_schedule() -> bool:
    """Return whether the plan is being traced for the `cuda` backend.

    A workgroup then has 48 KiB of memory, and workgroups usually start in the order of their ids.
    """
    return get_trace().schedule == "cuda"


@contextmanager
def record_trace(schedule: Schedule) -> Iterator[Trace]:
    """Yield a trace for `schedule`, which records every launch and step in the `with` block."""
    trace = Trace(schedule)
    trace_token = _current_trace.set(trace)
    recorder_token = launch_recorder.set(trace.record_launch)
    try:
        yield trace
    finally:
        _current_trace.reset(trace_token)
        launch_recorder.reset(recorder_token)
