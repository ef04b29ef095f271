"""BLAKE2s and BLAKE2b (RFC 7693), and BLAKE3, a tree hash built on the same round function."""

from collections.abc import Callable
from typing import Any

import numpy as np

import vyre
from vyre import u32
from vyre.ops.hash.blocks import Block, Hash
from vyre.ops.hash.driver import Digest, Messages, compute_digest, hash_items
from vyre.ops.hash.family import family
from vyre.ops.hash.sha2 import SHA256, SHA512, Sha2
from vyre.ops.hash.tree import LEAF_SIZE, TreeHash
from vyre.ops.kit.arguments import Data, Where, parse_bytes, parse_int
from vyre.ops.kit.batch_arguments import parse_batch_arguments
from vyre.ops.kit.concatenation import concatenate_items
from vyre.ops.kit.items import make_single_item_offsets, normalize_offsets
from vyre.ops.kit.messages import Message
from vyre.ops.kit.rows import extract_columns
from vyre.ops.kit.states import State
from vyre.ops.kit.words import (
    Words,
    apply_double_round,
    make_constant_table,
    narrow_words,
    rotr,
    widen_words,
    xor_words,
)
from vyre.plans import Array, Size, plan
from vyre_spec import ArgumentError

_SIGMA = (  # per round, the indices of the message words as hex digits
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_MESSAGE_SCHEDULE = make_constant_table([int(row[::-1], 16) for row in _SIGMA.split()], 64)
_PERMUTATION = 2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8
_ROTATIONS = {32: (16, 12, 8, 7), 64: (32, 24, 16, 63)}

# BLAKE3's domain separation flags.
_CHUNK_START = 1
_CHUNK_END = 2
_PARENT = 4
_ROOT = 8


@vyre.function
def mix_words(words: Words, add: Callable[..., Any]) -> Words:
    """Apply the mixing function G to four `words`. `add(x, y, k)` computes sum `k` of its four."""
    a, b, c, d = words
    rotations = _ROTATIONS[words[0].dtype.type.bits]
    for k in (0, 2):
        a = add(a, b, k)
        d = rotr(d ^ a, rotations[k])
        c = add(c, d, k + 1)
        b = rotr(b ^ c, rotations[k + 1])
    return a, b, c, d


@vyre.function
def _apply_round(v: Words, m: Words) -> Words:
    def apply_quarter_round(i: int, a: Any, b: Any, c: Any, d: Any) -> Words:
        return mix_words(
            (a, b, c, d), lambda x, y, k: x + y if k % 2 else x + m[2 * i + k // 2] + y
        )

    return apply_double_round(v, apply_quarter_round)


def pack_parameter_word(digest_size: int, key_size: int = 0) -> int:
    """Return the first word of BLAKE2's parameter block for sequential (non-tree) hashing.

    It encodes `digest_size` and `key_size`, and is the only run-time parameter of `Blake2`.
    """
    return 0x01010000 | (key_size << 8) | digest_size


class Blake2(Hash):
    state_words = 8

    def __init__(self, sha2: Sha2, round_count: int) -> None:
        self.word_type = sha2.word_type
        self.result_size = sha2.result_size
        self.block_size = sha2.block_size
        self.initial_state = sha2.initial_state
        self.round_count = round_count
        self.default_parameters = (pack_parameter_word(sha2.result_size),)

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        first, *others = [self.word_type(value) for value in self.initial_state]
        return (first ^ self.word_type(parameters[0]), *others)

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> Words:
        m = vyre.private(self.word_type, 16)
        for k, word in enumerate(widen_words(block.words, self.word_type)):
            m[k] = word
        byte_counter = self.word_type(block.offset + block.count_message_bytes())
        final_flag = -self.word_type(block.is_last)
        v = (
            *state,
            *xor_words(
                [self.word_type(x) for x in self.initial_state],
                (0, 0, 0, 0, byte_counter, 0, final_flag, 0),
            ),
        )
        for round_index in range(self.round_count):
            schedule = narrow_words([_MESSAGE_SCHEDULE[round_index % 10]])
            v = _apply_round(v, [m[(schedule[k // 8] >> (k % 8 * 4)) & 15] for k in range(16)])
        return xor_words(state, xor_words(v[:8], v[8:]))

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        return narrow_words(state)


class Blake3(TreeHash):
    result_size = 32
    state_words = 8
    node_words = 8

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return tuple([u32(value) for value in SHA256.initial_state])

    @vyre.function
    def compress(
        self, state: State, m: Words, chunk_counter: u32, block_length: u32, flags: u32
    ) -> Words:
        v = (*state, *self.initialize_state(())[:4], chunk_counter, u32(0), block_length, flags)
        for _ in range(7):
            v = _apply_round(v, m)
            m = [m[k] for k in _PERMUTATION]
        return xor_words(v[:8], v[8:])

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> Words:
        starts_chunk = block.offset % LEAF_SIZE == 0
        ends_chunk = block.is_last | (block.offset % LEAF_SIZE == LEAF_SIZE - self.block_size)
        is_root = block.is_last & (block.message_length <= LEAF_SIZE)
        flags = (
            (u32(starts_chunk) * _CHUNK_START)
            | (u32(ends_chunk) * _CHUNK_END)
            | (u32(is_root) * _ROOT)
        )
        return self.compress(
            state, block.words, block.offset // LEAF_SIZE, block.count_message_bytes(), flags
        )

    @vyre.function
    def make_leaf_node(self, result: Words, length: u32, parameters: Words) -> Words:
        return result

    @vyre.function
    def merge_nodes(self, left: State, right: State, is_root: bool) -> Words:
        flags = _PARENT | (u32(is_root) * _ROOT)
        return self.compress(
            self.initialize_state(()), (*left, *right), u32(0), u32(self.block_size), flags
        )


BLAKE2S = Blake2(SHA256, 10)
BLAKE2B = Blake2(SHA512, 12)
BLAKE3 = Blake3()


@family.op()
def blake2s(
    data: Messages, digest_size: int = 32, key: Data = b"", *, backend: Where = None
) -> Digest:
    """Return the BLAKE2s digest of `data`, of `digest_size` bytes (up to 32).

    One `key`, of up to 32 bytes, applies to every item.
    """
    return _compute_blake2(BLAKE2S, data, digest_size, key, backend)


@family.op()
def blake2b(
    data: Messages, digest_size: int = 64, key: Data = b"", *, backend: Where = None
) -> Digest:
    """Return the BLAKE2b digest of `data`, of `digest_size` bytes (up to 64).

    One `key`, of up to 64 bytes, applies to every item.
    """
    return _compute_blake2(BLAKE2B, data, digest_size, key, backend)


@family.op()
def blake3(data: Messages, *, backend: Where = None) -> Digest:
    """Return the 32-byte BLAKE3 digest of `data`."""
    return compute_digest(BLAKE3, data, backend=backend)


def _compute_blake2(
    algorithm: Blake2, data: Messages, digest_size: int, key: Data, backend: Where
) -> Digest:
    digest_size = parse_int("digest_size", digest_size, 1, algorithm.result_size)
    key_bytes = np.asarray(parse_bytes("key", key))
    if len(key_bytes) > algorithm.result_size:
        raise ArgumentError(
            f"key has {len(key_bytes):,} bytes",
            f"pass a key of at most {algorithm.result_size} bytes",
        )
    key_block = (
        np.pad(key_bytes, (0, algorithm.block_size - len(key_bytes))) if len(key_bytes) else None
    )
    call = parse_batch_arguments(data=data)
    sizes = (
        pack_parameter_word(digest_size, len(key_bytes)),
        digest_size,
        digest_size < algorithm.result_size,
    )
    digests = _blake2(algorithm, *call.arguments[0], key_block, *sizes, backend=backend)
    return call.format_digests(digests, digest_size)


@plan
def _blake2(
    algorithm: Blake2,
    data: Array,
    offsets: Array | None,
    key_block: Array | None,
    parameter_word: Size,
    digest_size: Size,
    is_truncated: bool,
) -> Array:
    offsets = normalize_offsets(data, offsets)
    count = offsets.length - 1
    if key_block:
        data, offsets = concatenate_items(
            count, (key_block, make_single_item_offsets(key_block.length)), (data, offsets)
        )
    digests = hash_items(algorithm, data, offsets, (parameter_word,))
    return (
        extract_columns(digests, count, algorithm.result_size, 0, digest_size)
        if is_truncated
        else digests
    )
