"""SHA-3 (FIPS 202). Lane (x, y) of the state is word x + 5 y."""

from collections.abc import Iterator
from typing import Any

import vyre
from vyre import u32, u64
from vyre.ops.hash.blocks import Block, Hash
from vyre.ops.hash.driver import Digest, Messages, digest_of
from vyre.ops.hash.family import family
from vyre.ops.kit.arguments import Where
from vyre.ops.kit.states import State
from vyre.ops.kit.words import (
    Words,
    make_constant_table,
    narrow_words,
    rotl,
    widen_words,
    xor_words,
)


def _round_constants() -> Iterator[int]:
    """Their bits come from a linear feedback shift register."""
    register = 1
    for _ in range(24):
        constant = 0
        for j in range(7):
            constant |= (register & 1) << (1 << j) - 1
            register = register << 1 ^ (register >> 7) * 0x171
        yield constant


def _moves() -> tuple[tuple[int, int], ...]:
    """For each lane, which one pi brings to it, and by how much rho rotates that."""
    moves, x, y = {0: (0, 0)}, 1, 0
    for t in range(24):
        source, x, y = x + 5 * y, y, (2 * x + 3 * y) % 5
        moves[x + 5 * y] = source, (t + 1) * (t + 2) // 2 % 64
    return tuple(moves[lane] for lane in range(25))


_ROUND_CONSTANTS, _MOVES = make_constant_table(_round_constants(), 64), _moves()


@vyre.function
def _keccak(a: Words) -> Words:
    for turn in range(24):
        c = [a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20] for x in range(5)]
        d = [c[x - 1] ^ rotl(c[(x + 1) % 5], 1) for x in range(5)]
        b = [rotl(a[source] ^ d[source % 5], rotation) for source, rotation in _MOVES]
        rows = [b[y : y + 5] for y in range(0, 25, 5)]
        a = [row[x] ^ ~row[(x + 1) % 5] & row[(x + 2) % 5] for row in rows for x in range(5)]
        a = (a[0] ^ _ROUND_CONSTANTS[turn], *a[1:])
    return a


class Sha3(Hash):
    padding, word, state_words = 1, u64, 25

    def __init__(self, size: int) -> None:
        self.size, self.block = size, 200 - 2 * size

    @vyre.function
    def start(self, given: Words) -> State:
        return tuple([u64(0) for _ in range(25)])

    @vyre.function
    def absorb(self, state: State, block: Block, given: Words) -> Any:
        words = block.marked(0x06)
        lanes = widen_words((*words[:-1], words[-1] | u32(block.is_last) << 31))
        return _keccak((*xor_words(state[: len(lanes)], lanes), *state[len(lanes) :]))

    @vyre.function
    def finish(self, state: State, last: Block, message: Any, given: Words) -> Words:
        return narrow_words(state[: self.size // 8])


SHA3_256, SHA3_512 = Sha3(32), Sha3(64)


@family.op()
def sha3_256(data: Messages, *, backend: Where = None) -> Digest:
    """SHA3-256, of 32 bytes."""
    return digest_of(SHA3_256, data, backend=backend)


@family.op()
def sha3_512(data: Messages, *, backend: Where = None) -> Digest:
    """SHA3-512, of 64 bytes."""
    return digest_of(SHA3_512, data, backend=backend)
