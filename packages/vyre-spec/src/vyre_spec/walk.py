"""Generic traversals. Those over expressions do not recurse, so depth costs no Python stack."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from vyre_spec.expressions import Expr, Operation
from vyre_spec.node import replace_fields
from vyre_spec.statements import Stmt


def get_operands(node: Operation) -> list[Expr]:
    """Return the direct operands of `node`, an expression or statement, in evaluation order."""
    operands: list[Expr] = []
    values = node.__dict__
    for field in node.operand_fields:
        value = values[field]
        if type(value) is tuple:
            operands += value
        elif value is not None:
            operands.append(value)
    return operands


def replace_operands[Op: Operation](node: Op, replacements: Iterable[Expr]) -> Op:
    """Return a copy of `node` with `replacements` as operands, in the order of `get_operands`."""
    remaining = iter(replacements)
    update: dict[str, object] = {}
    for field in node.operand_fields:
        value = getattr(node, field)
        if type(value) is tuple:
            update[field] = tuple(islice(remaining, len(value)))
        elif value is not None:
            update[field] = next(remaining)
    return replace_fields(node, update)


def get_blocks(statement: Stmt) -> list[tuple[Stmt, ...]]:
    return [getattr(statement, field) for field in statement.block_fields]


def replace_blocks(statement: Stmt, replacements: Iterable[Iterable[Stmt]]) -> Stmt:
    update = dict(zip(statement.block_fields, map(tuple, replacements), strict=True))
    return replace_fields(statement, update)


def iter_statements(body: Iterable[Stmt]) -> Iterator[Stmt]:
    """Yield every statement in `body`, including nested ones, in pre-order."""
    pending = list(body)[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if fields := statement.block_fields:
            for field in reversed(fields):
                pending += reversed(getattr(statement, field))


def collect_expressions(node: Operation) -> list[Expr]:
    """Return every expression under `node`, excluding its blocks, in unspecified order."""
    expressions = get_operands(node)
    for expression in expressions:  # the loop also visits the appended operands
        if expression.operand_fields:
            expressions += get_operands(expression)
    return expressions


def evaluate_expression[T](expression: Expr, visit: Callable[[Expr, list[T]], T]) -> T:
    """Fold `expression` bottom-up and left to right, calling `visit(node, operand_results)`."""
    if not expression.operand_fields:
        return visit(expression, [])
    stack: list[tuple[Expr, Iterator[Expr], list[T]]] = []
    values: list[T] = []
    node = expression
    remaining = iter(get_operands(expression))
    while True:
        for operand in remaining:
            if operand.operand_fields:
                stack.append((node, remaining, values))
                node = operand
                remaining = iter(get_operands(operand))
                values = []
                break
            values.append(visit(operand, []))
        else:
            result = visit(node, values)
            if not stack:
                return result
            node, remaining, values = stack.pop()
            values.append(result)
