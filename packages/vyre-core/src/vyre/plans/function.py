"""`@plan`: traces a function once for each set of types and constants, and runs its plan."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import copy_context
from typing import Any, cast, overload

import numpy as np
from numpy.typing import NDArray

from vyre.api import execute_plan, try_replay_plan
from vyre.array import DeviceArray, import_gpu_arrays
from vyre.array.tracing import Tracer
from vyre.backends.registry import find_tracer, resolve_backend
from vyre.frontend.parameters import get_constant_key, infer_argument_type
from vyre.frontend.wrappers import FunctionWrapper
from vyre.lru_cache import LRUCache
from vyre.plans.persistence import (
    create_persistent_key,
    is_library_module,
    load_traced_plan,
    store_traced_plan,
)
from vyre.plans.steps import read
from vyre.plans.trace import Array, Size, TracedPlan, record_trace
from vyre.runtime.backend import DeviceBackend, Schedule
from vyre.runtime.device import BindingError
from vyre_spec import BYTES, U8, U32, Access, Backend, LimitError, Plan
from vyre_spec.arguments import Argument, parse_argument
from vyre_spec.limits import U32_MAX
from vyre_spec.node import disable_gc
from vyre_spec.plans import validate_plan_or_raise

type Result = NDArray[Any] | DeviceArray

_MAX_CACHED_TRACES = 256
_ARRAY_TYPES = (DeviceArray, np.ndarray, np.generic)


class PlanFunction[R](FunctionWrapper):
    """A function that `@plan` decorated, with its cache of traced plans."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._is_library = is_library_module(function.__module__)
        self.parameters = list(inspect.signature(function).parameters.values())
        self._key_functions = [
            (
                parameter.name,
                _create_size_key if parameter.annotation is Size else _create_argument_key,
            )
            for parameter in self.parameters
        ]
        self._traced = LRUCache[Hashable, TracedPlan](_MAX_CACHED_TRACES)
        super().__init__(function)

    def __getstate__(self) -> Callable[..., Any]:
        return self.function

    def __setstate__(self, function: Callable[..., Any]) -> None:
        PlanFunction.__init__(self, function)

    def __call__(self, *values: Any, backend: str | Backend | None = None) -> R:
        """Run the plan on `values`. Return device arrays if any value is one, else NumPy arrays."""
        inputs: list[Any] = []
        if not self._is_library:  # an op has done this
            values = import_gpu_arrays(values)
        key = tuple(
            [
                create_key(name, value, inputs)
                for (name, create_key), value in zip(self._key_functions, values, strict=True)
            ]
        )
        tracer = find_tracer(inputs, backend)
        backend = resolve_backend(tracer.context.backend_name if tracer else backend, inputs)
        schedule = backend.schedule if isinstance(backend, DeviceBackend) else "gpu"
        traced = self._traced.get((schedule, key))
        if traced is None or not all(captures.are_current() for captures in traced.captures):
            with disable_gc():  # its first run compiles it
                traced = self._load_or_trace_plan(key, values, schedule)
                self._traced.put((schedule, key), traced)
                return self._run_plan(traced, inputs, backend, tracer)
        return self._run_plan(traced, inputs, backend, tracer)

    def _run_plan(
        self, traced: TracedPlan, inputs: Sequence[Any], backend: Backend, tracer: Tracer | None
    ) -> R:
        plan, tables, overwritten = traced[:3]
        try:
            if tracer:
                tracer.captures.extend(traced.captures)
                results = tracer.record_plan(plan, _bind_arguments(traced, inputs), overwritten)
            else:
                replayed = try_replay_plan(plan, inputs, tables, backend, overwritten)
                results = replayed or execute_plan(
                    plan, _bind_arguments(traced, inputs), backend, overwritten
                )
        except BindingError as error:
            cause = f"{traced.plan.name} cannot be split into chunks, and its {error.cause}"
            raise LimitError(
                cause, "use a smaller input, or a device with a larger binding limit"
            ) from None
        outputs = tuple([results[name] for name in traced.plan.outputs])
        return cast("R", outputs if traced.returns_tuple else outputs[0])

    def _load_or_trace_plan(
        self, key: Hashable, values: Sequence[Any], schedule: Schedule
    ) -> TracedPlan:
        """Return the plan for `values` under `schedule`, from the disk cache if possible.

        `key` is the cache key of `values`.
        """
        persistent_key = create_persistent_key((self, schedule, key)) if self._is_library else None
        if persistent_key and (traced := load_traced_plan(persistent_key)):
            return traced
        # In a copy of the context, so that an interrupt cannot leave launches recorded.
        traced = copy_context().run(self._trace_plan, values, schedule)
        if persistent_key:
            store_traced_plan(persistent_key, traced)
        return traced

    def _trace_plan(self, values: Sequence[Any], schedule: Schedule) -> TracedPlan:
        with record_trace(schedule) as trace:

            def create_placeholder(name: str, value: Any) -> Any:
                if isinstance(value, _ARRAY_TYPES):
                    element = infer_argument_type(name, value)
                    if self._is_library and element is U8 and value.ndim:
                        element = BYTES  # so that backends without u8 can run the ops on bytes
                    return trace.declare_input(name, element, min(value.ndim, 1))
                if type(value) is tuple:
                    return tuple(
                        create_placeholder(f"{name}[{index}]", item)
                        for index, item in enumerate(value)
                    )
                return value

            result = self.function(
                *[
                    read(trace.declare_input(parameter.name, U32, 0))
                    if parameter.annotation is Size
                    else create_placeholder(parameter.name, value)
                    for parameter, value in zip(self.parameters, values, strict=True)
                ]
            )
        outputs: tuple[Array, ...] = result if isinstance(result, tuple) else (result,)
        names = tuple(output.name for output in outputs)
        is_constant = self._is_library and not any(map(callable, _iter_leaves(values)))
        unvalidated = Plan(
            name=self.function.__name__.strip("_"),
            # An argument that is returned is writable, so that it is copied.
            buffers=tuple(
                buffer.model_copy(update={"access": Access.READ_WRITE})
                if buffer.name in names
                else buffer
                for buffer in trace.buffers
            ),
            programs=tuple(trace.programs.values()),
            steps=tuple(trace.blocks[0].steps),
            outputs=names,
        )
        return TracedPlan(
            validate_plan_or_raise(unvalidated),
            {
                name: parse_argument(name, infer_argument_type(name, table), table)
                for name, table in trace.tables.items()
            },
            frozenset(trace.overwritten),
            isinstance(result, tuple),
            () if is_constant else trace.captures,
        )


