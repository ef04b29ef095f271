"""Count, find, compare and copy bytes. Like every op, these do not modify their arguments."""

from typing import Any

import vyre
from vyre import i32, u32
from vyre.ops.kit.arguments import Data, Result, Scalar, Where, parse_bytes, parse_int, to_scalar
from vyre.ops.kit.family import Family
from vyre.ops.kit.mapping import INVALID_INDEX, mapped, picked
from vyre.ops.kit.monoids import extract_index, extreme, make_argmin_monoid, make_sum_monoid
from vyre.ops.kit.reduction import transform_reduce
from vyre.ops.kit.states import State
from vyre.plans import Array, Size, plan
from vyre_spec import BYTES, I32, I64, U32

family = Family("buffer")


def _parse_byte(value: int | bytes) -> int:
    is_single_byte = isinstance(value, bytes | bytearray) and len(value) == 1
    return parse_int("byte", value[0] if is_single_byte else value, maximum=255)  # type: ignore[index]


@family.op()
def byte_count(data: Data, byte: int | bytes, *, backend: Where = None) -> Scalar:
    """Return the number of bytes of `data` that equal `byte`, as a u32."""
    return to_scalar(_count_byte(parse_bytes("data", data), _parse_byte(byte), backend=backend))


@plan
def _count_byte(data: Array, byte: Size) -> Array:
    return transform_reduce(
        make_sum_monoid(U32),
        data.length,
        (data,),
        [U32],
        lift=lambda _, x, byte: (x == byte,),
        extra_args=(byte,),
    )[0]


@family.op()
def memchr(data: Data, byte: int | bytes, *, backend: Where = None) -> Scalar:
    """Return the offset of the first `byte` in `data` as an i64, or -1 if there is none."""
    return to_scalar(_find_byte(parse_bytes("data", data), _parse_byte(byte), backend=backend))


@plan
def _find_byte(data: Array, byte: Size) -> Array:
    return transform_reduce(
        extreme("min", U32),
        data.length,
        (data,),
        [I64],
        lift=_lift_match_index,
        output_op=extract_index,
        extra_args=(byte,),
    )[0]


@vyre.function
def _lift_match_index(i: u32, x: u32, byte: u32) -> State:
    return (vyre.select(x == byte, i, INVALID_INDEX),)


@family.op()
def memcmp(a: Data, b: Data, *, backend: Where = None) -> Scalar:
    """Return -1, 0 or 1 if `a` is less than, equal to or greater than `b`, as `bytes` compare."""
    return to_scalar(_compare_bytes(parse_bytes("a", a), parse_bytes("b", b), backend=backend))


@plan
def _compare_bytes(a: Array, b: Array) -> Array:
    count = a.length.min(b.length)
    lengths = a.length, b.length
    return transform_reduce(
        make_argmin_monoid(U32),
        count,
        (a, b),
        [I32],
        lift=_lift_mismatch,
        output_op=_compute_ordering,
        extra_args=lengths,
    )[0]


@vyre.function
def _lift_mismatch(i: u32, x: u32, y: u32, *lengths: Any) -> State:
    return vyre.select(x != y, i, INVALID_INDEX), x > y


@vyre.function
def _compute_ordering(mismatch: State, a_length: u32, b_length: u32) -> State:
    by_length = i32(a_length > b_length) - i32(a_length < b_length)
    return (by_length if mismatch[0] == INVALID_INDEX else 2 * i32(mismatch[1]) - 1,)


@family.op()
def memcpy(
    target: Data,
    source: Data,
    target_offset: int = 0,
    source_offset: int = 0,
    count: int | None = None,
    *,
    backend: Where = None,
) -> Result:
    """Return a copy of `target` with `count` bytes of `source` written at `target_offset`.

    The bytes are read from `source_offset`. By default, `count` extends to the end of `source`.
    """
    target = parse_bytes("target", target)
    source = parse_bytes("source", source)
    source_offset = parse_int("source_offset", source_offset, maximum=len(source))
    target_offset = parse_int("target_offset", target_offset, maximum=len(target))
    max_count = min(len(source) - source_offset, len(target) - target_offset)
    if count is None:
        count = len(source) - source_offset
    count = parse_int("count", count, maximum=max_count)
    return _copy_bytes(target, source, target_offset, source_offset, count, backend=backend)


@plan
def _copy_bytes(
    target: Array, source: Array, target_offset: Size, source_offset: Size, count: Size
) -> Array:
    return picked(
        _get_source_index, source, target.length, (target,), (target_offset, source_offset, count)
    )


@vyre.function
def _get_source_index(
    i: u32, original: u32, target_offset: u32, source_offset: u32, count: u32
) -> Any:
    return vyre.select(
        i - target_offset < count, i - target_offset + source_offset, INVALID_INDEX
    ), original


@family.op()
def memset(
    data: Data,
    byte: int | bytes,
    offset: int = 0,
    count: int | None = None,
    *,
    backend: Where = None,
) -> Result:
    """Return a copy of `data` with `count` bytes starting at `offset` set to `byte`.

    By default, `count` extends to the end of `data`.
    """
    data = parse_bytes("data", data)
    offset = parse_int("offset", offset, maximum=len(data))
    max_count = len(data) - offset
    count = parse_int("count", max_count if count is None else count, maximum=max_count)
    return _fill_bytes(data, _parse_byte(byte), offset, count, backend=backend)


@plan
def _fill_bytes(data: Array, byte: Size, offset: Size, count: Size) -> Array:
    return mapped(_fill_byte, BYTES, data.length, (data,), (byte, offset, count))


@vyre.function
def _fill_byte(i: u32, original: u32, byte: u32, offset: u32, count: u32) -> u32:
    return vyre.select(i - offset < count, byte, original)
