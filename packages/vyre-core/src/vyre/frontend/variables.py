"""The IR variables that carry a Python number out of a branch or around a loop."""

from collections.abc import Hashable, Sequence
from typing import Protocol

from vyre.frontend.arithmetic.conversions import Conversions
from vyre.frontend.arithmetic.intervals import ZERO, Interval, get_hull
from vyre.frontend.arithmetic.values import Number, Offset, PythonFloat, PythonInt
from vyre.frontend.inference import Inference, Invariant
from vyre_spec import F32, F64, I64, Type

_MAX_NARROWING_PASSES = 4


class NumberVariable(Protocol):
    def write_value(self, number: Number) -> None: ...

    def read_value(self, *, at_head: bool) -> Number:
        """Return the value at the loop head if `at_head`, and otherwise after the last write."""


class TypedVariable:
    def __init__(self, numbers: Conversions, name: str, type_: Type) -> None:
        self.numbers = numbers
        self.name = name
        self.variable = numbers.b.var(numbers.b.lit_from_bits(0, type_), name=name)

    def write_value(self, number: Number) -> None:
        self.variable.set(self.numbers.coerce(number, self.variable.type, self.name))

    def read_value(self, *, at_head: bool) -> Number:
        return self.variable.get()


class FloatVariable:
    """Carries a Python float, and also its f32 rounding if `samples` lists all of its values."""

    def __init__(self, numbers: Conversions, name: str, samples: Sequence[Number] | None) -> None:
        self.floats = numbers.floats
        self.variable = numbers.b.var(0.0, F64, name)
        self.rounded = numbers.b.var(0.0, F32, name) if samples else None
        self.has_cheap_f32 = self.is_f32 = bool(samples)

    def write_value(self, number: Number) -> None:
        real = self.floats.to_python_float(number)
        self.variable.set(self.floats.round_to_type(real, F64))
        self.has_cheap_f32 &= self.floats.has_cheap_f32(real)
        self.is_f32 &= real.is_f32
        if self.rounded is not None and self.has_cheap_f32:
            self.rounded.set(self.floats.round_to_type(real, F32))

    def read_value(self, *, at_head: bool) -> Number:
        if self.rounded is None or not self.has_cheap_f32:
            return PythonFloat(self.variable.get())
        return PythonFloat(self.variable.get(), self.rounded.get(), self.is_f32)


class MergedInteger:
    """A Python integer that is one of `samples`, which the arms of a branch compute."""

    def __init__(self, numbers: Conversions, name: str, samples: Sequence[Number]) -> None:
        self.integers = numbers.integers
        intervals = [_get_interval(sample, numbers) for sample in samples]
        self.interval = get_hull(*intervals)
        self.storage_type = numbers.ranges.select_type(*intervals)
        self.variable = numbers.b.var(0, self.storage_type or self.interval.wide_type, name)
        offsets = [sample.offset for sample in samples if isinstance(sample, PythonInt)]
        self.offset = _merge_offsets(offsets) if len(offsets) == len(samples) else None

    def write_value(self, number: Number) -> None:
        convert = (
            self.integers.truncate_to_type if self.storage_type else self.integers.convert_checked
        )
        self.variable.set(convert(number, self.variable.type))

    def read_value(self, *, at_head: bool) -> Number:
        return PythonInt(self.variable.get(), self.interval.clamp_to_64_bits(), self.offset)


