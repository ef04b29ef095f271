"""A finite-state machine and a post-order tree iterator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import vyre
from vyre import u32
from vyre.ops.kit.mapping import INVALID_INDEX
from vyre.ops.kit.narrowing import narrow_to_u32
from vyre.ops.workgroup import harness
from vyre.ops.workgroup.collective import allocate_slots, is_leader, load_uniform, store_uniform
from vyre.ops.workgroup.family import family


class StateMachine(NamedTuple):
    table: Any
    symbol_count: Any
    start: Any
    scratch: Any
    """The symbols of one `feed` call, each then overwritten by the state that it leads to."""
    encoded_state: Any
    """The current state XOR `start`, so that zeroed memory denotes the start state."""

    @vyre.function
    def state(self) -> Any:
        return load_uniform(self.encoded_state) ^ self.start

    @vyre.function(bounds="zero")
    def feed(self, symbol: int, when: bool = True) -> u32:
        state = self.state()
        rank, count = allocate_slots(bool(when))
        if when:
            self.scratch[rank] = symbol
        vyre.barrier(storage=False)
        final_state = state
        if is_leader():
            for k in range(count):
                if (
                    self.scratch[k] >= self.symbol_count
                    or final_state >= len(self.table) // self.symbol_count
                ):
                    vyre.trap(
                        "the state machine's table has no entry for this symbol", self.scratch[k]
                    )
                index = final_state * self.symbol_count + self.scratch[k]
                final_state = narrow_to_u32(
                    self.table[index], "the state at this index of the table", index
                )
                self.scratch[k] = final_state
        vyre.barrier(storage=False)
        invocation_state = self.scratch[rank + bool(when) - 1] if rank or when else state
        store_uniform(self.encoded_state, final_state ^ self.start)
        return invocation_state  # type: ignore[no-any-return]


class Visitor(NamedTuple):
    offsets: Any
    children: Any
    nodes: Any
    edges: Any
    """For each node on the path from the root, the index of its next unvisited edge."""
    depth: Any

    @vyre.function
    def next(self) -> tuple[u32, bool]:
        """Return the next node in post-order, and whether there was one.

        `children` is read in a lambda, which keeps the caller's `bounds` option.
        """
        return self._advance_to_next_node(lambda edge: self.children[edge])

    @vyre.function(bounds="zero")
    def _advance_to_next_node(self, load_child: Callable[..., Any]) -> tuple[u32, bool]:
        depth = self.depth[0]
        for _ in range(len(self.nodes)):
            edge = self.edges[depth - 1]
            if depth == 0 or edge >= self._load_offset(self.nodes[depth - 1] + 1):
                break
            if depth == len(self.nodes):
                vyre.trap("the tree is deeper than the visitor's max_depth", depth)
                depth = u32(0)
                break
            self.edges[depth - 1] = edge + 1
            self._push_node(depth, narrow_to_u32(load_child(edge), "the child at this index", edge))
            depth += 1
        self.depth[0] = max(depth, 1) - 1
        return self.nodes[depth - 1], depth > 0

    @vyre.function(bounds="zero")
    def _push_node(self, level: u32, node: u32) -> None:
        if node + 1 >= len(self.offsets) or node == INVALID_INDEX:
            vyre.trap("the visitor reached this node index, which is out of range", node)
        first_edge = self._load_offset(node)
        self.nodes[level] = node
        self.edges[level] = first_edge

    @vyre.function
    def _load_offset(self, index: u32) -> u32:
        return narrow_to_u32(self.offsets[index], "the offset at this index", index)


@family.structure(harness.MACHINE)
def state_machine(table: Any, symbols: u32, start: u32 = 0) -> StateMachine:
    """Create an automaton whose next state is `table[state * symbols + symbol]`.

    It begins in state `start`. Its collective methods are `state()` and `feed(symbol, when=True)`,
    which returns to each invocation the state after the symbols up to and including its own.
    """
    invocations = vyre.workgroup_size(0) * vyre.workgroup_size(1) * vyre.workgroup_size(2)
    return StateMachine(table, symbols, start, vyre.shared(u32, invocations), vyre.shared(u32, 1))


@family.structure(harness.VISITOR)
def visitor(offsets: Any, children: Any, root: u32, max_depth: int) -> Visitor:
    """Create a post-order iterator over the subtree at `root`, private to each invocation.

    `offsets` and `children` are the tree in CSR form. `next()` returns a node and whether there was
    one. A path has at most `max_depth` nodes.
    """
    nodes, edges, depth = [vyre.private(u32, length) for length in (max_depth, max_depth, 1)]
    iterator = Visitor(offsets, children, nodes, edges, depth)
    iterator._push_node(0, root)
    depth[0] = 1
    return iterator
