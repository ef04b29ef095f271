"""Shares arrays with other libraries, through DLPack and `__cuda_array_interface__`."""

import math
from copy import copy as copy_array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array import DTYPES, DeviceArray, dlpack, import_array
from vyre.array.dtypes import DTYPES_BY_NAME
from vyre.array.errors import ExchangeError, MissingProtocolError, create_read_only_error
from vyre.array.foreign import DEFAULT_STREAM, ForeignArray
from vyre.array.layout import Layout
from vyre.array.memory import Allocation
from vyre.array.tracing import reject_tracing
from vyre.backends.registry import CUDA, get_context
from vyre.runtime.context import DeviceContext
from vyre.runtime.host_memory import MemoryView, borrow_array
from vyre.runtime.strided import gather_strided, get_extent, is_row_major
from vyre_spec import BF16, ArgumentError

_HOST = dlpack.DeviceType.CPU, 0


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> DeviceArray:
    """Return a device array that shares the memory of `x`, on its GPU or on `cpu`.

    It is a copy if `copy` is true, if `device` is another, or if `x` is not contiguous. With
    `copy=False`, the last two raise BufferError.
    """
    if not (hasattr(x, "__dlpack__") or hasattr(x, "__cuda_array_interface__")):
        cause = f"a {type(x).__name__} does not support DLPack"
        raise MissingProtocolError(cause, "use vyre.asarray")
    reject_tracing("call from_dlpack", "pass the array as an argument")
    array = x if isinstance(x, DeviceArray) else import_array(x, "x")
    if isinstance(array, DeviceArray):
        context = array.context if device is None else get_context(device)
        is_shared = array is x or array.allocation.buffer.is_borrowed
        view = array if context is array.context else None
    else:
        dtype = _parse_dtype_name(array.dtype.name, "x")
        context = get_context(device or "cpu")
        view = borrow_array(context, array) if array.flags.aligned else None
        is_shared = True
        if view is not None and not array.flags.writeable:
            view.allocation.buffer.forbid_writes("its library exports it as read-only")
            view = DeviceArray(context, view.allocation, dtype, array.shape)
    if copy is not None and not copy and (view is None or not is_shared):
        cause = f"copy is False, but x is not a contiguous array on {context.device.name}"
        raise ExchangeError(cause, "omit copy")
    if view is None:
        return context.upload(np.asarray(array), "array")
    context.errors.polls_for_traps = True
    return copy_array(view) if copy and is_shared else view


def import_foreign_array(foreign: ForeignArray, name: str, *, writable: bool) -> DeviceArray:
    """Return a device array with the values of `foreign`, the argument `name`.

    It shares the memory of a contiguous array. Any other is copied, and so cannot be `writable`.
    """
    # A replay would neither wait for the producer's stream, nor copy a strided array again.
    reject_tracing("capture another library's GPU array", "pass it as an argument")
    dtype = _parse_dtype_name(foreign.dtype_name, name)
    shape = foreign.shape
    element_count = math.prod(shape)
    is_contiguous = is_row_major(shape, foreign.byte_strides, dtype.itemsize)
    if writable and foreign.read_only_reason:
        raise create_read_only_error(name, foreign.read_only_reason)
    if writable and not is_contiguous:
        cause = f"{name} is written, but is not contiguous: its strides are {foreign.byte_strides}"
        raise ArgumentError(cause, "pass a contiguous array, and copy that into it")
    context = _get_foreign_context(foreign)
    if not element_count:
        return context.create_empty(dtype, shape, name)
    strides = () if is_contiguous else foreign.byte_strides or ()
    if not foreign.address or any(n % dtype.itemsize for n in (foreign.address, *strides)):
        cause = f"{name} has the address {foreign.address:#x}, or strides, unfit for {dtype}"
        raise ArgumentError(cause, "pass a copy of it")
    start, byte_count = get_extent(shape, strides, dtype.itemsize)
    with context.lock:
        context.errors.polls_for_traps = True
        buffer = context.device.import_buffer(
            foreign.address + start, byte_count, foreign.owner, foreign.stream
        )
        buffer.forbid_writes(foreign.read_only_reason)
        allocation = Allocation(buffer, byte_count)
        if is_contiguous:
            return DeviceArray(context, allocation, dtype, shape)
        return gather_strided(context, allocation, -start, dtype, shape, strides)


