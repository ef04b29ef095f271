"""Generates the buffers of a program, and their contents."""

import math

import numpy as np

from vyre_conform.reference.values import Values
from vyre_conform.strategies.buffers import AtomicAccess, ExclusiveAccess, UnrestrictedAccess
from vyre_conform.strategies.choices import Choices
from vyre_conform.strategies.expressions import SAMPLE_COUNT, SAMPLED_TYPES, get_sample_buffer_name
from vyre_conform.strategies.outline import Outline
from vyre_conform.strategies.values import generate_midpoints, generate_random_values
from vyre_conform.trial import ceil_div
from vyre_spec import Access, Array, Buffer, Tensor
from vyre_spec.limits import MAX_TENSOR_RANK
from vyre_spec.operators import ATOMICS
from vyre_spec.types import (
    BYTES,
    I32,
    NUMBERS,
    SCALARS,
    U32,
    Element,
    Type,
    get_axis_count,
    get_stored_type,
    get_view_types,
)

_BYTES_PER_WORKGROUP_BUFFER = 4096
"""Three such buffers and the collectives fit in WebGPU's default limit of 16 KiB."""
_MAX_EXCLUSIVE_ELEMENTS = 1 << 13
_MAX_ROW_ELEMENTS = 200
_LARGE_BUFFER_LENGTHS = (3 << 15, 3 << 19)
"""Their indices need more than 16 and 20 bits."""


