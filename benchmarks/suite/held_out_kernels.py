"""Kernels that no compiler optimization has been tuned for. Keep it so: do not study their code.

Their baselines are in `baselines/cuda_held_out_kernels.cu`.
"""

import vyre
from vyre import In, Out, f32, f64, i32, u8, u32, u64

BLOCK_SIZE = 256


@vyre.kernel
def detect_edges(image: In[u8, 2], out: Out[u8, 2]):
    """Store the Sobel gradient magnitude of `image`, whose border is repeated, in `out`."""
    x = vyre.invocation_id(0)
    y = vyre.invocation_id(1)
    left = max(x - 1, 0)
    right = min(x + 1, image.shape[1] - 1)
    top = max(y - 1, 0)
    bottom = min(y + 1, image.shape[0] - 1)
    diagonal = i32(image[bottom, right]) - i32(image[top, left])
    antidiagonal = i32(image[top, right]) - i32(image[bottom, left])
    horizontal = diagonal + antidiagonal + 2 * (i32(image[y, right]) - i32(image[y, left]))
    vertical = diagonal - antidiagonal + 2 * (i32(image[bottom, x]) - i32(image[top, x]))
    out[y, x] = u8(min(abs(horizontal) + abs(vertical), 255))


@vyre.kernel
def interpolate_table(knots: In[f32], values: In[f32], queries: In[f32], out: Out[f32]):
    """Store in `out` the piecewise linear function of `knots` and `values` at `queries`."""
    i = vyre.invocation_id()
    query = queries[i]
    low = i32(0)
    high = i32(len(knots) - 1)
    while high - low > 1:
        middle = (low + high) >> 1
        if knots[middle] <= query:
            low = middle
        else:
            high = middle
    fraction = (query - knots[low]) / (knots[high] - knots[low])
    out[i] = values[low] + fraction * (values[high] - values[low])


@vyre.kernel
def integrate_lorenz(states: In[f64, 2], time_step: f64, step_count: i32, out: Out[f64, 2]):
    """Advance each row of `states` by `step_count` midpoint steps of `time_step`, into `out`."""
    i = vyre.invocation_id()
    x, y, z = states[i, 0], states[i, 1], states[i, 2]
    half_step = 0.5 * time_step
    for _ in range(step_count):
        mid_x = x + half_step * (10 * (y - x))
        mid_y = y + half_step * (x * (28 - z) - y)
        mid_z = z + half_step * (x * y - 2.5 * z)
        x += time_step * (10 * (mid_y - mid_x))
        y += time_step * (mid_x * (28 - mid_z) - mid_y)
        z += time_step * (mid_x * mid_y - 2.5 * mid_z)
    out[i, 0] = x
    out[i, 1] = y
    out[i, 2] = z


@vyre.kernel(workgroup_size=BLOCK_SIZE)
def normalize_rows(rows: In[f32, 2], weights: In[f32], out: Out[f32, 2]):
    """Divide each of `rows` by its root mean square, and store it times `weights` in `out`."""
    sums = vyre.shared(f32, BLOCK_SIZE)
    row = vyre.workgroup_id()
    local_id = vyre.local_id()
    width = rows.shape[1]
    total = f32(0)
    for column in range(local_id, width, BLOCK_SIZE):
        total += rows[row, column] * rows[row, column]
    sums[local_id] = total
    vyre.barrier()
    for level in range(8):
        stride = BLOCK_SIZE // 2 >> level
        if local_id < stride:
            sums[local_id] += sums[local_id + stride]
        vyre.barrier()
    scale = 1 / vyre.sqrt(sums[0] / f32(width) + 1e-6)
    for column in range(local_id, width, BLOCK_SIZE):
        out[row, column] = rows[row, column] * scale * weights[column]


@vyre.kernel
def probe_hash_table(slot_keys: In[u64], slot_values: In[u32], keys: In[u64], out: Out[u32]):
    """Store the value of each of `keys` in `out`, or 0. An empty one of `slot_keys` is 0."""
    i = vyre.invocation_id()
    key = keys[i]
    mask = u32(len(slot_keys) - 1)
    slot = u32(key * 0x9E3779B97F4A7C15 >> 32) & mask
    while slot_keys[slot] != key and slot_keys[slot] != 0:
        slot = (slot + 1) & mask
    out[i] = slot_values[slot]


@vyre.kernel
def trace_spheres(directions: In[f32, 2], spheres: In[f32, 2], out: Out[f32]):
    """Store in `out` the distance along each of `directions` to the nearest of `spheres`."""
    i = vyre.invocation_id()
    dx, dy, dz = directions[i, 0], directions[i, 1], directions[i, 2]
    nearest = f32(1e30)
    for k in range(len(spheres)):
        x, y, z, radius = spheres[k, 0], spheres[k, 1], spheres[k, 2], spheres[k, 3]
        projection = x * dx + y * dy + z * dz
        discriminant = projection * projection - (x * x + y * y + z * z) + radius * radius
        if discriminant > 0:
            distance = projection - vyre.sqrt(discriminant)
            if 0 < distance < nearest:
                nearest = distance
    out[i] = nearest
