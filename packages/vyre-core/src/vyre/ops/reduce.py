"""Reductions. The input array is flattened.

With `segments`, non-decreasing offsets from 0 to the length, there is one result per segment.
"""

from collections.abc import Callable
from typing import Any

import vyre
from vyre import u32
from vyre.ops.kit.arguments import (
    NUMPY_SUM_TYPES,
    ArrayLike,
    DTypeLike,
    Result,
    Scalar,
    Where,
    get_element_type,
    parse_array_as,
    parse_flat_array,
    parse_offsets,
    parse_sum_dtype,
    to_scalar,
)
from vyre.ops.kit.custom_monoid import make_custom_monoid, parse_monoid_operands
from vyre.ops.kit.exact_sum import sum_exactly
from vyre.ops.kit.family import Family
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.monoids import (
    extract_index,
    extreme,
    make_argmin_monoid,
    make_segmented_monoid,
    make_sum_monoid,
)
from vyre.ops.kit.narrowing import check_result_fits
from vyre.ops.kit.reduction import transform_reduce
from vyre.ops.kit.segments import segmented_reduce
from vyre.ops.kit.sort_keys import to_sort_key
from vyre.ops.kit.states import State
from vyre.plans import Array, plan
from vyre_spec import BOOL, BYTES, F32, F64, I32, I64, U32, U64, ArgumentError, Monoid, Type

family = Family("reduce")

Segments = ArrayLike | None


@family.op(make_sum_monoid(U32), make_segmented_monoid(make_sum_monoid(U32)))
def sum(
    a: ArrayLike, segments: Segments = None, dtype: DTypeLike = None, *, backend: Where = None
) -> Scalar | Result:
    """Return the sum of `a` or of each of its `segments`, in the type of `numpy.sum`, or `dtype`.

    Bool and signed integers give i64, unsigned integers give u64, and floats keep their type. As in
    NumPy, integers wrap in the result's type, which by default only 64-bit elements can overflow.
    """
    a = parse_flat_array("a", a)
    input_type = get_element_type(a)
    if dtype is None:
        result_type = NUMPY_SUM_TYPES.get(input_type, input_type)
    else:
        result_type = parse_sum_dtype(dtype, input_type)
    return _run_reduction(_reduce_sum, a, segments, backend, result_type)


@family.op()
def fsum(a: ArrayLike, *, backend: Where = None) -> Scalar | Result:
    """Return the exact sum of the f32 or f64 array `a`, rounded once to its type.

    No partial sum overflows, and the order of `a` does not matter. A sum of zero is +0.
    """
    return to_scalar(_reduce_exact_sum(parse_flat_array("a", a, (F32, F64)), backend=backend))


@plan
def _reduce_exact_sum(a: Array) -> Array:
    return sum_exactly(a)


@family.op(extreme("min", I32))
def min(
    a: ArrayLike,
    segments: Segments = None,
    initial: ArrayLike | None = None,
    *,
    backend: Where = None,
) -> Scalar | Result:
    """Return the minimum of `a` or of each of its `segments`, or NaN if any element is NaN.

    `initial` is an additional element of the array, or of each segment. Without it, an empty array
    or segment is an error.
    """
    return _run_min_max("min", parse_flat_array("a", a), segments, initial, backend)


@family.op(extreme("max", I32))
def max(
    a: ArrayLike,
    segments: Segments = None,
    initial: ArrayLike | None = None,
    *,
    backend: Where = None,
) -> Scalar | Result:
    """Return the maximum of `a` or of each of its `segments`, or NaN if any element is NaN.

    `initial` and empty input are handled as in `min`.
    """
    return _run_min_max("max", parse_flat_array("a", a), segments, initial, backend)


@family.op(make_argmin_monoid(U32), make_argmin_monoid(U64))
def argmin(a: ArrayLike, segments: Segments = None, *, backend: Where = None) -> Scalar | Result:
    """Return the index in `a` of the first minimum or NaN as an i64, or -1 for no elements.

    With `segments`, there is one index per segment.
    """
    return _run_reduction(_find_extremum_index, parse_flat_array("a", a), segments, backend, False)


@family.op()
def argmax(a: ArrayLike, segments: Segments = None, *, backend: Where = None) -> Scalar | Result:
    """Return the index in `a` of the first maximum or NaN as an i64, or -1 for no elements.

    With `segments`, there is one index per segment.
    """
    return _run_reduction(_find_extremum_index, parse_flat_array("a", a), segments, backend, True)


@family.op()
def count_nonzero(
    a: ArrayLike, segments: Segments = None, *, backend: Where = None
) -> Scalar | Result:
    """Return the number of nonzero elements of `a` or of each of its `segments`, as a u32."""
    return _run_reduction(_count_nonzero, parse_flat_array("a", a), segments, backend)


@family.op(extreme("min", BOOL))
def all(a: ArrayLike, segments: Segments = None, *, backend: Where = None) -> Scalar | Result:
    """Return whether every element of `a`, or of each of its `segments`, is nonzero."""
    return _run_reduction(_reduce_logical, parse_flat_array("a", a), segments, backend, "min")


@family.op(extreme("max", BOOL))
def any(a: ArrayLike, segments: Segments = None, *, backend: Where = None) -> Scalar | Result:
    """Return whether any element of `a`, or of each of its `segments`, is nonzero."""
    return _run_reduction(_reduce_logical, parse_flat_array("a", a), segments, backend, "max")


