"""Oracles for `compiler_primitives`, using NetworkX and short sequential implementations."""

import math
from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from vyre_conform.oracles import Draw, Oracles
from vyre_conform.oracles.graphs import draw_graph, get_edge_sources, to_csr, to_digraph
from vyre_conform.reference.values import Values

oracles = Oracles()


def _draw_dataflow_arguments(draw: Draw) -> tuple[Values, ...]:
    offsets, successors = draw_graph(draw)
    shape = (2, len(offsets) - 1, *draw.option((), (3,)))
    bits = (draw.rng.random(shape) < 0.1) << draw.rng.integers(32, size=shape)
    return *bits.astype(np.uint32), offsets, successors


@oracles.of("compiler_primitives.dataflow_fixpoint", _draw_dataflow_arguments)
def _solve_dataflow(state: Values, transfer: Values, offsets: Values, successors: Values) -> Any:
    sources = get_edge_sources(offsets)
    for iterations in count(1):
        previous_state = state
        state = state.copy()
        np.bitwise_or.at(state, successors, (previous_state | transfer)[sources])
        if np.array_equal(state, previous_state):
            return state, iterations
    return None


@oracles.of("compiler_primitives.dominator_tree", lambda draw: (*draw_graph(draw), 0), "networkx")
def _compute_dominator_tree(offsets: Values, successors: Values, entry: int) -> Values:
    from networkx import immediate_dominators

    dominators = immediate_dominators(to_digraph(offsets, successors), entry) | {entry: entry}
    return np.array([dominators.get(node, -1) for node in range(len(offsets) - 1)], np.int32)


def draw_forest(draw: Draw, node_count: int, max_distance: int) -> tuple[Values, Values]:
    """Return a forest of `node_count` nodes from `draw`, in CSR form, with permuted labels.

    Before the permutation, a node's parent is one of the `max_distance` nodes that precede it.
    """
    children = np.flatnonzero(draw.rng.random(node_count) < 0.99)[1:]
    parents = children - 1 - draw.rng.integers(np.minimum(children, max_distance))
    labels = draw.rng.permutation(node_count)
    return to_csr(node_count, labels[parents], labels[children])


def _draw_tree(draw: Draw) -> tuple[Any, ...]:
    offsets, children = draw_forest(draw, draw.size + 1, (2, 20, draw.size + 1)[draw.randrange(3)])
    roots = np.setdiff1d(get_edge_sources(offsets), children)
    return offsets, children, int(draw.rng.choice(roots)) if len(roots) and draw.randrange(4) else 0


@oracles.of("compiler_primitives.visitor_walk", _draw_tree, "networkx")
def _walk_postorder(offsets: Values, children: Values, root: int) -> Values:
    from networkx import dfs_postorder_nodes

    return np.fromiter(dfs_postorder_nodes(to_digraph(offsets, children), root), np.uint32)


def _draw_strings(draw: Draw) -> tuple[list[bytes]]:
    """Return up to `draw.size` strings.

    The short ones include duplicates, and the long ones differ in one byte.
    """
    text = bytes(draw.generate_text(b"ab\0", draw.size // 2))
    boundaries = np.cumsum(draw.rng.integers(9, size=draw.size // 8))
    padding = bytes(draw.size // 8)
    strings = [text[start:stop] for start, stop in pairwise(boundaries.tolist())]
    return (
        [*strings, padding + b"a", padding + b"b", padding + b"a", b"a" + padding][: draw.size],
    )


@oracles.of("compiler_primitives.string_interner", _draw_strings)
def _intern_strings(strings: Sequence[bytes]) -> Values:
    ids: dict[bytes, int] = {}
    return np.array([ids.setdefault(string, len(ids)) for string in strings], np.uint32)


def _draw_arena_arguments(draw: Draw) -> tuple[Values, ...]:
    sizes = draw.rng.integers(40, size=9)
    alignments = 1 << draw.rng.integers(7, size=9)
    return tuple(
        array.astype(np.uint32)
        for array in (draw.rng.integers(9, size=draw.size), sizes, alignments)
    )


@oracles.of("compiler_primitives.typed_arena", _draw_arena_arguments)
def _compute_arena_offsets(kinds: Values, sizes: Values, alignments: Values) -> Values:
    starts = []
    end = 0
    for size, alignment in zip(sizes[kinds].tolist(), alignments[kinds].tolist(), strict=True):
        starts.append(end + -end % alignment)
        end = starts[-1] + size
    return np.array([*starts, end], np.uint64)


_NUMBER, _PLUS, _OPEN, _CLOSE = range(4)
_SUM, _MORE, _TERM = (~k for k in range(3))
_PRODUCTIONS = [[_TERM, _MORE], [_PLUS, _TERM, _MORE], [], [_NUMBER], [_OPEN, _SUM, _CLOSE]]
_TABLE = [[0, -1, 0, -1, -1], [-1, 1, -1, 2, 2], [3, -1, 4, -1, -1]]


def _draw_token_streams(draw: Draw) -> list[list[int]]:
    """Return token streams of parenthesized sums from `draw`.

    Some have a token replaced or deleted.
    """

    def draw_expression(depth: int) -> list[int]:
        term = (
            [_OPEN, *draw_expression(depth - 1), _CLOSE]
            if depth and draw.randrange(2)
            else [_NUMBER]
        )
        return [*term, _PLUS, *draw_expression(depth - 1)] if depth and draw.randrange(2) else term

    streams = [draw_expression(4) for _ in range(math.ceil(draw.size / 16))]
    for stream in streams[1::3]:
        index = draw.randrange(len(stream))
        stream[index : index + 1] = [draw.randrange(6)] * draw.randrange(3)
    return streams


@oracles.of(
    "compiler_primitives.recursive_descent",
    lambda draw: (_draw_token_streams(draw), _TABLE, _PRODUCTIONS, 0, 32, True),
)
def _parse_token_streams(
    streams: Any, table: Any, productions: Any, start: int, *_: Any
) -> tuple[Values, ...]:
    end = len(table[0]) - 1
    steps = list[int]()
    offsets = [0]
    errors = []

    def parse_symbol(symbol: int, remaining: list[int]) -> bool:
        if symbol >= 0:
            return remaining[-1:] == [symbol] and remaining.pop() == symbol
        if (remaining and remaining[-1] >= end) or (
            production := table[~symbol][remaining[-1] if remaining else end]
        ) < 0:
            return False
        steps.append(production)
        return all(parse_symbol(child, remaining) for child in productions[production])

    for stream in streams:
        remaining = stream[::-1]
        errors.append(
            -1
            if parse_symbol(~start, remaining) and not remaining
            else len(stream) - len(remaining)
        )
        offsets.append(len(steps))
    return np.array(steps, np.uint32), np.array(offsets, np.uint32), np.array(errors, np.int64)
