"""The interface of an iterated hash: a state that absorbs a message block by block."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import vyre
from vyre import Out, u32
from vyre.ops.kit.messages import Message
from vyre.ops.kit.rows import store_row
from vyre.ops.kit.states import State
from vyre.ops.kit.swar import extract_byte
from vyre.ops.kit.words import Words
from vyre_spec import BYTES, Type

MAX_BLOCKS_PER_DISPATCH = 512
"""The limit per invocation. Mesa's loop cap then allows 120 loop iterations per block."""


class Block(NamedTuple):
    words: Words
    """Little-endian u32 words, zero-filled past the end of the message."""
    offset: u32
    """The byte offset of the block in the message."""
    message_length: u32
    is_last: bool

    @vyre.function
    def count_message_bytes(self) -> u32:
        """Return how many bytes of this block belong to the message."""
        return u32(min(max(self.message_length, self.offset) - self.offset, 4 * len(self.words)))

    @vyre.function
    def append_padding_byte(self, byte: int) -> Words:
        """Return `words` with `byte` inserted after the message, if it ends in this block."""
        words = self.words
        word_index = self.message_length // 4 - self.offset // 4
        if word_index < len(words):
            shifted_byte = u32(byte) << (self.message_length % 4 * 8)
            words = [vyre.select(word_index == k, x | shifted_byte, x) for k, x in enumerate(words)]
        return words

    @vyre.function
    def fold_units(self, state: Any, units: Words, update: Callable[..., Any]) -> Any:
        """Fold `update(state, unit)` over the `units` that contain only message bytes.

        `units` divides the block into parts of equal size.
        """
        byte_count = self.count_message_bytes()
        for k, unit in enumerate(units):
            if byte_count >= (k + 1) * 4 * len(self.words) // len(units):
                state = update(state, unit)
        return state

    @vyre.function
    def fold_bytes(self, state: Any, update: Callable[..., Any]) -> Any:
        """Fold `update(state, byte)` over the message bytes in this block."""

        def update_with_word(state: Any, word: u32) -> Any:
            for k in vyre.unroll(range(4)):
                state = update(state, extract_byte(word, k))
            return state

        return self.fold_tail_bytes(self.fold_units(state, self.words, update_with_word), update)

    @vyre.function
    def fold_tail_bytes(self, state: Any, update: Callable[..., Any]) -> Any:
        """Fold `update(state, byte)` over the message bytes that follow the last full word."""
        byte_count = self.count_message_bytes()
        for k in range(byte_count % 4):
            state = update(state, extract_byte(self.words[byte_count // 4], u32(k)))
        return state


class Hash(ABC):
    """An iterated hash function, whose methods run in kernels.

    Their `parameters` are run-time scalars from the host, such as a seed.
    """

    block_size = 64
    """The size of a block in bytes."""
    min_padding = 0
    """The minimum number of padding bytes that follow the message."""
    result_type: Type = BYTES
    result_size = 1
    """The number of `result_type` elements in a result."""
    word_type: Any = u32
    state_words = 1
    default_parameters: tuple[int, ...] = ()
    """The `parameters` to use when the hash is part of another function, such as HMAC."""

    @abstractmethod
    def initialize_state(self, parameters: Words) -> State:
        """Return the state before the first block, given run-time `parameters` such as a seed."""

    @abstractmethod
    def absorb_block(self, state: State, block: Block, parameters: Words) -> State:
        """Return `state` updated with `block`. `parameters` are as in `initialize_state`."""

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        """Return the result for the final `state`: a number, or a digest's little-endian words.

        `last_block` is the block that was absorbed last, `message` the whole input if it is
        available, and `parameters` are as in `initialize_state`.
        """
        return state


@vyre.function
def count_blocks(length: u32, block_size: Any, min_padding: Any) -> u32:
    return u32(max((length + min_padding + block_size - 1) // block_size, 1))


@vyre.function
def absorb_blocks(
    algorithm: Hash,
    state: State,
    message: Message,
    first_block: u32,
    block_count: u32,
    parameters: Words,
) -> tuple[State, Block]:
    """Absorb `block_count` blocks of `message` into `state`, starting at index `first_block`.

    `algorithm` is the hash, with its run-time `parameters`. Return the new state and the last block
    absorbed.
    """
    block_size = algorithm.block_size
    length = message.length
    final_block = count_blocks(length, block_size, algorithm.min_padding) - 1
    block = Block([u32(0) for _ in range(block_size // 4)], u32(0), length, False)
    for k in range(block_count):
        offset = (first_block + k) * block_size
        block = Block(
            message.load_words(offset, block_size // 4),
            offset,
            length,
            first_block + k == final_block,
        )
        state = algorithm.absorb_block(state, block, parameters)
    return state, block


@vyre.function
def store_result(algorithm: Hash, out: Out, item: u32, result: Words) -> None:
    if algorithm.result_type is BYTES:
        store_row(out, item, result[: algorithm.result_size // 4])
    else:
        out[item] = result[0]
