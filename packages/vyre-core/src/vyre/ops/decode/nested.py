"""Finds encoded substrings in text, and recursively in their decoded contents."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.ops.automata.patterns import Regexes
from vyre.ops.automata.text import parse_text
from vyre.ops.decode import base_n, escapes, percent
from vyre.ops.decode.family import family
from vyre.ops.decode.patterns import ENCODED_RUNS
from vyre.ops.kit.arguments import Batch, Data, Result, Where, parse_int
from vyre.ops.kit.results import parse_items
from vyre.ops.kit.slicing import gather_slices
from vyre.plans import plan
from vyre.ragged import Ragged

ENCODINGS = tuple(ENCODED_RUNS)

_DECODERS: Any = base_n.base64, base_n.hex, percent.url, escapes.unicode_escape
_MAX_DEPTH = 8
_gather_slices = plan(gather_slices)


class Layers(NamedTuple):
    rows: Result
    data: Ragged


@family.op()
def layers(data: Data | Batch, depth: int = 3, *, backend: Where = None) -> Layers:
    """Find and decode encoded substrings of `data`, recursively to `depth` levels (at most 8).

    Layer k has the bytes `data[k]` and the i64 row `rows[k]`: its parent layer or -1, its index in
    `decode.ENCODINGS`, and its start and end in the parent. For a batch, the item index comes
    first. Layers are sorted by depth, encoding, parent and start. An encoded substring is 16 or
    more symbols of base64 or hex, or has two or more `%` or backslash escapes. Base64 may be in
    lines of 64 or 76 symbols. This is a heuristic: a long word is also valid base64.
    """
    depth = parse_int("depth", depth, 1, _MAX_DEPTH)
    text, batch_offsets = parse_items("data", data)
    level = Ragged(text, [0, len(text)] if batch_offsets is None else batch_offsets)
    source = parse_text(level, backend)
    items = np.arange(len(level))
    parents = np.full(len(level), -1)
    rows = [np.zeros((0, 5), np.int64)]
    levels = list[Ragged]()
    for _ in range(depth):
        searched = parse_text(level, backend) if levels else source
        bounds = np.asarray(level.offsets).astype(np.int64)
        matches = np.asarray(
            searched.concatenate_results(Regexes(ENCODED_RUNS.values()).find_rows(searched))
        )
        if not len(matches):
            break
        matches = matches[np.argsort(matches[:, 1], kind="stable")]
        first_row = sum(map(len, rows))
        rows.append(np.column_stack([items[matches[:, 0]], parents[matches[:, 0]], matches[:, 1:]]))
        decoded_batches = []
        for encoding in np.unique(matches[:, 1]):
            source_indices, _, start, end = matches[matches[:, 1] == encoding].T
            slices = (
                (bounds[source_indices] + start).astype(np.uint32),
                (end - start).astype(np.uint32),
            )
            encoded = Ragged(*_gather_slices(level.data, *slices, backend=backend))
            decoded_batches.append(_DECODERS[encoding](encoded, backend=backend))
        levels.append(level := _concatenate_batches(decoded_batches))
        items = rows[-1][:, 0]
        parents = np.arange(len(matches)) + first_row
    contents = _concatenate_batches(levels)
    table = np.concat(rows)[:, int(batch_offsets is None) :].copy()
    return Layers(
        source.transfer_result(table),
        Ragged(*map(source.transfer_result, (contents.data, contents.offsets))),
    )


def _concatenate_batches(batches: Sequence[Ragged]) -> Ragged:
    """Return the items of all `batches` as one batch on the host."""
    data = np.concat([np.zeros(0, np.uint8), *(ragged.data for ragged in batches)])
    lengths = np.concat([[0], *(np.diff(np.asarray(ragged.offsets)) for ragged in batches)])
    return Ragged(data, np.cumsum(lengths, dtype=np.int64))
