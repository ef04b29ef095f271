"""Mutants whose `run` is correct, and whose `run_plan` has one bug of a plan executor."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NoReturn

from vyre_conform.mutants.registry import Mutant, register_mutant
from vyre_conform.reference.plans import PlanInterpreter
from vyre_conform.reference.values import Values
from vyre_spec import Plan, PlanError, TrapError, plans
from vyre_spec.arguments import Inputs, Sizes
from vyre_spec.limits import U32_MAX
from vyre_spec.node import cache_by_identity
from vyre_spec.plan_models.sizes import SizeOp
from vyre_spec.types import Element


@dataclass
class _PlanMutant(Mutant):
    caught_by: str = "plans"
    plan_interpreter: type[PlanInterpreter] = PlanInterpreter

    def run_plan(self, plan: Plan, inputs: Inputs, *, sizes: Sizes) -> dict[str, Values]:
        interpreter = self.plan_interpreter(plan, self.run, plans.HostPlanExecutor.binding_limit)
        return interpreter.execute_plan(inputs, sizes)


def _register[I: type[PlanInterpreter]](interpreter: I) -> I:
    """Register the class `interpreter` as a mutant, with its snake_case name and its docstring."""
    name = "plan" + re.sub(r"(?=[A-Z])", "_", interpreter.__name__).lower()
    register_mutant(_PlanMutant(name, interpreter.__doc__ or "", plan_interpreter=interpreter))
    return interpreter


@cache_by_identity
def _get_plan_caches(_: Plan) -> dict[type, dict[Any, Any]]:
    return {}


class _CachingInterpreter(PlanInterpreter):
    @cached_property
    def run_cache(self) -> dict[Any, Any]:
        """The state that the mutant keeps during one run."""
        return {}

    @property
    def plan_cache(self) -> dict[Any, Any]:
        """The state that the mutant keeps between the runs of one `Plan` object."""
        return _get_plan_caches(self.plan).setdefault(type(self), {})


@_register
class AlwaysRaises(PlanInterpreter):
    """`run_plan` always raises"""

    def execute_plan(self, inputs: Inputs | None, sizes: Sizes | None) -> NoReturn:
        raise PlanError("plans are not implemented", "use another backend")


@_register
class WritesInputs(PlanInterpreter):
    """a plan's writable buffers are the caller's arrays"""

    def execute_plan(self, inputs: Inputs | None, sizes: Sizes | None) -> dict[str, Values]:
        outputs = super().execute_plan(inputs, sizes)
        for name, array in (inputs or {}).items():
            array[: len(self.buffers[name])] = self.buffers[name]
        return outputs


@_register
class SubWraps(PlanInterpreter):
    """`sub` of sizes wraps instead of stopping at zero"""

    def apply_operator(self, op: SizeOp, left: int, right: int) -> int:
        return (
            (left - right) % (1 << 64) if op == "sub" else super().apply_operator(op, left, right)
        )


@_register
class SizesAreDoubles(PlanInterpreter):
    """sizes are evaluated as doubles, as JavaScript would"""

    def apply_operator(self, op: SizeOp, left: int, right: int) -> int:
        return int(float(super().apply_operator(op, left, right)))


@_register
class DivCeilOverflows(PlanInterpreter):
    """`div_ceil` of 32-bit sizes adds its operands in 32 bits"""

    def apply_operator(self, op: SizeOp, left: int, right: int) -> int:
        if op == "div_ceil" and right and max(left, right) <= U32_MAX:
            return ((left + right - 1) & U32_MAX) // right
        return super().apply_operator(op, left, right)


@_register
class ConstantsWrap(PlanInterpreter):
    """a constant that exceeds a u32 wraps instead of raising"""

    def create_constants(self, name: str, values: list[int]) -> Values:
        return super().create_constants(name, [value & U32_MAX for value in values])


@_register
class PoolNotZeroed(_CachingInterpreter):
    """an allocation keeps the contents that it had in the previous run"""

    def allocate_buffer(self, name: str, element: Element, length: int) -> Values:
        buffer = super().allocate_buffer(name, element, length)
        if name not in self.buffers:
            buffer = self.plan_cache.setdefault((name, length), buffer)
        return buffer


@_register
class AllocationHoisted(_CachingInterpreter):
    """an allocation of constant length is hoisted out of its loop"""

    def execute_step(self, step: plans.Step) -> None:
        is_invariant = isinstance(step, plans.Allocate) and isinstance(step.length, int)
        if not (is_invariant and id(step) in self.run_cache):
            super().execute_step(step)
        self.run_cache[id(step)] = True


@_register
class ReadIsStale(_CachingInterpreter):
    """a buffer is downloaded for its first `read`, and not again after a dispatch"""

    def read_element(self, name: str, index: int) -> int:
        buffer = self.buffers[name]
        _, contents = self.run_cache.setdefault(id(buffer), (buffer, buffer.copy()))
        return int(contents[index]) if index < len(buffer) else 0


@_register
class ReadClamps(PlanInterpreter):
    """a `read` out of bounds gives the last element"""

    def read_element(self, name: str, index: int) -> int:
        return super().read_element(name, min(index, max(len(self.buffers[name]) - 1, 0)))


@_register
class TruncationNotBound(_CachingInterpreter):
    """a dispatch binds the whole allocation of a truncated buffer"""

    def truncate_buffer(self, name: str, length: int) -> None:
        self.run_cache.setdefault(name, self.buffers[name])
        super().truncate_buffer(name, length)

    def bind_buffer(self, binding: plans.Binding) -> Values:
        view = super().bind_buffer(binding)
        return view if binding.piece else self.run_cache.get(binding.buffer, view)


@_register
class ChunkHasNoEnd(PlanInterpreter):
    """a chunk extends to the end of its buffer"""

    def slice_chunk(self, buffer: Values, index: int, length: int) -> Values:
        return buffer[index * length :]


@_register
class ChunkOffsetInWords(PlanInterpreter):
    """a chunk's offset assumes four bytes for each element"""

    def slice_chunk(self, buffer: Values, index: int, length: int) -> Values:
        element_bytes = buffer.itemsize * math.prod(buffer.shape[1:])
        return buffer[4 * index * length // element_bytes :][:length]


@_register
class EmptyGridRuns(PlanInterpreter):
    """a dispatch has at least one workgroup on each axis"""

    def execute_dispatch(self, step: plans.Dispatch, workgroups: tuple[int, ...]) -> None:
        super().execute_dispatch(step, tuple(max(length, 1) for length in workgroups))


@_register
class DeadDispatchRemoved(PlanInterpreter):
    """a dispatch that writes no buffer is removed, with its traps"""

    def execute_dispatch(self, step: plans.Dispatch, workgroups: tuple[int, ...]) -> None:
        if any(buffer.access.writable for buffer in self.programs[step.program].buffers):
            super().execute_dispatch(step, workgroups)


@_register
class LastTrapWins(PlanInterpreter):
    """a later dispatch overwrites the trap of an earlier one"""

    trap: TrapError | None = None

    def execute_dispatch(self, step: plans.Dispatch, workgroups: tuple[int, ...]) -> None:
        try:
            super().execute_dispatch(step, workgroups)
        except TrapError as trap:
            self.trap = trap

    def execute_plan(self, inputs: Inputs | None, sizes: Sizes | None) -> dict[str, Values]:
        try:
            return super().execute_plan(inputs, sizes)
        finally:
            if self.trap:
                raise self.trap


@_register
class TimesReevaluated(PlanInterpreter):
    """`times` is evaluated again before each iteration"""

    def execute_repeat(self, step: plans.Repeat) -> None:
        if step.until is not None:
            return super().execute_repeat(step)
        self.variables[step.counter] = 0
        while self.variables[step.counter] < self.evaluate_size(step.times):
            self.execute_steps(step.body)
            self.variables[step.counter] += 1
        return None


@_register
class DivergenceIgnored(PlanInterpreter):
    """a loop whose `until` stays zero ends without an error"""

    def execute_repeat(self, step: plans.Repeat) -> None:
        with suppress(PlanError):
            super().execute_repeat(step)


@_register
class ReplaysGrids(_CachingInterpreter):
    """a plan is replayed with the grids of its first run"""

    def execute_dispatch(self, step: plans.Dispatch, workgroups: tuple[int, ...]) -> None:
        key = id(step), *self.variables.values()
        super().execute_dispatch(step, self.plan_cache.setdefault(key, workgroups))


@_register
class ReplaysReads(_CachingInterpreter):
    """the second run with equal shapes is recorded with the values that it reads, and replayed"""

    def execute_plan(self, inputs: Inputs | None, sizes: Sizes | None) -> dict[str, Values]:
        shapes = tuple(array.shape for array in (inputs or {}).values())
        if shapes in self.plan_cache:
            self.run_cache = self.plan_cache[shapes]
        self.plan_cache.setdefault(shapes, {})
        self.read_indices = count()
        return super().execute_plan(inputs, sizes)

    def read_element(self, name: str, index: int) -> int:
        value = super().read_element(name, index)
        return int(self.run_cache.setdefault(next(self.read_indices), value))
