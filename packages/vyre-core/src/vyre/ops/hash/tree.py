"""Tree hashes, which are parallel within a message: leaves are hashed, then merged in pairs.

Work is assigned by position, so nothing is counted and the host never synchronizes. The data is
divided into tiles of the size of a node. Each full node contains the last byte of exactly one tile,
and that tile's invocation processes the node.
"""

from abc import abstractmethod
from collections.abc import Sequence

import vyre
from vyre import Const, In, InOut, Out, u32
from vyre.ops.hash.blocks import Hash, absorb_blocks, count_blocks, store_result
from vyre.ops.kit.mapping import Operands
from vyre.ops.kit.messages import Message, is_in_window, load_item_range
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.states import State
from vyre.ops.kit.words import Words
from vyre.plans import Array, Size, empty, pieces, when
from vyre_spec import U32, Monoid

LEAF_SIZE = 1024
_MAX_LEVELS = 22


class TreeHash(Hash):
    node_words = 2

    @abstractmethod
    def make_leaf_node(self, result: Words, length: u32, parameters: Words) -> State:
        """Return the node for a leaf of `length` bytes. A node's first words are its `result`.

        `parameters` are as in `initialize_state`.
        """

    @abstractmethod
    def merge_nodes(self, left: State, right: State, is_root: bool) -> State:
        """Return the parent node of `left` and `right`, which is the tree's root if `is_root`."""


class Checksum(TreeHash):
    """A tree hash whose nodes form a monoid, so the shape of the tree does not matter."""

    result_type = U32
    monoid: Monoid

    @vyre.function
    def merge_nodes(self, left: State, right: State, is_root: bool) -> Words:
        return self.monoid.combine(left, right)


def hash_by_tree(
    algorithm: TreeHash,
    data: Array,
    offset_chunks: Sequence[Array],
    count: Size,
    out: Array,
    parameters: Operands,
) -> None:
    """Write the hashes of `count` items of `data` to `out`, one invocation per leaf.

    `algorithm` is the hash, with its run-time `parameters`. `offset_chunks` holds the chunk of the
    offsets that has those items, and the next chunk.
    """
    nodes = empty(U32, data.length // LEAF_SIZE * 2 * algorithm.node_words)
    for window in pieces(data.length, [data], multiple=2 * LEAF_SIZE, at_least_one=True):
        arrays = window.of(data), window.next.of(data), *offset_chunks, nodes, out
        _hash_leaves[count + window.count // LEAF_SIZE](
            algorithm, *arrays, parameters, window.start, count
        )
    for node_size in (LEAF_SIZE << level for level in range(_MAX_LEVELS)):
        for _ in when(data.length - node_size):
            _merge_level[data.length // node_size](algorithm, *offset_chunks, nodes, out, node_size)


@vyre.function
def _find_node(
    offsets: In[u32], next_offsets: In[u32], tile: u32, node_size: u32
) -> tuple[u32, u32, bool]:
    """Return the item and offset of the node that contains the last byte of `tile`.

    Nodes and tiles have `node_size` bytes, and `offsets` and `next_offsets` delimit the items. The
    third result is whether that node exists and another node follows it in the item.
    """
    position = tile * node_size + node_size - 1
    item = find_segment(position, offsets)
    start, length = load_item_range(offsets, next_offsets, item)
    offset = (position - start) & -node_size
    is_item = (item + 1 < u32(len(offsets)) + len(next_offsets)) & (start <= position)
    return item, offset, is_item & (offset < length) & (node_size < length - offset)


@vyre.function
def _get_node_slot(item_start: u32, offset: u32) -> u32:
    """Return the index in `nodes` for the node at `offset` of the item at `item_start`.

    A message of n leaves contains the ends of at least n - 1 tiles, so two slots per tile suffice.
    """
    return item_start // LEAF_SIZE * 2 + offset // LEAF_SIZE


@vyre.kernel(bounds="zero")
def _hash_leaves(
    algorithm: Const[TreeHash],
    window: In,
    next_window: In,
    offsets: In[u32],
    next_offsets: In[u32],
    nodes: Out[u32],
    out: Out,
    parameters: tuple[In, ...],
    window_start: u32,
    item_count: u32,
) -> None:
    """Hash one leaf per invocation into `nodes`, or into `out` if it is the item's only leaf.

    `algorithm` and `parameters` define the hash. `window` holds the data from `window_start` on,
    followed by `next_window`, and `offsets` and `next_offsets` delimit the items. The first
    `item_count` invocations take the last leaf of each item. The others take one tile each.
    """
    item = u32(vyre.invocation_id())
    if item < item_count:
        offset = (
            (max(load_item_range(offsets, next_offsets, item)[1], 1) - 1) // LEAF_SIZE * LEAF_SIZE
        )
        exists = True
    else:
        item, offset, exists = _find_node(
            offsets, next_offsets, window_start // LEAF_SIZE + item - item_count, LEAF_SIZE
        )
    start, length = load_item_range(offsets, next_offsets, item)
    if not (exists & is_in_window(window, next_window, window_start, start + offset)):
        return

    message = Message(window, next_window, start - window_start, length)
    leaf_length = min(length - offset, LEAF_SIZE)
    first_block = offset // algorithm.block_size
    block_count = count_blocks(leaf_length, algorithm.block_size, 0)
    state, last_block = absorb_blocks(
        algorithm,
        algorithm.initialize_state(parameters),
        message,
        first_block,
        block_count,
        parameters,
    )
    result = algorithm.finalize(state, last_block, message, parameters)
    if length <= LEAF_SIZE:
        store_result(algorithm, out, item, result)
    else:
        vyre.store_run(
            nodes,
            _get_node_slot(start, offset),
            algorithm.make_leaf_node(result, leaf_length, parameters),
        )


@vyre.kernel(bounds="zero")
def _merge_level(
    algorithm: Const[TreeHash],
    offsets: In[u32],
    next_offsets: In[u32],
    nodes: InOut[u32],
    out: Out,
    node_size: u32,
) -> None:
    """Merge each pair of sibling `nodes` of `node_size` bytes, and write roots to `out`.

    `algorithm` is the hash, and `offsets` and `next_offsets` are consecutive chunks of the items'
    offsets. A parent overwrites its left child, so a node without a sibling need not move.
    """
    item, offset, has_next = _find_node(offsets, next_offsets, u32(vyre.invocation_id()), node_size)
    if has_next & ((offset & node_size) == 0):
        start, length = load_item_range(offsets, next_offsets, item)
        slots = (_get_node_slot(start, offset), _get_node_slot(start, offset + node_size))
        is_root = length - node_size <= node_size
        left, right = [vyre.load_run(nodes, slot, algorithm.node_words) for slot in slots]
        parent = algorithm.merge_nodes(left, right, is_root)
        if is_root:
            store_result(algorithm, out, item, parent)
        else:
            vyre.store_run(nodes, slots[0], parent)
