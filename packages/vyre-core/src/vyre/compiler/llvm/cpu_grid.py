"""Emits the kernel function of `cpu_abi`: the loops that run gangs over a range of tasks."""

from collections.abc import Container, Iterator

from vyre.compiler.llvm.assembly import (
    I32,
    I64,
    PTR,
    FunctionBuilder,
    Module,
    Register,
    make_constant,
)
from vyre.compiler.llvm.buffers import get_static_bytes
from vyre.compiler.llvm.cpu_abi import CACHE_LINE_BYTES, KERNEL_NAME, ArgumentWord, ThreadWord
from vyre.compiler.llvm.cpu_gang import CANCELLED, FINISHED, GangEmitter
from vyre.compiler.llvm.divergence import LANE_INDEX, DivergenceAnalysis, Shape
from vyre.compiler.llvm.legalize import InteriorProgram, LegalProgram
from vyre.compiler.llvm.target import LlvmTarget
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.compiler.passes.buffer_usage import get_static_dimension
from vyre_spec import Access
from vyre_spec.expressions import Id
from vyre_spec.types import get_axis_count

_WORKGROUP_COUNTS = [Id(kind="num_workgroups", axis=axis) for axis in range(3)]
_WORKGROUP_IDS = [Id(kind="workgroup_id", axis=axis) for axis in range(3)]
INVOCATION_IDS = [Id(kind="invocation_id", axis=axis) for axis in range(3)]
POSITION = Id(kind="local_id", axis=0)
_START = make_constant(I32, 0)


