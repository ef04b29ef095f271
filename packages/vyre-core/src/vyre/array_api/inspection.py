"""The inspection API: what this namespace supports."""

from typing import Any

from vyre.api import list_devices
from vyre.array_api.arguments import MAX_DIMENSIONS, resolve_context
from vyre.array_api.dtypes import BOOL, KINDS, bfloat16, float16, float64, int64, isdtype
from vyre.fusion.graph import DType

API_VERSIONS = "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"


class Info:
    """Every device has the same dtypes, so `device` changes no answer."""

    def capabilities(self) -> dict[str, bool | int]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> str:
        return resolve_context(None).device.name

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        return {"real floating": float64, "integral": int64, "indexing": int64}

    def devices(self) -> tuple[str, ...]:
        return tuple(list_devices())

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        """Return the dtypes of `kind` that the standard names, which omits the 16-bit floats."""
        return {
            dtype.name: dtype
            for dtype in (BOOL, *KINDS["numeric"])
            if dtype not in (float16, bfloat16) and (kind is None or isdtype(dtype, kind))
        }
