"""Operators, copies and scalar uses of device arrays, and the arguments that are rejected."""

import copy
import operator
import pickle
import struct
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import vyre
from vyre import ops
from vyre_spec import F32, ArgumentError, Builder, load_backend

pytestmark = pytest.mark.usefixtures("default_device")

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
INTEGERS = np.int32([-7, -1, 0, 5, 2**31 - 1])
FLOATS = np.float32([-7.5, -0.0, 0.1, 16777216, np.inf])


@vyre.kernel
def store_f32(value: vyre.f32, out: vyre.Out[vyre.f32]) -> None:
    out[0] = value


@vyre.kernel
def fill_bytes(value: vyre.u32, out: vyre.Out[vyre.bytes]) -> None:
    out[vyre.invocation_id()] = value


def assert_same_array(actual, expected):
    assert isinstance(actual, vyre.DeviceArray)
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


@pytest.mark.parametrize("compare", COMPARISONS)
def test_comparisons_are_elementwise_and_stay_on_the_device(compare):
    left = np.float32([1, 2, 3, np.nan, -0.0])
    right = np.float32([2, 2, 2, np.nan, 0.0])
    for operands in (
        (vyre.to_device(left), vyre.to_device(right)),
        (vyre.to_device(left), right),
        (left, vyre.to_device(right)),
    ):
        assert_same_array(compare(*operands), compare(left, right))


@pytest.mark.parametrize(
    ("values", "other"),
    [
        (np.uint32([0, 2**32 - 1]), -1),
        (np.uint64([0, 2**64 - 1]), 2**64),
        (np.uint64([0, 2**64 - 1, 2**63]), np.int64([0, -1, 2**63 - 1])),
        (np.uint8([0, 200, 255]), np.int8(-56)),
        (INTEGERS, 4.5),
        (FLOATS, 0.1),
        (FLOATS, np.float64(0.1)),
        (np.array([True, False]), 1),
        (np.int32([[1, 2], [3, 4]]), [1, 4]),
        (np.int32([]), 1),
    ],
)
def test_comparisons_promote_as_numpy_does(values, other):
    assert_same_array(vyre.to_device(values) == other, values == other)
    assert_same_array(other > vyre.to_device(values), other > values)


def test_while_loop_on_device_scalar_terminates():
    values = vyre.to_device(np.uint32([3, 1]))
    iteration_count = 0
    while ops.reduce.max(values) != 0 and iteration_count < 10:
        values >>= 1
        iteration_count += 1
    assert iteration_count == 2
    assert (values == 0).all()
    assert not np.any(values != 0)


@pytest.mark.parametrize(
    ("name", "values", "other"),
    [
        *[(name, INTEGERS, -3) for name in ("add", "sub", "mul", "floordiv", "mod")],
        *[(name, INTEGERS, 3) for name in ("and", "or", "xor", "lshift", "pow")],
        ("rshift", INTEGERS, np.int32([1, 40, 2, 32, 30])),
        ("truediv", FLOATS, 3),
        ("add", FLOATS, np.float64(1.00000001)),
        ("add", np.uint8([1, 250, 255, 9, 7]), 10),
        ("mul", np.array([1.5, 3], ml_dtypes.bfloat16), ml_dtypes.bfloat16(3)),
        ("xor", np.array([True, False]), True),
    ],
)
def test_augmented_assignment_updates_in_place(name, values, other):
    update = getattr(operator, f"i{name}")
    array = vyre.to_device(values)
    view = array.reshape((1, len(values)))
    assert update(array, other) is array
    assert_same_array(view, update(values.copy(), other)[None])


def test_augmented_assignment_with_itself_and_beyond_the_binding_limit(limit_bindings):
    limit_bindings(1 << 16)
    values = np.arange(50_001, dtype=np.int32)
    array = vyre.to_device(values)
    array += array
    array -= ops.reduce.max(vyre.to_device(np.int32([4, 9])))
    assert_same_array(array, 2 * values - 9)


@pytest.mark.parametrize(
    "expression",
    [
        lambda array: INTEGERS - array,
        lambda array: operator.iadd(INTEGERS.copy(), array),
        lambda array: operator.imatmul(array, INTEGERS),
        lambda array: operator.iadd(array, 0.5),
        lambda array: operator.iadd(array, 2**31),
        lambda array: operator.iadd(array, np.zeros((2, 5), np.int32)),
        lambda array: operator.ipow(array, -1),
        lambda array: array == [1, 2],
        lambda array: array == b"abcde",
        lambda array: array == Fraction(1, 2),
    ],
)
def test_unsupported_operators_raise(expression):
    array = vyre.to_device(INTEGERS)
    with pytest.raises(ArgumentError):
        expression(array)
    assert_same_array(array, INTEGERS)


