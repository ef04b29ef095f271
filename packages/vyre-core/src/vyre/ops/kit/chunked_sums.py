"""Float sums that round once although their terms do not fit one binding.

`vyre.atomic_add` rounds at the end of each launch. So the launches for the chunks add fixed-point
digits as integers, and one last launch turns the digits back into floats.
"""

from typing import Any

import numpy as np

import vyre
from vyre import In, InOut, f32, i64, u32, u64
from vyre.ops.kit.mapping import Function
from vyre.plans import Array, Size, let, pieces, zeros
from vyre_spec.plans import CHUNK_ALIGNMENT, BindingLimit
from vyre_spec.types import FORMATS

_DIGIT_BITS = 24
"""A digit is exact in f32, and the sum of 2^32 digits fits an i64."""
_DIGIT_MASK = (1 << _DIGIT_BITS) - 1
_REPEAT_COUNT = 4
"""A sum beyond this multiple of the largest float overflows, whatever the initial value."""
_F32_RANGE, _F64_RANGE = (
    (np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max) for dtype in (np.float32, np.float64)
)


def count_extra_chunks(terms: Array, *others: Array) -> Size:
    """Return 0 if `terms` and `others`, of its length, each fit one binding, and else more."""
    stride = max(array.element.stride for array in (terms, *others))
    return let(terms.length - BindingLimit() // (stride * CHUNK_ALIGNMENT) * CHUNK_ALIGNMENT)


def get_digit_count(element: Any) -> int:
    """Return the number of digits that hold any sum of 2^32 floats of the type `element`."""
    float_format = FORMATS[element]
    return (2 * float_format.bias + float_format.fraction_bits + 32) // _DIGIT_BITS + 1


def add_across_chunks(get_cell: Function, cells: Array, keys: Array, terms: Array) -> None:
    """Add each of `terms` to the one of `cells` at `get_cell(position, key, len(cells))`.

    `keys` has a key for each term.
    """
    digit_count = get_digit_count(cells.element)
    bytes_per_cell = 16 * digit_count  # which covers the scratch memory of the atomics too
    for window in pieces(cells.length, [], width=bytes_per_cell, at_least_one=True):
        digits = zeros(i64, window.count * digit_count)
        for chunk in pieces(terms.length, [keys, terms]):
            arrays = chunk.of(keys), chunk.of(terms), window.of(cells), digits
            _add_digits[chunk.count](
                get_cell, digit_count, *arrays, chunk.start, window.start, cells.length
            )
        _add_digits_as_floats[window.count](digit_count, digits, window.of(cells))


@vyre.kernel(bounds="zero")
def _add_digits(
    get_cell: Function,
    digit_count: vyre.Const[int],
    keys: In,
    terms: In,
    cells: InOut,
    digits: InOut[i64],
    start: u32,
    base: u32,
    cell_count: u32,
) -> None:
    """Add each of `terms` to the `digit_count` `digits` of its cell.

    `keys` and `terms` are chunks from `start`, and `cells` one from `base` of `cell_count` in all.
    `get_cell` is as in `add_across_chunks`. Terms that need no rounding go directly to `cells`.
    """
    i = u32(vyre.invocation_id())
    cell = get_cell(start + i, keys[i], cell_count) - base
    if cell >= len(cells):
        return
    term = terms[i]
    has_digits = vyre.is_finite(term) and term != 0
    vyre.atomic_add(cells, cell, 0 if has_digits else term)  # +0 gives a zero sum its sign
    if not has_digits:
        return
    is_f32 = terms.dtype == f32
    fraction_bits = 23 if is_f32 else 52
    magnitude = u64(vyre.bitcast(abs(term), u32 if is_f32 else u64))
    position = max(u32(magnitude >> fraction_bits), 1) - 1
    significand = magnitude - (u64(position) << fraction_bits)
    shift = position % _DIGIT_BITS
    first_index = cell * digit_count + position // _DIGIT_BITS
    digit = i64((significand << shift) & _DIGIT_MASK)
    significand >>= _DIGIT_BITS - shift
    for k in range(2 if is_f32 else 4):
        vyre.atomic_add(digits, first_index + k, -digit if term < 0 else digit)
        digit = i64(significand & _DIGIT_MASK)
        significand >>= _DIGIT_BITS


@vyre.kernel(bounds="zero")
def _add_digits_as_floats(digit_count: vyre.Const[int], digits: In[i64], cells: InOut) -> None:
    """Add to each of `cells` its `digit_count` `digits`, as floats that all have one sign.

    Each digit but the lowest is added as equal fractions, which stay finite.
    """
    cell = vyre.invocation_id()
    weight, largest = _F32_RANGE if cells.dtype == f32 else _F64_RANGE
    carry = i64(0)
    for k in range(digit_count):
        carry = (carry + digits[cell * digit_count + k]) >> _DIGIT_BITS
    sign = i64(-1) if carry < 0 else i64(1)
    carry = i64(0)
    for k in range(digit_count):
        carry += sign * digits[cell * digit_count + k]
        digit = carry & _DIGIT_MASK
        carry >>= _DIGIT_BITS
        if digit != 0:
            term = cells.dtype(sign) * min(cells.dtype(digit) * weight, largest)
            for _ in range(_REPEAT_COUNT if k else 1):
                vyre.atomic_add(cells, cell, term)
        weight *= cells.dtype((1 << _DIGIT_BITS) // (1 if k else _REPEAT_COUNT))
