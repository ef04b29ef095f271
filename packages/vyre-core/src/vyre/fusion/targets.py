"""What fusion and scheduling assume of each kind of device. None of it changes a result."""

from typing import NamedTuple


class LoopTarget(NamedTuple):
    workgroup_size: int
    """The invocations that share a row, unless the kernel is specialized."""
    partials_per_block: int
    """The partial results of a reduction that one workgroup combines."""
    max_buffers: int
    max_steps: int
    """The limits of one fused loop."""
    is_simd: bool = False
    """Whether invocations are lanes of a vector, which is fast only on adjacent elements."""
    can_unroll: bool = False
    large_size: int = 1 << 18
    """Below this many elements, an expression has one kernel for all shapes and strides."""


LOOP_TARGETS = {
    "cpu": LoopTarget(32, 1024, max_buffers=24, max_steps=96, is_simd=True),
    "cuda": LoopTarget(256, 256, max_buffers=24, max_steps=96, can_unroll=True),
}
PORTABLE_TARGET = LoopTarget(256, 256, max_buffers=7, max_steps=48)
"""For any other backend. It is within WebGPU's default limits."""
