"""Post-order traversal, by list ranking on the tree's Euler tour.

Step 2k enters node k, and step 2k + 1 exits it. Each step links to its successor. Pointer jumping
gives each step the number of exits that remain, in logarithmic time for a tree of any shape.
"""

from typing import Any

import vyre
from vyre import In, InOut, Out, u32, vec2u32
from vyre.ops.compiler_primitives.family import family
from vyre.ops.kit.arguments import ArrayLike, Result, Where, parse_csr, parse_node_index
from vyre.ops.kit.mapping import INVALID_INDEX, make_filled_array, mapped
from vyre.ops.kit.offsets import check_csr, compute_segment_ids
from vyre.plans import Array, Size, bit_length, empty, plan, read, repeat, shorten, zeros
from vyre_spec import U32, VEC2U32


@family.op()
def visitor_walk(
    offsets: ArrayLike, children: ArrayLike, root: int = 0, *, backend: Where = None
) -> Result:
    """Return the nodes of the subtree at `root` in post-order, as u32.

    `offsets` and `children` are the tree in CSR form. A node with two parents is an error, and so
    is a root that is its own ancestor.
    """
    offsets, children = parse_csr(offsets, children)
    root = parse_node_index("root", root, offsets)
    return _visitor_walk(offsets, children, root, backend=backend)


@plan
def _visitor_walk(offsets: Array, children: Array, root: Size) -> Array:
    node_count = offsets.length - 1
    offsets, children = check_csr(offsets, children)
    parent_edges = make_filled_array(U32, node_count, INVALID_INDEX)
    parents = compute_segment_ids(offsets, children.length)
    _record_parent_edges[children.length](children, parent_edges)
    _check_unique_parents[children.length](children, parent_edges)
    tour = mapped(
        _link_tour_step,
        VEC2U32,
        node_count * 2,
        given=(offsets, children, parent_edges, parents, root),
    )
    scratch = empty(VEC2U32, tour.length)
    order = empty(U32, node_count)
    count = zeros(U32, 1)
    for _ in repeat(bit_length(tour.length).div_ceil(2)):
        _jump_pointers[tour.length](tour, scratch)
        _jump_pointers[tour.length](scratch, tour)
    _count_subtree_nodes[node_count.min(1)](tour, root, count)
    length = read(count)
    _scatter_post_order[node_count](tour, order, length)
    return shorten(order, length)


@vyre.kernel(bounds="zero")
def _record_parent_edges(children: In[u32], parent_edges: InOut[u32]) -> None:
    """Store in `parent_edges` the index of the first edge in `children` that leads to each node."""
    edge = vyre.invocation_id()
    vyre.atomic_min(parent_edges, children[edge], edge)


@vyre.kernel(bounds="zero")
def _check_unique_parents(children: In[u32], parent_edges: In[u32]) -> None:
    edge = u32(vyre.invocation_id())
    if parent_edges[children[edge]] != edge:
        vyre.trap("the node at this index has two parents", children[edge])


@vyre.function
def _link_tour_step(
    step: u32,
    offsets: In[u32],
    children: In[u32],
    parent_edges: In[u32],
    parents: In[u32],
    root: u32,
) -> Any:
    """Return the successor of `step` in the Euler tour, and 1 if `step` exits a node, else 0.

    `offsets` and `children` are the tree in CSR form. `parent_edges` has the edge that leads to
    each node, and `parents` the source of each edge. A step that would enter `root` from outside
    its subtree links to itself.
    """
    node, is_exit = divmod(step, 2)
    parent = node
    edge = offsets[node]
    if is_exit:
        parent = parents[parent_edges[node]]
        edge = parent_edges[node] + 1
    successor = 2 * children[edge] if edge < offsets[parent + 1] else 2 * parent + 1
    if successor == 2 * root or (is_exit and parent_edges[node] == INVALID_INDEX):
        successor = step
    return vec2u32(INVALID_INDEX if step == 2 * root + 1 else successor, is_exit)


@vyre.kernel(bounds="zero")
def _jump_pointers(tour: In[vec2u32], doubled: Out[vec2u32]) -> None:
    """Link each step of `doubled` to its successor's successor in `tour`, summing exit counts."""
    step = u32(vyre.invocation_id())
    successor, exit_count = tour[step]
    next_successor, next_exit_count = tour[successor]
    doubled[step] = vec2u32(
        INVALID_INDEX if successor == INVALID_INDEX else next_successor,
        exit_count + next_exit_count,
    )


@vyre.kernel(workgroup_size=1, bounds="zero")
def _count_subtree_nodes(tour: In[vec2u32], root: u32, count: Out[u32]) -> None:
    successor, count[0] = tour[2 * root]
    if successor != INVALID_INDEX:
        vyre.trap("the root is its own ancestor", root)


@vyre.kernel(bounds="zero")
def _scatter_post_order(tour: In[vec2u32], order: Out[u32], count: u32) -> None:
    """Store each of the subtree's `count` nodes in `order`, by the rank of its exit in `tour`."""
    node = u32(vyre.invocation_id())
    if tour[2 * node][0] == INVALID_INDEX:
        order[count - tour[2 * node + 1][1]] = node
