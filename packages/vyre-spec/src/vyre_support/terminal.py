"""Terminal output and exit statuses, shared by the commands of all three distributions."""

import argparse
import io
import json
import sys
from collections.abc import Callable, Iterable, Sequence

from vyre_spec.documents import read_file
from vyre_spec.errors import Diagnostic, ValidationError, VyreError
from vyre_spec.ops import OpRecord
from vyre_spec.plans import Plan, load_plan
from vyre_spec.program import Program
from vyre_spec.serialize import loads


def escape_control_characters(text: str, keep: str = "\n") -> str:
    """Return `text` with every unprintable character escaped, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or character in keep else ascii(character)[1:-1]
        for character in text
    )


def run_command(command: Callable[[], int], failure_status: int = 1) -> int:
    """Run `command` and return its exit status.

    A VyreError or OSError is printed without a traceback, and the status is `failure_status`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command()
        sys.stdout.flush()
        return status
    except VyreError as error:
        print(escape_control_characters(f"error: {error}"), file=sys.stderr)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(escape_control_characters(f"error: {error}"), file=sys.stderr)
        sys.stdout = io.StringIO()  # otherwise the flush at exit fails again
    except KeyboardInterrupt:
        return 130
    return failure_status


def add_validate_options(add_argument: Callable[..., object]) -> None:
    """Declare the arguments of `validate_files` with `add_argument`, a parser's method."""
    add_argument("files", nargs="+", metavar="FILE")
    add_argument("--json", action="store_true", help="print one line of JSON for each file")


def validate_files(
    options: argparse.Namespace, ops: Callable[[], Iterable[OpRecord]] = tuple
) -> int:
    """Validate each program or plan in `options.files`, print the results and return the status.

    `ops` returns the library ops to link programs with.
    """
    status = 0
    for file in options.files:
        diagnostics: Sequence[Diagnostic] = ()
        try:
            load_program_or_plan(read_file(file), ops())
        except ValidationError as error:
            diagnostics = error.diagnostics
            status = 1
        if options.json:
            print(
                json.dumps({"file": file, "diagnostics": [*map(Diagnostic.to_json, diagnostics)]})
            )
            continue
        for result in [*map(str, diagnostics)] or ["valid"]:
            line = escape_control_characters(f"{file}: {result}", keep="")
            print(line, file=sys.stderr if diagnostics else sys.stdout)
    return status


def load_program_or_plan(data: bytes, ops: Iterable[OpRecord]) -> Program | Plan:
    """Return the plan in `data`, or else its program, linked with `ops`."""
    try:
        return loads(data, ops)
    except ValidationError as error:
        if all(diagnostic.path not in ("/steps", "/programs") for diagnostic in error.diagnostics):
            raise
    return load_plan(data)
