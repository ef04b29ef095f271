"""Parses a kernel's parameters, and converts the arguments of a launch."""

import builtins
import collections.abc
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from vyre.annotations import (
    COMPILE_TIME,
    ArrayAnnotation,
    Const,
    resolve_alias,
    resolve_element_type,
)
from vyre.array import DeviceArray, convert_to_ndarray, import_array
from vyre.frontend.arithmetic.conversions import StaticType
from vyre.frontend.named_tuples import is_named_tuple_class
from vyre.frontend.source import Source
from vyre.runtime.host_memory import MemoryView
from vyre.vectors.aggregates import (
    Aggregate,
    Shape,
    flatten_items,
    get_shape,
    is_aggregate_type,
    split_element_type,
)
from vyre_spec import BOOL, BYTES, U32, ArgumentError, BuildError, Tensor, Type
from vyre_spec.arguments import reject_masked
from vyre_spec.limits import MAX_TENSOR_RANK
from vyre_spec.plans import Formula
from vyre_spec.types import SCALARS, Element

_ANY = object()
_ALWAYS_CONSTANT = type, range, collections.abc.Callable


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    role: str
    """`array`, `scalar`, `constant`, or `structure` for a NamedTuple, vector or matrix."""
    type: Type | None = None
    """The scalar or element type; `None` if the argument determines it."""
    variable: TypeVar | None = None
    writable: bool = False
    rank: int = 1
    is_variadic: bool = False
    """Whether it takes a tuple of arrays. A read-only tuple may also contain numbers."""
    python_type: "builtins.type | None" = None
    """`int` or `float`, if that is its annotation. A scalar is then a Python number."""
    component_shape: Shape = ()
    """For an array of vectors or matrices: their shape."""
    structure: Any = None
    """The class of a structure."""
    fields: tuple["Parameter", ...] = ()
    """A parameter for each field or component of a structure."""

    def iter_leaves(self) -> Iterator["Parameter"]:
        """Yield this parameter, or the parameters in it that are not structures."""
        if self.structure is None:
            yield self
        for field in self.fields:
            yield from field.iter_leaves()

    def flatten_argument(self, value: Any) -> Sequence[Any]:
        """Return the item of `value`, the argument of a structure, for each of its leaves."""
        cls = self.structure
        if issubclass(cls, Aggregate):
            return _flatten_aggregate(self.name, cls.shape, value)
        if type(value) is not cls:
            cause = f"argument {self.name} is {type(value).__name__}, not {cls.__name__}"
            raise ArgumentError(cause, f"pass {cls.__name__}({', '.join(cls._fields)})")
        return flatten_arguments(self.fields, value)

    def assemble_value(self, leaves: Mapping[str, Any]) -> Any:
        """Return the value of this parameter in a kernel, from those of all `leaves` by name."""
        if self.is_variadic:
            prefix = f"{self.name}["
            return tuple(value for name, value in leaves.items() if name.startswith(prefix))
        if self.structure is None:
            return leaves[self.name]
        items = [field.assemble_value(leaves) for field in self.fields]
        if issubclass(self.structure, Aggregate):
            return self.structure.from_components(items)
        return tuple.__new__(self.structure, items)

    def check_component_shape(self, shape: Sequence[int]) -> None:
        """Raise ArgumentError unless an array of `shape` holds this parameter's aggregates."""
        if tuple(shape[self.rank :]) != self.component_shape:
            expected = ", ".join(["n"] * self.rank + list(map(str, self.component_shape)))
            cause = f"argument {self.name} has the shape {tuple(shape)}, not ({expected})"
            raise ArgumentError(cause, "reshape it, or change the annotation")

    def get_element(self, type_: Type) -> Element:
        return type_ if self.rank == 1 else Tensor(element=type_, rank=self.rank)

    def expand_argument(self, value: Any) -> list[tuple["Parameter", Any]]:
        """Pair `value` with this parameter, or if it is variadic each item with a new one."""
        if not self.is_variadic:
            return [(self, value)]
        if not isinstance(value, tuple):
            raise ArgumentError(
                f"argument {self.name} is {type(value).__name__}, not a tuple", "pass a tuple"
            )
        return [
            (self._create_item_parameter(index, item), item) for index, item in enumerate(value)
        ]

    def _create_item_parameter(self, index: int, item: Any) -> "Parameter":
        is_number = isinstance(item, int | float | Formula) or getattr(item, "ndim", 1) == 0
        role = "scalar" if is_number and not self.writable else "array"
        return dataclasses.replace(self, name=f"{self.name}[{index}]", role=role, is_variadic=False)


def flatten_arguments(parameters: Sequence[Parameter], values: Sequence[Any]) -> list[Any]:
    """Return the argument of each leaf of `parameters`, whose own arguments are `values`."""
    leaves = []
    for parameter, value in zip(parameters, values, strict=True):
        if parameter.structure is None:
            leaves.append(value)
        else:
            leaves.extend(parameter.flatten_argument(value))
    return leaves


