"""Repeats translation passes until type inference reaches a fixed point, and builds the program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vyre.compiler.passes.dead_code import eliminate_dead_code
from vyre.frontend.captures import Captures
from vyre.frontend.guards import Guards, LaunchArguments
from vyre.frontend.inference import Inference
from vyre.frontend.math_functions import MATH_LOWERINGS
from vyre.frontend.options import Options
from vyre.frontend.print_log import LOG_BUFFER, PrintSite, remove_logging
from vyre.frontend.print_lowering import lower_print
from vyre.frontend.python_functions import SEQUENCE_LOWERINGS
from vyre.frontend.races import SharedStore, find_shared_stores
from vyre.frontend.source import KernelError, Source, quote_line
from vyre.frontend.translator import Translator
from vyre.vectors.aggregates import Shape
from vyre_spec import Buffer, BuildError, Program, ValidationError
from vyre_spec.builder.inlining import inline_single_use_temporaries
from vyre_spec.errors import Diagnostic
from vyre_spec.node import disable_gc
from vyre_spec.statements import Location, Stmt
from vyre_spec.validation import validate_and_link
from vyre_spec.walk import iter_statements

_PYTHON_LOWERINGS = MATH_LOWERINGS | SEQUENCE_LOWERINGS | {print: lower_print}
_MAX_PASSES = 24


@dataclass(frozen=True)
class Printing:
    """A kernel's calls of `print`, and the `program` that records them in its last array."""

    program: Program
    sites: Sequence[PrintSite]
    max_prints: int


@dataclass(frozen=True)
class Translation:
    """A translated program, with the conditions under which a launch can use it."""

    program: Program
    tables: dict[str, Any]
    uses_workgroup_sync: bool
    captures: Captures
    guards: Guards
    derived: list[str]
    """The expressions of the derived values, whose buffers follow those of the scalar arguments."""
    axis_count: int
    sources: dict[str, Source]
    component_shapes: dict[str, Shape]
    """For each buffer of vectors or matrices: their shape, which its last axis holds flattened."""
    printing: Printing | None
    """The calls of `print`, if there are any. `program` omits them."""

    @cached_property
    def bind_scalars(self) -> Callable[..., tuple[Any, ...] | None] | None:
        """The function that checks the scalar guards and appends the derived values."""
        return self.guards.compile_scalar_binder(self.derived)

    @cached_property
    def shared_stores(self) -> list[SharedStore]:
        body = self.program.entry
        if body and not self.uses_workgroup_sync and max(self.program.workgroup_size) > 1:
            body = getattr(body[-1], "then", ())  # inside the guard against surplus invocations
        return find_shared_stores(self.program, body, self.axis_count)


def _reserve_stack_chunk[F: Callable[..., Any]](function: F) -> F:
    """Enlarge the frame of `function`, so that all of its callees share one stack chunk.

    CPython keeps frames in chunks of 16 KiB, which it maps and unmaps as calls cross their
    boundaries. Each crossing costs as much as 200 calls, and the translator recurses deeply. A
    frame that declares a large stack gets a chunk with room for all the frames below it.
    """
    function.__code__ = function.__code__.replace(co_stacksize=1 << 15)
    return function


@disable_gc()
@_reserve_stack_chunk
def translate_source(
    source: Source,
    options: Options,
    build: Callable[[Translator], None],
    example: LaunchArguments | None = None,
) -> Translation:
    """Translate `source` with `options`, specialized for the launch `example` if there is one.

    `build` runs once in each pass. It declares the buffers and inlines the function.
    """
    inference = Inference()
    guards = Guards(example)
    captures = Captures()
    for inference.pass_index in range(_MAX_PASSES):
        inference.has_changed = False
        try:
            with Translator(
                source.name, options, inference, captures, guards, _PYTHON_LOWERINGS
            ) as translator:
                build(translator)
        except KernelError as error:
            # The error may be caused by a type that this pass has since revised.
            if not inference.has_changed:
                raise error.with_traceback(None) from None
        except BuildError as error:
            if not inference.has_changed:
                raise source.create_error(error.cause, error.fix) from None
        except RecursionError:
            cause = f"{source.name} is nested too deep"
            raise source.create_error(cause, "flatten its expressions and calls") from None
        if not inference.has_changed:
            return _finalize_translation(translator, source, options)
    cause = f"the types of the variables of {source.name} do not converge in {_MAX_PASSES} passes"
    raise source.create_error(cause, "give them types, as in vyre.u32(0)")


def _finalize_translation(translator: Translator, source: Source, options: Options) -> Translation:
    size = options.get_workgroup_size(translator.geometry.axis_count)
    flat = translator.b.build_flat()
    entry = eliminate_dead_code(flat.entry)
    loads = [node.value for node in iter_statements(entry) if node.kind == "let"]
    unused = {*translator.tables.contents, *translator.numbers.floats.derived} - {
        load.buffer for load in loads if load.kind == "load"
    }
    tables = {
        name: table for name, table in translator.tables.contents.items() if name not in unused
    }
    derived = [
        text for name, text in translator.numbers.floats.derived.items() if name not in unused
    ]
    buffers = [buffer for buffer in flat.buffers if buffer.name not in unused]
    buffers.sort(key=lambda buffer: (buffer.name in tables, buffer.name == LOG_BUFFER))

    def assemble_program(buffers: Sequence[Buffer], entry: Sequence[Stmt]) -> Program:
        entry = inline_single_use_temporaries(entry)
        fields = {"workgroup_size": size, "buffers": tuple(buffers), "entry": entry}
        return _validate_program(flat.model_copy(update=fields), source, translator.inliner.sources)

    program = assemble_program(buffers, entry)
    printing = None
    if sites := translator.print_log.sites:
        printing = Printing(program, sites, options.max_prints)
        program = assemble_program(*remove_logging(buffers, entry))
    translator.guards.drop_example()
    return Translation(
        program,
        tables,
        translator.geometry.uses_workgroup_sync,
        translator.captures,
        translator.guards,
        derived,
        translator.geometry.axis_count,
        translator.inliner.sources,
        translator.component_shapes,
        printing,
    )


def _validate_program(program: Program, source: Source, sources: dict[str, Source]) -> Program:
    """Return `program` linked, or raise a KernelError that quotes `sources` or else `source`."""
    try:
        return validate_and_link(program)
    except ValidationError as error:
        diagnostic = error.diagnostics[0]
        excerpt = _quote_diagnostic(program, diagnostic, sources) or source.quote_node(source.tree)
        raise KernelError(diagnostic.message, diagnostic.fix, [excerpt]) from None


def _quote_diagnostic(
    program: Program, diagnostic: Diagnostic, sources: dict[str, Source]
) -> str | None:
    """Return the source line of the innermost statement of `program` on `diagnostic.path`.

    The line is looked up in `sources`. Return None if no statement has a location.
    """
    node: Any = program
    location = None
    for key in diagnostic.path.split("/")[1:]:
        node = node[int(key)] if key.isdigit() else getattr(node, key)
        location = getattr(node, "at", None) or location
    return location and quote_location(location, sources)


def quote_location(location: Location, sources: dict[str, Source]) -> str:
    """Return the line of `sources` at `location`, as an error shows it."""
    lines = sources[location.file].lines
    return quote_line(location.file, lines, location.line, (location.column or 1) - 1, None)
