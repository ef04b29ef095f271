"""Scan and reduce: custom combine functions, float reduction trees, and stalled workgroups."""

from dataclasses import replace
from functools import reduce
from importlib.resources import files
from itertools import accumulate

import numpy as np
import pytest

import vyre
from vyre import ops
from vyre.backends.registry import get_context
from vyre_conform import reference
from vyre_conform.suites import Settings
from vyre_conform.suites.ops import build_monoid_test_case
from vyre_spec import U32, Monoid, load_case

RNG = np.random.default_rng
PARTITION_SIZE = 4096


def test_prefix_brace_matches_serial_definition():
    case = load_case((files("vyre_conform") / "cases/prefix_brace_serial.json").read_bytes())
    text = RNG(0).choice(np.frombuffer(b"{}()\n ", np.uint8), 2200).tobytes()
    sizes = {"brace_depths": len(text), "nested_depths": len(text), "newline_sums": len(text) + 1}
    expected = reference.run(case.program, {"text": text}, sizes=sizes, workgroups=1)
    for name, actual in ops.string.prefix_brace(text)._asdict().items():
        assert np.array_equal(actual, expected[name])


@pytest.mark.parametrize("size", [2 * 16_384 - 1, 2 * 16_384, 2 * 16_384 + 1])
def test_prefix_brace_handles_single_element_last_chunk(size, limit_bindings):
    limit_bindings(4 * 16_384)
    braces, _, lines = ops.string.prefix_brace(b"\n" * size)
    assert (len(braces), lines.tolist()) == (size, list(range(size + 1)))


def test_device_input_of_new_length_reuses_pipelines():
    for _ in range(2):
        ops.string.prefix_brace(vyre.to_device(b"{"))
        ops.string.prefix_brace(vyre.to_device(b"{"))
    pipeline_count = len(get_context().kernels)
    braces, _, lines = ops.string.prefix_brace(vyre.to_device(b"{\n" * 50_000))
    assert (braces.numpy()[-1], lines.numpy()[-1]) == (50_000, 50_000)
    assert len(get_context().kernels) == pipeline_count


@vyre.function
def combine_latest_and_parity(earlier, later):
    return later[0] if later[0] else earlier[0], earlier[1] != later[1]


def test_custom_combine_over_mixed_type_tuple(backend):
    values = (RNG(1).integers(-9, 9, 9000) * (RNG(2).random(9000) < 0.001)).astype(np.int64)
    flags = RNG(3).random(9000) < 0.5
    arguments = (values, flags), combine_latest_and_parity, (0, False)
    latest, parity = ops.scan.scan(*arguments, backend=backend)
    assert latest.tolist() == list(accumulate(values.tolist(), lambda x, y: y or x))
    assert np.array_equal(parity, np.cumsum(flags) % 2)
    assert ops.reduce.fold(*arguments, backend=backend) == (latest[-1], parity[-1])


def test_combine_accepts_scalar_ops_and_lambdas():
    a = np.uint32([12, 18, 4])
    assert ops.scan.scan(a, ops.primitive.math.gcd, 0, backend="reference").tolist() == [12, 6, 2]
    assert ops.reduce.fold(a, lambda x, y: x * y, np.uint32(1), backend="reference") == 864
    totals = ops.reduce.fold((a, a), lambda x, y, z, w: (x + z, y ^ w), (0, 0), backend="reference")
    assert totals == (34, 26)


def test_modified_capture_of_combine_invalidates_cache():
    table = np.uint32([0, 1, 2, 0, 1])
    modulo = vyre.function(lambda x, y: table[x + y])
    assert ops.reduce.fold(np.uint32([1, 2, 1]), modulo, 0) == 1
    table[2:4] = 1, 1
    assert ops.reduce.fold(np.uint32([1, 1]), modulo, 0) == 1
    assert ops.scan.scan(np.uint32([1, 1]), modulo, 0, backend="reference").tolist() == [1, 1]


@pytest.mark.parametrize("op", [ops.scan.scan, ops.reduce.fold])
def test_combine_is_bounds_checked_by_default(op):
    table = np.uint32([0, 1, 2])
    a = np.uint32([2, 2])
    with pytest.raises(vyre.TrapError, match="index 4 is out of range for table"):
        op(a, lambda x, y: table[x + y], 0, backend="reference")
    padded = vyre.function(bounds="zero")(lambda x, y: table[x + y])
    assert np.ravel(op(a, padded, 0, backend="reference"))[-1] == 0


