"""Strided views as arguments of kernels and ops, and through DLPack, pickle and copy."""

import copy
import pickle

import numpy as np
import pytest

import vyre
import vyre.array_api as xp
from vyre import In, InOut, Out, i32

MATRIX = np.arange(24, dtype=np.int32).reshape(4, 6)
KEYS = [np.s_[1], np.s_[::-1, 2], np.s_[2, ::-2], np.s_[1, 2:2]]


@vyre.kernel
def double_elements(x: In[i32], out: Out[i32]):
    i = vyre.invocation_id()
    out[i] = 2 * x[i]


@vyre.kernel
def negate_elements(x: InOut[i32]):
    i = vyre.invocation_id()
    x[i] = -x[i]


@pytest.mark.parametrize("key", KEYS)
def test_a_kernel_reads_a_view(default_device, assert_matches, key):
    view = xp.asarray(MATRIX)[key]
    out = xp.zeros_like(view)
    double_elements[view.size](view, out)
    assert_matches(out, 2 * MATRIX[key])


def test_a_kernel_sees_writes_to_the_base_of_a_view(device, assert_matches):
    x = xp.asarray(MATRIX)
    view = x[:, 0]
    out = xp.zeros_like(view)
    for value in (1, 2, 3):
        x[...] = value
        double_elements[4](view, out)
        assert_matches(out, np.full(4, 2 * value, np.int32))


def test_a_kernel_writes_a_view(default_device, assert_matches):
    x = xp.asarray(MATRIX)
    expected = MATRIX.copy()
    for key in KEYS:
        negate_elements[x[key].size](x[key])
        double_elements[x[key].size](x[key], x[key])
        expected[key] *= -2
    assert_matches(x, expected)


@pytest.mark.parametrize("key", KEYS)
def test_an_op_reads_a_view(device, assert_matches, key):
    assert_matches(vyre.ops.sort.sort(xp.asarray(MATRIX)[key]), np.sort(MATRIX[key]))


@pytest.mark.parametrize("key", [*KEYS, np.s_[1:, ::2], np.s_[1, 1, ...]])
def test_a_view_is_exported_and_copied(default_device, assert_matches, key):
    view = xp.asarray(MATRIX)[key]
    np.testing.assert_array_equal(np.from_dlpack(view, device="cpu"), MATRIX[key], strict=True)
    copies = xp.from_dlpack(view, copy=True), copy.deepcopy(view), pickle.loads(pickle.dumps(view))
    view[...] = -1
    assert_matches(copies, [MATRIX[key]] * 3)


@pytest.mark.parametrize("key", [np.s_[1:, ::2], np.s_[::-1, 2]])
def test_dlpack_shares_a_view_on_the_cpu(assert_matches, key):
    x = xp.asarray(MATRIX, device="cpu")
    np.from_dlpack(x[key], copy=False)[...] = -1
    expected = MATRIX.copy()
    expected[key] = -1
    assert_matches(x, expected)


def test_a_broadcast_view_is_exported_read_only():
    view = xp.broadcast_to(xp.zeros(3, device="cpu"), (2, 3))
    assert not np.from_dlpack(view).flags.writeable


def test_assignment_reaches_borrowed_memory():
    host = MATRIX.copy()
    x = xp.from_dlpack(host)
    x[::2, 1] = -1
    x.numpy()
    assert host[:, 1].tolist() == [-1, 7, -1, 19]
