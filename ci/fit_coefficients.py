"""Writes the constants and polynomials of the math functions, `transcendentals/coefficients.py`.

Each polynomial has the fewest terms that meet its tolerance. It is a weighted minimax fit, by
Lawson's iteration. Its coefficients are rounded one at a time, lowest power first, and the
remaining ones are fitted again so that they absorb each rounding error.

The output is part of the language: any change to it changes the bits of results.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import mpmath as mp
import numpy as np

OUTPUT_PATH = (
    Path(__file__).parents[1] / "packages/vyre-spec/src/vyre_spec/transcendentals/coefficients.py"
)
PRECISIONS = {"F32": 24, "F64": 53}
TWO_OVER_PI_BITS = 1216
NODE_COUNT = 160
LAWSON_ITERATIONS = 40
WORKING_PRECISION = 256


@dataclass(frozen=True)
class Approximation:
    description: str
    target: Callable
    weight: Callable
    """The relative error of the math function's result for a unit error of the polynomial."""
    interval: tuple[float, float]
    guard_bits: int
    """The weighted error is below 2^-(precision + guard_bits)."""
    double_word_terms: int = 0
    precision: int | None = None
    """Replaces the format's precision in the tolerance."""


def approximate_odd_series(description, function, limit, guard_bits, double_word_terms=0):
    """Return the approximation of P in `function(x) = x + x^3 P(x^2)`, for |x| up to `limit`."""
    return Approximation(
        description,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, limit**2),
        guard_bits,
        double_word_terms,
    )


def compute_scaled_erfc(t):
    x = 4 / (1 - t) - 2
    return (x + 2) * mp.exp(x * x) * mp.erfc(x)


def compute_erf_ratio(z):
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z)


CONSTANTS = {
    "LN_2": lambda: mp.log(2),
    "LOG2_E": lambda: 1 / mp.log(2),
    "LOG10_E": lambda: 1 / mp.log(10),
    "HALF_PI": lambda: mp.pi / 2,
    "TWO_OVER_PI": lambda: 2 / mp.pi,
}
APPROXIMATIONS = {
    "EXP": Approximation(
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        (-0.3467, 0.3467),
        3,
    ),
    "EXP2": Approximation(
        "2^r = 1 + r P(r)",
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) / 2**r,
        (-0.5, 0.5),
        4,
    ),
    "EXPM1": Approximation(
        "expm1(r) = r + r^2 / 2 + r^3 P(r)",
        lambda r: (mp.expm1(r) - r - r**2 / 2) / r**3,
        lambda r: r**3 / mp.expm1(r),
        (-0.3467, 0.3467),
        5,
    ),
    "LOG": Approximation(
        "log(1 + f) = f + f^2 P(f)",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: abs(f**2 / mp.log1p(f)),
        (-0.3334, 0.3334),
        3,
    ),
    "ATANH": approximate_odd_series("atanh(s) = s + s^3 P(s^2)", mp.atanh, 0.1716, 13, 1),
    "SIN": approximate_odd_series("sin(r) = r + r^3 P(r^2)", mp.sin, 0.825, 4),
    "COS": Approximation(
        "cos(r) = 1 - r^2 / 2 + r^4 P(r^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / mp.cos(mp.sqrt(z)),
        (0, 0.825**2),
        4,
    ),
    "ATAN": approximate_odd_series("atan(t) = t + t^3 P(t^2)", mp.atan, 0.4143, 4),
    "ERF": Approximation(
        "erf(x) = x P(x^2)", compute_erf_ratio, lambda z: 1 / compute_erf_ratio(z), (0, 0.25), 4, 1
    ),
    "ERFC": Approximation(
        "erfc(x) = exp(-x^2) P(t) / (x + 2), where t = (x - 2) / (x + 2)",
        compute_scaled_erfc,
        lambda t: 1 / compute_scaled_erfc(t),
        (-0.6, 0.867),
        4,
        4,
    ),
    "CBRT": Approximation(
        "cbrt(m) is about P(m)", mp.cbrt, lambda m: 1 / mp.cbrt(m), (0.5, 1), 0, precision=16
    ),
}


def split_into_words(value, precision, word_count):
    """Return `word_count` floats of `precision` bits whose sum is nearest to `value`."""
    words = []
    for _ in range(word_count):
        with mp.workprec(precision):
            words.append(+value)
        value -= words[-1]
    return words


