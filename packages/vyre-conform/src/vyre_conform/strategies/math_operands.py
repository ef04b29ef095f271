"""Operands that exercise the math operators. Most random bit patterns only saturate them."""

import math

import numpy as np

from vyre_conform.reference.values import DTYPES, Values
from vyre_spec import Type
from vyre_spec.types import FORMATS

_LN_2 = math.log(2)


def generate_math_operands(
    op: str, type_: Type, count: int, rng: np.random.Generator
) -> list[Values]:
    """Return a column of `count` values of the float `type_` for each operand of `op`.

    They cover the range where `op` is neither constant nor the identity, the points where its
    definition changes method, and those where its argument reduction cancels.
    """
    fmt = FORMATS[type_]
    precision = fmt.fraction_bits + 1
    max_exponent = fmt.bias + precision

    def draw_signs() -> Values:
        return rng.choice([-1.0, 1.0], count)

    def draw_scaled(low: float, high: float) -> Values:
        """Return numbers of either sign whose base-2 logarithms are from `low` to `high`."""
        exponents = np.floor(rng.uniform(low, high, count)).astype(np.int32)
        return np.ldexp(draw_signs() * rng.uniform(1, 2, count), exponents)

    def draw_near(centers: Values) -> Values:
        neighbors: Values = centers * (1 + draw_scaled(-precision - 2, -3))
        return neighbors

    def mix(*columns: Values) -> Values:
        return np.choose(rng.integers(len(columns), size=count), columns)

    def draw_multiples(unit: float, max_bits: int) -> Values:
        return draw_near(np.rint(draw_scaled(0, max_bits)) * unit)

    with np.errstate(all="ignore"):
        any_scale = draw_scaled(-max_exponent, fmt.bias + 1)
        moderate = mix(rng.uniform(-2, 2, count), draw_scaled(-precision - 2, 6))
        near_one = draw_near(draw_signs())
        logarithms = rng.uniform(-max_exponent - 2, fmt.bias + 3, count)
        columns = [mix(any_scale, moderate, near_one)]
        match op:
            case "exp" | "expm1" | "sinh" | "cosh" | "tanh":
                columns = [mix(moderate, logarithms * _LN_2, draw_multiples(_LN_2 / 2, 6))]
            case "exp2":
                columns = [mix(moderate, logarithms, draw_multiples(0.5, 6))]
            case "sin" | "cos" | "tan":
                multiples = draw_multiples(math.pi / 4, precision)
                columns = [mix(any_scale, moderate, draw_scaled(0, precision + 4), multiples)]
            case "log" | "log2" | "log10":
                columns = [abs(mix(any_scale, rng.uniform(0, 4, count), near_one))]
            case "acosh":
                columns = [1 + abs(mix(any_scale, moderate))]
            case "asin" | "acos" | "atanh":
                columns = [mix(rng.uniform(-1, 1, count), draw_scaled(-precision, 0), near_one)]
            case "erf" | "erfc":
                columns = [mix(moderate, draw_signs() * np.sqrt(abs(logarithms) * _LN_2))]
            case "pow":
                base = columns[0].astype(DTYPES[type_]).astype(np.float64)
                exponent = mix(logarithms / np.log2(abs(base)), moderate)
                columns = [base, np.where(base < 0, np.rint(exponent), exponent)]
            case "atan2" | "hypot" | "copysign" | "nextafter":
                columns.append(mix(columns[0] * moderate, draw_scaled(-max_exponent, fmt.bias + 1)))
        operands = [column.astype(DTYPES[type_]) for column in columns]
    if op == "ldexp":
        operands.append(rng.integers(-2 * max_exponent, 2 * max_exponent, count, dtype=np.int32))
    return operands
