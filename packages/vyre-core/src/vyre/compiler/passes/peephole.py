"""Peephole rewrites, as data. Each is a law whose right side is cheaper than its left side."""

from functools import cache, lru_cache

from vyre_spec import OPERATORS, Type
from vyre_spec.laws import Apply, Constant, Law, Term, Typed, encode_element, law
from vyre_spec.types import INTEGERS, SCALARS, UNSIGNED

_SIMPLIFYING_LAW_NAMES = ("identity", "absorbing", "idempotent", "inverse", "involution", "picks")

REWRITES: tuple[Law, ...] = (
    *(
        operator_law
        for operator in OPERATORS.values()
        for operator_law in operator.laws
        if any(name in operator_law.name for name in _SIMPLIFYING_LAW_NAMES)
    ),
    law("lt", "below zero", UNSIGNED, (Apply("lt", "a", Constant.ZERO), False)),
    law("mod", "by one", INTEGERS, (Apply("mod", "a", Constant.ONE), Constant.ZERO)),
    law("mul_hi", "by one", UNSIGNED, (Apply("mul_hi", "a", Constant.ONE), Constant.ZERO)),
)

type Equation = tuple[Apply, Term]
"""A pattern and its replacement."""


@cache
def _find_equations(op: str, type_: Type) -> list[Equation]:
    """Return the equations whose pattern applies `op` to a first operand of `type_`."""
    equations = []
    for rewrite in REWRITES:
        for pattern, replacement in rewrite.equations:
            assert isinstance(pattern, Apply)
            assert rewrite.given is None
            if pattern.op != op:
                continue
            if op != "select" and not (type_ in rewrite.types and type_ in SCALARS):
                continue
            # The optimizer moves the constant operand of a commutative operator to the right.
            is_commutative = OPERATORS[str(rewrite.op)].has_law("commutative", type_)
            if not (isinstance(pattern.operands[0], Constant) and is_commutative):
                equations.append((pattern, replacement))
    return equations


@lru_cache(maxsize=4096)
def find_candidate_rewrites(
    op: str, first_type: Type, first_bits: int | None, last_type: Type, last_bits: int | None
) -> list[Equation]:
    """Return the equations that may match `op`, judged by its first and last operands.

    Those have `first_type` and `last_type`. `first_bits` and `last_bits` are their bit patterns, or
    None if not constant.
    """
    return [
        (pattern, replacement)
        for pattern, replacement in _find_equations(op, first_type)
        if _can_match(pattern.operands[0], first_type, first_bits)
        and _can_match(pattern.operands[-1], last_type, last_bits)
    ]


def _can_match(term: Term, type_: Type, bits: int | None) -> bool:
    if isinstance(term, str | Typed):
        return True
    if isinstance(term, Apply):
        return bits is None
    return bits is not None and bits == encode_element(term, type_)
