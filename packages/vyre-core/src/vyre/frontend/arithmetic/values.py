"""The kinds of number in a kernel.

A builder `Value` is a NumPy scalar: it has a fixed type, and wraps. A Python number is a constant,
a `PythonInt` or a `PythonFloat`. It takes the type of any typed value that it meets. A bool counts
as the Python integer 0 or 1.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from vyre.frontend.arithmetic.intervals import Interval
from vyre_spec import BOOL, F64, I64, BuildError, Value
from vyre_spec.literals import decode
from vyre_spec.types import FLOATS


class Offset(NamedTuple):
    """An integer as an earlier one, the anchor, plus a number in `delta`.

    That relates `i + 1` to `i`, for branch conditions and for induction variables.
    """

    anchor: Hashable
    delta: Interval
    loop_depth: int = 0
    """If the anchor is a variable at the head of a loop, how deeply that loop is nested."""


@dataclass(frozen=True, eq=False)
class PythonInt:
    """An exact integer, in whichever integer type is known to hold it."""

    value: Value | int
    interval: Interval
    offset: Offset | None = None
    initial: tuple[str, Interval] | None = None
    """For a variable at the head of a loop: its name, and its interval before the loop."""


@dataclass(frozen=True, eq=False)
class PythonFloat:
    """An f64, with cheaper ways to get the same bits. Unused ones are removed as dead code."""

    value: Value
    rounded: Value | None = None
    """`value` rounded to f32, if f32 operations can compute that."""
    is_f32: bool = False
    """Whether `rounded` equals `value`."""
    host_expression: str | None = None
    """Its expression as a derived value, if the launch alone determines it."""


Dynamic = Value | PythonInt | PythonFloat
Number = bool | int | float | Dynamic


def describe_type(operand: Any) -> str:
    """Return the name of the type of `operand`, for an error message."""
    if isinstance(operand, Value):
        return operand.type.value
    if isinstance(operand, PythonInt | PythonFloat):
        return "int" if isinstance(operand, PythonInt) else "float"
    return str(getattr(operand, "description", type(operand).__name__))


def is_float(number: Number) -> bool:
    if isinstance(number, Value):
        return number.type in FLOATS
    return isinstance(number, float | PythonFloat)


def is_bool(number: Number) -> bool:
    return isinstance(number, bool) or (isinstance(number, Value) and number.type is BOOL)


def is_typed(number: Number) -> TypeGuard[Value]:
    return isinstance(number, Value) and number.type is not BOOL


def is_dynamic(operand: Any) -> bool:
    """Return whether `operand` is a number of the program, or a tuple that contains one."""
    return isinstance(operand, Dynamic) or (
        isinstance(operand, tuple) and any(map(is_dynamic, operand))
    )


def get_constant(operand: Any) -> Any:
    """Return a typed constant as a Python number, and any other `operand` unchanged."""
    if isinstance(operand, Value) and operand.constant is not None:
        return decode(operand.type, operand.constant)
    return operand


def get_numpy_constant(operand: Any) -> Any:
    """Return an i64 or f64 constant as a NumPy scalar, and any other `operand` unchanged.

    NumPy's functions give those types for Python numbers, and NumPy folds arithmetic on them.
    """
    if isinstance(operand, Value) and operand.constant is not None and operand.type in (I64, F64):
        return np.dtype(operand.type.dtype).type(get_constant(operand))
    return operand


def require_number(operand: Any) -> Number:
    if not isinstance(operand, Number):
        raise BuildError(
            f"expected a number, not {describe_type(operand)}", "pass one, or index this"
        )
    return operand
