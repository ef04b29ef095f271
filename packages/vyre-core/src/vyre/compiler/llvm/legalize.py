"""Rewrites a program into legal IR, each operation of which LLVM defines for every operand.

Legal IR is in A-normal form, and has no collectives. Its buffers are named by their index, so no
user's text reaches LLVM. Every access is flat: a load or a store has its row-major index in
`index`, and in `inner` one bool that says whether that is in bounds. An atomic is in bounds.

A *cooperative* program, which has barriers or workgroup memory, has a workgroup of one axis and
reads `local_id` and `workgroup_id`. Any other reads only `invocation_id`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from vyre.compiler.llvm.cpu_collectives import SerialCollectives
from vyre.compiler.llvm.interior import InteriorLegalizer
from vyre.compiler.llvm.legal_memory import LegalMemory
from vyre.compiler.llvm.rules import get_rule_table
from vyre.compiler.llvm.target import LlvmTarget
from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre.compiler.passes.control_flow import ControlFlowFlattener
from vyre.compiler.passes.licm import hoist_loop_invariants
from vyre.compiler.passes.optimize import FlattenedProgram
from vyre_spec import Access, Buffer, Memory, Program, Type, Value
from vyre_spec import expressions as e
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Barrier, If, Stmt


@dataclass(frozen=True)
class LegalProgram:
    program: Program
    """Its buffers are those of the source program, in order, and then the collectives' own."""
    types: dict[str, Type]
    """The type of each variable of the entry."""
    is_cooperative: bool


@dataclass(frozen=True)
class InteriorProgram:
    """A legal `program` that is right for the first `run_length` invocations from one of a row.

    The entry of `guard` computes `run_length`, for that one invocation.
    """

    program: Program
    guard: Program
    run_length: e.Expr
    excludes_only_edges: bool
    """False if the other invocations may be many, as when the program branches on a flag."""


def is_program_cooperative(program: Program) -> bool:
    """Return whether `program` has workgroup memory, barriers or collectives."""
    return any(buffer.access is Access.WORKGROUP for buffer in program.buffers) or any(
        isinstance(node, Barrier | e.Collective) for node in iter_nodes(program.entry)
    )


def legalize_program(program: Program, target: LlvmTarget) -> LegalProgram:
    """Return the valid, linked `program`, whose traps are numbered, as legal IR for `target`."""
    is_cooperative = is_program_cooperative(program)
    header = program
    if is_cooperative:
        header = program.model_copy(
            update={"workgroup_size": (program.workgroup_invocations, 1, 1)}
        )
    builder = TypeLegalizer(header, get_rule_table(target))
    _EntryPointLowering(program, builder, is_cooperative=is_cooperative).rewrite_program()
    return finish_program(builder, is_cooperative=is_cooperative)


def legalize_interior(program: Program, target: LlvmTarget, axis: int) -> InteriorProgram:
    """Return the interior version of `program` on `target`, for rows along `axis`.

    `program` must not be cooperative.
    """
    builder = InteriorLegalizer(program, get_rule_table(target), axis)
    lowering = _InteriorLowering(program, builder, is_cooperative=False)
    lowering.rewrite_program()
    guard_body, run_length = builder.build_guard()
    interior = finish_program(builder, is_cooperative=False).program
    guard = interior.model_copy(update={"entry": guard_body})
    return InteriorProgram(interior, guard, run_length, lowering.excludes_only_edges)


def finish_program(builder: TypeLegalizer, *, is_cooperative: bool) -> LegalProgram:
    """Return the program in `builder`, which `is_cooperative` or not, after DCE and LICM."""
    flattened = FlattenedProgram.from_builder(builder)
    entry = hoist_loop_invariants(flattened.program.entry)
    program = flattened.program.model_copy(update={"entry": entry})
    return LegalProgram(program, flattened.types, is_cooperative)


class _EntryPointLowering(ControlFlowFlattener):
    """Lowers the constructs that only an entry has: buffers, ids and collectives."""

    builder: TypeLegalizer

    def __init__(self, program: Program, builder: TypeLegalizer, *, is_cooperative: bool) -> None:
        super().__init__(program, builder)
        self._is_cooperative = is_cooperative
        self._collectives = SerialCollectives(builder, self.declare_buffer)

    def declare_buffer(self, buffer: Buffer) -> Memory:
        return LegalMemory.declare(self.builder, buffer)

    def visit_collective(self, node: e.Fold | e.Broadcast | e.Rank, values: list[Value]) -> Value:
        return self._collectives.emit_collective(node, values)

    def visit_id(self, kind: e.IdKind, axis: int) -> Value:
        b = self.builder
        size = self.program.workgroup_size
        if kind == "local_id" and self._is_cooperative:
            return b.position() / (1, size[0], size[0] * size[1])[axis] % size[axis]
        if kind == "invocation_id" and self._is_cooperative:
            return b.workgroup_id(axis) * size[axis] + self.visit_id("local_id", axis)
        if kind == "local_id":
            return b.invocation_id(axis) % size[axis]
        if kind == "workgroup_id" and not self._is_cooperative:
            return b.invocation_id(axis) / size[axis]
        return b.id(kind, axis)


class _InteriorLowering(_EntryPointLowering):
    builder: InteriorLegalizer
    excludes_only_edges = True

    def visit_if(self, node: If, condition: Value) -> bool:
        """Assume the `condition` value that selects the costlier arm of `node`, if possible."""
        likely_outcome = _estimate_work(node.then) > _estimate_work(node.otherwise)
        for outcome in (likely_outcome, not likely_outcome):
            arm, other_arm = (node.then, node.otherwise) if outcome else (node.otherwise, node.then)
            if _estimate_work(arm) >= 0 and self.builder.try_assume(condition, outcome):
                is_flag = condition.constant is None and self.builder.is_row_invariant(condition)
                self.excludes_only_edges &= not is_flag and _estimate_work(other_arm) <= 0
                return self.visit_block(arm)
        return super().visit_if(node, condition)


def _estimate_work(arm: Sequence[Stmt]) -> int:
    """Return the size of `arm`, or -1 if it handles an error or ends the invocation."""
    is_exit = any(statement.kind in ("trap", "return") for statement in arm)
    return -1 if is_exit else sum(1 for _ in iter_nodes(arm))
