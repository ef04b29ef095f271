"""Argon2id's memory-filling passes: one workgroup per lane, four u64 words per invocation.

The memory is column-major. Each column has one block for every lane of every password.
"""

import vyre
from vyre import InOut, u32, u64
from vyre.ops.hash.blake import mix_words
from vyre.ops.kit.words import Words, narrow_words, widen_words, xor_words
from vyre.plans import Array, Size, repeat

BLOCK_WORDS = 256
SLICES = 4
ARGON2ID_TYPE = 2

_WORKGROUP_SIZE = 32
_U64_PER_BLOCK = 128
_BLOCKS_PER_DISPATCH = 4096
"""The maximum number of blocks of one lane that a dispatch computes."""


def fill_memory(
    memory: Array, row_count: Size, lane_count: Size, segment_length: Size, pass_count: Size
) -> None:
    """Compute every block of `memory` except the first two columns, in `pass_count` passes.

    A column has `row_count` blocks, `lane_count` for each password, and a slice has
    `segment_length` columns.
    """
    for pass_index in repeat(pass_count):
        for slice_index in repeat(SLICES):
            for dispatch_index in repeat(segment_length.div_ceil(_BLOCKS_PER_DISPATCH)):
                shape = row_count, lane_count, segment_length, pass_count
                _fill_segment[row_count * _WORKGROUP_SIZE](
                    memory, *shape, pass_index, slice_index, dispatch_index * _BLOCKS_PER_DISPATCH
                )


@vyre.kernel(workgroup_size=_WORKGROUP_SIZE, bounds="zero")
def _fill_segment(
    memory: InOut[u32],
    row_count: u32,
    lane_count: u32,
    segment_length: u32,
    pass_count: u32,
    pass_index: u32,
    slice_index: u32,
    start_index: u32,
) -> None:
    local_id = u32(vyre.local_id())
    row = u32(vyre.workgroup_id())
    column_count = SLICES * segment_length
    scratch = vyre.shared(u64, _U64_PER_BLOCK)
    address_block = vyre.shared(u64, _U64_PER_BLOCK)
    lane_index = row % lane_count

    def get_vector_index(row: u32, column: u32) -> u32:
        return (column * row_count + row) * _WORKGROUP_SIZE + local_id

    def load_block(row: u32, column: u32) -> Words:
        return widen_words(vyre.load_run(memory, get_vector_index(row, column), 8))

    def generate_addresses(counter: u32) -> Words:
        inputs = (
            pass_index,
            lane_index,
            slice_index,
            column_count * lane_count,
            pass_count,
            u32(ARGON2ID_TYPE),
            counter,
        )
        words = [u64(inputs[4 * local_id + k]) for k in range(4)]
        for _ in range(2):
            words = _compress_block(scratch, words)
        return words

    is_first_segment = (pass_index == 0) & (slice_index == 0)
    is_data_independent = (pass_index == 0) & (slice_index < SLICES // 2)
    first_index = max(start_index, 2) if is_first_segment else start_index
    block = load_block(
        row, (slice_index * segment_length + first_index + column_count - 1) % column_count
    )
    for step in range(min(start_index + _BLOCKS_PER_DISPATCH, segment_length) - first_index):
        index = first_index + step
        if not is_data_independent:
            _store_shared_block(address_block, block)
        elif (step == 0) | (index % _U64_PER_BLOCK == 0):
            _store_shared_block(address_block, generate_addresses(index // _U64_PER_BLOCK + 1))
        j1, j2 = narrow_words([address_block[index % _U64_PER_BLOCK if is_data_independent else 0]])

        reference_lane = lane_index if is_first_segment else j2 % lane_count
        finished_blocks = (SLICES - 1 if pass_index else slice_index) * segment_length
        area_size = (
            finished_blocks + index - 1
            if reference_lane == lane_index
            else finished_blocks - u32(index == 0)
        )
        area_start = (slice_index + 1) * segment_length if pass_index else 0
        reference_column = area_start + area_size - 1 - vyre.mul_hi(area_size, vyre.mul_hi(j1, j1))

        column = slice_index * segment_length + index
        old_block = load_block(row, column) if pass_index else [u64(0) for _ in range(4)]
        reference_block = load_block(
            row - lane_index + reference_lane, reference_column % column_count
        )
        block = xor_words(_compress_block(scratch, xor_words(block, reference_block)), old_block)
        vyre.store_run(memory, get_vector_index(row, column), narrow_words(block))


@vyre.function
def _store_shared_block(shared_block: InOut[u64], words: Words) -> None:
    for k, word in enumerate(words):
        shared_block[4 * vyre.local_id() + k] = word
    vyre.barrier(storage=False)


@vyre.function
def _compress_block(scratch: InOut[u64], words: Words) -> Words:
    """Return the compression function G of two blocks, given their XOR in `words`.

    G applies BLAKE2b's round to each row, and then to each column, in the shared array `scratch`.
    """
    line_index, quarter_index = divmod(u32(vyre.local_id()), 4)
    _store_shared_block(scratch, words)
    for is_column, is_diagonal in ((0, 0), (0, 1), (1, 0), (1, 1)):
        indices = [4 * k + (quarter_index + k * is_diagonal) % 4 for k in range(4)]
        indices = [
            2 * line_index + k // 2 * 16 + k % 2 if is_column else 16 * line_index + k
            for k in indices
        ]
        for k, word in zip(
            indices, mix_words([scratch[k] for k in indices], _multiply_add), strict=True
        ):
            scratch[k] = word
        vyre.barrier(storage=False)
    return xor_words(words, [scratch[4 * vyre.local_id() + k] for k in range(4)])


@vyre.function
def _multiply_add(x: u64, y: u64, _: int) -> u64:
    return x + y + ((u64(u32(x)) * u64(u32(y))) << 1)
