"""Algebraic laws as data: equations whose two sides must have the same bits."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Literal

from vyre_spec.errors import LawError
from vyre_spec.literals import decode, encode
from vyre_spec.types import BOOL, FORMATS, U32, Type, get_integer_range


class Constant(Enum):
    """A symbolic constant whose bit pattern depends on the type."""

    ZERO = auto()
    ONE = auto()
    ALL_ONES = auto()
    LOWEST = auto()
    HIGHEST = auto()
    WIDTH = auto()

    def bits(self, type_: Type) -> int:
        """Return the bit pattern of this constant in one lane of `type_`."""
        values = get_integer_range(type_)
        width = type_.bits // type_.lanes
        if self is Constant.ALL_ONES:
            return 1 if type_ is BOOL else (1 << width) - 1
        is_float = type_ in FORMATS
        number = {
            Constant.ZERO: 0,
            Constant.ONE: 1,
            Constant.LOWEST: float("-inf") if is_float else values.start,
            Constant.HIGHEST: float("inf") if is_float else values.stop - 1,
            Constant.WIDTH: width,
        }[self]
        return encode(type_, number)


Op = str | Callable[..., Any]
"""An operator's name, a scalar library op's id, or a function of a builder's values."""

Element = Constant | bool | int | float
"""A constant whose type is inferred from its position in a term."""

Types = Type | Iterable[Type]
Side = Literal["left", "right", "both"]


@dataclass(frozen=True)
class Typed:
    """A variable with a fixed `type`, independent of the type that the law is checked on."""

    name: str
    type: Type


@dataclass(frozen=True, init=False)
class Apply:
    """A term that applies `op` to `operands`."""

    op: Op
    operands: tuple["Term", ...]

    def __init__(self, op: Op, *operands: "Term") -> None:
        object.__setattr__(self, "op", op)
        object.__setattr__(self, "operands", operands)


Term = str | Typed | Element | Apply
"""A string is a variable of the law's type."""

Equation = tuple[Term, Term]

COUNT = Typed("n", U32)
CONDITION = Typed("p", BOOL)


@dataclass(frozen=True)
class Law:
    """Equations that hold, in each of `types`, for all variable values that satisfy `given`."""

    op: Op
    name: str
    types: tuple[Type, ...]
    equations: tuple[Equation, ...]
    given: Term | None = None
    bounds: tuple[Term, Element, Element] | None = None
    """For `bounded`: the result term, its lower bound and its upper bound."""

    def __post_init__(self) -> None:
        if not self.types or not all(isinstance(type_, Type) for type_ in self.types):
            raise LawError(f"{self} has the types {self.types!r}", "list some, such as [U32]")
        if all(left == right for left, right in self.equations):
            raise LawError(f"{self} cannot fail: its sides are the same", "make them differ")

    def __str__(self) -> str:
        return f"{get_label(self.op)}: {self.name}"

    def check_bounds(self, result: Type) -> None:
        """Raise LawError if `bounds` covers the full range of the type `result`."""
        assert self.bounds
        endpoints = *self.bounds[1:], Constant.LOWEST, Constant.HIGHEST
        low, high, lowest, highest = (
            decode(result, encode_element(endpoint, result)) for endpoint in endpoints
        )
        if not (low > lowest or high < highest):
            raise LawError(f"{self} cannot fail: it spans all of {result}", "narrow the bounds")

    def get_variables(self, type_: Type) -> dict[str, Type]:
        """Return the type of each variable, by name, when the law is checked on `type_`."""
        terms = [self.given, *(side for equation in self.equations for side in equation)]
        return dict(sorted({pair for term in terms for pair in _iter_variables(term, type_)}))


def _iter_variables(term: Term | None, type_: Type) -> Iterator[tuple[str, Type]]:
    if isinstance(term, Apply):
        for operand in term.operands:
            yield from _iter_variables(operand, type_)
    elif isinstance(term, str | Typed):
        yield (term, type_) if isinstance(term, str) else (term.name, term.type)


