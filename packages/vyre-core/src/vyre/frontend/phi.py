"""Phi variables, which carry a Python variable out of run-time branches and around loops."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vyre.frontend.arithmetic.conversions import (
    Conversions,
    StaticType,
    get_static_type,
    join_types,
)
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.values import Number, PythonInt, describe_type, is_float
from vyre.frontend.constexpr_limits import count_nested_items
from vyre.frontend.inference import Inference, InferredType
from vyre.frontend.variables import (
    CarriedInteger,
    FloatVariable,
    MergedInteger,
    NumberVariable,
    TypedVariable,
)
from vyre.vectors.aggregates import Aggregate, is_aggregate_type
from vyre_spec import Builder, Type, Value
from vyre_spec.builder.value import Scope
from vyre_spec.limits import MAX_STATEMENTS
from vyre_spec.types import INTEGERS


@dataclass(frozen=True)
class UndefinedValue:
    """The value of a name that is unassigned or has conflicting types. Reading it is an error."""

    cause: str
    fix: str


UNASSIGNED = UndefinedValue(
    "may not have been assigned here", "give it a value before the if or loop"
)
_TOO_MANY_ITEMS = UndefinedValue("has too many items to vary at run time", "use vyre.private")


def _describe_conflict(values: Sequence[Any]) -> UndefinedValue:
    kinds = list(dict.fromkeys(map(describe_type, values)))
    if len(kinds) == 1:
        return UndefinedValue(
            f"is not the same on every path, and {kinds[0]} cannot vary",
            "use a separate name for each value",
        )
    fix = "cast so that it has one type, or use a separate name for each type"
    return UndefinedValue(f"is {kinds[0]} on one path and {kinds[1]} on another", fix)


def _is_python_number(value: Any) -> bool:
    return isinstance(value, Number) and not isinstance(value, Value | bool)


@contextmanager
def enter_scope(b: Builder, scope: Scope) -> Iterator[None]:
    """Make `b` emit its statements into `scope` for the duration of the `with` block."""
    previous = b.scope
    b.scope = scope
    try:
        yield
    finally:
        b.scope = previous


class PhiContext(NamedTuple):
    """The context that the phi variables of one branch, loop or function share."""

    numbers: Conversions
    inference: Inference
    is_complete: bool = False
    """Whether the samples are the only values that will be written, as after a branch."""
    trip_count: Interval | None = None
    loop_depth: int = 0


class PhiVariable:
    """Merges the values that a Python variable has on several paths, as an SSA phi node does.

    Each number gets an IR variable, and a tuple a phi variable for each item. Any other value must
    be the same on every path.
    """

    def __init__(
        self, context: PhiContext, site: Hashable, name: str, samples: Sequence[Any]
    ) -> None:
        """Declare IR variables in the current scope of `context` for the variable `name`.

        Their types cover the values in `samples` and the type inferred for `site`.
        """
        self.context = context
        self.site = site
        self.name = name
        self.inferred = context.inference.types.get(site)
        classes = [self.inferred and self.inferred.type, *map(type, samples)]
        self.aggregate_type: Any = next(filter(is_aggregate_type, classes), None)
        if self.aggregate_type:  # a sample may be out of scope, so zero stands for its number
            zeros = [
                (0.0 if is_float(sample) else 0) if _is_python_number(sample) else sample
                for sample in samples
            ]
            samples = list(map(self._broadcast_number, zeros))
        self.first = samples[0]
        self.parts: list[PhiVariable] | None = None
        self.variable: NumberVariable | None = None
        self.undefined = next(
            (sample for sample in samples if isinstance(sample, UndefinedValue)), None
        )
        if self.inferred and self.inferred.type is None:
            self.undefined = self.undefined or self.inferred.conflict
        if self.undefined:
            return
        if all(map(self._has_same_structure, samples)):
            if count_nested_items(self.first) > MAX_STATEMENTS:
                self.undefined = _TOO_MANY_ITEMS
                return
            columns = enumerate(zip(*map(self._get_items, samples), strict=True))
            self.parts = [
                PhiVariable(context, (site, index), f"{name}{index}", column)
                for index, column in columns
            ]
        elif all(isinstance(sample, Number) for sample in samples):
            self._declare_variable(samples)
        elif not all(map(self._equals_first, samples)):
            self.undefined = _describe_conflict(samples)

    def _broadcast_number(self, value: Any) -> Any:
        """Return `value`, in each component if it is a Python number and the variable a vector."""
        cls = self.aggregate_type
        if cls is None or not _is_python_number(value):
            return value
        if is_float(value) and cls.dtype.type in INTEGERS:
            return value
        component = self.context.numbers.coerce(value, cls.dtype.type, self.name)
        return cls.from_components([component] * math.prod(cls.shape))

    def _declare_variable(self, samples: Sequence[Number]) -> None:
        numbers, inference, is_complete, trip_count, loop_depth = self.context
        type_ = self._infer_type(samples)
        if self.aggregate_type:
            type_ = None
        elif type_ and self.inferred and self.inferred.type:
            is_final = self.inferred.is_final
            type_ = self.inferred.type if is_final else join_types(type_, self.inferred.type)
        if type_ is None:
            self.undefined = _describe_conflict(samples)
            return
        self.type: StaticType = type_
        if isinstance(type_, Type):
            self.variable = TypedVariable(numbers, self.name, type_)
        elif type_ is float:
            self.variable = FloatVariable(numbers, self.name, samples if is_complete else None)
        elif is_complete:
            self.variable = MergedInteger(numbers, self.name, samples)
        else:
            initial = numbers.integers.to_python_int(self.first)
            self.variable = CarriedInteger(
                numbers, inference, self.site, self.name, initial, trip_count, loop_depth
            )

    def _infer_type(self, numbers: Sequence[Number]) -> StaticType | None:
        """Return the type for `numbers`. A loop variable takes a type if its initial value fits."""
        return self.context.numbers.get_variable_type(
            list(map(self._restore_initial_interval, numbers))
        )

    def _restore_initial_interval(self, number: Number) -> Number:
        if isinstance(number, PythonInt) and number.initial and number.initial[0] == self.name:
            return replace(number, interval=number.initial[1])
        return number

    def read_value(self, *, at_head: bool = False) -> Any:
        if self.parts is not None:
            parts = [part.read_value(at_head=at_head) for part in self.parts]
            undefined = next((part for part in parts if isinstance(part, UndefinedValue)), None)
            return undefined or tuple.__new__(type(self.first), parts)
        if self.variable is None:
            return self.undefined or self.first
        return self.variable.read_value(at_head=at_head)

    def write_value(self, value: Any) -> None:
        """Assign `value`. If it needs another type, record that, which forces another pass."""
        if self.undefined:
            return
        value = self._broadcast_number(value)
        if self.parts is not None and self._has_same_structure(value):
            for part, item in zip(self.parts, self._get_items(value), strict=True):
                part.write_value(item)
        elif self.variable is not None and isinstance(value, Number):
            inferred = None if self.context.is_complete else self._widen_type(value)
            if inferred:
                self.context.inference.revise_type(self.site, inferred)
            else:
                self.variable.write_value(value)
        elif (
            isinstance(value, Aggregate)
            and _is_python_number(self.first)
            and not self.aggregate_type
        ):
            self.context.inference.revise_type(self.site, InferredType(type(value)))
        elif not self._equals_first(value):
            conflict = (
                value
                if isinstance(value, UndefinedValue)
                else _describe_conflict([self.first, value])
            )
            self.context.inference.revise_type(self.site, InferredType(None, conflict))

    def _widen_type(self, number: Number) -> InferredType | None:
        """Return the type that the variable needs for `number`; `None` if it is unchanged."""
        type_ = join_types(self.type, get_static_type(number))
        if type_ is None:
            current = (
                self.context.numbers.b.lit_from_bits(0, self.type)
                if isinstance(self.type, Type)
                else self.type()
            )
            return InferredType(None, _describe_conflict([current, number]))
        if isinstance(type_, Type) and type_ in INTEGERS:
            if self.type is int and self.inferred and self.inferred.is_final:
                return None
            if self.type is int:
                type_ = self._infer_type([self.first, number])
            elif type(number) is int and not Interval.from_constant(number).always_fits(type_):
                return InferredType(int, is_final=True)
        return None if type_ is self.type else InferredType(type_)

    def _get_items(self, items: tuple[Any, ...]) -> Iterator[Any]:
        """Iterate over `items`, loading NumPy scalars and bypassing an overridden `__iter__`."""
        return map(self.context.numbers.load_constant, tuple.__iter__(items))

    def _has_same_structure(self, value: Any) -> bool:
        """Return whether `value` is a tuple with the length and class of the first sample."""
        if not isinstance(value, tuple) or not isinstance(self.first, tuple):
            return False
        is_plain = type(self.first) is tuple and not isinstance(value, Aggregate)
        has_same_class = is_plain or type(value) is type(self.first)
        return has_same_class and tuple.__len__(value) == tuple.__len__(self.first)

    def _equals_first(self, value: Any) -> bool:
        is_plain = isinstance(value, str | range | bytes) and type(value) is type(self.first)
        return (value is self.first and not isinstance(value, Value)) or (
            is_plain and value == self.first
        )
