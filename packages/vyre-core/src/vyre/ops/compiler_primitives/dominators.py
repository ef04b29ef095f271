"""Dominator trees, by iteratively reparenting the nodes of a spanning tree.

A node's dominators are all among its ancestors in any spanning tree. In each iteration, every node
is reparented to the lowest common ancestor (LCA) of its parent and its predecessors. At the
fixpoint, every ancestor is a dominator. A binary lifting table finds an LCA in logarithmic time.

A node that does not dominate another does not dominate the other's successors either. Propagating
that within an iteration avoids one iteration per edge of a chain.
"""

from typing import Any

import vyre
from vyre import In, InOut, i32, u32
from vyre.ops.compiler_primitives.family import family
from vyre.ops.kit.arguments import ArrayLike, Result, Where, parse_csr, parse_node_index
from vyre.ops.kit.frontier import ROUND_COUNT, PropagationRule, is_first_change, propagate_labels
from vyre.ops.kit.mapping import INVALID_INDEX, copy_array, mapped, set_flag
from vyre.ops.kit.offsets import check_csr, compute_segment_ids
from vyre.ops.kit.traversal import compute_bfs_depths
from vyre.plans import Array, Size, bit_length, let, plan, read, repeat, until, zeros
from vyre_spec import I32, U32
from vyre_spec.limits import U32_MAX


@family.op()
def dominator_tree(
    offsets: ArrayLike, successors: ArrayLike, entry: int = 0, *, backend: Where = None
) -> Result:
    """Return each node's immediate dominator as i32: `entry` for `entry`, and -1 if unreachable.

    `offsets` and `successors` are the graph in CSR form.
    """
    offsets, successors = parse_csr(offsets, successors)
    entry = parse_node_index("entry", entry, offsets)
    return _dominator_tree(offsets, successors, entry, backend=backend)


@plan
def _dominator_tree(offsets: Array, targets: Array, entry: Size) -> Array:
    offsets, targets = check_csr(offsets, targets)
    node_count = let(offsets.length - 1)
    entries = mapped(lambda _, entry: entry, U32, node_count.min(1), given=(entry,))
    distances, progress = compute_bfs_depths(entries, offsets, targets)
    sources = compute_segment_ids(offsets, targets.length)
    level_count = bit_length(read(progress, ROUND_COUNT))
    # Row k holds each node's 2^k-th ancestor XOR `entry`, so that a zero denotes the entry node.
    ancestors = zeros(U32, node_count * level_count)
    _build_spanning_tree[targets.length](sources, targets, distances, ancestors, entry)
    for _ in repeat(U32_MAX):
        for level in repeat(level_count - 1):
            _build_ancestor_row[node_count](ancestors, level, node_count, entry)
        depths = mapped(_compute_depth, U32, node_count, given=(ancestors, node_count, entry))
        new_depths = copy_array(depths)
        changed = zeros(U32, 1)
        propagation_targets = copy_array(targets)
        _bound_depths_by_lca[targets.length](
            sources, propagation_targets, distances, ancestors, depths, new_depths, entry
        )
        propagate_labels(
            _DEPTH_PROPAGATION,
            offsets,
            propagation_targets,
            (new_depths, zeros(U32, node_count)),
            node_count,
            (depths,),
        )
        parents = mapped(
            _find_new_parent, U32, node_count, (depths, new_depths), (ancestors, node_count, entry)
        )
        _update_parents[node_count](parents, ancestors, changed)
        until(1 - read(changed))
    return mapped(_load_immediate_dominator, I32, node_count, (distances,), (ancestors, entry))


@vyre.kernel(bounds="zero")
def _build_spanning_tree(
    sources: In[u32], targets: In[u32], distances: In[i32], ancestors: InOut[u32], entry: u32
) -> None:
    """Fill row 0 of `ancestors` with a predecessor of each node that is closer to `entry`.

    Each invocation takes one edge from `sources` to `targets`. `distances` has each node's distance
    from `entry`.
    """
    edge = u32(vyre.invocation_id())
    source = sources[edge]
    target = targets[edge]
    if 0 <= distances[source] < distances[target]:
        vyre.atomic_max(ancestors, target, source ^ entry)


@vyre.kernel(bounds="zero")
def _build_ancestor_row(ancestors: InOut[u32], level: u32, node_count: u32, entry: u32) -> None:
    """Compute row `level + 1` of the binary lifting table `ancestors` from row `level`.

    A row has `node_count` nodes, each XORed with `entry`.
    """
    node = u32(vyre.invocation_id())
    row = level * node_count
    ancestors[row + node_count + node] = ancestors[row + (ancestors[row + node] ^ entry)]


