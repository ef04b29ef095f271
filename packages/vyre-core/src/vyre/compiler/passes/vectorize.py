"""Vectorizes an elementwise program by thread coarsening, with vector loads and stores.

One invocation does the work of several, in sequence, which is a schedule that the IR allows. The
result is equivalent on the same grid, but only the first of its workgroups have any work.
"""

from dataclasses import dataclass

from vyre.compiler.passes.buffer_usage import INVOCATION_INDEX, BufferUsage
from vyre.compiler.passes.optimize import FlattenedProgram
from vyre.compiler.passes.rewriter import IRRewriter
from vyre.compiler.passes.simplify import Simplifier
from vyre.compiler.passes.vector_access import load_vector, store_vector
from vyre_spec import BYTES, Memory, Program, Value, Variable
from vyre_spec import expressions as e
from vyre_spec.limits import U32_MAX
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Store, Trap
from vyre_spec.types import SCALARS, get_stored_type
from vyre_spec.walk import iter_statements

_MIN_FACTOR = 4
_MAX_NODE_COUNT = 400
"""Above this many nodes, a program's arithmetic costs more than its memory accesses."""
_UNSUPPORTED_KINDS = {"loop", "return", "barrier", "local_id", "workgroup_id", "atomic"}


def find_vectorizable_buffers(program: Program, usage: dict[str, BufferUsage]) -> set[str]:
    """Return the names of the buffers that the flattened `program` can access as vectors.

    `usage` has the accesses to each buffer. The set is empty if `program` cannot be vectorized.
    """
    buffer_names = {
        buffer.name
        for buffer in program.buffers
        if buffer.element in (BYTES, *SCALARS)
        and not buffer.access.has_static_count
        and buffer.name in usage
        and all(
            access.index == INVOCATION_INDEX and not access.view
            for access in usage[buffer.name].non_atomic_accesses
        )
    }
    x_size, *other_sizes = program.workgroup_size
    if (
        not any(usage[name].stores for name in buffer_names)
        or x_size % _MIN_FACTOR
        or other_sizes != [1, 1]
    ):
        return set()
    if not all(buffer.access.from_host for buffer in program.buffers):
        return set()
    for node_index, node in enumerate(iter_nodes(program)):
        if (
            node_index > _MAX_NODE_COUNT
            or node.kind in _UNSUPPORTED_KINDS
            or isinstance(node, e.Collective)
        ):
            return set()
        if node.kind == "invocation_id" and node.axis:
            return set()  # invocations with one x index could write different lanes of a vector
    return buffer_names


