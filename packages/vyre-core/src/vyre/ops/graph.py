"""Directed graphs in CSR form: node k has edges to `targets[offsets[k]:offsets[k + 1]]`.

Malformed CSR is an error. These ops synchronize with the device, and cannot be split into chunks.
"""

from typing import Any

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.kit.arguments import (
    ArrayLike,
    Result,
    Where,
    parse_csr,
    parse_flat_array,
    parse_indices,
    parse_int,
    parse_node_index,
)
from vyre.ops.kit.family import Family
from vyre.ops.kit.mapping import INVALID_INDEX, copy_array, mapped, set_flag
from vyre.ops.kit.offsets import check_csr, compute_segment_ids
from vyre.ops.kit.scanning import compute_class_ids
from vyre.ops.kit.traversal import compute_bfs_depths, load_source_node, propagate_bits
from vyre.plans import Array, Size, empty, let, plan, read, repeat, shorten, until, zeros
from vyre_spec import BOOL, U32
from vyre_spec.limits import U32_MAX

family = Family("graph")

_DFS_STEPS_PER_DISPATCH = 50_000
"""Below Mesa's limit on loop iterations."""
_POINTER_JUMPS_PER_DISPATCH = 32


@family.op()
def bfs(
    offsets: ArrayLike, targets: ArrayLike, sources: ArrayLike, *, backend: Where = None
) -> Result:
    """Return each node's hop count from the nearest of `sources` as i32, or -1 if unreachable.

    `offsets` and `targets` are the graph in CSR form.
    """
    return _bfs(
        *parse_csr(offsets, targets),
        parse_flat_array("sources", parse_indices("sources", sources)),
        backend=backend,
    )


@plan
def _bfs(offsets: Array, targets: Array, sources: Array) -> Array:
    return compute_bfs_depths(sources, *check_csr(offsets, targets))[0]


@family.op()
def reachability(
    offsets: ArrayLike, targets: ArrayLike, sources: ArrayLike, *, backend: Where = None
) -> Result:
    """Return a bool matrix in which `[i, node]` is whether `sources[i]` reaches `node`.

    `offsets` and `targets` are the graph in CSR form. A source reaches itself.
    """
    offsets, targets = parse_csr(offsets, targets)
    sources = parse_flat_array("sources", parse_indices("sources", sources))
    shape = len(sources), len(offsets) - 1
    words_per_node = (len(sources) + 31) // 32
    parse_int("len(targets) * ceil(len(sources) / 32)", len(targets) * words_per_node)
    return _reachability(offsets, targets, sources, backend=backend).reshape(shape)


@plan
def _reachability(offsets: Array, targets: Array, sources: Array) -> Array:
    node_count = offsets.length - 1
    offsets, targets = check_csr(offsets, targets)
    words_per_node = let(sources.length.div_ceil(32))
    source_bits = zeros(U32, node_count * words_per_node)
    reached_bits = zeros(U32, node_count * words_per_node)
    for bitsets in (source_bits, reached_bits):
        _set_source_bits[sources.length](sources, bitsets, words_per_node, node_count)
    propagate_bits(reached_bits, source_bits, offsets, targets, words_per_node)
    return mapped(
        _is_reached,
        BOOL,
        sources.length * node_count,
        given=(reached_bits, words_per_node, node_count),
    )


@vyre.kernel(bounds="zero")
def _set_source_bits(
    sources: In, bitsets: InOut[u32], words_per_node: u32, node_count: u32
) -> None:
    """For each k, set bit k of the node `sources[k]` in `bitsets`.

    `bitsets` has `words_per_node` words for each of `node_count` nodes.
    """
    source_index = u32(vyre.invocation_id())
    vyre.atomic_or(
        bitsets,
        load_source_node(source_index, sources, node_count) * words_per_node + source_index // 32,
        u32(1) << (source_index % 32),
    )


