"""The bytes of a kernel's scalar arguments, which are the same for every backend."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.array import DTYPES, DeviceArray, import_array, to_array
from vyre_spec import (
    BOOL,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    ArgumentError,
    Buffer,
)
from vyre_spec.arguments import parse_argument
from vyre_spec.types import FLOATS, get_stored_type

ROW_BYTES = 16
"""Each inline uniform of a launch is padded to a multiple of this."""
_STRUCT_CODES = {U8: "B", I8: "b", U16: "H", I16: "h", U32: "I", I32: "i", U64: "Q", I64: "q"} | {
    F16: "e",
    F32: "f",
    F64: "d",
}
_EXACT_IN_F64 = frozenset(
    {bool, *[DTYPES[type_].type for type_ in _STRUCT_CODES if type_ not in (U64, I64)]}
)
"""`struct` converts to a float through f64, which changes no value of these types but a NaN."""


class ScalarPacker:
    """Packs one value for each of `buffers` into a row of 16 bytes."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self._buffers = buffers
        types = [get_stored_type(buffer.element) for buffer in buffers]
        self._numpy_types = [DTYPES[type_].type for type_ in types]
        self._struct = None
        self._exact_types = _EXACT_IN_F64
        if F16 not in types and F32 not in types:
            self._exact_types |= {np.int64, np.uint64}
        if all(type_ in _STRUCT_CODES for type_ in types):
            rows = [f"{_STRUCT_CODES[t]}{ROW_BYTES - t.size_bytes}x" for t in types]
            self._struct = struct.Struct("<" + "".join(rows))

    def pack_scalars(self, values: Sequence[Any]) -> bytes:
        """Return the rows for `values`. `struct` is used where it rounds as NumPy does."""
        for value in values:
            value_type = type(value)
            if value_type is float or value_type is int:
                continue
            if value_type not in self._exact_types or value != value:
                break
        else:
            try:
                if self._struct:
                    return self._struct.pack(*values)
            except (struct.error, OverflowError):
                pass
        arrays = map(_convert_scalar, self._buffers, values)
        return b"".join([array.tobytes().ljust(ROW_BYTES, b"\0") for array in arrays])

    def unpack_scalars(self, rows: bytes) -> dict[str, NDArray[Any]]:
        """Return the value in each of `rows` as an array of one element, by buffer name."""
        return {
            buffer.name: np.frombuffer(rows, self._numpy_types[index], 1, index * ROW_BYTES)
            for index, buffer in enumerate(self._buffers)
        }


def _convert_scalar(buffer: Buffer, value: Any) -> NDArray[Any]:
    """Convert `value` to the type of `buffer` as NumPy does, but raise if it does not fit."""
    name = buffer.name
    number = value if isinstance(value, DeviceArray) else import_array(value, name)
    if isinstance(number, DeviceArray | np.ndarray) and number.size == 1:
        number = np.asarray(number).reshape(())[()]
    python_number = number.item() if isinstance(number, np.generic) else number
    if not isinstance(python_number, int | float):
        raise ArgumentError(f"argument {name} is {type(value).__name__}", "pass a number")
    type_ = get_stored_type(buffer.element)
    if isinstance(python_number, bool) and type_ is not BOOL:
        python_number = int(python_number)
    checked = to_array(parse_argument(name, type_, [python_number]))
    if type_ not in FLOATS:
        return checked
    with np.errstate(all="ignore"):
        # NumPy takes a Python int through f64, but bfloat16 takes none that exceeds 64 bits.
        return np.array(DTYPES[type_].type(float(number) if isinstance(number, int) else number))