@pytest.mark.parametrize("backend", [None, "reference"])
def test_zero_dimensional_array_binds_as_scalar_or_array(backend):
    total = ops.reduce.sum(vyre.to_device(np.float32([1, 3])))
    out = vyre.to_device(np.float32([0])).reshape(())
    for _ in range(2):  # the second launch is cached
        store_f32[1](total, out, backend=backend)
        assert_same_array(out, np.float32(4))
    builder = Builder(workgroup_size=1)
    builder.read_write("out", F32)[0] = builder.read_only("total", F32)[0]
    results = vyre.run(builder.build(), {"total": total, "out": out}, workgroups=1, backend=backend)
    assert_same_array(results["out"], np.float32([4]))


@pytest.mark.parametrize(
    ("element", "numpy_type"),
    [
        (vyre.f16, np.float16),
        (vyre.bf16, ml_dtypes.bfloat16),
        (vyre.f32, np.float32),
        (vyre.f64, np.float64),
    ],
)
def test_scalar_arguments_have_the_bits_of_the_numpy_scalar(element, numpy_type):
    @vyre.kernel
    def store_scalar(value: element, out: vyre.Out[element]) -> None:
        out[0] = value

    signaling_nan = np.frombuffer(struct.pack("<I", 0x7FA00001), np.float32)[0]
    values = [-np.nan, -0.0, 0.1, True, 1 + 2**-8 + 2**-40, np.float64(0.1), signaling_nan]
    if numpy_type is not np.float16:
        values += [2**60 + 2**36 + 1, np.int64(2**60 + 2**36 + 1)]
    out = vyre.to_device(np.zeros(1, numpy_type))
    for value in values:
        with np.errstate(invalid="ignore"):
            expected = np.array([numpy_type(value)]).tobytes()
        for backend in (None, "reference"):
            store_scalar[1](value, out, backend=backend)
            assert out.numpy().tobytes() == expected, (value, backend)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_do_not_share_memory(duplicate):
    array = vyre.to_device(b"abc")
    before = duplicate(array)
    fill_bytes[3](7, array)
    after = duplicate(array)
    fill_bytes[3](8, array)
    assert_same_array(before, np.uint8([97, 98, 99]))
    assert_same_array(after, np.uint8([7, 7, 7]))
    assert_same_array(duplicate(array == 8), np.ones(3, bool))
    assert_same_array(duplicate(vyre.to_device(np.int64(5)).reshape(())), np.int64(5))


def test_masked_arrays_are_rejected_at_every_entry_point():
    masked = np.ma.array(np.float32([1, 2]), mask=[0, 1])
    out = np.zeros(1, np.float32)
    builder = Builder(workgroup_size=1)
    builder.read_write("data", F32)[0] = 1
    program = builder.build()

    class Variable:
        def __array__(self, dtype=None, copy=None):
            return masked

    for call in (
        lambda: vyre.to_device(masked),
        lambda: vyre.to_device(Variable()),
        lambda: vyre.to_device([1.0, np.ma.masked], vyre.f32),
        lambda: vyre.run(program, {"data": masked}, workgroups=1),
        lambda: load_backend("reference").run(program, {"data": masked}, sizes={}, workgroups=1),
        lambda: store_f32[1](1, masked),
        lambda: store_f32[1](np.ma.masked, out),
        lambda: store_f32[1](masked[1:], out),
        lambda: vyre.elementwise(lambda x: x)(masked),
        lambda: ops.reduce.sum([masked, masked]),
        lambda: ops.hash.crc32(masked),
        lambda: ops.reduce.sum(Variable()),
        lambda: store_f32[1](1, Variable()),
        lambda: vyre.to_device(np.float32([1, 2])) == masked,
    ):
        with pytest.raises(ArgumentError, match=r"masked array.*\.filled"):
            call()
    assert vyre.Ragged(masked, [0, 2])[0].tolist() == [1, None]


def test_ragged_items_follow_later_writes():
    contents = bytes(range(256)) * 3
    offsets = [0, 3, 3, 259, 768]
    batch = vyre.Ragged(vyre.to_device(contents), vyre.to_device(offsets, vyre.u32))
    assert [batch[k].tobytes() for k in (0, 1, -1)] == [contents[:3], b"", contents[259:]]
    first_bytes = []
    for index, item in enumerate(batch):
        first_bytes.append(item[:1].tolist())
        fill_bytes[768](100 + index, batch.data)
    assert first_bytes == [[0], [], [101], [102]]

    host_batch = vyre.Ragged([1, 2, 3], [0, 2, 3])
    assert host_batch[0].tolist() == [1, 2]
    host_batch.offsets[1] = 1
    assert host_batch[0].tolist() == [1]


def test_iterating_over_a_ragged_reads_each_array_once(monkeypatch):
    batch = vyre.Ragged(vyre.to_device(bytes(1000)), vyre.to_device(np.arange(1001)))
    read_shapes = []
    read = vyre.DeviceArray.numpy

    def record_read(array):
        read_shapes.append(array.shape)
        return read(array)

    monkeypatch.setattr(vyre.DeviceArray, "numpy", record_read)
    assert [item.tolist() for item in batch] == [[0]] * 1000
    assert read_shapes == [(1000,), (1001,)]
