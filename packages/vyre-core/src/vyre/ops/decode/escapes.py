"""The decoder for Python's backslash escapes.

Whether a backslash starts an escape depends on the parity of the backslashes directly before it,
which a scan computes. Each invocation then parses from 16 bytes before its vector, which is longer
than any escape.
"""

from collections.abc import Callable, Sequence

import vyre
from vyre import In, Out, u32
from vyre.ops.decode.escape_parser import encode_utf8, explain_escape_error, parse_escape
from vyre.ops.decode.family import family
from vyre.ops.decode.malformed import Decoded, Decoder, run_decoder
from vyre.ops.kit.arguments import Batch, Data, Result, Where
from vyre.ops.kit.halo import HaloVector, iter_chunks_with_halo
from vyre.ops.kit.items import SUM, get_item_length, normalize_offsets, truncate_if_no_errors
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.scanning import scanned, select_exclusive
from vyre.ops.kit.slicing import gather_slices
from vyre.ops.kit.states import State
from vyre.ops.kit.swar import flag_bytes_in_range, flags_to_bits, funnel_shift_right, low_bit_mask
from vyre.ops.kit.variable_length_transcode import VECTOR_BYTES, transcode_batch
from vyre.plans import Array, empty, plan
from vyre_spec import U32, Monoid

# The parity of a vector's trailing backslashes. A vector of only backslashes leaves it unchanged.
_UNCHANGED = 0
_EVEN = 2
_ODD = 1


@vyre.function
def _select_last_nonzero(left: State, right: State) -> State:
    return (vyre.select(right[0] == _UNCHANGED, left[0], right[0]),)


_LAST_NONZERO = Monoid("latest that is not zero", (U32,), (_UNCHANGED,), _select_last_nonzero)


@family.op(SUM, _LAST_NONZERO)
def unicode_escape(data: Data | Batch, status: bool = False, *, backend: Where = None) -> Decoded:
    r"""Decode Python's backslash escapes in `data` to UTF-8.

    For ASCII input this equals `data.decode("unicode_escape").encode()`. The escapes are
    `\\ \' \" \a \b \f \n \r \t \v`, one to three octal digits, `\xHH`, `\uHHHH`, `\UHHHHHHHH`, and
    a backslash before LF, which removes both. Any other escape keeps its backslash. Unlike in
    Python, non-ASCII bytes are copied unchanged, and two `\u` escapes that form a surrogate pair
    are combined. These errors are reported at the backslash: `\N`, too few digits, a lone
    surrogate, a value above U+10FFFF, and a backslash at the end of the item. With `status`, their
    offsets are returned, not raised.
    """

    def decode(text: Result, batch_offsets: Result | None) -> tuple[Result, ...]:
        out, offsets, errors = _decode_unicode_escapes(text, batch_offsets, backend=backend)
        if status and len(errors):
            out, offsets = _clear_malformed_items(out, offsets, errors, backend=backend)
        return out, offsets, errors

    return run_decoder(
        Decoder("unicode_escape", decode, explain_escape_error), data, status, backend
    )


@plan
def _decode_unicode_escapes(text: Array, batch_offsets: Array | None) -> tuple[Array, ...]:
    offsets = normalize_offsets(text, batch_offsets)
    trailing_parities = empty(U32, text.length.div_ceil(VECTOR_BYTES))
    for chunk, halo in iter_chunks_with_halo(text, offsets):
        vectors = chunk.rescale(1, VECTOR_BYTES)
        _compute_trailing_parities[vectors.count](
            chunk.of(text), halo, vectors.of(trailing_parities)
        )
    (parities,) = scanned(
        _LAST_NONZERO,
        trailing_parities.length,
        (trailing_parities,),
        [U32],
        output_op=select_exclusive,
    )
    result = transcode_batch(_unescape_bytes, 2, text, offsets, (parities,))
    return result.data, result.offsets, truncate_if_no_errors(result.errors, result.has_error)


@plan
def _clear_malformed_items(data: Array, offsets: Array, errors: Array) -> tuple[Array, ...]:
    lengths = mapped(_get_length_if_valid, U32, errors.length, (errors,), (offsets,))
    return gather_slices(data, offsets, lengths)


