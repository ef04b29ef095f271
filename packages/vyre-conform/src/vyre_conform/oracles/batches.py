"""Helpers for ops that take one byte string or a batch of them."""

from collections.abc import Callable
from typing import Any

BYTES_PER_ITEM = 150


def map_items(function: Callable[..., Any], *strings: Any) -> Any:
    """Apply `function` to `strings`, or to each item if any of them is a list.

    A single string is broadcast to every item of the list.
    """
    count = next((len(argument) for argument in strings if isinstance(argument, list)), None)
    if count is None:
        return function(*strings)
    return list(
        map(
            function,
            *[
                argument if isinstance(argument, list) else [argument] * count
                for argument in strings
            ],
        )
    )
