"""The Merkle-Damgård construction, and the integer roots that its hashes use as constants."""

from abc import abstractmethod

import vyre
from vyre import u32
from vyre.ops.hash.blocks import Block, Hash
from vyre.ops.kit.messages import Message
from vyre.ops.kit.states import State
from vyre.ops.kit.words import Words, narrow_words, swap_bytes, widen_words


class MerkleDamgardHash(Hash):
    """A hash that pads the message with a 1 bit, zeros, and the message length in bits."""

    min_padding = 9
    is_big_endian = False
    initial_state: tuple[int, ...]

    @abstractmethod
    def compress(self, state: State, words: Words) -> Words:
        """Return `state` after the compression function has processed a block of 16 `words`."""

    @vyre.function
    def initialize_state(self, parameters: Words) -> State:
        return tuple([self.word_type(value) for value in self.initial_state])

    @vyre.function
    def absorb_block(self, state: State, block: Block, parameters: Words) -> Words:
        words = block.append_padding_byte(0x80)
        bit_length = (block.message_length << 3, block.message_length >> 29)
        if self.is_big_endian:
            bit_length = swap_bytes(bit_length[1]), swap_bytes(bit_length[0])
        last_words = [
            vyre.select(block.is_last, x, y) for x, y in zip(bit_length, words[-2:], strict=True)
        ]
        return self.compress(
            state, widen_words(self.convert_byte_order((*words[:-2], *last_words)), self.word_type)
        )

    @vyre.function
    def finalize(
        self, state: State, last_block: Block, message: Message | None, parameters: Words
    ) -> Words:
        return self.convert_byte_order(narrow_words(state))

    @vyre.function
    def convert_byte_order(self, words: Words) -> Words:
        """Convert `words` from little-endian to the algorithm's byte order, or back."""
        if not self.is_big_endian:
            return words
        return [swap_bytes(words[k ^ (self.word_type is not u32)]) for k in range(len(words))]


def compute_fixed_point_root(number: int, degree: int, fraction_bits: int) -> int:
    """Return the `degree`-th root of `number` with `fraction_bits` binary places, rounded down."""
    target = number << (degree * fraction_bits)
    estimate = 1 << (target.bit_length() // degree + 1)
    while estimate**degree > target:  # Newton's method converges from above
        estimate = ((degree - 1) * estimate + target // estimate ** (degree - 1)) // degree
    return estimate
