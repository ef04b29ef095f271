"""Finds high-entropy spans: a scan marks their bytes, and a regex finds the runs of marks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

import vyre
from vyre import In, f32, u32
from vyre.ops import stats
from vyre.ops.automata.patterns import Regexes
from vyre.ops.automata.rows import SPAN, Columns
from vyre.ops.automata.text import ALIGNMENT, NO_WORDS, Text, parse_text
from vyre.ops.detect.family import family
from vyre.ops.kit.arguments import Batch, Data, Result, Where, parse_int
from vyre.ops.kit.monoids import extreme
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State
from vyre.ops.kit.windows import copy_range
from vyre.plans import Array, Size, plan
from vyre_spec import BYTES, U32, ArgumentError

_MAX_END = extreme("max", U32)
_MAX_CHUNK_SIZE = 1 << 26
"""Lower than the default, because each byte of text needs an f32 for its entropy."""


@family.op(_MAX_END)
def high_entropy_window(
    data: Data | Batch, window: int = 64, threshold: float = 5.0, *, backend: Where = None
) -> Result:
    """Find the spans of `data` covered by `window`-byte windows of high entropy.

    High means at least `threshold` bits. The entropy is that of `stats.entropy`: at most log2(n)
    bits for a window of n bytes. Windows that overlap or are adjacent merge into one span.
    """
    if not isinstance(threshold, Real) or not 0 <= threshold <= 8:
        raise ArgumentError(f"threshold is {threshold!r:.40}", "pass a number of bits from 0 to 8")
    text = parse_text(data, backend)
    search = EntropySearch(parse_int("window", window, 1, stats.MAX_WINDOW_SIZE), float(threshold))
    return text.concatenate_results(search.find_rows(text, SPAN))


@dataclass(frozen=True)
class EntropySearch:
    window: int = 64
    threshold: float = 5.0

    def find_rows(self, text: Text, columns: Columns) -> Iterator[Result]:
        def read_marks(start: int, stop: int) -> Result:
            load_start = max(start - self.window, 0) // ALIGNMENT * ALIGNMENT
            data = text.load_range(load_start, stop + self.window)
            entropies = stats.sliding_entropy(data, self.window, backend=text.backend)
            offsets, base = (NO_WORDS, 0) if text.offsets is None else (text.offsets, load_start)
            scalars = (
                np.float32(self.threshold),
                self.window,
                base,
                start - load_start,
                stop - start,
            )
            return _mark_covered_bytes(entropies, offsets, *scalars, backend=text.backend)

        max_chunk_size = min(text.max_chunk_size, _MAX_CHUNK_SIZE)
        return Regexes(b"\1+").find_rows(
            replace(text, read=read_marks, max_chunk_size=max_chunk_size), columns
        )


@plan
def _mark_covered_bytes(
    entropies: Array,
    offsets: Array,
    threshold: Array,
    window: Size,
    base: Size,
    skipped: Size,
    count: Size,
) -> Array:
    (marks,) = scanned(
        _MAX_END,
        skipped + count,
        (entropies,),
        [BYTES],
        lift=_get_window_end,
        output_op=lambda index, before, after, *_: (index < after[0],),
        given=(offsets, threshold, window, base, entropies.length),
    )
    return copy_range(marks, skipped, count)


@vyre.function
def _get_window_end(
    index: u32,
    entropy: f32,
    offsets: In[u32],
    threshold: f32,
    window: u32,
    base: u32,
    window_count: Any,
) -> State:
    """Return the end of the `window` bytes at `index` if their `entropy` reaches `threshold`.

    Return 0 otherwise, or if `index` is not below `window_count`, or if the window crosses an item
    boundary in `offsets`. `index` is relative to the offset `base`.
    """
    is_high_entropy = (entropy >= threshold) & (index < window_count)
    if is_high_entropy and len(offsets):
        is_high_entropy = (
            offsets[find_segment(base + index, offsets) + 1] - (base + index) >= window
        )
    return (vyre.select(is_high_entropy, index + window, 0),)
