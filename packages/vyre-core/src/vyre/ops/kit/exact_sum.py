"""The exact sum of an array of floats, at the speed of memory.

Each invocation adds in f64 for as long as that is exact, which for most data is always. Only the
terms that would be rounded, and one partial sum for each workgroup, go to `vyre.atomic_add`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import vyre
from vyre import In, InOut, Out, f32, f64, u32
from vyre.ops.kit.chunked_sums import add_across_chunks, count_extra_chunks
from vyre.ops.kit.cpu_chunks import LANE_COUNT
from vyre.plans import Array, empty, get_schedule, let, unless, when, zeros
from vyre_spec import F32

_MAX_F32 = np.float64(np.finfo(np.float32).max)
_F32_PIECES_PER_F64 = 3

_BatchShape = vyre.Const[tuple[int, int]]
"""The number of vectors in a batch, and their length."""

type _PartialSum = tuple[Any, ...]
"""One f64 for f32 terms, and two for f64 terms. Its value is their exact sum."""


class _Schedule(NamedTuple):
    workgroup_size: int
    vector_bytes: int
    """The size of one load, unless an element is larger."""
    vectors_per_batch: int
    """The terms of a batch are tested for exactness together."""
    max_workgroups: int
    min_batches: int
    """The fewest batches for each invocation, over which the cost of flushing is amortized."""


_SCHEDULES = {
    "gpu": _Schedule(256, 16, 4, 4096, 4),
    "cpu": _Schedule(LANE_COUNT, 4, 2, 16384, 1024),
}


def sum_exactly(a: Array) -> Array:
    """Return an array of one element: the exact sum of +0 and the floats of `a`, rounded once."""
    total = zeros(a.element, 1)
    size, vector_bytes, vector_count, max_workgroups, min_batches = _SCHEDULES[get_schedule()]
    batch_shape = vector_count, max(vector_bytes // a.element.stride, 1)
    tile_count = a.length.div_ceil(size * math.prod(batch_shape))
    batch_count = let(tile_count.div_ceil(max_workgroups).max(min_batches))
    invocation_count = tile_count.div_ceil(batch_count) * size
    extra_chunk_count = count_extra_chunks(a)
    for _ in unless(extra_chunk_count):
        guesses: tuple[Array, ...] = ()
        if get_schedule() == "cpu":
            part_count = 1 if a.element is F32 else 2
            guesses = tuple(empty(f64, invocation_count) for _ in range(part_count))
            _sum_speculatively[invocation_count](batch_shape, a, guesses, batch_count)
        _KERNELS[size][invocation_count](batch_shape, a, guesses, total, batch_count)
    for _ in when(extra_chunk_count):
        add_across_chunks(_get_only_cell, total, a, a)
    return total


@vyre.function
def _get_only_cell(position: u32, key: Any, cell_count: u32) -> u32:
    return u32(0)


@vyre.kernel(workgroup_size=LANE_COUNT, bounds="zero")
def _sum_speculatively(
    batch_shape: _BatchShape, a: In, guesses: tuple[Out, ...], batch_count: u32
) -> None:
    """Store in `guesses` each invocation's partial sum, as in `_sum_tiles`, or NaN if inexact.

    It has no slow path, so a CPU runs it in SIMD lanes.
    """
    partial = tuple(f64(0) for _ in guesses)
    is_exact = True
    start, stop = _get_tile_bounds(batch_shape, a, batch_count)
    for tile in range(start, stop):
        partial, is_batch_exact = _try_add(partial, _load_batch(batch_shape, a, u32(tile)))
        is_exact &= is_batch_exact
    for guess, part in zip(guesses, partial, strict=True):
        guess[vyre.invocation_id()] = part if is_exact else math.nan


def _sum_tiles(
    batch_shape: _BatchShape, a: In, guesses: tuple[In, ...], total: InOut, batch_count: u32
) -> None:
    """Add to `total` up to `batch_count` batches of `a`, of `batch_shape`, for each invocation.

    An invocation reads none of `a` if `guesses`, which may be empty, has its partial sum.
    """
    vector_count, vector_length = batch_shape
    partial = (f64(0),) if a.dtype == f32 else (f64(0), f64(0))
    start, stop = _get_tile_bounds(batch_shape, a, batch_count)
    if len(guesses) > 0 and vyre.is_finite(guesses[0][vyre.invocation_id()]):
        partial = tuple(guess[vyre.invocation_id()] for guess in guesses)
        stop = start
    for tile in range(start, stop):
        extended, is_exact = _try_add(partial, _load_batch(batch_shape, a, u32(tile)))
        if is_exact:
            partial = extended
        else:
            for k in range(vector_count * vector_length):
                vector_index = _get_vector_index(vector_count, u32(tile), u32(k // vector_length))
                term = a[vector_index * vector_length + u32(k % vector_length)]
                extended, is_exact = _try_add(partial, [term])
                if is_exact:
                    partial = extended
                else:
                    vyre.atomic_add(total, 0, term)
    _flush_workgroup(partial, total)


_KERNELS = {
    size: vyre.kernel(workgroup_size=size, bounds="zero")(_sum_tiles)
    for size, *_ in _SCHEDULES.values()
}


@vyre.function
def _get_tile_bounds(batch_shape: _BatchShape, a: Any, batch_count: u32) -> tuple[u32, u32]:
    """Return this workgroup's range of up to `batch_count` tiles of `a`.

    A tile has one batch of `batch_shape` for each invocation.
    """
    start = u32(vyre.workgroup_id()) * batch_count
    tile_count = u32(-(-len(a) // (vyre.workgroup_size() * batch_shape[0] * batch_shape[1])))
    return start, min(start + batch_count, tile_count)


@vyre.function
def _get_vector_index(vector_count: int, tile: u32, k: u32) -> u32:
    """Return the index of this invocation's vector `k`, of the `vector_count` it has in `tile`."""
    return (tile * vector_count + k) * vyre.workgroup_size() + u32(vyre.local_id())


