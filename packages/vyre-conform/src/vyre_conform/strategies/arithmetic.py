"""Generates the arithmetic that constant folding, peepholes and strength reduction rewrite."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from vyre_conform.reference.values import to_bits
from vyre_conform.strategies.expressions import ExpressionGenerator, apply_op
from vyre_conform.strategies.values import generate_midpoints
from vyre_spec import OPERATORS
from vyre_spec import expressions as e
from vyre_spec.builder.function import make_literal
from vyre_spec.literals import encode
from vyre_spec.types import FLOATS, I32, INTEGERS, NUMBERS, SCALARS, U32, Type

_DIVISORS = (3, 7, 5, 6, 9, 10, 11, 14, 19, 21, 25, 60, 100, 641, 1000, 10_007)
"""The multipliers that replace a 32-bit division by 7, 14, 19 or 21 need 33 bits."""

_COMPOSITIONS = (
    *(("add", "add"), ("add", "sub"), ("sub", "add"), ("sub", "sub"), ("mul", "mul")),
    *(("mul", "div"), ("div", "mul"), ("div", "div"), ("add", "div"), ("add", "mul")),
    *(("mod", "mod"), ("add", "mod"), ("mul", "mod"), ("min", "max"), ("max", "min")),
    *(("shl", "shr"), ("shr", "shl"), ("shl", "shl"), ("shr", "shr"), ("add", "shr")),
    *(("bit_and", "bit_or"), ("bit_xor", "bit_and"), ("shr", "bit_and"), ("bit_and", "mod")),
)
"""Pairs of an inner and an outer operator that cancel or merge, but only for some operands."""


def generate_arithmetic(expressions: ExpressionGenerator, type_: Type) -> e.Expr:
    """Generate one of this module's kinds of expression on the number type `type_`.

    `expressions` supplies the random choices and the operands, as it does throughout the module.
    """
    weights: dict[Callable[[ExpressionGenerator, Type], e.Expr], int] = {
        _generate_composition: 3,
        _generate_literal_division: 3 if type_ in INTEGERS else 1,
        _generate_comparison: 2,
        _generate_cast_chain: 3 if type_ in INTEGERS else 6,
        partial(_generate_bit_manipulation, depth=3): 4 * (type_ in INTEGERS),
        partial(_generate_float_arithmetic, depth=3): 7 * (type_ in FLOATS),
    }
    return expressions.choices.choose_weighted(weights)(expressions, type_)


def _generate_cast_chain(expressions: ExpressionGenerator, type_: Type) -> e.Expr:
    """Generate up to four consecutive casts to the scalar `type_`, of a value from `expressions`.

    Many chains are round trips.
    """
    choices = expressions.choices
    scalars = [scalar for scalar in expressions.types if scalar in SCALARS]
    chain = [type_]
    for _ in range(choices.choose_weighted({1: 3, 2: 2, 3: 1})):
        chain.append(choices.choose(scalar for scalar in scalars if scalar is not chain[-1]))
    if choices.draw_one_in(2):
        chain.append(type_)
    source, *targets = reversed(chain)
    for scalar in chain[:-1]:
        expressions.budget.charge_operation("cast", scalar)
    if source in NUMBERS and choices.draw_one_in(5):
        midpoint = generate_midpoints(source, 1, np.random.default_rng(choices.randrange(1 << 16)))
        value: e.Expr = make_literal(source, int(to_bits(midpoint)[0]))
    else:
        value = _generate_input(expressions, source)
    return reduce(lambda operand, target: e.Cast(target=target, value=operand), targets, value)


def _generate_input(expressions: ExpressionGenerator, type_: Type) -> e.Expr:
    if expressions.choices.draw_one_in(4):
        return expressions.generate_expression(type_, 1)
    return expressions.generate_varying(type_)


def _generate_divisor(expressions: ExpressionGenerator, type_: Type) -> e.Expr:
    """Generate a literal of `type_`: a common divisor, one near a power of two, or any other.

    `expressions` supplies the random choices.
    """
    choices = expressions.choices
    bit_count = type_.bits if type_ in INTEGERS else 12
    match choices.choose_weighted({"common": 3, "power": 2, "any": 1}):
        case "common":
            divisor = choices.choose(_DIVISORS)
        case "power":
            divisor = (1 << choices.randrange(bit_count)) + choices.choose((0, 0, -1, 1))
        case _:
            divisor = choices.randrange(1 << choices.randint(1, bit_count))
    if choices.draw_one_in(5):
        divisor = -divisor
    return make_literal(
        type_, encode(type_, divisor) if type_ in FLOATS else divisor % (1 << type_.bits)
    )


def _generate_literal_division(expressions: ExpressionGenerator, type_: Type) -> e.Expr:
    op = expressions.choices.choose(("div", "mod"))
    expressions.budget.charge_operation(op, type_)
    return apply_op(op, _generate_input(expressions, type_), _generate_divisor(expressions, type_))


def _generate_composition(expressions: ExpressionGenerator, type_: Type) -> e.Expr:
    """Generate `outer(inner(x, a), b)` on `type_`, with operands from `expressions`.

    The operators are a pair of `_COMPOSITIONS`. Often `a` is `b`.
    """
    choices = expressions.choices
    inner, outer = choices.choose(
        pair for pair in _COMPOSITIONS if all(type_ in OPERATORS[op].types for op in pair)
    )
    shifts = ("shl", "shr")

    def generate_right_operand(op: str) -> e.Expr | int:
        expressions.budget.charge_operation(op, type_)
        if op in shifts:
            return choices.randint(1, type_.bits - 1)
        generators = (_generate_divisor, ExpressionGenerator.generate_literal, _generate_input)
        return choices.choose(generators)(expressions, type_)

    first = generate_right_operand(inner)
    second = generate_right_operand(outer)
    if (inner in shifts) == (outer in shifts) and choices.draw_one_in(2):
        second = first
    return apply_op(outer, apply_op(inner, _generate_input(expressions, type_), first), second)


def _generate_comparison(expressions: ExpressionGenerator, type_: Type) -> e.Expr:
    """Generate a select on a comparison that only seems decidable, or that resembles `min`.

    Its operands have `type_` and come from `expressions`. Overflow, signs, NaNs and signed zeros
    make those rewrites wrong.
    """
    choices = expressions.choices
    x = _generate_input(expressions, type_)
    y = _generate_input(expressions, type_)
    constant = _generate_divisor(expressions, type_)
    op = choices.choose(("add", "sub", "mul", "min", "max", "mod"))
    left, right = choices.choose(
        (
            (x, y),
            (x, x),
            (apply_op(op, x, constant), x),
            (apply_op(op, x, constant), constant),
            (apply_op(op, x, constant), make_literal(type_, 0)),
            (apply_op(op, x, constant), expressions.generate_literal(type_)),
            (apply_op("sub", x, y), make_literal(type_, 0)),
        )
    )
    expressions.budget.charge_operation(op, type_)
    condition = apply_op(choices.choose(("lt", "le", "gt", "ge", "eq", "ne")), left, right)
    if choices.draw_one_in(3):
        condition = apply_op("logical_not", condition)
    return apply_op("select", condition, x, y)


def _generate_float_arithmetic(expressions: ExpressionGenerator, type_: Type, depth: int) -> e.Expr:
    """Generate float arithmetic on `type_`, at most `depth` deep.

    Drivers fuse such expressions, and backends have special code paths for them.
    """
    choices = expressions.choices
    if depth == 0 or expressions.budget.remaining_operations <= 0:
        words = [
            variable
            for variable in expressions.variables
            if variable.type in (U32, I32) and type_.bits == 32
        ]
        if words and choices.draw_one_in(4):
            word = e.Var(name=choices.choose(words).name)
            return e.Cast(kind="bitcast", target=type_, value=word)
        return expressions.generate_expression(type_, choices.randrange(2))
    op = choices.choose_weighted({"add": 4, "mul": 4, "sub": 2, "div": 1, "fma": 1, "sqrt": 1})
    expressions.budget.charge_operation(op, type_)
    depths = [depth - 1, *[choices.randrange(depth) for _ in range(OPERATORS[op].arity - 1)]]
    return apply_op(op, *map(partial(_generate_float_arithmetic, expressions, type_), depths))


def _generate_bit_manipulation(expressions: ExpressionGenerator, type_: Type, depth: int) -> e.Expr:
    """Generate sums of negations, shifts and masks on `type_`, at most `depth` deep.

    The leaves come from `expressions`.
    """
    choices = expressions.choices
    if depth == 0 or expressions.budget.remaining_operations <= 0:
        return expressions.generate_expression(type_, choices.randrange(2))
    expressions.budget.charge_operation("mul", type_, count=3)
    x = _generate_bit_manipulation(expressions, type_, depth - 1)
    shift_count = choices.randint(1, type_.bits - 1)
    y = (
        x
        if choices.draw_one_in(4) and depth == 1
        else _generate_bit_manipulation(expressions, type_, choices.randrange(depth))
    )
    constant = make_literal(
        type_, ((1 << shift_count) + choices.choose((0, 0, -1, 1))) % (1 << type_.bits)
    )
    binary_op = choices.choose(
        ("add", "add", "add", "sub", "bit_or", "bit_xor", "bit_and", "min", "mul")
    )
    return choices.choose(
        (
            apply_op(binary_op, x, y),
            apply_op(binary_op, x, y),
            apply_op(
                binary_op,
                apply_op("shr", x, shift_count),
                apply_op("shl", y, type_.bits - shift_count),
            ),
            apply_op(choices.choose(("negate", "negate", "bit_not", "abs")), x),
            apply_op(choices.choose(("shl", "shr")), x, shift_count),
            apply_op(
                choices.choose(("mul", "mul_hi", "div", "mod", "bit_and", "add")), x, constant
            ),
        )
    )
