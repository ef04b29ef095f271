"""Interval arithmetic for the range analysis of Python integers."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product

from vyre_spec import I64, U64, Type
from vyre_spec.types import get_integer_range

_MAX_TERM_LENGTH = 600


@dataclass(frozen=True, slots=True)
class Bound:
    """The integer `term + offset`. `term` is empty, or an expression that a guard can evaluate."""

    term: str
    offset: int = 0

    def __str__(self) -> str:
        if self.term and self.offset:
            return f"({self.term} + {self.offset})"
        return self.term or f"({self.offset})"

    def __add__(self, other: "Bound") -> "Bound":
        term = (
            f"({self.term} + {other.term})" if self.term and other.term else self.term or other.term
        )
        return Bound(term, self.offset + other.offset)

    def __neg__(self) -> "Bound":
        return Bound(self.term and f"(-{self.term})", -self.offset)

    def __mul__(self, other: "Bound") -> "Bound":
        for factor, rest in (self, other), (other, self):
            if factor in (Bound("", 0), Bound("", 1)):
                return rest if factor.offset else factor
        return self.apply_function(operator.mul, "({} * {})", other)

    def apply_function(
        self, function: Callable[[int, int], int], template: str, other: "Bound"
    ) -> "Bound":
        """Return `function` of this and `other`, whose Python expression is `template`."""
        if self.term or other.term:
            return Bound(template.format(self, other))
        return Bound("", function(self.offset, other.offset))


def _select_bound(function: Callable[[int, int], int], *bounds: Bound) -> Bound:
    """Return the least of `bounds` if `function` is `min`, or the greatest if it is `max`."""

    def select_from_pair(first: Bound, second: Bound) -> Bound:
        if first.term == second.term:
            return Bound(first.term, function(first.offset, second.offset))
        return Bound(f"{function.__name__}({first}, {second})")

    return reduce(select_from_pair, dict.fromkeys(bounds))


@dataclass(frozen=True, slots=True)
class Interval:
    """Two enclosures of an integer, both inclusive.

    `minimum` and `maximum` hold for every launch. They alone decide types, so a kernel's meaning
    does not depend on its launch. `low` and `high` depend on the launch's sizes and scalars, and
    serve only to narrow arithmetic and to remove checks.
    """

    minimum: int
    maximum: int
    low: Bound
    high: Bound

    @staticmethod
    def from_bounds(
        minimum: int, maximum: int, low: Bound | None = None, high: Bound | None = None
    ) -> "Interval":
        """Create the interval from `minimum` to `maximum`, with symbolic bounds `low` and `high`.

        A symbolic bound that is missing or too long becomes constant.
        """
        if (
            low is None
            or len(low.term) > _MAX_TERM_LENGTH
            or (not low.term and low.offset < minimum)
        ):
            low = Bound("", minimum)
        if (
            high is None
            or len(high.term) > _MAX_TERM_LENGTH
            or (not high.term and high.offset > maximum)
        ):
            high = Bound("", maximum)
        return Interval(minimum, max(minimum, maximum), low, high)  # an empty one is unreachable

    @staticmethod
    def from_constant(value: int) -> "Interval":
        return Interval.from_bounds(value, value)

    @staticmethod
    @cache
    def from_type(type_: Type) -> "Interval":
        values = get_integer_range(type_)
        return Interval.from_bounds(values[0], values[-1])

    @staticmethod
    def from_term(term: str, type_: Type) -> "Interval":
        """Return the interval of the launch-dependent expression `term`, of type `type_`."""
        values = get_integer_range(type_)
        return Interval(values[0], values[-1], Bound(term), Bound(term))

    @property
    def is_exact(self) -> bool:
        """Whether the launch alone determines the value."""
        return self.low == self.high

    @property
    def wide_type(self) -> Type:
        """The 64-bit type that a value in this interval must fit, or else it overflows."""
        return U64 if self.minimum >= 0 and not self.always_fits(I64) else I64

    def always_fits(self, type_: Type) -> bool:
        return Interval.from_type(type_).always_contains(self)

    def always_contains(self, other: "Interval") -> bool:
        return self.minimum <= other.minimum and other.maximum <= self.maximum

    def drop_terms(self) -> "Interval":
        return Interval.from_bounds(self.minimum, self.maximum)

    def clamp(self, limits: "Interval") -> "Interval":
        """Return the part within the launch-independent range of `limits`."""
        minimum = min(max(self.minimum, limits.minimum), limits.maximum)
        maximum = min(self.maximum, limits.maximum)
        return Interval.from_bounds(minimum, maximum, self.low, self.high)

    def clamp_to_64_bits(self) -> "Interval":
        return self.clamp(Interval.from_type(self.wide_type))

    def intersect(self, other: "Interval") -> "Interval":
        clamped = self.clamp(other)
        if self.is_exact:
            return clamped
        low = _select_tighter(max, clamped.low, other.low, clamped.minimum)
        high = _select_tighter(min, clamped.high, other.high, clamped.maximum)
        return Interval.from_bounds(clamped.minimum, clamped.maximum, low, high)

    def __add__(self, other: "Interval") -> "Interval":
        minimum = self.minimum + other.minimum
        maximum = self.maximum + other.maximum
        return Interval.from_bounds(minimum, maximum, self.low + other.low, self.high + other.high)

    def __neg__(self) -> "Interval":
        return Interval(-self.maximum, -self.minimum, -self.high, -self.low)

    def __sub__(self, other: "Interval") -> "Interval":
        return self + -other

    def get_indices(self) -> "Interval":
        """Return the interval of the indices into a sequence whose length is in this one."""
        return Interval.from_bounds(0, self.maximum - 1, None, self.high + Bound("", -1))

    def add_constant(self, amount: int) -> "Interval":
        return self + Interval.from_constant(amount)

    def multiply(self, other: "Interval", *, are_nonnegative: tuple[bool, bool]) -> "Interval":
        """Return the product with `other`. Signs proved in `are_nonnegative` shorten its terms."""
        extremes = self.map_corners(operator.mul, other)
        if all(are_nonnegative):
            # A symbolic bound can be below `minimum`, and two negative ones would multiply to
            # a positive lower bound.
            is_loose = all(factor.low.term and not factor.is_exact for factor in (self, other))
            low = _select_bound(max, self.low, ZERO.low) if is_loose else self.low
            return Interval.from_bounds(*extremes, low * other.low, self.high * other.high)
        for signed, scale, is_nonnegative in zip(
            (other, self), (self, other), are_nonnegative, strict=True
        ):
            if is_nonnegative and scale.is_exact:
                return Interval.from_bounds(
                    *extremes, signed.low * scale.low, signed.high * scale.low
                )
        corners = [x * y for x, y in product((self.low, self.high), (other.low, other.high))]
        return Interval.from_bounds(
            *extremes, _select_bound(min, *corners), _select_bound(max, *corners)
        )

    def map_corners(
        self, function: Callable[[int, int], int], other: "Interval"
    ) -> tuple[int, int]:
        """Return the extremes of `function(x, y)` for x in this interval and y in `other`.

        `function` must be monotonic in each operand.
        """
        corners = product((self.minimum, self.maximum), (other.minimum, other.maximum))
        results = [function(x, y) for x, y in corners]
        return min(results), max(results)

    def select_extreme(self, function: Callable[[int, int], int], other: "Interval") -> "Interval":
        """Return the interval of `function` (min or max) of a value in this and one in `other`."""
        low = _select_bound(function, self.low, other.low)
        high = _select_bound(function, self.high, other.high)
        return Interval.from_bounds(*self.map_corners(function, other), low, high)


ZERO = Interval.from_constant(0)


def get_hull(*intervals: Interval) -> Interval:
    """Return the smallest interval that contains all of `intervals`."""
    minimum = min(interval.minimum for interval in intervals)
    maximum = max(interval.maximum for interval in intervals)
    lows = [interval.low for interval in intervals]
    highs = [interval.high for interval in intervals]
    low = None if Bound("", minimum) in lows else _select_bound(min, *lows)
    high = None if Bound("", maximum) in highs else _select_bound(max, *highs)
    return Interval.from_bounds(minimum, maximum, low, high)


def _select_tighter(
    function: Callable[[int, int], int], first: Bound, second: Bound, static: int
) -> Bound:
    """Return the tighter of the bounds `first` and `second`, as `function` (min or max) picks it.

    A constant bound that is no tighter than the `static` extreme is ignored.
    """
    bounds = [b for b in (first, second) if b.term or function(b.offset, static) != static]
    return _select_bound(function, *bounds) if bounds else Bound("", static)
