"""UTF-8 validation. A *block* is 32 bytes as bit planes, so one operation tests 32 bytes."""

from collections.abc import Sequence

import vyre
from vyre import In, InOut, u32
from vyre.ops.decode.family import family
from vyre.ops.kit.arguments import Batch, Data, Result, Where, to_python_scalar
from vyre.ops.kit.halo import HaloVector, iter_chunks_with_halo
from vyre.ops.kit.items import normalize_offsets, report_errors
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.results import parse_items
from vyre.ops.kit.swar import LANE_HIGH_BITS, funnel_shift_right, reduce_or, transpose_bit_planes
from vyre.plans import Array, plan, zeros
from vyre_spec import BOOL, U32

_WORDS_PER_INVOCATION = 16


@family.op()
def utf8_validate(data: Data | Batch, *, backend: Where = None) -> bool | Result:
    """Return whether `data` is valid UTF-8, as `bytes.decode` defines it.

    That excludes overlong forms, surrogates and values above U+10FFFF. The result is a bool, which
    for a device array stays on the device. A batch gives an array of bools.
    """
    text, batch_offsets = parse_items("data", data)
    is_valid = _validate_utf8(text, batch_offsets, backend=backend)
    return to_python_scalar(is_valid) if batch_offsets is None else is_valid


@plan
def _validate_utf8(text: Array, batch_offsets: Array | None) -> Array:
    offsets = normalize_offsets(text, batch_offsets)
    errors = zeros(U32, offsets.length - 1)
    for chunk, halo in iter_chunks_with_halo(text, offsets):
        launch = _find_invalid_bytes[chunk.count.div_ceil(4 * _WORDS_PER_INVOCATION)]
        launch(chunk.of(text), halo, offsets, errors, chunk.start)
    return mapped(lambda _, error: error == 0, BOOL, errors.length, (errors,))


@vyre.kernel(bounds="zero")
def _find_invalid_bytes(
    text: In, halo: In[u32], offsets: In[u32], errors: InOut[u32], chunk_start: u32
) -> None:
    """Record in `errors` each item of `text` that has invalid UTF-8.

    `text` is the chunk at `chunk_start`, with its `halo`, and `offsets` delimits the items. An
    error is attributed to a non-ASCII byte of its own item, so all-ASCII vectors return early.
    """
    vector = HaloVector(text, halo, u32(vyre.invocation_id()), _WORDS_PER_INVOCATION)
    vector_words = vector.load_words()
    zero_words = [u32(0) for _ in range(7)]
    if (reduce_or(vector_words) & LANE_HIGH_BITS) == 0:
        return
    words = (*zero_words, *vector.load_before(1), *vector_words, *vector.load_after(1), *zero_words)
    blocks = [transpose_bit_planes(words[k : k + 8]) for k in range(0, len(words), 8)]
    incomplete = _find_incomplete_sequences(
        blocks, [vector.load_start_bits(32 * k - 32) for k in range(len(blocks))]
    )
    error_masks = [
        x | _find_out_of_range_sequences(blocks[k + 1], blocks[k + 2])
        for k, x in enumerate(incomplete)
    ]
    if reduce_or(error_masks):
        for k, error_mask in enumerate(error_masks):
            report_errors(
                errors,
                offsets,
                chunk_start + vector.vector_index * (4 * _WORDS_PER_INVOCATION) + 32 * k,
                error_mask,
            )


@vyre.function
def _find_lead_bytes(planes: Sequence[u32], min_length: int) -> u32:
    """Return a mask of the lead bytes in `planes` of sequences of at least `min_length` bytes."""
    return (
        planes[7]
        if min_length == 1
        else _find_lead_bytes(planes, min_length - 1) & planes[8 - min_length]
    )


@vyre.function
def _find_incomplete_sequences(
    blocks: Sequence[Sequence[u32]], item_starts: Sequence[u32]
) -> list[u32]:
    """Return an error mask for each of `blocks` except the first and the last.

    It marks bytes that lack a required continuation byte, and unexpected continuation bytes.
    `item_starts` has, for each block, a mask of the bytes that start an item.
    """
    continuation_masks = [planes[7] & ~planes[6] for planes in blocks]
    in_item_continuations = [
        continuation_mask & ~start_mask
        for continuation_mask, start_mask in zip(continuation_masks, item_starts, strict=True)
    ]

    def advance_masks(masks: Sequence[u32]) -> list[u32]:
        previous_masks = (u32(0), *masks)
        return [
            funnel_shift_right(previous_masks[k], masks[k], 31) & in_item_continuations[k]
            for k in range(len(masks))
        ]

    # Bytes that expect three more continuation bytes; then also two; then also one.
    expects_next = [_find_lead_bytes(planes, 4) for planes in blocks]
    for length in (3, 2):
        expects_next = [
            _find_lead_bytes(b, length) | x
            for b, x in zip(blocks, advance_masks(expects_next), strict=True)
        ]
    expected = advance_masks(expects_next)
    return [
        (
            expects_next[k]
            & ~funnel_shift_right(in_item_continuations[k], in_item_continuations[k + 1], 1)
        )
        | (continuation_masks[k] & ~expected[k])
        for k in range(1, len(blocks) - 1)
    ]


@vyre.function
def _find_out_of_range_sequences(planes: Sequence[u32], next_block: Sequence[u32]) -> u32:
    """Return a mask of the lead bytes in `planes` that start a disallowed code point.

    The lead byte and two bits of the following byte, which may be in `next_block`, are enough to
    decide that.
    """
    second_5, second_4 = [funnel_shift_right(planes[k], next_block[k], 1) for k in (5, 4)]
    c0_or_c1 = _find_lead_bytes(planes, 2) & ~reduce_or(planes[1:6])
    overlong = _find_lead_bytes(planes, 3) & ~reduce_or(planes[:5]) & ~second_5  # E0 80 to E0 9F
    surrogate = (  # ED A0 and above
        _find_lead_bytes(planes, 3)
        & ~planes[4]
        & planes[3]
        & planes[2]
        & ~planes[1]
        & planes[0]
        & second_5
    )
    low_bits = planes[1] | planes[0] | second_5 | second_4
    # A four-byte sequence must be in Unicode planes 1 to 16.
    invalid_plane = _find_lead_bytes(planes, 4) & (planes[3] | ~(planes[2] ^ low_bits))
    return c0_or_c1 | overlong | surrogate | invalid_plane
