"""Symbolic execution of IR, used to search for counterexamples to a law with z3."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import z3

from vyre_conform.laws import model
from vyre_conform.laws.building import build_formula
from vyre_spec import OPERATORS, U32, Builder, Function, LawError, Type, Value
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.laws import Law
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.transcendentals import definition
from vyre_spec.types import BOOL, VECTOR_OF
from vyre_spec.walk import evaluate_expression, get_operands

_MAX_TRIP_COUNT = 1024


class UndecidedError(Exception):
    """The solver could neither prove nor refute a law. The message gives the reason."""


class SymbolicValue(NamedTuple):
    term: model.Term
    type: Type


class SymbolicExecutor:
    """Executes IR on z3 terms. Like the reference, it runs both branches under mask `active`."""

    def __init__(
        self,
        functions: Mapping[str, Function],
        variables: dict[str, SymbolicValue],
        deadline: float = math.inf,
    ) -> None:
        self.deadline = deadline
        self.functions = functions
        self.variables = variables
        self.active = z3.BoolVal(True)
        self.break_mask = self.continue_mask = z3.BoolVal(False)
        self.trapped = z3.BoolVal(False)

    def evaluate_expression(self, expression: e.Expr) -> SymbolicValue:
        return evaluate_expression(expression, self._evaluate_node)

    def execute_block(self, body: Sequence[s.Stmt]) -> None:
        for node in body:
            values = (
                []
                if node.kind == "trap"
                else list(map(self.evaluate_expression, get_operands(node)))
            )
            match node.kind:
                case "let":
                    self.variables[node.name] = values[0]
                case "assign":
                    term = z3.If(self.active, values[0].term, self.variables[node.name].term)
                    self.variables[node.name] = SymbolicValue(term, values[0].type)
                case "if":
                    else_mask = z3.And(self.active, z3.Not(values[0].term))
                    self.active = z3.And(self.active, values[0].term)
                    self.execute_block(node.then)
                    then_mask = self.active
                    self.active = else_mask
                    self.execute_block(node.otherwise)
                    self.active = z3.simplify(z3.Or(self.active, then_mask))
                case "loop":
                    self._unroll_loop(node, *(z3.simplify(value.term) for value in values))
                case "block":
                    self.execute_block(node.body)
                case "break":
                    self.break_mask = z3.Or(self.break_mask, self.active)
                    self.active = z3.BoolVal(False)
                case "continue":
                    self.continue_mask = z3.Or(self.continue_mask, self.active)
                    self.active = z3.BoolVal(False)
                case "trap":
                    self.trapped = z3.Or(self.trapped, self.active)
                case "barrier" | "return" | "store":
                    raise UndecidedError(f"the solver does not support {node.kind!r} nodes")

    def _unroll_loop(self, loop: s.Loop, start: model.Term, stop: model.Term) -> None:
        is_constant = z3.is_bv_value(start) and z3.is_bv_value(stop)
        if not is_constant or stop.as_long() - start.as_long() > _MAX_TRIP_COUNT:
            raise UndecidedError(
                f"loop {loop.var!r} has no constant trip count of at most {_MAX_TRIP_COUNT:,}"
            )
        outer_masks = (self.break_mask, self.continue_mask)
        self.break_mask = z3.BoolVal(False)
        for iteration in range(start.as_long(), stop.as_long()):
            if time.monotonic() > self.deadline:
                raise UndecidedError(
                    f"timed out unrolling loop {loop.var!r} at iteration {iteration}"
                )
            self.variables[loop.var] = SymbolicValue(model.make_constant(iteration, U32), U32)
            self.continue_mask = z3.BoolVal(False)
            self.execute_block(loop.body)
            self.active = z3.Or(self.active, self.continue_mask)
        self.active = z3.Or(self.active, self.break_mask)
        self.break_mask, self.continue_mask = outer_masks

    def _evaluate_node(self, node: e.Expr, values: list[SymbolicValue]) -> SymbolicValue:
        terms = [value.term for value in values]
        types = tuple(value.type for value in values)
        match node.kind:
            case "var":
                return self.variables[node.name]
            case "lit":
                return SymbolicValue(model.make_constant(node.bits, node.type), node.type)
            case "unary" | "binary" if node.op in MATH_OPERATORS:
                return self._call_function(definition(node.op, types[0]), values)
            case "binary" | "unary" | "fma" | "select":
                result = OPERATORS[node.op].signatures[types]
                return SymbolicValue(model.apply_operator(node.op, types[0], terms), result)
            case "cast":
                return SymbolicValue(model.cast_value(terms[0], types[0], node.target), node.target)
            case "bitcast":
                return SymbolicValue(terms[0], node.target)
            case "vector":
                return SymbolicValue(model.concat_bits(terms), VECTOR_OF[len(terms)])
            case "lane":
                return SymbolicValue(model.split_lanes(terms[0])[node.lane], U32)
            case "call":
                return self._call_function(self.functions[node.op_id], values)
        raise UndecidedError(f"the solver does not support {node.kind!r} nodes")

    def _call_function(
        self, function: Function, arguments: Sequence[SymbolicValue]
    ) -> SymbolicValue:
        variables = {
            param.name: value for param, value in zip(function.params, arguments, strict=True)
        }
        callee = SymbolicExecutor(self.functions, variables, self.deadline)
        callee.execute_block(function.body)
        return callee.evaluate_expression(function.result)


def find_counterexample(law: Law, type_: Type, timeout: float) -> dict[str, int] | None:
    """Return variable bit patterns for which `law` on `type_` is false or traps, or None.

    Raise `UndecidedError` if a solver query takes more than `timeout` seconds.
    """
    builder = Builder(workgroup_size=1)
    types = law.get_variables(type_)
    formula = build_formula(
        builder, law, type_, lambda name: Value(builder, e.Var(name=f"<{name}>"), types[name])
    )
    free_variables = {
        name: model.make_variable(name, variable_type) for name, variable_type in types.items()
    }
    symbols = {
        f"<{name}>": SymbolicValue(free_variables[name], variable_type)
        for name, variable_type in types.items()
    }
    executor = SymbolicExecutor(builder.functions, symbols, time.monotonic() + timeout)
    executor.execute_block(builder.scope.statements)
    premise = executor.evaluate_expression(formula.premise.expr).term
    if law.given is not None and _solve_formula(premise, timeout) is None:
        raise LawError(f"{law} is vacuous: its premise is unsatisfiable", "weaken `given`")
    for left, right in formula.equations:
        sides_differ = (
            executor.evaluate_expression(left.expr).term
            != executor.evaluate_expression(right.expr).term
        )
        if (
            solution := _solve_formula(
                z3.Or(z3.And(premise, sides_differ), executor.trapped), timeout
            )
        ) is not None:
            values = {name: solution.eval(term, True) for name, term in free_variables.items()}
            return {
                name: int(z3.is_true(value)) if types[name] is BOOL else value.as_long()
                for name, value in values.items()
            }
    return None


def _solve_formula(formula: model.Term, timeout: float) -> z3.ModelRef | None:
    """Return a model that satisfies `formula`, or None if it is unsatisfiable.

    Raise UndecidedError after `timeout` seconds.
    """
    # z3's heuristics follow the ids of terms, which in a shared context depend on earlier queries.
    context = z3.Context()
    # Multiplication laws are trivial as sums of monomials, and intractable when bit-blasted.
    simplified = z3.simplify(formula.translate(context), som=True, bv_sort_ac=True)
    # Bit-blasting decides most laws quickly. The integer solver decides inequalities of products.
    for uses_integers, time_fraction in ((False, 0.05), (True, 0.2), (False, 0.75)):
        solver = z3.SimpleSolver(ctx=context) if uses_integers else z3.Solver(ctx=context)
        if uses_integers:
            solver.set("bv.solver", 2)
        solver.set(timeout=max(int(1000 * timeout * time_fraction), 1))
        solver.add(simplified)
        if (status := solver.check()) != z3.unknown:
            return solver.model().translate(formula.ctx) if status == z3.sat else None
    raise UndecidedError(f"the solver timed out after {timeout:g} s")
