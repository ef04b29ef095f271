"""Turns a pipeline, its buffer views and a grid into a bind group and dispatches."""

import math
import struct
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from vyre.array.memory import DeviceBuffer
from vyre.backends.wgpu import ffi
from vyre.backends.wgpu.commands import CommandRecorder
from vyre.compiler.wgsl.layout import KernelLayout, ParameterSlot
from vyre.lru_cache import LRUCache
from vyre.runtime.device import BindingError, BufferView
from vyre_spec import Access, LimitError
from vyre_spec.arguments import Grid

_MAX_CACHED_BIND_GROUPS = 1024
_MAX_DISPATCHES = 1 << 18
_STATUS_BYTE_OFFSET = 4 * ParameterSlot.STATUS_OFFSET


@dataclass(frozen=True, eq=False)
class Pipeline:
    handle: ffi.Handle
    bind_group_layout: ffi.Handle
    layout: KernelLayout


type Dispatch = tuple[bytes, bytes, Grid]
"""The parameter bytes before and after the status offset, and the workgroup counts."""
type WgpuLaunch = tuple[ffi.Handle, ffi.Handle, list[Dispatch], bytes, int]
"""A pipeline, a bind group, the dispatches, the parameters' padding, and the bytes bound."""


class _GridTile(NamedTuple):
    """The part of a grid that one dispatch covers."""

    first_workgroup: Grid
    x_stride: int
    """If not zero, the dispatch's z axis continues its x axis, which is this long."""
    workgroup_counts: Grid


def coarsen_grid(grid: Grid, layout: KernelLayout) -> Grid:
    """Return the workgroups to dispatch for `grid`, given the thread coarsening of `layout`."""
    return math.ceil(grid[0] / layout.coarsening_factor), grid[1], grid[2]


class LaunchBinder:
    def __init__(self, commands: CommandRecorder) -> None:
        self._commands = commands
        self._max_axis_length: int = commands.gpu.limits["max-compute-workgroups-per-dimension"]
        self._max_uniform_bytes: int = commands.gpu.limits["max-uniform-buffer-binding-size"]
        self.bind_groups = LRUCache[Hashable, ffi.Handle](_MAX_CACHED_BIND_GROUPS)

    def bind_launch(
        self,
        pipeline: Pipeline,
        views: Mapping[str, BufferView],
        grid: Grid,
        status_buffer: DeviceBuffer,
        max_binding_bytes: int,
    ) -> WgpuLaunch:
        """Precompute the bind group and dispatches for `grid` workgroups of `pipeline`.

        `views` maps buffer names to views of up to `max_binding_bytes`. The launch reports errors
        in `status_buffer`.
        """
        layout = pipeline.layout
        dims = [views[name].shape[axis] for name, axis in layout.dims]
        dispatches = []
        for first_workgroup, x_stride, counts in self._split_grid(coarsen_grid(grid, layout)):
            words = [*first_workgroup, x_stride, *grid, 0, 0, 0, *dims]
            words += [0] * (-len(words) % 4)
            block = struct.pack(f"<{len(words)}I", *words)
            prefix = block[:_STATUS_BYTE_OFFSET]
            suffix = block[_STATUS_BYTE_OFFSET + 4 :]
            dispatches.append((prefix, suffix, counts))
        bind_group = self._get_bind_group(pipeline, views, status_buffer, max_binding_bytes)
        padding = bytes(-4 * layout.parameter_words % self._commands.alignment)
        byte_count = sum([view.byte_count for view in views.values()])
        return pipeline.handle, bind_group, dispatches, padding, byte_count

    def _split_grid(self, grid: Grid) -> Iterator[_GridTile]:
        """Yield tiles that cover `grid`, each within the adapter's limit on an axis."""
        limit = self._max_axis_length
        x, y, z = grid
        layer_count = min(x // limit, limit) if x > limit and z == 1 and 0 < y <= limit else 0
        if layer_count:
            yield _GridTile((0, 0, 0), limit, (limit, y, layer_count))
        starts = range(layer_count * limit, x, limit), range(0, y, limit), range(0, z, limit)
        if math.prod(map(len, starts)) > _MAX_DISPATCHES:
            cause = (
                f"{grid} workgroups need more than {_MAX_DISPATCHES:,} dispatches, as this "
                f"adapter's max-compute-workgroups-per-dimension is {limit:,}"
            )
            raise LimitError(cause, "launch fewer workgroups")
        for i, j, k in product(*starts):
            counts = min(x - i, limit), min(y - j, limit), min(z - k, limit)
            yield _GridTile((i, j, k), 0, counts)

    def _get_bind_group(
        self,
        pipeline: Pipeline,
        views: Mapping[str, BufferView],
        status_buffer: DeviceBuffer,
        max_binding_bytes: int,
    ) -> ffi.Handle:
        """Return a cached or new bind group of `views` and `status_buffer` for `pipeline`.

        Each storage buffer is bound to its end, up to `max_binding_bytes`, so that one group serves
        any lengths. A larger view raises BindingError.
        """
        layout = pipeline.layout
        bound_views = [(binding, views[binding.buffer or ""]) for binding in layout.buffers]
        for binding, view in bound_views:
            if view.byte_count > max_binding_bytes:
                cause = (
                    f"buffer {binding.buffer!r} has {view.byte_count:,} bytes, and this adapter's "
                    f"max-storage-buffer-binding-size is {max_binding_bytes:,}"
                )
                raise BindingError(cause, "process the data in chunks")
        key = pipeline, *[(view.buffer.id, view.offset) for _, view in bound_views]
        if (bind_group := self.bind_groups.get(key)) is not None:
            return bind_group
        entries = [(layout.parameters.binding, self._commands.ring, 0, 4 * layout.parameter_words)]
        if layout.status:
            entries.append((layout.status.binding, status_buffer.handle, 0, status_buffer.size))
        for binding, view in bound_views:
            is_uniform = binding.access is Access.UNIFORM
            max_size = self._max_uniform_bytes if is_uniform else max_binding_bytes
            size = min(view.buffer.size - view.offset, max_size)
            entries.append((binding.binding, view.buffer.handle, view.offset, size))
        bind_group = ffi.create_bind_group(self._commands.gpu, pipeline.bind_group_layout, entries)
        return self.bind_groups.put(key, bind_group)
