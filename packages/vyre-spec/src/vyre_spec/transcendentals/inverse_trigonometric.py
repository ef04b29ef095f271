"""`asin`, `acos`, `atan` and `atan2`, each as the polar angle of a point."""

import math

from vyre_spec.builder import Value
from vyre_spec.transcendentals.coefficients import ATAN, HALF_PI
from vyre_spec.transcendentals.double_word import (
    DoubleWord,
    evaluate_odd_series,
    select,
    two_product,
)
from vyre_spec.transcendentals.fields import (
    copysign,
    get_normalizing_exponent,
    get_precision,
    get_sign_bit,
    keep_if_tiny,
    make_power_of_two,
    select_constant,
)

_TAN_EIGHTH_PI = math.sqrt(2) - 1


def _compute_angle(y: DoubleWord, x: DoubleWord, is_mirrored: Value | None = None) -> Value:
    """Return the angle of the point (`x`, `y`), or of (`-x`, `y`) if `is_mirrored`.

    Neither is negative. The angle is a multiple of pi/4 and an arctangent of at most pi/8.
    """
    type_ = y.high.type
    is_steep = y.high > x.high
    smaller = select(is_steep, x, y)
    larger = select(is_steep, y, x)
    is_diagonal = smaller.high > larger.high * _TAN_EIGHTH_PI
    numerator = select(is_diagonal, smaller - larger, smaller)
    denominator = select(is_diagonal, smaller + larger, larger)
    offset = evaluate_odd_series(ATAN, numerator / denominator)
    right_angles = is_diagonal.select(0.5, select_constant(is_steep, 1, 0, type_))
    is_negated = is_steep
    if is_mirrored is not None:
        right_angles = is_mirrored.select(2 - right_angles, right_angles)
        is_negated ^= is_mirrored
    base = DoubleWord.from_constant(HALF_PI, y.high) * right_angles
    return (base + select(is_negated, -offset, offset)).high


def _compute_other_leg(x: Value) -> DoubleWord:
    """Return `sqrt(1 - x^2)`."""
    return (-two_product(x, x) + 1).sqrt()


def asin(x: Value) -> Value:
    angle = _compute_angle(DoubleWord.from_float(abs(x)), _compute_other_leg(x))
    return keep_if_tiny(x, copysign(angle, x))


def acos(x: Value) -> Value:
    return _compute_angle(_compute_other_leg(x), DoubleWord.from_float(abs(x)), x < 0)


def atan(x: Value) -> Value:
    magnitude = abs(x).min(2.0 ** (get_precision(x.type) + 8))
    one = DoubleWord.from_float(x.code.lit(1, x.type))
    return keep_if_tiny(x, copysign(_compute_angle(DoubleWord.from_float(magnitude), one), x))


def atan2(y: Value, x: Value) -> Value:
    height = abs(y)
    width = ((x == 0) & (y == 0)).select(1, abs(x))
    larger = height.max(width)
    factor = make_power_of_two(-get_normalizing_exponent(larger), x.type)

    def normalize_coordinate(coordinate: Value) -> Value:
        at_infinity = select_constant(coordinate == math.inf, 1, 0, x.type)
        return (larger == math.inf).select(at_infinity, coordinate * factor)

    is_mirrored = get_sign_bit(x) != 0
    angle = _compute_angle(
        DoubleWord.from_float(normalize_coordinate(height)),
        DoubleWord.from_float(normalize_coordinate(width)),
        is_mirrored,
    )
    # A tiny angle equals the ratio, which only a plain division rounds correctly on underflow.
    is_tiny = angle < 2.0 ** -get_precision(x.type)
    return copysign(is_tiny.select(height / width, angle), y)
