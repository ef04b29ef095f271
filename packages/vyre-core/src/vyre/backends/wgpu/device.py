"""The `Device` for one wgpu adapter."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from vyre.array.memory import DeviceBuffer
from vyre.backends.wgpu import ffi
from vyre.backends.wgpu.adapters import TIMESTAMP_FEATURES, Adapter, open_adapter
from vyre.backends.wgpu.binding import LaunchBinder, Pipeline, WgpuLaunch, coarsen_grid
from vyre.backends.wgpu.code import SHADER_CODEC, ShaderCode
from vyre.backends.wgpu.commands import (
    MAX_BATCH_COMMANDS,
    MIN_FLUSH_BYTES,
    RING_BYTES,
    CommandRecorder,
    pad_to_word,
)
from vyre.backends.wgpu.limits import check_limits, get_bindings
from vyre.backends.wgpu.probes import TargetProber
from vyre.backends.wgpu.timer import TimestampTimer
from vyre.backends.wgpu.transfers import TransferEngine
from vyre.compiler.lowering.traps import LOOP_CAP_WORD
from vyre.compiler.wgsl.target import WgslTarget
from vyre.runtime.device import (
    BufferRange,
    BufferView,
    Bytes,
    CompileOptions,
    Device,
    DeviceLimits,
    KernelBinary,
)
from vyre.runtime.launch_timer import LaunchTimer
from vyre.runtime.workers import Task
from vyre_spec import BackendError, LimitError, Program, VyreError
from vyre_spec.arguments import Grid

_MAX_ZERO_KERNEL_BYTES = 4 << 20
_MAX_ZERO_KERNEL_LAUNCHES = 2


class WgpuDevice(Device):
    def __init__(self, adapter: Adapter) -> None:
        self.name = adapter.device_name
        self.adapter = adapter
        self.gpu = open_adapter(adapter)
        self.commands = CommandRecorder(self.gpu, is_cpu=adapter.kind == "CPU")
        self.limits = DeviceLimits(
            max_buffer_bytes=self.gpu.limits["max-buffer-size"] // 16 * 16,
            max_binding_bytes=self.gpu.limits["max-storage-buffer-binding-size"] // 16 * 16,
            offset_alignment=self.commands.alignment,
        )
        self._transfers = TransferEngine(self.commands)
        self._binder = LaunchBinder(self.commands)
        self._prober = TargetProber(self)
        self.target = self._prober.base_target

    @property
    def queue_position(self) -> object:
        return self.commands.position

    @property
    def is_lost(self) -> bool:
        return self.commands.has_reported_loss

    def prefers_zero_kernel(self, byte_count: int, buffer_count: int) -> bool:
        """Return whether a kernel should zero `byte_count` bytes of one of `buffer_count` buffers.

        A few small launches are preferred inside a compute pass, since ending it costs 10 µs.
        """
        is_small = (
            byte_count <= _MAX_ZERO_KERNEL_BYTES and buffer_count <= _MAX_ZERO_KERNEL_LAUNCHES
        )
        return is_small and self.commands.is_in_compute_pass

    def allocate_buffer(self, byte_count: int, purpose: str) -> DeviceBuffer:
        handle = ffi.create_buffer(self.gpu, byte_count, ffi.GENERAL_USAGE, purpose)
        return DeviceBuffer(handle, byte_count)

    def copy_to_device(self, buffer: DeviceBuffer, data: Bytes) -> None:
        self._transfers.upload(buffer.handle, data)

    def copy_to_host(self, buffer: DeviceBuffer, offset: int, destination: Bytes) -> None:
        self._transfers.download(buffer, offset, destination)

    def read_ranges(self, ranges: Sequence[BufferRange]) -> list[Bytes]:
        return self._transfers.read_ranges(ranges)

    def copy_buffer(
        self,
        source: DeviceBuffer,
        source_offset: int,
        destination: DeviceBuffer,
        destination_offset: int,
        byte_count: int,
    ) -> None:
        self.commands.record_copy(
            source.handle, source_offset, destination.handle, destination_offset, byte_count
        )

    def fill_zero(self, buffer: DeviceBuffer, byte_count: int) -> None:
        self.commands.record_clear(buffer.handle, pad_to_word(byte_count))

    def select_target(self, program: Program) -> WgslTarget:
        return self._prober.get_target(program)

    def compile_program(self, program: Program, options: CompileOptions) -> KernelBinary:
        from vyre.compiler.wgsl.shader import compile_shader  # slow to import

        assert isinstance(options.target, WgslTarget)
        shader = compile_shader(
            program, options.target, options.inline_uniforms, vectorize=options.vectorize
        )
        layout = shader.layout
        declared_accesses = {buffer.name: buffer.access for buffer in program.buffers}
        code = ShaderCode(shader.wgsl, layout, options.target, declared_accesses)
        check_limits(code, self.gpu.limits)
        return KernelBinary(
            code=code,
            traps=layout.traps,
            status_word_count=layout.status_words,
            always_writes_status=layout.counts_workgroups,
            write_only_buffers=layout.write_only,
            overwritten_buffers=layout.overwrites,
            can_vectorize=layout.can_vectorize,
        )

    def serialize_code(self, code: ShaderCode) -> bytes:
        return SHADER_CODEC.encode(code)

    def deserialize_code(self, data: bytes) -> ShaderCode:
        """Check the limits again, because an adapter with higher ones may have compiled `data`."""
        code: ShaderCode = SHADER_CODEC.decode(data)
        check_limits(code, self.gpu.limits)
        return code

    def load_kernel(self, binary: KernelBinary) -> Task[Pipeline]:
        shader: ShaderCode = binary.code
        bindings = [
            (binding.binding, binding.access, binding is shader.layout.parameters)
            for binding in get_bindings(shader.layout)
        ]
        group_layout = ffi.create_bind_group_layout(self.gpu, bindings)
        task = Task(partial(self._create_pipeline, shader, group_layout))
        # OpenGL has one context, and wgpu aborts if a thread waits long for it.
        if self.adapter.api.startswith("OpenGL"):
            task.get_result()
            return task
        return task.start()

    def _create_pipeline(self, shader: ShaderCode, group_layout: ffi.Handle) -> Pipeline:
        handle = ffi.create_pipeline(self.gpu, group_layout, shader.wgsl)
        return Pipeline(handle, group_layout, shader.layout)

    def bind_launch(
        self,
        kernel: Pipeline,
        views: Mapping[str, BufferView],
        grid: Grid,
        status_buffer: DeviceBuffer,
    ) -> WgpuLaunch:
        max_binding_bytes = self.limits.max_binding_bytes
        return self._binder.bind_launch(kernel, views, grid, status_buffer, max_binding_bytes)

    def enqueue_launch(self, launch: WgpuLaunch, scalar_bytes: bytes, status_offset: int) -> bool:
        """Record `launch` with the packed `scalar_bytes`. Return whether a flush may be due.

        The launch writes its status at word `status_offset`. A single dispatch is appended to the
        open batch directly, which saves a call on the path of every launch.
        """
        pipeline, bind_group, dispatches, padding, byte_count = launch
        status_word = status_offset.to_bytes(4, "little") if status_offset else b"\0\0\0\0"
        if len(dispatches) == 1:
            batch = self.commands.batches[-1]
            offset = len(batch.ring_contents)
            if offset >= RING_BYTES or len(batch.commands) >= MAX_BATCH_COMMANDS:
                self.commands.submit_commands()
                batch = self.commands.batches[-1]
                offset = len(batch.ring_contents)
            prefix, suffix, grid = dispatches[0]
            batch.ring_contents += b"".join((prefix, status_word, suffix, scalar_bytes, padding))
            batch.byte_count += byte_count
            batch.commands.append((pipeline, bind_group, offset, grid))
            return batch.byte_count >= MIN_FLUSH_BYTES
        if dispatches:
            parameters_and_grids = [
                (b"".join((prefix, status_word, suffix, scalar_bytes, padding)), grid)
                for prefix, suffix, grid in dispatches
            ]
            self.commands.record_dispatches(pipeline, bind_group, parameters_and_grids, byte_count)
        return True

    def decode_status(self, binary: KernelBinary, grid: Grid, words: list[int]) -> VyreError | None:
        """Return the error in the status `words` of a launch of `binary` over `grid`, or None.

        Skipped workgroups and truncated loops are checked first, and then traps.
        """
        shader: ShaderCode = binary.code
        if shader.layout.counts_workgroups:
            *words, finished_count = words
            workgroup_count = math.prod(coarsen_grid(grid, shader.layout))
            if finished_count != workgroup_count % (1 << 32):
                cause = (
                    f"the driver finished {finished_count:,} of a launch's "
                    f"{workgroup_count:,} workgroups, and reported no error"
                )
                fix = "use a smaller workgroup_size, or split a launch that runs for seconds"
                return BackendError(cause, fix)
        if not any(words):
            return None
        if words[LOOP_CAP_WORD]:
            return LimitError(
                "this driver (Mesa's llvmpipe) truncated a loop: it has a cap of 65,535 loop "
                "iterations for each group of 8 invocations in a dispatch",
                "spread the work over more invocations or dispatches, or use a GPU or a newer Mesa",
            )
        return super().decode_status(binary, grid, words)

    def create_timer(self) -> LaunchTimer:
        if TIMESTAMP_FEATURES.issubset(self.gpu.features):
            return TimestampTimer(self.commands, self._transfers)
        return super().create_timer()

    def flush_commands(self) -> None:
        self.commands.submit_commands()

    def flush_if_needed(self) -> None:
        self.commands.flush_if_needed()

    def synchronize(self) -> None:
        self.commands.wait_until_idle()

    def drop_cached_bindings(self) -> None:
        self._binder.bind_groups.clear()

    def run_probe(
        self, program: Program, target: WgslTarget, input_words: Sequence[int], output_count: int
    ) -> list[int]:
        """Run one workgroup of `program`, compiled for `target`, and return its output words.

        Its two buffers are `input_words` and `output_count` words of output. A probe runs while
        the kernel cache is compiling, and must not raise the deferred errors of the user's work,
        so it uses this device directly.
        """
        binary = self.compile_program(program, CompileOptions(target=target))
        assert not binary.status_word_count
        pipeline = self.load_kernel(binary).get_result_from_worker()
        input_view, output_view = (
            BufferView(self.allocate_buffer(16 * count, "a probe"), 0, 4 * count, (count,))
            for count in (len(input_words), output_count)
        )
        self.copy_to_device(input_view.buffer, np.array(input_words, np.uint32).view(np.uint8))
        views = {program.buffers[0].name: input_view, program.buffers[1].name: output_view}
        unused_status_buffer = output_view.buffer
        launch = self.bind_launch(pipeline, views, (1, 1, 1), unused_status_buffer)
        self.enqueue_launch(launch, b"", 0)
        (output,) = self.read_ranges([(output_view.buffer, 0, output_view.byte_count)])
        return list(output.view(np.uint32).tolist())
