"""Conversion between bytes and models, for every kind of document. No semantics are checked."""

import json
import zlib
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, cast

from vyre_spec import limits
from vyre_spec.deserialize import TOO_DEEP
from vyre_spec.deserialize import build_model as build_model
from vyre_spec.errors import ValidationError
from vyre_spec.node import Node, disable_gc
from vyre_spec.validation.diagnostics import DiagnosticCode, extend_path, make_diagnostic
from vyre_spec.validation.diagnostics import Path as Pointer
from vyre_spec.validation.size_limits import make_size_diagnostic
from vyre_spec.versions import LATEST_VERSION, VERSIONS, Versioned, filter_by_version

MAGIC = b"VYRE"
SCHEMA_KEY = "$schema"
Source = str | bytes | bytearray | memoryview
_SUPPORTED_VERSIONS = f"this release reads 1 to {LATEST_VERSION}"


def read_file(path: str | PathLike[str]) -> bytes:
    """Return the bytes of the file at `path`, reading at most one byte past `MAX_JSON_BYTES`."""
    try:
        with Path(path).open("rb") as file:
            return file.read(limits.MAX_JSON_BYTES + 1)
    except OSError as error:
        _raise_diagnostic(
            DiagnosticCode.MALFORMED,
            f"cannot read {str(path)!r}: {error.strerror}",
            "check the path",
        )


@disable_gc()
def parse_document(source: Source) -> Any:
    """Return the JSON value in `source`, which is JSON text, JSON bytes or wire format.

    Its `$schema` is removed.
    """
    if not isinstance(source, Source):
        _raise_diagnostic(
            DiagnosticCode.MALFORMED,
            f"expected text or bytes, not {type(source).__name__}",
            "pass JSON",
        )
    _check_size(len(source))
    data = source.encode(errors="surrogatepass") if isinstance(source, str) else bytes(source)
    if data.startswith(MAGIC):
        data = _decode_wire_format(data)
    _check_size(len(data))
    try:
        document = json.loads(
            data,
            parse_int=_parse_integer,
            parse_float=_parse_decimal,
            parse_constant=_reject_constant,
            object_pairs_hook=_build_object,
        )
    except RecursionError:
        raise ValidationError([TOO_DEEP]) from None
    except ValueError as error:
        _raise_diagnostic(
            DiagnosticCode.MALFORMED, f"this is not valid JSON: {error}", _suggest_json_fix(error)
        )
    remove_schema_key(document)
    return document


def remove_schema_key(data: Any, *keys: str | int) -> None:
    """Remove `$schema` from `data`, the document at the path `keys`. Only editors read it."""
    if isinstance(data, dict) and not isinstance(data.pop(SCHEMA_KEY, ""), str):
        path = extend_path(None, *keys, SCHEMA_KEY)
        message = f"{SCHEMA_KEY!r} is not a string"
        fix = "write the path or URI of a schema, or remove it"
        raise ValidationError([make_diagnostic(DiagnosticCode.BAD_FIELD, path, message, fix)])


def check_version(data: Any, *keys: str | int) -> None:
    """Raise unless `data`, the object at the path `keys`, has a supported format version.

    This runs first, so that the fields of another version are not reported as errors.
    """
    if not isinstance(data, dict):
        return
    path = extend_path(None, *keys, "vyre")
    version = data.get("vyre")
    if "vyre" not in data:
        diagnostic = make_diagnostic(
            DiagnosticCode.VERSION, path, "the field 'vyre' is missing", 'add "vyre": 1'
        )
    elif type(version) is not int:
        message = f"the format version is {version!r:.40}, which is not an integer"
        diagnostic = make_diagnostic(DiagnosticCode.VERSION, path, message, 'write "vyre": 1')
    elif version not in VERSIONS:
        message = f"this is format version {version!r:.40}, and {_SUPPORTED_VERSIONS}"
        fix = f"upgrade vyre, or write version {LATEST_VERSION}"
        diagnostic = make_diagnostic(DiagnosticCode.VERSION, path, message, fix)
    else:
        return
    raise ValidationError([diagnostic])


def check_features[V: Versioned](model: V, data: Mapping[str, Any], *keys: str | int) -> V:
    """Return `model`, or raise if it needs a later version than `data`, its JSON at `keys`, has."""
    version = data["vyre"]
    if model.vyre <= version:
        return model
    features = model.required_features
    names = ", ".join(sorted(features.difference(filter_by_version(features, version))))
    message = f"format version {version} does not have {names}"
    path = extend_path(None, *keys, "vyre")
    fix = f'write "vyre": {model.vyre}'
    raise ValidationError([make_diagnostic(DiagnosticCode.VERSION, path, message, fix)])


