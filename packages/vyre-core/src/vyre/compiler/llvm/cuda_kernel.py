"""Compiles a program to a CUDA kernel: vectorizes it, lays out its warps and emits it."""

import re
from collections.abc import Container
from dataclasses import dataclass

from vyre.compiler.llvm.cuda_abi import WARP_SIZE, KernelLayout
from vyre.compiler.llvm.cuda_legalize import legalize_for_cuda
from vyre.compiler.llvm.cuda_thread import ThreadEmitter, get_padded_bytes
from vyre.compiler.llvm.divergence import LANE_INDEX, DivergenceAnalysis
from vyre.compiler.llvm.legalize import is_program_cooperative
from vyre.compiler.llvm.target import CudaTarget
from vyre.compiler.lowering.integer_promotion import promote_small_integers
from vyre.compiler.lowering.traps import TrapSite, number_trap_sites
from vyre.compiler.passes.buffer_usage import (
    INVOCATION_INDEX,
    BufferUsage,
    analyze_buffer_usage,
    find_overwritten_buffers,
    find_write_only_buffers,
    get_static_dimension,
)
from vyre.compiler.passes.control_flow import ControlFlowFlattener
from vyre.compiler.passes.initialization import find_initialized_shared_buffers
from vyre.compiler.passes.optimize import flatten_program
from vyre.compiler.passes.vectorize import (
    choose_coarsening_factor,
    find_vectorizable_buffers,
    vectorize_program,
)
from vyre_spec import BOOL, Access, LimitError, Program
from vyre_spec.expressions import Id
from vyre_spec.node import disable_gc
from vyre_spec.types import get_axis_count
from vyre_spec.walk import iter_statements

_MAX_PRIVATE_BYTES = 500 << 10
"""A thread has 512 KiB of local memory, some of which holds spilled registers."""
_MAX_PARAMETER_BYTES = 4096
_MAX_OPTIMIZED_STATEMENTS = 16_000


@dataclass(frozen=True)
class CudaKernel:
    assembly: str
    layout: KernelLayout
    traps: tuple[TrapSite, ...]
    write_only_buffers: tuple[str, ...]
    overwritten_buffers: tuple[tuple[str, int], ...]
    can_vectorize: bool
    is_worth_optimizing: bool


@disable_gc()
def compile_cuda_kernel(
    program: Program, target: CudaTarget, inline_uniforms: Container[str] = (), *, vectorize: bool
) -> CudaKernel:
    """Return the kernel for the valid, linked `program` on `target`.

    The uniform buffers named in `inline_uniforms` are kernel parameters. With `vectorize`, an
    elementwise program gets vector loads and stores.
    """
    program = promote_small_integers(program)
    traps: list[TrapSite] = []
    program = program.model_copy(update={"entry": number_trap_sites(program.entry, traps)})
    program = flatten_program(program, ControlFlowFlattener).program
    usage = analyze_buffer_usage(program)
    axis_order = _select_axis_order(program, usage)
    vectorizable_names = _select_vectorized_buffers(program, usage)
    factor = 1
    coarsened = program
    if vectorize and vectorizable_names:
        factor = choose_coarsening_factor(program, vectorizable_names)
        coarsened = vectorize_program(program, usage, vectorizable_names, factor).program
    legal = legalize_for_cuda(coarsened, target, axis_order)
    _check_memory_limits(legal, target)

    legal_names = {buffer.name: str(index) for index, buffer in enumerate(program.buffers)}
    inline_buffers = [buffer for buffer in program.buffers if buffer.name in inline_uniforms]
    inline_names = {legal_names[buffer.name] for buffer in inline_buffers}
    emitter = ThreadEmitter(legal, target, inline_names, axis_order)
    symbol = re.sub(r"[^A-Za-z0-9]+", "_", f"vyre {program.name or 'program'}"[:64])
    emitter.define_kernel(
        symbol, [legal_names[name] for name in _find_zeroed_buffers(program, usage)]
    )
    layout = KernelLayout(
        symbol=symbol,
        block_size=program.workgroup_invocations,
        axis_order=axis_order,
        coarsening_factor=factor,
        dynamic_shared_bytes=emitter.dynamic_shared_bytes,
        uniform_sizes=tuple(map(get_padded_bytes, inline_buffers)),
        buffers=tuple(
            (
                buffer.name,
                sum(
                    get_static_dimension(buffer, axis) is None
                    for axis in range(get_axis_count(buffer.element))
                ),
            )
            for buffer in program.buffers
            if buffer.access.from_host and buffer.name not in inline_uniforms
        ),
    )
    _check_limit("parameters", layout.parameter_byte_count, _MAX_PARAMETER_BYTES)
    return CudaKernel(
        assembly=str(emitter.builder.module),
        layout=layout,
        traps=tuple(traps),
        write_only_buffers=tuple(find_write_only_buffers(program, usage)),
        overwritten_buffers=tuple(find_overwritten_buffers(program, usage).items()),
        can_vectorize=bool(vectorizable_names) and not vectorize,
        is_worth_optimizing=sum(1 for _ in iter_statements(legal.entry))
        <= _MAX_OPTIMIZED_STATEMENTS,
    )


