"""Kernels that run each structure on a script of operations, so that the host can check it.

A script is a u32 array with the axes (workgroup, step, invocation, column). In each step, each
invocation takes three operands and stores three results, at the same indices of the output.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import vyre
from vyre import In, Out, u32
from vyre.ops.kit.arguments import ArrayLike, Result, Where, parse_array_as
from vyre.plans import Array, empty, pieces, plan
from vyre_spec import U32

_WORKGROUP_SIZE = 24
_STEP_COUNT = 8
_CAPACITY = 64
_COLUMN_COUNT = 3
_WORDS_PER_WORKGROUP = _STEP_COUNT * _WORKGROUP_SIZE * _COLUMN_COUNT


@dataclass(frozen=True)
class StructureHarness:
    """Runs a script against the structure of one op."""

    create_structure: Callable[..., Any]
    """`(op, *tables)`: returns the structure."""
    run_step: Callable[..., Any]
    """`(structure, *operands)`: runs one invocation's step and returns its three results."""

    def __call__(
        self, op: Any, script: ArrayLike, *tables: ArrayLike, backend: Where = None
    ) -> Result:
        words = parse_array_as("script", script, U32)
        table_arrays = tuple(parse_array_as("tables", table, U32) for table in tables)
        return _run_script(
            op, self.create_structure, self.run_step, words, table_arrays, backend=backend
        ).reshape(words.shape)


@plan
def _run_script(
    op: Any, create_structure: Any, run_step: Any, script: Array, tables: tuple[Array, ...]
) -> Array:
    results = empty(U32, script.length)
    for chunk in pieces(script.length, [script], multiple=_WORDS_PER_WORKGROUP * 4):
        _execute_steps[chunk.count // _WORDS_PER_WORKGROUP * _WORKGROUP_SIZE](
            op, create_structure, run_step, chunk.of(script), tables, chunk.of(results)
        )
    return results


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE)
def _execute_steps(
    op: Callable[..., Any],
    create_structure: Callable[..., Any],
    run_step: Callable[..., Any],
    script: In[u32],
    tables: tuple[In, ...],
    results: Out[u32],
) -> None:
    """Run `script` and store its `results`. This has the default `bounds`, like a user's kernel.

    `create_structure(op, *tables)` builds the structure under test, and `run_step` applies one row
    of `script` to it.
    """
    structure = create_structure(op, *tables)
    for step in range(_STEP_COUNT):
        row = u32(vyre.workgroup_id()) * _STEP_COUNT + step
        first = (row * _WORKGROUP_SIZE + vyre.local_id()) * _COLUMN_COUNT
        for k, result in enumerate(
            run_step(structure, *[script[first + k] for k in range(_COLUMN_COUNT)])
        ):
            results[first + k] = u32(result)


@vyre.function
def _push_and_pop(structure: Any, value: u32, should_push: u32, should_pop: u32) -> Any:
    structure.push(value, should_push != 0)
    return (*structure.pop(should_pop != 0), structure.size())


@vyre.function
def _push_and_pop_pairs(heap: Any, priority: u32, value: u32, flags: u32) -> Any:
    heap.push(priority, value, (flags & 1) != 0)
    priority, value, found = heap.pop((flags & 2) != 0)
    return priority, value, heap.size() * 2 + found


@vyre.function
def _allocate_and_fill(arena: Any, count: u32, value: u32, should_reset: u32) -> Any:
    if vyre.workgroup_broadcast(should_reset, 0):
        arena.reset()
    first = arena.allocate(count)
    for k in range(count):
        arena.items[first + k] = value
    size = arena.size()
    vyre.barrier()
    return first, arena.items[vyre.local_id()], size


@vyre.function
def _update_and_get(table: Any, key: u32, value: u32, query: u32) -> Any:
    vyre.barrier()
    table.update(key, value)
    vyre.barrier()
    return (*table.get(query), table.size())


@vyre.function
def _union_and_find(sets: Any, a: u32, b: u32, query: u32) -> Any:
    vyre.barrier()
    sets.union(a, b)
    vyre.barrier()
    return sets.find(a), sets.find(b), sets.find(query)


@vyre.function
def _intern_string(interner: Any, start: u32, length: u32, is_active: u32) -> Any:
    string_id = interner.intern(start, length, is_active != 0)
    return string_id, interner.starts[string_id] if is_active else 0, interner.size()


@vyre.function
def _feed_symbol(machine: Any, symbol: u32, is_active: u32, _: u32) -> Any:
    return machine.state(), machine.feed(symbol, is_active != 0), machine.state()


@vyre.function
def _visit_next_node(visitor: Any, *_: Any) -> Any:
    return (*visitor.next(), 0)


SEQUENCE = StructureHarness(lambda op: op(u32, _CAPACITY), _push_and_pop)
ARENA = StructureHarness(lambda op: op(u32, _CAPACITY), _allocate_and_fill)
HEAP = StructureHarness(lambda op: op(_CAPACITY), _push_and_pop_pairs)
MAP = StructureHarness(lambda op: op(_CAPACITY), _update_and_get)
SETS = StructureHarness(lambda op: op(_CAPACITY), _union_and_find)
INTERNER = StructureHarness(lambda op, data: op(data, _CAPACITY), _intern_string)
MACHINE = StructureHarness(lambda op, table: op(table, 4, 1), _feed_symbol)
VISITOR = StructureHarness(
    lambda op, offsets, children: op(offsets, children, vyre.local_id(), 16), _visit_next_node
)
