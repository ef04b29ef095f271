"""Loop fusion: groups maps and reductions over one domain, so that they share a kernel."""

from collections import Counter
from collections.abc import Collection, Sequence

from vyre.array.layout import Layout
from vyre.fusion.graph import (
    INDICES,
    Buffer,
    Check,
    Launch,
    Map,
    Reduce,
    Step,
    View,
    get_writes,
    iter_reads,
)
from vyre.fusion.targets import LoopTarget
from vyre_spec.arguments import Shape

_MAX_VIEWS = 48
"""The layouts of all views must fit in the parameters of a launch."""


class Loop:
    """`steps` that are computed together for each index of `shape`.

    A *row* is the last axis. Reductions, and maps that have one axis fewer than `shape`, give one
    value for each row. Only the buffers in `stored` reach memory.
    """

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.steps: list[Map | Reduce] = []
        self.reduction: Reduce | None = None
        self.stored: set[Buffer] = set()
        self.written: set[Buffer] = set()
        self.read_counts: Counter[Buffer] = Counter()
        self.layouts: dict[Buffer, set[Layout | None]] = {}
        self.is_in_place = False

    def get_bound_buffers(self) -> set[Buffer]:
        """Return the buffers that the loop accesses in memory."""
        return (self.layouts.keys() - self.written - {INDICES}) | self.stored


def extend_layout(layout: Layout, shape: Shape) -> Layout:
    """Return `layout` with the shape `shape`, repeated along each row if it lacks that axis."""
    if len(layout.shape) == len(shape):
        return layout
    return layout.insert_axis(len(layout.shape), shape[-1])


def fuse_loops(
    steps: Sequence[Step], external: Collection[Buffer], target: LoopTarget
) -> list[Loop | Launch | Check]:
    """Return `steps` with maps and reductions grouped into loops for `target`.

    The `external` buffers outlive the steps. From the last step to the first, each moves into the
    first loop that depends on it, or else into the one that follows it.
    """
    fuser = _Fuser(steps, external, target)
    for step in reversed(steps):
        fuser.prepend_step(_squeeze_step(step))
    return fuser.groups[::-1]


