"""The codec shared by base64, base32 and hex, which regroups a bit stream into symbols or bytes.

Callers handle item boundaries and padding. An invocation processes 32 symbols, which decode to
`codec.bits` words.
"""

import math
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import vyre
from vyre import Const, In, InOut, Out, u32
from vyre.ops.kit.items import report_errors
from vyre.ops.kit.swar import WORD_MASK, extract_byte, reduce_or
from vyre.ops.kit.word_access import load_words, store_words
from vyre.ops.kit.words import Words, swap_bytes
from vyre.plans import Array, Piece, Size, empty, pieces
from vyre_spec import BYTES

PAD = ord("=")

_SYMBOLS_PER_INVOCATION = 32
_WORKGROUP_SIZE = 256
_TILE_SYMBOLS = _SYMBOLS_PER_INVOCATION * _WORKGROUP_SIZE
_INVALID_SYMBOL = 1 << 31
_COMMON_LINE_LENGTHS = (64, 76)

Ranges = tuple[tuple[int, int, int], ...]
"""A lookup table as (first key, first value, length) ranges, in which both step by 1."""


@dataclass(frozen=True)
class BaseNCodec:
    """The alphabet of an encoding, and the variations that its decoder accepts."""

    name: str
    alphabet: str
    """The symbols, ordered by value."""
    case_insensitive: bool = False
    line_breaks: bool = False
    padding_optional: bool = False

    @property
    def bits(self) -> int:
        """The number of bits per symbol."""
        return len(self.alphabet).bit_length() - 1

    @property
    def symbols_per_group(self) -> int:
        """The smallest number of symbols that encodes an integral number of bytes."""
        return 8 // math.gcd(self.bits, 8)

    @property
    def symbol_values(self) -> dict[int, int]:
        """The value of each byte that the decoder accepts as a symbol."""
        alphabets = [self.alphabet, *[self.alphabet.upper()] * self.case_insensitive]
        return {
            ord(symbol): value for alphabet in alphabets for value, symbol in enumerate(alphabet)
        }

    @property
    def decode_ranges(self) -> Ranges:
        return _table_to_ranges(self.symbol_values)

    @property
    def encode_ranges(self) -> Ranges:
        return _table_to_ranges(dict(enumerate(self.alphabet.encode())))


def _table_to_ranges(table: dict[int, int]) -> Ranges:
    rows = enumerate(sorted(table.items()))
    groups = [list(group) for _, group in groupby(rows, lambda row: [x - row[0] for x in row[1]])]
    return tuple((*group[0][1], len(group)) for group in groups)


_LETTERS_AND_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits
BASE64 = BaseNCodec("base64", _LETTERS_AND_DIGITS + "+/", line_breaks=True)
BASE64URL = BaseNCodec("base64url", _LETTERS_AND_DIGITS + "-_", padding_optional=True)
BASE32 = BaseNCodec("base32", string.ascii_uppercase + "234567")
HEX = BaseNCodec("hex", "0123456789abcdef", case_insensitive=True)


def encode_symbols(codec: BaseNCodec, data: Array, count: Size) -> Array:
    """Return the first `count` symbols of `codec` for `data`, which is padded with zeros."""
    text = empty(BYTES, count)
    for text_chunk, data_chunk, invocations in _iter_chunk_pairs(codec, text):
        _encode_tile[invocations](codec, data_chunk.of(data), text_chunk.of(text))
    return text


