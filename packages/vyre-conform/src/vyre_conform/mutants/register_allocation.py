"""Mutants of register allocation and spilling."""

from vyre_conform.mutants.registry import register_interpreter, register_rewrite
from vyre_conform.mutants.rewriting import (
    count_reads,
    create_statement_rewrite,
    find_read_variables,
)
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values, to_bits
from vyre_spec import Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.limits import U32_MAX
from vyre_spec.node import cache_by_identity
from vyre_spec.walk import iter_statements

_REGISTER_COUNT = 32


@cache_by_identity
def _find_spilled_declarations(program: Program) -> set[int]:
    """Return the `id` of each `let` of `program` that linear-scan register allocation spills.

    There are `_REGISTER_COUNT` registers.
    """
    declarations: dict[str, int] = {}
    intervals: dict[int, range] = {}
    for position, statement in enumerate(iter_statements(program.entry)):
        for name in find_read_variables(statement) & declarations.keys():
            intervals[declarations[name]] = range(intervals[declarations[name]].start, position)
        if statement.kind == "let":
            declarations[statement.name] = id(statement)
            intervals[id(statement)] = range(position, position)
    spilled = set()
    live: list[int] = []
    for declaration, interval in intervals.items():
        live = [other for other in live if interval.start in intervals[other]] + [declaration]
        if len(live) > _REGISTER_COUNT:
            live.sort(key=lambda other: intervals[other].stop)
            spilled.add(live.pop())
    return spilled


@register_interpreter
class SpillDropsHighWord(Interpreter):
    """with more than 32 live variables, a spilled 64-bit scalar loses its high word"""

    caught_by = "register pressure of u64"

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        spilled = _find_spilled_declarations(self.dispatch.program)
        if id(site.statement) in spilled and values[0].itemsize == 8:
            values = [(to_bits(values[0]) & U32_MAX).view(values[0].dtype)]
        super().execute_statement(site, values)


def _assign_lanes_in_place(statement: s.Stmt) -> list[s.Stmt] | None:
    match statement:
        case s.Assign(name=name, value=e.Vector(lanes=lanes)) if count_reads([statement], name):
            old = [e.Lane(value=e.Var(name=name), lane=index) for index in range(len(lanes))]
            return [
                s.Assign(name=name, value=e.Vector(lanes=(*old[:index], lane, *old[index + 1 :])))
                for index, lane in enumerate(lanes)
            ]
    return None


register_rewrite(
    "vector_built_in_place",
    "`v = vector(...)` writes each lane of `v` before it evaluates the next, which may read `v`",
    create_statement_rewrite(_assign_lanes_in_place),
    caught_by="assignments that read",
)
