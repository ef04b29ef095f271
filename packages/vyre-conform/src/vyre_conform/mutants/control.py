"""Mutants of control flow, invocation ids, calls, traps and collectives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vyre_conform.mutants.registry import (
    EvaluatedExpression,
    register_expression_mutant,
    register_interpreter,
)
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values
from vyre_spec import F32, U32, Function
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.types import INTEGERS, SCALARS
from vyre_spec.walk import collect_expressions, evaluate_expression, get_operands

_MESA_MAX_ITERATIONS = 65_535


@register_interpreter
class VariableKeepsLastTrip(Interpreter):
    """a variable initialized to zero in a loop keeps its value from the previous iteration"""

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        node = site.statement
        if node.kind == "let" and node.value.kind == "lit" and node.value.bits == 0:
            previous = self.variables.get(node.name, values[0])
            values = [previous] if previous.dtype == values[0].dtype else values
        super().execute_statement(site, values)


@register_interpreter
class LoopBoundReadAgain(Interpreter):
    """a loop's bound is evaluated on each iteration"""

    open_loops: tuple[tuple[Sequence[Site], e.Expr, Values], ...] = ()

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        self.open_loops += ((body, loop.stop, stop := stop.copy()),)
        super().execute_loop(loop, body, counter, stop)
        self.open_loops = self.open_loops[:-1]

    def execute_block(self, body: Sequence[Site]) -> None:
        super().execute_block(body)
        for _, bound, stop in (entry for entry in self.open_loops if entry[0] is body):
            stop[:] = np.minimum(
                evaluate_expression(bound, self.evaluate_node), stop.astype(np.int64) + 1
            )


@register_interpreter
class LoopOneTripShort(Interpreter):
    """a loop of two or more iterations skips the last one, as with `break if`"""

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        super().execute_loop(loop, body, counter, stop - (stop.astype(np.int64) - counter > 1))


@register_interpreter
class LoopsShareACap(Interpreter):
    """loops exit silently after 65,535 iterations in total"""

    caught_by = "A loop of 70,000"
    remaining_iterations = _MESA_MAX_ITERATIONS

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        trip_count = int(np.max(stop.astype(np.int64) - counter, where=self.active, initial=0))
        if trip_count > (allowed := max(self.remaining_iterations, 1)):
            stop = np.minimum(stop, counter + allowed)
        self.remaining_iterations -= trip_count + 1
        super().execute_loop(loop, body, counter, stop)


@register_interpreter
class DeepConditionsIgnored(Interpreter):
    """past 80 nested branches, of which each `if` takes two, a condition is treated as true"""

    caught_by = "Statements nested"
    depth = 0

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        branches = 2 * (site.statement.kind == "if")
        self.depth += branches
        super().execute_statement(
            site, [np.ones_like(values[0])] if branches and self.depth > 80 else values
        )
        self.depth -= branches


@register_interpreter
class ContinueBreaks(Interpreter):
    """`continue` exits the loop"""

    jump = "continue"

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        breaks = site.statement.kind == self.jump
        super().execute_statement(
            replace(site, statement=s.Jump(kind="break")) if breaks else site, values
        )


@register_interpreter
class ReturnOnlyLeavesLoop(ContinueBreaks):
    """`return` in a loop is `break`"""

    jump = "return"


@register_interpreter
class ArgumentsReversed(Interpreter):
    """a function whose parameters have one type gets its arguments in reverse"""

    def call_function(self, function: Function, arguments: Sequence[Values]) -> Values:
        has_one_type = len({param.type for param in function.params}) == 1
        return super().call_function(function, arguments[::-1] if has_one_type else arguments)


@register_interpreter
class TrapReportsAnyValue(Interpreter):
    """a trap reports its highest value"""

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        if site.statement.kind == "trap":
            values = [np.full_like(values[0], values[0][self.active].max())]
        super().execute_statement(site, values)


@register_interpreter
class TrapValuesSigned(Interpreter):
    """the lowest value of a trap is chosen as if it were an i32"""

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        if site.statement.kind == "trap":
            lowest = values[0][self.active].view(np.int32).min()
            values = [np.full(self.invocation_count, lowest).view(np.uint32)]
        super().execute_statement(site, values)


@register_interpreter
class LoopBoundsSigned(Interpreter):
    """a loop that crosses 2^31 does not run"""

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        super().execute_loop(
            loop, body, counter, np.where((counter >> 31) < (stop >> 31), counter, stop)
        )


@register_interpreter
class StoreEvaluatesValueFirst(Interpreter):
    """a store evaluates its value before its index"""

    def execute_block(self, body: Sequence[Site]) -> None:
        for site in body:
            if site.statement.kind != "store" or not self.active.any():
                super().execute_block([site])
            else:
                values = [
                    evaluate_expression(operand, self.evaluate_node)
                    for operand in get_operands(site.statement)[::-1]
                ]
                self.execute_statement(site, values[::-1])


@register_interpreter
class SelectIsLazy(Interpreter):
    """`select` evaluates an atomic only where it is chosen"""

    def execute_block(self, body: Sequence[Site]) -> None:
        for site in body:
            self.guards = {
                id(node.true_val): node.cond
                for node in collect_expressions(site.statement)
                if node.kind == "select"
            }
            super().execute_block([site])

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        saved_mask = self.active
        if id(node) in self.guards:
            self.active = saved_mask & evaluate_expression(
                self.guards[id(node)], self.evaluate_node
            )
        old_values = super().execute_atomic(node, values)
        self.active = saved_mask
        return old_values


@register_interpreter
class LongAxisIsCut(Interpreter):
    """workgroups past the 65,535th on the z axis do not run"""

    caught_by = "More than 65,535 workgroups on axis 2"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.active = self.evaluate_node(e.Id(kind="workgroup_id", axis=2), []) < 65_535


def _sum_sequentially(step: EvaluatedExpression) -> Values | None:
    if step.node.op != "add":
        return None
    rows = step.values[0].reshape(-1, step.interpreter.workgroup_size)
    sums = np.repeat(np.cumsum(rows, axis=1)[:, -1], step.interpreter.workgroup_size)
    return np.where(np.isnan(sums), step.correct, sums)


def _wrap_broadcast_source(step: EvaluatedExpression) -> Values:
    sources = step.values[1] % step.interpreter.workgroup_size
    return Interpreter.evaluate_node(step.interpreter, step.node, [step.values[0], sources])


register_expression_mutant(
    "local_z_is_zero",
    "workgroups are flattened to two axes",
    "local_id",
    [U32],
    lambda step: np.zeros_like(step.correct) if step.node.axis == 2 else None,
)
register_expression_mutant(
    "scan_is_inclusive",
    "a scan includes the invocation's own value",
    "workgroup_scan",
    INTEGERS,
    lambda step: step.apply_operator(step.node.op, step.correct, step.values[0]),
)
register_expression_mutant(
    "float_sum_in_turn",
    "a float reduction goes left to right, not by the tree",
    "workgroup_reduce",
    [F32],
    _sum_sequentially,
)
register_expression_mutant(
    "broadcast_source_wraps",
    "a source past the workgroup wraps around",
    "workgroup_broadcast",
    SCALARS,
    _wrap_broadcast_source,
)
register_expression_mutant(
    "rank_uses_all_bits",
    "`workgroup_rank` ignores its number of bits",
    "workgroup_rank",
    [U32],
    lambda step: Interpreter.evaluate_node(
        step.interpreter, step.node.model_copy(update={"bits": 8}), step.values
    ),
)
