"""Sequences whose length is a run-time value, and `range` as one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vyre.frontend.arithmetic.integers import IntegerArithmetic
from vyre.frontend.arithmetic.intervals import ZERO, Interval, get_hull
from vyre.frontend.arithmetic.traps import trap_if
from vyre.frontend.arithmetic.values import Number, PythonInt
from vyre_spec import I64, U32, BuildError
from vyre_spec.errors import format_value
from vyre_spec.limits import U32_MAX

_TOO_LONG = "a range has more than 2^32 - 1 items", "split the loop"


@dataclass(frozen=True, eq=False)
class RuntimeSequence:
    """The iterable of a run-time loop: its length, and a function that loads an item by index."""

    count: PythonInt
    """The number of items, which fits a u32."""
    get_item: Callable[[PythonInt], Any]

    description = "a run-time sequence"

    @property
    def indices(self) -> Interval:
        return self.count.interval.get_indices()


def create_range(integers: IntegerArithmetic, *arguments: Number) -> RuntimeSequence:
    """Return a run-time `range` of Python integers, computed with `integers`.

    `arguments` are its start, stop and step.
    """
    start, stop, step = map(integers.to_python_int, arguments)
    count = _count_items(integers, start, stop, step)
    if step.interval.minimum >= 0:
        limits = _get_value_range(start.interval, stop.interval.add_constant(-1))
    elif step.interval.maximum <= 0:
        limits = _get_value_range(stop.interval.add_constant(1), start.interval)
    else:
        limits = get_hull(start.interval, stop.interval)

    def get_item(index: PythonInt) -> PythonInt:
        if _is_constant(start, 0) and _is_constant(step, 1):
            return index
        offsets = integers.multiply_intervals(index.interval, step.interval)
        # The index may run to the longest range that any invocation has, so take the tighter.
        is_uniform = start.interval.is_exact and step.interval.is_exact
        interval = (start.interval + offsets).clamp(limits) if is_uniform else limits
        type_ = integers.ranges.select_type(interval) or interval.wide_type
        first, k, stride = (
            integers.truncate_to_type(number, type_) for number in (start, index, step)
        )
        return PythonInt(first + k * stride, interval.clamp_to_64_bits())

    return RuntimeSequence(count, get_item)


def _count_items(
    integers: IntegerArithmetic, start: PythonInt, stop: PythonInt, step: PythonInt
) -> PythonInt:
    if _is_constant(step, 0):
        raise BuildError("the step of a range cannot be zero", "use a nonzero step")
    if isinstance(start.value, int) and isinstance(stop.value, int) and isinstance(step.value, int):
        count = max(-((start.value - stop.value) // step.value), 0)
        if count > U32_MAX:
            cause, fix = _TOO_LONG
            raise BuildError(f"{cause}: {format_value(count)}", fix)
        return integers.to_python_int(count)
    integers.require_nonzero(step, "the step of a range is zero")
    if step.interval.maximum <= 0:
        distance = _get_distance(integers, stop, start)
    elif step.interval.minimum >= 0:
        distance = _get_distance(integers, start, stop)
    else:
        is_descending = integers.compare_numbers("lt", step, 0)
        distances = _get_distance(integers, stop, start), _get_distance(integers, start, stop)
        distance = integers.select_number([is_descending], distances[::-1])
    return _convert_count(
        integers, _divide_rounding_up(integers, distance, integers.get_magnitude(step))
    )


def _get_distance(integers: IntegerArithmetic, start: PythonInt, stop: PythonInt) -> PythonInt:
    """Return `max(stop - start, 0)`, emitted with the arithmetic of `integers`."""
    if _is_constant(start, 0):
        return stop if stop.interval.minimum >= 0 else integers.apply_operator("max", stop, 0)
    difference = stop.interval - start.interval
    if (_is_wide(start) or _is_wide(stop)) and integers.ranges.proves_fit(difference, I64):
        # The difference is exact even if an operand has overflowed. Comparing the operands would
        # then give a loop of 2^32 iterations, which would delay the trap.
        return integers.apply_operator("max", integers.apply_operator("sub", stop, start), 0)
    interval = difference.select_extreme(max, ZERO)
    return integers.apply_within(
        "sub", integers.apply_operator("max", stop, start), start, interval
    )


def _divide_rounding_up(
    integers: IntegerArithmetic, distance: PythonInt, stride: PythonInt
) -> PythonInt:
    if _is_constant(stride, 1):
        return distance
    stride = (
        integers.to_python_int(max(stride.value, 1))
        if isinstance(stride.value, int)
        else integers.apply_operator("max", stride, 1)
    )
    last = integers.apply_within(
        "sub",
        integers.apply_operator("max", distance, 1),
        1,
        distance.interval.add_constant(-1).select_extreme(max, ZERO),
    )
    whole = integers.apply_operator("floor_div", last, stride)
    interval = Interval.from_bounds(
        0, whole.interval.maximum + 1, ZERO.low, whole.interval.add_constant(1).high
    )
    return integers.apply_within(
        "add", whole, integers.compare_numbers("gt", distance, 0), interval
    )


def _convert_count(integers: IntegerArithmetic, count: PythonInt) -> PythonInt:
    value = integers.truncate_to_type(count, U32)
    if (is_too_long := integers.test_outside(count, 0, U32_MAX + 1)) is not None:
        trap_if(integers.b, is_too_long, *_TOO_LONG)
        value = is_too_long.select(0, value)
    return PythonInt(value, count.interval.clamp(Interval.from_type(U32)))


def _get_value_range(first: Interval, last: Interval) -> Interval:
    return Interval.from_bounds(first.minimum, last.maximum, first.low, last.high)


def _is_wide(number: PythonInt) -> bool:
    return not isinstance(number.value, int) and number.value.type.bits == 64


def _is_constant(number: PythonInt, value: int) -> bool:
    return isinstance(number.value, int) and number.value == value
