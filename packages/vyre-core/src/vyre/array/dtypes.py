"""The NumPy dtype of each IR type, on the host."""

from typing import Any

import ml_dtypes
import numpy as np

from vyre.annotations import KernelType
from vyre.array.errors import DTypeError
from vyre_spec import BYTES, Type

DTYPES = {t: np.dtype(ml_dtypes.bfloat16 if t is Type.BF16 else t.dtype) for t in Type}
DTYPES_BY_NAME = {dtype.name: dtype for dtype in DTYPES.values()}
_SUPPORTED_DTYPES = {dtype: dtype for dtype in DTYPES.values()}


def parse_dtype(dtype: Any) -> np.dtype[Any]:
    """Return the native NumPy dtype for `dtype`, a scalar type of vyre or what `np.dtype` takes."""
    type_ = dtype.type if isinstance(dtype, KernelType) else BYTES if dtype is bytes else dtype
    if isinstance(type_, Type):
        if type_.lanes == 1:
            return DTYPES[type_]
        cause = f"dtype is the vector type {type_}"
    else:
        try:
            parsed = np.dtype(dtype)
            return _SUPPORTED_DTYPES[parsed if parsed.isnative else parsed.newbyteorder("=")]
        except (TypeError, ValueError):
            cause = f"{dtype!r:.60} is not a dtype"
        except KeyError:
            cause = f"device arrays do not support dtype {parsed}"
    raise DTypeError(cause, f"use one of {', '.join(map(str, _SUPPORTED_DTYPES))}")
