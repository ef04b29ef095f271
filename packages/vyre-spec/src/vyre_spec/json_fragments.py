"""Splits a large JSON value into fragments that can be validated separately.

Pydantic keeps every error that it finds, with its full path, and millions would exhaust memory.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]

_MAX_FRAGMENT_VALUES = 4096


class Fragment(NamedTuple):
    """Consecutive entries, from index `start`, of the list or object at the path `keys`."""

    keys: Keys
    containers: tuple[Any, ...]
    """The lists and objects along `keys`, from the root to the one that holds the entries."""
    start: int
    entries: Any

    def build_document(self) -> Any:
        """Return a document that has only the entries, their ancestors and each one's `kind`."""
        value = _copy_kind(self.containers[-1], self.entries)
        for key, container in zip(self.keys[::-1], self.containers[-2::-1], strict=True):
            value = _copy_kind(container, {key: value} if isinstance(key, str) else [value])
        return value

    def to_document_keys(self, keys: Keys) -> Keys:
        """Convert `keys`, a path in `build_document()`, to a path in the original document."""
        starts = zip(keys, (*self.keys, self.start), strict=False)
        shifted = [
            key + start if type(key) is int and type(start) is int else key for key, start in starts
        ]
        return *shifted, *keys[len(shifted) :]


def is_large(data: Any) -> bool:
    return _count_values([data]) > _MAX_FRAGMENT_VALUES


def iter_fragments(
    data: Any, keys: Keys = (), ancestors: tuple[Any, ...] = ()
) -> Iterator[Fragment]:
    """Yield the fragments of `data`, which must satisfy `is_large`, in document order.

    `keys` is the path of `data` in the document, and `ancestors` are the containers on that path.
    """
    names, values = (list(data), list(data.values())) if type(data) is dict else (None, data)
    containers = (*ancestors, data)
    start = 0
    length = 1
    while entries := values[start : start + length]:
        if (size := _count_values(entries)) <= _MAX_FRAGMENT_VALUES:
            named_entries = names and dict(zip(names[start : start + length], entries, strict=True))
            yield Fragment(keys, containers, start, named_entries or entries)
            length *= 1 + (2 * size <= _MAX_FRAGMENT_VALUES)
        elif len(entries) == 1:
            yield from iter_fragments(
                entries[0], (*keys, names[start] if names else start), containers
            )
        else:
            length = len(entries) // 2
            continue
        start += len(entries)


def _copy_kind(container: Any, entries: Any) -> Any:
    has_kind = type(container) is dict and type(container.get("kind")) is str
    return {"kind": container["kind"]} | entries if has_kind else entries


def _count_values(values: list[Any]) -> int:
    """Count `values` and their descendants, stopping once the fragment limit is exceeded."""
    size = len(values)
    while inner := [value for value in values if type(value) is dict or type(value) is list]:
        if (size := size + sum(map(len, inner))) > _MAX_FRAGMENT_VALUES:
            break
        values = []
        for container in inner:
            values += container.values() if type(container) is dict else container
    return size
