"""Emits an `Operation` on scalars. Its device function is translated once for each signature."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import count
from typing import Any

from vyre.annotations import resolve_element_type
from vyre.fusion.graph import DType, Operation
from vyre_spec import Builder, Type, Value
from vyre_spec.builder.function import FunctionBuilder
from vyre_spec.program import Function


@cache
def get_element_type(dtype: DType) -> Type:
    type_ = resolve_element_type(dtype)
    assert type_
    return type_


def emit_operation(b: Builder, operation: Operation, operands: Sequence[Value]) -> Value:
    """Return `operation` of `operands`, which are values of the builder `b`."""
    values = list(map(_cast_value, operands, operation.operand_dtypes))
    if operation.function:
        types = tuple([value.type for value in values])
        values = [b.call(_translate_function(operation.name, operation.function, types), *values)]
    return _cast_value(values[0], operation.dtype)


def _cast_value(value: Value, dtype: DType) -> Value:
    """Return `value` as `dtype`. A cast to its own type would change the bits of a NaN."""
    type_ = get_element_type(dtype)
    return value if value.type is type_ else value.cast(type_)


@lru_cache(maxsize=4096)
def _translate_function(
    name: str, function: Callable[..., Any], types: tuple[Type, ...]
) -> Function:
    parameters = dict(zip(map("x{}".format, count()), types, strict=False))
    return FunctionBuilder().function(
        "_".join((name, *types)), parameters, lambda _, *values: function(*values)
    )
