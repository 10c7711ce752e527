// The sizes and constants of a deepseek4 model, read from its file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/gguf/container.h"

namespace tandem::models {

constexpr int max_experts = 1024;  // of a layer

struct LayerConfig {
    int ratio = 0;  // tokens per compressed row: 0 (none), 4 (with an indexer) or 128
    bool hash_routed = false;
    float expert_clamp = 0;  // infinity where the file turns the clamp off
    float shared_clamp = 0;
};

struct RopeConfig {
    double base = 0;
    double compressed_base = 0;
    double yarn_factor = 1;
    double yarn_context = 0;
    double beta_fast = 0;
    double beta_slow = 0;
};

struct DrafterConfig {
    int layers = 0;
    int block = 0;  // rows of its pass, and tokens that it drafts
    int mask_token = 0;
    int experts = 0;        // of a layer. A pruned target has fewer
    std::vector<int> taps;  // the target's layers whose outputs it reads
};

struct Config {
    std::string name;
    int width = 0;  // D
    int vocabulary = 0;
    int max_context = 0;
    int heads = 0;
    int query_rank = 0;
    int output_groups = 0;
    int output_rank = 0;
    int window = 0;
    int index_heads = 0;
    int index_top_k = 0;
    int experts = 0;
    int experts_used = 0;
    int expert_width = 0;  // F
    float route_scale = 0;
    bool normalise_routes = true;
    float norm_epsilon = 0;
    float mix_epsilon = 0;  // of the hyper-connections
    int sinkhorn_rounds = 0;
    RopeConfig rope;
    std::vector<LayerConfig> layers;  // the target's, then a drafter's
    std::optional<DrafterConfig> drafter;

    [[nodiscard]] size_t target_layers() const { return layers.size() - (drafter ? drafter->layers : 0); }
    [[nodiscard]] int experts_in(size_t layer) const { return layer < target_layers() ? experts : drafter->experts; }
    [[nodiscard]] int most_experts() const {
        return drafter && drafter->experts > experts ? drafter->experts : experts;
    }
    // The layers whose experts two owners divide. Placement knows one expert count, so a drafter with another stays
    // on the main device.
    [[nodiscard]] size_t divided_layers() const {
        return drafter && drafter->experts != experts ? target_layers() : layers.size();
    }
};

// The sizes that every file must have, because the operations are built for them.
struct FixedSizes {
    static constexpr int kHead = 512;
    static constexpr int kRope = 64;
    static constexpr int index_head = 128;
    static constexpr int kStreams = 4;
};

// Refuses another architecture, and sizes that are absurd or that the operations are not built for.
Config read_config(const gguf::Container& file);

}  // namespace tandem::models
