"""Rewrites a flattened program into legal IR, which the printer turns into WGSL node by node.

Legal IR relies on no behavior that WGSL leaves undefined. Its values are bool, u32 and the two
vectors. Each operator is one that WGSL has, on operands for which it is defined. Each index is in
bounds, and the workgroup has one axis. A buffer holds u32s, vectors, or i32s for signed atomics.
Everything else is a call of an `Intrinsic`.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from vyre.compiler.passes.buffer_usage import (
    analyze_buffer_usage,
    find_overwritten_buffers,
    find_write_only_buffers,
)
from vyre.compiler.passes.dead_code import eliminate_dead_code
from vyre.compiler.passes.optimize import FlattenedProgram
from vyre.compiler.passes.vectorize import (
    choose_coarsening_factor,
    find_vectorizable_buffers,
    vectorize_program,
)
from vyre.compiler.wgsl.code_size import count_operations, measure_dependency_depth
from vyre.compiler.wgsl.entry_point import EntryPointLowering
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.layout import KernelLayout
from vyre.compiler.wgsl.memory import get_padded_bytes
from vyre.compiler.wgsl.reconvergence import restructure_continues
from vyre.compiler.wgsl.resources import KernelResources
from vyre.compiler.wgsl.rules import get_rule_table
from vyre.compiler.wgsl.target import WgslTarget
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import Access, Buffer, Program
from vyre_spec.walk import iter_statements


@dataclass(frozen=True)
class LegalProgram:
    program: Program
    layout: KernelLayout
    detects_loop_cap: bool
    """The shader must check whether the driver ended any loop early."""
    prevents_unrolling: bool
    """The bounds of the entry's loops must be opaque to the driver."""


def legalize_program(
    flattened: FlattenedProgram,
    target: WgslTarget,
    inline_uniforms: Container[str],
    *,
    vectorize: bool,
) -> LegalProgram:
    """Return `flattened` as legal IR for `target`.

    The uniform buffers named in `inline_uniforms` become part of the parameter block. With
    `vectorize`, an elementwise program gets vector loads and stores.
    """
    flattened = restructure_continues(flattened)
    usage = analyze_buffer_usage(flattened.program)
    overwritten_buffers = find_overwritten_buffers(flattened.program, usage)
    write_only_buffers = find_write_only_buffers(flattened.program, usage)
    vectorizable_buffers = find_vectorizable_buffers(flattened.program, usage)
    factor = 1
    if vectorize and vectorizable_buffers:
        factor = choose_coarsening_factor(flattened.program, vectorizable_buffers)
        flattened = vectorize_program(flattened.program, usage, vectorizable_buffers, factor)
        usage = analyze_buffer_usage(flattened.program)

    invocation_count = flattened.program.workgroup_invocations
    workgroup_size = invocation_count, 1, 1
    header = flattened.program.model_copy(update={"workgroup_size": workgroup_size})
    builder = TypeLegalizer(header, target, get_rule_table(target))
    resources = KernelResources(builder, flattened.program, usage, inline_uniforms)
    entry_point = EntryPointLowering(flattened, builder, resources)
    entry_point.rewrite_program()

    entry = eliminate_dead_code(
        builder.scope.statements, impure_calls=[Intrinsic.WORKGROUP_UNIFORM_LOAD]
    )
    functions = tuple(builder.functions.values())
    detects_loop_cap = target.loop_cap and any(
        statement.kind == "loop"
        for body in (entry, *(function.body for function in functions))
        for statement in iter_statements(body)
    )
    has_status = bool(entry_point.trap_sites) or detects_loop_cap or target.drops_dispatches
    if has_status:
        resources.declare_status()
    buffers = tuple(builder.buffers)
    layout = KernelLayout(
        workgroup_size=invocation_count,
        buffers=tuple(resources.bindings),
        parameters=resources.parameter_binding,
        status=resources.status_binding if has_status else None,
        dims=tuple(resources.dimension_offsets),
        inline_uniforms=tuple(resources.inline_uniform_offsets.items()),
        parameter_words=resources.parameter_words,
        traps=tuple(entry_point.trap_sites),
        workgroup_bytes=sum(_get_buffer_sizes(buffers, Access.WORKGROUP)),
        private_bytes=sum(_get_buffer_sizes(buffers, Access.PRIVATE)),
        operation_count=count_operations(entry, functions),
        dependency_depth=measure_dependency_depth(entry),
        uniform_bytes=max(_get_buffer_sizes(buffers, Access.UNIFORM), default=0),
        coarsening_factor=factor,
        can_vectorize=bool(vectorizable_buffers) and not vectorize,
        overwrites=tuple(overwritten_buffers.items()),
        write_only=tuple(write_only_buffers),
        counts_workgroups=target.drops_dispatches,
    )
    program = Program(
        workgroup_size=workgroup_size, buffers=buffers, functions=functions, entry=entry
    )
    builder.release_references()
    # The driver that caps loops compiles a shader with barriers in time quadratic in its number of
    # memory accesses, which unrolling multiplies.
    prevents_unrolling = detects_loop_cap and any(
        statement.kind == "barrier" for statement in iter_statements(entry)
    )
    return LegalProgram(program, layout, detects_loop_cap, prevents_unrolling)


def _get_buffer_sizes(buffers: Sequence[Buffer], access: Access) -> list[int]:
    """Return the padded size in bytes of each of `buffers` that has `access`."""
    return [get_padded_bytes(buffer) for buffer in buffers if buffer.access is access]
