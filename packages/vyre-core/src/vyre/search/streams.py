"""Runs the searches of a scan in lockstep, and maps their matches to file offsets."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.ops.automata.text import Text
from vyre.search.contents import Contents
from vyre.search.transcoding import TranscodedText, Transcoding

type Rows = NDArray[np.int64]
"""Rows of pattern index, start and end. Offsets count from the start of the `Contents`."""


class Search(NamedTuple):
    """A set of patterns that are matched against the same transcoding of the text."""

    transcoding: Transcoding | None
    """The conversion to symbols, or None to search the raw bytes of the file."""
    find_rows: Callable[[Text], Sequence[Iterator[Any]]]
    """Returns streams, each with one array of rows for each chunk of the text."""
    pattern_indices: Sequence[int]
    """Maps the pattern column of the rows to the caller's numbering."""
    ascii_search: "Search | None" = None
    """A faster equivalent for contents that are all ASCII."""


class MatchStream:
    """Adapts `batches`, the engine's rows for each chunk of `text`, to ranges of file bytes."""

    def __init__(
        self,
        text: Text,
        batches: Iterator[Any],
        pattern_indices: Sequence[int],
        transcoded: TranscodedText | None,
    ) -> None:
        self._text = text
        self._batches = zip(text.iter_chunks(), batches, strict=True)
        self._pattern_indices = np.array(pattern_indices)
        self._transcoded = transcoded
        self._buffered: Rows = np.empty((0, 3), np.int64)
        self._searched_stop = 0
        """Every match that starts below this offset has been buffered."""

    def take_rows(self, stop: int) -> Rows:
        """Remove and return the matches that start below `stop`, ordered by start."""
        parts = [self._buffered]
        while self._searched_stop < stop and (batch := next(self._batches, None)):
            (_, symbol_stop), rows = batch
            parts.append(self._convert_rows(rows))
            if symbol_stop:
                self._searched_stop = self._map_offsets(np.array([symbol_stop]), is_end=True).item()
        rows = np.concat(parts)
        row_count = np.searchsorted(rows[:, 1], stop)
        self._buffered = rows[row_count:].copy()
        return rows[:row_count]

    def _convert_rows(self, rows: Rows) -> Rows:
        origins = 0 if self._text.offsets is None else np.asarray(self._text.offsets)[rows[:, 0]]
        converted = np.empty((len(rows), 3), np.int64)
        converted[:, 0] = self._pattern_indices[rows[:, -3]]
        converted[:, 1] = self._map_offsets(origins + rows[:, -2], is_end=False)
        converted[:, 2] = self._map_offsets(origins + rows[:, -1], is_end=True)
        return converted

    def _map_offsets(self, offsets: Rows, *, is_end: bool) -> Rows:
        return self._transcoded.map_offsets(offsets, is_end=is_end) if self._transcoded else offsets


def open_streams(contents: Contents, searches: Sequence[Search]) -> list[MatchStream]:
    streams = []
    is_ascii = any(search.ascii_search for search in searches) and contents.is_ascii()
    for search in searches:
        transcoding, find_rows, *_ = (
            search.ascii_search if is_ascii and search.ascii_search else search
        )
        transcoded = TranscodedText(contents, transcoding) if transcoding else None
        text = transcoded.create_text() if transcoded else contents.text
        for batches in find_rows(text):
            streams.append(MatchStream(text, batches, search.pattern_indices, transcoded))
    return streams
