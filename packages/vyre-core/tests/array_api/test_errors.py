"""Each error is an `ArgumentError` with the values, and of the type that the standard names."""

import operator

import numpy as np
import pytest

import vyre.array_api as xp
from vyre_spec import ArgumentError

MATRIX = np.arange(6, dtype=np.int32).reshape(2, 3)
ERRORS = [
    (lambda x: x[2], IndexError, "index 2 .* axis 0, which has length 2"),
    (lambda x: x[None, ..., -4], IndexError, "index -4 .* axis 1, which has length 3"),
    (lambda x: x[:, xp.asarray([0, 3])], IndexError, "index 3 .* axis 1, which has length 3"),
    (lambda x: x[xp.asarray([2**32])], IndexError, "index 4294967296 .* length 2"),
    (lambda x: x[:0][xp.asarray([0])], IndexError, "index 0 .* length 0"),
    (lambda x: operator.setitem(x, xp.asarray([0, -3]), 9), IndexError, "index -3 .* length 2"),
    (lambda x: xp.take(x, xp.asarray([5]), axis=1), IndexError, "index 5 .* length 3"),
    (lambda x: xp.take_along_axis(x, x), IndexError, "index 5 .* length 3"),
    (lambda x: x[0, 0, 0], IndexError, r"3 indices .* \(2, 3\)"),
    (lambda x: x[1.0], IndexError, "float"),
    (lambda x: x[xp.ones(3, dtype=xp.bool)], IndexError, r"\(3,\) .* \(2,\)"),
    (lambda x: x[[0, 1], [0, 1, 2]], IndexError, r"\(2,\) and \(3,\)"),
    (lambda x: xp.expand_dims(x, 3), IndexError, "axis 3"),
    (lambda x: xp.sum(x, axis=-3), ValueError, "axis -3 .* 2 axes"),
    (lambda x: x + x.T, ValueError, r"\(2, 3\) and \(3, 2\)"),
    (lambda x: x @ x, ValueError, r"\(2, 3\) and \(2, 3\)"),
    (lambda x: xp.vecdot(x, x[:, :1]), ValueError, r"\(2, 3\) and \(2, 1\)"),
    (lambda x: xp.concat([x, x.T]), ValueError, r"\(2, 3\) and \(3, 2\)"),
    (lambda x: xp.stack([x, x.T]), ValueError, r"\(2, 3\) and \(3, 2\)"),
    (lambda x: xp.take_along_axis(x, x.T), ValueError, r"\(3, 2\).* \(2, 3\)"),
    (lambda x: operator.setitem(x, 0, x[:, 0]), ValueError, r"\(2,\) .* \(3,\)"),
    (lambda x: operator.iadd(x[0], x), ValueError, r"\(2, 3\) .* \(3,\)"),
    (lambda x: xp.reshape(x, (4, -1)), ValueError, r"\(2, 3\) .* \(4, -1\)"),
    (lambda x: xp.reshape(x.T, -1, copy=False), ValueError, "copy is False"),
    (lambda x: xp.asarray(x, dtype=xp.int8, copy=False), ValueError, "copy is False"),
    (lambda x: xp.squeeze(x, 0), ValueError, r"axis 0 .* \(2, 3\)"),
    (lambda x: xp.max(x[:0]), ValueError, "empty"),
    (lambda x: xp.tensordot(x, x, axes=-1), ValueError, "axes is -1"),
    (lambda x: bool(x), ValueError, r"\(2, 3\)"),
    (lambda x: operator.iadd(xp.broadcast_to(x, (2, 2, 3)), 1), ValueError, "broadcast view"),
    (lambda x: operator.itruediv(x, 2), TypeError, "float64 .* int32"),
    (lambda x: operator.setitem(x, 0, 0.5), TypeError, "float .* int32"),
    (lambda x: x & 1.5, TypeError, "int32 and float"),
    (lambda x: x + 1j, TypeError, "complex"),
    (lambda x: xp.sum(MATRIX), TypeError, "ndarray"),
    (lambda x: xp.searchsorted(x[0], 1, sorter=[0, 1, 2]), TypeError, "sorter is list"),
    (lambda x: xp.searchsorted(x[0], 1, sorter=xp.zeros(3)), IndexError, "sorter .* float64"),
    (lambda x: xp.arange("9"), TypeError, "'9'"),
    (lambda x: xp.roll(x, (1, 2)), TypeError, r"shift is \(1, 2\)"),
    (lambda x: xp.tensordot(x, x, axes=([0],)), ValueError, r"axes is \(\[0\],\)"),
    (lambda x: xp.broadcast_shapes((-1,), x.shape), ValueError, r"\(-1,\)"),
    (lambda x: xp.from_dlpack(MATRIX * 1j), BufferError, "complex128"),
    (lambda x: xp.from_dlpack([1]), AttributeError, "list"),
    (lambda x: xp.from_dlpack(MATRIX.T, copy=False), ValueError, "copy is False"),
    (lambda x: operator.setitem(x, 0, [1, 2, 2**31]), OverflowError, "2147483648 .* int32"),
    (lambda x: x + 2**31, OverflowError, "2147483648 .* int32"),
    (lambda x: operator.setitem(x, 0, 2**31), OverflowError, "2147483648 .* int32"),
]


@pytest.mark.parametrize(("function", "error_type", "pattern"), ERRORS)
def test_an_error_leaves_the_array_unchanged(device, assert_matches, function, error_type, pattern):
    x = xp.asarray(MATRIX)
    with pytest.raises(error_type, match=pattern) as raised:
        function(x)
    assert isinstance(raised.value, ArgumentError)
    assert_matches(x, MATRIX)


@pytest.mark.parametrize(
    "function",
    [
        operator.add,
        operator.iadd,
        operator.matmul,
        operator.getitem,
        xp.take,
        xp.searchsorted,
        xp.isin,
        xp.repeat,
        lambda x, y: xp.concat([x, y]),
        lambda x, y: operator.setitem(x, ..., y),
        lambda x, y: operator.setitem(x, y, 1),
        lambda x, y: x[y[0]],
        lambda x, y: xp.meshgrid(x, y),
    ],
)
def test_mixed_devices_are_refused(function):
    x, y = (xp.asarray([0, 1], dtype=xp.int32, device=name) for name in ("cpu", "wgpu"))
    with pytest.raises(ValueError, match="two devices") as raised:
        function(x, y)
    assert x.device in str(raised.value)
    assert y.device in str(raised.value)
