// The kernels of the `cuda.*` scenarios in CUDA C, with the same order of operations.
//
// Each `launch_*` function takes the arguments of the vyre kernel and then the array sizes. It
// enqueues on the legacy default stream, with the block shape that vyre gives that kernel.

#include <cmath>
#include <cstdint>

#include <cub/block/block_scan.cuh>

constexpr int BLOCK_SIZE = 256;
constexpr int BLOCK_WIDTH = 32;
constexpr int BLOCK_HEIGHT = 8;
constexpr int TILE = 16;

template <typename T>
struct alignas(16) Body {
    T x, y, z, mass;
};

static int count_blocks(int thread_count, int block_size = BLOCK_SIZE) {
    return (thread_count + block_size - 1) / block_size;
}

template <typename T>
__global__ void accelerate_bodies(const Body<T>* __restrict__ bodies, T softening,
                                  T* __restrict__ out, int body_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= body_count) return;
    const Body<T> body = bodies[i];
    T ax = 0, ay = 0, az = 0;
    for (int j = 0; j < body_count; ++j) {
        const Body<T> other = bodies[j];
        const T dx = other.x - body.x;
        const T dy = other.y - body.y;
        const T dz = other.z - body.z;
        const T square = dx * dx + dy * dy + dz * dz + softening;
        const T scale = other.mass / (square * std::sqrt(square));
        ax += dx * scale;
        ay += dy * scale;
        az += dz * scale;
    }
    out[3 * i] = ax;
    out[3 * i + 1] = ay;
    out[3 * i + 2] = az;
}

// `side` is a multiple of TILE.
__global__ void multiply_tiled(const float* __restrict__ a, const float* __restrict__ b,
                               float* __restrict__ out, int side) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    const int x = threadIdx.x;
    const int y = threadIdx.y;
    const int column = blockIdx.x * TILE + x;
    const int row = blockIdx.y * TILE + y;
    float total = 0;
    for (int start = 0; start < side; start += TILE) {
        a_tile[y][x] = a[row * side + start + x];
        b_tile[y][x] = b[(start + y) * side + column];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; ++k) total += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    out[row * side + column] = total;
}

__global__ void advance_heat(const float* __restrict__ u, float rate, float* __restrict__ out,
                             int height, int width) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && x < width - 1 && y > 0 && y < height - 1) {
        const int i = y * width + x;
        const float neighbor_sum = u[i - 1] + u[i + 1] + u[i - width] + u[i + width];
        out[i] = u[i] + rate * (neighbor_sum - 4 * u[i]);
    }
}

__global__ void find_nearest_centroid(const float4* __restrict__ points,
                                      const float4* __restrict__ centroids, int* __restrict__ out,
                                      int point_count, int centroid_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= point_count) return;
    const float4 point = points[i];
    float best_distance = INFINITY;
    int best_index = 0;
    for (int k = 0; k < centroid_count; ++k) {
        const float4 centroid = centroids[k];
        const float dx = point.x - centroid.x;
        const float dy = point.y - centroid.y;
        const float dz = point.z - centroid.z;
        const float dw = point.w - centroid.w;
        const float distance = dx * dx + dy * dy + dz * dz + dw * dw;
        if (distance < best_distance) {
            best_distance = distance;
            best_index = k;
        }
    }
    out[i] = best_index;
}

__global__ void compute_luminance(const float* __restrict__ pixels, float* __restrict__ out,
                                  int pixel_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pixel_count) return;
    out[i] = 0.2126f * pixels[3 * i] + 0.7152f * pixels[3 * i + 1] + 0.0722f * pixels[3 * i + 2];
}

__global__ void count_collatz_steps(const uint64_t* __restrict__ starts, uint32_t* __restrict__ out,
                                    int start_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= start_count) return;
    uint32_t step_count = 0;
    for (uint64_t n = starts[i]; n != 1; ++step_count) n = n & 1 ? 3 * n + 1 : n >> 1;
    out[i] = step_count;
}

// The length of `values` is a multiple of BLOCK_SIZE.
__global__ void compute_varint_offsets(const uint32_t* __restrict__ values,
                                       uint32_t* __restrict__ out) {
    using BlockScan = cub::BlockScan<uint32_t, BLOCK_SIZE, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ BlockScan::TempStorage scan_storage;
    __shared__ uint32_t tile[BLOCK_SIZE];
    const int i = blockIdx.x * BLOCK_SIZE + threadIdx.x;
    const uint32_t value = values[i];
    tile[threadIdx.x] = value;
    __syncthreads();
    const uint32_t delta = threadIdx.x > 0 ? value - tile[threadIdx.x - 1] : value;
    const uint32_t byte_count = (38u - __clz(delta | 1)) / 7;
    uint32_t offset;
    BlockScan(scan_storage).ExclusiveSum(byte_count, offset);
    out[i] = offset;
}

