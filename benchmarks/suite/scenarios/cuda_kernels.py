"""Varied kernels on resident arrays, beside the same algorithms in CUDA C with equal bits."""

import statistics
from dataclasses import dataclass
from functools import partial

import numpy as np

import vyre
from suite import common_kernels, held_out_kernels
from suite.baselines.cuda_library import BoundCudaCall, load_cuda_library
from suite.baselines.libraries import CUPY
from suite.benchmark import check_equal, map_arrays
from suite.scenario import register_scenario
from suite.timing import measure_interleaved
from vyre import In, InOut, Out, f32, i32, u32

BLOCK_SIZE = 256


@vyre.kernel
def advance_heat(u: In[f32, 2], rate: f32, out: Out[f32, 2]):
    x = vyre.invocation_id(0)
    y = vyre.invocation_id(1)
    if 0 < x < u.shape[1] - 1 and 0 < y < u.shape[0] - 1:
        neighbor_sum = u[y, x - 1] + u[y, x + 1] + u[y - 1, x] + u[y + 1, x]
        out[y, x] = u[y, x] + rate * (neighbor_sum - 4 * u[y, x])


@vyre.kernel
def compute_luminance(pixels: In[f32, 2], out: Out[f32]):
    i = vyre.invocation_id()
    out[i] = 0.2126 * pixels[i, 0] + 0.7152 * pixels[i, 1] + 0.0722 * pixels[i, 2]


@vyre.kernel(workgroup_size=BLOCK_SIZE)
def compute_varint_offsets(values: In[u32], out: Out[u32]):
    """Store in `out` the byte offset of each of `values` in its block of LEB128-coded deltas."""
    tile = vyre.shared(u32, BLOCK_SIZE)
    i = vyre.invocation_id()
    local_id = vyre.local_id()
    value = values[i]
    tile[local_id] = value
    vyre.barrier()
    delta = value - tile[local_id - 1] if local_id > 0 else value
    byte_count = (38 - vyre.clz(delta | 1)) // 7
    out[i] = vyre.workgroup_scan("add", byte_count)


@vyre.kernel
def bin_points(points: In[f32, 2], counts: InOut[u32, 2]):
    """Count `points`, which are in the unit square, in the grid `counts`."""
    i = vyre.invocation_id()
    column = i32(points[i, 0] * f32(counts.shape[1]))
    row = i32(points[i, 1] * f32(counts.shape[0]))
    vyre.atomic_add(counts, (row, column), 1)


@dataclass(frozen=True)
class KernelCase:
    kernel: object
    """A vyre kernel. Its baseline is `launch_` and its name, in a `.cu` file of `baselines`."""
    grid: int | tuple
    inputs: tuple
    out: np.ndarray
    sizes: tuple
    """The array sizes that the baseline takes after `inputs` and `out`."""


def _create_nbody_case(kernel, dtype, body_count, rng, scale):
    body_count //= scale
    inputs = rng.random((body_count, 4), dtype), dtype(0.01)
    return KernelCase(kernel, body_count, inputs, np.zeros((body_count, 3), dtype), (body_count,))


def _create_matrix_case(rng, scale):
    side = 4096 // scale
    matrices = tuple(rng.random((2, side, side), np.float32))
    out = np.zeros((side, side), np.float32)
    return KernelCase(common_kernels.multiply_tiled, (side, side), matrices, out, (side,))


def _create_heat_case(magnitude, rng, scale):
    shape = 8192 // scale, 8192 // scale
    field = rng.random(shape, np.float32)
    field += 0.5
    field *= magnitude
    out = np.zeros(shape, np.float32)
    return KernelCase(advance_heat, shape, (field, np.float32(0.2)), out, shape)


def _create_centroid_case(rng, scale):
    counts = (4 << 20) // scale**2, 256
    inputs = tuple(rng.random((count, 4), np.float32) for count in counts)
    out = np.zeros(counts[0], np.int32)
    return KernelCase(common_kernels.find_nearest_centroid, len(out), inputs, out, counts)