@vyre.function
def _load_batch(batch_shape: _BatchShape, a: Any, tile: u32) -> Any:
    vector_count, vector_length = batch_shape
    indices = [_get_vector_index(vector_count, tile, u32(k)) for k in range(vector_count)]
    return [term for index in indices for term in vyre.load_run(a, index, vector_length)]


@vyre.function
def _try_add(partial: _PartialSum, terms: Any) -> tuple[_PartialSum, bool]:
    """Return `partial` plus `terms`, and whether that is exact and in the range of the result."""
    is_exact = True
    for term in vyre.unroll(terms):
        addend = f64(term)
        leading: _PartialSum = ()
        if len(partial) == 2:
            high, addend = _two_sum(partial[0], addend)
            leading = (high,)
        low = partial[-1] + addend
        # The difference with the larger operand is always exact, and shows any rounding.
        is_exact &= (low - partial[-1] == addend) & (low - addend == partial[-1])
        partial = (*leading, low)
    if len(partial) == 1:
        is_exact &= abs(partial[0]) <= _MAX_F32
    return partial, is_exact


@vyre.function
def _two_sum(a: f64, b: f64) -> tuple[f64, f64]:
    """Return `a + b` and its rounding error, which is not finite if anything overflowed."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@vyre.function
def _flush_workgroup(partial: _PartialSum, total: Any) -> None:
    """Add the `partial` of every invocation to `total`, after merging those that merge exactly."""
    size = vyre.workgroup_size()
    local_id = vyre.local_id()
    partials = vyre.shared(f64, (len(partial), size))
    for step in range(size.bit_length()):
        distance = (size // 2) >> step
        if distance <= local_id < 2 * distance:
            for k in vyre.unroll(range(len(partial))):
                partials[k, local_id] = partial[k]
        vyre.barrier(storage=False)
        if local_id < max(distance, 1):
            # The last step has no neighbor, and flushes the workgroup's own sum.
            parts = [partials[k, local_id + distance] for k in range(len(partial))]
            merged, is_exact = _try_add(partial, parts)
            if distance > 0 and is_exact:
                partial = merged
            else:
                for k in vyre.unroll(range(len(partial))):
                    _add_in_pieces(total, parts[k] if distance > 0 else partial[k])


@vyre.function
def _add_in_pieces(total: Any, value: f64) -> None:
    """Add `value`, an exact sum of terms, to `total` as a few numbers of its type."""
    for _ in range(_F32_PIECES_PER_F64):
        if value == 0:
            break
        piece = total.dtype(value)
        vyre.atomic_add(total, 0, piece)
        value -= f64(piece)
