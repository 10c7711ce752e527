#include "models/deepseek4/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/error.h"
#include "base/format.h"
#include "models/deepseek4/tensors.h"

namespace tandem::models {
namespace {

constexpr int max_layers = 256;
constexpr int max_width = 8192;
constexpr int max_vocabulary = 1 << 22;
constexpr int kMaxContext = 1 << 30;
constexpr int max_heads = 1024;
constexpr int max_inner_width = 65536;
constexpr int max_window = 1024;
constexpr int max_top_k = 65536;
constexpr int max_experts_used = 8;
constexpr int max_sinkhorn_rounds = 1000;
constexpr int sqrt_softplus_gating = 4;

// The keys under "deepseek4.". A key without a fallback is required.
class Keys {
public:
    explicit Keys(const gguf::Metadata& metadata) : metadata_(metadata) {}

    static std::string full(std::string_view key) { return fmt::format("deepseek4.{}", key); }

    [[nodiscard]] bool has(std::string_view key) const { return metadata_.contains(full(key)); }

    [[nodiscard]] int integer(std::string_view key, int low, int high,
                              const std::optional<int64_t>& fallback = {}) const {
        const int64_t value = required(key, metadata_.integer(full(key)), fallback);
        if (value >= low && value <= high) return static_cast<int>(value);
        if (low == high) refuse("{} is {}, and only {} is supported", full(key), value, low);
        refuse("{} is {}, outside the supported range of {} to {}", full(key), value, low, high);
    }

    void expect(std::string_view key, int value, const std::optional<int64_t>& fallback = {}) const {
        static_cast<void>(integer(key, value, value, fallback));
    }

    // Finite and greater than `floor`, also as a float.
    [[nodiscard]] double above(std::string_view key, float floor, const std::optional<double>& fallback = {}) const {
        const double value = required(key, metadata_.number(full(key)), fallback);
        if (std::abs(value) <= std::numeric_limits<float>::max() && static_cast<float>(value) > floor) return value;
        refuse("{} is {}, but must be a finite number above {}", full(key), value, floor);
    }

    [[nodiscard]] bool boolean(std::string_view key) const { return required(key, metadata_.boolean(full(key))); }
    [[nodiscard]] std::string_view string(std::string_view key) const {
        return required(key, metadata_.string(full(key)));
    }

    // A scalar stands for every layer. An array may run on into layers that the file leaves out.
    [[nodiscard]] std::vector<double> per_layer(std::string_view key, size_t layers) const {
        std::vector<double> values = required(key, metadata_.numbers(full(key)));
        if (!metadata_.find(full(key))->is_array) return std::vector<double>(layers, values.front());
        if (values.size() < layers) refuse("{} has {} entries for {} layers", full(key), values.size(), layers);
        values.resize(layers);
        return values;
    }

private:
    template <class T>
    static T required(std::string_view key, std::optional<T> value, const std::optional<T>& fallback = {}) {
        if (value) return *std::move(value);
        if (fallback) return *fallback;
        refuse("the model lacks the key {}", full(key));
    }

