"""Lowers the constructs that only an entry has: buffers, ids, barriers, collectives and traps."""

from collections.abc import Sequence

from vyre.compiler.lowering.traps import TrapSite, emit_trap
from vyre.compiler.lowering.zero_fill import zero_workgroup_memory
from vyre.compiler.passes.buffer_usage import find_storage_barriers
from vyre.compiler.passes.initialization import find_initialized_shared_buffers
from vyre.compiler.passes.optimize import FlattenedProgram
from vyre.compiler.passes.rewriter import IRRewriter
from vyre.compiler.wgsl.collectives import CollectiveLowering
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.layout import ParameterSlot
from vyre.compiler.wgsl.resources import KernelResources
from vyre.compiler.wgsl.speculation import Speculator
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import Access, Value
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.node import construct_unvalidated


class EntryPointLowering(IRRewriter):
    """Rewrites `flattened` into `builder`, whose workgroup has one axis, using `resources`."""

    def __init__(
        self, flattened: FlattenedProgram, builder: TypeLegalizer, resources: KernelResources
    ) -> None:
        super().__init__(flattened.program, builder)
        self.trap_sites: list[TrapSite] = []
        self._resources = resources
        self._collectives = CollectiveLowering(builder)
        self._speculator = Speculator(builder, flattened.types)
        self._storage_barrier_ids = find_storage_barriers(flattened.program)

    def declare_buffers(self) -> None:
        """Declare every buffer, and zero workgroup memory, because wgpu-native does not."""
        initialized_names = find_initialized_shared_buffers(self.program)
        needs_barrier = False
        for buffer in self.program.buffers:
            memory = self.memories[buffer.name] = self._resources.declare_buffer(buffer)
            is_shared = buffer.access is Access.WORKGROUP
            if is_shared and memory.storage and buffer.name not in initialized_names:
                zero_workgroup_memory(self.builder, memory.storage)
                needs_barrier = True
        if needs_barrier:
            self.builder.barrier()

    def visit_block(self, body: Sequence[s.Stmt]) -> bool:
        if self._speculator.is_enabled:
            return self._speculator.rewrite_block(self, body)
        return super().visit_block(body)

    def visit_barrier(self, node: s.Barrier) -> None:
        """Emit `node`, with a storage barrier only if needed, since that waits for all stores."""
        if id(node) in self._storage_barrier_ids:
            name = Intrinsic.STORAGE_BARRIER.value
            call = construct_unvalidated(e.Call, kind="call", op_id=name, args=())
            self.builder.emit(construct_unvalidated(s.Eval, at=node.at, kind="eval", value=call))
        super().visit_barrier(node)

    def visit_trap(self, node: s.Trap, value: Value) -> None:
        status_offset = self._resources.load_parameter(ParameterSlot.STATUS_OFFSET)
        emit_trap(self._resources.declare_status(), status_offset, len(self.trap_sites), value)
        self.trap_sites.append(TrapSite(node.message, node.at))

    def visit_collective(self, node: e.Fold | e.Broadcast | e.Rank, values: list[Value]) -> Value:
        match node.kind:
            case "workgroup_broadcast":
                return self._collectives.emit_broadcast(values[0], values[1])
            case "workgroup_rank":
                return self._collectives.emit_rank(values[0], node.bits)
        is_scan = node.kind == "workgroup_scan"
        return self._collectives.emit_reduction(node.op, values[0], is_scan=is_scan)

    def visit_id(self, kind: e.IdKind, axis: int) -> Value:
        """Compute the source program's id `kind` on `axis` from dispatch ids and parameters."""
        size = self.program.workgroup_size
        if kind == "local_id":
            return self.builder.position() / (1, size[0], size[0] * size[1])[axis] % size[axis]
        if kind == "invocation_id":
            first_id = self.visit_id("workgroup_id", axis) * size[axis]
            return first_id + self.visit_id("local_id", axis)
        if kind == "num_workgroups":
            return self._resources.load_parameter(ParameterSlot.WORKGROUPS + axis)
        workgroup_id = self.builder.workgroup_id(axis)
        if axis != 1:
            z_id = self.builder.workgroup_id(2)
            x_stride = self._resources.load_parameter(ParameterSlot.GRID_X_STRIDE)
            if axis == 0:
                workgroup_id += z_id * x_stride
            else:
                workgroup_id = (x_stride == 0).select(z_id, 0)
        return workgroup_id + self._resources.load_parameter(ParameterSlot.FIRST_WORKGROUP + axis)
