"""Workloads for the ops on text, the hashes and the decompressors."""

import base64
import binascii
import re
import zlib
from functools import partial
from importlib import import_module
from urllib.parse import quote_from_bytes

import numpy as np

from suite.benchmark import Repeated, Workload
from suite.data import SOURCE_REGEXES, DataGenerator, sample_identifiers
from suite.internals import DETECTOR_REGEXES
from suite.registry import register_workload, split_into_periods
from suite.workloads.numeric import TEXTUAL
from vyre_conform.oracles.detectors import SAMPLES
from vyre_conform.suites.ops import get_oracle

REGEXES = [rb"class \w+Error\b", rb"https?://[\w./-]+", rb"0x[0-9a-f]{8}\b", rb"(?i)todo|fixme"]
_MARGIN = b"\n" * 64 + b"\0"
"""Separates periods: no match and no window extends across it."""
_BLOCK_BYTES = 64 << 10
_WINDOW = 64


def as_array(text):
    return np.frombuffer(text, np.uint8)


def make_text_workload(data, size, *extra_args, transform=bytes, normalize_offsets=None, unit=1):
    """Return a workload of about `size` bytes: a text from `data`, after `transform`, repeated.

    `normalize_offsets(result, period)` makes the offsets in a result relative to their period.
    The sample's length is a multiple of `unit`.
    """
    length, repeat_count = split_into_periods(size)
    text = as_array(transform(data.draw_bytes(length - length % unit).tobytes()))
    repeat_count = max(round(repeat_count * length / len(text)), 1)
    normalize = partial(normalize_offsets or (lambda result, period: result), period=len(text))
    return Workload((Repeated(text), *extra_args), repeat_count, normalize)


def make_batch_workload(data, size, *extra_args, mean_length=64, transform=bytes):
    length, repeat_count = split_into_periods(size)
    return Workload(
        (Repeated(list(map(transform, data.draw_items(length, mean_length)))), *extra_args),
        repeat_count,
    )


def _add_margins(text):
    return _MARGIN + text[2 * len(_MARGIN) :] + _MARGIN


def _normalize_spans(rows, period):
    rows = rows.copy()
    rows[:, -2:] -= rows[:, -2:-1] // period * period
    return rows


def _insert_matches(op, text):
    """Return `text` with a match for the detector `op` after every 10,000 bytes."""
    match = b" %s\n" % SAMPLES.get(op.id.removeprefix("detect."), b"")
    return _add_margins(match.join(text[k : k + 10_000] for k in range(0, len(text), 10_000)))


@register_workload(
    " ".join(f"detect.{x}" for x in (*SAMPLES, "xor_single_byte")),
    distributions=("text", "uniform"),
)
def _make_detector_input(op, data, size):
    return make_text_workload(
        data, size, transform=partial(_insert_matches, op), normalize_offsets=_normalize_spans
    )


@register_workload("detect.high_entropy_window", **TEXTUAL)
def _make_entropy_input(_, data, size):
    length, repeat_count = split_into_periods(size, 50_021)
    text = as_array(_add_margins(data.draw_bytes(length).tobytes()))
    return Workload((Repeated(text),), repeat_count, partial(_normalize_spans, period=len(text)))


@register_workload("detect.file_magic", **TEXTUAL)
def _make_files(_, data, size):
    workload = make_batch_workload(
        data, size, mean_length=4000, transform=lambda x: b"%PDF-1" * (len(x) % 2) + x
    )
    items = len(workload.get_sample()[0])
    return Workload(
        workload.arguments,
        workload.repeat_count,
        lambda rows: np.c_[rows[:, 0] % items, rows[:, 1:]],
    )


@register_workload("match.regex", **TEXTUAL)
def _make_regex_search(_, data, size):
    return make_text_workload(
        data, size, REGEXES, transform=_add_margins, normalize_offsets=_normalize_spans
    )


@register_workload("match.literals", **TEXTUAL)
def _make_literal_search(_, data, size):
    words = sorted(set(re.findall(rb"[a-z_]{8,}", DataGenerator("text", 0).draw_bytes(1 << 20))))
    return make_text_workload(
        data, size, words[::20], transform=_add_margins, normalize_offsets=_normalize_spans
    )


