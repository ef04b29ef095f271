"""Lowerings of the numeric functions of Python, `math`, NumPy and vyre, for run-time values."""

import ast
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre.frontend.arithmetic.conversions import promote_types
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.traps import trap_if
from vyre.frontend.arithmetic.values import (
    Number,
    PythonInt,
    is_bool,
    is_dynamic,
    is_float,
    is_typed,
    require_number,
)
from vyre.frontend.translator import get_translator
from vyre_spec import BOOL, F16, F32, F64, I32, I64, OPERATORS, BuildError, Value
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.types import FLOATS, SMALL_INTEGERS

_MATH_FUNCTIONS = tuple(op for op in MATH_OPERATORS if not op.startswith(("ldexp", "frexp")))
"""The math operators on floats alone. Each has the same name in `math`."""
_ROUNDINGS = ("floor", "ceil", "trunc", "round")
_PREDICATES = ("is_nan", "is_inf", "is_finite")
_EXACT_OPERATORS = (*_PREDICATES, *_ROUNDINGS, "sign", "mod", "min", "max")
"""These do not round, so on f32 values they give the same result in f32 as in f64."""
_MAX_LDEXP_EXPONENT = 1 << 12
"""Scaling by more overflows or underflows every float."""
_DOMAIN_ERROR = "math domain error: {}", "test the argument first"


def apply_operator(op: str, *operands: Any) -> Number:
    """Apply the IR operator `op`. If all `operands` are Python numbers, so is the result."""
    numbers = get_translator().numbers
    if len(operands) != OPERATORS[op].arity:
        cause = f"{op} takes {OPERATORS[op].arity} arguments, not {len(operands)}"
        raise BuildError(cause, "pass that many")
    if type_ := numbers.get_common_type(operands):
        if type_ not in OPERATORS[op].types and F32 in OPERATORS[op].types:
            cause = f"{op} does not take {type_} in a kernel"
            raise BuildError(cause, f"cast the argument, as in {op}(vyre.f32(x))")
        return numbers.b.apply(op, *[numbers.coerce(operand, type_) for operand in operands])
    if any(map(is_float, operands)) or set(OPERATORS[op].types) <= set(FLOATS):
        return _apply_to_python_floats(op, operands)
    return _apply_to_python_integers(op, operands)


def _apply_to_python_floats(op: str, operands: tuple[Any, ...]) -> Number:
    numbers = get_translator().numbers
    if op in _MATH_FUNCTIONS:
        if not is_dynamic(operands):
            return require_number(
                get_translator().operators.fold_call(getattr(math, op), *operands)
            )
        return numbers.floats.apply_math_function(op, *operands)
    if op in _EXACT_OPERATORS:
        result = numbers.b.apply(op, *numbers.floats.get_operands(*operands))
        return result if result.type is BOOL else numbers.floats.to_python_float(result)
    return numbers.floats.apply_operator(op, *operands)


def _apply_to_python_integers(op: str, operands: tuple[Any, ...]) -> Number:
    numbers = get_translator().numbers
    integers = numbers.integers
    if op == "abs":
        return integers.get_magnitude(operands[0])
    if op == "sign":
        return integers.apply_operator("min", integers.apply_operator("max", operands[0], -1), 1)
    if op == "abs_diff":
        return integers.get_magnitude(integers.apply_operator("sub", *operands))
    values = [numbers.get_fixed_width(integers.to_python_int(operand)) for operand in operands]
    if any(value.type is not values[0].type or value.type.bits > 32 for value in values):
        raise BuildError(f"{op} needs an integer of a known width", "cast it, as in vyre.u32(x)")
    result = numbers.b.apply(op, *values)
    is_count = op in ("popcount", "clz", "ctz")
    return PythonInt(
        result, Interval.from_bounds(0, 32) if is_count else Interval.from_type(result.type)
    )


def _lower_math_function(op: str, *operands: Any) -> Number:
    """Lower the `math` function `op` on `operands`.

    It acts as NumPy's function if an operand is a typed float, and otherwise on Python floats.
    """
    numbers = get_translator().numbers
    if any(is_typed(operand) and is_float(operand) for operand in map(require_number, operands)):
        return apply_operator(op, *operands)
    reals = [numbers.floats.to_python_float(operand) for operand in operands]
    cause, fix = _DOMAIN_ERROR
    if op == "sqrt":
        numbers.floats.require_comparison(
            reals[0], "ge", 0.0, cause.format("sqrt of a negative number"), fix
        )
    if op == "mod":
        x, y = numbers.floats.get_operands(*reals)
        is_invalid = numbers.b.apply("is_nan", x % y) & (x == x) & (y == y)
        trap_if(numbers.b, is_invalid, cause.format("fmod of infinity, or by zero"), fix)
    return apply_operator(op, *reals)


