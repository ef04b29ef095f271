"""Cumulative sums and products. The order for a row depends on its length alone.

A long row goes to the single-pass scan of the op library. Shorter rows are scanned together: from
left to right within each tile, to which the scan of the earlier tiles' totals is then applied.
"""

from functools import cache
from typing import Any

import vyre
from vyre import Const, In, Out, u32
from vyre.array import DeviceArray
from vyre.array.errors import ArrayValueError
from vyre.array_api.arguments import parse_axis, require_array
from vyre.array_api.elementwise import add, multiply
from vyre.array_api.statistics import get_sum_dtype, widen_terms
from vyre.array_api.views import moveaxis, reshape, slice_axis
from vyre.compiler.passes.arithmetic import ceil_div
from vyre.fusion.dispatch import array_function
from vyre.fusion.scalars import create_scalar
from vyre.fusion.trace import get_trace
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State, get_accumulator_type
from vyre.plans import Array, plan
from vyre_spec import Monoid, Type

_TILE_LENGTH = 64
_MAX_TILED_LENGTH = 1 << 18


@array_function
def cumulative_sum(
    x: DeviceArray, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> DeviceArray:
    """Return the prefix sums of `x` on `axis` as `dtype`, after a zero if `include_initial`."""
    return _accumulate(x, axis, dtype, include_initial, is_product=False)


@array_function
def cumulative_prod(
    x: DeviceArray, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> DeviceArray:
    """Return the prefix products of `x` on `axis` as `dtype`, after a one if `include_initial`."""
    return _accumulate(x, axis, dtype, include_initial, is_product=True)


def _accumulate(
    x: DeviceArray, axis: int | None, dtype: Any, include_initial: bool, *, is_product: bool
) -> DeviceArray:
    if axis is None and require_array(x).ndim != 1:
        raise ArrayValueError(f"axis is None, but x has the shape {x.shape}", "pass an axis")
    index = parse_axis(axis or 0, require_array(x).ndim)
    dtype = get_sum_dtype(x, dtype)
    trace = get_trace()
    prefixes = terms = moveaxis(widen_terms(x, dtype), index, -1)
    if x.size:
        rows = reshape(terms, (-1, x.shape[index]))
        prefixes = reshape(_scan_rows(rows, is_product), terms.shape)
    prefixes = moveaxis(prefixes, -1, index)
    if prefixes.is_contiguous and x.size and prefixes.dtype == dtype and not include_initial:
        return prefixes
    start = int(bool(include_initial))
    result = trace.create_empty(
        dtype, (*x.shape[:index], x.shape[index] + start, *x.shape[index + 1 :])
    )
    trace.record_copy(slice_axis(result, index, 0, start), create_scalar(int(is_product), dtype))
    trace.record_copy(slice_axis(result, index, start, None), prefixes)
    return result


def _scan_rows(rows: DeviceArray, is_product: bool) -> DeviceArray:
    """Return the inclusive scan of each row of the matrix `rows`, by products if `is_product`."""
    trace = get_trace()
    row_count, length = rows.shape
    if length > _MAX_TILED_LENGTH:
        scans: list[Any] = [_scan_row(row, is_product) for row in rows]
        if row_count == 1:
            return reshape(scans[0], rows.shape)
        result = trace.create_empty(rows.dtype, rows.shape)
        for out, scan in zip(result, scans, strict=True):
            trace.record_copy(out, scan)
        return result
    tile_length = min(length, _TILE_LENGTH)
    tile_count = ceil_div(length, tile_length)
    tiles = trace.create_empty(rows.dtype, (row_count, tile_count, tile_length))
    launch = _scan_tiles[row_count * tile_count]
    launch(is_product, reshape(rows, -1), reshape(tiles, -1), length, tile_count, tile_length)
    if tile_count > 1:
        carries = _scan_rows(tiles[:, :-1, -1], is_product)[..., None]
        trace.record_copy(tiles[:, 1:], (multiply if is_product else add)(carries, tiles[:, 1:]))
    return slice_axis(reshape(tiles, (row_count, -1)), 1, 0, length)


@vyre.kernel(bounds="zero")
def _scan_tiles(
    is_product: Const[bool], rows: In, tiles: Out, length: u32, tile_count: u32, tile_length: u32
) -> None:
    """Scan one of the `tile_count` tiles of a row of `length` elements of `rows`, into `tiles`.

    Each has `tile_length` elements there, of which those past the row are never read.
    """
    tile = u32(vyre.invocation_id())
    first = tile // tile_count * length + tile % tile_count * tile_length
    total = rows[first]
    tiles[tile * tile_length] = total
    for k in range(1, tile_length):
        term = rows[first + u32(k)]
        total = rows.dtype(total * term if is_product else total + term)
        tiles[tile * tile_length + u32(k)] = total


@plan
def _scan_row(row: Array, is_product: bool) -> Array:
    monoid = (_make_product_monoid if is_product else make_sum_monoid)(row.element)
    return scanned(monoid, row.length, (row,), [row.element])[0]


@cache
def _make_product_monoid(element: Type) -> Monoid:
    return Monoid(
        "product", (get_accumulator_type(element),), (1,), _multiply_fields, commutes=True
    )


@vyre.function
def _multiply_fields(earlier: State, later: State) -> State:
    return (earlier[0] * later[0],)
