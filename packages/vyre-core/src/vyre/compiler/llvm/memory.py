"""Loads, stores and atomics of a gang. None touches a byte outside its buffer.

A uniform index gives a scalar access, consecutive indices a vector access, and any others a gather
or a scatter. Each has a fast path for lanes that are all in bounds, and else calls a lane loop.
"""

from collections.abc import Sequence
from typing import Literal

from vyre.compiler.llvm.assembly import I32, PTR, VOID, LlvmType, Register, make_constant, make_zero
from vyre.compiler.llvm.buffers import (
    BufferPointer,
    get_storage_bytes,
    get_storage_type,
    narrow_component,
    widen_component,
)
from vyre.compiler.llvm.gang import ALL_LANES, LANE_INDICES, Gang, GangValue
from vyre.compiler.llvm.lane_loops import define_lane_loop
from vyre.compiler.llvm.target import LlvmTarget
from vyre_spec import U32, Access, Type
from vyre_spec.types import get_stored_type

_ZEROS = "zeros"
_MIN_STREAMED_BYTES = 64 << 20


class MemoryAccess:
    """One access by `gang` to the row-major `index` of `memory`, in the lanes of `is_in_bounds`.

    It moves the type `view`, or else one element. A vector `index` is tested at run time for
    `predicted_stride`. If `is_unpredictable`, a scalar store tests its bounds without a branch.
    """

    def __init__(
        self,
        gang: Gang,
        target: LlvmTarget,
        memory: BufferPointer,
        index: GangValue,
        is_in_bounds: GangValue = ALL_LANES,
        view: Type | None = None,
        *,
        predicted_stride: int | None = None,
        is_unpredictable: bool = False,
    ) -> None:
        self._gang = gang
        self._builder = gang.builder
        self._target = target
        self._memory = memory
        self._is_in_bounds = is_in_bounds
        self._is_unpredictable = is_unpredictable
        self._is_private = memory.buffer.access is Access.PRIVATE
        self._index = self._interleave_index(index) if self._is_private else index
        self._stride = self._index.stride
        if not (self._index.is_scalar or self._is_private):
            self._stride = predicted_stride or 0
        self._element_type = get_stored_type(memory.buffer.element)
        self._type = view or self._element_type
        self._access_bytes = get_storage_bytes(self._type)
        self._is_view = self._access_bytes > get_storage_bytes(self._element_type)
        self._component_bytes = self._access_bytes // self._type.lanes
        self._storage_type = get_storage_type(self._type)

    def load(self) -> list[GangValue]:
        """Return the loaded value, or each component of a vector."""
        b = self._builder
        if self._index.is_uniform and self._is_in_bounds.is_uniform:
            data = self._load_scalar()
        elif self._stride > 0:
            data = self._load_linear()
        else:
            data = self._gather()
        component_count = self._type.lanes
        components = [data]
        if component_count > 1:
            lanes = range(data.type.lane_count)
            components = [
                b.shuffle(data, lanes[k::component_count]) for k in lanes[:component_count]
            ]
        return [widen_component(self._gang, component, self._type) for component in components]

    def store(self, components: Sequence[GangValue]) -> None:
        """Store `components`: a value, or the components of a vector."""
        b = self._builder
        gang = self._gang
        operands = self._index, self._is_in_bounds, *components
        if all(operand.is_uniform for operand in operands):
            parts = [narrow_component(b, x.register, self._type) for x in components]
            self._store_scalar(b.concatenate(parts))
            return
        data = b.interleave(
            [narrow_component(b, gang.to_operand(x), self._type) for x in components]
        )
        if self._stride == 1:
            self._store_consecutive(data)
        elif self._stride > 1:
            self._store_strided(data)
        else:
            self._scatter(data)

    # Loads return the bytes of all lanes in memory order.

    def _load_scalar(self) -> Register:
        b = self._builder
        index = self._index.register
        return b.choose(
            self._test_whole_access(index),
            lambda: b.load(self._storage_type, self._get_address(index)),
            lambda: (
                self._load_with_lane_loop(1) if self._is_view else make_zero(self._storage_type)
            ),
            is_likely=True,
        )

    def _load_linear(self) -> Register:
        b = self._builder
        index = self._get_linear_index()

        def load_all_lanes() -> Register:
            if index.stride == 1:
                return b.load(self._get_data_type(), self._get_address(index.register))
            addresses = self._get_lane_addresses(index)
            return b.concatenate([b.load(self._storage_type, address) for address in addresses])

        is_often_wrong = index is not self._index and not self._is_view
        load_otherwise = self._gather if is_often_wrong else self._load_with_lane_loop
        return b.choose(self._test_linear_access(index), load_all_lanes, load_otherwise, True)

    def _gather(self) -> Register:
        b = self._builder
        gang = self._gang
        mask = gang.intersect(gang.mask, self._is_in_bounds)
        if not self._is_view:
            return self._gather_whole_accesses(mask)
        capacity = b.splat(self._get_capacity(), gang.lane_count)
        is_partial = b.compare("icmp uge", gang.to_vector(self._index), capacity)
        return b.choose(
            b.reduce_lanes("or", b.apply("and", is_partial, gang.to_operand(mask))),
            self._load_with_lane_loop,
            lambda: self._gather_whole_accesses(mask),
            is_likely=False,
        )

    def _gather_whole_accesses(self, mask: GangValue) -> Register:
        """Load the lanes of `mask` without a branch. The others read index 0, and give zero."""
        b = self._builder
        gang = self._gang
        zeros = make_zero(self._get_data_type())
        index = self._index
        pointer = self._memory.pointer
        if self._has_hardware_gather():
            addresses = self._get_address(gang.to_vector(index))
            return b.call(
                zeros.type, "@llvm.masked.gather", addresses, gang.to_operand(mask), zeros
            )
        if mask != ALL_LANES:
            index = GangValue(U32, gang.blend(mask, gang.to_vector(index), 0))
            b.module.definitions[_ZEROS] = f"@{_ZEROS} = private constant i128 0"
            is_empty = b.compare("icmp eq", self._get_capacity(), 0)
            pointer = b.select(is_empty, Register(PTR, f"@{_ZEROS}"), pointer)
        addresses_by_lane = [
            b.offset(pointer, gang.get_lane(index, lane), self._access_bytes)
            for lane in range(gang.lane_count)
        ]
        data = b.concatenate([b.load(self._storage_type, x) for x in addresses_by_lane])
        if self._is_in_bounds == ALL_LANES:
            return data
        return b.select(self._expand_mask(self._is_in_bounds), data, zeros)

    def _load_with_lane_loop(self, lane_count: int | None = None) -> Register:
        data_type = self._get_data_type(lane_count)
        pointer = self._builder.spill(make_zero(data_type))
        self._call_lane_loop("load", pointer, lane_count)
        return self._builder.load(data_type, pointer)

    # Stores take the bytes of all lanes in memory order.

    def _store_scalar(self, data: Register) -> None:
        b = self._builder
        index = self._index.register
        if self._is_unpredictable and not self._is_view:
            unused = b.allocate(data.type)
            b.store(data, b.select(self._is_in_bounds.register, self._get_address(index), unused))
            return

        def store_in_bounds_part() -> None:
            if self._is_view:
                self._call_lane_loop("store", b.spill(data), 1)

        b.if_else(
            self._test_whole_access(index),
            lambda: b.store(data, self._get_address(index)),
            store_in_bounds_part,
            is_likely=True,
        )

    def _store_strided(self, data: Register) -> None:
        b = self._builder
        gang = self._gang
        index = self._get_linear_index()
        component_count = self._type.lanes

        def store_all_lanes() -> None:
            for lane, address in enumerate(self._get_lane_addresses(index)):
                first = lane * component_count
                b.store(b.shuffle(data, range(first, first + component_count)), address)

        is_fast = b.apply("and", self._test_linear_access(index), gang.test_all(gang.mask))
        b.if_else(is_fast, store_all_lanes, lambda: self._scatter(data), is_likely=True)

    def _store_consecutive(self, data: Register) -> None:
        b = self._builder
        gang = self._gang
        index = self._get_linear_index()
        address = self._get_address(index.register)
        is_fast = self._test_linear_access(index)

        def store_all_lanes() -> None:
            if self._memory.is_streamed and gang.mask == ALL_LANES:
                self._store_streaming(data, address)
            else:
                b.store(data, address)

        def store_active_lanes() -> None:
            mask = self._expand_mask(gang.mask)
            if self._memory.buffer.access.from_host:
                b.call(VOID, "@llvm.masked.store", data, address, mask)
            else:  # no other thread can see this memory
                b.store(b.select(mask, data, b.load(data.type, address)), address)

        def store_with_mask() -> None:
            is_likely = True if gang.mask.summary else None
            b.if_else(gang.test_all(gang.mask), store_all_lanes, store_active_lanes, is_likely)

        emit_fast_path = store_all_lanes
        if gang.mask != ALL_LANES:
            is_shared = self._memory.buffer.access.from_host
            if is_shared and not self._target.has_masked_store(self._component_bytes):
                is_fast = b.apply("and", is_fast, gang.test_all(gang.mask))
            else:
                emit_fast_path = store_with_mask if is_shared else store_active_lanes
        b.if_else(
            is_fast,
            emit_fast_path,
            lambda: self._call_lane_loop("store", b.spill(data)),
            is_likely=True,
        )

    def _store_streaming(self, data: Register, address: Register) -> None:
        """Store `data` at `address`, bypassing the cache if the buffer is too large for it.

        A non-temporal store avoids reading the cache line first.
        """
        b = self._builder
        min_count = _MIN_STREAMED_BYTES // get_storage_bytes(self._element_type)
        is_large = b.compare("icmp uge", self._get_element_count(), min_count)
        misalignment = b.apply("and", b.convert("ptrtoint", address, "i64"), 15)
        b.if_else(
            b.apply("and", is_large, b.compare("icmp eq", misalignment, 0)),
            lambda: b.store_nontemporal(data, address),
            lambda: b.store(data, address),
        )

    def _scatter(self, data: Register) -> None:
        b = self._builder
        gang = self._gang
        if self._is_view or not self._has_hardware_gather():
            self._call_lane_loop("store", b.spill(data))
            return
        mask = gang.to_operand(gang.intersect(gang.mask, self._is_in_bounds))
        addresses = self._get_address(gang.to_vector(self._index))
        b.call(VOID, "@llvm.masked.scatter", data, addresses, mask)

    # Addresses and bounds.

    def _interleave_index(self, index: GangValue) -> GangValue:
        """Return the flat index of `index` in a private array, which holds every lane's copy."""
        b = self._builder
        gang = self._gang
        if gang.lane_count == 1:
            return index
        if index.is_uniform:
            return GangValue(U32, b.apply("mul", index.register, gang.lane_count), stride=1)
        rows = b.apply("mul", gang.to_vector(index), gang.lane_count)
        return GangValue(U32, b.apply("add", rows, gang.to_vector(LANE_INDICES)))

    def _get_linear_index(self) -> GangValue:
        """Return the index as a scalar and a stride, which is a prediction for a vector."""
        if self._index.is_scalar:
            return self._index
        return GangValue(U32, self._gang.get_lane(self._index, 0), self._stride)

    def _test_whole_access(self, index: Register) -> Register:
        if self._is_view:
            return self._builder.compare("icmp ult", index, self._get_capacity())
        return self._is_in_bounds.register

    def _test_linear_access(self, index: GangValue) -> Register:
        """Return whether the accesses of all lanes, active or not, are whole and at `index`."""
        b = self._builder
        gang = self._gang
        tests = []
        # Under a mask, the optimizer may have proved only that the active lanes are in bounds.
        if self._is_view or gang.mask != ALL_LANES or index.stride > 1 or index is not self._index:
            tests.append(gang.test_last_lane("lt", index, self._get_capacity()))
        if not tests or len(self._memory.dimensions) > 1 or self._is_private:
            tests.append(gang.test_all(self._is_in_bounds))
        if index is not self._index:
            matches = b.compare("icmp eq", gang.to_vector(index), self._index.register)
            tests.append(b.reduce_lanes("and", matches))
        result = tests[0]
        for test in tests[1:]:
            result = b.apply("and", result, test)
        return result

    def _get_address(self, index: Register) -> Register:
        return self._builder.offset(self._memory.pointer, index, self._access_bytes)

    def _get_lane_addresses(self, index: GangValue) -> list[Register]:
        """Return the address of each lane of the linear `index`, which does not wrap."""
        first = self._get_address(index.register)
        lane_bytes = index.stride * self._access_bytes
        return [self._builder.offset(first, k * lane_bytes) for k in range(self._gang.lane_count)]

    def _get_element_count(self) -> Register:
        element_count = make_constant(I32, self._gang.lane_count if self._is_private else 1)
        for length in self._memory.dimensions:
            element_count = self._builder.apply("mul", element_count, length)
        return element_count

    def _get_capacity(self) -> Register:
        """Return the number of whole accesses that the buffer holds."""
        access_length = self._access_bytes // get_storage_bytes(self._element_type)
        return self._builder.apply("udiv", self._get_element_count(), access_length)

    def _call_lane_loop(
        self, direction: Literal["load", "store"], data: Register, lane_count: int | None = None
    ) -> None:
        """Load or store each active lane that is in bounds, as `direction` says.

        `data` points to the lanes' values. With a `lane_count` of 1, only the uniform element is
        accessed.
        """
        b = self._builder
        gang = self._gang
        if lane_count == 1:
            indices = self._index.register
            mask = self._is_in_bounds.register
        else:
            indices = gang.to_vector(self._index)
            mask = gang.to_operand(gang.intersect(gang.mask, self._is_in_bounds))
        element_count = b.convert("zext", self._get_element_count(), "i64")
        buffer_bytes = b.apply("mul", element_count, get_storage_bytes(self._element_type))
        function = define_lane_loop(b.module, direction, self._access_bytes, is_view=self._is_view)
        arguments = data, b.spill(indices), b.pack_mask(mask), self._memory.pointer, buffer_bytes
        b.call(VOID, function, *arguments)

    # Types.

    def _has_hardware_gather(self) -> bool:
        return self._target.has_avx512 and self._type.lanes == 1 and self._access_bytes >= 4

    def _get_data_type(self, lane_count: int | None = None) -> LlvmType:
        lane_count = lane_count or self._gang.lane_count
        return self._storage_type.with_lanes(lane_count * self._type.lanes)

    def _expand_mask(self, mask: GangValue) -> Register:
        """Return `mask` with each lane repeated for each component."""
        predicate = self._gang.to_operand(mask)
        if self._type.lanes == 1:
            return predicate
        lanes = range(self._get_data_type().lane_count)
        return self._builder.shuffle(predicate, [lane // self._type.lanes for lane in lanes])
