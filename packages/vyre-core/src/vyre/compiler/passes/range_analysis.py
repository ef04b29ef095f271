"""Range analysis: upper bounds on u32 values, which eliminate many bounds checks.

Each rule is builder code. The optimizer evaluates it on constants, and a solver proves it as a law.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from vyre.compiler.passes.constant_folding import fold_operation
from vyre_spec import OPERATORS, U32, Type, Value
from vyre_spec.builder import FunctionBuilder
from vyre_spec.laws import CONDITION, Apply, Law, Term, law
from vyre_spec.limits import U32_MAX

type _Rule = Callable[..., Value]


def _fill_low_bits(a: Value) -> Value:
    """Return `a` with every bit below its highest set bit also set."""
    return (a == 0).select(0, U32_MAX >> a.clz())


def _get_bit_width(a: Value) -> Value:
    return a.code.lit(32)


_BOUND_RULES: dict[str, _Rule] = {
    "add": lambda a, b: (a + b < a).select(U32_MAX, a + b),
    "mul": lambda a, b: (a.mul_hi(b) != 0).select(U32_MAX, a * b),
    "div": lambda a, _: a,
    "mod": lambda a, b: a.min(b.max(1) - 1),
    "min": Value.min,
    "max": Value.max,
    "bit_and": Value.min,
    "bit_or": lambda a, b: _fill_low_bits(a | b),
    "bit_xor": lambda a, b: _fill_low_bits(a | b),
    "shl": lambda a, b: (a.clz() < b.min(31)).select(U32_MAX, a << b.min(31)),
    "shr": lambda a, _: a,
    "select": Value.max,
    "popcount": _get_bit_width,
    "clz": _get_bit_width,
    "ctz": _get_bit_width,
}
"""Maps an operator to its result's upper bound, as a function of its operands' upper bounds."""

_BOUND_RULES_FOR_CONSTANT: dict[str, _Rule] = {"div": Value.__truediv__, "shr": Value.__rshift__}
"""Tighter rules, which take the left operand's upper bound and a constant right operand."""

_SIMPLIFICATIONS: dict[str, tuple[_Rule, bool | str]] = {
    "lt": (Value.__lt__, True),
    "le": (Value.__le__, True),
    "ne": (Value.__lt__, True),
    "ge": (Value.__lt__, False),
    "gt": (Value.__le__, False),
    "eq": (Value.__lt__, False),
    "min": (Value.__le__, "a"),
    "mod": (Value.__lt__, "a"),
    "bit_and": (lambda a, constant: (_fill_low_bits(a) & ~constant) == 0, "a"),
}
"""Maps `op` to a predicate on the bound of `a` and a constant, and `a op constant` if it holds."""


class _ConstantEvaluator(FunctionBuilder):
    """A builder that evaluates operations on constants and emits nothing."""

    def emit_operation(self, op: str, operands: Sequence[Value], result: Type) -> Value:
        if op == "select":
            return operands[1 if operands[0].constant else 2]
        types = [operand.type for operand in operands]
        bits = fold_operation(op, types, [operand.constant or 0 for operand in operands])
        return self.lit_from_bits(bits or 0, result)


def _evaluate_rule(rule: _Rule, *arguments: int) -> int:
    evaluator = _ConstantEvaluator()
    return rule(*[evaluator.lit_from_bits(argument, U32) for argument in arguments]).constant or 0


@lru_cache(maxsize=4096)
def compute_upper_bound(op: str, last_is_constant: bool, *bounds: int) -> int:
    """Return an upper bound on the result of `op`, from the upper `bounds` of its u32 operands.

    If `last_is_constant`, the last bound is that operand's exact value.
    """
    rule = _BOUND_RULES_FOR_CONSTANT.get(op) if last_is_constant else None
    rule = rule or _BOUND_RULES.get(op)
    return _evaluate_rule(rule, *bounds) if rule else U32_MAX


@lru_cache(maxsize=4096)
def simplify_with_bounds(op: str, bound: int, constant: int) -> bool | str | None:
    """Return the value of `a op constant` for every `a <= bound`: a bool, "a", or None."""
    predicate, result = _SIMPLIFICATIONS.get(op, (None, None))
    return result if predicate and _evaluate_rule(predicate, bound, constant) else None


def generate_laws() -> Iterator[Law]:
    """Yield every rule of this module as a law that a solver can prove."""
    a_is_bounded = Apply("le", "a", "bound of a")
    both_are_bounded = Apply("and", a_is_bounded, Apply("le", "b", "bound of b"))

    def make_bound_law(
        op: str, name: str, operands: Sequence[Term], bound: Term, precondition: Term
    ) -> Law:
        equation = Apply("le", Apply(op, *operands), bound), True
        return law(op, name, U32, equation, given=precondition)

    for op, rule in _BOUND_RULES.items():
        if OPERATORS[op].arity == 1:
            yield make_bound_law(op, "upper bound", "a", Apply(rule, "bound of a"), a_is_bounded)
        else:
            operands = (CONDITION, "a", "b")[-OPERATORS[op].arity :]
            bound = Apply(rule, "bound of a", "bound of b")
            yield make_bound_law(op, "upper bound", operands, bound, both_are_bounded)
    for op, rule in _BOUND_RULES_FOR_CONSTANT.items():
        bound = Apply(rule, "bound of a", "b")
        yield make_bound_law(op, "upper bound by a constant", "ab", bound, a_is_bounded)
    for op, (predicate, result) in _SIMPLIFICATIONS.items():
        precondition = Apply("and", a_is_bounded, Apply(predicate, "bound of a", "b"))
        yield law(op, "decided by a bound", U32, (Apply(op, "a", "b"), result), given=precondition)
