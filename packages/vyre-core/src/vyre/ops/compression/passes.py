"""Runs a decoder over a batch: one invocation per item, in as many dispatches as needed.

Items are processed in groups whose input and output fit in one binding, so that literals and
matches are copied by the same code. Each item's output starts at a multiple of 16 bytes, so no two
items share a word.
"""

from typing import NamedTuple

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.compression.kernels import advance_decoders, collect_results, initialize_decoders
from vyre.ops.compression.state import count_state_rows
from vyre.ops.compression.stream import CHECKSUM_RECORD_WORDS, StreamDecoder
from vyre.ops.kit.items import lengths_to_offsets, normalize_offsets
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.offsets import binary_search_last
from vyre.ops.kit.word_access import load_words, store_words
from vyre.plans import Array, Size, empty, let, pieces, plan, read, repeat, until, when, zeros
from vyre_spec import BYTES, U32, VEC4U32
from vyre_spec.limits import U32_MAX
from vyre_spec.plans import BindingLimit

MAX_OUTPUT_LIMIT = 1 << 31

_VECTOR_BYTES = 16
_MAX_GROUP_ITEMS = 1 << 16
_MAX_DISPATCHES_PER_SYNC = 16
"""The maximum number of dispatches between two synchronizations with the host."""


class _Batch(NamedTuple):
    data: Array
    offsets: Array
    lengths: Array
    record_counts: Array
    errors: Array


class _Layout(NamedTuple):
    """The buffers that the writing pass fills, and each item's offset in them."""

    padded_output: Array
    output_offsets: Array
    checksum_records: Array
    record_offsets: Array


@plan
def decompress(
    decoder_type: type[StreamDecoder],
    variant: Size,
    max_output: Size,
    data: Array,
    batch_offsets: Array | None,
) -> tuple[Array, ...]:
    """Decode `data` with `decoder_type`, in a measuring pass and a writing pass.

    `batch_offsets` delimits the items, or is None for one item. `variant` selects the decoder's
    format, and `max_output` limits each item's output. Return the input offsets, the output
    lengths, the errors, and then the fields of a `_Layout`.
    """
    offsets = normalize_offsets(data, batch_offsets)
    item_count = let(offsets.length - 1)
    batch = _Batch(data, offsets, *(zeros(U32, item_count) for _ in range(3)))
    zero_offsets = zeros(U32, item_count + 1)
    layout = _Layout(empty(BYTES, 0), zero_offsets, empty(U32, 0), zero_offsets)
    _run_pass(decoder_type, batch, layout, variant, max_output, is_writing=0)

    output_offsets = lengths_to_offsets(
        mapped(_get_padded_length, U32, item_count, (batch.lengths,), (item_count,))
    )
    record_offsets = lengths_to_offsets(batch.record_counts)
    checksum_records = zeros(U32, read(record_offsets, item_count) * CHECKSUM_RECORD_WORDS)
    layout = _Layout(
        empty(BYTES, read(output_offsets, item_count)),
        output_offsets,
        checksum_records,
        record_offsets,
    )
    _run_pass(decoder_type, batch, layout, variant, max_output, is_writing=1)
    return offsets, batch.lengths, batch.errors, *layout


@vyre.function
def _get_padded_length(item: u32, length: u32, item_count: u32) -> u32:
    return (
        length if item + 1 == item_count else (length + _VECTOR_BYTES - 1) & ~u32(_VECTOR_BYTES - 1)
    )


