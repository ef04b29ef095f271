"""Subscripts and assignment, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import vyre.array_api as xp


@st.composite
def draw_subscript(draw):
    """Draw a shape, and a key of integers, slices, None, an ellipsis, index arrays and masks."""
    shape = draw(numpy_strategies.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    count = draw(st.integers(1, 3))
    items = []
    for length in shape:
        choices = [st.slices(length)]
        if length:
            indices = st.integers(-length, length - 1)
            shapes = st.sampled_from([(count,), (2, 1), (1,), ()])
            choices += [indices, numpy_strategies.arrays(np.int64, shapes, elements=indices)]
        if length >= count:
            choices.append(st.permutations(range(length)).map(lambda x: np.array(x) < count))
        items.append(draw(st.one_of(choices)))
    start = draw(st.integers(0, len(items)))
    if draw(st.booleans()):
        items[start : draw(st.integers(start, len(items)))] = [...]
    for item in draw(st.lists(st.sampled_from([None, None, True]), max_size=2)):
        items.insert(draw(st.integers(0, len(items))), item)
    return shape, tuple(items)


def convert_key(xp, key):
    return tuple(xp.asarray(item) if isinstance(item, np.ndarray) else item for item in key)


def create_sequence(*shape, dtype=np.int32):
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


@settings(suppress_health_check=list(HealthCheck))
@given(subscript=draw_subscript())
def test_subscripts_match_numpy(device, check_function, subscript):
    shape, key = subscript

    def read_and_write(xp, x):
        view = xp.asarray(xp.flip(x))
        selected = -view[convert_key(xp, key)]
        view[convert_key(xp, key)] = selected - 1
        return selected, view

    check_function(read_and_write, create_sequence(*shape))


@pytest.mark.parametrize("dtype", [xp.bool, xp.int8, xp.bfloat16, xp.float64], ids=str)
def test_assignment_leaves_adjacent_elements(default_device, check_function, dtype):
    def assign_elements(xp, x):
        x[1::3] = x[::3]
        x[xp.asarray([8, 2])] = x[:2]
        return x

    check_function(assign_elements, create_sequence(9, dtype=dtype))


@pytest.mark.parametrize(
    ("target", "source"),
    [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:], np.s_[7]),
        (np.s_[::2], np.s_[:2500]),
    ],
)
def test_assignment_reads_before_it_writes(default_device, check_function, target, source):
    def assign_overlapping(xp, x):
        x[target] = x[source] if xp is not np else x[source].copy()
        x[target] += x[source]
        return x

    check_function(assign_overlapping, create_sequence(5000))


def test_an_array_indexes_itself_in_an_assignment(device, assert_matches):
    x = xp.asarray([2, 0, 3, 1])
    x[x] = x[::-1]
    assert_matches(x, np.array([3, 2, 1, 0]))


def test_the_last_of_repeated_indices_is_stored(default_device, assert_matches):
    x = xp.zeros(3, dtype=xp.int32)
    values = xp.arange(3000, dtype=xp.int32)
    x[values % 3] = values
    assert_matches(x, np.array([2997, 2998, 2999], np.int32))


@pytest.mark.parametrize("mask_ndim", [0, 1, 2, 3])
@pytest.mark.parametrize("threshold", [-1, 10, 99])
def test_masks(device, check_function, mask_ndim, threshold):
    def apply_mask(xp, x, mask):
        selected = x[mask]
        x[mask] = -1
        x[~mask] = x[~mask] * 2
        return selected, x

    x = create_sequence(2, 3, 4)
    check_function(apply_mask, x, np.asarray(x[(..., *[0] * (3 - mask_ndim))] > threshold))


def test_a_view_sees_later_writes(device, assert_matches):
    x = xp.zeros((2, 3), dtype=xp.int32)
    view = x.T[::-1, 1]
    x[1] = [1, 2, 3]
    assert_matches(view, np.array([3, 2, 1], np.int32))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_take(device, check_function, axis):
    def take_elements(xp, x, indices):
        rows = xp.reshape(indices, tuple(-1 if k == axis % 3 else 1 for k in range(3)))
        return xp.take(x.mT, indices, axis=axis), xp.take_along_axis(x[::-1], rows, axis=axis)

    check_function(take_elements, create_sequence(2, 3, 4), np.array([1, -2, 1], np.int8))


def test_zero_dimensional_arrays_convert_to_numbers(device):
    x = xp.asarray([[0, 2], [3, 4]], dtype=xp.uint8)
    assert (bool(x[0, 0]), int(x[1, 0]), float(x[1, 1]), "abc"[x[0, 1]]) == (False, 3, 4.0, "c")
    assert f"{x[1, 0]:.2f} {x[1, 1]:03d}" == "3.00 004"


def test_membership(device):
    x = xp.asarray([[0, 2], [3, 4]], dtype=xp.int32)
    assert [value in x for value in (3, 5, None)] == [True, False, False]
