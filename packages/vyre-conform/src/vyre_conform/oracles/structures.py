"""Oracles for `workgroup`, using a sequential model of each data structure.

The input is a script of operations with the axes workgroup, step, invocation and column. A model
takes the steps of one workgroup.
"""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from vyre_conform.oracles import Draw, Oracles
from vyre_conform.oracles.compilers import draw_forest
from vyre_conform.reference.values import Values

oracles = Oracles()

_STEP_COUNT = 8
_INVOCATION_COUNT = 24
_COLUMN_COUNT = 3
_CAPACITY = 64
_U32_MAX = 0xFFFFFFFF

Steps = list[list[list[int]]]
StepOutputs = Iterator[list[tuple[int, ...]]]


def _draw_script(draw: Draw, *columns: Any) -> Values:
    """Return a random script from `draw`, with one column per entry of `columns`.

    An entry is an exclusive upper bound (int), the probability of a 1 (float), or a list of values.
    """
    shape = (
        math.ceil(draw.size / (_STEP_COUNT * _INVOCATION_COUNT * _COLUMN_COUNT)),
        _STEP_COUNT,
        _INVOCATION_COUNT,
    )
    arrays = [
        draw.rng.random(shape) < column
        if isinstance(column, float)
        else draw.rng.choice(column, shape)
        for column in columns
    ]
    return np.stack(arrays, axis=-1).astype(np.uint32)


def _limit_insertions(script: Values, column: int, keep_mask: int = 0) -> Values:
    """Mask `column` of `script` with `keep_mask` in two of every three invocations.

    Those invocations then insert nothing, so no data structure overflows.
    """
    script[:, :, np.arange(_INVOCATION_COUNT) % 3 > 0, column] &= keep_mask
    return script


def _create_model_decorator(
    name: str, strategy: Callable[[Draw], tuple[Any, ...]]
) -> Callable[[Any], Any]:
    def register_model(model: Callable[..., StepOutputs]) -> Callable[..., StepOutputs]:
        def run_model(script: Values, *tables: Values) -> Values:
            table_lists = [table.tolist() for table in tables]
            outputs = [
                np.array(list(model(steps.tolist(), *table_lists)), np.uint32) for steps in script
            ]
            return np.array(outputs, np.uint32).reshape(script.shape)

        oracles.of(f"workgroup.{name}", strategy)(run_model)
        return model

    return register_model


def _simulate_push_pop(pop: Callable[[deque[int]], int], steps: Steps) -> StepOutputs:
    items: deque[int] = deque()
    for step in steps:
        items += [value for value, pushes, _ in step if pushes]
        popped = [(pop(items), 1) if pops and items else (0, 0) for _, _, pops in step]
        yield [(*result, len(items)) for result in popped]


for _name, _pop in (("stack", deque.pop), ("queue_fifo", deque.popleft)):
    _create_model_decorator(
        _name, lambda draw: (_limit_insertions(_draw_script(draw, 1 << 32, 0.8, 0.2), 1),)
    )(partial(_simulate_push_pop, _pop))


@_create_model_decorator(
    "queue_priority",
    lambda draw: (
        _limit_insertions(_draw_script(draw, 9, 1 << 32, [0, 1, 1, 1, 1, 3]), 2, keep_mask=2),
    ),
)
def _simulate_priority_queue(steps: Steps) -> StepOutputs:
    heap: list[tuple[int, int]] = []
    for step in steps:
        for priority, value, flags in step:
            if flags & 1:
                heapq.heappush(heap, (priority, value))
        popped = [
            (*heapq.heappop(heap), 1) if flags & 2 and heap else (0, 0, 0) for *_, flags in step
        ]
        yield [(priority, value, 2 * len(heap) + found) for priority, value, found in popped]


def _draw_arena_script(draw: Draw) -> tuple[Values]:
    script = _limit_insertions(_draw_script(draw, 3, 1 << 32, 0.2), 0)
    script[:, 4, 0, 2] = 1
    return (script,)


@_create_model_decorator("typed_arena", _draw_arena_script)
def _simulate_arena(steps: Steps) -> StepOutputs:
    items = [0] * _CAPACITY
    size = 0
    for step in steps:
        size = 0 if step[0][2] else size
        offsets = []
        for count, value, _ in step:
            offsets.append(size)
            items[size : size + count] = [value] * count
            size += count
        yield [(offset, item, size) for offset, item in zip(offsets, items, strict=False)]


def _draw_hashmap_script(draw: Draw) -> tuple[Values]:
    keys = [0, 1, _U32_MAX, *draw.rng.integers(1 << 32, size=_CAPACITY - 3)]
    return (_draw_script(draw, keys, 1 << 32, [*keys, 2, 3]),)


@_create_model_decorator("hashmap", _draw_hashmap_script)
def _simulate_hashmap(steps: Steps) -> StepOutputs:
    table: Counter[int] = Counter()
    for step in steps:
        for key, value, _ in step:
            table[key] += value
        yield [(table[key] & _U32_MAX, key in table, len(table)) for *_, key in step]


def _draw_union_find_script(draw: Draw) -> tuple[Values]:
    script = _draw_script(draw, _CAPACITY, _CAPACITY, _CAPACITY)
    script[:, :, 9:, 1] = script[:, :, 9:, 0]
    return (script,)


@_create_model_decorator("union_find", _draw_union_find_script)
def _simulate_union_find(steps: Steps) -> StepOutputs:
    roots = list(range(_CAPACITY))
    for step in steps:
        for a, b, _ in step:
            merged_roots = roots[a], roots[b]
            roots = [min(merged_roots) if root in merged_roots else root for root in roots]
        yield [tuple(roots[member] for member in row) for row in step]


@_create_model_decorator(
    "string_interner",
    lambda draw: (_draw_script(draw, 40, 5, 0.7), draw.rng.integers(2, size=44, dtype=np.uint32)),
)
def _simulate_string_interner(steps: Steps, data: list[int]) -> StepOutputs:
    interned: dict[tuple[int, ...], tuple[int, int]] = {}
    for step in steps:
        entries = [
            interned.setdefault(tuple(data[start : start + length]), (len(interned), start))
            if is_active
            else (_U32_MAX, 0)
            for start, length, is_active in step
        ]
        yield [(*entry, len(interned)) for entry in entries]


@_create_model_decorator(
    "state_machine",
    lambda draw: (_draw_script(draw, 4, 0.7, 1), draw.rng.integers(9, size=36, dtype=np.uint32)),
)
def _simulate_state_machine(steps: Steps, table: list[int]) -> StepOutputs:
    state = 1
    for step in steps:
        initial_state = state
        states = []
        for symbol, is_active, _ in step:
            state = table[4 * state + symbol] if is_active else state
            states.append(state)
        yield [(initial_state, next_state, state) for next_state in states]


@_create_model_decorator(
    "visitor", lambda draw: (_draw_script(draw, 1, 1, 1), *draw_forest(draw, 30, 30))
)
def _simulate_visitor(steps: Steps, offsets: list[int], children: list[int]) -> StepOutputs:
    def walk_postorder(node: int) -> Iterator[tuple[int, ...]]:
        for child in children[offsets[node] : offsets[node + 1]]:
            yield from walk_postorder(child)
        yield node, 1, 0

    traversals = list(map(walk_postorder, range(_INVOCATION_COUNT)))
    for _ in steps:
        yield [next(traversal, (0, 0, 0)) for traversal in traversals]
