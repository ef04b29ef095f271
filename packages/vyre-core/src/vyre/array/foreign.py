"""Describes the CUDA arrays of other libraries, none of which is imported here.

Any array with DLPack or `__cuda_array_interface__` works. PyTorch's and CuPy's are also read
directly, because those protocols take longer than a launch, and DLPack names no producer's stream.
"""

import sys
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vyre.array import dlpack
from vyre_spec.arguments import Shape

DEFAULT_STREAM = 1
"""CUDA's legacy default stream, in which vyre works. PyTorch and CuPy call it 0."""
UNKNOWN_STREAM = -1

_CUDA_DEVICE_TYPES = dlpack.DeviceType.CUDA, dlpack.DeviceType.CUDA_MANAGED


class ForeignArray(NamedTuple):
    ordinal: int | None
    """That of its GPU, or None if only the driver can tell."""
    address: int
    dtype_name: str
    shape: Shape
    byte_strides: tuple[int, ...] | None
    """None means row-major."""
    owner: object
    """It keeps the memory and the stream valid."""
    stream: int
    """The stream in which its library works on it."""
    read_only_reason: str


class Producer(NamedTuple):
    """Direct access to the arrays of one library."""

    describe: Callable[[Any], ForeignArray]
    get_signature: Callable[[Any], Hashable]
    """It is equal for arrays whose descriptions differ only in address, owner and stream."""
    get_address: Callable[[Any], int]
    get_stream: Callable[[int], int]
    """It takes the ordinal of a GPU, and returns the library's current stream there."""


def describe_cuda_array(value: Any) -> ForeignArray | None:
    """Return the description of `value` if it is another library's array on an NVIDIA GPU."""
    producer = find_producer(type(value))
    if producer and getattr(value, "is_cuda", True):
        return producer.describe(value)
    if not hasattr(value, "__dlpack_device__"):
        interface = getattr(value, "__cuda_array_interface__", None)
        return interface and _read_cuda_array_interface(value, interface)
    if producer or value.__dlpack_device__()[0] not in _CUDA_DEVICE_TYPES:
        return None
    return _read_dlpack(value)


def find_read_only_reason(value: Any) -> str:
    """Return why vyre must not write `value` even if its memory allows that, or an empty string."""
    if getattr(value, "requires_grad", False):
        return "it requires gradients, and autograd would not see the write"
    is_jax_array = isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))
    return "JAX arrays are immutable" if is_jax_array else ""


def _create_producer(type_: type) -> Producer | None:
    """Return the direct access to arrays of `type_`, if there is any."""
    torch = sys.modules.get("torch")
    if torch and issubclass(type_, torch.Tensor) and not torch.version.hip:
        return Producer(_describe_tensor, _get_tensor_signature, type_.data_ptr, _get_torch_stream)  # type: ignore[attr-defined]
    cupy = sys.modules.get("cupy")
    if cupy and issubclass(type_, cupy.ndarray) and not cupy.cuda.runtime.is_hip:
        return Producer(
            _describe_cupy_array, _get_cupy_signature, _get_cupy_address, _get_cupy_stream
        )
    return None


find_producer: Callable[[type], Producer | None] = lru_cache(_create_producer)


def _read_dlpack(value: Any) -> ForeignArray:
    """Describe `value` through DLPack. Its producer makes vyre's stream wait for its own."""
    try:
        capsule = value.__dlpack__(stream=DEFAULT_STREAM, max_version=dlpack.VERSION)
    except TypeError:  # it predates version 1
        capsule = value.__dlpack__(stream=DEFAULT_STREAM)
    *layout, is_read_only = dlpack.read_capsule(capsule)
    reason = find_read_only_reason(value)
    if is_read_only is None and not reason:
        interface = getattr(value, "__cuda_array_interface__", None)
        is_read_only = interface["data"][1] if interface else True
    reason = reason or ("its library exports it as read-only" if is_read_only else "")
    stream = DEFAULT_STREAM if reason else UNKNOWN_STREAM
    return ForeignArray(int(value.__dlpack_device__()[1]), *layout, capsule, stream, reason)  # type: ignore[arg-type, call-arg]


def _read_cuda_array_interface(value: Any, interface: dict[str, Any]) -> ForeignArray:
    if interface.get("mask") is not None:
        raise BufferError("it has a mask, which would be lost")
    address, is_read_only = interface["data"]
    dtype = np.dtype(interface["typestr"])
    return ForeignArray(
        None,
        address or 0,
        dtype.name if dtype.isnative else dtype.str,
        tuple(interface["shape"]),
        interface.get("strides"),
        value,
        interface.get("stream") or UNKNOWN_STREAM,
        "its library exports it as read-only" if is_read_only else "",
    )


def _describe_tensor(tensor: Any) -> ForeignArray:
    if tensor.is_neg():
        raise BufferError("its negation is pending, until resolve_neg() is called")
    ordinal = tensor.get_device()
    item_bytes = tensor.element_size()
    return ForeignArray(
        ordinal,
        tensor.data_ptr(),
        str(tensor.dtype).removeprefix("torch."),
        tuple(tensor.shape),
        None if tensor.is_contiguous() else tuple(n * item_bytes for n in tensor.stride()),
        tensor,
        _get_torch_stream(ordinal),
        find_read_only_reason(tensor),
    )


def _get_tensor_signature(tensor: Any) -> Hashable:
    return (
        tensor.dtype,
        tensor.shape,
        tensor.device,
        tensor.is_contiguous(),
        tensor.is_neg(),
        tensor.requires_grad,
    )


def _get_torch_stream(ordinal: int) -> int:
    # `cuda.current_stream` takes as long as a launch. PyTorch's generated code calls this too.
    stream: int = sys.modules["torch"]._C._cuda_getCurrentRawStream(ordinal)
    return stream


def _describe_cupy_array(array: Any) -> ForeignArray:
    ordinal = array.device.id
    stream = sys.modules["cupy"].cuda.get_current_stream(ordinal)
    dtype_name = array.dtype.name if array.dtype.isnative else array.dtype.str
    strides = None if array.flags.c_contiguous else array.strides
    return ForeignArray(
        ordinal, array.data.ptr, dtype_name, array.shape, strides, (array, stream), stream.ptr, ""
    )


def _get_cupy_signature(array: Any) -> Hashable:
    return array.dtype, array.shape, array.strides, array.data.device_id


def _get_cupy_address(array: Any) -> int:
    address: int = array.data.ptr
    return address


def _get_cupy_stream(ordinal: int) -> int:
    stream: int = sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr
    return stream
