"""Finds the races that are certain from a kernel's text and its launch's grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vyre.compiler.passes.rewriter import find_assigned_variables
from vyre_spec import Access, Program
from vyre_spec.arguments import Grid
from vyre_spec.expressions import Expr, Lit
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Location, Stmt
from vyre_spec.walk import evaluate_expression, iter_statements

type Coordinate = tuple[str, int]
"""`local_id` or `workgroup_id`, and an axis."""

_LOCAL = frozenset(("local_id", axis) for axis in range(3))
_WORKGROUP = frozenset(("workgroup_id", axis) for axis in range(3))
_ALL = _LOCAL | _WORKGROUP


@dataclass(frozen=True)
class SharedStore:
    """A non-atomic store whose address is shared by invocations differing only in `coordinates`."""

    buffer: str
    at: Location | None
    coordinates: frozenset[Coordinate]

    def find_racing_axis(self, counts: Grid, size: Grid) -> int | None:
        """Return an axis on which several of `counts` invocations make the store, if any.

        `size` is the workgroup size.
        """
        for kind, axis in sorted(self.coordinates):
            if (
                size[axis] > 1 and counts[axis] > 1
                if kind == "local_id"
                else size[axis] < counts[axis]
            ):
                return axis
        return None


def find_shared_stores(
    program: Program, body: Sequence[Stmt], axis_count: int
) -> list[SharedStore]:
    """Return the stores of `body` that some grid would make race.

    `body` belongs to `program`, and every invocation runs it. The result has the unconditional
    stores, and all stores on the axes past the `axis_count` that the kernel reads, where
    invocations are exact copies.
    """
    stores = list(_Dependencies(program).iter_shared_stores(body))
    kinds = {node.kind for node in iter_nodes(body)}
    unread = frozenset(coordinate for coordinate in _ALL if coordinate[1] >= axis_count)
    if kinds & {"workgroup_scan", "workgroup_rank"}:  # these differ along every local axis
        unread -= _LOCAL
    outputs = {buffer.name for buffer in program.buffers if buffer.access is Access.READ_WRITE}
    for statement in () if "atomic" in kinds else iter_statements(body):
        if statement.kind == "store" and statement.buffer in outputs:
            return [*stores, SharedStore(statement.buffer, statement.at, unread)]
    return stores


class _Dependencies:
    """Tracks which coordinates of an invocation each value may depend on."""

    def __init__(self, program: Program) -> None:
        self.accesses = {buffer.name: buffer.access for buffer in program.buffers}
        self.mutable = find_assigned_variables(program.entry)
        self.variables: dict[str, frozenset[Coordinate]] = {}

    def iter_shared_stores(self, body: Sequence[Stmt]) -> Iterator[SharedStore]:
        for statement in body:
            if statement.kind == "let" and statement.name not in self.mutable:
                self.variables[statement.name] = evaluate_expression(
                    statement.value, self._get_coordinates
                )
            elif (
                statement.kind == "store" and self.accesses[statement.buffer] is not Access.PRIVATE
            ):
                is_shared = self.accesses[statement.buffer] is Access.WORKGROUP
                coordinates = _LOCAL if is_shared else _ALL
                for index in (statement.index, *statement.inner):
                    coordinates -= evaluate_expression(index, self._get_coordinates)
                yield SharedStore(statement.buffer, statement.at, coordinates)
            elif statement.kind == "loop" and _executes_unconditionally(
                statement.start, statement.stop, statement.body
            ):
                self.variables[statement.var] = frozenset()
                yield from self.iter_shared_stores(statement.body)

    def _get_coordinates(
        self, node: Expr, operands: list[frozenset[Coordinate]]
    ) -> frozenset[Coordinate]:
        match node.kind:
            case "var":
                return self.variables.get(node.name, _ALL)
            case "invocation_id":
                return frozenset({("local_id", node.axis), ("workgroup_id", node.axis)})
            case "local_id" | "workgroup_id":
                return frozenset({(node.kind, node.axis)})
            case "workgroup_reduce" | "workgroup_broadcast":
                return _WORKGROUP
            case "atomic" | "workgroup_scan" | "workgroup_rank":
                return _ALL
            case "load" if self.accesses[node.buffer] in (Access.PRIVATE, Access.WORKGROUP):
                return _ALL
        return frozenset().union(*operands)


def _executes_unconditionally(start: Expr, stop: Expr, body: Sequence[Stmt]) -> bool:
    """Return whether a loop from `start` to `stop` certainly runs every statement of `body`."""
    has_iterations = isinstance(start, Lit) and isinstance(stop, Lit) and start.bits < stop.bits
    return has_iterations and all(
        inner.kind not in ("break", "continue") for inner in iter_statements(body)
    )
