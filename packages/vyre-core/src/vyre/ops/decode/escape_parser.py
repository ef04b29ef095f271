"""Parses a single backslash escape, and explains why one is malformed."""

from collections.abc import Sequence

import vyre
from vyre import u32
from vyre.ops.kit.swar import (
    LANE_HIGH_BITS,
    decode_hex_digits,
    extract_byte,
    flag_bytes_in_range,
    flag_hex_digits,
    funnel_shift_right,
)
from vyre.ops.primitive.bitwise import byte_swap

_SIMPLE_ESCAPES = tuple(zip(b"\\'\"abfnrtv", b"\\'\"\a\b\f\n\r\t\v", strict=True))
_BACKSLASH = ord("\\")
_BACKSLASH_U = int.from_bytes(b"\\u", "little")
_TWO_ZEROS = int.from_bytes(b"00", "little")
_HIGH_SURROGATE = 0xD800
_LOW_SURROGATE = 0xDC00
_MAX_CODE_POINT = 0x10FFFF
_INVALID_HEX = 1 << 24


@vyre.function
def parse_escape(words: Sequence[u32], is_last: bool) -> tuple[u32, u32, u32, bool]:
    """Return an escape's length, code point, code point count (0 or 1), and whether it is valid.

    `words` holds 12 bytes starting at the backslash, zero-filled past the end of the item.
    `is_last` is true if the backslash is the item's last byte.
    """
    letter = extract_byte(words[0], 1)
    digits = funnel_shift_right(words[0], words[1], 16)
    length = u32(1)
    code_point = u32(_BACKSLASH)
    for escape_letter, character in _SIMPLE_ESCAPES:
        length, code_point = [
            vyre.select(letter == escape_letter, *x) for x in ((2, length), (character, code_point))
        ]
    if letter - ord("0") < 8:
        digit_count = vyre.ctz(flag_bytes_in_range(words[0] >> 8, b"07") ^ LANE_HIGH_BITS) // 8
        octal_value = sum((extract_byte(words[0], k) & 7) << (9 - 3 * k) for k in (1, 2, 3))
        length = digit_count + 1
        code_point = octal_value >> (9 - 3 * digit_count)
    elif letter == ord("x"):
        length = u32(4)
        code_point = _parse_hex_digits((digits << 16) | _TWO_ZEROS)
    elif letter == ord("u"):
        length = u32(6)
        code_point = _parse_hex_digits(digits)
        low = _parse_hex_digits(words[2])
        if (
            code_point - _HIGH_SURROGATE < 1024
            and (words[1] >> 16) == _BACKSLASH_U
            and low - _LOW_SURROGATE < 1024
        ):
            length = u32(12)
            code_point = 0x10000 + ((code_point - _HIGH_SURROGATE) << 10) + (low - _LOW_SURROGATE)
    elif letter == ord("U"):
        high = min(_parse_hex_digits(digits), _INVALID_HEX >> 16)
        length = u32(10)
        code_point = (high << 16) | _parse_hex_digits(funnel_shift_right(words[1], words[2], 16))
    if (
        is_last
        or letter == ord("N")
        or code_point > _MAX_CODE_POINT
        or code_point - _HIGH_SURROGATE < 2048
    ):
        return 1, 0, 0, False
    return (2, 0, 0, True) if letter == ord("\n") else (length, code_point, 1, True)


@vyre.function
def _parse_hex_digits(digits: u32) -> u32:
    """Return the value of the four hex `digits`, or `_INVALID_HEX` if any is not a hex digit."""
    values = decode_hex_digits(digits)
    pairs = (values << 4) | (values >> 8)
    return vyre.select(
        flag_hex_digits(digits) == LANE_HIGH_BITS,
        (extract_byte(pairs, 0) << 8) | extract_byte(pairs, 2),
        _INVALID_HEX,
    )


@vyre.function
def encode_utf8(code_point: u32) -> tuple[u32, u32]:
    """Return the UTF-8 bytes of `code_point` in one word, and the number of bytes."""
    byte_count = u32(1) + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    six_bit_groups = sum(((code_point >> (6 * k)) & 0x3F) << (8 * k) for k in range(4))
    encoded = (byte_swap(six_bit_groups | LANE_HIGH_BITS) >> (32 - 8 * byte_count)) | (
        (u32(0xF00) >> byte_count) & 0xFF
    )
    return vyre.select(byte_count == 1, code_point, encoded), byte_count


def explain_escape_error(excerpt: bytes) -> tuple[str, str]:
    """Return the cause and the fix for the malformed escape at the start of `excerpt`."""
    letter = excerpt[1:2].decode("latin-1")
    if not letter:
        return "the item ends with a backslash", "double the backslash, or complete the escape"
    if letter == "N":
        return "\\N{...} escapes are not supported", "write the character with \\u or \\U"
    digit_count = {"x": 2, "u": 4, "U": 8}[letter]
    digits = excerpt[2 : 2 + digit_count].decode("latin-1")
    if len(digits) < digit_count or digits.strip("0123456789abcdefABCDEF"):
        return (
            f"\\{letter} requires {digit_count} hex digits, but is followed by {digits!r}",
            "add the digits, or double the backslash",
        )
    if int(digits, 16) > _MAX_CODE_POINT:
        return f"\\U{digits} exceeds the maximum code point U+10FFFF", "correct the code point"
    return f"\\{letter}{digits} is a lone surrogate", "write a surrogate pair with \\u"
