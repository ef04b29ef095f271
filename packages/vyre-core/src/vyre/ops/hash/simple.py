"""FNV-1a, MurmurHash3 and SipHash: the hash functions commonly used for hash tables."""

from typing import Any

import numpy as np

import vyre
from vyre import u32, u64
from vyre.ops.hash.blocks import Block, Hash
from vyre.ops.hash.driver import Messages, Number, compute_hash_value
from vyre.ops.hash.family import family
from vyre.ops.kit.arguments import Data, Where, parse_bytes, parse_int
from vyre.ops.kit.messages import Message
from vyre.ops.kit.states import State
from vyre.ops.kit.words import Words, rotl, widen_words
from vyre_spec import U32, U64, ArgumentError


class Fnv1a(Hash):
    result_type = U32

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return (u32(0x811C9DC5),)

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> State:
        return (block.fold_bytes(state[0], lambda h, byte: (h ^ byte) * 0x01000193),)


class Murmur3(Hash):
    result_type = U32
    min_padding = 1

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return (parameters[0],)

    @vyre.function
    def scramble_word(self, word: u32) -> Any:
        return rotl(word * 0xCC9E2D51, 15) * 0x1B873593

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> State:
        def update_hash(h: u32, word: u32) -> Any:
            return rotl(h ^ self.scramble_word(word), 13) * 5 + 0xE6546B64

        return (block.fold_units(state[0], block.words, update_hash),)

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        h = (
            state[0]
            ^ self.scramble_word(last_block.words[last_block.count_message_bytes() // 4])
            ^ last_block.message_length
        )
        h = (h ^ (h >> 16)) * 0x85EBCA6B
        h = (h ^ (h >> 13)) * 0xC2B2AE35
        return (h ^ (h >> 16),)


_SIP_INITIAL_STATE = tuple(np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").tolist())


class SipHash(Hash):
    result_type = U64
    min_padding = 1
    word_type = u64
    state_words = 4

    def __init__(self, round_count: int, final_round_count: int) -> None:
        self.round_count = round_count
        self.final_round_count = final_round_count

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return tuple(
            [parameters[k % 2] ^ constant for k, constant in enumerate(_SIP_INITIAL_STATE)]
        )

    @vyre.function
    def absorb_word(self, v: State, word: u64) -> State:
        v = (*v[:3], v[3] ^ word)
        for _ in vyre.unroll(range(self.round_count)):
            v = _apply_sip_round(v)
        return (v[0] ^ word, *v[1:])

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> Words:
        return block.fold_units(state, widen_words(block.words), self.absorb_word)

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        v = self.absorb_word(
            state,
            widen_words(last_block.words)[last_block.count_message_bytes() // 8]
            | (u64(last_block.message_length) << 56),
        )
        v = v[0], v[1], v[2] ^ 0xFF, v[3]
        for _ in range(self.final_round_count):
            v = _apply_sip_round(v)
        return (v[0] ^ v[1] ^ v[2] ^ v[3],)


@vyre.function
def _apply_sip_round(v: State) -> State:
    a, b, c, d = v
    for b_rotation, d_rotation in ((13, 16), (17, 21)):
        a = a + b
        c = c + d
        a, b, c, d = c, rotl(b, b_rotation) ^ a, rotl(a, 32), rotl(d, d_rotation) ^ c
    return a, b, c, d


FNV1A = Fnv1a()
MURMUR3 = Murmur3()
SIPHASH13 = SipHash(1, 3)
SIPHASH24 = SipHash(2, 4)


@family.op()
def fnv1a32(data: Messages, *, backend: Where = None) -> Number:
    """Return the 32-bit FNV-1a hash of `data`."""
    return compute_hash_value(FNV1A, data, backend=backend)


@family.op()
def murmur3_32(data: Messages, seed: int = 0, *, backend: Where = None) -> Number:
    """Return the 32-bit MurmurHash3 of `data`, like `mmh3.hash(data, seed, signed=False)`."""
    return compute_hash_value(MURMUR3, data, np.uint32(parse_int("seed", seed)), backend=backend)


@family.op()
def siphash13(data: Messages, key: Data = bytes(16), *, backend: Where = None) -> Number:
    """Return the 64-bit SipHash-1-3 of `data`. One 16-byte `key` applies to every item."""
    return compute_hash_value(SIPHASH13, data, *_parse_siphash_key(key), backend=backend)


@family.op()
def siphash24(data: Messages, key: Data = bytes(16), *, backend: Where = None) -> Number:
    """Return the 64-bit SipHash-2-4 of `data`. One 16-byte `key` applies to every item."""
    return compute_hash_value(SIPHASH24, data, *_parse_siphash_key(key), backend=backend)


def _parse_siphash_key(key: Data) -> list[np.uint64]:
    key_bytes = np.asarray(parse_bytes("key", key)).tobytes()
    if len(key_bytes) != 16:
        raise ArgumentError(f"key has {len(key_bytes):,} bytes", "pass a key of exactly 16 bytes")
    return list(np.frombuffer(key_bytes, "<u8"))
