"""Edit distances, by Myers' bit-vector algorithm.

Adjacent entries of the distance matrix differ by at most 1, so a column is two masks: the rows
whose vertical delta is +1, and those where it is -1. A step function computes the next column from
the match mask of its byte. It takes carry bits from the row above its word, and returns masks whose
top bits are the carries for the word below.
"""

from functools import partial
from typing import Any

import vyre
from vyre import Const, In, InOut, Out, i32, u32, u64
from vyre.ops.kit.arguments import Result, Scalar, Where
from vyre.ops.kit.item_groups import Batches, map_items
from vyre.ops.kit.mapping import Function
from vyre.ops.similarity.bit_planes import (
    build_short_bit_planes,
    compute_match_mask,
    is_short_pair,
    keep_low_bits,
)
from vyre.ops.similarity.family import family
from vyre.ops.similarity.pairs import Strings, compare_strings, get_pair
from vyre.ops.similarity.wavefront import (
    TILE_SIZE,
    Strip,
    Sweep,
    get_strip,
    iter_length_buckets,
    load_strip_state,
    run_sweep,
)
from vyre.plans import Array, plan
from vyre_spec import U32
from vyre_spec.limits import U32_MAX


@family.op()
def levenshtein(a: Strings, b: Strings, *, backend: Where = None) -> Scalar | Result:
    """Return the minimum number of byte insertions, deletions and substitutions from `a` to `b`.

    The result is a u32.
    """
    return compare_strings(_compute_edit_distances, a, b, False, backend=backend)


@family.op()
def damerau_levenshtein(a: Strings, b: Strings, *, backend: Where = None) -> Scalar | Result:
    """Return the distance of `levenshtein`, where transposing adjacent bytes is also one edit.

    This is the unrestricted distance between `a` and `b`, in which transposed bytes may be edited
    again: from `ca` to `abc` it is 2.
    """
    return compare_strings(_compute_edit_distances, a, b, True, backend=backend)


@vyre.function
def _advance_column(column: Any, match_mask: Any, carries_in: Any) -> Any:
    """Return the next `column`, its horizontal deltas, and the mask where the diagonal is +1.

    `match_mask` marks the rows that match the column's byte, and `carries_in` has the +1 and -1
    horizontal deltas of the row above.
    """
    vertical_plus, vertical_minus = column
    plus_carry, minus_carry = carries_in
    zero_cost = match_mask | minus_carry
    diagonal_zero = (
        (((zero_cost & vertical_plus) + vertical_plus) ^ vertical_plus) | zero_cost | vertical_minus
    )
    horizontal = vertical_minus | ~(diagonal_zero | vertical_plus), vertical_plus & diagonal_zero
    horizontal_plus = (horizontal[0] << 1) | plus_carry
    horizontal_minus = (horizontal[1] << 1) | minus_carry
    return (
        (horizontal_minus | ~(diagonal_zero | horizontal_plus), horizontal_plus & diagonal_zero),
        horizontal,
        ~diagonal_zero,
    )


@vyre.function
def _step_levenshtein(state: Any, match_mask: Any, carries_in: Any) -> Any:
    return _advance_column(state, match_mask, carries_in)[:2]


@vyre.function
def _step_damerau(state: Any, match_mask: Any, carries_in: Any) -> Any:
    """Advance `state` by one column, counting transpositions.

    `match_mask` marks the rows that match the column's byte, and `carries_in` comes from the rows
    above. A transposition that saves an edit has a diagonal delta of 0, like a match. It has a gap
    in at most one string. It therefore starts at a diagonal delta of +1 next to a match, and
    extends down a column or along a row while each entry is 1 more than the previous one.
    """
    vertical_plus, vertical_minus, previous_diagonal_plus, previous_match_mask, row_gaps = state
    plus_carry, minus_carry, match_carry, diagonal_carry, gap_carry = carries_in
    generate = previous_diagonal_plus & match_mask
    propagate = generate | vertical_plus
    # The carries of the sum extend each gap down its column.
    column_gaps = (generate + propagate + gap_carry) ^ generate ^ propagate
    transpositions = (column_gaps & previous_match_mask) | (
        row_gaps & ((match_mask << 1) | match_carry)
    )
    column, horizontal, diagonal_plus = _advance_column(
        (vertical_plus, vertical_minus), match_mask | transpositions, (plus_carry, minus_carry)
    )
    row_gaps = (match_mask & ((diagonal_plus << 1) | diagonal_carry)) | (
        row_gaps & ((horizontal[0] << 1) | plus_carry)
    )
    gap_carries = generate | (column_gaps & vertical_plus)
    next_state = *column, diagonal_plus, match_mask, row_gaps
    return next_state, (*horizontal, match_mask, diagonal_plus, gap_carries)


