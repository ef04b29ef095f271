"""The events that a scan reports: matches, progress and read errors."""

from typing import NamedTuple

from vyre_spec import VyreError

MAX_MATCH_BYTES = 1 << 16


class Match(NamedTuple):
    """One match of a pattern, or one rule that holds, in the file at `path`."""

    path: str
    line: int
    column: int
    """Counted in file bytes, after any byte order mark. `line` and `column` are 1-based."""
    start: int
    end: int
    match: bytes
    """The first 65,536 file bytes of the match. UTF-16 and UTF-32 text is converted to UTF-8."""
    pattern: str | None
    """The literal or the regex, or the name of the detector or of a rule set's pattern."""
    rule: str | None = None
    """The rule that holds. Its one `Match` is the first of any pattern that it references."""


class Progress(NamedTuple):
    """The numbers of files and of bytes searched since the previous `Progress`."""

    files: int
    size: int


class UnreadableError(VyreError):
    """A file or a directory was skipped, or only partly read."""


type Event = Match | Progress | UnreadableError


def create_read_error(path: str, error: Exception) -> UnreadableError:
    cause = f"cannot read {path!r}: {getattr(error, 'strerror', None) or error}"
    return UnreadableError(cause, "check its path and its permissions")
