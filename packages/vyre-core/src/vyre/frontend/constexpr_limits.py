"""Limits on compile-time evaluation, checked before it can exhaust time or memory."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from vyre.frontend.captures import Captures
from vyre_spec import Builder, BuildError
from vyre_spec.errors import format_value
from vyre_spec.limits import MAX_STATEMENTS

MAX_VISITED_NODES = 12 * MAX_STATEMENTS
"""The limit on syntax nodes visited in one pass, counting every inlined or unrolled copy."""
_MAX_VALUES = MAX_VISITED_NODES // 2
_MAX_BITS = 1 << 20
_MAX_ITEMS = 1 << 22
_MAX_NESTING_DEPTH = 200
_SEQUENCE_TYPES = tuple, list, str, bytes
_NESTED_TYPES = tuple, list
_FOLDING_ERRORS = ArithmeticError, LookupError, TypeError, ValueError, AttributeError, MemoryError


def raise_kernel_too_long() -> NoReturn:
    cause = "the kernel is too long once calls are inlined and loops unrolled"
    raise BuildError(cause, "unroll less, or split the kernel")


class BoundedBuilder(Builder):
    """A builder that limits its value count, since one node, such as a `sum`, can emit many."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._numbers = chain(range(_MAX_VALUES), iter(raise_kernel_too_long, None))


def call_at_compile_time(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Return `function(*arguments, **keywords)`, and raise its errors as BuildError."""
    try:
        return function(*arguments, **keywords)
    except _FOLDING_ERRORS as error:
        raise BuildError(f"{type(error).__name__}: {error}", "correct the operands") from None


def fold_constant(
    captures: Captures, function: Callable[..., Any], *arguments: Any, **keywords: Any
) -> Any:
    """Call the pure `function` within the size limits, and log the call in `captures`."""
    call_at_compile_time(_check_cost, function, [*arguments, *keywords.values()])
    result = call_at_compile_time(captures.call_and_log, function, *arguments, **keywords)
    if isinstance(result, int):
        _check_size(result.bit_length(), 0)
    elif isinstance(result, str | bytes):
        _check_size(0, len(result))
    elif isinstance(result, _NESTED_TYPES):
        check_tuple_size(result)
    return result


def check_tuple_size[T](items: T) -> T:
    """Return the new tuple `items`, if its flattened size is within the limit.

    Python shares the items of `(t, t)`, but every traversal visits each of them twice.
    """
    _check_size(0, count_nested_items(items))
    return items


def count_nested_items(items: Any) -> int:
    """Count `items` and the items of nested tuples and lists, stopping once past the limit."""
    count = len(items)
    level = items
    for _ in range(_MAX_NESTING_DEPTH):
        inner = [item for item in level if isinstance(item, _NESTED_TYPES)]
        if not inner or (count := count + sum(map(len, inner))) > _MAX_ITEMS:
            return count
        level = chain.from_iterable(inner)
    raise BuildError(f"tuples are nested more than {_MAX_NESTING_DEPTH} deep", "use one flat tuple")


def check_table_size(contents: Any) -> None:
    """Raise BuildError if the ranges or shared rows in `contents` expand to too large a table."""
    _check_size(0, _estimate_table_size(contents))


def _check_cost(function: Any, arguments: Sequence[Any]) -> None:
    name = getattr(function, "__name__", "")
    if isinstance(owner := getattr(function, "__self__", None), (int, range, *_SEQUENCE_TYPES)):
        arguments = [owner, *arguments]
    if isinstance(function, np.ufunc):
        _check_size(0, max(map(_estimate_table_size, arguments), default=0))
        _check_size(0, math.prod(np.broadcast_shapes(*map(np.shape, arguments))))
    _check_size(_estimate_result_bits(name, arguments), _estimate_item_count(name, arguments))


def _estimate_table_size(contents: Any) -> int:
    """Return the size of `contents` as an array if its rows are ranges or arrays, or else 0."""
    rows = 1
    while isinstance(contents, _NESTED_TYPES) and contents:
        rows *= len(contents)
        contents = contents[0]
    if isinstance(contents, np.ndarray) and rows > 1:
        return rows * contents.size
    return rows * _estimate_length(contents) if isinstance(contents, range) else 0


def _check_size(bits: int, items: int) -> None:
    if bits > _MAX_BITS or items > _MAX_ITEMS:
        fix = f"stay within {_MAX_BITS:,} bits and {_MAX_ITEMS:,} items, or compute it outside"
        size = f"{format_value(bits)} bits" if bits > _MAX_BITS else f"{format_value(items)} items"
        raise BuildError(f"this compile-time value is too large: about {size}", fix)


def _estimate_length(numbers: range) -> int:
    """Return the approximate length of `numbers`. `len` fails on a range longer than 2^63."""
    return (numbers.stop - numbers.start) // numbers.step


def _estimate_result_bits(name: str, arguments: Sequence[Any]) -> int:
    """Return the approximate bit length of the result of the function `name` on `arguments`."""
    match name, *arguments:
        case "mul", int(a), int(b):
            return a.bit_length() + b.bit_length()
        case "lshift", int(a), int(count):
            return a.bit_length() + count
        case "pow", int(base), int(exponent) if abs(base) > 1:
            return base.bit_length() * exponent
        case "pow", int(), int(exponent), int(modulus):  # bounds the time, not the result
            return exponent.bit_length() * modulus.bit_length() ** 2 >> 20
        case "round", int(), int(digits):
            return -4 * digits
        case "comb", int(n), int(k):
            return n.bit_length() * min(k, n - k)
        case "perm", int(n), int(k):
            return n.bit_length() * k
        case "factorial" | "perm", int(n), *_:
            return n.bit_length() * n
        case "prod", range() as factors, *_:
            return (
                _estimate_length(factors) * max(abs(factors.start), abs(factors.stop)).bit_length()
            )
        case ("prod", [*factors], *_) | ("lcm", *factors):
            return sum(item.bit_length() for item in factors if isinstance(item, int))
    return 0


def _estimate_item_count(name: str, arguments: Sequence[Any]) -> int:
    """Return how many items the function `name` creates or iterates over on `arguments`."""
    match name, *arguments:
        case ("mul", items, int(repeat_count)) | ("mul", int(repeat_count), items) if (
            type(items) in _SEQUENCE_TYPES
        ):
            return len(items) * repeat_count
        case "zfill" | "center" | "ljust" | "rjust" | "expandtabs" | "to_bytes", _, int(width), *_:
            return width
        case "format", _, str(format_spec):
            return max(map(int, re.findall(r"\d+", format_spec)), default=0)
        case "replace", text, old, new, *_:
            return int(text.count(old) * len(new))
        case "join", separator, parts if type(parts) in _SEQUENCE_TYPES:
            return len(separator) * len(parts)
        case ("len" | "bool" | "isinstance", *_) | ("contains" | "count" | "index", _, int()):
            return 0
    return max((_estimate_length(item) for item in arguments if type(item) is range), default=0)
