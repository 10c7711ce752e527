#include "models/deepseek4/drafter_file.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/format.h"
#include "formats/quant/dequantise.h"
#include "models/keys.h"

namespace tandem::models::deepseek4 {
namespace {

constexpr int max_drafter_layers = 3;
constexpr int max_taps = 4;
constexpr int max_block = 7;

constexpr DrafterDialect dialects[] = {
    {"deepseek4-dflash-draft", "deepseek4-dflash-draft.", "deepseek4-dflash-draft.block_count",
     "deepseek4-dflash-draft.dflash.block_size", "deepseek4-dflash-draft.dflash.mask_token_id",
     "deepseek4-dflash-draft.dflash.capture_layer_ids", 0, "blk.", "dflash.fc.weight", "dflash.hidden_norm.weight",
     "output_hc_", "output_norm.weight", "dflash.dspark.markov.w1", "dflash.dspark.markov.w2",
     "dflash.dspark.confidence.weight", "dflash.dspark.confidence.bias"},
    {"deepseek4-dspark", "dspark.", "dspark.stage_count", "dspark.block_size", "dspark.noise_token_id",
     "dspark.target_layer_ids", 0, "mtp.", "mtp.0.main_proj.weight", "mtp.0.main_norm.weight", "mtp.{}.hc_head_",
     "mtp.{}.norm.weight", "mtp.{}.markov_head.markov_w1.weight", "mtp.{}.markov_head.markov_w2.weight",
     "mtp.{}.confidence_head.proj.weight", "mtp.{}.confidence_head.proj.bias"},
    {"dflash", "dflash.", "dflash.block_count", "dflash.block_size", "tokenizer.ggml.mask_token_id",
     "dflash.target_layers", 1, "blk.", "fc.weight", "enc.output_norm.weight", "output_hc_", "output_norm.weight",
     "markov_w1.weight", "markov_w2.weight", "conf_proj.weight", "conf_proj.bias"},
    {"deepseek4-dspark", "deepseek4.dspark.", "deepseek4.dspark.layer_count", "deepseek4.dspark.block_size",
     "deepseek4.dspark.noise_token_id", "deepseek4.dspark.target_layers", 0, "dspark.", "dspark.main_proj.weight",
     "dspark.main_norm.weight", "dspark.hc_head_", "dspark.norm.weight", "dspark.markov_w1.weight",
     "dspark.markov_w2.weight", "dspark.conf_proj.weight", "dspark.conf_proj.bias"},
};

const DrafterDialect& dialect_of(const gguf::Container& file, Version target) {
    const gguf::Metadata& keys = file.metadata;
    const std::string architecture(keys.string("general.architecture").value_or(""));
    const auto is_set = [&](const std::string& key) {
        return keys.contains(key) && keys.find(key)->type == gguf::ValueType::Bool ? *keys.boolean(key)
                                                                                   : keys.integer(key).value_or(0) != 0;
    };
    const bool marks_v41 = is_set("dflash.hyper_connection.single_pass");
    const bool is_v41 = marks_v41 || architecture.starts_with("deepseek41") || is_set("dflash.dsv41_semantics") ||
                        is_set(architecture + ".dflash.dsv41_semantics");
    if (is_v41 && target == Version::V4) refuse("it is for DeepSeek V4.1, whose drafters compute otherwise");
    if (is_v41 && (architecture != "dflash" || !marks_v41))
        refuse("it is a V4.1 drafter in the dialect of lucebox or of a branch; only mainline llama.cpp's is supported");
    if (file.find("mtp.0.e_proj.weight") != nullptr) refuse("it is the older one-layer MTP drafter, not DSpark");
    // Two dialects have the same architecture name, so the keys and tensors decide.
    const auto evidence = [&](const DrafterDialect& dialect) {
        if (dialect.architecture != architecture) return 0;
        return 1 + int(keys.contains(dialect.taps)) + int(file.find(dialect.projection) != nullptr);
    };
    const auto* found = std::ranges::max_element(dialects, {}, evidence);
    if (evidence(*found) == 0) refuse("its architecture is '{}', which is no DSpark drafter", printable(architecture));
    if (architecture == "dflash" && !is_set("dflash.hyper_connection.count"))
        refuse("it has no hyper-connections, so it is for another family of models");
    if (architecture == "deepseek4-dflash-draft" && !is_set(architecture + ".dflash.dspark.enabled"))
        refuse("it lacks DSpark's heads");
    if (!is_v41 && target == Version::V41) refuse("it is for DeepSeek V4, whose drafters compute otherwise");
    if (file.find("d2t") != nullptr) refuse("it has a reduced vocabulary, which is not supported");
    return *found;
}

int integer_key(const gguf::Metadata& keys, std::string_view key, int low, int high) {
    const std::optional<int64_t> value = keys.integer(key);
    if (!value) refuse("it lacks the key {}", key);
    if (*value < low || *value > high) refuse("{} is {}, but this model needs {} to {}", key, *value, low, high);
    return int(*value);
}

// The tensors' shapes show the other sizes.
void check_sizes(const gguf::Metadata& keys, const std::string& prefix, const Config& config) {
    const std::pair<const char*, double> sizes[] = {{"embedding_length", config.width},
                                                    {"vocab_size", config.vocabulary},
                                                    {"expert_used_count", config.drafter->experts_used},
                                                    {"expert_weights_scale", config.route_scale},
                                                    {"attention.sliding_window", config.window},
                                                    {"attention.layer_norm_rms_epsilon", config.norm_epsilon},
                                                    {"rope.freq_base", config.rope.base},
                                                    {"hyper_connection.sinkhorn_iterations", config.sinkhorn_rounds},
                                                    {"hyper_connection.epsilon", config.mix_epsilon}};
    for (const auto& [key, wanted] : sizes)
        if (const double value = keys.number(prefix + key).value_or(wanted); !(std::abs(value / wanted - 1) < 1e-6))
            refuse("{}{} is {:g}, but the model's is {:g}", prefix, key, value, wanted);
}

LayerConfig layer_config(const gguf::Metadata& keys, const std::string& prefix, size_t layer, const Config& config) {
    const auto clamps = keys.numbers(prefix + "swiglu_clamp_exp").value_or(std::vector<double>());
    const double clamp =
        clamps.empty() ? config.layers.back().expert_clamp : clamps[std::min(layer, clamps.size() - 1)];
    const float limit = clamp > 0 && clamp < 1e38 ? float(clamp) : std::numeric_limits<float>::infinity();
    return {0, false, limit, limit};
}

DrafterConfig read_drafter(const gguf::Metadata& keys, const DrafterDialect& dialect, const Config& config) {
    const bool other_spelling = !keys.contains(dialect.layer_count) && keys.contains("dspark.n_layers");
    DrafterConfig drafter;
    drafter.kind = "dspark";
    drafter.layers = integer_key(keys, other_spelling ? "dspark.n_layers" : dialect.layer_count, 1, max_drafter_layers);
    drafter.block = integer_key(keys, dialect.block_size, 1, max_block);
    drafter.mask_token = integer_key(keys, dialect.mask_token, 0, config.vocabulary - 1);
    const bool is_v41 = config.version == Version::V41;
    drafter.experts_used =
        is_v41 ? integer_key(keys, "dflash.expert_used_count", 1, config.experts_used) : config.experts_used;
    for (const int64_t listed : keys.integers(dialect.taps).value_or(std::vector<int64_t>())) {
        // Half-depth prefill runs V4.1's last layer on too few rows to tap its output.
        if (listed < dialect.tap_offset || listed - dialect.tap_offset >= std::ssize(config.layers) - int(is_v41))
            refuse("{} names layer {}, but the model has {} layers", dialect.taps, listed, config.layers.size());
        if (std::ranges::count(drafter.taps, listed - dialect.tap_offset) > 0)
            refuse("{} repeats a layer", dialect.taps);
        drafter.taps.push_back(int(listed - dialect.tap_offset));
    }
    if (drafter.taps.empty() || drafter.taps.size() > max_taps)
        refuse("{} must name 1 to {} layers", dialect.taps, max_taps);
    return drafter;
}

// Not every dialect has a key for it.
int count_drafter_experts(const gguf::Container& file, const DrafterDialect& dialect, int layer, const Config& config) {
    const gguf::Tensor* gate = file.find(fmt::format("{}{}.ffn_gate_exps.weight", dialect.layer_prefix, layer));
    if (gate == nullptr || gate->dims.size() != 3) return config.experts;
    const uint64_t experts = gate->dims[2];
    const int used = config.drafter->experts_used;
    if (experts < uint64_t(used) || experts > ops::max_experts)
        refuse("it has {} experts, but this model needs {} to {}", experts, used, ops::max_experts);
    return int(experts);
}

DrafterTensors find_heads(const gguf::Container& file, const Finder& find, const DrafterDialect& dialect,
                          const Config& config, const Tensors& target) {
    const DrafterConfig& drafter = *config.drafter;
    const auto named = [&](const char* name) { return fmt::format(fmt::runtime(name), drafter.layers - 1); };
    const auto first_dimension = [&](const char* name, int otherwise) {
        const gguf::Tensor* tensor = file.find(named(name));
        return tensor != nullptr ? int(std::min<uint64_t>(tensor->dims[0], 1 << 16)) : otherwise;
    };
    const Finder::Shape token_rows{config.width, config.vocabulary};
    const int rank = first_dimension(dialect.markov_table, 0);

    DrafterTensors tensors;
    tensors.projection =
        find.as("draft projection").matrix(dialect.projection, {int(drafter.taps.size()) * config.width, config.width});
    tensors.context_norm = find.vector(dialect.context_norm, config.width);
    tensors.output_mix = find_output_mix(find, named(dialect.output_mix), named(dialect.output_norm), config);
    tensors.embedding = file.find("token_embd.weight") != nullptr
                            ? find.as("draft token_embd").embedding("token_embd.weight", token_rows)
                            : target.embedding;
    tensors.output = file.find("output.weight") != nullptr ? find.as("draft output").matrix("output.weight", token_rows)
                                                           : target.output;
    tensors.markov_table = find.as("markov_w1").embedding(named(dialect.markov_table), {rank, config.vocabulary});
    tensors.markov_output = find.as("markov_w2").matrix(named(dialect.markov_output), {rank, config.vocabulary});
    if (const int inputs = first_dimension(dialect.confidence, 0); inputs > 0)
        tensors.confidence =
            find.as("confidence")
                .matrix(named(dialect.confidence), {config.width + (inputs == config.width ? 0 : rank), 1});
    if (file.find(named(dialect.confidence_bias)) != nullptr)
        tensors.confidence_bias = quant::dequantise(*find.vector(named(dialect.confidence_bias), 1).tensor).front();
    return tensors;
}

}  // namespace

std::span<const DrafterDialect> drafter_dialects() { return dialects; }

const DrafterDialect& mainline_drafter_dialect() {
    return *std::ranges::find(dialects, std::string_view("dflash"), &DrafterDialect::architecture);
}

void add_drafter(const gguf::Container& file, Config& config, Tensors& tensors) {
    try {
        const DrafterDialect& dialect = dialect_of(file, config.version);
        const int first = config.target_layers();
        config.drafter = read_drafter(file.metadata, dialect, config);
        check_sizes(file.metadata, dialect.key_prefix, config);
        for (int layer = 0; layer < config.drafter->layers; ++layer) {
            config.layers.push_back(layer_config(file.metadata, dialect.key_prefix, layer, config));
            config.layers.back().experts = count_drafter_experts(file, dialect, layer, config);
        }
        const Finder find(file, tensors.list, find_tensor);
        tensors.drafter = find_heads(file, find, dialect, config, tensors);
        for (int layer = 0; layer < config.drafter->layers; ++layer) {
            const Finder in_layer = find.in_layer(first + layer, fmt::format("{}{}.", dialect.layer_prefix, layer));
            tensors.layers.push_back(find_layer(in_layer, config, first + layer, config.experts_used));
        }
    } catch (const InputError& error) {
        refuse("the drafter does not suit this model: {}", error.what());
    }
}

}  // namespace tandem::models::deepseek4
