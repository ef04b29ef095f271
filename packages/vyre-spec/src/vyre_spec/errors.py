"""The errors that all three packages raise."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Any, Protocol

FIX_SEPARATOR = ". Fix: "


class VyreError(Exception):
    """The base of every vyre error. `cause` describes the problem and `fix` the remedy."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}{FIX_SEPARATOR}{self.fix}."


class ArgumentError(VyreError):
    """The buffers, sizes or workgroup counts of a run do not match its program."""


class BuildError(VyreError):
    """A builder call describes a construct that is not valid in the language."""


class LawError(VyreError):
    """A law is trivially true, or does not apply to its op."""


class BackendError(VyreError):
    """A backend is missing, or cannot run a valid program."""


class LimitError(BackendError):
    """A valid run exceeds a limit of the backend."""


class PlanError(VyreError):
    """A plan failed during execution."""


class TrapError(VyreError):
    """A `trap` statement was reached.

    In the error's text, `{u32}` and `{i32}` in `message` stand for `value`, and what follows
    `FIX_SEPARATOR` is the fix.
    """

    def __init__(self, message: str, value: int, where: str = "") -> None:
        location = f" at {where}" if where else ""
        template, _, fix = message.partition(FIX_SEPARATOR)
        signed_value = value - ((value >> 31) << 32)
        cause = template.replace("{u32}", str(value)).replace("{i32}", str(signed_value))
        if cause == template and (value or not fix):
            cause += f" (value {value})"
        super().__init__(
            f"the program trapped{location}: {cause}",
            fix or "correct the input or the program so that the trap is not reached",
        )
        self.args = (message, value, where)
        self.message = message
        self.value = value


class _Location(Protocol):
    """`vyre_spec.statements.Location`, which is in a higher layer than this module."""

    @property
    def file(self) -> str: ...

    @property
    def line(self) -> int: ...

    @property
    def column(self) -> int | None: ...

    def model_dump(self, *, exclude_none: bool) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Diagnostic:
    """One validation error in a document. `path` is a JSON Pointer to its location."""

    code: str
    path: str
    message: str
    fix: str
    at: _Location | None = None
    """The source location of the innermost statement on `path` that has one."""

    def to_json(self) -> dict[str, Any]:
        """Return the fields as a JSON object, with `at` as in a statement, or left out if None."""
        fields = {"code": self.code, "path": self.path, "message": self.message, "fix": self.fix}
        return fields | ({"at": self.at.model_dump(exclude_none=True)} if self.at else {})

    def __str__(self) -> str:
        location = (self.path or "the root") + (f" ({self.at})" if self.at else "")
        return f"{self.code} at {location}: {self.message}. Fix: {self.fix}."


class ValidationError(VyreError):
    """A program, plan or case is not valid. `diagnostics` lists every error."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics[0].message, self.diagnostics[0].fix)
        self.args = (self.diagnostics,)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def format_value(value: object) -> str:
    """Return `repr(value)` truncated to 60 characters, for an error message."""
    try:
        return f"{value!r:.60}"
    except ValueError:  # Python prints no integer of over 4,300 digits
        return "a huge number"


def suggest_fix(name: str, known_names: Iterable[str], default_fix: str) -> str:
    """Return the fix for an unknown `name`: a match in `known_names`, then `default_fix`."""
    # Matching is slow, and one document can have many thousands of names and diagnostics.
    matches = get_close_matches(
        name[:40], [candidate for candidate in islice(known_names, 32) if len(candidate) < 40], 1
    )
    return f"did you mean {matches[0]!r}? If not, {default_fix}" if matches else default_fix
