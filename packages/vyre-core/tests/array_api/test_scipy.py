"""SciPy's array API paths on device arrays, in a subprocess: SciPy selects them at import."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np

import vyre.array_api as xp
from vyre.array import DeviceArray


def compare_functions():
    from scipy import integrate, special, stats

    functions = [
        special.log_softmax,
        special.logsumexp,
        special.softmax,
        integrate.cumulative_trapezoid,
        integrate.simpson,
        integrate.trapezoid,
        stats.gmean,
        stats.sem,
        stats.skew,
        stats.variation,
        stats.zscore,
    ]
    x = np.random.default_rng(0).uniform(0.5, 2, (4, 9))
    for function in functions:
        with mock.patch.multiple(
            DeviceArray, __array__=mock.DEFAULT, __dlpack__=mock.DEFAULT
        ) as spies:
            actual = function(xp.asarray(x), axis=1)
        assert isinstance(actual, DeviceArray), function
        assert not any(spy.called for spy in spies.values()), function
        np.testing.assert_allclose(actual.numpy(), function(x, axis=1), rtol=1e-11, strict=True)


def test_scipy_computes_on_the_device(device):
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-W", "error", __file__], env=environment, check=True)


if __name__ == "__main__":
    compare_functions()