def _bind_arguments(traced: TracedPlan, inputs: Sequence[Any]) -> dict[str, Argument]:
    arguments = {
        buffer.name: _create_argument(buffer.name, buffer.element, value)
        for buffer, value in zip(traced.plan.buffers, inputs, strict=False)
    }
    return arguments | traced.tables


@overload
def plan(function: Callable[..., Array], /) -> PlanFunction[Result]: ...
@overload
def plan(function: Callable[..., tuple[Array, ...]], /) -> PlanFunction[tuple[Result, ...]]: ...
def plan(function: Callable[..., Any], /) -> PlanFunction[Any]:
    """Trace `function`, which takes arrays or tuples of them and returns new arrays, as a plan.

    Arrays are flattened. NumPy scalars, and parameters annotated `Size`, are values at run time.
    Every other argument is a constant.
    """
    return PlanFunction(function)


def _create_argument_key(name: str, value: Any, inputs: list[Any]) -> Hashable:
    """Return the cache key of `value`, the argument `name`, and append its arrays to `inputs`."""
    if isinstance(value, _ARRAY_TYPES):
        inputs.append(value.tobytes() if isinstance(value, np.generic) else value)
        return value.dtype, not value.shape
    if type(value) is tuple:
        return tuple([_create_argument_key(name, item, inputs) for item in value])
    return get_constant_key(name, value)


def _iter_leaves(value: Any) -> Iterator[Any]:
    for item in value:
        yield from _iter_leaves(item) if type(item) is tuple else [item]


def _create_size_key(name: str, value: int, inputs: list[Any]) -> Hashable:
    inputs.append(int(_check_count(name, value)).to_bytes(4, "little"))
    return None


def _check_count(name: str, value: int) -> int:
    if value > U32_MAX:
        cause = f"the size of {name} is {value:,}, which exceeds the u32 maximum {U32_MAX:,}"
        raise LimitError(cause, "split the work")
    return value


def _create_argument(name: str, element: Any, value: Any) -> Argument:
    if type(value) is bytes:
        return Argument(element, (1,), value)
    flat = value if len(value.shape) == 1 else value.reshape(value.size)
    return Argument(element, (_check_count(name, flat.shape[0]),), flat)
