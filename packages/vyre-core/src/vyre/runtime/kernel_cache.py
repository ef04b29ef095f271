"""The kernels that a device has compiled, keyed by the content of their programs.

Loaded kernels are cached in memory, and their binaries on disk.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from vyre.compiler.accumulation.layout import AccumulatedBuffer
from vyre.compiler.lowering.traps import TrapSite
from vyre.compiler.target import Target
from vyre.disk_cache import is_cache_enabled, load_entry, store_entry
from vyre.lru_cache import LRUCache
from vyre.record_codec import RecordCodec
from vyre.runtime.device import CompileOptions, Device, KernelBinary, KernelHandle
from vyre.runtime.workers import Task
from vyre_spec import Program, program_hash
from vyre_spec.arguments import Grid
from vyre_spec.node import cache_by_identity, disable_gc
from vyre_spec.statements import Location
from vyre_spec.walk import iter_statements

_CAPACITY = 512
_BINARY_CODEC = RecordCodec(KernelBinary, TrapSite, Location)


@dataclass(frozen=True, eq=False)
class CompiledKernel:
    name: str | None
    target: Target
    binary: KernelBinary
    load_task: Task[KernelHandle]
    buffer_names: tuple[str, ...]
    """The buffers that a launch binds, in the order of its arrays."""
    writable_indices: tuple[int, ...]
    """Indices into `buffer_names`."""
    finishers: Mapping[AccumulatedBuffer, Callable[[int], "CompiledKernel"]] = field(
        default_factory=dict
    )
    """For each accumulated buffer, maps a replica count to the kernel that stores its results."""


class KernelCache:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.entries = LRUCache[Hashable, CompiledKernel](_CAPACITY)

    def __len__(self) -> int:
        return len(self.entries)

    def get_kernel(
        self,
        program: Program,
        target: Target | None,
        grid: Grid,
        inline_uniforms: tuple[str, ...] = (),
        *,
        asynchronous: bool = False,
    ) -> CompiledKernel:
        """Return the kernel for `program`, compiling it for `target` or the device's on a miss.

        `inline_uniforms` names the uniform buffers that are passed with each launch's parameters.
        An elementwise program is recompiled once, vectorized, when `grid` first reaches the
        target's threshold. With `asynchronous`, return while the driver is still loading the
        kernel, so that the caller can compile the next one.
        """
        key = get_content_key(program), target, inline_uniforms
        kernel = self.entries.get(key)
        if kernel is None and "accumulate" in program.required_features:
            kernel = self.entries.put(
                key, self._get_accumulating_kernel(program, target, inline_uniforms)
            )
        target = kernel.target if kernel else target or self._device.select_target(program)
        vectorize = grid[0] * program.workgroup_size[0] >= target.vectorize_threshold
        if kernel is None or (vectorize and kernel.binary.can_vectorize):
            options = CompileOptions(
                target=target, inline_uniforms=inline_uniforms, vectorize=vectorize
            )
            kernel = self.entries.put(key, self._compile_kernel(program, options))
        if not asynchronous:
            kernel.load_task.get_result_from_worker()
        return kernel

    @disable_gc()
    def _get_accumulating_kernel(
        self, program: Program, target: Target | None, inline_uniforms: tuple[str, ...]
    ) -> CompiledKernel:
        """Return the kernel that accumulates `program` in scratch memory, with its finishers.

        `target` and `inline_uniforms` are as in `get_kernel`.
        """
        from vyre.compiler.accumulation import programs  # slow to import

        def start_kernel(lowered: Program, *inline_names: str) -> CompiledKernel:
            return self.get_kernel(lowered, target, (1, 1, 1), inline_names, asynchronous=True)

        def get_finisher(buffer: AccumulatedBuffer, replica_count: int) -> CompiledKernel:
            return start_kernel(programs.build_finisher(buffer.format, replica_count), "layout")

        limb_bits = (target or self._device.target).atomic_bits
        lowered, buffers = programs.lower_accumulation(program, limb_bits)
        kernel = start_kernel(lowered, *inline_uniforms, *(x.layout_name for x in buffers))
        return replace(  # the scratch buffers come last, and a launch does not pass them
            kernel,
            binary=replace(kernel.binary, can_vectorize=False),
            buffer_names=kernel.buffer_names[: -len(buffers)],
            writable_indices=kernel.writable_indices[: -len(buffers)],
            finishers={buffer: partial(get_finisher, buffer) for buffer in buffers},
        )

    @disable_gc()
    def _compile_kernel(self, program: Program, options: CompileOptions) -> CompiledKernel:
        binary, load_task = self._load_binary(program, options)
        bound_buffers = [
            buffer
            for buffer in program.buffers
            if buffer.access.from_host and buffer.name not in options.inline_uniforms
        ]
        return CompiledKernel(
            name=program.name,
            target=options.target,
            binary=binary,
            load_task=load_task,
            buffer_names=tuple(buffer.name for buffer in bound_buffers),
            writable_indices=tuple(
                index for index, buffer in enumerate(bound_buffers) if buffer.access.writable
            ),
        )

    def _load_binary(
        self, program: Program, options: CompileOptions
    ) -> tuple[KernelBinary, Task[KernelHandle]]:
        """Return the binary of `program` for `options`, through the disk cache, and its load."""
        device = self._device
        if not is_cache_enabled():
            binary = device.compile_program(program, options)
            return binary, device.load_kernel(binary)
        key = repr((type(device), device.limits, asdict(options), get_content_key(program)))
        if data := load_entry("kernel", key):
            stored: KernelBinary = _BINARY_CODEC.decode(data)
            binary = replace(stored, code=device.deserialize_code(stored.code))
            return binary, device.load_kernel(binary)
        binary = device.compile_program(program, options)
        load_task = device.load_kernel(binary)  # the driver compiles while the file is written
        stored = replace(binary, code=device.serialize_code(binary.code))
        store_entry("kernel", key, _BINARY_CODEC.encode(stored))
        return binary, load_task


@cache_by_identity
def get_content_key(program: Program) -> tuple[str, ...]:
    """Return the hash of `program` and its traps' source locations, which the hash omits."""
    locations = [str(s.at) for s in iter_statements(program.entry) if s.kind == "trap"]
    return program_hash(program), *locations
