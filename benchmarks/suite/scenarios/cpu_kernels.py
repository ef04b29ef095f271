"""Varied kernels, host to host, beside the same loops under `numba.njit(parallel=True)`."""

import statistics
from functools import partial

import numpy as np

import vyre
from suite.common_kernels import (
    accelerate_bodies,
    accelerate_bodies_f64,
    compute_triad,
    count_collatz_steps,
    find_nearest_centroid,
    multiply_sparse,
    multiply_tiled,
)
from suite.scenario import register_scenario
from suite.timing import measure_seconds, warm_up
from vyre import In, InOut, Out, f32, f64, i32, u32

_MAX_ITERATIONS = 256


@vyre.kernel
def iterate_julia(step: f32, out: Out[u32, 2]):
    column = vyre.invocation_id(0)
    row = vyre.invocation_id(1)
    x = f32(column) * step - 1.5
    y = f32(row) * step - 1.5
    count = u32(0)
    while count < _MAX_ITERATIONS and x * x + y * y < 4:
        x, y = x * x - y * y - 0.8, 2 * x * y + 0.156
        count += 1
    out[row, column] = count


@vyre.kernel
def mix_words(words: In[u32], out: Out[u32]):
    i = vyre.invocation_id()
    h = words[i]
    for round_index in range(64):
        h = (h ^ (h >> 16)) * 0x85EBCA6B
        h = (h ^ (h >> 13)) * 0xC2B2AE35 + u32(round_index)
    out[i] = h


@vyre.kernel
def iterate_logistic_map(rates: In[f64], step_count: int, out: Out[f64]):
    i = vyre.invocation_id()
    x = f64(0.5)
    for _ in range(step_count):
        x = rates[i] * x * (1 - x)
    out[i] = x


@vyre.kernel
def diffuse_heat(u: In[f32, 2], out: InOut[f32, 2]):
    i = vyre.invocation_id(0)
    j = vyre.invocation_id(1)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) * 0.25


@vyre.kernel
def smooth_periodic(x: In[f64], out: Out[f64]):
    i = vyre.invocation_id()
    out[i] = (x[(i - 1) % len(x)] + x[i] + x[(i + 1) % len(x)]) * 0.25


@vyre.kernel
def gather_values(values: In[f32], indices: In[i32], out: Out[f32]):
    i = vyre.invocation_id()
    out[i] = values[indices[i]]


def _create_arithmetic_cases(rng, scale):
    """Yield each compute-bound kernel with its grid, its inputs from `rng` and its output.

    Element counts and side lengths are divided by `scale`.
    """
    body_count = 4096 // scale
    for kernel, dtype in ((accelerate_bodies, np.float32), (accelerate_bodies_f64, np.float64)):
        inputs = rng.random((body_count, 4), dtype), dtype(0.01)
        yield kernel, body_count, inputs, np.zeros((body_count, 3), dtype)
    side = 1024 // scale
    yield iterate_julia, (side, side), (np.float32(3 / side),), np.zeros((side, side), np.uint32)
    count = (1 << 18) // scale
    starts = rng.integers(1, 1 << 24, count, np.uint64)
    yield count_collatz_steps, count, (starts,), np.zeros(count, np.uint32)
    yield (
        mix_words,
        count,
        (rng.integers(0, 1 << 32, count, np.uint32),),
        np.zeros(count, np.uint32),
    )
    yield iterate_logistic_map, count, (rng.uniform(3, 4, count), 100), np.zeros(count)
    side = 512 // scale
    matrices = rng.random((2, side, side), np.float32)
    yield multiply_tiled, (side, side), tuple(matrices), np.zeros((side, side), np.float32)
    inputs = rng.random((count, 4), np.float32), rng.random((64, 4), np.float32)
    yield find_nearest_centroid, count, inputs, np.zeros(count, np.int32)


def _create_memory_cases(rng, scale):
    """Yield each memory-bound kernel with its grid, its inputs from `rng` and its output.

    Element counts are divided by the square of `scale`.
    """
    count = (1 << 25) // scale**2
    x, y = rng.random((2, count), np.float32)
    yield compute_triad, count, (np.float32(3), x, y), np.zeros(count, np.float32)
    side = 5000 // scale
    field = rng.random((side, side), np.float32)
    yield diffuse_heat, (side, side), (field,), np.zeros_like(field)
    yield smooth_periodic, count // 2, (rng.random(count // 2),), np.zeros(count // 2)
    indices = rng.integers(0, count, count // 8, np.int32)
    yield gather_values, len(indices), (x, indices), np.zeros(len(indices), np.float32)
    row_count = count // 64
    offsets = np.cumsum(rng.integers(0, 32, row_count + 1), dtype=np.int32)
    columns = rng.integers(0, row_count, offsets[-1], np.int32)
    inputs = offsets, columns, x[: len(columns)], y[:row_count]
    yield multiply_sparse, row_count, inputs, np.zeros(row_count, np.float32)


def _compare_with_numba(context, create_cases):
    from suite.baselines import numba_loops

    scale = 1 if context.max_size >= 256 << 20 else 8
    timings = []
    for kernel, grid, inputs, out in create_cases(context.rng, scale):
        expected = out.copy()
        run_vyre = partial(kernel[grid], *inputs, out, backend=context.backend)
        run_numba = partial(getattr(numba_loops, kernel.__name__), *inputs, expected)
        run_vyre()
        run_numba()
        assert out.tobytes() == expected.tobytes(), f"{kernel.__name__} differs from Numba"
        seconds = []
        for call in (run_vyre, run_numba):
            warm_up(call, None)
            seconds.append(min(measure_seconds(call) for _ in range(3)))
        timings.append(seconds)
        context.add_row(kernel.__name__, seconds[0], {"Numba": seconds[1]})
    vyre_mean, numba_mean = map(statistics.geometric_mean, zip(*timings, strict=True))
    context.add_row("geometric mean", vyre_mean, {"Numba": numba_mean})


@register_scenario("kernels.arithmetic")
def measure_arithmetic_kernels(context):
    _compare_with_numba(context, _create_arithmetic_cases)


@register_scenario("kernels.memory")
def measure_memory_kernels(context):
    _compare_with_numba(context, _create_memory_cases)
