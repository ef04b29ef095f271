"""The scalar arithmetic that vectors and matrices are built on."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from vyre.annotations import resolve_element_type
from vyre_spec import ArgumentError, Type
from vyre_spec.types import FLOATS


class ScalarArithmetic(Protocol):
    """Operations on components: NumPy scalars on the host, and builder values in a kernel.

    Components of one type also have Python's `+`, `-` and `*`, and floats have `/`.
    """

    def apply_function(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Return `function(*operands)`, for a function of `operator` or of NumPy."""

    def get_common_type(self, numbers: Sequence[Any]) -> Type:
        """Return the type in which NumPy computes on `numbers`."""

    def cast_number(self, number: Any, type_: Type) -> Any:
        """Convert `number` to `type_`. An integer wraps, and a float saturates."""

    def select_item(self, items: tuple[Any, ...], index: Any) -> Any:
        """Return `items[index]`."""


class NumpyArithmetic:
    """The `ScalarArithmetic` of the host."""

    def apply_function(self, function: Callable[..., Any], *operands: Any) -> Any:
        return function(*map(_require_number, operands))

    def get_common_type(self, numbers: Sequence[Any]) -> Type:
        dtype = np.result_type(*map(_require_number, numbers))
        if type_ := resolve_element_type(dtype):
            return type_
        raise ArgumentError(f"a component cannot be {dtype}", "convert it to a type that vyre has")

    def cast_number(self, number: Any, type_: Type) -> Any:
        scalar_type = np.dtype(type_.dtype).type
        if type(number) is scalar_type:
            return number
        value = number.item() if isinstance(_require_number(number), np.generic) else number
        if type_ in FLOATS:
            return scalar_type(number if isinstance(number, np.generic) else float(number))
        limits = np.iinfo(scalar_type)
        if isinstance(value, float):
            value = 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))
        return scalar_type((value - limits.min) % (1 << limits.bits) + limits.min)

    def select_item(self, items: tuple[Any, ...], index: Any) -> Any:
        return operator.getitem(items, index)


NUMPY_ARITHMETIC = NumpyArithmetic()


def _require_number(operand: Any) -> Any:
    if not isinstance(operand.item() if isinstance(operand, np.generic) else operand, int | float):
        raise ArgumentError(f"expected a real number, not {type(operand).__name__}", "pass one")
    return operand
