"""The rules of `run`, which every back end follows."""

import array

import numpy as np
import pytest

import vyre
from vyre_conform import reference
from vyre_spec import (
    BF16,
    BOOL,
    BYTES,
    F32,
    I32,
    U32,
    U64,
    VEC2U32,
    ArgumentError,
    Array,
    Builder,
    Tensor,
)


@pytest.fixture
def run(backend):
    return reference.run if backend == "reference" else vyre.run


def build_identity_program(element):
    b = Builder(workgroup_size=1)
    b.read_write("data", element)
    return b.build()


class HasArray:
    def __array__(self, dtype=None, copy=None):
        return np.array([4, 5], np.int32)


@pytest.mark.parametrize(
    ("element", "value", "expected"),
    [
        (U32, np.arange(6, dtype=np.uint32)[::-2], np.array([5, 3, 1], np.uint32)),
        (U32, np.array([1, 256], ">u4"), np.array([1, 256], np.uint32)),
        (U32, np.broadcast_to(np.uint32(7), 3), np.array([7, 7, 7], np.uint32)),
        (U32, np.uint32(7), np.array([7], np.uint32)),
        (U32, 7, np.array([7], np.uint32)),
        (U32, array.array("I", [1, 2]), np.array([1, 2], np.uint32)),
        (U32, [], np.zeros(0, np.uint32)),
        (I32, (-1, np.int64(2), 3.0), np.array([-1, 2, 3], np.int32)),
        (I32, HasArray(), np.array([4, 5], np.int32)),
        (U64, [2**64 - 1], np.array([2**64 - 1], np.uint64)),
        (F32, [0.1, 3, float("-inf")], np.array([0.1, 3, -np.inf], np.float32)),
        (BF16, [1.5, 2, 3], np.array([1.5, 2, 3], "bfloat16")),
        (BOOL, [True, False], np.array([True, False])),
        (BYTES, b"abc", np.array([97, 98, 99], np.uint8)),
        (BYTES, b"", np.zeros(0, np.uint8)),
        (BYTES, memoryview(b"abcde")[::2], np.array([97, 99, 101], np.uint8)),
        (BYTES, array.array("H", [0x0101]), np.array([1, 1], np.uint8)),
        (VEC2U32, [[1, 2]], np.array([[1, 2]], np.uint32)),
        (VEC2U32, [], np.zeros((0, 2), np.uint32)),
        (Array(element_size=12), [[1, 2, 3]], np.array([[1, 2, 3]], np.uint32)),
        (Tensor(element=I32, rank=2), np.int32([[1, 2], [3, 4]]).T, np.int32([[1, 3], [2, 4]])),
    ],
)
def test_accepted_inputs_convert_to_arrays(run, element, value, expected):
    actual = run(build_identity_program(element), {"data": value}, workgroups=1)["data"]
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.flags.writeable
    assert actual is not value


@pytest.mark.parametrize(
    ("element", "value", "message_pattern"),
    [
        (U32, np.arange(3), r"u32 \(uint32\), but its input is int64"),
        (U32, np.zeros(3, np.float32), "float32"),
        (U32, b"abcd", "uint8"),
        (U32, [-1], "-1 does not fit u32"),
        (U32, [1.5], "1.5 does not fit u32"),
        (U32, [None], "not a number"),
        (U32, np.zeros((2, 2), np.uint32), r"shape \(2, 2\)"),
        (U32, None, "NoneType"),
        (U32, range(2**64), "too long"),
        (F32, [1e39], "overflows f32"),
        (BYTES, "text", "encode"),
        (BYTES, np.zeros(2, np.uint32), "uint32"),
        (VEC2U32, [[1, 2], [3]], "ragged"),
        (VEC2U32, np.zeros(4, np.uint32), r"shape \(n, 2\)"),
    ],
)
def test_invalid_inputs_raise_argument_error(run, element, value, message_pattern):
    with pytest.raises(ArgumentError, match=message_pattern):
        run(build_identity_program(element), {"data": value}, workgroups=1)


@pytest.mark.parametrize(
    ("overrides", "message_pattern"),
    [
        ({"inputs": {}}, "'scale' is missing"),
        ({"sizes": {}}, "'out' is missing"),
        ({"sizes": {"out": 1, "uot": 1}}, "did you mean 'out'"),
        ({"sizes": {"out": 1, "scale": 2}}, "sizes names uniform buffer"),
        ({"sizes": {"out": -1}}, "non-negative integers"),
        ({"sizes": {"out": 1 << 32}}, "more elements than a u32"),
        ({"inputs": {"scale": [1, 2], "out": [1, 2]}}, "only one of them"),
        ({"inputs": {"scale": [1]}}, "exactly 2"),
        ({"inputs": [1, 2]}, "dict"),
        ({"workgroups": 1.5}, "non-negative integers"),
        ({"workgroups": None}, "non-negative integers"),
        ({"workgroups": ()}, "0 axes"),
        ({"workgroups": (1 << 30) + 1}, "do not fit in u32"),
    ],
)
def test_invalid_arguments_report_their_cause(run, overrides, message_pattern):
    b = Builder(workgroup_size=4)
    b.read_write("out", U32)[b.local_id()] = b.uniform("scale", U32, 2)[1]
    valid_arguments = {"inputs": {"scale": [1, 2]}, "sizes": {"out": 1}, "workgroups": 1}
    assert run(b.build(), **valid_arguments)["out"].tolist() == [2]
    with pytest.raises(ArgumentError, match=message_pattern):
        run(b.build(), **valid_arguments | overrides)


def test_inputs_are_unchanged_and_zero_workgroups_do_nothing(run):
    b = Builder(workgroup_size=4)
    b.read_write("data", U32)[b.invocation_id()] = 9
    data = np.arange(3, dtype=np.uint32)
    assert run(b.build(), {"data": data}, workgroups=1)["data"].tolist() == [9, 9, 9]
    assert run(b.build(), {"data": data}, workgroups=(1, 0))["data"].tolist() == [0, 1, 2]
    assert run(b.build(), sizes={"data": 3}, workgroups=(1, 0))["data"].tolist() == [0, 0, 0]
