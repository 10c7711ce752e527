#include "models/deepseek4/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/error.h"
#include "base/format.h"
#include "models/deepseek4/tensors.h"

namespace tandem::models::deepseek4 {
namespace {

constexpr int max_window = 1024;
constexpr int max_top_k = 65536;
constexpr int max_sinkhorn_rounds = 1000;
constexpr int sqrt_softplus_gating = 4;

std::optional<int64_t> dimension(const gguf::Container& file, std::string_view tensor, size_t axis) {
    return dimension_of(find_tensor(file, tensor), axis);
}

std::optional<int64_t> quotient(std::optional<int64_t> a, std::optional<int64_t> b) {
    return a && b ? std::optional(*a / *b) : std::nullopt;
}

// `block_count` includes the layers for multi-token prediction only where the file has them.
int count_layers(const gguf::Container& file, const Keys& keys) {
    const int blocks = keys.integer("block_count", 1, max_layers);
    const int main_layers = blocks - keys.integer("nextn_predict_layers", 0, max_layers, 0);
    const bool included =
        main_layers > 0 && file.find(fmt::format("blk.{}.nextn.eh_proj.weight", main_layers)) != nullptr;
    return included ? main_layers : blocks;
}

void read_attention(const gguf::Container& file, const Keys& keys, Config& config) {
    keys.expect("attention.head_count_kv", 1);
    keys.expect("attention.key_length", head_width);
    keys.expect("attention.value_length", head_width);
    keys.expect("attention.indexer.key_length", index_width);
    config.heads = keys.integer("attention.head_count", 1, max_heads);
    config.query_rank = keys.integer("attention.q_lora_rank", 1, max_inner_width);
    config.output_groups =
        keys.integer("attention.output_group_count", 1, config.heads,
                     quotient(config.heads * head_width, dimension(file, "blk.0.attn_output_a.weight", 0)));
    if (config.heads % config.output_groups != 0) {
        refuse("{} is {}, which does not divide the {} heads", keys.full("attention.output_group_count"),
               config.output_groups, config.heads);
    }
    config.output_rank = keys.integer("attention.output_lora_rank", 1, max_inner_width,
                                      quotient(dimension(file, "blk.0.attn_output_b.weight", 0), config.output_groups));
    config.window = keys.integer("attention.sliding_window", 1, max_window);
    config.index_heads = keys.integer("attention.indexer.head_count", 1, max_heads);
    config.index_top_k = keys.integer("attention.indexer.top_k", 1, max_top_k);
}

RopeConfig read_rope(const Keys& keys) {
    keys.expect("rope.dimension_count", rotated_width);
    constexpr std::string_view compressed_key = "attention.compress_rope_freq_base", early_key = "rope.freq_base_swa";
    return {
        .base = keys.above("rope.freq_base", 1),
        .compressed_base = keys.above(!keys.has(compressed_key) && keys.has(early_key) ? early_key : compressed_key, 1),
        .yarn = {.factor = keys.above("rope.scaling.factor", 0),
                 .context = keys.above("rope.scaling.original_context_length", 0),
                 .beta_fast = keys.above("rope.scaling.yarn_beta_fast", 0),
                 .beta_slow = keys.above("rope.scaling.yarn_beta_slow", 0)},
    };
}

void read_experts(const Keys& keys, Config& config) {
    keys.expect("expert_shared_count", 1);
    keys.expect("expert_gating_func", sqrt_softplus_gating, sqrt_softplus_gating);
    config.experts = keys.integer("expert_count", 1, ops::max_experts);
    config.experts_used = keys.integer("expert_used_count", 1, std::min(ops::max_experts_used, config.experts));
    config.expert_width = keys.integer("expert_feed_forward_length", 1, max_inner_width);
    config.route_scale = static_cast<float>(keys.above("expert_weights_scale", 0));
    config.normalise_routes = keys.boolean("expert_weights_norm");
}

void read_hyper_connections(const gguf::Container& file, const Keys& keys, Config& config) {
    keys.expect("hyper_connection.count", stream_count,
                quotient(dimension(file, "blk.0.hc_attn_fn.weight", 0), config.width));
    config.sinkhorn_rounds = keys.integer("hyper_connection.sinkhorn_iterations", 1, max_sinkhorn_rounds, 20);
    config.mix_epsilon = static_cast<float>(keys.above("hyper_connection.epsilon", 0, 1e-6));
}

std::vector<int> read_ratios(const gguf::Container& file, const Keys& keys, int layers, Version version) {
    constexpr std::string_view key = "attention.compress_ratios";
    const auto [low, high] = version == Version::V4 ? std::pair(4, 128) : std::pair(1, 2);
    const std::vector<double> listed = keys.has(key) ? keys.per_layer(key, layers) : std::vector<double>();
    std::vector<int> ratios;
    for (int i = 0; i < layers; ++i) {
        const auto implied = dimension(file, fmt::format("blk.{}.attn_compressor_ape.weight", i), 1);
        const double ratio = listed.empty() ? static_cast<double>(implied.value_or(0)) : listed[i];
        if (ratio != 0 && ratio != low && ratio != high) {
            refuse("{} is {} for layer {}, and only 0, {} and {} are supported", keys.full(key), ratio, i, low, high);
        }
        ratios.push_back(static_cast<int>(ratio));
    }
    return ratios;
}

std::vector<float> read_clamps(const Keys& keys, std::string_view key, int layers) {
    std::vector<float> clamps;
    for (const double clamp : keys.per_layer(key, layers)) {
        if (!(clamp >= 0)) refuse("{} holds {}, but a clamp is positive, or 0 for none", keys.full(key), clamp);
        const bool off = clamp == 0 || clamp > std::numeric_limits<float>::max();
        clamps.push_back(off ? std::numeric_limits<float>::infinity() : static_cast<float>(clamp));
    }
    return clamps;
}

std::vector<LayerConfig> read_layers(const gguf::Container& file, const Keys& keys, const Config& config) {
    const int count = count_layers(file, keys);
    const std::vector<int> ratios = read_ratios(file, keys, count, config.version);
    const std::vector<float> expert_clamps = read_clamps(keys, "swiglu_clamp_exp", count);
    const std::vector<float> shared_clamps =
        keys.has("swiglu_clamp_shexp") ? read_clamps(keys, "swiglu_clamp_shexp", count) : expert_clamps;
    std::vector<LayerConfig> layers;
    for (int i = 0; i < count; ++i) {
        const bool hashed = keys.has("hash_layer_count")
                                ? i < keys.integer("hash_layer_count", 0, max_layers)
                                : find_tensor(file, fmt::format("blk.{}.ffn_gate_tid2eid.weight", i)) != nullptr;
        // Files with a different number of experts in each layer keep the unpruned number in expert_count.
        const int64_t held = dimension(file, fmt::format("blk.{}.ffn_gate_exps.weight", i), 2).value_or(config.experts);
        const auto experts = int(std::clamp<int64_t>(held, config.experts_used, config.experts));
        layers.push_back({ratios[i], hashed, expert_clamps[i], shared_clamps[i], experts});
    }
    return layers;
}

}  // namespace

void check_rope_scaling(const Keys& keys) {
    if (const std::string_view scaling = keys.string("rope.scaling.type"); scaling != "yarn") {
        refuse("{} is '{}', and only yarn is supported", keys.full("rope.scaling.type"), printable(scaling));
    }
}

Config read_config(const gguf::Container& file) {
    const Keys keys(file.metadata, architecture_name);
    Config config = read_shared_config(file, keys, Version::V4);
    check_rope_scaling(keys);
    return config;
}

Config read_shared_config(const gguf::Container& file, const Keys& keys, Version version) {
    Config config;
    config.version = version;
    config.name =
        file.metadata.string("general.name").value_or(version == Version::V4 ? "DeepSeek V4" : "DeepSeek V4.1");
    config.width = keys.integer("embedding_length", 1, max_width);
    config.vocabulary = keys.integer("vocab_size", 1, max_vocabulary, dimension(file, "token_embd.weight", 1));
    config.max_context = keys.integer("context_length", 1, max_context_length);
    config.norm_epsilon = static_cast<float>(keys.above("attention.layer_norm_rms_epsilon", 0));
    config.rope = read_rope(keys);
    read_attention(file, keys, config);
    read_experts(keys, config);
    read_hyper_connections(file, keys, config);
    config.layers = read_layers(file, keys, config);
    config.experts = std::ranges::max(config.layers, {}, &LayerConfig::experts).experts;
    return config;
}

}  // namespace tandem::models::deepseek4
