"""The Jaro and Jaro-Winkler similarities.

Each byte of one string is matched to the first unmatched equal byte of the other within the match
window. The matched bytes of both strings are then compared in order.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import vyre
from vyre import In, InOut, Out, f64, u32, u64
from vyre.ops.kit.arguments import Result, Scalar, Where
from vyre.ops.kit.item_groups import Batches, map_items
from vyre.ops.similarity.bit_planes import (
    build_short_bit_planes,
    compute_match_mask,
    is_short_pair,
    keep_low_bits,
)
from vyre.ops.similarity.family import family
from vyre.ops.similarity.pairs import Strings, StringView, compare_strings, get_pair
from vyre.ops.similarity.wavefront import (
    TILE_SIZE,
    Strip,
    Sweep,
    get_strip,
    iter_length_buckets,
    load_strip_state,
    run_sweep,
)
from vyre.plans import Array, empty, plan, zeros
from vyre_spec import BYTES, F64, U32, ArgumentError

_MAX_PREFIX_LENGTH = 4
_BOOST_THRESHOLD = 0.7


@family.op()
def jaro(a: Strings, b: Strings, *, backend: Where = None) -> Scalar | Result:
    """Return the Jaro similarity of `a` and `b`, from 0 to 1, as an f64. Two empty strings score 1.

    Equal bytes match if their offsets are equal or less than `max(len(a), len(b)) // 2` apart. With
    m matches, and t half the number of out-of-order matches, rounded down, the score is
    `(m / len(a) + m / len(b) + (m - t) / m) / 3`, or 0 if m is 0.
    """
    return compare_strings(_compute_scores, a, b, np.float64(0), backend=backend)


@family.op()
def jaro_winkler(
    a: Strings, b: Strings, prefix_weight: float = 0.1, *, backend: Where = None
) -> Scalar | Result:
    """Return the `jaro` similarity of `a` and `b`, boosted for a common prefix.

    A score above 0.7 gains `prefix * prefix_weight * (1 - score)`, but never exceeds 1. `prefix`
    counts up to 4 bytes, and `prefix_weight` is from 0 to 1.
    """
    if (
        not isinstance(prefix_weight, int | float | np.integer | np.floating)
        or not 0 <= prefix_weight <= 1
    ):
        raise ArgumentError(f"prefix_weight is {prefix_weight!r:.40}", "pass a number from 0 to 1")
    return compare_strings(_compute_scores, a, b, np.float64(prefix_weight), backend=backend)


@plan
def _compute_scores(batches: Batches, weight: Array) -> Array:
    def score_group(group: Batches, scores: Array) -> None:
        counts = zeros(U32, scores.length * 2)  # per pair: matches, and out-of-order matches
        _count_short_matches[scores.length](group, counts)
        for bucket in iter_length_buckets(group):
            matched_bytes = empty(BYTES, bucket.strip_count * TILE_SIZE)
            states = run_sweep(_MATCH_SWEEP, bucket, group, matched_bytes)
            _count_strip_matches[bucket.strip_count](
                group, bucket.strip_offsets, states, matched_bytes, counts
            )
        _write_scores[scores.length](group, counts, weight, scores)

    return map_items(score_group, F64, batches)


@vyre.function
def _select_match(
    candidates: Any, row: u32, column: u32, rows: StringView, columns: StringView
) -> Any:
    """Return the lowest bit of `candidates` within the match window of `column`, or 0.

    `rows` and `columns` are the two strings. Bit 0 of `candidates` stands for `row`.
    """
    radius = max(max(rows.length, columns.length) // 2, 1) - 1
    start = max(column, radius) - radius
    stop = min(column + radius + 1, rows.length)
    in_window = keep_low_bits(candidates, max(stop, row) - row) & ~keep_low_bits(
        candidates, max(start, row) - row
    )
    return in_window & -in_window


@vyre.function
def _find_lowest_bit(mask: Any) -> u32:
    return u32(vyre.ctz(mask))


@vyre.kernel(bounds="zero")
def _count_short_matches(batches: tuple[In, ...], counts: Out[u32]) -> None:
    pair = u32(vyre.invocation_id())
    rows, columns = get_pair(batches, pair)
    if is_short_pair(rows, columns):
        planes = build_short_bit_planes(rows)
        matched_rows = u64(0)
        matched_columns = u64(0)
        for k in range(columns.length):
            match_bit = _select_match(
                compute_match_mask(columns.get_byte(k), planes) & ~matched_rows,
                u32(0),
                k,
                rows,
                columns,
            )
            matched_rows |= match_bit
            matched_columns |= u64(match_bit != 0) << (k % 64)
        match_count = u32(vyre.popcount(matched_rows))
        out_of_order_count = u32(0)
        for _ in range(match_count):
            out_of_order_count += u32(
                rows.get_byte(_find_lowest_bit(matched_rows))
                != columns.get_byte(_find_lowest_bit(matched_columns))
            )
            matched_rows &= matched_rows - 1
            matched_columns &= matched_columns - 1
        counts[2 * pair] = match_count
        counts[2 * pair + 1] = out_of_order_count


@vyre.function
def _match_tile(
    strip: Strip,
    planes: Sequence[u32],
    columns: Any,
    state: Any,
    carries_in: Any,
    matched_bytes: InOut[bytes],
) -> Any:
    """Match one tile of `strip`, and return its new `state` and the carries for the next strip.

    `planes` are the bit planes of the strip's bytes, and `columns` is the tile's first column and
    column count. The carries, like `carries_in`, are the matched columns and the number of rows
    matched so far. The last strip thus sees every match, and writes its byte to `matched_bytes` in
    column order.
    """
    first_column, column_count = columns
    matched_rows, output_count = state
    matched_columns, matched_rows_above = carries_in
    for k in range(column_count):
        byte = strip.columns.get_byte(first_column + k)
        bit = u32(1) << (k % TILE_SIZE)
        candidates = vyre.select(
            (matched_columns & bit) == 0, compute_match_mask(byte, planes) & ~matched_rows, 0
        )
        match_bit = _select_match(
            candidates, strip.row, first_column + k, strip.rows, strip.columns
        )
        matched_rows |= match_bit
        matched_columns |= vyre.select(match_bit != 0, bit, 0)
        if (strip.rows.length - strip.row <= TILE_SIZE) & ((matched_columns & bit) != 0):
            matched_bytes[strip.first_strip * TILE_SIZE + output_count] = byte
            output_count += 1
    carries_out = matched_columns, matched_rows_above + vyre.popcount(matched_rows)
    return (matched_rows, output_count), carries_out


_MATCH_SWEEP = Sweep(_match_tile, (0, 0), (0, 0))


@vyre.kernel(bounds="zero")
def _count_strip_matches(
    batches: tuple[In, ...],
    strip_offsets: In[u32],
    states: In[u32],
    matched_bytes: In[bytes],
    counts: InOut[u32],
) -> None:
    strip_index = u32(vyre.invocation_id())
    strip = get_strip(batches, strip_offsets, strip_index)
    matched_rows, _, _, cumulative_match_count = load_strip_state(_MATCH_SWEEP, states, strip_index)
    match_count = vyre.popcount(matched_rows)
    out_of_order_count = u32(0)
    for rank in range(cumulative_match_count - match_count, cumulative_match_count):
        byte = strip.rows.get_byte(strip.row + _find_lowest_bit(matched_rows))
        out_of_order_count += u32(byte != matched_bytes[strip.first_strip * TILE_SIZE + rank])
        matched_rows &= matched_rows - 1
    vyre.atomic_add(counts, 2 * strip.pair, match_count)
    vyre.atomic_add(counts, 2 * strip.pair + 1, out_of_order_count)


@vyre.kernel(bounds="zero")
def _write_scores(batches: tuple[In, ...], counts: In[u32], weight: f64, scores: Out[f64]) -> None:
    pair = u32(vyre.invocation_id())
    a, b = get_pair(batches, pair)
    match_count = f64(counts[2 * pair])
    in_order_count = match_count - f64(counts[2 * pair + 1] // 2)
    product = f64(a.length) * f64(b.length)
    # Over a common denominator the division is the only rounding, while the terms are below 2^53.
    numerator = (
        match_count * match_count * (f64(a.length) + f64(b.length)) + in_order_count * product
    )
    score = (
        numerator / (3 * match_count * product)
        if match_count
        else f64(max(a.length, b.length) == 0)
    )
    differences = sum(u32(a.get_byte(k) != b.get_byte(k)) << k for k in range(_MAX_PREFIX_LENGTH))
    prefix = min(_find_lowest_bit(differences), a.length, b.length, _MAX_PREFIX_LENGTH)
    if score > _BOOST_THRESHOLD:
        score = min(score + f64(prefix) * weight * (1 - score), 1)
    scores[pair] = score
