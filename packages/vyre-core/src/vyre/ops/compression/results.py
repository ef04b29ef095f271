"""Runs the two decoding passes, verifies checksums, and compacts the output for the caller."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import vyre
from vyre import In, InOut, u32
from vyre.array import DeviceArray
from vyre.ops.compression.errors import build_first_error, convert_error_to_status
from vyre.ops.compression.passes import MAX_OUTPUT_LIMIT, decompress
from vyre.ops.compression.stream import (
    CHECKSUM_RECORD_WORDS,
    INPUT_CHECKSUM,
    OUTPUT_CHECKSUM,
    StreamDecoder,
)
from vyre.ops.decode.malformed import Decoded
from vyre.ops.kit.arguments import Batch, Data, Where, parse_int, to_execution_device, to_scalar
from vyre.ops.kit.mapping import copy_array, mapped
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.results import convert_result_like, parse_items
from vyre.ops.kit.slicing import gather_slices
from vyre.plans import Array, Size, let, plan
from vyre.ragged import Ragged
from vyre_spec import I64, U32


class Decompressor(NamedTuple):
    name: str
    decoder_type: type[StreamDecoder]
    variant: int = 0
    checksum: Callable[..., Any] | None = None
    """A hash op that takes a batch. Only the low 32 bits of its results are compared."""
    has_input_checksums: bool = False


def run_decompressor(
    decompressor: Decompressor,
    argument: Data | Batch,
    max_output: int,
    status: bool,
    backend: Where,
) -> Decoded:
    name, decoder_type, variant, checksum, has_input_checksums = decompressor
    max_output = min(parse_int("max_output", max_output, maximum=1 << 64), MAX_OUTPUT_LIMIT)
    data, batch_offsets = parse_items("data", argument)
    on_host = not any(isinstance(array, DeviceArray) for array in (data, batch_offsets))
    data = to_execution_device(data, backend)
    offsets, lengths, errors, padded_output, output_offsets, checksum_records, record_offsets = (
        decompress(decoder_type, variant, max_output, data, batch_offsets, backend=backend)
    )
    sources = [(OUTPUT_CHECKSUM, padded_output, output_offsets)]
    if has_input_checksums:
        sources.append((INPUT_CHECKSUM, data, offsets))
    for source_kind, source, starts in sources if len(checksum_records) else ():
        assert checksum
        checked_bytes = Ragged(
            *_gather_checked_bytes(
                source_kind, source, starts, checksum_records, record_offsets, backend=backend
            )
        )
        checksums = checksum(checked_bytes, backend=backend)
        errors = _verify_checksums(
            source_kind, checksums, checksum_records, record_offsets, errors, backend=backend
        )
    host_errors = np.asarray(errors)
    if host_errors.any() and not status:
        raise build_first_error(host_errors, name, max_output, is_single=batch_offsets is None)
    out = padded_output
    result_offsets = output_offsets
    if host_errors.any() or (
        len(host_errors) > 1 and np.asarray(lengths).sum() < len(padded_output)
    ):
        out, result_offsets = _compact_output(
            padded_output, output_offsets, lengths, errors, backend=backend
        )
    fetch: Any = np.asarray if on_host else lambda array: array
    result = convert_result_like(
        argument, fetch(out), None if batch_offsets is None else fetch(result_offsets)
    )
    if not status:
        return result
    statuses = fetch(_compute_statuses(errors, backend=backend))
    return result, to_scalar(statuses) if batch_offsets is None else statuses


@plan
def _gather_checked_bytes(
    source_kind: Size, source: Array, starts: Array, checksum_records: Array, record_offsets: Array
) -> tuple[Array, ...]:
    """Return a batch with, for each of `checksum_records`, the bytes of `source` that it covers.

    `starts` has the offset of each stream in `source`, and `record_offsets` delimits each stream's
    records. The item is empty for a record whose kind is not `source_kind`.
    """
    count = let(checksum_records.length // CHECKSUM_RECORD_WORDS)
    source_offsets = mapped(
        _get_record_start, U32, count, given=(checksum_records, record_offsets, starts)
    )
    lengths = mapped(_get_record_length, U32, count, given=(checksum_records, source_kind))
    return gather_slices(source, source_offsets, lengths)


@vyre.function
def _load_record(checksum_records: In[u32], index: u32) -> list[u32]:
    return [
        checksum_records[index * CHECKSUM_RECORD_WORDS + word]
        for word in range(CHECKSUM_RECORD_WORDS)
    ]


@vyre.function
def _get_record_start(
    index: u32, checksum_records: In[u32], record_offsets: In[u32], starts: In[u32]
) -> u32:
    return u32(
        starts[find_segment(index, record_offsets)] + _load_record(checksum_records, index)[1]
    )


@vyre.function
def _get_record_length(index: u32, checksum_records: In[u32], selected_kind: u32) -> u32:
    source_kind, _, length, *_ = _load_record(checksum_records, index)
    return u32(length if source_kind == selected_kind else 0)


@plan
def _verify_checksums(
    source_kind: Size,
    checksums: Array,
    checksum_records: Array,
    record_offsets: Array,
    previous_errors: Array,
) -> Array:
    errors = copy_array(previous_errors)
    _compare_checksums[checksums.length](
        source_kind, checksums, checksum_records, record_offsets, errors
    )
    return errors


@vyre.kernel(bounds="zero")
def _compare_checksums(
    selected_kind: u32,
    checksums: In,
    checksum_records: In[u32],
    record_offsets: In[u32],
    errors: InOut[u32],
) -> None:
    """Set `errors` for each record of `selected_kind` that differs from its entry of `checksums`.

    `checksum_records` holds the records, and `record_offsets` delimits those of each item. A record
    that its decoder never reached has a zero mask, so it always matches.
    """
    index = u32(vyre.invocation_id())
    source_kind, _, _, expected, mask, error = _load_record(checksum_records, index)
    if source_kind == selected_kind and (u32(checksums[index]) & mask) != expected:
        vyre.atomic_max(errors, find_segment(index, record_offsets), error)


@plan
def _compact_output(
    padded_output: Array, output_offsets: Array, measured_lengths: Array, errors: Array
) -> tuple[Array, ...]:
    lengths = mapped(_get_length_if_valid, U32, measured_lengths.length, (measured_lengths, errors))
    return gather_slices(padded_output, output_offsets, lengths)


@vyre.function
def _get_length_if_valid(_: u32, length: u32, error: u32) -> u32:
    return 0 if error else length


@plan
def _compute_statuses(errors: Array) -> Array:
    return mapped(convert_error_to_status, I64, errors.length, (errors,))