__global__ void bin_points(const float2* __restrict__ points, uint32_t* __restrict__ counts,
                           int point_count, int height, int width) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= point_count) return;
    const float2 point = points[i];
    const int column = static_cast<int>(point.x * width);
    const int row = static_cast<int>(point.y * height);
    atomicAdd(&counts[row * width + column], 1u);
}

__global__ void multiply_sparse(const int* __restrict__ offsets, const int* __restrict__ columns,
                                const float* __restrict__ values, const float* __restrict__ x,
                                float* __restrict__ out, int row_count) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= row_count) return;
    const int end = offsets[row + 1];
    float total = 0;
    for (int k = offsets[row]; k < end; ++k) total += values[k] * x[columns[k]];
    out[row] = total;
}

__global__ void evaluate_wave_packet(const float* __restrict__ values, float* __restrict__ out,
                                     int value_count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= value_count) return;
    const float x = values[i];
    out[i] = expf(-x * x) * sinf(3 * x) + logf(1 + x * x) * cosf(x);
}

extern "C" {

cudaError_t launch_accelerate_bodies(const Body<float>* bodies, float softening, float* out,
                                     int body_count) {
    const int grid = count_blocks(body_count);
    accelerate_bodies<<<grid, BLOCK_SIZE>>>(bodies, softening, out, body_count);
    return cudaGetLastError();
}

cudaError_t launch_accelerate_bodies_f64(const Body<double>* bodies, double softening, double* out,
                                         int body_count) {
    const int grid = count_blocks(body_count);
    accelerate_bodies<<<grid, BLOCK_SIZE>>>(bodies, softening, out, body_count);
    return cudaGetLastError();
}

cudaError_t launch_multiply_tiled(const float* a, const float* b, float* out, int side) {
    const dim3 grid(side / TILE, side / TILE);
    multiply_tiled<<<grid, dim3(TILE, TILE)>>>(a, b, out, side);
    return cudaGetLastError();
}

cudaError_t launch_advance_heat(const float* u, float rate, float* out, int height, int width) {
    const dim3 grid(count_blocks(width, BLOCK_WIDTH), count_blocks(height, BLOCK_HEIGHT));
    advance_heat<<<grid, dim3(BLOCK_WIDTH, BLOCK_HEIGHT)>>>(u, rate, out, height, width);
    return cudaGetLastError();
}

cudaError_t launch_find_nearest_centroid(const float4* points, const float4* centroids, int* out,
                                         int point_count, int centroid_count) {
    const int grid = count_blocks(point_count);
    find_nearest_centroid<<<grid, BLOCK_SIZE>>>(points, centroids, out, point_count,
                                                centroid_count);
    return cudaGetLastError();
}

cudaError_t launch_compute_luminance(const float* pixels, float* out, int pixel_count) {
    compute_luminance<<<count_blocks(pixel_count), BLOCK_SIZE>>>(pixels, out, pixel_count);
    return cudaGetLastError();
}

cudaError_t launch_count_collatz_steps(const uint64_t* starts, uint32_t* out, int start_count) {
    count_collatz_steps<<<count_blocks(start_count), BLOCK_SIZE>>>(starts, out, start_count);
    return cudaGetLastError();
}

cudaError_t launch_compute_varint_offsets(const uint32_t* values, uint32_t* out, int value_count) {
    compute_varint_offsets<<<value_count / BLOCK_SIZE, BLOCK_SIZE>>>(values, out);
    return cudaGetLastError();
}

cudaError_t launch_bin_points(const float2* points, uint32_t* counts, int point_count, int height,
                              int width) {
    const int grid = count_blocks(point_count);
    bin_points<<<grid, BLOCK_SIZE>>>(points, counts, point_count, height, width);
    return cudaGetLastError();
}

cudaError_t launch_multiply_sparse(const int* offsets, const int* columns, const float* values,
                                   const float* x, float* out, int row_count) {
    const int grid = count_blocks(row_count);
    multiply_sparse<<<grid, BLOCK_SIZE>>>(offsets, columns, values, x, out, row_count);
    return cudaGetLastError();
}

cudaError_t launch_evaluate_wave_packet(const float* values, float* out, int value_count) {
    evaluate_wave_packet<<<count_blocks(value_count), BLOCK_SIZE>>>(values, out, value_count);
    return cudaGetLastError();
}

}  // extern "C"
