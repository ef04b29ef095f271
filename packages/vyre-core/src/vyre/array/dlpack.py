"""Reads and writes DLPack capsules, versioned or not.

No deleter is written in Python, where one could run during an exception or at shutdown. A capsule
that vyre reads stays unconsumed, so that its own destructor releases the memory. One that vyre
writes is made by NumPy, and then edited.
"""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.array.dtypes import DTYPES
from vyre_spec import BF16
from vyre_spec.arguments import Shape

VERSION = 1, 0

_READ_ONLY_FLAG = 1
_COPIED_FLAG = 2
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BFLOAT_CODE = 4
_BOOL_CODE = 6

_get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceType(IntEnum):
    CPU = 1
    CUDA = 2
    CUDA_MANAGED = 13


class _Tensor(ctypes.Structure):
    """`DLTensor`, which is also the start of `DLManagedTensor`."""

    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("type_code", c_uint8),
        ("bit_count", c_uint8),
        ("lane_count", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    """`DLManagedTensorVersioned`."""

    _fields_ = (
        ("major_version", c_uint32),
        ("minor_version", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


class CapsuleContents(NamedTuple):
    address: int
    dtype_name: str
    shape: Shape
    byte_strides: tuple[int, ...] | None
    """None means row-major."""
    is_read_only: bool | None
    """None if the capsule is too old to say."""


def read_capsule(capsule: object) -> CapsuleContents:
    """Return what `capsule` describes, which is valid while the caller keeps `capsule`."""
    tensor, versioned = _open_capsule(capsule)
    type_name = _TYPE_NAMES.get(tensor.type_code, f"DLPack type {tensor.type_code} of width ")
    dtype_name = "bool" if tensor.type_code == _BOOL_CODE else f"{type_name}{tensor.bit_count}"
    strides = tensor.strides[: tensor.rank] if tensor.strides else None
    return CapsuleContents(
        tensor.data + tensor.byte_offset,
        dtype_name if tensor.lane_count == 1 else f"{dtype_name}x{tensor.lane_count}",
        tuple(tensor.shape[: tensor.rank]) if tensor.rank else (),
        tuple(stride * tensor.bit_count // 8 for stride in strides) if strides else None,
        bool(versioned.flags & _READ_ONLY_FLAG) if versioned else None,
    )


def create_capsule(
    view: NDArray[Any],
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    *,
    is_copy: bool,
) -> Any:
    """Return a capsule for the memory of `view`, which is on `device` and is never read here.

    It is versioned if `max_version` allows, and then says whether it `is_copy`.
    """
    is_bfloat = view.dtype == DTYPES[BF16]  # which NumPy does not export
    capsule = (view.view(np.uint16) if is_bfloat else view).__dlpack__(max_version=max_version)
    tensor, versioned = _open_capsule(capsule)
    tensor.device_type, tensor.device_id = device
    if is_bfloat:
        tensor.type_code = _BFLOAT_CODE
    if versioned and is_copy:
        versioned.flags |= _COPIED_FLAG
    return capsule


def _open_capsule(capsule: object) -> tuple[_Tensor, _VersionedTensor | None]:
    """Return the tensor in `capsule`, and the record around it if that is versioned."""
    name = _get_capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_get_capsule_pointer(capsule, name)), None
    versioned = _VersionedTensor.from_address(_get_capsule_pointer(capsule, b"dltensor_versioned"))
    if versioned.major_version != VERSION[0]:
        raise BufferError(f"its DLPack version is {versioned.major_version}, not {VERSION[0]}")
    return versioned.tensor, versioned
