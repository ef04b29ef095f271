"""The optimization pipeline: inlining, simplification and dead code elimination."""

from dataclasses import dataclass

from vyre.compiler.passes.dead_code import eliminate_dead_code
from vyre.compiler.passes.rewriter import IRRewriter
from vyre.compiler.passes.simplify import Simplifier
from vyre_spec import Program, Type, validate
from vyre_spec.builder.inlining import inline_single_use_temporaries


@dataclass(frozen=True)
class FlattenedProgram:
    """A program in A-normal form: no calls, one operation per statement, and unique names."""

    program: Program
    types: dict[str, Type]
    """The type of every variable, by name."""

    @classmethod
    def from_builder(cls, builder: Simplifier) -> "FlattenedProgram":
        """Return the program in `builder` without its dead code. `builder` is then unusable."""
        program = builder.build_flat()
        local_buffers = {buffer.name for buffer in program.buffers if not buffer.access.from_host}
        entry = eliminate_dead_code(program.entry, local_buffers=local_buffers)
        flattened = cls(program.model_copy(update={"entry": entry}), builder.types)
        builder.release_references()
        return flattened


def flatten_program(program: Program, rewriter: type[IRRewriter] = IRRewriter) -> FlattenedProgram:
    """Return the valid, linked `program` optimized by `rewriter`, in the form for a target."""
    builder = Simplifier(program)
    rewriter(program, builder).rewrite_program()
    return FlattenedProgram.from_builder(builder)


def optimize_program(program: Program) -> Program:
    """Return `program` optimized, as valid IR with nested expressions for users and backends."""
    flattened = flatten_program(program).program
    nested = flattened.model_copy(update={"entry": inline_single_use_temporaries(flattened.entry)})
    # Naming the common subexpressions can take a very large program past the statement limit.
    return program if validate(nested) else nested
