// Chooses a product kernel, and joins matrices into launches. The choice never changes a result.
#include "ops/core/gpu/products.cuh"

namespace tandem::ops::gpu {
namespace {

Products reading(const Activations& input, Form form) {
    Products products{};
    const Int8Rows& int8 = form == int8_by_32 ? input.by_32 : input.by_256;
    const void* plane = form == floats    ? static_cast<const void*>(input.values)
                        : form == halves  ? static_cast<const void*>(input.half_values)
                        : form == bfloats ? static_cast<const void*>(input.bfloat_values)
                                          : int8.codes;
    products.input = static_cast<const std::byte*>(plane);
    products.input_scales = int8.scales;
    products.input_sums = int8.sums;
    products.input_segments = input.width / segment_width;
    return products;
}

// A block of the GEMM walks a whole row of weights, so a few blocks with long rows leave the device idle for long. The
// GEMV spreads each row over warps, and is faster there although it reads the weights for every eight rows.
bool starves_gemm(const Queue& queue, int blocks, int inputs) {
    constexpr int long_row = 8 * segment_width;
    return inputs >= long_row && 3 * blocks < queue.device.capabilities().multiprocessors;
}

}  // namespace

void launch_products(const Queue& queue, std::span<const Product> products, const Activations& input, int rows, Use use,
                     bool prefer_gemm, const RouteList& list, const WaitTarget& ready) {
    for (size_t first = 0; first < products.size(); ++first) {
        const Matrix& like = products[first].matrix;
        const auto joins = [&](const Product& product) {
            return product.matrix.type == like.type && product.matrix.inputs == like.inputs;
        };
        if (std::any_of(products.begin(), products.begin() + first, joins)) continue;
        const bool tiled = is_tiled(like.type, use), routed = list.batch_count > 0;
        const int gemm_rows = gemm_batch(gguf::size_of(like.type).block_weights > 1);
        int gemm_blocks = 0;
        bool within_groups = true;  // all rows of a block read the same input
        for (const Product& product : products) {
            if (!joins(product)) continue;
            gemm_blocks += divide_up(product.matrix.outputs, gemm_block_outputs) * divide_up(rows, gemm_rows);
            if (product.groups > 1 && product.matrix.outputs / product.groups % gemm_block_outputs != 0)
                within_groups = false;
        }
        const bool in_gemm =
            tiled && prefer_gemm && within_groups && (routed || !starves_gemm(queue, gemm_blocks, like.inputs));
        const int batches = routed ? list.batch_count : divide_up(rows, in_gemm ? gemm_rows : gemv_batch);

        Products joined = reading(input, form_for(like.type, use));
        joined.segments = like.inputs / segment_width;
        joined.type = like.type;
        joined.tile_bytes = tile_bytes_of(like.type);
        joined.rows = rows;
        joined.list = list;
        joined.ready = ready;
        for (const Product& product : products) {
            if (!joins(product)) continue;
            const Matrix& matrix = product.matrix;
            joined.parts[joined.part_count++] = {matrix.data,
                                                 matrix.places,
                                                 matrix.codebooks,
                                                 matrix.file_bytes(),
                                                 product.out,
                                                 matrix.outputs,
                                                 matrix.outputs / product.groups};
        }
        joined.block_outputs = in_gemm ? gemm_block_outputs
                               : tiled ? gemv_block_outputs(queue, joined, batches)
                                       : lanes_block_outputs(queue, joined, batches);
        for (Products::Part& part : std::span(joined.parts, joined.part_count)) {
            part.first_block = joined.blocks;
            joined.blocks += divide_up(part.outputs, joined.block_outputs);
        }
        (in_gemm ? launch_gemm : tiled ? launch_gemv : launch_in_lanes)(queue, like.type, joined, batches);
    }
}

void run(const Queue& queue, const Multiply& op) {
    launch_products(queue, op.products, op.input, op.rows, Use::Product, op.rows > queue.tiles.gemv_rows, {},
                    queue.pdl.after(op.after));
}

}  // namespace tandem::ops::gpu
