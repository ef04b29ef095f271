"""Oracles for the `detect` ops and `decode.layers`."""

import base64
import binascii
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from math import log2
from typing import Any
from urllib.parse import unquote_to_bytes

import numpy as np

from vyre_conform.oracles import Oracles
from vyre_conform.oracles.codecs import decode_escapes
from vyre_conform.oracles.detector_examples import EXAMPLES
from vyre_conform.oracles.detector_models import (
    ENCODED_RUN_MODELS,
    MODELS,
    find_base64_runs,
    find_file_magic,
    find_hex_runs,
)
from vyre_conform.oracles.draw import Draw
from vyre_conform.oracles.matching import (
    Row,
    collect_rows,
    draw_item_or_batch,
    find_occurrences,
    find_pattern_rows,
    find_regex_spans,
)
from vyre_conform.reference.values import Values

oracles = Oracles()

SAMPLES = {name: examples.positive[0] for name, examples in EXAMPLES.items()}
"""For each detector, a text that is exactly one match."""

_XOR_NEEDLES = (b"This program cannot be run", b"http://", b"https://", b"\x7fELF\x02\x01\x01\x00")
_DECODERS: tuple[Callable[[bytes], Any], ...] = (
    base64.b64decode,
    binascii.unhexlify,
    unquote_to_bytes,
    decode_escapes,
)
_NESTED_ENCODINGS = (
    base64.b64encode(b"at " + b"an inner layer".hex().encode()),
    b"a%20b%20" + b"0123456789".hex().encode(),
    rb"\x25\x34\x31\u0025\x342",
)


def _make_text_generator(*parts: bytes) -> Callable[[Draw], tuple[Any, ...]]:
    """Return an input generator that concatenates `parts`, truncated parts and separators."""

    def generate_arguments(draw: Draw) -> tuple[Any, ...]:
        pool = [*parts, *(part[:-2] for part in parts), *[b" ", b"\n", b", and so on. "] * 2]
        count = draw.size * len(pool) // sum(map(len, pool)) + 1
        text = b"".join(map(pool.__getitem__, draw.rng.integers(len(pool), size=count).tolist()))
        return (draw_item_or_batch(draw, np.frombuffer(text[: draw.size], np.uint8)),)

    return generate_arguments


for _name, _model in MODELS.items():
    oracles.of(f"detect.{_name}", _make_text_generator(SAMPLES[_name]))(
        partial(collect_rows, _model, 2)
    )


@oracles.of("detect.base64_run", _make_text_generator(SAMPLES["base64_run"]))
def _detect_base64_runs(data: Any, least: int = 32) -> Values:
    return collect_rows(partial(find_base64_runs, min_length=least), 2, data)


@oracles.of("detect.hex_run", _make_text_generator(SAMPLES["hex_run"]))
def _detect_hex_runs(data: Any, least: int = 32) -> Values:
    return collect_rows(partial(find_hex_runs, min_length=least), 2, data)


@oracles.of(
    "detect.file_magic", _make_text_generator(b"\x7fELF", b"%PDF-1.7", b"RIFF\n\0\0\0WEBP", b"#!")
)
def _detect_file_magic(data: Any) -> Values:
    return collect_rows(find_file_magic, 3, data)


def _xor_bytes(needle: bytes, key: int) -> bytes:
    return bytes(byte ^ key for byte in needle)


@oracles.of(
    "detect.xor_single_byte", _make_text_generator(*map(_xor_bytes, _XOR_NEEDLES, (1, 32, 0, 255)))
)
def _detect_single_byte_xor(data: Any) -> Values:
    rows = find_pattern_rows(
        find_occurrences, data, [_xor_bytes(x, k) for k in range(1, 256) for x in _XOR_NEEDLES]
    )
    rows[:, -3] = rows[:, -3] // len(_XOR_NEEDLES) + 1
    return rows


def _find_high_entropy_spans(window: int, threshold: float, item: bytes) -> list[Row]:
    covered = bytearray(len(item))
    for start in range(len(item) - window + 1):
        counts = Counter(item[start : start + window]).values()
        if log2(window) - sum(n * log2(n) for n in counts) / window >= threshold:
            covered[start : start + window] = b"x" * window
    return find_regex_spans(b"x+", bytes(covered))


@oracles.of(
    "detect.high_entropy_window", lambda draw: (*_make_text_generator(SAMPLES["jwt"])(draw), 8, 2.9)
)
def _detect_high_entropy(data: Any, window: int = 64, threshold: float = 5.0) -> Values:
    return collect_rows(partial(_find_high_entropy_spans, window, threshold), 2, data)


@oracles.of("decode.layers", _make_text_generator(*_NESTED_ENCODINGS))
def _decode_layers(data: Any, depth: int = 3) -> tuple[Values, ...]:
    def decode_runs(parents: list[tuple[int, int, bytes]]) -> Iterator[tuple[Row, bytes]]:
        for encoding, find_runs in enumerate(ENCODED_RUN_MODELS):
            for item, parent, text in parents:
                for start, end in find_runs(text):
                    yield (item, parent, encoding, start, end), _DECODERS[encoding](text[start:end])

    is_batch = isinstance(data, list)
    layers = list[tuple[Row, bytes]]()
    level = [(index, -1, bytes(item)) for index, item in enumerate(data if is_batch else [data])]
    for _ in range(depth):
        first = len(layers)
        layers += decode_runs(level)
        level = [
            (row[0], index, text) for index, (row, text) in enumerate(layers) if index >= first
        ]
    rows = np.array([row for row, _ in layers], np.int64)
    texts = [text for _, text in layers]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    return (
        rows.reshape(-1, 5)[:, int(not is_batch) :],
        np.frombuffer(b"".join(texts), "u1"),
        offsets,
    )