def _flatten_aggregate(name: str, shape: Shape, value: Any) -> Sequence[Any]:
    """Return the components of `value`, the argument `name`, which must have `shape`."""
    if isinstance(value, tuple | list) and len(shape) == 1 and len(value) == shape[0]:
        return value  # fast path: packing rejects an item that is not a number
    if not isinstance(value, tuple | list | np.ndarray) or get_shape(value) != shape:
        actual = type(value).__name__
        if isinstance(value, tuple | list | np.ndarray):
            actual = f"of shape {get_shape(value)}"
        fix = f"pass a vector, matrix, tuple or NumPy array of shape {shape}"
        raise ArgumentError(f"argument {name} is {actual}", fix)
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        reject_masked(name, value)
    return flatten_items(value)


def parse_parameters(source: Source, *, annotated: bool) -> list[Parameter]:
    """Return the parameters of `source`. Unless `annotated`, a bare one is a generic scalar."""
    parameters = []
    for name, declaration in source.signature.parameters.items():
        annotation = source.annotations.get(name, None if annotated else _ANY)
        is_starred = declaration.kind in (declaration.VAR_POSITIONAL, declaration.VAR_KEYWORD)
        try:
            if is_starred:
                raise BuildError("kernels take no * or ** parameters", "name each parameter")
            if name in ("backend", "check"):
                raise BuildError(f"{name} is an option of every launch", "rename the parameter")
            parameters.append(_parse_annotation(name, annotation))
        except BuildError as error:
            raise source.create_error(f"parameter {name}: {error.cause}", error.fix, name) from None
    return parameters


def _parse_named_tuple(name: str, cls: Any, enclosing: tuple[type, ...]) -> Parameter:
    """Return the parameter `name` of class `cls`, which is a field of the classes `enclosing`."""
    if cls in enclosing:
        raise BuildError(f"{cls.__name__} contains itself", "remove that field")
    try:
        annotations = get_type_hints(cls, include_extras=True)
    except Exception as error:
        raise BuildError(f"an annotation of {cls.__name__} fails: {error}", "correct it") from None
    fields = []
    for field in cls._fields:
        annotation = resolve_alias(annotations.get(field))
        try:
            fields.append(_parse_annotation(f"{name}.{field}", annotation, (*enclosing, cls)))
        except BuildError as error:
            raise BuildError(f"field {field}: {error.cause}", error.fix) from None
    return Parameter(name, "structure", structure=cls, fields=tuple(fields))


def _parse_annotation(name: str, annotation: Any, enclosing: tuple[type, ...] = ()) -> Parameter:
    if is_named_tuple_class(annotation):
        return _parse_named_tuple(name, annotation, enclosing)
    if is_aggregate_type(annotation):
        components = tuple(
            Parameter(f"{name}{list(index)}", "scalar", annotation.dtype.type)
            for index in np.ndindex(annotation.shape)
        )
        return Parameter(name, "structure", structure=annotation, fields=components)
    constant = annotation is Const or COMPILE_TIME in getattr(annotation, "__metadata__", ())
    if constant or (get_origin(annotation) or annotation) in _ALWAYS_CONSTANT:
        return Parameter(name, "constant")
    if get_origin(annotation) is tuple and get_args(annotation)[1:] == (...,):
        item = _parse_annotation(name, get_args(annotation)[0], enclosing)
        if item.role != "array":
            raise BuildError("a tuple holds arrays only", "use tuple[vyre.In, ...] or vyre.Const")
        return dataclasses.replace(item, is_variadic=True)
    is_array = isinstance(annotation, ArrayAnnotation)
    element, component_shape = split_element_type(annotation.element if is_array else annotation)
    type_ = resolve_element_type(element)
    variable = element if isinstance(element, TypeVar) else None
    if not is_array:
        if not (type_ in SCALARS or variable or annotation is _ANY):
            cause = (
                "it has no annotation"
                if annotation is None
                else f"{annotation!r:.60} is not a scalar type"
            )
            fix = "annotate it as int, float, vyre.f32, vyre.In[vyre.f32] or vyre.Const[int]"
            raise BuildError(cause, fix)
        python_type = annotation if annotation is int or annotation is float else None
        return Parameter(name, "scalar", type_, variable, python_type=python_type)
    rank = annotation.rank
    if not (type_ or variable or element is None):
        cause = f"vyre has no arrays of {getattr(element, '__name__', element)!s:.60}"
        raise BuildError(cause, "convert the array to an integer type, a float type or bool")
    max_rank = MAX_TENSOR_RANK - len(component_shape)
    if type(rank) is not int or not 1 <= rank <= max_rank:
        cause = f"{rank!r:.60} is not a number of axes"
        raise BuildError(cause, f"give one from 1 to {max_rank}, as in vyre.In[vyre.f32, 2]")
    if rank > 1 and type_ not in (None, *SCALARS):
        cause = f"an array of {type_} has one axis, not {rank}"
        scalars = f"vyre.u8, {rank}" if type_ is BYTES else f"vyre.u32, {rank + 1}"
        raise BuildError(cause, f"annotate it {annotation}[{scalars}], or pass it flattened")
    return Parameter(
        name, "array", type_, variable, annotation.writable, rank, component_shape=component_shape
    )


