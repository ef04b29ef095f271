"""Ops that move bytes a word at a time, at every alignment, with and without chunking."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import vyre
from vyre import ops

BYTES = np.random.default_rng(0).integers(256, size=1 << 18, dtype=np.uint8)


@pytest.fixture(params=[None, 1 << 16], ids=["unchunked", "chunked"], autouse=True)
def binding_limit(request, limit_bindings):
    if request.param:
        limit_bindings(request.param)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_transpose_of_narrow_elements_matches_numpy(dtype):
    for rows, columns in ((17, 19), (61, 33), (124, 64), (125, 65), (250, 131), (227, 301)):
        a = BYTES.view(dtype)[: rows * columns].reshape(rows, columns)
        assert ops.data_movement.transpose(a).tobytes() == a.T.tobytes(), a.shape
        if a.size < 9000:
            assert ops.data_movement.transpose(a, backend="reference").tobytes() == a.T.tobytes()


def test_ngrams_match_sliding_windows():
    for n, size in (*[(n, 67_001) for n in range(1, 10)], (17, 999), (70_000, 70_002)):
        expected = sliding_window_view(BYTES[:size], n)
        assert np.array_equal(ops.similarity.ngrams(BYTES[:size], n), expected), n


def test_rolling_hash_matches_polynomial():
    data = BYTES[:20_011]
    for window in (1, 2, 5, 64, 17_001, len(data)):
        powers = np.uint32([pow(257, k, 1 << 32) for k in range(window)][::-1])
        assert np.array_equal(
            ops.hash.rolling(data, window), sliding_window_view(data, window) @ powers
        )
    assert len(ops.hash.rolling(data, len(data) + 1)) == 0


def test_hamming_at_vector_and_block_boundaries():
    lengths = [0, 1, 31, 32, 33, 255, 256, 257, 511, 512, 513, 140_000, 3, 768]
    a = [BYTES[:n] % 2 for n in lengths]
    b = [BYTES[9 : 9 + max(n + k % 3 - 1, 0)] % 2 for k, n in enumerate(lengths)]
    expected = [
        abs(len(x) - len(y)) + np.count_nonzero(x[: len(y)] != y[: len(x)])
        for x, y in zip(a, b, strict=True)
    ]
    assert ops.similarity.hamming(a, b).tolist() == expected


def test_find_needles_of_every_length_among_partial_matches():
    text = (BYTES[:3000] % 2).tobytes()
    device_text = vyre.to_device(text)
    for length in range(35):
        for needle in (text[2000 : 2000 + length], text[len(text) - length :] + b"\0"):
            assert int(ops.match.find(device_text, needle)) == text.find(needle)
            assert ops.match.contains(text, needle) is (needle in text)
    assert (ops.match.find(b"", b""), ops.match.find(b"", b"\0")) == (0, -1)
