"""The math operators, defined as IR functions.

Each is written once for f32 and f64, in that format's own arithmetic and integers of its width.
Work that few arguments need is behind a branch. f16 and bf16 apply the f32 operator.

Except for the sign that `copysign` copies, no result depends on the bits of a NaN, so a compiler
may skip canonicalization everywhere but in the result.
"""

from collections.abc import Callable
from functools import cache

from vyre_spec.builder import FunctionBuilder, Value
from vyre_spec.node import replace_fields
from vyre_spec.operator_linking import link_operators
from vyre_spec.operators import MATH_OPERATORS, OPERATORS
from vyre_spec.program import Function, Program
from vyre_spec.transcendentals import (
    error_function,
    exponential,
    fields,
    inverse_trigonometric,
    logarithmic,
    roots,
    trigonometric,
)
from vyre_spec.types import F32, FLOATS, Type

_IMPLEMENTATIONS: dict[str, Callable[..., Value]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log": logarithmic.log,
    "log2": logarithmic.log2,
    "log10": logarithmic.log10,
    "log1p": logarithmic.log1p,
    "pow": logarithmic.power,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": inverse_trigonometric.asin,
    "acos": inverse_trigonometric.acos,
    "atan": inverse_trigonometric.atan,
    "atan2": inverse_trigonometric.atan2,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "asinh": logarithmic.asinh,
    "acosh": logarithmic.acosh,
    "atanh": logarithmic.atanh,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "cbrt": roots.cbrt,
    "hypot": roots.hypot,
    "copysign": fields.copysign,
    "nextafter": lambda x, y: fields.nextafter(x, y, x.type),
    "ldexp": fields.ldexp,
    "frexp_mantissa": lambda x: fields.frexp(x)[0],
    "frexp_exponent": lambda x: fields.frexp(x)[1],
}
assert tuple(_IMPLEMENTATIONS) == MATH_OPERATORS


@cache
def definition(op: str, type_: Type) -> Function:
    """Return the IR function that defines `op` on the float `type_`. It calls no other function."""

    def build_body(b: FunctionBuilder, *operands: Value) -> Value:
        if type_.bits > 16:
            result = _IMPLEMENTATIONS[op](*operands)
        else:
            widened = [x.cast(F32) if x.type is type_ else x for x in operands]
            is_format_specific = op == "nextafter"
            result = (
                fields.nextafter(widened[0], widened[1], type_)
                if is_format_specific
                else b.apply(op, *widened)
            )
        return result.cast(type_) if result.type in FLOATS else result  # canonicalizes a NaN

    parameters = dict(zip("ab", OPERATORS[op].get_operand_types(type_), strict=False))
    return FunctionBuilder().function(f"{op}_{type_}", parameters, build_body)


def link_definitions(program: Program) -> Program:
    """Return the valid `program` with calls of their definitions for its math operators.

    The result has the same meaning, and runs on a backend without the feature `math`.
    """
    while "math" in program.required_features:  # twice if a 16-bit definition applies an operator
        program = link_operators(program, MATH_OPERATORS, _get_linked_functions)
    return program


def _get_linked_functions(op: str, types: tuple[Type, ...]) -> list[Function]:
    function = definition(op, types[0])
    return [replace_fields(function, {"name": f"vyre2.{function.name}"})]
