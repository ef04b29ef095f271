"""Bounds checks: an out-of-bounds load or atomic gives zero, and writes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from vyre.compiler.passes.buffer_usage import get_static_dimension
from vyre_spec import Memory, Value
from vyre_spec.types import get_stored_type


@dataclass(frozen=True, eq=False)
class BoundsCheckedMemory(Memory, ABC):
    """A buffer that compares every index with its length. A target supplies the accesses.

    The abstract methods take a row-major `index`, in units of `access_bytes`. An access through a
    view can lie partly out of bounds, which `is_element_in_bounds` tests.
    """

    @abstractmethod
    def load_dimension(self, axis: int) -> Value:
        """Return the length of `axis`, which is known only at launch."""

    @abstractmethod
    def load_masked(self, index: Value, is_in_bounds: Value) -> Value:
        """Return the value at `index` if `is_in_bounds`, with zeros for out-of-bounds elements."""

    @abstractmethod
    def store_masked(self, index: Value, is_in_bounds: Value, value: Value) -> None:
        """Store `value` at `index` if `is_in_bounds`."""

    @abstractmethod
    def apply_atomic(
        self, op: str, index: Value, value: Value | None, expected: Value | None
    ) -> Value:
        """Apply the atomic `op` at `index`, which is in bounds, and return the old value.

        `value` is its operand, and `expected` the value that a compare-exchange compares with.
        """

    @property
    def access_bytes(self) -> int:
        """The number of bytes that one load or store moves."""
        return (self.view_type or get_stored_type(self.buffer.element)).stride

    @property
    def access_length(self) -> int:
        """The number of elements that one load or store moves."""
        return self.access_bytes // get_stored_type(self.buffer.element).stride

    def dim(self, axis: int) -> Value:
        length = get_static_dimension(self.buffer, axis)
        return self.load_dimension(axis) if length is None else self.code.lit(length)

    def check_bounds(self, indices: Sequence[Value]) -> tuple[Value, Value]:
        """Return the row-major index of `indices`, and whether any element there is in bounds."""
        index = indices[0]
        is_in_bounds = self.is_element_in_bounds(index, 0)
        for axis, axis_index in enumerate(indices[1:], 1):
            is_in_bounds &= axis_index < self.dim(axis)
            index = self.extend_index(index, axis, axis_index)
        return index, is_in_bounds

    def extend_index(self, index: Value, axis: int, axis_index: Value) -> Value:
        """Return the row-major `index` over the axes before `axis`, extended by `axis_index`."""
        return index * self.dim(axis) + axis_index

    def is_element_in_bounds(self, index: Value, element_offset: int) -> Value:
        """Return whether element `element_offset` of the access at `index` is in bounds.

        Most of the emitted code does not depend on `index`, so CSE shares it between accesses.
        """
        if self.access_length == 1:
            return index < self.length
        full_access_count = self.length / self.access_length
        tail_length = self.length % self.access_length
        return (index < full_access_count) | (
            (index == full_access_count) & (tail_length > element_offset)
        )

    def _load(self, indices: Sequence[Value]) -> Value:
        return self.load_masked(*self.check_bounds(indices))

    def _store(self, indices: Sequence[Value], value: Value) -> None:
        self.store_masked(*self.check_bounds(indices), value)

    def _atomic(
        self, op: str, indices: Sequence[Value], value: Value | None, expected: Value | None
    ) -> Value:
        index, is_in_bounds = self.check_bounds(indices)
        old_value = self.code.var(0, self.type)
        with self.code.if_(is_in_bounds):
            old_value.set(self.apply_atomic(op, index, value, expected))
        return old_value.get()
