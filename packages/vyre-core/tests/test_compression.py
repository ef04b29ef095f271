"""Tests of the decompression ops against zlib, gzip, lz4 and zstandard.

`ci/long_streams.py` tests long streams.
"""

import argparse
import gzip
import inspect
import struct
import zlib
from functools import partial

import lz4.block
import lz4.frame
import numpy as np
import pytest
import xxhash
import zstandard

import vyre
from vyre.ops import compression
from vyre.ops.compression import (
    MalformedError,
    deflate_decompress,
    gzip_decompress,
    lz4_decompress,
    zlib_decompress,
    zstd_decompress,
)
from vyre_conform.suites.ops import get_oracle
from vyre_spec import ArgumentError, LimitError

TEXT = inspect.getsource(argparse).encode()
NOISE = np.random.default_rng(0).bytes(140_000)
SKIPPABLE = struct.pack("<2I", 0x184D2A53, 5) + b"notes"


def make_skewed_bytes(size, symbols=256, rate=0.05):
    """Return `size` bytes that compress with an entropy code, but have few matches.

    They have a geometric distribution with parameter `rate`, modulo `symbols`.
    """
    return bytes((np.random.default_rng(size).geometric(rate, size) % symbols).astype(np.uint8))


def compress_deflate(data, level=6, wbits=-15, memory=8, strategy=0):
    compressor = zlib.compressobj(level, zlib.DEFLATED, wbits, memory, strategy)
    return compressor.compress(data) + compressor.flush()


def compress_zstd(data, level=3, **options):
    parameters = zstandard.ZstdCompressionParameters.from_level(
        level, source_size=len(data), **{"write_content_size": 1} | options
    )
    return zstandard.ZstdCompressor(compression_params=parameters).compress(data)


