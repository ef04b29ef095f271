"""SHA-2 (FIPS 180-4), with 32-bit or 64-bit words."""

from collections.abc import Iterable
from typing import Any

import vyre
from vyre import In, u32, u64
from vyre.ops.hash.driver import Digest, Messages, compute_digest
from vyre.ops.hash.family import family
from vyre.ops.hash.merkle_damgard import MerkleDamgardHash, compute_fixed_point_root
from vyre.ops.kit.arguments import Where
from vyre.ops.kit.states import State
from vyre.ops.kit.words import Words, add_words, majority, make_constant_table, rotr, select_bits

_PRIMES = [n for n in range(2, 410) if all(n % d for d in range(2, min(n, 21)))]
_SHIFTS = {  # by word size: the amounts for uppercase sigma 0 and 1, then lowercase
    32: ((2, 13, 22), (6, 11, 25), (7, 18, 3), (17, 19, 10)),
    64: ((28, 34, 39), (14, 18, 41), (1, 8, 7), (19, 61, 6)),
}


def _compute_root_fractions(
    primes: Iterable[int], degree: int, fraction_bits: int, word_bits: int
) -> tuple[int, ...]:
    """Return the low `word_bits` of the `degree`-th root of each of `primes`, in fixed point.

    Each root has `fraction_bits` bits after the binary point.
    """
    return tuple(
        compute_fixed_point_root(prime, degree, fraction_bits) % (1 << word_bits)
        for prime in primes
    )


class Sha2(MerkleDamgardHash):
    state_words = 8
    is_big_endian = True

    def __init__(self, word_bits: int, digest_size: int) -> None:
        self.word_type, self.round_count = (u32, 64) if word_bits == 32 else (u64, 80)
        self.result_size = digest_size
        self.block_size = 2 * word_bits
        self.min_padding = word_bits // 4 + 1
        primes, fraction_bits = (
            (_PRIMES[:8], word_bits) if digest_size == word_bits else (_PRIMES[8:16], 64)
        )
        self.initial_state = _compute_root_fractions(primes, 2, fraction_bits, word_bits)
        self.round_constants = make_constant_table(
            _compute_root_fractions(_PRIMES[: self.round_count], 3, word_bits, word_bits), word_bits
        )
        self.shifts = _SHIFTS[word_bits]

    @vyre.function
    def compress(self, state: State, words: Words) -> Words:
        """Return `state` after the compression function has processed a block of 16 `words`.

        One loop iteration runs eight rounds, which rotate the working variables a full cycle.
        """
        a, b, c, d, e, f, g, h = state
        w = words
        trip_count = self.round_count // 8
        for iteration in range(trip_count):
            for word, constant in zip(
                w[:8], _load_round_constants(self.round_constants, iteration), strict=True
            ):
                t1 = (
                    word
                    + constant
                    + h
                    + select_bits(e, f, g)
                    + _compute_upper_sigma(e, self.shifts[1])
                )
                t2 = majority(a, b, c) + _compute_upper_sigma(a, self.shifts[0])
                a, b, c, d, e, f, g, h = t1 + t2, a, b, c, d + t1, e, f, g
            if iteration < trip_count - 2:
                for _ in vyre.unroll(range(8)):
                    sigma_sum = _compute_lower_sigma(w[1], self.shifts[2]) + _compute_lower_sigma(
                        w[14], self.shifts[3]
                    )
                    w = (*w[1:], w[0] + w[9] + sigma_sum)
            else:  # the message schedule is complete
                w = (*w[8:], *w[8:])
        return add_words(state, (a, b, c, d, e, f, g, h))


@vyre.function
def _load_round_constants(constants: In, iteration: u32) -> Words:
    return vyre.load_run(constants, iteration, 8)


@vyre.function
def _compute_upper_sigma(x: Any, shifts: Words) -> Any:
    return rotr(x, shifts[0]) ^ rotr(x, shifts[1]) ^ rotr(x, shifts[2])


@vyre.function
def _compute_lower_sigma(x: Any, shifts: Words) -> Any:
    return rotr(x, shifts[0]) ^ rotr(x, shifts[1]) ^ (x >> shifts[2])


SHA224 = Sha2(32, 28)
SHA256 = Sha2(32, 32)
SHA384 = Sha2(64, 48)
SHA512 = Sha2(64, 64)


@family.op()
def sha224(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 28-byte SHA-224 digest of `data`."""
    return compute_digest(SHA224, data, backend=backend)


@family.op()
def sha256(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 32-byte SHA-256 digest of `data`."""
    return compute_digest(SHA256, data, backend=backend)


@family.op()
def sha384(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 48-byte SHA-384 digest of `data`."""
    return compute_digest(SHA384, data, backend=backend)


@family.op()
def sha512(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 64-byte SHA-512 digest of `data`."""
    return compute_digest(SHA512, data, backend=backend)
