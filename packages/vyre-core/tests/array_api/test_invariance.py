"""A row's result depends on its values alone: not on the device, layout, batch or fusion."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vyre
import vyre.array_api as xp
from vyre.fusion import targets

ROW_LENGTHS = st.one_of(st.integers(1, 70), st.sampled_from([511, 512, 513, 4096, 4097, 16385]))
SEEDS = st.integers(0, 2**32 - 1)
FEW_EXAMPLES = settings(max_examples=settings().max_examples // 8)


def softmax(x):
    exponentials = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return exponentials / xp.sum(exponentials, axis=-1, keepdims=True)


ROW_FUNCTIONS = {
    "sum": lambda x: xp.sum(x, axis=-1),
    "var": lambda x: xp.var(x, axis=-1),
    "cumulative_sum": lambda x: xp.cumulative_sum(x, axis=-1),
    "softmax": softmax,
    "matmul": lambda x: (
        x @ xp.reshape(xp.arange(x.shape[-1] * 2, dtype=x.dtype, device=x.device), (-1, 2))
    ),
}


def create_rows(seed, shape):
    """Return f32 values of such different sizes that any other order changes their sum."""
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(shape) * 2.0 ** rng.integers(-12, 4, shape)).astype(np.float32)


def sum_in_documented_order(row):
    tiles = np.pad(row, (0, -len(row) % 512)).reshape(-1, 16, 32)
    partials = np.zeros((len(tiles), 32), row.dtype)
    for step in range(16):
        partials += tiles[:, step]
    partials = partials.ravel()
    while len(partials) > 1:
        partials = np.pad(partials, (0, len(partials) % 2))
        partials = partials[::2] + partials[1::2]
    return partials[0]


def scan_in_documented_order(row):
    tiles = np.cumsum(np.pad(row, (0, -len(row) % 64)).reshape(-1, 64), axis=1)
    if len(tiles) > 1:
        tiles[1:] += scan_in_documented_order(tiles[:-1, -1])[:, None]
    return tiles.ravel()[: len(row)]


def assert_same_bits(actual, expected):
    assert actual.shape == expected.shape
    assert np.asarray(actual).tobytes() == np.asarray(expected).tobytes()


@FEW_EXAMPLES
@given(seed=SEEDS, row_length=ROW_LENGTHS)
def test_sums_have_the_documented_order(default_device, seed, row_length):
    rows = create_rows(seed, (3, row_length))
    x = xp.asarray(rows)
    assert_same_bits(xp.sum(x, axis=1), np.array([sum_in_documented_order(row) for row in rows]))
    expected = np.array([scan_in_documented_order(row) for row in rows])
    assert_same_bits(xp.cumulative_sum(x, axis=1), expected)


def test_sum_over_several_axes_takes_them_in_row_major_order(default_device):
    values = create_rows(0, (30, 2, 50))
    expected = np.array([sum_in_documented_order(values[:, k].ravel()) for k in range(2)])
    assert_same_bits(xp.sum(xp.asarray(values), axis=(2, 0)), expected)


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
@FEW_EXAMPLES
@given(seed=SEEDS, row_length=ROW_LENGTHS, row_count=st.integers(2, 20))
def test_row_ignores_device_layout_batch_and_fusion(
    default_device, name, seed, row_length, row_count
):
    function = ROW_FUNCTIONS[name]
    rows = create_rows(seed, (row_count, row_length))
    expected = function(xp.asarray(rows, device="cpu")).numpy()
    layouts = (
        xp.asarray(rows),
        xp.asarray(rows.T.copy()).T,
        xp.asarray(np.repeat(rows[::-1, ::-1], 2, axis=1))[::-1, ::-2],
    )
    for x in layouts:
        assert_same_bits(function(x), expected)
        assert_same_bits(vyre.jit(function)(x), expected)
    assert_same_bits(function(layouts[0][1]), expected[1])


@pytest.mark.parametrize("target_name", ["cpu", "cuda", "wgpu"])
@pytest.mark.parametrize(
    ("row_length", "is_transposed"), [(5, False), (100, False), (4099, False), (1100, True)]
)
def test_schedules_for_large_arrays_give_the_same_bits(
    monkeypatch, target_name, row_length, is_transposed
):
    def compute(x):
        return xp.sum(x * x, axis=-1), x - xp.max(x, axis=-1, keepdims=True), x[:, ::-1] + 1

    rows = create_rows(1, (9, row_length))
    x = (
        xp.asarray(rows.T.copy(), device="cpu").T
        if is_transposed
        else xp.asarray(rows, device="cpu")
    )
    target = targets.LOOP_TARGETS.get(target_name, targets.PORTABLE_TARGET)
    monkeypatch.setitem(targets.LOOP_TARGETS, "cpu", target._replace(large_size=0))
    sums, differences, shifted = vyre.jit(compute)(x)
    assert_same_bits(sums, np.array([sum_in_documented_order(row * row) for row in rows]))
    assert_same_bits(differences, rows - rows.max(axis=-1, keepdims=True))
    assert_same_bits(shifted, rows[:, ::-1] + 1)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda", "wgpu"])
@pytest.mark.parametrize(
    "shape", [(100_003, 3), (3001, 100), (301, 1000), (70, 4099), (2, 3_000_001)]
)
def test_large_arrays_on_a_gpu_have_the_bits_of_the_cpu(device, shape):
    rows = create_rows(2, shape)
    for name in ("sum", "softmax", "cumulative_sum"):
        function = vyre.jit(ROW_FUNCTIONS[name])
        expected = function(xp.asarray(rows, device="cpu"))
        assert_same_bits(function(xp.asarray(rows, device=device)), expected)
        assert_same_bits(function(xp.asarray(rows.T.copy(), device=device).T), expected)