def choose_coarsening_factor(program: Program, buffer_names: set[str]) -> int:
    """Return how many invocations of `program` to merge into one: 4, 8 or 16.

    If `program` is short enough, narrow elements of `buffer_names` also get 16-byte accesses.
    """
    max_stride = max(
        get_stored_type(buffer.element).stride
        for buffer in program.buffers
        if buffer.name in buffer_names
    )
    node_count = sum(1 for _ in iter_nodes(program))
    max_factor = min(16 // max_stride, _MAX_NODE_COUNT * _MIN_FACTOR // node_count)
    for factor in (16, 8):
        if factor <= max_factor and program.workgroup_size[0] % factor == 0:
            return factor
    return _MIN_FACTOR


def vectorize_program(
    program: Program, usage: dict[str, BufferUsage], buffer_names: set[str], factor: int
) -> FlattenedProgram:
    """Return `program` coarsened by `factor`, with vector accesses to `buffer_names`.

    `usage` has the accesses to each buffer.
    """
    builder = Simplifier(program)
    _Vectorizer(program, builder).emit_coarsened_entry(buffer_names, usage, factor)
    return FlattenedProgram.from_builder(builder)


@dataclass
class _RegisterVector:
    """Consecutive elements of a buffer, held in variables."""

    memory: Memory
    elements: list[Variable]
    dirty_flags: list[Variable]
    """Whether each element was stored. Empty if the program never stores to the buffer."""
    is_loaded: bool


class _Vectorizer(IRRewriter):
    """Emits the entry once per lane, redirecting elementwise accesses to register vectors."""

    _vectors: dict[str, _RegisterVector]
    _traps: dict[int, tuple[Variable, Variable]]
    """Whether any lane has reached each trap, and the lowest value, by the statement's `id`."""
    _lane: int
    _invocation_id: Value

    def emit_coarsened_entry(
        self, buffer_names: set[str], usage: dict[str, BufferUsage], factor: int
    ) -> None:
        b = self.builder
        self.declare_buffers()
        vector_index = b.invocation_id()
        with b.if_(vector_index < b.num_workgroups() * (self.program.workgroup_size[0] // factor)):
            self._vectors = {
                name: self._create_vector(self.memories[name], usage[name], vector_index, factor)
                for name in sorted(buffer_names)
            }
            traps = [node for node in iter_statements(self.program.entry) if node.kind == "trap"]
            self._traps = {id(trap): (b.var(False), b.var(U32_MAX)) for trap in traps}
            for lane in range(factor):
                self._lane = lane
                self._invocation_id = vector_index * factor + lane
                self.visit_block(self.program.entry)
            for vector in self._vectors.values():
                if vector.dirty_flags:
                    self._write_back(vector, vector_index)
            for trap in traps:
                is_reached, lowest_value = self._traps[id(trap)]
                b.at = trap.at
                with b.if_(is_reached):
                    b.trap(trap.message, lowest_value)

    def visit_trap(self, node: Trap, value: Value) -> None:
        """Record that the trap `node` was reached with `value`, and defer emitting it.

        It thus stays one site, and no lane's loads wait behind its store.
        """
        is_reached, lowest_value = self._traps[id(node)]
        is_reached.set(True)
        lowest_value.set(lowest_value.min(value))

    def visit_id(self, kind: e.IdKind, axis: int) -> Value:
        if kind == "invocation_id" and axis == 0:
            return self._invocation_id
        return super().visit_id(kind, axis)

    def visit_expression(self, node: e.Expr, values: list[Value]) -> Value:
        if node.kind == "load" and node.buffer in self._vectors:
            return self._vectors[node.buffer].elements[self._lane].get()
        return super().visit_expression(node, values)

    def visit_store(self, node: Store, indices: list[Value], value: Value) -> None:
        vector = self._vectors.get(node.buffer)
        if vector is None:
            super().visit_store(node, indices, value)
            return
        if vector.memory.buffer.element is BYTES:
            value &= 0xFF
        if vector.is_loaded:
            value = (self._invocation_id < vector.memory.length).select(value, 0)
        vector.elements[self._lane].set(value)
        vector.dirty_flags[self._lane].set(True)

    def _create_vector(
        self, memory: Memory, usage: BufferUsage, vector_index: Value, length: int
    ) -> _RegisterVector:
        """Return variables for the `length` elements of vector `vector_index` of `memory`.

        They are loaded only if `usage` has loads.
        """
        b = self.builder
        if usage.loads:
            initial_values = load_vector(memory, vector_index, length)
        else:
            initial_values = [b.lit_from_bits(0, memory.type)] * length
        dirty_flags = [b.var(False) for _ in range(length)] if usage.stores else []
        elements = list(map(b.var, initial_values))
        return _RegisterVector(memory, elements, dirty_flags, is_loaded=bool(usage.loads))

    def _write_back(self, vector: _RegisterVector, vector_index: Value) -> None:
        """Store `vector` at `vector_index` if any of its elements is dirty.

        Clean elements keep their contents. A vector that was not loaded is read only if it has any.
        """
        all_dirty = any_dirty = vector.dirty_flags[0].get()
        for flag in vector.dirty_flags[1:]:
            all_dirty = all_dirty & flag
            any_dirty = any_dirty | flag
        with self.builder.if_(any_dirty):
            if not vector.is_loaded and not all_dirty.constant:
                with self.builder.if_(~all_dirty):
                    old_values = load_vector(vector.memory, vector_index, len(vector.elements))
                    for element, flag, old_value in zip(
                        vector.elements, vector.dirty_flags, old_values, strict=True
                    ):
                        element.set(flag.select(element, old_value))
            values = [element.get() for element in vector.elements]
            store_vector(vector.memory, vector_index, values)
