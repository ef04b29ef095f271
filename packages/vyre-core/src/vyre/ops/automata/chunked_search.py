"""Regex search over the chunks of a text, carrying DFA states from one chunk to the next."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from vyre.ops.automata.dfa import Table
from vyre.ops.automata.groups import RegexGroup
from vyre.ops.automata.nfa import Context
from vyre.ops.automata.regexes import compute_backward_exit_state, find_regexes
from vyre.ops.automata.rows import (
    NO_OPEN_ENDS,
    OPEN_END,
    Columns,
    Matches,
    build_rows,
    merge_matches,
)
from vyre.ops.automata.text import ALIGNMENT, Text
from vyre.ops.kit.arguments import Result

_LOOKAHEAD_BYTES = 4096
"""The length of the prefix of a chunk that is searched for a synchronizing byte."""
_INITIAL_STATE = np.zeros(1, np.uint32)
_UNKNOWN = -1


class _ChunkResult(NamedTuple):
    matches: Matches
    states: list[Result]
    """The exit states of the forward DFAs, for each group."""
    first_ends: list[Result]


class _PendingChunk(NamedTuple):
    """A chunk whose rows wait for the end of a match that continues in a later chunk."""

    start: int
    result: _ChunkResult | None
    search: Callable[[], _ChunkResult]
    open_ends: Table


def find_regex_rows(groups: Sequence[RegexGroup], text: Text, columns: Columns) -> Iterator[Result]:
    """Yield `columns` of the matches of `groups` in `text`, by the chunk in which they start.

    A chunk's rows are yielded as soon as their ends are known. The chunks that wait behind a long
    match are searched again later, which bounds memory use.
    """
    states: list[Result] = [np.zeros(group.forward.dfa_count, np.uint32) for group in groups]
    pending: deque[_PendingChunk] = deque()
    for (start, stop), backward_states in zip(
        text.iter_chunks(), _iter_backward_states(groups, text), strict=True
    ):
        search = partial(_search_chunk, groups, text, start, stop, states, backward_states)
        result = search()
        if pending:
            first_ends = np.concat(result.first_ends).astype(np.int64)
            for earlier in pending:
                closed = (earlier.open_ends == _UNKNOWN) & (first_ends != OPEN_END)
                earlier.open_ends[closed] = start + first_ends[closed]
        states = result.states
        has_next_chunk = bool(groups) and not text.ends_at(stop)
        open_ends = np.where(np.concat(states), _UNKNOWN, 0) if has_next_chunk else NO_OPEN_ENDS
        pending.append(
            _PendingChunk(start, result if len(pending) < 2 else None, search, open_ends)
        )
        while pending and _UNKNOWN not in pending[0].open_ends:
            complete = pending.popleft()
            matches = (complete.result or complete.search()).matches
            yield build_rows(text, complete.start, matches, columns, complete.open_ends)


def _search_chunk(
    groups: Sequence[RegexGroup],
    text: Text,
    start: int,
    stop: int,
    forward_states: Sequence[Result],
    backward_states: Sequence[Result],
) -> _ChunkResult:
    previous_byte = np.asarray(text.read(start - ALIGNMENT, start))[-1] if start else None
    data = text.load_range(start, stop)
    item_starts = text.mark_item_starts(start, data)
    results = []
    for group, forward_state, backward_state in zip(
        groups, forward_states, backward_states, strict=True
    ):
        tables = group.backward.get_words_for(data), group.forward.get_words_for(data)
        segment_size = text.get_segment_size(
            len(data),
            max(group.backward.reachable_state_count, group.forward.reachable_state_count),
        )
        context = Context.EDGE if previous_byte is None else group.contexts[previous_byte]
        arguments = (
            backward_state,
            forward_state,
            int(context),
            int(text.ends_at(stop)),
            group.first_pattern,
            segment_size,
        )
        results.append(find_regexes(data, item_starts, *tables, *arguments, backend=text.backend))
    has_single_patterns = all(group.forward.dfa_count == 1 for group in groups)
    matches = merge_matches(
        text, [Matches(*result[:2]) for result in results], parts_are_sorted=has_single_patterns
    )
    return _ChunkResult(
        matches, [result[2] for result in results], [result[3] for result in results]
    )


def _iter_backward_states(groups: Sequence[RegexGroup], text: Text) -> Iterator[list[Result]]:
    """Yield, for each chunk of `text`, the states of the backward DFAs of `groups` at its end.

    A synchronizing byte in the prefix of the next chunk usually determines them. Otherwise whole
    chunks are read until a prefix has one.
    """

    def run_backward(start: int, stop: int, backward_states: list[Result]) -> list[Result]:
        data = text.load_range(start, stop)
        item_starts = text.mark_item_starts(start, data)
        return [
            compute_backward_exit_state(
                *(data, item_starts, group.backward.get_words_for(data), backward_state),
                text.get_segment_size(len(data), group.backward.reachable_state_count),
                backend=text.backend,
            )
            for group, backward_state in zip(groups, backward_states, strict=True)
        ]

    initial_states: list[Result] = [_INITIAL_STATE] * len(groups)
    unresolved: list[tuple[int, int]] = []
    chunk_size = text.get_chunk_size()
    for start in count(chunk_size, chunk_size):
        prefix_stop = text.clamp_offset(start + _LOOKAHEAD_BYTES)
        if start < prefix_stop:
            prefix = np.asarray(text.read(start, prefix_stop))
            if not all(group.resets[prefix].any() for group in groups):
                unresolved.append((start, text.clamp_offset(start + chunk_size)))
                continue
        resolved = [
            run_backward(start, prefix_stop, initial_states)
            if start < prefix_stop
            else initial_states
        ]
        while unresolved:
            resolved.append(run_backward(*unresolved.pop(), resolved[-1]))
        yield from reversed(resolved)
        if start >= prefix_stop:
            return