class BufferDeclarations:
    def __init__(self, outline: Outline, choices: Choices) -> None:
        self.choices = choices
        self.types = outline.types
        self.has_tensors = "tensors" in outline.features
        self.workgroup_size = math.prod(outline.workgroup_size)
        self.invocation_count = self.workgroup_size * math.prod(outline.grid)
        self.rng = np.random.default_rng(choices.randrange(1 << 32))
        self.buffers: list[Buffer] = []
        self.inputs: dict[str, Values] = {}
        self.sizes: dict[str, int | tuple[int, ...]] = {}

    def declare_buffer(
        self, name: str, access: Access, element: Element, dims: tuple[int, ...]
    ) -> Buffer:
        """Declare the buffer `name` with `access`, of type `element` and shape `dims`.

        A `read_write` one starts as zeros or as random values.
        """
        count = dims[0] if access.has_static_count else None
        binding = (
            20 + 3 * len(self.buffers) if access.from_host and self.choices.draw_one_in(6) else None
        )
        buffer = Buffer(name=name, access=access, element=element, count=count, binding=binding)
        self.buffers.append(buffer)
        assert len(dims) == get_axis_count(element)
        if access is Access.READ_WRITE and not self.choices.draw_one_in(2):
            self.sizes[name] = dims if isinstance(element, Tensor) else dims[0]
        elif access.from_host:
            values = self._generate_contents(get_stored_type(element), math.prod(dims))
            self.inputs[name] = values.reshape(dims + values.shape[1:])
        return buffer

    def declare_output(self, name: str, element: Type, length: int) -> Buffer:
        """Declare the `read_write` buffer `name`, which starts as `length` zeros of `element`."""
        self.buffers.append(buffer := Buffer(name=name, access=Access.READ_WRITE, element=element))
        self.sizes[name] = length
        return buffer

    def declare_sample_buffers(self) -> None:
        """Declare the buffers that `generate_varying` reads. They need no storage bindings."""
        for type_ in SAMPLED_TYPES:
            if type_ in self.types:
                name = get_sample_buffer_name(type_)
                self.declare_buffer(name, Access.UNIFORM, type_, (SAMPLE_COUNT,))

    def generate_readable_buffer(self) -> UnrestrictedAccess:
        access = self.choices.choose_weighted({Access.READ_ONLY: 3, Access.UNIFORM: 1})
        element, inner = self._choose_element(access, _MAX_ROW_ELEMENTS)
        empty = access is Access.READ_ONLY and self.choices.draw_one_in(12)
        length = 0 if empty else self.choices.randint(1, 70 if len(inner) < 3 else 4)
        return self._declare_unrestricted(access, element, (length, *inner))

    def generate_writable_buffer(self) -> UnrestrictedAccess | AtomicAccess:
        choices = self.choices
        access = choices.choose_weighted(
            {Access.READ_WRITE: 3, Access.WORKGROUP: 3, Access.PRIVATE: 2}
        )
        atomic_types = [type_ for type_ in (U32, I32) if type_ in self.types]
        if access is not Access.PRIVATE and choices.draw_one_in(4):
            length = choices.randint(2, 5)
            buffer = self.declare_buffer(
                self._generate_name(), access, choices.choose(atomic_types), (length,)
            )
            return AtomicAccess(buffer, length, choices.choose((*ATOMICS[:-1], "ticket")))
        if access is Access.READ_WRITE and choices.draw_one_in(10):
            return self._generate_large_buffer()
        max_row_elements = _MAX_EXCLUSIVE_ELEMENTS // max(self.invocation_count, 1)
        element, inner = (
            (choices.choose(atomic_types), ())
            if choices.draw_one_in(5)
            else self._choose_element(access, min(max_row_elements, _MAX_ROW_ELEMENTS))
        )
        if access is Access.PRIVATE:
            return self._declare_unrestricted(access, element, (choices.randint(1, 9), *inner))
        if access is Access.WORKGROUP:
            owner_count = self.workgroup_size
            max_elements = _BYTES_PER_WORKGROUP_BUFFER // get_stored_type(element).stride
        else:
            owner_count = self.invocation_count
            max_elements = _MAX_EXCLUSIVE_ELEMENTS
        rows_per_invocation = choices.choose(
            row_count
            for row_count in (1, 2, 3, 4, 16)
            if row_count == 1 or row_count * owner_count * math.prod(inner) <= max_elements
        )
        # The last rows may be missing, so that some accesses are just out of bounds.
        length = owner_count * rows_per_invocation - choices.choose_weighted({0: 2, 1: 1, 3: 1})
        dims = (max(length, int(access.has_static_count)), *inner)
        buffer = self.declare_buffer(self._generate_name(), access, element, dims)
        return ExclusiveAccess(buffer, dims, self._get_views(element), rows_per_invocation)

    def _generate_large_buffer(self) -> ExclusiveAccess:
        """Generate a buffer whose indices are large. It holds bytes, to keep its case small."""
        length = self.choices.choose(_LARGE_BUFFER_LENGTHS)
        rows_per_invocation = 16 * ceil_div(length, 16 * max(self.invocation_count, 1))
        buffer = self.declare_output(self._generate_name(), BYTES, length)
        return ExclusiveAccess(buffer, (length,), self._get_views(BYTES), rows_per_invocation)

    def _declare_unrestricted(
        self, access: Access, element: Element, dims: tuple[int, ...]
    ) -> UnrestrictedAccess:
        buffer = self.declare_buffer(self._generate_name(), access, element, dims)
        return UnrestrictedAccess(buffer, dims, self._get_views(element))

    def _generate_contents(self, type_: Type, count: int) -> Values:
        values = generate_random_values(type_, count, self.rng)
        if type_ in NUMBERS:
            values[3::4] = generate_midpoints(type_, count // 4, self.rng)
        return values

    def _choose_element(
        self, access: Access, max_row_elements: int
    ) -> tuple[Element, tuple[int, ...]]:
        """Return an element type valid for `access`, and the dimensions after the first.

        The product of a tensor's returned dimensions is at most `max_row_elements`.
        """
        choices = self.choices
        kinds = {
            "plain": 6,
            "bytes": 2,
            "array": self.has_tensors,
            "tensor": 3 * (self.has_tensors and not access.has_static_count),
        }
        match choices.choose_weighted(kinds):
            case "bytes":
                return BYTES, ()
            case "array":
                return Array(element_size=4 * (words := choices.randint(1, 3))), (words,)
            case "tensor":
                scalar = choices.choose(type_ for type_ in self.types if type_ in SCALARS)
                inner: list[int] = []
                for _ in range(choices.randrange(MAX_TENSOR_RANK)):
                    dim = choices.choose((1, 2, 2, 3, 3, 5))
                    inner.append(dim if dim * math.prod(inner) <= max_row_elements else 1)
                return Tensor(element=scalar, rank=1 + len(inner)), tuple(inner)
        return choices.choose(self.types), ()

    def _get_views(self, element: Element) -> tuple[Type, ...]:
        return tuple(view for view in get_view_types(element) if view in self.types)

    def _generate_name(self) -> str:
        return (
            f"{self.choices.choose(('data', 'storage', 'filter', 'größe; }'))}{len(self.buffers)}"
        )
