"""The mutant registry.

A mutant is the reference interpreter with one step overridden, or preceded by an incorrect pass.
"""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, Protocol

from vyre_conform import reference
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values, get_type
from vyre_spec import Program, Type
from vyre_spec import expressions as e
from vyre_spec.walk import evaluate_expression

_STEP_BUDGET = 500_000

Rewrite = Callable[[Program], Program]


@dataclass
class Mutant:
    name: str
    about: str
    interpreter: type[Interpreter] = Interpreter
    crashes: bool = False
    rewrite: Rewrite | None = None
    """A pass that transforms each program before it runs."""
    caught_by: str = ""
    """The suite, or the start of the job names, that `vyre-conform mutants` tries first."""
    types = reference.types
    features = reference.features

    def is_caught_by(self, suite: str, job_name: str) -> bool:
        """Return whether `caught_by` names `suite` or the job `job_name`."""
        return suite == self.caught_by or (
            bool(self.caught_by) and job_name.startswith(self.caught_by)
        )

    def run(self, program: Program, inputs: Any = None, **options: Any) -> dict[str, Values]:
        if self.rewrite:
            program = self.rewrite(program)
        options |= {"races": False, "budget": _STEP_BUDGET, "interpreter": self.interpreter}
        return reference.run(program, inputs, **options)


MUTANTS: dict[str, Mutant] = {}


def register_mutant(mutant: Mutant) -> None:
    assert mutant.name not in MUTANTS
    MUTANTS[mutant.name] = mutant


def _get_snake_case_name(class_: type) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", class_.__name__).lower()


def register_interpreter[I: type[Interpreter]](interpreter: I) -> I:
    """Register the class `interpreter` as a mutant, with its snake_case name and its docstring.

    The class may have the attribute `caught_by`, as `Mutant` does.
    """
    name = _get_snake_case_name(interpreter)
    caught_by = getattr(interpreter, "caught_by", "")
    register_mutant(Mutant(name, interpreter.__doc__ or "", interpreter, caught_by=caught_by))
    return interpreter


def register_rewrite(name: str, about: str, rewrite: Rewrite, caught_by: str = "") -> None:
    """Register mutant `name`, which runs the valid program that `rewrite` returns.

    `about` describes the bug, and `caught_by` names the suite or jobs to try first.
    """
    register_mutant(Mutant(name, about, rewrite=rewrite, caught_by=caught_by))


class Pass(Protocol):
    def __init__(self, program: Program) -> None: ...

    def run_pass(self) -> Program: ...


def register_pass[P: type[Pass]](caught_by: str) -> Callable[[P], P]:
    """Return a decorator that registers a pass, with its snake_case name and its docstring.

    `caught_by` names the suite or jobs to try first on the resulting mutant.
    """

    def register_class(class_: P) -> P:
        name = _get_snake_case_name(class_)
        about = class_.__doc__ or ""
        register_rewrite(name, about, lambda program: class_(program).run_pass(), caught_by)
        return class_

    return register_class


@dataclass(frozen=True)
class EvaluatedExpression:
    """An expression `node`, the `values` of its operands, and its `correct` result."""

    node: Any
    values: list[Values]
    correct: Values
    interpreter: Interpreter

    def evaluate_subexpression(self, node: e.Expr) -> Values:
        return evaluate_expression(node, self.interpreter.evaluate_node)

    def apply_operator(self, op: str, *values: Values) -> Values:
        return self.interpreter.apply_operator(op, *values)


Mutation = Callable[[EvaluatedExpression], Any]
"""Returns the mutated result of an expression, or None to keep the correct one."""


def register_expression_mutant(
    name: str, about: str, ops: str, types: Container[Type], mutate: Mutation, caught_by: str = ""
) -> None:
    """Register mutant `name`, which replaces the results of some expressions by `mutate`.

    It affects the space-separated operators or expression kinds in `ops`, when the first operand
    has one of `types`. `about` describes the bug, and `caught_by` names the suite or jobs to try
    first.
    """
    affected_ops = set(ops.split())

    class MutatedInterpreter(Interpreter):
        def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
            correct = super().evaluate_node(node, values)
            op_name = node.op if isinstance(node, e.Application) else node.kind
            if (
                op_name not in affected_ops
                or get_type(values[0] if values else correct) not in types
            ):
                return correct
            mutated = mutate(EvaluatedExpression(node, values, correct, self))
            return correct if mutated is None else mutated.astype(correct.dtype)

    register_mutant(Mutant(name, about, MutatedInterpreter, caught_by=caught_by))
