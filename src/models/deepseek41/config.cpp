#include "models/deepseek41/config.h"

#include "base/error.h"

namespace tandem::models::deepseek41 {
namespace {

constexpr std::string_view row_sources_key = "attention.kv_source_layers";
constexpr std::string_view index_sources_key = "attention.indexer.source_layers";
constexpr std::string_view candidate_source_key = "attention.indexer.candidate_source_layer";

std::vector<int> read_sources(const Keys& keys, std::string_view key, const Config& config) {
    std::vector<int> sources;
    for (const int64_t layer : keys.integers(key)) {
        if (layer < 0 || layer >= std::ssize(config.layers))
            refuse("{} names layer {}, but the model has {} layers", keys.full(key), layer, config.layers.size());
        if (config.layers[layer].ratio == 0) refuse("{} names layer {}, whose ratio is 0", keys.full(key), layer);
        sources.push_back(int(layer));
    }
    if (sources.empty()) refuse("{} is empty", keys.full(key));
    std::ranges::sort(sources);
    return sources;
}

void check_sources(const Keys& keys, const Config& config) {
    int source_ratio = 0;
    for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
        const int ratio = config.layers[layer].ratio;
        if (config.makes_rows(layer)) source_ratio = ratio;
        if (ratio != 0 && ratio != source_ratio)
            refuse("layer {} has the ratio {}, but {} gives it no source of that ratio", layer, ratio,
                   keys.full(row_sources_key));
        if (config.makes_rows(layer) && !config.selects(layer))
            refuse("layer {} makes compressed rows, but {} does not name it", layer, keys.full(index_sources_key));
    }
}

void read_candidates(const Keys& keys, Config& config) {
    const int source = config.candidate_source = std::max(keys.integer(candidate_source_key, INT_MIN, INT_MAX, -1), -1);
    if (source < 0) return;
    if (!config.selects(source))
        refuse("{} is {}, but {} does not name that layer", keys.full(candidate_source_key), source,
               keys.full(index_sources_key));
    for (const int later : config.index_sources)
        if (later > source && config.layers[later].ratio != config.layers[source].ratio)
            refuse("{} is {}, whose ratio is not that of the index source {}", keys.full(candidate_source_key), source,
                   later);
    config.candidate_blocks = keys.integer("attention.indexer.candidate_top_k_blocks", 1, 16384);
    config.candidate_block_rows = keys.integer("attention.indexer.candidate_block_size", 1, 1024);
    if ((config.candidate_blocks - 1) * config.candidate_block_rows + 1 < config.index_top_k)
        refuse("{} candidate blocks of {} rows may not hold the {} rows that a layer selects", config.candidate_blocks,
               config.candidate_block_rows, config.index_top_k);
}

}  // namespace

Config read_config(const gguf::Container& file) {
    Config config;
    config.dialect = dialect_of(file);
    const Keys keys = keys_of(file, config.dialect);
    static_cast<deepseek4::Config&>(config) = deepseek4::read_shared_config(file, keys, Version::V41);
    if (config.dialect == Dialect::Mainline) deepseek4::check_rope_scaling(keys);
    keys.expect("hash_layer_count", 0, 0);
    config.row_sources = read_sources(keys, row_sources_key, config);
    config.index_sources = read_sources(keys, index_sources_key, config);
    check_sources(keys, config);
    for (const int source : config.row_sources)
        config.index_ratio = std::min(config.index_ratio, config.layers[source].ratio);
    read_candidates(keys, config);
    config.engram = read_engram_hash(keys, config.dialect, config.target_layers(), config.vocabulary);
    return config;
}

}  // namespace tandem::models::deepseek41
