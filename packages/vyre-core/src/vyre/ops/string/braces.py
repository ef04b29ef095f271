"""Bracket depths and line numbers, computed by one scan."""

from typing import Any, NamedTuple

import vyre
from vyre import u32
from vyre.ops.kit.arguments import Data, Result, Where, parse_bytes
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State
from vyre.ops.string.family import family
from vyre.plans import Array, plan, shorten
from vyre_spec import U32, Monoid


class BraceDepths(NamedTuple):
    """The three u32 arrays that `prefix_brace` returns."""

    brace_depths: Result
    nested_depths: Result
    newline_sums: Result


@vyre.function
def _combine_bracket_counts(earlier: State, later: State) -> State:
    """Combine the (unmatched closers, unmatched openers) of the texts `earlier` and `later`.

    Any text reduces to closers followed by openers. The number of openers is its final depth.
    """
    closers, openers = earlier
    later_closers, later_openers = later
    junction_depth = max(openers, later_closers)
    return closers + junction_depth - openers, junction_depth - later_closers + later_openers


@vyre.function
def _combine_states(earlier: State, later: State) -> State:
    braces, nested = [_combine_bracket_counts(earlier[k : k + 2], later[k : k + 2]) for k in (0, 2)]
    return (*braces, *nested, earlier[4] + later[4])


@vyre.function
def _classify_byte(_: u32, byte: u32) -> State:
    close_brace, open_brace, close_paren, open_paren, newline = [byte == c for c in b"}{)(\n"]
    return close_brace, open_brace, close_brace | close_paren, open_brace | open_paren, newline


@vyre.function
def _extract_depths(_: u32, exclusive: State, *rest: Any) -> State:
    return exclusive[1], exclusive[3], exclusive[4]


def _constrain_counts(state: State) -> State:
    """Reduce the counts of `state` so that sums of them do not overflow in monoid law checks."""
    return tuple(count >> 2 for count in state)


_DEPTHS = Monoid(
    "bracket depths and lines", (U32,) * 5, (0,) * 5, _combine_states, bound=_constrain_counts
)


@family.op(_DEPTHS)
def prefix_brace(data: Data, *, backend: Where = None) -> BraceDepths:
    """Return the bracket depths and the line number at each byte of `data`.

    `brace_depths[i]` is the depth of `{}` before byte i, and `nested_depths[i]` the combined depth
    of `{}` and `()`; a closer at depth 0 is ignored. `newline_sums` has `len(data) + 1` entries:
    the number of newlines before each offset.
    """
    return BraceDepths(*_prefix_brace(parse_bytes("data", data), backend=backend))


@plan
def _prefix_brace(data: Array) -> tuple[Array, ...]:
    count = data.length + 1
    result_types = [U32] * 3
    braces, nested, lines = scanned(
        _DEPTHS, count, (data,), result_types, lift=_classify_byte, output_op=_extract_depths
    )
    return shorten(braces, data.length), shorten(nested, data.length), lines
