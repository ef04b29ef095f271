"""Creation, casts, dtypes and inspection."""

import numpy as np
import pytest

import vyre.array_api as xp

CREATORS = {
    "arange": lambda xp: xp.arange(7),
    "arange_descending": lambda xp: xp.arange(100, -100, -33, dtype=xp.int8),
    "arange_empty": lambda xp: xp.arange(3, 3),
    "arange_float": lambda xp: xp.arange(-1, 2, 0.25, dtype=xp.float16),
    "arange_large": lambda xp: xp.arange(2**62, 2**62 + 3),
    "linspace": lambda xp: xp.linspace(0.1, 0.7, 7),
    "linspace_open": lambda xp: xp.linspace(0, 1, 4, endpoint=False, dtype=xp.float32),
    "linspace_short": lambda xp: (xp.linspace(2, 3, 1), xp.linspace(2, 3, 0)),
    "eye": lambda xp: (xp.eye(3), xp.eye(2, 4, k=1), xp.eye(3, k=-5), xp.eye(0)),
    "eye_bool": lambda xp: xp.eye(3, 2, k=-1, dtype=xp.bool),
    "full": lambda xp: (xp.full((2, 3), 7), xp.full((), -0.0), xp.full((2, 0), True)),
    "ones": lambda xp: (xp.ones(3), xp.ones_like(xp.zeros((2, 1), dtype=xp.uint8))),
    "nested": lambda xp: (xp.asarray([[1, 2.5]]), xp.asarray([]), xp.asarray(True)),
}


@pytest.mark.parametrize("name", CREATORS)
def test_creation(device, check_function, name):
    check_function(CREATORS[name])


def test_empty_does_not_expose_reused_memory(default_device, assert_matches):
    xp.full(1000, 7.0)
    assert_matches(xp.empty(1000), np.zeros(1000))


@pytest.mark.parametrize("k", [-9, -1, 0, 2])
def test_triangles(device, check_function, k):
    x = np.arange(24).reshape(2, 3, 4).astype(xp.bfloat16)
    check_function(lambda xp, x: (xp.tril(x.mT, k=k), xp.triu(x, k=k)), x)


@pytest.mark.parametrize("indexing", ["xy", "ij"])
def test_meshgrid(device, check_function, indexing):
    lines = np.arange(2), np.arange(3), np.arange(4)
    check_function(lambda xp, *lines: xp.meshgrid(*lines, indexing=indexing), *lines)


def test_asarray_copies_only_on_request(device):
    x = xp.asarray([1, 2, 3])
    assert xp.asarray(x, copy=False) is xp.astype(x, x.dtype, copy=False) is x
    copies = xp.asarray(x, copy=True), xp.astype(x, x.dtype)
    x[0] = 9
    assert [int(copy[0]) for copy in copies] == [1, 1]


@pytest.mark.parametrize("dtype", [xp.bool, xp.uint8, xp.bfloat16], ids=str)
def test_astype(default_device, check_function, dtype):
    x = np.array([0, 0.75, 1, 100.3, 255], np.float32)
    check_function(lambda xp, x: xp.astype(x[::-1], dtype), x)


def test_astype_saturates_floats(device, assert_matches):
    actual = xp.astype(xp.asarray([np.nan, 1e9, -np.inf, -1.9]), xp.int8)
    assert_matches(actual, np.array([0, 127, -128, -1], np.int8))


def test_views_move_between_devices(assert_matches):
    x = np.arange(6, dtype=np.int8)
    moved = xp.asarray(x, device="cpu")[::-2].to_device("wgpu")
    assert moved.device == xp.zeros_like(moved).device == xp.zeros(1, device="wgpu").device
    assert_matches(moved, x[::-2])


def test_inspection(default_device):
    info = xp.__array_namespace_info__()
    assert info.default_device() == xp.zeros(1).device
    assert info.default_device() in info.devices()
    assert info.default_dtypes()["real floating"] == xp.asarray(1.0).dtype
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert xp.zeros(()).__array_namespace__() is xp


def test_dtype_functions():
    assert (xp.finfo(xp.bfloat16).eps, xp.finfo(xp.float16).max) == (2**-7, 65504)
    assert xp.iinfo(xp.uint64).max == 2**64 - 1
    assert xp.can_cast(xp.uint8, xp.int16)
    assert not xp.can_cast(xp.int32, xp.float32)
    assert xp.result_type(xp.int8, xp.uint8, 1) == xp.int16


def test_repr_summarizes_a_large_array():
    text = repr(xp.arange(2000, device="cpu"))
    assert "[   0,    1,    2, ..., 1997, 1998, 1999], shape=(2000,), dtype=int64" in text
