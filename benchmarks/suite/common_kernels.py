"""The vyre kernels that more than one scenario module times."""

import math

import numpy as np

import vyre
from vyre import In, Out, f32, f64, i32, u32, u64

TILE = 16


@vyre.kernel
def saxpy(a: vyre.f32, x: vyre.In[vyre.f32], y: vyre.InOut[vyre.f32]) -> None:
    i = vyre.invocation_id()
    y[i] = a * x[i] + y[i]


@vyre.kernel
def accelerate_bodies(position: In[vyre.f32, 2], softening: f32, out: Out[vyre.f32, 2]):
    _accelerate_body(position, softening, out)


@vyre.kernel
def accelerate_bodies_f64(position: In[vyre.f64, 2], softening: f64, out: Out[vyre.f64, 2]):
    _accelerate_body(position, softening, out)


@vyre.function
def _accelerate_body(position, softening, out):
    i = vyre.invocation_id()
    ax = ay = az = out.dtype(0)
    for j in range(len(position)):
        dx = position[j, 0] - position[i, 0]
        dy = position[j, 1] - position[i, 1]
        dz = position[j, 2] - position[i, 2]
        square = dx * dx + dy * dy + dz * dz + softening
        scale = position[j, 3] / (square * vyre.sqrt(square))
        ax += dx * scale
        ay += dy * scale
        az += dz * scale
    out[i, 0] = ax
    out[i, 1] = ay
    out[i, 2] = az


@vyre.kernel
def count_collatz_steps(starts: In[u64], out: Out[u32]):
    i = vyre.invocation_id()
    n = starts[i]
    count = u32(0)
    while n != 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        count += 1
    out[i] = count


@vyre.kernel(workgroup_size=(TILE, TILE))
def multiply_tiled(a: In[f32, 2], b: In[f32, 2], out: Out[f32, 2]):
    a_tile = vyre.shared(f32, TILE * TILE)
    b_tile = vyre.shared(f32, TILE * TILE)
    x = vyre.local_id(0)
    y = vyre.local_id(1)
    column = vyre.invocation_id(0)
    row = vyre.invocation_id(1)
    total = f32(0)
    for tile in range(a.shape[1] // TILE):
        a_tile[y * TILE + x] = a[row, tile * TILE + x]
        b_tile[y * TILE + x] = b[tile * TILE + y, column]
        vyre.barrier()
        for k in range(TILE):
            total += a_tile[y * TILE + k] * b_tile[k * TILE + x]
        vyre.barrier()
    out[row, column] = total


@vyre.kernel
def find_nearest_centroid(points: In[f32, 2], centroids: In[f32, 2], out: Out[i32]):
    i = vyre.invocation_id()
    best_distance = f32(np.inf)
    best_index = i32(0)
    for k in range(len(centroids)):
        distance = f32(0)
        for axis in range(4):
            difference = points[i, axis] - centroids[k, axis]
            distance += difference * difference
        if distance < best_distance:
            best_distance = distance
            best_index = i32(k)
    out[i] = best_index


@vyre.kernel
def compute_triad(scale: f32, x: In[f32], y: In[f32], out: Out[f32]):
    i = vyre.invocation_id()
    out[i] = scale * x[i] + y[i]


@vyre.kernel
def multiply_sparse(offsets: In[i32], columns: In[i32], values: In[f32], x: In[f32], out: Out[f32]):
    row = vyre.invocation_id()
    total = f32(0)
    for k in range(offsets[row], offsets[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


@vyre.kernel
def evaluate_wave_packet(values: In[f32], out: Out[f32]):
    i = vyre.invocation_id()
    x = values[i]
    out[i] = math.exp(-x * x) * math.sin(3 * x) + math.log(1 + x * x) * math.cos(x)