def _create_luminance_case(rng, scale):
    count = (32 << 20) // scale**2
    pixels = rng.random((count, 3), np.float32)
    return KernelCase(compute_luminance, count, (pixels,), np.zeros(count, np.float32), (count,))


def _create_collatz_case(rng, scale):
    count = (4 << 20) // scale**2
    starts = rng.integers(1, 1 << 32, count, np.uint64)
    out = np.zeros(count, np.uint32)
    return KernelCase(common_kernels.count_collatz_steps, count, (starts,), out, (count,))


def _create_varint_case(rng, scale):
    count = (64 << 20) // scale**2
    values = rng.integers(0, 1 << 15, count, np.uint32)
    np.cumsum(values, dtype=np.uint32, out=values)
    out = np.zeros(count, np.uint32)
    return KernelCase(compute_varint_offsets, count, (values,), out, (count,))


def _create_binning_case(rng, scale):
    count = (16 << 20) // scale**2
    points = rng.random((count, 2), np.float32)
    counts = np.zeros((256, 512), np.uint32)
    return KernelCase(bin_points, count, (points,), counts, (count, *counts.shape))


def _create_sparse_case(rng, scale):
    row_count = (1 << 20) // scale**2
    offsets = np.cumsum(rng.integers(0, 32, row_count + 1), dtype=np.int32)
    columns = rng.integers(0, row_count, offsets[-1], np.int32)
    values = rng.random(len(columns), np.float32)
    inputs = offsets, columns, values, rng.random(row_count, np.float32)
    out = np.zeros(row_count, np.float32)
    return KernelCase(common_kernels.multiply_sparse, row_count, inputs, out, (row_count,))


def _create_edge_case(rng, scale):
    shape = 8192 // scale, 8192 // scale
    image = rng.integers(0, 64, shape, np.uint8)
    return KernelCase(held_out_kernels.detect_edges, shape, (image,), np.zeros_like(image), shape)


