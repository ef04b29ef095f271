"""The programs that the suite's plans dispatch, and functions that build those plans.

The programs are few and small, because compiling one costs more than running many plans.
"""

from collections.abc import Iterator, Sequence
from functools import cache

from vyre_spec import U32, Access, Buffer, Builder, Plan, Program, Type
from vyre_spec.plans import Binding, Dispatch, Length, Piece, Repeat, Size, Step
from vyre_spec.types import Element

WORKGROUP_SIZE = 64


def build_plan(
    buffers: Sequence[Buffer], steps: Sequence[Step], outputs: Sequence[str], *programs: Program
) -> Plan:
    """Return a plan of `buffers`, `steps` and `outputs`.

    It has `programs`, and each shared program that `steps` dispatch.
    """
    names = set(_iter_program_names(steps))
    shared = [program for program in _build_shared_programs() if program.name in names]
    return Plan(
        buffers=tuple(buffers),
        programs=(*shared, *programs),
        steps=tuple(steps),
        outputs=tuple(outputs),
    )


def declare_input(name: str, element: Element = U32) -> Buffer:
    return Buffer(name=name, access=Access.READ_ONLY, element=element)


def declare_output(name: str, element: Element = U32) -> Buffer:
    return Buffer(name=name, access=Access.READ_WRITE, element=element)


def declare_scalar(name: str) -> Buffer:
    return Buffer(name=name, access=Access.UNIFORM, element=U32, count=1)


def make_dispatch(program: str, *workgroups: Size, **buffers: str | tuple[str, Piece]) -> Dispatch:
    """Return a dispatch of `workgroups` of the program named `program`.

    `buffers` binds each parameter to a buffer, or to a chunk of one.
    """
    bindings = tuple(
        Binding(parameter=parameter, buffer=buffer)
        if isinstance(buffer, str)
        else Binding(parameter=parameter, buffer=buffer[0], piece=buffer[1])
        for parameter, buffer in buffers.items()
    )
    return Dispatch(program=program, bindings=bindings, workgroups=workgroups)


def count_workgroups(buffer: str) -> Size:
    """Return the number of workgroups that have an invocation for each element of `buffer`."""
    return Length(buffer=buffer).div_ceil(WORKGROUP_SIZE)


def build_copy_program(element: Element) -> Program:
    """Return `copy(source, target)`. Unless `element` is a `Type`, it must have two axes."""
    b = Builder("copy", workgroup_size=WORKGROUP_SIZE)
    source = b.read_only("source", element)
    target = b.read_write("target", element)
    row = b.invocation_id()
    if isinstance(element, Type):
        target[row] = source[row]
    else:
        with b.loop(source.dim(1)) as column:
            target[row, column] = source[row, column]
    return b.build()


def _iter_program_names(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Dispatch):
            yield step.program
        elif isinstance(step, Repeat):
            yield from _iter_program_names(step.body)


@cache
def _build_shared_programs() -> list[Program]:
    return [_build_accumulate(), _build_halve(), _build_measure(), _build_check_bound()]


def _build_accumulate() -> Program:
    """Mix `source` and `addend` into `target`, so that a lost or reordered dispatch shows."""
    b = Builder("accumulate", workgroup_size=WORKGROUP_SIZE)
    source = b.read_only("source", U32)
    addend = b.uniform("addend", U32, 1)
    target = b.read_write("target", U32)
    index = b.invocation_id()
    target[index] = target[index] * 3 + source[index] + addend[0]
    return b.build()


def _build_halve() -> Program:
    """Halve `data`, and add the number of its elements that remain nonzero to `count[0]`."""
    b = Builder("halve", workgroup_size=WORKGROUP_SIZE)
    data = b.read_write("data", U32)
    count = b.read_write("count", U32)
    index = b.invocation_id()
    half = data[index] >> 1
    data[index] = half
    with b.if_(half > 0):
        count.atomic("add", 0, 1)
    return b.build()


def _build_measure() -> Program:
    """Make each workgroup add 1, the length of `source` and the grid's three counts to `sums`."""
    b = Builder("measure", workgroup_size=1)
    source = b.read_only("source", U32)
    sums = b.read_write("sums", U32)
    for index, value in enumerate([b.lit(1, U32), source.length, *map(b.num_workgroups, range(3))]):
        sums.atomic("add", index, value)
    return b.build()


def _build_check_bound() -> Program:
    """Trap at each element of `source` that exceeds `bound`."""
    b = Builder("check_bound", workgroup_size=WORKGROUP_SIZE)
    value = b.read_only("source", U32)[b.invocation_id()]
    with b.if_(value > b.uniform("bound", U32, 1)[0]):
        b.trap("{u32} exceeds the bound", value)
    return b.build()
