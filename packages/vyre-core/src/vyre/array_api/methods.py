"""The operators and other methods of `DeviceArray`, which looks them up here on first use."""

import sys
from collections.abc import Buffer, Callable
from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array import DeviceArray
from vyre.array.errors import ArrayValueError, DTypeError
from vyre.array.tracing import current_tracer
from vyre.array_api import elementwise
from vyre.array_api.creation import asarray, cast_array
from vyre.array_api.indexing import get_item
from vyre.array_api.indexing import set_item as set_item
from vyre.array_api.inspection import API_VERSIONS
from vyre.array_api.linear_algebra import matmul
from vyre.array_api.manipulation import concat
from vyre.array_api.ufuncs import OPERAND_TYPES, import_operands
from vyre.array_api.views import matrix_transpose, slice_axis
from vyre.array_api.views import reshape as reshape
from vyre.backends.registry import get_context
from vyre.fusion.dispatch import array_function
from vyre.fusion.trace import get_trace

type BinaryFunction = Callable[[Any, Any], DeviceArray]


_ARRAY_PROTOCOLS = "__array__", "__dlpack__", "__cuda_array_interface__"


def get_namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ArrayValueError(
            f"api_version is {api_version!r:.40}", f"use one of {', '.join(API_VERSIONS)}"
        )
    return sys.modules["vyre.array_api"]


def move_array(x: DeviceArray, device: str, stream: Any) -> DeviceArray:
    if stream is not None:
        raise ArrayValueError(f"stream is {stream!r:.40}", "omit it: vyre orders the copy itself")
    return asarray(x, device=device)


def copy_array(x: DeviceArray) -> DeviceArray:
    if type(x) is DeviceArray and not current_tracer.get():
        return x.context.copy_array(x, "copy")
    return cast_array(x, x.dtype)


def restore_array(contents: NDArray[Any]) -> DeviceArray:
    """Unpickle a device array: upload `contents`, which may be 0-d, to the default device."""
    return get_context().upload(contents, "array")


def _format_array(x: DeviceArray) -> str:
    """Return the `repr` of `x`. Of a large array it reads only the elements that it shows."""
    if current_tracer.get():
        return f"<{x.summary}>"
    options = np.get_printoptions()
    is_summarized = x.size > options["threshold"]
    edge_length = options["edgeitems"]
    shown = x
    for axis in range(x.ndim if is_summarized else 0):
        if x.shape[axis] > 2 * edge_length + 1:
            head = slice_axis(shown, axis, 0, edge_length + 1)
            shown = concat(
                [head, slice_axis(shown, axis, x.shape[axis] - edge_length, None)], axis=axis
            )
    prefix = "DeviceArray("
    threshold = 0 if is_summarized else None
    values = np.array2string(shown.numpy(), separator=", ", prefix=prefix, threshold=threshold)
    shape = f"shape={x.shape}, " if is_summarized or not x.size else ""
    return f"{prefix}{values}, {shape}dtype={x.dtype}, device={x.device!r})"


def _transpose(x: DeviceArray) -> DeviceArray:
    if x.ndim != 2:
        raise ArrayValueError(
            f"T needs two axes, but the shape is {x.shape}", "use mT or permute_dims"
        )
    return matrix_transpose(x)


def _multiply_matrices(x1: Any, x2: Any) -> DeviceArray:
    return matmul(*import_operands((x1, x2)))


def _is_operand(value: Any) -> bool:
    is_array = any(hasattr(value, name) for name in _ARRAY_PROTOCOLS)
    return is_array or isinstance(value, Number | Buffer | list | tuple | range)


def _define_forward(function: BinaryFunction) -> Callable[..., Any]:
    def apply_forward(x: DeviceArray, other: Any) -> Any:
        return (
            function(x, other)
            if type(other) in OPERAND_TYPES or _is_operand(other)
            else NotImplemented
        )

    return apply_forward


def _define_reflected(function: BinaryFunction) -> Callable[..., Any]:
    def apply_reflected(x: DeviceArray, other: Any) -> Any:
        if isinstance(other, np.ndarray):  # this may be `other += x`, which would not update it
            cause = f"the left operand is a NumPy array, and the right one is on {x.device}"
            raise ArrayValueError(cause, "convert one, with asarray or .numpy()")
        return (
            function(other, x)
            if type(other) in OPERAND_TYPES or _is_operand(other)
            else NotImplemented
        )

    return apply_reflected


def _define_in_place(function: BinaryFunction) -> Callable[..., Any]:
    def update_array(x: DeviceArray, other: Any) -> None:
        result = function(x, other)
        if result.shape != x.shape:
            cause = f"a result of shape {result.shape} cannot update an array of shape {x.shape}"
            raise ArrayValueError(cause, "assign it to a new array")
        if not (result.dtype == x.dtype or np.can_cast(result.dtype, x.dtype, "same_kind")):
            cause = f"a result of {result.dtype} cannot update an array of {x.dtype}"
            raise DTypeError(cause, "assign it to a new array, or cast the operand")
        get_trace().record_copy(x, result)

    # `pow` selects its kernel by the value of a number.
    update = array_function(update_array, has_parameters=function is not elementwise.pow)

    def apply_in_place(x: DeviceArray, other: Any) -> Any:
        if type(other) not in OPERAND_TYPES:
            if not _is_operand(other):
                return NotImplemented
            _, other = import_operands((x, other))
        if type(x) is not DeviceArray:
            x.check_writable("the array")
        update(x, other)
        return x

    return apply_in_place


def _divide_with_remainder(x1: Any, x2: Any) -> Any:
    return elementwise.floor_divide(x1, x2), elementwise.remainder(x1, x2)


_COMPARISONS: dict[str, BinaryFunction] = {
    "eq": elementwise.equal,
    "ne": elementwise.not_equal,
    "lt": elementwise.less,
    "le": elementwise.less_equal,
    "gt": elementwise.greater,
    "ge": elementwise.greater_equal,
}
_OPERATORS: dict[str, BinaryFunction] = {
    "add": elementwise.add,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "truediv": elementwise.divide,
    "floordiv": elementwise.floor_divide,
    "mod": elementwise.remainder,
    "divmod": _divide_with_remainder,
    "pow": elementwise.pow,
    "matmul": _multiply_matrices,
    "and": elementwise.bitwise_and,
    "or": elementwise.bitwise_or,
    "xor": elementwise.bitwise_xor,
    "lshift": elementwise.bitwise_left_shift,
    "rshift": elementwise.bitwise_right_shift,
}
METHODS: dict[str, Callable[..., Any]] = {
    "__abs__": elementwise.abs,
    "__invert__": elementwise.bitwise_invert,
    "__neg__": elementwise.negative,
    "__pos__": elementwise.positive,
    "__getitem__": get_item,
    "__repr__": _format_array,
    "T": _transpose,
    "mT": matrix_transpose,
    **{f"__{name}__": _define_forward(f) for name, f in (_COMPARISONS | _OPERATORS).items()},
    **{f"__r{name}__": _define_reflected(f) for name, f in _OPERATORS.items()},
    **{f"__i{name}__": _define_in_place(f) for name, f in _OPERATORS.items()},
}
