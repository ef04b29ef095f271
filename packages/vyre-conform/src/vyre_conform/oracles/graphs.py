"""Oracles for `graph`, using SciPy and NetworkX."""

import math
from typing import Any

import numpy as np

from vyre_conform.oracles import Draw, Oracles
from vyre_conform.reference.values import Values

oracles = Oracles()

_MAX_PATH_LENGTH = 40
"""Each edge of a path takes one iteration, which is slow on a backend without `run_plan`."""


def to_csr(node_count: int, sources: Values, targets: Values) -> tuple[Values, Values]:
    offsets = np.cumsum(np.insert(np.bincount(sources, minlength=node_count), 0, 0))
    return offsets.astype(np.uint32), targets[np.argsort(sources, kind="stable")].astype(np.uint32)


def get_edge_sources(offsets: Values) -> Values:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets).astype(np.int64))


def draw_graph(draw: Draw, edge_count: int | None = None) -> tuple[Values, Values]:
    """Return a CSR graph of `edge_count` edges from `draw`, with self-loops and parallel edges.

    Its topology is sparse, dense, hub-centered or layered.
    """
    edge_count = draw.size if edge_count is None else edge_count
    topology = draw.randrange(4)
    node_count = 1 + edge_count * 2 // (3, 16, 4, 5)[topology]
    sources, targets = draw.rng.integers(node_count, size=(2, edge_count))
    if topology == 2:
        sources[::2] = 0
    if topology == 3:
        max_distance = 2 + 2 * node_count // _MAX_PATH_LENGTH
        targets = (
            sources + draw.rng.integers(-max_distance // 2, max_distance, edge_count)
        ) % node_count
    return to_csr(node_count, sources, targets)


def _draw_graph_and_sources(draw: Draw, max_sources: int) -> tuple[Values, ...]:
    offsets, targets = draw_graph(draw)
    return (
        offsets,
        targets,
        np.insert(draw.rng.integers(len(offsets) - 1, size=draw.randrange(max_sources)), 0, 0),
    )


def to_sparse_matrix(offsets: Values, targets: Values) -> Any:
    from scipy.sparse import csr_array

    shape = (len(offsets) - 1,) * 2
    return csr_array(
        (np.ones(len(targets)), targets.astype(np.int32), offsets.astype(np.int32)), shape
    )


def to_digraph(offsets: Values, targets: Values) -> Any:
    from networkx import DiGraph

    graph = DiGraph()
    graph.add_nodes_from(range(len(offsets) - 1))
    graph.add_edges_from(zip(get_edge_sources(offsets).tolist(), targets.tolist(), strict=True))
    return graph


@oracles.of("graph.bfs", lambda draw: _draw_graph_and_sources(draw, 4), "scipy")
def _compute_bfs_depths(offsets: Values, targets: Values, sources: Any) -> Values:
    from scipy.sparse.csgraph import dijkstra

    distances = dijkstra(
        to_sparse_matrix(offsets, targets), indices=sources, unweighted=True, min_only=True
    )
    return np.asarray(np.where(np.isinf(distances), -1, distances), np.int32)


@oracles.of(
    "graph.reachability",
    lambda draw: _draw_graph_and_sources(draw, 70 if draw.size < 100_000 else 3),
    "scipy",
)
def _compute_reachability(offsets: Values, targets: Values, sources: Values) -> Values:
    return np.array([_compute_bfs_depths(offsets, targets, source) >= 0 for source in sources])


# The search is serial, so its graphs are smaller.
@oracles.of("graph.dfs", lambda draw: (*draw_graph(draw, math.ceil(draw.size / 16)), 0), "networkx")
def _list_dfs_preorder(offsets: Values, targets: Values, source: int) -> Values:
    from networkx import dfs_preorder_nodes

    return np.fromiter(dfs_preorder_nodes(to_digraph(offsets, targets), source), np.uint32)


@oracles.of("graph.connected_components", draw_graph, "scipy")
def _label_components(offsets: Values, targets: Values) -> Any:
    from scipy.sparse.csgraph import connected_components

    return connected_components(to_sparse_matrix(offsets, targets), directed=False)[1].astype(
        np.uint32
    )
