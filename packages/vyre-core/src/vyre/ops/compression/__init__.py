"""Decompression of one item or a batch. The items of a batch are decoded in parallel.

Results have the form of the argument, and errors and `status` are as in `decode`. Every checksum is
verified. An item that needs more than `max_output` bytes, by default 128 MiB, is an error.
"""

from vyre.ops import hash
from vyre.ops.compression.lz4 import FORMATS, Lz4Decoder
from vyre.ops.compression.results import Decompressor, run_decompressor
from vyre.ops.compression.wrappers import GZIP, RAW, ZLIB, DeflateDecoder
from vyre.ops.compression.zstd import ZstdDecoder
from vyre.ops.decode.malformed import Decoded, MalformedError
from vyre.ops.hash.xxhash import xxhash32
from vyre.ops.kit.arguments import Batch, Data, Where
from vyre.ops.kit.family import Family
from vyre.ops.kit.items import SUM
from vyre_spec import ArgumentError

__all__ = [
    "MAX_OUTPUT",
    "MalformedError",
    "deflate_decompress",
    "family",
    "gzip_decompress",
    "lz4_decompress",
    "zlib_decompress",
    "zstd_decompress",
]

family = Family("compression")

MAX_OUTPUT = 128 << 20


@family.op(SUM)
def deflate_decompress(
    data: Data | Batch, status: bool = False, *, max_output: int = MAX_OUTPUT, backend: Where = None
) -> Decoded:
    """Decompress raw DEFLATE `data` (RFC 1951), like `zlib.decompress(data, -15)`.

    Trailing data is an error. So is output above `max_output` bytes. `status` is as in `decode`.
    """
    decompressor = Decompressor("deflate", DeflateDecoder, RAW)
    return run_decompressor(decompressor, data, max_output, status, backend)


@family.op(SUM)
def zlib_decompress(
    data: Data | Batch, status: bool = False, *, max_output: int = MAX_OUTPUT, backend: Where = None
) -> Decoded:
    """Decompress zlib `data` (RFC 1950), like `zlib.decompress`.

    Trailing data is an error. So is output above `max_output` bytes. `status` is as in `decode`.
    """
    decompressor = Decompressor("zlib", DeflateDecoder, ZLIB, hash.adler32)
    return run_decompressor(decompressor, data, max_output, status, backend)


@family.op(SUM)
def gzip_decompress(
    data: Data | Batch, status: bool = False, *, max_output: int = MAX_OUTPUT, backend: Where = None
) -> Decoded:
    """Decompress and concatenate all gzip members (RFC 1952) in `data`, like `gzip.decompress`.

    Output above `max_output` bytes is an error. `status` is as in `decode`.
    """
    decompressor = Decompressor("gzip", DeflateDecoder, GZIP, hash.crc32, has_input_checksums=True)
    return run_decompressor(decompressor, data, max_output, status, backend)


@family.op(SUM)
def zstd_decompress(
    data: Data | Batch, status: bool = False, *, max_output: int = MAX_OUTPUT, backend: Where = None
) -> Decoded:
    """Decompress and concatenate one or more Zstandard frames (RFC 8878) in `data`.

    A frame that needs a dictionary is an error. So is output above `max_output` bytes. `status` is
    as in `decode`.
    """
    decompressor = Decompressor("zstd", ZstdDecoder, checksum=hash.xxhash64)
    return run_decompressor(decompressor, data, max_output, status, backend)


@family.op(SUM)
def lz4_decompress(
    data: Data | Batch,
    status: bool = False,
    *,
    format: str = "auto",
    max_output: int = MAX_OUTPUT,
    backend: Where = None,
) -> Decoded:
    """Decompress `data`: one or more LZ4 frames, or one block with or without a size prefix.

    The contents of frames are concatenated. `format` can restrict the input to "frame", "block" or
    "sized_block". The last is what `lz4.block.compress` writes by default. Output above
    `max_output` bytes is an error. `status` is as in `decode`.
    """
    if format not in FORMATS:
        raise ArgumentError(
            f"format is {format!r:.40}, which is not an LZ4 format",
            f"pass one of {', '.join(FORMATS)}",
        )
    decompressor = Decompressor(
        "LZ4", Lz4Decoder, FORMATS.index(format), xxhash32, has_input_checksums=True
    )
    return run_decompressor(decompressor, data, max_output, status, backend)
