"""The function that runs one gang of a program's entry on a CPU.

It is a coroutine. At a barrier it returns that barrier's number, and when it is called with the
number, it resumes there. Variables that are live across a barrier are kept in the gang's *frame*.
"""

from collections.abc import Sequence

from vyre.compiler.llvm import atomics
from vyre.compiler.llvm.assembly import (
    I32,
    I64,
    PTR,
    LlvmType,
    Module,
    Register,
    make_constant,
)
from vyre.compiler.llvm.buffers import BufferPointer, add_dimension_parameters, get_static_bytes
from vyre.compiler.llvm.cost_model import PollingPlan
from vyre.compiler.llvm.cpu_abi import CACHE_LINE_BYTES, ThreadWord
from vyre.compiler.llvm.divergence import DivergenceAnalysis
from vyre.compiler.llvm.entry_emitter import EntryEmitter
from vyre.compiler.llvm.gang import ALL_LANES, LANE_INDICES, GangValue
from vyre.compiler.llvm.liveness import LiveIntervals
from vyre.compiler.llvm.memory import MemoryAccess
from vyre.compiler.llvm.operations import InstructionSelector
from vyre.compiler.llvm.target import LlvmTarget
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.compiler.passes.buffer_usage import (
    analyze_buffer_usage,
    find_write_only_buffers,
)
from vyre_spec import U32, Access, Buffer, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.walk import get_operands, iter_statements

FINISHED = 0
CANCELLED = -1
_MAX_BLOCK_STATEMENTS = 512
"""LLVM selects instructions in time quadratic in a basic block's length, so a poll ends it."""
_MAX_STACK_ARRAY_BYTES = 16 << 10
_POLL_EFFECTS = "nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)"
_ELEMENT_BYTES = {"i1": 1, "i32": 4, "float": 4, "i64": 8, "double": 8}


