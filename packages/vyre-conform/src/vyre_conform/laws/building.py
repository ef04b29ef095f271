"""Lowers a law to IR, the single form that both backends and the solver consume."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from vyre_conform.plugins import load_ops
from vyre_spec import OPERATORS, Builder, BuildError, LawError, Type, Value
from vyre_spec.errors import suggest_fix
from vyre_spec.laws import Apply, Law, Op, Term, Typed, encode_element
from vyre_spec.types import BOOL, FLOATS, U32, VEC2U32


@dataclass(frozen=True)
class LawFormula:
    premise: Value
    equations: list[tuple[Value, Value]]

    def build_predicate(self) -> Value:
        return ~self.premise | reduce(
            Value.__and__, [build_bitwise_equal(*sides) for sides in self.equations]
        )


def build_formula(
    builder: Builder,
    law: Law,
    type_: Type,
    read_variable: Callable[[str], Value],
    wrap_constant: Callable[[Value], Value] = lambda value: value,
) -> LawFormula:
    """Emit the premise and equations of `law` on `type_` into `builder`.

    Every use of a variable calls `read_variable` with its name, and every constant passes through
    `wrap_constant`.
    """

    def build_term(term: Term, expected_type: Type) -> Value:
        if isinstance(term, str | Typed):
            return read_variable(term if isinstance(term, str) else term.name)
        if not isinstance(term, Apply):
            return wrap_constant(
                builder.lit_from_bits(encode_element(term, expected_type), expected_type)
            )
        typed_operands = [
            build_term(operand, type_) if _has_type(operand) else None for operand in term.operands
        ]
        types = _infer_operand_types(term.op, typed_operands, type_)
        operands = [
            build_term(operand, expected_type) if value is None else value
            for operand, value, expected_type in zip(
                term.operands, typed_operands, types, strict=True
            )
        ]
        return builder.to_value(apply_op(builder, term.op, operands), type_)

    def build_equation(left: Term, right: Term) -> tuple[Value, Value]:
        first = build_term(left, type_)
        return first, builder.to_typed_value(
            build_term(right, first.type), first.type, "its right side"
        )

    try:
        if law.bounds and not isinstance(law.op, str):
            law.check_bounds(build_term(law.bounds[0], type_).type)
        premise = builder.lit(True) if law.given is None else build_term(law.given, BOOL)
        equations = [build_equation(*sides) for sides in law.equations]
        return LawFormula(builder.to_typed_value(premise, BOOL, "its premise"), equations)
    except (BuildError, TypeError) as error:
        cause = f"{law} is ill-typed on {type_}: {getattr(error, 'cause', error)}"
        raise LawError(
            cause, getattr(error, "fix", "pass a function with matching types")
        ) from error


def apply_op(builder: Builder, op: Op, operands: list[Value]) -> Value:
    if not isinstance(op, str):
        result: Value = op(*operands)
        return result
    if op in OPERATORS:
        return builder.apply(op, *operands)
    scalar_ops = {record.id: record.functions for record in load_ops() if record.functions}
    if op not in scalar_ops:
        fix = suggest_fix(op, [*OPERATORS, *scalar_ops], "name an operator or a scalar library op")
        raise BuildError(f"there is no op {op!r}", fix)
    *_, function = map(builder.include, scalar_ops[op](tuple(value.type for value in operands)))
    return builder.call(function, *operands)


def build_bitwise_equal(left: Value, right: Value) -> Value:
    """Return an IR bool that is true if `left` and `right` have the same bit pattern."""
    if left.type not in FLOATS:
        return left == right
    if left.type.size_bytes == 2:  # through a u32 view, since a backend may lack u16
        builder = left.code
        assert isinstance(builder, Builder)
        pair = builder.private(f"pair {len(builder.buffers)}", left.type, 2)
        pair[0] = left
        pair[1] = right
        word = pair.view(U32)[0]
        return (word >> 16) == (word & 0xFFFF)
    words = VEC2U32 if left.type.bits == 64 else U32
    return left.bitcast(words) == right.bitcast(words)


def _has_type(term: Term) -> bool:
    return isinstance(term, str | Typed | Apply)


def _infer_operand_types(
    op: Op, typed_operands: list[Value | None], type_: Type
) -> tuple[Type, ...]:
    matching_signatures = [
        types
        for types in (OPERATORS[op].signatures if isinstance(op, str) and op in OPERATORS else ())
        if all(
            value is None or value.type is operand_type
            for value, operand_type in zip(typed_operands, types, strict=False)
        )
        and len(types) == len(typed_operands)
    ]
    return next(
        iter([types for types in matching_signatures if type_ in types] or matching_signatures),
        (type_,) * len(typed_operands),
    )