@vyre.function
def _iter_ancestor_rows(ancestors: In[u32], node_count: u32) -> Any:
    """Yield the offset and the jump length of each row of `ancestors`, longest jump first.

    A row has `node_count` entries.
    """
    level_count = len(ancestors) // node_count
    return (
        ((level_count - 1 - k) * node_count, u32(1) << (level_count - 1 - k))
        for k in range(level_count)
    )


@vyre.function
def _compute_depth(node: u32, ancestors: In[u32], node_count: u32, entry: u32) -> u32:
    depth = u32(node != entry)
    for row_offset, jump_length in _iter_ancestor_rows(ancestors, node_count):
        if ancestors[row_offset + node]:
            node = ancestors[row_offset + node] ^ entry
            depth += jump_length
    return depth


@vyre.function
def _find_ancestor(node: u32, steps: u32, ancestors: In[u32], node_count: u32, entry: u32) -> u32:
    """Return the ancestor that is `steps` levels above `node`.

    `ancestors` is the binary lifting table: rows of `node_count` nodes, each XORed with `entry`.
    """
    for row_offset, jump_length in _iter_ancestor_rows(ancestors, node_count):
        if steps & jump_length:
            node = ancestors[row_offset + node] ^ entry
    return node


@vyre.kernel(bounds="zero")
def _bound_depths_by_lca(
    sources: In[u32],
    targets: InOut[u32],
    distances: In[i32],
    ancestors: In[u32],
    depths: In[u32],
    new_depths: InOut[u32],
    entry: u32,
) -> None:
    """Lower `new_depths` of each edge's target to one more than the depth of its endpoints' LCA.

    Edges lead from `sources` to `targets`, and one whose source is negative in `distances` is
    unreachable. `ancestors` and `depths` describe the current tree. If the source is an ancestor of
    the target, the target may stay below it when the source is reparented. Such an edge is excluded
    from propagation by setting its entry of `targets` to `entry`.
    """
    edge = u32(vyre.invocation_id())
    node_count = len(depths)
    source = sources[edge]
    target = targets[edge]
    if distances[source] < 0 or target == entry:
        return
    depth = min(depths[source], depths[target] - 1)
    x, y = [
        _find_ancestor(node, depths[node] - depth, ancestors, node_count, entry)
        for node in (source, target)
    ]
    if x != y:
        for row_offset, jump_length in _iter_ancestor_rows(ancestors, node_count):
            if ancestors[row_offset + x] != ancestors[row_offset + y]:
                x = ancestors[row_offset + x] ^ entry
                y = ancestors[row_offset + y] ^ entry
                depth -= jump_length
        depth -= 1
    elif x == source:
        targets[edge] = entry
    if depth + 1 < depths[target]:
        vyre.atomic_min(new_depths, target, depth + 1)


@vyre.function
def _select_reparented_node(node: u32, depths: In[u32], new_depths: In[u32], _: Any) -> u32:
    """Return `node` if it is lower in `new_depths` than in `depths`, else `INVALID_INDEX`."""
    return node if new_depths[node] < depths[node] else INVALID_INDEX


@vyre.function
def _load_new_depth(node: u32, new_depths: In[u32], *_: Any) -> Any:
    return new_depths[node]


@vyre.function
def _lower_new_depth(
    node: u32, new_depth: u32, round_: u32, new_depths: InOut[u32], changed_in: InOut[u32]
) -> bool:
    """Lower `new_depths[node]` to `new_depth`. Return True for its first change in `round_`.

    `changed_in` records the last round in which each node changed.
    """
    may_lower = new_depth < vyre.atomic_load(new_depths, node)
    is_lowered = may_lower and new_depth < vyre.atomic_min(new_depths, node, new_depth)
    return is_lowered and is_first_change(changed_in, node, round_)


_DEPTH_PROPAGATION = PropagationRule(
    _select_reparented_node, _load_new_depth, _load_new_depth, _lower_new_depth
)


@vyre.function
def _find_new_parent(
    node: u32, depth: u32, new_depth: u32, ancestors: In[u32], node_count: u32, entry: u32
) -> u32:
    """Return the ancestor of `node` at depth `new_depth - 1`, XOR `entry`.

    `node` is at `depth`. `ancestors` is the binary lifting table, with rows of `node_count` nodes.
    """
    return _find_ancestor(node, depth - new_depth + 1, ancestors, node_count, entry) ^ entry


@vyre.kernel(bounds="zero")
def _update_parents(parents: In[u32], ancestors: InOut[u32], changed: InOut[u32]) -> None:
    """Copy `parents` to row 0 of `ancestors`, and set `changed` if any entry differs."""
    node = u32(vyre.invocation_id())
    if ancestors[node] != parents[node]:
        ancestors[node] = parents[node]
        set_flag(changed)


@vyre.function
def _load_immediate_dominator(node: u32, distance: i32, ancestors: In[u32], entry: u32) -> i32:
    return i32(ancestors[node] ^ entry) if distance >= 0 else -1
