"""Applies a scalar function to arrays and numbers, with broadcasting and type promotion."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import vyre
from vyre.array import DeviceArray, import_gpu_array
from vyre.array.device_array import ArrayView
from vyre.array.dtypes import parse_dtype
from vyre.array.errors import DTypeError
from vyre.array_api.arguments import broadcast_shapes
from vyre.array_api.creation import asarray
from vyre.array_api.dtypes import (
    BOOL,
    bfloat16,
    float16,
    get_operand_type,
    promote_types,
)
from vyre.fusion.compiled_call import NUMBER_TYPES
from vyre.fusion.dispatch import Constant, parameterized_function
from vyre.fusion.graph import DType, Operation, Parameter
from vyre.fusion.scalars import create_scalar
from vyre.fusion.trace import TracedArray, get_trace

type TypeRule = Callable[..., Sequence[DType]]
"""Maps the dtypes and weak classes of operands to their dtypes, followed by the result's."""

OPERAND_TYPES = NUMBER_TYPES | {DeviceArray, ArrayView, TracedArray, Parameter}


class Ufunc(Constant):
    """The scalar `function`, whose operands and result have the dtypes that `type_rule` gives.

    A NumPy ufunc stands for its own rule.
    """

    def __init__(
        self, name: str, type_rule: np.ufunc | TypeRule, function: Callable[..., Any]
    ) -> None:
        self.name = name
        self._type_rule = type_rule
        self._function = function
        self._device_function: Callable[..., Any] | None = None

    def __call__(self, *operands: Any) -> DeviceArray:
        if not OPERAND_TYPES.issuperset(map(type, operands)):
            operands = import_operands(operands)
        return apply_ufunc(self, *operands)

    def resolve_operation(self, operands: Sequence[Any]) -> Operation:
        """Return the operation on the arrays and numbers `operands`."""
        types = list(map(get_operand_type, operands))
        rule = self._type_rule
        try:
            *dtypes, dtype = (
                _apply_numpy_rule(rule, types) if isinstance(rule, np.ufunc) else rule(*types)
            )
        except TypeError:
            names = " and ".join(getattr(type_, "__name__", str(type_)) for type_ in types)
            raise DTypeError(f"{self.name} does not support {names}", "cast with astype") from None
        self._device_function = self._device_function or vyre.function(self._function)
        return Operation(self.name, self._device_function, tuple(dtypes), dtype)


@parameterized_function
def apply_ufunc(ufunc: Ufunc, *operands: Any) -> DeviceArray:
    """Return `ufunc` of `operands`, which are device arrays and numbers."""
    shapes = [operand.shape for operand in operands if isinstance(operand, DeviceArray)]
    if not shapes:
        raise DTypeError(f"{ufunc.name} got no device array", "convert an operand with asarray")
    operation = ufunc.resolve_operation(operands)
    converted = [
        operand if isinstance(operand, DeviceArray) else create_scalar(operand, dtype)
        for operand, dtype in zip(operands, operation.operand_dtypes, strict=True)
    ]
    return get_trace().record_map(operation, converted, broadcast_shapes(*shapes))


def import_operands(operands: Sequence[Any]) -> tuple[Any, ...]:
    """Return `operands` as device arrays and numbers. A host array goes to the others' device."""
    if any(isinstance(operand, str | bytes) for operand in operands):
        raise DTypeError("an operand is a string", "pass a number or an array")
    imported = [
        x if type(x) in OPERAND_TYPES else import_gpu_array(x, "the operand") for x in operands
    ]
    device = next((x.device for x in imported if isinstance(x, DeviceArray)), None)
    if device is None:
        names = " and ".join(type(operand).__name__ for operand in operands)
        raise DTypeError(f"expected a device array, not {names}", "convert it with asarray")
    return tuple([x if type(x) in OPERAND_TYPES else asarray(x, device=device) for x in imported])


def _apply_numpy_rule(ufunc: np.ufunc, types: Sequence[Any]) -> list[DType]:
    """Return the dtypes of the loop of `ufunc` for `types`, with bfloat16 treated like float16."""
    has_bfloat = any(isinstance(type_, np.dtype) and type_ == bfloat16 for type_ in types)
    if has_bfloat:
        common = promote_types(types)
        types = [float16 if common == bfloat16 else common] * len(types)
    dtypes = ufunc.resolve_dtypes((*[BOOL if type_ is bool else type_ for type_ in types], None))
    return [bfloat16 if has_bfloat and x == float16 else parse_dtype(x) for x in dtypes]
