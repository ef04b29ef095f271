"""A plan: a sequence of dispatches over named buffers."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pydantic import Field

from vyre_spec.node import Name, Node, Text
from vyre_spec.plan_models.sizes import Size
from vyre_spec.printer import format_name
from vyre_spec.program import Buffer, Program, collect_element_features, format_buffer
from vyre_spec.types import Type
from vyre_spec.versions import FeatureSet, Versioned

CHUNK_ALIGNMENT = 256
"""A chunk's length is a multiple of this, so that every device can bind it at its offset."""


class Allocate(Node):
    """Allocates a zero-filled buffer."""

    kind: Literal["allocate"] = "allocate"
    name: Name
    element: Type
    length: Size


class Constants(Node):
    """Creates a u32 buffer that holds `values`, which passes sizes to a program."""

    kind: Literal["constants"] = "constants"
    name: Name
    values: tuple[Size, ...]


class Define(Node):
    """Defines a size variable."""

    kind: Literal["let"] = "let"
    name: Name
    value: Size


class Read(Node):
    """Reads an element of a u32 buffer into a size variable. Out of bounds, it reads zero."""

    kind: Literal["read"] = "read"
    name: Name
    buffer: Name
    index: Size = 0


class Shorten(Node):
    """Truncates `buffer` to at most `length` elements."""

    kind: Literal["shorten"] = "shorten"
    buffer: Name
    length: Size


class Piece(Node):
    """A chunk of a buffer: up to `length` elements, starting at `index * length`."""

    index: Size
    length: Size


class Binding(Node):
    """Binds a buffer of the plan, or a chunk of it, to the program's buffer `parameter`."""

    parameter: Name
    buffer: Name
    piece: Piece | None = None


class Dispatch(Node):
    """Runs the program named `program`."""

    kind: Literal["dispatch"] = "dispatch"
    program: Name
    bindings: tuple[Binding, ...]
    workgroups: Annotated[tuple[Size, ...], Field(min_length=1, max_length=3)]


class Repeat(Node):
    """Runs `body` for `times` iterations.

    With `until`, it stops after the first iteration that leaves `until` nonzero, and it is an error
    if none does.
    """

    kind: Literal["repeat"] = "repeat"
    counter: Name
    times: Size
    body: tuple["Step", ...]
    until: Size | None = None


Step = Annotated[
    Allocate | Constants | Define | Read | Shorten | Dispatch | Repeat, Field(discriminator="kind")
]


class Plan(Versioned):
    """A vyre plan. The host supplies `buffers` as for a program."""

    name: Text | None = None
    buffers: tuple[Buffer, ...]
    programs: tuple[Program, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Name, ...]

    @property
    def required_features(self) -> FeatureSet:
        elements = [buffer.element for buffer in self.buffers]
        steps = list(self.steps)
        for step in steps:  # the loop also visits the appended steps
            if isinstance(step, Allocate):
                elements.append(step.element)
            elif isinstance(step, Repeat):
                steps += step.body
        program_features = (program.required_features for program in self.programs)
        return frozenset(collect_element_features(elements)).union(*program_features)

    def __str__(self) -> str:
        return "\n\n".join([self.format_steps(), *map(str, self.programs)])

    def format_steps(self) -> str:
        """Return the listing of this plan without those of its programs."""
        title = f"plan {format_name(self.name)}" if self.name else "plan"
        outputs = " ".join(["outputs:", ", ".join(map(format_name, self.outputs))]).rstrip()
        buffers = map(format_buffer, self.buffers)
        return "\n".join([title, *buffers, "steps:", *_format_block(self.steps, "    "), outputs])


def _format_block(steps: Iterable[Step], indent: str) -> Iterator[str]:
    for step in steps:
        yield indent + _format_step_header(step)
        if isinstance(step, Repeat):
            yield from _format_block(step.body, indent + "    ")
            if step.until is not None:
                yield f"{indent}until {step.until}"


def _format_step_header(step: Step) -> str:
    match step:
        case Allocate():
            return f"allocate {format_name(step.name)}: {step.element}[{step.length}]"
        case Constants():
            return f"constants {format_name(step.name)} = [{', '.join(map(str, step.values))}]"
        case Define():
            return f"let {format_name(step.name)} = {step.value}"
        case Read():
            return f"read {format_name(step.name)} = {format_name(step.buffer)}[{step.index}]"
        case Shorten():
            return f"shorten {format_name(step.buffer)} to {step.length}"
        case Dispatch():
            grid = ", ".join(map(str, step.workgroups))
            bindings = ", ".join(map(_format_binding, step.bindings))
            return f"dispatch {format_name(step.program)}[{grid}]({bindings})"
        case Repeat():
            return f"for {format_name(step.counter)} in range({step.times}):"


def _format_binding(binding: Binding) -> str:
    chunk = f".piece({binding.piece.index}, {binding.piece.length})" if binding.piece else ""
    return f"{format_name(binding.parameter)}={format_name(binding.buffer)}{chunk}"
