"""The decoder for percent-encoding (RFC 3986)."""

from collections.abc import Callable, Sequence
from functools import partial

import vyre
from vyre import u32
from vyre.ops.decode.family import family
from vyre.ops.decode.malformed import Decoded, Decoder, run_decoder
from vyre.ops.kit.arguments import Batch, Data, Where
from vyre.ops.kit.halo import HaloVector
from vyre.ops.kit.items import SUM, normalize_offsets, truncate_if_no_errors
from vyre.ops.kit.swar import (
    bits_to_flags,
    decode_hex_digits,
    flag_bytes_in_range,
    flag_hex_digits,
    flags_to_byte_masks,
    funnel_shift_right,
)
from vyre.ops.kit.variable_length_transcode import compact_bytes, transcode_batch
from vyre.plans import Array, plan


@family.op(SUM)
def url(data: Data | Batch, status: bool = False, *, backend: Where = None) -> Decoded:
    """Decode each `%XX` in `data` (either case) to a byte, like `urllib.parse.unquote_to_bytes`.

    Any other `%` is left unchanged, and so is `+`. No item is malformed, so `status` adds only
    offsets of -1.
    """
    return run_decoder(Decoder("url", partial(_decode_url, backend=backend)), data, status, backend)


@plan
def _decode_url(text: Array, batch_offsets: Array | None) -> tuple[Array, ...]:
    result = transcode_batch(_percent_decode_bytes, 1, text, normalize_offsets(text, batch_offsets))
    return result.data, result.offsets, truncate_if_no_errors(result.errors, result.has_error)


@vyre.function
def _percent_decode_bytes(vector: HaloVector, emit: Callable[..., None]) -> tuple[u32, u32]:
    """Decode `vector` through `emit`, and return its bytes' output widths and no errors.

    `%` is not a hex digit, so escapes cannot overlap. The vector itself is `words[1:5]`.
    """
    words = (*vector.load_before(1), *vector.load_words(), *vector.load_after(1))
    item_starts = vector.load_start_bits(-4)
    digits = [flag_hex_digits(word) for word in words]
    if item_starts:
        digits = [flags & ~bits_to_flags(item_starts >> (4 * k)) for k, flags in enumerate(digits)]
    values = [decode_hex_digits(word) for word in words]

    def look_ahead(packed_bytes: Sequence[u32], k: int, distance: int) -> u32:
        return funnel_shift_right(packed_bytes[k], packed_bytes[k + 1], 8 * distance)

    def decode_word(k: int) -> u32:
        byte = (look_ahead(values, k, 1) << 4) | look_ahead(values, k, 2)
        unchanged = words[k] & ~flags_to_byte_masks(escapes[k])
        return u32(unchanged | (byte & flags_to_byte_masks(escapes[k])))

    escapes = [
        flag_bytes_in_range(words[k], b"%") & look_ahead(digits, k, 1) & look_ahead(digits, k, 2)
        for k in range(5)
    ]
    dropped = [look_ahead(escapes, k, 3) | look_ahead(escapes, k, 2) for k in range(4)]
    return compact_bytes([decode_word(k) for k in range(1, 5)], dropped, emit), 0
