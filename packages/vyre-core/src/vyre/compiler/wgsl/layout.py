"""Reflection data: what a host must know to bind and launch a compiled shader."""

from dataclasses import dataclass
from enum import IntEnum

from vyre.compiler.lowering.traps import TrapSite
from vyre_spec import Access

PARAMETERS = "parameters"
"""The name of the uniform buffer that the host fills for each dispatch: the parameter block."""
STATUS = "status"
"""The name of the storage buffer in which a dispatch reports errors."""


class ParameterSlot(IntEnum):
    """Word offsets in the parameter block."""

    FIRST_WORKGROUP = 0
    """Three words that are added to the workgroup id, because one dispatch has a limited grid."""
    GRID_X_STRIDE = 3
    """If not zero, the dispatch's z axis extends its x axis, which has this many workgroups."""
    WORKGROUPS = 4
    """Three words that hold the size of the whole grid."""
    STATUS_OFFSET = 7
    """The index of this dispatch's first word in the status buffer."""
    OPAQUE_ZEROS = 8
    """Two zeros that the driver cannot fold, for optimization barriers."""
    DIMS = 10
    """The lengths of the buffers' axes start here."""


@dataclass(frozen=True)
class Binding:
    buffer: str | None
    """The buffer's name in the source program. None for the parameter block and the status."""
    binding: int
    access: Access


@dataclass(frozen=True)
class KernelLayout:
    """The resources of a shader. Every buffer is in bind group 0 and is padded to 16 bytes."""

    workgroup_size: int
    buffers: tuple[Binding, ...]
    parameters: Binding
    status: Binding | None
    dims: tuple[tuple[str, int], ...]
    """The buffer and the axis whose length each word from `ParameterSlot.DIMS` on holds."""
    inline_uniforms: tuple[tuple[str, int], ...]
    """The name and word offset of each uniform buffer that follows `dims` in the block."""
    parameter_words: int
    traps: tuple[TrapSite, ...]
    workgroup_bytes: int
    private_bytes: int
    operation_count: int
    """The number of statements once the driver has inlined every function."""
    dependency_depth: int
    """The length of the longest chain of dependent operations in the entry."""
    uniform_bytes: int
    """The size of the largest uniform buffer."""
    coarsening_factor: int
    """One workgroup on the x axis does the work of this many, so fewer need to be launched."""
    can_vectorize: bool
    """The shader is not vectorized, and compiling with `vectorize=True` would try that."""
    overwrites: tuple[tuple[str, int], ...]
    """Write-only buffers, with the number of elements that each workgroup on x always writes."""
    write_only: tuple[str, ...]
    """The buffers that are written and never read."""
    counts_workgroups: bool
    """Each workgroup adds one to the last status word once all of its invocations have finished."""

    @property
    def status_words(self) -> int:
        return 1 + 2 * len(self.traps) + self.counts_workgroups if self.status else 0
