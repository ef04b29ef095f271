"""Transcode each input byte to zero, one, two or three output bytes.

A first pass measures the output of each 16-byte vector, a scan computes the output offsets, and a
second pass writes the bytes. Both passes call `rule(vector, emit, *extra_args)` with a
`HaloVector`. The rule passes its output to `emit(offset, word)`, up to four bytes at a time, with
offsets relative to the start of the vector's output. It returns the *widths*, a 2-bit output length
for each input byte, and a bitmask of the malformed input bytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import vyre
from vyre import In, InOut, Out, u32
from vyre.ops.kit.halo import TILE_BYTES, HaloVector, iter_chunks_with_halo
from vyre.ops.kit.items import SUM, get_checked_offset, read_total_and_error_flag, report_errors
from vyre.ops.kit.mapping import Function, Operands, load_elements
from vyre.ops.kit.offsets import binary_search_last
from vyre.ops.kit.scanning import scanned
from vyre.ops.kit.states import State
from vyre.ops.kit.swar import LANE_HIGH_BITS, extract_byte, flags_to_byte_masks, low_bit_mask
from vyre.ops.kit.word_access import store_words
from vyre.plans import Array, Size, empty, pieces, zeros
from vyre_spec import BYTES, U32

VECTOR_BYTES = 16
_WORKGROUP_SIZE = TILE_BYTES // VECTOR_BYTES
_WIDTH_HIGH_BITS = 0xAAAAAAAA
_WORD_INDEX_MASK = (1 << 30) - 1


@dataclass(frozen=True)
class TranscodeResult:
    """The output of `transcode_batch`, its errors, and the mapping from input to output bytes."""

    data: Array
    offsets: Array
    errors: Array
    has_error: Size
    widths: Array
    vector_offsets: Array
    """The output offset of each input vector, followed by the total output length."""


def transcode_batch(
    rule: Function, max_expansion: int, data: Array, offsets: Array, extra_args: Operands = ()
) -> TranscodeResult:
    """Apply `rule` to the batch `data`, `offsets`.

    No input byte may produce more than `max_expansion` bytes. An array in `extra_args` has one
    element for each vector.
    """
    vector_count = data.length.div_ceil(VECTOR_BYTES)
    errors = zeros(U32, offsets.length - 1)
    widths = empty(U32, vector_count)
    for chunk, halo in iter_chunks_with_halo(data, offsets):
        vectors = chunk.rescale(1, VECTOR_BYTES)
        inputs = chunk.of(data), halo, vectors.slice_arrays(extra_args), vectors.of(widths)
        _measure_output[vectors.count](rule, *inputs, offsets, errors, chunk.start)

    (vector_offsets,) = scanned(
        SUM, vector_count + 1, (widths,), [U32], lift=_lift_widths, output_op=get_checked_offset
    )
    output_offsets = zeros(U32, offsets.length)
    for vectors in pieces(vector_offsets.length, [vector_offsets]):
        layout = vectors.of(widths), vectors.of(vector_offsets), vectors.start
        _map_offsets[offsets.length](*layout, offsets, output_offsets)
    total, has_error = read_total_and_error_flag(output_offsets, errors)

    out = empty(BYTES, total)
    for chunk, halo in iter_chunks_with_halo(data, offsets):
        vectors = chunk.rescale(1, VECTOR_BYTES)
        inputs = chunk.of(data), halo, vectors.slice_arrays(extra_args), vectors.of(widths)
        for window in pieces(total, [out]):
            destination = vectors.of(vector_offsets), window.of(out), window.start
            launch = _write_output[chunk.count.div_ceil(TILE_BYTES) * _WORKGROUP_SIZE]
            launch(rule, max_expansion, *inputs, *destination)
    return TranscodeResult(out, output_offsets, errors, has_error, widths, vector_offsets)


def map_errors_to_input(errors: Array, result: TranscodeResult, offsets: Array) -> Array:
    """Convert `errors` in the items of `result` to errors in the input items at `offsets`."""
    input_errors = zeros(U32, errors.length)
    for vectors in pieces(result.vector_offsets.length, [result.vector_offsets]):
        layout = vectors.of(result.widths), vectors.of(result.vector_offsets), vectors.start
        _map_errors[errors.length](*layout, offsets, result.offsets, errors, input_errors)
    return input_errors


@vyre.function
def pack_widths(words: Sequence[u32]) -> u32:
    """Pack four `words`, with a width in each byte lane, into 2 bits per width."""
    return sum(((word * 0x01041040) >> 24) << (8 * k) for k, word in enumerate(words))


@vyre.function
def compact_bytes(words: Sequence[u32], drop_flags: Sequence[u32], emit: Function) -> u32:
    """Pass the bytes of `words` that are not in `drop_flags` to `emit`, and return the widths."""
    offset = u32(0)
    for word, flags in zip(words, drop_flags, strict=True):
        shifts = ((flags ^ LANE_HIGH_BITS) >> 7) * 0x08080800
        kept = word & ~flags_to_byte_masks(flags)
        emit(offset, sum(extract_byte(kept, k) << (extract_byte(shifts, k) % 32) for k in range(4)))
        offset += 4 - vyre.popcount(flags)
    return pack_widths([(flags ^ LANE_HIGH_BITS) >> 7 for flags in drop_flags])


@vyre.function
def _sum_widths(widths: u32, byte_count: Any = VECTOR_BYTES) -> u32:
    """Return the output length of the first `byte_count` bytes of a vector with `widths`."""
    prefix = widths & low_bit_mask(2 * byte_count)
    return vyre.popcount(prefix) + vyre.popcount(prefix & _WIDTH_HIGH_BITS)  # type: ignore[no-any-return]


@vyre.function
def _lift_widths(_: u32, widths: u32) -> State:
    return (_sum_widths(widths),)


@vyre.kernel(bounds="zero")
def _measure_output(
    rule: Function,
    data: In,
    halo: In[u32],
    extra_args: tuple[In, ...],
    widths: Out[u32],
    offsets: In[u32],
    errors: InOut[u32],
    chunk_start: u32,
) -> None:
    index = u32(vyre.invocation_id())
    vector_widths, error_bits = rule(
        HaloVector(data, halo, index, 4), lambda _, word: None, *load_elements(extra_args, index)
    )
    byte_count = min(len(data) - index * VECTOR_BYTES, VECTOR_BYTES)
    widths[index] = vector_widths & low_bit_mask(2 * byte_count)
    if error_bits:
        report_errors(errors, offsets, chunk_start + index * VECTOR_BYTES, error_bits)


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _write_output(
    rule: Function,
    max_expansion: vyre.Const[int],
    data: In,
    halo: In[u32],
    extra_args: tuple[In, ...],
    widths: In[u32],
    vector_offsets: In[u32],
    out: Out,
    window_start: u32,
) -> None:
    """Assemble one tile's output in shared memory, and then store it in `out` as full words.

    `rule` emits up to `max_expansion` bytes per byte of the chunk `data` with its `halo`.
    `extra_args`, `widths` and the output offsets `vector_offsets` have an entry per vector. `out`
    begins at byte `window_start`.
    """
    tile = vyre.shared(u32, TILE_BYTES * max_expansion // 4 + 2)
    local_id = u32(vyre.local_id())
    index = u32(vyre.invocation_id())
    first_vector = u32(vyre.workgroup_id()) * _WORKGROUP_SIZE
    last_vector = min(first_vector + _WORKGROUP_SIZE, len(widths)) - 1
    tile_start = vector_offsets[first_vector]
    tile_stop = vector_offsets[last_vector] + _sum_widths(widths[last_vector])
    if tile_stop <= window_start or tile_start >= window_start + len(out):
        return
    origin = tile_start - tile_start % 4
    vector_start = vector_offsets[index] - origin

    def emit_word(offset: u32, word: u32) -> None:
        word_index = (vector_start + offset) // 4
        shift = (vector_start + offset) % 4 * 8
        vyre.atomic_or(tile, word_index, word << shift)
        if word >> (32 - shift):
            vyre.atomic_or(tile, word_index + 1, word >> (32 - shift))

    if index <= last_vector:
        rule(HaloVector(data, halo, index, 4), emit_word, *load_elements(extra_args, index))
    vyre.barrier(storage=False)
    first_full_word = u32(tile_start != origin)
    tail_word = (tile_stop - origin) // 4
    for k in range(first_full_word + local_id, tail_word, _WORKGROUP_SIZE):
        store_words(out, ((origin - window_start) // 4 + k) & _WORD_INDEX_MASK, [tile[k]])
    # The first and last words may be shared with adjacent tiles, so they are stored bytewise.
    byte = (
        local_id
        if local_id < 4 * first_full_word
        else max(tail_word, first_full_word) * 4 + local_id - 4
    )
    if (
        local_id < 4 * first_full_word or 4 <= local_id < 8
    ) and tile_start <= origin + byte < tile_stop:
        out[origin + byte - window_start] = tile[byte // 4] >> (byte % 4 * 8)


@vyre.kernel(bounds="zero")
def _map_offsets(
    widths: In[u32],
    vector_offsets: In[u32],
    first_vector: u32,
    offsets: In[u32],
    output_offsets: Out[u32],
) -> None:
    item = u32(vyre.invocation_id())
    index = offsets[item] // VECTOR_BYTES - first_vector
    byte = offsets[item] % VECTOR_BYTES
    if index < len(vector_offsets):
        output_offsets[item] = vector_offsets[index] + _sum_widths(widths[index], byte)


@vyre.kernel(bounds="zero")
def _map_errors(
    widths: In[u32],
    vector_offsets: In[u32],
    first_vector: u32,
    offsets: In[u32],
    output_offsets: In[u32],
    errors: In[u32],
    input_errors: Out[u32],
) -> None:
    """Map each of `errors` to the last input byte whose output starts at or before it.

    `offsets` and `output_offsets` delimit the input and output items. `widths` and `vector_offsets`
    give the output of each vector from `first_vector` on. The launch for a later chunk may
    overwrite the entry in `input_errors`.
    """
    item = u32(vyre.invocation_id())
    position = output_offsets[item] + ~errors[item]
    if errors[item] and vector_offsets[0] <= position:
        index = binary_search_last(len(vector_offsets), lambda k: vector_offsets[k] <= position)
        byte = binary_search_last(
            VECTOR_BYTES,
            lambda k: vector_offsets[index] + _sum_widths(widths[index], k) <= position,
        )
        input_position = min((first_vector + index) * VECTOR_BYTES + byte, offsets[item + 1])
        input_errors[item] = ~(input_position - offsets[item])