class _Fuser:
    def __init__(
        self, steps: Sequence[Step], external: Collection[Buffer], target: LoopTarget
    ) -> None:
        self._target = target
        self._external = external
        self._read_counts = Counter(buffer for step in steps for buffer, _ in iter_reads(step))
        self._write_counts = Counter(buffer for step in steps for buffer in get_writes(step))
        self.groups: list[Loop | Launch | Check] = []
        """From the last to run to the first."""
        self._first_reader: dict[Buffer, int] = {}
        self._first_writer: dict[Buffer, int] = {}

    def prepend_step(self, step: Step) -> None:
        reads = [buffer for buffer, _ in iter_reads(step)]
        writes = get_writes(step)
        first_dependent = max(
            [self._first_writer.get(buffer, -1) for buffer in (*reads, *writes)]
            + [self._first_reader.get(buffer, -1) for buffer in writes],
            default=-1,
        )
        position = self._insert_step(step, first_dependent)
        for positions, buffers in ((self._first_reader, reads), (self._first_writer, writes)):
            for buffer in buffers:
                positions[buffer] = max(positions.get(buffer, -1), position)

    def _insert_step(self, step: Step, first_dependent: int) -> int:
        """Put `step` into group `first_dependent` or one that runs before it. Return which."""
        if isinstance(step, Launch | Check):
            self.groups.append(step)
            return len(self.groups) - 1
        for position in (first_dependent, len(self.groups) - 1):
            loop = self.groups[position] if position >= 0 else None
            if isinstance(loop, Loop) and self._can_join(loop, step):
                break
        else:
            position = len(self.groups)
            self.groups.append(loop := Loop(_get_shape(step)))
        self._join_loop(loop, step)
        return position

    def _is_stored(self, loop: Loop, step: Map | Reduce) -> bool:
        buffer = step.out.buffer
        is_read_elsewhere = loop.read_counts[buffer] < self._read_counts[buffer]
        return is_read_elsewhere or buffer in self._external or self._write_counts[buffer] > 1

    def _is_in_place(self, step: Map | Reduce) -> bool:
        """Return whether anything but `step` may have given its output a value."""
        buffer = step.out.buffer
        return self._write_counts[buffer] > 1 or buffer.is_input

    def _can_join(self, loop: Loop, step: Map | Reduce) -> bool:
        shape = self._find_joint_shape(loop, step)
        if shape is None or len(loop.steps) >= self._target.max_steps:
            return False
        out = step.out.buffer
        accesses = [*iter_reads(step), _get_write(step)]
        # An invocation sees only its own elements, so all uses of a written buffer must coincide.
        for buffer, _ in accesses:
            if buffer in loop.layouts and (buffer is out or buffer in loop.written):
                layouts = [*loop.layouts[buffer], *[x for other, x in accesses if other is buffer]]
                extended = {layout and extend_layout(layout, shape) for layout in layouts}
                if len(extended) > 1 or None in extended:
                    return False
        bound = loop.get_bound_buffers() | {buffer for buffer, _ in accesses}
        bound -= {INDICES} if self._is_stored(loop, step) else {INDICES, out}
        view_count = sum(len(loop.layouts.get(buffer, ())) for buffer in bound) + len(accesses)
        return len(bound) <= self._target.max_buffers and view_count <= _MAX_VIEWS

    def _find_joint_shape(self, loop: Loop, step: Map | Reduce) -> Shape | None:
        """Return the shape of `loop` with `step` in it, or None if their domains do not agree."""
        shape = _get_shape(step)
        is_consumed = step.out.buffer in loop.read_counts
        if isinstance(step, Map):
            if shape == loop.shape:
                return shape
            is_per_row = shape == loop.shape[:-1] and is_consumed and not self._is_in_place(step)
            can_store = loop.reduction and not loop.reduction.is_partial
            return (
                loop.shape
                if is_per_row and (can_store or not self._is_stored(loop, step))
                else None
            )
        if other := loop.reduction:
            is_alike = (step.depth, step.is_serial) == (other.depth, other.is_serial)
            return shape if is_alike and shape == loop.shape else None
        if shape == loop.shape:
            return shape
        is_epilogue = shape[:-1] == loop.shape and is_consumed and not loop.is_in_place
        has_one_shape = all(_get_shape(other) == loop.shape for other in loop.steps)
        return shape if is_epilogue and has_one_shape else None

    def _join_loop(self, loop: Loop, step: Map | Reduce) -> None:
        if self._is_stored(loop, step):
            loop.stored.add(step.out.buffer)
        if isinstance(step, Reduce):
            loop.reduction = step
            loop.shape = _get_shape(step)
        loop.steps.insert(0, step)
        loop.written.add(step.out.buffer)
        loop.is_in_place |= self._is_in_place(step)
        loop.read_counts.update(buffer for buffer, _ in iter_reads(step))
        for buffer, layout in (*iter_reads(step), _get_write(step)):
            loop.layouts.setdefault(buffer, set()).add(layout)


def _get_shape(step: Map | Reduce) -> Shape:
    return (step.operand if isinstance(step, Reduce) else step.out).layout.shape


def _get_write(step: Map | Reduce) -> tuple[Buffer, Layout | None]:
    """Return the output of `step`, in the form in which `iter_reads` gives its inputs."""
    is_partial = isinstance(step, Reduce) and step.is_partial
    return step.out.buffer, None if is_partial else step.out.layout


def _squeeze_step(step: Step) -> Step:
    """Return `step` without axes of length 1, so that `keepdims` does not affect fusion."""

    def squeeze_view(view: View) -> View:
        return View(view.buffer, view.layout.squeeze())

    if isinstance(step, Reduce):
        return step._replace(out=squeeze_view(step.out), operand=squeeze_view(step.operand))
    if isinstance(step, Map) and 1 in step.out.layout.shape:
        operands = [squeeze_view(x) if isinstance(x, View) else x for x in step.operands]
        return step._replace(out=squeeze_view(step.out), operands=tuple(operands))
    return step
