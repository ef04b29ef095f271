"""`@vyre.elementwise`: a function of scalars, as one fused kernel over arrays."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any, overload

import numpy as np

from vyre.array import DTYPES, DeviceArray, import_array, import_gpu_array, to_array
from vyre.backends.registry import find_tracer
from vyre.frontend.arithmetic.conversions import StaticType
from vyre.frontend.arithmetic.values import is_float, is_typed, require_number
from vyre.frontend.function import inline_into_builder
from vyre.frontend.guards import LaunchArguments, evaluate_derived
from vyre.frontend.jit_function import JitFunction
from vyre.frontend.options import MAX_PRINTS, MAX_TRIPS, Bounds, parse_options
from vyre.frontend.parameters import (
    Parameter,
    convert_to_array,
    get_constant_key,
    get_scalar_type,
    infer_argument_type,
    parse_parameters,
)
from vyre.frontend.translator import Translator
from vyre_spec import F64, ArgumentError, Backend, BuildError, Type, Value
from vyre_spec.arguments import Shape, parse_argument
from vyre_spec.program import Floats
from vyre_spec.types import FLOATS, get_stored_type

_SCALARS = (int, float, np.generic)
_FIRST_TUPLE_RESULT = "the result 0"


class Elementwise(JitFunction):
    """Arguments are arrays of one shape, or scalars. In a kernel it is a device function."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        parameters = parse_parameters(self.source, annotated=False)
        for parameter in parameters:
            if parameter.role in ("array", "structure"):
                kind = "an array" if parameter.role == "array" else "a vector, matrix or NamedTuple"
                cause = f"an elementwise function takes scalars, but {parameter.name} is {kind}"
                raise self.source.create_error(cause, "annotate it with a scalar type")
        return parameters

    def __call__(
        self,
        *arguments: Any,
        backend: str | Backend | None = None,
        check: Sequence[str] = (),
        **keywords: Any,
    ) -> Any:
        """Return a new array, or a tuple of them, on the device if any of `arguments` is.

        `arguments` and `keywords` are broadcast against each other. The kernel runs on `backend`,
        with the checks named in `check`.
        """
        if arguments and isinstance(arguments[0], Value):
            return inline_into_builder(self, arguments, keywords, self.options)
        values = dict(zip(self.parameters, self.bind_arguments(arguments, keywords), strict=True))
        constants = {
            parameter: values.pop(parameter)
            for parameter in self.parameters
            if parameter.role == "constant"
        }
        values = {
            parameter: import_gpu_array(value, parameter.name)
            for parameter, value in values.items()
        }
        device = next(
            (value.context for value in values.values() if isinstance(value, DeviceArray)), None
        )
        if device and any(np.ndim(value) for value in values.values()):
            values = {parameter: _read_if_scalar(value) for parameter, value in values.items()}
        arrays = {
            parameter: _convert_array_argument(parameter, value)
            for parameter, value in values.items()
            if not isinstance(value, _SCALARS)
        }
        scalars = {
            parameter: value for parameter, value in values.items() if parameter not in arrays
        }
        shape = get_broadcast_shape({parameter.name: array for parameter, array in arrays.items()})
        element_count = math.prod(shape)
        types: dict[Parameter, StaticType] = {
            parameter: _get_array_type(parameter, array) for parameter, array in arrays.items()
        }
        types |= {
            parameter: get_scalar_type(parameter, value) for parameter, value in scalars.items()
        }
        launch = LaunchArguments((), tuple(scalars.values()), (element_count, 1, 1))
        keys = [get_constant_key(parameter.name, value) for parameter, value in constants.items()]
        key: tuple[Any, ...] = *types.values(), *arrays, *keys
        compiled = self.get_variant(
            key, partial(self._build_program, types, set(arrays), constants), launch
        )

        outputs = compiled.arrays[len(arrays) :]
        tracer = find_tracer(arrays.values(), backend, check)
        results: list[Any] = []
        for dtype in [DTYPES[get_stored_type(output.element)] for output in outputs]:
            if tracer:
                results.append(tracer.create_empty(dtype, shape))
            else:
                results.append(
                    device.create_empty(dtype, shape, "result")
                    if device
                    else np.empty(shape, dtype)
                )
        flat = [broadcast_and_flatten(item, shape) for item in (*arrays.values(), *results)]
        workgroups = -(-element_count // compiled.program.workgroup_size[0]), 1, 1
        numbers = (*launch.scalars, *evaluate_derived(compiled.translation.derived, launch))
        if tracer:
            tracer.record_kernel(compiled, flat, numbers, workgroups)
        elif check or not compiled.try_cached_launch(workgroups, flat, numbers, backend):
            output_indices = range(len(arrays), len(flat))
            compiled.launch(
                flat,
                numbers,
                workgroups,
                backend,
                check,
                write_only_indices=output_indices,
                key=workgroups,
            )
        if not (shape or tracer):
            results = [np.asarray(item)[()] for item in results]
        return tuple(results) if outputs[0].name == _FIRST_TUPLE_RESULT else results[0]

    def _build_program(
        self,
        types: dict[Parameter, StaticType],
        arrays: set[Parameter],
        constants: dict[Parameter, Any],
        translator: Translator,
    ) -> None:
        b = translator.b
        index = b.invocation_id()
        keywords = {parameter.name: value for parameter, value in constants.items()}
        memories = {}
        positions = count()
        for parameter in filter(types.__contains__, self.parameters):
            type_ = types[parameter]
            if parameter in arrays:
                assert isinstance(type_, Type)
                memories[parameter.name] = b.read_only(parameter.name, type_)
            elif isinstance(type_, Type):
                next(positions)
                keywords[parameter.name] = b.uniform(parameter.name, type_, 1)[0]
            else:
                keywords[parameter.name] = translator.load_python_scalar(
                    parameter.name, type_, next(positions)
                )
        float_types = [memory.type for memory in memories.values() if memory.type in FLOATS]
        widest_float = max(float_types, key=lambda type_: type_.bits, default=F64)
        outputs = []

        def emit_body() -> None:
            keywords.update({name: memory[index] for name, memory in memories.items()})
            result = translator.call(
                self,
                [
                    keywords[parameter.name]
                    for parameter in self.parameters
                    if not self._is_keyword_only(parameter)
                ],
                {
                    parameter.name: keywords[parameter.name]
                    for parameter in self.parameters
                    if self._is_keyword_only(parameter)
                },
            )
            items = enumerate(result) if isinstance(result, tuple) and result else [(None, result)]
            for position, item in items:
                is_python_float = is_float(require_number(item)) and not is_typed(item)
                type_ = (
                    widest_float if is_python_float else translator.numbers.get_default_type(item)
                )
                value = translator.numbers.coerce(item, type_)
                if value.type.lanes > 1:
                    cause = f"an elementwise function returns scalars, not {value.type}"
                    raise BuildError(cause, "return a tuple of its lanes")
                name = "the result" if position is None else f"the result {position}"
                outputs.append(b.read_write(name, value.type))
                outputs[-1][index] = value

        self.emit_predicated(translator, emit_body, lambda: index < outputs[0].length)

    def _is_keyword_only(self, parameter: Parameter) -> bool:
        declaration = self.signature.parameters[parameter.name]
        return declaration.kind is declaration.KEYWORD_ONLY


def _read_if_scalar(value: Any) -> Any:
    """Return a 0-d device array as a NumPy scalar, which broadcasts, and `value` otherwise."""
    return value.numpy()[()] if isinstance(value, DeviceArray) and not value.ndim else value


def _convert_array_argument(parameter: Parameter, value: Any) -> Any:
    if isinstance(value, DeviceArray):
        return value
    array = (
        import_array(value)
        if getattr(value, "shape", None) == ()
        else convert_to_array(parameter.name, value, writable=False)
    )
    if hasattr(array, "dtype") or parameter.type is None:
        return array
    return to_array(parse_argument(parameter.name, parameter.type, array))


def get_broadcast_shape(arrays: dict[str, Any]) -> Shape:
    """Return the shape that `arrays` broadcast to. A device array must have it already."""
    shapes: dict[str, Shape] = {name: np.shape(array) for name, array in arrays.items()}
    if len(distinct := set(shapes.values())) == 1:
        return distinct.pop()
    try:
        shape = np.broadcast_shapes(*shapes.values())
        if all(array.shape == shape for array in arrays.values() if isinstance(array, DeviceArray)):
            return shape
    except ValueError:
        pass
    raise ArgumentError(f"the shapes of the arguments differ: {shapes}", "give them one shape")


def _get_array_type(parameter: Parameter, array: Any) -> Type:
    """Return the element type for `parameter`. `int` and `float` leave it to `array`."""
    return (not parameter.python_type and parameter.type) or infer_argument_type(
        parameter.name, array
    )


def broadcast_and_flatten(array: Any, shape: Shape) -> Any:
    """Return `array` broadcast to `shape`, as a one-dimensional array."""
    size = math.prod(shape)
    if array.shape == (size,):
        return array
    return (array if array.shape == shape else np.broadcast_to(array, shape)).reshape((size,))


@overload
def elementwise(function: Callable[..., Any], /) -> Elementwise: ...
@overload
def elementwise(
    *,
    floats: Floats = "exact",
    max_trips: int = MAX_TRIPS,
    bounds: Bounds = "raise",
    max_prints: int = MAX_PRINTS,
) -> Callable[[Callable[..., Any]], Elementwise]: ...
def elementwise(
    function: Callable[..., Any] | None = None,
    /,
    *,
    floats: Floats = "exact",
    max_trips: int = MAX_TRIPS,
    bounds: Bounds = "raise",
    max_prints: int = MAX_PRINTS,
) -> Any:
    """Make the scalar `function` apply to arrays. A parameter with no annotation takes any type.

    `floats`, `max_trips`, `bounds` and `max_prints` are as for `vyre.kernel`.
    """
    decorate = partial(
        Elementwise, options=parse_options(None, floats, max_trips, bounds, max_prints)
    )
    return decorate if function is None else decorate(function)
