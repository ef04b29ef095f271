"""Generates statements. The values of their variables are observable in the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from vyre_conform.strategies.arithmetic import generate_arithmetic
from vyre_conform.strategies.buffers import (
    GLOBAL_INDEX,
    AtomicAccess,
    ExclusiveAccess,
    Location,
    UnrestrictedAccess,
)
from vyre_conform.strategies.dependences import DependenceGenerator
from vyre_conform.strategies.digest import SAVE_DIGEST, Observer
from vyre_conform.strategies.expressions import (
    NOISE,
    ExpressionGenerator,
    Variable,
    apply_op,
    build_u32_literal,
)
from vyre_conform.strategies.loops import (
    SHORT_TRIP_COUNT,
    Loop,
    generate_bounds,
    generate_counter_condition,
)
from vyre_conform.strategies.outline import Focus
from vyre_spec import Access
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.types import BOOL, FLOATS, NUMBERS, SCALARS, U32, Type, get_value_type
from vyre_spec.walk import iter_statements

_ADVERSARIAL_NAMES = ("x", "target", "min", "_", "__x", "größe; }", "a b", "*/", "let", "t")
_MAX_DEPTH = 3
_FOCUS_FACTOR = 4
_MAX_ITERATIONS = 300
"""The maximum product of the trip counts of nested long loops."""
_MAX_FUNCTION_ITERATIONS = 9
_MAX_LOOP_OPERATIONS = 2000
"""Bounds the trip count times the cost of the body, and so the reference's run time."""


@dataclass(frozen=True)
class _Scope:
    depth: int = 0
    loop: Loop | None = None
    """The innermost loop."""
    iteration_count: int = 1
    """The product of the maximum trip counts of the enclosing loops."""
    barriers_follow: bool = True


