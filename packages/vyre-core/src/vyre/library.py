"""Links the scalar ops of installed libraries into the programs that call them."""

from collections.abc import Iterator

from vyre_spec import ArgumentError, OpRecord, Program, validate_and_link
from vyre_spec.ops import load_installed_ops


def iter_installed_ops() -> Iterator[OpRecord]:
    """Yield the installed ops lazily, so that a program that calls none imports no library."""
    yield from load_installed_ops()


def link_program(program: Program) -> Program:
    """Validate `program`, and return it with the definitions of the ops that it calls."""
    if type(program) is not Program and hasattr(type(program), "program"):
        raise ArgumentError(
            f"a kernel is not a program: expected Program, got {type(program).__name__}",
            "pass its .program",
        )
    return validate_and_link(program, iter_installed_ops())
