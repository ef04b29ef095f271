"""Oracles for `reduce`, `scan`, `sort`, `data_movement` and `buffer`, using NumPy and bytes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from vyre_conform.oracles import Draw, Near, Oracles
from vyre_conform.reference.accumulation import sum_exactly
from vyre_conform.reference.values import Values, get_type
from vyre_spec import BOOL, BYTES, F32, F64, I8, I32, I64, U8, U32, U64, Type
from vyre_spec.types import FORMATS, INTEGERS, SCALARS

oracles = Oracles()

ELEMENT_TYPES = (*(type_ for type_ in SCALARS if type_ is not U8), BYTES)
"""One type for each dtype. That of uint8 is `bytes`, which every backend has."""
NUMERIC_TYPES = tuple(type_ for type_ in ELEMENT_TYPES if type_ is not BOOL)
_MAX_ROUNDINGS = 100
"""An upper bound on the roundings that an addend undergoes, at any size that a test uses."""


def _is_float(a: Values) -> bool:
    return a.dtype.kind not in "iub"


def _to_native_dtype(a: Values) -> Values:
    """Return `a` with 16-bit floats converted to f32, because NumPy has no native bf16."""
    return a.astype(np.float32) if _is_float(a) and a.itemsize == 2 else a


def _draw_segments(draw: Draw) -> Values | None:
    """Return segment offsets in every third variant of `draw`, and otherwise None.

    That period gives segments to types of each width.
    """
    return (
        draw.generate_offsets(1 + min(draw.size // 8, 1000))
        if draw.option(False, True, False)
        else None
    )


def _draw_reduce_arguments(types: Sequence[Type], draw: Draw) -> tuple[Any, ...]:
    type_ = draw.type(types)
    return draw.values(type_) if draw.randrange(2) else draw.ordinary(type_), _draw_segments(draw)


def _draw_predicate_arguments(draw: Draw) -> tuple[Any, ...]:
    a = draw.values(draw.type(ELEMENT_TYPES))
    a[draw.generate_mask()] = 0
    return a, _draw_segments(draw)


def _reduce_segments(
    reduce: Callable[[Values, int], Any], a: Values, segments: Values | None, dtype: Any
) -> Values:
    """Return `reduce(segment, start)` for each of the `segments` of `a`, or once for all of `a`.

    The result is an array of `dtype`.
    """
    if segments is None:
        return np.asarray(reduce(a, 0), dtype)
    return np.array(
        [reduce(a[start:stop], start) for start, stop in pairwise(segments.tolist())], dtype
    )


def _compute_sums(add: Callable[[Values], Values], a: Values, dtype: Any) -> Any:
    """Apply `add` to `a` converted to `dtype`, with a rounding tolerance for floats."""
    a = a.astype(dtype)
    if not _is_float(a):
        return add(a).astype(a.dtype)
    addends: Values = a.astype(np.longdouble if a.itemsize == 8 else np.float64)
    unit_roundoff = 2.0 ** (-53 if a.itemsize == 8 else -24)
    return Near(
        add(addends),
        a.dtype,
        _MAX_ROUNDINGS * unit_roundoff * add(np.abs(addends)).astype(np.float64),
        ulps=1,
    )


def _draw_addends(draw: Draw) -> tuple[Values, str | None]:
    """Return an array from `draw` and a `dtype`. The last variants wrap in the array's type."""
    types = [type_ for type_ in ELEMENT_TYPES if type_ in (*draw.types, BYTES)]
    wrapping = [(type_, type_.dtype) for type_ in (U32, BYTES, I8) if type_ in (U32, *types)]
    options: list[tuple[Type, str | None]] = [(type_, None) for type_ in types]
    type_, dtype = draw.option(*options, *wrapping)
    return draw.ordinary(type_), dtype


def _draw_sum_arguments(draw: Draw) -> tuple[Any, ...]:
    a, dtype = _draw_addends(draw)
    return a, _draw_segments(draw), dtype


@oracles.of("reduce.sum", _draw_sum_arguments)
def _compute_sum(a: Values, segments: Values | None, dtype: Any = None) -> Any:
    return _compute_sums(
        lambda x: _reduce_segments(lambda part, _: part.sum(dtype=x.dtype), x, segments, x.dtype),
        a,
        dtype or a[:0].sum().dtype,
    )