class CarriedInteger:
    """A Python integer whose later values are not known yet: a loop's variable, or a result.

    The first pass allows it any 64-bit value, and observes what is written. The next pass assumes
    that as an invariant, which makes a counter 32 bits wide, and verifies it.
    """

    def __init__(
        self,
        numbers: Conversions,
        inference: Inference,
        site: Hashable,
        name: str,
        initial: PythonInt,
        trip_count: Interval | None,
        loop_depth: int,
    ) -> None:
        self.integers = numbers.integers
        self.ranges = numbers.ranges
        self.inference = inference
        self.site = site
        self.name = name
        self.initial = initial
        self.trip_count = trip_count
        self.loop_depth = loop_depth
        self.assumed = inference.invariants.get(site)
        self.observed = Invariant(None, None)
        is_first_guess = site not in inference.invariants
        self.unbounded = Interval.from_type(initial.interval.wide_type if is_first_guess else I64)
        interval = self._compute_interval(self.assumed, 0) if self.assumed else self.unbounded
        self.variable = numbers.b.var(
            0, self.ranges.select_type(interval) or interval.wide_type, name
        )
        self.is_initialized = False

    def write_value(self, number: Number) -> None:
        integer = self.integers.to_python_int(number)
        assigned, step = self.observed
        if integer.offset and integer.offset.anchor == self.variable.key:
            step = get_hull(integer.offset.delta, step or ZERO)
        elif self.is_initialized:
            assigned = get_hull(integer.interval, assigned or integer.interval)
        self.is_initialized = True
        self.observed = Invariant(assigned, step)
        self.variable.set(self.integers.convert_checked(integer, self.variable.type, self.name))

    def read_value(self, *, at_head: bool) -> Number:
        value = self.variable.get()
        if at_head:
            interval = (
                self._compute_interval(self.assumed, -1).clamp_to_64_bits()
                if self.assumed
                else self.unbounded
            )
            initial = self.initial.initial
            if initial is None or initial[0] != self.name:  # not also an outer loop's variable
                initial = self.name, self.initial.interval
            return PythonInt(
                value, interval, Offset(self.variable.key, ZERO, self.loop_depth), initial
            )
        self._verify_invariant()
        interval = self._compute_interval(self.observed, 0).clamp_to_64_bits()
        if not self.assumed:
            interval = interval.clamp(self.unbounded)
        offset = None if self.observed.assigned else self.initial.offset
        if offset:
            offset = offset._replace(delta=offset.delta + self._get_drift(self.observed, 0))
        return PythonInt(value, interval, offset)

    def _get_drift(self, invariant: Invariant, extra_iterations: int) -> Interval:
        """Return the interval of `invariant.step` summed over the loop's iterations.

        `extra_iterations` is added to the trip count.
        """
        if invariant.step is None or self.trip_count is None:
            return ZERO
        count = self.trip_count.add_constant(extra_iterations)
        iteration_counts = Interval.from_bounds(0, count.maximum, ZERO.low, count.high)
        return self.integers.multiply_intervals(invariant.step, iteration_counts)

    def _compute_interval(self, invariant: Invariant, extra_iterations: int) -> Interval:
        start = get_hull(self.initial.interval, invariant.assigned or self.initial.interval)
        return start + self._get_drift(invariant, extra_iterations)

    def _verify_invariant(self) -> None:
        if self.assumed is None:
            if self.site not in self.inference.invariants and self._needs_another_pass():
                self.inference.revise_invariant(self.site, self.observed)
            return
        pairs = [
            (observed, limit)
            for observed, limit in zip(self.observed, self.assumed, strict=True)
            if observed
        ]
        if not all(limit and limit.always_contains(observed) for observed, limit in pairs):
            self.inference.revise_invariant(self.site, None)
        elif not all(
            limit and self.ranges.proves_subset(observed, limit) for observed, limit in pairs
        ):
            static = Invariant(*[part and part.drop_terms() for part in self.assumed])
            self.inference.revise_invariant(self.site, static)

    def _needs_another_pass(self) -> bool:
        interval = self._compute_interval(self.observed, 0)
        if interval.wide_type is not self.unbounded.wide_type:
            return True
        if self.trip_count is None or self.inference.pass_index >= _MAX_NARROWING_PASSES:
            return False
        return not interval.always_contains(self.unbounded)


def _get_interval(number: Number, numbers: Conversions) -> Interval:
    """Return the interval of `number`, which `numbers` converts to a PythonInt if needed.

    A PythonInt keeps the interval from the branch arm that made it.
    """
    return (
        number if isinstance(number, PythonInt) else numbers.integers.to_python_int(number)
    ).interval


def _merge_offsets(offsets: Sequence[Offset | None]) -> Offset | None:
    present = [offset for offset in offsets if offset]
    if len(present) < len(offsets) or len({offset.anchor for offset in present}) > 1:
        return None
    return present[0]._replace(delta=get_hull(*[offset.delta for offset in present]))
