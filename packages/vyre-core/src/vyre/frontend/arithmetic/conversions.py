"""Type promotion, and conversions between typed values and Python numbers."""

import math
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from vyre.annotations import resolve_element_type
from vyre.frontend.arithmetic.floats import FloatArithmetic
from vyre.frontend.arithmetic.integers import IntegerArithmetic, chain_selects
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.range_analysis import RangeAnalysis
from vyre.frontend.arithmetic.values import (
    Number,
    PythonFloat,
    PythonInt,
    describe_type,
    get_constant,
    is_dynamic,
    is_float,
    is_typed,
    require_number,
)
from vyre.frontend.guards import Guards
from vyre.vectors.aggregates import Aggregate, flatten_items
from vyre_spec import (
    BF16,
    BOOL,
    BYTES,
    F32,
    F64,
    I32,
    U32,
    U64,
    Builder,
    BuildError,
    Type,
    Value,
)
from vyre_spec.limits import U32_MAX
from vyre_spec.types import FLOATS, INTEGERS, VECTORS, get_integer_range

type StaticType = Type | type[int] | type[float]
"""The type of a variable: one of the IR, or Python's `int` or `float`."""

_ANY_LENGTH = Interval.from_type(U32)


@cache
def promote_types(first: Type, second: Type) -> Type:
    """Return the type in which NumPy computes on a `first` and a `second`."""
    if first is second:
        return first
    types = {first, second}
    if types in ({BF16, F32}, {BF16, F64}):
        return (types - {BF16}).pop()
    promoted = None if types & {BF16, *VECTORS} else np.promote_types(first.dtype, second.dtype)
    if type_ := resolve_element_type(promoted):
        return type_
    fix = f"cast one of them, as in vyre.{first}(x)"
    raise BuildError(f"{first} and {second} do not mix", fix)


def join_types(first: StaticType, second: StaticType) -> StaticType | None:
    """Return whichever of `first` and `second` holds values of both; `None` if neither does."""
    if first is second or second is BOOL:
        return first
    if first is BOOL:
        return second
    if isinstance(first, Type) and isinstance(second, Type):
        try:
            promoted = promote_types(first, second)
        except BuildError:
            return None
        return promoted if promoted in (first, second) else None
    typed, python_type = (first, second) if isinstance(first, Type) else (second, first)
    if not isinstance(typed, Type):
        return float
    return typed if typed in FLOATS or python_type is int else None


def get_static_type(number: Number) -> StaticType:
    if isinstance(number, Value):
        return number.type
    return BOOL if isinstance(number, bool) else float if is_float(number) else int


