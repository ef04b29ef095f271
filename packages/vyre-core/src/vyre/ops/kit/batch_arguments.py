"""Parse arguments that are each a byte string or a batch, and are processed item by item."""

from typing import Any, NamedTuple

import numpy as np

from vyre.array import DeviceArray
from vyre.ops.kit.arguments import Result
from vyre.ops.kit.concatenation import Items
from vyre.ops.kit.items import normalize_offsets
from vyre.ops.kit.results import parse_items
from vyre.plans import Array
from vyre.ragged import Ragged
from vyre_spec import ArgumentError, LimitError

MAX_BATCH_BYTES = (1 << 32) - (1 << 20)
"""Keeps every byte position, including those in padding, within a u32."""

UncheckedBatch = tuple[Array, Array | None]
"""A plan's view of one argument: its bytes, and its unchecked offsets if it is a batch."""


class BatchArguments(NamedTuple):
    """The bytes and offsets of each argument of a call, and their common `item_count`."""

    arguments: list[tuple[Result, Result | None]]
    item_count: int
    is_batch: bool

    def format_digests(self, digests: Result, size: int) -> bytes | Result:
        """Return `digests` as rows of `size` bytes for a batch, and otherwise as `bytes`.

        A device result stays a device array.
        """
        if self.is_batch:
            return digests.reshape((self.item_count, size))
        return digests if isinstance(digests, DeviceArray) else digests.tobytes()


def parse_batch_arguments(**values: Any) -> BatchArguments:
    """Parse `values`, keyed by parameter name. The batches among them must have equal lengths."""
    arguments = {name: parse_items(name, value) for name, value in values.items()}
    for name, (data, _) in arguments.items():
        if len(data) > MAX_BATCH_BYTES:
            cause = f"{name} has {len(data):,} bytes, which exceeds the limit {MAX_BATCH_BYTES:,}"
            raise LimitError(cause, "split the batch, or process a longer message on the CPU")
    counts = {
        name: len(offsets) - 1 for name, (_, offsets) in arguments.items() if offsets is not None
    }
    if len(set(counts.values())) > 1:
        raise ArgumentError(f"batch lengths differ: {counts}", "pass batches of equal length")
    return BatchArguments(list(arguments.values()), max(counts.values(), default=1), bool(counts))


def rows_to_batch(keys: Any) -> Any:
    """Return a 2-dimensional array `keys` as a batch of its rows, and anything else unchanged.

    This lets the digests that one op returns be the keys of another.
    """
    if not isinstance(keys, np.ndarray | DeviceArray) or keys.ndim != 2:
        return keys
    count, width = keys.shape
    return Ragged(keys, np.arange(count + 1) * (width * keys.dtype.itemsize))


def check_batches(*batches: UncheckedBatch) -> list[Items]:
    """Return the bytes and the checked u32 offsets of each of `batches`."""
    return [(data, normalize_offsets(data, offsets)) for data, offsets in batches]
