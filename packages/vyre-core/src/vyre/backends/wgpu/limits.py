"""Checks a shader against the limits of an adapter, before the driver sees it."""

from collections.abc import Mapping

from vyre.backends.wgpu.adapters import WEBGPU_LIMITS, uses_default_webgpu_limits
from vyre.backends.wgpu.code import ShaderCode
from vyre.backends.wgpu.commands import MAX_PARAMETER_BYTES
from vyre.compiler.wgsl.layout import Binding, KernelLayout
from vyre_spec import Access, LimitError


def get_bindings(layout: KernelLayout) -> list[Binding]:
    """Return the bindings of `layout`: its buffers, its parameters and any status buffer."""
    return [*layout.buffers, layout.parameters, *filter(None, [layout.status])]


def check_limits(code: ShaderCode, limits: Mapping[str, int]) -> None:
    """Raise LimitError if `code` exceeds `limits` or those of its target."""
    layout = code.layout
    target = code.target
    bindings = get_bindings(layout)
    accesses = [binding.access for binding in bindings]
    fix = "use less, or pick another adapter with VYRE_ADAPTER"
    # WebGPU has no limit on private memory to query, but WGSL guarantees only 8 KiB.
    max_private_bytes = 32 << 10
    if uses_default_webgpu_limits():
        limits = WEBGPU_LIMITS
        max_private_bytes = 8 << 10
        fix = "use less, or unset VYRE_LIMITS"
        # Count the bindings as a browser would, without the workarounds for driver bugs.
        accesses = [code.declared_accesses[binding.buffer or ""] for binding in layout.buffers]
        accesses += [Access.UNIFORM, *[Access.READ_WRITE] * bool(layout.traps)]
    # On Mesa 22, the driver with the loop cap, compile time is quadratic: many seconds by 4 KiB.
    if layout.private_bytes and target.loop_cap:
        max_private_bytes = 4 << 10
    uniform_count = accesses.count(Access.UNIFORM)
    usage = {
        "max-compute-invocations-per-workgroup": layout.workgroup_size,
        "max-compute-workgroup-size-x": layout.workgroup_size,
        "max-compute-workgroup-storage-size": layout.workgroup_bytes,
        "max-storage-buffers-per-shader-stage": len(accesses) - uniform_count,
        "max-uniform-buffers-per-shader-stage": uniform_count,
        "max-bindings-per-bind-group": max(binding.binding for binding in bindings) + 1,
        "max-uniform-buffer-binding-size": layout.uniform_bytes,
    }
    for name, required, maximum in (
        *((name, required, limits[name]) for name, required in usage.items()),
        ("limit on bytes of private memory", layout.private_bytes, max_private_bytes),
        ("limit on bytes of lengths and scalars", 4 * layout.parameter_words, MAX_PARAMETER_BYTES),
        (
            "limit on operations, with emulation inlined,",
            layout.operation_count,
            target.max_operations,
        ),
        ("limit on a chain of operations", layout.dependency_depth, target.max_dependency_depth),
    ):
        if maximum is not None and required > maximum:
            cause = f"the program needs {required:,}, and this adapter's {name} is {maximum:,}"
            raise LimitError(cause, fix)