def _draw_extreme_arguments(draw: Draw) -> tuple[Any, ...]:
    """Return the array, segments and `initial` value of a minimum or maximum, from `draw`.

    `initial` is None unless the array is empty or has segments, which may be empty.
    """
    a, segments = _draw_reduce_arguments(ELEMENT_TYPES, draw)
    needs_initial = segments is not None or not len(a)
    return a, segments, draw.values(draw.type(ELEMENT_TYPES), 1)[0] if needs_initial else None


def _find_extremes(select: Any, a: Values, segments: Values | None, initial: Any = None) -> Any:
    x = _to_native_dtype(a)
    extra_elements = np.array([] if initial is None else [initial], x.dtype)
    extremes = _reduce_segments(
        lambda segment, _: select(np.concatenate([segment, extra_elements])), x, segments, x.dtype
    )
    return Near(extremes, a.dtype) if _is_float(a) else extremes


def _find_extreme_indices(select: Any, a: Values, segments: Values | None) -> Values:
    return _reduce_segments(
        lambda segment, start: start + select(segment) if len(segment) else -1,
        _to_native_dtype(a),
        segments,
        np.int64,
    )


def _reduce_predicate(reduce: Any, dtype: Any, a: Values, segments: Values | None) -> Values:
    return _reduce_segments(
        lambda segment, _: reduce(segment), _to_native_dtype(a), segments, dtype
    )


for _name in ("min", "max"):
    oracles.of(f"reduce.{_name}", _draw_extreme_arguments)(
        partial(_find_extremes, getattr(np, _name))
    )
    oracles.of(f"reduce.arg{_name}", partial(_draw_reduce_arguments, ELEMENT_TYPES))(
        partial(_find_extreme_indices, getattr(np, f"arg{_name}"))
    )
for _name, _dtype in (("count_nonzero", np.uint32), ("all", np.bool_), ("any", np.bool_)):
    oracles.of(f"reduce.{_name}", _draw_predicate_arguments)(
        partial(_reduce_predicate, getattr(np, _name), _dtype)
    )

# A pair is the affine map x -> factor * x + term, so composition is not commutative.
_COMPOSE = lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1])  # noqa: E731


def _draw_affine_maps(draw: Draw) -> tuple[Any, ...]:
    type_ = draw.type([type_ for type_ in INTEGERS if type_ is not U8])  # which combines as u32
    return (draw.values(type_) | 1, draw.values(type_)), _COMPOSE, (1, 0)


@oracles.of("scan.scan", lambda draw: (*_draw_affine_maps(draw), draw.option(False, True, False)))
def _scan_affine_maps(
    maps: Sequence[Values], _: Any, identity: Any, exclusive: bool
) -> tuple[Values, ...]:
    """Return the scan of the affine `maps` in closed form, starting at `identity` if `exclusive`.

    The factors are odd, so their products have modular inverses, found by Newton's method.
    """
    factors, terms = maps
    products = inverses = np.cumprod(factors, dtype=factors.dtype)
    for _step in range(5):
        inverses = inverses * (2 - products * inverses)
    results = products, products * np.cumsum(terms * inverses, dtype=terms.dtype)
    return tuple(
        np.insert(x, 0, first)[:-1] if exclusive else x
        for x, first in zip(results, identity, strict=True)
    )


@oracles.of("reduce.fold", lambda draw: (*_draw_affine_maps(draw), _draw_segments(draw)))
def _fold_affine_maps(
    maps: Sequence[Values], combine: Any, identity: Any, segments: Values | None
) -> tuple[Values, ...]:
    def reduce_field(field: int, segment: Values, start: int) -> Any:
        segment_maps = [column[start : start + len(segment)] for column in maps]
        return (
            _scan_affine_maps(segment_maps, combine, identity, False)[field][-1]
            if len(segment)
            else identity[field]
        )

    return tuple(
        _reduce_segments(partial(reduce_field, field), maps[0], segments, maps[0].dtype)
        for field in (0, 1)
    )


