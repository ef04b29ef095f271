"""Buffer storage for the reference: bounds checks, typed views and atomics."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from vyre_conform.reference.casts import bitcast
from vyre_conform.reference.races import RaceDetector
from vyre_conform.reference.values import DTYPES, Values
from vyre_spec.program import Buffer
from vyre_spec.types import BYTES, Type, get_axis_count, get_integer_range, get_stored_type

_ATOMIC_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "or": operator.or_,
    "and": operator.and_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "exchange": lambda _, new: new,
    "compare_exchange": lambda _, new: new,
}


class Memory:
    """The contents of a buffer. With `owners`, it has one copy per workgroup or invocation."""

    def __init__(self, buffer: Buffer, contents: Values, owners: Values | None = None) -> None:
        self.buffer = buffer
        self.stored = get_stored_type(buffer.element)
        copy_shape = contents.shape if owners is None else contents.shape[1:]
        self.dims = copy_shape[: get_axis_count(buffer.element)]
        self.elements = contents.reshape((-1, *copy_shape[len(self.dims) :]))
        self.base_offsets = None if owners is None else owners * math.prod(self.dims)
        self.race_detector: RaceDetector | None = None

    def resolve_addresses(
        self, indices: Sequence[Values], view: Type | None, active: Values
    ) -> tuple[Values, Values]:
        """Return the in-bounds mask and the flat addresses for an access at `indices`.

        The mask has a row per invocation and a column per element that `view` covers, and is false
        where `active` is. There is one address per true entry.
        """
        if view:
            elements_per_view = view.stride // self.stored.stride
            offsets = indices[0].astype(np.int64)[:, None] * elements_per_view + np.arange(
                elements_per_view
            )
            in_bounds = active[:, None] & (offsets < self.dims[0])
        else:
            offsets = np.zeros((len(active), 1), np.int64)
            in_bounds = active[:, None]
            for index, dim in zip(indices, self.dims, strict=True):
                offsets = offsets * dim + index[:, None]
                in_bounds = in_bounds & (index[:, None] < dim)
        if self.base_offsets is not None:
            offsets += self.base_offsets[:, None]
        return in_bounds, offsets[in_bounds]

    def load(self, in_bounds: Values, addresses: Values, view: Type | None) -> Values:
        loaded = np.zeros(in_bounds.shape + self.elements.shape[1:], self.elements.dtype)
        loaded[in_bounds] = self.elements[addresses]
        if view:
            return bitcast(loaded, view)
        return loaded[:, 0].astype(np.uint32) if self.stored is BYTES else loaded[:, 0]

    def store(
        self, in_bounds: Values, addresses: Values, view: Type | None, values: Values
    ) -> None:
        if view:
            parts = np.ascontiguousarray(values).view(DTYPES[self.stored]).reshape(in_bounds.shape)
        else:
            parts = values.astype(self.elements.dtype, copy=False)[:, None]
        self.elements[addresses] = parts[in_bounds]

    def apply_atomics(
        self, op: str, addresses: Values, values: Values, expected: Values | None
    ) -> list[int]:
        """Apply the atomic `op` with `values` at `addresses` sequentially; return the old values.

        With `expected`, an element is updated only if it equals the corresponding entry.
        """
        contents = dict(zip(addresses.tolist(), self.elements[addresses].tolist(), strict=True))
        min_value = get_integer_range(self.stored).start
        update = _ATOMIC_OPERATIONS[op]
        comparands = [None] * len(values) if expected is None else expected.tolist()
        old_values = []
        for address, value, comparand in zip(
            addresses.tolist(), values.tolist(), comparands, strict=True
        ):
            old_values.append(old := contents[address])
            if comparand is None or comparand == old:
                contents[address] = (update(old, value) - min_value) % (1 << 32) + min_value
        self.elements[list(contents)] = list(contents.values())
        return old_values
