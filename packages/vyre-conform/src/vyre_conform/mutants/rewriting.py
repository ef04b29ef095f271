"""Traversals for mutants that rewrite programs."""

from collections.abc import Callable, Container, Iterable, Sequence

from vyre_conform.mutants.registry import Rewrite
from vyre_spec import Program
from vyre_spec.expressions import Atomic, Collective, Expr, Load, Operation
from vyre_spec.node import replace_fields
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Stmt
from vyre_spec.walk import (
    collect_expressions,
    evaluate_expression,
    get_blocks,
    get_operands,
    iter_statements,
    replace_blocks,
    replace_operands,
)

BlockRule = Callable[[list[Stmt]], Iterable[Stmt]]
StatementRule = Callable[[Stmt], Iterable[Stmt] | None]
"""Returns the statements that replace a statement, or None to keep it."""


def replace_entry(program: Program, entry: Iterable[Stmt]) -> Program:
    return replace_fields(program, {"entry": tuple(entry)})


def create_block_rewrite(rule: BlockRule) -> Rewrite:
    """Return a rewrite that applies `rule` to each block of the entry, innermost first."""

    def rewrite_block(body: Sequence[Stmt]) -> Iterable[Stmt]:
        return rule([replace_blocks(node, map(rewrite_block, get_blocks(node))) for node in body])

    return lambda program: replace_entry(program, rewrite_block(program.entry))


def create_statement_rewrite(rule: StatementRule) -> Rewrite:
    """Return a rewrite that applies `rule` to each statement of the entry, innermost first."""
    return create_block_rewrite(
        lambda body: [new for statement in body for new in rule(statement) or [statement]]
    )


def rewrite_operands(statement: Stmt, rule: Callable[[Expr], Expr]) -> Stmt:
    """Apply `rule` to each expression of `statement`, bottom-up. Its blocks are unchanged."""

    def rewrite_node(node: Expr, operands: list[Expr]) -> Expr:
        return rule(replace_operands(node, operands) if operands else node)

    operands = [evaluate_expression(operand, rewrite_node) for operand in get_operands(statement)]
    return replace_operands(statement, operands)


def contains_kind(body: Sequence[Stmt], *kinds: str) -> bool:
    """Return whether a statement or expression in `body` has one of `kinds`."""
    return any(node.kind in kinds for node in iter_nodes(body))


def find_read_variables(node: Operation) -> set[str]:
    """Return the names of the variables that the operands of `node` read."""
    return {operand.name for operand in collect_expressions(node) if operand.kind == "var"}


def find_written_variables(body: Sequence[Stmt]) -> set[str]:
    """Return the names of the variables that `body` declares or assigns."""
    return {
        node.var if node.kind == "loop" else node.name
        for node in iter_statements(body)
        if node.kind == "let" or node.kind == "assign" or node.kind == "loop"
    }


def count_reads(body: Sequence[Stmt], name: str) -> int:
    """Return how many expressions in `body` read the variable `name`."""
    return sum(node.kind == "var" and node.name == name for node in iter_nodes(body))


def is_invariant(expression: Expr, written_variables: Container[str] = ()) -> bool:
    """Return whether `expression` uses no memory, collective or any of `written_variables`."""
    return not any(
        isinstance(node, Load | Atomic | Collective)
        or (node.kind == "var" and node.name in written_variables)
        for node in [expression, *collect_expressions(expression)]
    )


def has_atomic_or_collective(body: Sequence[Stmt]) -> bool:
    return any(isinstance(node, Atomic | Collective) for node in iter_nodes(body))
