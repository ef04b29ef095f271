"""Functions that create device arrays, with the signatures of the array API standard."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array import DeviceArray, import_array, import_gpu_array
from vyre.array.dtypes import parse_dtype
from vyre.array.errors import ArrayValueError, DTypeError, ScalarOverflowError
from vyre.array.tracing import current_tracer
from vyre.array_api.arguments import ShapeLike, parse_shape, require_array, resolve_context
from vyre.fusion.dispatch import array_function, parameterized_function
from vyre.fusion.graph import DType
from vyre.fusion.scalars import create_scalar
from vyre.fusion.trace import get_trace
from vyre.runtime.context import DeviceContext
from vyre_spec.arguments import Shape, reject_masked


def asarray(
    obj: Any, /, *, dtype: Any = None, device: str | None = None, copy: bool | None = None
) -> DeviceArray:
    """Return `obj`, a number, sequence, buffer or array, as an array of `dtype` on `device`.

    A device array that has both already is returned itself, unless `copy` is true. Anything else
    is copied, and so raises a ValueError if `copy` is false.
    """
    dtype = None if dtype is None else parse_dtype(dtype)
    array = obj if isinstance(obj, DeviceArray) else import_gpu_array(obj, "obj")
    is_device_array = isinstance(array, DeviceArray)
    context = resolve_context(device, array if is_device_array else None)
    if is_device_array:
        dtype = array.dtype if dtype is None else dtype
        if array is obj and context is array.context and dtype == array.dtype and not copy:
            return require_array(obj)
    if copy is not None and not copy:
        cause = f"copy is False, but this {type(obj).__name__} must be copied"
        fix = f"omit copy, or pass a device array of the requested dtype on {context.device.name}"
        raise ArrayValueError(cause, fix)
    if not is_device_array:
        array = context.upload(_convert_on_host("obj", array, dtype), "array")
        # The trace captures the upload, and each call gets a copy of its own.
        return cast_array(array, array.dtype) if current_tracer.get() else array
    if context is array.context:
        return cast_array(array, dtype)
    moved = context.upload(array.numpy(), "array")
    return moved if dtype == moved.dtype else cast_array(moved, dtype)


def astype(
    x: DeviceArray, dtype: Any, /, *, copy: bool = True, device: str | None = None
) -> DeviceArray:
    """Return `x` as `dtype` on `device`. Unless `copy`, that may be `x` itself.

    An integer wraps. A float that becomes an integer is truncated and saturates, and NaN gives 0.
    """
    return asarray(require_array(x), dtype=parse_dtype(dtype), device=device, copy=copy or None)


@array_function
def cast_array(x: DeviceArray, dtype: DType) -> DeviceArray:
    """Return a contiguous copy of `x` as `dtype`."""
    result = get_trace().create_empty(dtype, x.shape)
    get_trace().record_copy(result, x)
    return result


def convert_array(x: DeviceArray, dtype: DType) -> DeviceArray:
    """Return `x` if it has `dtype`, and else a copy that has."""
    return x if x.dtype == dtype else cast_array(x, dtype)


def zeros(shape: ShapeLike, *, dtype: Any = None, device: str | None = None) -> DeviceArray:
    """Return an array of zeros on `device`, with `shape` and `dtype`, by default float64."""
    if current_tracer.get():
        return full(shape, 0, dtype=parse_dtype(dtype), device=device)
    return resolve_context(device).create_zeros(parse_dtype(dtype), parse_shape(shape), "array")


def empty(shape: ShapeLike, *, dtype: Any = None, device: str | None = None) -> DeviceArray:
    """Return an array on `device` for the caller to overwrite, with `shape` and `dtype`.

    It is zeroed, because reused memory would show another array's contents, and vary by device.
    """
    return zeros(shape, dtype=dtype, device=device)


def ones(shape: ShapeLike, *, dtype: Any = None, device: str | None = None) -> DeviceArray:
    """Return an array of ones on `device`, with `shape` and `dtype`, by default float64."""
    return full(shape, 1, dtype=parse_dtype(dtype), device=device)


def full(
    shape: ShapeLike, fill_value: Any, *, dtype: Any = None, device: str | None = None
) -> DeviceArray:
    """Return an array of `shape` on `device`, filled with the number `fill_value`.

    The default `dtype` is the one that NumPy infers for `fill_value`.
    """
    dtype = None if dtype is None else parse_dtype(dtype)
    value = _convert_on_host("fill_value", fill_value, dtype)
    if value.ndim:
        raise ArrayValueError(f"fill_value has the shape {value.shape}", "pass one number")
    return _fill_array(resolve_context(device), parse_shape(shape), value.dtype, value[()])


@parameterized_function
def _fill_array(context: DeviceContext, shape: Shape, dtype: DType, value: Any) -> DeviceArray:
    trace = get_trace()
    trace.check_context(context)
    result = trace.create_empty(dtype, shape)
    trace.record_copy(result, create_scalar(value, dtype))
    return result


def zeros_like(x: DeviceArray, /, *, dtype: Any = None, device: str | None = None) -> DeviceArray:
    """Return zeros with the shape of `x`, and by default its `dtype` and `device`."""
    return zeros(require_array(x).shape, **_inherit_options(x, dtype, device))


def empty_like(x: DeviceArray, /, *, dtype: Any = None, device: str | None = None) -> DeviceArray:
    """Return `empty` of the shape of `x`, and by default of its `dtype` and `device`."""
    return zeros_like(x, dtype=dtype, device=device)


def ones_like(x: DeviceArray, /, *, dtype: Any = None, device: str | None = None) -> DeviceArray:
    """Return ones with the shape of `x`, and by default its `dtype` and `device`."""
    return full_like(x, 1, dtype=dtype, device=device)


def full_like(
    x: DeviceArray, /, fill_value: Any, *, dtype: Any = None, device: str | None = None
) -> DeviceArray:
    """Return `fill_value` in the shape of `x`, and by default with its `dtype` and `device`."""
    return full(require_array(x).shape, fill_value, **_inherit_options(x, dtype, device))


def _inherit_options(x: DeviceArray, dtype: Any, device: str | None) -> dict[str, Any]:
    return {
        "dtype": x.dtype if dtype is None else dtype,
        "device": x.device if device is None else device,
    }


def _convert_on_host(name: str, value: Any, dtype: DType | None) -> NDArray[Any]:
    """Return `value` as a NumPy array of `dtype`, or of the dtype that NumPy infers.

    `name` is the parameter's name, for error messages.
    """
    if value is None or isinstance(value, str):  # NumPy would convert these to a float
        raise DTypeError(f"{name} is {value!r:.40}", "pass numbers")
    value = memoryview(value) if isinstance(value, bytes) else import_array(value, name)
    try:
        array = np.asanyarray(value, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        cause = f"{name} cannot be converted to an array: {error}"
        error_type = {OverflowError: ScalarOverflowError, TypeError: DTypeError}.get(
            type(error), ArrayValueError
        )
        raise error_type(cause, "pass numbers that fit dtype, in rows of equal length") from None
    reject_masked(name, array)  # `__array__` can return one
    return np.asarray(array, parse_dtype(array.dtype))
