"""Converts the values that users pass to NumPy arrays and to bound arguments."""

from collections.abc import Iterable, Mapping
from copy import copy
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array.device_array import ArrayView, DeviceArray, load_interop
from vyre.array.dtypes import DTYPES
from vyre.array.errors import ExchangeError, create_read_only_error
from vyre.array.foreign import describe_cuda_array, find_read_only_reason
from vyre.ragged import Ragged
from vyre_spec import Buffer
from vyre_spec.arguments import Argument, Inputs, Sizes, bind, reject_masked
from vyre_spec.types import get_stored_type

_IMPORT_ERRORS = BufferError, RuntimeError, TypeError, ValueError
_PLAIN_TYPES = frozenset({DeviceArray, np.ndarray, bool, int, float, bytes, str, list, NoneType})


def import_array(value: Any, name: str = "the argument", *, writable: bool = False) -> Any:
    """Return a view of `value` if it is another library's array, and otherwise `value` itself.

    The view is a NumPy array for host memory, and a device array for a GPU's. Every array argument
    passes through here, so this also rejects masked arrays. `name` identifies the argument in
    errors. Set `writable` if the view will be written.
    """
    if type(value) in (np.ndarray, DeviceArray):
        return value
    reject_masked(name, value)
    value = import_gpu_array(value, name, writable=writable)
    if not hasattr(value, "__dlpack__") or isinstance(value, np.ndarray | DeviceArray):
        return value
    reason = find_read_only_reason(value)
    if writable and reason:
        raise create_read_only_error(name, reason)
    try:
        array = np.from_dlpack(value.detach() if getattr(value, "requires_grad", False) else value)
    except _IMPORT_ERRORS as error:
        cause = f"{name}, of type {type(value).__name__}, cannot be read on the host: {error}"
        raise ExchangeError(cause, "move it to the CPU, or convert it to a NumPy array") from None
    if reason:
        array.flags.writeable = False
    return array


def import_gpu_array(value: Any, name: str = "the argument", *, writable: bool = False) -> Any:
    """Return `value` as a device array if it is another library's array on a GPU, or else itself.

    A strided view of a device array becomes a contiguous copy.
    `name` and `writable` are as in `import_array`.
    """
    if type(value) in _PLAIN_TYPES or isinstance(value, np.ndarray | np.generic | type):
        return value
    if type(value) is ArrayView:
        if writable:
            raise create_read_only_error(name, "it is a view that is not contiguous")
        return copy(value)
    if isinstance(value, DeviceArray):
        return value
    try:
        foreign = describe_cuda_array(value)
    except _IMPORT_ERRORS as error:
        cause = f"{name}, of type {type(value).__name__}, cannot be shared: {error}"
        raise ExchangeError(cause, "pass a dense array on one device") from None
    return (
        load_interop().import_foreign_array(foreign, name, writable=writable) if foreign else value
    )


def import_gpu_arrays(value: Any) -> Any:
    """Apply `import_gpu_array` to `value`, or to each array in it if it is a tuple or ragged."""
    if type(value) is tuple:
        return tuple(map(import_gpu_arrays, value))
    if type(value) is Ragged:
        return Ragged(import_gpu_array(value.data), import_gpu_array(value.offsets))
    return value if type(value) in _PLAIN_TYPES else import_gpu_array(value)


def convert_to_ndarray(value: Any, name: str = "the argument") -> NDArray[Any]:
    """Return `np.asarray(value)`, but raise if `value.__array__` returns a masked array.

    `name` identifies `value` in the error message.
    """
    array = np.asanyarray(value)
    if type(array) is not np.ndarray:
        reject_masked(name, array)
    return np.asarray(array)


def bind_inputs(
    buffers: Iterable[Buffer], inputs: Inputs | None, sizes: Sizes | None
) -> dict[str, Argument]:
    """Match `inputs` and `sizes` to `buffers` by name. Inputs may be DLPack producers."""
    if isinstance(inputs, Mapping):
        inputs = {name: import_array(value, name) for name, value in inputs.items()}
    return bind(buffers, inputs, sizes)


def to_array(argument: Argument) -> NDArray[Any]:
    """Return the contents of `argument` as a NumPy array, without a copy where possible."""
    dtype = DTYPES[get_stored_type(argument.element)]
    if argument.data is None:
        return np.zeros(argument.shape, dtype)
    data = (
        np.frombuffer(argument.data, dtype) if isinstance(argument.data, bytes) else argument.data
    )
    return np.asarray(data, dtype).reshape(argument.shape)
