"""Rewrites a flattened program into legal IR for NVIDIA GPUs.

It has the form of a cooperative program for a CPU: a workgroup of one axis, which reads `local_id`
and `workgroup_id`. It may also call the intrinsics of `cuda_instructions`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vyre.compiler.llvm.cuda_collectives import WarpCollectives
from vyre.compiler.llvm.cuda_instructions import ASSUME_ALIGNED, EXTEND_INDEX, GET_MISALIGNMENT
from vyre.compiler.llvm.cuda_load_clusters import cluster_loads
from vyre.compiler.llvm.cuda_rows import find_row_lengths
from vyre.compiler.llvm.cuda_rules import get_cuda_rule_table
from vyre.compiler.llvm.legal_memory import LegalMemory
from vyre.compiler.llvm.legalize import finish_program
from vyre.compiler.llvm.target import CudaTarget
from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre.compiler.passes.control_flow import ControlFlowFlattener
from vyre_spec import U32, Buffer, Memory, Program, Value
from vyre_spec import expressions as e
from vyre_spec.node import construct_unvalidated
from vyre_spec.statements import Eval
from vyre_spec.types import get_axis_count


def legalize_for_cuda(program: Program, target: CudaTarget, axis_order: Sequence[int]) -> Program:
    """Return the flattened `program`, whose traps are numbered, as legal IR for `target`.

    A thread's index counts along the axes in `axis_order`, the first of them fastest.
    """
    header = program.model_copy(update={"workgroup_size": (program.workgroup_invocations, 1, 1)})
    builder = TypeLegalizer(header, get_cuda_rule_table(target))
    lowering = _EntryPointLowering(program, builder, axis_order)
    if row_lengths := find_row_lengths(program):
        lowering.emit_two_versions(row_lengths)
    else:
        lowering.rewrite_program()
    return cluster_loads(finish_program(builder, is_cooperative=True).program)


class _EntryPointLowering(ControlFlowFlattener):
    """Lowers the constructs that only an entry has: buffers, ids and collectives."""

    builder: TypeLegalizer

    def __init__(self, program: Program, builder: TypeLegalizer, order: Sequence[int]) -> None:
        super().__init__(program, builder)
        self._axis_order = order
        self._collectives = WarpCollectives(builder, self.declare_buffer)

    def emit_two_versions(self, row_lengths: Mapping[str, int]) -> None:
        """Emit the entry for aligned tensors whose last axes have `row_lengths`, and for others.

        In the first version, LLVM can load a row with one instruction and one bounds check.
        """
        b = self.builder
        self.declare_buffers()
        general_memories = self.memories
        tensors = [(general_memories[name], length) for name, length in row_lengths.items()]
        is_special = b.lit(True)
        for memory, length in tensors:
            misalignment = b.emit_pure_call(GET_MISALIGNMENT, U32, [b.lit(int(memory.buffer.name))])
            is_special &= (misalignment == 0) & (memory.dim(_get_last_axis(memory)) == length)
        with b.if_(is_special):
            for memory, _ in tensors:
                arguments = (b.lit(int(memory.buffer.name)).expr,)
                call = construct_unvalidated(
                    e.Call, kind="call", op_id=ASSUME_ALIGNED, args=arguments
                )
                b.emit(construct_unvalidated(Eval, at=None, kind="eval", value=call))
            self.memories = general_memories | {
                name: _CudaMemory(b, general_memories[name].buffer, row_length=length)
                for name, length in row_lengths.items()
            }
            self.visit_block(self.program.entry)
        with b.else_():
            self.memories = general_memories
            self.visit_block(self.program.entry)

    def declare_buffer(self, buffer: Buffer) -> Memory:
        return _CudaMemory.declare(self.builder, buffer)

    def visit_collective(self, node: e.Fold | e.Broadcast | e.Rank, values: list[Value]) -> Value:
        return self._collectives.emit_collective(node, values)

    def visit_id(self, kind: e.IdKind, axis: int) -> Value:
        b = self.builder
        size = self.program.workgroup_size
        if kind == "local_id":
            faster_axes = self._axis_order[: self._axis_order.index(axis)]
            return b.position() / math.prod(size[k] for k in faster_axes) % size[axis]
        if kind == "invocation_id":
            return b.workgroup_id(axis) * size[axis] + self.visit_id("local_id", axis)
        return b.id(kind, axis)


@dataclass(frozen=True, eq=False)
class _CudaMemory(LegalMemory):
    row_length: int | None = None
    """The length of the last axis, if that is known."""

    def dim(self, axis: int) -> Value:
        is_known = self.row_length is not None and axis == _get_last_axis(self)
        return self.code.lit(self.row_length or 0) if is_known else super().dim(axis)

    def extend_index(self, index: Value, axis: int, axis_index: Value) -> Value:
        # LLVM can fold constant offsets only if it knows that an index in bounds does not wrap.
        return self.code.emit_pure_call(EXTEND_INDEX, U32, [index, self.dim(axis), axis_index])


def _get_last_axis(memory: Memory) -> int:
    return get_axis_count(memory.buffer.element) - 1
