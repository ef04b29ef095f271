"""Searches files and directories: `vyre.scan`, and the command of that name."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from vyre.search.events import Match, Progress, UnreadableError
from vyre_spec import ArgumentError

__all__ = ["Match", "Progress", "UnreadableError", "scan"]


def scan(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    literals: Any = (),
    regexes: Any = (),
    detectors: str | Iterable[str] = (),
    rules: Any = None,
    ignore_case: bool = False,
    scheduler: str | None = None,
    on_error: Callable[[UnreadableError], object] = lambda error: warnings.warn(
        str(error), RuntimeWarning, stacklevel=3
    ),
    on_progress: Callable[[Progress], object] = lambda _: None,
) -> Iterator[Match]:
    """Yield each match in the files and directories of `paths`, by file and then by offset.

    `literals` and `regexes` are lists, or dicts keyed by name. They match as `re` does on the
    decoded text, regexes line by line, and case-insensitively if `ignore_case`. Offsets count file
    bytes. `detectors` names built-in detectors. `rules` replaces the patterns: it is the path of a
    rule file, or a dict of its tables. `scheduler` is a Dask address.

    `on_error` receives the error of each unreadable path, and by default warns. `on_progress`
    receives each `Progress` report.
    """
    from vyre.search.jobs import iter_events  # `import vyre` builds no op
    from vyre.search.query import build_query

    query = build_query(literals, regexes, detectors, rules, ignore_case)
    try:
        path_list = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
        names = [os.fsdecode(path) for path in path_list]
    except TypeError as error:
        raise ArgumentError(
            f"paths must be a path or an iterable of paths: {error}",
            "pass a path, or a list of them",
        ) from None

    def iter_matches() -> Iterator[Match]:
        for event in iter_events(names, query, scheduler):
            if isinstance(event, Match):
                yield event
            elif isinstance(event, Progress):
                on_progress(event)
            else:
                on_error(event)

    return iter_matches()
