"""Replaces operators by calls of IR functions."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from vyre_spec.expressions import Binary, Call, Expr, Unary
from vyre_spec.node import replace_fields
from vyre_spec.ops import OpRecord
from vyre_spec.program import Function, Program
from vyre_spec.statements import Stmt
from vyre_spec.types import Type
from vyre_spec.validation import validate_and_link
from vyre_spec.walk import (
    evaluate_expression,
    get_blocks,
    get_operands,
    replace_blocks,
    replace_operands,
)

_OP_ID_PREFIX = "vyre.operator."


def link_operators(
    program: Program,
    ops: Collection[str],
    get_functions: Callable[[str, tuple[Type, ...]], Sequence[Function]],
) -> Program:
    """Return the valid `program` with a call for each use of the unary or binary operators `ops`.

    `get_functions(op, operand_types)` returns the function to call, after any that it calls.
    """

    def rewrite_node(node: Expr, operands: list[Expr]) -> Expr:
        if isinstance(node, Unary | Binary) and node.op in ops:
            return Call(op_id=_OP_ID_PREFIX + node.op, args=tuple(operands))
        return replace_operands(node, operands)

    def rewrite_block(body: Iterable[Stmt]) -> tuple[Stmt, ...]:
        return tuple(map(rewrite_statement, body))

    def rewrite_statement(statement: Stmt) -> Stmt:
        operands = [evaluate_expression(x, rewrite_node) for x in get_operands(statement)]
        blocks = map(rewrite_block, get_blocks(statement))
        return replace_blocks(replace_operands(statement, operands), blocks)

    def rewrite_function(function: Function) -> Function:
        result = evaluate_expression(function.result, rewrite_node)
        return replace_fields(function, {"body": rewrite_block(function.body), "result": result})

    def create_record(op: str) -> OpRecord:
        specialize = partial(get_functions, op)
        return OpRecord(_OP_ID_PREFIX + op, specialize, specialize, functions=specialize)

    changes = {
        "functions": tuple(map(rewrite_function, program.functions)),
        "entry": rewrite_block(program.entry),
    }
    return validate_and_link(replace_fields(program, changes), list(map(create_record, ops)))
