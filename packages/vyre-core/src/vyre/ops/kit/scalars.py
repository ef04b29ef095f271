"""Scalar ops, which apply elementwise to arrays and can be called from kernels and from the IR."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, update_wrapper
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from vyre.annotations import KernelType, resolve_element_type
from vyre.array import DeviceArray, import_gpu_array
from vyre.frontend.arithmetic.values import is_bool, is_float, is_typed, require_number
from vyre.frontend.elementwise import broadcast_and_flatten, get_broadcast_shape
from vyre.frontend.function import function
from vyre.frontend.translator import BUILTIN_LOWERINGS, get_translator
from vyre.ops.kit.arguments import (
    Where,
    get_element_type,
    parse_array,
    parse_array_as,
    parse_indices,
    to_scalar,
)
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.narrowing import narrow_to_u32
from vyre.plans import Array, Size, plan
from vyre_spec import (
    BOOL,
    BYTES,
    F32,
    F64,
    I64,
    U8,
    U32,
    ArgumentError,
    BuildError,
    Function,
    Operator,
    Type,
    Value,
)
from vyre_spec.builder import FunctionBuilder
from vyre_spec.limits import U32_MAX
from vyre_spec.ops import load_installed_ops
from vyre_spec.types import INTEGERS

if TYPE_CHECKING:
    type T = Any
else:
    T = TypeVar("T")

_PYTHON_NUMBER_TYPES = (bool, int, float)
_FIXED_PARAMETER_NAMES = {BOOL: "condition", U32: "count"}


class ScalarOp:
    """An op on scalars. All operands have one common type, except bool and u32 count parameters."""

    def __init__(
        self,
        op_id: str,
        definition: Callable[..., Any],
        compute: Callable[..., Any],
        types: Sequence[Type],
        *,
        modular_count: bool = False,
    ) -> None:
        """Create the op `op_id` for `types`, with the signature and docstring of `definition`.

        `compute` takes builder values. A count that does not fit a u32 traps, unless
        `modular_count` says that the op is periodic in it, as a rotation is.
        """
        self.id = op_id
        self.types = types
        self._compute = compute
        self._has_modular_count = modular_count
        update_wrapper(self, definition)
        self._operand_signature = inspect.signature(definition)
        parameters = self._operand_signature.parameters
        self._fixed_types = {
            name: resolve_element_type(parameter.annotation)
            for name, parameter in parameters.items()
        }
        self.count_descriptions = tuple(
            f"argument {name!r} of {op_id}" if fixed is U32 and not modular_count else ""
            for name, fixed in self._fixed_types.items()
        )
        """For each operand, its name in a trap's message if it is range-checked, or else ""."""
        self._generic_arity = None if any(self._fixed_types.values()) else len(parameters)
        backend = inspect.Parameter(
            "backend", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Where
        )
        self.__signature__ = self._operand_signature.replace(
            parameters=[*parameters.values(), backend]
        )
        self.__doc__ = f"{inspect.getdoc(definition)}\n\nTypes: {', '.join(types)}."
        BUILTIN_LOWERINGS[self] = self._lower_in_kernel

    def __call__(self, *operands: Any, backend: Where = None, **keywords: Any) -> Any:
        """Apply the op elementwise to `operands` and `keywords` on `backend`, or to builder values.

        Host arrays broadcast. A device array must have the result's shape or be 0-dimensional.
        """
        if operands and isinstance(operands[0], Value):
            return self._apply_to_values(*operands)
        if not keywords and self._are_uniform_device_arrays(operands):
            shape = operands[0].shape
            return _apply_elementwise(self, math.prod(shape), operands, backend=backend).reshape(
                shape
            )
        arguments = self._bind_operands(operands, keywords, ArgumentError)
        arguments = {name: import_gpu_array(value, name) for name, value in arguments.items()}
        typed = {
            name: parse_array(name, value, self.types)
            for name, value in arguments.items()
            if not self._fixed_types[name] and not _is_python_value(value)
        }
        common_type = self._infer_common_type(
            typed, [v for n, v in arguments.items() if not self._fixed_types[n]]
        )
        arrays = {
            name: typed[name] if name in typed else self._convert_operand(name, value, common_type)
            for name, value in arguments.items()
        }
        shape = get_broadcast_shape({name: array for name, array in arrays.items() if array.ndim})
        inputs = tuple(_flatten_operand(array, shape) for array in arrays.values())
        result = _apply_elementwise(self, math.prod(shape), inputs, backend=backend)
        return result.reshape(shape) if shape else to_scalar(result)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_op, (self.id,)

    def functions(self, types: tuple[Type, ...]) -> list[Function]:
        """Return the IR functions that implement the op for operands of `types`."""
        self._check_types(types)
        params = dict(zip(self._fixed_types, types, strict=True))
        name = f"{self.id}({', '.join(types)})"
        return [
            FunctionBuilder().function(
                name, params, lambda _, *values: self._apply_to_values(*values)
            )
        ]

    def _are_uniform_device_arrays(self, operands: Sequence[Any]) -> bool:
        """Return whether `operands` are device arrays of equal dtype and shape: the fast path."""
        kinds = {type(x) is DeviceArray and (x.dtype, x.shape) for x in operands}
        kind = kinds.pop() if len(kinds) == 1 and len(operands) == self._generic_arity else None
        return bool(kind and kind[1] and resolve_element_type(kind[0]) in self.types)

    def _lower_in_kernel(self, *operands: Any, **keywords: Any) -> Any:
        numbers = get_translator().numbers
        arguments = self._bind_operands(operands, keywords, BuildError)
        generic = [value for name, value in arguments.items() if not self._fixed_types[name]]
        types = [value.type for value in map(require_number, generic) if is_typed(value)]
        common_type = next(iter(types), None) or self._select_default_type(
            has_float=any(map(is_float, generic)), are_bools=all(map(is_bool, generic))
        )

        def convert_operand(name: str, value: Any) -> Value:
            fixed = self._fixed_types[name]
            if isinstance(value, Value) and (fixed or is_typed(value)):
                return value
            if fixed is U32 and self._has_modular_count:
                return numbers.integers.truncate_to_type(value, U32)
            return numbers.coerce(value, fixed or common_type, f"argument {name!r} of {self.id}")

        values = [convert_operand(name, value) for name, value in arguments.items()]
        self._check_types([value.type for value in values])
        return self._apply_to_values(
            *get_translator().call(_narrow_counts, [self.count_descriptions, tuple(values), 0], {})
        )

    def _apply_to_values(self, *values: Value) -> Any:
        self._check_types([value.type for value in values])
        pairs = zip(values, self._fixed_types.values(), strict=True)
        return self._compute(*[x.cast(t) if t and x.type is not t else x for x, t in pairs])

    def _check_types(self, types: Sequence[Type]) -> None:
        pairs = list(zip(types, self._fixed_types.values(), strict=False))
        generic_types = {type_ for type_, fixed in pairs if not fixed}
        fixed_types_match = all(
            t in (INTEGERS if fixed is U32 else [fixed]) for t, fixed in pairs if fixed
        )
        if (
            len(types) != len(self._fixed_types)
            or len(generic_types) != 1
            or not fixed_types_match
            or generic_types - {*self.types}
        ):
            expected = ", ".join(fixed or "T" for fixed in self._fixed_types.values())
            fix = f"pass ({expected}), where T is one of {', '.join(self.types)}"
            raise BuildError(f"{self.id} does not take ({', '.join(types)})", fix)

    def _bind_operands(
        self, operands: Sequence[Any], keywords: dict[str, Any], error_type: type[Exception]
    ) -> dict[str, Any]:
        if not keywords and len(operands) == len(self._fixed_types):
            return dict(zip(self._fixed_types, operands, strict=True))
        try:
            return dict(self._operand_signature.bind(*operands, **keywords).arguments)
        except TypeError as bind_error:
            fix = f"pass ({', '.join(self._fixed_types)})"
            raise error_type(f"{self.id}: {bind_error}", fix) from None

    def _infer_common_type(self, typed: dict[str, Any], arguments: Sequence[Any]) -> Type:
        element_types = {get_element_type(array) for array in typed.values()}
        if len(element_types) > 1:
            types = {name: array.dtype.name for name, array in typed.items()}
            raise ArgumentError(f"operand dtypes differ: {types}", "convert them to one dtype")
        if element_types:
            return element_types.pop()
        kinds = {parse_array("an operand", value).dtype.kind for value in arguments}
        return self._select_default_type(has_float="f" in kinds, are_bools=kinds == {"b"})

    def _select_default_type(self, *, has_float: bool, are_bools: bool) -> Type:
        """Return the type for operands that are all Python numbers, on the host or in a kernel.

        `has_float` is whether any operand is a float, and `are_bools` whether all are bools.
        """
        candidates = (F64, F32) if has_float else (BOOL, I64) if are_bools else (I64, F64, F32)
        return next((type_ for type_ in candidates if type_ in self.types), self.types[0])

    def _convert_operand(self, name: str, value: Any, common_type: Type) -> Any:
        if self._fixed_types[name] is U32 and not _is_python_value(value):
            return parse_indices(name, value)
        if self._fixed_types[name] is U32 and self._has_modular_count and type(value) is int:
            value &= U32_MAX
        return parse_array_as(name, value, self._fixed_types[name] or common_type)