def _lower_ufunc(op: str, *operands: Any) -> Value:
    """Lower NumPy's `op`, whose result is typed.

    Integer `operands` of a float op become the narrowest float type that holds them, or f64.
    """
    numbers = get_translator().numbers
    type_ = numbers.get_common_type(operands)
    is_real = any(map(is_float, operands))
    if not is_real and op in ("floor", "ceil", "trunc"):
        return numbers.coerce(operands[0], type_ or I64)
    if not is_real and I64 in OPERATORS[op].types:
        typed_operands = [numbers.coerce(operand, type_ or I64) for operand in operands]
        result = apply_operator(op, *typed_operands)
    elif type_ in FLOATS:
        result = apply_operator(op, *operands)
    elif type_ in SMALL_INTEGERS:
        real_type = promote_types(type_, F16)
        result = apply_operator(op, *[numbers.coerce(operand, real_type) for operand in operands])
    else:
        result = apply_operator(op, *map(numbers.floats.to_python_float, operands))
    return numbers.coerce(result, numbers.get_default_type(result))


def _to_numpy_float(x: Any) -> Value:
    """Return `x` as NumPy's math functions convert it."""
    numbers = get_translator().numbers
    if is_typed(require_number(x)) and x.type in (*FLOATS, *SMALL_INTEGERS):
        return numbers.coerce(x, x.type if is_float(x) else promote_types(x.type, F16))
    return numbers.coerce(numbers.floats.to_python_float(x), F64)


def _lower_math_ufunc(op: str, *operands: Any) -> Any:
    """Lower NumPy's math function `op`, which gives NaN or infinity where `math` would raise."""
    type_ = get_translator().numbers.get_common_type(operands)
    if type_ in FLOATS:
        return apply_operator(op, *operands)
    # A Python number takes the type of a typed operand, if there is one.
    return apply_operator(
        op, *[_to_numpy_float(x) if is_typed(x) or not type_ else x for x in operands]
    )


def _lower_numpy_power(base: Any, exponent: Any) -> Any:
    numbers = get_translator().numbers
    if is_float(require_number(base)) or is_float(require_number(exponent)):
        return _lower_math_ufunc("pow", base, exponent)
    type_ = numbers.get_common_type((base, exponent)) or I64
    return _lower_pow(numbers.coerce(base, type_), exponent)


def _lower_math_log(x: Any, base: Any = None) -> Any:
    logarithm = _lower_math_function("log", x)
    if base is None:
        return logarithm
    divisor = _lower_math_function("log", base)
    return get_translator().operators.apply_binary(ast.Div, logarithm, divisor)


def _lower_numpy_ldexp(x: Any, exponent: Any) -> Value:
    numbers = get_translator().numbers
    if is_float(require_number(exponent)):
        raise BuildError("the exponent of ldexp must be an integer", "convert it, as in int(n)")
    integers = numbers.integers
    at_least = integers.apply_operator("max", exponent, -_MAX_LDEXP_EXPONENT)
    clamped = integers.apply_operator("min", at_least, _MAX_LDEXP_EXPONENT)
    return numbers.b.apply("ldexp", _to_numpy_float(x), integers.truncate_to_type(clamped, I32))


def lower_ldexp(x: Any, exponent: Any) -> Number:
    """Lower `math.ldexp`, which gives a Python float unless `x` is a typed float."""
    if is_typed(x) and is_float(x):
        return _lower_numpy_ldexp(x, exponent)
    floats = get_translator().numbers.floats
    value = _to_numpy_float(_lower_float(x))
    result = _lower_numpy_ldexp(value, exponent)
    floats.check_math_result("ldexp", result, value)
    return floats.to_python_float(result)


def _lower_numpy_frexp(x: Any) -> tuple[Value, Value]:
    value = _to_numpy_float(x)
    return value.code.apply("frexp_mantissa", value), value.code.apply("frexp_exponent", value)


