"""Float mutants: unsafe rewrites, approximations, flush-to-zero, and NaN or signed zero bugs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vyre_conform.mutants.registry import EvaluatedExpression, Mutation, register_expression_mutant
from vyre_conform.reference.floats import round_to_type, to_f64
from vyre_conform.reference.values import Values, get_type, to_bits
from vyre_spec import expressions as e
from vyre_spec.types import F16, F32, F64, FLOATS, I32, U32

_SMALLEST_NORMAL = 2.0**-126


def _has_operator(node: Any, op: str) -> bool:
    return getattr(node, "op", None) == op


def _is_zero_literal(node: Any) -> bool:
    return isinstance(node, e.Lit) and node.bits == 0


def _fuse_multiply_add(step: EvaluatedExpression) -> Values | None:
    product = step.node.left
    if not _has_operator(product, "mul"):
        return None
    return step.apply_operator(
        "fma",
        step.evaluate_subexpression(product.left),
        step.evaluate_subexpression(product.right),
        step.values[1],
    )


def _factor_products(step: EvaluatedExpression) -> Values | None:
    left = step.node.left
    right = step.node.right
    if not (_has_operator(left, "mul") and _has_operator(right, "mul") and left.left == right.left):
        return None
    return step.apply_operator(
        "mul",
        step.evaluate_subexpression(left.left),
        step.apply_operator(
            "add", step.evaluate_subexpression(left.right), step.evaluate_subexpression(right.right)
        ),
    )


def _cancel_addend(step: EvaluatedExpression) -> Values | None:
    total = step.node.left
    return (
        step.evaluate_subexpression(total.right)
        if _has_operator(total, "add") and total.left == step.node.right
        else None
    )


def _fold_constants_in_f64(step: EvaluatedExpression) -> Values | None:
    total = step.node.left
    if not (
        _has_operator(total, "add")
        and all(isinstance(x, e.Lit) for x in (total.left, total.right, step.node.right))
    ):
        return None
    return round_to_type(
        to_f64(step.evaluate_subexpression(total.left))
        + to_f64(step.evaluate_subexpression(total.right))
        + to_f64(step.values[1]),
        F32,
    )


def _drop_cast_round_trip(step: EvaluatedExpression) -> Values | None:
    inner = step.node.value
    original = step.evaluate_subexpression(inner.value) if inner.kind == "cast" else None
    return original if original is not None and original.dtype == step.correct.dtype else None


def _flush_subnormals(x: Values) -> Values:
    if x.dtype != np.float32:
        return x
    return np.where(np.abs(x) < _SMALLEST_NORMAL, np.copysign(np.float32(0), x), x)


def _apply_with_flush_to_zero(step: EvaluatedExpression) -> Values:
    return _flush_subnormals(
        step.apply_operator(step.node.op, *map(_flush_subnormals, step.values))
    )


def _make_numpy_mutation(compute: Callable[..., Any]) -> Mutation:
    """Return a mutation that calls `compute` in the operands' format and canonicalizes NaNs."""
    return lambda step: round_to_type(to_f64(compute(*step.values)), get_type(step.correct))


def _saturate_to_largest_float(step: EvaluatedExpression) -> Values | None:
    """Saturate the cast `step` to the largest f32 in the integer range, not the maximum integer."""
    if get_type(step.correct) not in (U32, I32):
        return None
    return np.minimum(step.correct, 0xFFFFFF00 if get_type(step.correct) is U32 else 0x7FFFFF80)


def _round_toward_zero(step: EvaluatedExpression) -> Values | None:
    if get_type(step.correct) is not F32:
        return None
    return np.where(
        to_f64(step.correct) > step.values[0],
        np.nextafter(step.correct, np.float32(0)),
        step.correct,
    )


def _add_error_in_fast_mode(step: EvaluatedExpression) -> Values | None:
    return step.correct + 2.0**-9 if step.interpreter.dispatch.program.floats == "fast" else None


