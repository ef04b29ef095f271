"""Captured sequences that a kernel indexes at run time, as read-only buffers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.annotations import resolve_element_type
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arrays import Array
from vyre.frontend.captures import Captures, snapshot_contents
from vyre.frontend.constexpr_limits import call_at_compile_time, check_table_size
from vyre.vectors.aggregates import Aggregate, Shape
from vyre_spec import BYTES, F32, I32, I64, U32, U64, Builder, BuildError, Memory, Type
from vyre_spec.arguments import reject_masked


class Tables:
    def __init__(self, b: Builder, captures: Captures) -> None:
        self.b = b
        self.captures = captures
        self.contents: dict[str, NDArray[Any]] = {}
        """The flat contents of each buffer, by name."""
        self._arrays: dict[int, tuple[Any, Array]] = {}

    def get_array(self, sequence: Any, name: str = "a table") -> Array:
        """Return `sequence` as an array. `name` is for messages."""
        if id(sequence) not in self._arrays:
            self._arrays[id(sequence)] = sequence, self._create_array(sequence, name)
        return self._arrays[id(sequence)][1]

    def _create_array(self, sequence: Any, name: str) -> Array:
        values, has_python_numbers = _convert_to_array(sequence)
        reject_masked(name, sequence)
        type_ = BYTES if isinstance(sequence, bytes) else resolve_element_type(values.dtype)
        if type_ is None or values.ndim == 0:
            cause = f"this {type(sequence).__name__} cannot be indexed at run time"
            raise BuildError(cause, "make it a NumPy array of a type that vyre has")
        self.captures.call_and_log(snapshot_contents, sequence)
        memory = self._declare_table(values, type_)
        if not has_python_numbers:
            return Array(name, memory, values.shape, component_shape=_get_component_shape(sequence))
        if values.dtype.kind == "f":
            return Array(name, memory, values.shape, rounded=self._declare_table(values, F32))
        interval = Interval.from_bounds(int(values.min(initial=0)), int(values.max(initial=0)))
        return Array(name, memory, values.shape, interval)

    def _declare_table(self, values: NDArray[Any], type_: Type) -> Memory:
        name = f"table {len(self.b.buffers)}"
        with np.errstate(over="ignore"):
            self.contents[name] = values.astype(type_.dtype).ravel()
        return self.b.read_only(name, type_)


def _convert_to_array(sequence: Any) -> tuple[NDArray[Any], bool]:
    """Return the elements of `sequence`, and whether they are Python ints or floats."""
    if isinstance(sequence, np.ndarray):
        return sequence, False
    if isinstance(sequence, bytes):
        return np.frombuffer(sequence, np.uint8), True
    check_table_size(sequence)
    items = call_at_compile_time(np.array, sequence, object)
    item_types = set(map(type, items.flat))
    if _contains_arrays(sequence) or any(issubclass(type_, np.generic) for type_ in item_types):
        return _convert_to_array(call_at_compile_time(np.array, sequence))
    if item_types == {bool}:
        return items.astype(np.bool_), False
    if item_types and all(issubclass(type_, int) for type_ in item_types):
        interval = Interval.from_bounds(items.min(), items.max())
        if type_ := next(filter(interval.always_fits, (U32, I32, I64, U64)), None):
            return items.astype(type_.dtype), True
    elif all(issubclass(type_, int | float) for type_ in item_types):
        values = call_at_compile_time(items.astype, np.float64)
        if inexact := [
            item for item in items.flat if isinstance(item, int) and float(item) != item
        ]:
            cause = f"a table that has floats is f64, which cannot hold the integer {inexact[0]}"
            raise BuildError(cause, "keep the integers and the floats in separate tables")
        return values, True
    return items, False


def _get_component_shape(sequence: Any) -> Shape:
    """Return the shape of the vectors or matrices in the nested `sequence`; `()` if it has none."""
    while isinstance(sequence, tuple | list) and sequence:
        sequence = sequence[0]
        if isinstance(sequence, Aggregate):
            return sequence.shape
    return ()


def _contains_arrays(sequence: Any) -> bool:
    while isinstance(sequence, tuple | list) and sequence:
        sequence = sequence[0]
    return isinstance(sequence, np.ndarray)