class GridEmitter:
    """Emits the module of `legal`, whose gangs lie along `axis`.

    The kernel runs `interior` wherever its guard allows. With `has_scalar_edges`, it runs the other
    invocations one at a time, which takes much less code.
    """

    def __init__(
        self,
        legal: LegalProgram,
        target: LlvmTarget,
        axis: int,
        divergence: DivergenceAnalysis,
        inline_uniforms: Container[str],
        interior: InteriorProgram | None,
        *,
        has_scalar_edges: bool,
    ) -> None:
        self.module = Module()
        self._program = legal.program
        self._is_cooperative = legal.is_cooperative
        self._inline_uniforms = inline_uniforms
        self._lane_count = divergence.lane_count
        self._axis_size = self._program.workgroup_size[axis]
        self._has_tail = self._axis_size % self._lane_count != 0 and not has_scalar_edges
        second_axis, third_axis = (other for other in range(3) if other != axis)
        self.axis_order = axis, second_axis, third_axis
        self.gang_count = ceil_div(self._axis_size, self._lane_count) if legal.is_cooperative else 1
        task_ids = _WORKGROUP_IDS if legal.is_cooperative else INVOCATION_IDS
        self._ids = [*_WORKGROUP_COUNTS, *[task_ids[k] for k in self.axis_order], POSITION]
        self._has_interior = interior is not None
        self._has_scalar_edges = has_scalar_edges
        if interior:
            self._define_interior(interior, target)
        if has_scalar_edges:
            divergence = DivergenceAnalysis(self._program, self._program.entry, 1, {})
        self.gang = GangEmitter(
            self.module, self._program, target, divergence, self._ids, has_tail=self._has_tail
        )
        self.gang.define_function("gang")
        self._frame_bytes = _align_to_cache_line(self.gang.frame_bytes)
        self._workgroup_bytes = 0

        b = self._builder = FunctionBuilder(self.module)
        self._arguments, self._scalars, self._status, self._thread = map(b.add_parameter, [PTR] * 4)
        self._scratch = b.load(PTR, b.offset(self._thread, ThreadWord.SCRATCH, 8))
        self._buffer_arguments = list(self._load_buffer_arguments())
        self._workgroup_counts = [
            self._load_word(ArgumentWord.WORKGROUP_GRID + k) for k in range(3)
        ]
        self._fuel = b.allocate(I64)
        self._exit_label = b.create_label()

    @property
    def scratch_bytes(self) -> int:
        return self._workgroup_bytes + self.gang_count * self._frame_bytes

    def _define_interior(self, interior: InteriorProgram, target: LlvmTarget) -> None:
        row_shapes: dict[Id | str, Shape] = {INVOCATION_IDS[self.axis_order[0]]: LANE_INDEX}
        for name, program, lane_count, result in (
            ("interior_gang", interior.program, self._lane_count, None),
            ("guard", interior.guard, 1, interior.run_length),
        ):
            divergence = DivergenceAnalysis(program, program.entry, lane_count, row_shapes)
            emitter = GangEmitter(
                self.module, program, target, divergence, self._ids, has_tail=False
            )
            emitter.define_function(name, result)

    def define_kernel(self) -> None:
        """Emit the loop over the tasks, a row of the task grid at a time."""
        b = self._builder
        first_task = b.add_parameter(I64)
        end_task = b.add_parameter(I64)
        thread_fuel = b.offset(self._thread, ThreadWord.FUEL, 8)
        b.store(b.load(I64, thread_fuel), self._fuel)
        row_length = self._load_word(ArgumentWord.TASK_GRID)
        row_count = self._load_word(ArgumentWord.TASK_GRID + 1)
        next_task = b.spill(first_task)
        with b.loop():
            task = b.load(I64, next_task)
            b.jump_unless(b.compare("icmp ult", task, end_task), self._exit_label)
            row = b.apply("udiv", task, row_length)
            start = b.apply("urem", task, row_length)
            task_count = b.minimum(
                b.apply("sub", row_length, start), b.apply("sub", end_task, task)
            )
            b.store(b.apply("add", task, task_count), next_task)
            row_ids = [b.apply(opcode, row, row_count) for opcode in ("urem", "udiv")]
            stop = b.apply("add", start, task_count)
            if self._is_cooperative:
                with b.for_range(start, stop) as column:
                    self._emit_workgroup([column, *row_ids])
            else:
                self._emit_row(start, stop, row_ids)
        b.start_block(self._exit_label)
        b.store(b.load(I64, self._fuel), thread_fuel)
        b.define(KERNEL_NAME, None, linkage="external")

    def _emit_row(self, start: Register, stop: Register, row_ids: list[Register]) -> None:
        """Run the gangs from `start` to before `stop` of the row at `row_ids`."""
        b = self._builder
        id_count = b.apply("mul", self._workgroup_counts[self.axis_order[0]], self._axis_size)

        def get_ids(column: Register) -> list[Register]:
            return [b.apply("mul", column, self._lane_count), *row_ids, make_constant(I64, 0)]

        next_column = b.spill(start)
        with b.loop() as end:
            column = b.load(I64, next_column)
            b.jump_unless(b.compare("icmp ult", column, stop), end)
            ids = get_ids(column)
            remaining = b.apply("sub", id_count, ids[0])
            following = b.create_label()
            if self._has_interior:
                run_length = b.convert("zext", self._call_function("guard", ids), "i64")
                gang_count = b.apply("udiv", b.minimum(run_length, remaining), self._lane_count)
                with b.if_(b.compare("icmp ne", gang_count, 0)):
                    interior_stop = b.minimum(b.apply("add", column, gang_count), stop)
                    with b.for_range(column, interior_stop) as interior_column:
                        self._call_function("interior_gang", get_ids(interior_column))
                    b.store(interior_stop, next_column)
                    b.jump(following)
            if self._has_scalar_edges:
                id_stop = b.apply("add", ids[0], b.minimum(remaining, self._lane_count))
                with b.for_range(ids[0], id_stop) as invocation_id:
                    self._call_function("gang", [invocation_id, *ids[1:]])
            else:
                self._call_gang(ids, remaining)
            b.store(b.apply("add", column, 1), next_column)
            b.start_block(following)

    def _emit_workgroup(self, workgroup_ids: list[Register]) -> None:
        """Emit the loop that runs the workgroup at `workgroup_ids`.

        It runs each gang up to the next barrier, and repeats until they have finished.
        """
        b = self._builder
        b.fill_zero(self._scratch, self._workgroup_bytes)
        frames = b.offset(self._scratch, self._workgroup_bytes)
        next_point = b.spill(_START)
        with b.loop() as end:
            resume_point = b.load(I32, next_point)
            with b.for_range(make_constant(I64, 0), self.gang_count) as gang:
                position = b.apply("mul", gang, self._lane_count)
                remaining = b.apply("sub", make_constant(I64, self._axis_size), position)
                frame = b.offset(frames, gang, self._frame_bytes)
                ids = [*workgroup_ids, position]
                b.store(self._call_gang(ids, remaining, resume_point, frame), next_point)
            b.jump_if(b.compare("icmp eq", b.load(I32, next_point), FINISHED), end)

    def _call_gang(
        self,
        ids: list[Register],
        remaining: Register,
        resume_point: Register = _START,
        frame: Register | None = None,
    ) -> Register:
        """Call the gang at `ids`, of whose lanes `remaining` at most are invocations.

        It starts at `resume_point` with its saved state in `frame`. Return its next resume point.
        """
        b = self._builder
        tail = [b.minimum(remaining, self._lane_count)] if self._has_tail else []
        result = self._call_function("gang", [*ids, *tail], resume_point, frame)
        b.jump_if(b.compare("icmp eq", result, CANCELLED), self._exit_label, is_likely=False)
        return result

    def _call_function(
        self,
        name: str,
        ids: list[Register],
        resume_point: Register = _START,
        frame: Register | None = None,
    ) -> Register:
        """Call the function `name`, which a `GangEmitter` has defined, for the gang at `ids`.

        It starts at `resume_point` with its saved state in `frame`, by default the scratch memory.
        """
        b = self._builder
        return b.call(
            I32,
            f"@{name}",
            *(resume_point, frame or self._scratch, self._status, self._thread, self._fuel),
            *[b.convert("trunc", word, "i32") for word in (*self._workgroup_counts, *ids)],
            *self._buffer_arguments,
        )

    def _load_buffer_arguments(self) -> Iterator[Register]:
        """Yield the pointer and the run-time dimensions of each buffer that is not private."""
        b = self._builder
        word_index = int(ArgumentWord.BUFFERS)
        scalar_offset = 0
        for buffer in self._program.buffers:
            if buffer.name in self._inline_uniforms:
                yield b.offset(self._scalars, scalar_offset)
                scalar_offset += ceil_div(get_static_bytes(buffer), 16) * 16
            elif buffer.access is Access.WORKGROUP:
                yield b.offset(self._scratch, self._workgroup_bytes)
                self._workgroup_bytes += _align_to_cache_line(get_static_bytes(buffer))
            elif buffer.access.from_host:
                yield b.load(PTR, b.offset(self._arguments, word_index, 8))
                axis_count = get_axis_count(buffer.element)
                for axis in range(axis_count):
                    if get_static_dimension(buffer, axis) is None:
                        yield b.convert("trunc", self._load_word(word_index + 1 + axis), "i32")
                word_index += 1 + axis_count

    def _load_word(self, index: int) -> Register:
        return self._builder.load(I64, self._builder.offset(self._arguments, index, 8))


def _align_to_cache_line(byte_count: int) -> int:
    return ceil_div(byte_count, CACHE_LINE_BYTES) * CACHE_LINE_BYTES
