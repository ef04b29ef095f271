"""Workgroup collectives, on subgroup shuffles where available and on shared memory otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vyre.compiler.lowering.workgroup_scan import convert_to_exclusive_scan, emit_inclusive_scan
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.compiler.wgsl.intrinsics import BROADCAST_SLOT, Intrinsic
from vyre.compiler.wgsl.type_legalizer import TypeLegalizer, get_word_type
from vyre_spec import U32, VEC2U32, Access, Buffer, Memory, Type, Value
from vyre_spec.limits import U32_MAX
from vyre_spec.operators import COLLECTIVE_IDENTITIES
from vyre_spec.types import FLOATS

_MAX_SUBGROUPS = 32
_MAX_RANK_BITS = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class _ScratchMemory(Memory):
    """Shared memory with one value of any scalar type per invocation, and no bounds checks."""

    code: TypeLegalizer
    storage: Memory

    def _load(self, indices: Sequence[Value]) -> Value:
        return self.code.join_words(self.code.split_words(self.storage[indices[0]]), self.type)

    def _store(self, indices: Sequence[Value], value: Value) -> None:
        words = self.code.split_words(value)
        self.storage[indices[0]] = self.code.join_words(words, self.storage.type)


class CollectiveLowering:
    """Emits collectives into `builder`, declaring shared memory for them on first use."""

    def __init__(self, builder: TypeLegalizer) -> None:
        self._builder = builder
        self._workgroup_size = builder.header.workgroup_invocations
        self._scratch_storage: dict[Type, Memory] = {}

    def emit_reduction(self, op: str, value: Value, *, is_scan: bool) -> Value:
        """Return `op` over `value` in the whole workgroup, or if `is_scan` its exclusive scan."""
        b = self._builder
        identity = b.lit_from_bits(COLLECTIVE_IDENTITIES[op].bits(value.type), value.type)
        max_workgroup_size = b.target.subgroup_size * _MAX_SUBGROUPS
        # Subgroups reassociate the operands, which would change a float result.
        if value.type not in FLOATS and 1 < self._workgroup_size <= max_workgroup_size:
            return self._reduce_with_subgroups(op, value, identity, is_scan=is_scan)
        scratch = self._get_scratch(value.type)
        inclusive = emit_inclusive_scan(b, scratch, op, value)
        if is_scan:
            return convert_to_exclusive_scan(b, scratch, inclusive, identity)
        return self.emit_broadcast(inclusive, b.lit(self._workgroup_size - 1))

    def emit_broadcast(self, value: Value, source: Value) -> Value:
        """Return the `value` of invocation `source`, or zero if there is no such invocation.

        This uses `workgroupUniformLoad`, so that a WGSL compiler knows that the result is uniform.
        """
        b = self._builder
        words = b.split_words(value)
        slot = self._broadcast_slot
        with b.if_(b.position() == source):
            slot[0] = b.vector(words[0], words[-1])
        loaded = b.call_convergent_intrinsic(Intrinsic.WORKGROUP_UNIFORM_LOAD, VEC2U32)
        words = [
            (source < self._workgroup_size).select(word, 0) for word in loaded.lanes[: len(words)]
        ]
        return b.join_words(words, value.type)

    def emit_rank(self, key: Value, bit_count: int) -> Value:
        """Return how many earlier invocations have a `key` with the same low `bit_count` bits.

        Each bit of the keys becomes a bit plane over the workgroup. Intersecting the planes, or
        their complements, gives the mask of equal keys.
        """
        b = self._builder
        planes = self._bit_planes
        local_index = b.position()
        b.barrier()
        for offset in range(0, planes.buffer.count or 0, self._workgroup_size):
            with b.if_(local_index + offset < planes.length):
                planes[local_index + offset] = 0
        b.barrier()
        word_index = local_index / 32
        lane_mask = 1 << local_index
        for bit in range(bit_count):
            with b.if_(((key >> bit) & 1) != 0):
                planes.atomic("or", word_index * _MAX_RANK_BITS + bit, lane_mask)
        b.barrier()
        rank = b.var(0)
        with b.loop(word_index + 1) as other_index:
            matches = (other_index < word_index).select(U32_MAX, lane_mask - 1)
            for bit in range(bit_count):
                matches &= planes[other_index * _MAX_RANK_BITS + bit] ^ (((key >> bit) & 1) - 1)
            rank += matches.popcount()
        return rank.get()

    def _reduce_with_subgroups(
        self, op: str, value: Value, identity: Value, *, is_scan: bool
    ) -> Value:
        """Reduce `value` by `op` over the workgroup, or scan it exclusively if `is_scan`.

        `identity` is that of `op`. This uses subgroup shuffles, and shared memory between
        subgroups. Subgroup reductions are avoided, because NVIDIA 580 can run one under a stale
        predicate.
        """
        b = self._builder
        subgroup_totals = self._get_scratch(value.type)
        local_index = b.position()
        subgroup_size = b.target.subgroup_size
        subgroup_id = local_index / subgroup_size
        lane_id = local_index % subgroup_size

        def shuffle_up(operand: Value, distance: int) -> Value:
            words = [
                b.call_convergent_intrinsic(Intrinsic.SHUFFLE_UP, U32, word, b.lit(distance))
                for word in b.split_words(operand)
            ]
            return (lane_id >= distance).select(b.join_words(words, operand.type), identity)

        b.barrier()
        for step in range((min(subgroup_size, self._workgroup_size) - 1).bit_length()):
            value = b.apply(op, shuffle_up(value, 1 << step), value)
        result = shuffle_up(value, 1) if is_scan else identity
        with b.if_((lane_id == subgroup_size - 1) | (local_index == self._workgroup_size - 1)):
            subgroup_totals[subgroup_id] = value
        b.barrier()
        for other_id in range(ceil_div(self._workgroup_size, subgroup_size) - is_scan):
            total = subgroup_totals[other_id]
            if is_scan:
                total = (subgroup_id > other_id).select(total, identity)
            result = b.apply(op, result, total)
        return result

    def _declare_shared(self, name: str, element: Type, count: int) -> Memory:
        buffer = Buffer(name=name, access=Access.WORKGROUP, element=element, count=count)
        return self._builder.declare(buffer)

    def _get_scratch(self, type_: Type) -> Memory:
        """Return scratch memory for values of `type_`. Types with one word count share storage."""
        element = VEC2U32 if get_word_type(type_) is VEC2U32 else U32
        storage = self._scratch_storage.get(element)
        if storage is None:
            storage = self._declare_shared(f"scratch_{element}", element, self._workgroup_size)
            self._scratch_storage[element] = storage
        return _ScratchMemory(
            code=self._builder, buffer=storage.buffer, view_type=type_, storage=storage
        )

    @cached_property
    def _broadcast_slot(self) -> Memory:
        return self._declare_shared(BROADCAST_SLOT, VEC2U32, 1)

    @cached_property
    def _bit_planes(self) -> Memory:
        word_count = ceil_div(self._workgroup_size, 32) * _MAX_RANK_BITS
        return self._declare_shared("bit_planes", U32, word_count)
