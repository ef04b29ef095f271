"""CRCs and Adler-32. The checksum of a concatenation is computed from those of its parts."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import u32
from vyre.ops.hash.blocks import Block
from vyre.ops.hash.driver import Messages, Number, compute_hash_value
from vyre.ops.hash.family import family
from vyre.ops.hash.tree import LEAF_SIZE, Checksum
from vyre.ops.kit.arguments import Where
from vyre.ops.kit.messages import Message
from vyre.ops.kit.states import State
from vyre.ops.kit.swar import extract_byte
from vyre.ops.kit.words import Words, make_constant_table
from vyre_spec import U32, Monoid

_POLYNOMIAL_ONE = 1 << 31
"""The polynomial 1. Bits are reflected, so multiplying by x is a right shift."""
_ADLER_MODULUS = 65_521


class Crc(Checksum):
    """A reflected 32-bit CRC. A tree node is a CRC and x^n, where n is the bit count it covers."""

    def __init__(self, name: str, polynomial: int) -> None:
        @vyre.function
        def combine_nodes(left: State, right: State) -> State:
            crc, power = [_multiply_polynomials(factor, right[1], polynomial) for factor in left]
            return crc ^ right[0], power

        self.polynomial = polynomial
        self.monoid = Monoid(name, (U32, U32), (0, _POLYNOMIAL_ONE), combine_nodes)

    @cached_property
    def remainder_table(self) -> NDArray[np.uint32]:
        """The slicing-by-4 table: entry `256 * k + b` is the CRC of byte b and k zero bytes."""
        rows = [np.arange(256, dtype=np.uint32)]
        for _ in range(32):
            rows.append((rows[-1] >> 1) ^ ((rows[-1] & 1) * np.uint32(self.polynomial)))
        return make_constant_table(np.concatenate(rows[8::8]))

    @cached_property
    def power_table(self) -> NDArray[np.uint32]:
        """The table whose entry n is x^(8n) modulo the polynomial."""
        powers = [_POLYNOMIAL_ONE]
        for _ in range(LEAF_SIZE):
            powers.append((powers[-1] >> 8) ^ int(self.remainder_table[powers[-1] & 0xFF]))
        return make_constant_table(powers)

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return (~u32(0),)

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> State:
        def update_crc(crc: u32, word: u32) -> Any:
            a, b, c, d = [
                self.remainder_table[256 * (3 - k) + extract_byte(crc ^ word, k)] for k in range(4)
            ]
            return a ^ b ^ c ^ d

        return (block.fold_units(state[0], block.words, update_crc),)

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        def update_crc(crc: u32, byte: u32) -> Any:
            return (crc >> 8) ^ self.remainder_table[(crc & 0xFF) ^ byte]

        return (~last_block.fold_tail_bytes(state[0], update_crc),)

    @vyre.function
    def make_leaf_node(self, result: Words, length: u32, parameters: Words) -> State:
        return result[0], self.power_table[length]


@vyre.function
def _multiply_polynomials(a: u32, b: u32, modulus: u32) -> u32:
    product = u32(0)
    for _ in range(32):
        product ^= vyre.select(a >= _POLYNOMIAL_ONE, b, 0)
        a = a << 1
        b = (b >> 1) ^ vyre.select((b & 1) == 1, modulus, 0)
    return product


@vyre.function
def _combine_adler_nodes(left: State, right: State) -> State:
    (a, b), (c, d) = [(node[0] & 0xFFFF, node[0] >> 16) for node in (left, right)]
    byte_sum = a + _ADLER_MODULUS - 1
    sums = ((byte_sum + c) % _ADLER_MODULUS) | (
        ((b + d + byte_sum % _ADLER_MODULUS * right[1]) % _ADLER_MODULUS) << 16
    )
    return sums, (left[1] + right[1]) % _ADLER_MODULUS


@vyre.function
def _reduce_adler_node(node: State) -> State:
    a = (node[0] & 0xFFFF) % _ADLER_MODULUS
    b = (node[0] >> 16) % _ADLER_MODULUS
    return a | (b << 16), node[1] % _ADLER_MODULUS


class Adler(Checksum):
    """Adler-32. A tree node is a checksum and a length. The sums of one leaf cannot overflow."""

    monoid = Monoid("Adler-32", (U32, U32), (1, 0), _combine_adler_nodes, bound=_reduce_adler_node)

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return u32(1), u32(0)

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> State:
        a, b = state
        for word in block.words:
            for k in vyre.unroll(range(4)):
                a += extract_byte(word, k)
                b += a
        # Each zero past the end of the message added `a` to `b`.
        return a, b - a * (self.block_size - block.count_message_bytes())

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        return ((state[0] % _ADLER_MODULUS) | ((state[1] % _ADLER_MODULUS) << 16),)

    @vyre.function
    def make_leaf_node(self, result: Words, length: u32, parameters: Words) -> State:
        return result[0], length


CRC32 = Crc("CRC-32", 0xEDB88320)
CRC32C = Crc("CRC-32C", 0x82F63B78)
ADLER32 = Adler()


@family.op(CRC32.monoid)
def crc32(data: Messages, *, backend: Where = None) -> Number:
    """Return the CRC-32 of `data` that gzip and PNG use, like `zlib.crc32`."""
    return compute_hash_value(CRC32, data, backend=backend)


@family.op(CRC32C.monoid)
def crc32c(data: Messages, *, backend: Where = None) -> Number:
    """Return the CRC-32C (Castagnoli polynomial) of `data`, as used by iSCSI and ext4."""
    return compute_hash_value(CRC32C, data, backend=backend)


@family.op(ADLER32.monoid)
def adler32(data: Messages, *, backend: Where = None) -> Number:
    """Return the Adler-32 checksum of `data`, like `zlib.adler32`."""
    return compute_hash_value(ADLER32, data, backend=backend)
