"""Generates input data with one of three distributions."""

import re
import sysconfig
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

DISTRIBUTIONS = ("uniform", "skewed", "text")
_TEXT_BYTES = 8 << 20
SOURCE_REGEXES = rb"""
    TODO\([a-z]+\)  (?i)fixme|xxx:  \bimport\x20+(?:os|sys|re)\b  class\x20\w+Error\b
    def\x20test_\w+  raise\x20\w+Error\("[^"\n]*"\)  #include\x20<[\w/]+\.h>  0x[0-9a-fA-F]{8}\b
    \d{4}-\d\d-\d\d  https?://[\w./-]+  \b(?:\d{1,3}\.){3}\d{1,3}\b  [\w.]+@\w+\.(?:com|org)
    AKIA[0-9A-Z]{16}  (?i)password\x20*=\x20*['"]\w+  \beval\(  subprocess\.\w+\(  shell=True
    pickle\.loads?\(  \bstr(?:cpy|cat)\(  malloc\([^)\n]*\)  (?i)copyright\x20\(c\)\x20\d{4}
    __\w+_VERSION__  except\x20*:  print\(f"  \blambda\x20\w+:  \d+\.\d+e-\d+  goto\x20\w+;
    static_cast<\w+>  #\x20type:\x20ignore\[[\w-]+\]  #\x20noqa:\x20[A-Z]\d+  (?i)deprecated
    assert\x20\w+\x20is\x20not\x20None  os\.environ\[  \bself\._\w+_lock\b  yield\x20from\x20\w+
    (?m)^async\x20def\x20\w+  @(?:property|staticmethod)  \bv\d+\.\d+\.\d+\b  \bSELECT\b.*\bFROM\b
    std::(?:unique|shared)_ptr<  while\x20(?:True|\(1\))  (?m)^#\x20*ifndef\x20\w+_H_?$
    -----BEGIN\x20[A-Z\x20]+-----  \bghp_\w{36}  logger\.(?:warning|error)\(  time\.sleep\(\d+
    np\.(?:zeros|ones)\(\(  \w+\.json"  __attribute__\(\(\w+\)\)  [0-9a-f]{8}-[0-9a-f]{4}-
""".split()


def read_source_text(size):
    """Return `size` bytes of this Python installation's sources, repeated if they run out."""
    text = bytearray()
    for directory in dict.fromkeys(map(sysconfig.get_path, ("include", "stdlib", "purelib"))):
        for path in Path(directory).rglob("*"):
            if path.suffix in (".py", ".h", ".c", ".hpp", ".cuh") and path.is_file():
                text += path.read_bytes()
                if len(text) >= size:
                    return np.frombuffer(text, np.uint8)[:size]
    return np.resize(np.frombuffer(text, np.uint8), size)


@cache
def _get_text():
    return read_source_text(_TEXT_BYTES)


def sample_identifiers(count):
    """Return `count` distinct identifiers of six bytes or more from the source text."""
    words = sorted(set(re.findall(rb"[A-Za-z_]\w{5,40}", _get_text().tobytes())))
    return [words[index] for index in np.random.default_rng(0).permutation(len(words))[:count]]


class DataGenerator:
    """Draws arrays from one `distribution`.

    `skewed` has mostly small values and short items, with a long tail. `text` is real source code.
    """

    def __init__(self, distribution, seed):
        self.distribution = distribution
        self.rng = np.random.default_rng(seed)

    def draw_numbers(self, dtype, count):
        dtype = np.dtype(dtype)
        is_uniform = self.distribution == "uniform"
        if self.distribution == "text":
            values = np.resize(np.roll(_get_text(), self.rng.integers(_TEXT_BYTES)), count)
            return values % 2 == 0 if dtype.kind == "b" else values.astype(dtype)
        if dtype.kind == "b":
            return self.rng.random(count, np.float32) < (0.5 if is_uniform else 0.02)
        if dtype.kind not in "iu":
            values = 2 * self.rng.random(count, np.float32) - 1
            return (10 * values if is_uniform else 0.01 / abs(values + 2**-25)).astype(dtype)
        bit_count = 8 * dtype.itemsize
        bits = self.rng.integers(1 << bit_count, size=count, dtype=f"u{dtype.itemsize}")
        if not is_uniform:
            bits >>= self.rng.integers(bit_count, size=count, dtype=np.uint8)
        return bits.view(dtype)

    def draw_indices(self, stop, count):
        """Return `count` indices below `stop`. Skewed indices are mostly low."""
        if self.distribution == "uniform":
            return self.rng.integers(stop, size=count, dtype=np.uint32)
        return (stop ** self.rng.random(count) - 1).astype(np.uint32)

    def draw_bytes(self, count):
        return self.draw_numbers(np.uint8, count)

    def draw_offsets(self, total, mean_length):
        """Return offsets that split `total` elements into items of about `mean_length`."""
        count = total // mean_length + 1
        is_skewed = self.distribution == "skewed"
        scales = self.rng.pareto(2, count) if is_skewed else 2 * self.rng.random(count)
        ends = np.cumsum(np.minimum(mean_length * scales, total // 2)).astype(np.int64)
        return np.concatenate([[0], ends[ends < total], [total]]).astype(np.uint32)

    def draw_items(self, total, mean_length):
        """Return byte strings of about `mean_length`, whose lengths add up to `total`."""
        text = self.draw_bytes(total).tobytes()
        offsets = self.draw_offsets(total, mean_length).tolist()
        return [text[start:stop] for start, stop in pairwise(offsets)]
