"""Compiles a program to a CPU kernel: selects the shape of its gangs, and drives the emitters."""

from collections.abc import Container
from dataclasses import dataclass

from vyre.compiler.llvm.buffers import get_static_bytes
from vyre.compiler.llvm.cost_model import CostModel
from vyre.compiler.llvm.cpu_abi import KernelLayout
from vyre.compiler.llvm.cpu_grid import INVOCATION_IDS, POSITION, GridEmitter
from vyre.compiler.llvm.divergence import LANE_INDEX, DivergenceAnalysis
from vyre.compiler.llvm.legalize import (
    InteriorProgram,
    LegalProgram,
    legalize_interior,
    legalize_program,
)
from vyre.compiler.llvm.target import LlvmTarget
from vyre.compiler.lowering.integer_promotion import promote_small_integers
from vyre.compiler.lowering.traps import TrapSite, number_trap_sites
from vyre.compiler.passes.buffer_usage import (
    analyze_buffer_usage,
    find_write_only_buffers,
    get_memory_access,
)
from vyre_spec import Access, LimitError, Program
from vyre_spec.expressions import Collective
from vyre_spec.node import disable_gc
from vyre_spec.program import iter_nodes
from vyre_spec.types import get_axis_count
from vyre_spec.walk import iter_statements

MAX_SCRATCH_BYTES = 64 << 20
"""The limit on the workgroup memory and the private arrays of one workgroup."""
_MIN_SPEEDUP = 1.3
"""Vector code takes longer to compile, so it must promise to be this much faster."""
_MIN_COOPERATIVE_SPEEDUP = 0.5
"""The cost model overrates the divergent code between barriers, which few gangs run."""
_MAX_DOUBLED_STATEMENTS = 200
"""Two registers for each value hide latency in a small program, and only spill in a larger one."""
_MAX_VECTORIZED_ACCESSES = 400
"""With more, vector code would take many seconds to compile."""
_MAX_OPTIMIZED_STATEMENTS = 16_000
"""LLVM's optimizing code generator takes quadratic time, so a larger program gets its fast one."""
_MAX_PARTITIONED_STATEMENTS = 400
_MAX_SCALAR_EDGE_STATEMENTS = 64


@dataclass(frozen=True)
class CpuKernel:
    assembly: str
    layout: KernelLayout
    traps: tuple[TrapSite, ...]
    write_only_buffers: tuple[str, ...]
    atomic_buffers: tuple[str, ...]
    is_worth_optimizing: bool


@disable_gc()
def compile_cpu_kernel(
    program: Program, target: LlvmTarget, inline_uniforms: Container[str] = ()
) -> CpuKernel:
    """Return the kernel for the valid, linked `program` on `target`.

    The uniform buffers named in `inline_uniforms` are read from the launch's scalars.
    """
    _check_memory_limit(program)
    program = promote_small_integers(program)
    traps: list[TrapSite] = []
    program = program.model_copy(update={"entry": number_trap_sites(program.entry, traps)})
    legal = legalize_program(program, target)
    has_collectives = legal.is_cooperative and any(
        isinstance(node, Collective) for node in iter_nodes(program)
    )
    axis, divergence = _select_gang(legal, target, has_collectives=has_collectives)
    source_names = {str(index): buffer.name for index, buffer in enumerate(program.buffers)}
    inline_names = {name for name in source_names if source_names[name] in inline_uniforms}
    interior, has_scalar_edges = (
        _partition_rows(program, legal, target, axis)
        if divergence.lane_count > 1
        else (None, False)
    )
    emitter = GridEmitter(
        legal, target, axis, divergence, inline_names, interior, has_scalar_edges=has_scalar_edges
    )
    emitter.define_kernel()
    gang = emitter.gang
    layout = KernelLayout(
        lane_count=divergence.lane_count,
        is_cooperative=legal.is_cooperative,
        workgroup_size=program.workgroup_size,
        axis_order=emitter.axis_order,
        task_cost=gang.polling.fixed_cost * emitter.gang_count,
        has_polling_loops=bool(gang.polling.iteration_costs),
        scratch_bytes=emitter.scratch_bytes,
        buffers=tuple(
            (buffer.name, get_axis_count(buffer.element))
            for buffer in program.buffers
            if buffer.access.from_host and buffer.name not in inline_uniforms
        ),
    )
    usage = analyze_buffer_usage(legal.program)
    return CpuKernel(
        str(emitter.module),
        layout,
        tuple(traps),
        tuple(source_names[name] for name in find_write_only_buffers(legal.program, usage)),
        tuple(source_names[name] for name in usage if usage[name].atomics),
        sum(1 for _ in iter_statements(legal.program.entry)) <= _MAX_OPTIMIZED_STATEMENTS,
    )


