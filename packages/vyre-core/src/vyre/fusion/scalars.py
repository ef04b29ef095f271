"""Converts the numbers among the operands of array functions to the bytes of a dtype."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from vyre.array.errors import ScalarOverflowError
from vyre.fusion.graph import DType, Parameter, Scalar
from vyre.runtime.scalars import ROW_BYTES

_FLOAT_PACKERS = {np.dtype(code): struct.Struct(f"<{code}").pack for code in "fd"}


def create_scalar(value: Any, dtype: DType) -> Scalar:
    """Return the number or `Parameter` `value` as an operand of `dtype`."""
    return Scalar(dtype, value if type(value) is Parameter else _encode_number(value, dtype))


def pack_scalars(scalars: Sequence[Scalar], numbers: Sequence[Any]) -> bytes:
    """Return `scalars` as inline uniforms. `numbers` has the value of each `Parameter`."""
    packed = b""
    for dtype, value in scalars:
        data = value if isinstance(value, bytes) else _encode_number(numbers[value.position], dtype)
        packed += data.ljust(ROW_BYTES, b"\0")
    return packed


def _encode_number(value: Any, dtype: DType) -> bytes:
    """Return the bytes of `value` in `dtype`, as NumPy converts it."""
    if type(value) is float and value == value and (pack := _FLOAT_PACKERS.get(dtype)):
        try:
            return pack(value)
        except OverflowError:
            pass
    with suppress(OverflowError, ValueError), np.errstate(all="ignore"):
        is_rounded = isinstance(value, int) and dtype.kind not in "biu"
        return np.array(float(value) if is_rounded else value, dtype).tobytes()
    raise ScalarOverflowError(f"{value!r:.40} does not fit {dtype}", "use a wider dtype")
