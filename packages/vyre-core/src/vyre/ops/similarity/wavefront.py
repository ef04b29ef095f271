"""Wavefront dynamic programming for long pairs, in tiles of 32 by 32.

The rows are the bytes of the shorter string, and the columns those of the longer. An invocation
computes a strip of 32 rows from left to right, one tile per step, and passes the carries of each
tile to the strip below. That strip lags by one step, or by a whole dispatch if it is in the next
workgroup. No column is stored, so memory is proportional to the shorter string.

Pairs are bucketed by length, so that few strips are idle for long.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import vyre
from vyre import Const, In, InOut, Out, u32
from vyre.ops.kit.item_groups import Batches
from vyre.ops.kit.mapping import Function, mapped
from vyre.ops.kit.offsets import find_segment
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.ops.kit.states import select_state
from vyre.ops.similarity.bit_planes import MAX_SHORT_LENGTH, build_bit_planes, is_short_pair
from vyre.ops.similarity.pairs import StringView, get_pair, order_by_length
from vyre.plans import Array, Size, empty, let, read, repeat, when, zeros
from vyre_spec import U32

TILE_SIZE = 32
_WORKGROUP_SIZE = 64
_MAX_STEPS = 32
_MAX_TILES = 1 << 24
"""The limit for a dispatch of several steps, which avoids GPU watchdog timeouts."""
_BUCKET_COUNT = 9
"""The lengths of each bucket are 8 times those of the previous one."""


@dataclass(frozen=True)
class Sweep:
    """A recurrence over tiles, and its boundary conditions."""

    tile: Function
    """`tile(strip, planes, columns, state, carries, *outputs)` returns the next state and carries.

    `columns` holds the index of the tile's first column, and its column count.
    """
    left: tuple[int, ...]
    """The words of a strip's state before the first column."""
    top: tuple[int, ...]
    """The carry words above the first strip."""


class LengthBucket(NamedTuple):
    """The pairs whose lengths fall in one bucket."""

    strip_offsets: Array
    """The index of each pair's first strip. The pairs of other buckets have no strips."""
    strip_count: Size
    max_column_tiles: Size
    max_row_tiles: Size


class Strip(NamedTuple):
    """Up to `TILE_SIZE` rows of one pair's matrix, starting at `row`."""

    pair: u32
    first_strip: u32
    """The index of the pair's first strip."""
    row: u32
    rows: StringView
    columns: StringView


def iter_length_buckets(batches: Batches) -> Iterator[LengthBucket]:
    """Emit a plan loop with one iteration for each bucket of `batches` that has a long pair."""
    pair_count = let(batches[1].length - 1)
    max_lengths = zeros(U32, 2 * _BUCKET_COUNT)
    _find_max_lengths[pair_count](batches, max_lengths)
    for bucket_index in repeat(_BUCKET_COUNT):
        row_tiles, column_tiles = [
            read(max_lengths, bucket_index * 2 + k).div_ceil(TILE_SIZE) for k in range(2)
        ]
        for _ in when(row_tiles):
            counts = mapped(_count_strips, U32, pair_count, given=(bucket_index, *batches))
            strip_offsets = counts_to_offsets(counts)
            yield LengthBucket(
                strip_offsets, read(strip_offsets, pair_count), column_tiles, row_tiles
            )