def _flatten_operand(array: Any, shape: tuple[int, ...]) -> Any:
    """Return `array` broadcast to `shape` and flattened, or as a scalar if it is 0-dimensional."""
    if array.ndim:
        return broadcast_and_flatten(array, shape)
    return array[()] if isinstance(array, np.ndarray) else array


def _find_op(op_id: str) -> Any:
    return next(record.definition for record in load_installed_ops() if record.id == op_id)


def _is_python_value(value: Any) -> bool:
    return type(value) in (*_PYTHON_NUMBER_TYPES, list, tuple, range)


@plan
def _apply_elementwise(op: ScalarOp, count: Size, operands: tuple[Array, ...]) -> Array:
    operands = tuple(replace(a, element=U8) if a.element is BYTES else a for a in operands)
    result = op.functions(tuple(array.element for array in operands))[-1].returns
    return mapped(_make_element_function(op), result, count, operands)


@cache
def _make_element_function(op: ScalarOp) -> Any:
    descriptions = op.count_descriptions
    return function(lambda index, *operands: op(*_narrow_counts(descriptions, operands, index)))


@function
def _narrow_counts(descriptions: tuple[str, ...], operands: Any, trap_value: Any) -> Any:
    """Convert to u32 each of `operands` whose entry in `descriptions` is not empty.

    One that does not fit traps with its description and `trap_value`.
    """
    return [
        narrow_to_u32(operand, description, trap_value) if description else operand
        for description, operand in zip(descriptions, operands, strict=True)
    ]


def make_operator_definition(name: str, operator: Operator) -> Callable[..., Any]:
    """Return a function `name` that applies `operator` to builder values, with its signature."""

    def apply_operator(*values: Value) -> Value:
        return values[0].code.apply(operator.name, *values)

    def get_annotation(types: Sequence[Type]) -> Any:
        varies = len(set(types)) > 1 or len(types) == 1
        return T if varies else bool if types[0] is BOOL else KernelType(types[0])

    letters = iter("abc")
    operands = [
        inspect.Parameter(
            next(letters)
            if (kind := get_annotation(types)) is T
            else _FIXED_PARAMETER_NAMES[types[0]],
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            annotation=kind,
        )
        for types in zip(*operator.signatures, strict=True)
    ]
    returns = get_annotation(list(operator.signatures.values()))
    vars(apply_operator)["__signature__"] = inspect.Signature(operands, return_annotation=returns)
    apply_operator.__name__ = apply_operator.__qualname__ = name
    apply_operator.__doc__ = f"Apply the IR operator `{operator.name}`: {operator.summary}."
    return apply_operator
