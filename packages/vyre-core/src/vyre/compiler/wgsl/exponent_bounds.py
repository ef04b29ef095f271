"""An abstract domain that proves the results of f32 operations not to be subnormal."""

from collections.abc import Sequence
from typing import NamedTuple

from vyre_spec import F32
from vyre_spec.types import FORMATS

_FORMAT = FORMATS[F32]
_PRECISION = _FORMAT.fraction_bits + 1
MIN_NORMAL_EXPONENT = 1 - _FORMAT.bias


class ExponentBounds(NamedTuple):
    """A finite float is zero or at least `2**min_exponent`, and a multiple of `2**ulp_exponent`."""

    min_exponent: int
    ulp_exponent: int
    is_nonzero: bool = False


def get_constant_bounds(bits: int) -> ExponentBounds | None:
    """Return the bounds of the f32 with `bits`, or None if it is subnormal."""
    magnitude = bits % _FORMAT.sign
    if 0 < magnitude < _FORMAT.smallest_normal:
        return None
    exponent = (magnitude >> _FORMAT.fraction_bits or _FORMAT.bias) - _FORMAT.bias
    significand = bits | _FORMAT.smallest_normal
    trailing_zeros = (significand & -significand).bit_length() - 1
    ulp_exponent = exponent - _FORMAT.fraction_bits + trailing_zeros
    return ExponentBounds(exponent, ulp_exponent, is_nonzero=magnitude != 0)


def join_bounds(alternatives: Sequence[ExponentBounds]) -> ExponentBounds:
    """Return bounds that hold for a float that has any one of `alternatives`."""
    return ExponentBounds(
        min(bounds.min_exponent for bounds in alternatives),
        min(bounds.ulp_exponent for bounds in alternatives),
    )


def compute_result_bounds(op: str, operands: Sequence[ExponentBounds]) -> ExponentBounds | None:
    """Return the bounds of `op` on `operands`, or None if its unrounded result may be subnormal.

    `op` is add, sub, mul or fma.
    """
    if op == "mul":
        bounds = _multiply_bounds(*operands)
    elif op == "fma":
        x, y, addend = operands
        bounds = _add_bounds(_multiply_bounds(x, y), addend, 2 * _PRECISION)
    else:
        x, y = operands
        bounds = max(_add_bounds(x, y, _PRECISION), _add_bounds(y, x, _PRECISION))
    if bounds.min_exponent < MIN_NORMAL_EXPONENT:
        return None
    ulp_exponent = max(bounds.ulp_exponent, bounds.min_exponent - _FORMAT.fraction_bits)
    return ExponentBounds(bounds.min_exponent, ulp_exponent)


def _multiply_bounds(x: ExponentBounds, y: ExponentBounds) -> ExponentBounds:
    """Return the bounds of the unrounded product of `x` and `y`."""
    return ExponentBounds(x.min_exponent + y.min_exponent, x.ulp_exponent + y.ulp_exponent)


def _add_bounds(term: ExponentBounds, addend: ExponentBounds, term_bits: int) -> ExponentBounds:
    """Return the bounds of the rounded sum of the f32 `addend` and a `term` of `term_bits` bits.

    Let `addend` be at least 2^e. A `term` below 2^(e - 1) leaves a sum above that, and any other is
    a multiple of 2^(e - `term_bits`). Either way, so is the rounded sum, however small `term` is.
    """
    ulp_exponent = addend.min_exponent - term_bits
    bounds = ExponentBounds(ulp_exponent, ulp_exponent)
    if not addend.is_nonzero:
        bounds = join_bounds([bounds, term])
    common_ulp_exponent = min(term.ulp_exponent, addend.ulp_exponent)
    return ExponentBounds(
        max(bounds.min_exponent, common_ulp_exponent), max(bounds.ulp_exponent, common_ulp_exponent)
    )
