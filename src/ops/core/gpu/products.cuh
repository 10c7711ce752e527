// What the three product kernels share: a launch serves several matrices of one type, for batches of input rows.
#pragma once

#include "device/gpu/warp.cuh"

namespace tandem::ops::gpu {

// The routes of a step. Either they are sorted by expert and cut into batches, of which those beyond the last are
// empty, or a narrow product finds its batches in `chosen`.
struct RouteList {
    const Batch* batches = nullptr;
    const int32_t* routes = nullptr;
    const int32_t* chosen = nullptr;
    int batch_count = 0;  // 0 for a dense product
    int routes_per_input = 1;
    Turn turn{};  // after which they can be read
};

constexpr int most_unsorted_routes = 64;

constexpr int wide_batch(bool quantised) { return small_shared_memory ? 32 : quantised ? 128 : 64; }
constexpr int wide_block_outputs = 128;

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
    Turn turn;  // after which the input can be read. Only a narrow product starts so early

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

    // Conditions rather than branches, so that a lane's many stores do not wait for each other.
    TANDEM_DEVICE void store(bool wanted, int row, float first, float second) const {
        float* to = first_ + ptrdiff_t(row) * stride_;
        if (wanted && count_ > 1) at<float2>(to) = {first, second};
        if (wanted && count_ == 1) *to = first;
    }

private:
    float* first_;
    int stride_, count_;
};

// A block for a few tiles' rows, their segments spread over warps: limited by memory.
int narrow_block_outputs(const Queue& queue, const Products& products, int batches);
void launch_narrow(const Queue& queue, gguf::TensorType type, const Products& products, int batches);
// A block for 128 weight rows and a wide batch: limited by the matrix units.
void launch_wide(const Queue& queue, gguf::TensorType type, const Products& products, int batches);
// For float weights in the file's layout, in narrow batches.
int lanes_block_outputs(int rows);
void launch_in_lanes(const Queue& queue, gguf::TensorType type, const Products& products, int batches);

// Joins the products of one type and input width into one launch. `wide` applies to those that are tiled.
void launch_products(const Queue& queue, std::span<const Product> products, const Activations& input, int rows, Use use,
                     bool wide, const RouteList& list, const Turn& turn);

}  // namespace tandem::ops::gpu
