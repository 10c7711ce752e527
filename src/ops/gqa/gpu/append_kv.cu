// Rotates each row's keys, and writes them and its values to the KV cache as binary16. See AppendKv. A thread takes
// four adjacent values of each, and there are no sums.
#include "ops/core/gpu/store_activations.cuh"
#include "ops/gqa/gpu/family.h"

namespace tandem::ops::gqa::gpu {
namespace {

constexpr int append_threads = 128;

TANDEM_DEVICE void store_halves(std::byte* entry, int column, float4 v) {
    at<uint2>(entry + 2 * column) = {pack_saturated_halves(v.x, v.y), pack_saturated_halves(v.z, v.w)};
}

__global__ void __launch_bounds__(append_threads) gqa_append_kv(const __grid_constant__ AppendKv op) {
    release_next_kernel();
    const int index = 4 * int(blockIdx.y * append_threads + threadIdx.x);
    const int head = index / op.cache.head_width, column = index % op.cache.head_width;
    if (head >= op.cache.heads) return;
    const Row row = op.rows.at[blockIdx.x];
    const Rotation first(op.frequencies[column / 2], row.position);
    const Rotation second(op.frequencies[column / 2 + 1], row.position);
    std::byte* key_entry = op.cache.key(row, head, row.position);
    wait_for_inputs();
    float4 key = at<float4>(op.keys.data + size_t(blockIdx.x) * op.keys.stride + index);
    const float4 value = at<float4>(op.values.data + size_t(blockIdx.x) * op.values.stride + index);
    first.apply(key.x, key.y);
    second.apply(key.z, key.w);
    store_halves(key_entry, column, key);
    store_halves(key_entry + op.cache.plane_bytes(), column, value);
}

}  // namespace

void run(const Queue& queue, const AppendKv& op) {
    const int blocks = divide_up(op.cache.width(), 4 * append_threads);
    queue.stream.launch(gqa_append_kv, {{op.rows.count, blocks}, append_threads}, op);
}

}  // namespace tandem::ops::gqa::gpu
