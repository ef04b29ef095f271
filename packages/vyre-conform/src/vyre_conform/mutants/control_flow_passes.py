"""Mutants of unrolling, loop-invariant code motion, fusion, coalescing and if-conversion."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from vyre_conform.mutants.registry import register_interpreter, register_rewrite
from vyre_conform.mutants.rewriting import (
    StatementRule,
    contains_kind,
    create_block_rewrite,
    create_statement_rewrite,
    find_read_variables,
    rewrite_operands,
)
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values
from vyre_spec import U32
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.function import make_literal
from vyre_spec.node import replace_fields
from vyre_spec.walk import collect_expressions, iter_statements

_JUMPS = "break", "continue", "return"
_UNROLL_FACTOR = 8


def _register_statement_rule(name: str, about: str, rule: StatementRule, caught_by: str) -> None:
    register_rewrite(name, about, create_statement_rewrite(rule), caught_by)


def _get_literal_range(loop: s.Loop) -> range:
    """Return the counter values of `loop`, or an empty range if a bound is not a literal."""
    if loop.start.kind == "lit" and loop.stop.kind == "lit":
        return range(loop.start.bits, loop.stop.bits)
    return range(0)


def _replace_bounds(loop: s.Loop, start: int, stop: int) -> s.Loop:
    return replace_fields(
        loop, {"start": make_literal(U32, start), "stop": make_literal(U32, stop)}
    )


def _drop_literal_remainder(loop: s.Stmt) -> list[s.Stmt] | None:
    if loop.kind != "loop" or len(counters := _get_literal_range(loop)) < 2 * _UNROLL_FACTOR:
        return None
    return [_replace_bounds(loop, counters.start, counters.stop - len(counters) % 4)]


def _split_off_remainder(loop: s.Stmt) -> list[s.Stmt] | None:
    if loop.kind != "loop" or len(counters := _get_literal_range(loop)) <= _UNROLL_FACTOR:
        return None
    middle = counters.stop - len(counters) % _UNROLL_FACTOR
    return [
        _replace_bounds(loop, counters.start, middle),
        _replace_bounds(loop, middle, counters.stop),
    ]


def _unroll_by_two(loop: s.Stmt) -> list[s.Stmt] | None:
    """Unroll `loop` by 2, such that `continue` in the first copy also skips the second."""
    if loop.kind != "loop" or len(counters := _get_literal_range(loop)) <= _UNROLL_FACTOR:
        return None
    pair = e.Var(name=f"pair of {loop.var}")
    doubled = e.Binary(op="add", left=pair, right=pair)
    copies = []
    for offset in counters[:2]:
        counter = e.Binary(op="add", left=doubled, right=make_literal(U32, offset))
        in_range = e.Binary(op="lt", left=counter, right=loop.stop)
        copies.append(s.If(cond=in_range, then=(s.Let(name=loop.var, value=counter), *loop.body)))
    unrolled = replace_fields(loop, {"var": pair.name, "body": tuple(copies)})
    return [_replace_bounds(unrolled, 0, (len(counters) + 1) // 2)]


def _unroll_from_zero(loop: s.Stmt) -> list[s.Stmt] | None:
    if loop.kind != "loop" or not 6 <= len(counters := _get_literal_range(loop)) <= 16:
        return None
    return [_replace_bounds(loop, 0, len(counters))]


@register_interpreter
class RuntimeUnrollingDropsRemainder(Interpreter):
    """a loop without jumps that is unrolled by 8 at run time omits the remaining iterations"""

    caught_by = "unrolling"

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        trip_counts = stop.astype(np.int64) - counter
        if not contains_kind(loop.body, *_JUMPS):
            unrolled_stop = stop - (stop - counter) % _UNROLL_FACTOR
            stop = np.where(trip_counts > 2 * _UNROLL_FACTOR, unrolled_stop, stop)
        super().execute_loop(loop, body, counter, stop)


@register_interpreter
class TripCountHasEightBits(Interpreter):
    """the trip count of a divergent loop is kept in 8 bits"""

    caught_by = "long loops"

    def execute_loop(
        self, loop: s.Loop, body: Sequence[Site], counter: Values, stop: Values
    ) -> None:
        if np.ptp(stop[self.active]):
            stop = np.where(stop > counter, counter + (stop - counter) % 256, stop)
        super().execute_loop(loop, body, counter, stop)


def _hoist_invariant(is_hoistable: Callable[..., bool], loop: s.Stmt) -> list[s.Stmt] | None:
    """Move the first statement of `loop` before it, if `is_hoistable` and its operands are fixed.

    `is_hoistable` takes that statement and the remaining ones.
    """
    if loop.kind != "loop" or not loop.body:
        return None
    first, *rest = loop.body
    assigned = {node.name for node in iter_statements(loop.body) if node.kind == "assign"}
    if first.block_fields or find_read_variables(first) & {loop.var, *assigned}:
        return None
    if contains_kind([first], "atomic") or not is_hoistable(first, rest):
        return None
    return [s.Block(body=(first, replace_fields(loop, {"body": tuple(rest)})))]


def _is_only_statement(kind: str, first: s.Stmt, rest: Sequence[s.Stmt]) -> bool:
    return first.kind == kind and not rest and not contains_kind([first], "load")


def _is_load_without_stores(first: s.Stmt, rest: Sequence[s.Stmt]) -> bool:
    if first.kind != "let" or first.value.kind != "load":
        return False
    return not contains_kind(rest, "store", "barrier")


def _fuse_loops(body: list[s.Stmt]) -> Iterator[s.Stmt]:
    position = 0
    while position < len(body):
        match body[position : position + 2]:
            case [s.Loop() as first, s.Loop() as second] if (
                _get_literal_range(first)
                and _get_literal_range(first) == _get_literal_range(second)
                and all(node.kind == "store" for node in (*first.body, *second.body))
            ):
                rename = partial(_substitute_variable, second.var, e.Var(name=first.var))
                renamed = [rewrite_operands(node, rename) for node in second.body]
                yield replace_fields(first, {"body": (*first.body, *renamed)})
                position += 2
            case _:
                yield body[position]
                position += 1


def _substitute_variable(name: str, value: e.Expr, node: e.Expr) -> e.Expr:
    return value if node.kind == "var" and node.name == name else node


def _coalesce_swap(body: list[s.Stmt]) -> Iterator[s.Stmt]:
    """Yield `body`, with the temporary of each `t = a; a = b; b = t` replaced by `a`."""
    for position, statement in enumerate(body):
        match body[max(position - 2, 0) : position + 1]:
            case [
                s.Let(name=temporary, value=e.Var() as saved),
                s.Assign(name=overwritten, value=e.Var()),
                s.Assign(value=e.Var(name=source)),
            ] if (temporary, saved.name) == (source, overwritten):
                yield replace_fields(statement, {"value": saved})
            case _:
                yield statement


def _convert_branch(branch: s.Stmt) -> list[s.Stmt] | None:
    """Turn a branch of one assignment into a select."""
    match branch:
        case s.If(cond=cond, then=[s.Assign(name=name, value=value)], otherwise=[]) if not any(
            isinstance(node, e.Collective) for node in collect_expressions(branch.then[0])
        ):
            select = e.Select(cond=cond, true_val=value, false_val=e.Var(name=name))
            return [s.Assign(name=name, value=select)]
    return None


def _merge_branches(body: list[s.Stmt]) -> list[s.Stmt]:
    output: list[s.Stmt] = []
    for second in body:
        first = output[-1] if output else None
        if (
            isinstance(first, s.If)
            and second.kind == "if"
            and first.cond == second.cond
            and not contains_kind([first], "let", "store", "atomic")
        ):
            blocks = {
                "then": first.then + second.then,
                "otherwise": first.otherwise + second.otherwise,
            }
            output[-1] = replace_fields(first, blocks)
        else:
            output.append(second)
    return output


def _flatten_nested_branch(branch: s.Stmt) -> list[s.Stmt] | None:
    match branch:
        case s.If(cond=e.Var() as outer, then=[s.If(cond=e.Var(), otherwise=[]) as inner]):
            cond = e.Binary(op="and", left=outer, right=inner.cond)
            return [replace_fields(branch, {"cond": cond, "then": inner.then})]
    return None


_register_statement_rule(
    "unrolling_drops_remainder",
    "a loop of 16 or more literal iterations is unrolled by 4, and the remainder is omitted",
    _drop_literal_remainder,
    "literal trip counts",
)
_register_statement_rule(
    "break_enters_remainder_loop",
    "`break` leaves an unrolled loop, but the remainder loop still runs",
    _split_off_remainder,
    "unrolling",
)
_register_statement_rule(
    "continue_skips_unrolled_copy",
    "in a loop that is unrolled by 2, `continue` in the first copy of the body skips the second",
    _unroll_by_two,
    "unrolling",
)
_register_statement_rule(
    "unrolling_starts_at_zero",
    "a completely unrolled loop of 6 to 16 iterations counts from 0",
    _unroll_from_zero,
    "unrolling",
)
for _kind, _description, _caught_by in (
    ("assign", "assignment", "loop invariants"),
    ("store", "store", "loop invariants"),
    ("trap", "trap", "traps"),
):
    _register_statement_rule(
        f"{_description}_hoisted_from_empty_loop",
        f"an invariant {_description} is hoisted from a loop that may have no iterations",
        partial(_hoist_invariant, partial(_is_only_statement, _kind)),
        _caught_by,
    )
_register_statement_rule(
    "load_hoisted_past_atomic",
    "a load is hoisted from a loop in which an atomic changes its element",
    partial(_hoist_invariant, _is_load_without_stores),
    "loop invariants",
)
register_rewrite(
    "fusion_ignores_dependence",
    "adjacent loops are fused although the second loads what a later iteration of the first stores",
    create_block_rewrite(_fuse_loops),
    "index expressions",
)
register_rewrite(
    "swap_loses_temporary",
    "copy coalescing turns a swap of two variables into two copies of one",
    create_block_rewrite(_coalesce_swap),
    "branches",
)
_register_statement_rule(
    "if_conversion_runs_atomic",
    "a branch of one assignment becomes a `select`, even if it has an atomic",
    _convert_branch,
    "branches",
)
register_rewrite(
    "merged_branches_keep_condition",
    "adjacent branches on equal conditions are merged although the first assigns an operand",
    create_block_rewrite(_merge_branches),
    "branches",
)
_register_statement_rule(
    "flattened_branch_takes_else",
    "nested conditions are combined with `and`, so the outer `else` runs if the inner one is false",
    _flatten_nested_branch,
    "branches",
)
