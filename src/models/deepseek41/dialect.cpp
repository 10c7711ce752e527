#include "models/deepseek41/dialect.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::models::deepseek41 {
namespace {

// ds4 keeps the names of the checkpoint's configuration.
constexpr Keys::Rename ds4_names[] = {
    {"block_count", "num_hidden_layers"},
    {"embedding_length", "hidden_size"},
    {"context_length", "max_position_embeddings"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.head_count_kv", "num_key_value_heads"},
    {"attention.key_length", "head_dim"},
    {"attention.value_length", "head_dim"},
    {"attention.q_lora_rank", "q_lora_rank"},
    {"attention.output_group_count", "o_groups"},
    {"attention.output_lora_rank", "o_lora_rank"},
    {"attention.sliding_window", "sliding_window"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {"attention.compress_ratios", "compress_ratios"},
    {"attention.compress_rope_freq_base", "compress_rope_theta"},
    {"attention.kv_source_layers", "kv_source_layer_ids"},
    {"attention.indexer.head_count", "index_n_heads"},
    {"attention.indexer.key_length", "index_head_dim"},
    {"attention.indexer.top_k", "index_topk"},
    {"attention.indexer.source_layers", "index_source_layer_ids"},
    {"attention.indexer.candidate_source_layer", "candidate_source_layer_id"},
    {"attention.indexer.candidate_top_k_blocks", "candidate_topk_blocks"},
    {"attention.indexer.candidate_block_size", "candidate_block_size"},
    {"rope.dimension_count", "qk_rope_head_dim"},
    {"rope.freq_base", "rope_theta"},
    {"rope.scaling.factor", "rope_scaling.factor"},
    {"rope.scaling.original_context_length", "rope_scaling.original_max_position_embeddings"},
    {"rope.scaling.yarn_beta_fast", "rope_scaling.beta_fast"},
    {"rope.scaling.yarn_beta_slow", "rope_scaling.beta_slow"},
    {"expert_count", "n_routed_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_shared_count", "n_shared_experts"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {"expert_weights_scale", "routed_scaling_factor"},
    {"expert_weights_norm", "norm_topk_prob"},
    {"swiglu_clamp_exp", "swiglu_limit"},
    {"hyper_connection.count", "hc_mult"},
    {"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"},
    {"hyper_connection.epsilon", "hc_eps"},
    {"ple.layers", "engram.layer_ids"},
    {"ple.layer_multipliers", "engram.multipliers"},
    {"ple.head_vocab_sizes", "engram.primes"},
};

}  // namespace

Dialect dialect_of(const gguf::Container& file) {
    const Keys keys(file.metadata, architecture_name);
    const auto has_tensor = [&](std::string_view part) {
        return std::ranges::any_of(
            file.tensors, [&](const gguf::Tensor& tensor) { return tensor.name.find(part) != std::string::npos; });
    };
    const auto refuse_as = [](const char* dialect) {
        refuse(
            "the model is DeepSeek V4.1 in the dialect of {}; only those of mainline llama.cpp and ds4 are supported",
            dialect);
    };
    if (keys.has("hidden_size")) return Dialect::Ds4;
    if (keys.has("ple.layers")) return Dialect::Mainline;
    if (keys.has("engram.file") || has_tensor("engram_token_map")) refuse_as("AtomicChat and of ISTA's first files");
    if (keys.has("engram.layers")) refuse_as("Project Maya");
    if (keys.has("engram.layer_ids") || has_tensor("engram_wkv"))
        refuse_as("ik_llama.cpp, lucebox and llama.cpp's PR 28696");
    return Dialect::Mainline;
}

Keys keys_of(const gguf::Container& file, Dialect dialect) {
    return {file.metadata, architecture_name, dialect == Dialect::Ds4 ? ds4_names : std::span<const Keys::Rename>()};
}

}  // namespace tandem::models::deepseek41
