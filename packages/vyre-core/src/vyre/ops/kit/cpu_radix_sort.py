"""The CPU schedule of the radix sort: each thread counts and then scatters a chunk, serially."""

from typing import Any

import vyre
from vyre import In, Out, u32
from vyre.ops.kit.cpu_chunks import split_into_chunks, visit_chunk
from vyre.ops.kit.scanning import counts_to_offsets
from vyre.ops.kit.sort_keys import RADIX, count_digit_passes, extract_digit
from vyre.plans import Array, empty

_MIN_CHUNK_LENGTH = 1 << 15


def sort_pairs_in_chunks(keys: Array, *values: Array) -> tuple[Array, ...]:
    """Return `keys` and each of `values`, stably sorted by `keys`."""
    arrays = (keys, *values)
    chunks = split_into_chunks(keys.length, _MIN_CHUNK_LENGTH)
    pass_count = count_digit_passes(keys.element)
    double_buffer = [
        tuple(empty(a.element, a.length) for a in arrays) for _ in range(min(pass_count, 2))
    ]
    histogram = empty(u32, chunks.count * RADIX)
    for byte in range(pass_count):
        outputs = double_buffer[byte % 2]
        _count_chunk_digits[chunks.count](arrays[0], histogram, chunks.length, 8 * byte)
        digit_offsets = counts_to_offsets(histogram)
        _scatter_chunk[chunks.count](arrays, outputs, digit_offsets, chunks.length, 8 * byte)
        arrays = outputs
    return arrays


@vyre.kernel(workgroup_size=1, bounds="zero")
def _count_chunk_digits(keys: In, histogram: Out[u32], chunk_length: u32, shift: u32) -> None:
    """Count the digits at bit `shift` in one chunk of `chunk_length` `keys`.

    `histogram` is indexed by digit, then by chunk.
    """
    counts = vyre.private(u32, RADIX)

    def count_digits(rows: Any) -> None:
        for (key,) in rows:
            counts[extract_digit(key, shift)] += 1

    visit_chunk((keys,), chunk_length, count_digits)
    for digit in range(RADIX):
        histogram[u32(digit) * u32(vyre.num_workgroups()) + vyre.invocation_id()] = counts[digit]


@vyre.kernel(workgroup_size=1, bounds="zero")
def _scatter_chunk(
    inputs: tuple[In, ...],
    outputs: tuple[Out, ...],
    digit_offsets: In[u32],
    chunk_length: u32,
    shift: u32,
) -> None:
    """Move one chunk of `inputs` into `outputs`, by the digit of the keys at bit `shift`.

    A chunk has up to `chunk_length` elements. `digit_offsets` holds the first output index for each
    digit and chunk.
    """
    offsets = vyre.private(u32, RADIX)
    for digit in range(RADIX):
        offsets[digit] = digit_offsets[
            u32(digit) * u32(vyre.num_workgroups()) + vyre.invocation_id()
        ]

    def claim_offset(key: Any) -> Any:
        key_digit = extract_digit(key, shift)
        offset = offsets[key_digit]
        offsets[key_digit] = offset + 1
        return offset

    def scatter_rows(rows: Any) -> None:
        for offset, row in zip([claim_offset(row[0]) for row in rows], rows, strict=True):
            for element, out in zip(row, outputs, strict=True):
                out[offset] = element

    visit_chunk(inputs, chunk_length, scatter_rows)
