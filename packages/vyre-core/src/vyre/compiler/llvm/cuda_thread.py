"""The kernel function that runs a program's entry in one thread of an NVIDIA GPU."""

from collections.abc import Container, Sequence

from vyre.compiler.llvm import atomics
from vyre.compiler.llvm.assembly import (
    I1,
    I8,
    I32,
    PTR,
    TRUE,
    VOID,
    Module,
    Register,
    make_constant,
    make_zero,
)
from vyre.compiler.llvm.buffers import BufferPointer, add_dimension_parameters, get_static_bytes
from vyre.compiler.llvm.cuda_instructions import (
    ASSUME_ALIGNED,
    GET_MISALIGNMENT,
    CudaInstructionSelector,
)
from vyre.compiler.llvm.cuda_load_clusters import get_clustered_loads
from vyre.compiler.llvm.cuda_memory import ThreadAccess
from vyre.compiler.llvm.divergence import DivergenceAnalysis
from vyre.compiler.llvm.entry_emitter import EntryEmitter
from vyre.compiler.llvm.gang import GangValue
from vyre.compiler.llvm.legalize import is_program_cooperative
from vyre.compiler.llvm.target import CudaTarget
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.compiler.passes.buffer_usage import analyze_buffer_usage
from vyre_spec import U32, Access, Buffer, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.types import get_stored_type
from vyre_spec.walk import get_operands, iter_statements

_ROW_BYTES = 16
_MIN_BYTEWISE_MEMSET_BYTES = 128
"""LLVM expands a `memset` of this many bytes or more into stores of single bytes."""
_MAX_DEFERRED_TRAPS = 6
_MAX_STATIC_SHARED_BYTES = 48 << 10
"""With more, a kernel has one dynamic allocation, whose size the host gives at launch."""


def get_padded_bytes(buffer: Buffer) -> int:
    """Return the size of `buffer`, which has a static count, rounded up to a multiple of 16."""
    return ceil_div(get_static_bytes(buffer), _ROW_BYTES) * _ROW_BYTES


