"""Whole rows and slices of arrays: unpacking them, and storing into them."""

import math
import operator
from typing import Any

import numpy as np

from vyre.frontend.arithmetic.traps import trap_if
from vyre.frontend.arithmetic.values import PythonInt
from vyre.frontend.arrays import Array
from vyre.frontend.call_stack import CallStack
from vyre.vectors.aggregates import MAX_COMPONENTS, Aggregate, Shape, flatten_items, get_shape
from vyre_spec import U32, BuildError

_LENGTH_FIX = "give both sides the same length"


class RowAccess:
    """Translates accesses to all elements of a view, with NumPy's checks of its shape."""

    def __init__(self, stack: CallStack) -> None:
        self.stack = stack
        self.numbers = stack.numbers
        self.integers = stack.numbers.integers

    def split_view(self, view: Array, shape: Shape) -> Any:
        """Return nested tuples of the views along the leading axes, which must have `shape`."""
        if not shape:
            return view
        self._require_length(view, shape[0])
        rows = (view.select_row(self.stack.indexer, index) for index in range(shape[0]))
        return tuple(self.split_view(row, shape[1:]) for row in rows)

    def load_elements(self, view: Array, shape: Shape) -> Any:
        """Return the elements of `view`, which must have `shape`, as nested tuples."""
        if view.ndim != len(shape):
            cause = f"this view of {view.name} has {view.ndim} axes, not {len(shape)}"
            raise BuildError(cause, "index its other axes")
        if not shape:
            return view.load_value(self.stack.indexer)
        return tuple(self.load_elements(row, shape[1:]) for row in self.split_view(view, shape[:1]))

    def load_captured(self, operand: Any) -> Any:
        """Return `operand` with each list or NumPy array in it read into a tuple, as a capture."""
        call_and_log = self.stack.captures.call_and_log
        if isinstance(operand, np.ndarray) and not operand.ndim:
            operand = call_and_log(operator.getitem, operand, ())
        elif isinstance(operand, np.ndarray | list):
            if len(operand) > MAX_COMPONENTS:
                cause = f"{len(operand):,} items are too many for a vector, a matrix or a row"
                raise BuildError(cause, "index them in a loop")
            operand = call_and_log(tuple, operand)
        if isinstance(operand, tuple) and not isinstance(operand, Aggregate):
            return tuple(map(self.load_captured, tuple.__iter__(operand)))
        return self.numbers.load_constant(operand)

    def broadcast_operand(self, operand: Any, shape: Shape) -> list[Any]:
        """Return the number of `operand` for each element of `shape`, in row-major order."""
        operand = self.load_captured(operand)
        if (actual := get_shape(operand)) not in ((), shape):
            raise BuildError(f"a value of shape {actual} does not match {shape}", _LENGTH_FIX)
        numbers = flatten_items(operand)
        return numbers if actual else numbers * math.prod(shape)

    def store_value(self, view: Array, value: Any) -> None:
        """Store `value` in all of `view`. A value with fewer axes is repeated along the others."""
        indexer = self.stack.indexer
        if not view.ndim:
            view.memory[view.get_address(indexer)] = view.convert_element(self.numbers, value)
            return
        value = self.load_captured(value)
        shape = value.shape if isinstance(value, Array) else get_shape(value)
        if len(shape) > view.ndim:
            cause = f"a value of {len(shape)} axes cannot be stored in {view.ndim} of {view.name}"
            raise BuildError(cause, "index the value, or index fewer axes of the array")
        if isinstance(value, Array):
            if aggregate_type := view.aggregate_type:
                self.store_value(view, self.load_elements(value, aggregate_type.shape))
                return
            _reject_overlap(view, value)
        elif view.aggregate_type or len(shape) == view.ndim:
            shape = view.aggregate_type.shape if view.aggregate_type else get_shape(value)
            numbers = self.broadcast_operand(value, shape)
            elements = flatten_items(self.split_view(view, shape))
            for element, number in zip(elements, numbers, strict=True):
                self.store_value(element, number)
            return
        is_copy = len(shape) == view.ndim
        if is_copy:
            self._require_length(view, shape[0])
        count = self.integers.to_python_int(view.shape[0])
        with self.numbers.b.loop(self.integers.truncate_to_type(count, U32)) as counter:
            index = PythonInt(counter, count.interval.get_indices())
            item = value.select_row(indexer, index).load_value(indexer) if is_copy else value
            self.store_value(view.select_row(indexer, index), item)

    def _require_length(self, view: Array, expected: int | PythonInt) -> None:
        """Raise, at compile time if possible, unless `len(view)` is `expected`."""
        integers = self.integers
        length = view.shape[0]
        subject = f"this {'slice' if view.has_slices else 'row'} of {view.name}"
        if view.ndim == len(view.lengths) and not view.has_slices:
            subject = view.name
        if not isinstance(expected, int):
            intervals = integers.to_python_int(length).interval, expected.interval
            proves_at_most = integers.ranges.proves_at_most
            if not (proves_at_most(*intervals) and proves_at_most(*intervals[::-1])):
                cause = f"{subject} and the value that is stored in it have different lengths"
                differs = integers.compare_numbers("ne", length, expected)
                trap_if(self.numbers.b, differs, cause, _LENGTH_FIX)
        elif isinstance(length, int):
            if length != expected:
                raise BuildError(f"{subject} has length {length}, not {expected}", _LENGTH_FIX)
        elif (mismatch := integers.test_outside(length, expected, expected + 1)) is not None:
            cause = f"{subject} has length {{}}, not {expected}"
            integers.trap_with_value(mismatch, length, cause, _LENGTH_FIX)


def _reject_overlap(destination: Array, source: Array) -> None:
    """Raise BuildError if copying `source` could overwrite an element before it is read."""
    if destination.memory.buffer is not source.memory.buffer:
        return
    has_slices = destination.has_slices or source.has_slices
    if has_slices or destination.free_axes != source.free_axes:
        cause = f"two views of {source.name} may overlap, so one cannot be stored in the other"
        raise BuildError(cause, "copy the elements in a loop")
