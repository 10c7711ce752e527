// Chooses a product kernel, and joins matrices into launches. The choice never changes a result.
#include "backend/gpu/kernels/products.cuh"

namespace tandem::backend::gpu {
namespace {

Products reading(const Operand& input, Form form) {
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

}  // namespace

void launch_products(const Queue& queue, std::span<const Product> products, const Operand& input, int rows, Use use,
                     bool wide, const SortedRoutes& sorted) {
    bool launched[max_products] = {};
    for (size_t first = 0; first < products.size(); ++first) {
        if (launched[first]) continue;
        const Matrix& like = products[first].matrix;
        const bool tiled = is_tiled(like.type, use);
        const bool in_wide = tiled && wide;

        Products joined = reading(input, form_for(like.type, use));
        joined.segments = like.inputs / segment_width;
        joined.type = like.type;
        joined.tile_bytes = tile_bytes_of(like.type);
        joined.rows = rows;
        joined.sorted = sorted;
        for (size_t i = first; i < products.size(); ++i) {
            const Matrix& matrix = products[i].matrix;
            if (matrix.type != like.type || matrix.inputs != like.inputs) continue;
            joined.parts[joined.part_count++] = {matrix.data,
                                                 matrix.places,
                                                 matrix.books,
                                                 matrix.file_bytes(),
                                                 products[i].out,
                                                 matrix.outputs,
                                                 matrix.outputs / products[i].groups,
                                                 joined.blocks};
            joined.blocks += divide_up(matrix.outputs, in_wide ? wide_block_outputs : tile_rows);
            launched[i] = true;
        }

        const int batch = in_wide ? wide_batch(gguf::size_of(like.type).block_weights > 1) : narrow_batch;
        const int batches = sorted.batches != nullptr ? sorted.batch_count : divide_up(rows, batch);
        (in_wide ? launch_wide : tiled ? launch_narrow : launch_in_lanes)(queue, like.type, joined, batches);
    }
}

void run(const Queue& queue, const Multiply& op) {
    launch_products(queue, op.products, op.input, op.rows, Use::Product, op.rows > queue.tiles.narrow_rows, {});
}

}  // namespace tandem::backend::gpu
