"""The validator, which reports every independent error in a program in one linear pass."""

from collections.abc import Iterable
from contextlib import suppress

from vyre_spec.errors import ArgumentError, Diagnostic, ValidationError, format_value
from vyre_spec.link import Linker
from vyre_spec.node import cache_by_identity, replace_fields, set_cached_value
from vyre_spec.ops import OpRecord
from vyre_spec.program import Program
from vyre_spec.validation.declarations import check_declarations
from vyre_spec.validation.diagnostics import (
    DiagnosticCode,
    DiagnosticCollector,
    add_locations,
    extend_path,
    make_diagnostic,
)
from vyre_spec.validation.expressions import Context
from vyre_spec.validation.size_limits import InlinedSize, TooLargeError, check_inlined_sizes
from vyre_spec.validation.statements import check_entry, check_function
from vyre_spec.version_1_math import is_version_1_function


def validate(program: Program, ops: Iterable[OpRecord] = ()) -> list[Diagnostic]:
    """Return the diagnostics of `program` linked with `ops`. The list is empty if it is valid."""
    return list(_link_and_diagnose(program, ops)[1])


def validate_and_link(program: Program, ops: Iterable[OpRecord] = ()) -> Program:
    """Return `program` linked with `ops`, or raise a ValidationError. Diagnostics are cached."""
    program, diagnostics = _link_and_diagnose(program, ops)
    if diagnostics:
        raise ValidationError(diagnostics)
    return program


def rename_program(program: Program, name: str) -> Program:
    """Return a copy of `program` named `name`, reusing its diagnostics, which no name affects."""
    copy = replace_fields(program, {"name": name})
    set_cached_value(_diagnose_unlinked, copy, _diagnose_unlinked(program))
    return copy


def _link_and_diagnose(
    program: Program, ops: Iterable[OpRecord]
) -> tuple[Program, list[Diagnostic]]:
    if not isinstance(program, Program):
        message = f"expected a Program, not {type(program).__name__}"
        return program, [
            make_diagnostic(DiagnosticCode.MALFORMED, None, message, "read it with vyre_spec.loads")
        ]
    diagnostics, unresolved = _diagnose_unlinked(program)
    if unresolved:
        linker = Linker(op for op in _check_op_records(ops) if op.id in unresolved)
        if not (diagnostics := _collect_diagnostics(program, linker)[0]):
            program = linker.link_program(program)
            diagnostics = _diagnose_unlinked(program)[0]
    return program, diagnostics


def _check_op_records(ops: object) -> list[OpRecord]:
    records = list(ops) if isinstance(ops, Iterable) else None
    if records is None or not all(isinstance(record, OpRecord) for record in records):
        raise ArgumentError(f"ops cannot be {format_value(ops)}", "pass a list of OpRecords")
    return records


@cache_by_identity
def _diagnose_unlinked(program: Program) -> tuple[list[Diagnostic], set[str]]:
    return _collect_diagnostics(program, Linker(()))


def _collect_diagnostics(program: Program, linker: Linker) -> tuple[list[Diagnostic], set[str]]:
    """Return the diagnostics of `program`, and the names that it calls but does not define.

    `linker` looks up the functions that `program` does not define.
    """
    collector = DiagnosticCollector()
    check_declarations(program, collector)
    context = Context(
        buffers={buffer.name: buffer for buffer in reversed(program.buffers)},
        functions={function.name: function for function in reversed(program.functions)},
        collector=collector,
        linker=linker,
    )
    unresolved: set[str] = set()
    with suppress(TooLargeError):
        functions: dict[str, InlinedSize] = {}
        for index, function in enumerate(program.functions):
            size = check_function(function, context, extend_path(None, "functions", index))
            functions.setdefault(function.name, size)
        entry = check_entry(program.entry, context, (None, "entry"))
        # These stand for operators, so their calls must not take a stored file past a limit.
        exempt = {
            function.name for function in program.functions if is_version_1_function(function)
        }
        for size in (entry, *functions.values()):
            unresolved |= {call.callee for call in size.calls if call.callee not in functions}
            size.calls = [
                call
                for call in size.calls
                if call.callee in functions and call.callee not in exempt
            ]
        check_inlined_sizes(entry, functions, collector)
    return add_locations(collector.diagnostics, program), unresolved
