// The sizes and constants of a deepseek4 model, read from its file.
#pragma once

#include <optional>
#include <vector>

#include "formats/gguf/container.h"
#include "models/architecture.h"
#include "models/keys.h"
#include "models/rope.h"
#include "ops/deepseek/key_bytes.h"
#include "ops/deepseek/operations.h"

namespace tandem::models::deepseek4 {

constexpr std::string_view architecture_name = "deepseek4";

// Every file must have these sizes, because the operations are built for them.
using ops::deepseek::head_width;
using ops::deepseek::index_width;
using ops::deepseek::rotated_width;
using ops::deepseek::stream_count;
using ops::deepseek::Version;

struct LayerConfig {
    int ratio = 0;  // tokens per compressed row, or 0 for none. V4 has 4, with an indexer, and 128
    bool hash_routed = false;
    float expert_clamp = 0;  // infinity where the file turns the clamp off
    float shared_clamp = 0;
    int experts = 0;  // pruning may leave each layer another number
};

struct RopeConfig {
    double base = 0;
    double compressed_base = 0;  // of the layers with compressed rows, which alone use YaRN
    Yarn yarn;
};

struct DrafterConfig : DrafterSizes {
    int mask_token = 0;
    std::vector<int> taps;  // the target's layers whose outputs it reads
};

struct Config : Dimensions {
    Version version = Version::V4;
    int heads = 0;
    int query_rank = 0;
    int output_groups = 0;
    int output_rank = 0;
    int window = 0;
    int index_heads = 0;
    int index_top_k = 0;
    int index_ratio = 4;  // the least ratio of a layer with an indexer
    float route_scale = 0;
    bool normalise_routes = true;
    float norm_epsilon = 0;
    float mix_epsilon = 0;  // of the hyper-connections
    int sinkhorn_rounds = 0;
    RopeConfig rope;
    std::vector<LayerConfig> layers;  // the target's, then a drafter's
    std::optional<DrafterConfig> drafter;

    [[nodiscard]] int target_layers() const { return int(layers.size()) - (drafter ? drafter->layers : 0); }
    // The first position at which the indexer leaves a compressed row out.
    [[nodiscard]] int first_selecting_position() const { return index_ratio * (index_top_k + 1) - 1; }
};

// Refuses sizes that are absurd, or that the operations are not built for.
Config read_config(const gguf::Container& file);

// V4.1 has these parts too.
void check_rope_scaling(const Keys& keys);
Config read_shared_config(const gguf::Container& file, const Keys& keys, Version version);

}  // namespace tandem::models::deepseek4
