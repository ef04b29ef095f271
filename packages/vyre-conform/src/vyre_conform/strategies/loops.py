"""Generates loop bounds and jump conditions, for unrolling, peeling and vectorization."""

from typing import NamedTuple

from vyre_conform.strategies.expressions import (
    NOISE,
    ExpressionGenerator,
    apply_op,
    build_u32_literal,
)
from vyre_spec import expressions as e
from vyre_spec.limits import U32_MAX
from vyre_spec.types import U32

SHORT_TRIP_COUNT = 5
_TRIP_COUNTS = (0, 1, 2, 3, 4, 7, 8, 9, 11, 13, 15, 16, 17, 23, 31, 32, 33, 47, 63, 65, 129, 259)
"""Most are next to a multiple of a common unroll factor or vector width."""


class LoopBounds(NamedTuple):
    start: e.Expr
    stop: e.Expr
    max_trip_count: int


class Loop(NamedTuple):
    counter: e.Var
    max_trip_count: int
    is_uniform: bool
    """Whether it may contain barriers."""


def generate_bounds(
    expressions: ExpressionGenerator, max_trip_count: int, *, uniform: bool
) -> LoopBounds:
    """Generate the bounds of a loop that is short or has at most `max_trip_count` iterations.

    Computed bounds come from `expressions`, and are the same across the workgroup if `uniform`.
    """
    choices = expressions.choices

    def generate_offset(modulus: int) -> e.Expr:
        value = expressions.generate_expression(U32, 1, uniform=uniform)
        return apply_op("mod", value, modulus)

    kind = choices.choose_weighted({"short": 1, "literal": 1, "computed": 1})
    if kind == "short":  # `start` may exceed `stop`
        base = U32_MAX - SHORT_TRIP_COUNT if choices.draw_one_in(6) else 0
        start = apply_op("add", generate_offset(2), base)
        stop = apply_op("add", generate_offset(4), base + choices.randrange(3))
        return LoopBounds(start, stop, SHORT_TRIP_COUNT)
    trip_count = choices.choose(count for count in _TRIP_COUNTS if count <= max_trip_count)
    first = choices.choose_weighted(
        {0: 6, 1: 1, 5: 1, (1 << 31) - trip_count // 2: 1, U32_MAX - trip_count: 1}
    )
    start = build_u32_literal(first)
    stop = build_u32_literal(first + trip_count)
    if kind == "computed":
        stop = apply_op("sub", stop, generate_offset(min(trip_count + 1, 11)))
    return LoopBounds(start, stop, trip_count)


def generate_counter_condition(
    expressions: ExpressionGenerator, loop: Loop, *, is_exit: bool, uniform: bool
) -> e.Expr:
    """Generate with `expressions` a condition on the counter of `loop`, uniform if `uniform`.

    If `is_exit` is set, it holds in at most one iteration, which may be any. Otherwise it holds
    periodically.
    """
    choices = expressions.choices
    period = loop.max_trip_count + 2 if is_exit else choices.choose((2, 3, 5, 8))
    value: e.Expr = loop.counter
    if not uniform and expressions.workgroup_size and not choices.draw_one_in(4):
        value = apply_op("add", value, apply_op("shr", NOISE, 16))
    return apply_op("eq", apply_op("mod", value, period), choices.randrange(period))
