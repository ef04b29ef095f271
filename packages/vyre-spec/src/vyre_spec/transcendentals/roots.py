"""`cbrt` and `hypot`."""

import math

from vyre_spec.builder import Value
from vyre_spec.transcendentals.coefficients import CBRT
from vyre_spec.transcendentals.double_word import evaluate_polynomial, fma, two_product
from vyre_spec.transcendentals.fields import (
    copysign,
    frexp,
    get_normalizing_exponent,
    is_finite,
    make_power_of_two,
    select_constant,
)
from vyre_spec.types import F32, F64, I32, U32

_NEWTON_STEPS = {F32: 1, F64: 2}
"""Each doubles the 16 correct bits of the first estimate."""
_CBRT_2 = 1.259921
_CBRT_4 = 1.587401
_QUOTIENT_OFFSET = 400
"""Three times this makes any exponent positive, so that an unsigned division floors."""


def cbrt(x: Value) -> Value:
    mantissa, exponent = frexp(abs(x))
    quotient = ((exponent + 3 * _QUOTIENT_OFFSET).cast(U32) // 3).cast(I32) - _QUOTIENT_OFFSET
    remainder = exponent - quotient * 3
    radicand = mantissa * make_power_of_two(remainder, x.type)
    factor = (remainder == 0).select(1, select_constant(remainder == 1, _CBRT_2, _CBRT_4, x.type))
    root = evaluate_polynomial(CBRT, mantissa) * factor
    for _ in range(_NEWTON_STEPS[x.type]):
        square = two_product(root, root)
        residual = fma(square.low, root, fma(square.high, root, -radicand))
        root -= residual / (square.high * 3)
    result = copysign(root * make_power_of_two(quotient, x.type), x)
    return (is_finite(x) & (x != 0)).select(result, x)


def hypot(x: Value, y: Value) -> Value:
    larger = abs(x).max(abs(y))
    exponent = get_normalizing_exponent(larger)
    factor = make_power_of_two(-exponent, x.type)
    first = larger * factor
    second = abs(x).min(abs(y)) * factor
    root = (two_product(first, first) + two_product(second, second)).sqrt().round()
    is_infinite = (abs(x) == math.inf) | (abs(y) == math.inf)
    return is_infinite.select(math.inf, root * make_power_of_two(exponent, x.type))