def decode_symbols(codec: BaseNCodec, text: Array, offsets: Array, errors: Array) -> Array:
    """Return the bytes that `text` encodes in `codec`.

    Invalid symbols decode as 0, and are reported in `errors` for the items of `offsets`. If line
    breaks are detected, the only guarantee is that some error is reported.
    """
    data = empty(BYTES, text.length * codec.bits // 8)
    for text_chunk, data_chunk, invocations in _iter_chunk_pairs(codec, text):
        arrays = text_chunk.of(text), data_chunk.of(data), offsets, errors
        _decode_tile[invocations](codec, *arrays, text_chunk.start)
    return data


def _iter_chunk_pairs(codec: BaseNCodec, text: Array) -> Iterator[tuple[Piece, Piece, Size]]:
    """Yield each chunk of `text`, the matching chunk of its bytes, and the invocation count.

    `codec` defines how many bytes the symbols of `text` encode.
    """
    for chunk in pieces(text.length, [text], multiple=_TILE_SYMBOLS):
        invocations = chunk.count.div_ceil(_TILE_SYMBOLS) * _WORKGROUP_SIZE
        yield chunk, chunk.rescale(codec.bits, 8), invocations


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _encode_tile(codec: Const[BaseNCodec], data: In, text: Out) -> None:
    words = load_words(data, u32(vyre.invocation_id()), codec.bits)
    table = _build_shared_table(codec.encode_ranges)
    values = _repack_bits([swap_bytes(word) for word in words], 32, codec.bits)
    symbols = [table[value] for value in values]
    text_words = [
        sum(symbols[k + j] << (8 * j) for j in range(4))
        for k in range(0, _SYMBOLS_PER_INVOCATION, 4)
    ]
    _store_tile(text, text_words)


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _decode_tile(
    codec: Const[BaseNCodec],
    text: In,
    data: Out,
    offsets: In[u32],
    errors: InOut[u32],
    chunk_start: u32,
) -> None:
    vector_index = u32(vyre.invocation_id())
    if codec.line_breaks and any(text[k] == c for k in _COMMON_LINE_LENGTHS for c in b"\r\n"):
        if vector_index == 0:
            report_errors(errors, offsets, chunk_start, 1)
        return
    words = load_words(text, vector_index, _SYMBOLS_PER_INVOCATION // 4)
    table = _build_shared_table(codec.decode_ranges)
    values = [table[extract_byte(word, k)] for word in words for k in range(4)]
    if reduce_or(values) >= _INVALID_SYMBOL:
        error_bits = sum((value >> 31) << k for k, value in enumerate(values))
        position = chunk_start + vector_index * _SYMBOLS_PER_INVOCATION
        report_errors(errors, offsets, position, error_bits)
    _store_tile(data, [swap_bytes(word) for word in _repack_bits(values, codec.bits, 32)])


@vyre.function
def _build_shared_table(ranges: Any) -> Any:
    """Expand `ranges` into a 256-entry shared array. Missing keys map to `_INVALID_SYMBOL`."""
    table = vyre.shared(u32, _WORKGROUP_SIZE)
    key = u32(vyre.local_id())
    entry = u32(_INVALID_SYMBOL)
    for first_key, first_value, length in ranges:
        entry = vyre.select(key - first_key < length, key - first_key + first_value, entry)
    table[key] = entry
    vyre.barrier(storage=False)
    return table


@vyre.function
def _repack_bits(fields: Sequence[u32], width: int, new_width: int) -> Words:
    """Regroup `fields` of `width` bits into fields of `new_width` bits, most significant first."""

    def align_field(k: int, new_index: int) -> u32:
        shift = (new_index + 1) * new_width - (k + 1) * width
        if shift > 0:
            return fields[k] << shift  # which also drops `_INVALID_SYMBOL`
        return (fields[k] & (WORD_MASK >> (32 - width))) >> -shift

    def build_field(new_index: int) -> u32:
        first = new_index * new_width // width
        last = ((new_index + 1) * new_width - 1) // width
        aligned = [align_field(k, new_index) for k in vyre.unroll(range(first, last + 1))]
        return reduce_or(aligned) & (WORD_MASK >> (32 - new_width))

    return [build_field(index) for index in range(len(fields) * width // new_width)]


@vyre.function
def _store_tile(out: Out, words: Sequence[u32]) -> None:
    """Store each invocation's `words` in `out`, staged in shared memory to coalesce the stores."""
    local_id = u32(vyre.local_id())
    vector_count = len(words) * _WORKGROUP_SIZE // 4
    tile = vyre.shared(u32, 4 * vector_count)
    if len(words) % 4 == 0:
        vyre.store_run(tile, local_id, words)
    else:
        for k, word in enumerate(words):
            tile[local_id * len(words) + k] = word
    vyre.barrier(storage=False)
    for first in vyre.unroll(range(0, vector_count, _WORKGROUP_SIZE)):
        if first + local_id < vector_count:
            vector_index = u32(vyre.workgroup_id()) * vector_count + first + local_id
            store_words(out, vector_index, vyre.load_run(tile, first + local_id, 4))