def _draw_prefix_sum_arguments(draw: Draw) -> tuple[Any, ...]:
    """Return the array, `exclusive` and `dtype` arguments of a prefix sum, from `draw`.

    Without `dtype`, integer sums span the type's range and do not overflow.
    """
    a, dtype = _draw_addends(draw)
    if dtype is None and a.dtype.kind in "iu" and a.itemsize > 2:
        sums = np.sort(a) if a.dtype.kind == "u" else a >> 1
        a = np.diff(sums, prepend=a.dtype.type(0))
    return a, draw.option(False, True), dtype


@oracles.of("scan.prefix_sum", _draw_prefix_sum_arguments)
def _compute_prefix_sum(a: Values, exclusive: bool, dtype: Any = None) -> Any:
    return _compute_sums(
        lambda x: np.cumsum(np.insert(x, 0, 0)[:-1] if exclusive else x, dtype=x.dtype),
        a,
        dtype or (a[:0].cumsum().dtype if a.itemsize <= 2 else a.dtype),
    )


def _draw_keys(draw: Draw) -> tuple[Values]:
    return (draw.values(draw.type(ELEMENT_TYPES)),)


@oracles.of("sort.argsort", _draw_keys)
def _argsort_keys(a: Values) -> Values:
    return np.argsort(_to_native_dtype(a), kind="stable").astype(np.uint32)


@oracles.of("sort.sort", _draw_keys)
def _sort_keys(a: Values) -> Values:
    return a[_argsort_keys(a)] if _is_float(a) else np.sort(a)


@oracles.of(
    "sort.sort_by_key",
    lambda draw: (*_draw_keys(draw), draw.values(draw.type(ELEMENT_TYPES[::-1]))),
)
def _sort_by_key(keys: Values, values: Values) -> tuple[Values, Values]:
    order = _argsort_keys(keys)
    return keys[order], values[order]


def _draw_broadcast_arguments(draw: Draw) -> tuple[Any, ...]:
    third = math.ceil(draw.size / 3)
    input_shape, shape = draw.option(
        ((), (draw.size,)), ((third,), (3, third)), ((third, 1), (1, third, 3))
    )
    return draw.values(draw.type(ELEMENT_TYPES), math.prod(input_shape)).reshape(input_shape), shape


def _draw_indices(draw: Draw) -> Values:
    dtype = np.dtype(draw.type(INTEGERS).dtype)
    stop = min(max(draw.size, 1), np.iinfo(dtype).max)
    return draw.rng.integers(stop, size=draw.size).astype(dtype)


def _draw_matrix(draw: Draw) -> tuple[Values]:
    rows = 1 + draw.randrange(2 * math.isqrt(draw.size))
    columns = math.ceil(draw.size / rows)
    return (draw.values(draw.type(ELEMENT_TYPES), rows * columns).reshape(rows, columns),)


def _draw_array_and_mask(draw: Draw) -> tuple[Values, Values]:
    return *_draw_keys(draw), draw.generate_mask()


oracles.of("data_movement.broadcast", _draw_broadcast_arguments)(
    lambda a, shape: np.broadcast_to(a, shape).copy()
)
oracles.of("data_movement.gather", lambda draw: (*_draw_keys(draw), _draw_indices(draw)))(
    lambda a, indices: a[indices]
)
oracles.of("data_movement.compact", _draw_array_and_mask)(lambda a, mask: a[mask])
oracles.of("data_movement.transpose", _draw_matrix)(lambda a: a.T.copy())


@oracles.of(
    "data_movement.scatter",
    lambda draw: (*_draw_keys(draw), _draw_indices(draw), *_draw_keys(draw)),
)
def _scatter_values(a: Values, indices: Values, values: Values) -> Values:
    result = a.copy()
    np.put(result, indices.astype(np.int64), values)
    return result


