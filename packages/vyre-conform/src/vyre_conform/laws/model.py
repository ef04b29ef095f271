"""The z3 model of each operator and cast.

A bool is a z3 Bool. Any other value is a bit vector, with a vector's first lane in the low bits.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import z3

from vyre_spec import BOOL, F64, U32, Type
from vyre_spec.types import FLOATS, FORMATS, SIGNED, VECTORS, get_integer_range

Term = Any

_ROUND_TO_NEAREST = z3.RNE()


def make_variable(name: str, type_: Type) -> Term:
    return z3.Bool(name) if type_ is BOOL else z3.BitVec(name, type_.bits)


def make_constant(bits: int, type_: Type) -> Term:
    return z3.BoolVal(bool(bits)) if type_ is BOOL else z3.BitVecVal(bits, type_.bits)


def split_lanes(vector: Term) -> list[Term]:
    return [z3.Extract(low + 31, low, vector) for low in range(0, vector.size(), 32)]


def concat_bits(parts: Sequence[Term]) -> Term:
    """Concatenate the bit vectors `parts`, with the first in the low bits."""
    return reduce(lambda low, high: z3.Concat(high, low), parts)


def apply_operator(op: str, type_: Type, operands: Sequence[Term]) -> Term:
    """Return the term for `op` applied to `operands`, the first of which has type `type_`."""
    if op == "select":
        return z3.If(*operands)
    if type_ in FLOATS:
        return _apply_float_operator(op, type_, operands)
    if op in ("eq", "ne"):
        return getattr(operator, op)(*operands)
    if type_ is BOOL:
        return _BOOL_OPERATORS[op](*operands)
    if type_ in VECTORS:
        columns = [split_lanes(operand) * (type_.bits // operand.size()) for operand in operands]
        return concat_bits([apply_operator(op, U32, row) for row in zip(*columns, strict=True)])
    return (_SIGNED_OPERATORS if type_ in SIGNED else _UNSIGNED_OPERATORS)[op](*operands)


def cast_value(value: Term, source: Type, target: Type) -> Term:
    if target is BOOL:
        if source in FLOATS:
            return z3.Not(z3.fpIsZero(_bits_to_float(value, source)))
        return value if source is BOOL else value != 0
    if source is BOOL:
        return cast_value(z3.If(value, make_constant(1, U32), 0), U32, target)
    if target in FLOATS:
        convert = z3.fpSignedToFP if source in SIGNED else z3.fpUnsignedToFP
        if source in FLOATS:
            convert = z3.fpFPToFP
            value = _bits_to_float(value, source)
        return _float_to_bits(convert(_ROUND_TO_NEAREST, value, _get_float_sort(target)), target)
    if source in FLOATS:
        return _saturate_to_integer(
            z3.fpFPToFP(_ROUND_TO_NEAREST, _bits_to_float(value, source), _get_float_sort(F64)),
            target,
        )
    if target in VECTORS and source.bits == 32:
        return concat_bits([value] * target.lanes)
    return _resize_bits(value, target.bits, signed=source in SIGNED)


def _resize_bits(value: Term, width: int, *, signed: bool = False) -> Term:
    if width <= value.size():
        return z3.Extract(width - 1, 0, value)
    return (z3.SignExt if signed else z3.ZeroExt)(width - value.size(), value)


def _split_bits(a: Term) -> list[Term]:
    return [z3.Extract(index, index, a) for index in range(a.size())]


def _count_initial_zeros(bits: Sequence[Term]) -> Term:
    count = z3.BitVecVal(len(bits), len(bits))
    for index, bit in reversed(list(enumerate(bits))):
        count = z3.If(bit == 1, z3.BitVecVal(index, len(bits)), count)
    return count


def _build_integer_operators(*, signed: bool) -> dict[str, Callable[..., Term]]:
    less = operator.lt if signed else z3.ULT
    quotient = operator.truediv if signed else z3.UDiv
    remainder = z3.SRem if signed else z3.URem

    def mask_shift_count(a: Term, n: Term) -> Term:
        return _resize_bits(n & (a.size() - 1), a.size())

    def mul_hi(a: Term, b: Term) -> Term:
        first, second = (_resize_bits(operand, 2 * a.size(), signed=signed) for operand in (a, b))
        return z3.Extract(2 * a.size() - 1, a.size(), first * second)

    def popcount(a: Term) -> Term:
        return _resize_bits(z3.Sum([_resize_bits(bit, 7) for bit in _split_bits(a)]), a.size())

    return {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": lambda a, b: z3.If(b == 0, b, quotient(a, b)),
        "mod": lambda a, b: z3.If(b == 0, b, remainder(a, b)),
        "mul_hi": mul_hi,
        "abs_diff": lambda a, b: z3.If(less(a, b), b - a, a - b),
        "min": lambda a, b: z3.If(less(a, b), a, b),
        "max": lambda a, b: z3.If(less(a, b), b, a),
        "bit_and": operator.and_,
        "bit_or": operator.or_,
        "bit_xor": operator.xor,
        "shl": lambda a, n: a << mask_shift_count(a, n),
        "shr": lambda a, n: (operator.rshift if signed else z3.LShR)(a, mask_shift_count(a, n)),
        "lt": less,
        "gt": lambda a, b: less(b, a),
        "le": lambda a, b: z3.Not(less(b, a)),
        "ge": lambda a, b: z3.Not(less(a, b)),
        "negate": operator.neg,
        "abs": lambda a: z3.If(less(a, 0), -a, a),
        "sign": lambda a: z3.If(a == 0, a, z3.If(less(a, 0), z3.BitVecVal(-1, a.size()), 1)),
        "bit_not": operator.invert,
        "popcount": popcount,
        "clz": lambda a: _count_initial_zeros(_split_bits(a)[::-1]),
        "ctz": lambda a: _count_initial_zeros(_split_bits(a)),
        "reverse_bits": lambda a: concat_bits(_split_bits(a)[::-1]),
    }


_SIGNED_OPERATORS = _build_integer_operators(signed=True)
_UNSIGNED_OPERATORS = _build_integer_operators(signed=False)
_BOOL_OPERATORS = {
    **dict.fromkeys(("and", "bit_and"), z3.And),
    **dict.fromkeys(("or", "bit_or"), z3.Or),
    "bit_xor": z3.Xor,
    "logical_not": z3.Not,
}


def _get_float_sort(type_: Type) -> Term:
    return z3.FPSort(FORMATS[type_].exponent_bits, FORMATS[type_].fraction_bits + 1)


def _bits_to_float(bits: Term, type_: Type) -> Term:
    return z3.fpBVToFP(bits, _get_float_sort(type_))


def _float_to_bits(number: Term, type_: Type) -> Term:
    return z3.If(
        z3.fpIsNaN(number), make_constant(FORMATS[type_].nan, type_), z3.fpToIEEEBV(number)
    )


def _saturate_to_integer(number: Term, target: Type) -> Term:
    values = get_integer_range(target)
    convert = z3.fpToSBV if target in SIGNED else z3.fpToUBV
    integer = convert(z3.RTZ(), number, z3.BitVecSort(target.bits))
    integer = z3.If(number <= float(values.start), make_constant(values.start, target), integer)
    integer = z3.If(number >= float(values.stop), make_constant(values.stop - 1, target), integer)
    return z3.If(z3.fpIsNaN(number), make_constant(0, target), integer)


def _select_min_or_max(a: Term, b: Term, *, is_min: bool) -> Term:
    a_is_lower = z3.Or(a < b, z3.And(z3.fpEQ(a, b), z3.fpIsNegative(a)))
    return z3.If(z3.fpIsNaN(a), a, z3.If(z3.fpIsNaN(b), b, z3.If(a_is_lower == is_min, a, b)))


def _compute_fmod(a: Term, b: Term) -> Term:
    """Return the remainder of the truncated quotient `a / b`.

    The IEEE remainder rounds the quotient to nearest, so it may be too small by one divisor.
    """
    nearest = z3.fpRem(z3.fpAbs(a), z3.fpAbs(b))
    remainder = z3.If(
        nearest < 0, z3.fpAdd(_ROUND_TO_NEAREST, nearest, z3.fpAbs(b)), z3.fpAbs(nearest)
    )
    return z3.If(z3.fpIsNegative(a), -remainder, remainder)


def _compute_sign(a: Term) -> Term:
    one = z3.FPVal(1, a.sort())
    zero = z3.fpPlusZero(a.sort())
    return z3.If(z3.fpIsNaN(a), a, z3.If(a > 0, one, z3.If(a < 0, -one, zero)))


_ROUNDED_OPERATORS = {
    "add": z3.fpAdd,
    "sub": z3.fpSub,
    "mul": z3.fpMul,
    "div": z3.fpDiv,
    "sqrt": z3.fpSqrt,
    "fma": z3.fpFMA,
}
_ROUNDING_MODES = {
    "floor": z3.RTN(),
    "ceil": z3.RTP(),
    "round": _ROUND_TO_NEAREST,
    "trunc": z3.RTZ(),
}
_EXACT_OPERATORS: dict[str, Callable[..., Term]] = {
    "mod": _compute_fmod,
    "min": lambda a, b: _select_min_or_max(a, b, is_min=True),
    "max": lambda a, b: _select_min_or_max(a, b, is_min=False),
    "sign": _compute_sign,
}
_FLOAT_PREDICATES: dict[str, Callable[..., Term]] = {
    "eq": z3.fpEQ,
    "ne": z3.fpNEQ,
    "lt": z3.fpLT,
    "le": z3.fpLEQ,
    "gt": z3.fpGT,
    "ge": z3.fpGEQ,
    "is_nan": z3.fpIsNaN,
    "is_inf": z3.fpIsInf,
    "is_finite": lambda a: z3.Not(z3.Or(z3.fpIsNaN(a), z3.fpIsInf(a))),
}


def _apply_float_operator(op: str, type_: Type, operands: Sequence[Term]) -> Term:
    sign = FORMATS[type_].sign
    if op in ("negate", "abs"):
        return operands[0] ^ sign if op == "negate" else operands[0] & (sign - 1)
    numbers = [_bits_to_float(operand, type_) for operand in operands]
    if op in _FLOAT_PREDICATES:
        return _FLOAT_PREDICATES[op](*numbers)
    if op in _ROUNDING_MODES:
        return _float_to_bits(z3.fpRoundToIntegral(_ROUNDING_MODES[op], *numbers), type_)
    return _float_to_bits(
        _EXACT_OPERATORS[op](*numbers)
        if op in _EXACT_OPERATORS
        else _ROUNDED_OPERATORS[op](_ROUND_TO_NEAREST, *numbers),
        type_,
    )