    const gguf::Metadata& metadata_;
};

// Some converters leave out keys that a tensor's shape implies.
std::optional<int64_t> dimension(const gguf::Container& file, std::string_view tensor, size_t axis) {
    const gguf::Tensor* found = find_tensor(file, tensor);
    if (found == nullptr || axis >= found->dims.size()) return std::nullopt;
    return static_cast<int64_t>(found->dims[axis]);
}

std::optional<int64_t> quotient(std::optional<int64_t> a, std::optional<int64_t> b) {
    return a && b ? std::optional(*a / *b) : std::nullopt;
}

void check_architecture(const gguf::Container& file) {
    const auto architecture = file.metadata.string("general.architecture");
    if (!architecture) refuse("the file is not a model: it lacks the key general.architecture");
    // Only V4.1 has engram tables, which give it away even under V4's architecture name.
    const auto is_engram = [](const gguf::Tensor& tensor) { return tensor.name.find("engram") != std::string::npos; };
    const bool is_v4 = *architecture == "deepseek4";
    if (architecture->starts_with("deepseek41") ||
        (is_v4 && std::any_of(file.tensors.begin(), file.tensors.end(), is_engram))) {
        refuse("the model is DeepSeek V4.1, which has another forward pass; only DeepSeek V4 is supported");
    }
    if (!is_v4) {
        refuse("the model's architecture is '{}'; only deepseek4 (DeepSeek V4) is supported", printable(*architecture));
    }
    if (file.tensors.empty()) refuse("the file holds no tensors, so it cannot be run as a model");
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
    keys.expect("attention.key_length", FixedSizes::kHead);
    keys.expect("attention.value_length", FixedSizes::kHead);
    keys.expect("attention.indexer.key_length", FixedSizes::index_head);
    config.heads = keys.integer("attention.head_count", 1, max_heads);
    config.query_rank = keys.integer("attention.q_lora_rank", 1, max_inner_width);
    config.output_groups =
        keys.integer("attention.output_group_count", 1, config.heads,
                     quotient(config.heads * FixedSizes::kHead, dimension(file, "blk.0.attn_output_a.weight", 0)));
    if (config.heads % config.output_groups != 0) {
        refuse("{} is {}, which does not divide the {} heads", Keys::full("attention.output_group_count"),
               config.output_groups, config.heads);
    }
    config.output_rank = keys.integer("attention.output_lora_rank", 1, max_inner_width,
                                      quotient(dimension(file, "blk.0.attn_output_b.weight", 0), config.output_groups));
    config.window = keys.integer("attention.sliding_window", 1, max_window);
    config.index_heads = keys.integer("attention.indexer.head_count", 1, max_heads);
    config.index_top_k = keys.integer("attention.indexer.top_k", 1, max_top_k);
}

RopeConfig read_rope(const Keys& keys) {
    keys.expect("rope.dimension_count", FixedSizes::kRope);
    if (const std::string_view scaling = keys.string("rope.scaling.type"); scaling != "yarn") {
        refuse("{} is '{}', and only yarn is supported", Keys::full("rope.scaling.type"), printable(scaling));
    }
    constexpr std::string_view kCompressedBase = "attention.compress_rope_freq_base", kEarlyName = "rope.freq_base_swa";
    return {
        .base = keys.above("rope.freq_base", 1),
        .compressed_base =
            keys.above(!keys.has(kCompressedBase) && keys.has(kEarlyName) ? kEarlyName : kCompressedBase, 1),
        .yarn_factor = keys.above("rope.scaling.factor", 0),
        .yarn_context = keys.above("rope.scaling.original_context_length", 0),
        .beta_fast = keys.above("rope.scaling.yarn_beta_fast", 0),
        .beta_slow = keys.above("rope.scaling.yarn_beta_slow", 0),
    };
}

void read_experts(const Keys& keys, Config& config) {
    keys.expect("expert_shared_count", 1);
    keys.expect("expert_gating_func", sqrt_softplus_gating, sqrt_softplus_gating);
    config.experts = keys.integer("expert_count", 1, max_experts);
    config.experts_used = keys.integer("expert_used_count", 1, std::min(max_experts_used, config.experts));
    config.expert_width = keys.integer("expert_feed_forward_length", 1, max_inner_width);
    config.route_scale = static_cast<float>(keys.above("expert_weights_scale", 0));
    config.normalise_routes = keys.boolean("expert_weights_norm");
}

void read_hyper_connections(const gguf::Container& file, const Keys& keys, Config& config) {
    keys.expect("hyper_connection.count", FixedSizes::kStreams,
                quotient(dimension(file, "blk.0.hc_attn_fn.weight", 0), config.width));
    config.sinkhorn_rounds = keys.integer("hyper_connection.sinkhorn_iterations", 1, max_sinkhorn_rounds, 20);
    config.mix_epsilon = static_cast<float>(keys.above("hyper_connection.epsilon", 0, 1e-6));
}

std::vector<int> read_ratios(const gguf::Container& file, const Keys& keys, int layers) {
    constexpr std::string_view kKey = "attention.compress_ratios";
    const std::vector<double> listed = keys.has(kKey) ? keys.per_layer(kKey, layers) : std::vector<double>();
    std::vector<int> ratios;
    for (int i = 0; i < layers; ++i) {
        const auto implied = dimension(file, fmt::format("blk.{}.attn_compressor_ape.weight", i), 1);
        const double ratio = listed.empty() ? static_cast<double>(implied.value_or(0)) : listed[i];
        if (ratio != 0 && ratio != 4 && ratio != 128) {
            refuse("{} is {} for layer {}, and only 0, 4 and 128 are supported", Keys::full(kKey), ratio, i);
        }
        ratios.push_back(static_cast<int>(ratio));
    }
    return ratios;
}

std::vector<float> read_clamps(const Keys& keys, std::string_view key, int layers) {
    std::vector<float> clamps;
    for (const double clamp : keys.per_layer(key, layers)) {
        if (!(clamp >= 0)) refuse("{} holds {}, but a clamp is positive, or 0 for none", Keys::full(key), clamp);
        const bool off = clamp == 0 || clamp > std::numeric_limits<float>::max();
        clamps.push_back(off ? std::numeric_limits<float>::infinity() : static_cast<float>(clamp));
    }
    return clamps;
}

std::vector<LayerConfig> read_layers(const gguf::Container& file, const Keys& keys) {
    const int count = count_layers(file, keys);
    const std::vector<int> ratios = read_ratios(file, keys, count);
    const std::vector<float> expert_clamps = read_clamps(keys, "swiglu_clamp_exp", count);
    const std::vector<float> shared_clamps =
        keys.has("swiglu_clamp_shexp") ? read_clamps(keys, "swiglu_clamp_shexp", count) : expert_clamps;
    std::vector<LayerConfig> layers;
    for (int i = 0; i < count; ++i) {
        const bool hashed = keys.has("hash_layer_count")
                                ? i < keys.integer("hash_layer_count", 0, max_layers)
                                : find_tensor(file, fmt::format("blk.{}.ffn_gate_tid2eid.weight", i)) != nullptr;
        layers.push_back({ratios[i], hashed, expert_clamps[i], shared_clamps[i]});
    }
    return layers;
}

}  // namespace

Config read_config(const gguf::Container& file) {
    check_architecture(file);
    const Keys keys(file.metadata);
    Config config;
    config.name = file.metadata.string("general.name").value_or("DeepSeek V4");
    config.width = keys.integer("embedding_length", 1, max_width);
    config.vocabulary = keys.integer("vocab_size", 1, max_vocabulary, dimension(file, "token_embd.weight", 1));
    config.max_context = keys.integer("context_length", 1, kMaxContext);
    config.norm_epsilon = static_cast<float>(keys.above("attention.layer_norm_rms_epsilon", 0));
    config.rope = read_rope(keys);
    read_attention(file, keys, config);
    read_experts(keys, config);
    read_hyper_connections(file, keys, config);
    config.layers = read_layers(file, keys);
    return config;
}

}  // namespace tandem::models