class Conversions:
    """Converts numbers between types, using `integers` and `floats` for Python's own."""

    def __init__(self, b: Builder, guards: Guards) -> None:
        self.b = b
        self.ranges = RangeAnalysis(guards)
        self.integers = IntegerArithmetic(b, self.ranges)
        self.floats = FloatArithmetic(b, self.integers)

    def load_constant(self, constant: Any) -> Any:
        """Return `constant` with a NumPy scalar, or each one of an aggregate, as a typed value."""
        if isinstance(constant, Aggregate) and not is_dynamic(constant):
            return constant.from_components(list(map(self.load_constant, flatten_items(constant))))
        if not isinstance(constant, np.generic):
            return constant
        type_ = resolve_element_type(constant.dtype)
        if type_ is None or type_ is BOOL:
            return constant.item()
        return self.b.lit_from_bits(int(constant.view(f"u{constant.itemsize}")), type_)

    def get_common_type(self, numbers: Sequence[Any]) -> Type | None:
        """Return the type in which NumPy computes on `numbers`; `None` if none has a type."""
        types = [number.type for number in map(require_number, numbers) if is_typed(number)]
        if not types:
            return None
        type_ = reduce(promote_types, types)
        return F64 if type_ in INTEGERS and any(map(is_float, numbers)) else type_

    def get_variable_type(self, numbers: Sequence[Number]) -> StaticType | None:
        """Return the type of a variable that holds any of `numbers`; `None` if there is none.

        Python integers take an integer type only if they fit it, so that -1 can mean "no index".
        """
        type_: StaticType | None = BOOL
        for number in numbers:
            type_ = type_ and join_types(type_, get_static_type(number))
        if isinstance(type_, Type) and type_ in INTEGERS:
            for number in numbers:
                is_integer = isinstance(number, int | PythonInt)
                if is_integer and not self.integers.to_python_int(number).interval.always_fits(
                    type_
                ):
                    return int
        return type_

    def coerce(self, number: Any, type_: Type, role: str = "") -> Value:
        """Convert `number` to `type_` implicitly, as a store does.

        An integer that does not fit traps. `role` names the destination in error messages.
        """
        value_type = U32 if type_ is BYTES else type_
        if type(number) is Value and number.type is value_type:
            return number
        if type(number) is int and type_ in INTEGERS and number in get_integer_range(type_):
            return self.b.lit(number, type_)  # fast path
        number = require_number(number)
        if isinstance(number, bool):
            return self.b.lit(number if type_ is BOOL else int(number), value_type)
        is_vector = isinstance(number, Value) and number.type in VECTORS
        if type_ in FLOATS and not is_vector:
            if isinstance(number, Value):
                return number.cast(type_)
            return self.floats.round_to_type(number, type_)
        if (
            type_ is BOOL
            or is_vector
            or is_float(number)
            or (type_ in VECTORS and is_typed(number))
        ):
            fix = (
                "compare it with zero" if type_ is BOOL else f"cast it, as in vyre.{value_type}(x)"
            )
            raise BuildError(
                f"{role or 'this value'} must be {value_type}, not {describe_type(number)}", fix
            )
        if type_ in VECTORS:
            return self.integers.convert_checked(number, U32, role).cast(type_)
        return self.integers.convert_checked(
            number, value_type if is_typed(number) else type_, role
        )

    def cast(self, number: Any, type_: Type) -> Value:
        """Convert `number` to `type_` explicitly. An integer wraps, and a float saturates."""
        number = require_number(number)
        if isinstance(number, Value):
            return number if number.type is type_ else number.cast(type_)
        if type_ is BOOL:
            return self.b.to_value(self.test_nonzero(number))
        if type_ in FLOATS:
            return self.floats.round_to_type(number, type_)
        if isinstance(number, PythonFloat):
            return self.floats.get_operands(number)[0].cast(type_)
        if isinstance(number, float):
            limits = Interval.from_type(type_)
            clamped = min(max(number, limits.minimum), limits.maximum)
            number = 0 if math.isnan(number) else int(clamped)
        if type_ in VECTORS:
            return self.integers.truncate_to_type(number, U32).cast(type_)
        return self.integers.truncate_to_type(number, type_)

    def test_nonzero(self, number: Number) -> bool | Value:
        """Return `bool(number)`."""
        if isinstance(number, PythonInt):
            return self.integers.compare_numbers("ne", number, 0)
        if isinstance(number, PythonFloat):
            number = self.floats.get_operands(number)[0]
        if isinstance(number, Value):
            return number if number.type is BOOL else number.cast(BOOL)
        return bool(number)

    def get_default_type(self, number: Any) -> Type:
        """Return the type of the NumPy scalar that would hold `number`."""
        type_ = get_static_type(require_number(number))
        if isinstance(type_, Type):
            return type_
        return F64 if type_ is float else self.integers.to_python_int(number).interval.wide_type

    def get_fixed_width(self, number: Any) -> Value:
        """Return `number` in the narrowest type that holds it on every launch."""
        type_ = self.get_default_type(number)
        if isinstance(number, int | PythonInt) and type_ is not BOOL:
            interval = self.integers.to_python_int(number).interval
            type_ = next(filter(interval.always_fits, (U32, I32)), type_)
        return self.coerce(number, type_)

    def convert_index(self, number: Any, length: Interval = _ANY_LENGTH) -> Value:
        """Return `number` as a u32 index. One that does not fit becomes `length` or more."""
        if type(number) is Value and number.type is U32:
            return number
        index = self.get_index(number)
        if isinstance(index.value, int):
            return self.b.lit(min(index.value, U32_MAX), U32)
        word = self.integers.truncate_to_type(index, U32)
        if self.ranges.proves_within(index.interval, -1, U32_MAX):  # no array has index U32_MAX
            return word
        if not self.ranges.proves_fit(index.interval, I32):
            return self.integers.truncate_to_type(index, U64).min(U32_MAX).cast(U32)
        if self.ranges.proves_fit(length, I32):
            return word
        return self.integers.compare_numbers("lt", index, 0).select(U32_MAX, word)

    def get_index(self, number: Any) -> PythonInt:
        """Return `number` as an integer that can be an index."""
        number = get_constant(require_number(number))
        if is_float(number):
            cause = f"an index must be an integer, not {describe_type(number)}"
            raise BuildError(cause, "convert it, as in int(x)")
        if isinstance(number, int) and number < 0:
            fix = "count from the end explicitly, as in x[len(x) - 1]"
            raise BuildError(f"index {max(number, -U32_MAX)} is negative", fix)
        return self.integers.to_python_int(number)

    def select_case(self, cases: Sequence[tuple[Value, Any]], default: Any) -> Number:
        """Return the number of the last of `cases` whose condition holds, or else `default`."""
        numbers = [require_number(number) for number in (default, *[case[1] for case in cases])]
        conditions = [condition for condition, _ in cases]
        type_ = self.get_variable_type(numbers)
        if type_ is None:
            names = " and ".join(dict.fromkeys(map(describe_type, numbers)))
            raise BuildError(
                f"the choices have incompatible types: {names}", "cast them to one type"
            )
        if type_ is float:
            result: Number = self.floats.to_python_float(default)
            for condition, number in cases:
                result = self.floats.select_number(condition, number, result)
            return result
        if isinstance(type_, Type):
            return chain_selects(conditions, [self.coerce(number, type_) for number in numbers])
        return self.integers.select_number(conditions, numbers)
