"""Decompresses streams too long for CI. Run it by hand; it takes about a minute.

Each op gets one message of 16 MB. The gzip, lz4 and zstd commands then write several members or
frames at their lowest, default and highest levels. The exit status is 1 if any result is wrong, and
2 if all are correct but a command is missing, so that its part has not been checked.
"""

import gzip
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from functools import partial
from pathlib import Path

import lz4.block
import lz4.frame
import numpy as np
import zstandard

from vyre import VyreError
from vyre.ops import compression

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
from suite.data import read_source_text

SIZE = 16 << 20
COMPRESSORS = [
    ("deflate", partial(zlib.compress, wbits=-15)),
    ("zlib", zlib.compress),
    ("gzip", gzip.compress),
    ("lz4", partial(lz4.frame.compress, content_checksum=True)),
    ("lz4", partial(lz4.block.compress, store_size=False)),
    ("zstd", zstandard.ZstdCompressor(write_checksum=True).compress),
]
LEVELS = {
    "gzip": ["-1", "", "-9"],
    "lz4": ["--fast=65537", "-1", "-12", "-B4 -BD -BX --content-size", "-l"],
    "zstd": ["--fast=131072", "-1", "", "-19", "--ultra -22", "--long --no-check"],
}


def make_mixed_data(size):
    """Return `size` bytes: mostly text, then random bytes, zeros and increasing numbers."""
    rng = np.random.default_rng(0)
    part = size // 16
    numbers = rng.integers(99, size=part // 4).cumsum().astype(np.uint32).tobytes()
    return read_source_text(size - 3 * part).tobytes() + rng.bytes(part) + bytes(part) + numbers


def compress_with_command(command, options, data):
    """Return `data` as two members or frames that `command` wrote with `options`.

    The first comes from a file, whose name and size the command knows, and the second from a pipe.
    """
    argv = [command, "-c", "-q", *options.split()]
    half = len(data) // 2
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "contents")).write_bytes(data[:half])
        first = subprocess.check_output([*argv, path])
    return first + subprocess.check_output(argv, input=data[half:])


def check_decompression(label, name, data, expected):
    """Decompress `data` in format `name`, print `label`, and return whether it is `expected`."""
    start = time.perf_counter()
    try:
        status = "ok" if getattr(compression, f"{name}_decompress")(data) == expected else "WRONG"
    except VyreError as error:
        status = f"FAILED: {error}"
    print(f"{label:<60}{time.perf_counter() - start:6.1f} s  {status}", flush=True)
    return status == "ok"


def main():
    message = make_mixed_data(SIZE)
    results = []
    for name, compress in COMPRESSORS:
        stream = compress(message)
        label = f"{name}: {len(stream):,} bytes to {len(message):,}"
        results.append(check_decompression(label, name, stream, message))
    data = make_mixed_data(SIZE // 4)
    missing = [name for name in LEVELS if not shutil.which(name)]
    for name, levels in LEVELS.items():
        if name in missing:
            print(f"the {name} command is missing: NOT CHECKED")
        else:
            streams = [compress_with_command(name, options, data) for options in levels]
            label = f"the {name} command in {len(levels)} ways, as a batch"
            results.append(check_decompression(label, name, streams, [data] * len(levels)))
    return 2 * bool(missing) if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
