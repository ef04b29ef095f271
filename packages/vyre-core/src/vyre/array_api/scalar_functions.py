"""The elementwise functions that are more than one expression of the kernel language."""

import math
from typing import Any

import numpy as np

import vyre
from vyre import f32
from vyre_spec.types import FLOATS, SIGNED


@vyre.function
def floor_divide(x: Any, y: Any) -> Any:
    """Return `x // y`. If a float operand is infinite, the standard asks for the true quotient."""
    if x.dtype.type not in FLOATS:
        return x // y
    return vyre.select(vyre.is_inf(x) | vyre.is_inf(y), x / y, x // y)


@vyre.function
def log_add_exp(x: Any, y: Any) -> Any:
    if x.dtype.type.bits < 32:
        x, y = f32(x), f32(y)
    correction = vyre.select(x == y, math.log(2), vyre.log1p(vyre.exp(-abs(x - y))))
    return np.maximum(x, y) + correction


@vyre.function
def power(base: Any, exponent: Any) -> Any:
    """Return `base ** exponent`. For integers it wraps, and a fraction is truncated."""
    if base.dtype.type in FLOATS:
        return vyre.pow(base, exponent)
    result = base.dtype(1)
    factor = base
    remaining = exponent
    for _ in range(base.dtype.type.bits):
        result = vyre.select(remaining & 1, result * factor, result)
        factor *= factor
        remaining >>= 1
        if remaining == 0:
            break
    if base.dtype.type in SIGNED:
        return vyre.select((exponent < 0) & (abs(base) != 1), 0, result)
    return result


@vyre.function
def square_root_power(x: Any) -> Any:
    """Return the square root of `x`, with the special cases of `pow(x, 0.5)`."""
    return vyre.select(x == -math.inf, math.inf, abs(vyre.sqrt(x)))


@vyre.function
def wrap_index(index: Any, length: vyre.u32) -> vyre.u32:
    """Return `index`, which counts from `length` if it is negative."""
    return vyre.u32(index) + vyre.select(index < 0, length, 0)