def _make_pattern_search(get_patterns, _, data, size):
    return make_text_workload(
        data, size, get_patterns(), transform=_add_margins, normalize_offsets=_normalize_spans
    )


for _op_id, _variant, _get_patterns in (
    ("match.literals", "1 literal", lambda: [b"deprecated"]),
    ("match.literals", "1,000 literals", lambda: sample_identifiers(1000)),
    ("match.regex", "1 regex", lambda: SOURCE_REGEXES[9:10]),
    ("match.regex", f"{len(SOURCE_REGEXES)} regexes", lambda: SOURCE_REGEXES),
    ("match.regex", "all detectors", lambda: list(map(str.encode, DETECTOR_REGEXES.values()))),
):
    register_workload(_op_id, _variant, distributions=("text",))(
        partial(_make_pattern_search, _get_patterns)
    )


@register_workload("match.find_all", **TEXTUAL)
def _make_needle_search(_, data, size):
    return make_text_workload(
        data,
        size,
        b"import",
        transform=_add_margins,
        normalize_offsets=lambda x, period: x % period,
    )


@register_workload("match.find match.contains", **TEXTUAL)
def _make_final_needle(_, data, size):
    needle = b"at the very end\x01"
    return Workload((np.append(data.draw_bytes(size - len(needle)), as_array(needle)), needle))


@register_workload("match.dfa_scan", **TEXTUAL)
def _make_dfa_input(_, data, size):
    table = data.rng.integers(16, size=(16, 256), dtype=np.uint32)
    table[:, 0] = 0
    return make_text_workload(data, size, table, 0, transform=_add_margins)


@register_workload("match.glob", **TEXTUAL)
def _make_file_names(_, data, size):
    return make_batch_workload(data, size, [b"*.py", b"*def *(*", b"[a-m]*"], mean_length=40)


