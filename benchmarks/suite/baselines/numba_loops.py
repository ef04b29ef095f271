"""The kernels of the `kernels.*` scenarios as parallel Numba loops, with the same arithmetic."""

import numpy as np
from numba import njit, prange
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy import uint64 as u64

compile_parallel = njit(parallel=True, error_model="numpy")


@compile_parallel
def accelerate_bodies(position, softening, out):
    for i in prange(len(position)):
        ax = ay = az = out.dtype.type(0)
        for j in range(len(position)):
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            square = dx * dx + dy * dy + dz * dz + softening
            scale = position[j, 3] / (square * np.sqrt(square))
            ax += dx * scale
            ay += dy * scale
            az += dz * scale
        out[i, 0] = ax
        out[i, 1] = ay
        out[i, 2] = az


accelerate_bodies_f64 = accelerate_bodies


@compile_parallel
def iterate_julia(step, out):
    for row in prange(out.shape[0]):
        for column in range(out.shape[1]):
            x = f32(column) * step - f32(1.5)
            y = f32(row) * step - f32(1.5)
            count = 0
            while count < 256 and x * x + y * y < f32(4):
                x, y = x * x - y * y - f32(0.8), f32(2) * x * y + f32(0.156)
                count += 1
            out[row, column] = count


@compile_parallel
def count_collatz_steps(starts, out):
    for i in prange(len(starts)):
        n = starts[i]
        count = 0
        while n != u64(1):
            n = u64(3) * n + u64(1) if n & u64(1) else n >> u64(1)
            count += 1
        out[i] = count


@compile_parallel
def mix_words(words, out):
    for i in prange(len(words)):
        h = words[i]
        for round_index in range(64):
            h = u32(u32(h ^ (h >> u32(16))) * u32(0x85EBCA6B))
            h = u32(u32(h ^ (h >> u32(13))) * u32(0xC2B2AE35) + u32(round_index))
        out[i] = h


@compile_parallel
def iterate_logistic_map(rates, step_count, out):
    for i in prange(len(rates)):
        x = 0.5
        for _ in range(step_count):
            x = rates[i] * x * (1 - x)
        out[i] = x


@compile_parallel
def multiply_tiled(a, b, out):
    """Store the matrix product of `a` and `b` in `out`.

    Numba has no shared memory on a CPU. This order of loops lets LLVM vectorize the rows.
    """
    for row in prange(a.shape[0]):
        out[row] = 0
        for k in range(a.shape[1]):
            factor = a[row, k]
            for column in range(b.shape[1]):
                out[row, column] += factor * b[k, column]


@compile_parallel
def find_nearest_centroid(points, centroids, out):
    for i in prange(len(points)):
        best_distance = f32(np.inf)
        best_index = 0
        for k in range(len(centroids)):
            distance = f32(0)
            for axis in range(4):
                difference = points[i, axis] - centroids[k, axis]
                distance += difference * difference
            if distance < best_distance:
                best_distance = distance
                best_index = k
        out[i] = best_index


@compile_parallel
def compute_triad(scale, x, y, out):
    for i in prange(len(x)):
        out[i] = scale * x[i] + y[i]


@compile_parallel
def diffuse_heat(u, out):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) * f32(0.25)


@compile_parallel
def smooth_periodic(x, out):
    count = len(x)
    for i in prange(count):
        out[i] = (x[(np.int64(i) - 1) % count] + x[i] + x[(np.int64(i) + 1) % count]) * 0.25


@compile_parallel
def gather_values(values, indices, out):
    for i in prange(len(indices)):
        out[i] = values[indices[i]]


@compile_parallel
def multiply_sparse(offsets, columns, values, x, out):
    for row in prange(len(out)):
        total = f32(0)
        for k in range(offsets[row], offsets[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total


@compile_parallel
def evaluate_wave_packet(values, out):
    for i in prange(len(values)):
        x = values[i]
        out[i] = np.exp(-x * x) * np.sin(f32(3) * x) + np.log(f32(1) + x * x) * np.cos(x)
