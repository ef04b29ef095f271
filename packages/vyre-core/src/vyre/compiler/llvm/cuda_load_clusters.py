"""Load clustering: moves the loads of legal IR that share a bounds check under one branch.

A branch for each would keep LLVM from merging the loads of a row. A cluster is a marked `block` of
loads.
"""

from collections.abc import Container, Sequence

from vyre.compiler.llvm.cuda_instructions import EXTEND_INDEX
from vyre.compiler.passes.buffer_usage import get_memory_access
from vyre.compiler.passes.rewriter import find_assigned_variables
from vyre_spec import Program, Tensor
from vyre_spec.expressions import Load
from vyre_spec.node import construct_unvalidated
from vyre_spec.statements import Block, Let, Location, Stmt
from vyre_spec.walk import collect_expressions, get_blocks, iter_statements, replace_blocks

_MAX_DISTANCE = 200
"""In statements. A load that moves further would occupy its registers for too long."""
_CLUSTER_MARK = Location(file="load cluster", line=1)
_FENCE_KINDS = ("barrier", "loop", "break", "continue", "return")


def cluster_loads(program: Program) -> Program:
    """Return the legal `program` with the loads of its tensors in clusters."""
    buffer_names = {buffer.name for buffer in program.buffers if isinstance(buffer.element, Tensor)}
    clusterer = _Clusterer(buffer_names, find_assigned_variables(program.entry))
    return program.model_copy(update={"entry": clusterer.rewrite_block(program.entry)})


def get_clustered_loads(statement: Stmt) -> dict[str, Load]:
    """Return the loads of `statement` by variable name if it is a cluster, and else none."""
    if statement.kind != "block" or statement.at is not _CLUSTER_MARK:
        return {}
    return {x.name: x.value for x in statement.body if x.kind == "let" and x.value.kind == "load"}


class _Clusterer:
    """Clusters the loads of `buffer_names`. The variables `mutable_names` are never moved."""

    def __init__(self, buffer_names: Container[str], mutable_names: Container[str]) -> None:
        self._buffer_names = buffer_names
        self._mutable_names = mutable_names

    def rewrite_block(self, body: Sequence[Stmt]) -> tuple[Stmt, ...]:
        statements: list[Stmt] = []
        moved_ids: set[int] = set()
        for position, statement in enumerate(body):
            if id(statement) in moved_ids:
                continue
            if statement.block_fields:
                blocks = list(map(self.rewrite_block, get_blocks(statement)))
                statement = replace_blocks(statement, blocks)
            elif self._get_bounds_check(statement):
                window = [
                    x for x in body[position : position + _MAX_DISTANCE] if id(x) not in moved_ids
                ]
                operands, loads = self._find_cluster(window)
                if len(loads) > 1:
                    moved_ids.update(map(id, (*operands, *loads)))
                    statements += operands
                    statement = construct_unvalidated(
                        Block, at=_CLUSTER_MARK, kind="block", body=loads
                    )
            statements.append(statement)
        return tuple(statements)

    def _get_bounds_check(self, statement: Stmt) -> str | None:
        """Return the name of the predicate of `statement`, if it is a load that may move."""
        if statement.kind != "let" or statement.name in self._mutable_names:
            return None
        node = statement.value
        if node.kind != "load" or node.buffer not in self._buffer_names:
            return None
        return node.inner[0].name if node.inner[0].kind == "var" else None

    def _find_cluster(self, window: Sequence[Stmt]) -> tuple[list[Let], tuple[Let, ...]]:
        """Return the loads that can join the first of `window`, after the values they need."""
        bounds_check = self._get_bounds_check(window[0])
        loads: list[Let] = []
        candidates: list[Let] = []
        pinned_names: set[str] = set()
        written_buffers: set[str] = set()
        for statement in window:
            if statement.kind == "let" and pinned_names.isdisjoint(_get_operand_names(statement)):
                node = statement.value
                if node.kind == "load" and node.buffer not in written_buffers:
                    if self._get_bounds_check(statement) == bounds_check:
                        loads.append(statement)
                elif _is_speculable(statement) and statement.name not in self._mutable_names:
                    candidates.append(statement)
                    continue
            nested_statements = list(iter_statements([statement]))
            if any(nested.kind in _FENCE_KINDS for nested in nested_statements):
                break
            pinned_names.update(
                x.name for x in nested_statements if x.kind == "let" or x.kind == "assign"
            )
            accesses = filter(None, map(get_memory_access, nested_statements))
            written_buffers.update(access.buffer for access in accesses if access.kind != "load")
        needed_names = {name for load in loads for name in _get_operand_names(load)}
        for candidate in reversed(candidates):
            if candidate.name in needed_names:
                needed_names.update(_get_operand_names(candidate))
        return [x for x in candidates if x.name in needed_names], tuple(loads)


def _get_operand_names(statement: Let) -> list[str]:
    return [node.name for node in collect_expressions(statement) if node.kind == "var"]


def _is_speculable(statement: Let) -> bool:
    """Return whether the value of `statement` depends on its operands alone."""
    node = statement.value
    return (
        node.op_id == EXTEND_INDEX if node.kind == "call" else node.kind not in ("load", "atomic")
    )
