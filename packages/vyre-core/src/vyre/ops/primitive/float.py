"""Floating-point operations, with bit-identical results on every backend."""

import vyre
from vyre import i32, i64
from vyre.ops.kit.family import Family
from vyre.ops.kit.scalars import T
from vyre_spec import F32, F64
from vyre_spec.types import FLOATS

family = Family("primitive.float")

sqrt = family.register_operator("sqrt")
fma = family.register_operator("fma")
sin = family.register_operator("sin")
cos = family.register_operator("cos")
exp = family.register_operator("exp")
log = family.register_operator("log")
floor = family.register_operator("floor")
ceil = family.register_operator("ceil")
round = family.register_operator("round")
trunc = family.register_operator("trunc")
is_nan = family.register_operator("is_nan")
is_inf = family.register_operator("is_inf")
is_finite = family.register_operator("is_finite")


@family.scalar(FLOATS)
def lerp(a: T, b: T, t: T) -> T:
    """Return `a + (b - a) * t`, rounded after each operation."""
    return a + (b - a) * t


@family.scalar((F32, F64))
def total_order(a: T, b: T) -> bool:
    """Return whether `a` precedes or equals `b` in IEEE 754's total order.

    The order is negative NaNs, the numbers with -0 before +0, and then positive NaNs.
    """
    x, y = [vyre.bitcast(value, i64 if a.dtype.type is F64 else i32) for value in (a, b)]
    return bool(vyre.select((x < 0) & (y < 0), x >= y, x <= y))
