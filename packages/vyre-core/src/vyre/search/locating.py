"""Converts the engine's rows to `Match` records, with line and column numbers."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.ops.rule.sets import ParsedRules
from vyre.ops.rule.verdicts import compute_verdicts
from vyre.search.contents import Contents
from vyre.search.decoding import UTF8, Bytes
from vyre.search.events import MAX_MATCH_BYTES, Match, Progress
from vyre.search.patterns import PatternSet
from vyre.search.streams import Rows, open_streams

_ROWS_PER_SLICE = 1 << 16


class _Chunk(NamedTuple):
    parts: list[Rows]
    """The rows of each stream, sorted by start."""
    start: int
    data: Bytes
    """The bytes of the chunk, and up to `MAX_MATCH_BYTES` after it."""
    is_line_break: NDArray[np.bool_]
    lines_before: int
    """The number of line breaks before `start` in the file that contains `start`."""
    last_newline: int
    size: int


def find_matches(contents: Contents, patterns: PatternSet) -> Iterator[Match | Progress]:
    """Yield the matches of `patterns` in `contents` by offset, and a `Progress` per chunk."""
    for chunk in _iter_chunks(contents, patterns):
        rows = chunk.parts[0]
        if len(chunk.parts) > 1:
            rows = np.concat(chunk.parts)
            rows = rows[np.argsort(rows[:, 1] * len(patterns.names) + rows[:, 0], kind="stable")]
        yield from _locate_matches(contents, patterns, chunk, rows)
        yield Progress(0, chunk.size)


def find_rule_matches(
    contents: Contents, patterns: PatternSet, rules: ParsedRules
) -> Iterator[Match | Progress]:
    """Yield a `Progress` per chunk, then a `Match` for each of `rules` that holds for a file.

    The rules are evaluated on the matches of `patterns` in the files of `contents`.
    """
    names = patterns.names
    counts = np.zeros((len(contents.paths), len(names)), np.int64)
    first_matches: dict[tuple[int, str | None], Match] = {}
    for chunk in _iter_chunks(contents, patterns):
        for rows in chain.from_iterable(map(_iter_row_slices, chunk.parts)):
            count_indices = _find_file_indices(contents, rows) * len(names) + rows[:, 0]
            count_indices, row_indices, new_counts = np.unique(
                count_indices, return_index=True, return_counts=True
            )
            first_rows = rows[row_indices[counts.flat[count_indices] == 0]]
            file_indices = _find_file_indices(contents, first_rows).tolist()
            matches = zip(
                file_indices, _locate_matches(contents, patterns, chunk, first_rows), strict=True
            )
            first_matches |= {(file_index, match.pattern): match for file_index, match in matches}
            counts.flat[count_indices] += new_counts
        yield Progress(0, chunk.size)
    verdicts = compute_verdicts(counts, np.diff(contents.offsets), rules)
    for file_index, rule in np.argwhere(verdicts).tolist():
        rule_matches = [
            first_matches[file_index, name]
            for name in rules.patterns_by_rule[rule]
            if (file_index, name) in first_matches
        ]
        empty_match = Match(contents.paths[file_index], 1, 1, 0, 0, b"", None)
        yield min(rule_matches, default=empty_match)._replace(rule=rules.names[rule])


def _find_file_indices(contents: Contents, rows: Rows) -> Rows:
    return np.searchsorted(contents.offsets, rows[:, 1], side="right") - 1


def _iter_row_slices(rows: Rows) -> Iterator[Rows]:
    return (rows[first : first + _ROWS_PER_SLICE] for first in range(0, len(rows), _ROWS_PER_SLICE))


def _iter_chunks(contents: Contents, patterns: PatternSet) -> Iterator[_Chunk]:
    line_count = 0
    last_newline = -1
    streams = open_streams(contents, patterns.searches)
    for start, stop in contents.text.iter_chunks():
        parts = [stream.take_rows(stop) for stream in streams]
        data = contents.read_bytes(start, stop + MAX_MATCH_BYTES)
        is_last = contents.text.ends_at(stop)
        needs_lines = not is_last or any(map(len, parts))
        is_line_break = _mark_line_breaks(contents, start, data if needs_lines else data[:0])
        yield _Chunk(parts, start, data, is_line_break, line_count, last_newline, stop - start)
        if not is_last:
            file_start = int(contents.offsets[contents.offsets <= stop][-1])
            is_newline = is_line_break[max(file_start - start, 0) : stop - start]
            line_count *= file_start < start
            if count := int(np.count_nonzero(is_newline)):
                line_count += count
                last_newline = stop - 1 - int(is_newline[::-1].argmax())


def _mark_line_breaks(contents: Contents, start: int, data: Bytes) -> NDArray[np.bool_]:
    """Return a mask of the last byte of each line break in `data`, which is at offset `start`.

    `data` is part of `contents`, which has the encoding of each file.
    """
    mask = UTF8.mark_line_breaks(data)
    for file_index, encoding in contents.encodings.items():
        file_start, file_stop = (contents.offsets[file_index : file_index + 2] - start).tolist()
        if encoding.codec != UTF8.codec and file_stop > 0:
            # In a batch, a chunk can start inside a code unit, which may be a line break.
            first = max(file_start, -(-file_start % encoding.code_unit.itemsize))
            last = max(min(file_stop, len(data)), first, 0)
            file_mask = encoding.mark_line_breaks(contents.read_bytes(start + first, start + last))
            mask[max(first, 0) : last] = file_mask[max(-first, 0) :]
    return mask


def _locate_matches(
    contents: Contents, patterns: PatternSet, chunk: _Chunk, rows: Rows
) -> Iterator[Match]:
    """Yield a `Match` for each of `rows`, which all start in `chunk`.

    The rows are matches of `patterns` in the files of `contents`.
    """
    if not len(rows):
        return
    newlines = np.append(chunk.last_newline, np.flatnonzero(chunk.is_line_break) + chunk.start)
    text_starts = contents.offsets.copy()
    for file_index, encoding in contents.encodings.items():
        text_starts[file_index] += len(encoding.bom)
    wide_encodings = {
        file_index: encoding
        for file_index, encoding in contents.encodings.items()
        if encoding.codec != UTF8.codec
    }
    paths = contents.paths
    names = patterns.names
    data = chunk.data.data
    for row_slice in _iter_row_slices(rows):
        file_indices = _find_file_indices(contents, row_slice)
        pattern_indices, starts, ends = row_slice.T
        file_starts = contents.offsets[file_indices]
        newline_counts = np.searchsorted(newlines[1:], starts)
        lines = 1 + newline_counts - np.searchsorted(newlines[1:], file_starts)
        lines[file_starts < chunk.start] += chunk.lines_before
        columns = np.maximum(
            starts - np.maximum(newlines[newline_counts], text_starts[file_indices] - 1), 1
        )
        data_starts = starts - chunk.start
        data_stops = data_starts + np.minimum(ends - starts, MAX_MATCH_BYTES)
        arrays = (
            file_indices,
            lines,
            columns,
            starts - file_starts,
            ends - file_starts,
            data_starts,
            data_stops,
            pattern_indices,
        )
        table = [array.tolist() for array in arrays]
        for file_index, line, column, start, end, data_start, data_stop, pattern_index in zip(
            *table, strict=True
        ):
            matched_bytes = data[data_start:data_stop].tobytes()
            if file_index in wide_encodings and pattern_index not in patterns.binary_indices:
                encoding = wide_encodings[file_index]
                matched_bytes = matched_bytes.decode(encoding.codec, encoding.errors).encode()
            yield Match(
                paths[file_index], line, column, start, end, matched_bytes, names[pattern_index]
            )
