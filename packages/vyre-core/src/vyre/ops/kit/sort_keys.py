"""The unsigned keys by which a radix sort orders elements, and their digits."""

from typing import Any

import vyre
from vyre import f32, u32, u64
from vyre_spec import BOOL, F64, I8, I16, Type
from vyre_spec.types import FLOATS, SIGNED

RADIX = 256


def count_digit_passes(element: Type) -> int:
    """Return the number of digits in the key of an `element`."""
    if element in FLOATS:
        return 8 if element is F64 else 4
    return 1 if element is BOOL else element.stride


@vyre.function
def to_sort_key(x: Any) -> Any:
    """Return an unsigned key that orders `x` as NumPy does: zeros equal, NaNs equal and last."""
    unsigned = u64 if x.dtype.type.bits == 64 else u32
    sign_bit = unsigned(1 << (unsigned.type.bits - 1))  # type: ignore[attr-defined]
    if x.dtype.type in (I8, I16):  # the key has no more digits than `x`
        return u32(x) + (1 << (x.dtype.type.bits - 1))
    if x.dtype.type not in FLOATS:
        return unsigned(x) ^ sign_bit if x.dtype.type in SIGNED else unsigned(x)
    bits = vyre.bitcast(x if x.dtype.type is F64 else f32(x), unsigned)
    return vyre.select(
        vyre.is_nan(x), ~unsigned(0), vyre.select(bits >= sign_bit, -bits, bits + sign_bit)
    )


@vyre.function
def extract_digit(key: Any, shift: u32) -> u32:
    """Return the digit at bit `shift` of the sort key of `key`."""
    sort_key = to_sort_key(key)
    return u32(sort_key >> (shift % sort_key.dtype.type.bits)) & (RADIX - 1)