def _draw_exact_addends(draw: Draw, type_: Type) -> Values:
    """Return values of `type_` from `draw`. Floats are finite, and half of them cancel."""
    if type_ in INTEGERS:
        return draw.values(type_)
    addends = draw.ordinary(type_)
    extremes = np.nan_to_num(draw.values(type_, draw.size // 4))
    addends[: 2 * len(extremes)] = np.concatenate([extremes, -extremes])
    return addends


def _round_exact_sum(addends: Values) -> Values:
    """Return the sum of the floats `addends`, rounded once, as an array of one element."""
    return np.array([sum_exactly(addends.tolist(), FORMATS[get_type(addends)])], addends.dtype)


@oracles.of("reduce.fsum", lambda draw: (_draw_exact_addends(draw, draw.type((F32, F64))),))
def _compute_exact_sum(a: Values) -> Any:
    return _round_exact_sum(np.append(a, a.dtype.type(0)))[0]


def _draw_scatter_add_arguments(draw: Draw) -> tuple[Any, ...]:
    """Return an array, indices and values from `draw`. Values that cancel have one index."""
    type_ = draw.type((F32, F64, U32, I32, U64, I64))
    a = draw.ordinary(type_, 1 + math.isqrt(draw.size))
    indices = np.resize(draw.rng.integers(len(a), size=max(draw.size // 4, 1)), draw.size)
    return a, indices, _draw_exact_addends(draw, type_)


@oracles.of("data_movement.scatter_add", _draw_scatter_add_arguments)
def _add_at_indices(a: Values, indices: Values, values: Values) -> Values:
    result = a.copy()
    if not _is_float(a):
        np.add.at(result, indices, values)
        return result
    for index in np.unique(indices):
        result[index] = _round_exact_sum(np.append(values[indices == index], a[index]))[0]
    return result


@oracles.of("data_movement.partition", _draw_array_and_mask)
def _partition_by_mask(a: Values, mask: Values) -> tuple[Any, ...]:
    return np.concatenate([a[mask], a[~mask]]), np.uint32(mask.sum())


def _draw_byte_search_arguments(draw: Draw) -> tuple[Any, ...]:
    """Return a byte array from `draw`, and a byte value that a random prefix of it lacks."""
    data = draw.values(BYTES)
    byte = draw.randrange(256)
    head = data[: draw.randrange(2 * draw.size)]
    head[head == byte] ^= 1
    return data, byte


def _draw_common_prefix_pair(draw: Draw) -> tuple[Values, Values]:
    """Return two byte arrays from `draw` that have a long common prefix."""
    a = draw.values(BYTES)
    b = np.concatenate(
        [
            a[: draw.size - draw.randrange(3) * draw.randrange(draw.size // 2)],
            draw.values(BYTES, draw.randrange(3)),
        ]
    )
    return (a, b) if draw.randrange(2) else (b, a)


def _draw_copy_range(draw: Draw) -> tuple[int, int, int]:
    """Return two offsets, and a byte count that stays within `draw.size` from both."""
    first = draw.randrange(draw.size // 2)
    second = draw.randrange(draw.size // 2)
    return first, second, draw.size - max(first, second) - draw.randrange(draw.size // 8)


oracles.of("buffer.byte_count", _draw_byte_search_arguments)(
    lambda data, byte: np.uint32(bytes(data).count(byte))
)
oracles.of("buffer.memchr", _draw_byte_search_arguments)(
    lambda data, byte: np.int64(bytes(data).find(byte))
)
oracles.of("buffer.memcmp", _draw_common_prefix_pair)(
    lambda a, b: np.int32((bytes(a) > bytes(b)) - (bytes(a) < bytes(b)))
)


@oracles.of(
    "buffer.memcpy", lambda draw: (draw.values(BYTES), draw.values(BYTES), *_draw_copy_range(draw))
)
def _copy_bytes(
    target: Values, source: Values, target_offset: int, source_offset: int, count: int
) -> Values:
    return np.concatenate(
        [
            target[:target_offset],
            source[source_offset : source_offset + count],
            target[target_offset + count :],
        ]
    )


@oracles.of(
    "buffer.memset", lambda draw: (*_draw_byte_search_arguments(draw), *_draw_copy_range(draw)[1:])
)
def _fill_bytes(data: Values, byte: int, offset: int, count: int) -> Values:
    return _copy_bytes(data, np.full(count, byte, np.uint8), offset, 0, count)
