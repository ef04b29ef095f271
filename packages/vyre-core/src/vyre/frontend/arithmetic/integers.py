"""Python integers: exact, in 32 bits where range analysis allows, and trapping past 64."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from vyre.frontend.arithmetic.division import floor_divide, floor_modulo
from vyre.frontend.arithmetic.intervals import ZERO, Bound, Interval, get_hull
from vyre.frontend.arithmetic.range_analysis import RangeAnalysis
from vyre.frontend.arithmetic.traps import trap_if, trap_with_integer
from vyre.frontend.arithmetic.values import Number, Offset, PythonInt, describe_type, get_constant
from vyre_spec import BOOL, BYTES, I32, I64, U32, U64, Builder, BuildError, Type, Value
from vyre_spec.errors import format_value
from vyre_spec.types import INTEGERS, SIGNED

_OVERFLOW = "a Python integer overflows 64 bits"
_OVERFLOW_FIX = "cast an operand, as in vyre.u64(x), to wrap instead"
_MAX_SHIFT = 63
_POWER_TEMPLATE = f"(1 << min(max({{}}, 0), {_MAX_SHIFT}))"
"""A guard evaluates this on every launch, even if a branch skips the shift for a huge count."""
_MAX_CONSTANT_BITS = 1024
"""A constant past 64 bits can still be compared, masked or converted to a float."""


class IntegerArithmetic:
    """Emits arithmetic on Python integers. Operands may also be constants, bools or typed."""

    def __init__(self, b: Builder, ranges: RangeAnalysis) -> None:
        self.b = b
        self.ranges = ranges

    def to_python_int(self, number: Number) -> PythonInt:
        """Return `number` as a PythonInt, with its interval on the current path."""
        number = get_constant(number)
        if isinstance(number, int):
            if number.bit_length() > _MAX_CONSTANT_BITS:
                raise BuildError(f"{format_value(number)} does not fit 64 bits", _OVERFLOW_FIX)
            return PythonInt(int(number), Interval.from_constant(int(number)))
        if not isinstance(number, PythonInt):
            if not isinstance(number, Value) or number.type not in (*INTEGERS, BOOL):
                raise BuildError(f"expected an integer, not {describe_type(number)}", "pass one")
            value = number.cast(U32) if number.type is BOOL else number
            number = PythonInt(value, Interval.from_type(number.type))
        interval = self.ranges.get_interval(number)
        return number if interval is number.interval else replace(number, interval=interval)

    def truncate_to_type(self, number: Number, type_: Type) -> Value:
        """Return the low bits of `number` as a `type_`, with no check."""
        integer = number if isinstance(number, int | PythonInt) else self.to_python_int(number)
        value = integer.value if isinstance(integer, PythonInt) else integer
        if isinstance(value, int):
            return self.b.lit_from_bits(value % (1 << type_.bits), type_)
        return value if value.type is type_ else value.cast(type_)

    def convert_checked(self, number: Number, type_: Type, role: str = "") -> Value:
        """Return `number` as a `type_`, and trap if it does not fit. A byte is held in a u32.

        `role` names the destination in the error message.
        """
        integer = self.to_python_int(number)
        limits = Interval.from_type(type_)
        target = f"{'uint8' if type_ is BYTES else type_}{role and f', the type of {role}'}"
        value_type = U32 if type_ is BYTES else type_
        fix = f"use a wider or signed type, or wrap it explicitly with vyre.{value_type}(x)"
        if isinstance(integer.value, int) and not limits.always_contains(integer.interval):
            raise BuildError(f"{format_value(integer.value)} does not fit {target}", fix)
        value = self.truncate_to_type(integer, value_type)
        is_outside = self.test_outside(integer, limits.minimum, limits.maximum + 1)
        if is_outside is None:
            return value
        self.trap_with_value(is_outside, integer, f"the integer {{}} does not fit {target}", fix)
        return is_outside.select(0, value)  # or it could be the count of a very long loop

    def test_outside(self, number: PythonInt, start: int, stop: Number) -> Value | None:
        """Return whether `number` is outside `range(start, stop)`; `None` if it is proved not."""
        stop = self.to_python_int(stop)
        tests = []
        if not self.ranges.proves_at_most(Interval.from_constant(start), number.interval):
            tests.append(self.compare_numbers("lt", number, start))
        if not self.ranges.proves_at_most(number.interval.add_constant(1), stop.interval):
            if isinstance(stop.value, int):
                tests.append(self.compare_numbers("gt", number, stop.value - 1))
            else:
                tests.append(~self.compare_numbers("lt", number, stop))
        return reduce(operator.or_, tests) if tests else None

    def trap_with_value(self, condition: Value, number: PythonInt, cause: str, fix: str) -> None:
        """Trap with the message `cause` and `fix` if `condition` holds.

        The value of `number` replaces `{}` in `cause`.
        """
        type_ = self.ranges.select_type(number.interval) or number.interval.wide_type
        trap_with_integer(self.b, condition, self.truncate_to_type(number, type_), cause, fix)

    def compare_numbers(self, op: str, left: Number, right: Number) -> Value:
        x = self.to_python_int(left)
        y = self.to_python_int(right)
        if type_ := self.ranges.select_type(x.interval, y.interval):
            result = self.b.apply(
                op, self.truncate_to_type(x, type_), self.truncate_to_type(y, type_)
            )
        elif x.interval.maximum < y.interval.minimum or y.interval.maximum < x.interval.minimum:
            # Not a literal, on which a branch would be pruned for some launches only.
            return self.b.let(getattr(operator, op)(x.interval.minimum, y.interval.minimum))
        else:
            x_high, y_high = self._get_high_word(x).cast(I64), self._get_high_word(y).cast(I64)
            by_low_words = self.b.apply(
                op, self.truncate_to_type(x, U64), self.truncate_to_type(y, U64)
            )
            result = (x_high == y_high).select(by_low_words, self.b.apply(op, x_high, y_high))
        self.ranges.record_comparison(result, op, x, y)
        return result

    def apply_operator(self, op: str, left: Number, right: Number) -> PythonInt:
        """Return `left op right`, for a binary operator of the IR, `floor_div` or `floor_mod`."""
        x = self.to_python_int(left)
        y = self.to_python_int(right)
        match op:
            case "add" | "sub":
                return self._add_or_subtract(op, x, y)
            case "mul":
                return self._apply_checked(
                    op, x, y, self.multiply_intervals(x.interval, y.interval)
                )
            case "floor_div" | "floor_mod":
                return self._divide_integers(op, x, y)
            case "shl" | "shr":
                return self._shift_integer(op, x, y)
            case "min" | "max":
                return self._select_extreme(op, x, y)
        return self._apply_checked(op, x, y, self._bound_bitwise(op, x.interval, y.interval))

    def apply_within(self, op: str, left: Number, right: Number, interval: Interval) -> PythonInt:
        """Return `left op right`, which is known to be in `interval`. `op` is add, sub or mul."""
        return self._apply_checked(
            op, self.to_python_int(left), self.to_python_int(right), interval
        )

    def get_magnitude(self, number: Number) -> PythonInt:
        """Return `abs(number)`."""
        x = self.to_python_int(number)
        if x.interval.minimum >= 0:
            return x
        interval = x.interval.select_extreme(max, -x.interval).clamp(Interval.from_type(U64))
        type_ = self.ranges.select_type(interval) or U64
        value = self.truncate_to_type(x, type_)
        return PythonInt(self.compare_numbers("lt", x, 0).select(-value, value), interval)

    def select_number(self, conditions: Sequence[Value], numbers: Sequence[Number]) -> PythonInt:
        """Return `numbers[k + 1]` for the last true `conditions[k]`, or else `numbers[0]`."""
        choices = [self.to_python_int(number) for number in numbers]
        intervals = [choice.interval for choice in choices]
        hull = get_hull(*intervals)
        if type_ := self.ranges.select_type(*intervals):
            values = [self.truncate_to_type(choice, type_) for choice in choices]
            return _create_result(chain_selects(conditions, values), hull)
        high_word = chain_selects(conditions, [self._get_high_word(choice) for choice in choices])
        value = chain_selects(
            conditions, [self.truncate_to_type(choice, I64) for choice in choices]
        )
        trap_if(self.b, high_word != (value >> 63).cast(U64), _OVERFLOW, _OVERFLOW_FIX)
        return _create_result(value, hull)

    def multiply_intervals(self, x: Interval, y: Interval) -> Interval:
        signs = self.ranges.proves_nonnegative(x), self.ranges.proves_nonnegative(y)
        return x.multiply(y, are_nonnegative=signs)

    def _add_or_subtract(self, op: str, x: PythonInt, y: PythonInt) -> PythonInt:
        term = y.interval if op == "add" else -y.interval
        candidates = [(x, term), (y, x.interval)] if op == "add" else [(x, term)]
        offsets = [
            (number.offset or Offset(number.value.key, ZERO), delta)
            for number, delta in candidates
            if isinstance(number.value, Value)
        ]
        result = self._apply_checked(op, x, y, x.interval + term)
        if not offsets:
            return result
        offset, delta = max(offsets, key=lambda pair: (pair[0].loop_depth, pair[1].is_exact))
        return replace(result, offset=offset._replace(delta=offset.delta + delta))

    def _apply_checked(self, op: str, x: PythonInt, y: PythonInt, interval: Interval) -> PythonInt:
        """Return `x op y`, whose exact value is in `interval`, and trap if it overflows 64 bits.

        The low bits of the result of `op` must depend only on the low bits of its operands.
        """
        type_ = self.ranges.select_type(interval)
        if type_ is None:
            type_ = interval.wide_type
            trap_if(self.b, self._test_overflow(op, x, y, type_), _OVERFLOW, _OVERFLOW_FIX)
        return _create_result(
            self.b.apply(op, self.truncate_to_type(x, type_), self.truncate_to_type(y, type_)),
            interval,
        )

    def _test_overflow(self, op: str, x: PythonInt, y: PythonInt, type_: Type) -> Value:
        """Return whether the 128-bit result of `x op y` differs from its low word as a `type_`."""
        x_low, y_low = self.truncate_to_type(x, U64), self.truncate_to_type(y, U64)
        x_high, y_high = self._get_high_word(x), self._get_high_word(y)
        low = self.b.apply(op, x_low, y_low)
        if op == "mul":
            high = x_low.mul_hi(y_low) - (x_high & y_low) - (y_high & x_low)
        elif op == "add":
            high = x_high + y_high + (low < x_low).cast(U64)
        elif op == "sub":
            high = x_high - y_high - (x_low < y_low).cast(U64)
        else:
            high = self.b.apply(op, x_high, y_high)
        return high != ((low.cast(I64) >> 63).cast(U64) if type_ is I64 else 0)

    def _get_high_word(self, number: PythonInt) -> Value:
        """Return the sign extension of `number`: all ones if it is negative, and otherwise 0."""
        if isinstance(number.value, int):
            if not number.interval.always_fits(number.interval.wide_type):
                raise BuildError(
                    f"{format_value(number.value)} does not fit 64 bits", _OVERFLOW_FIX
                )
            return self.truncate_to_type(-(number.value < 0), U64)
        if number.value.type not in SIGNED:
            return self.b.lit(0, U64)
        return (self.truncate_to_type(number, I64) >> 63).cast(U64)

    def _bound_bitwise(self, op: str, x: Interval, y: Interval) -> Interval:
        masks = [operand for operand in (x, y) if operand.minimum >= 0]
        if op == "bit_and" and masks:
            mask = min(masks, key=lambda operand: operand.maximum)
            return Interval.from_bounds(0, mask.maximum, None, mask.high)
        hull = get_hull(x, y)
        limit = 1 << max(hull.maximum.bit_length(), (~min(hull.minimum, -1)).bit_length())
        static = Interval.from_bounds(-limit if hull.minimum < 0 else 0, limit - 1)
        if static.always_fits(I32) or static.always_fits(U32):
            return static
        if self.ranges.proves_nonnegative(x) and self.ranges.proves_nonnegative(y):
            return Interval.from_bounds(static.minimum, static.maximum, ZERO.low, x.high + y.high)
        return static

    def _select_extreme(self, op: str, x: PythonInt, y: PythonInt) -> PythonInt:
        interval = x.interval.select_extreme(min if op == "min" else max, y.interval)
        if type_ := self.ranges.select_type(x.interval, y.interval):
            value = self.b.apply(
                op, self.truncate_to_type(x, type_), self.truncate_to_type(y, type_)
            )
        else:
            is_first = self.compare_numbers("lt" if op == "min" else "gt", x, y)
            type_ = self.ranges.select_type(interval)
            if type_ is None:
                raise BuildError(_OVERFLOW, _OVERFLOW_FIX)
            value = is_first.select(
                self.truncate_to_type(x, type_), self.truncate_to_type(y, type_)
            )
        return PythonInt(value, interval)

    def _divide_integers(self, op: str, x: PythonInt, y: PythonInt) -> PythonInt:
        if isinstance(y.value, int) and y.value > 0 and y.value.bit_count() == 1:
            if op == "floor_mod":
                return self.apply_operator("bit_and", x, y.value - 1)
            return self.apply_operator("shr", x, y.value.bit_length() - 1)
        self.require_nonzero(y)
        interval = self._bound_division(op, x.interval, y.interval)
        operands = x.interval, y.interval
        type_ = self.ranges.select_type(*operands, interval)
        if type_ is None:
            return _create_result(self._divide_magnitudes(op, x, y, interval.wide_type), interval)
        if type_ in SIGNED and all(map(self.ranges.proves_nonnegative, operands)):
            type_ = U32 if type_ is I32 else U64
        divide = floor_divide if op == "floor_div" else floor_modulo
        return _create_result(
            divide(self.truncate_to_type(x, type_), self.truncate_to_type(y, type_)), interval
        )

    def require_nonzero(self, divisor: PythonInt, cause: str = "division by zero") -> None:
        if divisor.interval.maximum < 0 or self.ranges.proves_nonnegative(
            divisor.interval.add_constant(-1)
        ):
            return
        is_zero = self.compare_numbers("eq", divisor, 0)
        trap_if(self.b, is_zero, cause, "test it first")

    def _bound_division(self, op: str, x: Interval, y: Interval) -> Interval:
        is_positive = self.ranges.proves_nonnegative(y)  # a divisor of zero traps
        if op == "floor_mod":
            extremes = min(y.minimum + 1, 0), max(y.maximum - 1, 0)
            if x.is_exact and y.is_exact and y.low != ZERO.low:
                exact = x.low.apply_function(operator.mod, "({} % {})", y.low)
                return Interval.from_bounds(*extremes, exact, exact)
            if is_positive:
                return Interval.from_bounds(*extremes, ZERO.low, y.high + Bound("", -1))
            return Interval.from_bounds(*extremes)
        divisors = [d for d in (y.minimum, y.maximum, -1, 1) if d and y.minimum <= d <= y.maximum]
        quotients = [n // d for n in (x.minimum, x.maximum) for d in divisors or [1]]
        extremes = min(quotients), max(quotients)
        if is_positive and y.is_exact and y.low != ZERO.low:
            low, high = (
                b.apply_function(operator.floordiv, "({} // {})", y.low) for b in (x.low, x.high)
            )
            return Interval.from_bounds(*extremes, low, high)
        around_zero = get_hull(x, ZERO if is_positive else -x)
        return Interval.from_bounds(*extremes, around_zero.low, around_zero.high)

    def _divide_magnitudes(self, op: str, x: PythonInt, y: PythonInt, type_: Type) -> Value:
        """Return `x op y` as a `type_`, where `op` is `floor_div` or `floor_mod`.

        This is for operands that no one type holds, such as a u64 and a negative number.
        """
        is_divisor_negative = self._get_high_word(y) != 0
        is_negative = (self._get_high_word(x) != 0) != is_divisor_negative
        dividend, divisor = (self.truncate_to_type(self.get_magnitude(n), U64) for n in (x, y))
        remainder = dividend % divisor
        is_rounded = is_negative & (remainder != 0)
        if op == "floor_mod":
            remainder = is_rounded.select(divisor - remainder, remainder)
            return is_divisor_negative.select(-remainder, remainder).cast(type_)
        quotient = dividend / divisor + is_rounded.cast(U64)
        if type_ is I64:
            limit = is_negative.cast(U64) + Interval.from_type(I64).maximum
            trap_if(self.b, quotient > limit, _OVERFLOW, _OVERFLOW_FIX)
        return is_negative.select(-quotient, quotient).cast(type_)

    def require_nonnegative(self, number: PythonInt, cause: str, fix: str) -> PythonInt:
        """Trap with `cause` and `fix` if `number` is negative; return it with a new interval."""
        if isinstance(number.value, int) and number.value < 0:
            raise BuildError(cause.replace("{}", format_value(number.value)), fix)
        if not self.ranges.proves_nonnegative(number.interval):
            self.trap_with_value(self.compare_numbers("lt", number, 0), number, cause, fix)
        limits = Interval.from_bounds(0, max(number.interval.maximum, 0))
        return replace(number, interval=number.interval.intersect(limits))

    def _shift_integer(self, op: str, x: PythonInt, count: PythonInt) -> PythonInt:
        count = self.require_nonnegative(
            count, "the shift count {} is negative", "shift the other way"
        )
        if op == "shr":
            return self._shift_right(x, count)
        if (is_long := self.test_outside(count, 0, _MAX_SHIFT + 1)) is not None:
            trap_if(self.b, is_long & self.compare_numbers("ne", x, 0), _OVERFLOW, _OVERFLOW_FIX)
        count = self._limit_count(count, _MAX_SHIFT)
        amount = self.truncate_to_type(count, U32)
        powers = _map_monotonic(_get_power, _POWER_TEMPLATE, count.interval)
        interval = self.multiply_intervals(x.interval, powers)
        if type_ := self.ranges.select_type(interval):
            return _create_result(self.truncate_to_type(x, type_) << amount, interval)
        return self._apply_checked(
            "mul", x, PythonInt(self.b.lit(1, U64) << amount, powers), interval
        )

    def _shift_right(self, x: PythonInt, count: PythonInt) -> PythonInt:
        count = self._limit_count(count, 64)
        extremes = x.interval.map_corners(operator.rshift, count.interval)
        if isinstance(amount := count.value, int):
            shifted = _map_monotonic(lambda n: n >> amount, f"({{}} >> {amount})", x.interval)
        else:
            shifted = get_hull(x.interval, ZERO)
        interval = Interval.from_bounds(*extremes, shifted.low, shifted.high)
        type_ = self.ranges.select_type(x.interval)
        if type_ is None:
            raise BuildError(_OVERFLOW, _OVERFLOW_FIX)
        value = shift_value(
            "shr",
            self.truncate_to_type(x, type_),
            self.truncate_to_type(count, U32),
            extremes=count.interval,
        )
        return PythonInt(value, interval)

    def _limit_count(self, count: PythonInt, limit: int) -> PythonInt:
        if isinstance(count.value, int):
            return self.to_python_int(min(count.value, limit))
        return (
            count if count.interval.maximum <= limit else self.apply_operator("min", count, limit)
        )


def chain_selects(conditions: Sequence[Value], values: Sequence[Value]) -> Value:
    """Return `values[k + 1]` for the last true `conditions[k]`, or else `values[0]`."""
    result = values[0]
    for condition, value in zip(conditions, values[1:], strict=True):
        result = condition.select(value, result)
    return result


def shift_value(op: str, value: Value, count: Value, *, extremes: Interval) -> Value:
    """Shift `value` with `op` by the u32 `count`, which is within `extremes`.

    A count of at least the bit width shifts out every bit.
    """
    width = value.type.bits // value.type.lanes
    if extremes.minimum >= 0 and extremes.maximum < width:
        return value.code.apply(op, value, count)
    if op == "shr" and value.type in SIGNED:
        return value >> count.min(width - 1)
    return (count < width).select(value.code.apply(op, value, count), 0)


def _create_result(value: Value, interval: Interval) -> PythonInt:
    """Return `value` as a PythonInt, with `interval` clamped to 64 bits.

    Any overflow check must already have been emitted.
    """
    return PythonInt(value, interval.clamp_to_64_bits())


def _get_power(exponent: int) -> int:
    return 1 << min(max(exponent, 0), _MAX_SHIFT)


def _map_monotonic(function: Callable[[int], int], template: str, interval: Interval) -> Interval:
    """Return the image of `interval` under `function`, whose Python expression is `template`."""
    low, high = (
        Bound(template.format(bound)) if bound.term else Bound("", function(bound.offset))
        for bound in (interval.low, interval.high)
    )
    return Interval.from_bounds(function(interval.minimum), function(interval.maximum), low, high)
