"""A value is a NumPy array with one row per invocation; a vector's row holds its lanes."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from vyre_spec.arguments import Argument
from vyre_spec.types import SCALARS, VECTOR_OF, Type, get_stored_type

Values = NDArray[Any]

DTYPES = {
    type_: np.dtype(ml_dtypes.bfloat16 if type_ is Type.BF16 else type_.dtype) for type_ in Type
}
_SCALAR_OF = {DTYPES[type_]: type_ for type_ in SCALARS}


def get_type(values: Values) -> Type:
    return VECTOR_OF[values.shape[1]] if values.ndim == 2 else _SCALAR_OF[values.dtype]


def to_bits(values: Values) -> Values:
    """Return a view of `values` as unsigned integers of the same width."""
    return values.view(f"u{values.itemsize}")


def from_bits(type_: Type, patterns: Any) -> Values:
    dtype = DTYPES[type_]
    return np.array(patterns, f"u{dtype.itemsize}", ndmin=1).view(dtype)


def select_rows(mask: Values, if_true: Values, if_false: Values) -> Values:
    return np.where(mask[:, None] if if_true.ndim == 2 else mask, if_true, if_false)


def to_array(argument: Argument) -> Values:
    """Return the contents of `argument`, which may share memory with the caller's input."""
    dtype = DTYPES[get_stored_type(argument.element)]
    if argument.data is None:
        return np.zeros(argument.shape, dtype)
    if isinstance(argument.data, bytes):
        return np.frombuffer(argument.data, dtype).reshape(argument.shape)
    return np.asarray(argument.data, dtype).reshape(argument.shape)