def compress_zstd_in_blocks(data, size=300):
    """Compress `data` in blocks of `size` bytes, so that later blocks reuse entropy tables."""
    compressor = zstandard.ZstdCompressor(7).compressobj()
    flush = partial(compressor.flush, zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    blocks = [compressor.compress(data[k : k + size]) + flush() for k in range(0, len(data), size)]
    return b"".join(blocks) + compressor.flush()


def compress_lz4_block(data, **options):
    return lz4.block.compress(data, store_size=False, **options)


def make_two_frame_compressor(compress, separator=b""):
    return lambda data: (
        compress(data[: len(data) // 2]) + separator + compress(data[len(data) // 2 :])
    )


compress_lz4_with_checksums = partial(
    lz4.frame.compress, content_checksum=True, block_checksum=True
)
compress_zstd_with_checksum = partial(compress_zstd, write_checksum=1)
COMPRESSORS = {
    "deflate": [
        compress_deflate,
        *(partial(compress_deflate, level=level) for level in (0, 1, 9)),
        *(
            partial(compress_deflate, strategy=strategy)
            for strategy in (zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY, 3)
        ),
        partial(compress_deflate, memory=1),
    ],
    "zlib": [zlib.compress, partial(zlib.compress, level=0), partial(compress_deflate, wbits=9)],
    "gzip": [
        partial(gzip.compress, mtime=0),
        make_two_frame_compressor(partial(compress_deflate, wbits=31), bytes(3)),
    ],
    "lz4": [
        compress_lz4_with_checksums,
        compress_lz4_block,
        lz4.block.compress,
        partial(compress_lz4_block, mode="high_compression", compression=12),
        partial(lz4.frame.compress, block_linked=False, store_size=False),
        make_two_frame_compressor(lz4.frame.compress, SKIPPABLE),
    ],
    "zstd": [
        compress_zstd_with_checksum,
        *(partial(compress_zstd, level=level) for level in (-5, 1, 19)),
        partial(compress_zstd, write_content_size=0, window_log=10),
        compress_zstd_in_blocks,
        make_two_frame_compressor(compress_zstd, SKIPPABLE),
    ],
}
parametrize_formats = pytest.mark.parametrize("name", COMPRESSORS)


def get_decompress_op(name):
    return getattr(compression, f"{name}_decompress")


def capture_malformed_error(op, data, **options):
    with pytest.raises(MalformedError) as caught:
        op(data, **options)
    return caught.value


@parametrize_formats
def test_round_trip_for_every_compressor_and_content_type(name):
    contents = [
        TEXT,
        NOISE,
        bytes(300_000),
        make_skewed_bytes(20_000),
        make_skewed_bytes(3000, 9, 0.4),
        TEXT[:500] + NOISE[:32_000] + TEXT[:500],
        b"".join(NOISE[:period] * 9 for period in range(1, 40)),
        b"".join(NOISE[k : k + 40] + b"x" for k in (0, 900, 100, 0, 100, 900, 0) * 30),
    ]
    streams = [compress(item) for compress in COMPRESSORS[name] for item in contents]
    assert get_decompress_op(name)(streams) == contents * len(COMPRESSORS[name])


@parametrize_formats
def test_round_trip_for_short_and_block_boundary_lengths(name):
    boundary_sizes = [boundary + delta for boundary in (1 << 16, 1 << 17) for delta in (-1, 0, 1)]
    contents = [TEXT[:size] for size in range(600)] + [
        (TEXT[:99] * 2000)[:size] for size in boundary_sizes
    ]
    assert get_decompress_op(name)(list(map(COMPRESSORS[name][0], contents))) == contents


def corrupt_stream(rng, stream):
    corrupt = bytearray(stream)
    for _ in range(rng.integers(1, 3)):
        index = int(len(corrupt) * rng.random() ** 2)
        byte = rng.bytes(1)
        flipped = bytes(value ^ (1 << (byte[0] % 8)) for value in corrupt[index : index + 1])
        corrupt[index : index + 1] = (flipped, flipped, flipped, byte, b"", byte * 2)[
            rng.integers(6)
        ]
    return bytes(corrupt if rng.integers(10) else corrupt[: rng.integers(len(corrupt) + 1)])


def make_corrupt_streams(name, count, seed):
    rng = np.random.default_rng(seed)
    contents = (TEXT[9000:9700], make_skewed_bytes(400, 9, 0.4), b"ab" * 99)
    streams = [compress(item) for compress in COMPRESSORS[name] for item in contents]
    return [corrupt_stream(rng, streams[k % len(streams)]) for k in range(count)]


@parametrize_formats
def test_corrupt_item_matches_oracle_or_fails_without_affecting_others(name):
    items = make_corrupt_streams(name, 10_000, seed=1)
    valid_stream = COMPRESSORS[name][0](TEXT[:77])
    batch = [
        stream for k in range(0, len(items), 4) for stream in (valid_stream, *items[k : k + 4])
    ]
    results, statuses = get_decompress_op(name)(batch, status=True)
    assert set(results[::5]) == {TEXT[:77]}
    oracle = get_oracle(f"compression.{name}_decompress")
    for item, result, status in zip(batch, results, statuses, strict=True):
        assert result == (oracle.expected(item) if status < 0 else b"")
        assert status <= len(item)
    assert (statuses >= 0).sum() > 4000


@parametrize_formats
def test_truncated_stream_reports_its_length(name):
    stream = COMPRESSORS[name][0](TEXT[9000:9400])
    _, statuses = get_decompress_op(name)(
        [stream[:size] for size in range(1, len(stream))], status=True
    )
    assert (statuses >= 0).all()
    assert statuses[3:].tolist() == list(range(4, len(stream)))
    error = capture_malformed_error(get_decompress_op(name), [stream, stream[:-1]])
    assert (error.item, error.offset) == (1, len(stream) - 1)
    assert "item 1" in str(error)
    assert "is truncated" in str(error)


@parametrize_formats
def test_max_output_limits_output_size(name):
    op = get_decompress_op(name)
    streams = [compress(bytes(5000)) for compress in COMPRESSORS[name]]
    assert op(streams, max_output=5000) == [bytes(5000)] * len(streams)
    assert (op(streams, status=True, max_output=4999)[1] >= 0).all()
    assert "max_output=10 bytes" in str(capture_malformed_error(op, streams[0], max_output=10))


def test_default_max_output_rejects_decompression_bomb():
    frame = compress_zstd(bytes(1 << 24), write_content_size=0)
    assert "134,217,728 bytes" in str(capture_malformed_error(zstd_decompress, frame * 9))


def flip_bits(stream, index, mask=1):
    corrupt = bytearray(stream)
    corrupt[index] ^= mask
    return bytes(corrupt)


def make_gzip_member(data, name=b"name"):
    """Return a gzip member for `data` with the file name `name` and every other optional field."""
    header = b"\x1f\x8b\x08\x1f" + bytes(6) + b"\3\0a\0c" + name + b"\0comment\0"
    header += struct.pack("<H", zlib.crc32(header) & 0xFFFF)
    return header + compress_deflate(data) + struct.pack("<2I", zlib.crc32(data), len(data))


def pack_bits(*fields):
    """Pack `fields`, which are strings of bits in the order that DEFLATE reads them, into bytes."""
    bits = "".join(fields)
    return int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")


def make_zstd_frame_with_dictionary():
    dictionary = zstandard.train_dictionary(1000, TEXT.split(b"\n\n"))
    return zstandard.ZstdCompressor(dict_data=dictionary).compress(TEXT[:99])


def test_lz4_accepts_content_size_zero_and_dictionary_id_zero():
    frames = []
    for descriptor in (b"\x68\x40" + bytes(8), b"\x61\x40" + bytes(4), b"\x69\x40" + bytes(12)):
        checksum = bytes([(xxhash.xxh32_intdigest(descriptor) >> 8) & 0xFF])
        for content in (TEXT[:500], b""):
            frame = lz4.frame.compress(content, store_size=False)
            frames.append(frame[:4] + descriptor + checksum + frame[7:])
    expected = [lz4.frame.decompress(frame) for frame in frames]
    assert expected == [TEXT[:500], b""] * 3
    assert lz4_decompress([*frames, b"".join(frames)]) == [*expected, b"".join(expected)]


def test_malformed_error_reports_cause_and_offset():
    content = b"to be, or not to be"
    frame = compress_lz4_with_checksums(content, store_size=False)
    descriptor_with_id = b"\x61\x40" + bytes(range(4))
    descriptor_with_id += bytes([(xxhash.xxh32_intdigest(descriptor_with_id) >> 8) & 0xFF])
    dictionary_compressor = zlib.compressobj(zdict=content)
    cases = [
        (zlib_decompress, flip_bits(zlib.compress(content), -1), -4, "checksum"),
        (
            gzip_decompress,
            make_gzip_member(content) + flip_bits(make_gzip_member(content), -5),
            -8,
            "checksum",
        ),
        (gzip_decompress, flip_bits(make_gzip_member(content), 16), 28, "checksum"),
        (lz4_decompress, flip_bits(frame, 6), 6, "checksum"),
        (lz4_decompress, flip_bits(frame, -9), -12, "checksum"),
        (lz4_decompress, flip_bits(frame, -1), -4, "checksum"),
        (zstd_decompress, flip_bits(compress_zstd_with_checksum(content), -1), -4, "checksum"),
        (gzip_decompress, flip_bits(gzip.compress(content), -1), -4, "size"),
        (zstd_decompress, flip_bits(compress_zstd(TEXT[:400]), 5), None, "size"),
        (gzip_decompress, gzip.compress(content) + b"and more", -8, "magic"),
        (zstd_decompress, frame, 0, "magic"),
        (partial(lz4_decompress, format="frame"), compress_lz4_block(content), 0, "magic"),
        (zlib_decompress, gzip.compress(content), 0, "header"),
        (zlib_decompress, zlib.compress(content) + b"!", -1, "trailing data"),
        (
            zlib_decompress,
            dictionary_compressor.compress(content) + dictionary_compressor.flush(),
            0,
            "dictionary",
        ),
        (lz4_decompress, frame[:4] + descriptor_with_id + frame[7:], 6, "dictionary"),
        (zstd_decompress, make_zstd_frame_with_dictionary(), 5, "dictionary"),
        (deflate_decompress, b"\7", 0, "block"),
        (deflate_decompress, pack_bits("110", "11000110", "0" * 20), 0, "no valid symbol"),
        (deflate_decompress, pack_bits("101", "0" * 14, "100" * 4, "0" * 99), 3, "description"),
        (deflate_decompress, pack_bits("110", "0000001", "00000", "0000000"), 1, "distance"),
        (lz4_decompress, b"\x10a\2\0\x50abcde", 2, "distance"),
        (lz4_decompress, b"\x10a\0\0\x50abcde", 2, "distance"),
    ]
    for op, stream, offset, cause in cases:
        error = capture_malformed_error(op, stream)
        assert cause in str(error), stream
        assert offset is None or error.offset == offset % len(stream), stream


def test_gzip_rejects_match_into_previous_member():
    dictionary_compressor = zlib.compressobj(wbits=-15, zdict=TEXT[:99])
    member = gzip.compress(TEXT[:99])
    second = (
        member[:10]
        + dictionary_compressor.compress(TEXT[:99])
        + dictionary_compressor.flush()
        + member[-8:]
    )
    assert "distance" in str(capture_malformed_error(gzip_decompress, member + second))


def test_long_and_repeated_headers_and_padding():
    members = [
        make_gzip_member(b"a", b"n" * 9000) + bytes(40_001),
        make_gzip_member(b"b") * 200,
        b"",
    ]
    assert gzip_decompress(members) == [b"a", b"b" * 200, b""]
    assert deflate_decompress(b"\0\0\0\xff\xff" * 3000 + compress_deflate(b"c")) == b"c"
    assert zstd_decompress([SKIPPABLE, SKIPPABLE * 500 + compress_zstd(b"d")]) == [b"", b"d"]


def test_lz4_legacy_frames_and_explicit_formats():
    block = compress_lz4_block(TEXT)
    legacy = struct.pack("<I", 0x184C2102) + (struct.pack("<I", len(block)) + block) * 2
    assert (
        lz4_decompress(legacy + SKIPPABLE + legacy + compress_lz4_with_checksums(b"!"))
        == TEXT * 4 + b"!"
    )
    sized = lz4.block.compress(TEXT)
    assert lz4_decompress(sized, format="sized_block") == TEXT
    assert "size" in str(
        capture_malformed_error(lz4_decompress, flip_bits(sized, 0), format="sized_block")
    )
    assert lz4_decompress(compress_lz4_block(b"*M\x18!!"), format="block") == b"*M\x18!!"


def make_zstd_frame(*blocks):
    """Return a frame of the compressed `blocks`, with a window of 128 KiB."""
    headers = [(len(block) << 3) | 4 | (k == len(blocks)) for k, block in enumerate(blocks, 1)]
    parts = [header.to_bytes(3, "little") + b for header, b in zip(headers, blocks, strict=True)]
    return b"\x28\xb5\x2f\xfd\0\x38" + b"".join(parts)


def make_huffman_literals_section(count, size_format, body, block_type=2):
    return (block_type | (size_format << 2) | (count << 4) | (len(body) << 14)).to_bytes(
        3, "little"
    ) + body


def test_zstd_decodes_rare_valid_encodings():
    two_symbols = b"\x80\x10"
    jump_table = b"\1\0" * 3
    nine_literals = (
        make_huffman_literals_section(9, 1, two_symbols + jump_table + b"\x0d\x0a\x0f\1") + b"\0"
    )
    rle_literals = ((0x7F01 << 4) | 0b1101).to_bytes(3, "little") + b"z"
    streams = [
        make_zstd_frame(
            nine_literals, make_huffman_literals_section(5, 0, b"\x35", block_type=3) + b"\0"
        ),
        make_zstd_frame(b"\x29z\0", b"\0\x80\0"),
        make_zstd_frame(rle_literals + b"\xff\1\0\x54\1\0\0\1", b"\x10ab\2\xfc\1"),
        make_zstd_frame(b"\x40abcdefgh\1\x54\x08\3\0\x08", b"\0\2\x54\0\1\0\7"),
    ]
    oracle = get_oracle("compression.zstd_decompress")
    assert zstd_decompress(streams) == oracle.expected(streams)
    assert "block" in str(
        capture_malformed_error(zstd_decompress, make_zstd_frame(flip_bits(nine_literals, -2, 2)))
    )


def test_divergent_invocations_stay_below_loop_limit():
    contents = [make_skewed_bytes(40_000 + 999 * k) + TEXT[: 5000 * k] for k in range(8)]
    streams = [compress_zstd_in_blocks(item, 700 * 2**k) for k, item in enumerate(contents)]
    assert zstd_decompress(streams) == contents
    streams = [compress_deflate(item, memory=1 + k) for k, item in enumerate(contents)]
    assert deflate_decompress(streams) == contents


@pytest.mark.parametrize("name", ["gzip", "lz4", "zstd"])
def test_items_are_isolated_on_reference_backend(name):
    contents = [b"a" * 37, TEXT[9000:9130], b"", make_skewed_bytes(90, 9, 0.4), b"abc" * 16]
    streams = list(map(COMPRESSORS[name][0], contents))
    batch = [*streams, *(flip_bits(item, len(item) // 2) for item in streams), streams[0][:-9]]
    results, statuses = get_decompress_op(name)(batch, status=True, backend="reference")
    assert results[:5] == contents
    on_device = get_decompress_op(name)(batch, status=True)
    assert (results, statuses.tolist()) == (on_device[0], on_device[1].tolist())


def test_result_type_matches_argument_type():
    stream = gzip.compress(b"hello")
    assert gzip_decompress(bytearray(stream)) == gzip_decompress(memoryview(stream)) == b"hello"
    assert gzip_decompress([]) == []
    assert gzip_decompress(stream[:-1], status=True) == (b"", len(stream) - 1)
    array = gzip_decompress(np.frombuffer(stream, np.uint8))
    assert (type(array), array.tobytes()) == (np.ndarray, b"hello")
    assert gzip_decompress(vyre.to_device(stream)).numpy().tobytes() == b"hello"
    on_host = stream * 2, np.arange(3, dtype=np.uint32) * len(stream)
    for parts, result_type in (
        (on_host, np.ndarray),
        (map(vyre.to_device, on_host), vyre.DeviceArray),
    ):
        batch, statuses = gzip_decompress(vyre.Ragged(*parts), status=True)
        assert {type(batch.data), type(batch.offsets), type(statuses)} == {result_type}
        assert list(map(bytes, batch)) == [b"hello"] * 2


def test_batch_with_16_byte_aligned_outputs():
    contents = [TEXT[:64], b"", TEXT[:16], TEXT[:21]]
    assert lz4_decompress(list(map(compress_lz4_block, contents))) == contents


def test_invalid_arguments_are_rejected():
    for options in ({"max_output": -1}, {"max_output": 1.5}, {"format": "lz5"}):
        with pytest.raises(ArgumentError, match=next(iter(options))):
            lz4_decompress(b"\0", **options)


def test_binding_limit_splits_batch_but_rejects_large_item(limit_bindings):
    limit_bindings(1 << 17)
    contents = [NOISE[k : k + 9001 * (k % 7)] for k in range(30)]
    assert lz4_decompress(list(map(compress_lz4_with_checksums, contents))) == contents
    with pytest.raises(LimitError, match="cannot be split"):
        lz4_decompress(compress_lz4_block(bytes(200_000)))


def test_lz4_auto_format_resolves_ambiguous_size_prefix():
    contents = [(b"hello world " * 6000)[:size] for size in (65_552, 70_161)] + [bytes(65_536)]
    for compress in (lz4.block.compress, compress_lz4_block):
        assert lz4_decompress(list(map(compress, contents))) == contents
        assert "max_output" in str(
            capture_malformed_error(lz4_decompress, compress(contents[0]), max_output=65_551)
        )
    assert lz4_decompress(compress_lz4_block(contents[2]), max_output=65_536) == contents[2]
