"""Mutants of peephole rules, division by literals and range analysis."""

from collections.abc import Callable
from functools import partial

import numpy as np

from vyre_conform.mutants.registry import EvaluatedExpression, register_expression_mutant
from vyre_conform.reference.casts import cast
from vyre_conform.reference.values import Values, get_type
from vyre_spec import F32, F64, I32, I64, U32, U64, Type
from vyre_spec import expressions as e
from vyre_spec.types import BF16, INTEGERS

_Rule = Callable[[EvaluatedExpression, Values, Values], Values | None]


def _get_literal_operand(step: EvaluatedExpression) -> int:
    """Return the right operand of `step` if it alone is a literal, and otherwise 0."""
    is_literal = step.node.right.kind == "lit" and step.node.left.kind != "lit"
    return int(step.values[1][0]) if is_literal else 0


def _omit_fix_up(step: EvaluatedExpression) -> Values | None:
    """Replace the division by 7 in `step` with a multiplication by the reciprocal.

    The reciprocal is rounded up to 32 bits, which is too coarse for 7.
    """
    if _get_literal_operand(step) != 7:
        return None
    return (step.values[0].astype(np.uint64) * (2**34 // 7 + 1)) >> 34


def _shift_signed_dividend(step: EvaluatedExpression) -> Values | None:
    divisor = _get_literal_operand(step)
    if divisor < 4 or divisor.bit_count() != 1:
        return None
    return step.values[0] // divisor


def _drop_divisor_sign(step: EvaluatedExpression) -> Values | None:
    divisor = _get_literal_operand(step)
    return -step.correct if divisor < -1 and divisor.bit_count() == 1 else None


def _truncate_remainder_mask(step: EvaluatedExpression) -> Values | None:
    divisor = _get_literal_operand(step)
    return step.correct % (1 << 32) if divisor > 1 << 32 else None


def _match_literal_pair(inner_op: str, rule: _Rule, step: EvaluatedExpression) -> Values | None:
    """Apply `rule` to `x` and `c`, if `step` is `op(inner_op(x, c), literal)` for a variable."""
    match step.node:
        case e.Binary(
            left=e.Binary(op=op, left=e.Var() as operand, right=e.Lit() as literal), right=e.Lit()
        ) if op == inner_op:
            return rule(
                step, step.evaluate_subexpression(operand), step.evaluate_subexpression(literal)
            )
    return None


def _register_pair_mutant(
    name: str, about: str, ops: tuple[str, str], type_: Type, rule: _Rule, caught_by: str
) -> None:
    """Register mutant `name` for the outer and the inner operator in `ops`, both with a literal.

    `rule` computes the wrong result on `type_`. `about` describes the bug, and `caught_by` names
    the suite or jobs to try first.
    """
    mutate = partial(_match_literal_pair, ops[1], rule)
    register_expression_mutant(name, about, ops[0], [type_], mutate, caught_by)


def _elide_round_trip(middle: Type, step: EvaluatedExpression) -> Values | None:
    match step.node.value:
        case e.Cast(kind="cast", value=e.Var() as source) if step.node.value.target is middle:
            original = step.evaluate_subexpression(source)
            return original if get_type(original) is step.node.target else None
    return None


def _round_twice(middle: Type, target: Type, step: EvaluatedExpression) -> Values | None:
    return cast(cast(step.values[0], middle), target) if step.node.target is target else None


def _merge_extensions(step: EvaluatedExpression) -> Values | None:
    match step.node:
        case e.Cast(target=Type.U64, value=e.Cast(kind="cast", value=e.Var() as source)):
            original = step.evaluate_subexpression(source)
            return cast(original, U64) if get_type(original) is I32 else None
    return None


def _widen_operands(step: EvaluatedExpression) -> Values | None:
    match step.node:
        case e.Cast(target=Type.I64, value=e.Binary(op="add", left=e.Var(), right=e.Var()) as sum_):
            left, right = map(step.evaluate_subexpression, (sum_.left, sum_.right))
            return left.astype(np.int64) + right
    return None


def _swap_negated_difference(step: EvaluatedExpression) -> Values | None:
    match step.node.operand:
        case e.Binary(op="sub", left=e.Var() as left, right=e.Var() as right):
            return step.apply_operator("sub", *map(step.evaluate_subexpression, (right, left)))
    return None


def _fold_count_bound(step: EvaluatedExpression) -> Values | None:
    is_count = step.node.left.kind == "unary" and step.node.left.op in ("clz", "ctz")
    return np.ones_like(step.correct) if is_count and _get_literal_operand(step) == 32 else None


def _fold_remainder_sign(step: EvaluatedExpression) -> Values | None:
    match step.node:
        case e.Binary(left=e.Binary(op="mod", right=e.Lit()), right=e.Lit(value=0)):
            return np.ones_like(step.correct)
    return None


def _combine_into_rotation(step: EvaluatedExpression) -> Values | None:
    """Treat `x << n ^ x >> (32 - n)` in `step` as a rotation, which differs where `n` is 0."""
    match step.node:
        case e.Binary(
            left=e.Binary(op="shl", left=e.Var() as first),
            right=e.Binary(op="shr", left=second, right=e.Binary(op="sub", left=e.Lit(value=32))),
        ) if first == second:
            return step.apply_operator("bit_or", *step.values)
    return None


register_expression_mutant(
    "division_by_seven_without_fix_up",
    "`x / 7` multiplies by a 32-bit magic number and omits the fix-up",
    "div",
    [U32],
    _omit_fix_up,
    "literal divisors on u32",
)
register_expression_mutant(
    "signed_division_is_shift",
    "an i64 `x / 16` is `x >> 4`, which rounds down",
    "div",
    [I64],
    _shift_signed_dividend,
    "literal divisors on i64",
)
register_expression_mutant(
    "negative_divisor_loses_sign",
    "`x / -8` is `x / 8`",
    "div",
    [I32],
    _drop_divisor_sign,
    "literal divisors on i32",
)
register_expression_mutant(
    "remainder_mask_has_32_bits",
    "the remainder of a u64 by a literal above 2^32 loses its high word",
    "mod",
    [U64],
    _truncate_remainder_mask,
    "literal divisors on u64",
)
_register_pair_mutant(
    "shift_counts_add",
    "`x << 20 << 17` is `x << 37`, whose count wraps",
    ("shl", "shl"),
    U32,
    lambda step, x, count: step.apply_operator("shl", x, count + step.values[1]),
    "operator pairs with overflowing literals on u32",
)
_register_pair_mutant(
    "divisors_multiply",
    "`x / c / d` is `x / (c * d)`, even if the product wraps",
    ("div", "div"),
    U32,
    lambda step, x, divisor: step.apply_operator("div", x, divisor * step.values[1]),
    "operator pairs with overflowing literals on u32",
)
_register_pair_mutant(
    "addend_moves_across_comparison",
    "a signed `x + c < d` is `x < d - c`, although the sum may wrap",
    ("lt", "add"),
    I32,
    lambda step, x, addend: x < step.values[1] - addend,
    "operator pairs with equal literals on i32",
)
_register_pair_mutant(
    "factor_cancels_in_equality",
    "`x * c == c` is `x == 1`, even for an even `c`",
    ("eq", "mul"),
    U32,
    lambda step, x, factor: np.where(factor == step.values[1], x == 1, step.correct),
    "operator pairs with equal literals on u32",
)
_register_pair_mutant(
    "clamp_bounds_commute",
    "`min(max(x, c), d)` is `max(min(x, d), c)`, even if `c` is above `d`",
    ("min", "max"),
    I32,
    lambda step, x, low: np.maximum(np.minimum(x, step.values[1]), low),
    "identities on i32",
)
for _name, _source, _middle in (
    ("narrowing_round_trip_elided", U64, U32),
    ("signed_narrowing_round_trip_elided", I64, I32),
    ("f64_round_trip_elided", F64, F32),
    ("i64_round_trip_through_f64_elided", I64, F64),
):
    register_expression_mutant(
        _name,
        f"`{_source}({_middle}(x))` is `x`",
        "cast",
        [_middle],
        partial(_elide_round_trip, _middle),
        f"cast chains on {_source}",
    )
for _source, _middle, _target in ((I64, F64, F32), (U64, F64, F32), (I32, F32, BF16)):
    register_expression_mutant(
        f"{_source}_to_{_target}_through_{_middle}",
        f"a cast from {_source} to {_target} rounds to {_middle} first",
        "cast",
        [_source],
        partial(_round_twice, _middle, _target),
        f"cast<{_target}>({_source})",
    )
register_expression_mutant(
    "extensions_merge",
    "`u64(u32(x))` of an i32 is `u64(x)`, which extends the sign",
    "cast",
    [U32],
    _merge_extensions,
    "cast chains on i32",
)
register_expression_mutant(
    "sum_widens_before_wrapping",
    "`i64(a + b)` of i32 is `i64(a) + i64(b)`",
    "cast",
    [I32],
    _widen_operands,
    "mixed types on i32",
)
register_expression_mutant(
    "negated_difference_swaps",
    "`-(a - b)` of f32 is `b - a`, which has the other zero",
    "negate",
    [F32],
    _swap_negated_difference,
    "float identities on f32",
)
register_expression_mutant(
    "bit_count_range_excludes_width",
    "range analysis folds `clz(x) < 32` to true",
    "lt",
    [U32],
    _fold_count_bound,
    "range analysis on u32",
)
register_expression_mutant(
    "signed_remainder_range_is_positive",
    "range analysis folds a signed `x % 8 >= 0` to true",
    "ge",
    INTEGERS,
    _fold_remainder_sign,
    "range analysis on i32",
)
register_expression_mutant(
    "xor_of_shifts_is_rotation",
    "`x << n ^ x >> 32 - n` is a rotation, even if `n` is 0",
    "bit_xor",
    [U32],
    _combine_into_rotation,
    "identities on u32",
)
