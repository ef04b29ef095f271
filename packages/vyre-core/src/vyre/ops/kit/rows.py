"""Row-major 2-dimensional arrays in plans, such as one digest for each item of a batch."""

import math
from collections.abc import Iterator
from dataclasses import replace

import vyre
from vyre import In, Out, u32
from vyre.ops.kit.word_access import store_words
from vyre.ops.kit.words import Words
from vyre.plans import Array, Piece, Size, empty, let, pieces
from vyre_spec import BYTES, plans


def iter_row_chunks(row_count: Size, row_bytes: Size | int) -> Iterator[Piece]:
    """Yield chunks of `row_count` rows of `row_bytes` bytes, each within the binding limit."""
    return pieces(row_count, (), width=row_bytes)


def get_row_chunk(chunk: Piece, array: Array, width: Size | int) -> Array:
    """Return the rows in `chunk` of `array`, which has `width` elements per row."""
    length = let(let(chunk.descriptor.length) * width)
    return replace(array, piece=plans.Piece(index=chunk.descriptor.index, length=length))


def extract_columns(
    source: Array, row_count: Size, width: Size | int, first_column: Size | int, column_count: Size
) -> Array:
    """Return `column_count` columns of `source`, starting at `first_column`.

    `source` has `row_count` rows of `width` bytes.
    """
    out = empty(BYTES, row_count * column_count)
    for chunk in iter_row_chunks(row_count, width):
        arrays = get_row_chunk(chunk, source, width), get_row_chunk(chunk, out, column_count)
        launch = _copy_columns[chunk.count * column_count]
        launch(*arrays, width, first_column, column_count, 0, column_count)
    return out


def set_columns(
    out: Array, row_count: Size, width: Size, first_column: Size, source: Array, source_width: int
) -> None:
    """Copy `row_count` rows of `source` into the rows of `out`, starting at `first_column`.

    Rows have `source_width` bytes in `source` and `width` in `out`. Excess columns are dropped.
    """
    column_count = let((width - first_column).min(source_width))
    for chunk in iter_row_chunks(row_count, width.max(source_width)):
        arrays = get_row_chunk(chunk, source, source_width), get_row_chunk(chunk, out, width)
        launch = _copy_columns[chunk.count * column_count]
        launch(*arrays, source_width, 0, width, first_column, column_count)


@vyre.kernel(bounds="zero")
def _copy_columns(
    source: In,
    out: Out,
    source_width: u32,
    source_column: u32,
    out_width: u32,
    out_column: u32,
    column_count: u32,
) -> None:
    row, k = divmod(u32(vyre.invocation_id()), column_count)
    out[row * out_width + out_column + k] = source[row * source_width + source_column + k]


@vyre.function
def store_row(data: Out, row: u32, words: Words) -> None:
    """Store `words` as row `row` of the byte array `data`, with the widest aligned stores."""
    width = math.gcd(len(words), 4)
    for k in vyre.unroll(range(0, len(words), width)):
        store_words(data, row * (len(words) // width) + k // width, words[k : k + width])
