"""Scratch memory that its users leave zeroed, so that reusing it costs nothing."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from vyre.array.memory import Allocation
from vyre.runtime.device import Device
from vyre.runtime.error_tracker import DeviceErrorTracker


@dataclass(eq=False, slots=True)
class ScratchBlock:
    allocation: Allocation
    is_zero: bool = False
    """Whether it is zero after the commands so far. Its user sets this when it has finished."""
    last_use: float = 0.0


class ScratchPool:
    """Keeps one block for each slot, which all launches on `device` share as they run in order.

    `allocate` takes a size and a name. The caller holds the context's lock.
    """

    def __init__(
        self, device: Device, errors: DeviceErrorTracker, allocate: Callable[[int, str], Allocation]
    ) -> None:
        self.device = device
        self.errors = errors
        self.allocate = allocate
        self._blocks: dict[int, ScratchBlock] = {}

    def acquire_block(self, slot: int, size: int, name: str) -> ScratchBlock:
        """Return the block of `slot`, with at least `size` zero bytes. Errors call it `name`."""
        block = self._blocks.get(slot)
        if (
            block is None
            or block.allocation.size < size
            or self.errors.find_invalid_buffers([block.allocation.buffer.id])
        ):
            block = None
            self._blocks.pop(slot, None)  # so that its memory can be reused
            block = self._blocks[slot] = ScratchBlock(self.allocate(size, name))
        if not block.is_zero:
            self.device.fill_zero(block.allocation.buffer, block.allocation.size)
        block.is_zero = False
        block.last_use = time.monotonic()
        return block

    def release_blocks(self, *, keep_seconds: float = 0.0) -> bool:
        """Drop the blocks that have been unused for `keep_seconds`. Return whether any were."""
        cutoff = time.monotonic() - keep_seconds
        block_count = len(self._blocks)
        self._blocks = {k: block for k, block in self._blocks.items() if block.last_use > cutoff}
        return len(self._blocks) < block_count
