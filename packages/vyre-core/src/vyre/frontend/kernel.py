"""`@vyre.kernel`: binds a launch's arguments, specializes the kernel for them, and launches it."""

import math
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from copy import copy
from functools import cached_property, partial, reduce
from itertools import count
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar, overload

from vyre.array import DeviceArray
from vyre.array.tracing import current_tracer
from vyre.backends.registry import find_tracer
from vyre.frontend.arithmetic.values import describe_type
from vyre.frontend.arrays import Array
from vyre.frontend.guards import EVALUATION_ERRORS, LaunchArguments, evaluate_derived
from vyre.frontend.jit_function import JitFunction
from vyre.frontend.options import MAX_PRINTS, MAX_TRIPS, Bounds, parse_options
from vyre.frontend.parameters import (
    Parameter,
    check_overlap,
    convert_to_array,
    flatten_arguments,
    get_constant_key,
    get_scalar_type,
    infer_argument_type,
    parse_parameters,
)
from vyre.frontend.source import KernelError
from vyre.frontend.specialization import KernelSpecialization
from vyre.frontend.translation import quote_location
from vyre.frontend.translator import Translator
from vyre_spec import U32, ArgumentError, Backend, BuildError, Program, Type, Value
from vyre_spec.arguments import Grid, grid, parse_dimensions
from vyre_spec.limits import U32_MAX
from vyre_spec.plans import Formula
from vyre_spec.program import Floats


class Launch(Protocol):
    def __call__(
        self,
        *arguments: Any,
        backend: str | Backend | None = None,
        check: Sequence[str] = (),
        **keywords: Any,
    ) -> None: ...


BoundArguments = list[tuple[Parameter, Any]]

launch_recorder: ContextVar[Callable[["Kernel", Any, BoundArguments], None] | None] = ContextVar(
    "recorder", default=None
)
"""While a plan is traced, the function that records each launch instead of running it."""


