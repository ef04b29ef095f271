"""Copies a strided array in device memory into a contiguous one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre.array import DTYPES, DeviceArray
from vyre.array.layout import Layout
from vyre.array.memory import Allocation
from vyre.runtime.builtin_kernels import build_strided_copy_program
from vyre.runtime.context import DeviceContext
from vyre_spec import BYTES, F16, U32, U64, LimitError
from vyre_spec.arguments import Shape
from vyre_spec.limits import U32_MAX

_TYPES_BY_SIZE = {1: BYTES, 2: F16, 4: U32, 8: U64}


def is_row_major(shape: Shape, byte_strides: Sequence[int] | None, item_bytes: int) -> bool:
    """Return whether `shape` and `byte_strides` are contiguous for elements of `item_bytes`."""
    return (
        not byte_strides
        or 0 in shape
        or all(
            length == 1 or stride == item_bytes * math.prod(shape[axis + 1 :])
            for axis, (length, stride) in enumerate(zip(shape, byte_strides, strict=True))
        )
    )


def get_extent(shape: Shape, byte_strides: Sequence[int], item_bytes: int) -> tuple[int, int]:
    """Return the lowest byte offset of an array of `shape`, and the bytes from there to its end.

    Its elements have `item_bytes`. Without `byte_strides`, it is contiguous.
    """
    if not byte_strides:
        return 0, math.prod(shape) * item_bytes
    start, stop = Layout(shape, tuple(byte_strides), 0).get_extent()
    return start, stop - 1 - start + item_bytes


def gather_strided(
    context: DeviceContext,
    source: Allocation,
    first_byte: int,
    dtype: np.dtype[Any],
    shape: Shape,
    byte_strides: Sequence[int],
) -> DeviceArray:
    """Return a contiguous copy of the array of `dtype`, `shape` and `byte_strides` in `source`.

    Its first element is at `first_byte`. The caller holds the lock of `context`.
    """
    item_bytes = dtype.itemsize
    element_count = math.prod(shape)
    source_length = source.size // item_bytes
    if max(element_count, source_length) > U32_MAX:
        cause = f"a strided array of shape {shape} spans more elements than a u32 can index"
        raise LimitError(cause, "pass a contiguous array, or split it")
    element = _TYPES_BY_SIZE[item_bytes]
    strides = [stride // item_bytes & U32_MAX for stride in byte_strides]
    layout = np.array([first_byte // item_bytes, *shape, *strides], np.uint32)
    result = context.create_empty(dtype, shape, "contiguous copy")
    arrays = [
        DeviceArray(context, result.allocation, DTYPES[element], (element_count,)),
        DeviceArray(context, source, DTYPES[element], (source_length,)),
        context.upload(layout, "strides"),
    ]
    context.launch_builtin(build_strided_copy_program(element, len(shape)), arrays)
    context.device.flush_if_needed()
    return result
