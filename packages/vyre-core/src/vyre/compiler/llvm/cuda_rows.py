"""Predicts the length of a tensor's last axis from the constant indices with which it is read."""

from vyre.compiler.llvm.legalize import is_program_cooperative
from vyre.compiler.passes.buffer_usage import analyze_buffer_usage, get_memory_access
from vyre_spec import Program, Tensor
from vyre_spec.walk import iter_statements

_MAX_ROW_LENGTH = 16
_MAX_VERSIONED_STATEMENTS = 400


def find_row_lengths(program: Program) -> dict[str, int]:
    """Return the likely row length of each tensor that a loop of the flattened `program` reads.

    A tensor has one if every access has a small constant last index, as `position[j, 2]` does.
    None has one if a second version of `program` would take long to compile.
    """
    statements = list(iter_statements(program.entry))
    if len(statements) > _MAX_VERSIONED_STATEMENTS or is_program_cooperative(program):
        return {}
    loops = [statement for statement in statements if statement.kind == "loop"]
    accesses = [get_memory_access(x) for loop in loops for x in iter_statements(loop.body)]
    loaded_names = {access.buffer for access in accesses if access and access.kind == "load"}
    usage = analyze_buffer_usage(program)
    row_lengths = {}
    for buffer in program.buffers:
        if buffer.name in loaded_names and isinstance(buffer.element, Tensor):
            columns = [x.inner[-1] for x in usage[buffer.name].non_atomic_accesses if x.inner]
            lengths = [x.bits + 1 if x.kind == "lit" else _MAX_ROW_LENGTH + 1 for x in columns]
            if lengths and max(lengths) <= _MAX_ROW_LENGTH:
                row_lengths[buffer.name] = max(lengths)
    return row_lengths
