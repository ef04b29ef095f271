"""The programs that the runtime launches for its own use. Each invocation handles one element."""

from functools import cache

from vyre_spec import BOOL, BYTES, U32, Builder, Program, Type
from vyre_spec.node import disable_gc

_WORKGROUP_SIZE = 256


@cache
@disable_gc()
def build_zero_program() -> Program:
    b = Builder("zero", workgroup_size=_WORKGROUP_SIZE)
    b.read_write("words", U32)[b.invocation_id()] = 0
    return b.build()


@cache
@disable_gc()
def build_bool_cast_program(*, from_bools: bool) -> Program:
    """Return a program that casts bools to bytes if `from_bools`, and else bytes to bools."""
    b = Builder("bools", workgroup_size=_WORKGROUP_SIZE)
    source = b.read_only("source", BOOL if from_bools else BYTES)
    target = b.read_write("target", BYTES if from_bools else BOOL)
    index = b.invocation_id()
    target[index] = source[index].cast(U32 if from_bools else BOOL)
    return b.build()


@cache
@disable_gc()
def build_strided_copy_program(element: Type, rank: int) -> Program:
    """Return a program that copies a strided array of `element` with `rank` axes, in row order.

    Its `layout` has the first index, the lengths and then the strides, which wrap if negative.
    """
    b = Builder("strided copy", workgroup_size=_WORKGROUP_SIZE)
    target = b.read_write("target", element)
    source = b.read_only("source", element)
    layout = b.uniform("layout", U32, 1 + 2 * rank)
    with b.if_(b.invocation_id() < target.length):
        remaining = b.invocation_id()
        index = layout[0]
        for axis in reversed(range(rank)):
            length = layout[1 + axis]
            index = index + remaining % length * layout[1 + rank + axis]
            remaining = remaining / length
        target[b.invocation_id()] = source[index]
    return b.build()
