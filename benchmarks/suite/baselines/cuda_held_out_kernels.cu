// The kernels of `held_out_kernels.py` in CUDA C, with the conventions of `cuda_kernels.cu`.

#include <cmath>
#include <cstdint>

constexpr int BLOCK_SIZE = 256;
constexpr int BLOCK_WIDTH = 32;
constexpr int BLOCK_HEIGHT = 8;

static int count_blocks(int thread_count, int block_size = BLOCK_SIZE) {
    return (thread_count + block_size - 1) / block_size;
}

__global__ void detect_edges(const uint8_t* __restrict__ image, uint8_t* __restrict__ out,
                             int height, int width) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const int left = max(x - 1, 0);
    const int right = min(x + 1, width - 1);
    const int top = max(y - 1, 0) * width;
    const int middle = y * width;
    const int bottom = min(y + 1, height - 1) * width;
    const int diagonal = image[bottom + right] - image[top + left];
    const int antidiagonal = image[top + right] - image[bottom + left];
    const int horizontal =
        diagonal + antidiagonal + 2 * (image[middle + right] - image[middle + left]);
    const int vertical = diagonal - antidiagonal + 2 * (image[bottom + x] - image[top + x]);
    out[middle + x] = min(abs(horizontal) + abs(vertical), 255);
}

__global__ void interpolate_table(const float* __restrict__ knots, const float* __restrict__ values,
                                  const float* __restrict__ queries, float* __restrict__ out,
                                  int knot_count, int query_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= query_count) return;
    const float query = queries[i];
    int low = 0, high = knot_count - 1;
    while (high - low > 1) {
        const int middle = (low + high) >> 1;
        if (knots[middle] <= query) {
            low = middle;
        } else {
            high = middle;
        }
    }
    const float fraction = (query - knots[low]) / (knots[high] - knots[low]);
    out[i] = values[low] + fraction * (values[high] - values[low]);
}

__global__ void integrate_lorenz(const double3* __restrict__ states, double time_step,
                                 int step_count, double3* __restrict__ out, int state_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= state_count) return;
    auto [x, y, z] = states[i];
    const double half_step = 0.5 * time_step;
    for (int step = 0; step < step_count; ++step) {
        const double mid_x = x + half_step * (10 * (y - x));
        const double mid_y = y + half_step * (x * (28 - z) - y);
        const double mid_z = z + half_step * (x * y - 2.5 * z);
        x += time_step * (10 * (mid_y - mid_x));
        y += time_step * (mid_x * (28 - mid_z) - mid_y);
        z += time_step * (mid_x * mid_y - 2.5 * mid_z);
    }
    out[i] = {x, y, z};
}

__global__ void normalize_rows(const float* __restrict__ rows, const float* __restrict__ weights,
                               float* __restrict__ out, int width) {
    __shared__ float sums[BLOCK_SIZE];
    const int row_start = blockIdx.x * width;
    const int local_id = threadIdx.x;
    float total = 0;
    for (int column = local_id; column < width; column += BLOCK_SIZE) {
        total += rows[row_start + column] * rows[row_start + column];
    }
    sums[local_id] = total;
    __syncthreads();
    for (int stride = BLOCK_SIZE / 2; stride > 0; stride /= 2) {
        if (local_id < stride) sums[local_id] += sums[local_id + stride];
        __syncthreads();
    }
    const float scale = 1 / sqrtf(sums[0] / width + 1e-6f);
    for (int column = local_id; column < width; column += BLOCK_SIZE) {
        out[row_start + column] = rows[row_start + column] * scale * weights[column];
    }
}

__global__ void probe_hash_table(const uint64_t* __restrict__ slot_keys,
                                 const uint32_t* __restrict__ slot_values,
                                 const uint64_t* __restrict__ keys, uint32_t* __restrict__ out,
                                 int slot_count, int key_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= key_count) return;
    const uint64_t key = keys[i];
    const uint32_t mask = slot_count - 1;
    uint32_t slot = uint32_t(key * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (slot_keys[slot] != key && slot_keys[slot] != 0) slot = (slot + 1) & mask;
    out[i] = slot_values[slot];
}

__global__ void trace_spheres(const float3* __restrict__ directions,
                              const float4* __restrict__ spheres, float* __restrict__ out,
                              int ray_count, int sphere_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= ray_count) return;
    const auto [dx, dy, dz] = directions[i];
    float nearest = 1e30f;
    for (int k = 0; k < sphere_count; ++k) {
        const auto [x, y, z, radius] = spheres[k];
        const float projection = x * dx + y * dy + z * dz;
        const float discriminant =
            projection * projection - (x * x + y * y + z * z) + radius * radius;
        if (discriminant > 0) {
            const float distance = projection - sqrtf(discriminant);
            if (0 < distance && distance < nearest) nearest = distance;
        }
    }
    out[i] = nearest;
}

extern "C" {

cudaError_t launch_detect_edges(const uint8_t* image, uint8_t* out, int height, int width) {
    const dim3 grid(count_blocks(width, BLOCK_WIDTH), count_blocks(height, BLOCK_HEIGHT));
    detect_edges<<<grid, dim3(BLOCK_WIDTH, BLOCK_HEIGHT)>>>(image, out, height, width);
    return cudaGetLastError();
}

cudaError_t launch_interpolate_table(const float* knots, const float* values, const float* queries,
                                     float* out, int knot_count, int query_count) {
    const int grid = count_blocks(query_count);
    interpolate_table<<<grid, BLOCK_SIZE>>>(knots, values, queries, out, knot_count, query_count);
    return cudaGetLastError();
}

cudaError_t launch_integrate_lorenz(const double3* states, double time_step, int step_count,
                                    double3* out, int state_count) {
    const int grid = count_blocks(state_count);
    integrate_lorenz<<<grid, BLOCK_SIZE>>>(states, time_step, step_count, out, state_count);
    return cudaGetLastError();
}

cudaError_t launch_normalize_rows(const float* rows, const float* weights, float* out,
                                  int row_count, int width) {
    normalize_rows<<<row_count, BLOCK_SIZE>>>(rows, weights, out, width);
    return cudaGetLastError();
}

cudaError_t launch_probe_hash_table(const uint64_t* slot_keys, const uint32_t* slot_values,
                                    const uint64_t* keys, uint32_t* out, int slot_count,
                                    int key_count) {
    const int grid = count_blocks(key_count);
    probe_hash_table<<<grid, BLOCK_SIZE>>>(slot_keys, slot_values, keys, out, slot_count,
                                           key_count);
    return cudaGetLastError();
}

cudaError_t launch_trace_spheres(const float3* directions, const float4* spheres, float* out,
                                 int ray_count, int sphere_count) {
    const int grid = count_blocks(ray_count);
    trace_spheres<<<grid, BLOCK_SIZE>>>(directions, spheres, out, ray_count, sphere_count);
    return cudaGetLastError();
}

}  // extern "C"
