"""Runs a decoder, and reports malformed items as a `MalformedError` or as status values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import i64, u32
from vyre.array import DeviceArray
from vyre.ops.kit.arguments import Batch, Data, Result, Scalar, Where, to_scalar
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.results import Bytes, convert_result_like, parse_items
from vyre.plans import Array, Size, plan
from vyre_spec import I64, VyreError

type Decoded = Bytes | tuple[Bytes, Result | Scalar]

_MAX_EXCERPT_BYTES = 12


class MalformedError(VyreError):
    """The item at index `item` (0 without a batch) cannot be decoded at byte `offset`."""

    def __init__(self, cause: str, fix: str, item: int, offset: int) -> None:
        super().__init__(cause, fix)
        self.args = (cause, fix, item, offset)
        self.item = item
        self.offset = offset


class Decoder(NamedTuple):
    name: str
    decode: Callable[[Result, Result | None], tuple[Result, ...]]
    """Maps data and offsets to decoded data, offsets and errors. The errors array may be empty."""
    explain_error: Callable[[bytes], tuple[str, str]] | None = None
    """Returns the cause and the fix, given an item's bytes from the error offset on."""


def run_decoder(decoder: Decoder, argument: Data | Batch, status: bool, backend: Where) -> Decoded:
    text, batch_offsets = parse_items("data", argument)
    data, offsets, errors = decoder.decode(text, batch_offsets)
    if status:
        statuses = _compute_statuses(errors, len(offsets) - 1, backend=backend)
        result = convert_result_like(argument, data, offsets)
        return result, to_scalar(statuses) if batch_offsets is None else statuses
    if len(errors):
        raise _build_error(decoder, text, batch_offsets, np.asarray(errors))
    return convert_result_like(argument, data, offsets)


@plan
def _compute_statuses(errors: Array, item_count: Size) -> Array:
    return mapped(_convert_error_to_status, I64, item_count, (errors,))


@vyre.function
def _convert_error_to_status(_: u32, error: u32) -> i64:
    return i64(~error) if error else i64(-1)


def _build_error(
    decoder: Decoder, text: Result, batch_offsets: Result | None, errors: NDArray[Any]
) -> MalformedError:
    assert decoder.explain_error
    item = int(np.argmax(errors != 0))
    offset = int(~errors[item])
    start, stop = (
        (0, len(text))
        if batch_offsets is None
        else map(int, np.asarray(batch_offsets)[item : item + 2])
    )
    cause, fix = decoder.explain_error(_read_excerpt(text, start + offset, stop))
    subject = "data" if batch_offsets is None else f"item {item} of data"
    return MalformedError(
        f"{subject} is not valid {decoder.name}: at offset {offset}, {cause}", fix, item, offset
    )


def _read_excerpt(text: Result, start: int, stop: int) -> bytes:
    """Return the first bytes of `text[start:stop]`. A device array is read from a word boundary."""
    aligned_start = start - start % 4
    stop = min(stop, start + _MAX_EXCERPT_BYTES)
    excerpt = (
        text.slice_rows(aligned_start, stop).numpy()
        if isinstance(text, DeviceArray)
        else text[aligned_start:stop]
    )
    return excerpt.tobytes()[start - aligned_start :]
