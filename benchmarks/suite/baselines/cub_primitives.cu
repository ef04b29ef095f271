// CUB's device-wide primitives, as baselines for `scenarios/cuda_primitives.py`.
//
// Each function enqueues on the legacy default stream. As in CUB, a call with a null `storage`
// only sets `*storage_bytes` to the size of the temporary storage that it needs.

#include <cstdint>

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

extern "C" {

cudaError_t sum_f32(void* storage, size_t* storage_bytes, const float* values, float* out,
                    int count) {
    return cub::DeviceReduce::Sum(storage, *storage_bytes, values, out, count);
}

// The type of the initial value makes the accumulator 64 bits wide.
cudaError_t sum_u32(void* storage, size_t* storage_bytes, const uint32_t* values, uint64_t* out,
                    int count) {
    return cub::DeviceReduce::Reduce(storage, *storage_bytes, values, out, count,
                                     cuda::std::plus<>{}, uint64_t{0});
}

cudaError_t scan_f32(void* storage, size_t* storage_bytes, const float* values, float* out,
                     int count) {
    return cub::DeviceScan::InclusiveSum(storage, *storage_bytes, values, out, count);
}

cudaError_t scan_u32(void* storage, size_t* storage_bytes, const uint32_t* values, uint32_t* out,
                     int count) {
    return cub::DeviceScan::InclusiveSum(storage, *storage_bytes, values, out, count);
}

cudaError_t compact_u32(void* storage, size_t* storage_bytes, const uint32_t* values,
                        const bool* mask, uint32_t* out, int* kept_count, int count) {
    return cub::DeviceSelect::Flagged(storage, *storage_bytes, values, mask, out, kept_count,
                                      count);
}

// Also copies `*kept_count` to `*host_kept_count`, which is pinned, and waits for the copy.
cudaError_t compact_u32_and_read_count(void* storage, size_t* storage_bytes, const uint32_t* values,
                                       const bool* mask, uint32_t* out, int* kept_count,
                                       int* host_kept_count, int count) {
    cudaError_t status = compact_u32(storage, storage_bytes, values, mask, out, kept_count, count);
    if (status != cudaSuccess || storage == nullptr) return status;
    status = cudaMemcpyAsync(host_kept_count, kept_count, sizeof(int), cudaMemcpyDeviceToHost);
    return status == cudaSuccess ? cudaStreamSynchronize(nullptr) : status;
}

cudaError_t count_bytes(void* storage, size_t* storage_bytes, const uint8_t* values, uint32_t* out,
                        int count) {
    constexpr int BIN_COUNT = 256;
    return cub::DeviceHistogram::HistogramEven(storage, *storage_bytes, values, out, BIN_COUNT + 1,
                                               0, BIN_COUNT, count);
}

cudaError_t sort_u32(void* storage, size_t* storage_bytes, const uint32_t* values, uint32_t* out,
                     int count) {
    return cub::DeviceRadixSort::SortKeys(storage, *storage_bytes, values, out, count);
}

}  // extern "C"
