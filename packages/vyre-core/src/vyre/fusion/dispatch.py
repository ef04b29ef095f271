"""Calls a function of arrays: traces it once for each signature, and then replays the result."""

from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from types import NoneType
from typing import Any, cast

import numpy as np

from vyre.array import DeviceArray
from vyre.array.tracing import current_tracer
from vyre.frontend.parameters import get_constant_key
from vyre.fusion.compiled_call import NUMBER_TYPES, CompiledCall
from vyre.fusion.trees import split_node
from vyre.lru_cache import LRUCache
from vyre.runtime.context import DeviceContext

_MAX_SIGNATURES = 2048
_PLAIN_TYPES = frozenset({bool, int, str, NoneType, DeviceContext})


class Constant:
    """An argument that is hashed by identity, and needs no other key."""


_HASHED_CLASSES = Constant, np.dtype


def append_signature(
    values: Sequence[Any], key: list[Any], bases: list[DeviceArray], numbers: list[Any] | None
) -> None:
    """Append to `key` what a trace may assume of `values`, and to `bases` the arrays among them.

    The numbers that are not nested go to `numbers`, unless that is None. The order is that of
    `map_leaves`.
    """
    for value in values:
        type_ = type(value)
        if type_ is DeviceArray:
            bases.append(value)
            key += value.context, value.dtype, value.shape
        elif numbers is not None and type_ in NUMBER_TYPES:
            numbers.append(value)
            key.append(type_)
        elif type_ in _PLAIN_TYPES or isinstance(value, _HASHED_CLASSES):
            key += type_, value
        elif isinstance(value, DeviceArray):
            bases.append(value.base)
            key += value.context, value.dtype, value.layout, value.base.nbytes
        elif (node := split_node(value)) is not None:
            key += type_, node.keys, len(node.children)
            append_signature(node.children, key, bases, None)
        else:
            key.append(get_constant_key("of a traced function", value))


def array_function[F: Callable[..., Any]](function: F, *, has_parameters: bool = False) -> F:
    """Return `function`, which records steps in the current trace, as one that also runs eagerly.

    With `has_parameters`, it gets each positional number as a `Parameter`, and so is not traced
    again for another value.
    """
    calls = LRUCache[Hashable, CompiledCall](_MAX_SIGNATURES)

    @wraps(function)
    def call_function(*arguments: Any, **keywords: Any) -> Any:
        if current_tracer.get():
            return function(*arguments, **keywords)
        key_parts: list[Any] = [*keywords]
        bases: list[DeviceArray] = []
        numbers: list[Any] = []
        if keywords:
            append_signature([*keywords.values()], key_parts, bases, None)
        append_signature(arguments, key_parts, bases, numbers if has_parameters else None)
        key = tuple(key_parts)
        values = keywords, *arguments
        call = calls.get(key) or calls.put(
            key, CompiledCall(function, values, has_parameters=has_parameters)
        )
        return call.run(values, bases, numbers)

    return cast("F", call_function)


def parameterized_function[F: Callable[..., Any]](function: F) -> F:
    """Return `array_function(function, has_parameters=True)`."""
    return array_function(function, has_parameters=True)
