"""Serialization of programs to JSON and wire format."""

import hashlib
import json
from collections.abc import Iterable

from vyre_spec import documents
from vyre_spec.errors import ValidationError
from vyre_spec.migration import migrate_program
from vyre_spec.node import cache_by_identity, disable_gc, set_cached_value
from vyre_spec.ops import OpRecord
from vyre_spec.program import Program
from vyre_spec.validation import rename_program, validate, validate_and_link
from vyre_spec.validation.diagnostics import DiagnosticCode

_UNSERIALIZABLE_CODES = (
    DiagnosticCode.MALFORMED,
    DiagnosticCode.LITERAL,
    DiagnosticCode.TOO_DEEP,
    DiagnosticCode.TOO_LARGE,
)


@disable_gc()
def loads(data: documents.Source, ops: Iterable[OpRecord] = ()) -> Program:
    """Parse `data`, which is JSON or wire format, link it with `ops` and validate it."""
    document = documents.parse_document(data)
    documents.check_program(document)
    program = validate_and_link(documents.build_model(Program, document), ops)
    return migrate_program(program, document)


def dumps(program: Program) -> str:
    """Return the canonical JSON of `program`, which need not be linked yet."""
    return documents.to_canonical_json(_require_serializable(program))


def to_wire(program: Program) -> bytes:
    """Return `program` in wire format: `VYRE`, a version byte, and zlib of the canonical JSON."""
    return documents.encode_wire_format(dumps(program), program.vyre)


@cache_by_identity
def program_hash(program: Program) -> str:
    """Return the SHA-256, in hex, of the canonical JSON of `program` without source locations."""
    return _compute_sha256(
        documents.to_canonical_json(_require_serializable(program), without="at")
    )


def append_hash_to_name(program: Program) -> Program:
    """Return a copy of `program` with the first 12 digits of its hash appended to its name."""
    text = documents.to_canonical_json(_require_serializable(program), without="at")
    copy = rename_program(program, f"{program.name} {_compute_sha256(text):.12}")
    # The copy's text differs in one field, which is just before the last `vyre`.
    start, separator, end = text.rpartition(',"vyre":')
    old, new = (
        f',"name":{json.dumps(named.name, ensure_ascii=False)}' for named in (program, copy)
    )
    set_cached_value(
        program_hash, copy, _compute_sha256(start.removesuffix(old) + new + separator + end)
    )
    return copy


def _compute_sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _require_serializable(program: Program) -> Program:
    if diagnostics := [
        diagnostic for diagnostic in validate(program) if diagnostic.code in _UNSERIALIZABLE_CODES
    ]:
        raise ValidationError(diagnostics)
    return program
