"""Diagnostic codes, and the collector that the checks report to."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from typing import Any

import pydantic

from vyre_spec import limits
from vyre_spec.errors import Diagnostic, suggest_fix
from vyre_spec.node import Node
from vyre_spec.statements import Location

Path = tuple["Path", str | int] | None
"""A JSON Pointer as a linked list, which is cheap to extend and is formatted only on error."""

_MAX_SUGGESTIONS = 100


class DiagnosticCode(StrEnum):
    """The stable identifier of a kind of validation error, with its description in `meaning`."""

    meaning: str

    MALFORMED = "malformed", "The file is not JSON or wire format, or cannot be read."
    VERSION = "version", "The format version is missing, unknown to this release, or too low."
    UNKNOWN_FIELD = "unknown-field", "An object has a field that the language does not."
    MISSING_FIELD = "missing-field", "An object lacks a required field."
    BAD_FIELD = "bad-field", "A field holds the wrong kind of value."
    WORKGROUP_SIZE = "workgroup-size", "A workgroup has no invocations, or more than 1,024."
    DUPLICATE_NAME = "duplicate-name", "Two buffers, functions or programs share a name."
    BINDING = "binding", "A binding is used twice, or is on a buffer that no host supplies."
    COUNT = "count", "A buffer lacks the `count` that it needs, or has one that it cannot."
    ELEMENT = "element", "A type is used where it has no meaning."
    CONVENTION = "convention", "`lookup_binding` does not match the convention."
    LITERAL = "literal", "A literal does not fit its type."
    UNKNOWN_BUFFER = "unknown-buffer", "No buffer has this name."
    UNKNOWN_VARIABLE = "unknown-variable", "No variable of this name is in scope."
    UNKNOWN_FUNCTION = "unknown-function", "No function, linked op or program has this name."
    SHADOWING = "shadowing", "A variable of this name is already in scope."
    READ_ONLY = "read-only", "A read-only buffer or variable is written."
    TYPE = "type", "An operand has the wrong type."
    CAST = "cast", "There is no such conversion."
    ARITY = "arity", "There are too many or too few operands, indices or lanes."
    ATOMIC = "atomic", "The buffer cannot be accessed atomically."
    VIEW = "view", "The buffer cannot be accessed through this view."
    OUTSIDE_LOOP = "outside-loop", "`break` or `continue` is not in a loop."
    IMPURE = "impure", "A function uses something that only the entry may."
    RECURSION = "recursion", "A function calls itself, directly or not."
    DIVERGENT = "divergent", "A barrier or collective is not in uniform control flow."
    ALIASING = "aliasing", "A dispatch binds a buffer twice and can write it."
    TOO_DEEP = "too-deep", "Statements, expressions or calls are nested past the limit."
    TOO_LARGE = "too-large", "There are too many bytes, statements, expressions or diagnostics."

    def __new__(cls, code: str, meaning: str = "") -> "DiagnosticCode":
        member = str.__new__(cls, code)
        member._value_ = code
        member.meaning = meaning
        return member


def extend_path(path: Path, *keys: str | int) -> Path:
    for key in keys:
        path = path, key
    return path


def get_path_keys(path: Path) -> list[str | int]:
    keys = []
    while path is not None:
        path, key = path
        keys.append(key)
    return keys[::-1]


def make_diagnostic(code: DiagnosticCode, path: Path, message: str, fix: str) -> Diagnostic:
    pointer = ["/" + str(key).replace("~", "~0").replace("/", "~1") for key in get_path_keys(path)]
    return Diagnostic(code.value, "".join(pointer), message, fix)


def add_locations(diagnostics: Iterable[Diagnostic], document: Any) -> list[Diagnostic]:
    """Return `diagnostics` with the `at` of their statements in `document`, a model or JSON."""
    return [
        replace(diagnostic, at=location)
        if (location := _find_location(document, diagnostic.path))
        else diagnostic
        for diagnostic in diagnostics
    ]


def _find_location(value: Any, pointer: str) -> Location | None:
    """Return the last well-formed `at` on the way from `value` to `pointer`."""
    location = None
    # No key on the way to a statement needs unescaping.
    with suppress(LookupError, TypeError, ValueError):  # `pointer` may name a missing field
        for key in [*pointer.split("/")[1:], "at"]:
            if isinstance(value, Node):
                value = vars(value)
            if isinstance(value, dict) and value.get("at"):
                with suppress(pydantic.ValidationError):
                    location = Location.model_validate(value["at"])
            value = value[key if isinstance(value, dict) else int(key)]
    return location


class DiagnosticCollector:
    """Accumulates diagnostics, up to `MAX_DIAGNOSTICS`."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []

    @property
    def is_full(self) -> bool:
        return len(self.diagnostics) > limits.MAX_DIAGNOSTICS

    def add(self, code: DiagnosticCode, path: Path, message: str, fix: str) -> None:
        if not self.is_full:
            self.extend([make_diagnostic(code, path, message, fix)])

    def extend(self, diagnostics: Iterable[Diagnostic], root: str = "") -> None:
        """Add `diagnostics`, whose paths are relative to the JSON Pointer `root`."""
        self.diagnostics += (
            (replace(item, path=root + item.path) for item in diagnostics) if root else diagnostics
        )
        if self.is_full:
            message = f"there are more than {limits.MAX_DIAGNOSTICS:,} diagnostics"
            last = make_diagnostic(
                DiagnosticCode.TOO_LARGE, None, message, "correct the listed errors first"
            )
            self.diagnostics[limits.MAX_DIAGNOSTICS :] = [last]

    def suggest_fix(self, name: str, known_names: Iterable[str], default_fix: str) -> str:
        """Return the fix for an unknown `name`: a close match in `known_names`, or `default_fix`.

        Only the first diagnostics get a close match, because the search dominates their cost.
        """
        is_within_limit = len(self.diagnostics) < _MAX_SUGGESTIONS
        return suggest_fix(name, known_names, default_fix) if is_within_limit else default_fix

    def check_unique_names(self, names: list[str], plural_noun: str, path: Path) -> None:
        seen = set()
        for index, name in enumerate(names):
            if name in seen:
                message = f"two {plural_noun} are named {name!r}"
                self.add(
                    DiagnosticCode.DUPLICATE_NAME,
                    extend_path(path, index, "name"),
                    message,
                    "rename one",
                )
            seen.add(name)
