"""A text of any length, which the engine reads one chunk at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import vyre
from vyre import In, InOut, u32
from vyre.api import get_binding_limit, to_device
from vyre.array import DeviceArray
from vyre.ops.kit.arguments import Result, Where, to_execution_device
from vyre.ops.kit.offsets import check_offsets
from vyre.ops.kit.results import parse_items
from vyre.plans import Array, Size, plan, zeros
from vyre.runtime.backend import find_context
from vyre_spec import U32

NO_WORDS = np.zeros(0, np.uint32)
ALIGNMENT = 256
"""The alignment of the offsets from which a device array can be sliced."""
CHUNK_ALIGNMENT = 1 << 15
"""Every chunk size is a multiple of this, and therefore of every segment size."""

_MAX_CHUNK_SIZE = 1 << 29
_MIN_SEGMENT_SIZE = 1024
_MAX_PREFERRED_SEGMENT_SIZE = 4096
_TARGET_SEGMENT_COUNT = 1 << 18


@dataclass(frozen=True)
class Text:
    """The input of a search: one string or a batch, on the host, on the device or in a file."""

    length: int
    read: Callable[[int, int], Result]
    """`read(start, stop)` returns a range of bytes. `start` is a multiple of `ALIGNMENT`."""
    offsets: Result | None = None
    """The validated u32 offsets of the items of a batch, or None for one string."""
    backend: Where = None
    device: str | None = None
    """The device of the text, on which results stay, or None for the host."""
    max_chunk_size: int = _MAX_CHUNK_SIZE
    lazy_clamp: Callable[[int], int] | None = None
    """`clamp_offset` for a text that is generated as it is read. `length` is then an estimate."""

    def clamp_offset(self, offset: int) -> int:
        """Return `offset`, or the length of the text if that is smaller."""
        return self.lazy_clamp(offset) if self.lazy_clamp else min(offset, self.length)

    def ends_at(self, offset: int) -> bool:
        """Return whether the text has no byte at `offset`."""
        return self.clamp_offset(offset + 1) <= offset

    def get_chunk_size(self, width: int = 2) -> int:
        """Return a chunk size at which `width` bytes per text byte fit in a binding, padded."""
        max_size = min(
            get_binding_limit(self.backend, self.device) // width - CHUNK_ALIGNMENT,
            self.max_chunk_size,
        )
        unit_count = max(math.ceil(self.length / CHUNK_ALIGNMENT), 1)
        chunk_count = math.ceil(unit_count / max(max_size // CHUNK_ALIGNMENT, 1))
        return math.ceil(unit_count / chunk_count) * CHUNK_ALIGNMENT

    def iter_chunks(self, width: int = 2) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each chunk. An empty text has one chunk.

        A chunk fits in a binding at `width` bytes per text byte.
        """
        chunk_size = self.get_chunk_size(width)
        start = 0
        while start == 0 or not self.ends_at(start):
            yield start, self.clamp_offset(start + chunk_size)
            start += chunk_size

    def load_range(self, start: int, stop: int) -> Result:
        return to_execution_device(self.read(start, self.clamp_offset(stop)), self.backend)

    def mark_item_starts(self, start: int, data: Result) -> Result:
        """Return a bitmap of the bytes that begin an item in `data`, the chunk at `start`."""
        if self.offsets is None:
            return NO_WORDS
        offsets = self.offsets
        if isinstance(data, DeviceArray):
            offsets = to_device(offsets, device=data.device)
        return _build_item_bitmap(offsets, start, len(data), backend=self.backend)

    def get_segment_size(
        self, length: int, reachable_state_count: int = 0, min_size: int = _MIN_SEGMENT_SIZE
    ) -> int:
        """Return the segment size, a power of two, for a chunk of `length` bytes.

        Long segments spend less time on entry states, and short ones give a GPU more parallelism.
        `min_size` is the smallest preferred size. `reachable_state_count` candidates per segment
        must fit in one binding.
        """
        preferred_size = min(
            max(length // _TARGET_SEGMENT_COUNT, min_size), _MAX_PREFERRED_SEGMENT_SIZE
        )
        required_size = (
            8 * reachable_state_count * length // get_binding_limit(self.backend, self.device) + 1
        )
        return min(1 << (max(preferred_size, required_size) - 1).bit_length(), CHUNK_ALIGNMENT)

    def transfer_result(self, result: Result) -> Result:
        """Return `result` on `device` if there is one, and otherwise on the host."""
        return to_device(result, device=self.device) if self.device else np.asarray(result)

    def concatenate_results(self, parts: Iterable[Result]) -> Result:
        """Concatenate `parts`, the results of the chunks, where `transfer_result` puts them."""
        return concatenate_arrays(list(map(self.transfer_result, parts)))


def parse_text(argument: Any, backend: Where, name: str = "data") -> Text:
    """Return the `Text` of the op `argument` called `name`, which is one string or a batch."""
    data, offsets = parse_items(name, argument)
    context = find_context([data, offsets])
    if offsets is not None:
        offsets = _validate_offsets(offsets, len(data), backend=backend)
    if context:
        device = context.device.name
        return Text(len(data), to_device(data, device=device).slice_rows, offsets, backend, device)
    return Text(len(data), lambda start, stop: data[start:stop], offsets, backend)


def concatenate_arrays(parts: Sequence[Any]) -> Result:
    first = parts[0]
    if len(parts) == 1:
        return first  # type: ignore[no-any-return]
    return first.context.concatenate(parts) if isinstance(first, DeviceArray) else np.concat(parts)


@plan
def _validate_offsets(offsets: Array, total_length: Size) -> Array:
    return check_offsets(offsets, total_length)


@plan
def _build_item_bitmap(offsets: Array, start: Size, byte_count: Size) -> Array:
    bits = zeros(U32, byte_count.div_ceil(32))
    _set_item_bits[offsets.length](offsets, bits, start)
    return bits


@vyre.kernel(bounds="zero")
def _set_item_bits(offsets: In[u32], bits: InOut[u32], start: u32) -> None:
    offset = offsets[u32(vyre.invocation_id())]
    if offset >= start:
        vyre.atomic_or(bits, (offset - start) // 32, u32(1) << (offset % 32))
