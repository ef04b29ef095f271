"""The kernel layout as a JSON manifest, for a host in another language."""

from typing import Any

from vyre.compiler.wgsl.layout import Binding, KernelLayout, ParameterSlot
from vyre_spec import Access, Buffer, Program, program_hash
from vyre_spec.types import Tensor, get_host_shape, get_stored_type

_WEBGPU_BINDING_TYPES = {
    Access.READ_ONLY: "read-only-storage",
    Access.READ_WRITE: "storage",
    Access.UNIFORM: "uniform",
}


def build_manifest(program: Program, layout: KernelLayout) -> dict[str, Any]:
    """Return the JSON object that tells a host how to bind `program`, compiled with `layout`."""
    bindings = {binding.buffer: binding for binding in layout.buffers}
    words: list[int | dict[str, int | str]] = [0] * layout.parameter_words
    for axis in range(3):
        words[ParameterSlot.FIRST_WORKGROUP + axis] = {"first_workgroup": axis}
        words[ParameterSlot.WORKGROUPS + axis] = {"workgroups": axis}
    for word_offset, (name, axis) in enumerate(layout.dims, ParameterSlot.DIMS):
        words[word_offset] = {"buffer": name, "axis": axis}
    traps = [{"message": site.message, "at": site.at and str(site.at)} for site in layout.traps]
    return {
        "vyre": 1,
        "program_hash": program_hash(program),
        "entry_point": "main",
        "workgroups_per_launched": layout.coarsening_factor,
        "buffers": [
            _describe_buffer(buffer) | _describe_binding(bindings.get(buffer.name))
            for buffer in program.buffers
            if buffer.access.from_host
        ],
        "parameters": _describe_binding(layout.parameters) | {"words": words},
        "status": layout.status
        and _describe_binding(layout.status) | {"words": layout.status_words, "traps": traps},
    }


def _describe_binding(binding: Binding | None) -> dict[str, Any]:
    return {
        "binding": binding and binding.binding,
        "type": binding and _WEBGPU_BINDING_TYPES[binding.access],
    }


def _describe_buffer(buffer: Buffer) -> dict[str, Any]:
    stored_type = get_stored_type(buffer.element)
    return {
        "name": buffer.name,
        "access": buffer.access.value,
        "element": stored_type.value,
        "lane_bytes": stored_type.stride // stored_type.lanes,
        "shape": [None] * buffer.element.rank
        if isinstance(buffer.element, Tensor)
        else [buffer.count, *get_host_shape(buffer.element, 0)[1:]],
    }
