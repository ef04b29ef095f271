"""Hashes whose blocks must be absorbed sequentially, with one invocation per message.

Short messages finish in one dispatch. Long messages are queued, so that they run in parallel with
each other and delay no short message. Their states are saved between dispatches.
"""

from collections.abc import Sequence

import vyre
from vyre import Const, In, InOut, Out, u32
from vyre.ops.hash.blocks import (
    MAX_BLOCKS_PER_DISPATCH,
    Hash,
    absorb_blocks,
    count_blocks,
    store_result,
)
from vyre.ops.kit.mapping import Operands
from vyre.ops.kit.messages import Message, is_in_window, load_item_range
from vyre.plans import Array, Size, empty, let, pieces, read, repeat, when, zeros
from vyre_spec import U32

_WINDOW_ALIGNMENT = 1 << 17
"""More bytes than an invocation reads per dispatch, so its reads span at most two windows."""


def hash_serially(
    algorithm: Hash,
    data: Array,
    offset_chunks: Sequence[Array],
    count: Size,
    out: Array,
    parameters: Operands,
) -> None:
    """Write the hashes of `count` items of `data` to `out`, one invocation per item.

    `algorithm` is the hash, with its run-time `parameters`. `offset_chunks` holds the chunk of the
    offsets that has those items, and the next chunk.
    """
    bytes_per_dispatch = MAX_BLOCKS_PER_DISPATCH * algorithm.block_size
    max_queued = let((data.length // (bytes_per_dispatch - algorithm.min_padding + 1)).min(count))
    # If no message can be long, `summary` is empty and reading it needs no synchronization.
    queue = empty(U32, max_queued * 2)
    summary = zeros(U32, max_queued.min(1) * 2)
    for _ in when(max_queued):
        _enqueue_long_messages[count](
            *offset_chunks, queue, summary, algorithm.block_size, algorithm.min_padding
        )
    queue_length = read(summary, 0)
    max_block_count = read(summary, 1)
    states = empty(algorithm.word_type, queue_length * algorithm.state_words)
    for window in pieces(data.length, [data], multiple=_WINDOW_ALIGNMENT, at_least_one=True):
        arrays = window.of(data), window.next.of(data), *offset_chunks, queue, states, out
        _absorb_messages[count](algorithm, *arrays, parameters, window.start, 0)
        max_dispatches = window.count // bytes_per_dispatch + 2
        for _ in repeat(max_block_count.div_ceil(MAX_BLOCKS_PER_DISPATCH).min(max_dispatches)):
            _absorb_messages[queue_length](algorithm, *arrays, parameters, window.start, 1)


@vyre.kernel(bounds="zero")
def _enqueue_long_messages(
    offsets: In[u32],
    next_offsets: In[u32],
    queue: Out[u32],
    summary: InOut[u32],
    block_size: u32,
    min_padding: u32,
) -> None:
    """Append `(item, absorbed block count)` to `queue` for each item too long for a dispatch.

    `offsets` and `next_offsets` delimit the items, which are padded by at least `min_padding` bytes
    to blocks of `block_size`. `summary` receives the length of the queue and the largest block
    count.
    """
    item = u32(vyre.invocation_id())
    block_count = count_blocks(
        load_item_range(offsets, next_offsets, item)[1], block_size, min_padding
    )
    if block_count > MAX_BLOCKS_PER_DISPATCH:
        vyre.store_run(queue, vyre.atomic_add(summary, 0, 1), (item, u32(0)))
        vyre.atomic_max(summary, 1, block_count)


@vyre.kernel(bounds="zero")
def _absorb_messages(
    algorithm: Const[Hash],
    window: In,
    next_window: In,
    offsets: In[u32],
    next_offsets: In[u32],
    queue: InOut[u32],
    states: InOut,
    out: Out,
    parameters: tuple[In, ...],
    window_start: u32,
    from_queue: u32,
) -> None:
    thread_index = u32(vyre.invocation_id())
    item = thread_index
    absorbed_count = u32(0)
    state_offset = thread_index * algorithm.state_words
    if from_queue:
        item = queue[2 * thread_index]
        absorbed_count = queue[2 * thread_index + 1]
    start, length = load_item_range(offsets, next_offsets, item)
    remaining_count = (
        count_blocks(length, algorithm.block_size, algorithm.min_padding) - absorbed_count
    )
    is_selected = remaining_count > 0 if from_queue else remaining_count <= MAX_BLOCKS_PER_DISPATCH
    # `finalize` may read the previous block.
    first_position = start + (max(absorbed_count, 1) - 1) * algorithm.block_size
    if not (is_selected & is_in_window(window, next_window, window_start, first_position)):
        return

    state = algorithm.initialize_state(parameters)
    if absorbed_count:
        state = tuple([states[state_offset + k] for k in range(algorithm.state_words)])
    message = Message(window, next_window, start - window_start, length)
    block_count = min(remaining_count, MAX_BLOCKS_PER_DISPATCH)
    state, last_block = absorb_blocks(
        algorithm, state, message, absorbed_count, block_count, parameters
    )
    if from_queue:
        queue[2 * thread_index + 1] = absorbed_count + block_count
    if block_count == remaining_count:
        store_result(
            algorithm, out, item, algorithm.finalize(state, last_block, message, parameters)
        )
    else:
        for k, word in enumerate(state):
            states[state_offset + k] = word
