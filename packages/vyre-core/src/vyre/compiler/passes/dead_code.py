"""Dead code elimination, for a flattened body whose variable names are unique."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Sequence

from vyre_spec.expressions import Expr
from vyre_spec.statements import Stmt
from vyre_spec.walk import collect_expressions, get_blocks, replace_blocks


def eliminate_dead_code(
    body: Sequence[Stmt],
    *results: Expr,
    local_buffers: Container[str] = (),
    impure_calls: Container[str] = (),
) -> tuple[Stmt, ...]:
    """Return `body` without the statements that no side effect and none of `results` depend on.

    A store to one of `local_buffers` counts as an assignment: it is dead unless the buffer is read.
    A call counts as a side effect only if its function's name is in `impure_calls`.
    """
    writers: defaultdict[Hashable, list[Stmt]] = defaultdict(list)
    parents: dict[int, Stmt | None] = {}
    worklist: list[Stmt] = []

    def index_block(block: Sequence[Stmt], parent: Stmt | None) -> None:
        for statement in block:
            parents[id(statement)] = parent
            match statement.kind:
                case "let" | "assign":
                    writers[statement.name].append(statement)
                    value = statement.value
                    if value.kind == "atomic" or (
                        value.kind == "call" and value.op_id in impure_calls
                    ):
                        worklist.append(statement)
                case "store" if statement.buffer in local_buffers:
                    writers["buffer", statement.buffer].append(statement)
                case "if" | "loop" | "block":
                    for nested_block in get_blocks(statement):
                        index_block(nested_block, statement)
                case _:
                    worklist.append(statement)

    index_block(body, None)
    for result in results:
        worklist += writers.pop(result.name, ()) if result.kind == "var" else ()
    live_ids: set[int] = set()
    while worklist:
        statement = worklist.pop()
        if id(statement) in live_ids:
            continue
        live_ids.add(id(statement))
        if (parent := parents[id(statement)]) is not None:
            worklist.append(parent)
        for node in collect_expressions(statement):
            match node.kind:
                case "var":
                    worklist += writers.pop(node.name, ())
                case "load" | "atomic":
                    worklist += writers.pop(("buffer", node.buffer), ())
    return filter_statements(body, lambda statement: id(statement) in live_ids)


def filter_statements(body: Sequence[Stmt], predicate: Callable[[Stmt], bool]) -> tuple[Stmt, ...]:
    """Return the statements of `body`, at every depth, that satisfy `predicate`."""
    return tuple(
        replace_blocks(
            statement, [filter_statements(block, predicate) for block in get_blocks(statement)]
        )
        if statement.block_fields
        else statement
        for statement in body
        if predicate(statement)
    )
