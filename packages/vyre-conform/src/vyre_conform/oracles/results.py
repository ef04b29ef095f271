"""Compares the result of an op with the result of its oracle."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from vyre_conform.outcome import describe_difference
from vyre_conform.reference.values import Values

_get_float_info: Any = ml_dtypes.finfo


@dataclass(frozen=True)
class Near:
    """Expected floats with a tolerance. The op's bits must then also equal the reference's."""

    true: Any
    dtype: Any
    within: Any = 0
    """The absolute tolerance of each element, which is added to that of `ulps`."""
    ulps: float = 0

    def resolve_expected(self, actual: Values) -> Values:
        """Return `actual` with each element outside the tolerance replaced by the true value."""
        with np.errstate(all="ignore"):
            true_values = np.asarray(self.true, np.float64)
            float_info = _get_float_info(self.dtype)
            rounded = true_values.astype(self.dtype)
            if (actual.dtype, actual.shape) != (rounded.dtype, rounded.shape):
                return rounded
            ulp = np.maximum(
                np.ldexp(float(float_info.eps), np.frexp(true_values)[1] - 1),
                float(float_info.smallest_subnormal),
            )
            is_close = abs(actual.astype(np.float64) - true_values) <= self.within + self.ulps * ulp
            return np.where(
                is_close | (actual == rounded) | (np.isnan(actual) & np.isnan(rounded)),
                actual,
                rounded,
            )


def flatten_result(result: Any) -> Iterator[Any]:
    """Yield the arrays of `result`, flattening tuples, and ragged batches into data and offsets."""
    if isinstance(result, list) and all(isinstance(item, bytes) for item in result):
        result = b"".join(result), np.array(list(map(len, result)), np.int64)
    if isinstance(result, bytes):  # a NumPy string would drop trailing zero bytes
        result = np.frombuffer(result, np.uint8)
    if hasattr(result, "offsets"):
        result = result.data, result.offsets
    if isinstance(result, tuple):
        for item in result:
            yield from flatten_result(item)
    else:
        yield result if isinstance(result, Near) else np.asarray(result)


def is_exact(expected: Any) -> bool:
    return not any(isinstance(part, Near) for part in flatten_result(expected))


def disagreement(got: Any, expected: Any) -> str | None:
    """Return a message if `got` and `expected` differ in dtype, shape or bits; otherwise None."""
    actual_parts = list(flatten_result(got))
    expected_parts = list(flatten_result(expected))
    if len(actual_parts) != len(expected_parts):
        return f"returned {len(actual_parts)} results, expected {len(expected_parts)}"
    names = (
        ["result"]
        if len(actual_parts) == 1
        else [f"result {index}" for index in range(len(actual_parts))]
    )
    expected_parts = [
        expected_part.resolve_expected(actual_part)
        if isinstance(expected_part, Near)
        else expected_part
        for actual_part, expected_part in zip(actual_parts, expected_parts, strict=True)
    ]
    return describe_difference(
        *(dict(zip(names, side, strict=True)) for side in (actual_parts, expected_parts))
    )
