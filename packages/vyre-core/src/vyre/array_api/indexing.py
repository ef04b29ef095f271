"""Subscripts, assignment, `take` and `take_along_axis`. Keys mean what they mean in NumPy."""

import operator
from collections.abc import Hashable
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from vyre.array import DeviceArray
from vyre.array.device_array import check_same_device
from vyre.array.errors import ArrayIndexError, ArrayValueError, DTypeError
from vyre.array.layout import Layout
from vyre.array_api.arguments import check_broadcast, parse_axis, require_array, require_indices
from vyre.array_api.creation import asarray, full
from vyre.array_api.dtypes import BOOL, FLOAT_DTYPES, get_operand_type, int64
from vyre.array_api.elementwise import where
from vyre.array_api.gather import (
    AxisIndices,
    check_index,
    check_indices,
    gather_along_axis,
    gather_elements,
    get_result_shape,
    scatter_elements,
)
from vyre.array_api.searching import nonzero
from vyre.array_api.ufuncs import OPERAND_TYPES, import_operands
from vyre.array_api.views import expand_dims, moveaxis, reshape
from vyre.fusion.dispatch import array_function, parameterized_function
from vyre.fusion.scalars import create_scalar
from vyre.fusion.trace import get_trace
from vyre.lru_cache import LRUCache
from vyre_spec import ArgumentError
from vyre_spec.arguments import Shape

_BOUND_TYPES = frozenset({int, NoneType})
_basic_layouts = LRUCache[Hashable, Layout](1024)


class _Selection(NamedTuple):
    """A subscript, as the arguments of `gather_elements`. Without `indices`, it is `view`."""

    view: DeviceArray
    indices: AxisIndices
    position: int


def get_item(x: DeviceArray, key: Any) -> DeviceArray:
    """Return `x[key]`: a view, unless `key` has an array."""
    signature = _get_basic_signature(key)
    if signature and (layout := _basic_layouts.get((x.layout, signature))):
        return x.create_view(layout)
    selection = _parse_key(x, _import_key(x, key))
    if signature:
        _basic_layouts.put((x.layout, signature), selection.view.layout)
    return gather_elements(*selection) if selection.indices else selection.view


def _get_basic_signature(key: Any) -> tuple[Any, ...] | None:
    """Return the items of `key` if they are basic indices that only equal keys can equal."""
    items = key if type(key) is tuple else (key,)
    for item in items:
        if type(item) is slice:
            if not _BOUND_TYPES.issuperset((type(item.start), type(item.stop), type(item.step))):
                return None
        elif type(item) not in _BOUND_TYPES and item is not Ellipsis:
            return None
    return items


def set_item(x: DeviceArray, key: Any, value: Any) -> None:
    """Do `x[key] = value`."""
    x.check_writable("the array")
    if type(value) not in OPERAND_TYPES:
        value = _import_value(x, value)
    items = _import_key(x, key)
    mask = items[0] if len(items) == 1 and _is_mask(items[0]) else None
    if (
        mask is not None
        and mask.shape == x.shape[: mask.ndim]
        and mask.ndim + _count_axes(value) <= x.ndim
    ):
        _assign_where(x, mask, value)
        return
    selection = _parse_key(x, items)
    if not selection.indices:
        assign_array(selection.view, value)
        return
    value = _prepare_value(x, value, get_result_shape(*selection))
    if not isinstance(value, DeviceArray):
        value = full((), value, dtype=x.dtype, device=x.device)
    scatter_elements(*selection, value)


def _import_value(x: DeviceArray, value: Any) -> DeviceArray:
    """Return the sequence or foreign array `value`, which `x` will store, as a device array."""
    is_sequence = isinstance(value, list | tuple | range)
    array: DeviceArray = import_operands((x, value))[1]
    if is_sequence and array.dtype != x.dtype and (array.dtype.kind in "iu" or not array.size):
        return asarray(value, dtype=x.dtype, device=x.device)  # raises where a cast would wrap
    return array


@parameterized_function
def assign_array(x: DeviceArray, value: Any) -> None:
    """Store the device array or number `value` in all of `x`."""
    value = _prepare_value(x, value, x.shape)
    get_trace().record_copy(
        x, value if isinstance(value, DeviceArray) else create_scalar(value, x.dtype)
    )


@parameterized_function
def _assign_where(x: DeviceArray, mask: DeviceArray, value: Any) -> None:
    """Do `x[mask] = value` without counting the mask, if `value` is the same for each index."""
    trace = get_trace()
    converted = trace.create_empty(x.dtype, x.shape)
    assign_array(converted, _prepare_value(x, value, x.shape[mask.ndim :]))
    trace.record_copy(x, where(expand_dims(mask, tuple(range(mask.ndim, x.ndim))), converted, x))


def _prepare_value(x: DeviceArray, value: Any, shape: Shape) -> Any:
    """Return `value` in a form that broadcasts to `shape`, if it can be stored in `x`."""
    type_ = get_operand_type(value)
    if x.dtype not in FLOAT_DTYPES and (
        type_ is float or (not isinstance(type_, type) and type_ in FLOAT_DTYPES)
    ):
        cause = f"a float cannot be stored in an array of {x.dtype}"
        raise DTypeError(cause, "cast it with astype or int")
    if not isinstance(value, DeviceArray):
        return value
    surplus = value.shape[: max(value.ndim - len(shape), 0)]
    if set(surplus) == {1}:
        value = reshape(value, value.shape[len(surplus) :])
    check_broadcast(value.shape, shape)
    return value


