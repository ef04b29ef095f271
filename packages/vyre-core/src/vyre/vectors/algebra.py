"""Functions of vectors and matrices. Each operation rounds, in the order that is written here."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Concatenate

import numpy as np

from vyre.vectors.aggregates import (
    Shape,
    construct_aggregate,
    create_aggregate,
    get_aggregate_type,
    get_shape,
    map_components,
    promote_operands,
    sum_products,
)
from vyre.vectors.scalars import NUMPY_ARITHMETIC, ScalarArithmetic
from vyre_spec import F64, ArgumentError
from vyre_spec.types import FLOATS

type Rows = Sequence[Sequence[Any]]

IMPLEMENTATIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""For each public function, the one that takes a `ScalarArithmetic` as its first argument."""

_SQUARE_SHAPES = [(size, size) for size in range(1, 5)]


def _bind_to_host[**P](
    implementation: Callable[Concatenate[ScalarArithmetic, P], Any],
) -> Callable[P, Any]:
    def call_on_host(*arguments: P.args, **keywords: P.kwargs) -> Any:
        return implementation(NUMPY_ARITHMETIC, *arguments, **keywords)

    call_on_host.__name__ = call_on_host.__qualname__ = implementation.__name__
    call_on_host.__doc__ = implementation.__doc__
    IMPLEMENTATIONS[call_on_host] = implementation
    return call_on_host


@_bind_to_host
def dot(arithmetic: ScalarArithmetic, a: Any, b: Any, /) -> Any:
    """Return `a[0] * b[0] + a[1] * b[1] + ...` for the vectors `a` and `b`."""
    shapes = get_shape(a), get_shape(b)
    if len(shapes[0]) != 1 or shapes[0] != shapes[1]:
        raise _create_shape_error("dot", "two vectors of one length", *shapes)
    return sum_products(*promote_operands(arithmetic, a, b))


@_bind_to_host
def cross(arithmetic: ScalarArithmetic, a: Any, b: Any, /) -> Any:
    """Return the cross product of `a` and `b`, whose x is `a.y * b.z - a.z * b.y`."""
    shapes = get_shape(a), get_shape(b)
    if shapes != ((3,), (3,)):
        raise _create_shape_error("cross", "two vectors of 3 components", *shapes)
    a, b = promote_operands(arithmetic, a, b)
    return a.from_components([a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x])


@_bind_to_host
def length(arithmetic: ScalarArithmetic, v: Any, /) -> Any:
    """Return `sqrt(dot(v, v))`. Integer components are converted to f64 first."""
    return _compute_length(arithmetic, _to_float_vector(arithmetic, "length", v))


@_bind_to_host
def normalize(arithmetic: ScalarArithmetic, v: Any, /) -> Any:
    """Return `v / length(v)`, whose components are NaN if `v` is zero."""
    v = _to_float_vector(arithmetic, "normalize", v)
    return map_components(arithmetic, operator.truediv, v, _compute_length(arithmetic, v))


@_bind_to_host
def transpose(arithmetic: ScalarArithmetic, m: Any, /) -> Any:
    """Return the matrix whose rows are the columns of `m`."""
    if len(shape := get_shape(m)) != 2:
        raise _create_shape_error("transpose", "a matrix", shape)
    return promote_operands(arithmetic, m)[0].T


@_bind_to_host
def determinant(arithmetic: ScalarArithmetic, m: Any, /) -> Any:
    """Return the determinant of `m`, by cofactor expansion along the first row at every level."""
    return _expand_determinant(_to_square_matrix(arithmetic, "determinant", m))


@_bind_to_host
def inverse(arithmetic: ScalarArithmetic, m: Any, /) -> Any:
    """Return the adjugate of `m` with each component divided by `determinant(m)`.

    Integer components are converted to f64 first. A zero determinant gives infinities and NaN.
    """
    m = _convert_to_float(arithmetic, _to_square_matrix(arithmetic, "inverse", m))
    if len(m) == 1:
        return map_components(arithmetic, operator.truediv, 1, m)
    divisor = _expand_determinant(m)
    indices = range(len(m))
    quotients = [_compute_cofactor(m, j, i) / divisor for i in indices for j in indices]
    return create_aggregate(arithmetic, m.shape, quotients)


def _compute_length(arithmetic: ScalarArithmetic, v: Any) -> Any:
    return arithmetic.apply_function(np.sqrt, sum_products(v, v))


def _expand_determinant(rows: Rows) -> Any:
    first_row = list(rows[0])
    if len(first_row) == 1:
        return first_row[0]

    def accumulate_term(total: Any, column: int) -> Any:
        term = first_row[column] * _compute_minor(rows, 0, column)
        return total - term if column % 2 else total + term

    first_term = first_row[0] * _compute_minor(rows, 0, 0)
    return reduce(accumulate_term, range(1, len(first_row)), first_term)


def _compute_minor(rows: Rows, row: int, column: int) -> Any:
    """Return the determinant of `rows` without the given `row` and `column`."""
    remaining = [items for i, items in enumerate(rows) if i != row]
    return _expand_determinant(
        [[item for j, item in enumerate(items) if j != column] for items in remaining]
    )


def _compute_cofactor(rows: Rows, row: int, column: int) -> Any:
    minor = _compute_minor(rows, row, column)
    return -minor if (row + column) % 2 else minor


def _to_float_vector(arithmetic: ScalarArithmetic, function_name: str, v: Any) -> Any:
    if len(shape := get_shape(v)) != 1:
        raise _create_shape_error(function_name, "a vector", shape)
    return _convert_to_float(arithmetic, *promote_operands(arithmetic, v))


def _to_square_matrix(arithmetic: ScalarArithmetic, function_name: str, m: Any) -> Any:
    if (shape := get_shape(m)) not in _SQUARE_SHAPES:
        raise _create_shape_error(function_name, "a square matrix of at most 4 rows", shape)
    return promote_operands(arithmetic, m)[0]


def _convert_to_float(arithmetic: ScalarArithmetic, aggregate: Any) -> Any:
    if aggregate.dtype.type in FLOATS:
        return aggregate
    return construct_aggregate(arithmetic, get_aggregate_type(aggregate.shape, F64), [aggregate])


def _create_shape_error(function_name: str, expected: str, *shapes: Shape) -> ArgumentError:
    cause = f"{function_name} cannot take operands of shape {' and '.join(map(str, shapes))}"
    return ArgumentError(cause, f"pass {expected}")