register_expression_mutant(
    "fuses_multiply_add", "`a * b + c` rounds once", "add", [F32], _fuse_multiply_add
)
register_expression_mutant(
    "fuses_f16_multiply_add", "`a * b + c` of f16 rounds once", "add", [F16], _fuse_multiply_add
)
register_expression_mutant(
    "factors_products", "`a * b + a * c` is `a * (b + c)`", "add", FLOATS, _factor_products
)
register_expression_mutant("cancels_addend", "`(a + b) - a` is `b`", "sub", FLOATS, _cancel_addend)
register_expression_mutant(
    "times_zero_is_zero",
    "`x * 0` is 0",
    "mul",
    FLOATS,
    lambda step: step.values[1] if _is_zero_literal(step.node.right) else None,
)
register_expression_mutant(
    "plus_zero_is_same",
    "`x + 0` is `x`",
    "add",
    FLOATS,
    lambda step: step.values[0] if _is_zero_literal(step.node.right) else None,
)
register_expression_mutant(
    "from_zero_is_negation",
    "`0 - x` is `-x`",
    "sub",
    FLOATS,
    lambda step: (
        step.apply_operator("negate", step.values[1]) if _is_zero_literal(step.node.left) else None
    ),
)
register_expression_mutant(
    "folds_constants_in_f64",
    "`16777216.0 + 1.0 + 1.0` is 16777218",
    "add",
    [F32],
    _fold_constants_in_f64,
)
register_expression_mutant(
    "negative_zero_literal",
    "the literal -0.0 loses its sign",
    "lit",
    FLOATS,
    lambda step: np.where(step.correct == 0, np.zeros_like(step.correct), step.correct),
)
register_expression_mutant(
    "fma_rounds_twice",
    "`fma` is a product and a sum",
    "fma",
    [F32],
    _make_numpy_mutation(lambda a, b, c: a * b + c),
    caught_by="fma(f32",
)
register_expression_mutant(
    "f64_fma_rounds_twice",
    "`fma` of f64 is a product and a sum",
    "fma",
    [F64],
    _make_numpy_mutation(lambda a, b, c: a * b + c),
    caught_by="fma(f64",
)
register_expression_mutant(
    "divides_by_reciprocal",
    "`a / b` is `a * (1 / b)`",
    "div",
    [F32],
    _make_numpy_mutation(lambda a, b: a * (1 / b)),
)
register_expression_mutant(
    "sqrt_by_reciprocal",
    "`sqrt(a)` is `1 / (1 / sqrt(a))`",
    "sqrt",
    [F32],
    _make_numpy_mutation(lambda a: 1 / (1 / np.sqrt(a))),
)
register_expression_mutant(
    "flushes_arithmetic",
    "arithmetic flushes subnormals to zero",
    "add sub mul div",
    [F32],
    _apply_with_flush_to_zero,
)
register_expression_mutant(
    "flushes_comparisons", "`<` flushes subnormals to zero", "lt", [F32], _apply_with_flush_to_zero
)
register_expression_mutant(
    "flushes_unary",
    "`abs`, `-x` and `floor` flush subnormals to zero",
    "abs negate floor",
    [F32],
    _apply_with_flush_to_zero,
)
register_expression_mutant(
    "nan_equals_itself",
    "`x != x` is false",
    "ne",
    FLOATS,
    lambda step: np.zeros_like(step.correct) if step.node.left == step.node.right else None,
)
register_expression_mutant(
    "min_ignores_nan",
    "`min` and `max` return the operand that is not NaN",
    "min max",
    [F32],
    lambda step: np.where(
        np.isnan(step.values[0]) & ~np.isnan(step.values[1]), step.values[1], step.correct
    ),
)
register_expression_mutant(
    "min_ignores_zero_signs",
    "`min(0, -0)` is its first operand",
    "min max",
    [F32],
    lambda step: np.where(step.values[0] == step.values[1], step.values[0], step.correct),
)
register_expression_mutant(
    "sign_of_nan_is_zero",
    "`sign(NaN)` is 0",
    "sign",
    [F32],
    lambda step: np.nan_to_num(step.correct),
)
register_expression_mutant(
    "sign_keeps_negative_zero",
    "`sign(-0)` is -0",
    "sign",
    [F32],
    lambda step: np.where(step.values[0] == 0, step.values[0], step.correct),
)
register_expression_mutant(
    "nan_keeps_payload",
    "a sum with a NaN is not the canonical NaN",
    "add",
    [F32],
    lambda step: step.values[0] + step.values[1],
)
register_expression_mutant(
    "round_ties_away",
    "`round(2.5)` is 3",
    "round",
    [F32],
    lambda step: np.where(
        np.abs(step.values[0]) % 1 == 0.5,
        step.values[0] + np.copysign(0.5, step.values[0]),
        step.correct,
    ),
)
register_expression_mutant(
    "saturates_to_a_float", "`u32(1e20)` is 0xffffff00", "cast", [F32], _saturate_to_largest_float
)
register_expression_mutant(
    "u32_to_f32_truncates", "`f32(u32)` rounds toward zero", "cast", [U32], _round_toward_zero
)
register_expression_mutant(
    "drops_narrowing", "`f32(f16(x))` is `x`", "cast", [F16], _drop_cast_round_trip
)
register_expression_mutant(
    "f16_cast_truncates",
    "a cast from f32 to f16 does not round",
    "cast",
    [F32],
    lambda step: (
        round_to_type(to_f64(((to_bits(step.values[0]) >> 13) << 13).view(np.float32)), F16)
        if get_type(step.correct) is F16
        else None
    ),
)
register_expression_mutant(
    "mod_by_quotient",
    "float `a % b` is `a - b * trunc(a / b)`",
    "mod",
    [F32],
    _make_numpy_mutation(lambda a, b: a - b * np.trunc(a / b)),
)
register_expression_mutant(
    "host_sine",
    "`sin` and `cos` use the host's math library",
    "sin cos",
    [F32],
    lambda step: round_to_type(getattr(np, step.node.op)(to_f64(step.values[0])), F32),
    caught_by="math",
)
register_expression_mutant(
    "pow_by_logarithm",
    "`pow(a, b)` is `exp(b * log(a))`",
    "pow",
    [F32],
    _make_numpy_mutation(lambda a, b: np.exp(b * np.log(a))),
    caught_by="binary functions of f32",
)
register_expression_mutant(
    "unscaled_hypot",
    "`hypot(a, b)` is `sqrt(a * a + b * b)`, which overflows",
    "hypot",
    [F32],
    _make_numpy_mutation(lambda a, b: np.sqrt(a * a + b * b)),
    caught_by="binary functions of f32",
)
register_expression_mutant(
    "copysign_by_comparison",
    "`copysign(a, b)` tests `b < 0`, and so misses -0",
    "copysign",
    [F32],
    _make_numpy_mutation(lambda a, b: np.where(b < 0, -abs(a), abs(a))),
    caught_by="binary functions of f32",
)
register_expression_mutant(
    "ldexp_by_one_product",
    "`ldexp(a, b)` multiplies by `2^b` in the format of `a`, which overflows first",
    "ldexp",
    [F32],
    _make_numpy_mutation(lambda a, b: a * np.ldexp(np.float32(1), b)),
    caught_by="scaling of f32",
)
register_expression_mutant(
    "sloppy_fast_sine",
    "fast `sin` exceeds the WGSL error bound",
    "sin",
    [F32],
    _add_error_in_fast_mode,
    caught_by="fast sin(f32)",
)
