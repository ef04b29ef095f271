"""Fills a device array with consecutive values of a distribution."""

from functools import cache

import vyre
from vyre import Out, u32, u64
from vyre.annotations import KernelType
from vyre.array import DeviceArray
from vyre.frontend.kernel import Kernel
from vyre.random.distributions import BITS, Distribution, generate_block, scale_bits

_MAX_CHUNK_BYTES = 1 << 31


def fill_array(
    array: DeviceArray,
    distribution: Distribution,
    seed: int,
    stream: int,
    start: int,
    integers: range = range(0),
) -> None:
    """Store in `array` the values of `distribution` for `seed` and `stream`, from position `start`.

    The values of BITS are mapped to the range `integers`.
    """
    kernel = _create_kernel(distribution)
    flat = array.reshape((array.size,))
    max_bytes = min(array.context.device.limits.max_binding_bytes, _MAX_CHUNK_BYTES)
    chunk_length = (1 << (max_bytes.bit_length() - 1)) // array.dtype.itemsize
    low, count = integers.start % 2**64, (integers.stop - integers.start) % 2**64
    for offset in range(0, array.size, chunk_length):
        length = min(chunk_length, array.size - offset)
        first_block, skipped = divmod(start + offset, distribution.block_length)
        block_count = -(-(skipped + length) // distribution.block_length)
        chunk = flat.slice_rows(offset, offset + length)
        kernel[block_count](chunk, seed, stream, first_block, skipped, low, count)


@cache
def _create_kernel(distribution: Distribution) -> Kernel:
    domain = distribution.domain
    dtype = KernelType(distribution.type)
    block_length = distribution.block_length
    convert_block = distribution.convert_block
    is_integer = distribution is BITS

    @vyre.kernel
    def fill_random(
        out: Out, seed: u64, stream: u64, first_block: u64, skipped: u32, low: u64, count: u64
    ) -> None:
        """Compute one block in each invocation. The first `skipped` values are not stored."""
        i = vyre.invocation_id()
        block = first_block + i
        values = convert_block(generate_block(seed, stream, domain, block), dtype)
        if is_integer:
            values = [
                out.dtype(low + scale_bits(seed, stream, block * block_length + k, bits, count))
                for k, bits in enumerate(values)
            ]
        if skipped == 0 and i < len(out) // block_length:
            vyre.store_run(out, i, values)
        else:
            for k, value in enumerate(values):
                index = u32(i * block_length + k) - skipped  # a skipped value wraps past the end
                if index < len(out):
                    out[index] = value

    return fill_random
