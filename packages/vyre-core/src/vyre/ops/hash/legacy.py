"""MD5, SHA-1 and RIPEMD-160: the legacy hashes derived from MD4."""

import math
from itertools import accumulate
from typing import Any

import vyre
from vyre import u32
from vyre.ops.hash.driver import Digest, Messages, compute_digest
from vyre.ops.hash.family import family
from vyre.ops.hash.merkle_damgard import MerkleDamgardHash, compute_fixed_point_root
from vyre.ops.kit.arguments import Where
from vyre.ops.kit.states import State
from vyre.ops.kit.words import Words, add_words, majority, rotl, select_bits

_INITIAL_STATE = 0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0


@vyre.function
def _compute_parity(x: u32, y: u32, z: u32) -> u32:
    return x ^ y ^ z


class Md5(MerkleDamgardHash):
    result_size = 16
    state_words = 4
    initial_state = _INITIAL_STATE[:4]
    sine_table = tuple(int(abs(math.sin(k + 1)) * 2**32) for k in range(64))
    rounds = (  # the Boolean function, the first word index, the index stride, the rotations
        (select_bits, 0, 1, (7, 12, 17, 22)),
        (lambda b, c, d: select_bits(d, b, c), 1, 5, (5, 9, 14, 20)),
        (_compute_parity, 5, 3, (4, 11, 16, 23)),
        (lambda b, c, d: c ^ (b | ~d), 0, 7, (6, 10, 15, 21)),
    )

    @vyre.function
    def compress(self, state: State, words: Words) -> Words:
        a, b, c, d = state
        for step, sine in enumerate(self.sine_table):
            function, first_index, stride, rotations = self.rounds[step // 16]
            total = words[(first_index + stride * step) % 16] + sine + a + function(b, c, d)
            a, b, c, d = d, b + rotl(total, rotations[step % 4]), b, c
        return add_words(state, (a, b, c, d))


class Sha1(MerkleDamgardHash):
    result_size = 20
    state_words = 5
    initial_state = _INITIAL_STATE
    is_big_endian = True
    round_functions = select_bits, _compute_parity, majority, _compute_parity
    round_constants = tuple(compute_fixed_point_root(number, 2, 30) for number in (2, 3, 5, 10))

    @vyre.function
    def compress(self, state: State, words: Words) -> Words:
        a, b, c, d, e = state
        w = words
        for step in vyre.unroll(range(80)):
            total = (
                w[0]
                + self.round_constants[step // 20]
                + e
                + self.round_functions[step // 20](b, c, d)
            )
            a, b, c, d, e = total + rotl(a, 5), a, rotl(b, 30), c, d
            w = (*w[1:], rotl(w[13] ^ w[8] ^ w[2] ^ w[0], 1))
        return add_words(state, (a, b, c, d, e))


_RHO = 7, 4, 13, 1, 10, 6, 15, 3, 12, 0, 9, 5, 2, 14, 11, 8
_ROTATIONS = (  # indexed by round, and then by message word
    (11, 14, 15, 12, 5, 8, 7, 9, 11, 13, 14, 15, 6, 7, 9, 8),
    (12, 13, 11, 15, 6, 9, 9, 7, 12, 15, 11, 13, 7, 8, 7, 7),
    (13, 15, 14, 11, 7, 7, 6, 8, 13, 14, 13, 12, 5, 5, 6, 9),
    (14, 11, 12, 14, 8, 6, 5, 5, 15, 12, 15, 14, 9, 9, 8, 6),
    (15, 12, 13, 13, 9, 5, 8, 6, 14, 11, 12, 11, 8, 6, 5, 5),
)
_ROUND_FUNCTIONS: tuple[Any, ...] = (
    _compute_parity,
    select_bits,
    lambda x, y, z: (x | ~y) ^ z,
    lambda x, y, z: select_bits(z, x, y),
    lambda x, y, z: x ^ (y | ~z),
)


def _build_line(
    order: list[int], functions: tuple[Any, ...], constants: list[int]
) -> tuple[Any, ...]:
    """Return the word order, function, constant and rotations of each round of a RIPEMD-160 line.

    `functions` and `constants` have one entry per round. The first round uses `order`. Each later
    round permutes the previous order by rho.
    """
    orders = accumulate(range(4), lambda previous, _: [_RHO[k] for k in previous], initial=order)
    return tuple(zip(map(tuple, orders), functions, constants, _ROTATIONS, strict=True))


class Ripemd160(MerkleDamgardHash):
    result_size = 20
    state_words = 5
    initial_state = _INITIAL_STATE
    lines = (
        _build_line(
            [*range(16)],
            _ROUND_FUNCTIONS,
            [0, *[compute_fixed_point_root(n, 2, 30) for n in (2, 3, 5, 7)]],
        ),
        _build_line(
            [(9 * k + 5) % 16 for k in range(16)],
            _ROUND_FUNCTIONS[::-1],
            [*[compute_fixed_point_root(n, 3, 30) for n in (2, 3, 5, 7)], 0],
        ),
    )

    @vyre.function
    def compress(self, state: State, words: Words) -> Words:
        def run_line(line: Any) -> State:
            a, b, c, d, e = state
            for order, function, constant, rotations in line:
                for k in order:
                    total = rotl(words[k] + constant + a + function(b, c, d), rotations[k]) + e
                    a, b, c, d, e = e, total, b, rotl(c, 10), d
            return a, b, c, d, e

        left, right = [run_line(line) for line in self.lines]
        return [state[(k + 1) % 5] + left[(k + 2) % 5] + right[(k + 3) % 5] for k in range(5)]


MD5 = Md5()
SHA1 = Sha1()
RIPEMD160 = Ripemd160()


@family.op()
def md5(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 16-byte MD5 digest of `data`. Collisions are cheap to generate."""
    return compute_digest(MD5, data, backend=backend)


@family.op()
def sha1(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 20-byte SHA-1 digest of `data`. Collision attacks are practical."""
    return compute_digest(SHA1, data, backend=backend)


@family.op()
def ripemd160(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 20-byte RIPEMD-160 digest of `data`."""
    return compute_digest(RIPEMD160, data, backend=backend)
