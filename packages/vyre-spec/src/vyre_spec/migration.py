"""Gives a program that was read from a file the meaning that the file's version gave it."""

from collections.abc import Mapping
from typing import Any

from vyre_spec import documents, version_1_math
from vyre_spec.operation_usage import find_typed_operations
from vyre_spec.operator_linking import link_operators
from vyre_spec.operators import APPROXIMATED_OPERATORS
from vyre_spec.program import Program
from vyre_spec.types import F64


def migrate_program(program: Program, data: Mapping[str, Any], *keys: str | int) -> Program:
    """Return the valid, linked `program` with the meaning of `data`, its JSON at the path `keys`.

    Raise a ValidationError if it uses more than the version of `data` has.
    """
    if data["vyre"] == 1 and _has_version_1_math(program):
        program = link_operators(program, APPROXIMATED_OPERATORS, version_1_math.get_functions)
    return documents.check_features(program, data, *keys)


def _has_version_1_math(program: Program) -> bool:
    """Return whether `program` may have exact math operators, and none on f64."""
    if program.floats == "fast" or "math" not in program.required_features:
        return False
    operations = find_typed_operations(program)
    return not any((op, F64, F64) in operations for op in APPROXIMATED_OPERATORS)
