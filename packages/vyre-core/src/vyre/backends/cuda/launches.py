"""Loaded kernels, and their launches in the form that the driver takes."""

import ctypes
import struct
from array import array
from collections.abc import Iterator, Mapping, Sequence
from ctypes import c_void_p
from dataclasses import dataclass
from itertools import product

from vyre.compiler.llvm.cuda_abi import KernelLayout
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.runtime.device import BufferView
from vyre_spec.arguments import Grid

_MAX_GRID = (1 << 31) - 1, 65535, 65535


@dataclass(frozen=True, eq=False)
class CudaKernel:
    """Its module is unloaded after the last reference to it."""

    function: int
    layout: KernelLayout


class CudaLaunch:
    """A launch of `grid` workgroups of `kernel` on `views`, with the parameters of `cuda_abi`.

    Its status words are from `status_address` on, and a trap sets the word at `flag_address`. The
    driver copies the parameters when it enqueues a launch, so they are updated in place.
    """

    __slots__ = (
        "_first_workgroup",
        "addresses",
        "arguments",
        "block_counts",
        "has_borrowed_buffer",
        "is_one_grid",
        "kernel",
        "parameter_pointers",
        "scalars",
        "status",
        "status_address",
    )

    def __init__(
        self,
        kernel: CudaKernel,
        views: Mapping[str, BufferView],
        grid: Grid,
        status_address: int,
        flag_address: int,
    ) -> None:
        layout = kernel.layout
        self.kernel = kernel
        self.status_address = status_address
        self.has_borrowed_buffer = any(view.buffer.is_borrowed for view in views.values())
        addresses = [
            views[name].buffer.handle.address + views[name].offset for name, _ in layout.buffers
        ]
        lengths = [n for name, count in layout.buffers for n in (views[name].shape or (1,))[:count]]
        parameters = ctypes.create_string_buffer(layout.parameter_byte_count)
        formats = f"{layout.scalar_byte_count}x", f"{2 + len(addresses)}Q", f"{6 + len(lengths)}I"
        values = status_address, flag_address, *addresses, *grid, 0, 0, 0, *lengths
        struct.pack_into("=" + "".join(formats), parameters, 0, *values)

        view = memoryview(parameters).cast("B")
        self.scalars = view[: layout.scalar_byte_count]
        self.status = view[len(self.scalars) :][:8].cast("Q")
        self.addresses = view[len(self.scalars) + 16 :][: 8 * len(addresses)].cast("Q")
        self._first_workgroup = view[-4 * (3 + len(lengths)) :][:12].cast("I")

        workgroup_counts = ceil_div(grid[0], layout.coarsening_factor), *grid[1:]
        self.block_counts = [workgroup_counts[axis] for axis in layout.axis_order]
        self.is_one_grid = all(
            0 < n <= limit for n, limit in zip(self.block_counts, _MAX_GRID, strict=True)
        )
        start = ctypes.addressof(parameters)
        pointers = array("Q", [start + offset for offset in layout.parameter_offsets])
        self.parameter_pointers = (c_void_p * len(pointers)).from_buffer(pointers)
        self.arguments = self._create_arguments(self.block_counts)
        """Those of `cuLaunchKernel` on the legacy default stream, which need no conversion."""

    def set_addresses(self, addresses: Sequence[int]) -> None:
        """Replace the addresses of the first buffers by `addresses`."""
        self.addresses[: len(addresses)] = array("Q", addresses)

    def iter_grid_arguments(self) -> Iterator[tuple[object, ...]]:
        """Set the parameters of each part that fits CUDA's grid, and yield its `arguments`."""
        ranges = [range(0, n, limit) for n, limit in zip(self.block_counts, _MAX_GRID, strict=True)]
        for starts in product(*ranges):
            for axis, start in zip(self.kernel.layout.axis_order, starts, strict=True):
                self._first_workgroup[axis] = start
            yield self._create_arguments(
                [min(self.block_counts[k] - starts[k], _MAX_GRID[k]) for k in range(3)]
            )

    def _create_arguments(self, block_counts: Sequence[int]) -> tuple[object, ...]:
        layout = self.kernel.layout
        dimensions = *block_counts, layout.block_size, 1, 1, layout.dynamic_shared_bytes
        return c_void_p(self.kernel.function), *dimensions, None, self.parameter_pointers, None