@dataclass
class StatementGenerator:
    expressions: ExpressionGenerator
    observer: Observer | None = None
    """None inside a function."""
    writable: list[UnrestrictedAccess | AtomicAccess] = field(default_factory=list)
    focus: Focus = "none"
    traps: bool = False
    scope: _Scope = field(default_factory=_Scope)
    name_counter: Iterator[int] = field(default_factory=count)

    def generate_sequence(self, length: int) -> list[s.Stmt]:
        return [statement for _ in range(length) for statement in self._generate_statement()]

    def start_divergent_tail(self) -> None:
        """Generate no more barriers, so that any invocation may return."""
        self.scope = _Scope(barriers_follow=False)
        self.expressions.convergent = False

    def _declare_variable(
        self, type_: Type, value: e.Expr, *, uniform: bool = False
    ) -> list[s.Stmt]:
        variable = Variable(self._generate_name(), type_, uniform, mutable=True)
        self.expressions.variables.append(variable)
        return [s.Let(name=variable.name, value=value), *self._observe_variables(variable)]

    def _observe_variables(self, *variables: Variable) -> list[s.Stmt]:
        """Return the statements that make `variables` observable; none inside a function."""
        return [
            self.observer.observe_value(e.Var(name=variable.name), variable.type)
            for variable in variables
            if self.observer
        ]

    def _observe_live_outs(self, compound: s.Stmt) -> list[s.Stmt]:
        """Return `compound`, then statements that observe the outer variables that it assigns."""
        names = {inner.name for inner in iter_statements([compound]) if inner.kind == "assign"}
        assigned = [variable for variable in self.expressions.variables if variable.name in names]
        return [compound, *self._observe_variables(*assigned)]

    def _generate_name(self) -> str:
        return f"{self.expressions.choices.choose(_ADVERSARIAL_NAMES)}{next(self.name_counter)}"

    def _get_weight(self, focus: Focus, weight: int) -> int:
        return weight * _FOCUS_FACTOR if focus == self.focus else weight

    def _list_assignable(self) -> list[Variable]:
        return [
            variable
            for variable in self.expressions.variables
            if variable.mutable and (self.expressions.convergent or not variable.uniform)
        ]

    def _generate_statement(self) -> list[s.Stmt]:
        expressions = self.expressions
        choose = expressions.choices.choose
        scope = self.scope
        has_budget = expressions.budget.remaining_operations > 0
        can_nest = scope.depth < _MAX_DEPTH and has_budget
        assignable = self._list_assignable()
        indexable = [
            pattern for pattern in self.writable if isinstance(pattern, UnrestrictedAccess)
        ]
        shared_buffers = [
            pattern
            for pattern in self.writable
            if isinstance(pattern, ExclusiveAccess)
            or (isinstance(pattern, AtomicAccess) and pattern.buffer.access is Access.WORKGROUP)
        ]
        atomic_buffers = [
            pattern
            for pattern in shared_buffers
            if isinstance(pattern, ExclusiveAccess) and pattern.supports_atomics
        ]
        memory_weight = self._get_weight("memory", 4) * has_budget
        workgroup_weight = self._get_weight("workgroup", 3) * (
            expressions.convergent and has_budget
        )
        weights: dict[Callable[[], list[s.Stmt]], int] = {
            self._generate_let: 10,
            self._generate_arithmetic: self._get_weight("arithmetic", 5) * has_budget,
            lambda: self._generate_assignment(choose(assignable)): self._get_weight("reuse", 5)
            * bool(assignable),
            lambda: self._generate_swap(choose(assignable)): bool(assignable),
            lambda: choose(self.writable).generate_writes(expressions): 7 * bool(self.writable),
            lambda: self._generate_atomic(choose(atomic_buffers)): 6 * bool(atomic_buffers),
            lambda: self._generate_ordered_effects(choose(atomic_buffers)): 3
            * (has_budget and bool(atomic_buffers)),
            lambda: self._generate_dependence(choose(indexable)): memory_weight * bool(indexable),
            self._generate_branch: 4 * can_nest,
            self._generate_loop: (2 if scope.loop else self._get_weight("loops", 4)) * can_nest,
            lambda: [s.Block(body=self._generate_block())]: can_nest,
            lambda: self._generate_exchange(choose(shared_buffers)): workgroup_weight
            * bool(shared_buffers),
            self._generate_collective: workgroup_weight * expressions.collectives,
            lambda: self._generate_jump("break"): 5 * bool(scope.loop),
            lambda: self._generate_jump("continue"): 5 * bool(scope.loop),
            lambda: self._generate_jump("return"): bool(self.observer)
            and (scope.depth > 0 or not scope.barriers_follow),
            self._generate_trap: self.traps,
        }
        expressions.budget.charge_operation("statement", U32, count=4)
        return expressions.choices.choose_weighted(weights)()

    def _generate_let(self) -> list[s.Stmt]:
        type_ = self.expressions.choices.choose(self.expressions.types)
        uniform = self.expressions.choices.draw_one_in(5)
        return self._declare_variable(
            type_, self._generate_value(type_, uniform=uniform), uniform=uniform
        )

    def _generate_value(self, type_: Type, *, uniform: bool) -> e.Expr:
        expressions = self.expressions
        has_budget = expressions.budget.remaining_operations > 0
        if type_ in NUMBERS and not uniform and has_budget and expressions.choices.draw_one_in(3):
            return generate_arithmetic(expressions, type_)
        return expressions.generate_expression(type_, uniform=uniform)

    def _generate_arithmetic(self) -> list[s.Stmt]:
        """Declare several variables with arithmetic, which costs a backend little to compile."""
        expressions = self.expressions
        statements = []
        for _ in range(expressions.choices.randint(2, 6)):
            type_ = expressions.choices.choose(
                type_ for type_ in expressions.types if type_ in NUMBERS
            )
            generate = partial(generate_arithmetic, expressions, type_)
            value = expressions.generate_or_reuse(type_, generate, uniform=False, odds=8)
            statements += self._declare_variable(type_, value)
            if expressions.budget.remaining_operations <= 0:
                break
        return statements

    def _generate_assignment(self, variable: Variable) -> list[s.Stmt]:
        value = self._generate_value(variable.type, uniform=variable.uniform)
        assignment = s.Assign(name=variable.name, value=value)
        if self.scope.depth and self.expressions.choices.draw_one_in(2):
            return [assignment]  # so that the enclosing branch or loop may be a simple one
        return [assignment, *self._observe_variables(variable)]

    def _generate_swap(self, first: Variable) -> list[s.Stmt]:
        """Swap `first` with another variable through a temporary: copies that must stay ordered."""
        second = self.expressions.choices.choose(
            variable
            for variable in self._list_assignable()
            if (variable.type, variable.uniform) == (first.type, first.uniform)
        )
        if second is first:
            return self._declare_variable(first.type, e.Var(name=first.name), uniform=first.uniform)
        temporary = self._generate_name()
        return [
            s.Let(name=temporary, value=e.Var(name=first.name)),
            s.Assign(name=first.name, value=e.Var(name=second.name)),
            s.Assign(name=second.name, value=e.Var(name=temporary)),
            *self._observe_variables(first, second),
        ]

    def _generate_atomic(self, pattern: ExclusiveAccess) -> list[s.Stmt]:
        """Generate an atomic on `pattern`. Some are in the initializer of an unused variable."""
        type_, atomic = pattern.generate_atomic(self.expressions)
        if self.expressions.choices.draw_one_in(5):
            return [s.Let(name=self._generate_name(), value=atomic)]
        return self._declare_variable(type_, atomic)

    def _generate_ordered_effects(self, pattern: ExclusiveAccess) -> list[s.Stmt]:
        """Generate a statement whose leaves are atomics on one element, so their order shows.

        The element belongs to the buffer of `pattern`.
        """
        expressions = self.expressions
        choices = expressions.choices
        element_type = get_value_type(pattern.buffer.element)
        location: Location = {
            "buffer": pattern.buffer.name,
            "index": pattern.generate_index_at(expressions, NOISE, None),
            "inner": tuple(build_u32_literal(dim - 1) for dim in pattern.dims[1:]),
        }

        def generate_leaf(type_: Type) -> e.Expr:
            expressions.budget.charge_operation("statement", U32, count=15)
            value = e.Lit(type=element_type, value=choices.randint(1, 2))
            atomic = e.Atomic(op=choices.choose(("exchange", "add")), **location, value=value)
            return atomic if type_ is element_type else e.Cast(target=type_, value=atomic)

        with expressions.replace_leaves(generate_leaf):
            match choices.choose(("expression", "store", "compare_exchange")):
                case "store":
                    return pattern.generate_writes(expressions)
                case "compare_exchange":
                    atomic = e.Atomic(
                        op="compare_exchange",
                        **location,
                        value=generate_leaf(element_type),
                        expected=generate_leaf(element_type),
                    )
                    load = e.Load(**location)
                    return [s.Eval(value=atomic), *self._declare_variable(element_type, load)]
            type_ = choices.choose(expressions.types)
            return self._declare_variable(type_, expressions.generate_expression(type_, 2))

    def _generate_dependence(self, pattern: UnrestrictedAccess) -> list[s.Stmt]:
        assert self.observer
        self.expressions.budget.charge_operation("statement", U32, count=60)
        return DependenceGenerator(
            self.expressions,
            pattern,
            self._declare_variable,
            self.observer.observe_value,
            self._generate_name,
        ).generate_statements()

    def _generate_collective(self) -> list[s.Stmt]:
        """Generate a collective to which every invocation contributes a different value."""
        expressions = self.expressions
        type_ = expressions.choices.choose(type_ for type_ in expressions.types if type_ in SCALARS)
        value = expressions.generate_varying(type_)
        return self._declare_variable(type_, expressions.generate_collective(type_, value))

    def _generate_condition(self, *, uniform: bool, odds: int = 2) -> e.Expr:
        """Generate a condition that is true for about 1 in `odds` invocations.

        If `uniform`, it is the same across each workgroup. An arbitrary bool expression is usually
        constant, so it is used only occasionally.
        """
        expressions = self.expressions

        def generate() -> e.Expr:
            if expressions.choices.draw_one_in(4) and odds == 2 and not uniform:
                return expressions.generate_varying(BOOL)
            if expressions.choices.draw_one_in(3) and odds == 2:
                return expressions.generate_expression(BOOL, 2, uniform=uniform)
            value = expressions.generate_expression(U32, 1, uniform=uniform)
            if expressions.workgroup_size:
                offset = e.Id(kind="workgroup_id", axis=0) if uniform else GLOBAL_INDEX
                value = apply_op("add", value, offset)
            return apply_op("eq", apply_op("mod", value, odds), odds - 1)

        return expressions.generate_or_reuse("condition", generate, uniform=uniform, odds=4)

    def _generate_branch(self) -> list[s.Stmt]:
        uniform = self.expressions.convergent and self.expressions.choices.draw_one_in(2)
        cond = self._generate_condition(uniform=uniform)
        then = self._generate_block(convergent=uniform)
        otherwise = (
            self._generate_block(convergent=uniform)
            if self.expressions.choices.draw_one_in(2)
            else ()
        )
        return self._observe_live_outs(s.If(cond=cond, then=then, otherwise=otherwise))

    def _generate_loop(self) -> list[s.Stmt]:
        """Generate a loop. Half of them update an accumulator that is observed only afterwards."""
        expressions = self.expressions
        choices = expressions.choices
        uniform = expressions.convergent and choices.draw_one_in(2)
        max_iterations = _MAX_ITERATIONS if self.observer else _MAX_FUNCTION_ITERATIONS
        start, stop, trip_count = generate_bounds(
            expressions, max_iterations // self.scope.iteration_count, uniform=uniform
        )
        iteration_count = self.scope.iteration_count * max(trip_count, 1)
        preheader: list[s.Stmt] = []
        accumulator = None
        if choices.draw_one_in(2):
            type_ = choices.choose(type_ for type_ in expressions.types if type_ in NUMBERS)
            preheader = self._declare_variable(type_, expressions.generate_varying(type_))
            accumulator = expressions.variables[-1]
        loop = Loop(e.Var(name=self._generate_name()), trip_count, uniform)
        with (
            self._enter_scope(uniform),
            expressions.budget.limit_operations(_MAX_LOOP_OPERATIONS // iteration_count),
        ):
            self.scope = replace(self.scope, loop=loop, iteration_count=iteration_count)
            expressions.variables.append(Variable(loop.counter.name, U32, uniform, mutable=False))
            body = self.generate_sequence(
                choices.choose_weighted({0: 3 * bool(accumulator), 1: 2, 2: 1})
            )
            if trip_count > SHORT_TRIP_COUNT and choices.draw_one_in(2):
                body += self._generate_jump(choices.choose(("break", "continue")))
            if uniform and choices.draw_one_in(4):
                # The invocations diverge until the end of this iteration, and then reconverge.
                condition = self._generate_condition(uniform=False)
                body.append(s.If(cond=condition, then=(s.Jump(kind="continue"),)))
                expressions.convergent = False
            if accumulator:
                body.append(self._generate_accumulation(accumulator, loop))
            else:
                body += self._generate_let()
        statement = s.Loop(var=loop.counter.name, start=start, stop=stop, body=tuple(body))
        return preheader + self._observe_live_outs(statement)

    def _generate_accumulation(self, accumulator: Variable, loop: Loop) -> s.Stmt:
        """Generate an update of `accumulator` for the body of `loop`.

        It accumulates a loop invariant, an induction variable or any expression.
        """
        expressions = self.expressions
        choices = expressions.choices
        type_ = accumulator.type
        match choices.choose(("invariant", "induction", "any")):
            case "invariant":
                term = expressions.generate_varying(type_)
            case "induction":
                scaled = apply_op("mul", loop.counter, expressions.generate_expression(U32, 0))
                term = e.Cast(target=type_, value=scaled)
                expressions.budget.charge_operation("cast", type_)
            case _:
                term = expressions.generate_expression(type_, 2)
        if choices.draw_one_in(6):
            return s.Assign(name=accumulator.name, value=term)  # only the last iteration counts
        total: e.Expr = e.Var(name=accumulator.name)
        if type_ not in FLOATS and choices.draw_one_in(2):
            total = apply_op("mul", total, e.Lit(type=type_, value=3))
        op = choices.choose(("add", "add", "add", "sub", "max"))
        expressions.budget.charge_operation(op, type_)
        return s.Assign(name=accumulator.name, value=apply_op(op, total, term))

    def _generate_jump(self, kind: s.JumpKind) -> list[s.Stmt]:
        """Generate a conditional jump of `kind`. It is divergent only if it skips no barrier."""
        loop = self.scope.loop
        if kind == "return":
            uniform = self.scope.barriers_follow
        else:
            uniform = loop is not None and loop.is_uniform
        if uniform and not self.expressions.convergent:
            return self._generate_let()
        if loop and not self.expressions.choices.draw_one_in(3):
            cond = generate_counter_condition(
                self.expressions, loop, is_exit=kind != "continue", uniform=uniform
            )
        else:
            cond = self._generate_condition(uniform=uniform, odds=5 if kind == "return" else 3)
        digest_store = (SAVE_DIGEST,) if kind == "return" else ()
        return [s.If(cond=cond, then=(*digest_store, s.Jump(kind=kind)))]

    def _generate_exchange(self, pattern: ExclusiveAccess | AtomicAccess) -> list[s.Stmt]:
        """Generate a write to `pattern`, then a read of a neighbor's data between barriers.

        The same read may also precede the write, and then must not be reused across the barriers.
        """
        expressions = self.expressions
        choices = expressions.choices
        expressions.budget.charge_operation("collective", U32)
        type_, load = pattern.generate_shared_read(expressions)
        in_workgroup = pattern.buffer.access is Access.WORKGROUP
        barrier = s.Barrier(storage=not (in_workgroup and choices.draw_one_in(2)))

        def generate_read() -> list[s.Stmt]:
            return [barrier, *self._declare_variable(type_, load), barrier]

        first_read = generate_read() if choices.draw_one_in(3) else []
        return [*first_read, *pattern.generate_writes(expressions), *generate_read()]

    def _generate_trap(self) -> list[s.Stmt]:
        with self._enter_scope(convergent=False):
            trap = s.Trap(
                message=f"trap <{self._generate_name()}>",
                value=self.expressions.generate_expression(U32, 2),
            )
        return [s.If(cond=self._generate_condition(uniform=False, odds=9), then=(trap,))]

    def _generate_block(self, *, convergent: bool = True) -> tuple[s.Stmt, ...]:
        with self._enter_scope(convergent):
            return tuple(self.generate_sequence(self.expressions.choices.randint(1, 3)))

    @contextmanager
    def _enter_scope(self, convergent: bool) -> Iterator[None]:
        expressions = self.expressions
        outer_state = (self.scope, expressions.convergent)
        variable_count = len(expressions.variables)
        self.scope = replace(self.scope, depth=self.scope.depth + 1)
        expressions.convergent &= convergent
        yield
        self.scope, expressions.convergent = outer_state
        del expressions.variables[variable_count:]