def _run_pass(
    decoder_type: type[StreamDecoder],
    batch: _Batch,
    layout: _Layout,
    *options: Size,
    is_writing: int,
) -> None:
    item_count = batch.lengths.length
    row_count = count_state_rows(decoder_type)
    max_items = let(
        (BindingLimit() // (4 * max(decoder_type.TABLE_WORDS, 4 * row_count))).min(_MAX_GROUP_ITEMS)
    )
    max_bytes = let(BindingLimit().min(MAX_OUTPUT_LIMIT) - 4 * _VECTOR_BYTES)
    group = zeros(U32, 6)
    for _ in when(item_count):
        for _ in repeat(item_count):
            _select_next_group[1](batch.offsets, layout.output_offsets, group, max_items, max_bytes)
            first_item, group_size = (read(group, k) for k in (0, 1))
            input_vector, input_vector_count = (read(group, k) for k in (2, 3))
            output_vector, output_vector_count = (read(group, k) for k in (4, 5))
            work = empty(U32, (input_vector_count + output_vector_count) * (_VECTOR_BYTES // 4))
            for window in pieces(batch.data.length, [batch.data], at_least_one=True):
                _copy_input_to_work[input_vector_count](
                    window.of(batch.data), window.start, input_vector, work
                )
            states = zeros(VEC4U32, group_size * row_count)
            tables = empty(U32, group_size * decoder_type.TABLE_WORDS)
            buffer_layout = (
                input_vector * _VECTOR_BYTES,
                input_vector_count * _VECTOR_BYTES,
                decoder_type.TABLE_WORDS,
            )
            layout_offsets = layout.output_offsets, layout.record_offsets
            item_arrays = batch.offsets, batch.lengths, batch.errors, *layout_offsets
            initialize_decoders[group_size](
                *item_arrays, states, first_item, group_size, *buffer_layout, *options, is_writing
            )
            for sync_index in repeat(U32_MAX):
                last_active = zeros(U32, 1)
                dispatch_count = let((sync_index + 1).min(_MAX_DISPATCHES_PER_SYNC))
                for dispatch_index in repeat(dispatch_count):
                    advance_decoders[group_size](
                        decoder_type,
                        work,
                        tables,
                        layout.checksum_records,
                        states,
                        last_active,
                        dispatch_index,
                        group_size,
                    )
                until(dispatch_count - read(last_active))
            collect_results[group_size](
                states, batch.lengths, batch.record_counts, batch.errors, first_item, group_size
            )
            for window in pieces(layout.padded_output.length, [layout.padded_output]):
                _copy_work_to_output[output_vector_count](
                    work,
                    input_vector_count,
                    output_vector,
                    window.of(layout.padded_output),
                    window.start,
                )
            until(first_item + group_size + 1 - item_count)


@vyre.kernel(workgroup_size=1, bounds="zero")
def _select_next_group(
    offsets: In[u32], output_offsets: In[u32], group: InOut[u32], max_items: u32, max_bytes: u32
) -> None:
    """Replace `group` with the next group: up to `max_items` items of `max_bytes` in total.

    `offsets` and `output_offsets` delimit the items' input and output. A group is its first item
    and item count, then the first 16-byte vector and the vector count of its input, and the same
    two for its output.
    """
    first_item = group[0] + group[1]

    def fits_in_binding(item_count: u32) -> bool:
        input_bytes, output_bytes = [
            array[first_item + item_count] - array[first_item]
            for array in (offsets, output_offsets)
        ]
        return bool(input_bytes <= max_bytes and output_bytes <= max_bytes - input_bytes)

    item_count = max(
        binary_search_last(min(len(offsets) - first_item, max_items + 1), fits_in_binding), 1
    )
    input_vector = offsets[first_item] // _VECTOR_BYTES
    output_vector = output_offsets[first_item] // _VECTOR_BYTES
    # The bit reader loads slightly past the end of the input, so no output may be stored there.
    input_vector_count = offsets[first_item + item_count] // _VECTOR_BYTES + 2 - input_vector
    output_vector_count = (
        output_offsets[first_item + item_count] // _VECTOR_BYTES
        + u32(output_offsets[first_item + item_count] % _VECTOR_BYTES != 0)
        - output_vector
    )
    input_range = input_vector, input_vector_count
    output_range = output_vector, output_vector_count
    for k, word in enumerate((first_item, item_count, *input_range, *output_range)):
        group[k] = word


@vyre.kernel(bounds="zero")
def _copy_input_to_work(window: In, window_start: u32, input_vector: u32, work: Out[u32]) -> None:
    vector_index = u32(vyre.invocation_id())
    # A later window overwrites the vectors that lie past this one.
    if input_vector + vector_index >= window_start // _VECTOR_BYTES:
        vyre.store_run(
            work,
            vector_index,
            load_words(window, input_vector + vector_index - window_start // _VECTOR_BYTES, 4),
        )


@vyre.kernel(bounds="zero")
def _copy_work_to_output(
    work: In[u32], input_vector_count: u32, output_vector: u32, window: Out, window_start: u32
) -> None:
    vector_index = u32(vyre.invocation_id())
    store_words(
        window,
        output_vector + vector_index - window_start // _VECTOR_BYTES,
        vyre.load_run(work, input_vector_count + vector_index, 4),
    )
