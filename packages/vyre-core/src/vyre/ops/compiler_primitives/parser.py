"""Table-driven LL(1) parsing, with one invocation per token stream.

The streams are parsed twice: to measure their derivations, and then to write them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import vyre
from vyre import In, InOut, Out, i32, i64, u32
from vyre.ops.compiler_primitives.family import family
from vyre.ops.compiler_primitives.grammar import Grammar
from vyre.ops.kit.arguments import ArrayLike, Batch, Result, Where, parse_batch, parse_int
from vyre.ops.kit.mapping import set_flag, to_index
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.offsets import check_offsets
from vyre.ops.kit.reduction import transform_reduce
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.ops.kit.states import State
from vyre.plans import Array, Size, empty, let, plan, read, repeat, until, zeros
from vyre.ragged import Ragged
from vyre_spec import I64, U32, U64, ArgumentError
from vyre_spec.limits import U32_MAX

_STACK_ROW = 4
"""The parser states have one column per stream. The rows before the stack hold the token position,
the stack depth, the output position and the error flag."""
_MAX_STATE_WORDS = 1 << 24
"""The total size of the parser states of one group of streams."""
_MAX_ITERATIONS_PER_DISPATCH = 60_000
"""Below Mesa's limit on loop iterations."""


class Parses(NamedTuple):
    """The result of `recursive_descent` with `status=True`."""

    derivations: Ragged
    errors: Result


@family.op()
def recursive_descent(
    tokens: Batch,
    table: ArrayLike,
    productions: Sequence[Sequence[int]],
    start: int = 0,
    max_depth: int = 128,
    status: bool = False,
    *,
    backend: Where = None,
) -> Ragged | Parses:
    """Return the leftmost derivation of each stream in `tokens`, as u32 indices into `productions`.

    A production lists its symbols: a token as itself, and nonterminal k as `~k`. `table[k, token]`
    is the production that expands k when `token` is the lookahead, or -1; the last column is for
    the end of the stream. Parsing begins with nonterminal `start`. A stream fails to parse if the
    stack exceeds `max_depth` symbols.

    A stream that does not parse is an error. With `status`, the result is instead the partial
    derivations, and for each stream the offset of the offending token, or -1.
    """
    grammar = Grammar.from_table(table, productions)
    start = parse_int("start", start, maximum=len(grammar.table) - 1)
    sizes = grammar.table.shape[1], grammar.table.size, start, parse_int("max_depth", max_depth, 1)
    max_steps = _MAX_ITERATIONS_PER_DISPATCH // (max(map(len, grammar.productions), default=0) + 2)
    *derivations, errors = _recursive_descent(
        *parse_batch("tokens", tokens, U32),
        grammar.pack_tables(),
        *sizes,
        max_steps,
        backend=backend,
    )
    if status:
        return Parses(Ragged(*derivations), errors)
    offsets = np.asarray(errors)
    for stream in np.flatnonzero(offsets >= 0)[:1]:
        cause = f"stream {stream} does not parse at token {offsets[stream]}"
        fix = "correct the stream, raise max_depth if it is deeply nested, or pass status=True"
        raise ArgumentError(cause, fix)
    return Ragged(*derivations)


