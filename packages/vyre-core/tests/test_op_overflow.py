"""Ops widen, or raise, where an integer would not fit its type."""

import numpy as np
import pytest

import vyre
from vyre import In, Out, ops, u32
from vyre.ops.primitive import bitwise, math
from vyre_spec import ArgumentError


def assert_identical(actual, expected):
    assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist())


def get_trap_value(message, function, *arguments, **options):
    with pytest.raises(vyre.TrapError, match=message) as raised:
        function(*arguments, **options)
    return raised.value.value


@pytest.mark.parametrize(
    "value", [np.True_, np.uint8(255), np.int32(-(2**31)), np.uint32(2**32 - 1)], ids=repr
)
def test_sum_widens_like_numpy(value):
    a = np.full(70_000, value)
    assert_identical(ops.reduce.sum(a), a.sum())
    expected = np.array([a[:3].sum(), a[:0].sum(), a[3:].sum()])
    assert_identical(ops.reduce.sum(a, [0, 3, 3, len(a)], backend="reference"), expected)


def test_sum_of_bytes_exceeds_32_bits():
    assert ops.reduce.sum(np.full(17_000_000, 255, np.uint8)) == 255 * 17_000_000


@pytest.mark.parametrize("dtype", [np.uint8, "int32", int, float])
def test_dtype_selects_result_type(dtype):
    a = np.int32([2**31 - 1, 2**31 - 1, -7])
    assert_identical(ops.reduce.sum(a, dtype=dtype, backend="reference"), a.sum(dtype=dtype))
    actual = ops.scan.prefix_sum(a, dtype=dtype, backend="reference")
    assert_identical(actual, a.cumsum(dtype=dtype))


def test_dtype_accepts_kernel_types():
    total = ops.reduce.sum(np.uint8([200, 100]), dtype=u32, backend="reference")
    assert_identical(total, np.uint32(300))


@pytest.mark.parametrize("a", [np.uint8([200, 100]), np.array([True, True])], ids=repr)
def test_prefix_sum_widens_narrow_types(a):
    assert_identical(ops.scan.prefix_sum(a, backend="reference"), a.cumsum())


@pytest.mark.parametrize(
    ("dtype", "sign", "backend"),
    [("u4", 1, "wgpu"), ("u4", 1, "cpu"), ("i4", -1, "cpu")]
    + [(dtype, sign, "reference") for dtype, sign in [("i4", 1), ("u8", 1), ("i8", 1), ("i8", -1)]],
)
def test_prefix_sum_reports_first_overflow(dtype, sign, backend):
    a = np.zeros(9000, dtype)
    a[1] = np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    assert ops.scan.prefix_sum(a, backend=backend)[-1] == a[1]
    a[[4097, 4098, 8999]] = sign, a[1], a[1]
    assert get_trap_value("overflows.*dtype=", ops.scan.prefix_sum, a, backend=backend) == 4097


def test_prefix_sum_ignores_overflow_of_partial_sums():
    a = np.zeros(9000, np.int32)
    a[[0, 4096, 4097]] = -(2**31), 2**31 - 1, 2**31 - 1
    assert ops.scan.prefix_sum(a).tolist() == a.cumsum().tolist()


def test_exclusive_prefix_sum_ignores_overflow_of_total():
    a = np.uint32([2**32 - 1, 1, 0])
    assert ops.scan.prefix_sum(a[:2], True, backend="reference").tolist() == [0, 2**32 - 1]
    assert get_trap_value("overflows", ops.scan.prefix_sum, a, True, backend="reference") == 2


@pytest.mark.parametrize("op", [ops.reduce.min, ops.reduce.max])
def test_min_and_max_of_empty_input_require_initial(op):
    with pytest.raises(ArgumentError, match=r"a is empty.*initial="):
        op(np.float32([]))
    assert op(np.float32([]), initial=2, backend="reference") == 2
    a = np.uint8([1, 9, 7])
    offsets = [0, 2, 2, 3]
    assert get_trap_value("is empty.*initial=", op, a, offsets, backend="reference") == 1
    expected = [1, 5, 5] if op is ops.reduce.min else [9, 5, 7]
    assert op(a, offsets, initial=5, backend="reference").tolist() == expected


def test_scan_and_fold_reject_results_outside_uint8():
    a = np.uint8([200, 55, 1])
    options = {"combine": math.add_sat, "identity": 0, "backend": "reference"}
    assert get_trap_value("fit uint8", ops.scan.scan, a, **options) == 2
    assert get_trap_value("fit uint8", ops.reduce.fold, a, **options) == 0
    assert_identical(ops.scan.scan(a, exclusive=True, **options), np.uint8([0, 200, 255]))
    assert_identical(ops.reduce.fold(a, segments=[0, 2, 3], **options), np.uint8([255, 1]))


@pytest.mark.parametrize("count", [np.int8(-1), np.int64(2**32), np.uint64(2**32 + 1)], ids=repr)
def test_scalar_ops_reject_counts_outside_u32(count):
    a = np.uint32([6, 6])
    counts = np.array([1, count], count.dtype)
    assert get_trap_value("'count' of", bitwise.shl, a, counts, backend="reference") == 1
    assert (
        get_trap_value("'offset' of", bitwise.extract_bits, a, counts, 2, backend="reference") == 1
    )
    assert bitwise.shr(a, counts[:1], backend="reference").tolist() == [3, 3]


def test_scalar_ops_in_kernels_reject_counts_outside_u32():
    extract = vyre.elementwise(lambda a, count: bitwise.extract_bits(a, 0, count))
    assert extract(np.uint32([7]), np.int64([2]), backend="reference").tolist() == [3]
    with pytest.raises(vyre.TrapError, match="'count' of"):
        extract(np.uint32([7]), np.int64([2**32]), backend="reference")


@vyre.kernel(workgroup_size=1)
def feed_state_machine(table: In, out: Out[u32]):
    out[0] = ops.workgroup.state_machine(table, 1).feed(0)


@vyre.kernel(workgroup_size=1)
def visit_first_node(offsets: In, children: In, out: Out[u32]):
    out[0], _ = ops.workgroup.visitor(offsets, children, 0, 4).next()


@pytest.mark.parametrize(
    ("message", "kernel", "tables"),
    [
        ("the state at", feed_state_machine, [[2**32]]),
        ("the child at", visit_first_node, [[0, 1, 1], [2**32 + 1]]),
        ("the offset at", visit_first_node, [[0, 2**32, 1], [1]]),
    ],
)
def test_structures_reject_table_entries_outside_u32(message, kernel, tables):
    with pytest.raises(vyre.TrapError, match=message):
        kernel[1](*map(np.int64, tables), np.zeros(1, np.uint32), backend="reference")
