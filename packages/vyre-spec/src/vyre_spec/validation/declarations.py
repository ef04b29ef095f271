"""Checks of a program's declarations: workgroup size, buffers, convention and signatures."""

from collections.abc import Sequence

from vyre_spec import limits
from vyre_spec.program import Buffer, Program
from vyre_spec.types import BYTES, SCALARS, Tensor
from vyre_spec.validation.diagnostics import DiagnosticCode, DiagnosticCollector, Path, extend_path


def check_declarations(program: Program, collector: DiagnosticCollector) -> None:
    if not 1 <= program.workgroup_invocations <= limits.MAX_WORKGROUP_INVOCATIONS:
        collector.add(
            DiagnosticCode.WORKGROUP_SIZE,
            (None, "workgroup_size"),
            f"a workgroup has {program.workgroup_invocations} invocations",
            f"use sizes of 1 or more whose product is at most {limits.MAX_WORKGROUP_INVOCATIONS}",
        )
    check_buffers(program.buffers, collector)
    _check_convention(program, collector, (None, "lookup_binding"))
    collector.check_unique_names(
        [function.name for function in program.functions], "functions", (None, "functions")
    )
    for index, function in enumerate(program.functions):
        path = extend_path(None, "functions", index)
        typed_paths = [
            (extend_path(path, "params", param_index, "type"), param.type)
            for param_index, param in enumerate(function.params)
        ]
        for type_path, type_ in [*typed_paths, ((path, "returns"), function.returns)]:
            if type_ is BYTES:
                collector.add(
                    DiagnosticCode.ELEMENT,
                    type_path,
                    "only buffers hold bytes",
                    "pass a byte as a u32",
                )


def check_buffers(buffers: Sequence[Buffer], collector: DiagnosticCollector) -> None:
    root: Path = None, "buffers"
    collector.check_unique_names([buffer.name for buffer in buffers], "buffers", root)
    buffers_by_binding: dict[int, Buffer] = {}
    for index, buffer in enumerate(buffers):
        path = root, index
        description = f"{buffer.access} buffer {buffer.name!r}"
        if buffer.access.has_static_count and not buffer.count:
            collector.add(
                DiagnosticCode.COUNT,
                (path, "count"),
                f"{description} needs a count",
                "set a count above 0",
            )
        if not buffer.access.has_static_count and buffer.count is not None:
            message = f"{description} gets its length at run time"
            collector.add(DiagnosticCode.COUNT, (path, "count"), message, "remove the count")
        if isinstance(buffer.element, Tensor) and buffer.element.element not in SCALARS:
            message = f"a tensor holds scalars, not {buffer.element.element}"
            collector.add(
                DiagnosticCode.ELEMENT,
                extend_path(path, "element", "element"),
                message,
                "use a scalar type",
            )
        if isinstance(buffer.element, Tensor) and buffer.access.has_static_count:
            message = f"{description} cannot be a tensor, whose shape is set at run time"
            collector.add(DiagnosticCode.ELEMENT, (path, "element"), message, "use a flat buffer")
        if buffer.access.from_host:
            binding = index if buffer.binding is None else buffer.binding
            if (other := buffers_by_binding.setdefault(binding, buffer)) is not buffer:
                message = f"{buffer.name!r} and {other.name[:60]!r} both have binding {binding}"
                collector.add(
                    DiagnosticCode.BINDING, (path, "binding"), message, "use distinct bindings"
                )
        elif buffer.binding is not None:
            message = f"{description} is not supplied by the host"
            collector.add(DiagnosticCode.BINDING, (path, "binding"), message, "remove the binding")


def _check_convention(program: Program, collector: DiagnosticCollector, path: Path) -> None:
    if program.convention == "v1":
        if program.lookup_binding is not None:
            message = "convention v1 has no lookup table"
            collector.add(
                DiagnosticCode.CONVENTION, path, message, "remove lookup_binding, or use v2"
            )
        return
    bindings = program.bindings
    tables = [bindings[buffer.name] for buffer in program.buffers if not buffer.access.writable]
    if program.lookup_binding not in tables:
        message = "convention v2 needs a read-only lookup table at lookup_binding"
        fix = "set it to the binding of a read_only or uniform buffer"
        collector.add(DiagnosticCode.CONVENTION, path, message, fix)
