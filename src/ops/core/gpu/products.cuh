// What the GEMV, the GEMM and the float kernel share: a launch serves several matrices of one type, for batches of
// input rows.
#pragma once

#include <optional>

#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {

// The routes of a step. Either they are sorted by expert and cut into batches, of which those beyond the last are
// empty, or a GEMV finds its batches in `chosen`.
struct RouteList {
    const Batch* batches = nullptr;
    const int32_t* routes = nullptr;
    const int32_t* chosen = nullptr;
    int batch_count = 0;  // 0 for a dense product
    int routes_per_input = 1;
    WaitTarget ready{};  // the routes can be read after this
};

constexpr int most_unsorted_routes = 64;

// The GEMM's blocks. Narrow ones fill the device where wide ones would be too few. Most experts have few rows, and
// blocks by expert take half a wide one's, so that two fit a multiprocessor. AMD's GPUs have only the wide ones.
enum class GemmShape { Wide, Narrow, ByExpert };

struct GemmBlock {
    int rows, outputs;
};

constexpr GemmBlock gemm_block(GemmShape shape, bool quantised) {
    if (small_shared_memory) return {32, 128};
    return {(shape == GemmShape::Wide ? 128 : 64) / (quantised ? 1 : 2), shape == GemmShape::Narrow ? 64 : 128};
}

struct Products {
    struct Part {
        const std::byte* weights;
        const std::byte* const* places;
        const quant::Codebooks* codebooks;
        size_t expert_bytes;
        FloatRows out;
        int outputs, group_outputs;
        int first_block = 0;

        TANDEM_DEVICE const std::byte* of(int expert) const {
            return places != nullptr ? places[expert] : weights + expert * expert_bytes;
        }
    };

    Part parts[max_products];
    int part_count, blocks;  // blocks of weight rows, over all parts
    int block_outputs;
    int segments;  // of a weight row
    gguf::TensorType type;
    int tile_bytes;
    const std::byte* input;  // float32, 16-bit or int8, as the type needs
    const float* input_scales;
    const int16_t* input_sums;
    int input_segments;  // of an input row, over all groups
    int rows;
    RouteList list;
    WaitTarget ready;  // the input can be read after this. Only the GEMV starts so early
    Int8Rows rounded;  // unless null, the GEMV also stores a dense result here, in blocks of 32

    TANDEM_DEVICE const Part& part_of(int block) const {
        int index = 0;
        while (index + 1 < part_count && block >= parts[index + 1].first_block) ++index;
        return parts[index];
    }
    TANDEM_PORTABLE bool routed() const { return list.batch_count > 0; }
    TANDEM_DEVICE Batch batch(int index, int size) const {
        return routed() ? list.batches[index] : Batch{0, index * size, min(size, rows - index * size)};
    }
    // Places beyond a batch's end repeat its last row, so that no load needs a guard.
    TANDEM_DEVICE int output_row(const Batch& of, int place) const {
        const int index = of.begin + min(place, of.count - 1);
        return routed() ? list.routes[index] : index;
    }
    // The index, in the input's planes, of the first segment that `output` reads for that row.
    TANDEM_DEVICE int first_segment(const Part& part, int output, int output_row) const {
        return output_row / list.routes_per_input * input_segments + output / part.group_outputs * segments;
    }
};

// Where a lane's results go: outputs `output` and the next, of any input row.
class OutputPair {
public:
    TANDEM_DEVICE OutputPair(const Products::Part& part, int output)
        : first_(part.out.data + output), stride_(part.out.stride), count_(part.outputs - output) {}

    // The stores are predicated and not branched, so that a lane's many stores do not wait for each other.
    TANDEM_DEVICE void store(bool wanted, int row, float first, float second) const {
        float* to = first_ + ptrdiff_t(row) * stride_;
        if (wanted && count_ > 1) at<float2>(to) = {first, second};
        if (wanted && count_ == 1) *to = first;
    }

private:
    float* first_;
    int stride_, count_;
};

// The GEMV gives a block a few tiles' rows, and spreads their segments over warps. Memory limits it.
int gemv_block_outputs(const Queue& queue, const Products& products, int batches);
void launch_gemv(const Queue& queue, gguf::TensorType type, const Products& products, int batches);
// The GEMV by rows gives a warp whole rows of tiles. It gives 0 outputs where the other GEMV is faster.
int by_rows_block_outputs(const Queue& queue, const Products& products, int batches);
void launch_gemv_by_rows(const Queue& queue, gguf::TensorType type, const Products& products, int batches);
// The GEMM gives a block many weight rows and a large batch. Unpacking and scaling beside the tensor cores limit it.
bool has_gemm_by_expert(gguf::TensorType type);
void launch_gemm(const Queue& queue, gguf::TensorType type, GemmShape shape, const Products& products, int batches);
// This kernel takes float weights in the file's layout, in the GEMV's batches.
int lanes_block_outputs(const Queue& queue, const Products& products, int batches);
void launch_in_lanes(const Queue& queue, gguf::TensorType type, const Products& products, int batches);

// How the products of one operation are to be launched.
struct ProductUse {
    Use use;
    std::optional<GemmShape> gemm;  // if tiled products should prefer one. A dense product may narrow it
    RouteList list{};
    WaitTarget ready{};
};

// Joins the products of one type and input width into one launch.
void launch_products(const Queue& queue, std::span<const Product> products, const Activations& input, int rows,
                     const ProductUse& use);

}  // namespace tandem::ops::gpu
