"""The kernels that initialize decoders, advance them and collect their results."""

import vyre
from vyre import In, InOut, Out, u32, vec4u32
from vyre.ops.compression.errors import MAX_ITEM_BYTES, TRUNCATED, pack_error
from vyre.ops.compression.state import load_decoder, store_decoder
from vyre.ops.compression.stream import BODY, DONE, StreamDecoder
from vyre.ops.kit.items import get_item_length

_WORKGROUP_SIZE = 16
_STEPS_PER_ROUND = 512
"""The steps between two header reads. An invocation whose block has ended idles for the rest."""
_STEPS_PER_PREFETCH = 8
_MAX_LOOP_ITERATIONS = 60_000
"""The limit per dispatch, to stay below Mesa's loop cap and GPU watchdog timeouts."""
_ITEM_TOO_LONG = f"the item at this index exceeds {MAX_ITEM_BYTES:,} bytes, and cannot be split"


@vyre.kernel(bounds="zero")
def initialize_decoders(
    offsets: In[u32],
    lengths: In[u32],
    errors: In[u32],
    output_offsets: In[u32],
    record_offsets: In[u32],
    states: Out[vec4u32],
    first_item: u32,
    item_count: u32,
    input_base: u32,
    output_start: u32,
    table_words: u32,
    variant: u32,
    max_output: u32,
    is_writing: u32,
) -> None:
    """Store in `states` the initial state of `item_count` decoders, for items from `first_item`.

    The work buffer holds the input from byte `input_base` on, and the first item's output at
    `output_start`. `offsets`, `output_offsets` and `record_offsets` locate each item's input,
    output and checksum records. Its output is limited to its entry of `lengths` if `is_writing`,
    and otherwise to `max_output`. An item with an entry in `errors` is skipped. Each decoder has
    `table_words` words of tables, and `variant` selects its container format.
    """
    slot = u32(vyre.invocation_id())
    item = first_item + slot
    if get_item_length(item, offsets) > MAX_ITEM_BYTES:
        vyre.trap(_ITEM_TOO_LONG, item)
    decoder = StreamDecoder(None, offsets[item] - input_base, 8 * get_item_length(item, offsets))
    decoder.table_offset = slot * table_words
    decoder.record_index = record_offsets[item]
    decoder.variant = variant
    decoder.max_output = max_output
    decoder.is_writing = is_writing
    decoder.output_start = decoder.output_position = decoder.history_start = (
        output_start + output_offsets[item] - output_offsets[first_item]
    )
    decoder.output_limit = decoder.output_start + (lengths[item] if is_writing else max_output)
    if errors[item] or get_item_length(item, offsets) > MAX_ITEM_BYTES:
        decoder.phase = DONE
    store_decoder(decoder, states, item_count)


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def advance_decoders(
    decoder_type: type,
    work: InOut[u32],
    tables: InOut[u32],
    checksum_records: Out[u32],
    states: InOut[vec4u32],
    last_active: InOut[u32],
    dispatch_index: u32,
    item_count: u32,
) -> None:
    """Run the `item_count` decoders in `states` for a bounded number of loop iterations.

    Each is a `decoder_type` with the arrays `work`, `tables` and `checksum_records`. If any is
    unfinished, set `last_active` to `dispatch_index + 1`. Headers are read outside the loop of
    steps, so that invocations read them together instead of diverging.
    """
    decoder = load_decoder(
        decoder_type,
        states,
        item_count,
        work=work,
        tables=tables,
        checksum_records=checksum_records,
    )
    iterations_per_round = (
        decoder.MAX_HEADER_ITERATIONS + _STEPS_PER_ROUND * (1 + decoder.MAX_STEP_ITERATIONS) + 2
    )
    for _ in range(_MAX_LOOP_ITERATIONS // iterations_per_round):
        if not decoder.is_running():
            break
        decoder.read_header()
        decoder.require_in_bounds()
        codes = decoder.load_codes()
        for step in range(_STEPS_PER_ROUND):
            if (decoder.error_code != 0) | ((decoder.phase < BODY) & (decoder.pending_bytes == 0)):
                break
            if step % _STEPS_PER_PREFETCH == 0:
                decoder.prefetch_input()
            decoder.decode_step(codes)
    if decoder.is_running():
        vyre.atomic_max(last_active, 0, dispatch_index + 1)
    store_decoder(decoder, states, item_count)


@vyre.kernel(bounds="zero")
def collect_results(
    states: In[vec4u32],
    lengths: Out[u32],
    record_counts: Out[u32],
    errors: Out[u32],
    first_item: u32,
    item_count: u32,
) -> None:
    decoder = load_decoder(StreamDecoder, states, item_count, work=None)
    item = first_item + u32(vyre.invocation_id())
    if decoder.error_code:
        lengths[item] = 0
        is_truncated = (decoder.error_position > decoder.input_bits) | (
            decoder.error_code == TRUNCATED
        )
        offset, error_code = (
            (decoder.input_bits, TRUNCATED)
            if is_truncated
            else (decoder.error_position, decoder.error_code)
        )
        errors[item] = pack_error(offset // 8, error_code)
    elif not decoder.is_writing:
        lengths[item] = decoder.output_position - decoder.output_start
        record_counts[item] = decoder.record_index
