"""Pairs of strings: argument parsing on the host, and byte access in kernels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import vyre
from vyre import In, u32
from vyre.ops.kit.arguments import (
    Batch,
    Data,
    Result,
    Scalar,
    Where,
    is_batch,
    parse_batch,
    parse_bytes,
    to_scalar,
)
from vyre.ops.kit.item_groups import get_item_range
from vyre_spec import BYTES, ArgumentError

Strings = Data | Batch


def parse_strings(name: str, value: Strings) -> tuple[Result, Result]:
    """Return the data and offsets of `value`, the argument `name`.

    One string becomes a batch of one.
    """
    if is_batch(value):
        return parse_batch(name, value, BYTES)
    data = parse_bytes(name, value)
    return data, np.array([0, len(data)], np.int64)


def compare_strings(
    metric_plan: Callable[..., Result], a: Strings, b: Strings, *extra_args: Any, backend: Where
) -> Scalar | Result:
    """Run `metric_plan` on the pairs of `a` and `b`, and return a scalar if neither is a batch.

    Every metric is symmetric, so a single string is passed second, as `map_items` requires.
    """
    first = parse_strings("a", a)
    second = parse_strings("b", b)
    item_counts = len(first[1]) - 1, len(second[1]) - 1
    if is_batch(a) and is_batch(b) and item_counts[0] != item_counts[1]:
        cause = f"a has {item_counts[0]:,} items, and b has {item_counts[1]:,}"
        raise ArgumentError(cause, "pass batches of equal length, or one string and one batch")
    results = metric_plan(
        (*first, *second) if is_batch(a) else (*second, *first), *extra_args, backend=backend
    )
    return results if is_batch(a) or is_batch(b) else to_scalar(results)


class StringView(NamedTuple):
    """One string of a batch, inside a kernel."""

    get_byte: Callable[[u32], u32]
    """Returns the byte at an index. The value is unspecified at `length` and above."""
    length: u32


@vyre.function
def get_pair(batches: Sequence[In], pair: u32) -> tuple[StringView, StringView]:
    a, a_offsets, b, b_offsets = batches
    return _get_string(a, a_offsets, pair), _get_string(b, b_offsets, pair)


@vyre.function
def _get_string(data: In, offsets: In, item: u32) -> StringView:
    start, length = get_item_range(offsets, item)
    return StringView(lambda index: data[start + index], length)


@vyre.function
def order_by_length(a: StringView, b: StringView) -> tuple[StringView, StringView]:
    is_swapped = a.length > b.length
    return (
        StringView(
            lambda index: vyre.select(is_swapped, b.get_byte(index), a.get_byte(index)),
            min(a.length, b.length),
        ),
        StringView(
            lambda index: vyre.select(is_swapped, a.get_byte(index), b.get_byte(index)),
            max(a.length, b.length),
        ),
    )
