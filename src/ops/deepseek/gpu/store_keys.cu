// Makes a row's window key and the compressed rows that it completes. See StoreKeys. Three blocks a row, one for each,
// with four adjacent channels a thread.
//
// Order: a channel's pairs are pooled in ascending position. The norm adds a thread's four squares, then a butterfly,
// then the warps.
#include "ops/core/gpu/store_activations.cuh"
#include "ops/deepseek/gpu/family.h"
#include "ops/deepseek/gpu/key_rounding.cuh"

namespace tandem::ops::deepseek::gpu {
namespace {

constexpr int key_threads = head_width / 4;
enum Task { window_key, compressed_key, index_key, task_count };

TANDEM_DEVICE float4 pool(const Compressor& compressor, const Row& row, int width, int column) {
    const int ratio = compressor.out.ratio;
    const bool overlaps = ratio == 4;
    const int channels = overlaps ? 2 * width : width;
    const int own_group = row.position + 1 - ratio;
    const int first = overlaps ? max(own_group - ratio, 0) : own_group;

    struct Pair {
        float4 value, score;
    };
    const auto pair_at = [&](int position) {
        const int channel = column + (overlaps && position >= own_group ? width : 0);
        const auto* entry =
            reinterpret_cast<const float*>(compressor.projections.entry(row, int(blockIdx.x), position));
        const float4 bias = at<float4>(compressor.position_bias + (position & (ratio - 1)) * channels + channel);
        return Pair{at<float4>(entry + channel), at<float4>(entry + channels + channel) + bias};
    };

    // A ratio-4 group is one chunk, which is loaded once. Places beyond the row repeat it.
    constexpr int chunk = 8;
    Pair pairs[chunk];
    const auto load_from = [&](int begin) {
#pragma unroll
        for (int i = 0; i < chunk; ++i) pairs[i] = pair_at(min(begin + i, row.position));
    };
    float4 top{-INFINITY, -INFINITY, -INFINITY, -INFINITY};
#pragma unroll 1
    for (int begin = first; begin <= row.position; begin += chunk) {
        load_from(begin);
#pragma unroll
        for (const auto& [value, s] : pairs)
            top = {fmaxf(top.x, s.x), fmaxf(top.y, s.y), fmaxf(top.z, s.z), fmaxf(top.w, s.w)};
    }
    float4 total{}, pooled{};
#pragma unroll 1
    for (int begin = first; begin <= row.position; begin += chunk) {
        if (!overlaps) load_from(begin);
#pragma unroll
        for (int i = 0; i < chunk; ++i) {
            if (begin + i > row.position) break;
            const auto [value, s] = pairs[i];
            const float4 weight{exponential(s.x - top.x), exponential(s.y - top.y), exponential(s.z - top.z),
                                exponential(s.w - top.w)};
            total = total + weight;
            pooled = multiply_add(weight, value, pooled);
        }
    }
    return {pooled.x / total.x, pooled.y / total.y, pooled.z / total.z, pooled.w / total.w};
}

TANDEM_DEVICE void write_key(float4 v, int column, std::byte* entry) {
    auto& key = at<PackedKey>(entry);
    const int exponent = fp8_exponent(max_of_lanes<fp8_block / 4>(largest_magnitude(v)));
    if (column < unrotated_width) {
        at<uchar4>(key.codes + column) = {fp8_code(v.x, exponent), fp8_code(v.y, exponent), fp8_code(v.z, exponent),
                                          fp8_code(v.w, exponent)};
        if (column % fp8_block == 0) key.exponents[column / fp8_block] = int8_t(exponent);
    } else {
        const int tail = column - unrotated_width;
        at<uint2>(key.rotated + tail) = {pack_saturated_halves(v.x, v.y), pack_saturated_halves(v.z, v.w)};
        if (const int padding = unrotated_width / fp8_block + tail / 4; padding < int(sizeof key.exponents))
            key.exponents[padding] = 0;
    }
}

TANDEM_DEVICE void write_window_key(float4 v, int column, std::byte* entry) {
    auto& key = at<PackedWindowKey>(entry);
    const int exponent = fp8_exponent(max_of_lanes<v41_fp8_block / 4>(largest_magnitude(v)));
    at<uchar4>(key.codes + column) = {fp8_code(v.x, exponent), fp8_code(v.y, exponent), fp8_code(v.z, exponent),
                                      fp8_code(v.w, exponent)};
    if (column % v41_fp8_block == 0) key.exponents[column / v41_fp8_block] = int8_t(exponent);
}

__global__ void __launch_bounds__(key_threads, 4) store_row_keys(const __grid_constant__ StoreKeys op) {
    release_next_kernel();
    const Row row = op.rows.at[blockIdx.x];
    const int column = 4 * int(threadIdx.x);
    const Compressor& compressor = blockIdx.y == index_key ? op.indexer : op.attention;
    const int width = blockIdx.y == index_key ? index_width : head_width;
    const int ratio = blockIdx.y == window_key ? 1 : compressor.out.ratio;
    if (ratio == 0 || (row.position + 1) % ratio != 0 || column >= width) return;

    const int position = row.position + 1 - ratio;
    const float4 norm = at<float4>((blockIdx.y == window_key ? op.norm : compressor.norm) + column);
    const Rope rope(op.frequencies, position, column, width);
    std::byte* entry =
        blockIdx.y == window_key ? op.window.fresh_entry(int(blockIdx.x)) : compressor.out.entry(row, position / ratio);
    wait_for_inputs();
    const float4 v = blockIdx.y == window_key
                         ? at<float4>(op.projected.data + size_t(blockIdx.x) * op.projected.stride + column)
                         : pool(compressor, row, width, column);
    const float squares = add_products(v, v, 0);
    if (blockIdx.y == index_key)
        return write_index_key(hadamard(rope(v * inverse_rms(sum_of_lanes(squares), width, op.epsilon) * norm)), column,
                               entry);
    const float4 key = rope(v * inverse_rms(sum_of_block(squares), width, op.epsilon) * norm);
    op.version == Version::V4 ? write_key(key, column, entry) : write_window_key(key, column, entry);
}

}  // namespace

void run(const Queue& queue, const StoreKeys& op) {
    queue.stream.launch(store_row_keys, {{op.rows.count, op.version == Version::V4 ? task_count : 1}, key_threads}, op);
}

}  // namespace tandem::ops::deepseek::gpu
