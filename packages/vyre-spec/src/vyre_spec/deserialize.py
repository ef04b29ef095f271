"""Builds a model from a JSON value, or reports the value's structural errors."""

from collections.abc import Iterator
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from vyre_spec import limits
from vyre_spec.errors import Diagnostic, ValidationError, format_value
from vyre_spec.json_fragments import Fragment, Keys, is_large, iter_fragments
from vyre_spec.node import FORM_TAGS, Node
from vyre_spec.statements import Block
from vyre_spec.validation.diagnostics import (
    DiagnosticCode,
    DiagnosticCollector,
    add_locations,
    extend_path,
    make_diagnostic,
)

TOO_DEEP = make_diagnostic(
    DiagnosticCode.TOO_DEEP,
    None,
    "the document is nested too deep",
    f"keep statements within {limits.MAX_STATEMENT_DEPTH} levels, "
    f"and expressions within {limits.MAX_EXPRESSION_DEPTH}",
)
_BLOCK_FIELDS = {"entry", "then", "otherwise", "body"}
_BLOCK_PATH_FIELDS = {*_BLOCK_FIELDS, "program", "programs", "functions"}


def build_model[N: Node](model: type[N], data: Any) -> N:
    """Return `data` as an instance of `model`, or raise a ValidationError with every error.

    `data` may be modified in place.
    """
    try:
        if is_large(data):
            _validate_fragments(model, data)
        return model.model_validate(data)
    except RecursionError:
        raise ValidationError([TOO_DEEP]) from None
    except pydantic.ValidationError as error:
        diagnostics = (
            _to_diagnostic(details, keys) for details, keys in _iter_errors_with_keys(error, data)
        )
        raise ValidationError(add_locations(dict.fromkeys(diagnostics), data)) from None


def _validate_fragments(model: type[Node], data: Any) -> None:
    unique_diagnostics: dict[tuple[str, str], Diagnostic] = {}
    for fragment in iter_fragments(data):
        if not _try_build_statements(fragment):
            for diagnostic in _iter_fragment_diagnostics(fragment, model):
                unique_diagnostics.setdefault((diagnostic.code, diagnostic.path), diagnostic)
        if len(unique_diagnostics) > limits.MAX_DIAGNOSTICS:
            break
    collector = DiagnosticCollector()
    collector.extend(unique_diagnostics.values())
    if collector.diagnostics:
        raise ValidationError(add_locations(collector.diagnostics, data))


def _try_build_statements(fragment: Fragment) -> bool:
    """If `fragment` is a list of valid statements, replace them in place with their models.

    Return whether they were replaced. Statements are most of a large document, and this validates
    them only once.
    """
    names = {key for key in fragment.keys if isinstance(key, str)}
    if not (fragment.keys and fragment.keys[-1] in _BLOCK_FIELDS and names <= _BLOCK_PATH_FIELDS):
        return False
    try:
        built = Block(body=fragment.entries).body
    except pydantic.ValidationError:
        return False
    fragment.containers[-1][fragment.start : fragment.start + len(built)] = built
    return True


def _iter_fragment_diagnostics(fragment: Fragment, model: type[Node]) -> Iterator[Diagnostic]:
    try:
        model.model_validate(document := fragment.build_document())
    except pydantic.ValidationError as error:
        for details, keys in _iter_errors_with_keys(error, document):
            if not _is_in_other_fragment(details["type"], keys, fragment):
                yield _to_diagnostic(details, fragment.to_document_keys(keys))


def _is_in_other_fragment(error_type: str, keys: Keys, fragment: Fragment) -> bool:
    """Return whether an error reports a missing field that another fragment contains.

    The error is of pydantic's `error_type`, at the path `keys` in the document of `fragment`.
    """
    if error_type == "union_tag_not_found":
        keys = *keys, "kind"
    elif error_type != "missing":
        return False
    parents = fragment.containers[len(keys) - 1 : len(keys)]
    return any(type(parent) is list or keys[-1] in parent for parent in parents)


def _iter_errors_with_keys(
    error: pydantic.ValidationError, data: Any
) -> Iterator[tuple[ErrorDetails, Keys]]:
    for details in error.errors(include_url=False):
        yield details, tuple(_iter_document_keys(data, details["loc"]))


def _to_diagnostic(error: ErrorDetails, keys: Keys) -> Diagnostic:
    path = extend_path(None, *keys)
    field = keys[-1] if keys else "the document"
    match error["type"]:
        case kind if "recursion" in kind:
            return TOO_DEEP
        case "extra_forbidden":
            message = f"unknown field {field!r}"
            return make_diagnostic(
                DiagnosticCode.UNKNOWN_FIELD, path, message, "remove it or correct its name"
            )
        case "missing":
            message = f"{'item' if isinstance(field, int) else 'field'} {field!r} is missing"
            return make_diagnostic(DiagnosticCode.MISSING_FIELD, path, message, "add it")
        case "union_tag_not_found":
            return make_diagnostic(
                DiagnosticCode.MISSING_FIELD, (path, "kind"), "'kind' is missing", "add it"
            )
        case "union_tag_invalid":
            context = error["ctx"]
            message = f"unknown kind {context['tag']!r:.60}"
            fix = context["expected_tags"]
            return make_diagnostic(
                DiagnosticCode.BAD_FIELD, (path, "kind"), message, f"use one of {fix}"
            )
        case "tuple_type":
            fix = "it should be a list"
        case "model_type" | "model_attributes_type" | "dict_type":
            fix = "it should be an object"
        case _:
            fix = error["msg"].replace("Input should", "it should").replace("Tuple", "it")
    value = error["input"]
    containers: dict[type, str] = {dict: "an object", list: "this list"}
    actual = containers.get(type(value)) or format_value(value)
    subject = f"item {field}" if isinstance(field, int) else repr(field)
    return make_diagnostic(DiagnosticCode.BAD_FIELD, path, f"{subject} cannot be {actual}", fix)


def _iter_document_keys(data: Any, location: Keys) -> Iterator[str | int]:
    """Yield the keys of the pydantic `location` in `data`, without its union tags."""
    tag = None
    for key in location:
        if key == tag or (key in FORM_TAGS and not (isinstance(data, dict) and key in data)):
            tag = None if key == tag else tag
            continue
        yield key
        if isinstance(data, dict):
            data = data.get(key)
        elif isinstance(data, list) and isinstance(key, int):
            data = data[key] if key < len(data) else None
        tag = data.get("kind") if isinstance(data, dict) else None