def get_label(value: Op | Element) -> str:
    if isinstance(value, Constant):
        return value.name.lower().replace("_", " ")
    return getattr(value, "__name__", None) or str(value)


def encode_element(element: Element, type_: Type) -> int:
    try:
        return element.bits(type_) if isinstance(element, Constant) else encode(type_, element)
    except ValueError as error:
        raise LawError(str(error), "change the law's constant, or its types") from None


def law(op: Op, name: str, types: Types, *equations: Equation, given: Term | None = None) -> Law:
    """Return the law `name` of `op`: `equations` on `types`, under the precondition `given`."""
    is_iterable = isinstance(types, Iterable) and not isinstance(types, str)
    type_list: Any = types if is_iterable else [types]
    return Law(op, name, tuple(type_list), equations, given)


def custom(op: Op, name: str, holds: Callable[..., Any], types: Types) -> Law:
    """Return the law `name` of `op`: the predicate `holds` is true for all values of `types`.

    `holds` takes one value per variable.
    """
    return law(op, name, types, (Apply(holds, *inspect.signature(holds).parameters), True))


def commutative(op: Op, types: Types) -> Law:
    return law(op, "commutative", types, (Apply(op, "a", "b"), Apply(op, "b", "a")))


def associative(op: Op, types: Types) -> Law:
    sides = Apply(op, Apply(op, "a", "b"), "c"), Apply(op, "a", Apply(op, "b", "c"))
    return law(op, "associative", types, sides)


def identity(op: Op, element: Element, types: Types, side: Side = "both") -> Law:
    return _make_element_law(op, "identity", element, "a", types, side)


def absorbing(op: Op, element: Element, types: Types, side: Side = "both") -> Law:
    return _make_element_law(op, "absorbing", element, element, types, side)


def _make_element_law(
    op: Op, kind: str, element: Element, result: Term, types: Types, side: Side
) -> Law:
    left = Apply(op, element, _make_right_operand(op, "a"))
    right = Apply(op, "a", element)
    name = f"{side} {kind} {get_label(element)}".removeprefix("both ")
    return law(op, name, types, *_select_equations(side, (left, result), (right, result)))


def _select_equations(side: Side, left: Equation, right: Equation) -> list[Equation]:
    sides = {"left": [left], "right": [right], "both": [right, left]}
    if side not in sides:
        raise LawError(f"there is no side {side!r}", "use left, right or both")
    return sides[side]


def _make_right_operand(op: Op, name: str) -> Term:
    return COUNT if op in ("shl", "shr") else name


def self_inverse(op: Op, types: Types, element: Element = Constant.ZERO) -> Law:
    name = "self-inverse" + ("" if element is Constant.ZERO else f" to {get_label(element)}")
    return law(op, name, types, (Apply(op, "a", "a"), element))


def idempotent(op: Op, types: Types, *, arity: int = 2) -> Law:
    once = Apply(op, *["a"] * arity)
    return law(op, "idempotent", types, (Apply(op, once), once) if arity == 1 else (once, "a"))


def involution(op: Op, types: Types) -> Law:
    return law(op, "involution", types, (Apply(op, Apply(op, "a")), "a"))


def de_morgan(op: Op, dual: Op, negation: Op, types: Types) -> Law:
    left = Apply(negation, Apply(op, "a", "b"))
    right = Apply(dual, Apply(negation, "a"), Apply(negation, "b"))
    return law(
        op, f"De Morgan with {get_label(dual)} under {get_label(negation)}", types, (left, right)
    )


