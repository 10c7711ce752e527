#include "models/deepseek41/synthetic.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "models/deepseek4/synthetic/layer_builder.h"
#include "models/deepseek4/synthetic/vocabulary.h"
#include "models/deepseek41/config.h"
#include "models/synthetic/numbers.h"

namespace tandem::models::deepseek41 {
namespace {

constexpr uint32_t least_layers = 6, longest_ngram = 4, ngram_heads = 8,
                   table_columns = (longest_ngram - 1) * ngram_heads;

// The roles follow the real model's pattern at any depth: two layers with a window only, ratio 2 up to the middle, and
// then ratio 1.
struct Shape : deepseek4::Shape {
    std::vector<uint32_t> row_sources, index_sources, engram_layers;
    uint32_t candidate_blocks = 2048;
    std::vector<uint64_t> primes;

    [[nodiscard]] uint32_t ratio_of(uint32_t layer) const { return layer < 2 ? 0 : layer < layers / 2 ? 2 : 1; }
};

std::vector<uint64_t> primes_from(uint64_t first, size_t count) {
    std::vector<uint64_t> primes;
    for (uint64_t n = first; primes.size() < count; ++n) {
        uint64_t divisor = 2;
        while (divisor * divisor <= n && n % divisor != 0) ++divisor;
        if (divisor * divisor > n) primes.push_back(n);
    }
    return primes;
}

deepseek4::Shape sizes_of(std::string_view size) {
    deepseek4::Shape sizes = deepseek4::preset_shape(size);
    sizes.hash_layers = 0;
    sizes.layers = size == "full" ? 40 : size == "slice" ? least_layers : 10;
    if (size == "tiny") return sizes;
    sizes.width = 5120;
    sizes.query_rank = 1280;
    sizes.expert_width = 2304;
    sizes.index_heads = 32;
    if (size == "full") sizes.experts = 384;
    return sizes;
}

Shape shape_of(const SyntheticOptions& options) {
    const std::string_view size = std::string_view(options.preset).substr(std::string_view("v41-").size());
    Shape shape;
    static_cast<deepseek4::Shape&>(shape) = deepseek4::shape_of(options, sizes_of(size));
    synthetic::replace_size(shape.layers, options.layers, "layer count", least_layers, max_layers);
    const uint32_t middle = shape.layers / 2;
    for (uint32_t layer = 2; layer < middle; layer += size == "full" ? 6 : 2) shape.row_sources.push_back(layer);
    shape.engram_layers = {1, shape.row_sources.back()};
    shape.index_sources = shape.row_sources;
    shape.row_sources.push_back(middle);
    for (uint32_t layer = middle; layer < shape.layers; layer += size == "full" ? 4 : 2)
        shape.index_sources.push_back(layer);
    shape.candidate_blocks = std::max(size == "tiny" ? 10 : shape.candidate_blocks, shape.top_k / 8 + 2);
    shape.primes = primes_from(size == "full"    ? 16'000'000
                               : size == "slice" ? 100'000
                                                 : 30,
                               shape.engram_layers.size() * table_columns);
    return shape;
}

void describe_engram(const Shape& shape, gguf::Metadata& keys) {
    const uint32_t folded = shape.vocabulary / 4 * 3;
    std::vector<int32_t> token_map(shape.vocabulary);
    for (uint32_t token = 0; token < shape.vocabulary; ++token)
        token_map[token] = int32_t(synthetic::word(shape.seed, token) % folded);
    std::vector<uint64_t> multipliers(shape.engram_layers.size() * longest_ngram), offsets(shape.primes.size());
    for (size_t i = 0; i < multipliers.size(); ++i)
        multipliers[i] = synthetic::word(~shape.seed, i) % (INT64_MAX / folded) | 1;
    std::exclusive_scan(shape.primes.begin(), shape.primes.end(), offsets.begin(), uint64_t{0});
    keys.set("deepseek41.ple.layers", shape.engram_layers);
    keys.set("deepseek41.ple.ngram_size", longest_ngram);
    keys.set("deepseek41.ple.heads_per_ngram", ngram_heads);
    keys.set("deepseek41.embedding_length_per_layer_input", uint32_t{engram_row_width});
    keys.set("deepseek41.ple.layer_multipliers", multipliers);
    keys.set("deepseek41.ple.head_vocab_sizes", shape.primes);
    keys.set("deepseek41.ple.head_offsets", offsets);
    keys.set("deepseek41.engram.token_map", token_map);
    keys.set("deepseek41.engram.pad_token_id", 2U);
}

gguf::Metadata describe_model(const Shape& shape) {
    constexpr std::string_view v4_prefix = "deepseek4.";
    const gguf::Metadata as_v4 = deepseek4::describe(shape);
    gguf::Metadata keys;
    for (const auto& [key, value] : as_v4.entries())
        keys.set(key.starts_with(v4_prefix) ? "deepseek41." + key.substr(v4_prefix.size()) : key, value);
    keys.erase("deepseek41.nextn_predict_layers");
    keys.set("general.architecture", std::string(architecture_name));
    keys.set("general.name", fmt::format("Synthetic DeepSeek V4.1 Flash ({}{}{}, seed {})", shape.preset,
                                         shape.types_name.empty() ? "" : ", ", shape.types_name, shape.seed));
    std::vector<int32_t> ratios;
    for (uint32_t layer = 0; layer < shape.layers; ++layer) ratios.push_back(int32_t(shape.ratio_of(layer)));
    keys.set("deepseek41.attention.compress_ratios", ratios);
    keys.set("deepseek41.attention.layer_norm_rms_epsilon", 1e-20F);
    keys.set("deepseek41.attention.kv_source_layers", shape.row_sources);
    keys.set("deepseek41.attention.indexer.source_layers", shape.index_sources);
    keys.set("deepseek41.attention.indexer.candidate_source_layer", int32_t(shape.row_sources.back()));
    keys.set("deepseek41.attention.indexer.candidate_top_k_blocks", shape.candidate_blocks);
    keys.set("deepseek41.attention.indexer.candidate_block_size", 8U);
    describe_engram(shape, keys);
    return keys;
}

class ModelBuilder : deepseek4::LayerBuilder {
public:
    explicit ModelBuilder(const Shape& shape) : LayerBuilder(shape), own_(shape) {}

