"""Arrays and their views, as a kernel sees them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from vyre.annotations import KernelType
from vyre.frontend.arithmetic.conversions import Conversions
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.values import PythonFloat, PythonInt
from vyre.frontend.options import Bounds
from vyre.frontend.ranges import RuntimeSequence
from vyre.frontend.slices import resolve_slice
from vyre.vectors.aggregates import Aggregate, Shape, get_aggregate_type
from vyre_spec import U32, BuildError, Memory, Value
from vyre_spec.limits import U32_MAX
from vyre_spec.types import get_axis_count, get_stored_type

type AxisSelection = Value | RuntimeSequence | None
"""What a view selects from an axis: one index, the indices of a slice, or `None` for all."""

_BOUNDS_FIX = (
    'keep the index from 0 to the length - 1, or put bounds="zero" on the decorator, '
    "so that such a load gives zero and such a store does nothing"
)


@dataclass(frozen=True)
class Indexer:
    """Converts indices to u32, and checks them as the `bounds` option in effect says."""

    numbers: Conversions
    bounds: Bounds

    def to_checked_index(self, index: Any, length: int | PythonInt, description: str) -> Value:
        """Return `index` as a u32, checked against `length`. `description` names the axis."""
        integers = self.numbers.integers
        if self.bounds == "zero":
            return self.numbers.convert_index(index, integers.to_python_int(length).interval)
        integer = self.numbers.get_index(index)
        if (is_outside := integers.test_outside(integer, 0, length)) is not None:
            cause = f"index {{}} is out of range for {description}"
            integers.trap_with_value(is_outside, integer, cause, _BOUNDS_FIX)
            # The invocation continues, so the index must not wrap into the array.
            return self.numbers.convert_index(integer, integers.to_python_int(length).interval)
        return integers.truncate_to_type(integer, U32)


@dataclass(frozen=True, eq=False)
class Array:
    """A parameter, a table, or shared or private memory; or a view of one, as in `x[i, 1:]`."""

    name: str
    memory: Memory
    lengths: tuple[int | PythonInt, ...]
    """The length of every axis. The last axis of `memory` holds those that it lacks, flattened."""
    interval: Interval | None = None
    """For a table of Python integers: the range of its elements."""
    rounded: Memory | None = None
    """For a table of Python floats: its elements rounded to f32."""
    component_shape: Shape = ()
    """For an array of vectors or matrices: their shape, with which `lengths` ends."""
    selection: tuple[AxisSelection, ...] = ()

    description = "an array"

    def __post_init__(self) -> None:
        if not self.selection:
            object.__setattr__(self, "selection", (None,) * len(self.lengths))

    @staticmethod
    def from_parameter(name: str, memory: Memory, index: int, component_shape: Shape) -> "Array":
        """Return the array parameter `name` over `memory`, at `index` of the launch's arrays."""
        dimensions = list(map(memory.dim, range(get_axis_count(memory.buffer.element))))
        if component_shape:
            dimensions[-1] = memory.code.apply("div", dimensions[-1], math.prod(component_shape))
        lengths = [
            PythonInt(dimension, Interval.from_term(f"a[{index}].shape[{axis}]", U32))
            for axis, dimension in enumerate(dimensions)
        ]
        return Array(name, memory, (*lengths, *component_shape), component_shape=component_shape)

    @property
    def free_axes(self) -> list[int]:
        """The axes of the whole array that this view has not indexed."""
        return [axis for axis, index in enumerate(self.selection) if not isinstance(index, Value)]

    @property
    def has_slices(self) -> bool:
        return any(isinstance(indices, RuntimeSequence) for indices in self.selection)

    @property
    def constant_shape(self) -> Shape | None:
        """The shape, if it is known at compile time."""
        lengths = tuple(length for length in self.shape if isinstance(length, int))
        return lengths if len(lengths) == self.ndim else None

    @property
    def aggregate_type(self) -> type[Aggregate] | None:
        """The type of this view if it is a vector or matrix of the array, or a part of one."""
        if not self.component_shape or not (shape := self.constant_shape):
            return None
        is_inside_element = self.free_axes[0] >= len(self.lengths) - len(self.component_shape)
        return get_aggregate_type(shape, self.memory.type) if is_inside_element else None

    @property
    def shape(self) -> tuple[int | PythonInt, ...]:
        return tuple(map(self._get_length, self.free_axes))

    @property
    def ndim(self) -> int:
        return len(self.free_axes)

    @property
    def dtype(self) -> KernelType:
        return KernelType(self.memory.type)

    def get_size(self, numbers: Conversions) -> int | PythonInt:
        """Return the element count, which the IR limits to a u32. `numbers` emits the product."""
        integers = numbers.integers
        size, *others = self.shape
        for length in others:
            if isinstance(size, int) and isinstance(length, int):
                size *= length
                continue
            factors = integers.to_python_int(size).interval, integers.to_python_int(length).interval
            interval = integers.multiply_intervals(*factors).clamp(Interval.from_type(U32))
            size = integers.apply_within("mul", size, length, interval)
        return size

    def __bool__(self) -> NoReturn:
        raise BuildError(
            f"{self.name} is an array, which is neither true nor false", "index it, or use len"
        )

    def __eq__(self, other: object) -> NoReturn:
        raise BuildError(
            f"arrays cannot be compared in a kernel: {self.name}", "compare their elements"
        )

    __hash__ = object.__hash__

    def _reject_arithmetic(self, *_: object) -> NoReturn:
        cause = f"a kernel cannot compute on all of {self.name} or of a view of it"
        raise BuildError(cause, "loop over its elements, or convert a row, as in vyre.vec3(a[i])")

    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __neg__ = _reject_arithmetic
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _reject_arithmetic

    def select_view(self, indexer: Indexer, index: Any) -> "Array":
        """Return the view at `index`: a bounds-checked integer or a slice for each leading axis."""
        items = index if isinstance(index, tuple) else (index,)
        if len(items) > self.ndim:
            fix = f"give {self.ndim}, or annotate more axes, as in vyre.In[vyre.f32, {len(items)}]"
            raise BuildError(f"{len(items)} indices are too many for {self.name}", fix)
        selection = list(self.selection)
        for axis, item in zip(self.free_axes, items, strict=False):
            select = self._slice_axis if isinstance(item, slice) else self._index_axis
            selection[axis] = select(indexer, axis, item)
        return replace(self, selection=tuple(selection))

    def select_row(self, indexer: Indexer, index: int | PythonInt) -> "Array":
        """Return the view at `index` of the first axis, which is known to be in range."""
        integers = indexer.numbers.integers
        axis = self.free_axes[0]
        selection = list(self.selection)
        if isinstance(indices := selection[axis], RuntimeSequence):
            index = indices.get_item(integers.to_python_int(index))
        selection[axis] = integers.truncate_to_type(index, U32)
        return replace(self, selection=tuple(selection))

    def iter_elements(self, indexer: Indexer) -> Iterator["Array"]:
        """Yield a view of each element in row-major order. The shape must be constant."""
        if not self.ndim:
            yield self
            return
        length = self.shape[0]
        assert isinstance(length, int)
        for index in range(length):
            yield from self.select_row(indexer, index).iter_elements(indexer)

    def load(self, indexer: Indexer, index: Any) -> Any:
        return self.select_view(indexer, index).load_value(indexer)

    def load_value(self, indexer: Indexer) -> Any:
        """Return the number, vector or matrix that this view selects, or else the view itself."""
        if aggregate_type := self.aggregate_type:
            components = [element.load_value(indexer) for element in self.iter_elements(indexer)]
            return aggregate_type.from_components(components)
        if self.ndim:
            return self
        address = self.get_address(indexer)
        value = self.memory[address]
        if self.rounded:
            return PythonFloat(value, self.rounded[address])
        return PythonInt(value, self.interval) if self.interval else value

    def convert_element(self, numbers: Conversions, number: Any) -> Value:
        type_ = get_stored_type(self.memory.buffer.element)
        return numbers.coerce(number, type_, f"an element of {self.name}")

    def require_writable(self) -> None:
        if not self.memory.buffer.access.writable:
            is_table = isinstance(self.lengths[0], int)
            fix = "use a private array" if is_table else "annotate it as vyre.Out or vyre.InOut"
            raise BuildError(f"{self.name} is read-only", fix)

    def _index_axis(self, indexer: Indexer, axis: int, index: Any) -> Value:
        description = f"axis {axis} of {self.name}" if len(self.lengths) > 1 else self.name
        indices = self.selection[axis]
        if not isinstance(indices, RuntimeSequence):
            return indexer.to_checked_index(index, self.lengths[axis], description)
        integers = indexer.numbers.integers
        offset = indexer.to_checked_index(index, indices.count, f"a slice of {description}")
        is_inside = offset < integers.truncate_to_type(indices.count, U32)
        position = indices.get_item(PythonInt(offset, indices.indices))
        return is_inside.select(integers.truncate_to_type(position, U32), U32_MAX)

    def _slice_axis(self, indexer: Indexer, axis: int, selector: slice) -> AxisSelection:
        outer = self.selection[axis]
        if all(part is None for part in (selector.start, selector.stop, selector.step)):
            return outer
        inner = resolve_slice(indexer.numbers.integers, selector, self._get_length(axis))
        if not isinstance(outer, RuntimeSequence):
            return inner
        return RuntimeSequence(inner.count, lambda index: outer.get_item(inner.get_item(index)))

    def _get_length(self, axis: int) -> int | PythonInt:
        indices = self.selection[axis]
        if not isinstance(indices, RuntimeSequence):
            return self.lengths[axis]
        return indices.count.value if isinstance(indices.count.value, int) else indices.count

    def get_address(self, indexer: Indexer) -> tuple[Value, ...]:
        """Return the index into `memory` of this view, which must have no axes."""
        indices = [index for index in self.selection if isinstance(index, Value)]
        last_axis = get_axis_count(self.memory.buffer.element) - 1
        if last_axis == len(indices) - 1:
            return tuple(indices)
        to_u32 = partial(indexer.numbers.integers.truncate_to_type, type_=U32)
        flat = indices[last_axis]
        is_inside = flat < to_u32(self.lengths[last_axis])
        for axis in range(last_axis + 1, len(indices)):
            length = to_u32(self.lengths[axis])
            flat = flat * length + indices[axis]
            is_inside &= indices[axis] < length
        if indexer.bounds == "zero":
            flat = is_inside.select(flat, U32_MAX)
        return *indices[:last_axis], flat
