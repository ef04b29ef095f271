"""The generic plan executor, for a backend that only runs programs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from vyre_spec.arguments import Argument, Grid
from vyre_spec.backend import Backend
from vyre_spec.errors import BackendError
from vyre_spec.program import Program
from vyre_spec.types import Type

WEBGPU_BINDING_LIMIT = 128 << 20


@dataclass(frozen=True)
class HostPlanExecutor:
    """Keeps buffers on the host, in the NumPy arrays that `to_array` creates."""

    backend: Backend
    to_array: Callable[[Argument], Any]
    binding_limit: int = WEBGPU_BINDING_LIMIT

    def create_buffer(self, name: str, contents: Argument, *, writable: bool) -> Any:
        array = self.to_array(contents)
        return array.copy() if writable and contents.data is not None else array

    def create_constant_buffer(self, name: str, element: Type, data: bytes) -> Any:
        return self.create_buffer(
            name, Argument(element, (len(data) // element.stride,), data), writable=True
        )

    def slice_buffer(self, buffer: Any, start: int, stop: int) -> Any:
        return buffer[start:stop]

    def truncate(self, buffer: Any, length: int) -> Any:
        return buffer[:length].copy()

    def read_u32(self, buffer: Any, index: int) -> int:
        return int(buffer[index])

    def dispatch(self, program: Program, buffers: Mapping[str, Any], workgroups: Grid) -> None:
        results = self.backend.run(program, buffers, sizes={}, workgroups=workgroups)
        for name, contents in results.items():
            if (shape := getattr(contents, "shape", buffers[name].shape)) != buffers[name].shape:
                cause = (
                    f"backend {self.backend.name!r} returned buffer {name!r} of {program.name!r} "
                    f"with shape {shape}, expected {buffers[name].shape}"
                )
                raise BackendError(cause, "make it keep the shape of each buffer")
            buffers[name][...] = contents
