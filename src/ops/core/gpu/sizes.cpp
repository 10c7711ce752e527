#include "ops/core/gpu/sizes.h"
#include "base/error.h"
#include "base/format.h"
#include "formats/quant/dequantise.h"
#include "ops/core/checks.h"

namespace tandem::ops::gpu {

// Float experts must match the CPU bit for bit, which float tensor cores cannot.
bool is_tiled(gguf::TensorType type, Use use) {
    if (use == Use::Lookup || type == gguf::TensorType::F32) return false;
    return use == Use::Product || gguf::size_of(type).block_weights > 1;
}

Form form_for(gguf::TensorType type, Use use) {
    if (!is_tiled(type, use)) return floats;
    if (type == gguf::TensorType::F16) return halves;
    if (type == gguf::TensorType::BF16) return bfloats;
    return quant::input_block(type) == 32 ? int8_by_32 : int8_by_256;
}

// These are the dense types of the published files. The others already run at the rate of the int8 tensor cores, or are
// too rare to matter.
bool expands(gguf::TensorType type) {
    using enum gguf::TensorType;
    return type == Q8_0 || type == F16 || type == Q6_K || type == ROCMFP4_FAST;
}

size_t tiled_bytes(const gguf::Tensor& tensor, Use use) {
    check_weights(tensor, use);
    if (!is_tiled(tensor.type, use)) return tensor.bytes;
    if (tensor.dims[0] > max_matrix_inputs)
        refuse("multiply: {} has rows of {} weights; a GPU takes at most {}", printable(tensor.name), tensor.dims[0],
               max_matrix_inputs);
    return round_up(tensor.bytes, tile_rows * gguf::row_bytes(tensor.type, tensor.dims[0]));
}

unsigned approximate_forms(const Target& target, gguf::TensorType type) {
    return form_for(type, Use::Product) | (target.library_pays && expands(type) ? halves : 0U);
}

void check_movable(const Matrix& experts) {
    if (experts.outputs % tile_rows != 0) refuse("experts of {} rows cannot move between owners", experts.outputs);
}

ExpertBuffers::ExpertBuffers(Arena& arena, int route_count, int experts, int width, unsigned hidden_forms)
    : routes(arena.take<int32_t>(route_count)),
      batches(arena.take<Batch>(most_batches(route_count, experts, gemv_batch))),
      gate(arena.take_rows(route_count, width)),
      up(arena.take_rows(route_count, width)),
      hidden(arena.take_activations(route_count, width, hidden_forms)) {}

ExpansionBuffers::ExpansionBuffers(Arena& arena, size_t weight_count)
    : workspace(arena.take(workspace_bytes)),
      weights(arena.take<uint16_t>(weight_count + size_t{tile_rows} * max_matrix_inputs)) {}

SampleBuffers::SampleBuffers(Arena& arena, int rows, int vocabulary)
    : occurrences(arena.take<int32_t>(size_t(rows) * vocabulary)),
      largest(arena.take<uint64_t>(size_t(rows) * slices)),
      winners(arena.take<uint64_t>(size_t(rows) * slices)),
      lowest(arena.take<uint32_t>(rows)) {}

size_t core_scratch_bytes(const Target& target, const Limits& limits) {
    check(limits);
    size_t most = bytes_of<SampleBuffers>(max_decode_rows, limits.vocabulary);
    const int routes = limits.rows * limits.experts_used;
    for (const Form form : {floats, int8_by_32, int8_by_256})
        most = std::max(most, bytes_of<ExpertBuffers>(routes, limits.experts, limits.expert_width, form));
    if (needs_library(target, limits)) most = std::max(most, bytes_of<ExpansionBuffers>(limits.approximate_weights));
    return most;
}

}  // namespace tandem::ops::gpu
