"""Precise values of the math operators, from NumPy's long double and from mpmath."""

from typing import NamedTuple

import mpmath
import numpy as np

from vyre_spec.operators import EXACT_MATH_OPERATORS
from vyre_spec.types import FORMATS

_SERIES_TERMS = 26
_FRACTION_TERMS = {1: 260, 2: 80, 4: 30, 8: 16, 16: 10}
"""By the lower bound of a binade. The continued fraction converges faster on higher ones."""


class Result(NamedTuple):
    error: float
    operands: tuple
    actual: float


def compute_erf_and_erfc(x):
    """Return erf and erfc of the long doubles `x`: a series below 1, then a continued fraction."""
    magnitude = np.minimum(abs(x), 30)
    head = magnitude.astype(np.float32).astype(np.longdouble)  # its square is exact
    gaussian = np.exp(-head * head) * np.exp((head - magnitude) * (head + magnitude))
    gaussian /= np.sqrt(np.arccos(np.longdouble(-1)))
    is_small = magnitude < 1
    small = magnitude[is_small]
    series = np.ones_like(small)
    for index in range(_SERIES_TERMS, 0, -1):
        series = 1 + series * small * small / (index + 0.5)
    part = np.full_like(x, np.nan)
    part[is_small] = 2 * small * series * gaussian[is_small]
    for bound, term_count in _FRACTION_TERMS.items():
        is_in_binade = (bound <= magnitude) & (magnitude < 2 * bound)
        large = fraction = magnitude[is_in_binade]
        for index in range(term_count, 0, -1):
            fraction = large + index / 2 / fraction
        part[is_in_binade] = gaussian[is_in_binade] / fraction
    erf = np.copysign(np.where(is_small, part, 1 - part), x)
    return erf, np.where(is_small | (x < 0), 1 - erf, part)


def compute_power(x, y):
    """Return `x ** y`. Special cases are from f64: glibc's `powl(-inf, -2^63)` is infinite."""
    return np.where(np.isfinite(x) & (x != 0), x**y, x.astype(np.float64) ** y.astype(np.float64))


_NUMPY_FUNCTIONS = {
    "pow": compute_power,
    "erf": lambda x: compute_erf_and_erfc(x)[0],
    "erfc": lambda x: compute_erf_and_erfc(x)[1],
    "frexp_mantissa": lambda x: np.frexp(x)[0],
    "frexp_exponent": lambda x: np.frexp(x)[1],
}
_MPMATH_FUNCTIONS = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "erfc": lambda x: mpmath.erfc(min(max(x, -40), 40)),
}


def evaluate_with_numpy(op, operands):
    """Return `op` of `operands` with C99's special cases, in long double unless it is exact."""
    with np.errstate(all="ignore"):
        if op not in EXACT_MATH_OPERATORS:
            operands = [x.astype(np.float64).astype(np.longdouble) for x in operands]
        return (_NUMPY_FUNCTIONS.get(op) or getattr(np, op))(*operands)


def measure_errors(op, type_, operands, actual):
    """Return the error in ULP of each of `actual`, the results of `op` on `operands` of `type_`.

    It is infinite for a wrong sign, a noncanonical NaN, or a special or exact result that differs.
    """
    fmt = FORMATS[type_]
    expected = evaluate_with_numpy(op, operands)
    if op == "frexp_exponent":
        return np.where(actual == expected, 0, np.inf)
    with np.errstate(all="ignore"):
        values = actual.astype(np.float64).astype(np.longdouble)
        expected = expected if op not in EXACT_MATH_OPERATORS else expected.astype(np.float64)
        limit = np.ldexp(np.longdouble(1), fmt.bias + 1)  # infinity counts as the next value
        exponents = np.clip(np.frexp(expected)[1] - 1, 1 - fmt.bias, fmt.bias)
        distances = abs(np.clip(values, -limit, limit) - np.clip(expected, -limit, limit))
        errors = np.ldexp(distances, fmt.fraction_bits - exponents).astype(np.float64)
        is_special = (op in EXACT_MATH_OPERATORS) | (expected == 0) | (abs(expected) >= limit)
        is_wrong = (np.signbit(values) != np.signbit(expected)) | (is_special & (errors != 0))
        errors = np.where(is_wrong | np.isnan(values), np.inf, errors)
        is_canonical = actual.view(f"u{type_.size_bytes}") == fmt.nan
        return np.where(np.isnan(expected), np.where(is_canonical, 0, np.inf), errors)


def measure_error_with_mpmath(op, type_, operands, actual):
    """Return the error in ULP of `actual`, the finite result of `op` on finite `operands`."""
    fmt = FORMATS[type_]
    with mpmath.workprec(200):
        function = _MPMATH_FUNCTIONS.get(op) or getattr(mpmath, op)
        expected = function(*(mpmath.mpf(float(x)) for x in operands))
        exponent = max(mpmath.frexp(expected)[1] - 1, 1 - fmt.bias)
        return float(mpmath.ldexp(abs(float(actual) - expected), fmt.fraction_bits - exponent))
