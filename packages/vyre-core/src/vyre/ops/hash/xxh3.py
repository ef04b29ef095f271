"""The 64-bit XXH3, which has a separate formula for each of six ranges of input length."""

from typing import Any

import numpy as np

import vyre
from vyre import u32, u64
from vyre.ops.hash.blocks import Block, Hash
from vyre.ops.hash.driver import Messages, Number, compute_hash_value
from vyre.ops.hash.family import family
from vyre.ops.hash.xxhash import PRIMES_32, PRIMES_64, apply_avalanche, parse_u64_seed
from vyre.ops.kit.arguments import Where
from vyre.ops.kit.messages import Message
from vyre.ops.kit.states import State
from vyre.ops.kit.swar import extract_byte, funnel_shift_right
from vyre.ops.kit.words import (
    Words,
    make_constant_table,
    narrow_words,
    rotl,
    swap_bytes,
    widen_words,
)
from vyre_spec import U64

_SECRET = make_constant_table(
    np.frombuffer(
        bytes.fromhex(
            "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
            "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
            "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
            "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
            "eac5ac8334d3ebc3c581a0fffa1363eb170ddd51b7f0da49d316552629d4689e"
            "2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
        )
        + bytes(8),  # `_load_secret` reads one word past the end
        "<u8",
    ),
    64,
)
_INITIAL_STATE = PRIMES_32[2], *PRIMES_64[:4], PRIMES_32[1], PRIMES_64[4], PRIMES_32[0]
_MIX_PRIMES = 0x165667919E3779F9, 0x9FB21C651E98DF25
_STRIPES_PER_SCRAMBLE = 16
"""The number of stripes between two scrambles of the accumulators."""


class Xxh3(Hash):
    result_type = U64
    word_type = u64
    state_words = 8

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return tuple([u64(value) for value in _INITIAL_STATE])

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> Words:
        stripe = block.offset // self.block_size % _STRIPES_PER_SCRAMBLE
        if not block.is_last:
            state = _accumulate_stripe(
                state, block.words, _load_secret(8 * stripe, 8, parameters[0])
            )
            if stripe == _STRIPES_PER_SCRAMBLE - 1:
                pairs = zip(state, _load_secret(128, 8, parameters[0]), strict=True)
                state = tuple([(x ^ (x >> 47) ^ key) * PRIMES_32[0] for x, key in pairs])
        return state

    @vyre.function
    def finalize(self, state: State, last_block: Block, message: Any, parameters: Words) -> Words:
        (seed,) = parameters
        length = last_block.message_length
        if length <= 16:
            return (_hash_short_input(last_block.words[:4], length, seed),)
        if length <= 240:
            return (_hash_medium_input(message, seed),)
        state = _accumulate_stripe(
            state, message.load_words(length - 64, 16), _load_secret(121, 8, seed)
        )
        keyed = [x ^ key for x, key in zip(state, _load_secret(11, 8, seed), strict=True)]
        total = sum(_multiply_and_fold(keyed[k], keyed[k + 1]) for k in range(0, 8, 2))
        return (_apply_xxh3_avalanche(total + u64(length) * PRIMES_64[0]),)


