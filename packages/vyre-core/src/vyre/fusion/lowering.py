"""Lowers a fused loop to launches: separates its body from its layouts, and schedules it."""

import math
import struct
from collections.abc import Iterator, Sequence

from vyre.array.layout import Layout, coalesce_axes, create_dense_layout
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.fusion.emitter import build_loop_program, get_uniform_names
from vyre.fusion.graph import INDICES, Buffer, Launch, Map, Reduce, Scalar, View
from vyre.fusion.kernel_spec import Apply, Body, Fold, Instruction, Load, Store, Uniform
from vyre.fusion.loops import Loop, extend_layout
from vyre.fusion.scalars import pack_scalars
from vyre.fusion.scheduling import schedule_map, schedule_reduction
from vyre.fusion.targets import LoopTarget
from vyre.runtime.context import DeviceContext
from vyre.runtime.scalars import ROW_BYTES
from vyre_spec.plans import CHUNK_ALIGNMENT


def lower_loop(loop: Loop, context: DeviceContext, target: LoopTarget) -> Iterator[Launch]:
    """Yield the launches of `loop` on the device of `context`, which is a `target`."""
    builder = _BodyBuilder(loop)
    body = builder.build_body()
    scalars = builder.scalars
    for windows, layouts in builder.iter_chunks(context):
        if loop.reduction:
            schedule, words, grid = schedule_reduction(body, layouts, loop.reduction, target)
        else:
            schedule, words, grid = schedule_map(body, layouts, target)
        program = build_loop_program(body, schedule)
        kernel = context.kernels.get_kernel(
            program, None, (1, 1, 1), get_uniform_names(body), asynchronous=True
        )
        packed = struct.pack(f"<{len(words)}I", *[word % (1 << 32) for word in words])
        packed += bytes(-len(packed) % ROW_BYTES)
        if all(isinstance(scalar.value, bytes) for scalar in scalars):
            yield Launch(kernel, windows, grid, packed + pack_scalars(scalars, ()))
        else:
            yield Launch(kernel, windows, grid, packed, tuple(scalars))


class _BodyBuilder:
    """Numbers the values of `loop`, and forwards each to the steps that read it."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._buffers: dict[Buffer, int] = {}
        self._accesses: dict[View, int] = {}
        self._instructions: list[Instruction] = []
        self._values: dict[tuple[View, bool], int] = {}
        self._stores: dict[int, Store] = {}
        self.scalars: list[Scalar] = []

    def build_body(self) -> Body:
        for step in self._loop.steps:
            self._add_step(step)
        shape = self._loop.shape
        if all(view.layout.shape != shape for view in self._accesses):
            # A partial reduction of constants. The schedule takes the row length from an access.
            self._add_access(View(INDICES, create_dense_layout(shape)))
        return Body(
            tuple([buffer.dtype for buffer in self._buffers]),
            tuple([scalar.dtype for scalar in self.scalars]),
            tuple([self._buffers.get(view.buffer) for view in self._accesses]),
            tuple(self._instructions),
            tuple(self._stores.values()),
        )

    def iter_chunks(
        self, context: DeviceContext
    ) -> Iterator[tuple[tuple[View, ...], list[Layout]]]:
        """Yield the part of each buffer that a launch binds, and the layouts of its accesses.

        There is one launch, unless a buffer exceeds the binding limit of `context`.
        """
        layouts = [view.layout for view in self._accesses]
        limit = context.device.limits.max_binding_bytes
        max_lengths = {
            x: limit // context.get_storage_dtype(x.dtype).itemsize for x in self._buffers
        }
        oversized = [buffer for buffer in self._buffers if buffer.length > max_lengths[buffer]]
        pending = [coalesce_axes(layouts) if oversized and not self._loop.reduction else layouts]
        while pending:
            layouts = pending.pop()
            windows = {buffer: self._find_window(buffer, layouts) for buffer in oversized}
            row_shape = layouts[0].shape[: -1 if self._loop.reduction else None]
            fits = all(len(windows[buffer]) <= max_lengths[buffer] for buffer in oversized)
            if fits or math.prod(row_shape) == 1:
                yield self._bind_windows(windows, layouts)
                continue
            axis = next(axis for axis, length in enumerate(row_shape) if length > 1)
            indices = range(row_shape[axis])
            middle = ceil_div(len(indices), 2)
            for half in (indices[middle:], indices[:middle]):
                pending.append([layout.slice_axis(axis, half) for layout in layouts])

    def _find_window(self, buffer: Buffer, layouts: Sequence[Layout]) -> range:
        """Return the aligned indices of `buffer` that its accesses with `layouts` span."""
        if None in self._loop.layouts[buffer]:
            return range(buffer.length)
        pairs = zip(self._accesses, layouts, strict=True)
        extents = [layout.get_extent() for view, layout in pairs if view.buffer is buffer]
        start = min(start for start, _ in extents)
        return range(start - start % CHUNK_ALIGNMENT, max(stop for _, stop in extents))

    def _bind_windows(
        self, windows: dict[Buffer, range], layouts: Sequence[Layout]
    ) -> tuple[tuple[View, ...], list[Layout]]:
        views = []
        for buffer in self._buffers:
            window = windows.get(buffer, range(buffer.length))
            views.append(View(buffer, create_dense_layout((buffer.length,)).slice_axis(0, window)))
        return tuple(views), [
            layout._replace(offset=layout.offset - windows[view.buffer].start)
            if view.buffer in windows
            else layout
            for view, layout in zip(self._accesses, layouts, strict=True)
        ]

    def _add_step(self, step: Map | Reduce) -> None:
        loop = self._loop
        node: Apply | Fold
        if isinstance(step, Reduce):
            is_per_row = True
            node = Fold(
                step.operator, self._read_operand(step.operand, False), step.out.buffer.dtype
            )
        else:
            is_per_row = bool(loop.reduction) and step.out.layout.shape != loop.shape
            operands = tuple([self._read_operand(x, is_per_row) for x in step.operands])
            node = Apply(
                step.operation, operands, self._add_buffer(step.table) if step.table else None
            )
        value = self._add_instruction(node, is_per_row)
        out = self._extend_view(step.out)
        self._values[out, False] = self._values[out, True] = value
        if step.out.buffer in loop.stored:
            access = self._add_access(out)
            self._stores[access] = Store(access, value, is_per_row)

    def _read_operand(self, operand: View | Scalar, is_per_row: bool) -> int:
        if isinstance(operand, Scalar):
            self.scalars.append(operand)
            return self._add_instruction(Uniform(len(self.scalars) - 1), True)
        key = self._extend_view(operand), is_per_row
        if key not in self._values:
            self._values[key] = self._add_instruction(Load(self._add_access(key[0])), is_per_row)
        return self._values[key]

    def _extend_view(self, view: View) -> View:
        return View(view.buffer, extend_layout(view.layout, self._loop.shape))

    def _add_instruction(self, node: Load | Uniform | Apply | Fold, is_per_row: bool) -> int:
        self._instructions.append(Instruction(node, is_per_row))
        return len(self._instructions) - 1

    def _add_access(self, view: View) -> int:
        if view.buffer is not INDICES:
            self._add_buffer(view.buffer)
        return self._accesses.setdefault(view, len(self._accesses))

    def _add_buffer(self, buffer: Buffer) -> int:
        return self._buffers.setdefault(buffer, len(self._buffers))
