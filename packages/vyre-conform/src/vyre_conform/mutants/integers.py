"""Mutants of integer operators and casts."""

import os

import numpy as np

from vyre_conform.mutants.registry import MUTANTS, EvaluatedExpression, register_expression_mutant
from vyre_conform.reference.values import Values, get_type, to_bits
from vyre_spec.types import I32, I64, INTEGERS, SIGNED, U32, U64


def _apply_as_unsigned(step: EvaluatedExpression) -> Values:
    return step.apply_operator(step.node.op, *map(to_bits, step.values))


def _shift_without_mask(step: EvaluatedExpression) -> Values:
    return np.where(step.values[1] >= 8 * step.correct.itemsize, 0, step.correct)


def _saturate_division(step: EvaluatedExpression) -> Values:
    return np.where((step.values[0] == -(2**31)) & (step.values[1] == -1), 2**31 - 1, step.correct)


def _swap_halves(step: EvaluatedExpression) -> Values:
    return (step.correct << 32) | (step.correct >> 32)


register_expression_mutant("signed_mod_unsigned", "`-1 % 3` is 0", "mod", [I32], _apply_as_unsigned)
register_expression_mutant(
    "signed_div_floors",
    "`-1 / 3` is -1",
    "div",
    SIGNED,
    lambda step: np.where(step.values[1] == 0, 0, step.values[0] // step.values[1]),
)
register_expression_mutant(
    "div_by_zero_is_dividend",
    "`x / 0` is `x`, as in WGSL",
    "div",
    INTEGERS,
    lambda step: np.where(step.values[1] == 0, step.values[0], step.correct),
)
register_expression_mutant(
    "mod_by_zero_is_all_ones",
    "`x % 0` has every bit set",
    "mod",
    INTEGERS,
    lambda step: np.where(step.values[1] == 0, ~step.correct, step.correct),
)
register_expression_mutant(
    "abs_of_u32_is_signed",
    "`abs` treats a u32 as an i32",
    "abs",
    [U32],
    lambda step: np.abs(step.values[0].view(np.int32)),
)
register_expression_mutant(
    "shift_count_not_masked",
    "a 32-bit shift by 32 or more gives 0",
    "shl shr",
    [U32],
    _shift_without_mask,
)
register_expression_mutant(
    "wide_shift_not_masked", "a u64 `x << 65` is 0", "shl", [U64], _shift_without_mask
)
register_expression_mutant(
    "signed_shift_logical",
    "`shr` of a negative number shifts in zeros",
    "shr",
    SIGNED,
    _apply_as_unsigned,
)
register_expression_mutant(
    "wide_reverse_by_halves",
    "`reverse_bits` of a u64 does not swap its two words",
    "reverse_bits",
    [U64],
    _swap_halves,
)
register_expression_mutant(
    "wide_add_drops_carry",
    "64-bit sums do not carry into the high word",
    "add",
    [U64],
    lambda step: (
        (((step.values[0] >> 32) + (step.values[1] >> 32)) << 32) | (step.correct & 0xFFFFFFFF)
    ),
)
register_expression_mutant(
    "signed_mul_hi_unsigned", "`mul_hi` ignores signs", "mul_hi", SIGNED, _apply_as_unsigned
)
register_expression_mutant(
    "widening_drops_sign",
    "an i32 is extended to i64 with zeros",
    "cast",
    [I32],
    lambda step: to_bits(step.values[0]) if get_type(step.correct) is I64 else None,
)
register_expression_mutant(
    "one_edge_of_division",
    "`MIN / -1` of i32 saturates; other inputs are correct",
    "div",
    [I32],
    _saturate_division,
)
register_expression_mutant(
    "one_edge_of_clz",
    "`clz(0)` of i64 is 63; other inputs are correct",
    "clz",
    [I64],
    lambda step: np.minimum(step.correct, 63),
)
register_expression_mutant(
    "wide_clz_aborts", "`clz` of a u64 aborts the process", "clz", [U64], lambda _: os._exit(134)
)
MUTANTS["wide_clz_aborts"].crashes = True
