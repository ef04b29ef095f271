"""Canonical Huffman codes: codewords are ordered by length, and then by symbol.

A code stores one *range* per length: the first codeword of that length, left-aligned to 15 bits;
the rank of its symbol; and the length. Decoding finds the range in registers, and needs one load.
That is faster than a full lookup table, since one table per invocation would not stay in the cache.
"""

from collections.abc import Callable

import vyre
from vyre import In, InOut, u32

MAX_CODE_LENGTH = 15
COMPLETE_KRAFT_SUM = 1 << MAX_CODE_LENGTH
"""The Kraft sum of a complete code, scaled by 2^15."""
INVALID_SYMBOL = 0xFFFF

# Word offsets within a stored code. Word 0 is the number of symbols in use.
_COUNTS_OFFSET = 16
_SYMBOLS_OFFSET = 32

type LoadedCode = tuple[u32, u32, list[u32]]
"""The offset of a code's symbols, their number, and the code's range for each length."""


def count_code_words(symbol_count: int) -> int:
    return _SYMBOLS_OFFSET + symbol_count + 1


def count_build_iterations(symbol_count: int) -> int:
    return 2 * (symbol_count + MAX_CODE_LENGTH + 3)


@vyre.function
def build_code(
    tables: InOut[u32], code_offset: u32, symbol_count: u32, get_length: Callable[[u32], u32]
) -> tuple[u32, u32]:
    """Build a code at `tables[code_offset]` in which each symbol has `get_length(symbol)` bits.

    There are `symbol_count` symbols. Return the code's scaled Kraft sum, and the number of symbols
    that it uses.
    """
    counts = code_offset + _COUNTS_OFFSET
    for length in range(MAX_CODE_LENGTH + 1):
        tables[counts + length] = 0
    for symbol in range(symbol_count):
        tables[counts + get_length(symbol)] += 1
    kraft_sum = u32(0)
    used_count = u32(0)
    for length in range(1, MAX_CODE_LENGTH + 1):
        count = tables[counts + length]
        tables[counts + length] = used_count
        tables[code_offset + length] = (
            (min(kraft_sum, COMPLETE_KRAFT_SUM) << 16) | (used_count << 4) | length
        )
        kraft_sum += count << (MAX_CODE_LENGTH - length)
        used_count += count
    for symbol in range(symbol_count):
        length = get_length(symbol)
        if length:
            rank = tables[counts + length]
            next_rank = rank + 1
            tables[code_offset + _SYMBOLS_OFFSET + rank] = symbol
            tables[counts + length] = next_rank
    tables[code_offset] = used_count
    tables[code_offset + _SYMBOLS_OFFSET + used_count] = INVALID_SYMBOL
    return kraft_sum, used_count


@vyre.function
def load_code(tables: In[u32], code_offset: u32, max_length: int = MAX_CODE_LENGTH) -> LoadedCode:
    return (
        code_offset + _SYMBOLS_OFFSET,
        tables[code_offset],
        [tables[code_offset + 1 + k] for k in range(max_length)],
    )


@vyre.function
def decode_symbol(tables: In[u32], code: LoadedCode, bits: u32) -> tuple[u32, u32]:
    """Return the symbol of `code` that `bits` start with, and the length of its codeword.

    `bits` holds the next 15 bits of the input, with the first as the most significant. The code's
    symbols are stored in `tables`.
    """
    symbols_offset, used_count, ranges = code
    key = (bits << 16) | 0xFFFF
    distance = min([key - code_range for code_range in ranges])  # ranges above the key wrap around
    code_range = key - distance
    length = code_range & 15
    rank = ((code_range >> 4) & 0xFFF) + ((distance >> 16) >> ((MAX_CODE_LENGTH - length) & 15))
    return tables[symbols_offset + min(rank, used_count)], length
