"""Records: named variables that a kernel and its functions share and change."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import get_type_hints

from vyre.annotations import resolve_element_type
from vyre_spec import Type


@dataclass(eq=False)
class Record:
    """The base class of a dataclass that kernels construct. Its methods are `@vyre.function`s.

    Fields that are annotated with a vyre type can be assigned. The others are immutable.
    """

    description = "a record"


def iter_variable_fields(record: Record | type[Record]) -> Iterator[tuple[str, Type]]:
    """Yield the name and type of each assignable field of `record`."""
    annotations = get_type_hints(record if isinstance(record, type) else type(record))
    for field in fields(record):
        if type_ := resolve_element_type(annotations[field.name]):
            yield field.name, type_