def _create_sweep(step: Function, word_count: int) -> Sweep:
    @vyre.function
    def compute_tile(strip: Strip, planes: Any, columns: Any, state: Any, carries_in: Any) -> Any:
        first_column, column_count = columns
        carries_out = [u32(0) for _ in carries_in]
        for k in range(column_count):
            match_mask = compute_match_mask(strip.columns.get_byte(first_column + k), planes)
            state, masks = step(
                state, match_mask, [(word >> (k % TILE_SIZE)) & 1 for word in carries_in]
            )
            carries_out = [
                word | ((mask >> (TILE_SIZE - 1)) << (k % TILE_SIZE))
                for word, mask in zip(carries_out, masks, strict=True)
            ]
        return state, carries_out

    boundary = (U32_MAX,) + (0,) * (word_count - 1)  # every delta of the first row and column is +1
    return Sweep(compute_tile, boundary, boundary)


_LEVENSHTEIN = _step_levenshtein, _create_sweep(_step_levenshtein, 2)
_DAMERAU = _step_damerau, _create_sweep(_step_damerau, 5)


@plan
def _compute_edit_distances(batches: Batches, allows_transpositions: bool) -> Array:
    return map_items(
        partial(_compute_group_distances, *(_DAMERAU if allows_transpositions else _LEVENSHTEIN)),
        U32,
        batches,
    )


def _compute_group_distances(
    step: Function, sweep: Sweep, batches: Batches, distances: Array
) -> None:
    _compute_short_distances[distances.length](step, sweep, batches, distances)
    for bucket in iter_length_buckets(batches):
        states = run_sweep(sweep, bucket, batches)
        _add_strip_deltas[bucket.strip_count](
            sweep, batches, bucket.strip_offsets, states, distances
        )


@vyre.function
def _sum_vertical_deltas(state: Any, row_count: u32) -> u32:
    """Return the sum of the first `row_count` vertical deltas in `state`, modulo 2^32."""
    return u32(
        vyre.popcount(keep_low_bits(state[0], row_count))
        - vyre.popcount(keep_low_bits(state[1], row_count))
    )


@vyre.kernel(bounds="zero")
def _compute_short_distances(
    step: Const[Function], sweep: Const[Sweep], batches: tuple[In, ...], distances: Out[u32]
) -> None:
    """Write the distance of each short pair in `batches` to `distances`.

    `step` advances by one column, from the boundary values of `sweep`. A long pair gets the top
    entry of its last column, to which `_add_strip_deltas` adds.
    """
    pair = u32(vyre.invocation_id())
    rows, columns = get_pair(batches, pair)
    distance = max(rows.length, columns.length)
    if is_short_pair(rows, columns):
        planes = build_short_bit_planes(rows)
        state = [u64(i32(u32(word))) for word in sweep.left]
        for k in range(columns.length):
            match_mask = compute_match_mask(columns.get_byte(k), planes)
            state, _ = step(state, match_mask, [u64(word & 1) for word in sweep.top])
        distance = columns.length + _sum_vertical_deltas(state, rows.length)
    distances[pair] = distance


@vyre.kernel(bounds="zero")
def _add_strip_deltas(
    sweep: Const[Sweep],
    batches: tuple[In, ...],
    strip_offsets: In[u32],
    states: In[u32],
    distances: InOut[u32],
) -> None:
    strip_index = u32(vyre.invocation_id())
    strip = get_strip(batches, strip_offsets, strip_index)
    delta = _sum_vertical_deltas(
        load_strip_state(sweep, states, strip_index), strip.rows.length - strip.row
    )
    vyre.atomic_add(distances, strip.pair, delta)
