"""Arithmetic. Integers wrap unless the op saturates, and integer division by zero gives 0."""

from typing import Any

import vyre
from vyre import u32
from vyre.ops.kit.family import Family
from vyre.ops.kit.scalars import T
from vyre_spec import laws
from vyre_spec.types import FLOATS, INTEGERS, NUMBERS, SIGNED

family = Family("primitive.math")

add = family.register_operator("add")
sub = family.register_operator("sub")
mul = family.register_operator("mul")
div = family.register_operator("div")
mod = family.register_operator("mod")
abs = family.register_operator("abs")
abs_diff = family.register_operator("abs_diff")
negate = family.register_operator("negate")
sign = family.register_operator("sign")
min = family.register_operator("min")
max = family.register_operator("max")


@vyre.function
def _get_saturation_bound(a: Any, is_negative: bool) -> Any:
    """Return the minimum of the type of `a` if `is_negative`, and otherwise its maximum."""
    maximum = a.dtype((1 << (a.dtype.type.bits - (a.dtype.type in SIGNED))) - 1)
    return vyre.select(is_negative, ~maximum, maximum)


@family.scalar(INTEGERS, laws.commutative)
def add_sat(a: T, b: T) -> T:
    """Return `a + b`, saturated to the range of the type."""
    return vyre.select((a + b < a) != (b < 0), _get_saturation_bound(a, b < 0), a + b)


@family.scalar(INTEGERS, laws.self_inverse)
def sub_sat(a: T, b: T) -> T:
    """Return `a - b`, saturated to the range of the type."""
    return vyre.select((a - b > a) != (b < 0), _get_saturation_bound(a, b > 0), a - b)


@family.scalar(INTEGERS, laws.commutative)
def mul_sat(a: T, b: T) -> T:
    """Return `a * b`, saturated to the range of the type."""
    fits = vyre.mul_hi(a, b) == -a.dtype(a * b < 0)
    return vyre.select(fits, a * b, _get_saturation_bound(a, (a < 0) != (b < 0)))


@family.scalar(NUMBERS)
def clamp(a: T, low: T, high: T) -> T:
    """Return `min(max(a, low), high)`."""
    return min(max(a, low), high)


@family.scalar(NUMBERS, laws.commutative)
def midpoint(a: T, b: T) -> T:
    """Return `(a + b) / 2` without intermediate overflow. Integers round down."""
    if a.dtype.type in FLOATS:
        return vyre.select(vyre.is_finite(a + b), (a + b) * 0.5, a * 0.5 + b * 0.5)
    return (a & b) + ((a ^ b) >> 1)


@family.scalar(INTEGERS)
def div_floor(a: T, b: T) -> T:
    """Return `a / b`, rounded toward negative infinity."""
    return a // b


@family.scalar(INTEGERS)
def div_ceil(a: T, b: T) -> T:
    """Return `a / b`, rounded toward positive infinity."""
    return a // b + a.dtype(a % b != 0)


@family.scalar(INTEGERS, laws.commutative)
def gcd(a: T, b: T) -> T:
    """Return the greatest common divisor of `abs(a)` and `abs(b)`, or 0 if both are zero."""
    x = abs_diff(a, 0)
    y = abs_diff(b, 0)
    common_shift = u32(vyre.ctz(x | y))
    # Stein's algorithm: each iteration removes at least one bit from the larger value.
    for _ in range(2 * a.dtype.type.bits):
        if (x == 0) | (y == 0):
            break
        odd_x = x >> u32(vyre.ctz(x))
        odd_y = y >> u32(vyre.ctz(y))
        x = min(odd_x, odd_y)
        y = abs_diff(odd_x, odd_y)
        if y == 0:
            x = x << common_shift
    return a.dtype(x | y)


@family.scalar(INTEGERS)
def lcm(a: T, b: T) -> T:
    """Return the least common multiple of `abs(a)` and `abs(b)`, wrapping on overflow."""
    x = abs_diff(a, 0)
    y = abs_diff(b, 0)
    return a.dtype(x // gcd(x, y) * y)
