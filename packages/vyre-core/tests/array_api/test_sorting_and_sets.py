"""Sorting, searching and set functions, against NumPy."""

import numpy as np
import pytest

import vyre.array_api as xp

FLOAT_VALUES = np.array([2, np.nan, 0, -0.0, -np.inf, 2, -np.nan, -0.0, 0, np.inf, -1], np.float32)


def create_integers(shape, dtype=np.int32):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis"), [((9,), 0), ((4, 5, 3), 1), ((300, 2), -1), ((0, 2), 0)]
)
def test_sort_along_an_axis(device, check_function, shape, axis):
    check_function(
        lambda xp, x: (xp.sort(x[::-1], axis=axis), xp.argsort(x, axis=axis, stable=True)),
        create_integers(shape),
    )


def test_descending_sort_is_stable(device, assert_matches):
    x = create_integers((3, 20))
    assert_matches(xp.argsort(xp.asarray(x), descending=True), np.argsort(-x, stable=True))
    assert_matches(xp.sort(xp.asarray(x), descending=True), -np.sort(-x))


@pytest.mark.sample(4)
@pytest.mark.parametrize("dtype", [xp.bfloat16, xp.float16, xp.float32, xp.float64], ids=str)
def test_zeros_are_equal_and_nans_are_last(device, assert_matches, dtype):
    x = FLOAT_VALUES.astype(dtype)
    order = np.argsort(FLOAT_VALUES, stable=True)
    assert_matches((xp.argsort(xp.asarray(x)), xp.sort(xp.asarray(x))), (order, x[order]))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(default_device, check_function, side):
    check_function(
        lambda xp, x, order: xp.searchsorted(x, x[::-1, None], side=side, sorter=order),
        FLOAT_VALUES,
        np.argsort(FLOAT_VALUES),
    )


def test_searchsorted_of_a_number_and_of_empty_arrays(device, check_function):
    check_function(
        lambda xp, x: (xp.searchsorted(x, 3), xp.searchsorted(x[:0], x), xp.searchsorted(x, x[:0])),
        np.arange(5, dtype=np.int32),
    )


@pytest.mark.parametrize("shape", [(7,), (3, 4, 5), (2, 0)])
def test_nonzero(device, check_function, shape):
    check_function(lambda xp, x: xp.nonzero(x[::-1]), create_integers(shape))


@pytest.mark.parametrize("shape", [(6, 7), (), (0, 2)])
def test_unique(device, assert_matches, shape):
    x = create_integers(shape)
    values, indices, inverse, counts = np.unique(x, True, True, True)
    array = xp.asarray(x)
    assert_matches(xp.unique_all(array), (values, indices, inverse, counts))
    assert_matches(xp.unique_counts(array), (values, counts))
    assert_matches(xp.unique_inverse(array), (values, inverse))
    assert_matches(xp.unique_values(array), values)


@pytest.mark.long
def test_each_nan_is_unique(device, assert_matches):
    expected = (
        np.float32([-np.inf, -1, 0, 2, np.inf, np.nan, np.nan]),
        np.array([1, 1, 4, 2, 1, 1, 1]),
    )
    assert_matches(xp.unique_counts(xp.asarray(FLOAT_VALUES)), expected)


@pytest.mark.parametrize("invert", [False, True])
def test_isin(device, check_function, invert):
    def find_members(xp, x, y):
        pairs = (x, y), (x, y[:0]), (x, 2), (2, y)
        return [xp.isin(*pair, invert=invert) for pair in pairs]

    check_function(find_members, create_integers((3, 4)), np.int32([3, -4, 3, 0]))


def test_isin_does_not_wrap_values(device, assert_matches):
    actual = xp.isin(xp.asarray([2**32 + 3, 3], dtype=xp.uint64), xp.asarray([3], dtype=xp.int32))
    assert_matches(actual, np.array([False, True]))
