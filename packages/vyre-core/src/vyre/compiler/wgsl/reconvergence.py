"""Restructures loops so that invocations reconverge after a divergent `continue`.

In the IR, such a `continue` makes a workgroup diverge for one iteration. In WGSL it diverges for
the rest of the loop, so a barrier in the next iteration is rejected. A divergent `continue` can
occur only in the tail of an iteration, after its last barrier, collective, `break` and `return`.
That tail is wrapped in a loop of one iteration.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from vyre.compiler.passes.optimize import FlattenedProgram
from vyre_spec import BOOL, U32
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.function import make_literal
from vyre_spec.walk import get_blocks, iter_statements, replace_blocks

type _Body = tuple[s.Stmt, ...]


def restructure_continues(flattened: FlattenedProgram) -> FlattenedProgram:
    """Return `flattened` with no divergent `continue` in a loop that synchronizes the workgroup."""
    program = flattened.program
    if not any(statement.kind == "continue" for statement in iter_statements(program.entry)):
        return flattened
    types = dict(flattened.types)
    flag_numbers = count()

    def rewrite_statement(statement: s.Stmt) -> s.Stmt:
        if not statement.block_fields:
            return statement
        blocks = [tuple(map(rewrite_statement, block)) for block in get_blocks(statement)]
        if statement.kind == "loop" and any(map(_is_sync_point, iter_statements(statement.body))):
            flag = e.Var(name=f"skipped {next(flag_numbers)}")
            if body := _wrap_tail(blocks[0], flag):
                types[flag.name] = BOOL
                blocks = [(s.Let(name=flag.name, value=make_literal(BOOL, 0)), *body)]
        return replace_blocks(statement, blocks)

    entry = tuple(map(rewrite_statement, program.entry))
    return FlattenedProgram(program.model_copy(update={"entry": entry}), types)


def _wrap_tail(body: _Body, flag: e.Var) -> _Body | None:
    """Return `body` with its tail in a loop of one iteration, or None if that has no `continue`.

    Each `continue` sets `flag`, which skips the tails of the enclosing blocks.
    """
    tail_start = max(
        (index + 1 for index, statement in enumerate(body) if _requires_convergence(statement)),
        default=0,
    )
    head = body[:tail_start]
    tail = body[tail_start:]
    head_may_continue = False
    tail_may_continue = "continue" in _iter_loop_jumps(tail)
    if head and head[-1].kind in ("if", "block"):
        old_blocks = get_blocks(head[-1])
        new_blocks = [_wrap_tail(block, flag) for block in old_blocks]
        head_may_continue = any(new_blocks)
        blocks = [new or old for new, old in zip(new_blocks, old_blocks, strict=True)]
        head = (*head[:-1], replace_blocks(head[-1], blocks))
    if tail_may_continue:
        wrapper = s.Loop(
            var=f"{flag.name} once",
            start=make_literal(U32, 0),
            stop=make_literal(U32, 1),
            body=_set_flag_before_continues(tail, flag),
        )
        tail = (wrapper,)
    if head_may_continue and tail:
        tail = (s.If(cond=e.Unary(op="logical_not", operand=flag), then=tail),)
    return (*head, *tail) if head_may_continue or tail_may_continue else None


def _set_flag_before_continues(body: _Body, flag: e.Var) -> _Body:
    """Return `body` with `flag = true` before each `continue` of the enclosing loop."""
    statements: list[s.Stmt] = []
    for statement in body:
        if statement.kind == "continue":
            statements.append(s.Assign(name=flag.name, value=make_literal(BOOL, 1)))
        if statement.kind in ("if", "block"):
            blocks = [_set_flag_before_continues(block, flag) for block in get_blocks(statement)]
            statement = replace_blocks(statement, blocks)
        statements.append(statement)
    return tuple(statements)


def _iter_loop_jumps(body: Sequence[s.Stmt]) -> Iterator[str]:
    """Yield the kind of each `break` and `continue` in `body` that targets the enclosing loop."""
    for statement in body:
        if statement.kind in ("break", "continue"):
            yield statement.kind
        for block in get_blocks(statement) if statement.kind != "loop" else ():
            yield from _iter_loop_jumps(block)


def _is_sync_point(statement: s.Stmt) -> bool:
    value = statement.value if statement.kind == "let" else None
    return statement.kind == "barrier" or isinstance(value, e.Collective)


def _requires_convergence(statement: s.Stmt) -> bool:
    """Return whether `statement` has a barrier, a collective, a `break` or a `return`."""
    return "break" in _iter_loop_jumps([statement]) or any(
        _is_sync_point(nested) or nested.kind == "return" for nested in iter_statements([statement])
    )
