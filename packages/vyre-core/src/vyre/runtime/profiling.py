"""`vyre.profile`: a table of device time by kernel."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from vyre.runtime.backend import open_contexts
from vyre.runtime.launch_profiler import subscribers
from vyre_support.terminal import escape_control_characters

_COLUMNS = "kernel", "device", "launches", "total ms", "mean us", "share"
_TEXT_COLUMN_COUNT = 2
_HASH_SUFFIX = re.compile(r" [0-9a-f]{12}$")
"""A plan appends this to the name of each program."""


class ProfileRow(NamedTuple):
    """The launches on `device` of the kernels called `name`."""

    name: str
    device: str
    launch_count: int
    total_seconds: float

    @property
    def mean_seconds(self) -> float:
        return self.total_seconds / self.launch_count


class Profile:
    """The device time of the launches in a `with vyre.profile()` block. It prints as a table."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str, str], tuple[int, float]] = {}
        self._lock = threading.Lock()

    @property
    def rows(self) -> list[ProfileRow]:
        """A row for each kernel and device, longest first. This waits for the launches so far."""
        _publish_durations()
        rows = [ProfileRow(*key, *totals) for key, totals in self._totals.copy().items()]
        return sorted(rows, key=lambda row: -row.total_seconds)

    def add_launch(self, name: str, device: str, seconds: float) -> None:
        """Count a launch of the kernel `name` that took `seconds` on `device`."""
        key = _HASH_SUFFIX.sub("", name), device
        with self._lock:
            launch_count, total_seconds = self._totals.get(key, (0, 0.0))
            self._totals[key] = launch_count + 1, total_seconds + seconds

    def __repr__(self) -> str:
        rows = self.rows
        total_seconds = sum(row.total_seconds for row in rows)
        table = [_COLUMNS, *[_format_cells(row, total_seconds) for row in rows]]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(
            "  ".join(
                cell.ljust(width) if index < _TEXT_COLUMN_COUNT else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
            )
            for cells in table
        )


@contextmanager
def profile() -> Iterator[Profile]:
    """Yield a `Profile` of the kernels that any thread launches on any device in the block.

    The end of the block waits for those launches.
    """
    result = Profile()
    subscribers.append(result.add_launch)
    try:
        yield result
    finally:
        subscribers.remove(result.add_launch)
    _publish_durations()


def _publish_durations() -> None:
    for context in open_contexts.copy().values():
        profiler = context.launcher.profiler
        if profiler.has_pending_durations:
            with context.lock:
                profiler.publish_durations()


def _format_cells(row: ProfileRow, total_seconds: float) -> tuple[str, ...]:
    """Return the text of `row` in each column. Its share is a fraction of `total_seconds`."""
    return (
        escape_control_characters(row.name, keep=""),
        row.device,
        f"{row.launch_count:,}",
        f"{row.total_seconds * 1e3:,.3f}",
        f"{row.mean_seconds * 1e6:,.1f}",
        f"{row.total_seconds / (total_seconds or 1):.1%}",
    )
