"""Loop-invariant code motion (LICM), for a flattened body whose variable names are unique."""

from collections.abc import Container, Sequence

from vyre.compiler.passes.buffer_usage import get_memory_access
from vyre.compiler.passes.rewriter import find_assigned_variables
from vyre_spec import expressions as e
from vyre_spec.statements import Loop, Stmt
from vyre_spec.walk import collect_expressions, get_blocks, iter_statements, replace_blocks


def hoist_loop_invariants(body: Sequence[Stmt]) -> tuple[Stmt, ...]:
    """Return `body` with the invariant operations and loads of each loop moved before it.

    Every operation of the IR is defined on all operands, so this is safe for a loop that never
    runs. Statements under a condition stay, since the optimizer may have assumed that condition.
    """
    return _hoist_in_block(body, find_assigned_variables(body))


def _hoist_in_block(body: Sequence[Stmt], mutable_names: Container[str]) -> tuple[Stmt, ...]:
    statements: list[Stmt] = []
    for statement in body:
        if statement.block_fields:
            blocks = [_hoist_in_block(block, mutable_names) for block in get_blocks(statement)]
            statement = replace_blocks(statement, blocks)
        if statement.kind == "loop":
            statements += _split_loop(statement, mutable_names)
        else:
            statements.append(statement)
    return tuple(statements)


def _split_loop(loop: Loop, mutable_names: Container[str]) -> list[Stmt]:
    """Return the invariant statements of `loop`, and then `loop` without them.

    The declarations of `mutable_names`, the variables that are assigned, are never hoisted.
    """
    nested_statements = list(iter_statements(loop.body))
    if any(statement.kind == "barrier" for statement in nested_statements):
        return [loop]  # a hoisted value would be saved and restored at every barrier
    accesses = filter(None, map(get_memory_access, nested_statements))
    written_buffers = {access.buffer for access in accesses if access.kind != "load"}
    variant_names = {loop.var, *find_assigned_variables(loop.body)}

    def is_variant(node: e.Expr) -> bool:
        match node.kind:
            case "var":
                return node.name in variant_names
            case "load":
                return node.buffer in written_buffers
        return isinstance(node, e.Atomic | e.Collective)

    hoisted: list[Stmt] = []
    remaining: list[Stmt] = []
    for statement in loop.body:
        if statement.kind != "let":
            remaining.append(statement)
        elif statement.name in mutable_names or any(
            map(is_variant, collect_expressions(statement))
        ):
            variant_names.add(statement.name)
            remaining.append(statement)
        else:
            hoisted.append(statement)
    return [*hoisted, replace_blocks(loop, [remaining])]
