"""Prefix sums, and scans with a custom associative function."""

from collections.abc import Callable
from typing import Any

import vyre
from vyre import u32
from vyre.ops.kit import scanning
from vyre.ops.kit.arguments import (
    NUMPY_SUM_TYPES,
    ArrayLike,
    DTypeLike,
    Result,
    Where,
    get_element_type,
    parse_sum_dtype,
    vector,
)
from vyre.ops.kit.custom_monoid import make_custom_monoid, parse_monoid_operands
from vyre.ops.kit.family import Family
from vyre.ops.kit.mapping import INVALID_INDEX
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.narrowing import check_result_fits
from vyre.ops.kit.states import State
from vyre.plans import Array, plan
from vyre_spec import F64, U32, U64, Type
from vyre_spec.types import SIGNED, WORD_INTEGERS

family = Family("scan")


@family.op(make_sum_monoid(U32), make_sum_monoid(U64))
def prefix_sum(
    a: ArrayLike, exclusive: bool = False, dtype: DTypeLike = None, *, backend: Where = None
) -> Result:
    """Return the prefix sums of `a`. Sum i includes `a[i]` unless `exclusive` is set.

    As in NumPy, bool and integers of 8 or 16 bits give i64, or u64 if unsigned. Other types are
    kept, and an integer result that overflows is an error. With `dtype`, the sums have that type
    and integers wrap in it.
    """
    a = vector("a", a)
    input_type = get_element_type(a)
    if dtype is not None:
        result_type = parse_sum_dtype(dtype, input_type)
    elif input_type in WORD_INTEGERS:
        return _scan_sum_checked(a, bool(exclusive), backend=backend)
    else:
        result_type = NUMPY_SUM_TYPES.get(input_type, input_type)
    return _scan_sum(a, bool(exclusive), result_type, backend=backend)


@plan
def _scan_sum(a: Array, exclusive: bool, result_type: Type) -> Array:
    output_op = scanning.select_exclusive if exclusive else scanning.select_inclusive
    return scanning.scanned(
        make_sum_monoid(result_type), a.length, (a,), [result_type], output_op=output_op
    )[0]


@plan
def _scan_sum_checked(a: Array, exclusive: bool) -> Array:
    """Return the prefix sums of `a`, `exclusive` or not, and trap at the first that overflows.

    The additions wrap. Every sum before that result is exact, so the carry of one addition
    identifies it.
    """
    is_signed = a.element in SIGNED
    wide_type = NUMPY_SUM_TYPES.get(a.element, F64)
    message = (
        f"the prefix sum overflows {a.element.dtype} at this index; "
        f"pass dtype='{wide_type.dtype}' to widen it, or dtype='{a.element.dtype}' to wrap"
    )

    @vyre.function
    def flag_overflow(index: u32, before: State, after: State, addend: Any, length: u32) -> Any:
        if is_signed:
            overflows = ((before[0] ^ after[0]) & (addend ^ after[0])) < 0
        else:
            overflows = after[0] < before[0]
        if exclusive:  # The total of all elements is not a result, so it may overflow.
            return before[0], overflows & (index < length - 1), index + 1
        return after[0], overflows, index

    @vyre.function
    def store_or_trap(outputs: Any, vector_index: u32, results: Any, staging: Any) -> None:
        """Store `results` in vector `vector_index` of `outputs`, and trap if any overflows.

        One branch tests all of their overflow flags.
        """
        scanning.store_vectors(outputs, vector_index, results, staging)
        any_overflows = results[0][1]
        for _, overflows, _ in results[1:]:
            any_overflows |= overflows
        if any_overflows:
            indices = [
                vyre.select(overflows, index, INVALID_INDEX) for _, overflows, index in results
            ]
            vyre.trap(message, min(indices))

    return scanning.scanned(
        make_sum_monoid(a.element),
        a.length,
        (a,),
        [a.element],
        lift=_lift_addend,
        output_op=flag_overflow,
        store_op=store_or_trap,
        given=(a.length,),
    )[0]


@vyre.function
def _lift_addend(_: u32, addend: Any, length: u32) -> State:
    return (addend,)


@family.op()
def scan(
    a: ArrayLike | tuple[ArrayLike, ...],
    combine: Callable[..., Any],
    identity: Any,
    exclusive: bool = False,
    *,
    backend: Where = None,
) -> Any:
    """Return the prefix scan of `a` under the associative `combine(earlier, later)`.

    `combine` is a `@vyre.function`, a lambda or a scalar op, and need not commute. If `a` is a
    tuple of arrays, it takes two tuples and returns one, and `identity` and the result are tuples
    too. Result i includes `a[i]` unless `exclusive` is set.
    """
    arrays, numbers = parse_monoid_operands(a, combine, identity)
    results = _scan_custom(
        arrays, combine, numbers, isinstance(a, tuple), bool(exclusive), backend=backend
    )
    return results if isinstance(a, tuple) else results[0]


@plan
def _scan_custom(
    a: tuple[Array, ...], combine: Any, identity: Any, is_tuple: bool, exclusive: bool
) -> tuple[Array, ...]:
    monoid = make_custom_monoid(a, combine, identity, is_tuple=is_tuple)
    result_types = tuple(array.element for array in a)
    length = a[0].length

    @vyre.function
    def select_and_check(index: u32, before: State, after: State, *extra_args: Any) -> State:
        state = before if exclusive else after
        for value, result_type in zip(state, result_types, strict=True):
            check_result_fits(value, result_type, index, extra_args[-1])
        return state

    return scanning.scanned(
        monoid,
        length,
        a,
        result_types,
        lift=lambda _, *operands: operands[:-1],
        output_op=select_and_check,
        given=(length,),
    )
