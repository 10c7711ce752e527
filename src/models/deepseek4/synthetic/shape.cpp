#include "models/deepseek4/synthetic/shape.h"

#include <algorithm>

#include "base/error.h"
#include "models/synthetic/builder.h"

namespace tandem::models::deepseek4 {

Shape preset_shape(std::string_view name) {
    if (name == "full") return {};
    if (name == "slice") return {.layers = 5, .vocabulary = 1024, .experts = 16};
    return {.layers = 6,
            .width = 512,
            .vocabulary = 384,
            .heads = 8,
            .output_groups = 2,
            .query_rank = 256,
            .output_rank = 128,
            .experts = 16,
            .expert_width = 256,
            .window = 32,
            .index_heads = 16,
            .top_k = 8,
            .yarn_context = 256};
}

Shape shape_of(const SyntheticOptions& options, Shape preset) {
    Shape shape = std::move(preset);
    shape.preset = options.preset;
    shape.seed = options.seed;
    shape.types_name = options.types;
    if (!options.types.empty() && options.experts == SyntheticExperts::Q4)
        refuse("give --experts or --types, not both");
    shape.types = type_mix(!options.types.empty()                    ? options.types
                           : options.experts == SyntheticExperts::Q4 ? "q4"
                                                                     : "q2");
    synthetic::replace_size(shape.layers, options.layers, "layer count", 1, 256);
    synthetic::replace_size(shape.experts, options.expert_count, "expert count", Shape::experts_used, 1024);
    synthetic::replace_size(shape.top_k, options.top_k, "top-k", 1, 65536);
    return shape;
}

gguf::Metadata describe(const Shape& shape) {
    std::vector<int32_t> ratios(shape.layers + 1);  // the last is for the prediction layer, which the file leaves out
    for (uint32_t i = 0; i < shape.layers; ++i) ratios[i] = static_cast<int32_t>(Shape::ratio(i));

    gguf::Metadata keys;
    keys.set("general.architecture", "deepseek4");
    keys.set("general.type", "model");
    keys.set("general.sampling.top_p", 1.0f);
    keys.set("general.sampling.temp", 1.0f);
    keys.set("general.name", fmt::format("Synthetic DeepSeek V4 Flash ({}{}{}, seed {})", shape.preset,
                                         shape.types_name.empty() ? "" : ", ", shape.types_name, shape.seed));
    keys.set("general.size_label", shape.preset == "full" ? "256x8.4B" : shape.preset);
    keys.set("general.license", "mit");
    keys.set("deepseek4.block_count", shape.layers);
    keys.set("deepseek4.context_length", 1048576U);
    keys.set("deepseek4.embedding_length", shape.width);
    keys.set("deepseek4.attention.head_count", shape.heads);
    keys.set("deepseek4.attention.head_count_kv", 1U);
    keys.set("deepseek4.rope.scaling.type", "yarn");
    keys.set("deepseek4.rope.scaling.factor", 16.0f);
    keys.set("deepseek4.rope.scaling.original_context_length", shape.yarn_context);
    keys.set("deepseek4.rope.scaling.yarn_beta_fast", 32.0f);
    keys.set("deepseek4.rope.scaling.yarn_beta_slow", 1.0f);
    keys.set("deepseek4.rope.freq_base", 10000.0f);
    keys.set("deepseek4.attention.layer_norm_rms_epsilon", 1e-6f);
    keys.set("deepseek4.expert_used_count", Shape::experts_used);
    keys.set("deepseek4.expert_gating_func", 4U);  // sqrt(softplus)
    keys.set("deepseek4.attention.key_length", uint32_t{head_width});
    keys.set("deepseek4.attention.value_length", uint32_t{head_width});
    if (shape.types.file_type != 0) keys.set("general.file_type", shape.types.file_type);
    keys.set("deepseek4.vocab_size", shape.vocabulary);
    keys.set("deepseek4.rope.dimension_count", uint32_t{rotated_width});
    keys.set("deepseek4.attention.q_lora_rank", shape.query_rank);
    keys.set("deepseek4.attention.output_lora_rank", shape.output_rank);
    keys.set("deepseek4.attention.output_group_count", shape.output_groups);
    keys.set("deepseek4.attention.compress_ratios", ratios);
    keys.set("deepseek4.attention.compress_rope_freq_base", 160000.0f);
    keys.set("deepseek4.expert_feed_forward_length", shape.expert_width);
    keys.set("deepseek4.expert_count", shape.experts);
    keys.set("deepseek4.expert_shared_count", 1U);
    keys.set("deepseek4.expert_weights_scale", 1.5f);
    keys.set("deepseek4.hash_layer_count", std::min(shape.hash_layers, shape.layers));
    keys.set("deepseek4.expert_weights_norm", true);
    keys.set("deepseek4.swiglu_clamp_exp", std::vector<float>(shape.layers, 10.0f));
    keys.set("deepseek4.attention.sliding_window", shape.window);
    keys.set("deepseek4.attention.indexer.head_count", shape.index_heads);
    keys.set("deepseek4.attention.indexer.key_length", uint32_t{index_width});
    keys.set("deepseek4.attention.indexer.top_k", shape.top_k);
    keys.set("deepseek4.nextn_predict_layers", 1U);
    keys.set("deepseek4.hyper_connection.count", uint32_t{stream_count});
    keys.set("deepseek4.hyper_connection.sinkhorn_iterations", 20U);
    keys.set("deepseek4.hyper_connection.epsilon", 1e-6f);
    keys.set("general.quantization_version", 2U);
    return keys;
}

}  // namespace tandem::models::deepseek4
