"""The elementwise functions. Each has NumPy's type promotion, and a kernel's arithmetic."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

import vyre
from vyre.array import DeviceArray
from vyre.array.errors import ArrayValueError
from vyre.array_api import scalar_functions
from vyre.array_api.arguments import require_array
from vyre.array_api.creation import cast_array, zeros_like
from vyre.array_api.dtypes import BOOL, FLOAT_DTYPES, int64, promote_types
from vyre.array_api.ufuncs import OPERAND_TYPES, Ufunc, apply_ufunc
from vyre.fusion.graph import DType
from vyre_spec import Type
from vyre_spec.types import FLOATS

type Operand = DeviceArray | bool | int | float | np.generic


class UnaryFunction(Protocol):
    def __call__(self, x: DeviceArray, /) -> DeviceArray: ...


class BinaryFunction(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /) -> DeviceArray: ...


def _set_name[F](function: F, name: str, operands: str) -> F:
    function.__name__ = function.__qualname__ = name  # type: ignore[attr-defined]
    function.__doc__ = f"Return the array API's `{name}` of each element of {operands}."
    return function


def _define_unary(name: str, rule: np.ufunc, function: Callable[..., Any]) -> UnaryFunction:
    ufunc = Ufunc(name, rule, function)

    def apply_unary(x: DeviceArray, /) -> DeviceArray:
        return apply_ufunc(ufunc, x) if type(x) is DeviceArray else ufunc(x)

    return _set_name(apply_unary, name, "`x`")


def _define_binary(name: str, rule: np.ufunc, function: Callable[..., Any]) -> BinaryFunction:
    ufunc = Ufunc(name, rule, function)

    def apply_binary(x1: Operand, x2: Operand, /) -> DeviceArray:
        if type(x1) in OPERAND_TYPES and type(x2) in OPERAND_TYPES:
            return apply_ufunc(ufunc, x1, x2)
        return ufunc(x1, x2)

    return _set_name(apply_binary, name, "`x1` and `x2`")


def _define_comparison(name: str, rule: np.ufunc, function: Callable[..., Any]) -> BinaryFunction:
    apply_binary = _define_binary(name, rule, function)

    def compare(x1: Operand, x2: Operand, /) -> DeviceArray:
        return apply_binary(_make_comparable(x1, x2), _make_comparable(x2, x1))

    return _set_name(compare, name, "`x1` and `x2`")


def _make_comparable(operand: Any, other: Any) -> Any:
    """Return `operand`, or an infinity if it is an integer beyond the dtype of `other`."""
    if (
        type(operand) is not int
        or not isinstance(other, DeviceArray)
        or other.dtype in FLOAT_DTYPES
    ):
        return operand
    if 0 <= operand <= 127:  # every integer type has these
        return operand
    limits = np.iinfo(int64 if other.dtype == BOOL else other.dtype)
    return (
        operand
        if limits.min <= operand <= limits.max
        else np.float32(math.inf if operand > 0 else -math.inf)
    )


acos = _define_unary("acos", np.acos, lambda x: vyre.acos(x))
acosh = _define_unary("acosh", np.acosh, lambda x: vyre.acosh(x))
asin = _define_unary("asin", np.asin, lambda x: vyre.asin(x))
asinh = _define_unary("asinh", np.asinh, lambda x: vyre.asinh(x))
atan = _define_unary("atan", np.atan, lambda x: vyre.atan(x))
atanh = _define_unary("atanh", np.atanh, lambda x: vyre.atanh(x))
cos = _define_unary("cos", np.cos, lambda x: vyre.cos(x))
cosh = _define_unary("cosh", np.cosh, lambda x: vyre.cosh(x))
exp = _define_unary("exp", np.exp, lambda x: vyre.exp(x))
expm1 = _define_unary("expm1", np.expm1, lambda x: vyre.expm1(x))
log = _define_unary("log", np.log, lambda x: vyre.log(x))
log1p = _define_unary("log1p", np.log1p, lambda x: vyre.log1p(x))
log2 = _define_unary("log2", np.log2, lambda x: vyre.log2(x))
log10 = _define_unary("log10", np.log10, lambda x: vyre.log10(x))
sin = _define_unary("sin", np.sin, lambda x: vyre.sin(x))
sinh = _define_unary("sinh", np.sinh, lambda x: vyre.sinh(x))
sqrt = _define_unary("sqrt", np.sqrt, lambda x: vyre.sqrt(x))
tan = _define_unary("tan", np.tan, lambda x: vyre.tan(x))
tanh = _define_unary("tanh", np.tanh, lambda x: vyre.tanh(x))
abs = _define_unary("abs", np.absolute, lambda x: np.abs(x))
bitwise_invert = _define_unary(
    "bitwise_invert", np.invert, lambda x: (not x) if x.dtype.type is Type.BOOL else ~x
)
isfinite = _define_unary("isfinite", np.isfinite, lambda x: np.isfinite(x))
isinf = _define_unary("isinf", np.isinf, lambda x: np.isinf(x))
isnan = _define_unary("isnan", np.isnan, lambda x: np.isnan(x))
logical_not = _define_unary("logical_not", np.logical_not, lambda x: not x)
negative = _define_unary("negative", np.negative, lambda x: -x)
positive = _define_unary("positive", np.positive, lambda x: x)
reciprocal = _define_unary(
    "reciprocal", np.reciprocal, lambda x: 1 / x if x.dtype.type in FLOATS else x * (np.abs(x) == 1)
)
sign = _define_unary("sign", np.sign, lambda x: np.sign(x))
signbit = _define_unary("signbit", np.signbit, lambda x: vyre.copysign(x.dtype(1), x) < 0)
square = _define_unary("square", np.square, lambda x: x * x)
conj = _define_unary("conj", np.conjugate, lambda x: x)
ceil = _define_unary("ceil", np.ceil, lambda x: np.ceil(x))
floor = _define_unary("floor", np.floor, lambda x: np.floor(x))
trunc = _define_unary("trunc", np.trunc, lambda x: np.trunc(x))
round = _define_unary("round", np.floor, lambda x: np.rint(x) if x.dtype.type in FLOATS else x)

add = _define_binary("add", np.add, lambda x, y: x + y)
subtract = _define_binary("subtract", np.subtract, lambda x, y: x - y)
multiply = _define_binary("multiply", np.multiply, lambda x, y: x * y)
divide = _define_binary("divide", np.divide, lambda x, y: x / y)
floor_divide = _define_binary(
    "floor_divide", np.floor_divide, lambda x, y: scalar_functions.floor_divide(x, y)
)
remainder = _define_binary("remainder", np.remainder, lambda x, y: x % y)
atan2 = _define_binary("atan2", np.atan2, lambda x, y: vyre.atan2(x, y))
copysign = _define_binary("copysign", np.copysign, lambda x, y: vyre.copysign(x, y))
hypot = _define_binary("hypot", np.hypot, lambda x, y: vyre.hypot(x, y))
nextafter = _define_binary("nextafter", np.nextafter, lambda x, y: vyre.nextafter(x, y))
logaddexp = _define_binary(
    "logaddexp", np.logaddexp, lambda x, y: scalar_functions.log_add_exp(x, y)
)
maximum = _define_binary("maximum", np.maximum, lambda x, y: np.maximum(x, y))
minimum = _define_binary("minimum", np.minimum, lambda x, y: np.minimum(x, y))
bitwise_and = _define_binary("bitwise_and", np.bitwise_and, lambda x, y: x & y)
bitwise_or = _define_binary("bitwise_or", np.bitwise_or, lambda x, y: x | y)
bitwise_xor = _define_binary("bitwise_xor", np.bitwise_xor, lambda x, y: x ^ y)
bitwise_left_shift = _define_binary("bitwise_left_shift", np.left_shift, lambda x, y: x << y)
bitwise_right_shift = _define_binary("bitwise_right_shift", np.right_shift, lambda x, y: x >> y)
logical_and = _define_binary("logical_and", np.logical_and, lambda x, y: bool(x) & bool(y))
logical_or = _define_binary("logical_or", np.logical_or, lambda x, y: bool(x) | bool(y))
logical_xor = _define_binary("logical_xor", np.logical_xor, lambda x, y: bool(x) ^ bool(y))

equal = _define_comparison("equal", np.equal, lambda x, y: x == y)
not_equal = _define_comparison("not_equal", np.not_equal, lambda x, y: x != y)
less = _define_comparison("less", np.less, lambda x, y: x < y)
less_equal = _define_comparison("less_equal", np.less_equal, lambda x, y: x <= y)
greater = _define_comparison("greater", np.greater, lambda x, y: x > y)
greater_equal = _define_comparison("greater_equal", np.greater_equal, lambda x, y: x >= y)

_power = _define_binary("pow", np.power, lambda x, y: scalar_functions.power(x, y))
_CONSTANT_POWERS: dict[float, BinaryFunction] = {
    -1: _define_binary("pow_minus_1", np.power, lambda x, _: 1 / x),
    0.5: _define_binary("pow_half", np.power, lambda x, _: scalar_functions.square_root_power(x)),
    2: _define_binary("pow_2", np.power, lambda x, _: x**2),
    3: _define_binary("pow_3", np.power, lambda x, _: x**3),
    4: _define_binary("pow_4", np.power, lambda x, _: x**4),
}
_where = Ufunc(
    "where",
    lambda _, *types: (BOOL, *[promote_types(types)] * 3),
    lambda condition, x, y: vyre.select(condition, x, y),
)
_clip_above = Ufunc("clip_above", lambda dtype, _: [dtype] * 3, lambda x, y: np.minimum(x, y))
_clip_below = Ufunc("clip_below", lambda dtype, _: [dtype] * 3, lambda x, y: np.maximum(x, y))
_clip = Ufunc(
    "clip", lambda dtype, *_: [dtype] * 4, lambda x, y, z: np.minimum(np.maximum(x, y), z)
)


def pow(x1: Operand, x2: Operand, /) -> DeviceArray:
    """Return `x1 ** x2`. A Python exponent of 2, 3 or 4 multiplies, as in a kernel."""
    if type(x2) is not int and type(x2) is not float:
        return _power(x1, x2)
    if type(x2) is int and x2 < 0 and isinstance(x1, DeviceArray) and x1.dtype not in FLOAT_DTYPES:
        cause = f"an array of {x1.dtype} cannot be raised to the negative exponent {x2}"
        raise ArrayValueError(cause, "use a float array")
    return _CONSTANT_POWERS.get(x2, _power)(x1, x2)


def where(condition: DeviceArray, x1: Operand, x2: Operand, /) -> DeviceArray:
    """Return the element of `x1` where `condition` is true, and elsewhere that of `x2`."""
    return _where(condition, x1, x2)


def clip(x: DeviceArray, /, min: Operand | None = None, max: Operand | None = None) -> DeviceArray:
    """Return `x` limited to the range from `min` to `max`, which saturate to its dtype."""
    if require_array(x).dtype.kind in "iu":
        min, max = (_saturate_bound(bound, x.dtype) for bound in (min, max))
    if min is None:
        return cast_array(x, x.dtype) if max is None else _clip_above(x, max)
    return _clip_below(x, min) if max is None else _clip(x, min, max)


def _saturate_bound(bound: Any, dtype: DType) -> Any:
    """Return `bound` within the limits of the integer `dtype`. A cast of an integer would wrap."""
    limits = np.iinfo(dtype)
    if isinstance(bound, int | float | np.generic):
        number: Any = bound.item() if isinstance(bound, np.generic) else bound
        return min(max(number, limits.min), limits.max)
    if isinstance(bound, DeviceArray) and not np.can_cast(bound.dtype, dtype):
        return clip(bound, limits.min, limits.max) if bound.dtype.kind in "iu" else bound
    return bound


def real(x: DeviceArray, /) -> DeviceArray:
    """Return `x`, since every array is real."""
    return require_array(x)


def imag(x: DeviceArray, /) -> DeviceArray:
    """Return zeros like `x`, since every array is real."""
    return zeros_like(x)