def lower_frexp(x: Any) -> tuple[Number, Number]:
    """Lower `math.frexp`, which gives Python numbers unless `x` is a typed float."""
    if is_typed(x) and is_float(x):
        return _lower_numpy_frexp(x)
    numbers = get_translator().numbers
    mantissa, exponent = _lower_numpy_frexp(_lower_float(x))
    return numbers.floats.to_python_float(mantissa), numbers.integers.to_python_int(exponent)


def _lower_where(condition: Any, if_true: Any, if_false: Any) -> Value:
    numbers = get_translator().numbers
    choices = require_number(if_true), require_number(if_false)
    type_ = numbers.get_common_type(choices)
    if type_ is None and not all(map(is_bool, choices)):
        selected = numbers.select_case([(numbers.cast(condition, BOOL), if_true)], if_false)
        return numbers.coerce(selected, F64 if is_float(selected) else I64)
    values = [numbers.coerce(choice, type_ or BOOL) for choice in choices]
    return numbers.cast(condition, BOOL).select(*values)


def _lower_clip(x: Any, a_min: Any, a_max: Any) -> Value:
    """Lower `np.clip`. `a_min` and `a_max` may be `None`, or integers outside the type of `x`."""
    numbers = get_translator().numbers
    bounds = [(op, bound) for op, bound in (("max", a_min), ("min", a_max)) if bound is not None]
    if not is_typed(require_number(x)):
        x = numbers.coerce(x, F64 if is_float(x) else I64)
    type_ = numbers.get_common_type([x, *[bound for _, bound in bounds]])
    assert type_
    for op, bound in bounds:
        if type_ in FLOATS:
            x = apply_operator(op, numbers.coerce(x, type_), bound)
        else:
            x = get_translator().operators.select_extreme(op, x, bound)
    return numbers.coerce(x, type_)


def _lower_divmod(x: Any, y: Any) -> tuple[Any, ...]:
    return tuple(
        get_translator().operators.apply_binary(op, x, y) for op in (ast.FloorDiv, ast.Mod)
    )


def _lower_pow(base: Any, exp: Any) -> Any:
    return get_translator().operators.apply_binary(ast.Pow, base, exp)


def _lower_int(x: Any) -> PythonInt:
    numbers = get_translator().numbers
    return (
        numbers.floats.truncate_to_int(x)
        if is_float(require_number(x))
        else numbers.integers.to_python_int(x)
    )


def _lower_float(x: Any) -> Number:
    return get_translator().numbers.floats.to_python_float(require_number(x))


def _round_to_int(op: str, x: Any) -> PythonInt:
    return _lower_int(apply_operator(op, x) if is_float(require_number(x)) else x)


_SHARED_NAMES = {
    "sqrt": "sqrt",
    "fmod": "mod",
    **{op.replace("_", ""): op for op in _PREDICATES},
}
_MATH_NAMES = {**_SHARED_NAMES, "fabs": "abs", **{op: op for op in _MATH_FUNCTIONS}}
_NUMPY_NAMES = {
    **_SHARED_NAMES,
    **{name: name for name in ("abs", "sign", "floor", "ceil", "trunc")},
    "minimum": "min",
    "maximum": "max",
    "rint": "round",
}

MATH_LOWERINGS: dict[Any, Callable[..., Any]] = {
    abs: partial(apply_operator, "abs"),
    divmod: _lower_divmod,
    float: _lower_float,
    int: _lower_int,
    pow: _lower_pow,
    np.clip: _lower_clip,
    np.where: _lower_where,
    **{getattr(math, op, round): partial(_round_to_int, op) for op in _ROUNDINGS},
    **{getattr(math, name): partial(_lower_math_function, op) for name, op in _MATH_NAMES.items()},
    **{getattr(np, name): partial(_lower_ufunc, op) for name, op in _NUMPY_NAMES.items()},
    **{
        getattr(np, op): partial(_lower_math_ufunc, op) for op in _MATH_FUNCTIONS if hasattr(np, op)
    },
    math.frexp: lower_frexp,
    math.ldexp: lower_ldexp,
    math.log: _lower_math_log,
    np.frexp: _lower_numpy_frexp,
    np.ldexp: _lower_numpy_ldexp,
    np.power: _lower_numpy_power,
}
