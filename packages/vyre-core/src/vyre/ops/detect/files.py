"""Detectors for file signatures and for XOR-obfuscated strings."""

from functools import lru_cache
from typing import Any

import vyre
from vyre import In, u32
from vyre.array import DeviceArray
from vyre.ops.automata.patterns import Literals, Patterns, Regexes, encode_literal, to_pattern_list
from vyre.ops.automata.rows import Columns
from vyre.ops.automata.text import parse_text
from vyre.ops.detect.family import family
from vyre.ops.detect.patterns import FILE_MAGIC, XOR_NEEDLES
from vyre.ops.kit.arguments import Batch, Data, Result, Where
from vyre.ops.kit.items import get_item_length, normalize_offsets
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.results import parse_items
from vyre.ops.kit.slicing import gather_slices
from vyre.plans import Array, plan
from vyre.ragged import Ragged
from vyre_spec import U32, ArgumentError

FILE_KINDS = tuple(FILE_MAGIC)

_MAX_MAGIC_LENGTH = max(map(len, FILE_MAGIC.values()))
"""No signature's regex has a repeat, so a match is never longer than its source."""
_select_key_and_span = vyre.function(
    lambda pattern, start, end, count: (pattern // count + 1, start, end)
)


@family.op()
def file_magic(data: Data | Batch, *, backend: Where = None) -> Result:
    """Find the file signature that starts each item of `data`.

    A row has the signature's index in `detect.FILE_KINDS`, and its span.
    """
    contents, offsets = parse_items("data", data)
    if offsets is None:
        length = min(len(contents), _MAX_MAGIC_LENGTH)
        headers: Any = (
            contents.slice_rows(0, length)
            if isinstance(contents, DeviceArray)
            else contents[:length]
        )
    else:
        headers = Ragged(*_gather_headers(contents, offsets, backend=backend))
    text = parse_text(headers, backend)
    return text.concatenate_results(Regexes(FILE_MAGIC.values()).find_rows(text))


@plan
def _gather_headers(data: Array, batch: Array) -> tuple[Array, Array]:
    offsets = normalize_offsets(data, batch)
    return gather_slices(
        data, offsets, mapped(_get_header_length, U32, offsets.length - 1, given=(offsets,))
    )


@vyre.function
def _get_header_length(item: u32, offsets: In[u32]) -> u32:
    return min(get_item_length(item, offsets), _MAX_MAGIC_LENGTH)


@family.op()
def xor_single_byte(
    data: Data | Batch, needles: Patterns = XOR_NEEDLES, *, backend: Where = None
) -> Result:
    """Find `needles` in `data`, XORed with a one-byte key from 1 to 255.

    Each row has the key before the span. The default `needles` are the prefixes of URLs and of
    executables.
    """
    plaintexts = tuple(map(encode_literal, to_pattern_list(needles)))
    text = parse_text(data, backend)
    if not all(plaintexts):
        raise ArgumentError(f"needle {plaintexts.index(b'')} is empty", "remove it from needles")
    columns = Columns(_select_key_and_span, 3, len(plaintexts))
    return text.concatenate_results(compile_xor_variants(plaintexts).find_rows(text, columns))


@lru_cache(8)
def compile_xor_variants(needles: tuple[bytes, ...]) -> Literals:
    """Compile `needles` XORed with each key from 1 to 255, in order of key and then of needle."""
    return Literals(
        bytes(byte ^ key for byte in needle) for key in range(1, 256) for needle in needles
    )
