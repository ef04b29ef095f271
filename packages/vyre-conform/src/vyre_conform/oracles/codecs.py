"""Oracles for `encode` and `decode`, using the standard library.

It does not report the offsets of decode errors, so regexes find those.
"""

import base64
import binascii
import math
import re
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

import numpy as np

from vyre_conform.oracles import Oracles
from vyre_conform.oracles.batches import BYTES_PER_ITEM
from vyre_conform.oracles.draw import Draw

oracles = Oracles()

Codec = Callable[[bytes], bytes]
DecodeResult = bytes | int
"""The decoded bytes of an item, or the offset of its first decode error."""

_ESCAPES = (
    *rb"\\ \\\\ \n \' \q \0 \17 \777 \xe9 \u20AC \uD83D\ude00 \U0001F600 u0041 7".split(),
    *(b"\\\n", b"\xff", b"plain text, and then some more"),
)
_QUOTED = (b"%", b"%4", b"%41", b"%e9", b"%Ff", b"+", b"a", b"path/to/", b"\xe9")
_CHARACTERS = tuple(
    text.encode() for text in ("ASCII text " * 4, *"\x7f\x80\u07ff\u0800\ud7ff\ue000\U0010ffff")
)


def _create_strategy(
    generate_item: Callable[[Draw, int], bytes], *extra_args: Any, corrupt_bytes: bytes = b""
) -> Any:
    """Return a strategy that draws one array, or a batch followed by `extra_args`.

    `generate_item` makes each item. Some items of a batch are corrupted with one of
    `corrupt_bytes`.
    """

    def corrupt_item(draw: Draw, item: bytes) -> bytes:
        if not corrupt_bytes or draw.randrange(3):
            return item
        offset = draw.randrange(len(item) + 1)
        return (
            item[:offset]
            + draw.generate_text(corrupt_bytes, 1).tobytes()
            + item[offset + draw.randrange(2) :]
        )

    def draw_arguments(draw: Draw) -> tuple[Any, ...]:
        if draw.option(True, False):
            return (np.frombuffer(generate_item(draw, draw.size), np.uint8),)
        offsets = draw.generate_offsets(draw.size // BYTES_PER_ITEM + 2).tolist()
        return [
            corrupt_item(draw, generate_item(draw, stop - start))
            for start, stop in pairwise(offsets)
        ], *extra_args

    return draw_arguments


def _draw_bytes(draw: Draw, size: int) -> bytes:
    return draw.rng.bytes(size)


def _create_encoded_generator(*encoders: Codec) -> Callable[[Draw, int], bytes]:
    return lambda draw, size: encoders[draw.randrange(len(encoders))](draw.rng.bytes(size * 3 // 4))


def _create_fragment_generator(fragments: tuple[bytes, ...]) -> Callable[[Draw, int], bytes]:
    def generate_item(draw: Draw, size: int) -> bytes:
        count = math.ceil(size * len(fragments) / sum(map(len, fragments)))
        return b"".join(
            map(fragments.__getitem__, draw.rng.integers(len(fragments), size=count).tolist())
        )

    return generate_item


def _encode_items(encode: Callable[..., bytes], data: Any, *options: Any) -> Any:
    if isinstance(data, list):
        return [encode(item, *options) for item in data]
    return encode(bytes(data), *options)


def _decode_items(decode: Callable[[bytes], DecodeResult], data: Any, status: bool = False) -> Any:
    decoded = list(map(decode, data if isinstance(data, list) else [bytes(data)]))
    results = [result if isinstance(result, bytes) else b"" for result in decoded]
    statuses = np.array(
        [-1 if isinstance(result, bytes) else result for result in decoded], np.int64
    )
    if not status and (statuses >= 0).any():
        raise ValueError(
            f"data is malformed; decode error offsets by item (-1 if valid): {statuses}"
        )
    pair = (results, statuses) if isinstance(data, list) else (results[0], statuses[0])
    return pair if status else pair[0]


def _decode_padded(
    symbol: bytes, padding: dict[int, int], decode: Codec, item: bytes
) -> DecodeResult:
    """Decode `item` with `decode`, or return the offset of its first invalid symbol or padding.

    `symbol` is the regex of one symbol. `padding` maps each valid symbol count of the last group to
    its padding length.
    """
    symbols = re.match(symbol + b"*", item)
    assert symbols
    expected_padding = padding.get(
        symbols.end()
        % max(symbol_count + padding_length for symbol_count, padding_length in padding.items())
    )
    if expected_padding is None:
        return symbols.end()
    rest = item[symbols.end() :]
    actual_padding = min(len(rest) - len(rest.lstrip(b"=")), expected_padding)
    return decode(item) if rest == b"=" * expected_padding else symbols.end() + actual_padding


_BASE64_PADDING = {0: 0, 2: 2, 3: 1}


def _decode_base64(item: bytes) -> DecodeResult:
    decode_strict = partial(base64.b64decode, validate=True)
    result = _decode_padded(
        rb"[A-Za-z0-9+/]", _BASE64_PADDING, decode_strict, item.translate(None, b"\r\n")
    )
    if isinstance(result, bytes):
        return result
    return [*(offset for offset, byte in enumerate(item) if byte not in b"\r\n"), len(item)][result]


def _decode_base64url(item: bytes) -> DecodeResult:
    symbol = rb"[A-Za-z0-9_-]"
    if re.fullmatch(symbol + b"*", item) and len(item) % 4 != 1:
        item += b"=" * (-len(item) % 4)
    return _decode_padded(symbol, _BASE64_PADDING, base64.urlsafe_b64decode, item)


def _decode_hex(item: bytes) -> DecodeResult:
    digits = len(item) - len(item.lstrip(b"0123456789abcdefABCDEF"))
    return binascii.unhexlify(item) if digits == len(item) and digits % 2 == 0 else digits


_VALID_ESCAPES = re.compile(
    rb"""(?: [^\\]+ | \\[^xuUN] | \\x H{2} | \\u (?![dD][89a-fA-F]) H{4}
           | \\u [dD][89abAB] H{2} \\u [dD][c-fC-F] H{2}
           | \\U (?!0000[dD][89a-fA-F]) 00 (?:0H|10) H{4} )*+""".replace(b"H", b"[0-9a-fA-F]"),
    re.VERBOSE,
)


def decode_escapes(item: bytes) -> DecodeResult:
    """Decode the backslash escapes in `item`, or return the offset of the first invalid one."""
    valid_prefix = _VALID_ESCAPES.match(item)
    assert valid_prefix
    if valid_prefix.end() < len(item):
        return valid_prefix.end()
    with warnings.catch_warnings(action="ignore"):  # unknown escapes keep their backslash, and warn
        return re.sub(rb"[\0-\x7f]+", _unescape_ascii, item)


def _unescape_ascii(match: re.Match[bytes]) -> bytes:
    """Decode the escapes in the ASCII `match`.

    A dot is appended in place of the next byte, so that a trailing backslash is preserved.
    """
    text = (match[0] + b".").decode("unicode_escape")[:-1]
    return text.encode("utf-16", "surrogatepass").decode("utf-16").encode()


def _encode_url(item: bytes, safe: bytes | str = b"") -> bytes:
    return quote_from_bytes(item, safe).encode()


_ENCODERS: dict[str, Callable[..., bytes]] = {
    "base64": base64.b64encode,
    "base64url": base64.urlsafe_b64encode,
    "base32": base64.b32encode,
    "hex": binascii.hexlify,
}
for _name, _encode in _ENCODERS.items():
    oracles.of(f"encode.{_name}", _create_strategy(_draw_bytes))(partial(_encode_items, _encode))
oracles.of("encode.url", _create_strategy(_draw_bytes, b"/%\0\x7f\xe9"))(
    partial(_encode_items, _encode_url)
)

_DECODERS: dict[str, tuple[Callable[[bytes], DecodeResult], Callable[[Draw, int], bytes]]] = {
    "base64": (_decode_base64, _create_encoded_generator(base64.b64encode, base64.encodebytes)),
    "base64url": (
        _decode_base64url,
        _create_encoded_generator(
            base64.urlsafe_b64encode, lambda x: base64.urlsafe_b64encode(x).rstrip(b"=")
        ),
    ),
    "base32": (
        partial(_decode_padded, rb"[A-Z2-7]", {0: 0, 2: 6, 4: 4, 5: 3, 7: 1}, base64.b32decode),
        _create_encoded_generator(base64.b32encode),
    ),
    "hex": (_decode_hex, _create_encoded_generator(binascii.hexlify, base64.b16encode)),
    "url": (unquote_to_bytes, _create_fragment_generator(_QUOTED)),
    "unicode_escape": (decode_escapes, _create_fragment_generator(_ESCAPES)),
}
for _name, (_decode, _generate_item) in _DECODERS.items():
    _arguments = _create_strategy(_generate_item, True, corrupt_bytes=b"=A\n\\N\0\xc1")
    oracles.of(f"decode.{_name}", _arguments)(partial(_decode_items, _decode))


@oracles.of(
    "decode.utf8_validate",
    _create_strategy(_create_fragment_generator(_CHARACTERS), corrupt_bytes=b"a\x80\xc0\xed\xf4"),
)
def _validate_utf8(data: Any) -> Any:
    if isinstance(data, list):
        return np.array(list(map(_validate_utf8, data)), np.bool_)
    try:
        bytes(data).decode()
    except UnicodeDecodeError:
        return False
    return True
