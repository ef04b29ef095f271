"""Binary-to-text encoders. Each op takes one item or a batch, and returns a result per item.

A result has the form of the argument. An array gives an array, and a `vyre.Ragged` gives one with
u32 offsets; both are on the device if the argument is. A list or tuple gives a list of `bytes`, and
anything else gives `bytes`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import vyre
from vyre import In, Out, u32
from vyre.ops.kit.arguments import Batch, Data, Where
from vyre.ops.kit.base_n_codec import (
    BASE32,
    BASE64,
    BASE64URL,
    HEX,
    PAD,
    BaseNCodec,
    encode_symbols,
)
from vyre.ops.kit.family import Family
from vyre.ops.kit.halo import HaloVector
from vyre.ops.kit.items import (
    SUM,
    get_item_length,
    lengths_to_offsets,
    make_single_item_offsets,
    normalize_offsets,
    offsets_to_lengths,
)
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.results import Bytes, convert_result_like, parse_items
from vyre.ops.kit.slicing import copy_slices
from vyre.ops.kit.swar import (
    LANE_HIGH_BITS,
    LANE_LOW_BITS,
    extract_byte,
    flag_bytes_in_range,
    flags_to_byte_masks,
)
from vyre.ops.kit.variable_length_transcode import pack_widths, transcode_batch
from vyre.plans import Array, pieces, plan, read
from vyre_spec import U32, ArgumentError

family = Family("encode")


@family.op(SUM)
def base64(data: Data | Batch, *, backend: Where = None) -> Bytes:
    """Encode `data` as one line of padded base64 with `+` and `/`, like `base64.b64encode`."""
    return _run_base_n_encoder(BASE64, data, backend)


@family.op(SUM)
def base64url(data: Data | Batch, *, backend: Where = None) -> Bytes:
    """Encode `data` as base64 with `-`, `_` and `=` padding, like `base64.urlsafe_b64encode`."""
    return _run_base_n_encoder(BASE64URL, data, backend)


@family.op(SUM)
def base32(data: Data | Batch, *, backend: Where = None) -> Bytes:
    """Encode `data` as uppercase base32 with `=` padding, like `base64.b32encode`."""
    return _run_base_n_encoder(BASE32, data, backend)


@family.op()
def hex(data: Data | Batch, *, backend: Where = None) -> Bytes:
    """Encode each byte of `data` as two lowercase hex digits, like `binascii.hexlify`."""
    return _run_base_n_encoder(HEX, data, backend)


def _run_base_n_encoder(codec: BaseNCodec, data: Data | Batch, backend: Where) -> Bytes:
    return convert_result_like(
        data, *_encode_base_n(codec, *parse_items("data", data), backend=backend)
    )


@plan
def _encode_base_n(
    codec: BaseNCodec, data: Array, batch_offsets: Array | None
) -> tuple[Array, ...]:
    """Return `data` encoded with `codec` and, given `batch_offsets`, the offsets of its items.

    Items are zero-padded to whole groups, so that they can be encoded as one stream.
    """
    group_symbols = codec.symbols_per_group
    group_bytes = codec.symbols_per_group * codec.bits // 8
    if group_bytes == 1:
        text = encode_symbols(codec, data, data.length * group_symbols)
        return (
            (text,)
            if batch_offsets is None
            else (text, _scale_array(normalize_offsets(data, batch_offsets), group_symbols))
        )
    offsets = normalize_offsets(data, batch_offsets)
    if batch_offsets is None:
        text = encode_symbols(codec, data, data.length.div_ceil(group_bytes) * group_symbols)
        output_offsets = make_single_item_offsets(text.length)
    else:
        group_offsets = lengths_to_offsets(
            mapped(_count_groups, U32, offsets.length - 1, given=(offsets, group_bytes))
        )
        group_count = read(group_offsets, offsets.length - 1)
        output_offsets = _scale_array(group_offsets, group_symbols)
        padded_data = copy_slices(
            data,
            offsets,
            offsets_to_lengths(offsets),
            _scale_array(group_offsets, group_bytes),
            group_count * group_bytes,
        )
        text = encode_symbols(codec, padded_data, group_count * group_symbols)
    for window in pieces(text.length, [text]):
        _write_padding[offsets.length - 1](
            offsets, output_offsets, window.of(text), window.start, codec.bits, group_bytes
        )
    return (text,) if batch_offsets is None else (text, output_offsets)


def _scale_array(array: Array, factor: int) -> Array:
    return mapped(lambda _, x, factor: x * factor, U32, array.length, (array,), (factor,))


@vyre.function
def _count_groups(item: u32, offsets: In[u32], group_bytes: u32) -> u32:
    return get_item_length(item, offsets) // group_bytes + (
        get_item_length(item, offsets) % group_bytes != 0
    )


@vyre.kernel(bounds="zero")
def _write_padding(
    offsets: In[u32],
    output_offsets: In[u32],
    text: Out,
    window_start: u32,
    symbol_bits: u32,
    group_bytes: u32,
) -> None:
    item = u32(vyre.invocation_id())
    missing_bytes = (group_bytes - get_item_length(item, offsets) % group_bytes) % group_bytes
    for k in range(missing_bytes * 8 // symbol_bits):
        text[output_offsets[item + 1] - 1 - k - window_start] = PAD


@family.op(SUM)
def url(data: Data | Batch, safe: bytes | str = b"", *, backend: Where = None) -> Bytes:
    """Percent-encode `data` in uppercase, like `urllib.parse.quote` with no `/` in `safe`.

    Letters, digits, `_.-~` and the ASCII characters of `safe` are not escaped. A space becomes
    `%20`.
    """
    if not isinstance(safe, bytes | bytearray | str):
        raise ArgumentError(f"safe has type {type(safe).__name__}", "pass safe as bytes or str")
    safe_bitmap = sum(
        1 << c for c in set(map(ord, safe) if isinstance(safe, str) else safe) if c < 128
    )
    bitmap_words = tuple(np.uint32((safe_bitmap >> (32 * k)) & 0xFFFFFFFF) for k in range(4))
    return convert_result_like(
        data, *_encode_url(*parse_items("data", data), bitmap_words, backend=backend)
    )


@plan
def _encode_url(
    data: Array, batch_offsets: Array | None, safe: tuple[Array, ...]
) -> tuple[Array, ...]:
    result = transcode_batch(
        _percent_encode_bytes, 3, data, normalize_offsets(data, batch_offsets), safe
    )
    return (result.data,) if batch_offsets is None else (result.data, result.offsets)


@vyre.function
def _percent_encode_bytes(
    vector: HaloVector, emit: Callable[..., None], *safe: Any
) -> tuple[u32, u32]:
    words = vector.load_words()
    output_offset = u32(0)
    unescaped_flags = [_flag_unreserved_bytes(word) for word in words]
    if any(safe):
        unescaped_flags = [
            unescaped_flags[k] | _flag_bytes_in_set(words[k], safe) for k in range(4)
        ]
    widths = [LANE_LOW_BITS + ((flags ^ LANE_HIGH_BITS) >> 6) for flags in unescaped_flags]
    for word, flags, width in zip(words, unescaped_flags, widths, strict=True):
        unescaped_mask = flags_to_byte_masks(flags)
        first = (word & unescaped_mask) | ((ord("%") * LANE_LOW_BITS) & ~unescaped_mask)
        high = _to_hex_digits(word >> 4) & ~unescaped_mask
        low = _to_hex_digits(word) & ~unescaped_mask
        for k in vyre.unroll(range(4)):
            emit(
                output_offset,
                extract_byte(first, k)
                | (extract_byte(high, k) << 8)
                | (extract_byte(low, k) << 16),
            )
            output_offset += extract_byte(width, k)
    return pack_widths(widths), 0


@vyre.function
def _flag_unreserved_bytes(word: u32) -> u32:
    marks = (
        flag_bytes_in_range(word, b"-.")
        | flag_bytes_in_range(word, b"_")
        | flag_bytes_in_range(word, b"~")
    )
    return (
        flag_bytes_in_range(word | (0x20 * LANE_LOW_BITS), b"az")
        | flag_bytes_in_range(word, b"09")
        | marks
    )


@vyre.function
def _flag_bytes_in_set(word: u32, bitmap: Sequence[u32]) -> u32:
    """Flag the bytes of `word` that are in `bitmap`, which has one bit per ASCII character."""

    def test_bit(byte: u32) -> u32:
        row = sum(
            vyre.select(byte // 32 == k, bitmap_word, 0) for k, bitmap_word in enumerate(bitmap)
        )
        return (row >> (byte % 32)) & 1

    return sum(test_bit(extract_byte(word, k)) << (8 * k + 7) for k in range(4))


@vyre.function
def _to_hex_digits(word: u32) -> u32:
    """Return the uppercase hex digit for the low nibble of each byte of `word`."""
    values = word & (15 * LANE_LOW_BITS)
    return (
        values
        + ord("0") * LANE_LOW_BITS
        + (((values + 6 * LANE_LOW_BITS) >> 4) & LANE_LOW_BITS) * (ord("A") - ord("9") - 1)
    )
