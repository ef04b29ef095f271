"""The decode errors of compressed items, and their conversion to exceptions and statuses.

An item's *error* is a u32: 0 for none, or else the complement of a packed offset and error code.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import i64, u32
from vyre.ops.decode.malformed import MalformedError

(
    TRUNCATED,
    TOO_LARGE,
    MAGIC,
    HEADER,
    DICTIONARY,
    BLOCK,
    TABLE,
    SYMBOL,
    DISTANCE,
    SIZE,
    CHECKSUM,
    TRAILING,
) = range(1, 13)
_ERROR_CODE_COUNT = 16

MAX_ITEM_BYTES = (1 << 32) // _ERROR_CODE_COUNT - 16
"""The largest item whose byte offsets fit in a u32 together with an error code."""

_CORRUPT_FIX = "the data is corrupt, so obtain an intact copy"
_CAUSES_AND_FIXES = {
    TRUNCATED: ("the input is truncated", "pass the complete input"),
    TOO_LARGE: ("decoding needs more than max_output={:,} bytes", "increase max_output"),
    MAGIC: ("the format's magic number is missing", "use the decoder for the data's format"),
    HEADER: ("a header is invalid", "use the matching decoder, or obtain an intact copy"),
    DICTIONARY: ("it requires a dictionary, which is unsupported", "compress without one"),
    BLOCK: ("a block has an invalid type or length", _CORRUPT_FIX),
    TABLE: ("an entropy code's table description is invalid", _CORRUPT_FIX),
    SYMBOL: ("a Huffman code maps to no valid symbol", _CORRUPT_FIX),
    DISTANCE: ("a match distance is out of range", _CORRUPT_FIX),
    SIZE: ("the declared size differs from the decoded size", _CORRUPT_FIX),
    CHECKSUM: ("a checksum does not match", _CORRUPT_FIX),
    TRAILING: ("trailing data follows the stream", "remove it, or pass it as a separate item"),
}


@vyre.function
def pack_error(offset: u32, error_code: u32) -> u32:
    return ~(offset * _ERROR_CODE_COUNT + error_code)


@vyre.function
def convert_error_to_status(_: u32, error: u32) -> i64:
    return i64(~error // _ERROR_CODE_COUNT) if error else i64(-1)


def build_first_error(
    errors: NDArray[Any], name: str, max_output: int, *, is_single: bool
) -> MalformedError:
    item = int(np.argmax(errors != 0))
    offset, error_code = divmod(int(~errors[item]), _ERROR_CODE_COUNT)
    cause, fix = _CAUSES_AND_FIXES[error_code]
    subject = "data" if is_single else f"item {item} of data"
    message = (
        f"{subject} cannot be decoded as {name}: at offset {offset}, {cause.format(max_output)}"
    )
    return MalformedError(message, fix, item, offset)
