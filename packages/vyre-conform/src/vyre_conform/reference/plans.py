"""The semantics of a plan. It shares no code with the executor in `vyre_spec.plans`."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from vyre_conform.reference.values import Values, to_array
from vyre_spec import U32, LimitError, Plan, PlanError, plans
from vyre_spec.arguments import Argument, Inputs, Sizes, bind
from vyre_spec.limits import U32_MAX
from vyre_spec.plan_models.sizes import SizeOp
from vyre_spec.types import Element, get_host_shape


class PlanInterpreter:
    """One run of the valid `plan`. `run_program` is like a backend's `run`."""

    def __init__(
        self, plan: Plan, run_program: Callable[..., Mapping[str, Values]], binding_limit: int
    ) -> None:
        self.plan = plan
        self.programs = {program.name: program for program in plan.programs}
        self.run_program = run_program
        self.binding_limit = binding_limit
        self.buffers: dict[str, Values] = {}
        self.variables: dict[str, int] = {}

    def execute_plan(self, inputs: Inputs | None, sizes: Sizes | None) -> dict[str, Values]:
        """Run the plan, and return its outputs by name.

        `inputs` has the buffers' contents by name, and `sizes` the lengths of those that start as
        zeros.
        """
        arguments = bind(self.plan.buffers, inputs, sizes)
        try:
            for buffer in self.plan.buffers:
                array = to_array(arguments[buffer.name])
                self.buffers[buffer.name] = array.copy() if buffer.access.writable else array
            self.execute_steps(self.plan.steps)
        except MemoryError:
            cause = "the reference ran out of memory for the buffers of the plan"
            raise LimitError(cause, "use smaller buffers") from None
        return {name: self.buffers[name] for name in self.plan.outputs}

    def execute_steps(self, steps: Iterable[plans.Step]) -> None:
        for step in steps:
            self.execute_step(step)

    def execute_step(self, step: plans.Step) -> None:
        match step:
            case plans.Allocate():
                length = self.evaluate_size(step.length)
                self.buffers[step.name] = self.allocate_buffer(step.name, step.element, length)
            case plans.Constants():
                values = list(map(self.evaluate_size, step.values))
                self.buffers[step.name] = self.create_constants(step.name, values)
            case plans.Define():
                self.variables[step.name] = self.evaluate_size(step.value)
            case plans.Read():
                index = self.evaluate_size(step.index)
                self.variables[step.name] = self.read_element(step.buffer, index)
            case plans.Shorten():
                self.truncate_buffer(step.buffer, self.evaluate_size(step.length))
            case plans.Dispatch():
                self.execute_dispatch(step, tuple(map(self.evaluate_size, step.workgroups)))
            case plans.Repeat():
                self.execute_repeat(step)

    def allocate_buffer(self, name: str, element: Element, length: int) -> Values:
        if length > U32_MAX:
            cause = f"buffer {name!r} needs {length} elements, more than a u32 can index"
            raise PlanError(cause, "split the input")
        return to_array(Argument(element, get_host_shape(element, length), None))

    def create_constants(self, name: str, values: list[int]) -> Values:
        if (largest := max(values, default=0)) > U32_MAX:
            cause = f"constants step {name!r}: value {largest} exceeds the u32 maximum {U32_MAX}"
            raise PlanError(cause, "split the input")
        return np.array(values, U32.dtype)

    def read_element(self, name: str, index: int) -> int:
        buffer = self.buffers[name]
        return int(buffer[index]) if index < len(buffer) else 0

    def truncate_buffer(self, name: str, length: int) -> None:
        self.buffers[name] = self.buffers[name][:length]

    def execute_dispatch(self, step: plans.Dispatch, workgroups: tuple[int, ...]) -> None:
        program = self.programs[step.program]
        views = {binding.parameter: self.bind_buffer(binding) for binding in step.bindings}
        for buffer in program.buffers:
            if buffer.name in views and buffer.count not in (
                None,
                length := len(views[buffer.name]),
            ):
                cause = f"uniform buffer {buffer.name!r} of {step.program!r} has length {length}"
                raise PlanError(cause, f"bind {buffer.count} elements")
        for name, result in self.run_program(program, views, workgroups=workgroups).items():
            views[name][...] = result

    def bind_buffer(self, binding: plans.Binding) -> Values:
        """Return a view of the elements that `binding` binds."""
        buffer = self.buffers[binding.buffer]
        if binding.piece is None:
            return buffer
        length = self.evaluate_size(binding.piece.length)
        if length % plans.CHUNK_ALIGNMENT:
            cause = f"a chunk of {binding.buffer!r} has {length} elements"
            raise PlanError(cause, f"use a multiple of {plans.CHUNK_ALIGNMENT}")
        return self.slice_chunk(buffer, self.evaluate_size(binding.piece.index), length)

    def slice_chunk(self, buffer: Values, index: int, length: int) -> Values:
        return buffer[index * length : (index + 1) * length]

    def execute_repeat(self, step: plans.Repeat) -> None:
        iteration_count = self.evaluate_size(step.times)
        for iteration in range(iteration_count):
            self.variables[step.counter] = iteration
            self.execute_steps(step.body)
            if step.until is not None and self.evaluate_size(step.until):
                return
        if step.until is not None:
            cause = f"repeat {step.counter!r} did not finish in {iteration_count} iterations"
            raise PlanError(cause, "increase its `times`")

    def evaluate_size(self, size: plans.Size) -> int:
        match size:
            case int():
                return size
            case plans.Named():
                return self.variables[size.name]
            case plans.Length():
                return len(self.buffers[size.buffer])
            case plans.BindingLimit():
                return self.binding_limit
        left = self.evaluate_size(size.left)
        right = self.evaluate_size(size.right)
        value = self.apply_operator(size.op, left, right)
        if value >= 1 << 64:
            raise PlanError(f"size {value} does not fit in 64 bits", "correct the size expression")
        return value

    def apply_operator(self, op: SizeOp, left: int, right: int) -> int:
        match op:
            case "add":
                return left + right
            case "sub":
                return max(left - right, 0)
            case "mul":
                return left * right
            case "div":
                return left // right if right else 0
            case "div_ceil":
                return (left + right - 1) // right if right else 0
            case "min":
                return min(left, right)
            case "max":
                return max(left, right)