def check_program(data: Any, *keys: str | int) -> None:
    """Raise if `data`, the program at `keys`, has another version or too many statements.

    This runs before the models are built, which takes far longer.
    """
    check_version(data, *keys)
    if not isinstance(data, dict):
        return
    functions = data.get("functions")
    for index, function in enumerate(functions if isinstance(functions, list) else ()):
        if isinstance(function, dict):
            _check_statement_count(
                function.get("body"), extend_path(None, *keys, "functions", index)
            )
    _check_statement_count(data.get("entry"), extend_path(None, *keys, "entry"))


def to_canonical_json(node: Node, *, without: str | None = None) -> str:
    """Return `node` as RFC 8785 JSON, without default values or any field named `without`.

    Every number in the result is an integer of magnitude at most 2^53.
    """

    def get_fields(node: Node) -> dict[str, Any]:
        values = node.__dict__.copy()
        values.pop(without, None)  # type: ignore[arg-type]
        for name, default in _get_field_defaults(type(node)):
            if name in values and ((value := values[name]) is default or default == value):
                del values[name]
        if _is_versioned(type(node)):
            values["vyre"] = cast("Versioned", node).vyre
        return values

    return json.dumps(
        node,
        default=get_fields,
        check_circular=False,
        sort_keys=True,
        ensure_ascii=False,
        separators=(",", ":"),
    )


def encode_wire_format(text: str, version: int) -> bytes:
    return MAGIC + bytes([version]) + zlib.compress(text.encode())


@cache
def _is_versioned(model: type[Node]) -> bool:
    """Return whether `model` has the field `vyre`. `isinstance` on every node would be slow."""
    return issubclass(model, Versioned)


@cache
def _get_field_defaults(model: type[Node]) -> Any:
    return [
        (name, field.default)
        for name, field in model.model_fields.items()
        if name != "kind" and not field.is_required()
    ]


def _check_statement_count(body: Any, path: Pointer) -> None:
    blocks = [body]
    count = 0
    for block in blocks:
        if not isinstance(block, list):
            continue
        if (count := count + len(block)) > limits.MAX_STATEMENTS:
            raise ValidationError([make_size_diagnostic("statements", limits.MAX_STATEMENTS, path)])
        for statement in block:
            if isinstance(statement, dict) and statement.get("kind") in ("if", "loop", "block"):
                blocks += statement.get("then"), statement.get("otherwise"), statement.get("body")


def _raise_diagnostic(code: DiagnosticCode, message: str, fix: str) -> NoReturn:
    raise ValidationError([make_diagnostic(code, None, message, fix)]) from None


def _suggest_json_fix(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "correct the text" if type(error) is ValueError else "save it as UTF-8"
    if not (remaining_text := error.doc[error.pos :].lstrip()):
        return f"it is {'truncated' if error.doc.strip() else 'empty'}, so write it again"
    return f"correct it at {remaining_text[:20]!r}; JSON has no comments or trailing commas"


def _check_size(size: int) -> None:
    if size > limits.MAX_JSON_BYTES:
        message = f"the JSON is larger than {limits.MAX_JSON_BYTES >> 20} MiB"
        _raise_diagnostic(
            DiagnosticCode.TOO_LARGE, message, "split it, or move its data into buffers"
        )


def _decode_wire_format(wire: bytes) -> bytes:
    version = wire[len(MAGIC) : len(MAGIC) + 1]
    if version and version[0] not in VERSIONS:
        message = f"this is wire format version {version[0]}, and {_SUPPORTED_VERSIONS}"
        _raise_diagnostic(DiagnosticCode.VERSION, message, "upgrade vyre")
    inflater = zlib.decompressobj()
    fix = "write it again with to_wire, and copy it as binary"
    try:
        data = inflater.decompress(wire[len(MAGIC) + 1 :], limits.MAX_JSON_BYTES + 1)
    except zlib.error as error:
        _raise_diagnostic(DiagnosticCode.MALFORMED, f"the wire data is corrupt: {error}", fix)
    _check_size(len(data))
    if not inflater.eof or inflater.unused_data:
        problem = "has trailing bytes" if inflater.eof else "is truncated"
        _raise_diagnostic(DiagnosticCode.MALFORMED, f"the wire data {problem}", fix)
    return data


def _parse_integer(text: str) -> Decimal | int:
    return Decimal(text) if text == "-0" else int(text)


def _parse_decimal(text: str) -> Decimal | int:
    """Parse `text` exactly, so that a literal is rounded once.

    As in JSON Schema, 2.0 is an integer.
    """
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"the exponent of {text:.40} is out of range") from None
    is_integer = number.adjusted() < 20 and number == number.to_integral_value()
    return int(number) if is_integer and (number or not number.is_signed()) else number


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number; write its bit pattern, such as '0x7f800000'")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise ValueError(f"an object has the field {name!r} twice")
            seen.add(name)
    return fields