def _select_vectorized_buffers(program: Program, usage: dict[str, BufferUsage]) -> set[str]:
    """Return the buffers that coarsening `program`, which has `usage`, would access as vectors."""
    accesses = [access for x in usage.values() for access in x.non_atomic_accesses]
    if any(access.inner and access.index == INVOCATION_INDEX for access in accesses):
        return set()  # a warp's accesses to these rows would span four times the cache lines
    # A bool has one byte here, and four in a vector access.
    bool_names = {buffer.name for buffer in program.buffers if buffer.element is BOOL}
    return find_vectorizable_buffers(program, usage) - bool_names


def _select_axis_order(program: Program, usage: dict[str, BufferUsage]) -> tuple[int, ...]:
    """Return the axes of `program`, first the one along which most accesses of `usage` coalesce.

    A cooperative program keeps the order that defines its collectives.
    """
    axes = [axis for axis in range(3) if program.workgroup_size[axis] > 1]
    if len(axes) < 2 or is_program_cooperative(program):
        return 0, 1, 2
    accesses = [
        access
        for buffer in program.buffers
        if buffer.access.from_host and buffer.name in usage
        for access in usage[buffer.name].non_atomic_accesses
    ]

    def count_scattered_accesses(axis: int) -> int:
        lane_id = Id(kind="invocation_id", axis=axis)
        divergence = DivergenceAnalysis(program, program.entry, WARP_SIZE, {lane_id: LANE_INDEX})
        count = 0
        for access in accesses:
            *outer, last = (divergence.get_shape(x).stride for x in (access.index, *access.inner))
            count += last not in (-1, 0, 1) or any(stride != 0 for stride in outer)
        return count

    first_axis = min(axes, key=count_scattered_accesses)
    return first_axis, *[axis for axis in range(3) if axis != first_axis]


def _find_zeroed_buffers(program: Program, usage: dict[str, BufferUsage]) -> list[str]:
    """Return the workgroup buffers that `program`, by its `usage`, may read before it writes."""
    initialized_names = find_initialized_shared_buffers(program)
    return [
        buffer.name
        for buffer in program.buffers
        if buffer.access is Access.WORKGROUP
        and buffer.name in usage
        and usage[buffer.name].is_read
        and buffer.name not in initialized_names
    ]


def _check_memory_limits(legal: Program, target: CudaTarget) -> None:
    for access, limit in (
        (Access.WORKGROUP, target.max_shared_bytes),
        (Access.PRIVATE, _MAX_PRIVATE_BYTES),
    ):
        sizes = [get_padded_bytes(buffer) for buffer in legal.buffers if buffer.access is access]
        _check_limit(f"{access} buffers", sum(sizes), limit)


def _check_limit(resource: str, byte_count: int, limit: int) -> None:
    if byte_count > limit:
        cause = (
            f"the program's {resource} need {byte_count:,} bytes, and this GPU's limit is {limit:,}"
        )
        raise LimitError(cause, "use fewer or smaller ones")