def solve_minimax(basis, residuals):
    """Return the corrections that minimize the largest of `residuals - basis @ corrections`."""
    weights = np.ones(len(residuals))
    for _ in range(LAWSON_ITERATIONS):
        roots = np.sqrt(weights)
        corrections = np.linalg.lstsq(basis * roots[:, None], residuals * roots, rcond=1e-15)[0]
        weights *= np.abs(residuals - basis @ corrections) + 1e-200
        weights = weights / weights.max() + 1e-8
    return corrections


def fit_polynomial(approximation, precision):
    """Return the words of each coefficient of `approximation`, and the largest weighted error."""
    low, high = map(mp.mpf, approximation.interval)
    cosines = [mp.cospi((index + mp.mpf(0.5)) / NODE_COUNT) for index in range(NODE_COUNT)]
    nodes = [(low + high + (high - low) * cosine) / 2 for cosine in cosines]
    weights = np.array([approximation.weight(node) for node in nodes])
    targets = weights * np.array([approximation.target(node) for node in nodes])
    tolerance = 2.0 ** -((approximation.precision or precision) + approximation.guard_bits)

    def refine_coefficients(basis, coefficients, first):
        # The residuals are exact, so each solve in f64 adds digits: iterative refinement.
        columns = basis[:, first:].astype(float)
        norms = np.abs(columns).max(axis=0)
        for _ in range(3):
            residuals = (targets - basis @ coefficients).astype(float)
            coefficients[first:] += solve_minimax(columns / norms, residuals) / norms

    def measure_error(basis, coefficients):
        return float(np.abs(targets - basis @ coefficients).max())

    for term_count in count(approximation.double_word_terms + 1):
        basis = weights[:, None] * np.vander(np.array(nodes), term_count, increasing=True)
        coefficients = np.array([mp.mpf(0)] * term_count)
        refine_coefficients(basis, coefficients, 0)
        if measure_error(basis, coefficients) > tolerance:
            continue
        words = []
        for index in range(term_count):
            refine_coefficients(basis, coefficients, index)
            word_count = 2 if index < approximation.double_word_terms else 1
            words.append(split_into_words(coefficients[index], precision, word_count))
            coefficients[index] = sum(words[-1])
        if (error := measure_error(basis, coefficients)) <= tolerance:
            return words, error
    raise AssertionError("unreachable")


def format_words(words):
    return f"({', '.join(repr(float(word)) for word in words)}{',' * (len(words) == 1)})"


def generate_lines():
    yield '"""Generated by ci/fit_coefficients.py. Each number is a tuple of words to be summed.\n'
    yield 'Coefficients are listed lowest power first.\n"""\n'
    yield "from vyre_spec.types import F32, F64, Type\n"
    yield "type Words = tuple[float, ...]"
    yield "type Constant = dict[Type, Words]"
    yield "type Polynomial = dict[Type, tuple[Words, ...]]\n"
    with mp.workprec(TWO_OVER_PI_BITS + 64):
        digits = f"{int(mp.ldexp(2 / mp.pi, TWO_OVER_PI_BITS)):x}"
    yield f"TWO_OVER_PI_BITS = {TWO_OVER_PI_BITS}"
    yield "TWO_OVER_PI_FIXED_POINT = int("
    for start in range(0, len(digits), 64):
        yield f'    "{digits[start : start + 64]}"' + "," * (start + 64 >= len(digits))
    yield "    16,\n)\n"
    for name, compute_value in CONSTANTS.items():
        yield f"{name}: Constant = {{"
        for type_, precision in PRECISIONS.items():
            yield f"    {type_}: {format_words(split_into_words(compute_value(), precision, 2))},"
        yield "}"
    for name, approximation in APPROXIMATIONS.items():
        low, high = approximation.interval
        yield f"\n{name}: Polynomial = {{"
        for type_, precision in PRECISIONS.items():
            words, error = fit_polynomial(approximation, precision)
            yield f"    {type_}: (  # relative error 2^{np.log2(error):.1f}"
            yield from (f"        {format_words(coefficient)}," for coefficient in words)
            yield "    ),"
            print(name, type_, len(words), "terms", file=sys.stderr)
        yield f'}}\n"""{approximation.description}, on [{low:.4g}, {high:.4g}]."""'


@mp.workprec(WORKING_PRECISION)
def generate_module():
    return "\n".join(generate_lines()) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_module())
