"""Each distribution as a pure function from a Philox block to a few values.

Value `n` of a distribution depends only on the seed, the stream and `n`. The host and kernels both
compute it with these functions.
"""

import math
from dataclasses import dataclass
from typing import Any

import vyre
from vyre import i32, i64, u32, u64
from vyre.random.philox import philox4x32
from vyre_spec import F32, F64, U64, Type


@dataclass(frozen=True)
class Distribution:
    """A sequence of values of `type`, of which one block gives `block_length`."""

    domain: int
    """The top byte of the block index, which keeps the sequences of one stream independent."""
    type: Type
    block_length: int
    convert_block: Any
    """A `@vyre.function` of a block and of `type`, which returns those values."""


@vyre.function
def generate_block(seed: u64, stream: u64, domain: u32, index: u64) -> Any:
    """Return the four words of the block `index`, which is below 2^56, in `domain`."""
    counter = u32(index), u32(index >> 32) | (domain << 24), u32(stream), u32(stream >> 32)
    return philox4x32(counter, (u32(seed), u32(seed >> 32)))


@vyre.function
def _join_words(block: Any, dtype: Any) -> Any:
    """Return `block` as two 64-bit integers of `dtype`."""
    return [dtype(u64(block[k]) | (u64(block[k + 1]) << 32)) for k in (0, 2)]


@vyre.function
def _convert_to_uniform_f32(block: Any, dtype: Any) -> Any:
    return [dtype(i32(word >> 8)) * 2.0**-24 for word in block]


@vyre.function
def _convert_to_uniform_f64(block: Any, dtype: Any) -> Any:
    """Convert 53 bits as two i32 parts, whose sum is exact. AVX2 cannot convert an i64."""
    return [
        dtype(i32(high >> 1)) * 2.0**-31 + dtype(i32((high & 1) << 21 | low >> 11)) * 2.0**-53
        for low, high in (block[:2], block[2:])
    ]


@vyre.function
def _convert_to_normal(block: Any, dtype: Any) -> Any:
    """Apply the Box-Muller transform to a number in (0, 1] and an angle in [-pi, pi]."""
    first, second = _join_words(block, u64)
    radius = vyre.sqrt(-2 * vyre.log(dtype(i64(first >> 1) | 1) * 2.0**-63))
    angle = dtype(i64(second)) * (math.pi * 2.0**-63)
    return radius * vyre.cos(angle), radius * vyre.sin(angle)


UNIFORM = {
    F32: Distribution(0, F32, 4, _convert_to_uniform_f32),
    F64: Distribution(1, F64, 2, _convert_to_uniform_f64),
}
NORMAL = {
    F32: Distribution(2, F32, 2, _convert_to_normal),
    F64: Distribution(3, F64, 2, _convert_to_normal),
}
BITS = Distribution(4, U64, 2, _join_words)
DISTRIBUTIONS = *UNIFORM.values(), *NORMAL.values(), BITS


@vyre.function
def scale_bits(seed: u64, stream: u64, position: u64, bits: u64, count: u64) -> u64:
    """Map `bits`, the value of BITS at `position`, to `range(count)` by Lemire's method.

    A `count` of 0 stands for 2^64. A rejected value is replaced from the domains 128 to 255, so
    that no later value moves. All of them are rejected with a probability below 2^-128.
    """
    if bits * count < count:
        threshold = -count % count
        for domain in range(128, 256):
            if bits * count >= threshold:
                break
            bits = _join_words(generate_block(seed, stream, domain, position), u64)[0]
    return vyre.select(count == 0, bits, vyre.mul_hi(bits, count))
