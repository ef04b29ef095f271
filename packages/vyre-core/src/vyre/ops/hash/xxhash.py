"""XXH32 and XXH64, in which four accumulators each consume one word of every stripe."""

from typing import Any

import numpy as np

import vyre
from vyre import u64
from vyre.ops.hash.blocks import Block, Hash
from vyre.ops.hash.driver import Messages, Number, compute_hash_value
from vyre.ops.hash.family import family
from vyre.ops.kit.arguments import Where, parse_int
from vyre.ops.kit.messages import Message
from vyre.ops.kit.states import State
from vyre.ops.kit.words import Words, rotl, widen_words
from vyre_spec import U32, U64

PRIMES_32 = 0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1
PRIMES_64 = (
    0x9E3779B185EBCA87,
    0xC2B2AE3D27D4EB4F,
    0x165667B19E3779F9,
    0x85EBCA77C2B2AE63,
    0x27D4EB2F165667C5,
)


class _StripedHash(Hash):
    min_padding = 1
    state_words = 4
    primes: tuple[int, ...]
    rotation: int

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        (seed,) = parameters
        p1, p2 = self.primes[:2]
        return seed + p1 + p2, seed + p2, seed, seed - p1

    @vyre.function
    def apply_round(self, accumulator: Any, word: Any) -> Any:
        return rotl(accumulator + word * self.primes[1], self.rotation) * self.primes[0]

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> Words:
        def absorb_stripe(state: State, stripe: Words) -> Any:
            return [self.apply_round(x, word) for x, word in zip(state, stripe, strict=True)]

        words = widen_words(block.words, self.word_type)
        return block.fold_units(
            state, [words[k : k + 4] for k in range(0, len(words), 4)], absorb_stripe
        )

    @vyre.function
    def merge_accumulators(self, state: State) -> Any:
        return rotl(state[0], 1) + rotl(state[1], 7) + rotl(state[2], 12) + rotl(state[3], 18)


@vyre.function
def apply_avalanche(h: Any, primes: Words, shifts: Words) -> Any:
    h = (h ^ (h >> shifts[0])) * primes[1]
    h = (h ^ (h >> shifts[1])) * primes[2]
    return h ^ (h >> shifts[2])


class Xxh32(_StripedHash):
    result_type = U32
    primes = PRIMES_32
    rotation = 13

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        p1, _, p3, p4, p5 = self.primes
        byte_count = last_block.count_message_bytes()
        h = (
            self.merge_accumulators(state)
            if last_block.message_length >= 16
            else parameters[0] + p5
        ) + last_block.message_length
        for k in range(byte_count % 16 // 4):
            h = rotl(h + last_block.words[byte_count // 16 * 4 + k] * p3, 17) * p4
        h = last_block.fold_tail_bytes(h, lambda h, byte: rotl(h + byte * p5, 11) * p1)
        return (apply_avalanche(h, self.primes, (15, 13, 16)),)


class Xxh64(_StripedHash):
    result_type = U64
    word_type = u64
    primes = PRIMES_64
    rotation = 31

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        p1, p2, p3, p4, p5 = self.primes
        byte_count = last_block.count_message_bytes()
        h = parameters[0] + p5
        if last_block.message_length >= 32:
            h = self.merge_accumulators(state)
            for accumulator in state:
                h = (h ^ self.apply_round(u64(0), accumulator)) * p1 + p4
        h += u64(last_block.message_length)
        for k in range(byte_count % 32 // 8):
            word = widen_words(last_block.words)[byte_count // 32 * 4 + k]
            h = rotl(h ^ self.apply_round(u64(0), word), 27) * p1 + p4
        if byte_count & 4:
            h = rotl(h ^ (u64(last_block.words[byte_count // 8 * 2]) * p1), 23) * p2 + p3
        h = last_block.fold_tail_bytes(h, lambda h, byte: rotl(h ^ (u64(byte) * p5), 11) * p1)
        return (apply_avalanche(h, self.primes, (33, 29, 32)),)


XXH32 = Xxh32()
XXH64 = Xxh64()


def parse_u64_seed(seed: int) -> np.uint64:
    return np.uint64(parse_int("seed", seed, maximum=(1 << 64) - 1))


@family.op()
def xxhash32(data: Messages, seed: int = 0, *, backend: Where = None) -> Number:
    """Return the XXH32 hash of `data` with `seed`. LZ4 frames use it as their checksum."""
    return compute_hash_value(XXH32, data, np.uint32(parse_int("seed", seed)), backend=backend)


@family.op()
def xxhash64(data: Messages, seed: int = 0, *, backend: Where = None) -> Number:
    """Return the XXH64 hash of `data` with `seed`. Zstandard frames use it as their checksum."""
    return compute_hash_value(XXH64, data, parse_u64_seed(seed), backend=backend)
