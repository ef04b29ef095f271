"""Rejects invisible characters that enter a pattern by accident and prevent it from matching."""

import os
import re
from pathlib import Path

from vyre.ops.automata.nfa import PatternError
from vyre_spec import VyreError

_DIAGNOSTICS = {
    "\ufeff": (
        "a byte order mark (U+FEFF), as when files are concatenated",
        r"delete it; to match one, write \ufeff in a regex",
    ),
    "\0": (
        "a NUL character (U+0000), as when UTF-16 is read as UTF-8",
        r"save the file as UTF-8; to match a NUL, write \x00 in a regex",
    ),
    "\b": (
        r'a backspace (U+0008), which is what "\b" means in a TOML or Python string',
        r"for a word boundary, write '\b' in single quotes in TOML, or r'\b' in Python;"
        r" to match a backspace, write \x08 in a regex",
    ),
}
STRAY_CHARACTER = re.compile(f"[{''.join(_DIAGNOSTICS)}]")


def check_stray_characters(subject: str, text: str) -> None:
    """Raise a `PatternError` that names `subject` if `text` has a stray character."""
    if stray := STRAY_CHARACTER.search(text):
        cause, fix = _DIAGNOSTICS[stray[0]]
        raise PatternError(f"{subject} has {cause}", fix)


def read_pattern_file(path: str | os.PathLike[str]) -> str:
    """Return the text of the pattern or rule file at `path`, which must have no stray character."""
    text = _read_text(path)
    if stray := STRAY_CHARACTER.search(text):
        line_number = text.count("\n", 0, stray.start()) + 1
        check_stray_characters(f"{path}, line {line_number},", stray[0])
    return text


def _read_text(path: str | os.PathLike[str]) -> str:
    """Return the text of the UTF-8 file at `path`, with LF line endings and no byte order mark."""
    try:
        return Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise VyreError(f"cannot read {str(path)!r}: {error.strerror}", "check the path") from None
    except UnicodeDecodeError as error:
        cause = f"{str(path)!r} is not UTF-8 at byte {error.start:,}"
        raise VyreError(cause, "save it as UTF-8") from None
