"""The two kinds of program that replace one with `accumulate` statements.

They are flattened, and may have atomics on u64, which the language itself does not.
"""

from collections.abc import Sequence
from functools import cache
from itertools import count

from vyre.compiler.accumulation import float_sum, integer_keys
from vyre.compiler.accumulation.layout import TILE_SIZE, AccumulatedBuffer, AccumulatorFormat
from vyre.compiler.accumulation.scratch import Scratch
from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.rule_table import RuleTable
from vyre.compiler.passes.optimize import FlattenedProgram, flatten_program
from vyre.compiler.passes.rewriter import IRRewriter
from vyre_spec import Buffer, Builder, LimitError, Memory, Program, Value
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Accumulate
from vyre_spec.types import get_stored_type
from vyre_spec.walk import iter_statements


def lower_accumulation(program: Program, limb_bits: int) -> tuple[Program, list[AccumulatedBuffer]]:
    """Return `program` accumulating in limbs of `limb_bits` bits, and its accumulated buffers."""
    ops = {s.buffer: s.op for s in iter_statements(program.entry) if s.kind == "accumulate"}
    elements = {buffer.name: buffer.element for buffer in program.buffers}
    free_names = (name for k in count() if (name := f"accumulator {k}") not in elements)
    buffers = [
        AccumulatedBuffer(
            name,
            AccumulatorFormat(op, get_stored_type(elements[name]), limb_bits),
            program.workgroup_invocations,
            scratch_name=next(free_names),
            layout_name=next(free_names),
        )
        for name, op in ops.items()
    ]
    for buffer in buffers:
        if buffer.format.needs_first_pass:
            _check_repeatable(program, buffer)
    builder = LoweringBuilder(program, RuleTable())
    _AccumulationLowering(program, builder, buffers).rewrite_program()
    return FlattenedProgram.from_builder(builder).program, buffers


@cache
def build_finisher(format_: AccumulatorFormat, replica_count: int) -> Program:
    """Return the program that combines the cells of `scratch`, of `format_`, into `elements`.

    `scratch` has `replica_count` replicas, and is left zero. Any grid will do.
    """
    header = Builder(f"finish {format_.op} {format_.type}", workgroup_size=TILE_SIZE).header
    b = LoweringBuilder(header, RuleTable())
    elements = b.read_write("elements", format_.type)
    scratch = Scratch(b, format_, "scratch", "layout", replica_count)
    method = float_sum if format_.is_float_sum else integer_keys
    with scratch.take_cells() as (cell, state):
        elements[cell] = method.emit_result(scratch, cell, state, elements[cell])
    return FlattenedProgram.from_builder(b).program


def _check_repeatable(program: Program, buffer: AccumulatedBuffer) -> None:
    """Raise LimitError if two runs of `program` could contribute different terms to `buffer`."""
    nodes = list(iter_nodes(flatten_program(program).program))
    used_names = {node.name for node in nodes if node.kind == "var"}
    for node in nodes:
        if node.kind != "let" or node.value.kind != "atomic":
            continue
        if node.name in used_names or node.value.op in ("exchange", "compare_exchange"):
            cause = (
                f"this device finds the {buffer.format.op} of the {buffer.format.type} in "
                f"{buffer.name!r} in two passes, which the order of the atomic {node.value.op} on "
                f"{node.value.buffer!r} could make disagree"
            )
            raise LimitError(cause, "use two launches, or the cpu or cuda backend")


class _AccumulationLowering(IRRewriter):
    builder: LoweringBuilder

    def __init__(
        self, program: Program, builder: LoweringBuilder, buffers: Sequence[AccumulatedBuffer]
    ) -> None:
        super().__init__(program, builder)
        self._buffers = buffers
        self._scratches: dict[str, Scratch] = {}
        self._has_first_pass = any(buffer.format.needs_first_pass for buffer in buffers)

    def declare_buffers(self) -> None:
        super().declare_buffers()
        self._scratches = {
            buffer.name: Scratch(
                self.builder, buffer.format, buffer.scratch_name, buffer.layout_name
            )
            for buffer in self._buffers
        }

    def declare_buffer(self, buffer: Buffer) -> Memory:
        """Declare `buffer` with its default binding, which no scratch buffer can have."""
        return super().declare_buffer(buffer.model_copy(update={"binding": None}))

    def visit_accumulate(self, node: Accumulate, indices: list[Value], value: Value) -> None:
        b = self.builder
        memory = self.memories[node.buffer]
        scratch = self._scratches[node.buffer]
        cell = b.lit(0)
        is_enabled = b.lit(True)
        for axis, index in enumerate(indices):
            cell = cell * memory.dim(axis) + index
            is_enabled &= index < memory.dim(axis)
        if self._has_first_pass and not scratch.format.needs_first_pass:
            is_enabled &= scratch.layout.is_first_pass == 0
        method = float_sum if scratch.format.is_float_sum else integer_keys
        with b.if_(is_enabled):
            method.emit_update(scratch, cell, value)
