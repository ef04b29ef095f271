"""Elementwise functions and operators, against NumPy."""

import operator
from itertools import product

import numpy as np
import pytest

import vyre.array_api as xp

FLOATS = [xp.float32, xp.float16, xp.float64, xp.bfloat16]
INTEGERS = [xp.int32, xp.uint8, xp.int64, xp.uint16, xp.int8, xp.uint64, xp.int16, xp.uint32]
ROUNDED_UNARY = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cos",
    "cosh",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "sinh",
    "tan",
    "tanh",
]
EXACT_UNARY = [
    "abs",
    "ceil",
    "floor",
    "isfinite",
    "isinf",
    "isnan",
    "logical_not",
    "negative",
    "positive",
    "round",
    "square",
    "trunc",
]
EXACT_BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "remainder",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
]
BITWISE_BINARY = ["bitwise_and", "bitwise_or", "bitwise_xor"]


def create_edge_values(dtype):
    if dtype == xp.bool:
        return np.array([False, True])
    if dtype in FLOATS:
        return np.array([0, -0.0, 0.375, -0.5, 1, -1, 2.5, -3.5, 7, np.inf, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    negatives = [-1, -2, -7, limits.min] if limits.min else []
    return np.array([0, 1, 2, 7, limits.max - 1, limits.max, *negatives], dtype)


def check_pairs(check_function, name, x, y, ulps=0):
    """Check the function `name` on each pair of an element of `x` and one of `y`."""
    check_function(lambda xp, x, y: getattr(xp, name)(x[:, None], y), x, y, ulps=ulps)


@pytest.mark.sample(11)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *product([*ROUNDED_UNARY, *EXACT_UNARY, "sqrt", "reciprocal", "signbit"], FLOATS),
        *product([*EXACT_UNARY, "sign", "bitwise_invert"], INTEGERS),
        *product(["abs", "bitwise_invert", "logical_not", "isnan"], [xp.bool]),
    ],
    ids=str,
)
def test_unary_function(device, check_function, name, dtype):
    ulps = 4 * (name in ROUNDED_UNARY)
    check_function(lambda xp, x: getattr(xp, name)(x), create_edge_values(dtype), ulps=ulps)


@pytest.mark.sample(11)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *product([*EXACT_BINARY, "copysign", "nextafter"], FLOATS),
        *product([*EXACT_BINARY, *BITWISE_BINARY, "floor_divide", "maximum", "minimum"], INTEGERS),
        *product([*BITWISE_BINARY, "add", "multiply", "less", "equal", "maximum"], [xp.bool]),
    ],
    ids=str,
)
def test_exact_binary_function(device, check_function, name, dtype):
    check_pairs(check_function, name, *[create_edge_values(dtype)] * 2)


@pytest.mark.sample(11)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["atan2", "hypot", "logaddexp", "pow", "maximum", "minimum"])
def test_rounded_binary_function(device, check_function, name, dtype):
    check_pairs(check_function, name, *[create_edge_values(dtype)] * 2, ulps=8)


@pytest.mark.sample(11)
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("name", ["pow", "bitwise_left_shift", "bitwise_right_shift"])
def test_integer_powers_and_shifts(device, check_function, name, dtype):
    counts = np.array([0, 1, 5, 7, 8, 31, 32, 63, 64, 100], dtype)
    check_pairs(check_function, name, create_edge_values(dtype), counts)


@pytest.mark.sample(5)
@pytest.mark.parametrize("name", ["add", "less", "equal"])
@pytest.mark.parametrize(
    "dtypes", [("int64", "uint64"), ("int8", "uint8"), ("bool", "float16"), ("int32", "float32")]
)
def test_mixed_dtypes_are_promoted(device, check_function, name, dtypes):
    check_pairs(check_function, name, *[create_edge_values(np.dtype(x)) for x in dtypes])


def test_floor_division_by_infinity_gives_the_true_quotient(device, assert_matches):
    actual = xp.asarray([-1, 1, np.inf, 7, -7]) // xp.asarray([np.inf, np.inf, 2, 2, 2])
    assert_matches(actual, np.array([-0.0, 0, np.inf, 3, -4]))


@pytest.mark.sample(3)
@pytest.mark.parametrize("dtype", [xp.float16, xp.int16], ids=str)
@pytest.mark.parametrize("name", ["sub", "truediv", "mod", "ge"])
def test_python_numbers_are_weak(device, check_function, name, dtype):
    function = getattr(operator, name)
    check_function(lambda _, x: (function(x, 3), function(3, x)), create_edge_values(dtype))


def test_python_numbers_keep_bfloat16(default_device, assert_matches):
    x = xp.asarray([1, 256, -3], dtype=xp.bfloat16)
    assert_matches(x * 0.5 + 1, np.array([1.5, 129, -0.5], xp.bfloat16))
    assert xp.result_type(xp.bfloat16, xp.float16) == xp.float32


@pytest.mark.parametrize("exponent", [-1, 0.5, 2, 3, 0, 1.5])
def test_constant_exponents(device, assert_matches, exponent):
    x = create_edge_values(xp.float32)
    with np.errstate(all="ignore"):
        expected = np.pow(x, np.full_like(x, exponent))
    assert_matches(xp.asarray(x) ** exponent, expected, ulps=2)


def test_comparison_with_an_integer_beyond_the_dtype(device, check_function):
    check_function(lambda _, x: (x < 1000, x == -1, x >= -(2**70)), create_edge_values(xp.uint8))


@pytest.mark.parametrize(
    "shapes", [((), ()), ((), (3,)), ((0, 3), (1,)), ((2, 1, 3), (4, 1)), ((2,) * 7, (2, 1) * 3)]
)
def test_broadcasting(default_device, check_function, shapes):
    x, y = (np.random.default_rng(0).random(shape, np.float32) for shape in shapes)
    check_function(lambda xp, x, y: xp.flip(x) - y, x, y)


def test_in_place_operators_update_views(default_device, check_function):
    def update_views(_, x):
        view = x[::-1, 1::2]
        view += x[:, :2]
        x[0] *= 3
        x -= x.T
        return x, view

    check_function(update_views, np.arange(16, dtype=np.int16).reshape(4, 4))


def test_where(default_device, check_function):
    x = create_edge_values(xp.float16)
    check_function(lambda xp, x: (xp.where(x[:, None] > 0, x, -x), xp.where(x > 0, 2, x)), x)


def test_clip(device, check_function):
    check_function(
        lambda xp, x: (xp.clip(x, 0.25, 2), xp.clip(x, max=2), xp.clip(x, min=x[::-1] + 9)),
        create_edge_values(xp.float32),
    )


def test_clip_does_not_wrap_wider_bounds(device, assert_matches):
    x = xp.asarray([-100, 0, 100], dtype=xp.int8)
    expected = np.array([-100, 0, 50], np.int8)
    assert_matches(xp.clip(x, xp.asarray(-1000), xp.asarray([256, 256, 50])), expected)
    assert_matches(xp.clip(x, -1000, 50), expected)
    assert_matches(xp.clip(x, -np.inf, np.int64(50)), expected)
    large = np.array([0, 2**63 + 1], np.uint64)
    assert_matches(xp.clip(xp.asarray(large), min=xp.asarray(-1)), large)