class GangEmitter(EntryEmitter):
    """Defines a function in `module` for the entry of the legal `program`.

    The function returns `FINISHED`, `CANCELLED` or a barrier's number. Its parameters are the
    number at which to resume; pointers to the frame, the status, the thread and the fuel; lane 0 of
    each of `ids`; if `has_tail`, the number of lanes that are invocations; and for each buffer that
    is not private, its pointer and its dimensions.
    """

    def __init__(
        self,
        module: Module,
        program: Program,
        target: LlvmTarget,
        divergence: DivergenceAnalysis,
        ids: Sequence[e.Id],
        *,
        has_tail: bool,
    ) -> None:
        super().__init__(module, program, divergence, InstructionSelector(target, program.floats))
        b = self.builder
        self.frame_bytes = 0
        self.polling = PollingPlan(program.entry)
        self._liveness = LiveIntervals(program.entry)
        self._selected_names: set[str] = set()
        """The variables that a select decides. An index among them may often be out of bounds."""
        self._resume_point = b.add_parameter(I32)
        self._frame = b.add_parameter(PTR, "noalias")
        self._status = b.add_parameter(PTR)
        self._thread = b.add_parameter(PTR)
        self._fuel = b.add_parameter(PTR)
        self.ids = {
            node: GangValue(U32, b.add_parameter(I32), divergence.get_shape(node).stride or 0)
            for node in ids
        }
        if has_tail:
            invocation_count = GangValue(U32, b.add_parameter(I32))
            self.gang.mask = (
                self.gang.compare_order("lt", LANE_INDICES, invocation_count) or ALL_LANES
            )
        barriers = [x for x in iter_statements(program.entry) if x.kind == "barrier"]
        self._resume_labels = {number + 1: b.create_label() for number in range(len(barriers))}
        self._barrier_count = 0
        self._statement_count = 0
        self._stack_array_bytes = 0
        self._write_only_buffers = find_write_only_buffers(program, analyze_buffer_usage(program))
        self.memories = {buffer.name: self._declare_buffer(buffer) for buffer in program.buffers}

    def define_function(self, name: str, result: e.Expr | None = None) -> None:
        """Define the function `name`. With `result`, it returns that in place of `FINISHED`."""
        b = self.builder
        b.switch(self._resume_point, self._resume_labels)
        for memory in self.memories.values():
            if memory.buffer.access is Access.PRIVATE:
                b.fill_zero(memory.pointer, get_static_bytes(memory.buffer) * self.gang.lane_count)
        self.emit_body()
        value = self.evaluate_atom(result).register if result else make_constant(I32, FINISHED)
        b.define(name, value, "alwaysinline")

    def emit_statement(self, statement: s.Stmt) -> None:
        self._statement_count += 1
        if self._statement_count % _MAX_BLOCK_STATEMENTS == 0:
            self._spend_fuel(1)
        super().emit_statement(statement)

    def emit_let(self, statement: s.Let) -> None:
        node = statement.value
        operand_names = [x.name for x in get_operands(node) if x.kind == "var"]
        is_selected = node.kind == "select" or self._selected_names.intersection(operand_names)
        if is_selected and node.kind not in ("load", "atomic", "vector"):
            self._selected_names.add(statement.name)
        super().emit_let(statement)

    def emit_load(self, node: e.Load) -> list[GangValue]:
        return self._create_access(node).load()

    def emit_store(self, node: s.Store, components: Sequence[GangValue]) -> None:
        self._create_access(node).store(components)

    def emit_atomic(self, node: e.Atomic, name: str) -> GangValue:
        operands = list(map(self.evaluate_atom, get_operands(node)))
        is_used = self._liveness.is_used(name)
        memory = self.memories[node.buffer]
        return atomics.emit_atomic(self.gang, memory, node.op, operands, is_used=is_used)

    def emit_barrier(self) -> None:
        self._barrier_count += 1
        self.builder.emit_return(make_constant(I32, self._barrier_count))
        self.builder.start_block(self._resume_labels[self._barrier_count])
        self.reset_masks()

    def emit_trap(self, site_index: int, value: GangValue) -> None:
        atomics.emit_trap(self.gang, self._status, site_index, value)

    def allocate_variable(self, name: str, type_: LlvmType) -> Register | None:
        if self._liveness.crosses_barrier(name):
            return self._allocate_in_frame(_ELEMENT_BYTES[type_.element] * type_.lane_count)
        return super().allocate_variable(name, type_)

    def start_iteration(self, loop: s.Loop) -> None:
        if cost := self.polling.iteration_costs.get(id(loop)):
            self._spend_fuel(cost)

    def _spend_fuel(self, cost: int) -> None:
        """Charge `cost` to the thread's fuel, and poll when that is spent."""
        b = self.builder
        fuel = b.apply("sub", b.load(I64, self._fuel), cost)
        b.store(fuel, self._fuel)
        with b.if_(b.compare("icmp slt", fuel, 0), is_likely=False):
            poll = b.load(PTR, b.offset(self._thread, ThreadWord.POLL, 8))
            fuel = b.emit(I64, f"call i64 {poll.name}({self._thread}) cold {_POLL_EFFECTS}")
            b.store(fuel, self._fuel)
            b.return_if(b.compare("icmp slt", fuel, 0), make_constant(I32, CANCELLED))

    def _create_access(self, node: e.Load | s.Store) -> MemoryAccess:
        return MemoryAccess(
            self.gang,
            self.selector.target,
            self.memories[node.buffer],
            self.evaluate_atom(node.index),
            self.evaluate_atom(node.inner[0]),
            node.view,
            predicted_stride=self.divergence.get_shape(node.index).stride,
            is_unpredictable=node.index.kind == "var" and node.index.name in self._selected_names,
        )

    def _declare_buffer(self, buffer: Buffer) -> BufferPointer:
        b = self.builder
        if buffer.access is Access.PRIVATE:
            pointer = self._allocate_private_array(get_static_bytes(buffer) * self.gang.lane_count)
        elif buffer.count:
            pointer = b.add_parameter(PTR, f"noalias dereferenceable({get_static_bytes(buffer)})")
        else:
            pointer = b.add_parameter(PTR, "noalias")
        dimensions = add_dimension_parameters(b, buffer)
        # The rows of a tensor start and end inside cache lines, which makes streaming slower.
        is_streamed = buffer.name in self._write_only_buffers and len(dimensions) == 1
        return BufferPointer(buffer, pointer, dimensions, is_streamed)

    def _allocate_private_array(self, byte_count: int) -> Register:
        """Return a pointer to `byte_count` bytes for a private array, on the stack if possible.

        On the stack, LLVM may turn the array into registers.
        """
        self._stack_array_bytes += byte_count
        if self._resume_labels or self._stack_array_bytes > _MAX_STACK_ARRAY_BYTES:
            return self._allocate_in_frame(byte_count)
        return self.builder.allocate(LlvmType("i8"), byte_count)

    def _allocate_in_frame(self, byte_count: int) -> Register:
        alignment = min(byte_count & -byte_count, CACHE_LINE_BYTES) or 1
        offset = ceil_div(self.frame_bytes, alignment) * alignment
        self.frame_bytes = offset + byte_count
        return self.builder.offset_in_entry(self._frame, offset)
