"""The functions of the `vyre` namespace, and the choice between a device and any other backend."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.annotations import resolve_element_type
from vyre.array import DeviceArray, bind_inputs, import_array, import_gpu_array, to_array
from vyre.array.dtypes import DTYPES_BY_NAME
from vyre.array.tracing import reject_tracing
from vyre.backends.math_fallback import adapt_plan, adapt_program
from vyre.backends.registry import (
    find_devices,
    find_host_context,
    get_context,
    is_backend_of,
    resolve_backend,
)
from vyre.library import link_program
from vyre.runtime.backend import DeviceBackend, find_context
from vyre.runtime.context import DeviceContext
from vyre.runtime.host_memory import borrow_array, move_to_host
from vyre.runtime.launch_graph import try_replay_graph
from vyre_spec import ArgumentError, Backend, Plan, Program
from vyre_spec.arguments import Argument, Inputs, Sizes, Workgroups, parse_argument, reject_masked
from vyre_spec.node import cache_by_identity
from vyre_spec.plans import HostPlanExecutor, interpret_plan, validate_plan_or_raise

if TYPE_CHECKING:
    from vyre.compiler.wgsl.shader import Shader


def run(
    program: Program,
    inputs: Inputs | None = None,
    *,
    sizes: Sizes | None = None,
    workgroups: Workgroups,
    backend: str | Backend | None = None,
) -> dict[str, Any]:
    """Run `workgroups` workgroups of `program`, and return each `read_write` buffer by name.

    Such a buffer starts as `inputs[name]`, or as `sizes[name]` zeros. No input is changed. Results
    are device arrays if any input is one, and NumPy arrays otherwise.
    """
    if isinstance(inputs, Mapping):
        inputs = {name: import_gpu_array(value, name) for name, value in inputs.items()}
    reject_tracing("call vyre.run", "launch a @vyre.kernel, or run the program outside")
    backend = resolve_backend(backend, inputs.values() if isinstance(inputs, Mapping) else ())
    if isinstance(backend, DeviceBackend):
        return backend.run(program, inputs, sizes=sizes, workgroups=workgroups)
    program = adapt_program(link_program(program), backend)
    arguments = bind_inputs(program.buffers, inputs, sizes)
    arrays = {
        name: to_array(argument)
        for name, argument in arguments.items()
        if argument.data is not None
    }
    results = backend.run(program, arrays, sizes=sizes or {}, workgroups=workgroups)
    return _move_to_input_device(results, arguments)


def run_plan(
    plan: Plan,
    inputs: Inputs | None = None,
    *,
    sizes: Sizes | None = None,
    backend: str | Backend | None = None,
) -> dict[str, Any]:
    """Run `plan` with `inputs` and `sizes` as in `run`, and return its outputs by name."""
    reject_tracing("call vyre.run_plan")
    arguments = bind_inputs(validate_plan_or_raise(plan).buffers, inputs, sizes)
    return execute_plan(plan, arguments, backend)


def execute_plan(
    plan: Plan,
    arguments: Mapping[str, Argument],
    backend: str | Backend | None,
    overwritten: frozenset[str] = frozenset(),
) -> dict[str, Any]:
    """Run the valid `plan` on `arguments`. It must write all of each `overwritten` buffer."""
    backend = resolve_backend(backend, [argument.data for argument in arguments.values()])
    if isinstance(backend, DeviceBackend):
        return backend.execute_plan(plan, arguments, overwritten)
    plan = adapt_plan(plan, backend)
    if hasattr(backend, "run_plan"):
        arrays = {name: to_array(argument) for name, argument in arguments.items()}
        results = backend.run_plan(plan, arrays, sizes={})
    else:
        results = interpret_plan(plan, arguments, HostPlanExecutor(backend, to_array))
    return _move_to_input_device(results, arguments)


def try_replay_plan(
    plan: Plan,
    inputs: Sequence[Any],
    tables: Mapping[str, Argument],
    backend: str | Backend | None,
    overwritten: frozenset[str],
) -> dict[str, Any] | None:
    """Run `plan` from a recorded launch graph. Return None if the caller must `execute_plan`.

    A graph needs `inputs` that are arrays on one device of `backend`, or the bytes of scalars.
    `tables` are the plan's remaining arguments, which must be the same in every call. `overwritten`
    names the buffers that the plan writes in full, which need no zeroing.
    """
    if np.ndarray in map(type, inputs):
        return _try_replay_on_host(plan, inputs, tables, backend, overwritten)
    context = None
    for value in inputs:
        if type(value) is DeviceArray and (context is None or context is value.context):
            context = value.context
        elif type(value) is not bytes:
            return None
    if context is None or not (backend is None or is_backend_of(backend, context)):
        return None
    if tables:
        device_tables = _get_device_tables(plan)
        if context not in device_tables:
            device_tables[context] = [context.upload(to_array(t), "table") for t in tables.values()]
        inputs = [*inputs, *device_tables[context]]
    return try_replay_graph(plan, inputs, overwritten, context)


def _try_replay_on_host(
    plan: Plan,
    inputs: Sequence[Any],
    tables: Mapping[str, Argument],
    backend: str | Backend | None,
    overwritten: frozenset[str],
) -> dict[str, Any] | None:
    """Replay `plan` on host `inputs`. Return None unless the device of `backend` can borrow all.

    `tables` and `overwritten` are as in `try_replay_plan`.
    """
    context = find_host_context(backend)
    if context is None:
        return None
    borrowed_inputs = [
        borrow_array(context, value) if type(value) is np.ndarray else value for value in inputs
    ]
    if any(
        x is None or type(y) is DeviceArray for x, y in zip(borrowed_inputs, inputs, strict=True)
    ):
        return None
    results = try_replay_plan(plan, borrowed_inputs, tables, backend, overwritten)
    return results and dict(
        zip(results, move_to_host(context, list(results.values())), strict=True)
    )


@cache_by_identity
def _get_device_tables(_: Plan) -> dict[DeviceContext, list[DeviceArray]]:
    return {}


def list_devices() -> list[str]:
    """Return the name of every device, such as `wgpu:0`, with the default first."""
    return [device.name for device in find_devices()]


def to_device(values: Any, element: Any = None, *, device: str | None = None) -> DeviceArray:
    """Copy `values`, an array or bytes, to `device`. Numbers and lists need an `element` type.

    `device` is a name from `list_devices`, or a backend's name for its default device. Without it,
    a device array stays on its device, and any other value goes to the default device.
    """
    reject_tracing("call to_device", "use vyre.asarray")
    original = values
    values = import_array(values)
    if isinstance(values, DeviceArray):
        device = values.device if device is None else device
        if element is None and get_context(device) is values.context:
            return values if values is original else copy(values)
    if element is not None:
        if not (type_ := resolve_element_type(element)):
            raise ArgumentError(f"{element!r} is not a type of vyre", "use one such as vyre.f32")
        values = to_array(parse_argument("array", type_, values))
    elif isinstance(values, int | float | list | tuple | range | str):
        cause = f"a {type(values).__name__} has no element type"
        raise ArgumentError(cause, "give one, as in to_device(values, vyre.u32), or pass an array")
    array = np.atleast_1d(memoryview(values) if isinstance(values, bytes) else values)
    reject_masked("the argument", array)  # `__array__` can return one
    dtype = DTYPES_BY_NAME.get(array.dtype.name)
    if dtype is None:
        cause = f"device arrays do not support dtype {array.dtype.name}"
        raise ArgumentError(cause, f"convert it to one of {', '.join(DTYPES_BY_NAME)}")
    return get_context(device).upload(np.asarray(array, dtype), "array")


def compile_portable_shader(program: Program) -> "Shader":
    """Compile `program` to WGSL and a manifest for any WebGPU implementation."""
    from vyre.compiler.wgsl.shader import compile_shader  # slow to import

    return compile_shader(link_program(program))


def to_wgsl(program: Program) -> str:
    """Return WGSL that computes the exact result of `program` on any WebGPU implementation."""
    return compile_portable_shader(program).wgsl


def optimize(program: Program) -> Program:
    """Return an equivalent of `program`, after inlining, CSE and dead code elimination."""
    return DeviceBackend.optimize(program)


def runs_on_device(backend: str | Backend | None) -> bool:
    """Return whether `backend` computes on device arrays, rather than on host copies of them."""
    return isinstance(resolve_backend(backend), DeviceBackend)


def select_device(backend: str | Backend | None, values: Sequence[Any]) -> str | None:
    """Return the device on which `backend` would process `values`, or None if it uses the host."""
    backend = resolve_backend(backend, values)
    if isinstance(backend, DeviceBackend):
        return backend.select_context(values).device.name
    return None


def get_binding_limit(backend: str | Backend | None, device: str | None) -> int:
    """Return the size in bytes of the largest buffer that a plan can bind on `backend`.

    `device` is that of the plan's arrays, or None if they are on the host.
    """
    if backend is not None and not runs_on_device(backend):
        return HostPlanExecutor.binding_limit
    return get_context(device or select_device(backend, ())).device.limits.max_binding_bytes


def _move_to_input_device(
    results: Mapping[str, Any], arguments: Mapping[str, Argument]
) -> dict[str, Any]:
    """Return `results` on the device of `arguments`, or unchanged if those are on the host."""
    context = find_context([argument.data for argument in arguments.values()])
    if context is None:
        return dict(results)
    return {name: to_device(array, device=context.device.name) for name, array in results.items()}
