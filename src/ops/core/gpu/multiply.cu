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

bool share_a_launch(const Matrix& a, const Matrix& b) { return a.type == b.type && a.inputs == b.inputs; }

// Joins the first product and those that share a launch with it.
Products join(std::span<const Product> products, const Activations& input, int rows, const ProductUse& use) {
    const Matrix& like = products.front().matrix;
    Products joined = reading(input, form_for(like.type, use.use));
    joined.segments = like.inputs / segment_width;
    joined.type = like.type;
    joined.tile_bytes = tile_bytes_of(like.type);
    joined.rows = rows;
    joined.list = use.list;
    joined.ready = use.ready;
    for (const auto& [matrix, out, groups] : products)
        if (share_a_launch(matrix, like))
            joined.parts[joined.part_count++] = {
                matrix.data, matrix.places,  matrix.codebooks,       matrix.file_bytes(),
                out,         matrix.outputs, matrix.outputs / groups};
    return joined;
}

GemmBlock block_of(const Products& products, GemmShape shape) {
    return gemm_block(shape, gguf::size_of(products.type).block_weights > 1);
}

// Gives the GEMM's shape, or nothing where the GEMV should run. A block of the GEMM walks a whole row of weights, so a
// few blocks with long rows leave the device idle for long. The GEMV spreads each row over warps, and is faster there
// although it reads the weights for every eight rows.
std::optional<GemmShape> choose_gemm(const Queue& queue, const Products& products, GemmShape preferred) {
    const std::span parts(products.parts, products.part_count);
    const auto splits_a_group = [&](const Products::Part& part) {
        return part.group_outputs != part.outputs && part.group_outputs % block_of(products, preferred).outputs != 0;
    };
    if (std::ranges::any_of(parts, splits_a_group)) return std::nullopt;
    const auto blocks = [&](GemmShape shape) {
        const GemmBlock block = block_of(products, shape);
        int count = 0;
        for (const Products::Part& part : parts) count += divide_up(part.outputs, block.outputs);
        return count * divide_up(products.rows, block.rows);
    };
    const int multiprocessors = queue.device.capabilities().multiprocessors;
    if (products.routed() || 2 * blocks(preferred) > multiprocessors) return preferred;
    constexpr int long_row = 8;
    if (products.segments >= long_row && 8 * blocks(GemmShape::Narrow) < 7 * multiprocessors) return std::nullopt;
    return GemmShape::Narrow;
}

void divide_into_blocks(Products& products, int block_outputs) {
    products.block_outputs = block_outputs;
    for (Products::Part& part : std::span(products.parts, products.part_count)) {
        part.first_block = products.blocks;
        products.blocks += divide_up(part.outputs, block_outputs);
    }
}

// Returns whether the kernel also rounds its results into `rounded`.
bool launch_joined(const Queue& queue, Products products, const ProductUse& use, const Int8Rows& rounded = {}) {
    const auto batches_of = [&](int rows) {
        return products.routed() ? use.list.batch_count : divide_up(products.rows, rows);
    };
    const int batches = batches_of(gemv_batch);
    if (!is_tiled(products.type, use.use)) {
        divide_into_blocks(products, lanes_block_outputs(queue, products, batches));
        launch_in_lanes(queue, products.type, products, batches);
    } else if (const auto shape = use.gemm ? choose_gemm(queue, products, *use.gemm) : std::nullopt) {
        divide_into_blocks(products, block_of(products, *shape).outputs);
        launch_gemm(queue, products.type, *shape, products, batches_of(block_of(products, *shape).rows));
    } else if (const int outputs = by_rows_block_outputs(queue, products, batches); outputs > 0) {
        divide_into_blocks(products, outputs);
        launch_gemv_by_rows(queue, products.type, products, batches);
    } else {
        divide_into_blocks(products, gemv_block_outputs(queue, products, batches));
        if (products.block_outputs % 32 == 0) products.rounded = rounded;
        launch_gemv(queue, products.type, products, batches);
    }
    return products.rounded.codes != nullptr;
}

}  // namespace

void launch_products(const Queue& queue, std::span<const Product> products, const Activations& input, int rows,
                     const ProductUse& use) {
    for (size_t first = 0; first < products.size(); ++first) {
        const auto joins = [&](const Product& earlier) {
            return share_a_launch(earlier.matrix, products[first].matrix);
        };
        if (std::ranges::none_of(products.first(first), joins))
            launch_joined(queue, join(products.subspan(first), input, rows, use), use);
    }
}

void run(const Queue& queue, const Multiply& op) {
    ProductUse use{Use::Product, std::nullopt, {}, queue.pdl.after(op.after)};
    if (op.rows > queue.tiles.gemv_rows) use.gemm = GemmShape::Wide;
    if (op.rounded.width == 0) return launch_products(queue, op.products, op.input, op.rows, use);

    const Activations& rounded = op.rounded;
    const bool only_by_32 = rounded.values == nullptr && rounded.half_values == nullptr &&
                            rounded.bfloat_values == nullptr && rounded.by_256.codes == nullptr;
    if (!launch_joined(queue, join(op.products, op.input, op.rows, use), use, only_by_32 ? rounded.by_32 : Int8Rows{}))
        run(queue, op.rounding());
}

}  // namespace tandem::ops::gpu
