"""Calls that are not inlined: casts, constructors, constant folding and builtin lowerings."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from vyre.annotations import KernelType, resolve_element_type
from vyre.frontend.arithmetic.operators import Operators
from vyre.frontend.arithmetic.values import (
    describe_type,
    get_numpy_constant,
    is_dynamic,
    is_float,
    is_typed,
    require_number,
)
from vyre.frontend.arrays import Array
from vyre.frontend.constexpr_limits import call_at_compile_time, check_tuple_size
from vyre.frontend.named_tuples import is_named_tuple_class
from vyre.frontend.ranges import RuntimeSequence
from vyre.frontend.strings import DeferredString
from vyre_spec import BYTES, U32, BuildError, Type, Value

type Lowerings = Mapping[Any, Callable[..., Any]]
"""For each callable, the function that translates a call of it in a kernel."""

MISSING_FUNCTION_FIX = (
    "write it as a @vyre.function from arithmetic and vyre's math functions, "
    "or compute it outside the kernel"
)
_PURE_FUNCTIONS = (
    *(abs, all, any, bin, bool, chr, divmod, float, hex, int, isinstance, len),
    *(max, min, ord, pow, round, sorted, sum),
    *filter(callable, vars(math).values()),
)
_PURE_FUNCTION_IDS = frozenset(map(id, _PURE_FUNCTIONS))
"""Matched by identity, because `math.gcd` belongs to another module on Python 3.15."""
_TYPES_WITH_PURE_METHODS = (int, float, str, bytes, range, tuple)
_SPECIAL_METHOD_NAMES = {
    id(function): function.__name__
    for function in (
        *(abs, bool, divmod, float, int, len, pow, round),
        *(math.ceil, math.floor, math.trunc),
    )
}


class BuiltinCalls:
    """Translates calls of types, and of the functions of Python, `math`, NumPy and vyre."""

    def __init__(self, operators: Operators, lowerings: Lowerings) -> None:
        self.operators = operators
        self.lowerings = lowerings
        self.numbers = operators.numbers

    def translate_call(
        self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        """Return `callee(*arguments, **keywords)`, folded if it is pure and they are constants."""
        owner = getattr(callee, "__self__", None)
        if is_named_tuple_class(type(owner)) and callee.__name__ == "_replace":
            return check_tuple_size(call_at_compile_time(callee, *arguments, **keywords))
        if id(callee) in _SPECIAL_METHOD_NAMES and arguments and not keywords:
            result = self.operators.call_special(_SPECIAL_METHOD_NAMES[id(callee)], *arguments)
            if result is not NotImplemented:
                return result
        if _is_pure(callee):
            constants = list(map(get_numpy_constant, arguments))
            if _are_static(constants, keywords) and not is_dynamic(owner):
                return self.operators.fold_call(callee, *constants, **keywords)
        lowering = self.lowerings.get(callee) if callee.__hash__ else None
        if lowering:
            call_at_compile_time(_check_signature, lowering, len(arguments), *keywords)
            return lowering(*arguments, **keywords)
        type_ = resolve_element_type(callee)
        if type_ and type_ is not BYTES and not keywords:
            if isinstance(callee, type) and issubclass(callee, np.integer) and len(arguments) == 1:
                return self._construct_numpy_integer(type_, arguments[0])
            return self._construct_value(type_, arguments)
        name = getattr(callee, "__name__", describe_type(callee))
        fix = "mark it @vyre.function" if isinstance(callee, FunctionType) else MISSING_FUNCTION_FIX
        raise BuildError(f"{name} cannot be called in a kernel", fix)

    def _construct_value(self, type_: Type, operands: Sequence[Any]) -> Value:
        """Return `vyre.<type_>(*operands)`: a cast, or a vector of those lanes."""
        numbers = self.numbers
        if len(operands) == type_.lanes > 1:
            return numbers.b.vector(*[numbers.coerce(lane, U32, "a lane") for lane in operands])
        if len(operands) != 1:
            raise BuildError(f"{type_} does not take {len(operands)} arguments", "pass one value")
        return numbers.cast(operands[0], type_)

    def _construct_numpy_integer(self, type_: Type, operand: Any) -> Value:
        """Convert `operand` as NumPy's constructor of `type_` does: only a typed integer wraps."""
        numbers = self.numbers
        number = require_number(operand)
        if is_float(number):
            return numbers.integers.truncate_to_type(
                numbers.floats.truncate_to_int(number, type_), type_
            )
        return numbers.cast(number, type_) if is_typed(number) else numbers.coerce(number, type_)


def _are_static(arguments: Sequence[Any], keywords: dict[str, Any]) -> bool:
    """Return whether all `arguments` and `keywords` are known at compile time."""
    if is_dynamic((*arguments, *keywords.values())):
        return False
    return not any(
        isinstance(argument, Array | DeferredString | RuntimeSequence) for argument in arguments
    )


@cache
def _check_signature(function: Callable[..., Any], positional_count: int, *keywords: str) -> None:
    """Raise TypeError unless `function` takes `positional_count` arguments and `keywords`."""
    inspect.signature(function).bind(*range(positional_count), **dict.fromkeys(keywords))


def _is_pure(callee: Any) -> bool:
    """Return whether a call of `callee` on constants can be folded at compile time."""
    if isinstance(callee, KernelType):
        return False
    if type(getattr(callee, "__self__", None)) in _TYPES_WITH_PURE_METHODS:
        # Special methods would bypass the size limits that their operators have.
        return not callee.__name__.startswith("_")
    return id(callee) in _PURE_FUNCTION_IDS or isinstance(callee, np.ufunc)
