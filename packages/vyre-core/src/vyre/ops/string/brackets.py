"""Bracket matching, by a stable sort on depth.

A bracket's level is the depth just outside it. Within a level, openers and closers alternate, so
the sort makes each opener adjacent to its closer.
"""

from typing import Any

import vyre
from vyre import In, Out, i64, u32
from vyre.ops.kit.arguments import Data, Result, Where, parse_bytes
from vyre.ops.kit.mapping import INVALID_INDEX, make_filled_array
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.radix_sort import radix_sort_pairs
from vyre.ops.kit.scanning import scan_and_scatter
from vyre.ops.kit.states import State
from vyre.ops.kit.windows import load_across_chunks
from vyre.ops.string.family import family
from vyre.plans import Array, empty, pieces, plan, read, shorten
from vyre_spec import I64, U32

_OPENERS = b"([{"
_CLOSERS = b")]}"
_BRACKET_COUNTS = make_sum_monoid(U32, 2)
"""The monoid that counts openers and closers."""


@family.op(_BRACKET_COUNTS)
def match_brackets(data: Data, *, backend: Where = None) -> Result:
    """Return the offset of the matching bracket of each byte of `data` as i64, or -1.

    The brackets are `()`, `[]` and `{}`. A closer ends the innermost open bracket of any kind, and
    the two match if they are of the same kind. So `{(]}` matches only its braces, and `([)]`
    nothing. A closer with no open bracket has no match, nor has an unclosed opener. Quotes and
    comments get no special treatment. This synchronizes with the device, to read the number of
    brackets.
    """
    return _match_brackets(parse_bytes("data", data), backend=backend)


@plan
def _match_brackets(data: Array) -> Array:
    columns = tuple(empty(U32, data.length) for _ in range(3))
    totals = scan_and_scatter(
        columns, _BRACKET_COUNTS, data.length, (data,), lift=_classify_byte, output_op=_emit_bracket
    )
    count = read(totals, 0) + read(totals, 1)
    brackets = radix_sort_pairs(*[shorten(column, count) for column in columns])
    partners = make_filled_array(I64, data.length, -1)
    for chunk in pieces(count, brackets):
        current_chunk = chunk.slice_arrays(brackets)
        next_chunk = chunk.next.slice_arrays(brackets)
        for window in pieces(data.length, [partners]):
            _link_partners[chunk.count](
                current_chunk, next_chunk, window.of(partners), window.start
            )
    return partners


@vyre.function
def _classify_byte(_: u32, byte: u32) -> State:
    return any(byte == c for c in _OPENERS), any(byte == c for c in _CLOSERS)


@vyre.function
def _emit_bracket(i: u32, exclusive: State, inclusive: State, byte: u32) -> Any:
    """Return the output index, level, offset and value of `byte`, if it is a bracket.

    Otherwise the index is `INVALID_INDEX`. `exclusive` and `inclusive` count the openers and
    closers before and through offset `i`. Negative levels wrap, and stay distinct.
    """
    output_index = vyre.select(sum(inclusive) > sum(exclusive), sum(exclusive), INVALID_INDEX)
    return output_index, exclusive[0] - inclusive[1], i, byte


@vyre.kernel(bounds="zero")
def _link_partners(
    brackets: tuple[In, ...], next_chunk: tuple[In, ...], partners: Out[i64], base: u32
) -> None:
    """Store in `partners` the offsets of each adjacent opener and closer of one level and kind.

    `brackets` has columns of levels, offsets and bytes, which `next_chunk` continues. `partners` is
    the chunk that starts at offset `base`.
    """
    k = u32(vyre.invocation_id())
    level, offset, byte = [column[k] for column in brackets]
    next_level, next_offset, next_byte = [
        load_across_chunks(column, next_column, k + 1)
        for column, next_column in zip(brackets, next_chunk, strict=True)
    ]
    kinds = zip(_OPENERS, _CLOSERS, strict=True)
    if level == next_level and any(
        (byte == opener) & (next_byte == closer) for opener, closer in kinds
    ):
        closer_offset = i64(next_offset)
        opener_offset = i64(offset)
        partners[offset - base] = closer_offset
        partners[next_offset - base] = opener_offset