class Kernel(JitFunction):
    """`kernel[n](...)` runs exactly `n` invocations, and `kernel[w, h](...)` a grid of them."""

    _latest: tuple[KernelSpecialization, Any, Any, bool] | None = None
    """The latest variant, its argument selectors, and whether any parameter is a structure.

    It is not set if constants or scalar types select the variant.
    """

    @cached_property
    def parameters(self) -> list[Parameter]:
        return parse_parameters(self.source, annotated=True)

    @cached_property
    def _leaves(self) -> list[Parameter]:
        """The parameters, with each structure replaced by its arrays, scalars and constants."""
        return [leaf for parameter in self.parameters for leaf in parameter.iter_leaves()]

    @property
    def program(self) -> Program:
        """The IR. Scalars are uniform buffers, and so is the number of invocations on each axis."""
        if any(parameter.type is None or parameter.is_variadic for parameter in self._leaves):
            cause = f"the program of {self.source.name} depends on its arguments"
            raise ArgumentError(cause, "call program_for with them")
        return self.get_specialization([(parameter, None) for parameter in self._leaves]).program

    def program_for(self, *arguments: Any, **keywords: Any) -> Program:
        """Return the IR that a launch with `arguments` and `keywords` would run."""
        return self.get_specialization(
            _convert_arrays(self._bind_parameters(arguments, keywords))
        ).program

    def __getitem__(self, invocations: int | Sequence[int] | Formula) -> Launch:
        return partial(self._launch_kernel, invocations)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        name = self.source.name
        raise ArgumentError(f"{name} needs its number of invocations", f"call it as {name}[n](...)")

    def _launch_kernel(
        self, invocations: Any, /, *arguments: Any, backend: Any = None, **keywords: Any
    ) -> None:
        is_positional = not keywords and len(arguments) == self._positional_count
        if self._latest and is_positional and not current_tracer.get():
            compiled, select_arrays, select_scalars, has_structures = self._latest
            translation = compiled.translation
            leaves = flatten_arguments(self.parameters, arguments) if has_structures else arguments
            arrays = select_arrays(leaves)
            scalars = select_scalars(leaves)
            if bind_scalars := translation.bind_scalars:
                try:
                    counts = (
                        (invocations, 1, 1) if type(invocations) is int else (*invocations, 1, 1)
                    )
                    scalars = bind_scalars(arrays, scalars, counts)
                except EVALUATION_ERRORS:
                    scalars = None
            is_current = scalars is not None and translation.captures.are_current()
            if is_current and compiled.try_cached_launch(invocations, arrays, scalars, backend):
                return
        self._launch_checked(invocations, *arguments, backend=backend, **keywords)

    def _launch_checked(
        self,
        invocations: Any,
        /,
        *arguments: Any,
        backend: Any = None,
        check: Sequence[str] = (),
        **keywords: Any,
    ) -> None:
        bound = self._bind_parameters(arguments, keywords)
        if record := launch_recorder.get():
            record(self, invocations, bound)
            return
        original_arrays = [value for parameter, value in bound if parameter.role == "array"]
        bound, written_views = _copy_written_views(bound)
        bound = _convert_arrays(bound)
        arrays, scalars = (
            tuple(value for parameter, value in bound if parameter.role == role)
            for role in ("array", "scalar")
        )
        lengths = parse_dimensions(invocations, "the number of invocations")
        if not 1 <= len(lengths) <= 3 or max(lengths) > U32_MAX:
            cause = f"{lengths} invocations cannot be launched"
            raise ArgumentError(cause, "give one to three u32 counts")
        x, y, z = (*lengths, 1, 1)[:3]
        launch = LaunchArguments(tuple(map(_to_shaped, arrays)), scalars, (x, y, z))
        compiled = self.get_specialization(bound, launch)
        scalars += evaluate_derived(compiled.translation.derived, launch)
        key = invocations if isinstance(invocations, int) else lengths
        # An array's identity includes its dtype, so arrays may decide types here.
        if all(
            (parameter.role == "array" or parameter.type) and not parameter.is_variadic
            for parameter in self._leaves
        ):
            selectors = self._create_selector("array"), self._create_selector("scalar")
            self._latest = compiled, *selectors, self._leaves != self.parameters
        tracer = find_tracer((*arrays, *scalars), backend, check)
        if tracer or check or not compiled.try_cached_launch(key, arrays, scalars, backend):
            counts, workgroups = self._compute_grid(compiled, (x, y, z), len(lengths))
            self.reject_certain_races(compiled, (x, y, z))
            check_overlap(
                [parameter for parameter, _ in bound if parameter.role == "array"], arrays
            )
            if tracer:
                tracer.record_kernel(compiled, arrays, scalars + counts, workgroups)
            else:
                compiled.launch(arrays, scalars, workgroups, backend, check, key=key, counts=counts)
        if not tracer:
            compiled.cache_foreign_launch(key, original_arrays, arrays)
        for view, contiguous in written_views:
            view[...] = contiguous

    def reject_certain_races(self, compiled: KernelSpecialization, counts: Grid) -> None:
        """Raise KernelError if several of `counts` invocations would store to one element.

        `compiled` is the specialization that they run.
        """
        if math.prod(counts) < 2:
            return
        translation = compiled.translation
        for store in translation.shared_stores:
            axis = store.find_racing_axis(counts, compiled.program.workgroup_size)
            if axis is None:
                continue
            cause = (
                f"this store is a race: invocations that differ only on axis {axis} of "
                f"{list(counts)} write the same element of {store.buffer}"
            )
            fix = "index it by vyre.invocation_id(), or use vyre.atomic_add or vyre.ops.reduce"
            if axis >= translation.axis_count:
                fix = (
                    "the brackets give the invocations on each axis, not blocks and threads, "
                    f"so launch {self.source.name}[{math.prod(counts)}]"
                )
            lines = [quote_location(store.at, translation.sources)] if store.at else []
            raise KernelError(cause, fix, lines)

    def _create_selector(self, role: str) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
        positions = [
            index for index, parameter in enumerate(self._leaves) if parameter.role == role
        ]
        if len(positions) > 1:
            return operator.itemgetter(*positions)
        return (lambda items: (items[positions[0]],)) if positions else lambda _: ()

    def _bind_parameters(
        self, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> BoundArguments:
        leaves = flatten_arguments(self.parameters, self.bind_arguments(arguments, keywords))
        values = zip(self._leaves, leaves, strict=True)
        return [pair for parameter, value in values for pair in parameter.expand_argument(value)]

    def _compute_grid(
        self, compiled: KernelSpecialization, counts: Grid, axis_count: int
    ) -> tuple[tuple[int, ...], Grid]:
        """Return the counts that the grid check of `compiled` reads, and the workgroup counts.

        `counts` has the invocations on each axis, of which the caller specified `axis_count`.
        Raises ArgumentError if the kernel synchronizes workgroups and `counts` leaves one partly
        filled.
        """
        size = compiled.program.workgroup_size
        workgroups = grid(
            compiled.program, [-(-n // length) for n, length in zip(counts, size, strict=True)]
        )
        covered = tuple(map(operator.mul, workgroups, size))
        if not compiled.translation.uses_workgroup_sync:
            return tuple(counts[axis] for axis in range(3) if size[axis] > 1), workgroups
        if covered != counts:
            axes = max(axis + 1 for axis in range(3) if axis < axis_count or size[axis] > 1)
            suggestion = ", ".join(map(str, covered[:axes]))
            cause = f"with barriers or collectives, a kernel runs whole workgroups of {size}"
            raise ArgumentError(
                cause, f"launch the next multiple, {self.source.name}[{suggestion}]"
            )
        return (), workgroups

    def get_specialization(
        self, bound: BoundArguments, launch: LaunchArguments | None = None
    ) -> KernelSpecialization:
        """Return the kernel for the types and constants of `bound`, and the sizes of `launch`."""
        variables: dict[TypeVar, Type] = {}
        signature: dict[str, Any] = {}
        for parameter, value in sorted(bound, key=lambda pair: pair[0].role != "array"):
            if parameter.role == "constant":
                signature[parameter.name] = get_constant_key(parameter.name, value)
            elif parameter.variable in variables:
                signature[parameter.name] = variables[parameter.variable]
            elif parameter.role == "array":
                signature[parameter.name] = parameter.type or infer_argument_type(
                    parameter.name, value
                )
            elif parameter.python_type and launch_recorder.get():
                # A plan does not convert scalars, so the parameter takes the argument's type.
                signature[parameter.name] = infer_argument_type(parameter.name, value)
            else:
                signature[parameter.name] = get_scalar_type(parameter, value)
            if parameter.variable and isinstance(signature[parameter.name], Type):
                variables.setdefault(parameter.variable, signature[parameter.name])
        key = *signature.items(), *[parameter.role for parameter, _ in bound]
        return self.get_variant(key, partial(self._build_program, bound, signature), launch)

    def _build_program(
        self, bound: BoundArguments, types: dict[str, Any], translator: Translator
    ) -> None:
        b = translator.b
        names: dict[str, Any] = {}
        positions = {"array": count(), "scalar": count(), "constant": count()}
        for parameter, value in bound:
            position = next(positions[parameter.role])
            type_ = types[parameter.name]
            if parameter.role == "constant":
                names[parameter.name] = translator.numbers.load_constant(value)
            elif parameter.role == "array":
                declare = b.read_write if parameter.writable else b.read_only
                memory = declare(parameter.name, parameter.get_element(type_))
                if parameter.component_shape:
                    translator.component_shapes[parameter.name] = parameter.component_shape
                names[parameter.name] = Array.from_parameter(
                    parameter.name, memory, position, parameter.component_shape
                )
            elif not isinstance(type_, Type):
                names[parameter.name] = translator.load_python_scalar(
                    parameter.name, type_, position
                )
            else:
                scalar = b.uniform(parameter.name, type_, 1)[0]
                names[parameter.name] = (
                    translator.call(parameter.python_type, [scalar], {})
                    if parameter.python_type
                    else scalar
                )
        names = {parameter.name: parameter.assemble_value(names) for parameter in self.parameters}

        def emit_body() -> None:
            result = translator.inliner.inline_body(
                self.source, self.source.tree, names, None, self.options.bounds
            )
            if result is not None:
                cause = f"a kernel cannot return a value, but this returns {describe_type(result)}"
                raise BuildError(cause, "write it to a vyre.Out array")

        def emit_grid_check() -> Value | None:
            """Return whether this invocation is in the grid; `None` if there is no surplus one."""
            size = self.options.get_workgroup_size(translator.geometry.axis_count)
            axes = [
                axis
                for axis in range(3)
                if size[axis] > 1 and not translator.geometry.uses_workgroup_sync
            ]
            tests = [
                b.invocation_id(axis) < b.uniform(f"invocations {'xyz'[axis]}", U32, 1)[0]
                for axis in axes
            ]
            return reduce(operator.and_, tests) if tests else None

        self.emit_predicated(translator, emit_body, emit_grid_check)


def _to_shaped(array: Any) -> Any:
    """Return `array`, or for nested lists an object with their `shape`, which guards read."""
    shape = []
    while isinstance(array, list | tuple | range):
        shape.append(len(array[: U32_MAX + 1]))
        array = array[0] if array else None
    return SimpleNamespace(shape=shape) if shape else array


def _copy_written_views(bound: BoundArguments) -> tuple[BoundArguments, list[tuple[Any, Any]]]:
    """Return `bound` with a copy of each strided view that is written, and those pairs."""
    replaced = []
    written_views = []
    for parameter, value in bound:
        if parameter.writable and isinstance(value, DeviceArray) and not value.is_contiguous:
            value.check_writable(parameter.name)
            written_views.append((value, value := copy(value)))
        replaced.append((parameter, value))
    return replaced, written_views


def _convert_arrays(bound: BoundArguments) -> BoundArguments:
    return [
        (parameter, _convert_array(parameter, value) if parameter.role == "array" else value)
        for parameter, value in bound
    ]


def _convert_array(parameter: Parameter, value: Any) -> Any:
    array = convert_to_array(parameter.name, value, writable=parameter.writable)
    if parameter.component_shape:
        parameter.check_component_shape(_to_shaped(array).shape)
    return array


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *,
    workgroup_size: int | Sequence[int] | None = None,
    floats: Floats = "exact",
    max_trips: int = MAX_TRIPS,
    bounds: Bounds = "raise",
    max_prints: int = MAX_PRINTS,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    workgroup_size: int | Sequence[int] | None = None,
    floats: Floats = "exact",
    max_trips: int = MAX_TRIPS,
    bounds: Bounds = "raise",
    max_prints: int = MAX_PRINTS,
) -> Any:
    """Make `function` a GPU kernel, which is compiled when it is first launched.

    `workgroup_size` is needed for barriers, collectives and shared arrays. `floats` is the
    floating-point mode, "exact" or "fast". A `while` loop raises after `max_trips` iterations. With
    `bounds="zero"`, an index out of range loads zero and stores nothing, where by default it
    raises. A launch shows its first `max_prints` calls of `print`.
    """
    decorate = partial(
        Kernel, options=parse_options(workgroup_size, floats, max_trips, bounds, max_prints)
    )
    return decorate if function is None else decorate(function)