@register_workload(
    "match.filter match.scatter rule.verdicts", distributions=("uniform",), max_size=256 << 20
)
def _make_match_rows(op, data, size):
    if op.id == "rule.verdicts":
        length, repeat_count = split_into_periods(size // 32, 3001)
        *columns, rules = get_oracle(op.id).arguments(150 * length)
        return Workload((*map(Repeated, columns), rules), repeat_count)
    return Workload(get_oracle(op.id).arguments(size // 8, seed=data.rng.integers(1 << 31)))


@register_workload("rule.evaluate", **TEXTUAL)
def _make_rule_input(op, data, size):
    return make_batch_workload(data, size, get_oracle(op.id).arguments(1)[1], mean_length=4000)


@register_workload("string.tokenize", **TEXTUAL)
def _make_source_text(_, data, size):
    return make_text_workload(data, size, transform=lambda text: text + b"\n\n*/\n")


@register_workload("string.match_brackets", **TEXTUAL)
def _make_balanced_text(_, data, size):
    def close_brackets(text):
        depths = np.cumsum(
            np.isin(as_array(text), list(b"([{")) * 1 - np.isin(as_array(text), list(b")]}"))
        )
        return text + b")" * int(depths[-1] - min(depths.min(), 0))

    return make_text_workload(
        data,
        size,
        transform=close_brackets,
        normalize_offsets=lambda x, period: np.fmod(x, period, dtype=x.dtype),
    )


@register_workload("stats.sliding_entropy", **TEXTUAL)
def _make_sliding_window_input(_, data, size):
    length, repeat_count = split_into_periods(size, 50_021)
    return Workload((Repeated(data.draw_bytes(length), _WINDOW - 1), _WINDOW), repeat_count)


@register_workload("similarity.ngrams", **TEXTUAL)
@register_workload("hash.rolling", "windows", **TEXTUAL)
def _make_ngram_input(_, data, size):
    length, repeat_count = split_into_periods(size, 50_021)
    return Workload((Repeated(data.draw_bytes(length), 3), 4), repeat_count)


@register_workload("similarity.ngram_histogram", max_size=4 << 20, **TEXTUAL)
def _make_ngram_histogram_input(_, data, size):
    return Workload((data.draw_bytes(size), 3))


@register_workload("similarity.*leven* similarity.hamming similarity.jaro*", **TEXTUAL)
def _make_string_pairs(_, data, size, is_ragged=True):
    length, repeat_count = split_into_periods(size // 2)
    return _pair_with_edits(data.draw_items(length, 30), repeat_count, is_ragged)


@register_workload(
    "similarity.levenshtein", "65 to 200 bytes", max_size=25 << 20, distributions=("text",)
)
def _make_long_string_pairs(_, data, size):
    count, repeat_count = split_into_periods(max(size // 265, 1), 3001)
    lines = data.draw_bytes(200 * count).reshape(count, 200)
    items = [line[: data.rng.integers(65, 201)].tobytes() for line in lines]
    return _pair_with_edits(items, repeat_count)


@register_workload(
    "similarity.levenshtein", "from lists", max_size=64 << 20, distributions=("text",)
)
def _make_string_lists(op, data, size):
    return _make_string_pairs(op, data, size, is_ragged=False)


@register_workload(
    "similarity.levenshtein similarity.jaro_winkler",
    "one pair",
    max_size=40_000,
    distributions=("text",),
)
def _make_single_pair(_, data, size):
    text = data.draw_bytes(size // 2).tobytes()
    edited = b"".join(_edit_string(text[start : start + 16]) for start in range(0, len(text), 16))
    return Workload((Repeated([text]), Repeated([edited])))


def _edit_string(text):
    """Return `text` with one byte deleted and one inserted."""
    return text[:3] + text[4:9] + b"e" + text[9:]


def _pair_with_edits(items, repeat_count, is_ragged=True):
    sides = items, list(map(_edit_string, items))
    return Workload(tuple(Repeated(side, is_ragged=is_ragged) for side in sides), repeat_count)


@register_workload("compiler_primitives.string_interner", max_size=32 << 20, **TEXTUAL)
def _make_strings(_, data, size):
    return Workload((Repeated(data.draw_items(size, 8)),))


@register_workload("decode.layers", max_size=32 << 20, distributions=("text", "uniform"))
def _make_layered_input(_, data, size):
    return Workload((data.draw_bytes(size),))


_ENCODERS = {
    "base64": base64.b64encode,
    "base64url": base64.urlsafe_b64encode,
    "base32": base64.b32encode,
    "hex": binascii.hexlify,
    "url": lambda text: quote_from_bytes(text, "").encode(),
    "unicode_escape": lambda text: text.decode("latin-1").encode("unicode_escape"),
    "utf8_validate": lambda text: text.decode("latin-1").encode(),
}
_LINE_GROUP_BYTES = 57 * 5
"""A byte count that gives whole groups in every base, and whole lines of base64."""


def _get_encoder(op):
    family, name = op.id.split(".")
    return _ENCODERS[name] if family == "decode" else bytes


@register_workload("encode.* decode.[bhu]*", distributions=("text", "uniform"))
def _make_codec_input(op, data, size):
    return make_text_workload(data, size, transform=_get_encoder(op), unit=_LINE_GROUP_BYTES)


@register_workload("decode.base64", "in lines", distributions=("uniform",))
def _make_wrapped_base64(_, data, size):
    return make_text_workload(data, size, transform=base64.encodebytes, unit=_LINE_GROUP_BYTES)


@register_workload("decode.utf8_validate", "1 to 4 bytes mixed", distributions=("uniform",))
def _make_mixed_utf8(_, data, size):
    def encode_mixed(text):
        return "".join("A\u03b1\u4e00\U0001f600"[byte % 4] for byte in text[::2]).encode()

    return make_text_workload(data, size, transform=encode_mixed)


@register_workload("encode.base64 decode.base64 decode.utf8_validate", "batch", **TEXTUAL)
def _make_codec_batch(op, data, size):
    return make_batch_workload(data, size, mean_length=200, transform=_get_encoder(op))


_TREE_HASHES = "hash.crc32* hash.adler32 hash.blake3"
_SERIAL_HASHES = (
    "hash.md5 hash.sha* hash.ripemd160 hash.blake2? hash.xx* hash.sip* hash.fnv* hash.mur*"
)


@register_workload(
    f"{_TREE_HASHES} {_SERIAL_HASHES} hash.rolling similarity.simhash64",
    "batch",
    distributions=("uniform", "skewed"),
)
def _make_message_batch(_, data, size):
    return make_batch_workload(data, size)


@register_workload(
    "hash.sha256 hash.xxhash3_64", "one message", distributions=("uniform",), max_size=1 << 20
)
@register_workload(_TREE_HASHES, "one message", distributions=("uniform",))
def _make_message(_, data, size):
    return Workload((data.draw_bytes(size),))


@register_workload("hash.hmac hash.hkdf_*", distributions=("uniform", "skewed"))
def _make_keyed_messages(_, data, size):
    workload = make_batch_workload(data, size)
    return Workload((data.rng.bytes(32), *workload.arguments), workload.repeat_count)


@register_workload("hash.pbkdf2", "100 iterations", distributions=("uniform",), max_size=32 << 20)
def _make_pbkdf2_input(_, data, size):
    length, repeat_count = split_into_periods(size, 10_007)
    return Workload(("sha256", Repeated(data.draw_items(length, 16)), bytes(16), 100), repeat_count)


@register_workload("hash.argon2id", "256 KiB each", distributions=("uniform",), max_size=1 << 30)
def _make_argon2_input(_, data, size):
    count, repeat_count = split_into_periods(max(size >> 18, 1), 7)
    return Workload(
        (Repeated([data.rng.bytes(12) for _ in range(count)]), bytes(16), 2, 256, 1, 32),
        repeat_count,
    )


@register_workload(
    "hash.pbkdf2", "1,000 iterations", distributions=("uniform",), max_size=256 << 10
)
def _make_slow_pbkdf2_input(_, data, size):
    count, repeat_count = split_into_periods(max(size // 16, 1), 64)
    passwords = [data.rng.bytes(16) for _ in range(count)]
    return Workload(("sha256", Repeated(passwords), bytes(16), 1000), repeat_count)


@register_workload("hash.argon2id", "19 MiB each", distributions=("uniform",), max_size=1 << 30)
def _make_slow_argon2_input(_, data, size):
    """Return one password from the generator `data` for each 4 MiB of `size`, so 256 at 1 GiB."""
    count, repeat_count = split_into_periods(max(size >> 22, 1), 4)
    passwords = [data.rng.bytes(12) for _ in range(count)]
    return Workload((Repeated(passwords), bytes(16), 2, 19_456, 1, 32), repeat_count)


@register_workload("crypto.chacha20", distributions=("uniform",))
def _make_plaintext(_, data, size):
    return Workload((data.rng.bytes(32), data.rng.bytes(12), data.draw_bytes(size)))


@register_workload("crypto.chacha20_block", distributions=("uniform",))
def _make_keys(_, data, size):
    count, repeat_count = split_into_periods(size // 32, 3001)
    return Workload(
        (Repeated([data.rng.bytes(32) for _ in range(count)]), 1, bytes(12)), repeat_count
    )


def _compress_text(op, text):
    name = op.id.removeprefix("compression.").removesuffix("_decompress")
    if name in ("lz4", "zstd"):
        return import_module("lz4.frame" if name == "lz4" else "zstandard").compress(text)
    return zlib.compress(text, wbits={"deflate": -15, "zlib": 15, "gzip": 31}[name])


@register_workload("compression.*", "blocks of 64 KiB", **TEXTUAL)
def _make_compressed_blocks(op, data, size):
    """Return a batch of blocks for `op` that decompress to `size` bytes drawn from `data`."""
    length, repeat_count = split_into_periods(size, 31 * _BLOCK_BYTES)
    text = data.draw_bytes(length).tobytes()
    blocks = [
        _compress_text(op, text[k : k + _BLOCK_BYTES]) for k in range(0, length, _BLOCK_BYTES)
    ]
    return Workload((Repeated(blocks),), repeat_count)


@register_workload(
    "compression.gzip* compression.zstd*", "one stream", distributions=("text",), max_size=1 << 20
)
def _make_compressed_stream(op, data, size):
    return Workload((as_array(_compress_text(op, data.draw_bytes(size).tobytes())),))
