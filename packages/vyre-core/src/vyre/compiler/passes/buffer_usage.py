"""Analyses of how a flattened program accesses its buffers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from vyre_spec import Access, Array, Buffer, Program
from vyre_spec.expressions import Atomic, Id, Load
from vyre_spec.statements import Stmt, Store
from vyre_spec.types import get_stored_type
from vyre_spec.walk import iter_statements

INVOCATION_INDEX = Id(kind="invocation_id", axis=0)


@dataclass
class BufferUsage:
    """Every access to one buffer."""

    loads: list[Load] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    atomics: list[Atomic] = field(default_factory=list)

    @property
    def non_atomic_accesses(self) -> list[Load | Store]:
        return [*self.loads, *self.stores]

    @property
    def is_read(self) -> bool:
        return bool(self.loads or self.atomics)


def get_static_dimension(buffer: Buffer, axis: int) -> int | None:
    """Return the length of `axis` of `buffer`, or None if it is known only at launch."""
    if axis and isinstance(buffer.element, Array):
        return buffer.element.element_size // 4
    return buffer.count


def get_memory_access(statement: Stmt) -> Load | Store | Atomic | None:
    """Return the memory access that the flattened `statement` performs, if any."""
    if statement.kind == "let":
        value = statement.value
        return value if type(value) is Load or type(value) is Atomic else None
    return statement if statement.kind == "store" else None


def analyze_buffer_usage(program: Program) -> dict[str, BufferUsage]:
    """Return the accesses of `program` by buffer name. An unused buffer has no entry."""
    usage: defaultdict[str, BufferUsage] = defaultdict(BufferUsage)
    for statement in iter_statements(program.entry):
        match access := get_memory_access(statement):
            case None:
                pass
            case Load():
                usage[access.buffer].loads.append(access)
            case Store():
                usage[access.buffer].stores.append(access)
            case Atomic():
                usage[access.buffer].atomics.append(access)
    return dict(usage)


def iter_unconditional_statements(body: Sequence[Stmt]) -> Iterator[Stmt]:
    """Yield the top-level statements of `body` that every invocation executes."""
    for statement in body:
        if any(nested.kind == "return" for nested in iter_statements([statement])):
            return
        yield statement


def find_write_only_buffers(program: Program, usage: dict[str, BufferUsage]) -> dict[str, Buffer]:
    """Return, by name, the outputs of `program` that `usage` shows written and never read."""
    return {
        buffer.name: buffer
        for buffer in program.buffers
        if buffer.access is Access.READ_WRITE
        and buffer.name in usage
        and not usage[buffer.name].is_read
    }


def find_overwritten_buffers(program: Program, usage: dict[str, BufferUsage]) -> dict[str, int]:
    """Return the write-only outputs that every invocation of `program` stores to at its own id.

    Each name maps to the number of elements that one workgroup on the x axis always writes. `usage`
    has the accesses to each buffer.
    """
    write_only_buffers = find_write_only_buffers(program, usage)
    element_counts = {}
    for store in iter_unconditional_statements(program.entry):
        if store.kind != "store" or store.buffer not in write_only_buffers:
            continue
        if store.index == INVOCATION_INDEX and not store.inner:
            stored_type = get_stored_type(write_only_buffers[store.buffer].element)
            elements_per_store = (store.view or stored_type).stride // stored_type.stride
            element_counts[store.buffer] = elements_per_store * program.workgroup_size[0]
    return element_counts


def find_storage_barriers(program: Program) -> set[int]:
    """Return the `id` of each barrier of `program` between two accesses to one storage buffer."""
    writable_names = {
        buffer.name for buffer in program.buffers if buffer.access is Access.READ_WRITE
    }
    live_ranges: dict[str, tuple[int, int]] = {}
    barrier_positions: dict[int, int] = {}
    loop_start = 0
    loop_end = -1
    for position, statement in enumerate(iter_statements(program.entry)):
        if position > loop_end:
            # A statement in a loop executes both before and after the rest of that loop.
            loop_start = loop_end = position
            if statement.kind == "loop":
                loop_end += sum(1 for _ in iter_statements(statement.body))
        if statement.kind == "barrier" and statement.storage:
            barrier_positions[id(statement)] = position
        elif (access := get_memory_access(statement)) and access.buffer in writable_names:
            first_position = live_ranges.get(access.buffer, (loop_start,))[0]
            live_ranges[access.buffer] = first_position, loop_end
    return {
        barrier_id
        for barrier_id, position in barrier_positions.items()
        if any(first <= position <= last for first, last in live_ranges.values())
    }
