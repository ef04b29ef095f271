"""Assigns a shader's bindings and lays out its parameter block."""

from collections.abc import Container
from functools import partial

from vyre.compiler.passes.arithmetic import ceil_div
from vyre.compiler.passes.buffer_usage import BufferUsage
from vyre.compiler.wgsl.layout import PARAMETERS, STATUS, Binding, ParameterSlot
from vyre.compiler.wgsl.memory import WordMemory, choose_storage_type, get_padded_bytes
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer
from vyre_spec import U32, VEC4U32, Access, Buffer, Memory, Program, Value
from vyre_spec.limits import U32_MAX
from vyre_spec.types import get_axis_count

_MAX_WEBGPU_BINDINGS = 1000


class KernelResources:
    """Declares in `builder` the buffers of `program`, the parameter block and the status buffer.

    A buffer that `usage` does not list gets no binding. The uniform buffers named in
    `inline_uniforms` are stored in the parameter block.
    """

    def __init__(
        self,
        builder: TypeLegalizer,
        program: Program,
        usage: dict[str, BufferUsage],
        inline_uniforms: Container[str],
    ) -> None:
        self._builder = builder
        self._usage = usage
        self._status: Memory | None = None
        self._uniform_access = (
            Access.UNIFORM if builder.target.uniform_buffers else Access.READ_ONLY
        )

        dimensions = [
            (buffer.name, axis)
            for buffer in program.buffers
            if not buffer.access.has_static_count
            for axis in range(get_axis_count(buffer.element))
        ]
        self.dimension_offsets = {
            dimension: offset for offset, dimension in enumerate(dimensions, ParameterSlot.DIMS)
        }
        self.parameter_words = 4 * ceil_div(ParameterSlot.DIMS + len(dimensions), 4)
        self.inline_uniform_offsets: dict[str, int] = {}
        for buffer in program.buffers:
            if buffer.name in inline_uniforms:
                self.inline_uniform_offsets[buffer.name] = self.parameter_words
                self.parameter_words += get_padded_bytes(buffer) // 4

        # The program's binding numbers are kept, unless they leave no room for two more.
        self._binding_numbers = {
            name: number
            for name, number in program.bindings.items()
            if name in usage and name not in inline_uniforms
        }
        if max(self._binding_numbers.values(), default=0) >= _MAX_WEBGPU_BINDINGS - 2:
            self._binding_numbers = {name: n for n, name in enumerate(self._binding_numbers)}
        free_number = max(self._binding_numbers.values(), default=-1) + 1
        self.bindings: list[Binding] = []
        self.parameter_binding = Binding(None, free_number, self._uniform_access)
        self.status_binding = Binding(None, free_number + 1, Access.READ_WRITE)
        self._parameters = builder.declare(
            Buffer(
                name=PARAMETERS,
                access=self._uniform_access,
                element=VEC4U32,
                count=self.parameter_words // 4,
                binding=free_number,
            )
        )

    def load_parameter(self, word_offset: int) -> Value:
        return self._parameters[word_offset // 4].lane(word_offset % 4)

    def declare_status(self) -> Memory:
        """Return the status buffer, which the first call declares."""
        if self._status is None:
            number = self.status_binding.binding
            buffer = Buffer(name=STATUS, access=Access.READ_WRITE, element=U32, binding=number)
            self._status = self._builder.declare(buffer)
        return self._status

    def declare_buffer(self, buffer: Buffer) -> WordMemory:
        """Declare the storage of the source program's `buffer`, and return its checked memory."""
        storage = None
        if buffer.name in self.inline_uniform_offsets:
            storage = self._parameters
        elif buffer.name in self._usage:
            storage = self._declare_storage(buffer)
        return WordMemory(
            code=self._builder,
            buffer=buffer,
            storage=storage,
            storage_offset=self.inline_uniform_offsets.get(buffer.name, 0) // 4,
            dimension_loader=partial(self._load_dimension, buffer.name),
        )

    def _declare_storage(self, buffer: Buffer) -> Memory:
        """Declare the array of words or vectors that holds `buffer`, under a generated name."""
        storage_type = choose_storage_type(buffer, self._usage[buffer.name])
        number = self._binding_numbers.get(buffer.name)
        access = self._uniform_access if buffer.access is Access.UNIFORM else buffer.access
        if number is not None:
            self.bindings.append(Binding(buffer.name, number, access))
        return self._builder.declare(
            Buffer(
                name=f"buffer{len(self._builder.buffers)}",
                access=access,
                element=storage_type,
                count=min(get_padded_bytes(buffer) // storage_type.size_bytes, U32_MAX) or None,
                binding=number,
            )
        )

    def _load_dimension(self, buffer_name: str, axis: int) -> Value:
        return self.load_parameter(self.dimension_offsets[buffer_name, axis])
