"""Kernels as users write them, with Python's integers and checked indices, beside `bounds="zero"`.

A Mandelbrot kernel is also timed in f32 and in Python floats. `VYRE_LIMITS=webgpu` emulates f64.
"""

import math
from functools import partial

import numpy as np

import vyre
from suite.benchmark import check_equal
from suite.scenario import register_scenario
from vyre import In, InOut, Out, f32, i32

TILE = 16


def saxpy(a: float, x: In[f32], y: InOut[f32]) -> None:
    i = vyre.invocation_id()
    y[i] = a * x[i] + y[i]


def diffuse_heat(u: In[f32, 2], out: Out[f32, 2], rate: float) -> None:
    x = vyre.invocation_id(0)
    y = vyre.invocation_id(1)
    height, width = u.shape
    if 0 < x < width - 1 and 0 < y < height - 1:
        neighbors = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
        out[y, x] = u[y, x] + rate * (neighbors - 4 * u[y, x])


def multiply_matrices(a: In[f32, 2], b: In[f32, 2], out: Out[f32, 2]) -> None:
    a_tile = vyre.shared(f32, (TILE, TILE))
    b_tile = vyre.shared(f32, (TILE, TILE))
    x = vyre.local_id(0)
    y = vyre.local_id(1)
    column = vyre.invocation_id(0)
    row = vyre.invocation_id(1)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, start + x]
        b_tile[y, x] = b[start + y, column]
        vyre.barrier()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        vyre.barrier()
    out[row, column] = total


def compute_forces(position: In[f32, 2], force: Out[f32, 2]) -> None:
    i = vyre.invocation_id()
    x = position[i, 0]
    y = position[i, 1]
    z = position[i, 2]
    fx = fy = fz = 0.0
    for j in range(len(position)):
        dx = position[j, 0] - x
        dy = position[j, 1] - y
        dz = position[j, 2] - z
        square = dx * dx + dy * dy + dz * dz + 0.01
        scale = 1 / (square * math.sqrt(square))
        fx = fx + dx * scale
        fy = fy + dy * scale
        fz = fz + dz * scale
    force[i, 0] = fx
    force[i, 1] = fy
    force[i, 2] = fz


def gather_elements(source: In[f32], indices: In[i32], out: Out[f32]) -> None:
    """Gather `source` at `indices` into `out`.

    No launch can prove `indices` in range, so the bounds check stays.
    """
    i = vyre.invocation_id()
    out[i] = source[indices[i]]


@vyre.kernel
def render_mandelbrot(real: type, counts: Out[i32, 2]) -> None:
    column = vyre.invocation_id(0)
    row = vyre.invocation_id(1)
    cx = real(column) / real(len(counts)) * 3 - 2
    cy = real(row) / real(len(counts)) * 3 - 1.5
    x = y = real(0)
    count = 0
    while count < 256 and x * x + y * y <= 4:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        count += 1
    counts[row, column] = count


def _scale_length(context, length):
    """Return `length` in whole tiles, scaled down if `context.max_size` is below 128 MiB."""
    scale = min(math.sqrt(context.max_size / (128 << 20)), 1)
    return max(int(length * scale) // TILE, 1) * TILE


def _compare_bounds_modes(context, label, function, grid, arguments, verify, **options):
    """Time kernel `function` on `grid` with and without bounds checks, as row `label` of `context`.

    `verify` receives `arguments` after one launch, as host arrays. `options` go to `vyre.kernel`.
    """
    seconds = {}
    for bounds in ("raise", "zero"):
        kernel = vyre.kernel(bounds=bounds, **options)(function)
        resident = [context.make_resident(x) if isinstance(x, np.ndarray) else x for x in arguments]
        launch = partial(kernel[grid], *resident, backend=context.backend)
        launch()
        verify(*map(np.asarray, resident))
        seconds[bounds] = context.measure_resident(launch)
    context.add_row(label, seconds["raise"], {"unchecked": seconds["zero"]})


@register_scenario("python_numbers.streaming")
def measure_streaming(context):
    count = min(context.max_size // 4, 32 << 20)
    x, y = context.rng.standard_normal((2, count), np.float32)
    indices = (np.arange(count, dtype=np.int32) + 1) % count
    compare = partial(_compare_bounds_modes, context)
    compare("saxpy", saxpy, count, (2.7, x, y), lambda *a: check_equal(a[2], 2.7 * x + y))
    compare(
        "gather", gather_elements, count, (x, indices, y), lambda *a: check_equal(a[2], x[indices])
    )


@register_scenario("python_numbers.stencil")
def measure_stencil(context):
    size = _scale_length(context, 4096)
    u = context.rng.random((size, size), np.float32)
    neighbors = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    expected = np.pad(u[1:-1, 1:-1] + 0.1 * (neighbors - 4 * u[1:-1, 1:-1]), 1)
    arguments = u, np.zeros_like(u), 0.1
    _compare_bounds_modes(
        context,
        "2-D stencil",
        diffuse_heat,
        u.shape,
        arguments,
        lambda *a: check_equal(a[1], expected),
    )


@register_scenario("python_numbers.matrix_product")
def measure_matrix_product(context):
    size = _scale_length(context, 4096)
    a, b = context.rng.standard_normal((2, size, size), np.float32)
    first_row = sum(a[0, k] * b[k] for k in range(size))
    _compare_bounds_modes(
        context,
        "tiled matrix product",
        multiply_matrices,
        a.shape,
        (a, b, np.zeros_like(a)),
        lambda *arrays: check_equal(arrays[2][0], first_row),
        workgroup_size=(TILE, TILE),
    )


@register_scenario("python_numbers.n_body")
def measure_n_body(context):
    count = _scale_length(context, 65_536)
    position = context.rng.standard_normal((count, 3), np.float32)
    offsets = position - position[0]
    squares = (offsets * offsets).cumsum(1)[:, -1:] + 0.01
    first_force = (offsets * (1 / (squares * np.sqrt(squares)))).cumsum(0)[-1]
    arguments = position, np.zeros_like(position)
    _compare_bounds_modes(
        context,
        "n-body",
        compute_forces,
        count,
        arguments,
        lambda *a: check_equal(a[1][0], first_force),
    )


@register_scenario("python_numbers.mandelbrot")
def measure_mandelbrot(context):
    size = _scale_length(context, 2048)
    for name, real, dtype in ("vyre.f32", f32, np.float32), ("Python floats", float, float):
        counts = context.make_resident(np.zeros((size, size), np.int32))
        launch = partial(render_mandelbrot[size, size], real, counts, backend=context.backend)
        launch()
        cx = np.arange(size, dtype=dtype) / size * 3 - 2
        cy = dtype(size // 3) / size * 3 - 1.5
        x = y = np.zeros(size, dtype)
        expected = np.zeros(size, np.int32)
        is_active = np.ones(size, bool)
        for _ in range(256):
            is_active &= x * x + y * y <= 4
            x, y = np.where(is_active, (x * x - y * y + cx, 2 * x * y + cy), 0)
            expected += is_active
        check_equal(np.asarray(counts)[size // 3], expected)
        context.add_row(f"Mandelbrot, {name}", context.measure_resident(launch))
