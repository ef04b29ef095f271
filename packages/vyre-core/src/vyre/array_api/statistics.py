"""Reductions along axes. The elements that give one result form a *row*, in row-major order."""

import math
from typing import Any

import numpy as np

from vyre.array import DeviceArray
from vyre.array.dtypes import parse_dtype
from vyre.array.errors import ArrayValueError
from vyre.array_api.arguments import Axes, parse_axes, parse_integer, require_array
from vyre.array_api.creation import cast_array, convert_array, full
from vyre.array_api.dtypes import (
    BOOL,
    FLOAT_DTYPES,
    float64,
    get_accumulator_dtype,
    int64,
    uint32,
    uint64,
)
from vyre.array_api.elementwise import isnan, sqrt, square, where
from vyre.array_api.ranges import create_coordinates
from vyre.array_api.views import expand_dims, permute_dims, reshape
from vyre.fusion.dispatch import array_function
from vyre.fusion.graph import DType
from vyre.fusion.trace import get_trace
from vyre_spec.limits import U32_MAX

_IDENTITIES = {"add": 0, "mul": 1, "and": True, "or": False}
_BOOL_OPERATORS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


class _Rows:
    """The rows of `x` over `axis`, and the shape of their results, as `keepdims` selects it."""

    def __init__(self, x: DeviceArray, axis: Axes, keepdims: bool) -> None:
        self._axes = sorted(parse_axes(axis, require_array(x).ndim))
        self._keepdims = keepdims
        kept_axes = [index for index in range(x.ndim) if index not in self._axes]
        self.length = math.prod(x.shape[index] for index in self._axes)
        shape = *[x.shape[index] for index in kept_axes], self.length
        self.values = reshape(permute_dims(x, (*kept_axes, *self._axes)), shape)

    def require_elements(self, function_name: str) -> DeviceArray:
        """Return `values`, unless the rows are empty, for which `function_name` has no result."""
        if not self.length:
            cause = f"{function_name} has no result for the empty axes {tuple(self._axes)}"
            raise ArrayValueError(cause, "reduce axes that have elements")
        return self.values

    def finish(self, results: DeviceArray, dtype: DType) -> DeviceArray:
        """Return `results`, which has one element for each row, as `dtype` in the final shape."""
        results = convert_array(results, dtype)
        return expand_dims(results, tuple(self._axes)) if self._keepdims else results


def _reduce_rows(operator: str, rows: DeviceArray) -> DeviceArray:
    """Return the last axis of `rows` reduced by the IR's `operator`, in their own dtype."""
    *shape, length = rows.shape
    if not length:
        return full(shape, _IDENTITIES[operator], dtype=rows.dtype)
    if length == 1:
        return reshape(rows, shape, copy=True)
    operator = _BOOL_OPERATORS.get(operator, operator) if rows.dtype == BOOL else operator
    return get_trace().record_reduction(operator, rows)


def get_sum_dtype(x: DeviceArray, dtype: Any) -> DType:
    """Return `dtype`, or by default that of a sum of `x`, whose integers have 64 bits."""
    if dtype is not None:
        return parse_dtype(dtype)
    return {"b": int64, "i": int64, "u": uint64}.get(x.dtype.kind, x.dtype)


def widen_terms(x: DeviceArray, dtype: DType) -> DeviceArray:
    """Return `x` cast to `dtype`, and then to the dtype in which such terms are accumulated."""
    return convert_array(convert_array(x, dtype), get_accumulator_dtype(dtype))


@array_function
def sum(
    x: DeviceArray, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False
) -> DeviceArray:
    """Return the sums of `x` over `axis` as `dtype`. With `keepdims`, those axes get length 1."""
    rows = _Rows(x, axis, keepdims)
    dtype = get_sum_dtype(x, dtype)
    return rows.finish(_reduce_rows("add", widen_terms(rows.values, dtype)), dtype)


@array_function
def prod(
    x: DeviceArray, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False
) -> DeviceArray:
    """Return the products of `x` over `axis` as `dtype`. `keepdims` is as in `sum`."""
    rows = _Rows(x, axis, keepdims)
    dtype = get_sum_dtype(x, dtype)
    return rows.finish(_reduce_rows("mul", widen_terms(rows.values, dtype)), dtype)