@vyre.function
def _get_length_if_valid(item: u32, error: u32, offsets: In[u32]) -> u32:
    return 0 if error else get_item_length(item, offsets)


@vyre.function
def _get_backslash_mask(words: Sequence[u32]) -> u32:
    return flags_to_bits([flag_bytes_in_range(word, b"\\") for word in words])


@vyre.kernel(bounds="zero")
def _compute_trailing_parities(text: In, halo: In[u32], parities: Out[u32]) -> None:
    """Write to `parities` the parity of the backslashes that end each vector's predecessor.

    The vectors are those of the chunk `text` with its `halo`. A backslash at the end of an item
    escapes nothing.
    """
    vector = HaloVector(text, halo, u32(vyre.invocation_id()), 4)
    escaping = _get_backslash_mask(vector.load_before(4)) & ~vector.load_start_bits(
        1 - VECTOR_BYTES
    )
    count = vyre.clz(~(escaping << VECTOR_BYTES))
    parities[vector.vector_index] = (
        _UNCHANGED if count == VECTOR_BYTES else _ODD if count % 2 else _EVEN
    )


@vyre.function
def _unescape_bytes(vector: HaloVector, emit: Callable[..., None], parity: u32) -> tuple[u32, u32]:
    """Decode `vector` through `emit`, and return its bytes' output widths and error mask.

    `parity` is that of the run of backslashes before the previous vector. `position` counts from
    the start of the previous vector. Unescaped text is copied four bytes at a time.
    """
    previous_words = vector.load_before(4)
    vector_words = vector.load_words()
    text = vyre.private(u32, 12)
    for k, word in enumerate((*previous_words, *vector_words, *vector.load_after(4))):
        text[k] = word
    backslashes = _get_backslash_mask((*previous_words, *vector_words))
    item_starts = vector.load_start_bits(1 - VECTOR_BYTES), vector.load_start_bits(1 + VECTOR_BYTES)

    def load_word(position: u32) -> u32:
        return funnel_shift_right(text[position // 4], text[position // 4 + 1], position % 4 * 8)

    position = u32(parity == _ODD)
    output_offset = u32(0)
    widths = u32(0)
    error_mask = u32(0)
    for _ in range(2 * VECTOR_BYTES):
        if position < VECTOR_BYTES:
            position = min(position + vyre.ctz(backslashes >> position), VECTOR_BYTES)
        if position >= 2 * VECTOR_BYTES:
            break
        plain_length = min(vyre.ctz(backslashes >> position), 2 * VECTOR_BYTES - position, 4)
        word = load_word(position)
        if plain_length:
            emit(output_offset, word & low_bit_mask(8 * plain_length))
            widths |= (0x55 & low_bit_mask(2 * plain_length)) << (2 * (position - VECTOR_BYTES))
            position += plain_length
            output_offset += plain_length
            continue
        remaining_length = (
            vyre.ctz(funnel_shift_right(item_starts[0], item_starts[1], position)) + 1
        )
        words = [
            load_word(position + k) & low_bit_mask(8 * (max(remaining_length, k) - k))
            for k in (0, 4, 8)
        ]
        is_last_byte = remaining_length == 1 or not vector.is_in_bounds(
            max(position + 1, VECTOR_BYTES) - VECTOR_BYTES
        )
        length, code_point, code_point_count, is_valid = parse_escape(words, is_last_byte)
        output, count = encode_utf8(code_point)
        error_mask |= u32(not is_valid) << (position - VECTOR_BYTES)
        # A width has two bits, so the escape's second byte accounts for output bytes 2 and 3.
        for half in (0, 1):
            half_length = min(max(count * code_point_count, 2 * half) - 2 * half, 2)
            if half_length and position + half - VECTOR_BYTES < VECTOR_BYTES:
                emit(output_offset, (output >> (16 * half)) & 0xFFFF)
                widths |= half_length << (2 * (position + half - VECTOR_BYTES))
                output_offset += half_length
        position += length
    return widths, error_mask