def run_sweep(sweep: Sweep, bucket: LengthBucket, batches: Batches, *outputs: Array) -> Array:
    """Run `sweep` on `bucket`, and return the strips' final states for `load_strip_state`.

    `batches` holds the strings that are compared, and `outputs` are passed to `sweep`.
    """
    workgroup_count = let(bucket.strip_count.div_ceil(_WORKGROUP_SIZE))
    diagonal_count = let(bucket.max_column_tiles + bucket.max_row_tiles)
    step_count = let(
        (let(_MAX_TILES) // bucket.strip_count).min(diagonal_count).min(_MAX_STEPS).max(1)
    )
    states = zeros(U32, bucket.strip_count * (len(sweep.left) + len(sweep.top)))
    boundary_carries = empty(U32, workgroup_count * step_count * (2 * len(sweep.top)))
    crossings = (bucket.max_row_tiles - 1).div_ceil(_WORKGROUP_SIZE).min(workgroup_count - 1)
    for dispatch_index in repeat(diagonal_count.div_ceil(step_count) + crossings):
        launch = _advance_wavefront[workgroup_count * _WORKGROUP_SIZE]
        launch(
            sweep,
            batches,
            bucket.strip_offsets,
            states,
            boundary_carries,
            outputs,
            dispatch_index,
            step_count,
        )
    return states


@vyre.function
def get_strip(batches: Sequence[In], strip_offsets: In[u32], strip: u32) -> Strip:
    pair = find_segment(strip, strip_offsets)
    rows, columns = order_by_length(*get_pair(batches, pair))
    return Strip(
        pair, strip_offsets[pair], (strip - strip_offsets[pair]) * TILE_SIZE, rows, columns
    )


@vyre.function
def load_strip_state(sweep: Sweep, states: In[u32], strip: u32) -> tuple[u32, ...]:
    """Return the state words of `strip`, followed by the carries of its latest tile.

    `states` holds the words of every strip, and `sweep` defines their number.
    """
    word_count = len(sweep.left) + len(sweep.top)
    return tuple(states[strip * word_count + k] for k in range(word_count))


@vyre.function
def _count_tiles(length: u32) -> u32:
    return length // TILE_SIZE + u32(length % TILE_SIZE > 0)


@vyre.function
def _get_bucket_index(columns: StringView) -> u32:
    return u32(31 - vyre.clz((columns.length - 1) // MAX_SHORT_LENGTH)) // 3


@vyre.kernel(bounds="zero")
def _find_max_lengths(batches: tuple[In, ...], max_lengths: InOut[u32]) -> None:
    rows, columns = order_by_length(*get_pair(batches, u32(vyre.invocation_id())))
    if not is_short_pair(rows, columns):
        for k, text in enumerate((rows, columns)):
            index = 2 * _get_bucket_index(columns) + k
            if vyre.atomic_load(max_lengths, index) < text.length:
                vyre.atomic_max(max_lengths, index, text.length)


@vyre.function
def _count_strips(pair: u32, bucket_index: u32, *batches: In) -> u32:
    rows, columns = order_by_length(*get_pair(batches, pair))
    return (
        0
        if is_short_pair(rows, columns) or _get_bucket_index(columns) != bucket_index
        else _count_tiles(rows.length)
    )


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _advance_wavefront(
    sweep: Const[Sweep],
    batches: tuple[In, ...],
    strip_offsets: In[u32],
    states: InOut[u32],
    boundary_carries: InOut[u32],
    outputs: tuple[Out, ...],
    dispatch_index: u32,
    step_count: u32,
) -> None:
    """Advance every strip by `step_count` tiles, and save its state in `states`.

    `sweep` defines the recurrence, which writes to `outputs`. `strip_offsets` delimits the strips
    of each pair in `batches`. `boundary_carries` passes carries between workgroups, from one
    `dispatch_index` to the next.
    """
    strip_index = u32(vyre.invocation_id())
    local_id = u32(vyre.local_id())
    workgroup_index = u32(vyre.workgroup_id())
    strip = get_strip(batches, strip_offsets, strip_index)
    carry_count = len(sweep.top)
    tile_count = (
        _count_tiles(strip.columns.length)
        if strip_index < strip_offsets[u32(len(strip_offsets)) - 1]
        else u32(0)
    )
    delay = (
        strip_index
        - strip.first_strip
        + (workgroup_index - strip.first_strip // _WORKGROUP_SIZE) * (step_count - 1)
    )
    planes = build_bit_planes(strip.rows, strip.row)
    saved = load_strip_state(sweep, states, strip_index)
    state = select_state(dispatch_index == 0, sweep.left, saved[:-carry_count])
    carries_out = saved[-carry_count:]
    shared_carries = vyre.shared(u32, carry_count * _WORKGROUP_SIZE)

    def get_carry_offset(sender: u32, send_dispatch: u32, step: u32) -> u32:
        """Return the offset in `boundary_carries` of what workgroup `sender` passes on at `step`.

        The array is double-buffered by the parity of the dispatch index `send_dispatch`.
        """
        return ((sender * 2 + send_dispatch % 2) * step_count + step) * carry_count

    for step in range(step_count):
        vyre.barrier(storage=False)
        for k, word in enumerate(carries_out):
            shared_carries[local_id * carry_count + k] = word
        vyre.barrier(storage=False)
        tile = dispatch_index * step_count + step - delay  # wraps around until the strip starts
        if tile < tile_count:
            carries_in = [
                shared_carries[(local_id - 1) * carry_count + k] for k in range(carry_count)
            ]
            if strip.row == 0:
                carries_in = [u32(word) for word in sweep.top]
            elif local_id == 0:
                carries_in = [
                    boundary_carries[
                        get_carry_offset(workgroup_index - 1, dispatch_index - 1, step) + k
                    ]
                    for k in range(carry_count)
                ]
            columns = tile * TILE_SIZE, min(strip.columns.length - tile * TILE_SIZE, TILE_SIZE)
            state, carries_out = sweep.tile(strip, planes, columns, state, carries_in, *outputs)
            if local_id == _WORKGROUP_SIZE - 1:
                for k, word in enumerate(carries_out):
                    boundary_carries[
                        get_carry_offset(workgroup_index, dispatch_index, step) + k
                    ] = word
    for k, word in enumerate((*state, *carries_out)):
        states[strip_index * len(saved) + k] = word
