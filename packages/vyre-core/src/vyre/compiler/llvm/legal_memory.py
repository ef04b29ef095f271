"""Lowers accesses to flat ones that carry their bounds check as a predicate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from vyre.compiler.llvm.type_legalizer import TypeLegalizer
from vyre.compiler.lowering.bounds_checks import BoundsCheckedMemory
from vyre.compiler.passes.simplify import ValueNumberedMemory
from vyre_spec import U32, VEC2U32, Access, Buffer, Memory, Value
from vyre_spec.types import VECTORS, get_stored_type


@dataclass(frozen=True, eq=False)
class _PredicatedMemory(BoundsCheckedMemory):
    code: TypeLegalizer

    def load_dimension(self, axis: int) -> Value:
        return Memory.dim(self, axis)

    def check_bounds(self, indices: Sequence[Value]) -> tuple[Value, Value]:
        if self.access_length == 1:
            index, is_in_bounds = super().check_bounds(indices)
        else:
            index = indices[0]
            has_tail = self.length % self.access_length != 0
            is_in_bounds = index < self.length / self.access_length + has_tail.cast(U32)
        return index, self.code.simplify_bounds_check(is_in_bounds)

    def load_masked(self, index: Value, is_in_bounds: Value) -> Value:
        if self._is_private_view:
            return self._load_elements(index, is_in_bounds)
        value = Memory._load(self, [index, is_in_bounds])
        return self.code.vector(*value.lanes) if value.type in VECTORS else value

    def store_masked(self, index: Value, is_in_bounds: Value, value: Value) -> None:
        if self._is_private_view:
            self._store_elements(index, is_in_bounds, value)
            return
        if value.type in VECTORS:
            value = self.code.rebuild_vector(value)
        Memory._store(self, [index, is_in_bounds], value)

    def apply_atomic(
        self, op: str, index: Value, value: Value | None, expected: Value | None
    ) -> Value:
        return Memory._atomic(self, op, [index], value, expected)

    # The private arrays of a gang are interleaved, so a view of one is not contiguous.

    @property
    def _is_private_view(self) -> bool:
        return self.buffer.access is Access.PRIVATE and self.access_length > 1

    def _get_element_indices(self, index: Value, is_in_bounds: Value) -> list[Value]:
        first = index * self.access_length
        return [is_in_bounds.select(first + k, self.length) for k in range(self.access_length)]

    def _load_elements(self, index: Value, is_in_bounds: Value) -> Value:
        b = self.code
        element_bytes = get_stored_type(self.buffer.element).stride
        words = [b.lit(0)] * self.type.lanes
        for k, element_index in enumerate(self._get_element_indices(index, is_in_bounds)):
            element = self.view(None)[element_index]
            word, byte = divmod(k * element_bytes, 4)
            if element_bytes == 8:
                words[word : word + 2] = element.bitcast(VEC2U32).lanes
            else:
                words[word] |= b.reinterpret(element, U32) << (8 * byte)
        return b.vector(*words) if self.type in VECTORS else words[0]

    def _store_elements(self, index: Value, is_in_bounds: Value, value: Value) -> None:
        b = self.code
        elements = self.view(None)
        stored_type = get_stored_type(self.buffer.element)
        words = value.lanes if value.type in VECTORS else [value]
        for k, element_index in enumerate(self._get_element_indices(index, is_in_bounds)):
            word, byte = divmod(k * stored_type.stride, 4)
            if stored_type.stride == 8:
                bits = b.vector(*words[word : word + 2])
            else:
                bits = (words[word] >> (8 * byte)) & ((1 << (8 * stored_type.stride)) - 1)
            elements[element_index] = b.reinterpret(bits, elements.type)


@dataclass(frozen=True, eq=False)
class LegalMemory(ValueNumberedMemory, _PredicatedMemory):
    """A buffer of legal IR, whose repeated loads are eliminated."""

    code: TypeLegalizer

    @classmethod
    def declare(cls, builder: TypeLegalizer, buffer: Buffer) -> Self:
        """Add `buffer` to `builder`, named by its index, and return its memory."""
        numbered = buffer.model_copy(update={"name": str(len(builder.buffers))})
        builder.buffers.append(numbered)
        return cls(builder, numbered)

    def dim(self, axis: int) -> Value:
        return BoundsCheckedMemory.dim(self, axis)
