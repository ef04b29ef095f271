"""Serializes immutable records as JSON for the disk cache, much faster than validation would.

A document is a list of rows in topological order, and its value is the last. A row is a JSON
scalar, or a class's index followed by the row indices of its fields. Equal values share one row.
"""

import dataclasses
import json
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from vyre_spec.node import Node, construct_unvalidated

_SCALAR_TYPES = frozenset({type(None), bool, int, float, str})


class _Layout(NamedTuple):
    get_fields: Callable[[Any], Iterable[Any]]
    construct: Callable[[Sequence[Any]], Any]


_BUILTIN_LAYOUTS: dict[type, _Layout] = {
    tuple: _Layout(iter, tuple),
    list: _Layout(iter, list),
    frozenset: _Layout(iter, frozenset),
    dict: _Layout(dict.items, dict),
    bytes: _Layout(
        lambda data: [b2a_base64(data, newline=False).decode()],
        lambda fields: a2b_base64(fields[0]),
    ),
    np.ndarray: _Layout(
        lambda array: (array.shape, array.dtype.name, array.tobytes()),
        lambda fields: np.frombuffer(fields[2], fields[1]).reshape(fields[0]).copy(),
    ),
}


class RecordCodec:
    """Converts scalars, containers, arrays and instances of `classes` to bytes and back.

    Each class is a dataclass, a named tuple, an enum or an IR node. Unlike a pickle, a document
    cannot name anything else. Only a codec with the same `classes` can decode it.
    """

    def __init__(self, *classes: type) -> None:
        layouts = _BUILTIN_LAYOUTS | {cls: _create_layout(cls) for cls in classes}
        self._class_indices = {cls: index for index, cls in enumerate(layouts)}
        self._layouts = list(layouts.values())

    def encode(self, root: object) -> bytes:
        rows: list[Any] = []
        row_indices: dict[Hashable, int] = {}

        def add_row(value: Any) -> int:
            key: Hashable
            if type(value) in _SCALAR_TYPES:
                row = value
                key = repr(value)  # 1, 1.0 and True are equal, and so are the two zeros
            else:
                class_index = self._class_indices[type(value)]
                fields = self._layouts[class_index].get_fields(value)
                row = class_index, *map(add_row, fields)
                key = row
            index = row_indices.setdefault(key, len(rows))
            if index == len(rows):
                rows.append(row)
            return index

        add_row(root)
        return json.dumps(rows, separators=(",", ":")).encode()

    def decode(self, data: bytes) -> Any:
        """Return the value that `encode` made `data` from. Equal parts of it are one object."""
        constructors = [layout.construct for layout in self._layouts]
        values: list[Any] = []
        for row in json.loads(data):
            if type(row) is list:
                row = constructors[row[0]]([values[index] for index in row[1:]])
            values.append(row)
        return values[-1]


def _create_layout(cls: Any) -> _Layout:
    if issubclass(cls, Enum):
        return _Layout(lambda member: [member.value], lambda fields: cls(fields[0]))
    if issubclass(cls, tuple):
        return _Layout(iter, lambda fields: cls(*fields))
    if issubclass(cls, Node):
        names = list(cls.model_fields)

        def construct(fields: Sequence[Any]) -> Any:
            return construct_unvalidated(cls, **dict(zip(names, fields, strict=True)))
    else:
        names = [field.name for field in dataclasses.fields(cls) if field.init]

        def construct(fields: Sequence[Any]) -> Any:
            return cls(**dict(zip(names, fields, strict=True)))

    return _Layout(lambda record: [getattr(record, name) for name in names], construct)
