"""Oracles for `compression`, using zlib, gzip, lz4 and zstandard.

None of these reports the offset of a decode error, so the strategies draw only valid streams.
"""

import gzip
import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from vyre_conform.oracles import Oracles
from vyre_conform.oracles.draw import Draw

oracles = Oracles()

Compressor = Callable[[Draw, bytes], bytes]

_PHRASES = (b"to ", b"be, ", b"or not ", b"that is the question: " * 3, b" " * 40, b"\0", b"\xff\n")
_MAX_RANDOM_BYTES = 64
_LZ4_MAGIC = b'\x04"M\x18'


def _draw_contents(draw: Draw, size: int) -> bytes:
    """Return `size` bytes from `draw`: a short random prefix, then repeated phrases."""
    indices = draw.rng.integers(len(_PHRASES), size=size // 16).tolist()
    noise = draw.rng.bytes(draw.randrange(_MAX_RANDOM_BYTES))
    return (noise + b"".join(map(_PHRASES.__getitem__, indices))).ljust(size, b".")[:size]


def _create_strategy(compress: Compressor) -> Callable[[Draw], tuple[Any, ...]]:
    def draw_arguments(draw: Draw) -> tuple[Any, ...]:
        if draw.option(False, True):
            return (np.frombuffer(compress(draw, _draw_contents(draw, draw.size)), np.uint8),)
        ranges = pairwise(draw.generate_offsets(math.isqrt(draw.size) + 1).tolist())
        return [compress(draw, _draw_contents(draw, stop - start)) for start, stop in ranges], True

    return draw_arguments


def _decompress_items(decompress: Callable[[bytes], bytes], data: Any, status: bool = False) -> Any:
    if not isinstance(data, list):
        return (decompress(bytes(data)), np.int64(-1)) if status else decompress(bytes(data))
    results = list(map(decompress, data))
    return (results, np.full(len(data), -1, np.int64)) if status else results


def _compress_in_frames(compress: Compressor, draw: Draw, contents: bytes) -> bytes:
    """Compress `contents` with `compress` as one or two members or frames, as `draw` chooses."""
    split_offset = draw.randrange(len(contents))
    parts = [contents] if draw.randrange(4) else [contents[:split_offset], contents[split_offset:]]
    return b"".join(compress(draw, part) for part in parts)


def _compress_deflate(wbits: int, draw: Draw, contents: bytes) -> bytes:
    return zlib.compress(contents, draw.randrange(10), wbits)


def _compress_lz4_frame(draw: Draw, contents: bytes) -> bytes:
    import lz4.frame

    names = "store_size", "block_linked", "block_checksum", "content_checksum"
    options = {name: bool(draw.randrange(2)) for name in names}
    return bytes(lz4.frame.compress(contents, draw.randrange(13), **options))


def _compress_lz4(draw: Draw, contents: bytes) -> bytes:
    import lz4.block

    if draw.randrange(2):
        return _compress_in_frames(_compress_lz4_frame, draw, contents)
    return bytes(lz4.block.compress(contents, store_size=bool(draw.randrange(2))))


def _compress_zstd_frame(draw: Draw, contents: bytes) -> bytes:
    import zstandard

    write_checksum = bool(draw.randrange(2))
    write_content_size = bool(draw.randrange(2))
    level = (-3, 1, 3, 9)[draw.randrange(4)]
    return zstandard.ZstdCompressor(level, None, None, write_checksum, write_content_size).compress(
        contents
    )


def _decompress_frames(create_decompressor: Callable[[], Any], data: bytes) -> bytes:
    decompressor = create_decompressor()
    contents: bytes = decompressor.decompress(data)
    if not decompressor.eof:
        raise ValueError(f"the compressed stream is truncated after {len(data)} bytes")
    rest = decompressor.unused_data
    return contents + _decompress_frames(create_decompressor, rest) if rest else contents


def _decompress_lz4(data: bytes) -> bytes:
    import lz4.block
    import lz4.frame

    if data.startswith(_LZ4_MAGIC):
        return _decompress_frames(lz4.frame.LZ4FrameDecompressor, data)
    if int.from_bytes(data[:4], "little") <= 255 * len(data):
        with suppress(lz4.block.LZ4BlockError, ValueError):
            return bytes(lz4.block.decompress(data))
    return bytes(lz4.block.decompress(data, uncompressed_size=255 * len(data)))


def _decompress_zstd(data: bytes) -> bytes:
    import zstandard

    return _decompress_frames(zstandard.ZstdDecompressor().decompressobj, data)


_FORMATS: dict[str, tuple[Compressor, Callable[[bytes], bytes], tuple[str, ...]]] = {
    "deflate": (partial(_compress_deflate, -15), partial(zlib.decompress, wbits=-15), ()),
    "zlib": (partial(_compress_deflate, 15), zlib.decompress, ()),
    "gzip": (partial(_compress_in_frames, partial(_compress_deflate, 31)), gzip.decompress, ()),
    "lz4": (_compress_lz4, _decompress_lz4, ("lz4",)),
    "zstd": (partial(_compress_in_frames, _compress_zstd_frame), _decompress_zstd, ("zstandard",)),
}
for _name, (_compress, _decompress, _required_modules) in _FORMATS.items():
    _register = oracles.of(
        f"compression.{_name}_decompress", _create_strategy(_compress), *_required_modules
    )
    _register(partial(_decompress_items, _decompress))
