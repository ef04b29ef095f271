"""Runs `re` itself, for the few regexes that have no automaton over Unicode characters."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vyre.ops.automata.nfa import Atom
from vyre.ops.automata.text import Text
from vyre.search.alphabet import Intervals
from vyre.search.decoding import LF, UTF32, CodePoints, from_code_points
from vyre.search.transcoding import Transcoding

AS_UTF32 = Transcoding(
    partial(str.encode, encoding=UTF32.codec, errors=UTF32.errors),
    UTF32,
    translates_newlines=True,
    preserves_ascii=False,
)
_CHARACTER_SIZE = UTF32.code_unit.itemsize
_LOOKAHEAD_STEP = 1 << 16
_ANCHOR_LOOKAHEAD = 2
"""The characters that `$` reads: a line break, and whether the text ends after it."""


class HostRegex:
    """A search with `re`. `atoms` are those of `pattern`, and `max_length` bounds its matches."""

    def __init__(
        self, pattern: re.Pattern[str], atoms: Collection[Atom], max_length: int, *, by_line: bool
    ) -> None:
        self._pattern = pattern
        self._max_length = max_length
        self._by_line = by_line
        self._intervals = Intervals(atoms)
        self._is_matchable = self._intervals.is_matched.any(axis=0)
        self._is_matchable[LF] &= not by_line

    def find_rows(self, text: Text) -> Iterator[NDArray[np.int64]]:
        """Yield the rows of each chunk of `text`, which is `AS_UTF32`, like `find_regex_rows`."""
        is_batch = text.offsets is not None
        # A single file has no upper bound here, as its length is not known yet.
        offsets = np.asarray(text.offsets).tolist() if is_batch else [0, np.iinfo(np.int64).max]
        files = list(pairwise(offset // _CHARACTER_SIZE for offset in offsets))
        resume = 0
        for chunk in text.iter_chunks():
            chunk_start, chunk_stop = (offset // _CHARACTER_SIZE for offset in chunk)
            spans = []
            for file_index, (file_start, file_stop) in enumerate(files):
                start = max(resume, chunk_start, file_start)
                stop = min(chunk_stop, file_stop)
                if start >= stop:
                    continue
                for span in self._find_spans(text, start, stop, file_start, file_stop):
                    spans.append((file_index, 0, span[0] - file_start, span[1] - file_start))
                    resume = span[1]
            rows = np.array(spans, np.int64).reshape(-1, 4)
            rows[:, 2:] *= _CHARACTER_SIZE
            yield rows if is_batch else rows[:, 1:]

    def _find_spans(
        self, text: Text, start: int, stop: int, file_start: int, file_stop: int
    ) -> Iterator[tuple[int, int]]:
        """Yield the non-empty matches that start in `range(start, stop)`, in characters.

        The file occupies `range(file_start, file_stop)` of `text`.
        """
        line_start = max(start - 1, file_start)  # anchors read the previous character
        reach = self._find_reach(text, stop, min(stop + self._max_length, file_stop))
        window_stop = min(reach + _ANCHOR_LOOKAHEAD, file_stop)
        window = from_code_points(_read_code_points(text, line_start, window_stop))
        for line in window.split("\n") if self._by_line else [window]:
            if start - line_start <= len(line):
                for match in self._pattern.finditer(line, max(start - line_start, 0)):
                    if line_start + match.start() >= stop:
                        return
                    if match.end() > match.start():
                        yield line_start + match.start(), line_start + match.end()
            line_start += len(line) + 1

    def _find_reach(self, text: Text, start: int, stop: int) -> int:
        """Return the first offset in `text` from `start` that no match can cross, or `stop`."""
        while len(window := _read_code_points(text, start, min(start + _LOOKAHEAD_STEP, stop))):
            indices = np.searchsorted(self._intervals.starts, window, side="right") - 1
            if not (is_matchable := self._is_matchable[indices]).all():
                return start + int(is_matchable.argmin())
            start += len(window)
        return start


def _read_code_points(text: Text, start: int, stop: int) -> CodePoints:
    data = text.read(start * _CHARACTER_SIZE, text.clamp_offset(stop * _CHARACTER_SIZE))
    return np.asarray(data).view(UTF32.code_unit)
