"""Passes host arrays to and from a device that shares the host's memory, without a copy."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array import DeviceArray
from vyre.array.memory import Allocation
from vyre.runtime.context import DeviceContext
from vyre.runtime.device import SMALL_TRANSFER_BYTES
from vyre_spec import VyreError

_DATA_POINTER_OFFSET = object.__basicsize__
_read_pointer = ctypes.c_size_t.from_address


def get_data_address(array: NDArray[Any]) -> int:
    """Return `array.ctypes.data` in a fifth of the time, from its field in NumPy's C ABI."""
    return _read_pointer(id(array) + _DATA_POINTER_OFFSET).value


def get_binding_key(array: NDArray[Any]) -> Hashable:
    """Return a key for `array` that is equal for host arrays that can be borrowed identically."""
    return get_data_address(array), array.shape, array.dtype, array.flags.num


def borrow_array(context: DeviceContext, array: NDArray[Any]) -> DeviceArray | None:
    """Return a view of `array` on `context`, or None if it must be uploaded."""
    if not (
        context.device.shares_host_memory and array.flags.c_contiguous and array.dtype.isnative
    ):
        return None
    buffer = context.device.import_buffer(get_data_address(array), array.nbytes, array)
    return DeviceArray(context, Allocation(buffer, array.nbytes), array.dtype, array.shape)


def move_to_host(context: DeviceContext, arrays: Sequence[DeviceArray]) -> Sequence[NDArray[Any]]:
    """Return the `arrays` of `context`, which nothing else refers to, as host arrays.

    Large ones are not copied if the device shares host memory.
    """
    if not context.device.shares_host_memory or all(map(_is_cheap_to_copy, arrays)):
        return context.download(arrays)
    with context.lock:
        context.errors.raise_errors([array.allocation.buffer.id for array in arrays])
    return [
        array.numpy() if _is_cheap_to_copy(array) else MemoryView(array).to_ndarray()
        for array in arrays
    ]


def report_partial_results(error: BaseException, names: Sequence[str]) -> None:
    """Make `error` say that the host arrays `names` were being written when it was raised."""
    if not names:
        return
    text = f"{' and '.join(names)} may hold partial results"
    if isinstance(error, VyreError):
        error.cause += f"; {text}"
    else:
        error.add_note(text)


def _is_cheap_to_copy(array: DeviceArray) -> bool:
    return array.nbytes <= SMALL_TRANSFER_BYTES


class MemoryView:
    """Presents the memory of `array` to NumPy, and keeps it allocated."""

    def __init__(self, array: DeviceArray) -> None:
        self.array = array
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (array.nbytes,),
            "data": (array.address, bool(array.allocation.buffer.read_only_reason)),
        }

    def to_ndarray(self) -> NDArray[Any]:
        """Return the memory as a NumPy array. If it is a GPU's, nothing may read that."""
        return np.asarray(self).view(self.array.dtype).reshape(self.array.shape)
