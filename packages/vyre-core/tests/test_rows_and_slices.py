"""Rows and slices of arrays in kernels, compared with NumPy."""

from itertools import product

import numpy as np
import pytest

import vyre
from vyre import Const, In, InOut, Out, f32, i32, i64, u32, vec3

TABLE = np.int32([7, 8, 9])


def fold_digits(digits):
    total = 0
    for digit in digits:
        total = total * 10 + int(digit)
    return total


fold_in_kernel = vyre.function(fold_digits)


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_slices_equal_python_for_all_bounds(step, backend):
    @vyre.kernel
    def fold(digits: In[i32], bounds: In[i64, 2], step: Const[int], out: Out[i64, 2]):
        i = vyre.invocation_id()
        start, stop = bounds[i]
        out[i] = (
            fold_in_kernel(digits[start:stop:step]),
            fold_in_kernel(digits[start::step][1:]),
            len(digits[:stop:step]),
        )

    digits = np.arange(1, 6, dtype=np.int32)
    limits = [*range(-7, 8), -(1 << 63), (1 << 63) - 1, 1 << 32]
    bounds = list(product(limits, repeat=2))
    out = np.zeros((len(bounds), 3), np.int64)
    fold[len(bounds)](digits, np.int64(bounds), step, out, backend=backend)
    assert out.tolist() == [
        [fold_digits(digits[a:b:step]), fold_digits(digits[a::step][1:]), len(digits[:b:step])]
        for a, b in bounds
    ]


def test_adjacency_lists_are_slices(backend):
    @vyre.kernel
    def sum_neighbors(offsets: In[u32], neighbors: In[i32], x: In[vec3], out: Out[vec3]):
        i = vyre.invocation_id()
        out[i] = 0
        for j in neighbors[offsets[i] : offsets[i + 1]]:
            out[i] += x[j]

    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    out = np.ones_like(x)
    sum_neighbors[3](np.uint32([0, 2, 2, 3]), np.int32([1, 2, 0]), x, out, backend=backend)
    assert out.tolist() == [[9, 11, 13], [0, 0, 0], [0, 1, 2]]


def update_views(a, b):
    a[0] = b[1]
    a[1] = a[0]
    a[1, 1:] = b[:2, 2]
    a[2:4] = (4, 5, 6)
    a[3, ::-1][0] = b[1:][1, 0]
    a[4] = TABLE
    a[4:][1] = -1
    a[4, 0] = sum(TABLE[b[0, 0] - 9 :])
    row = a[5]
    row[1] = sum(b[:, 0]) + max(b[0, 1:])
    x, y, z = b[2]
    (p, q), (r, s) = b[:2, 1:]
    a[6] = z - p, y * q, x + r * s


def test_stores_to_rows_and_slices_equal_numpy(backend):
    update_in_kernel = vyre.function(update_views)

    @vyre.kernel
    def update(a: InOut[i32, 2], b: In[i32, 2]):
        update_in_kernel(a, b)

    b = np.arange(10, 19, dtype=np.int32).reshape(3, 3)
    actual, expected = np.zeros((2, 7, 3), np.int32)
    update[1](actual, b, backend=backend)
    update_views(expected, b)
    assert actual.tolist() == expected.tolist()


def test_rows_convert_to_vectors_and_back():
    @vyre.kernel
    def update(a: InOut[f32, 2], x: InOut[vec3]):
        x[0] = a[1]
        a[0] = vyre.cross(vec3(a[0]), x[0])
        a[1] += x[0]
        x[1:] = vec3(vyre.vec2(a[1, 1:]), 9)

    a = np.float32([[1, 0, 0], [0, 1, 0]])
    x = np.zeros((3, 3), np.float32)
    update[1](a, x)
    assert a.tolist() == [[0, 0, 1], [0, 2, 0]]
    assert x.tolist() == [[0, 1, 0], [2, 0, 9], [2, 0, 9]]


@vyre.function
def unpack_row(a, b, k):
    first, second = a[k]
    b[0, 0] = first + second


@vyre.function
def store_tuple(a, b, k):
    b[k] = 1, 2


@vyre.function
def copy_row(a, b, k):
    b[k] = a[0]


@vyre.function
def store_in_slice(a, b, k):
    b[0, 1:3][k] = a[0, 1:2][k - 1]


@pytest.mark.parametrize(
    ("function", "index", "message"),
    [
        (unpack_row, 0, "this row of a has length 3, not 2"),
        (unpack_row, 2, "index 2 is out of range for axis 0 of a"),
        (store_tuple, 0, "this row of b has length 4, not 2"),
        (store_tuple, -1, "index -1 is out of range for axis 0 of b"),
        (copy_row, 0, "row of b and the value that is stored in it have different lengths"),
        (store_in_slice, 2, "index 1 is out of range for a slice of axis 1 of a"),
        (store_in_slice, 0, "index -1 is out of range for a slice of axis 1 of a"),
    ],
)
def test_lengths_and_indices_are_checked(function, index, message):
    @vyre.kernel
    def apply(a: In[i32, 2], b: InOut[i32, 2], k: int):
        function(a, b, k)

    with pytest.raises(vyre.TrapError, match=message):
        apply[1](np.ones((2, 3), np.int32), np.ones((2, 4), np.int32), index)


def test_unpacking_is_checked_again_when_the_shape_changes():
    @vyre.kernel
    def add_ends(edges: In[i32, 2], out: Out[i32]):
        i, j = edges[0]
        out[0] = i + j

    add_ends[1](np.int32([[1, 2]]), out := np.zeros(1, np.int32))
    assert out[0] == 3
    with pytest.raises(vyre.TrapError, match="has length 3, not 2"):
        add_ends[1](np.int32([[1, 2, 3]]), out)


def test_zero_bounds_stop_at_the_end_of_a_slice(backend):
    @vyre.kernel(bounds="zero")
    def copy(a: In[i32], b: InOut[i32], c: Out[i32]):
        i = vyre.invocation_id()
        b[2:4][i - 1] = 9
        c[i] = a[1:3][i - 1]

    b, c = np.zeros((2, 5), np.int32)
    copy[5](np.int32([1, 2, 3, 4, 5]), b, c, backend=backend)
    assert (b.tolist(), c.tolist()) == ([0, 0, 9, 9, 0], [0, 2, 3, 0, 0])


@vyre.function
def shift_elements(a, k):
    a[0, 1:] = a[0, :-1]


@vyre.function
def copy_row_to_column(a, k):
    a[:, 1] = a[0]


@vyre.function
def unpack_with_star(a, k):
    _, *_ = a[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (shift_elements, "may overlap"),
        (copy_row_to_column, "may overlap"),
        (unpack_with_star, "not known at compile time"),
        (lambda a, k: a[::k], "step of a slice must be a nonzero constant"),
        (lambda a, k: (1, 2)[k:], "slice of a tuple must be constants"),
        (lambda a, k: a[::0], "step of a slice must be a nonzero constant"),
        (lambda a, k: a[: k / 2], "bound of a slice must be an integer"),
        (lambda a, k: vyre.load_run(a[0, 1:], 0, 2), "whole array of one axis"),
    ],
)
def test_unsupported_views_raise(function, message):
    @vyre.kernel
    def apply(a: InOut[i32, 2], k: int):
        function(a, k)

    with pytest.raises(vyre.KernelError, match=message):
        apply[1](np.ones((2, 2), np.int32), 1)