def convert_to_array(name: str, value: Any, *, writable: bool) -> Any:
    """Return `value`, the argument `name`, as a device array or a NumPy view.

    Unless `writable`, it may stay a list.
    """
    value = import_array(value, name, writable=writable)
    if isinstance(value, DeviceArray):
        if writable:
            value.check_writable(name)
        return value if value.ndim else value.reshape(1)
    if isinstance(value, list | tuple | range) and not writable:
        return value
    array = value if isinstance(value, np.ndarray) else _view_as_ndarray(value)
    if array is None or isinstance(value, np.generic):
        fix = "pass a NumPy array, a device array or a buffer"
        raise ArgumentError(f"argument {name} is {type(value).__name__}, not an array", fix)
    if writable:
        # `__array__` may make a copy each time, and results written to one would be lost.
        is_copy = (
            array is not value
            and array.size
            and not np.may_share_memory(array, _view_as_ndarray(value))
        )
        if is_copy or not array.flags.writeable:
            raise ArgumentError(
                f"argument {name} cannot be written in place", "pass a writable array"
            )
    return array if array.ndim else array.reshape(1)


def _view_as_ndarray(value: Any) -> Any:
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        return convert_to_ndarray(value) if hasattr(value, "__array__") else None


def infer_argument_type(name: str, value: Any) -> Type:
    """Return the type of the argument `value`, for a parameter `name` that declares none."""
    if not hasattr(value, "dtype"):
        if isinstance(value, Formula):
            return U32
        if isinstance(value, bool):
            return BOOL
        raise ArgumentError(
            f"argument {name} has no dtype: it is {type(value).__name__}",
            "pass a NumPy array, or annotate its type",
        )
    type_ = resolve_element_type(value.dtype)
    if type_ is None:
        cause = f"argument {name} is {value.dtype}, which vyre does not support"
        raise ArgumentError(cause, "convert it to an integer type, a float type or bool")
    return type_


def get_scalar_type(parameter: Parameter, value: Any) -> StaticType:
    """Return the type that the scalar `value`, passed as `parameter`, has in the kernel.

    That may be Python's `int` or `float`.
    """
    if parameter.type:
        return parameter.python_type or parameter.type
    if isinstance(value, int | float) and not isinstance(value, bool | np.generic):
        return int if isinstance(value, int) else float
    return infer_argument_type(parameter.name, value)


def get_constant_key(name: str, value: Any) -> tuple[Any, ...]:
    """Return a cache key for the constant `value`. The keys of 1, 1.0 and True all differ.

    `name` is the argument's name, for error messages.
    """
    if isinstance(value, tuple | list):
        return type(value), *[get_constant_key(name, item) for item in value]
    if isinstance(value, np.ndarray | np.generic | float):
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, array.tobytes()
    try:
        hash(value)
    except TypeError:
        fix = "use a number, a type, a function, a range, a tuple or a NumPy array"
        cause = f"argument {name} of type {type(value).__name__} cannot be a compile-time constant"
        raise ArgumentError(cause, fix) from None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value), *[
            get_constant_key(name, getattr(value, field.name))
            for field in dataclasses.fields(value)
        ]
    return type(value), value


def check_overlap(parameters: Sequence[Parameter], arrays: Sequence[Any]) -> None:
    """Raise ArgumentError if a writable one of `arrays` shares memory with another.

    `parameters` has the parameter of each array.
    """
    for index, (first, x) in enumerate(zip(parameters, arrays, strict=True)):
        for second, y in zip(parameters[:index], arrays, strict=False):
            if not (first.writable or second.writable):
                continue
            if may_overlap(x, y):
                cause = f"arguments {second.name} and {first.name} overlap, and one is written"
                raise ArgumentError(cause, "copy one, or use a single vyre.InOut parameter")


def may_overlap(x: Any, y: Any) -> bool:
    """Return whether the arguments `x` and `y` share memory."""
    device_arrays = [array for array in (x, y) if isinstance(array, DeviceArray)]
    if any(type(array) is not DeviceArray for array in device_arrays):  # under vyre.jit
        return len(device_arrays) == 2 and (x.shares_buffer(y) or y.shares_buffer(x))
    if len(device_arrays) == 2 and x.allocation is y.allocation:
        return True
    if not all(isinstance(array, np.ndarray | DeviceArray) for array in (x, y)):
        return False
    if len(device_arrays) == 2:
        is_borrowed = x.allocation.buffer.is_borrowed or y.allocation.buffer.is_borrowed
        return bool(
            is_borrowed and x.context is y.context and -y.nbytes < y.address - x.address < x.nbytes
        )
    if not all(array.context.device.shares_host_memory for array in device_arrays):
        return False
    x, y = [MemoryView(a).to_ndarray() if isinstance(a, DeviceArray) else a for a in (x, y)]
    return np.shares_memory(x, y)