@family.op()
def fold(
    a: ArrayLike | tuple[ArrayLike, ...],
    combine: Callable[..., Any],
    identity: Any,
    segments: Segments = None,
    *,
    backend: Where = None,
) -> Any:
    """Reduce `a` in order with the associative function `combine`, starting from `identity`.

    `a`, `combine` and `identity` are as in `scan.scan`. With `segments`, there is one result per
    segment.
    """
    arrays, numbers = parse_monoid_operands(a, combine, identity)
    is_tuple = isinstance(a, tuple)
    offsets = _parse_segments(segments)
    results = _reduce_custom(arrays, offsets, combine, numbers, is_tuple, backend=backend)
    shaped = tuple(map(to_scalar, results)) if offsets is None else results
    return shaped if is_tuple else shaped[0]


def _parse_segments(segments: Segments) -> Result | None:
    return None if segments is None else parse_offsets("segments", segments)


def _run_reduction(
    reduction_plan: Any, a: Result, segments: Segments, backend: Where, *constants: Any
) -> Scalar | Result:
    (result,) = reduction_plan(a, _parse_segments(segments), *constants, backend=backend)
    return to_scalar(result) if segments is None else result


def _run_min_max(
    op: str, a: Result, segments: Segments, initial: ArrayLike | None, backend: Where
) -> Scalar | Result:
    if initial is not None:
        initial = parse_array_as("initial", initial, get_element_type(a))
        if initial.ndim:
            cause = f"initial must be a scalar, but has shape {initial.shape}"
            raise ArgumentError(cause, "pass one number")
        initial = initial.reshape((1,))
    elif segments is None and not a.size:
        cause = f"a is empty, so its {op} is undefined"
        raise ArgumentError(cause, "pass initial=, which is then the result")
    return _run_reduction(_reduce_min_max, a, segments, backend, op, initial)


def _reduce_arrays(
    monoid: Monoid,
    arrays: tuple[Array, ...],
    offsets: Array | None,
    result_types: list[Any],
    empty_segment_error: str = "",
    **options: Any,
) -> tuple[Array, ...]:
    if offsets is None:
        return transform_reduce(monoid, arrays[0].length, arrays, result_types, **options)
    return segmented_reduce(
        monoid, offsets, arrays, result_types, empty_segment_error=empty_segment_error, **options
    )


@plan
def _reduce_sum(a: Array, offsets: Array | None, result_type: Type) -> tuple[Array, ...]:
    # The sum of a tile of bytes or bools fits 32 bits, so only the tiles' totals need 64.
    has_narrow_tiles = a.element in (BYTES, BOOL) and result_type in (U64, I64)
    tile_monoid = make_sum_monoid(U32) if has_narrow_tiles else None
    return _reduce_arrays(
        make_sum_monoid(result_type), (a,), offsets, [result_type], tile_monoid=tile_monoid
    )


@plan
def _reduce_min_max(
    a: Array, offsets: Array | None, op: str, initial: Array | None
) -> tuple[Array, ...]:
    monoid = extreme(op, a.element)
    if initial is None:
        error = f"the segment at this index is empty, so its {op} is undefined; pass initial="
        return _reduce_arrays(monoid, (a,), offsets, [a.element], error)

    @vyre.function
    def include_initial(_: u32, value: Any, initial: Any) -> Any:
        return monoid.combine((value,), (initial[0],))[0]

    (extrema,) = _reduce_arrays(monoid, (a,), offsets, [a.element])
    return (mapped(include_initial, a.element, extrema.length, (extrema,), (initial,)),)


@plan
def _reduce_logical(a: Array, offsets: Array | None, op: str) -> tuple[Array, ...]:
    return _reduce_arrays(extreme(op, BOOL), (a,), offsets, [BOOL])


@plan
def _count_nonzero(a: Array, offsets: Array | None) -> tuple[Array, ...]:
    return _reduce_arrays(make_sum_monoid(U32), (a,), offsets, [U32], lift=lambda _, x: (bool(x),))


@plan
def _find_extremum_index(a: Array, offsets: Array | None, is_argmax: bool) -> tuple[Array, ...]:
    @vyre.function
    def lift_key_and_index(i: u32, x: Any) -> State:
        key = ~to_sort_key(x) if is_argmax else to_sort_key(x)
        return (vyre.select(x != x, 0, key), i)

    monoid = make_argmin_monoid(U64 if a.element.bits == 64 else U32)
    return _reduce_arrays(
        monoid, (a,), offsets, [I64], lift=lift_key_and_index, output_op=extract_index
    )


@plan
def _reduce_custom(
    a: tuple[Array, ...], offsets: Array | None, combine: Any, identity: Any, is_tuple: bool
) -> tuple[Array, ...]:
    monoid = make_custom_monoid(a, combine, identity, is_tuple=is_tuple)
    states = _reduce_arrays(monoid, a, offsets, list(monoid.types))
    return tuple(
        mapped(_narrow_to_byte, BYTES, state.length, (state,), (state.length,))
        if array.element is BYTES
        else state
        for array, state in zip(a, states, strict=True)
    )


@vyre.function
def _narrow_to_byte(index: u32, value: u32, length: u32) -> u32:
    check_result_fits(value, BYTES, index, length)
    return value