@pytest.mark.parametrize("zeros", [[0.0, -0.0], [-0.0, 0.0]])
def test_min_and_max_order_zeros_by_sign(zeros):
    assert np.signbit(ops.reduce.min(np.float32(zeros), backend="reference"))
    assert not np.signbit(ops.reduce.max(np.float32(zeros), backend="reference"))


def sum_left_to_right(x, axis):
    return reduce(np.add, np.moveaxis(x, axis, 0), np.float32(0))


def sum_tile(x):
    """Return the sum of the tile `x`, with the reduction tree that docs/ops.md specifies."""
    vectors = np.pad(x, (0, -len(x) % 1024)).reshape(-1, 256, 4).transpose(1, 0, 2).reshape(256, -1)
    return sum_left_to_right(sum_left_to_right(sum_left_to_right(vectors, 1).reshape(16, 16), 1), 0)


@pytest.mark.parametrize("size", [5, 16_385, 3_000_000])
def test_float_sum_uses_documented_reduction_tree(size):
    a = RNG(size).normal(size=size).astype(np.float32)
    totals = np.array([sum_tile(a[k : k + 16_384]) for k in range(0, size, 16_384)])
    assert ops.reduce.sum(a).tobytes() == sum_tile(totals).tobytes()


def test_float_scan_is_independent_of_backend_and_chunking(limit_bindings):
    a = RNG(0).normal(size=258 * PARTITION_SIZE + 3).astype(np.float32)
    unchunked = ops.scan.prefix_sum(a)
    assert unchunked.tobytes() == ops.scan.prefix_sum(a, backend="reference").tobytes()
    assert unchunked[:9999].tobytes() == ops.scan.prefix_sum(a[:9999]).tobytes()
    total = ops.reduce.sum(a)
    limit_bindings(50 * PARTITION_SIZE * 4)
    assert unchunked.tobytes() == ops.scan.prefix_sum(a).tobytes()
    assert total == ops.reduce.sum(a)


class StallingBackend:
    """A backend on which the workgroup that acquires `partition` of a scan never progresses."""

    name = "stalling"

    def __init__(self, partition):
        self.partition = partition

    def run(self, program, inputs, *, sizes, workgroups):
        results = vyre.run(program, inputs, workgroups=self.partition)
        results["tile_state"][0] += 1
        return vyre.run(program, inputs | results, workgroups=workgroups[0] - self.partition - 1)


@pytest.mark.parametrize("partition", [0, 100, 255])
def test_lookback_recovers_from_stalled_workgroup(partition):
    a = RNG(0).normal(size=260 * PARTITION_SIZE).astype(np.float32)
    expected = ops.scan.prefix_sum(a)
    expected[partition * PARTITION_SIZE : (partition + 1) * PARTITION_SIZE] = 0
    assert (
        ops.scan.prefix_sum(a, backend=StallingBackend(partition)).tobytes() == expected.tobytes()
    )


def test_suite_detects_monoid_law_violations():
    def find_law_violation(monoid):
        return build_monoid_test_case("", Settings(), monoid).fault_on(reference)

    def compose_affine(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    affine = Monoid("affine", (U32, U32), (1, 0), compose_affine)
    assert find_law_violation(affine) is None
    assert "associative" in find_law_violation(
        Monoid("sub", (U32,), (0,), lambda x, y: [x[0] - y[0]])
    )
    assert "identity" in find_law_violation(replace(affine, identity=(0, 0)))
    assert "commutative" in find_law_violation(replace(affine, commutes=True))


def test_scan_does_not_call_combine_on_padding():
    @vyre.function
    def multiply_positive(x, y):
        assert y > 0
        return x * y

    a = np.uint32([1, 2, 3])
    assert ops.scan.scan(a, multiply_positive, 1, backend="reference").tolist() == [1, 2, 6]
    assert ops.reduce.fold(a, multiply_positive, 1, [0, 1, 3], backend="reference").tolist() == [
        1,
        6,
    ]
