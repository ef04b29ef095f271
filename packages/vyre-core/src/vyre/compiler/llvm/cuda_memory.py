"""Loads and stores of a GPU thread. None touches a byte outside its buffer.

A *wide* access moves several elements or words with one instruction, which needs an aligned
address. Borrowed memory may have none, and may end inside such an access, so then a slow path moves
one element or word at a time. It is an inline loop, since a call would take registers from the
whole kernel.
"""

from collections.abc import Sequence

from vyre.compiler.llvm.assembly import I32, I64, LlvmType, Register, make_zero
from vyre.compiler.llvm.buffers import (
    BufferPointer,
    get_static_bytes,
    get_storage_bytes,
    get_storage_type,
    narrow_component,
    widen_component,
)
from vyre.compiler.llvm.gang import Gang, GangValue
from vyre_spec import Type
from vyre_spec.types import VECTORS, get_stored_type


class ThreadAccess:
    """One access by `gang`, a single thread, to the row-major `index` of `memory`.

    It moves the type `view`, or else one element, if `is_in_bounds`.
    """

    def __init__(
        self,
        gang: Gang,
        memory: BufferPointer,
        index: Register,
        is_in_bounds: Register,
        view: Type | None,
    ) -> None:
        self._gang = gang
        self._builder = gang.builder
        self._memory = memory
        self._index = index
        element_type = get_stored_type(memory.buffer.element)
        self._type = view or element_type
        self._storage_type = get_storage_type(self._type)
        self._element_bytes = get_storage_bytes(element_type)
        self._access_bytes = get_storage_bytes(self._type)
        self._address = self._builder.offset(memory.pointer, index, self._access_bytes)
        self._unit_bytes = min(self._element_bytes, 4)
        self._unit_type = LlvmType(f"i{8 * self._unit_bytes}")
        self._integer_type = LlvmType(f"i{8 * self._access_bytes}")
        is_wide = self._type is not element_type or self._type in VECTORS
        self._has_slow_path = is_wide and (
            memory.buffer.access.from_host
            or get_static_bytes(memory.buffer) % self._access_bytes != 0
        )
        self._is_fast = self._test_wide_access() if self._has_slow_path else is_in_bounds

    def load(self) -> list[GangValue]:
        """Return the loaded value, or each component of a vector."""
        b = self._builder
        type_ = self._storage_type
        data = b.choose(
            self._is_fast,
            self._load_unchecked,
            lambda: self._load_slowly() if self._has_slow_path else make_zero(type_),
            is_likely=True,
        )
        return self._split_data(data)

    @staticmethod
    def load_together(accesses: Sequence["ThreadAccess"]) -> list[list[GangValue]]:
        """Return the `load` of each of `accesses`, which have one bounds check and are not wide."""
        b = accesses[0]._builder
        slots = [b.spill(make_zero(access._storage_type)) for access in accesses]
        with b.if_(accesses[0]._is_fast, is_likely=True):
            for access, slot in zip(accesses, slots, strict=True):
                b.store(access._load_unchecked(), slot)
        return [
            access._split_data(b.load(access._storage_type, slot))
            for access, slot in zip(accesses, slots, strict=True)
        ]

    def store(self, components: Sequence[GangValue]) -> None:
        """Store `components`: a value, or the components of a vector."""
        b = self._builder
        data = b.concatenate([narrow_component(b, x.register, self._type) for x in components])
        b.if_else(
            self._is_fast,
            lambda: b.store(data, self._address, self._access_bytes),
            lambda: self._store_slowly(data) if self._has_slow_path else None,
            is_likely=True,
        )

    def _load_unchecked(self) -> Register:
        return self._builder.load(self._storage_type, self._address, self._access_bytes)

    def _split_data(self, data: Register) -> list[GangValue]:
        lanes = range(data.type.lane_count)
        components = [self._builder.extract_lane(data, lane) for lane in lanes]
        return [widen_component(self._gang, component, self._type) for component in components]

    def _test_wide_access(self) -> Register:
        """Return whether the access is aligned and whole. Only the comparison needs the index."""
        b = self._builder
        access_length = self._access_bytes // self._element_bytes
        capacity = b.apply("udiv", self._memory.dimensions[0], access_length)
        if self._memory.buffer.access.from_host:
            address = b.convert("ptrtoint", self._memory.pointer, "i32")
            is_aligned = b.compare("icmp eq", b.apply("and", address, self._access_bytes - 1), 0)
            capacity = b.select(is_aligned, capacity, 0)
        return b.compare("icmp ult", self._index, capacity)

    def _load_slowly(self) -> Register:
        """Load the units that lie in the buffer, last first, and zeros for the others."""
        b = self._builder
        unit_count = self._count_units()
        slot = b.spill(make_zero(self._integer_type))
        with b.for_range(make_zero(I32), unit_count, may_unroll=False) as step:
            unit_index = b.apply("add", unit_count, b.invert(step))
            address = b.offset(self._address, unit_index, self._unit_bytes)
            unit = b.load(self._unit_type, address, self._unit_bytes)
            shifted = b.apply("shl", b.load(self._integer_type, slot), 8 * self._unit_bytes)
            b.store(b.apply("or", shifted, b.convert("zext", unit, shifted.type.element)), slot)
        return b.load(self._storage_type, slot)

    def _store_slowly(self, data: Register) -> None:
        """Store the units of `data` that lie in the buffer."""
        b = self._builder
        slot = b.spill(data)
        with b.for_range(make_zero(I32), self._count_units(), may_unroll=False) as unit_index:
            bits = b.load(self._integer_type, slot)
            address = b.offset(self._address, unit_index, self._unit_bytes)
            b.store(b.convert("trunc", bits, self._unit_type.element), address, self._unit_bytes)
            b.store(b.apply("lshr", bits, 8 * self._unit_bytes), slot)

    def _count_units(self) -> Register:
        """Return how many of the access's units, each an element or a word, lie in the buffer."""
        b = self._builder
        length, index = (
            b.convert("zext", x, "i64") for x in (self._memory.dimensions[0], self._index)
        )
        access_units = self._access_bytes // self._unit_bytes
        buffer_units = b.apply("mul", length, self._element_bytes // self._unit_bytes)
        remaining = b.call(I64, "@llvm.usub.sat", buffer_units, b.apply("mul", index, access_units))
        return b.convert("trunc", b.minimum(remaining, access_units), "i32")
