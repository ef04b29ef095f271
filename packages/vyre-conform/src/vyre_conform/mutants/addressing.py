"""Mutants of address computation and of the allocation of workgroup and private memory."""

from collections.abc import Iterator, Sequence
from itertools import permutations, zip_longest
from typing import Any

import numpy as np

from vyre_conform.mutants.definitions import Definition, DefinitionTracker
from vyre_conform.mutants.registry import register_interpreter, register_rewrite
from vyre_conform.mutants.rewriting import create_block_rewrite, is_invariant
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.memory import Memory
from vyre_conform.reference.values import Values
from vyre_spec import U32, Access, Tensor
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.function import make_literal
from vyre_spec.limits import U32_MAX
from vyre_spec.node import replace_fields
from vyre_spec.program import iter_nodes


@register_interpreter
class OffsetFoldedIntoAddress(DefinitionTracker):
    """the `c` of `buffer[x + c]` is added in 64 bits, so an index that wraps is out of bounds"""

    caught_by = "index expressions"

    def access_memory(
        self, node: Any, indices: Sequence[Values], *arguments: Any
    ) -> tuple[Memory, Values, Values]:
        match self.operands[0]:
            case Definition("add", [base, Definition("lit") as offset]) if offset.literal < 1 << 31:
                indices = [np.where(indices[0] < base.value, U32_MAX, indices[0]), *indices[1:]]
        return super().access_memory(node, indices, *arguments)


def _split_offset(index: e.Expr) -> tuple[e.Expr | None, int]:
    """Return the base of `index`, which is None for a literal, and its constant offset."""
    match index:
        case e.Lit():
            return None, index.bits
        case e.Binary(op="add", left=base, right=e.Lit() as offset):
            return base, offset.bits
    return index, 0


def _merge_adjacent_stores(body: list[s.Stmt]) -> Iterator[s.Stmt]:
    for first, second in zip_longest(body, body[1:]):
        match first, second:
            case s.Store(inner=(), view=None), s.Store(view=None) if (
                first.buffer == second.buffer and is_invariant(first.index)
            ):
                base, offset = _split_offset(first.index)
                if _split_offset(second.index) == (base, offset + 1):
                    fits = e.make_application("lt", second.index, e.BufLen(buffer=first.buffer))
                    index = e.make_application(
                        "select", fits, first.index, make_literal(U32, U32_MAX)
                    )
                    yield replace_fields(first, {"index": index})
                    continue
        yield first


register_rewrite(
    "merged_stores_share_bounds_check",
    "stores at `i` and `i + 1` are merged, so both are dropped if the second is out of bounds",
    create_block_rewrite(_merge_adjacent_stores),
    caught_by="index expressions",
)


@register_interpreter
class OverlaidBufferNotZeroed(Interpreter):
    """workgroup or private buffers with disjoint live ranges share memory that is zeroed once"""

    caught_by = "scalar replacement"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        program = self.dispatch.program
        uses: dict[str, list[int]] = {}
        for position, statement in enumerate(program.entry):
            for node in iter_nodes([statement]):
                if isinstance(node, e.Load | e.Atomic | s.Store):
                    uses.setdefault(node.buffer, []).append(position)
        buffers = [
            buffer
            for buffer in program.buffers
            if buffer.name in uses and not buffer.access.from_host
        ]
        reused: set[str] = set()
        for first, second in permutations(buffers, 2):
            if (
                replace_fields(first, {"name": second.name}) == second
                and uses[first.name][-1] < uses[second.name][0]
                and reused.isdisjoint((first.name, second.name))
            ):
                self.memories[second.name] = self.memories[first.name]
                reused |= {first.name, second.name}


@register_interpreter
class ZeroingDropsRemainder(Interpreter):
    """the invocations zero equal shares of a larger workgroup buffer, and omit the remainder"""

    caught_by = "barriers in"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for memory in self.memories.values():
            count = memory.dims[0]
            if memory.buffer.access is Access.WORKGROUP and count > self.workgroup_size:
                copies = memory.elements.reshape(
                    self.invocation_count // self.workgroup_size, count, -1
                )
                copies[:, count - count % self.workgroup_size :] = 1


@register_interpreter
class TensorsShareStrides(Interpreter):
    """tensors of one type and access mode use the strides of the first of them"""

    caught_by = "tensor and record layouts"

    def access_memory(
        self, node: Any, indices: Sequence[Values], *arguments: Any
    ) -> tuple[Memory, Values, Values]:
        memory, in_bounds, addresses = super().access_memory(node, indices, *arguments)
        if isinstance(memory.buffer.element, Tensor) and len(addresses):
            first = next(
                other
                for other in self.memories.values()
                if other.buffer.element == memory.buffer.element
                and other.buffer.access is memory.buffer.access
            )
            addresses = np.zeros_like(addresses)
            for index, dim in zip(indices, first.dims, strict=True):
                addresses = (addresses * dim + index[in_bounds[:, 0]]) % len(memory.elements)
        return memory, in_bounds, addresses
