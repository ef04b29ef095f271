"""A fused loop without its shapes and strides: the input of the emitter, and a cache key."""

from typing import Literal, NamedTuple

from vyre.fusion.graph import DType, Operation


class Load(NamedTuple):
    access: int


class Uniform(NamedTuple):
    scalar: int


class Apply(NamedTuple):
    """`operation` of earlier values. With `table`, the element of that buffer at the result."""

    operation: Operation
    operands: tuple[int, ...]
    table: int | None


class Fold(NamedTuple):
    operator: str
    operand: int
    dtype: DType


class Instruction(NamedTuple):
    """Defines one value for each element, or one for each row if `is_per_row`."""

    node: Load | Uniform | Apply | Fold
    is_per_row: bool


class Store(NamedTuple):
    access: int
    value: int
    is_per_row: bool


class Body(NamedTuple):
    """What a loop computes. Values, accesses, buffers and scalars are named by their indices."""

    buffer_dtypes: tuple[DType, ...]
    scalar_dtypes: tuple[DType, ...]
    access_buffers: tuple[int | None, ...]
    """None for an access that gives its own index."""
    instructions: tuple[Instruction, ...]
    stores: tuple[Store, ...]


type LaneStride = Literal[0, 1, "any", "test"]
"""The stride of an access between adjacent invocations. "test" branches on it at run time."""


class Schedule(NamedTuple):
    """How the elements of a loop are assigned to invocations."""

    workgroup_size: int
    is_serial: bool
    """Whether an invocation takes a block of a row. Otherwise a workgroup does."""
    row_rank: int
    """The number of axes that select a block."""
    lane_strides: tuple[LaneStride, ...]
    unrolled_depth: int = 0
    """The elements of a tile that one invocation takes, or 0 for a loop of a run-time length."""
    is_simd: bool = False


class Geometry(NamedTuple):
    """The first words of a kernel's `layout`.

    The lengths of the row axes follow, from the fastest to the slowest. Then each access has its
    offset, its stride on each of those axes, and its stride along the row. One more access gives
    the first column of a block.
    """

    task_count: int
    row_length: int
    block_length: int
    depth: int
