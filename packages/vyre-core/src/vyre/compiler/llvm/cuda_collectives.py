"""Workgroup collectives for NVIDIA GPUs: warp instructions, and shared memory between warps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from vyre.compiler.llvm.collectives import CollectiveLowering
from vyre.compiler.llvm.cuda_abi import WARP_SIZE
from vyre.compiler.llvm.cuda_instructions import WarpIntrinsic
from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre.compiler.lowering.workgroup_scan import convert_to_exclusive_scan, emit_inclusive_scan
from vyre.compiler.passes.arithmetic import ceil_div
from vyre_spec import BOOL, BYTES, U32, VEC2U32, Buffer, Memory, Type, Value
from vyre_spec.builder import Operand
from vyre_spec.limits import U32_MAX
from vyre_spec.types import FLOATS

_MAX_RANK_KEYS = 256


class WarpCollectives(CollectiveLowering):
    """Floats use warps only where that follows the IR's tree.

    Nothing uses `redux.sync`, which NVIDIA's compiler can schedule before its own predicate.
    """

    def __init__(self, builder: TypeLegalizer, declare_buffer: Callable[[Buffer], Memory]) -> None:
        super().__init__(builder, declare_buffer)
        self._warp_count = ceil_div(self._size, WARP_SIZE)

    def emit_reduction(self, op: str, value: Value) -> Value:
        b = self._builder
        last_position = b.lit(self._size - 1)
        if value.type in FLOATS and self._warp_count > 1 and self._size % WARP_SIZE:
            inclusive = emit_inclusive_scan(b, self._get_tree_scratch(value.type), op, value)
            return self.emit_broadcast(inclusive, last_position)
        warp_total = self._scan_warp(op, value)
        if self._warp_count == 1:
            return self.emit_broadcast(warp_total, last_position)
        totals = self._exchange_warp_totals(warp_total)
        while len(totals) > 1:  # the tree pairs its operands from the last one back
            unpaired_count = len(totals) % 2
            pairs = zip(totals[unpaired_count::2], totals[unpaired_count + 1 :: 2], strict=True)
            totals = totals[:unpaired_count] + [b.apply(op, *pair) for pair in pairs]
        return totals[0]

    def emit_scan(self, op: str, value: Value) -> Value:
        b = self._builder
        identity = self._get_identity(op, value.type)
        if value.type in FLOATS and self._warp_count > 1:
            scratch = self._get_tree_scratch(value.type)
            inclusive = emit_inclusive_scan(b, scratch, op, value)
            return convert_to_exclusive_scan(b, scratch, inclusive, identity)
        inclusive = self._scan_warp(op, value)
        result = (self._lane_id > 0).select(self._shuffle_up(inclusive, 1), identity)
        if self._warp_count > 1:
            for warp_id, total in enumerate(self._exchange_warp_totals(inclusive)[:-1]):
                result = (self._warp_id > warp_id).select(b.apply(op, result, total), result)
        return result

    def emit_broadcast(self, value: Value, source: Value) -> Value:
        b = self._builder
        if self._warp_count == 1:
            lane = source.min(self._size - 1)
            result = self._shuffle(WarpIntrinsic.SHUFFLE, value, lane, WARP_SIZE - 1)
        else:
            slot = self._get_scratch("result", value.type, 1)
            with self._write_scratch(), b.if_(b.position() == source):
                slot[0] = value
            result = slot[0]
        return (source < self._size).select(result, b.lit_from_bits(0, value.type))

    def emit_rank(self, key: Value, bit_count: int) -> Value:
        b = self._builder
        key %= 1 << bit_count
        member_mask = self._get_member_mask()
        peers = member_mask
        for bit in range(bit_count):
            is_set = (key & (1 << bit)) != 0
            votes = self._call(WarpIntrinsic.BALLOT, member_mask, is_set)
            peers &= is_set.select(votes, ~votes)
        rank = (peers & ((1 << self._lane_id) - 1)).popcount()
        if self._warp_count == 1:
            return rank
        # Each warp has a row, which counts its lanes by key.
        counts = self._get_scratch("counts", BYTES, self._warp_count * _MAX_RANK_KEYS)
        words = counts.view(U32)
        with self._write_scratch():
            for offset in range(0, self._warp_count * _MAX_RANK_KEYS // 4, self._size):
                words[b.position() + offset] = 0
        with b.if_(rank == 0):
            counts[self._warp_id * _MAX_RANK_KEYS + key] = peers.popcount()
        b.barrier(storage=False)
        for warp_id in range(self._warp_count - 1):
            rank += (self._warp_id > warp_id).select(counts[key + warp_id * _MAX_RANK_KEYS], 0)
        return rank

    @property
    def _lane_id(self) -> Value:
        return self._builder.position() % WARP_SIZE

    @property
    def _warp_id(self) -> Value:
        return self._builder.position() / WARP_SIZE

    def _get_member_mask(self) -> Value:
        """Return a bit for each lane of this warp. The workgroup's last warp may have fewer."""
        b = self._builder
        is_full_warp = b.position() < self._size - self._size % WARP_SIZE
        return is_full_warp.select(b.lit(U32_MAX), (1 << (self._size % WARP_SIZE)) - 1)

    def _get_tree_scratch(self, type_: Type) -> Memory:
        return self._get_scratch("operands", type_, self._size)

    def _scan_warp(self, op: str, value: Value) -> Value:
        """Return the inclusive Hillis-Steele scan of `value` by `op` within each warp."""
        for step in range((min(self._size, WARP_SIZE) - 1).bit_length()):
            combined = self._builder.apply(op, self._shuffle_up(value, 1 << step), value)
            value = (self._lane_id >= 1 << step).select(combined, value)
        return value

    def _exchange_warp_totals(self, value: Value) -> list[Value]:
        """Return the `value` of the last lane of each warp."""
        b = self._builder
        totals = self._get_scratch("totals", value.type, self._warp_count)
        is_last_lane = (self._lane_id == WARP_SIZE - 1) | (b.position() == self._size - 1)
        with self._write_scratch(), b.if_(is_last_lane):
            totals[self._warp_id] = value
        return [totals[warp_id] for warp_id in range(self._warp_count)]

    @contextmanager
    def _write_scratch(self) -> Iterator[None]:
        """Order the stores in the block after all earlier loads, and before all later ones."""
        self._builder.barrier(storage=False)
        yield
        self._builder.barrier(storage=False)

    def _shuffle_up(self, value: Value, distance: int) -> Value:
        return self._shuffle(WarpIntrinsic.SHUFFLE_UP, value, distance, 0)

    def _shuffle(self, intrinsic: WarpIntrinsic, value: Value, lane: Operand, bound: int) -> Value:
        """Apply the shuffle `intrinsic` to each word of `value`.

        `lane` is the source lane or the distance to it, and `bound` the lane at which that clamps.
        """
        b = self._builder
        mask = self._get_member_mask()
        words = [self._call(intrinsic, mask, word, lane, bound) for word in self._split(value)]
        if value.type is BOOL:
            return words[0] != 0
        return b.reinterpret(b.vector(*words) if len(words) > 1 else words[0], value.type)

    def _split(self, value: Value) -> Sequence[Value]:
        if value.type is BOOL:
            return [value.cast(U32)]
        if value.type.bits == 64:
            return self._builder.reinterpret(value, VEC2U32).lanes
        return [self._builder.reinterpret(value, U32)]

    def _call(self, intrinsic: WarpIntrinsic, *operands: Operand) -> Value:
        """Emit `intrinsic` on `operands`, without CSE, since other lanes are its inputs too."""
        return self._builder.emit_call(intrinsic, U32, list(map(self._builder.to_value, operands)))