def get_dlpack_device(array: DeviceArray) -> tuple[int, int]:
    """Return the DLPack device of `array`. Only CUDA memory is exported in place of host memory."""
    backend_name, _, ordinal = array.device.partition(":")
    return (dlpack.DeviceType.CUDA, int(ordinal)) if backend_name == CUDA.name else _HOST


def export_dlpack(
    array: DeviceArray,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """Return `array.__dlpack__` of `stream`, `max_version`, `dl_device` and `copy`."""
    own_device = get_dlpack_device(array)
    device = own_device if dl_device is None else (dl_device[0], dl_device[1])
    if device not in (own_device, _HOST):
        cause = f"an array on {array.device} cannot be exported to DLPack device {device}"
        raise ExchangeError(cause, "copy it with to_device")
    if device == _HOST and not array.context.device.shares_host_memory:
        if copy is not None and not copy:
            cause = f"copy is False, but an array on {array.device} must be copied to the host"
            raise ExchangeError(cause, "omit copy")
        return dlpack.create_capsule(array.numpy(), device, max_version, is_copy=True)
    if copy is None and min(array.layout.strides, default=0) < 0:
        copy = True  # PyTorch aborts on a negative stride
    array = copy_array(array) if copy else array
    view = MemoryView(array.base)
    _share_memory(view, DEFAULT_STREAM if stream is None else stream)
    strided = _apply_layout(view.to_ndarray(), array.layout)
    if array.layout.is_broadcast and max_version and max_version >= dlpack.VERSION:
        strided.flags.writeable = False  # which an older capsule cannot express
    return dlpack.create_capsule(strided, device, max_version, is_copy=bool(copy))


def _apply_layout(base: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """Return the view of the contiguous `base` that `layout` selects, without reading it."""
    if layout.is_whole(base.size):
        return base
    strides = [stride * base.itemsize for stride in layout.strides]
    memory = base.reshape(-1).view(np.uint8)
    return np.ndarray(layout.shape, base.dtype, memory, layout.offset * base.itemsize, strides)


def export_cuda_array_interface(array: DeviceArray) -> dict[str, Any]:
    """Return the `__cuda_array_interface__` of `array`, or raise AttributeError if it has none."""
    if array.context.backend_name != CUDA.name or array.dtype == DTYPES[BF16]:
        raise AttributeError(f"{array.summary} on {array.device} has no __cuda_array_interface__")
    base = array.base
    _share_memory(MemoryView(base), DEFAULT_STREAM)
    item_bytes = array.dtype.itemsize
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": array.dtype.str,
        "data": (
            base.address + array.layout.offset * item_bytes if array.size else 0,
            bool(base.allocation.buffer.read_only_reason),
        ),
        "strides": None if array is base else tuple(n * item_bytes for n in array.layout.strides),
        "stream": DEFAULT_STREAM,
    }


def _share_memory(view: MemoryView, stream: int) -> None:
    """Prepare `view` for a consumer that works in `stream`, and raise if it may be invalid."""
    reject_tracing("share a device array with another library")
    array = view.array
    context = array.context
    buffer = array.allocation.buffer
    with context.lock:
        if context.errors.may_have_errors:
            context.errors.raise_errors([buffer.id])
        context.errors.polls_for_traps = True
        array.allocation.is_exported = True
        context.device.export_buffer(buffer, view, array, stream)


def _get_foreign_context(foreign: ForeignArray) -> DeviceContext:
    ordinal = foreign.ordinal
    if ordinal is None and foreign.address:
        ordinal = CUDA.find_ordinal(foreign.address)
    return CUDA.get_context(None if ordinal is None else f"{CUDA.name}:{ordinal}")


def _parse_dtype_name(dtype_name: str, name: str) -> np.dtype[Any]:
    """Return the dtype `dtype_name` of the argument `name`, if device arrays support it."""
    if dtype_name not in DTYPES_BY_NAME:
        cause = f"{name} has the dtype {dtype_name}, which device arrays do not support"
        raise ExchangeError(cause, f"convert it to one of {', '.join(DTYPES_BY_NAME)}")
    return DTYPES_BY_NAME[dtype_name]
