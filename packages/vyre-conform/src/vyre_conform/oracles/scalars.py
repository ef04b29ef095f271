"""Oracles for `primitive`, using NumPy and Python integers."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from vyre_conform.oracles import Draw, Near, Oracles
from vyre_conform.reference.values import Values
from vyre_spec import BOOL, F32, F64, U32, Type
from vyre_spec.types import FLOATS, INTEGERS, NUMBERS, SCALARS

oracles = Oracles()

_NARROW_FLOATS = tuple(type_ for type_ in FLOATS if type_ is not F64)


def _draw_operands(roles: str, types: Sequence[Type], draw: Draw) -> tuple[Values, ...]:
    """Return one column of random operands from `draw` per character of `roles`.

    `n` is a u32 count, `?` is a condition, and any other character is an operand of one of `types`.
    """
    type_ = draw.type(types)
    columns = [draw.values({"n": U32, "?": BOOL}.get(role, type_)) for role in roles]
    for role, column in zip(roles[1:], columns[1:], strict=True):
        if role == "n":
            column[::2] %= 70
        elif column.dtype == columns[0].dtype:
            column[::5] = columns[0][::5]
    return tuple(columns)


def _register_primitive(
    name: str, roles: str, types: Sequence[Type], compute_result: Callable[..., Any]
) -> None:
    oracles.of(f"primitive.{name}", partial(_draw_operands, roles, types))(compute_result)


def _vectorize_integer_op(
    function: Callable[..., int], *, saturates: bool = False
) -> Callable[..., Values]:
    """Vectorize `function`, which takes the bit width and Python integers.

    Its result wraps to the operand type, or is clamped to it if `saturates` is set.
    """

    def compute_result(*columns: Values) -> Values:
        dtype = columns[0].dtype
        width = 8 * columns[0].itemsize
        low = np.iinfo(dtype).min
        high = np.iinfo(dtype).max
        exact = map(partial(function, width), *[column.tolist() for column in columns])
        clamped = (min(max(x, low), high) for x in exact) if saturates else exact
        return np.fromiter((x % (1 << width) for x in clamped), f"u{dtype.itemsize}").view(dtype)

    return compute_result


def _dispatch_by_dtype(
    on_floats: Callable[..., Any], on_integers: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a function that calls `on_integers` or `on_floats` according to the dtype.

    Floats are compared by value, because NumPy does not specify the bits of NaNs and some zeros.
    """
    return lambda a, *rest: (
        on_integers(a, *rest) if a.dtype.kind in "iu" else Near(on_floats(a, *rest), a.dtype)
    )


def _wrap_numeric_op(function: Callable[..., Any]) -> Callable[..., Any]:
    return _dispatch_by_dtype(function, function)


def _format_binary(width: int, x: int) -> str:
    return f"{x % (1 << width):0{width}b}"


def _rotate_left(width: int, x: int, count: int) -> int:
    digits = _format_binary(width, x)
    return int(digits[count % width :] + digits[: count % width], 2)


def _extract_bits(a: Values, offset: Values, count: Values) -> Values:
    def extract_field(width: int, x: int, offset: int, count: int) -> int:
        digits = _format_binary(width, x)[::-1][offset : offset + count][::-1]
        return int(digits or "0", 2) - ((a.dtype.kind == "i" and digits[:1] == "1") << len(digits))

    return _vectorize_integer_op(extract_field)(a, offset, count)


def _insert_bits(width: int, x: int, bits: int, offset: int, count: int) -> int:
    old, new = (_format_binary(width, value)[::-1] for value in (x, bits))
    return int((old[:offset] + new[:count] + old[offset + count :])[:width][::-1], 2)


def _divide_truncating(_: int, x: int, y: int) -> int:
    return y and math.trunc(Fraction(x, y))


def _compute_abs_diff(a: Values, b: Values) -> Any:
    return (np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}")


def _compute_float_midpoint(a: Values, b: Values) -> Any:
    half = a.dtype.type(0.5)
    return np.where(np.isfinite(a + b), (a + b) * half, a * half + b * half)


def _compute_exact_fma(x: float, y: float, z: float) -> float:
    if not all(map(math.isfinite, (x, y, z))):
        return z if math.isfinite(x) and math.isfinite(y) else x * y + z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _compute_fma(*columns: Values) -> Near:
    exact = map(_compute_exact_fma, *[column.astype(np.float64).tolist() for column in columns])
    return Near(np.fromiter(exact, np.float64), columns[0].dtype, ulps=0.51)


def _compare_total_order(a: Values, b: Values) -> Any:
    def to_ordered_integer(x: Values) -> Values:
        magnitude = abs(x).view(f"i{x.itemsize}")
        return np.where(np.signbit(x), -1 - magnitude, magnitude)

    return to_ordered_integer(a) <= to_ordered_integer(b)


def _evaluate_transcendental(function: Callable[..., Any], a: Values) -> Near:
    return Near(function(a.astype(np.float64)), a.dtype, ulps=2)


