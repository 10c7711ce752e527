#include "models/deepseek4/synthetic/drafter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "models/deepseek4/tensors.h"
#include "models/synthetic/generator.h"

namespace tandem::models::deepseek4 {
namespace {

constexpr int drafter_layers = 3, markov_rank = 256;

void describe_drafter(const Config& config, const DrafterDialect& dialect, gguf::Metadata& keys) {
    const std::string prefix = dialect.key_prefix;
    const bool is_v41 = config.version == Version::V41;  // its taps are one layer lower
    std::vector<int32_t> taps;
    for (int back = drafter_layers; back > 0; --back)
        taps.push_back(int(config.layers.size()) - back - int(is_v41) + dialect.tap_offset);
    keys.set("general.architecture", std::string(dialect.architecture));
    keys.set(dialect.layer_count, uint32_t{drafter_layers});
    keys.set(dialect.block_size, uint32_t{5});
    keys.set(dialect.mask_token, uint32_t(config.vocabulary - 1));
    keys.set(dialect.taps, taps);
    keys.set(prefix + "hyper_connection.count", uint32_t{stream_count});
    keys.set(prefix + "dflash.dspark.enabled", uint32_t{1});
    if (!is_v41) return;
    keys.set(prefix + "hyper_connection.single_pass", true);
    keys.set(prefix + "expert_used_count", uint32_t(std::min(config.experts_used, 3)));
}

}  // namespace

gguf::Container make_synthetic_drafter(const gguf::Container& target, const Config& config,
                                       const DrafterDialect& dialect) {
    const size_t least = drafter_layers + size_t(config.version == Version::V41);
    if (config.layers.size() < least || config.layers.back().hash_routed)
        refuse("a synthetic drafter needs a model of {} layers or more, the last with scored routing", least);
    gguf::Container drafter;
    describe_drafter(config, dialect, drafter.metadata);

    const auto named = [](const char* name) { return fmt::format(fmt::runtime(name), drafter_layers - 1); };
    const auto reuse = [&](const std::string& from, const std::string& to) {
        for (const gguf::Tensor& tensor : target.tensors) {
            if (!tensor.name.starts_with(from)) continue;
            const auto is_in_name = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
            if (std::ranges::any_of(std::array{"compressor", "indexer", "engram"}, is_in_name)) continue;
            drafter.tensors.push_back(tensor);
            drafter.tensors.back().name.replace(0, from.size(), to);
        }
    };
    for (int layer = 0, source = int(config.layers.size()) - 1; layer < drafter_layers; ++layer) {
        reuse(fmt::format("blk.{}.", source), fmt::format("{}{}.", dialect.layer_prefix, layer));
        if (source > 0 && !config.layers[source - 1].hash_routed) --source;
    }
    for (const std::string part : {"fn.weight", "base.weight", "scale.weight"})
        if (config.version == Version::V4)
            drafter.tensors.emplace_back(*find_tensor(target, "output_hc_" + part)).name =
                named(dialect.output_mix) + part;
    reuse("output_norm.weight", named(dialect.output_norm));
    reuse("output_norm.weight", dialect.context_norm);

    uint64_t key = 0;
    const auto random = [&](const char* name, gguf::TensorType type, uint64_t inputs, uint64_t outputs, double sigma) {
        drafter.tensors.push_back(synthetic::generated_tensor(
            named(name), type, {inputs, outputs}, synthetic::random_weights(type, ++key * 0x9e3779b97f4a7c15, sigma)));
    };
    const int taps_width = drafter_layers * config.width, features = config.width + markov_rank;
    random(dialect.projection, gguf::TensorType::Q8_0, taps_width, config.width, 1 / std::sqrt(taps_width));
    random(dialect.markov_table, gguf::TensorType::Q8_0, markov_rank, config.vocabulary, 1);
    random(dialect.markov_output, gguf::TensorType::Q8_0, markov_rank, config.vocabulary, 1 / std::sqrt(markov_rank));
    random(dialect.confidence, gguf::TensorType::F16, features, 1, 1 / std::sqrt(features));
    return drafter;
}

}  // namespace tandem::models::deepseek4
