"""Stable least-significant-digit radix sort, with 8-bit digits.

Each pass computes a digit histogram per tile, scans the histograms, and sorts each tile in shared
memory. A tile can then scatter the keys of each digit with contiguous stores.
"""

from typing import Any

import vyre
from vyre import Const, In, InOut, Out, u32
from vyre.ops.kit.cpu_radix_sort import sort_pairs_in_chunks
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.ops.kit.sort_keys import RADIX, count_digit_passes, extract_digit, to_sort_key
from vyre.plans import Array, empty, get_schedule, let, pieces, uses_cuda_schedule
from vyre_spec import I32, U32

_WORKGROUP_SIZE = RADIX
_KEYS_PER_INVOCATION = 13
"""An odd number avoids bank conflicts, and this one keeps the tile within 16 KiB."""
_CUDA_KEYS_PER_INVOCATION = 27
"""A larger tile amortizes the scans of the counters, and has longer contiguous stores."""
_TILES_PER_PARTITION = 8
"""The tiles that one workgroup counts, so that it writes full memory sectors of the histogram."""
_SLOT_BITS = 16
_COUNTER_ROWS = 8


def radix_sort_pairs(keys: Array, *values: Array) -> tuple[Array, ...]:
    """Return `keys` and each of `values`, stably sorted by `keys`."""
    if get_schedule() == "cpu":
        return sort_pairs_in_chunks(keys, *values)
    pass_count = count_digit_passes(keys.element)
    keys_only = keys.element in (U32, I32) and not values
    arrays = (keys, *values)
    key_count = _CUDA_KEYS_PER_INVOCATION if uses_cuda_schedule() else _KEYS_PER_INVOCATION
    tile_size = _WORKGROUP_SIZE * key_count
    partition_size = tile_size * _TILES_PER_PARTITION
    tile_count = let(keys.length.div_ceil(partition_size) * _TILES_PER_PARTITION)
    double_buffer = [
        tuple(empty(a.element, a.length) for a in arrays) for _ in range(min(pass_count, 2))
    ]
    histogram = empty(U32, tile_count * RADIX)
    for byte in range(pass_count):
        for chunk in pieces(keys.length, arrays, multiple=partition_size):
            launch = _count_digits[chunk.count.div_ceil(partition_size) * _WORKGROUP_SIZE]
            first_partition = chunk.start // partition_size
            launch(tile_size, chunk.of(arrays[0]), histogram, first_partition, 8 * byte)
        digit_offsets = counts_to_offsets(histogram)
        outputs = double_buffer[byte % 2]
        for chunk in pieces(keys.length, arrays, multiple=tile_size):
            for window in pieces(keys.length, arrays):
                launch = _scatter_tile[chunk.count.div_ceil(tile_size) * _WORKGROUP_SIZE]
                buffers = chunk.slice_arrays(arrays), window.slice_arrays(outputs), digit_offsets
                first_tile = chunk.start // tile_size
                launch(tile_size, keys_only, *buffers, first_tile, window.start, 8 * byte)
        arrays = outputs
    return arrays


