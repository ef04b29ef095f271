"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence

from vyre.array import DeviceArray
from vyre.array.errors import ArrayValueError, DTypeError
from vyre.array_api import statistics
from vyre.array_api.arguments import broadcast_shapes, parse_axes, parse_integer, require_array
from vyre.array_api.creation import convert_array, zeros
from vyre.array_api.dtypes import BOOL, get_accumulator_dtype, result_type
from vyre.array_api.views import broadcast_to, expand_dims, moveaxis, permute_dims, reshape
from vyre.fusion.dispatch import array_function
from vyre.fusion.graph import DType
from vyre.fusion.trace import get_trace
from vyre.ops.kit.matmul import StridedMatrices, launch_matmul


@array_function
def matmul(x1: DeviceArray, x2: DeviceArray, /) -> DeviceArray:
    """Return the matrix product of `x1` and `x2`, whose leading axes are broadcast."""
    dtype = _get_product_dtype(x1, x2)
    a = expand_dims(x1, 0) if x1.ndim == 1 else x1
    b = expand_dims(x2, -1) if x2.ndim == 1 else x2
    if not (x1.ndim and x2.ndim) or a.shape[-1] != b.shape[-2]:
        cause = f"arrays of the shapes {x1.shape} and {x2.shape} have no matrix product"
        raise ArrayValueError(cause, "make the last length of x1 equal the row count of x2")
    batch_shape = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = *batch_shape, *x1.shape[-2:-1], *(x2.shape[-1:] if x2.ndim > 1 else ())
    if not (math.prod(shape) and a.shape[-1]):
        return zeros(shape, dtype=dtype)
    a = convert_array(a, dtype)
    b = convert_array(b, dtype)
    if b.ndim == 2:  # one taller product fills the tiles better, and has the same bits
        a = reshape(a, (-1, a.shape[-1]))
        batch_shape = ()
    trace = get_trace()
    result = trace.create_empty(dtype, shape)
    launch_matmul(
        _describe_matrices(a, batch_shape),
        _describe_matrices(b, batch_shape),
        result.flatten_buffer(),
        (math.prod(batch_shape), a.shape[-2], b.shape[-1], a.shape[-1]),
        trace.context.backend_name,
        lambda dtype, length: trace.create_empty(dtype, (length,)),
    )
    return result


def _describe_matrices(x: DeviceArray, batch_shape: tuple[int, ...]) -> StridedMatrices:
    matrices = reshape(broadcast_to(x, (*batch_shape, *x.shape[-2:])), (-1, *x.shape[-2:]))
    traced = get_trace().import_array(matrices)
    return StridedMatrices(traced.flatten_buffer(), traced.layout.offset, *traced.layout.strides)


@array_function
def vecdot(x1: DeviceArray, x2: DeviceArray, /, *, axis: int = -1) -> DeviceArray:
    """Return the `sum` of the products of `x1` and `x2` along `axis`, and broadcast the others."""
    dtype = _get_product_dtype(x1, x2)
    a, b = (convert_array(moveaxis(x, axis, -1), get_accumulator_dtype(dtype)) for x in (x1, x2))
    if a.shape[-1] != b.shape[-1]:
        cause = f"the shapes {x1.shape} and {x2.shape} differ on axis {axis}"
        raise ArrayValueError(cause, "give the vectors one length")
    return convert_array(statistics.sum(a * b, axis=-1, dtype=a.dtype), dtype)


@array_function
def tensordot(
    x1: DeviceArray, x2: DeviceArray, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> DeviceArray:
    """Return the `matmul` that contracts `axes` of `x1` and `x2`: two sequences, or a count."""
    _get_product_dtype(x1, x2)
    if not isinstance(axes, Sequence):
        count = parse_integer(axes, "axes")
        if not 0 <= count <= min(x1.ndim, x2.ndim):
            cause = f"axes is {count}, and the shapes are {x1.shape} and {x2.shape}"
            raise ArrayValueError(cause, f"use a count from 0 to {min(x1.ndim, x2.ndim)}")
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ArrayValueError(f"axes is {axes}", "pass a count, or the axes of x1 and those of x2")
    left_axes = parse_axes(axes[0], x1.ndim)
    right_axes = parse_axes(axes[1], x2.ndim)
    inner_shape = [x1.shape[axis] for axis in left_axes]
    if inner_shape != [x2.shape[axis] for axis in right_axes]:
        cause = f"axes {left_axes} of {x1.shape} do not match axes {right_axes} of {x2.shape}"
        raise ArrayValueError(cause, "contract axes of equal lengths")
    a = permute_dims(x1, (*[k for k in range(x1.ndim) if k not in left_axes], *left_axes))
    b = permute_dims(x2, (*right_axes, *[k for k in range(x2.ndim) if k not in right_axes]))
    row_shape = a.shape[: a.ndim - len(left_axes)]
    column_shape = b.shape[len(right_axes) :]
    row_count, inner_length, column_count = map(math.prod, (row_shape, inner_shape, column_shape))
    product = matmul(
        reshape(a, (row_count, inner_length)), reshape(b, (inner_length, column_count))
    )
    return reshape(product, (*row_shape, *column_shape))


def _get_product_dtype(x1: DeviceArray, x2: DeviceArray) -> DType:
    dtype = result_type(require_array(x1, "x1"), require_array(x2, "x2"))
    if dtype == BOOL:
        raise DTypeError("arrays of bool have no product", "cast one with astype")
    return dtype
