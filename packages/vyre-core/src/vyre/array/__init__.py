"""`DeviceArray`, and the conversions between it and other values."""

from vyre.array.conversions import (
    bind_inputs,
    convert_to_ndarray,
    import_array,
    import_gpu_array,
    import_gpu_arrays,
    to_array,
)
from vyre.array.device_array import DeviceArray
from vyre.array.dtypes import DTYPES

__all__ = [
    "DTYPES",
    "DeviceArray",
    "bind_inputs",
    "convert_to_ndarray",
    "import_array",
    "import_gpu_array",
    "import_gpu_arrays",
    "to_array",
]
