"""A test case: a program, its arguments and the result that every backend must produce."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

from vyre_spec import documents
from vyre_spec.errors import ValidationError
from vyre_spec.limits import U32_MAX
from vyre_spec.literals import LITERAL_SCHEMAS, LiteralInput, encode
from vyre_spec.migration import migrate_program
from vyre_spec.node import BY_FORM, COMPOUND, SIMPLE, Name, Node, Text, Word, disable_gc
from vyre_spec.program import Access, Program
from vyre_spec.types import BYTES, U32, Element, Type, get_stored_type
from vyre_spec.validation import validate
from vyre_spec.validation.diagnostics import DiagnosticCode, DiagnosticCollector, Path, extend_path

type Literals = list[Annotated[Any, WithJsonSchema({"anyOf": LITERAL_SCHEMAS})] | Literals]

Contents = Annotated[
    Any,
    PlainValidator(
        lambda contents: contents,  # `encode_contents` checks them, given the element type
        json_schema_input_type=Annotated[str, Field(pattern="^([0-9a-fA-F]{2})*$")] | Literals,
    ),
]
"""Literal values, nested by axis, or one hex string for `bytes`."""
Counts = Annotated[
    Annotated[Word, SIMPLE] | Annotated[tuple[Word, ...], Field(min_length=1), COMPOUND], BY_FORM
]


class ExpectedTrap(Node):
    """The trap that the run must raise."""

    message: Name
    value: Word


class Interval(Node):
    """The inclusive lower and upper bounds of each element of a buffer, compared as numbers."""

    low: Contents
    high: Contents


class Request(Node):
    """The arguments of one run.

    `shapes` gives the shapes of empty tensors, which nested lists cannot express.
    """

    about: Text
    program: Program
    workgroups: Counts
    inputs: dict[Name, Contents]
    sizes: dict[Name, Counts]
    shapes: dict[Name, tuple[Word, ...]] = Field(default_factory=dict)


class Case(Request):
    """One run and its result. `expected` need not name every `read_write` buffer."""

    expected: dict[Name, Contents]
    within: dict[Name, Interval] = Field(default_factory=dict)
    """Tolerance bounds for fast floats, whose results are not exact."""
    trap: ExpectedTrap | None = None
    may_refuse: Annotated[bool, Field(strict=True)] = False
    """The case exceeds the limits of some adapters, so a limit error also passes."""


@disable_gc()
def load_case(source: documents.Source) -> Case:
    """Parse and validate the case in `source`."""
    document = documents.parse_document(source)
    if isinstance(document, dict):
        documents.remove_schema_key(document.get("program"), "program")
        documents.check_program(document.get("program"), "program")
    case = documents.build_model(Case, document)
    collector = DiagnosticCollector()
    collector.extend(validate(case.program), "/program")
    _check_contents(case, collector)
    if collector.diagnostics:
        raise ValidationError(collector.diagnostics)
    program = migrate_program(case.program, document["program"], "program")
    return case.model_copy(update={"program": program})


def encode_contents(element: Element, contents: Any) -> Any:
    """Return `contents` with each literal encoded as a bit pattern of `element`.

    Raises ValueError if a literal is malformed or out of range.
    """
    stored = get_stored_type(element)
    if stored is BYTES and isinstance(contents, str):
        return list(bytes.fromhex(contents))
    if not isinstance(contents, list):
        raise ValueError(f"expected a list of literal values, not {type(contents).__name__}")
    if stored is U32 and all(type(item) is int and 0 <= item <= U32_MAX for item in contents):
        return contents  # fast path
    return list(_encode_items(stored, contents))


def _encode_items(stored: Type, items: list[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list):
            yield list(_encode_items(stored, item))
        elif isinstance(item, LiteralInput):
            yield encode(stored, item)
        else:
            raise ValueError(f"{item!r:.40} is not a literal value")


def _check_contents(case: Case, collector: DiagnosticCollector) -> None:
    buffers = {buffer.name: buffer for buffer in case.program.buffers}
    bounds = [
        (name, bound)
        for name, interval in case.within.items()
        for bound in (interval.low, interval.high)
    ]
    fields: dict[str, Iterable[tuple[str, Any]]] = {
        "inputs": case.inputs.items(),
        "expected": case.expected.items(),
        "within": bounds,
    }
    for field, entries in fields.items():
        for name, contents in entries:
            path: Path = extend_path(None, field, name)
            buffer = buffers.get(name)
            if buffer is None or (field != "inputs" and buffer.access is not Access.READ_WRITE):
                message = f"the program has no such {'result' if buffer else 'buffer'}: {name!r}"
                collector.add(
                    DiagnosticCode.UNKNOWN_BUFFER, path, message, "remove it or correct its name"
                )
                continue
            try:
                encode_contents(buffer.element, contents)
            except (ValueError, RecursionError) as error:
                collector.add(
                    DiagnosticCode.LITERAL, path, str(error), f"write values of {buffer.element}"
                )
