"""Conversions between types."""

import numpy as np

from vyre_conform.reference.floats import round_to_type, to_f64
from vyre_conform.reference.values import DTYPES, Values, get_type, to_bits
from vyre_spec.types import BOOL, F64, FLOATS, VECTORS, Type, get_integer_range


def bitcast(values: Values, target: Type) -> Values:
    flat = np.ascontiguousarray(values).ravel().view(DTYPES[target])
    return flat.reshape(-1, target.lanes) if target in VECTORS else flat


def cast(values: Values, target: Type) -> Values:
    source = get_type(values)
    if source in VECTORS:
        if target is BOOL:
            return np.asarray(values.any(axis=1))
        return bitcast(values[:, : target.size_bytes // 4], target)
    if target in VECTORS:
        if source.bits == 64:
            return bitcast(values, target)
        return np.repeat(to_bits(values)[:, None], target.lanes, axis=1)
    if target is BOOL:
        return np.not_equal(to_f64(values), 0)
    if target in FLOATS:
        rounds_twice = source not in FLOATS and source.bits == 64 and target is not F64
        return round_to_type(
            _to_f64_round_to_odd(values) if rounds_twice else to_f64(values), target
        )
    if source in FLOATS:
        return _saturate(np.trunc(to_f64(values)), target)
    return values.astype(DTYPES[target])


def _to_f64_round_to_odd(values: Values) -> Values:
    """Convert the 64-bit integers `values` to f64, collecting dropped bits in a sticky bit."""
    magnitude = to_bits(np.abs(values))
    sticky = ((magnitude >> 11) | ((magnitude & 0x7FF) != 0)) << 11
    return np.copysign(to_f64(np.where(magnitude >> 53, sticky, magnitude)), to_f64(values))


def _saturate(truncated: Values, target: Type) -> Values:
    """Convert the integral floats `truncated` to `target`, clamping to its range. NaN becomes 0."""
    limits = get_integer_range(target)
    dtype = DTYPES[target]
    clamped = np.where(
        np.isnan(truncated) | (truncated >= limits.stop), 0, np.maximum(truncated, limits.start)
    )
    return np.where(truncated >= limits.stop, dtype.type(limits.stop - 1), clamped.astype(dtype))
