"""Convert the arguments of ops to plan inputs, and plan outputs to the results of ops.

In each `parse_*` function, `name` is the parameter's name for error messages, `value` is what the
caller passed, and `types` are the accepted element types. Invalid values raise `ArgumentError`.
"""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy import typing as npt

from vyre.annotations import KernelType, resolve_element_type
from vyre.api import select_device, to_device
from vyre.array import DTYPES, DeviceArray, convert_to_ndarray, import_array, to_array
from vyre.ops.kit.mapping import cast_array
from vyre.plans import Array, plan
from vyre.plans import Result as Result
from vyre.ragged import Ragged
from vyre_spec import (
    BOOL,
    BYTES,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    ArgumentError,
    Backend,
    LimitError,
    Type,
)
from vyre_spec.arguments import parse_argument
from vyre_spec.limits import U32_MAX
from vyre_spec.types import FLOATS, INTEGERS, NUMBERS, SCALARS

type ArrayLike = npt.ArrayLike | DeviceArray
type Data = bytes | bytearray | memoryview | npt.NDArray[np.uint8] | DeviceArray
type Batch = Sequence[Any] | Ragged
type Scalar = np.generic | DeviceArray
"""A NumPy scalar on the host, or a 0-dimensional array on the device."""
type DTypeLike = npt.DTypeLike | KernelType | Type | None
type Where = str | Backend | None

NUMPY_SUM_TYPES = dict.fromkeys((BOOL, I8, I16, I32), I64) | dict.fromkeys((U8, U16, U32), U64)
"""The result type of `numpy.sum` for each element type that it widens."""


def parse_array(name: str, value: Any, types: Collection[Type] = SCALARS) -> Result:
    """Return `value` as an array of any shape. Python numbers and lists get NumPy's dtype.

    Its element type must be one of `types`. `name` is the argument's name, for error messages.
    """
    array = value if isinstance(value, DeviceArray) else _to_host_array(name, value)
    if array.dtype not in map(DTYPES.__getitem__, types):
        dtypes = ", ".join(type_.dtype for type_ in types)
        cause = f"{name} has unsupported dtype {array.dtype}"
        raise ArgumentError(cause, f"convert it to one of {dtypes}")
    return array


def parse_flat_array(name: str, value: Any, types: Collection[Type] = SCALARS) -> Result:
    """Return `value`, the argument `name`, as a flattened array of one of `types`."""
    array = parse_array(name, value, types)
    return array if array.ndim == 1 else array.reshape((array.size,))


def vector(name: str, value: Any, types: Collection[Type] = SCALARS) -> Result:
    """Return `value`, the argument `name`, as an array of one of `types`. It must be 1-D."""
    array = parse_array(name, value, types)
    if array.ndim != 1:
        cause = f"{name} must be 1-dimensional, but has shape {array.shape}"
        raise ArgumentError(cause, "pass a 1-dimensional array")
    return array


def parse_array_as(name: str, value: Any, element: Type) -> Result:
    """Return `value`, the argument `name`, as an array of type `element`.

    Python numbers and lists are converted if they fit. Arrays must already have that type.
    """
    if not isinstance(value, int | float | list | tuple | range) or isinstance(value, np.generic):
        return parse_array(name, value, (element,))
    shape = _to_host_array(name, value).shape
    numbers = np.array(value, object).reshape(-1).tolist()
    return to_array(parse_argument(name, element, numbers)).reshape(shape)


def parse_sum_dtype(dtype: DTypeLike, input_type: Type) -> Type:
    """Return the type that the `dtype` argument selects for a sum of `input_type` elements."""
    try:
        result_type = resolve_element_type(
            dtype if isinstance(dtype, KernelType | Type) else np.dtype(dtype)
        )
    except (TypeError, ValueError):
        result_type = None
    supported_types = FLOATS if input_type in FLOATS else NUMBERS
    if result_type is None or result_type not in supported_types:
        names = ", ".join(type_.dtype for type_ in supported_types)
        cause = f"dtype={dtype!r:.60} is not supported for a sum of {input_type.dtype}"
        raise ArgumentError(cause, f"pass one of {names}")
    return BYTES if result_type is U8 else result_type


def parse_indices(name: str, value: Any) -> Result:
    """Return `value`, the argument `name`, as an integer array of any shape.

    Small integers are widened, so that arithmetic on indices does not wrap.
    """
    if not isinstance(value, DeviceArray):
        value = _to_host_array(name, value)
        if value.itemsize < 4 if value.dtype.kind in "iu" else not value.size:
            value = value.astype(np.int32)
    elif resolve_element_type(value.dtype) in (I8, U16, I16):  # a plan loads uint8 as u32
        value = _widen_indices(value).reshape(value.shape)
    return parse_array(name, value, INTEGERS)


@plan
def _widen_indices(indices: Array) -> Array:
    return cast_array(indices, I32)


def parse_index_vector(name: str, value: Any) -> Result:
    """Return `value`, the argument `name`, as an integer array, which must be 1-dimensional."""
    return vector(name, parse_indices(name, value))


