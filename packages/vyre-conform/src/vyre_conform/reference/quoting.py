"""Quotes statements in the reference's error messages."""

import linecache

from vyre_spec.printer import format_statement_header
from vyre_spec.statements import Location, Stmt
from vyre_support.terminal import escape_control_characters

_MAX_QUOTE_LENGTH = 120


def describe_statement(statement: Stmt, default_location: str = "") -> str:
    """Return the location of `statement` and its source line, or its IR if that is unknown.

    `default_location` is used if `statement` has no location.
    """
    text = _get_cached_line(statement.at) if statement.at else ""
    escaped = escape_control_characters(text or format_statement_header(statement))
    quote = f"`{escaped:.{_MAX_QUOTE_LENGTH}}`"
    location = statement.at or default_location
    return f"{location} ({quote})" if location else quote


def _get_cached_line(location: Location) -> str:
    """Return the line at `location` if `linecache` has already loaded it, and otherwise "".

    A stored program can name any file, so this must not read one, as `linecache.getline` would.
    """
    match linecache.cache.get(location.file):
        case (_, _, list(lines), _) if 1 <= location.line <= len(lines):
            return str(lines[location.line - 1]).strip()
    return ""