_INTEGER_OPS: dict[str, tuple[str, Callable[..., int]]] = {
    "bitwise.shl": ("an", lambda width, x, count: x << (count % width)),
    "bitwise.shr": ("an", lambda width, x, count: x >> (count % width)),
    "bitwise.rotl": ("an", _rotate_left),
    "bitwise.rotr": ("an", lambda width, x, count: _rotate_left(width, x, -count)),
    "bitwise.popcount": ("a", lambda width, x: _format_binary(width, x).count("1")),
    "bitwise.clz": ("a", lambda width, x: (_format_binary(width, x) + "1").index("1")),
    "bitwise.ctz": ("a", lambda width, x: (_format_binary(width, x)[::-1] + "1").index("1")),
    "bitwise.reverse_bits": ("a", lambda width, x: int(_format_binary(width, x)[::-1], 2)),
    "bitwise.insert_bits": ("abnn", _insert_bits),
    "math.div_floor": ("ab", lambda _, x, y: y and x // y),
    "math.div_ceil": ("ab", lambda _, x, y: y and -(-x // y)),
    "math.gcd": ("ab", lambda _, x, y: math.gcd(x, y)),
    "math.lcm": ("ab", lambda _, x, y: math.lcm(x, y)),
}
for _name, (_roles, _function) in _INTEGER_OPS.items():
    _register_primitive(_name, _roles, INTEGERS, _vectorize_integer_op(_function))

for _name in ("and", "or", "xor"):
    _register_primitive(
        f"bitwise.{_name}", "ab", (*INTEGERS, BOOL), getattr(np, f"bitwise_{_name}")
    )
_register_primitive("bitwise.not", "a", INTEGERS, np.invert)
_register_primitive("bitwise.extract_bits", "ann", INTEGERS, _extract_bits)
_register_primitive("bitwise.byte_swap", "a", INTEGERS, np.ndarray.byteswap)

for _name in ("add", "sub", "mul"):
    _exact = partial(lambda op, _, x, y: op(x, y), getattr(operator, _name))
    _register_primitive(f"math.{_name}", "ab", NUMBERS, _wrap_numeric_op(getattr(operator, _name)))
    _register_primitive(
        f"math.{_name}_sat", "ab", INTEGERS, _vectorize_integer_op(_exact, saturates=True)
    )
_register_primitive(
    "math.div",
    "ab",
    NUMBERS,
    _dispatch_by_dtype(np.divide, _vectorize_integer_op(_divide_truncating)),
)
_register_primitive(
    "math.mod",
    "ab",
    NUMBERS,
    _dispatch_by_dtype(
        np.fmod, _vectorize_integer_op(lambda w, x, y: y and x - y * _divide_truncating(w, x, y))
    ),
)
_register_primitive("math.abs", "a", NUMBERS, _wrap_numeric_op(np.abs))
_register_primitive("math.abs_diff", "ab", INTEGERS, _compute_abs_diff)
_register_primitive("math.negate", "a", NUMBERS, _wrap_numeric_op(np.negative))
_register_primitive("math.sign", "a", NUMBERS, _wrap_numeric_op(np.sign))
_register_primitive("math.min", "ab", NUMBERS, _wrap_numeric_op(np.minimum))
_register_primitive("math.max", "ab", NUMBERS, _wrap_numeric_op(np.maximum))
_register_primitive(
    "math.clamp",
    "abc",
    NUMBERS,
    _wrap_numeric_op(lambda a, low, high: np.minimum(np.maximum(a, low), high)),
)
_register_primitive(
    "math.midpoint",
    "ab",
    NUMBERS,
    _dispatch_by_dtype(
        _compute_float_midpoint, _vectorize_integer_op(lambda _, x, y: (x + y) // 2)
    ),
)

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _register_primitive(
        f"compare.{_name}",
        "ab",
        SCALARS if _name in ("eq", "ne") else NUMBERS,
        getattr(operator, _name),
    )
_register_primitive("compare.logical_not", "a", [BOOL], np.logical_not)
_register_primitive("compare.select", "?ab", SCALARS, np.where)

for _name in ("sqrt", "floor", "ceil", "round", "trunc"):
    _register_primitive(
        f"float.{_name}", "a", FLOATS, _wrap_numeric_op(getattr(np, _name.replace("round", "rint")))
    )
for _name in ("sin", "cos", "exp", "log"):
    _register_primitive(
        f"float.{_name}", "a", FLOATS, partial(_evaluate_transcendental, getattr(np, _name))
    )
for _name in ("nan", "inf", "finite"):
    _register_primitive(f"float.is_{_name}", "a", FLOATS, getattr(np, f"is{_name}"))
_register_primitive("float.fma", "abc", FLOATS, _compute_fma)
_register_primitive("float.lerp", "abc", FLOATS, _wrap_numeric_op(lambda a, b, t: a + (b - a) * t))
_register_primitive("float.total_order", "ab", (F32, F64), _compare_total_order)
