"""Matrix transpose through shared-memory tiles, so that both loads and stores are coalesced."""

from typing import Any

import vyre
from vyre import Const, In, Out, u32
from vyre.ops.data_movement.family import family
from vyre.ops.kit.arguments import ArrayLike, Result, Where, parse_array
from vyre.ops.kit.swar import low_bit_mask, reduce_or
from vyre.ops.kit.word_access import load_unaligned_words, store_words
from vyre.plans import Array, Size, empty, pieces, plan, unless, when
from vyre_spec import ArgumentError

_WORKGROUP_SIZE = 256
_TILE_SIZE = 32
_TILE_WIDTH_WORDS = 16


@family.op()
def transpose(a: ArrayLike, *, backend: Where = None) -> Result:
    """Return the transpose of the matrix `a`."""
    a = parse_array("a", a)
    if a.ndim != 2:
        raise ArgumentError(f"a must be 2-dimensional, but has shape {a.shape}", "pass a matrix")
    return _transpose(a.reshape((a.size,)), *a.shape, backend=backend).reshape(a.shape[::-1])


@plan
def _transpose(a: Array, rows: Size, columns: Size) -> Array:
    out = empty(a.element, a.length)
    per_word = 4 // a.element.stride
    is_narrow = (_TILE_SIZE // 2 - rows) + (_TILE_SIZE // 2 - columns)
    height = (_TILE_SIZE - 1) * per_word
    width = _TILE_WIDTH_WORDS * per_word
    for source in pieces(a.length, [a]):
        for destination in pieces(a.length, [a]):
            arguments = (
                source.of(a),
                destination.of(out),
                source.start,
                destination.start,
                rows,
                columns,
            )
            for _ in when(is_narrow):
                _transpose_untiled[destination.count](*arguments)
            for _ in unless(is_narrow):
                if per_word > 1:
                    tile_count = rows.div_ceil(height) * columns.div_ceil(width)
                    _transpose_packed_tiles[tile_count * _WORKGROUP_SIZE](per_word, *arguments)
                else:
                    tile_count = rows.div_ceil(_TILE_SIZE) * columns.div_ceil(_TILE_SIZE)
                    _transpose_element_tiles[tile_count * _WORKGROUP_SIZE](*arguments)
    return out


@vyre.kernel(bounds="zero")
def _transpose_untiled(
    a: In, out: Out, a_base: u32, out_base: u32, rows: u32, columns: u32
) -> None:
    """Transpose `a` into `out` directly, for a matrix so narrow that tiles are mostly empty.

    The matrix has `rows` rows and `columns` columns. `a` and `out` are chunks that start at the
    elements `a_base` and `out_base`.
    """
    i = u32(vyre.invocation_id())
    source = (out_base + i) % rows * columns + (out_base + i) // rows - a_base
    if source < len(a):
        out[i] = a[source]


@vyre.function
def _get_tile_origin(columns: u32, height: int, width: int) -> tuple[u32, u32]:
    """Return the first row and column of this workgroup's tile of `height` by `width` elements.

    The matrix has `columns` columns.
    """
    tile_row, tile_column = divmod(u32(vyre.workgroup_id()), (columns - 1) // width + 1)
    return tile_row * height, tile_column * width


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _transpose_element_tiles(
    a: In, out: Out, a_base: u32, out_base: u32, rows: u32, columns: u32
) -> None:
    tile = vyre.shared(a.dtype, _TILE_SIZE * (_TILE_SIZE + 1))
    top, left = _get_tile_origin(columns, _TILE_SIZE, _TILE_SIZE)
    first_row, x = divmod(u32(vyre.local_id()), _TILE_SIZE)
    tile_rows = [first_row + k for k in range(0, _TILE_SIZE, _WORKGROUP_SIZE // _TILE_SIZE)]
    for y in tile_rows:
        tile[y * (_TILE_SIZE + 1) + x] = a[(top + y) * columns + left + x - a_base]
    vyre.barrier()
    for y in tile_rows:
        row = top + x
        column = left + y
        if (row < rows) & (column < columns) & (row * columns + column - a_base < len(a)):
            out[column * rows + row - out_base] = tile[x * (_TILE_SIZE + 1) + y]


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _transpose_packed_tiles(
    per_word: Const[int], a: In, out: Out, a_base: u32, out_base: u32, rows: u32, columns: u32
) -> None:
    """Transpose `a`, which packs `per_word` elements in a word, storing whole words if possible.

    `out`, `a_base`, `out_base`, `rows` and `columns` are as in `_transpose_untiled`. A tile stores
    the output words that start in it, so it loads extra rows. The last of each 32 invocations
    stores the elements that precede the first whole word of an output row.
    """
    element_bytes = 4 // per_word
    local_id = u32(vyre.local_id())
    tile = vyre.shared(u32, _TILE_SIZE * (per_word * _TILE_WIDTH_WORDS + 1))
    top, left = _get_tile_origin(columns, (_TILE_SIZE - 1) * per_word, _TILE_WIDTH_WORDS * per_word)

    def get_tile_index(y: u32, word: Any) -> Any:
        return y * _TILE_WIDTH_WORDS + y // per_word + word  # padded against bank conflicts

    for y in [local_id // 4 + k for k in range(0, _TILE_SIZE * per_word, _WORKGROUP_SIZE // 4)]:
        start = ((top + y) * columns + left - a_base) * element_bytes + local_id % 4 * 16
        for k, word in enumerate(load_unaligned_words(a, start, 4)):
            tile[get_tile_index(y, local_id % 4 * 4 + k)] = word
    vyre.barrier(storage=False)

    group, lane = divmod(local_id, _TILE_SIZE)
    columns_per_group = _TILE_WIDTH_WORDS * per_word * _TILE_SIZE // _WORKGROUP_SIZE
    if lane == _TILE_SIZE - 1 and top:
        return
    for x in range(group * columns_per_group, min((group + 1) * columns_per_group, columns - left)):
        y = ((lane + 1) % _TILE_SIZE - 1) * per_word + -((left + x) * rows) % per_word
        row = top + y
        bits = 8 * element_bytes
        source = row * columns + left + x - a_base
        destination = (left + x) * rows + row - out_base
        last = source + (per_word - 1) * columns
        if (row < rows - (per_word - 1)) & (source < len(a)) & (last < len(a)):
            words = [tile[get_tile_index(y + k, x // per_word)] for k in range(per_word)]
            parts = [(word >> (x % per_word * bits)) & low_bit_mask(bits) for word in words]
            packed_word = reduce_or([part << (k * bits) for k, part in enumerate(parts)])
            store_words(out, destination // per_word, [packed_word])
        else:
            for step in range(per_word):
                if (row + step < rows) & (source + step * columns < len(a)):
                    out[destination + step] = a[source + step * columns]
