"""The operators on integers, vectors and bools, generic in width. NumPy's integers wrap."""

from collections.abc import Callable

import numpy as np

from vyre_conform.reference.values import Values, to_bits


def _get_bit_width(a: Values) -> int:
    return 8 * a.itemsize


def _mod(a: Values, b: Values) -> Values:
    return np.fmod(a, np.where(b == 0, b + 1, b))


def _div(a: Values, b: Values) -> Values:
    """Return `a / b` truncated toward zero, or 0 where `b` is 0.

    Subtracting the remainder makes the division exact, so floor division truncates.
    """
    return np.where(b == 0, b, (a - _mod(a, b)) // b)


def _mul_hi(a: Values, b: Values) -> Values:
    product: Values = a.astype(object) * b.astype(object)
    return (product >> _get_bit_width(a)).astype(a.dtype)


def _wrap_shift_count(a: Values, count: Values) -> Values:
    """Return the shift `count` modulo the bit width of `a`, shaped to broadcast against `a`."""
    wrapped = (count % _get_bit_width(a)).astype(a.dtype)
    return wrapped[:, None] if a.ndim == 2 else wrapped


def _popcount(a: Values) -> Values:
    counts: Values = np.bitwise_count(to_bits(a))
    return counts.astype(a.dtype)


def _reverse_bits(a: Values) -> Values:
    bits = np.unpackbits(a.byteswap().ravel().view(np.uint8), bitorder="big")
    return np.packbits(bits, bitorder="little").view(a.dtype).reshape(a.shape)


def _ctz(a: Values) -> Values:
    return _popcount(~a & (a - 1))


def _eq(a: Values, b: Values) -> Values:
    return np.all(a == b, axis=1) if a.ndim == 2 else np.equal(a, b)


OPERATIONS: dict[str, Callable[..., Values]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _div,
    "mod": _mod,
    "mul_hi": _mul_hi,
    "abs_diff": lambda a, b: to_bits(np.maximum(a, b) - np.minimum(a, b)),
    "min": np.minimum,
    "max": np.maximum,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "shl": lambda a, count: a << _wrap_shift_count(a, count),
    "shr": lambda a, count: a >> _wrap_shift_count(a, count),
    "eq": _eq,
    "ne": lambda a, b: ~_eq(a, b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "negate": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "bit_not": np.invert,
    "logical_not": np.logical_not,
    "popcount": _popcount,
    "clz": lambda a: _ctz(_reverse_bits(a)),
    "ctz": _ctz,
    "reverse_bits": _reverse_bits,
}
