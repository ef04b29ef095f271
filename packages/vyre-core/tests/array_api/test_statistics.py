"""Reductions, scans and products, against NumPy. Small integers make float sums exact."""

from itertools import product

import numpy as np
import pytest

import vyre.array_api as xp

REDUCTIONS = [
    "sum",
    "prod",
    "max",
    "min",
    "all",
    "any",
    "count_nonzero",
    "mean",
    "argmax",
    "argmin",
]


def create_integers(shape, dtype):
    return np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)


@pytest.mark.sample(4)
@pytest.mark.parametrize(
    ("name", "dtype"), list(product(REDUCTIONS, ["float32", "int8", "bool", "float16", "uint16"]))
)
def test_reduction(device, check_function, name, dtype):
    def reduce_axes(xp, x):
        function = getattr(xp, name)
        return (
            xp.asarray(function(x[:1])),
            function(x[::-1], axis=0, keepdims=True),
            function(x.mT, axis=-1),
        )

    check_function(reduce_axes, create_integers((3, 4, 2), dtype), ulps=1)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((), None),
        ((2, 3), ()),
        ((0, 3), 0),
        ((0, 3), 1),
        ((3, 4, 5), (2, 0)),
        ((70_001,), None),
        ((1100, 70), 0),
        ((9000, 3), 1),
    ],
)
def test_sum_of_shapes(default_device, check_function, shape, axis):
    check_function(lambda xp, x: xp.sum(x, axis=axis), create_integers(shape, np.float32))


def test_empty_rows_give_the_identity(device, assert_matches):
    x = xp.zeros((2, 0))
    actual = [function(x, axis=1) for function in (xp.prod, xp.all, xp.any, xp.mean, xp.var)]
    assert_matches(actual, [np.full(2, value) for value in (1.0, True, False, np.nan, np.nan)])


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16], ids=str)
def test_16_bit_floats_accumulate_in_float32(device, dtype):
    x = xp.ones(4096, dtype=dtype)
    results = xp.sum(x), xp.cumulative_sum(x)[-1], xp.vecdot(x, x), x @ x
    assert [(result.dtype, float(result)) for result in results] == [(dtype, 4096)] * 4


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_extrema_propagate_nan(device, check_function, name):
    x = np.array([[1, np.nan, 5, np.nan], [2, 7, 7, 2], [np.inf, -np.inf, 3, 3]], np.float32)
    check_function(lambda xp, x: getattr(xp, name)(x, axis=1), x)


@pytest.mark.parametrize("name", ["var", "std"])
def test_variance_with_a_large_mean(device, check_function, name):
    x = np.random.default_rng(0).normal(1e6, 1, (3, 40))
    check_function(lambda xp, x: getattr(xp, name)(x, axis=1, correction=1), x, ulps=16)
    assert np.isnan(float(getattr(xp, name)(xp.asarray(x[0]), correction=40)))


@pytest.mark.parametrize(
    ("shape", "axis"), [((5,), None), ((3, 0), 1), ((130, 3), 0), ((2, 4200), -1), ((270_000,), 0)]
)
def test_cumulative_sum(device, check_function, shape, axis):
    check_function(
        lambda xp, x: xp.cumulative_sum(xp.flip(x), axis=axis, include_initial=True),
        create_integers(shape, np.int8),
    )


def test_cumulative_prod(default_device, check_function):
    x = np.random.default_rng(0).choice(np.float32([0.5, -1, 2]), (2, 100))
    check_function(lambda xp, x: xp.cumulative_prod(x, axis=1), x)


@pytest.mark.parametrize(
    "shapes",
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 1, 4, 3), (5, 3, 2)),
        ((2, 0), (0, 3)),
        ((0, 2), (2,)),
    ],
)
def test_matmul_of_views(device, check_function, shapes):
    x, y = (create_integers(shape, np.float32) for shape in shapes)
    check_function(lambda xp, x, y: xp.flip(x) @ xp.flip(y), x, y, ulps=1)


def test_integer_products(device, check_function):
    check_function(
        lambda xp, x: (xp.tensordot(x, x.mT, axes=((0, 1), (0, 2))), xp.vecdot(x, x[0], axis=-2)),
        create_integers((2, 3, 4), np.int8) * 50,
    )
