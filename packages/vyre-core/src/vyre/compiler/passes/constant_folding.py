"""Constant folding of operators and casts. Operands and results are bit patterns."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from vyre_spec import BOOL, Type
from vyre_spec.literals import decode, encode
from vyre_spec.types import FLOATS, FORMATS, SCALARS, get_integer_range


def _divide_toward_zero(dividend: int, divisor: int) -> int:
    """Return `dividend / divisor` truncated, or 0 if `divisor` is 0."""
    return divisor and math.trunc(Fraction(dividend, divisor))


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}

# Each function takes the bit width and the operands as integers. The caller wraps the result.
_INTEGER_OPERATORS: dict[str, Callable[..., int]] = {
    "add": lambda _, a, b: a + b,
    "sub": lambda _, a, b: a - b,
    "mul": lambda _, a, b: a * b,
    "div": lambda _, a, b: _divide_toward_zero(a, b),
    "mod": lambda _, a, b: b and a - b * _divide_toward_zero(a, b),
    "mul_hi": lambda width, a, b: (a * b) >> width,
    "abs_diff": lambda _, a, b: abs(a - b),
    "min": lambda _, a, b: min(a, b),
    "max": lambda _, a, b: max(a, b),
    "bit_and": lambda _, a, b: a & b,
    "bit_or": lambda _, a, b: a | b,
    "bit_xor": lambda _, a, b: a ^ b,
    "and": lambda _, a, b: a & b,
    "or": lambda _, a, b: a | b,
    "shl": lambda width, a, count: a << (count % width),
    "shr": lambda width, a, count: a >> (count % width),
    "negate": lambda _, a: -a,
    "abs": lambda _, a: abs(a),
    "sign": lambda _, a: (a > 0) - (a < 0),
    "bit_not": lambda _, a: ~a,
    "logical_not": lambda _, a: not a,
    "popcount": lambda width, a: (a % (1 << width)).bit_count(),
    "clz": lambda width, a: width - (a % (1 << width)).bit_length(),
    "ctz": lambda width, a: (a & -a).bit_length() - 1 if a else width,
    "reverse_bits": lambda width, a: int(f"{a % (1 << width):0{width}b}"[::-1], 2),
}

# Computed in f64, whose precision makes a second rounding to a narrower format harmless.
_FLOAT_OPERATORS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


def fold_operation(op: str, types: Sequence[Type], patterns: Sequence[int]) -> int | None:
    """Return the bit pattern of `op` applied to operands with `types` and bit `patterns`.

    Return None for an operation that is not folded, and so is computed at run time.
    """
    type_ = types[0]
    values = list(map(decode, types, patterns))
    if op in _COMPARISONS:
        return int(_COMPARISONS[op](*values))
    if type_ not in FLOATS:
        return _INTEGER_OPERATORS[op](type_.bits, *values) % (1 << type_.bits)
    if op in ("negate", "abs"):
        sign = FORMATS[type_].sign
        return patterns[0] ^ sign if op == "negate" else patterns[0] & ~sign
    if op in _FLOAT_OPERATORS and (op != "div" or values[1]):
        return encode(type_, _FLOAT_OPERATORS[op](*values))
    return None


def fold_cast(kind: str, source: Type, pattern: int, target: Type) -> int | None:
    """Return the bits of `pattern` converted from `source` to `target`, or None for a vector.

    `kind` is "cast" or "bitcast".
    """
    if target not in SCALARS:
        return None
    if kind == "bitcast":
        return pattern
    value = decode(source, pattern)
    if target is BOOL:
        return int(value != 0)
    if target in FLOATS:
        return encode(target, value if source in FLOATS else int(value))
    if source in FLOATS:
        limits = get_integer_range(target)
        value = 0 if value != value else min(max(value, limits.start), limits.stop - 1)
    return int(value) % (1 << target.bits)