class ThreadEmitter(EntryEmitter):
    """Defines the kernel of the legal `program` on `target`, with the parameters of `cuda_abi`.

    The uniform buffers named in `inline_names` are parameters themselves. `axis_order` is that of
    `KernelLayout`.
    """

    def __init__(
        self,
        program: Program,
        target: CudaTarget,
        inline_names: Container[str],
        axis_order: Sequence[int],
    ) -> None:
        divergence = DivergenceAnalysis(program, program.entry, 1, {})
        selector = CudaInstructionSelector(target, program.floats)
        super().__init__(Module(), program, divergence, selector)
        b = self.builder
        pointers = {
            buffer.name: b.add_parameter(PTR, f"byval([{get_padded_bytes(buffer)} x i8]) align 16")
            for buffer in program.buffers
            if buffer.name in inline_names
        }
        self._status = b.add_parameter(PTR)
        self._trap_flag = b.add_parameter(PTR)
        bound_buffers = [
            x for x in program.buffers if x.access.from_host and x.name not in pointers
        ]
        pointers |= self._add_buffer_parameters(bound_buffers)
        self._add_id_parameters(axis_order)
        self.dynamic_shared_bytes = 0
        pointers |= self._allocate_shared_buffers()
        for buffer in program.buffers:
            pointer = pointers.get(buffer.name) or self._allocate_private_buffer(buffer)
            dimensions = add_dimension_parameters(b, buffer)
            self.memories[buffer.name] = BufferPointer(buffer, pointer, dimensions)

    def define_kernel(self, symbol: str, zeroed_names: Sequence[str]) -> None:
        """Define the kernel `symbol`, which first zeroes the shared buffers `zeroed_names`."""
        b = self.builder
        for name in zeroed_names:
            self._zero_shared_buffer(self.memories[name])
        if zeroed_names:
            self.emit_barrier()
        self._deferred_traps = {
            site_index: (b.spill(make_zero(I1)), b.spill(make_constant(I32, -1)))
            for site_index in _select_deferred_traps(self.program)
        }
        self.emit_body()
        for site_index, (is_reached, lowest_value) in self._deferred_traps.items():
            with b.if_(b.load(I1, is_reached), is_likely=False):
                self._report_trap(site_index, b.load(I32, lowest_value))
        attributes = f'"nvvm.reqntid"="{self.program.workgroup_invocations}"'
        b.define(symbol, None, attributes, linkage="external ptx_kernel")

    def emit_load(self, node: e.Load) -> list[GangValue]:
        return self._create_access(node).load()

    def emit_store(self, node: s.Store, components: Sequence[GangValue]) -> None:
        self._create_access(node).store(components)

    def emit_atomic(self, node: e.Atomic, name: str) -> GangValue:
        memory = self.memories[node.buffer]
        type_ = get_stored_type(memory.buffer.element)
        index, *values = [self.evaluate_atom(operand).register for operand in get_operands(node)]
        address = self.builder.offset(memory.pointer, index, type_.stride)
        scope = "device" if memory.buffer.access.from_host else "block"
        old_value = atomics.apply_atomically(self.builder, node.op, type_, address, values, scope)
        return GangValue(type_, old_value)

    def emit_barrier(self) -> None:
        """Emit `bar.sync`, which orders a block's accesses to all memory without a fence."""
        self.builder.call(VOID, "@llvm.nvvm.barrier.cta.sync.aligned.all", "i32 0")

    def emit_trap(self, site_index: int, value: GangValue) -> None:
        """Report trap `site_index` with `value`, or in a loop only record it in registers."""
        b = self.builder
        if site_index not in self._deferred_traps:
            self._report_trap(site_index, value.register)
            return
        is_reached, lowest_value = self._deferred_traps[site_index]
        b.store(TRUE, is_reached)
        b.store(b.minimum(b.load(I32, lowest_value), value.register), lowest_value)

    def emit_statement(self, statement: s.Stmt) -> None:
        if loads := get_clustered_loads(statement):
            accesses = [self._create_access(load) for load in loads.values()]
            for name, components in zip(loads, ThreadAccess.load_together(accesses), strict=True):
                self.define_components(name, components)
        elif statement.kind == "eval" and statement.value.kind == "call":
            assert statement.value.op_id == ASSUME_ALIGNED
            bundle = f'"align"({self._get_named_pointer(statement.value)}, i64 {_ROW_BYTES})'
            self.builder.emit(VOID, f"call void @llvm.assume(i1 true) [{bundle}]")
        else:
            super().emit_statement(statement)

    def emit_let(self, statement: s.Let) -> None:
        call = statement.value
        if call.kind != "call" or call.op_id != GET_MISALIGNMENT:
            super().emit_let(statement)
            return
        address = self.builder.convert("ptrtoint", self._get_named_pointer(call), "i32")
        misalignment = self.builder.apply("and", address, _ROW_BYTES - 1)
        self.define_variable(statement.name, GangValue(U32, misalignment))

    def _get_named_pointer(self, call: e.Call) -> Register:
        """Return the address of the buffer whose index is the operand of the intrinsic `call`."""
        return self.memories[self.evaluate_atom(call.args[0]).register.name].pointer

    def _report_trap(self, site_index: int, value: Register) -> None:
        atomics.emit_trap(self.gang, self._status, site_index, GangValue(U32, value))
        self.builder.emit(VOID, f"store atomic i32 1, {self._trap_flag} monotonic, align 4")

    def _create_access(self, node: e.Load | s.Store) -> ThreadAccess:
        index, is_in_bounds = (self.evaluate_atom(x).register for x in (node.index, *node.inner))
        return ThreadAccess(self.gang, self.memories[node.buffer], index, is_in_bounds, node.view)

    def _add_buffer_parameters(self, buffers: Sequence[Buffer]) -> dict[str, Register]:
        """Add a parameter for the address of each of `buffers`, and return them by name."""
        is_cooperative = is_program_cooperative(self.program)
        usage = analyze_buffer_usage(self.program)

        def get_attributes(buffer: Buffer) -> str:
            if buffer.name in usage and usage[buffer.name].atomics:
                # LLVM 22 aborts on an atomic load from a `noalias` buffer that is never written.
                return ""
            if not buffer.access.writable:
                return "noalias readonly"
            # With `noalias`, LLVM would move the accesses to the buffer across barriers.
            return "" if is_cooperative else "noalias"

        return {
            buffer.name: self.builder.add_parameter(PTR, get_attributes(buffer))
            for buffer in buffers
        }

    def _add_id_parameters(self, axis_order: Sequence[int]) -> None:
        """Add the parameters that describe the grid, and compute `ids` for `axis_order`."""
        b = self.builder
        for axis in range(3):
            self.ids[e.Id(kind="num_workgroups", axis=axis)] = GangValue(U32, b.add_parameter(I32))
        for axis in range(3):
            block_id = b.call(
                I32, f"@llvm.nvvm.read.ptx.sreg.ctaid.{'xyz'[axis_order.index(axis)]}"
            )
            workgroup_id = b.apply("add nuw", block_id, b.add_parameter(I32))
            self.ids[e.Id(kind="workgroup_id", axis=axis)] = GangValue(U32, workgroup_id)
        attribute = f"range(i32 0, {self.program.workgroup_invocations})"
        self._thread_id = b.emit(I32, f"call {attribute} i32 @llvm.nvvm.read.ptx.sreg.tid.x()")
        self.ids[e.Id(kind="local_id", axis=0)] = GangValue(U32, self._thread_id)

    def _allocate_shared_buffers(self) -> dict[str, Register]:
        """Return the address of each workgroup buffer by name."""
        sizes = {
            buffer.name: get_padded_bytes(buffer)
            for buffer in self.program.buffers
            if buffer.access is Access.WORKGROUP
        }
        if sum(sizes.values()) <= _MAX_STATIC_SHARED_BYTES:
            return {
                name: self._define_shared(f"shared_{name}", "internal", f"[{size} x i8] undef")
                for name, size in sizes.items()
            }
        base = self._define_shared("shared", "external", "[0 x i8]")
        pointers = {}
        for name, size in sizes.items():
            pointers[name] = self.builder.offset(base, self.dynamic_shared_bytes)
            self.dynamic_shared_bytes += size
        return pointers

    def _define_shared(self, name: str, linkage: str, contents: str) -> Register:
        """Define the shared variable `name` with `linkage` and `contents`. Return its address."""
        b = self.builder
        b.module.definitions[name] = f"@{name} = {linkage} addrspace(3) global {contents}, align 16"
        return b.emit(PTR, f"addrspacecast ptr addrspace(3) @{name} to ptr")

    def _allocate_private_buffer(self, buffer: Buffer) -> Register:
        b = self.builder
        byte_count = get_padded_bytes(buffer)
        pointer = b.allocate(I8, byte_count)
        if byte_count < _MIN_BYTEWISE_MEMSET_BYTES:
            b.fill_zero(pointer, byte_count)
            return pointer
        with b.for_range(make_constant(I32, 0), byte_count // _ROW_BYTES) as row:
            b.store(make_zero(I32.with_lanes(4)), b.offset(pointer, row, _ROW_BYTES), _ROW_BYTES)
        return pointer

    def _zero_shared_buffer(self, memory: BufferPointer) -> None:
        b = self.builder
        row_count = get_padded_bytes(memory.buffer) // _ROW_BYTES
        block_size = self.program.workgroup_invocations
        with b.for_range(make_constant(I32, 0), ceil_div(row_count, block_size)) as step:
            row = b.apply("add", b.apply("mul", step, block_size), self._thread_id)
            with b.if_(b.compare("icmp ult", row, row_count)):
                address = b.offset(memory.pointer, row, _ROW_BYTES)
                b.store(make_zero(I32.with_lanes(4)), address, _ROW_BYTES)


def _select_deferred_traps(program: Program) -> list[int]:
    """Return the sites of the traps in the loops of `program`, if there are only a few.

    Reporting them when the thread ends leaves a loop free of branches, for a register each.
    """
    loops = [statement for statement in iter_statements(program.entry) if statement.kind == "loop"]
    statements = [statement for loop in loops for statement in iter_statements(loop.body)]
    sites = sorted({int(statement.message) for statement in statements if statement.kind == "trap"})
    return sites if len(sites) <= _MAX_DEFERRED_TRAPS else []
