"""The calling convention between a CUDA kernel and the host.

A thread block is one workgroup, flattened to one axis. A kernel's parameters are, in order:

1. each inline uniform, padded to 16 bytes;
2. the address of the launch's status words, and that of the host's trap flag;
3. the address of each bound buffer;
4. as u32: the launch's workgroup count on each axis, the id of this grid's first workgroup on each
   axis, and each length of a bound buffer that its type leaves open.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

WARP_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class KernelLayout:
    """What the host must know to launch a kernel."""

    symbol: str
    """The name of the kernel in its module, which profilers show."""
    block_size: int
    axis_order: Sequence[int]
    """The axis of the launch that each axis of CUDA's grid covers. Warps lie along the first."""
    coarsening_factor: int
    """One thread does the work of this many invocations, so only the first workgroups have any."""
    dynamic_shared_bytes: int
    uniform_sizes: Sequence[int]
    """The padded size of each inline uniform, in bytes."""
    buffers: Sequence[tuple[str, int]]
    """The name of each bound buffer, and the number of its leading lengths that are passed."""

    @cached_property
    def parameter_offsets(self) -> tuple[int, ...]:
        """The byte offset of each parameter, and then the size of all."""
        address_count = 2 + len(self.buffers)
        word_count = 6 + sum(axis_count for _, axis_count in self.buffers)
        return tuple(accumulate([0, *self.uniform_sizes, *[8] * address_count, *[4] * word_count]))

    @property
    def scalar_byte_count(self) -> int:
        return self.parameter_offsets[len(self.uniform_sizes)]

    @property
    def parameter_byte_count(self) -> int:
        return self.parameter_offsets[-1]
