"""Records the launches of kernels and of plans in a trace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vyre.array import DTYPES, DeviceArray, to_array
from vyre.array.errors import TracingError
from vyre.frontend.specialization import KernelSpecialization
from vyre.fusion.trace import Trace
from vyre.runtime.kernel_cache import CompiledKernel
from vyre.runtime.plan_executor import DevicePlanExecutor, InlineConstants, PlanBuffer
from vyre.runtime.scalars import ScalarPacker
from vyre_spec import Plan
from vyre_spec.arguments import Argument, Grid
from vyre_spec.plans import interpret_plan
from vyre_spec.types import get_stored_type


class LaunchTrace(Trace):
    """A trace that also implements `Tracer`, through which kernels and ops reach it."""

    def record_kernel(
        self,
        kernel: KernelSpecialization,
        arrays: Sequence[Any],
        scalars: Sequence[Any],
        grid: Grid,
    ) -> None:
        name = kernel.program.name
        if kernel.translation.printing:
            cause = f"{name} calls print, which a function under vyre.jit cannot run"
            raise TracingError(cause, "remove the call, or launch the kernel outside the function")
        self.captures.append(kernel.translation.captures)
        bound = []
        for buffer, argument in zip(kernel.arrays, kernel.parse_arrays(arrays), strict=True):
            array = argument.data
            if not isinstance(array, DeviceArray):
                if buffer.access.writable:
                    cause = f"under vyre.jit, {name} cannot write the host array {buffer.name}"
                    raise TracingError(cause, "create it with vyre.zeros, and return it")
                array = self.context.upload(to_array(argument), buffer.name)
            bound.append(self.require_whole(array))
        names = [buffer.name for buffer in kernel.arrays] + list(kernel.translation.tables)
        by_name = dict(zip(names, kernel.get_bound_arrays(self.context, bound), strict=True))
        inline = {}
        for buffer, value in zip(kernel.scalars, scalars, strict=True):
            dtype = DTYPES[get_stored_type(buffer.element)]
            if isinstance(value, DeviceArray) and value.size == 1 and value.dtype == dtype:
                by_name[buffer.name] = self.require_whole(value.reshape(1))
            else:
                inline[buffer] = value
        inline_names = tuple(buffer.name for buffer in inline)
        compiled = self.context.kernels.get_kernel(kernel.program, None, grid, inline_names)
        scalar_bytes = ScalarPacker(list(inline)).pack_scalars(list(inline.values()))
        self.record_launch(
            compiled, [by_name[x] for x in compiled.buffer_names], grid, scalar_bytes
        )

    def record_plan(
        self, plan: Plan, arguments: Mapping[str, Argument], overwritten: frozenset[str]
    ) -> dict[str, Any]:
        recorder = _PlanRecorder(self.context, None, overwritten, trace=self, plan_name=plan.name)
        results = interpret_plan(plan, arguments, recorder)
        return {name: recorder.to_device_array(buffer) for name, buffer in results.items()}


@dataclass(slots=True)
class _PlanRecorder(DevicePlanExecutor):
    """Executes the plan `plan_name` on the arrays of `trace`."""

    trace: Trace = field(kw_only=True)
    plan_name: str | None = field(kw_only=True)

    def create_buffer(self, name: str, contents: Argument, *, writable: bool) -> PlanBuffer:
        trace = self.trace
        data = contents.data
        if data is None:
            create = trace.create_empty if name in self.overwritten else trace.create_zeros
            return create(DTYPES[get_stored_type(contents.element)], contents.shape)
        if not isinstance(data, DeviceArray):  # `writable`, so that it is uploaded, not borrowed
            data = DevicePlanExecutor.create_buffer(self, name, contents, writable=True)
            if isinstance(data, InlineConstants):
                return data
        return (trace.copy_array if writable else trace.require_whole)(data).reshape(contents.shape)

    def to_device_array(self, buffer: PlanBuffer) -> DeviceArray:
        if isinstance(buffer, InlineConstants) and buffer.device_array is None:
            # The plan may write it, so each call needs a new copy.
            uploaded = DevicePlanExecutor.to_device_array(self, buffer)
            buffer.device_array = self.trace.copy_array(uploaded)
        return DevicePlanExecutor.to_device_array(self, buffer)

    def slice_rows(self, array: DeviceArray, start: int, stop: int, *, copy: bool) -> DeviceArray:
        return array.slice_rows(start, stop)

    def read_u32(self, buffer: PlanBuffer, index: int) -> int:
        if isinstance(buffer, InlineConstants) and buffer.device_array is None:
            return DevicePlanExecutor.read_u32(self, buffer, index)
        cause = f"the sizes in {self.plan_name} depend on values, which vyre.jit does not know"
        raise TracingError(cause, "call it outside the function")

    def launch_kernel(
        self, kernel: CompiledKernel, arrays: Sequence[DeviceArray], grid: Grid, scalar_bytes: bytes
    ) -> None:
        self.trace.record_launch(kernel, arrays, grid, scalar_bytes)
