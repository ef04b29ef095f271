"""Mutants of loop vectorization, induction variable simplification and loop restructuring."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from vyre_conform.mutants.definitions import Definition, DefinitionTracker
from vyre_conform.mutants.registry import register_interpreter, register_rewrite
from vyre_conform.mutants.rewriting import (
    contains_kind,
    count_reads,
    create_statement_rewrite,
    find_written_variables,
    has_atomic_or_collective,
    is_invariant,
)
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.races import AccessKind
from vyre_conform.reference.values import Values, get_type, select_rows
from vyre_spec import U32
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.function import make_literal
from vyre_spec.expressions import make_application
from vyre_spec.node import replace_fields
from vyre_spec.types import FLOATS
from vyre_spec.walk import get_blocks, replace_blocks

_VECTORIZATION_FACTOR = 4
_MIN_INTERLEAVED_TRIP_COUNT = 8


def _is_straight_line(body: Sequence[s.Stmt]) -> bool:
    """Return whether `body` only declares variables, loads and stores."""
    return all(node.kind in ("let", "store") for node in body) and not has_atomic_or_collective(
        body
    )


def _iter_accumulations(loop: s.Loop) -> Iterator[tuple[s.Assign, e.Expr]]:
    """Yield each `v = v + addend` of every iteration whose `v` has no other use in `loop`."""
    if contains_kind(loop.body, "break", "continue", "return"):
        return
    for statement in loop.body:
        match statement:
            case s.Assign(name=name, value=e.Binary(op="add", left=e.Var() as left, right=addend)):
                others = [other for other in loop.body if other is not statement]
                if (
                    left.name == name
                    and count_reads([loop], name) == 1
                    and name not in find_written_variables(others)
                ):
                    yield statement, addend


@register_interpreter
class VectorizationIgnoresDependence(Interpreter):
    """a loop is vectorized by 4, although it loads what one of the last 3 iterations stored"""

    caught_by = "loops over arrays"
    delayed_store: s.Stmt | None = None
    pending_stores: list[Callable[[], None]]

    def execute_loop(self, loop: s.Loop, *arguments: Any) -> None:
        self.pending_stores = []
        match loop.body:
            case [*_, s.Store() as store] if (
                _is_straight_line(loop.body)
                and not contains_kind(loop.body[:-1], "store")
                and count_reads([s.Eval(value=store.index)], loop.var)
            ):
                self.delayed_store = store
        super().execute_loop(loop, *arguments)
        self.delayed_store = None
        self._flush_stores()

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        node = site.statement
        if node.kind != "store" or node is not self.delayed_store:
            super().execute_statement(site, values)
            return
        access = self.access_memory(node, values[:-1], node.view, AccessKind.WRITE)
        memory, in_bounds, addresses = access
        store = partial(memory.store, in_bounds, addresses, node.view, values[-1])
        self.pending_stores.append(store)
        if len(self.pending_stores) == _VECTORIZATION_FACTOR:
            self._flush_stores()

    def _flush_stores(self) -> None:
        while self.pending_stores:
            self.pending_stores.pop(0)()


@register_interpreter
class FloatAccumulatorInterleaved(Interpreter):
    """a float sum over 8 or more iterations uses one accumulator for even and one for odd ones"""

    caught_by = "reductions of f32"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.idle_accumulators: dict[int, Values] = {}

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        trip_count = np.max(stop.astype(np.int64) - counter, where=self.active, initial=0)
        sums = [
            assign
            for assign, _ in _iter_accumulations(loop)
            if trip_count >= _MIN_INTERLEAVED_TRIP_COUNT
            and get_type(self.variables.get(assign.name, counter)) in FLOATS
        ]
        for assign in sums:
            self.idle_accumulators[id(assign)] = -np.zeros_like(self.variables[assign.name])
        super().execute_loop(loop, body, counter, stop)
        for assign in sums:
            current = self.variables[assign.name]
            total = self.apply_operator("add", current, self.idle_accumulators.pop(id(assign)))
            self.variables[assign.name] = select_rows(self.active, total, current)

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        node = site.statement
        if node.kind == "assign" and (idle := self.idle_accumulators.get(id(node))) is not None:
            self.idle_accumulators[id(node)] = select_rows(self.active, values[0], idle)
            values = [idle]
        super().execute_statement(site, values)


@register_interpreter
class ContinueSkipsDerivedInduction(DefinitionTracker):
    """`i * c` becomes a second induction variable, whose increment `continue` skips"""

    caught_by = "induction variables"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.skipped_increments: list[tuple[str, Values]] = []

    def execute_loop(self, loop: s.Loop, *arguments: Any) -> None:
        self.skipped_increments.append((loop.var, np.zeros(self.invocation_count, np.uint32)))
        super().execute_loop(loop, *arguments)
        self.skipped_increments.pop()

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        if site.statement.kind == "continue":
            self.skipped_increments[-1][1][self.active] += 1
        super().execute_statement(site, values)

    def simplify_value(self, result: Definition) -> Values | None:
        match result:
            case Definition("mul", [Definition(node=e.Var(name=name)), Definition("lit") as c]):
                skipped = dict(self.skipped_increments).get(name)
                if skipped is not None and result.type is U32:
                    return self.apply_operator("sub", result.value, skipped * c.value)
        return None


def _register_loop_rewrite(
    name: str, about: str, rule: Callable[[s.Loop], list[s.Stmt] | None], caught_by: str = ""
) -> None:
    rewrite = create_statement_rewrite(lambda node: rule(node) if node.kind == "loop" else None)
    register_rewrite(name, about, rewrite, caught_by)


def _replace_by_closed_form(
    get_total: Callable[[s.Loop, e.Expr], e.Expr | None], loop: s.Loop
) -> list[s.Stmt] | None:
    """Replace an accumulation in `loop` by adding `get_total(loop, addend)` once."""
    if not (is_invariant(loop.start) and is_invariant(loop.stop)):
        return None
    for assign, addend in _iter_accumulations(loop):
        if total := get_total(loop, addend):
            value = make_application("add", e.Var(name=assign.name), total)
            body = [node for node in loop.body if node is not assign]
            return [s.Assign(name=assign.name, value=value), replace_blocks(loop, [body])]
    return None


def _multiply_by_trip_count(loop: s.Loop, addend: e.Expr) -> e.Expr | None:
    if addend.kind != "lit" or addend.type is not U32:
        return None
    return make_application("mul", make_application("sub", loop.stop, loop.start), addend)


def _sum_arithmetic_series(loop: s.Loop, addend: e.Expr) -> e.Expr | None:
    if addend != e.Var(name=loop.var):
        return None
    one = make_literal(U32, 1)
    count = make_application("sub", make_application("max", loop.stop, loop.start), loop.start)
    ends = make_application("add", loop.start, make_application("sub", loop.stop, one))
    return make_application("shr", make_application("mul", ends, count), one)


def _unswitch_branch(loop: s.Loop) -> list[s.Stmt] | None:
    for position, branch in enumerate(loop.body):
        before = loop.body[:position]
        after = loop.body[position + 1 :]
        if branch.kind == "if" and is_invariant(
            branch.cond, {loop.var, *find_written_variables([*before, *after])}
        ):
            name = f"unswitched {loop.var}"
            body = [*before, replace_fields(branch, {"cond": e.Var(name=name)}), *after]
            return [
                s.Block(body=(s.Let(name=name, value=branch.cond), replace_blocks(loop, [body])))
            ]
    return None


def _promote_store(loop: s.Loop) -> list[s.Stmt] | None:
    """Make each `return` in `loop` undo an invariant store, as if it had never been executed.

    Return None if `loop` has no `return` or no such store.
    """
    if not contains_kind(loop.body, "return"):
        return None
    written_variables = find_written_variables([loop])
    for store in loop.body:
        if store.kind == "store" and all(
            is_invariant(index, written_variables) for index in (store.index, *store.inner)
        ):
            saved = e.Var(name=f"promoted {loop.var}")
            load = e.Load(
                buffer=store.buffer, index=store.index, inner=store.inner, view=store.view
            )
            restore = replace_fields(store, {"value": saved})
            return [
                s.Block(
                    body=(s.Let(name=saved.name, value=load), *_prefix_returns([loop], restore))
                )
            ]
    return None


def _prefix_returns(body: Sequence[s.Stmt], prefix: s.Stmt) -> Iterator[s.Stmt]:
    for node in body:
        if node.kind == "return":
            yield prefix
        yield replace_blocks(node, (_prefix_returns(block, prefix) for block in get_blocks(node)))


def _interchange_loops(outer: s.Loop) -> list[s.Stmt] | None:
    match outer.body:
        case [s.Loop() as inner] if _is_straight_line(inner.body) and all(
            is_invariant(bound, {outer.var})
            for bound in (outer.start, outer.stop, inner.start, inner.stop)
        ):
            return [replace_blocks(inner, [[replace_blocks(outer, [inner.body])]])]
    return None


def _delete_dead_loop(loop: s.Loop) -> list[s.Stmt] | None:
    if contains_kind(loop.body, "store", "atomic", "assign", "barrier", "return"):
        return None
    return [s.Eval(value=loop.start), s.Eval(value=loop.stop)]


_register_loop_rewrite(
    "exit_value_has_negative_trip_count",
    "`v += c` in a loop becomes `v += c * (stop - start)`, even if `start` is above `stop`",
    partial(_replace_by_closed_form, _multiply_by_trip_count),
    caught_by="induction variables",
)
_register_loop_rewrite(
    "series_formula_overflows",
    "the sum of a loop's counter becomes a closed form whose product wraps before it is halved",
    partial(_replace_by_closed_form, _sum_arithmetic_series),
    caught_by="induction variables",
)
_register_loop_rewrite(
    "unswitching_ignores_own_branch",
    "a loop is unswitched on a condition whose operand the branch itself assigns",
    _unswitch_branch,
    caught_by="loop invariants",
)
_register_loop_rewrite(
    "promoted_store_lost_at_return",
    "an element that a loop keeps in a register is not written back at a `return`",
    _promote_store,
    caught_by="returns from loops",
)
_register_loop_rewrite(
    "interchange_ignores_dependence",
    "perfectly nested loops are interchanged, which reorders accesses to one element",
    _interchange_loops,
    caught_by="loops over arrays",
)
_register_loop_rewrite(
    "loop_deletion_ignores_trap",
    "a loop whose only effect is a trap is deleted",
    _delete_dead_loop,
    caught_by="traps",
)