def monotone(
    op: Op,
    types: Types,
    *,
    decreasing: bool = False,
    operand: Literal["left", "right"] | None = None,
) -> Law:
    """Return a law that `op` is monotone on `types` in its only operand, or in `operand`.

    It is non-increasing if `decreasing`, and otherwise non-decreasing. A NaN never violates the
    order.
    """
    shapes: dict[str | None, list[Term]] = {
        None: ["a"],
        "left": ["a", _make_right_operand(op, "c")],
        "right": ["c", "a"],
    }
    if (operands := shapes.get(operand)) is None:
        raise LawError(f"there is no operand {operand!r}", "use left or right, or leave it out")
    earlier, later = (
        Apply(op, *[variable if term == "a" else term for term in operands]) for variable in "ab"
    )
    name = f"monotone {'de' if decreasing else 'in'}creasing" + f" on the {operand}" * bool(operand)
    out_of_order = Apply("lt" if decreasing else "gt", earlier, later)
    return law(op, name, types, (out_of_order, False), given=Apply("le", "a", "b"))


def bounded(op: Op, low: Element, high: Element, types: Types, *, arity: int = 1) -> Law:
    """Return a law that no result of `op` on `types` is below `low` or above `high`.

    `op` takes `arity` operands. A NaN satisfies the law.
    """
    result = Apply(op, *"abc"[:arity])
    name = f"bounded by {get_label(low)} and {get_label(high)}"
    limits = (Apply("lt", result, low), False), (Apply("gt", result, high), False)
    bounded_law = replace(law(op, name, types, *limits), bounds=(result, low, high))
    # A function's result type is unknown until it is called, so its bounds are checked later.
    if isinstance(op, str) or (low, high) == (Constant.LOWEST, Constant.HIGHEST):
        for type_ in bounded_law.types:
            bounded_law.check_bounds(type_)
    return bounded_law


def complement(op: Op, negation: Op, element: Element, types: Types) -> Law:
    name = f"complement under {get_label(negation)} is {get_label(element)}"
    return law(op, name, types, (Apply(op, "a", Apply(negation, "a")), element))


def distributive(op: Op, over: Op, types: Types, side: Side = "left") -> Law:
    def make_equation(apply_op: Callable[[Term], Term]) -> Equation:
        return apply_op(Apply(over, "b", "c")), Apply(over, apply_op("b"), apply_op("c"))

    left = make_equation(lambda term: Apply(op, "a", term))
    right = make_equation(lambda term: Apply(op, term, _make_right_operand(op, "a")))
    name = {"left": "", "both": "two-sided "}.get(
        side, "right "
    ) + f"distributive over {get_label(over)}"
    return law(op, name, types, *_select_equations(side, left, right))


def lattice_absorption(op: Op, dual: Op, types: Types) -> Law:
    name = f"lattice absorption with {get_label(dual)}"
    return law(op, name, types, (Apply(op, "a", Apply(dual, "a", "b")), "a"))


def inverse_of(op: Op, other: Op, types: Types, *, arity: int = 2) -> Law:
    rest = "bc"[: arity - 1]
    round_trip = Apply(op, Apply(other, "a", *rest), *rest)
    return law(op, f"inverse of {get_label(other)}", types, (round_trip, "a"))


def converse_of(op: Op, other: Op, types: Types) -> Law:
    sides = Apply(op, "a", "b"), Apply(other, "b", "a")
    return law(op, f"converse of {get_label(other)}", types, sides)


def trichotomy(op: Op, types: Types) -> Law:
    """Return a law that exactly one of `op(a, b)`, `a == b` and `op(b, a)` holds on `types`.

    NaNs are excluded.
    """
    before = Apply(op, "a", "b")
    equal = Apply("eq", "a", "b")
    after = Apply(op, "b", "a")
    odd_count = Apply("ne", Apply("ne", before, equal), after)
    both = Apply("and", before, after)
    numbers = Apply("and", Apply("eq", "a", "a"), Apply("eq", "b", "b"))
    return law(op, "trichotomy", types, (odd_count, True), (both, False), given=numbers)


def zero_product(op: Op, types: Types) -> Law:
    """Return a law that the result of `op` on `types` is zero only if an operand is zero."""
    a, b, product = (Apply("eq", term, Constant.ZERO) for term in ("a", "b", Apply(op, "a", "b")))
    return law(op, "zero-product", types, (Apply("or", a, b), True), given=product)