@vyre.function
def _load_secret(offset: Any, word_count: int, seed: u64) -> Words:
    """Return `word_count` u64 words of the secret, starting at any byte `offset`.

    `seed` is added to the even words of the secret and subtracted from the odd words.
    """
    first_addend = vyre.select((offset & 8) == 0, seed, -seed)
    words = [
        _SECRET[offset // 8 + k] + (-first_addend if k % 2 else first_addend)
        for k in range(word_count + 1)
    ]
    return [
        (words[k] >> (offset % 8 * 8)) | (words[k + 1] << (64 - offset % 8 * 8))
        for k in range(word_count)
    ]


@vyre.function
def _accumulate_stripe(state: State, stripe: Words, keys: Words) -> Words:
    words = widen_words(stripe)
    keyed = [word ^ key for word, key in zip(words, keys, strict=True)]
    return [state[k] + words[k ^ 1] + (keyed[k] & 0xFFFFFFFF) * (keyed[k] >> 32) for k in range(8)]


@vyre.function
def _multiply_and_fold(x: u64, y: u64) -> Any:
    return (x * y) ^ vyre.mul_hi(x, y)


@vyre.function
def _apply_xxh3_avalanche(h: u64) -> u64:
    h = (h ^ (h >> 37)) * _MIX_PRIMES[0]
    return h ^ (h >> 32)


@vyre.function
def _hash_short_input(words: Words, length: u32, seed: u64) -> Any:
    """Return the hash with `seed` of a message of `length` bytes, at most 16, held in `words`."""

    def load_word(offset: u32) -> u32:
        return funnel_shift_right(words[offset // 4], words[offset // 4 + 1], offset % 4 * 8)

    if length > 8:
        first, last = widen_words((*words[:2], load_word(length - 8), load_word(length - 4)))
        low = first ^ ((_SECRET[3] ^ _SECRET[4]) + seed)
        high = last ^ ((_SECRET[5] ^ _SECRET[6]) - seed)
        (reversed_low,) = widen_words([swap_bytes(half) for half in narrow_words([low])[::-1]])
        return _apply_xxh3_avalanche(
            u64(length) + reversed_low + high + _multiply_and_fold(low, high)
        )
    if length > 3:
        key = (_SECRET[1] ^ _SECRET[2]) - (seed ^ (u64(swap_bytes(u32(seed))) << 32))
        h = widen_words((load_word(length - 4), words[0]))[0] ^ key
        h = (h ^ rotl(h, 49) ^ rotl(h, 24)) * _MIX_PRIMES[1]
        h = (h ^ ((h >> 35) + u64(length))) * _MIX_PRIMES[1]
        return h ^ (h >> 28)
    h = seed ^ _SECRET[7] ^ _SECRET[8]
    if length:
        first, middle, last = [extract_byte(words[0], k) for k in (0, length // 2, length - 1)]
        key = ((_SECRET[0] >> 32) ^ (_SECRET[0] & 0xFFFFFFFF)) + seed
        h = u64(last | (length << 8) | (first << 16) | (middle << 24)) ^ key
    return apply_avalanche(h, PRIMES_64, (33, 29, 32))


@vyre.function
def _hash_medium_input(message: Message, seed: u64) -> u64:
    """Return the hash with `seed` of a `message` of 17 to 240 bytes: a sum over 16-byte chunks.

    Up to 128 bytes, the chunks alternate between the start and the end of the message.
    """
    length = message.length
    chunk_count = (length + 31) // 32 * 2 if length <= 128 else length // 16 + 1
    total = u64(length) * PRIMES_64[0]
    for iteration in range(chunk_count):
        k = u32(iteration)
        offset = 16 * k
        secret_offset = 16 * k
        if length <= 128:
            offset = length - 8 * k - 8 if k % 2 else 8 * k
        elif k == chunk_count - 1:
            offset = length - 16
            secret_offset = u32(119)
        elif k >= 8:
            secret_offset -= 125
        if k == 8:
            total = _apply_xxh3_avalanche(total)
        words = widen_words(message.load_words(offset, 4))
        keys = _load_secret(secret_offset, 2, u64(0))
        total += _multiply_and_fold(words[0] ^ (keys[0] + seed), words[1] ^ (keys[1] - seed))
    return _apply_xxh3_avalanche(total)


XXH3 = Xxh3()


@family.op()
def xxhash3_64(data: Messages, seed: int = 0, *, backend: Where = None) -> Number:
    """Return the 64-bit XXH3 hash of `data` with `seed`."""
    return compute_hash_value(XXH3, data, parse_u64_seed(seed), backend=backend)
