"""The base of every model, and the field types that they share."""

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from vyre_spec.limits import U32_MAX
from vyre_spec.signals import preserve_interrupts

Name = Annotated[str, Field(strict=True, min_length=1)]
Text = Annotated[str, Field(strict=True, min_length=0)]
Word = Annotated[int, Field(strict=True, ge=0, le=U32_MAX)]


FORM_TAGS = ("<simple>", "<compound>")
SIMPLE, COMPOUND = map(Tag, FORM_TAGS)
BY_FORM = Discriminator(lambda value: FORM_TAGS[not isinstance(value, str | int)])
"""Discriminates a name or number from a compound value, so that an error is reported once."""


def _require_tags(schema: dict[str, Any]) -> None:
    """Mark the tag field as required in `schema`. Its default is only for Python callers."""
    tags = ["kind"] if "kind" in schema["properties"] else []
    schema["required"] = list(dict.fromkeys([*tags, *schema.get("required", [])]))


class Node(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, json_schema_extra=_require_tags
    )


@contextmanager
def disable_gc() -> Iterator[None]:
    """Disable the garbage collector while many nodes are created.

    Nodes form no cycles, yet scanning them would take most of the time. Creating a node runs
    pydantic, so this also preserves interrupts.
    """
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        with preserve_interrupts():
            yield
    finally:
        if was_enabled:
            gc.enable()


# These slots are private to pydantic, so pyproject.toml bounds its version, and
# tests/test_node.py fails if they change.
_set_fields, _set_fields_set, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    )
)


@cache
def _get_field_names(model: type[Node]) -> set[str]:
    return set(model.model_fields)


def construct_unvalidated[N: Node](model: type[N], **fields: Any) -> N:
    """Create a `model` without validation. `fields` must be complete and in declaration order.

    The result equals that of `model_construct`, in a tenth of the time and half of the memory.
    """
    node = object.__new__(model)
    _set_fields(node, fields)
    _set_fields_set(node, _get_field_names(model))
    _set_extra(node, None)
    _set_private(node, None)
    return node


def replace_fields[N: Node](node: N, changes: dict[str, Any]) -> N:
    """Return a copy of `node` with `changes` applied, like `model_copy` but faster."""
    return construct_unvalidated(type(node), **node.__dict__ | changes)


def cache_by_identity[N: Node, R](compute: Callable[[N], R]) -> Callable[[N], R]:
    """Decorate `compute` to cache its result for the lifetime of its argument.

    The key is the node's identity, because hashing traverses the whole tree.
    """
    results: dict[int, tuple[R, weakref.ref[N]]] = {}

    @wraps(compute)
    def get_cached(node: N) -> R:
        if id(node) not in results:
            set_cached_value(get_cached, node, compute(node))
        return results[id(node)][0]

    vars(get_cached)["results"] = results
    return get_cached


def set_cached_value[N: Node, R](function: Callable[[N], R], node: N, result: R) -> None:
    """Store `result` for `node` in the cache of `function`, a `cache_by_identity` function."""
    results = vars(function)["results"]
    # One assignment, and a callback in C: Python would discard an interrupt in a Python callback.
    results[id(node)] = result, weakref.ref(node, partial(results.pop, id(node)))
