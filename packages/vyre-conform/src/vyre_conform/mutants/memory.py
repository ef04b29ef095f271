"""Memory mutants: bounds checks, initialization, byte stores, barriers and atomics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre_conform.mutants.registry import register_expression_mutant, register_interpreter
from vyre_conform.reference.dispatch import Site
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.memory import Memory
from vyre_conform.reference.values import Values, to_bits
from vyre_spec import BYTES, I32, U32, Access
from vyre_spec import expressions as e

_SUBGROUP_SIZE = 32


class IndexRemappingInterpreter(Interpreter):
    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        return indices

    def access_memory(self, node: Any, indices: Sequence[Values], *rest: Any) -> Any:
        remapped = indices if rest[0] else self.remap_indices(self.memories[node.buffer], indices)
        return super().access_memory(node, remapped, *rest)


@register_interpreter
class IndexWrapsInBytes(IndexRemappingInterpreter):
    """`out[2^30 + 1]` is `out[1]`"""

    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        return [indices[0] * memory.stored.stride // memory.stored.stride, *indices[1:]]


@register_interpreter
class IndexClamps(IndexRemappingInterpreter):
    """an out-of-bounds index of a host buffer is clamped to the last element"""

    on_host = True

    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        if memory.buffer.access.from_host != self.on_host:
            return indices
        return [np.minimum(indices[0], max(memory.dims[0] - 1, 0)), *indices[1:]]


@register_interpreter
class WorkgroupIndexClamps(IndexClamps):
    """an out-of-bounds index of workgroup or private memory is clamped to the last element"""

    on_host = False


@register_interpreter
class InnerIndexUnchecked(IndexRemappingInterpreter):
    """an out-of-bounds column index of a tensor accesses the next row"""

    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        if len(indices) != 2 or not memory.dims[1]:
            return indices
        return [indices[0] + indices[1] // memory.dims[1], indices[1] % memory.dims[1]]


@register_interpreter
class WorkgroupMemoryWraps(IndexRemappingInterpreter):
    """workgroup memory beyond the 48 KiB limit is accepted silently, and wraps around"""

    caught_by = "256 KiB"

    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        capacity = (48 << 10) // memory.stored.stride
        overflows = memory.buffer.access is Access.WORKGROUP and memory.dims[0] > capacity
        return [indices[0] % capacity, *indices[1:]] if overflows else indices


@register_interpreter
class IndicesHaveSeventeenBits(IndexRemappingInterpreter):
    """an element past the first 2^17 of a buffer is out of bounds"""

    caught_by = "A launch that fills"

    def remap_indices(self, memory: Memory, indices: Sequence[Values]) -> Sequence[Values]:
        is_too_large = (
            ((indices[0] >> 17) != 0) & (indices[0] < memory.dims[0]) & (memory.stored is U32)
        )
        return [np.where(is_too_large, 2**32 - 1, indices[0]), *indices[1:]]


@register_interpreter
class WorkgroupLeftovers(Interpreter):
    """workgroup memory is not zero-initialized"""

    access = Access.WORKGROUP

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for memory in self.memories.values():
            if memory.buffer.access is self.access:
                to_bits(memory.elements)[...] = 1


@register_interpreter
class PrivateLeftovers(WorkgroupLeftovers):
    """private memory is not zero-initialized"""

    access = Access.PRIVATE


@register_interpreter
class BarrierOnlyForSubgroups(Interpreter):
    """a barrier synchronizes only within each subgroup, as in divergent control flow"""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        invocations = np.arange(self.invocation_count)
        owners = np.cumsum(invocations % self.workgroup_size % _SUBGROUP_SIZE == 0) - 1
        for name, memory in self.memories.items():
            if memory.buffer.access is Access.WORKGROUP:
                shape = (owners[-1] + 1, *memory.dims, *memory.elements.shape[1:])
                self.memories[name] = Memory(
                    memory.buffer, np.zeros(shape, memory.elements.dtype), owners
                )


@register_interpreter
class ByteStoresCollide(Interpreter):
    """concurrent stores to different bytes of one word lose all bytes but one"""

    def execute_statement(self, site: Site, values: list[Values]) -> None:
        node = site.statement
        saved_mask = self.active
        if node.kind == "store" and not node.view:
            buffer = self.memories[node.buffer].buffer
            if buffer.element is BYTES and buffer.access.from_host:
                winners = np.unique(values[0][saved_mask] // 4, return_index=True)[1]
                self.active = np.isin(
                    np.arange(self.invocation_count), np.flatnonzero(saved_mask)[winners]
                )
                super().execute_statement(site, values)
                self.active = saved_mask
                return
        super().execute_statement(site, values)


@register_interpreter
class LengthIncludesPadding(Interpreter):
    """the length of a buffer of bytes is rounded up to a word"""

    def evaluate_node(self, node: e.Expr, values: list[Values]) -> Values:
        correct = super().evaluate_node(node, values)
        is_padded = node.kind == "buf_len" and self.memories[node.buffer].stored is BYTES
        return (correct + 3) // 4 * 4 if is_padded else correct


@register_interpreter
class SignedAtomicsUnsigned(Interpreter):
    """atomic `min` and `max` compare i32 values as u32"""

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        memory = self.memories[node.buffer]
        if memory.stored is not I32 or node.op not in ("min", "max"):
            return super().execute_atomic(node, values)
        memory.elements ^= -(2**31)
        old_values = super().execute_atomic(node, [*values[:-1], values[-1] ^ -(2**31)])
        memory.elements ^= -(2**31)
        return np.where(old_values == 0, 0, old_values ^ -(2**31))


@register_interpreter
class AtomicsLoseUpdates(Interpreter):
    """concurrent atomic adds to one element lose all updates but one"""

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        if (
            node.op == "add"
            and self.memories[node.buffer].buffer.access.from_host
            and not node.inner
        ):
            winners = np.isin(
                np.arange(self.invocation_count), np.unique(values[0], return_index=True)[1]
            )
            values = [values[0], np.where(winners, values[1], 0)]
        return super().execute_atomic(node, values)


@register_interpreter
class CompareExchangeIsWeak(Interpreter):
    """`compare_exchange` fails spuriously in one invocation of 32"""

    def execute_atomic(self, node: e.Atomic, values: list[Values]) -> Values:
        if node.expected:
            values = [
                *values[:-2],
                np.where(self.invocation_indices % 32 == 6, values[-1], values[-2]),
                values[-1],
            ]
        return super().execute_atomic(node, values)


register_expression_mutant(
    "atomic_gives_new_value",
    "atomic `add` returns the new value",
    "atomic",
    [U32],
    lambda step: step.correct + step.values[-1] if step.node.op == "add" else None,
)
