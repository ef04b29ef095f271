"""Mutants of switch formation, code sinking and the lowering of conditions."""

from vyre_conform.mutants.registry import register_rewrite
from vyre_conform.mutants.rewriting import (
    contains_kind,
    count_reads,
    create_block_rewrite,
    create_statement_rewrite,
    find_written_variables,
    has_atomic_or_collective,
    is_invariant,
)
from vyre_spec import U32
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.function import make_literal
from vyre_spec.expressions import make_application
from vyre_spec.program import iter_nodes
from vyre_spec.walk import replace_blocks

_MIN_JUMP_TABLE_CASES = 3


def _form_jump_table(statement: s.Stmt) -> list[s.Stmt] | None:
    cases: list[s.If] = []
    labels: list[int] = []
    selector: e.Expr | None = None
    default: tuple[s.Stmt, ...] = (statement,)
    while True:
        match default:
            case [s.If(cond=e.Binary(op="eq", left=left, right=e.Lit() as label)) as branch] if (
                label.type is U32 and is_invariant(left) and selector in (None, left)
            ):
                selector = left
                cases.append(branch)
                labels.append(label.bits)
                default = branch.otherwise
            case _:
                break
    if selector is None or len(cases) < _MIN_JUMP_TABLE_CASES:
        return None
    offset = make_application("sub", selector, make_literal(U32, min(labels)))
    is_outside = make_application("gt", offset, make_literal(U32, max(labels) - min(labels)))
    chain: s.Stmt = s.If(cond=is_outside, then=default)
    for branch in reversed(cases):
        chain = replace_blocks(branch, [branch.then, [chain]])
    return [chain]


def _sink_loads(body: list[s.Stmt]) -> list[s.Stmt]:
    """Move the first load of `body` that only one later branch uses into that branch."""
    for position, load in enumerate(body):
        if load.kind != "let" or load.value.kind != "load" or has_atomic_or_collective([load]):
            continue
        for target in range(position + 1, len(body)):
            branch = body[target]
            if branch.kind == "if" and count_reads(branch.then, load.name):
                rest = [s.Eval(value=branch.cond), *branch.otherwise, *body[target + 1 :]]
                if count_reads(rest, load.name) or load.name in find_written_variables(rest):
                    break
                sunk = replace_blocks(branch, [[load, *branch.then], branch.otherwise])
                return [*body[:position], *body[position + 1 : target], sunk, *body[target + 1 :]]
            if count_reads([branch], load.name) or contains_kind([branch], "assign", "barrier"):
                break
    return body


def _short_circuit_condition(statement: s.Stmt) -> list[s.Stmt] | None:
    match statement:
        case s.If(cond=e.Binary(op="and" | "bit_and", left=left, right=right), otherwise=()):
            nodes = iter_nodes([s.Eval(value=right)])
            if not any(isinstance(node, e.Collective) for node in nodes):
                return [s.If(cond=left, then=(s.If(cond=right, then=statement.then),))]
    return None


register_rewrite(
    "jump_table_gap_skips_default",
    "a chain of 3 or more `x == c` becomes a jump table whose gaps skip the last `else`",
    create_statement_rewrite(_form_jump_table),
    caught_by="branches",
)
register_rewrite(
    "load_sunk_past_store",
    "a load moves into the only branch that uses it, past a store to its element",
    create_block_rewrite(_sink_loads),
    caught_by="dependences in storage by variable",
)
register_rewrite(
    "condition_short_circuits",
    "`if a and b` becomes C's `&&`, which skips an atomic in `b`",
    create_statement_rewrite(_short_circuit_condition),
    caught_by="eager conditions",
)