@vyre.function
def _is_reached(i: u32, bitsets: In[u32], words_per_node: u32, node_count: u32) -> Any:
    """Return the bit of `bitsets` for element `i` of the flattened (source, node) matrix.

    `bitsets` has `words_per_node` words for each of `node_count` nodes.
    """
    source, node = divmod(i, node_count)
    return (bitsets[node * words_per_node + source // 32] >> (source % 32)) & 1


@family.op()
def dfs(offsets: ArrayLike, targets: ArrayLike, source: int, *, backend: Where = None) -> Result:
    """Return the nodes that a depth-first search from `source` reaches, in preorder, as u32.

    Edges are visited in the order of the CSR graph `offsets`, `targets`. The search is serial, so a
    CPU is faster if the graph is in host memory.
    """
    offsets, targets = parse_csr(offsets, targets)
    return _dfs(offsets, targets, parse_node_index("source", source, offsets), backend=backend)


@plan
def _dfs(offsets: Array, targets: Array, source: Size) -> Array:
    node_count = offsets.length - 1
    offsets, targets = check_csr(offsets, targets)
    order = empty(U32, node_count)
    parents = zeros(U32, node_count)
    edge_cursors = zeros(U32, node_count)
    search_state = zeros(U32, 2)
    for _ in repeat(U32_MAX):
        _advance_dfs[node_count.min(1)](
            offsets, targets, source, order, parents, edge_cursors, search_state
        )
        until(1 - read(search_state, 0))
    return shorten(order, read(search_state, 1))


@vyre.kernel(workgroup_size=1, bounds="zero")
def _advance_dfs(
    offsets: In[u32],
    targets: In[u32],
    source: u32,
    order: Out[u32],
    parents: InOut[u32],
    edge_cursors: InOut[u32],
    search_state: InOut[u32],
) -> None:
    """Run up to `_DFS_STEPS_PER_DISPATCH` steps of the search, appending new nodes to `order`.

    The search starts at `source` in the CSR graph `offsets`, `targets`, and backtracks through
    `parents`. `search_state` holds the current node plus one, and the number of visited nodes.
    `edge_cursors` holds the next edge of each visited node plus one, and 0 for an unvisited node.
    """
    node = search_state[0] - 1
    visited_count = search_state[1]
    if visited_count == 0:
        node = source
        visited_count = u32(1)
        root_cursor = offsets[node] + 1
        order[0] = node
        parents[node] = INVALID_INDEX
        edge_cursors[node] = root_cursor
    for _ in range(_DFS_STEPS_PER_DISPATCH):
        if node == INVALID_INDEX:
            break
        edge = edge_cursors[node] - 1
        if edge >= offsets[node + 1]:
            node = parents[node]
            continue
        next_cursor = edge + 2
        child = targets[edge]
        edge_cursors[node] = next_cursor
        if edge_cursors[child] == 0:
            child_cursor = offsets[child] + 1
            order[visited_count] = child
            parents[child] = node
            edge_cursors[child] = child_cursor
            node = child
            visited_count += 1
    search_state[0] = node + 1
    search_state[1] = visited_count


@family.op()
def connected_components(
    offsets: ArrayLike, targets: ArrayLike, *, backend: Where = None
) -> Result:
    """Return each node's component id as u32, treating edges as undirected.

    `offsets` and `targets` are the graph in CSR form. Components are numbered from 0, in the order
    of their lowest nodes.
    """
    return _connected_components(*parse_csr(offsets, targets), backend=backend)


@plan
def _connected_components(offsets: Array, targets: Array) -> Array:
    """Return the component id of each node of the CSR graph `offsets`, `targets`.

    It uses repeated hooking and pointer jumping, as in Shiloach-Vishkin.
    """
    node_count = offsets.length - 1
    offsets, targets = check_csr(offsets, targets)
    sources = compute_segment_ids(offsets, targets.length)
    parents = mapped(lambda node: node, U32, node_count)
    for _ in repeat(U32_MAX):
        roots = copy_array(parents)
        changed = zeros(U32, 1)
        _hook_roots[targets.length](sources, targets, roots, parents, changed)
        until(1 - read(changed))
        for _ in repeat(U32_MAX):
            is_incomplete = zeros(U32, 1)
            _compress_paths[node_count](parents, is_incomplete)
            until(1 - read(is_incomplete))
    return compute_class_ids(parents, node_count)


@vyre.kernel(bounds="zero")
def _hook_roots(
    sources: In[u32], targets: In[u32], roots: In[u32], parents: InOut[u32], changed: InOut[u32]
) -> None:
    """For each edge between two trees, make the lower root a candidate parent of the higher.

    Edges lead from `sources` to `targets`, and `roots` has each node's root. `parents` keeps the
    lowest candidate, and `changed` is set if there was any such edge.
    """
    edge = u32(vyre.invocation_id())
    source_root = roots[sources[edge]]
    target_root = roots[targets[edge]]
    if source_root != target_root:
        vyre.atomic_min(parents, max(source_root, target_root), min(source_root, target_root))
        set_flag(changed)


@vyre.kernel(bounds="zero")
def _compress_paths(parents: InOut[u32], is_incomplete: InOut[u32]) -> None:
    """Point each entry of `parents` at its root, or set `is_incomplete` at the jump limit."""
    node = u32(vyre.invocation_id())
    parent = vyre.atomic_load(parents, node)
    for _ in range(_POINTER_JUMPS_PER_DISPATCH):
        grandparent = vyre.atomic_load(parents, parent)
        if grandparent == parent:
            return
        parent = grandparent
        vyre.atomic_min(parents, node, parent)
    set_flag(is_incomplete)
