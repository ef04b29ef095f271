"""Nested arguments and results: tuples, lists, dicts, NamedTuples and dataclasses."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from vyre.frontend.parameters import get_constant_key


class Node(NamedTuple):
    keys: Hashable
    children: Sequence[Any]


def split_node(value: Any) -> Node | None:
    """Return the keys and children of the container `value`, or None if it is a leaf."""
    type_ = type(value)
    if type_ is tuple or type_ is list or (issubclass(type_, tuple) and hasattr(type_, "_make")):
        return Node(None, value)
    if isinstance(value, dict):
        keys = [x if type(x) is str else get_constant_key("of a traced function", x) for x in value]
        return Node(tuple(keys), list(value.values()))
    if dataclasses.is_dataclass(type_):
        attributes = _get_attributes(value)
        return Node(tuple(attributes), list(attributes.values()))
    return None


def _get_attributes(instance: Any) -> dict[str, Any]:
    """Return the fields of the dataclass `instance`, and any other attributes that it has set."""
    fields = {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    return fields | getattr(instance, "__dict__", {})


def map_leaves(value: Any, transform: Callable[[Any], Any]) -> Any:
    """Return a copy of the containers in `value`, with `transform(leaf)` in place of each leaf."""
    node = split_node(value)
    if node is None:
        return transform(value)
    children = [map_leaves(child, transform) for child in node.children]
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(children)
    result = copy.copy(value)
    if isinstance(result, dict):
        result.update(zip(value, children, strict=True))
        return result
    for name, child in zip(_get_attributes(value), children, strict=True):
        object.__setattr__(result, name, child)
    return result


def list_leaves(value: Any) -> list[Any]:
    """Return the leaves of the containers in `value`, in the order of `map_leaves`."""
    node = split_node(value)
    return [value] if node is None else [x for child in node.children for x in list_leaves(child)]


def list_containers(value: Any) -> list[tuple[Any, Node]]:
    """Return each container in `value`, with the keys and children that it has now."""
    node = split_node(value)
    if node is None:
        return []
    nested = [x for child in node.children for x in list_containers(child)]
    return [(value, Node(node.keys, tuple(node.children))), *nested]