def _create_interpolation_case(rng, scale):
    knots = np.cumsum(rng.random(4096, np.float32) + 0.5)
    queries = rng.random((16 << 20) // scale**2, np.float32) * knots[-1]
    inputs = knots, rng.random(len(knots), np.float32), queries
    out = np.zeros_like(queries)
    sizes = len(knots), len(out)
    return KernelCase(held_out_kernels.interpolate_table, len(out), inputs, out, sizes)


def _create_lorenz_case(rng, scale):
    states = rng.uniform(-10, 10, ((1 << 20) // scale**2, 3))
    inputs = states, np.float64(0.005), np.int32(500)
    out = np.zeros_like(states)
    return KernelCase(held_out_kernels.integrate_lorenz, len(out), inputs, out, (len(out),))


def _create_normalization_case(rng, scale):
    rows = rng.standard_normal((16384 // scale**2, 4096), np.float32)
    inputs = rows, rng.random(rows.shape[1], np.float32)
    grid = len(rows) * held_out_kernels.BLOCK_SIZE
    out = np.zeros_like(rows)
    return KernelCase(held_out_kernels.normalize_rows, grid, inputs, out, rows.shape)


def _create_hash_table_case(rng, scale):
    """Return lookups in a table that is half full, of which half find their key."""
    slot_count = (4 << 20) // scale**2
    keys = rng.integers(1, 1 << 63, slot_count, np.uint64)
    slot_keys = np.zeros(slot_count, np.uint64)
    pending_keys = keys[: slot_count // 2]
    slots = pending_keys * np.uint64(0x9E3779B97F4A7C15) >> 32
    while len(pending_keys):
        slots %= slot_count
        is_free = slot_keys[slots] == 0
        slot_keys[slots[is_free]] = pending_keys[is_free]
        is_pending = slot_keys[slots] != pending_keys
        pending_keys, slots = pending_keys[is_pending], slots[is_pending] + 1
    inputs = slot_keys, slot_keys.astype(np.uint32), rng.choice(keys, 4 * slot_count)
    out = np.zeros(4 * slot_count, np.uint32)
    sizes = slot_count, len(out)
    return KernelCase(held_out_kernels.probe_hash_table, len(out), inputs, out, sizes)


def _create_ray_case(rng, scale):
    directions = rng.standard_normal(((4 << 20) // scale**2, 3), np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    spheres = rng.uniform((-10, -10, -10, 0.2), (10, 10, 10, 1.5), (200, 4)).astype(np.float32)
    out = np.zeros(len(directions), np.float32)
    sizes = len(out), len(spheres)
    return KernelCase(held_out_kernels.trace_spheres, len(out), (directions, spheres), out, sizes)


_CASE_FACTORIES = {
    "n-body, f32": partial(_create_nbody_case, common_kernels.accelerate_bodies, np.float32, 65536),
    "n-body, f64": partial(
        _create_nbody_case, common_kernels.accelerate_bodies_f64, np.float64, 32768
    ),
    "tiled matrix product": _create_matrix_case,
    "heat stencil": partial(_create_heat_case, 1.0),
    "nearest centroid (compute-bound)": _create_centroid_case,
    "luminance (memory-bound)": _create_luminance_case,
    "Collatz steps (divergent, u64)": _create_collatz_case,
    "varint offsets (shared memory, workgroup scan)": _create_varint_case,
    "point binning (atomics)": _create_binning_case,
    "sparse matrix times vector (gather)": _create_sparse_case,
}
"""By row label. Each takes a random generator and `scale`, the divisor of a side length."""
_HELD_OUT_CASE_FACTORIES = {
    "Sobel filter (bytes)": _create_edge_case,
    "table interpolation (binary search)": _create_interpolation_case,
    "Lorenz ensemble (f64)": _create_lorenz_case,
    "RMS normalization (shared memory)": _create_normalization_case,
    "hash table lookup (u64)": _create_hash_table_case,
    "ray tracing of spheres (divergent)": _create_ray_case,
}


def _compare_with_cuda_c(context, library, label, create_case):
    """Add the row `label` to `context`, and return the seconds of vyre and of `library`.

    `create_case` makes the input, on which both must first give the same bits.
    """
    case = create_case(context.rng, 1 if context.max_size >= 256 << 20 else 32)
    arguments = *case.inputs, case.out
    resident = map_arrays(context.make_resident, arguments)
    uploaded = map_arrays(CUPY.upload, arguments)
    run_vyre = partial(case.kernel[case.grid], *resident, backend=context.backend)
    run_cuda_c = BoundCudaCall(library[f"launch_{case.kernel.__name__}"], *uploaded, *case.sizes)
    run_vyre()
    run_cuda_c()
    check_equal(resident[-1], CUPY.download(uploaded[-1]))
    seconds = measure_interleaved((run_vyre, vyre.synchronize), (run_cuda_c, CUPY.synchronize))
    context.add_row(label, seconds[0], {"CUDA C": seconds[1]})
    return seconds


def _compare_cases(context, library, case_factories, noun):
    """Add to `context` a row for each of `case_factories` beside `library`, and their mean.

    The mean is of those that succeeded, and its label calls them `noun`.
    """
    timings = []
    for label, create_case in case_factories.items():
        with context.record_failure(label):
            timings.append(_compare_with_cuda_c(context, library, label, create_case))
    if timings:
        vyre_mean, cuda_mean = map(statistics.geometric_mean, zip(*timings, strict=True))
        label = f"geometric mean of {len(timings)} of {len(case_factories)} {noun}"
        context.add_row(label, vyre_mean, {"CUDA C": cuda_mean})


@register_scenario("cuda.kernels")
def measure_cuda_kernels(context):
    """Add to `context` the kernels that have guided the compiler, and then the held-out ones."""
    library = load_cuda_library("cuda_kernels")
    _compare_cases(context, library, _CASE_FACTORIES, "kernels")
    label = "heat stencil, values near 1e-20"
    with context.record_failure(label):
        _compare_with_cuda_c(context, library, label, partial(_create_heat_case, 1e-20))
    library = load_cuda_library("cuda_held_out_kernels")
    _compare_cases(context, library, _HELD_OUT_CASE_FACTORIES, "held-out kernels")
