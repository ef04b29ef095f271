"""The encodings of searched files: their characters, and their line breaks."""

import codecs
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Bytes = NDArray[np.uint8]
type CodePoints = NDArray[np.uint32]
type Offsets = NDArray[np.int64]

LF = ord("\n")
CR = ord("\r")
MAX_BOM_SIZE = 4
_UNITS_PER_STEP = 1 << 16
"""Keeps the temporary arrays of `mark_line_breaks` in the CPU cache."""


class Encoding(NamedTuple):
    codec: str
    errors: str
    code_unit: np.dtype[Any]
    bom: bytes = b""

    def decode_block(self, data: Bytes, *, is_final: bool) -> tuple[str, int]:
        """Return the text of `data`, and the number of bytes that it covers.

        Unless `is_final`, it excludes a trailing partial character, and a CR that LF may follow.
        """
        decoder = codecs.getincrementaldecoder(self.codec)(self.errors)
        text = decoder.decode(data.tobytes(), is_final)
        byte_count = len(data) - len(decoder.getstate()[0])
        if not is_final and text.endswith("\r"):
            return text[:-1], byte_count - self.code_unit.itemsize
        return text, byte_count

    def find_byte_offsets(self, text: str, indices: Offsets) -> Offsets:
        """Map character `indices` in `text` to offsets in its encoded bytes."""
        if text.isascii():
            return indices * self.code_unit.itemsize
        return self._compute_offsets(text)[indices]

    def find_character_indices(self, text: str, offsets: Offsets) -> Offsets:
        """Return the index in `text` of the character at each of the byte `offsets`.

        This inverts `find_byte_offsets`. An offset inside a character maps to the next one.
        """
        if text.isascii():
            return offsets // self.code_unit.itemsize
        return np.searchsorted(self._compute_offsets(text), offsets)

    def _compute_offsets(self, text: str) -> Offsets:
        """Return the byte offset of each character of `text`, followed by the total size."""
        code_points = to_code_points(text)
        sizes = np.full(len(code_points), self.code_unit.itemsize, np.uint8)
        if self.codec == "utf-8":
            for threshold in (0x80, 0x800, 0x10000):
                sizes += code_points >= threshold
            if self.errors == "surrogateescape":
                sizes[(code_points >> 8) == 0xDC] = 1
        elif self.code_unit.itemsize == 2:
            sizes[code_points >= 0x10000] = 4
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
        return offsets

    def mark_line_breaks(self, data: Bytes) -> NDArray[np.bool_]:
        """Return a mask of the last byte of each LF, CRLF and lone CR in `data`."""
        unit_size = self.code_unit.itemsize
        units = data[: len(data) - len(data) % unit_size].view(self.code_unit)
        mask = np.zeros(len(data), np.bool_)
        is_break = mask[unit_size - 1 :: unit_size]
        for start in range(0, len(units), _UNITS_PER_STEP):
            window = units[start : start + _UNITS_PER_STEP + 1]  # one more, for an LF after a CR
            is_lf = np.equal(window, LF, out=is_break[start : start + len(window)])
            is_cr = window == CR
            if is_cr.any():
                is_cr[:-1] &= ~is_lf[1:]
                is_lf |= is_cr
        return mask


UTF8 = Encoding("utf-8", "surrogateescape", np.dtype("u1"))
UTF32 = Encoding("utf-32-le", "surrogatepass", np.dtype("<u4"))

# UTF-32LE precedes UTF-16LE, whose mark is a prefix of its own. The surrogateescape handler cannot
# represent a malformed 16-bit or 32-bit code unit.
_BY_BOM = {
    encoding.bom: encoding
    for encoding in (
        UTF8._replace(bom=codecs.BOM_UTF8),
        Encoding("utf-32-le", "replace", np.dtype("<u4"), codecs.BOM_UTF32_LE),
        Encoding("utf-32-be", "replace", np.dtype(">u4"), codecs.BOM_UTF32_BE),
        Encoding("utf-16-le", "replace", np.dtype("<u2"), codecs.BOM_UTF16_LE),
        Encoding("utf-16-be", "replace", np.dtype(">u2"), codecs.BOM_UTF16_BE),
    )
}
_BOMS = tuple(_BY_BOM)


def detect_encoding(header: bytes) -> Encoding:
    """Return the encoding that the byte order mark at the start of `header` declares, or UTF-8."""
    if not header.startswith(_BOMS):
        return UTF8
    return _BY_BOM[next(filter(header.startswith, _BOMS))]


def to_code_points(text: str) -> CodePoints:
    return np.array(text).reshape(1).view(np.uint32)[: len(text)]


def from_code_points(code_points: NDArray[Any]) -> str:
    return code_points.astype("<u4", copy=False).tobytes().decode(UTF32.codec, UTF32.errors)
