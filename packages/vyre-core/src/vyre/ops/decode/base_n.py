"""Decoders for base64, base32 and hex. A valid item is symbols, then exactly their padding."""

from collections.abc import Callable
from functools import partial

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.decode.family import family
from vyre.ops.decode.malformed import Decoded, Decoder, run_decoder
from vyre.ops.kit.arguments import Batch, Data, Result, Where
from vyre.ops.kit.base_n_codec import (
    BASE32,
    BASE64,
    BASE64URL,
    HEX,
    PAD,
    BaseNCodec,
    decode_symbols,
)
from vyre.ops.kit.halo import HaloVector
from vyre.ops.kit.items import (
    SUM,
    get_item_length,
    lengths_to_offsets,
    normalize_offsets,
    offsets_to_lengths,
    read_total_and_error_flag,
    truncate_if_no_errors,
)
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.slicing import copy_slices
from vyre.ops.kit.swar import flag_bytes_in_range
from vyre.ops.kit.variable_length_transcode import (
    compact_bytes,
    map_errors_to_input,
    transcode_batch,
)
from vyre.plans import Array, Size, empty, pieces, plan, shorten, zeros
from vyre_spec import U32

_MAX_PADDING = 6


@family.op(SUM)
def base64(data: Data | Batch, status: bool = False, *, backend: Where = None) -> Decoded:
    """Decode `data` from base64 with `+` and `/`. CR and LF are the only whitespace it skips.

    They may be anywhere. The last group must be padded with `=` to four symbols, and nothing may
    follow it. Its unused bits may have any value, as in Python. With `status`, error offsets are
    returned, not raised. Here and in the other bases, the error offset is that of the first byte
    that no valid input could have there, or the item's length if it is truncated.
    """
    return _run_base_n_decoder(BASE64, data, status, backend)


@family.op(SUM)
def base64url(data: Data | Batch, status: bool = False, *, backend: Where = None) -> Decoded:
    """Decode `data` from one line of base64 with `-` and `_`, with complete padding or none.

    With `status`, error offsets are returned, not raised.
    """
    return _run_base_n_decoder(BASE64URL, data, status, backend)


@family.op(SUM)
def base32(data: Data | Batch, status: bool = False, *, backend: Where = None) -> Decoded:
    """Decode `data` from one line of uppercase, padded base32, like `base64.b32decode`.

    With `status`, error offsets are returned, not raised.
    """
    return _run_base_n_decoder(BASE32, data, status, backend)


@family.op(SUM)
def hex(data: Data | Batch, status: bool = False, *, backend: Where = None) -> Decoded:
    """Decode `data` from adjacent pairs of hex digits in either case, like `binascii.unhexlify`.

    With `status`, error offsets are returned, not raised.
    """
    return _run_base_n_decoder(HEX, data, status, backend)


def _run_base_n_decoder(
    codec: BaseNCodec, data: Data | Batch, status: bool, backend: Where
) -> Decoded:
    def decode(text: Result, batch_offsets: Result | None) -> tuple[Result, ...]:
        if batch_offsets is None or not codec.line_breaks:
            *result, errors = _decode_base_n(codec, text, batch_offsets, backend=backend)
            if not (codec.line_breaks and len(errors)):
                return (*result, errors)
        return _decode_lines(codec, text, batch_offsets, backend=backend)

    return run_decoder(
        Decoder(codec.name, decode, partial(_explain_error, codec)), data, status, backend
    )


def _explain_error(codec: BaseNCodec, excerpt: bytes) -> tuple[str, str]:
    if not excerpt:
        missing = "digit" if codec is HEX else "symbols or padding"
        return (
            f"the item ends within a group of {codec.symbols_per_group} symbols",
            f"add the missing {missing}",
        )
    if excerpt[0] in codec.symbol_values:
        return "data follows padding", "pass each padded part as a separate item"
    if excerpt[0] == PAD and codec is not HEX:
        return (
            "padding is not allowed at this position",
            "pad only the last group, and only until it is full",
        )
    return f"{excerpt[:1]!r} is not in the alphabet", "remove it, or use the matching decoder"


@plan
def _decode_base_n(
    codec: BaseNCodec, text: Array, batch_offsets: Array | None
) -> tuple[Array, ...]:
    data, offsets, errors, has_error = _decode_items(
        codec, text, normalize_offsets(text, batch_offsets), batch_offsets is None
    )
    return data, offsets, truncate_if_no_errors(errors, has_error)


@plan
def _decode_lines(codec: BaseNCodec, text: Array, batch_offsets: Array | None) -> tuple[Array, ...]:
    offsets = normalize_offsets(text, batch_offsets)
    unwrapped = transcode_batch(_drop_line_breaks, 1, text, offsets)
    data, output_offsets, errors, has_error = _decode_items(
        codec, unwrapped.data, unwrapped.offsets, batch_offsets is None
    )
    return (
        data,
        output_offsets,
        map_errors_to_input(truncate_if_no_errors(errors, has_error), unwrapped, offsets),
    )


