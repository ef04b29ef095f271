"""Vectors and matrices in a kernel, where their components are the values of the builder."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from vyre.frontend.arithmetic.operators import BINARY_OPERATORS, UNARY_OPERATORS
from vyre.frontend.arithmetic.values import Number, is_bool, is_float
from vyre.frontend.arrays import Array
from vyre.frontend.constexpr_limits import call_at_compile_time
from vyre.frontend.device_function import CallTranslator
from vyre.frontend.sequences import SequenceAccess
from vyre.vectors.aggregates import (
    BINARY_FUNCTIONS,
    MAX_COMPONENTS,
    UNARY_FUNCTIONS,
    Aggregate,
    Shape,
    apply_operator,
    construct_aggregate,
    is_aggregate_type,
    map_components,
    select_components,
)
from vyre.vectors.algebra import IMPLEMENTATIONS
from vyre_spec import BOOL, F64, I64, OPERATORS, BuildError, Type

_BINARY_SYNTAX = {spec.function: kind for kind, spec in BINARY_OPERATORS.items()}
_UNARY_SYNTAX = {spec.function: kind for kind, spec in UNARY_OPERATORS.items()}
_COMPONENTWISE_BUILTINS = frozenset(
    {*OPERATORS, "select", "bitcast", "workgroup_reduce", "workgroup_scan", "workgroup_broadcast"}
)


class VectorLowering:
    """The `ScalarArithmetic` of a kernel. It also translates the calls that take aggregates."""

    def __init__(self, sequences: SequenceAccess, call: CallTranslator) -> None:
        self.sequences = sequences
        self.call = call
        self.operators = sequences.operators
        self.numbers = sequences.numbers

    def apply_function(self, function: Callable[..., Any], *operands: Any) -> Any:
        operands = tuple(map(self.numbers.load_constant, operands))
        if kind := _BINARY_SYNTAX.get(function):
            return self.operators.apply_binary(kind, *operands)
        if kind := _UNARY_SYNTAX.get(function):
            return self.operators.apply_unary(kind, *operands)
        return self.call(function, operands, {})

    def get_common_type(self, numbers: Sequence[Any]) -> Type:
        numbers = list(map(self.numbers.load_constant, numbers))
        if all(isinstance(number, Number) and is_bool(number) for number in numbers):
            return BOOL
        return self.numbers.get_common_type(numbers) or (
            F64 if any(map(is_float, numbers)) else I64
        )

    def cast_number(self, number: Any, type_: Type) -> Any:
        return self.numbers.cast(self.numbers.load_constant(number), type_)

    def select_item(self, items: tuple[Any, ...], index: Any) -> Any:
        return self.sequences.load_item(items, index, "a vector or matrix")

    def call_special(self, name: str, aggregate: Aggregate, *arguments: Any) -> Any:
        """Translate `aggregate.__<name>__(*arguments)`, or return NotImplemented."""
        if name == "getitem":
            return select_components(self, aggregate, *arguments)
        if name == "bool":
            cause = f"{aggregate.description} is neither true nor false"
            raise BuildError(cause, "use any or all, or compare it")
        if name in UNARY_FUNCTIONS:
            return apply_operator(self, UNARY_FUNCTIONS[name], aggregate)
        is_reflected = name not in BINARY_FUNCTIONS
        function = BINARY_FUNCTIONS.get(name.removeprefix("r") if is_reflected else name)
        if function is None or len(arguments) != 1:
            return NotImplemented
        if name == "rmatmul" and isinstance(arguments[0], np.ndarray | Array):
            cause = "the order in which NumPy adds the terms of an array's @ is not defined"
            raise BuildError(cause, "convert the left operand, as in vyre.mat33(a)")
        other = self._load_operand(arguments[0], None if "matmul" in name else aggregate.shape)
        operands = (other, aggregate) if is_reflected else (aggregate, other)
        return apply_operator(self, function, *operands)

    def translate_call(
        self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        """Return `callee(*arguments)` if it makes or takes an aggregate, or else NotImplemented."""
        function: Callable[..., Any]
        shape = None
        if isinstance(callee, type) and issubclass(callee, Aggregate):
            function = lambda *operands: construct_aggregate(self, callee, operands)  # noqa: E731
            shape = callee.shape if len(arguments) == 1 else callee.shape[1:] or None
        elif isinstance(callee, FunctionType) and callee in IMPLEMENTATIONS:
            function = partial(IMPLEMENTATIONS[callee], self)
        elif is_aggregate_type(getattr(callee, "__self__", None)):  # `identity`
            return self.numbers.load_constant(call_at_compile_time(callee, *arguments, **keywords))
        elif any(isinstance(item, Aggregate) for item in arguments) and _is_componentwise(callee):
            function = partial(map_components, self, callee)
        else:
            return NotImplemented
        if keywords:
            cause = f"{callee.__name__} takes no keyword arguments with vectors or matrices"
            raise BuildError(cause, "pass them by position")
        operands = [self._load_operand(argument, shape) for argument in arguments]
        return call_at_compile_time(function, *operands)

    def _load_operand(self, operand: Any, shape: Shape | None) -> Any:
        """Return the items of `operand` if it is an array, whose shape is constant or `shape`."""
        if isinstance(operand, Array):
            shape = operand.constant_shape or shape
            if shape is None or math.prod(shape) > MAX_COMPONENTS:
                cause = f"this view of {operand.name} has no small, constant shape"
                raise BuildError(cause, "convert it, as in vyre.vec3(a[i])")
            return self.sequences.rows.load_elements(operand, shape)
        operand = self.sequences.rows.load_captured(operand)
        if type(operand) is not tuple:
            return operand
        return tuple(self._load_operand(item, shape and shape[1:]) for item in operand)


def _is_componentwise(callee: Any) -> bool:
    """Return whether `callee` is a scalar function that extends to each component."""
    if isinstance(callee, np.ufunc):
        return callee.signature is None and callee.nout == 1
    if callee is np.clip or callee is np.where:
        return True
    is_builtin = isinstance(callee, FunctionType) and callee.__module__.startswith("vyre.frontend")
    return is_builtin and callee.__name__ in _COMPONENTWISE_BUILTINS
