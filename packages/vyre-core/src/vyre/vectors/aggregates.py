"""The types `Vector[n, t]` and `Matrix[rows, columns, t]`, with their operators and subscripts.

A vector is a tuple of components of one type, and a matrix is a tuple of row vectors. Each
function takes the `ScalarArithmetic` that computes on the components.
"""

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import batched
from typing import Any, ClassVar, Self

import numpy as np

from vyre.annotations import KernelType, resolve_alias, resolve_element_type
from vyre.vectors.scalars import NUMPY_ARITHMETIC, ScalarArithmetic
from vyre_spec import BOOL, F32, ArgumentError, Type
from vyre_spec.types import SCALARS

type Shape = tuple[int, ...]

COMPONENT_NAMES = "x", "y", "z", "w"
MAX_COMPONENTS = 1024
BINARY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(operator, f"__{name}__")
    for name in (
        *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"),
        *("and", "or", "xor", "lshift", "rshift"),
    )
}
"""The binary operators of an aggregate, by the name of the special method."""
UNARY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "pos": operator.pos,
    "invert": operator.invert,
    "abs": abs,
}


class Aggregate(tuple[Any, ...]):
    """An immutable vector or matrix. Each shape and component type has its own subclass."""

    __slots__ = ()
    shape: ClassVar[Shape] = ()
    ndim: ClassVar[int]
    dtype: ClassVar[KernelType]
    description: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if cls.shape and "shape" not in vars(cls):
            cause = f"{cls.__name__} cannot be a subclass of {cls.description}"
            raise ArgumentError(cause, "make it a NamedTuple with a field of that type")

    def __class_getitem__(cls, parameters: Any) -> Any:
        *shape, annotation = parameters if isinstance(parameters, tuple) else (parameters,)
        type_ = resolve_element_type(annotation)
        are_lengths = all(isinstance(length, int | np.integer) for length in shape)
        if cls.shape or len(shape) != cls.ndim or not are_lengths or type_ is None:
            cause = f"{cls.__name__} cannot take the parameters {parameters!r:.60}"
            raise ArgumentError(cause, f"write {_USAGE}")
        return get_aggregate_type(tuple(map(int, shape)), type_)

    def __new__(cls, *arguments: Any) -> Self:
        return construct_aggregate(NUMPY_ARITHMETIC, cls, arguments)

    @classmethod
    def from_components(cls, components: Sequence[Any]) -> Self:
        """Return the aggregate of `components`, which have its type and are in row-major order."""
        if cls.ndim == 1:
            return tuple.__new__(cls, components)
        row_type = get_aggregate_type(cls.shape[1:], cls.dtype.type)
        return tuple.__new__(cls, map(row_type.from_components, batched(components, cls.shape[1])))

    def __getitem__(self, index: Any) -> Any:
        return select_components(NUMPY_ARITHMETIC, self, index)

    def __repr__(self) -> str:
        rows = [f"({', '.join(map(str, row))})" for row in (self if self.ndim > 1 else [self])]
        return self.description + (f"({', '.join(rows)})" if self.ndim > 1 else rows[0])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Apply `ufunc` as to an array, and keep a result of this shape an aggregate."""
        if any(isinstance(output, Aggregate) for output in options.get("out", ())):
            return NotImplemented
        arrays = [np.array(item) if isinstance(item, Aggregate) else item for item in inputs]
        result = getattr(ufunc, method)(*arrays, **options)
        is_componentwise = method == "__call__" and not ufunc.signature and not options
        if is_componentwise and getattr(result, "shape", None) == self.shape:
            type_ = resolve_element_type(result.dtype)
            if type_ in SCALARS and type_ is not BOOL:
                return get_aggregate_type(self.shape, type_).from_components(list(result.flat))
        return result


class Vector(Aggregate):
    """`Vector[n, t]` is the type of `n` components of type `t`."""

    __slots__ = ()
    ndim = 1

    def __getattr__(self, name: str) -> Any:
        if name not in COMPONENT_NAMES[: len(self)]:
            raise AttributeError(f"{self.description} has no attribute {name!r}")
        return tuple.__getitem__(self, COMPONENT_NAMES.index(name))


class Matrix(Aggregate):
    """`Matrix[rows, columns, t]` is the type of `rows` vectors of `columns` components."""

    __slots__ = ()
    ndim = 2

    @classmethod
    def identity(cls) -> Self:
        """Return the matrix with ones on its diagonal, and zeros elsewhere."""
        return cls(np.eye(cls.shape[0], cls.shape[1]) if cls.shape else ())

    @property
    def T(self) -> Any:  # noqa: N802
        """The transpose."""
        transposed_type = get_aggregate_type(self.shape[::-1], self.dtype.type)
        return transposed_type.from_components(flatten_items(tuple(zip(*self, strict=True))))


_USAGE = "vyre.Vector[3, vyre.f32] or vyre.Matrix[2, 3, vyre.f32]"


@cache
def get_aggregate_type(shape: Shape, type_: Type) -> Any:
    """Return the class of the aggregates of `shape` whose components have `type_`."""
    if len(shape) not in (1, 2) or min(shape) < 1 or math.prod(shape) > MAX_COMPONENTS:
        fix = f"use one or two axes and 1 to {MAX_COMPONENTS:,} components"
        raise ArgumentError(f"a vector or matrix cannot have the shape {shape}", fix)
    if type_ not in SCALARS or type_ is BOOL:
        raise ArgumentError(f"a component cannot be {type_}", "use an integer or a float type")
    base = Vector if len(shape) == 1 else Matrix
    name = description = f"{base.__name__}[{', '.join(map(str, shape))}, {type_}]"
    if type_ is F32 and set(shape) in ({2}, {3}, {4}):
        description = base.__name__[:3].lower() + "".join(map(str, shape))
    namespace = {"shape": shape, "dtype": KernelType(type_), "description": description}
    return type(name, (base,), namespace | {"__slots__": (), "__module__": __name__})


def __getattr__(name: str) -> Any:
    """Return the class `name`, such as `Vector[3, f32]`, so that it is pickled by reference."""
    if match := re.fullmatch(r"(?:Vector|Matrix)\[([\d, ]+), (\w+)\]", name):
        return get_aggregate_type(tuple(map(int, match[1].split(","))), Type(match[2]))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def is_aggregate_type(candidate: Any) -> bool:
    """Return whether `candidate` is a vector or matrix type with a shape, such as `vec3`."""
    return (
        isinstance(candidate, type) and issubclass(candidate, Aggregate) and candidate.shape != ()
    )


def split_element_type(element: Any) -> tuple[Any, Shape]:
    """Return the component type and the shape of the annotation `element`; `()` for a scalar."""
    element = resolve_alias(element)
    return (element.dtype, element.shape) if is_aggregate_type(element) else (element, ())


def get_shape(operand: Any) -> Shape:
    """Return the shape of `operand`: a number, a NumPy array, or nested tuples and lists."""
    if isinstance(operand, Aggregate | np.ndarray):
        return operand.shape
    if not isinstance(operand, tuple | list):
        return ()
    shapes = set(map(get_shape, operand))
    if len(shapes) > 1:
        cause = f"the items of this {type(operand).__name__} have the shapes {sorted(shapes)}"
        raise ArgumentError(cause, "give them one shape")
    return len(operand), *next(iter(shapes), ())


def flatten_items(operand: Any) -> list[Any]:
    """Return the numbers in `operand`, in row-major order."""
    if isinstance(operand, np.ndarray):
        return list(operand.flat)
    if isinstance(operand, tuple | list):
        return [number for item in operand for number in flatten_items(item)]
    return [operand]


def create_aggregate(arithmetic: ScalarArithmetic, shape: Shape, numbers: Sequence[Any]) -> Any:
    """Return the aggregate of `shape` that holds `numbers`, in their common type."""
    type_ = arithmetic.get_common_type(numbers) if numbers else F32
    aggregate_type = get_aggregate_type(shape, type_)
    return aggregate_type.from_components([arithmetic.cast_number(x, type_) for x in numbers])


def construct_aggregate[T: Aggregate](
    arithmetic: ScalarArithmetic, cls: type[T], arguments: Sequence[Any]
) -> T:
    """Return `cls(*arguments)`, with each number cast to the component type."""
    if not cls.shape:
        raise ArgumentError(f"{cls.__name__} has no shape and no type", f"write {_USAGE}")
    count = math.prod(cls.shape)
    shapes = list(map(get_shape, arguments))
    numbers = flatten_items(tuple(arguments))
    if shapes in ([], [()]):
        numbers = (numbers or [0]) * count
    elif len(numbers) != count or not (
        all(len(shape) < 2 for shape in shapes)
        if cls.ndim == 1
        else set(shapes) in ({()}, {cls.shape[1:]}, {cls.shape})
    ):
        cause = f"{cls.description} cannot be made from arguments of the shapes {shapes}"
        fix = f"pass {count} numbers{', its rows' * (cls.ndim > 1)}, or one number for all"
        raise ArgumentError(cause, fix)
    return cls.from_components([arithmetic.cast_number(x, cls.dtype.type) for x in numbers])


def select_components(arithmetic: ScalarArithmetic, aggregate: Aggregate, index: Any) -> Any:
    """Return `aggregate[index]`. `index` has an integer or a slice for each leading axis."""
    indices = index if isinstance(index, tuple) else (index,)
    if len(indices) > aggregate.ndim:
        cause = f"{len(indices)} indices are too many for {aggregate.description}"
        raise ArgumentError(cause, f"give at most {aggregate.ndim}")

    def select_items(items: Any, indices: tuple[Any, ...]) -> Any:
        if not indices:
            return items
        selected = arithmetic.select_item(tuple(items), indices[0])
        if isinstance(indices[0], slice):
            return tuple(select_items(item, indices[1:]) for item in selected)
        return select_items(selected, indices[1:])

    result = select_items(aggregate, indices)
    if type(result) is not tuple:
        return result
    result_type = get_aggregate_type(get_shape(result), aggregate.dtype.type)
    return result_type.from_components(flatten_items(result))


def map_components(
    arithmetic: ScalarArithmetic, function: Callable[..., Any], *operands: Any
) -> Any:
    """Apply `function` to each component of `operands`, which have one shape or are numbers."""
    shapes = list(map(get_shape, operands))
    shape, *others = dict.fromkeys(filter(None, shapes))
    if others:
        cause = f"operands of the shapes {shape} and {others[0]} do not match componentwise"
        raise ArgumentError(cause, "give them one shape, or use @ for a matrix product")
    columns = [
        flatten_items(operand) * (1 if operand_shape else math.prod(shape))
        for operand, operand_shape in zip(operands, shapes, strict=True)
    ]
    results = [arithmetic.apply_function(function, *row) for row in zip(*columns, strict=True)]
    return create_aggregate(arithmetic, shape, results)


def promote_operands(arithmetic: ScalarArithmetic, *operands: Any) -> list[Any]:
    """Return `operands` as aggregates of their common type."""
    type_ = arithmetic.get_common_type(flatten_items(operands) or [0.0])
    return [
        construct_aggregate(arithmetic, get_aggregate_type(get_shape(operand), type_), [operand])
        for operand in operands
    ]


def sum_products(left: Vector, right: Vector) -> Any:
    """Return the sum, from left to right, of the products of `left` and `right`."""
    return reduce(operator.add, map(operator.mul, left, right))


def multiply_matrices(arithmetic: ScalarArithmetic, left: Any, right: Any) -> Any:
    """Return `left @ right`. A vector is a row on the left, and a column on the right."""
    left_shape, right_shape = get_shape(left), get_shape(right)
    if not left_shape or left_shape[-1:] != right_shape[:1]:
        cause = f"operands of the shapes {left_shape} and {right_shape} have no matrix product"
        raise ArgumentError(cause, "make the inner lengths equal, or use * to scale by a number")
    left, right = promote_operands(arithmetic, left, right)
    rows = left if left.ndim > 1 else [left]
    columns = right.T if right.ndim > 1 else [right]
    products = [sum_products(row, column) for row in rows for column in columns]
    shape = left_shape[:-1] + right_shape[1:]
    return create_aggregate(arithmetic, shape, products) if shape else products[0]


def apply_operator(
    arithmetic: ScalarArithmetic, function: Callable[..., Any], *operands: Any
) -> Any:
    """Apply the operator `function` to `operands`, of which at least one is an aggregate."""
    if function is operator.matmul:
        return multiply_matrices(arithmetic, *operands)
    return map_components(arithmetic, function, *operands)


def _define_operator(name: str, function: Callable[..., Any], *, is_reflected: bool) -> None:
    def apply_on_host(*operands: Any) -> Any:
        return apply_operator(NUMPY_ARITHMETIC, function, *operands[:: -1 if is_reflected else 1])

    setattr(Aggregate, f"__{'r' * is_reflected}{name}__", apply_on_host)


for _name, _function in (BINARY_FUNCTIONS | UNARY_FUNCTIONS).items():
    _define_operator(_name, _function, is_reflected=False)
for _name, _function in BINARY_FUNCTIONS.items():
    _define_operator(_name, _function, is_reflected=True)