@vyre.function
def _drop_line_breaks(vector: HaloVector, emit: Callable[..., None]) -> tuple[u32, u32]:
    words = vector.load_words()
    line_breaks = [
        flag_bytes_in_range(word, b"\n") | flag_bytes_in_range(word, b"\r") for word in words
    ]
    return compact_bytes(words, line_breaks, emit), 0


def _decode_items(
    codec: BaseNCodec, text: Array, offsets: Array, is_single_item: bool
) -> tuple[Array, Array, Array, Size]:
    """Return the decoded bytes of `text`, their offsets, each item's error, and an error flag.

    `offsets` delimits the items, which `codec` decodes. Unless `is_single_item`, they are padded to
    whole groups, so that they can be decoded as one stream.
    """
    item_count = offsets.length - 1
    group_symbols = codec.symbols_per_group
    stream = text
    starts = offsets
    if not is_single_item:
        starts = lengths_to_offsets(
            mapped(_get_padded_length, U32, item_count, given=(offsets, group_symbols))
        )
        capacity = text.length + item_count * (group_symbols - 1)
        stream = copy_slices(text, offsets, offsets_to_lengths(offsets), starts, capacity)
    first_invalid = zeros(U32, item_count)
    padding = zeros(U32, item_count)
    data = decode_symbols(codec, stream, starts, first_invalid)
    for window in pieces(text.length, [text]):
        _find_padding[item_count](window.of(text), window.start, offsets, first_invalid, padding)

    # A single item's length is stored after a 0, so `lengths` is also its offsets.
    lengths = zeros(U32, item_count + int(is_single_item))
    errors = empty(U32, item_count)
    format_parameters = codec.bits, group_symbols, int(codec.padding_optional)
    _validate_items[item_count](
        offsets, first_invalid, padding, lengths, errors, int(is_single_item), *format_parameters
    )
    output_offsets = lengths if is_single_item else lengths_to_offsets(lengths)
    total_bytes, has_error = read_total_and_error_flag(output_offsets, errors)
    if is_single_item:
        return shorten(data, total_bytes), output_offsets, errors, has_error
    source_offsets = mapped(_count_decoded_bytes, U32, item_count, (starts,), (codec.bits,))
    return (
        copy_slices(data, source_offsets, lengths, output_offsets, total_bytes),
        output_offsets,
        errors,
        has_error,
    )


@vyre.function
def _get_padded_length(item: u32, offsets: In[u32], group_symbols: u32) -> u32:
    return (get_item_length(item, offsets) + group_symbols - 1) & ~(group_symbols - 1)


@vyre.function
def _count_decoded_bytes(_: u32, symbol_count: u32, symbol_bits: u32) -> u32:
    return symbol_count // 8 * symbol_bits + symbol_count % 8 * symbol_bits // 8


@vyre.function
def _count_symbols(item: u32, offsets: In[u32], first_invalid: In[u32]) -> u32:
    """Return the number of bytes of `item` before its first byte that is not in the alphabet.

    `offsets` delimits the items, and `first_invalid` has the complement of that byte's offset.
    """
    return min(~first_invalid[item], get_item_length(item, offsets))


@vyre.kernel(bounds="zero")
def _find_padding(
    text: In, window_start: u32, offsets: In[u32], first_invalid: In[u32], padding: InOut[u32]
) -> None:
    """Set a bit of `padding[item]` for each `=` among the six bytes after the item's symbols.

    `text` is the window that starts at `window_start`. `offsets` and `first_invalid` are as in
    `_count_symbols`.
    """
    item = u32(vyre.invocation_id())
    padding_start = offsets[item] + _count_symbols(item, offsets, first_invalid)
    for k in range(min(offsets[item + 1] - padding_start, _MAX_PADDING)):
        padding[item] |= u32(text[padding_start + k - window_start] == PAD) << k


@vyre.kernel(bounds="zero")
def _validate_items(
    offsets: In[u32],
    first_invalid: In[u32],
    padding: In[u32],
    lengths: Out[u32],
    errors: Out[u32],
    lengths_offset: u32,
    symbol_bits: u32,
    group_symbols: u32,
    padding_optional: u32,
) -> None:
    item = u32(vyre.invocation_id())
    length = get_item_length(item, offsets)
    symbol_count = _count_symbols(item, offsets, first_invalid)
    # A group cannot end with a symbol that contributes to no byte.
    may_end = symbol_count % group_symbols * symbol_bits % 8 < symbol_bits
    expected_padding = (
        (group_symbols - symbol_count % group_symbols) % group_symbols if may_end else u32(0)
    )
    actual_padding = min(vyre.ctz(~padding[item]), expected_padding)
    is_padding_complete = actual_padding == expected_padding or (
        actual_padding == 0 and padding_optional != 0
    )
    is_valid = may_end and is_padding_complete and symbol_count + actual_padding == length
    lengths[lengths_offset + item] = (
        _count_decoded_bytes(item, symbol_count, symbol_bits) if is_valid else 0
    )
    errors[item] = 0 if is_valid else ~(symbol_count + actual_padding)
