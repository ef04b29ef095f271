"""Loads the entry points of ops and oracles, so that one that fails does not hide the others."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from vyre_spec import OpRecord

OPS_GROUP = "vyre.ops"
ORACLES_GROUP = "vyre.oracles"
PLUGIN_ERRORS = (Exception, SystemExit)
"""The exception types that are caught around the code of an op or an oracle."""


class LoadedGroup(NamedTuple):
    items: tuple[Any, ...]
    errors: Mapping[str, BaseException]
    """The exception of each entry point that failed to load, by entry point name."""


@cache
def load_group(group: str) -> LoadedGroup:
    """Load each entry point of `group`, which names an iterable of items."""
    from importlib.metadata import entry_points  # slow to import

    items: list[Any] = []
    errors: dict[str, BaseException] = {}
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        try:
            items += list(entry.load())
        except PLUGIN_ERRORS as error:
            errors[entry.name] = error
    return LoadedGroup(tuple(items), errors)


@cache
def load_ops() -> tuple[OpRecord, ...]:
    """Return the installed ops whose family can be imported, sorted by id."""
    return tuple(sorted(load_group(OPS_GROUP).items, key=lambda op: op.id))
