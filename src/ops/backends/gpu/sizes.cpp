#include "ops/backends/gpu/sizes.h"

#include "base/error.h"
#include "base/format.h"
#include "formats/quant/dequantise.h"
#include "ops/checks.h"
#include "ops/deepseek/packed_keys.h"

namespace tandem::ops::gpu {

// Float experts must match the CPU bit for bit, which float matrix units cannot.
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

// The dense types of the published files. The others already run at the rate of the int8 units, or are too rare to
// matter.
bool expands(gguf::TensorType type) {
    using enum gguf::TensorType;
    return type == Q8_0 || type == F16 || type == Q6_K || type == ROCMFP4_FAST;
}

ExpertBuffers::ExpertBuffers(Arena& arena, int route_count, int experts, int width, unsigned hidden_forms)
    : routes(arena.take<int32_t>(route_count)),
      batches(arena.take<Batch>(most_batches(route_count, experts, narrow_batch))),
      gate(arena.take_rows(route_count, width)),
      up(arena.take_rows(route_count, width)),
      hidden(arena.take_activations(route_count, width, hidden_forms)) {}

ExpansionBuffers::ExpansionBuffers(Arena& arena, size_t weight_count)
    : workspace(arena.take(workspace_bytes)),
      weights(arena.take<uint16_t>(weight_count + size_t{tile_rows} * max_matrix_inputs)) {}

SplitBuffers::SplitBuffers(Arena& arena, int rows, int heads, int split_count)
    : splits(split_count),
      softmaxes(arena.take<float>(size_t(rows) * heads * splits * 2)),
      sums(arena.take<float>(size_t(rows) * heads * splits * head_width)) {}

IndexBuffers::IndexBuffers(Arena& arena, int rows, int heads, int context)
    : head_tiles(divide_up(heads, head_tile)),
      score_stride(round_up(context / 4 + 1, 32)),
      queries(arena.take<uint16_t>(size_t(rows) * head_tiles * head_tile * index_width)),
      weights(arena.take<float>(size_t(rows) * head_tiles * head_tile)),
      scores(arena.take<float>(std::min(size_t(rows) * score_stride, most_scores))) {}

float* take_shares(Arena& arena, int rows, int width) {
    return arena.take<float>(size_t(rows) * (width / slice_columns) * 32);
}

SampleBuffers::SampleBuffers(Arena& arena, int rows, int vocabulary)
    : occurrences(arena.take<int32_t>(size_t(rows) * vocabulary)),
      largest(arena.take<uint64_t>(size_t(rows) * slices)),
      winners(arena.take<uint64_t>(size_t(rows) * slices)),
      lowest(arena.take<uint32_t>(rows)) {}

// NVIDIA's other GPUs add in float32 at half rate. A rule, not a measurement, so that every start gives the same bytes.
SizedBackend::SizedBackend(std::string_view architecture)
    : amd_(architecture.starts_with("gfx")),
      library_pays_(amd_ || architecture == "sm_80" || architecture.starts_with("sm_9") ||
                    architecture.starts_with("sm_10")) {}

size_t SizedBackend::stored_bytes(const gguf::Tensor& tensor, Use use) const {
    check_weights(tensor, use);
    if (!is_tiled(tensor.type, use)) return tensor.bytes;
    if (tensor.dims[0] > max_matrix_inputs)
        refuse("multiply: {} has rows of {} weights; a GPU takes at most {}", printable(tensor.name), tensor.dims[0],
               max_matrix_inputs);
    return round_up(tensor.bytes, tile_rows * gguf::row_bytes(tensor.type, tensor.dims[0]));
}

unsigned SizedBackend::approximate_forms_for(gguf::TensorType type) const {
    return form_for(type, Use::Product) | (library_pays_ && expands(type) ? halves : 0U);
}

int SizedBackend::key_bytes() const { return sizeof(PackedKey); }
int SizedBackend::index_key_bytes() const { return sizeof(PackedIndexKey); }

size_t SizedBackend::scratch_bytes(const Limits& limits) const {
    check(limits);
    size_t most = loader_staging_bytes;
    const auto count = [&](const auto& lay_out) {
        Arena arena;
        lay_out(arena);
        most = std::max(most, arena.used());
    };
    const int compressed = std::max(std::min(limits.index_top_k, limits.context / 4), limits.context / page_tokens);
    const int splits = divide_up(limits.window + compressed, keys_in_split(amd_));
    const int routes = limits.rows * limits.experts_used;
    count([&](Arena& arena) { return take_shares(arena, limits.rows, limits.width); });
    count([&](Arena& arena) { return IndexBuffers(arena, limits.rows, limits.index_heads, limits.context); });
    count([&](Arena& arena) { return SplitBuffers(arena, max_decode_rows, limits.heads, splits); });
    count([&](Arena& arena) { return SampleBuffers(arena, max_decode_rows, limits.vocabulary); });
    for (const Form form : {floats, int8_by_32, int8_by_256})
        count([&](Arena& arena) { return ExpertBuffers(arena, routes, limits.experts, limits.expert_width, form); });
    if (needs_library(limits)) count([&](Arena& arena) { return ExpansionBuffers(arena, limits.approximate_weights); });
    return most;
}

}  // namespace tandem::ops::gpu