@plan
def _recursive_descent(
    tokens: Array,
    offsets: Array,
    grammar: Array,
    column_count: Size,
    table_size: Size,
    start: Size,
    max_depth: Size,
    max_steps: Size,
) -> tuple[Array, ...]:
    offsets = check_offsets(offsets, tokens.length)
    stream_count = let(offsets.length - 1)
    lengths = empty(U32, stream_count)
    errors = empty(I64, stream_count)
    group_size = let((let(_MAX_STATE_WORDS) // (max_depth + _STACK_ROW)).max(1))

    def parse_streams(starts: Array, out: Array) -> None:
        for group in repeat(stream_count.div_ceil(group_size)):
            first_stream = let(group * group_size)
            count = let((stream_count - first_stream).min(group_size))
            parser_states = empty(U32, count * (max_depth + _STACK_ROW))
            _initialize_parsers[count](parser_states, starts, first_stream, count, start)
            for _ in repeat(U32_MAX):
                is_incomplete = zeros(U32, 1)
                sizes = (first_stream, count, column_count, table_size, max_steps)
                _advance_parsers[count](
                    tokens, offsets, grammar, parser_states, out, is_incomplete, *sizes
                )
                until(1 - read(is_incomplete))
            _store_results[count](parser_states, lengths, errors, first_stream, count)

    parse_streams(zeros(U32, 0), zeros(U32, 0))
    total = transform_reduce(
        make_sum_monoid(U64), stream_count, (lengths,), [U32], output_op=_check_total_length
    )[0]
    starts = counts_to_offsets(lengths)
    out = empty(U32, read(total))
    parse_streams(starts, out)
    return out, starts, errors


@vyre.function
def _check_total_length(total: State) -> State:
    if total[0] > U32_MAX:
        vyre.trap("the total length of the derivations exceeds the u32 maximum 4294967295")
    return total


@vyre.kernel(bounds="zero")
def _initialize_parsers(
    parser_states: Out[u32], starts: In[u32], first_stream: u32, stream_count: u32, start: u32
) -> None:
    """Push the nonterminal `start`, and set each stream's output position from `starts`.

    `parser_states` has a column for each of the `stream_count` streams from `first_stream` on.
    """
    stream = u32(vyre.invocation_id())
    for row, word in enumerate((0, 1, starts[first_stream + stream], 0, ~start)):
        parser_states[row * stream_count + stream] = word


@vyre.kernel(bounds="zero")
def _store_results(
    parser_states: In[u32],
    lengths: Out[u32],
    errors: Out[i64],
    first_stream: u32,
    stream_count: u32,
) -> None:
    """Store each stream's final output position in `lengths`, and its error offset in `errors`.

    `parser_states` has a column for each of the `stream_count` streams from `first_stream` on.
    """
    stream = u32(vyre.invocation_id())
    position, _, output_position, failed = [
        parser_states[row * stream_count + stream] for row in range(_STACK_ROW)
    ]
    error_offset = i64(position) if failed else -1
    lengths[first_stream + stream] = output_position
    errors[first_stream + stream] = error_offset


@vyre.kernel(workgroup_size=64, bounds="zero")
def _advance_parsers(
    tokens: In,
    offsets: In[u32],
    grammar: In[i32],
    parser_states: InOut[u32],
    out: Out[u32],
    is_incomplete: InOut[u32],
    first_stream: u32,
    stream_count: u32,
    column_count: u32,
    table_size: u32,
    max_steps: u32,
) -> None:
    """Run each parser for up to `max_steps`, and set `is_incomplete` if one is unfinished.

    `parser_states` has a column for each of the `stream_count` streams from `first_stream` on,
    which `offsets` delimits in `tokens`. `grammar` starts with the parse table, which has
    `table_size` entries in `column_count` columns. Derivations are written to `out`.
    """
    stream = u32(vyre.invocation_id())
    first_token = offsets[first_stream + stream]
    length = offsets[first_stream + stream + 1] - offsets[first_stream + stream]
    position, depth, output_position, failed = [
        parser_states[row * stream_count + stream] for row in range(_STACK_ROW)
    ]
    stack_capacity = len(parser_states) // stream_count - _STACK_ROW

    def get_stack_index(level: u32) -> u32:
        return (_STACK_ROW + level) * stream_count + stream

    for _ in range(max_steps):
        if failed or depth == 0:
            break
        token = to_index(tokens[first_token + position]) if position < length else column_count - 1
        is_valid_token = token < column_count - 1 or position == length
        symbol = i32(parser_states[get_stack_index(depth - 1)])
        production = grammar[u32(~symbol) * column_count + token] if symbol < 0 else -1
        if symbol >= 0 and u32(symbol) == token and position < length:
            position += 1
            depth -= 1
        elif production < 0 or not is_valid_token:
            failed = u32(1)
        else:
            stop = u32(grammar[table_size + u32(production) + 1])
            count = stop - u32(grammar[table_size + u32(production)])
            if depth - 1 + count > stack_capacity:
                failed = u32(1)
                break
            for k in range(count):
                parser_states[get_stack_index(depth - 1 + k)] = u32(grammar[stop - 1 - k])
            out[output_position] = u32(production)
            depth = depth - 1 + count
            output_position += 1
    if depth == 0 and position < length:
        failed = u32(1)
    if depth and not failed:
        set_flag(is_incomplete)
    for row, word in enumerate((position, depth, output_position, failed)):
        parser_states[row * stream_count + stream] = word