@vyre.function
def _get_striped_slots(tile_size: int) -> Any:
    """Return this invocation's indices within a tile of `tile_size`, in a striped arrangement."""
    return [u32(vyre.local_id()) + k for k in range(0, tile_size, _WORKGROUP_SIZE)]


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _count_digits(
    tile_size: Const[int], keys: In, histogram: Out[u32], first_partition: u32, shift: u32
) -> None:
    """Count the digits of `keys` at bit `shift`. `histogram` is indexed by digit, then by tile.

    `first_partition` is the index, in the whole input, of the partition at which `keys` starts.
    A tile has `tile_size` keys.
    """
    bins = vyre.shared(u32, _TILES_PER_PARTITION * RADIX + 1)
    local_id = u32(vyre.local_id())
    first_vector = u32(vyre.workgroup_id()) * (tile_size * _TILES_PER_PARTITION // 4)
    for iteration in range(tile_size // _WORKGROUP_SIZE):
        indices = [
            (iteration * (_TILES_PER_PARTITION // 4) + k) * _WORKGROUP_SIZE + local_id
            for k in range(_TILES_PER_PARTITION // 4)
        ]
        vectors = [vyre.load_run(keys, first_vector + index, 4) for index in indices]
        for index, vector in zip(indices, vectors, strict=True):
            first_bin = index // (tile_size // 4) * RADIX
            for k, key in enumerate(vector):
                is_valid = (first_vector + index) * 4 + k < len(keys)
                digit_bin = first_bin + extract_digit(key, shift)
                vyre.atomic_add(bins, vyre.select(is_valid, digit_bin, len(bins) - 1), 1)
    vyre.barrier()
    digit_row = local_id * (len(histogram) // (_TILES_PER_PARTITION * RADIX))
    vector_index = digit_row + first_partition + vyre.workgroup_id()
    counts = [bins[k * RADIX + local_id] for k in range(_TILES_PER_PARTITION)]
    vyre.store_run(histogram, vector_index, counts)


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _scatter_tile(
    tile_size: Const[int],
    keys_only: Const[bool],
    inputs: tuple[In, ...],
    outputs: tuple[Out, ...],
    digit_offsets: In[u32],
    first_tile: u32,
    window_start: u32,
    shift: u32,
) -> None:
    """Sort `tile_size` elements of `inputs` by the digit at bit `shift`, and scatter to `outputs`.

    `inputs` start at tile `first_tile`, and `outputs` at output index `window_start`.
    `digit_offsets` holds the first output index for each digit and tile. The tile is sorted as u32
    words: the sort keys if `keys_only`, or else (digit, slot) pairs.
    """
    staging = vyre.shared(u32, tile_size)
    displacements = vyre.shared(u32, RADIX)
    keys = inputs[0]
    tile_start = u32(vyre.workgroup_id()) * tile_size
    digit = u32(vyre.local_id())
    slots = _get_striped_slots(tile_size)
    remaining = len(keys) - tile_start
    digit_shift = shift % 32 if keys_only else _SLOT_BITS
    words = [
        to_sort_key(keys[tile_start + slot])
        if keys_only
        else (extract_digit(keys[tile_start + slot], shift) << _SLOT_BITS) | slot
        for slot in slots
    ]
    index = digit * (len(digit_offsets) // RADIX) + first_tile + vyre.workgroup_id()
    global_start = digit_offsets[index]
    local_start = vyre.workgroup_scan("add", digit_offsets[index + 1] - global_start)
    displacements[digit] = global_start - local_start - window_start
    is_full = remaining >= tile_size
    if keys_only and is_full and _has_equal_lower_digits(keys, tile_start, tile_size, shift):
        _sort_unstably(staging, words, local_start, digit_shift)
    else:
        for slot, word in zip(slots, words, strict=True):
            staging[slot] = vyre.select(slot < remaining, word, ~u32(0))
        vyre.barrier()
        for nibble in range(2):
            _sort_by_nibble(staging, tile_size // _WORKGROUP_SIZE, (digit_shift + 4 * nibble) % 32)
    words = [staging[slot] for slot in slots]
    # The padding of the last tile sorts after every key, so its stores are out of bounds.
    scatter_offsets = [
        slot + displacements[(word >> digit_shift) & (RADIX - 1)]
        for slot, word in zip(slots, words, strict=True)
    ]
    for source, out in zip(inputs, outputs, strict=True):
        elements = [
            out.dtype(word ^ to_sort_key(out.dtype(0)))
            if keys_only
            else source[tile_start + word % (1 << _SLOT_BITS)]
            for word in words
        ]
        for offset, element in zip(scatter_offsets, elements, strict=True):
            out[offset] = element


@vyre.function
def _has_equal_lower_digits(keys: In, tile_start: u32, tile_size: int, shift: u32) -> bool:
    """Return whether the `tile_size` `keys` from `tile_start` on are equal below bit `shift`.

    Earlier passes have sorted those bits, so the first and the last key decide it.
    """
    difference = u32(keys[tile_start] ^ keys[tile_start + (tile_size - 1)])
    return difference & ((u32(1) << shift) - 1) == 0


@vyre.function
def _sort_unstably(staging: InOut[u32], words: Any, local_start: u32, shift: u32) -> None:
    """Store each invocation's `words` in `staging`, sorted by the digit at bit `shift`.

    `local_start` is the first index of the digit that equals the local id. Words of one digit may
    come in any order, so they must differ only in bits that later passes sort.
    """
    cursors = vyre.shared(u32, RADIX)
    cursors[vyre.local_id()] = local_start
    vyre.barrier()
    destinations = [vyre.atomic_add(cursors, (word >> shift) & (RADIX - 1), 1) for word in words]
    for destination, word in zip(destinations, words, strict=True):
        staging[destination] = word
    vyre.barrier()


@vyre.function
def _sort_by_nibble(staging: InOut[u32], key_count: int, shift: u32) -> None:
    """Stably sort the tile `staging` in place by the four bits at `shift`.

    Each invocation ranks its `key_count` keys in sixteen counters of its own, so equal keys cause
    no contention. The counters are scanned in `staging`, two per word: those of nibbles k and k+8.
    """
    local_id = u32(vyre.local_id())
    words = [staging[local_id * key_count + k] for k in range(key_count)]
    row_pitch = _pad_index(_WORKGROUP_SIZE)
    counter_indices = [_pad_index(local_id) + ((word >> shift) & 7) * row_pitch for word in words]
    half_shifts = [((word >> shift) & 8) * 2 for word in words]
    vyre.barrier()
    for row in vyre.unroll(range(_COUNTER_ROWS)):
        staging[_pad_index(local_id) + row * row_pitch] = 0
    ranks: tuple[Any, ...] = ()
    for index, half_shift in zip(counter_indices, half_shifts, strict=True):
        ranks = (*ranks, staging[index])
        staging[index] = ranks[-1] + (u32(1) << half_shift)
    vyre.barrier()
    first = _pad_index(local_id * _COUNTER_ROWS)
    low_total_index = _COUNTER_ROWS * row_pitch
    counts = [staging[first + k] for k in range(_COUNTER_ROWS)]
    prefix = vyre.workgroup_scan("add", sum(counts))
    for k, count in enumerate(counts):
        staging[first + k] = prefix
        prefix += count
    if local_id == _WORKGROUP_SIZE - 1:
        staging[low_total_index] = prefix << 16
    vyre.barrier()
    destinations = [
        ((staging[index] + staging[low_total_index] + rank) >> half_shift) & 0xFFFF
        for index, rank, half_shift in zip(counter_indices, ranks, half_shifts, strict=True)
    ]
    vyre.barrier()
    for destination, word in zip(destinations, words, strict=True):
        staging[destination] = word
    vyre.barrier()


@vyre.function
def _pad_index(index: u32) -> u32:
    """Return `index` with a padding word after every 32, so a stride of 8 has no bank conflicts."""
    return index + index // 32