@array_function
def max(x: DeviceArray, /, *, axis: Axes = None, keepdims: bool = False) -> DeviceArray:
    """Return the maxima of `x` over `axis`, or NaN if there is one. `keepdims` is as in `sum`."""
    rows = _Rows(x, axis, keepdims)
    return rows.finish(_reduce_rows("max", rows.require_elements("max")), x.dtype)


@array_function
def min(x: DeviceArray, /, *, axis: Axes = None, keepdims: bool = False) -> DeviceArray:
    """Return the minima of `x` over `axis`, or NaN if there is one. `keepdims` is as in `sum`."""
    rows = _Rows(x, axis, keepdims)
    return rows.finish(_reduce_rows("min", rows.require_elements("min")), x.dtype)


@array_function
def all(x: DeviceArray, /, *, axis: Axes = None, keepdims: bool = False) -> DeviceArray:
    """Return whether all of `x` is nonzero over `axis`. `keepdims` is as in `sum`."""
    return prod(x, axis=axis, dtype=BOOL, keepdims=keepdims)


@array_function
def any(x: DeviceArray, /, *, axis: Axes = None, keepdims: bool = False) -> DeviceArray:
    """Return whether any of `x` is nonzero over `axis`. `keepdims` is as in `sum`."""
    return sum(x, axis=axis, dtype=BOOL, keepdims=keepdims)


@array_function
def count_nonzero(x: DeviceArray, /, *, axis: Axes = None, keepdims: bool = False) -> DeviceArray:
    """Return the number of nonzero elements of `x` over `axis`. `keepdims` is as in `sum`."""
    is_nonzero = convert_array(require_array(x), BOOL)
    return cast_array(sum(is_nonzero, axis=axis, dtype=uint32, keepdims=keepdims), int64)


@array_function
def mean(x: DeviceArray, /, *, axis: Axes = None, keepdims: bool = False) -> DeviceArray:
    """Return the sums of `x` over `axis`, divided by the count. `keepdims` is as in `sum`."""
    rows = _Rows(x, axis, keepdims)
    dtype = _get_mean_dtype(x)
    return rows.finish(_reduce_rows("add", widen_terms(rows.values, dtype)) / rows.length, dtype)


@array_function
def var(
    x: DeviceArray, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> DeviceArray:
    """Return the variances of `x` over `axis`, whose divisor is the count less `correction`.

    `keepdims` is as in `sum`.
    """
    rows = _Rows(x, axis, keepdims)
    return rows.finish(_compute_variances(rows, correction), _get_mean_dtype(x))


@array_function
def std(
    x: DeviceArray, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> DeviceArray:
    """Return the square root of `var` of `x`, with `axis`, `correction` and `keepdims`."""
    rows = _Rows(x, axis, keepdims)
    return rows.finish(sqrt(_compute_variances(rows, correction)), _get_mean_dtype(x))


def _get_mean_dtype(x: DeviceArray) -> DType:
    return x.dtype if x.dtype in FLOAT_DTYPES else float64


def _compute_variances(rows: _Rows, correction: float) -> DeviceArray:
    terms = widen_terms(rows.values, _get_mean_dtype(rows.values))
    deviations = terms - mean(terms, axis=-1, keepdims=True)
    divisor = rows.length - float(correction)
    variances: DeviceArray = _reduce_rows("add", square(deviations)) / (
        divisor if divisor > 0 else math.nan
    )
    return variances


@array_function
def argmax(x: DeviceArray, /, *, axis: int | None = None, keepdims: bool = False) -> DeviceArray:
    """Return the index of the first maximum or NaN of `x` on `axis`. `keepdims` is as in `sum`."""
    return _find_extremum("max", x, axis, keepdims)


@array_function
def argmin(x: DeviceArray, /, *, axis: int | None = None, keepdims: bool = False) -> DeviceArray:
    """Return the index of the first minimum or NaN of `x` on `axis`. `keepdims` is as in `sum`."""
    return _find_extremum("min", x, axis, keepdims)


def _find_extremum(operator: str, x: DeviceArray, axis: int | None, keepdims: bool) -> DeviceArray:
    rows = _Rows(x, None if axis is None else parse_integer(axis, "axis"), keepdims)
    values = rows.require_elements(f"arg{operator}")
    is_extreme = (values == expand_dims(_reduce_rows(operator, values), -1)) | isnan(values)
    indices = where(is_extreme, create_coordinates(values.shape, -1), np.uint32(U32_MAX))
    return rows.finish(_reduce_rows("min", indices), int64)
