"""Mutants of 8- and 16-bit integers: the bugs of a backend that holds them in 32-bit registers."""

import numpy as np

from vyre_conform.mutants.registry import EvaluatedExpression, Mutation, register_expression_mutant
from vyre_conform.reference.casts import cast
from vyre_conform.reference.values import Values, get_type, to_bits
from vyre_spec import expressions as e
from vyre_spec.types import FLOATS, I8, I16, SMALL_INTEGERS, U8, U16, Type, get_promoted_type

_SUITE = "small-integers"


def _promote(values: Values) -> Values:
    return cast(values, get_promoted_type(get_type(values)))


def _apply_promoted(step: EvaluatedExpression) -> Values:
    return step.apply_operator(step.node.op, *map(_promote, step.values))


def _use_unwrapped_operand(step: EvaluatedExpression) -> Values | None:
    """Apply the operator of `step` to a sum, difference or product that kept its upper bits."""
    inner = step.node.left
    if not isinstance(inner, e.Binary) or inner.op not in ("add", "sub", "mul"):
        return None
    operands = [_promote(step.evaluate_subexpression(x)) for x in (inner.left, inner.right)]
    unwrapped = step.apply_operator(inner.op, *operands)
    return step.apply_operator(step.node.op, unwrapped, _promote(step.values[1]))


def _saturate_at_32_bits(step: EvaluatedExpression) -> Values:
    return cast(step.values[0], get_promoted_type(step.node.target))


def _extend_with_zeros(step: EvaluatedExpression) -> Values:
    return cast(to_bits(step.values[0]), step.node.target)


def _truncate_identity(step: EvaluatedExpression) -> Values | None:
    """Replace the maximum of the type, the identity of `min`, by the low bits of i32's."""
    is_identity = step.correct == np.iinfo(step.correct.dtype).max
    return np.where(is_identity, -1, step.correct) if step.node.op == "min" else None


def _register_mutant(
    name: str, about: str, ops: str, types: tuple[Type, ...], mutate: Mutation
) -> None:
    register_expression_mutant(name, about, ops, types, mutate, _SUITE)


_register_mutant(
    "small_shift_masked_as_word",
    "the count of an 8- or 16-bit shift is taken modulo 32",
    "shl shr",
    SMALL_INTEGERS,
    _apply_promoted,
)
_register_mutant(
    "small_clz_counts_padding", "`clz` of a u8 counts 32 bits", "clz", (U8,), _apply_promoted
)
_register_mutant(
    "small_popcount_counts_sign",
    "`popcount` of a negative i16 counts its sign extension",
    "popcount",
    (I16,),
    _apply_promoted,
)
_register_mutant(
    "small_mul_hi_of_words",
    "`mul_hi` of a u16 gives the high half of a 64-bit product",
    "mul_hi",
    (U16,),
    _apply_promoted,
)
_register_mutant(
    "small_result_not_wrapped",
    "a comparison or a shift sees the carry out of an 8- or 16-bit result",
    "lt eq shr",
    SMALL_INTEGERS,
    _use_unwrapped_operand,
)
_register_mutant(
    "small_cast_saturates_as_word",
    "a float that is cast to 8 or 16 bits saturates at 32 bits, and then wraps",
    "cast",
    FLOATS,
    _saturate_at_32_bits,
)
_register_mutant(
    "small_cast_drops_sign",
    "an i8 or i16 is extended with zeros",
    "cast",
    (I8, I16),
    _extend_with_zeros,
)
_register_mutant(
    "small_scan_truncates_identity",
    "a scan of i8 by `min` starts from the low bits of the largest i32",
    "workgroup_scan",
    (I8,),
    _truncate_identity,
)