    std::vector<gguf::Tensor> build(const std::vector<bool>& special_tokens) && {
        embedding();
        for (uint32_t layer = 0; layer < shape_.layers; ++layer) {
            const std::string block = fmt::format("blk.{}.", layer);
            if (std::ranges::count(own_.engram_layers, layer) > 0) engram(block);
            hyper_connection(block + "hc_attn");
            attention_with_window(block, 1.0, own_.ratio_of(layer) != 0);
            if (std::ranges::count(own_.row_sources, layer) > 0) row_source(block, own_.ratio_of(layer));
            if (std::ranges::count(own_.index_sources, layer) > 0) index_queries(block);
            hyper_connection(block + "hc_ffn");
            feed_forward(block, layer);
        }
        norm("output_norm.weight", shape_.width);
        head("output.weight", types_.output, shape_.width, 3.0, special_tokens);
        const uint64_t rows = std::accumulate(own_.primes.begin(), own_.primes.end(), uint64_t{0});
        random("per_layer_token_embd.weight", gguf::TensorType::IQ4_NL, {engram_row_width, rows}, 1.0);
        return finish();
    }

private:
    void engram(const std::string& block) {
        matrix(block + "engram_kv.weight", types_.attention,
               {uint64_t{table_columns} * engram_row_width, (streams + 1) * shape_.width}, 0.7 * residual_unit);
        random(block + "engram_gate.weight", gguf::TensorType::F32, {shape_.width, streams}, 2.0);
    }

    void row_source(const std::string& block, uint32_t ratio) {
        matrix(block + "attn_compressor_kv.weight", types_.minor, {shape_.width, head_width}, 1.0);
        if (ratio == 2) matrix(block + "attn_compressor_gate.weight", types_.minor, {shape_.width, head_width}, 1.0);
        key_norm(block + "attn_compressor_norm.weight", head_width, 0.875);
        matrix(block + "indexer.attn_k.weight", types_.minor, {head_width, index_width}, 1.0);
        key_norm(block + "indexer.k_norm.weight", index_width, 1.0);
    }

    const Shape& own_;
};

}  // namespace

gguf::Container make_synthetic_model(const SyntheticOptions& options) {
    Shape shape = shape_of(options);
    if (gguf::codebook_levels(shape.types.down) > 0)
        refuse("V4.1 has no codebook tables, so it cannot have the types '{}'", options.types);
    const synthetic::Vocabulary vocabulary = options.tokenizer
                                                 ? synthetic::read_vocabulary(*options.tokenizer)
                                                 : deepseek4::make_vocabulary(shape.vocabulary, Version::V41);
    shape.vocabulary = static_cast<uint32_t>(vocabulary.special.size());

    gguf::Container model;
    model.metadata = describe_model(shape);
    for (const auto& [key, value] : vocabulary.keys.entries()) model.metadata.set(key, value);
    model.tensors = ModelBuilder(shape).build(vocabulary.special);
    return model;
}

}  // namespace tandem::models::deepseek41
