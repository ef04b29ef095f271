"""Oracles for `similarity`, using RapidFuzz and plain Python."""

from collections import Counter
from collections.abc import Callable
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from vyre_conform.oracles import Oracles
from vyre_conform.oracles.batches import map_items
from vyre_conform.oracles.draw import Draw
from vyre_conform.reference.values import Values

oracles = Oracles()

_ALPHABETS = (b"ab", b"acgt", b"etaoin shrdlu\0\xff", bytes(range(256)))
_MAX_LENGTH = 200
"""The maximum length of compared strings, because edit distance takes quadratic time."""


def _draw_text(draw: Draw, count: int | None = None) -> Values:
    return draw.generate_text(_ALPHABETS[draw.randrange(len(_ALPHABETS))], count)


def _draw_batch(draw: Draw, max_length: int) -> list[bytes]:
    """Return a batch of mostly short strings from `draw`, with some of up to `max_length` bytes."""
    text = bytes(_draw_text(draw))
    boundaries = [0]
    while boundaries[-1] < len(text):
        boundaries.append(
            boundaries[-1] + draw.randrange(1 + (70 if draw.randrange(8) else max_length))
        )
    return [text[start:stop] for start, stop in pairwise(boundaries)]


def _apply_random_edits(draw: Draw, text: bytes) -> bytes:
    """Return `text` after edits from `draw`, which each reverse, delete or replace a few bytes."""
    for _ in range(draw.randrange(2 + len(text) // 4)):
        start = draw.randrange(len(text) + 1)
        old = text[start : start + draw.randrange(4)]
        new = (old[::-1], old[::-2], b"", text[:2])[draw.randrange(4)]
        text = text[:start] + new + text[start + len(old) :]
    return text


def _draw_pairs(draw: Draw) -> tuple[Any, Any]:
    items = _draw_batch(draw, _MAX_LENGTH)
    edited_items = [
        _apply_random_edits(draw, item if draw.randrange(8) else items[0]) for item in items
    ]
    single = b"".join(items[:3])
    edited_single = b"".join(edited_items[:3])
    return draw.option((items, edited_items), (single, edited_single), (single, edited_items))


def _map_to_dtype(function: Callable[..., Any], dtype: Any, *strings: Any) -> Any:
    results = map_items(function, *strings)
    return np.array(results, dtype) if isinstance(results, list) else dtype(results)


def _register_rapidfuzz_oracle(
    name: str, metric: str, scorer_name: str, dtype: Any, strategy: Any = _draw_pairs
) -> None:
    @oracles.of(f"similarity.{name}", strategy, "rapidfuzz")
    def compute_score(a: Any, b: Any, prefix_weight: float | None = None) -> Any:
        scorer = getattr(import_module(f"rapidfuzz.distance.{metric}"), scorer_name)
        options = {} if prefix_weight is None else {"prefix_weight": prefix_weight}
        return _map_to_dtype(lambda x, y: scorer(x, y, **options), dtype, a, b)


def _draw_weighted_pairs(draw: Draw) -> tuple[Any, ...]:
    return *_draw_pairs(draw), (0.1, 0.25, 0.7)[draw.randrange(3)]


_register_rapidfuzz_oracle("hamming", "Hamming", "distance", np.uint32)
_register_rapidfuzz_oracle("levenshtein", "Levenshtein", "distance", np.uint32)
_register_rapidfuzz_oracle("damerau_levenshtein", "DamerauLevenshtein", "distance", np.uint32)
_register_rapidfuzz_oracle("jaro", "Jaro", "similarity", np.float64)
_register_rapidfuzz_oracle(
    "jaro_winkler", "JaroWinkler", "similarity", np.float64, _draw_weighted_pairs
)


def _list_ngrams(text: Any, n: int) -> list[bytes]:
    data = bytes(text)
    return [data[i : i + n] for i in range(len(data) - n + 1)]


def _to_byte_rows(grams: list[bytes], n: int) -> Values:
    return np.frombuffer(b"".join(grams), np.uint8).reshape(len(grams), n)


@oracles.of("similarity.ngrams", lambda draw: (_draw_text(draw), 1 + draw.randrange(10)))
def _extract_ngrams(text: Any, n: int) -> Values:
    return _to_byte_rows(_list_ngrams(text, n), n)


@oracles.of(
    "similarity.ngram_histogram",
    lambda draw: (_draw_text(draw), draw.option(1, 5) + draw.randrange(4)),
)
def _count_ngrams(text: Any, n: int) -> tuple[Values, Values]:
    counts = Counter(_list_ngrams(text, n))
    grams = sorted(counts)
    return _to_byte_rows(grams, n), np.array([counts[gram] for gram in grams], np.uint32)


def _compute_simhash(text: Any, n: int) -> int:
    grams = _list_ngrams(text, min(n, len(text))) if len(text) else []
    x = np.array([int.from_bytes(gram, "big") for gram in grams], np.uint64) + 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    bits = np.unpackbits((x ^ (x >> 31)).astype(">u8").view(np.uint8)).reshape(len(grams), 64)
    return int.from_bytes(np.packbits(2 * bits.sum(axis=0) > len(grams)).tobytes(), "big")


@oracles.of(
    "similarity.simhash64",
    lambda draw: (draw.option(_draw_batch(draw, 2000), _draw_text(draw)), 1 + draw.randrange(8)),
)
def _compute_simhashes(data: Any, n: int = 4) -> Any:
    return _map_to_dtype(lambda text: _compute_simhash(text, n), np.uint64, data)