def _check_memory_limit(program: Program) -> None:
    copy_counts = {Access.WORKGROUP: 1, Access.PRIVATE: program.workgroup_invocations}
    byte_count = sum(
        get_static_bytes(buffer) * copy_counts[buffer.access]
        for buffer in program.buffers
        if not buffer.access.from_host
    )
    if byte_count > MAX_SCRATCH_BYTES:
        cause = (
            f"the workgroup and private buffers of one workgroup need {byte_count:,} bytes, "
            f"and the CPU's limit is {MAX_SCRATCH_BYTES:,}"
        )
        raise LimitError(cause, "make them smaller, or use read_write buffers")


def _select_gang(
    legal: LegalProgram, target: LlvmTarget, *, has_collectives: bool
) -> tuple[int, DivergenceAnalysis]:
    """Choose how to vectorize the program `legal` for `target`.

    Return the axis along which gangs lie, and the analysis for the best lane count. If the program
    `has_collectives`, most of its statements are their scalar code, which takes no vector register.
    """
    program = legal.program
    register_lanes = target.register_lane_count
    statements = list(iter_statements(program.entry))
    access_count = sum(get_memory_access(statement) is not None for statement in statements)
    is_huge = len(statements) > _MAX_OPTIMIZED_STATEMENTS or access_count > _MAX_VECTORIZED_ACCESSES
    scalar = DivergenceAnalysis(program, program.entry, 1, {})
    if target.lane_count:
        lane_counts = [target.lane_count]
    elif program.workgroup_invocations == 1 or is_huge:
        return 0, scalar
    elif len(statements) <= _MAX_DOUBLED_STATEMENTS * (8 if has_collectives else 1):
        lane_counts = [2 * register_lanes, register_lanes]
    else:
        lane_counts = [register_lanes]
    candidates = []
    for axis in [axis for axis in range(3) if program.workgroup_size[axis] > 1] or [0]:
        lane_id = POSITION if legal.is_cooperative else INVOCATION_IDS[axis]
        for lane_count in lane_counts:
            divergence = DivergenceAnalysis(
                program, program.entry, lane_count, {lane_id: LANE_INDEX}
            )
            occupancy = min(program.workgroup_invocations / lane_count, 1)
            speedup = CostModel(legal, divergence, register_lanes).speedup * occupancy
            candidates.append((speedup, axis, divergence))
    speedup, axis, divergence = max(candidates, key=lambda candidate: candidate[0])
    min_speedup = _MIN_COOPERATIVE_SPEEDUP if legal.is_cooperative else _MIN_SPEEDUP
    return axis, divergence if target.lane_count or speedup >= min_speedup else scalar


def _partition_rows(
    program: Program, legal: LegalProgram, target: LlvmTarget, axis: int
) -> tuple[InteriorProgram | None, bool]:
    """Return the interior of `program` along `axis`, and whether its edges should be scalar.

    `legal` is `program` legalized for `target`. There is no interior unless `legal` is so short
    that the checks of each gang take much of its time.
    """
    statements = list(iter_statements(legal.program.entry))
    has_loop = any(statement.kind == "loop" for statement in statements)
    if legal.is_cooperative or has_loop or len(statements) > _MAX_PARTITIONED_STATEMENTS:
        return None, False
    interior = legalize_interior(program, target, axis)
    is_tiny = len(statements) <= _MAX_SCALAR_EDGE_STATEMENTS and not legal.program.functions
    has_private_array = any(buffer.access is Access.PRIVATE for buffer in program.buffers)
    return interior, is_tiny and interior.excludes_only_edges and not has_private_array
