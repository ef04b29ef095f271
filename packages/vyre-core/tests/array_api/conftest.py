import numpy as np
import pytest

import vyre.array_api as xp


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("wgpu", marks=pytest.mark.long),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ]
)
def device(request, set_default_device):
    """Like `default_device`, but wgpu, which compiles slowly, needs --long."""
    return set_default_device(request.param)


@pytest.fixture(scope="session")
def assert_matches():
    """Return a function that compares a device array, or a tuple of them, with NumPy's result.

    Shapes and dtypes must be equal. So must values and the signs of zeros, unless `ulps` is given.
    """

    def compare_arrays(actual, expected, ulps=0):
        if isinstance(expected, tuple | list):
            for pair in zip(actual, expected, strict=True):
                compare_arrays(*pair, ulps)
            return
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        values = actual.numpy()
        if not xp.isdtype(actual.dtype, "real floating"):
            np.testing.assert_array_equal(values, expected)
            return
        values, expected = values.astype(float), np.asarray(expected, float)
        np.testing.assert_allclose(values, expected, rtol=ulps * xp.finfo(actual).eps)
        if not ulps:
            is_zero = expected == 0
            np.testing.assert_array_equal(
                np.signbit(values[is_zero]), np.signbit(expected[is_zero])
            )

    return compare_arrays


@pytest.fixture(scope="session")
def check_function(assert_matches):
    """Return a function that compares `function(namespace, *arrays)` in vyre and in NumPy."""

    def compare_namespaces(function, *arrays, ulps=0):
        with np.errstate(all="ignore"):
            expected = function(np, *[array.copy() for array in arrays])
        assert_matches(function(xp, *map(xp.asarray, arrays)), expected, ulps)

    return compare_namespaces
