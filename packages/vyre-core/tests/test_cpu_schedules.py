"""The CPU and CUDA schedules of the ops give the bits of the GPU schedules."""

import numpy as np
import pytest

import vyre
from vyre import ops
from vyre.backends.cpu.backend import CpuBackend

LENGTHS = (0, 1, 7, 8, 1025, 16_387, 32_768, 65_537, 300_011)


class GpuScheduleBackend(CpuBackend):
    schedule = "gpu"


class CudaScheduleBackend(CpuBackend):
    schedule = "cuda"


@vyre.function
def subtract(x, y):
    return x - y


def compact_odd(a, backend):
    return ops.data_movement.compact(a, a & 1, backend=backend)


def scan_nonassociative(a, backend):
    return ops.scan.scan(a, subtract, 0, backend=backend)


def count_many_bins(a, backend):
    return ops.stats.histogram(a, 70_000, backend=backend)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        (ops.reduce.sum, "f4"),
        (ops.reduce.sum, "f8"),
        (ops.reduce.sum, "f2"),
        (ops.reduce.sum, "u1"),
        (ops.scan.prefix_sum, "u1"),
        (ops.sort.argsort, "f4"),
        (compact_odd, "u4"),
        (count_many_bins, "u4"),
        (scan_nonassociative, "u4"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_both_schedules_give_the_same_bits(op, dtype):
    rng = np.random.default_rng(0)
    for length in LENGTHS:
        is_float = dtype.startswith("f")
        values = rng.standard_normal(length) if is_float else rng.integers(0, 70_000, length)
        a = values.astype(dtype)
        expected = op(a, backend=GpuScheduleBackend())
        assert op(a, backend="cpu").tobytes() == expected.tobytes(), length


@pytest.mark.parametrize(
    ("op", "dtype", "max_length"),
    [
        (ops.scan.prefix_sum, "f4", 515 * 4096),
        (ops.scan.prefix_sum, "u4", 100_003),
        (scan_nonassociative, "u4", 300_011),
        (compact_odd, "u4", 300_011),
        (ops.sort.sort, "i4", 2_000_003),
        (ops.sort.argsort, "f2", 300_011),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_cuda_schedule_gives_the_same_bits(op, dtype, max_length):
    rng = np.random.default_rng(0)
    for length in (0, 1, 4096, 4097, 6912, 8192, 8193, 55_297, max_length):
        a = rng.uniform(0, 60_000, length).astype(dtype)
        expected = op(a, backend=GpuScheduleBackend())
        assert op(a, backend=CudaScheduleBackend()).tobytes() == expected.tobytes(), length