def _count_axes(value: Any) -> int:
    return value.ndim if isinstance(value, DeviceArray) else 0


def _is_mask(item: Any) -> bool:
    return isinstance(item, DeviceArray) and item.dtype == BOOL


def _import_key(x: DeviceArray, key: Any) -> list[Any]:
    """Return the items of `key` with each as a basic index or an array beside `x`."""
    return [_import_item(x, item) for item in (key if isinstance(key, tuple) else (key,))]


def _import_item(x: DeviceArray, item: Any) -> Any:
    if type(item) in (int, slice) or item is None or item is Ellipsis:
        return item
    if isinstance(item, list | tuple | range) and not item:
        item = np.empty(0, int64)
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return operator.index(item)
    is_array = isinstance(item, bool | list | tuple | range) or hasattr(item, "dtype")
    if is_array and not isinstance(item, DeviceArray):
        item = asarray(item, device=x.device)
    if not is_array or item.dtype.kind not in "biu":
        cause = (
            f"an index cannot be {f'an array of {item.dtype}' if is_array else type(item).__name__}"
        )
        raise ArrayIndexError(
            cause, "use integers, slices, ..., None, or arrays of integers or bools"
        )
    check_same_device(x.context, item.context)
    return item


def _parse_key(x: DeviceArray, items: list[Any]) -> _Selection:
    used_count = sum(
        item.ndim if _is_mask(item) else item is not None and item is not Ellipsis for item in items
    )
    ellipsis_count = sum(item is Ellipsis for item in items)
    if used_count > x.ndim or ellipsis_count > 1:
        cause = (
            f"{used_count} indices and {ellipsis_count} ellipses cannot index the shape {x.shape}"
        )
        raise ArrayIndexError(cause, f"give at most {x.ndim} indices and one ellipsis")
    layout = x.layout
    axis = 0  # of `layout`, which keeps the axes of integers until the end
    source_axis = 0
    integer_axes = []
    array_axes: list[int] = []
    indices: list[tuple[int, DeviceArray]] = []
    advanced_items = []
    for item_index, item in enumerate(items):
        count = 1
        if item is None:
            layout = layout.insert_axis(axis)
            source_axis -= 1
        elif item is Ellipsis:
            count = x.ndim - used_count
        elif isinstance(item, slice):
            layout = layout.slice_axis(axis, _resolve_slice(item, layout.shape[axis]))
        elif isinstance(item, int):
            check_index(item, source_axis, layout.shape[axis])
            start = item % layout.shape[axis]
            layout = layout.slice_axis(axis, range(start, start + 1))
            integer_axes.append(axis)
            advanced_items.append(item_index)
        else:
            if _is_mask(item) and not item.ndim:
                layout = layout.insert_axis(axis)
                source_axis -= 1
                item = reshape(item, 1)
            arrays = _expand_mask(item, layout.shape[axis:]) if _is_mask(item) else [item]
            count = len(arrays)
            indices += enumerate(arrays, source_axis)
            array_axes += range(axis, axis + count)
            advanced_items.append(item_index)
        axis += count
        source_axis += count
    indexed_axes = integer_axes + array_axes
    other_axes = [k for k in range(len(layout.shape)) if k not in indexed_axes]
    is_adjacent = indices and advanced_items[-1] - advanced_items[0] < len(advanced_items)
    position = min(indexed_axes) if is_adjacent else 0
    return _Selection(x.create_view(layout.select_axes(array_axes + other_axes)), indices, position)


def _resolve_slice(item: slice, length: int) -> range:
    try:
        return range(length)[item]
    except (TypeError, ValueError) as error:
        if isinstance(error, ArgumentError):
            raise
        raise ArrayIndexError(f"{item} is not valid: {error}", "use integers or None") from None


def _expand_mask(mask: DeviceArray, shape: Shape) -> tuple[DeviceArray, ...]:
    """Return the indices that `mask` selects on the leading axes of `shape`."""
    if any(
        length not in (0, expected) for length, expected in zip(mask.shape, shape, strict=False)
    ):
        cause = f"a mask of shape {mask.shape} cannot index axes of lengths {shape[: mask.ndim]}"
        raise ArrayIndexError(cause, "give it the lengths of those axes")
    return nonzero(mask)


def take(x: DeviceArray, indices: DeviceArray, /, *, axis: int | None = None) -> DeviceArray:
    """Return the elements of `x` at `indices` on `axis`, which may be None if `x` has one axis."""
    if axis is None and require_array(x).ndim != 1:
        raise ArrayValueError(f"axis is None, but x has the shape {x.shape}", "pass an axis")
    index = parse_axis(axis or 0, require_array(x).ndim)
    return gather_elements(moveaxis(x, index, 0), [(index, require_indices(indices))], index)


@array_function
def take_along_axis(x: DeviceArray, indices: DeviceArray, /, *, axis: int = -1) -> DeviceArray:
    """Return, for each row of `x` along `axis`, its elements at the same row of `indices`."""
    index = parse_axis(axis, require_array(x).ndim)
    shape = require_indices(indices).shape
    if len(shape) != x.ndim or any(
        k != index and len({*lengths} - {1}) > 1
        for k, lengths in enumerate(zip(shape, x.shape, strict=True))
    ):
        cause = f"indices has the shape {indices.shape}, and x the shape {x.shape}"
        fix = f"give them the same number of axes, whose lengths broadcast except on axis {axis}"
        raise ArrayValueError(cause, fix)
    result = gather_along_axis(x, indices, index)
    check_indices(indices, index, x.shape[index])
    return result
