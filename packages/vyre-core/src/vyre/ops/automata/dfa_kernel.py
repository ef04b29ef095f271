"""Kernel functions that run a DFA over a text. Positions count in the direction of reading.

The text is padded to whole segments, and the padding resets a backward DFA to state 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import vyre
from vyre import In, u32
from vyre.ops.automata.dfa import HEADER_WORDS, STATE_MASK
from vyre.ops.kit.swar import extract_byte, low_bit_mask
from vyre.ops.kit.word_access import load_words

BLOCKS_PER_SEGMENT = 32
_INTERLEAVED_SEGMENTS = 32


@dataclass(frozen=True)
class ReadMode:
    """The direction and symbol width of a DFA's input, which also define what `bitmap` holds."""

    backward: bool
    wide: bool

    @property
    def vector_size(self) -> int:
        """The number of symbols that one vector load reads."""
        return 8 if self.wide else 32


BYTES_FORWARD = ReadMode(backward=False, wide=False)
"""The bitmap is unused."""
BYTES_BACKWARD = ReadMode(backward=True, wide=False)
"""The bitmap has one bit per byte, set at the first byte of each item."""
SYMBOLS_FORWARD = ReadMode(backward=False, wide=True)
"""Symbols have 16 bits, and their vectors are interleaved (see `get_interleaved_index`).

The bitmap has one word per DFA and segment, with a bit set for each block in which the DFA can
leave state 0.
"""


class DfaRunner(NamedTuple):
    """One DFA of a `DfaTables`, bound to a segmented text inside a kernel."""

    mode: ReadMode
    text: In
    bitmap: In[u32]
    tables: In[u32]
    dfa_index: u32
    segment_size: u32
    segment_count: u32
    class_offset: u32
    class_count: u32

    @vyre.function
    def get_transition(self, state: u32, symbol: u32) -> u32:
        return u32(self.tables[state * self.class_count + self.tables[self.class_offset + symbol]])

    @vyre.function
    def get_image(self, symbol: u32) -> tuple[u32, u32]:
        """Return the offset and the length of the list of states that `symbol` can lead to."""
        offset = (
            self.tables[self.class_offset + symbol] + self.tables[self.dfa_index * HEADER_WORDS + 2]
        )
        return self.tables[offset], self.tables[offset + 1] - self.tables[offset]

    @vyre.function
    def get_extra_offset(self) -> u32:
        return u32(self.tables[3])

    @vyre.function
    def to_memory_index(self, position: u32, vector_size: int = 1) -> u32:
        """Return the memory index of `position`, which counts vectors of `vector_size` symbols."""
        if not self.mode.backward:
            return position
        return u32(self.segment_count * (self.segment_size // vector_size) - 1 - position)

    @vyre.function
    def get_interleaved_index(self, vector_index: u32) -> u32:
        """Return the storage index of vector `vector_index` of 16-bit symbols.

        The vectors of adjacent segments are interleaved, so that their accesses coalesce.
        """
        index_bits = vyre.ctz(self.segment_size // SYMBOLS_FORWARD.vector_size) % 32
        segment = vector_index >> index_bits
        first_segment = segment - segment % _INTERLEAVED_SEGMENTS
        stride = min(self.segment_count - first_segment, _INTERLEAVED_SEGMENTS)
        return u32(
            (first_segment << index_bits)
            + (vector_index & low_bit_mask(index_bits)) * stride
            + segment
            - first_segment
        )

    @vyre.function
    def load_symbol(self, index: u32) -> tuple[u32, bool]:
        """Return the symbol at memory `index`, and whether the DFA resets to state 0 after it."""
        if self.mode.wide:
            vector_index, k = divmod(index, self.mode.vector_size)
            word = self.text[
                self.get_interleaved_index(vector_index) * (self.mode.vector_size // 2) + k // 2
            ]
            return (word >> (k % 2 * 16)) & 0xFFFF, False
        if not self.mode.backward:
            return self.text[index], False
        symbol = self.text[index]
        is_padding = index >= len(self.text)
        starts_item = ((self.bitmap[index // 32] >> (index % 32)) & 1) != 0
        return symbol, is_padding | starts_item

    @vyre.function
    def run_vector(self, vector_index: u32, state: u32) -> tuple[u32, "VectorTrace"]:
        """Run the DFA from `state` over vector `vector_index`; return its state and a trace."""
        vector_size = self.mode.vector_size
        index = self.to_memory_index(vector_index, vector_size)
        if self.mode.wide:
            words = vyre.load_run(self.text, self.get_interleaved_index(index), vector_size // 2)
            symbols = [(word >> shift) & 0xFFFF for word in words for shift in (0, 16)]
        else:
            words = load_words(self.text, index, vector_size // 4)
            symbols = [extract_byte(word, k) for word in words for k in range(4)]
        padding = u32(0)
        resets = u32(0)
        if self.mode.backward:
            padding = ~low_bit_mask(max(len(self.text), index * vector_size) - index * vector_size)
            resets = self.bitmap[index] | padding
        transitions: tuple[u32, ...] = ()
        for k in vyre.unroll(
            range(vector_size - 1, -1, -1) if self.mode.backward else range(vector_size)
        ):
            transition = vyre.select(
                (padding & (1 << k)) != 0, 0, self.get_transition(state, symbols[k])
            )
            state = vyre.select((resets & (1 << k)) != 0, 0, transition & STATE_MASK)
            transitions = (
                (transition, *transitions) if self.mode.backward else (*transitions, transition)
            )
        return state, VectorTrace(index, symbols, transitions, resets)

    @vyre.function
    def run_segment(
        self, segment: u32, state: u32, visit: Callable[..., Any], accumulator: Any
    ) -> tuple[u32, Any]:
        """Run the DFA from `state` over `segment`. Return the exit state and the accumulator.

        Each vector updates `accumulator = visit(accumulator, trace)`.
        """
        vector_count = self.segment_size // self.mode.vector_size
        vector_index = u32(0)
        bitmap = self.bitmap[self.dfa_index * self.segment_count + segment] if self.mode.wide else 0
        block_bits = vyre.ctz(vector_count // BLOCKS_PER_SEGMENT) % 32
        for _ in range(vector_count):
            if self.mode.wide and state == 0:
                block = vector_index >> block_bits
                vector_index = max(vector_index, (block + vyre.ctz(bitmap >> block)) << block_bits)
            if vector_index >= vector_count:
                break
            state, trace = self.run_vector(segment * vector_count + vector_index, state)
            accumulator = visit(accumulator, trace)
            vector_index += 1
        return state, accumulator


class VectorTrace(NamedTuple):
    """The transitions that a DFA took on one vector of symbols, in memory order."""

    vector_index: u32
    symbols: Sequence[u32]
    transitions: Sequence[u32]
    resets: u32
    """One bit per symbol, set if the DFA resets to state 0 after it."""


@vyre.function
def create_runner(
    mode: ReadMode, text: In, bitmap: In[u32], tables: In[u32], dfa_index: u32, sizes: Sequence[Any]
) -> DfaRunner:
    """Return a runner for DFA `dfa_index` of `tables`, which reads `text` in `mode`.

    `ReadMode` defines the contents of `bitmap`. `sizes` holds the segment size, which is a power of
    two, and the segment count.
    """
    class_offset, class_count = [tables[dfa_index * HEADER_WORDS + k] for k in range(2)]
    return DfaRunner(
        mode, text, bitmap, tables, dfa_index, sizes[0], sizes[1], class_offset, class_count
    )
