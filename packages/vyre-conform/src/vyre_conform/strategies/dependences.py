"""Generates memory dependences, for alias analysis, forwarding and dead store elimination."""

from collections.abc import Callable
from dataclasses import dataclass, field

from vyre_conform.strategies.buffers import Location, UnrestrictedAccess, generate_exclusive_atomic
from vyre_conform.strategies.expressions import ExpressionGenerator, apply_op, build_u32_literal
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.types import BOOL, U32, Type


@dataclass(frozen=True)
class DependenceGenerator:
    """Generates two accesses to one location, with code between them that may depend on it."""

    expressions: ExpressionGenerator
    pattern: UnrestrictedAccess
    declare_variable: Callable[[Type, e.Expr], list[s.Stmt]]
    observe_value: Callable[[e.Expr, Type], s.Stmt]
    generate_name: Callable[[], str]
    preamble: list[s.Let] = field(default_factory=list)
    """The declarations of the variables that hold indices."""

    def generate_statements(self) -> list[s.Stmt]:
        choices = self.expressions.choices
        offset = self._generate_offset()
        type_, location = self._generate_location(offset)
        load = e.Load(**location)
        if choices.draw_one_in(2):
            statements = [self._generate_store(type_, location)]
        else:
            statements = self.declare_variable(type_, load)
        for _ in range(choices.randint(1, 2)):
            interference = self._generate_interference(offset, type_, location)
            statements.append(self._nest_statement(interference, self.observe_value(load, type_)))
        if choices.draw_one_in(4):
            statements.append(self._generate_store(type_, location))
        return [*self.preamble, *statements, *self.declare_variable(type_, load)]

    def _generate_offset(self) -> e.Expr:
        choices = self.expressions.choices
        if choices.draw_one_in(4):
            return build_u32_literal(choices.randrange(10))
        return apply_op("shr", self.expressions.generate_varying(U32), 5)

    def _generate_location(self, offset: e.Expr) -> tuple[Type, Location]:
        """Generate a location at `offset`. Its index is usually a literal or a new variable."""
        type_, location = self.pattern.generate_location_at(self.expressions, offset)
        if location["index"].kind != "lit" and not self.expressions.choices.draw_one_in(4):
            name = self.generate_name()
            self.preamble.append(s.Let(name=name, value=location["index"]))
            location["index"] = e.Var(name=name)
        return type_, location

    def _generate_store(self, type_: Type, location: Location) -> s.Stmt:
        return s.Store(**location, value=self.expressions.generate_varying(type_))

    def _generate_interference(self, offset: e.Expr, type_: Type, location: Location) -> s.Stmt:
        """Generate an access that must, may or cannot alias `location`, or change its index.

        `location` holds a `type_`, and its indices were generated from `offset`.
        """
        expressions = self.expressions
        choices = expressions.choices
        index = location["index"]
        if choices.draw_one_in(8) and index in [e.Var(name=let.name) for let in self.preamble]:
            other = self.pattern.generate_index_at(
                expressions, self._generate_offset(), location["view"]
            )
            return s.Assign(name=index.name, value=other)
        if not choices.draw_one_in(4):
            bit = e.Cast(target=U32, value=expressions.generate_varying(BOOL))
            offsets = (
                apply_op("bit_xor", offset, bit),
                apply_op("add", offset, choices.randint(1, 4)),
                self._generate_offset(),
                offset,
            )
            type_, location = self._generate_location(choices.choose(offsets))
        allows_atomics = self.pattern.supports_atomics and not location["view"]
        weights = {"store": 8, "load": 2, "atomic": 4 * allows_atomics}
        match choices.choose_weighted(weights):
            case "load":
                return self.observe_value(e.Load(**location), type_)
            case "atomic":
                atomic = generate_exclusive_atomic(
                    choices, location, lambda: expressions.generate_varying(type_)
                )
                return s.Eval(value=atomic)
        return self._generate_store(type_, location)

    def _nest_statement(self, statement: s.Stmt, read: s.Stmt) -> s.Stmt:
        """Return `statement` alone, in a branch, or in a loop in which `read` seems invariant."""
        choices = self.expressions.choices
        kind = choices.choose_weighted({"plain": 4, "then": 2, "else": 1, "block": 1, "loop": 2})
        if kind == "plain":
            return statement
        if kind == "block":
            return s.Block(body=(statement,))
        if kind == "loop":
            stop = apply_op("shr", self.expressions.generate_varying(U32), 30)
            body = choices.choose(((statement,), (read, statement), (statement, read)))
            return s.Loop(
                var=self.generate_name(), start=build_u32_literal(0), stop=stop, body=body
            )
        condition = self.expressions.generate_varying(BOOL)
        if kind == "then":
            return s.If(cond=condition, then=(statement,))
        return s.If(cond=condition, then=(read,), otherwise=(statement,))
