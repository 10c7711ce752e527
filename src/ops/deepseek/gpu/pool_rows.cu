// V4.1's compressed rows and their index keys. See PoolRows and StoreIndexKeys. A block takes one row of the step.
//
// Order: the latent's norm is that of store_activations.cuh. An index key's adds a lane's four squares, then a
// butterfly.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/store_activations.cuh"
#include "ops/deepseek/gpu/family.h"
#include "ops/deepseek/gpu/key_rounding.cuh"

namespace tandem::ops::deepseek::gpu {
namespace {

TANDEM_DEVICE float4 pooled_pair(const float* older, const float* own) {
    const float4 a = at<float4>(older), s = at<float4>(older + head_width), b = at<float4>(own),
                 t = at<float4>(own + head_width);
    return {PoolRows::pooled(a.x, s.x, b.x, t.x), PoolRows::pooled(a.y, s.y, b.y, t.y),
            PoolRows::pooled(a.z, s.z, b.z, t.z), PoolRows::pooled(a.w, s.w, b.w, t.w)};
}

TANDEM_DEVICE void write_as_nv4(Octet v, int column, std::byte* entry) {
    auto& key = at<PackedRow>(entry);
    const Nv4Rounding rounding(
        max_of_lanes<nv4_block / octet_width>(fmaxf(largest_magnitude(v.low), largest_magnitude(v.high))));
    const auto codes = [&](float4 four) {
        return rounding.code(four.x) | rounding.code(four.y) << 4 | rounding.code(four.z) << 8 |
               rounding.code(four.w) << 12;
    };
    at<uint32_t>(key.codes + column / 2) = codes(v.low) | codes(v.high) << 16;
    if (column % nv4_block == 0) key.scales[column / nv4_block] = rounding.scale_code;
}

__global__ void __launch_bounds__(head_width / octet_width) pool_group(const __grid_constant__ Announcing<PoolRows> p) {
    const PoolRows& op = p.op;
    release_next_kernel();
    const int index = int(blockIdx.x), column = int(threadIdx.x) * octet_width;
    const Row row = op.rows.at[index];
    const int first = row.position + 1 - op.out.ratio;
    const Octet norm = load_octet(op.norm + column);
    wait_for_inputs();
    Octet latent{};
    if ((row.position + 1) % op.out.ratio == 0) {
        const auto entry_at = [&](int position) {
            return reinterpret_cast<const float*>(op.projections.entry(row, index, position)) + column;
        };
        const float *older = entry_at(first), *own = entry_at(row.position);
        latent = op.out.ratio == 1 ? load_octet(own) : Octet{pooled_pair(older, own), pooled_pair(older + 4, own + 4)};
        latent = normalise(latent, norm, head_width, op.epsilon);
        const Rope low(op.frequencies, first, column, head_width), high(op.frequencies, first, column + 4, head_width);
        write_as_nv4({low(latent.low), high(latent.high)}, column, op.out.entry(row, first / op.out.ratio));
    }
    store_activations(op.latent, index, column, latent);
    announce(p.done);
}

__global__ void __launch_bounds__(warp_size) store_index_key(const __grid_constant__ StoreIndexKeys op) {
    release_next_kernel();
    const Row row = op.rows.at[blockIdx.x];
    const int first = row.position + 1 - op.out.ratio, column = 4 * lane_index();
    const float4 norm = at<float4>(op.norm + column);
    const Rope rope(op.frequencies, first, column, index_width);
    wait_for_inputs();
    if ((row.position + 1) % op.out.ratio != 0) return;
    const float4 v = at<float4>(op.projected.row(int(blockIdx.x)) + column);
    const float factor = inverse_rms(sum_of_lanes(add_products(v, v, 0)), index_width, op.epsilon);
    write_index_key(rope(v * factor * norm), column, op.out.entry(row, first / op.out.ratio));
}

}  // namespace

void run(const Queue& queue, const PoolRows& op) {
    launch_announcing(queue, pool_group, {{op.rows.count}, head_width / octet_width}, op);
}

void run(const Queue& queue, const StoreIndexKeys& op) {
    queue.stream.launch(store_index_key, {{op.rows.count}, warp_size}, op);
}

}  // namespace tandem::ops::deepseek::gpu
