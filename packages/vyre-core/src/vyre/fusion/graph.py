"""The array IR: a sequence of steps, which read and write strided views of flat buffers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vyre.array.layout import Layout
from vyre.runtime.kernel_cache import CompiledKernel
from vyre_spec.arguments import Grid
from vyre_spec.limits import U32_MAX

type DType = np.dtype[Any]


@dataclass(eq=False, slots=True)
class Buffer:
    dtype: DType
    length: int
    is_input: bool = False


INDICES = Buffer(np.dtype(np.uint32), U32_MAX)
"""Element i is i. It occupies no memory."""


class View(NamedTuple):
    buffer: Buffer
    layout: Layout

    @property
    def is_whole(self) -> bool:
        return self.layout.is_whole(self.buffer.length)


class Parameter(NamedTuple):
    """Scalar argument `position` of a call: a `python_type` whose value the trace does not see."""

    position: int
    python_type: type


class Scalar(NamedTuple):
    """A number of `dtype`, which a kernel takes at run time: its bytes, or a `Parameter`."""

    dtype: DType
    value: bytes | Parameter


class Operation(NamedTuple):
    """The device `function` of scalars that are cast to `operand_dtypes`, cast to `dtype`.

    Without a `function`, the result is the one operand.
    """

    name: str
    function: Callable[..., Any] | None
    operand_dtypes: tuple[DType, ...]
    dtype: DType


class Map(NamedTuple):
    """`out = operation(*operands)` for each element. All views have one shape.

    With `table`, the result of `operation` is an index, and `out` gets that element of `table`.
    """

    out: View
    operation: Operation
    operands: tuple[View | Scalar, ...]
    table: Buffer | None = None


class Reduce(NamedTuple):
    """Reduces the last axis of `operand` with the IR's `operator`, in the order of `reductions`."""

    out: View
    operator: str
    operand: View
    depth: int
    """The terms of each partial result that are combined in sequence."""
    is_serial: bool = False
    """Whether one invocation reduces a row, and not a workgroup."""
    is_partial: bool = False
    """Whether `out` has one more axis, with a result for each block of the row."""


class Launch(NamedTuple):
    """`grid` workgroups of `kernel`, on contiguous `views`."""

    kernel: CompiledKernel
    views: tuple[View, ...]
    grid: Grid
    scalar_bytes: bytes
    parameters: tuple[Scalar, ...] = ()
    """The scalars whose values follow `scalar_bytes`, and are known only at each call."""


class Check(NamedTuple):
    """Calls `function`, which may raise, with a host copy of each of the whole `views`."""

    function: Callable[..., None]
    views: tuple[View, ...]


type Step = Map | Reduce | Launch | Check


def iter_reads(step: Step) -> Iterator[tuple[Buffer, Layout | None]]:
    """Yield each buffer that `step` may read, with the layout if it reads element by element."""
    if isinstance(step, Map):
        yield from (operand for operand in step.operands if isinstance(operand, View))
        if step.table:
            yield step.table, None
    elif isinstance(step, Reduce):
        yield step.operand
    else:
        yield from ((view.buffer, None) for view in step.views)


def get_writes(step: Step) -> list[Buffer]:
    """Return the buffers that `step` may write."""
    if isinstance(step, Launch):
        return [step.views[index].buffer for index in step.kernel.writable_indices]
    return [] if isinstance(step, Check) else [step.out.buffer]