def parse_offsets(name: str, value: Any) -> Result:
    """Return `value` as offsets: the start of each item, followed by the end of the last.

    `name` is the argument's name, for error messages. The values are not checked here. A plan does
    that with `check_offsets`.
    """
    offsets = parse_index_vector(name, value)
    if not len(offsets):
        raise ArgumentError(f"{name} is empty", "pass n + 1 offsets for n items")
    return offsets


def parse_csr(offsets: Any, targets: Any) -> tuple[Result, Result]:
    """Return the `offsets` and `targets` of a graph in compressed sparse row form as arrays."""
    return parse_offsets("offsets", offsets), parse_index_vector("targets", targets)


def parse_node_index(name: str, value: Any, offsets: Result) -> int:
    """Return `value`, the argument `name`, as a node of the CSR graph with `offsets`.

    An empty graph accepts 0.
    """
    return parse_int(name, value, maximum=max(len(offsets) - 2, 0))


def parse_bytes(name: str, value: Any) -> Result:
    """Return the bytes-like `value`, the argument `name`, as a 1-dimensional uint8 array."""
    if isinstance(value, DeviceArray):
        return parse_flat_array(name, value, (BYTES,))
    if isinstance(value, int | float | np.number):
        cause = f"{name} must be bytes-like, not the number {value}"
        raise ArgumentError(cause, "pass bytes, or an array of uint8")
    value = import_array(value)
    return to_array(
        parse_argument(name, BYTES, value.ravel() if isinstance(value, np.ndarray) else value)
    )


def to_execution_device(data: Result, backend: Where) -> Result:
    """Upload `data` if `backend` runs on a device, so that results stay there between plans."""
    device = select_device(backend, [data])
    return to_device(data, device=device) if device else data


def is_batch(value: Any) -> bool:
    return isinstance(value, list | tuple | Ragged)


def parse_batch(name: str, value: Any, element: Type) -> tuple[Result, Result]:
    """Return the concatenated elements and the offsets of the batch `value`, argument `name`.

    Items are bytes-like if `element` is `BYTES`, and integer arrays otherwise.
    """

    def parse_item(item_name: str, item: Any) -> Result:
        parse = parse_bytes if element is BYTES else parse_index_vector
        return parse(item_name, item)

    if isinstance(value, Ragged):
        data = parse_item(f"{name}.data", value.data)
        return data, parse_offsets(f"{name}.offsets", value.offsets)
    if not isinstance(value, list | tuple):
        cause = f"{name} must be a batch, not {type(value).__name__}"
        raise ArgumentError(cause, "pass a list or a vyre.Ragged")
    are_bytes = element is BYTES and set(map(type, value)) <= {bytes}
    items = value if are_bytes else [parse_item(f"{name}[{k}]", x) for k, x in enumerate(value)]
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    if offsets[-1] > U32_MAX:
        cause = f"{name} has {offsets[-1]:,} elements, which exceeds the u32 maximum {U32_MAX:,}"
        raise LimitError(cause, "split the batch")
    if are_bytes:
        return np.frombuffer(b"".join(value), np.uint8), offsets
    dtype = np.uint8 if element is BYTES else np.int64
    return np.concatenate([np.zeros(0, dtype), *items], dtype=dtype, casting="unsafe"), offsets


def parse_int(name: str, value: Any, minimum: int = 0, maximum: int = U32_MAX) -> int:
    """Return `value`, the argument `name`, as an int from `minimum` to `maximum` inclusive."""
    try:
        number = operator.index(value)
    except TypeError:
        number = minimum - 1
    if not minimum <= number <= maximum:
        cause = f"{name} is {value!r:.40}"
        raise ArgumentError(cause, f"pass an integer from {minimum:,} to {maximum:,}")
    return number


def check_same_length(**arrays: Result) -> None:
    """Raise `ArgumentError` unless all `arrays`, keyed by parameter name, have equal lengths."""
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise ArgumentError(f"array lengths differ: {lengths}", "pass arrays of equal length")


def to_scalar(result: Result) -> Scalar:
    """Return the only element of `result`. A device result stays on the device."""
    return result.reshape(()) if isinstance(result, DeviceArray) else result[0]


def to_python_scalar(result: Result) -> Any:
    """Return the only element of `result` as `to_scalar` does, but a Python number on the host."""
    return result.reshape(()) if isinstance(result, DeviceArray) else result.item()


def get_element_type(array: Result | np.generic) -> Type:
    """Return the element type of `array`, which has already been parsed."""
    type_ = resolve_element_type(array.dtype)
    assert type_
    return type_


def _to_host_array(name: str, value: Any) -> npt.NDArray[Any]:
    try:
        array = convert_to_ndarray(
            memoryview(value) if isinstance(value, bytes) else import_array(value, name), name
        )
    except ValueError as error:
        cause = f"{name} cannot be converted to an array: {error}"
        raise ArgumentError(cause, "pass rows of equal length") from None
    type_ = resolve_element_type(array.dtype)
    return array if type_ is None else np.asarray(array, DTYPES[type_])
