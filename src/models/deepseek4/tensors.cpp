#include "models/deepseek4/tensors.h"

#include <algorithm>
#include <span>
#include <string>

#include "base/error.h"

namespace tandem::models::deepseek4 {
namespace {

std::string early_name(std::string name) {
    constexpr std::pair<std::string_view, std::string_view> renamed[] = {
        {"output_hc_", "hc_head_"},
        {"attn_kv.", "attn_kv_latent."},
        {"attn_compressor_", "attn_compress_"},
        {"indexer_compressor_", "indexer.compress_"},
    };
    for (const auto& [today, early] : renamed) {
        if (const size_t at = name.find(today); at != std::string::npos) name.replace(at, today.size(), early);
    }
    for (const std::string_view without_suffix : {"hc_", "attn_sinks.", "tid2eid.", "exp_probs_b.", "_ape."}) {
        if (name.find(without_suffix) != std::string::npos) return name.substr(0, name.rfind('.'));
    }
    return name;
}

// Kernels index experts by these entries without a check of their own.
void check_route_table(const gguf::Tensor& table, int experts) {
    constexpr uint64_t chunk = 1 << 16;
    const uint64_t total = table.bytes / sizeof(int32_t);
    std::vector<int32_t> entries;
    for (uint64_t first = 0; first < total; first += chunk) {
        entries.resize(std::min(chunk, total - first));
        table.read(first * sizeof(int32_t), std::as_writable_bytes(std::span(entries)));
        for (size_t i = 0; i < entries.size(); ++i) {
            if (entries[i] >= 0 && entries[i] < experts) continue;
            refuse("the tensor {} routes token {} to expert {}, but its layer has {} experts", table.name,
                   (first + i) / table.dims[0], entries[i], experts);
        }
    }
}

MixTensors find_mix(const Finder& find, int width, int outputs, int scales, VectorRef norm) {
    return {.fn = find.float_matrix("fn.weight", {stream_count * width, outputs}),
            .base = find.vector("base.weight", outputs),
            .scale = find.vector("scale.weight", scales),
            .norm = norm};
}

// Its outputs are a weight to read each stream, one to write each, and the matrix that mixes them. Each part has a
// scale.
MixTensors find_sublayer_mix(const Finder& find, const std::string& sublayer, int width) {
    return find_mix(find.under("hc_" + sublayer + "_"), width, 2 * stream_count + stream_count * stream_count, 3,
                    find.vector(sublayer + "_norm.weight", width));
}

CompressorTensors find_compressor(const Finder& find, int width, int ratio, int head) {
    const int outputs = ratio == 4 ? 2 * head : head;  // at ratio 4 each token feeds two overlapping groups
    return {.kv = find.matrix("kv.weight", {width, outputs}),
            .gate = find.matrix("gate.weight", {width, outputs}),
            .ape = find.read_from(WeightSpec::never).float_matrix("ape.weight", {outputs, ratio}),
            .norm = find.vector("norm.weight", head)};
}

void find_attention(const Finder& find, const Config& config, int ratio, LayerTensors& layer) {
    const int width = config.width, queries = config.heads * head_width,
              low_rank = config.output_groups * config.output_rank;
    layer.attention_mix = find_sublayer_mix(find, "attn", width);
    layer.q_a = find.matrix("attn_q_a.weight", {width, config.query_rank});
    layer.q_a_norm = find.vector("attn_q_a_norm.weight", config.query_rank);
    layer.q_b = find.matrix("attn_q_b.weight", {config.query_rank, queries});
    layer.kv = find.matrix("attn_kv.weight", {width, head_width});
    layer.kv_norm = find.vector("attn_kv_a_norm.weight", head_width);
    layer.sinks = find.vector("attn_sinks.weight", config.heads);
    layer.output_a = find.matrix("attn_output_a.weight", {queries / config.output_groups, low_rank});
    layer.output_b = find.matrix("attn_output_b.weight", {low_rank, width});
    if (config.version != Version::V4) return;
    if (ratio != 0) layer.compressor = find_compressor(find.under("attn_compressor_"), width, ratio, head_width);
    if (ratio == 4) {
        layer.index_compressor = find_compressor(find.under("indexer_compressor_"), width, ratio, index_width);
        const Finder for_selection = find.read_from(config.first_selecting_position());
        layer.index_q_b =
            for_selection.matrix("indexer.attn_q_b.weight", {config.query_rank, config.index_heads * index_width});
        layer.index_proj = for_selection.matrix("indexer.proj.weight", {width, config.index_heads});
    }
}

void find_experts(const Finder& find, const Config& config, int index, int routes, LayerTensors& layer) {
    const int width = config.width, hidden = config.expert_width, experts = config.layers[index].experts;
    layer.ffn_mix = find_sublayer_mix(find, "ffn", width);
    layer.router = find.matrix("ffn_gate_inp.weight", {width, experts});
    if (config.layers[index].hash_routed) {
        layer.route_table =
            find.integer_table("ffn_gate_tid2eid.weight", {config.experts_used, config.vocabulary}, routes);
        check_route_table(*layer.route_table.tensor, experts);
    } else {
        layer.router_bias = find.vector("exp_probs_b.bias", experts);
    }
    layer.experts = find.experts(width, hidden, experts);
    layer.shared = {.gate = find.matrix("ffn_gate_shexp.weight", {width, hidden}),
                    .up = find.matrix("ffn_up_shexp.weight", {width, hidden}),
                    .down = find.matrix("ffn_down_shexp.weight", {hidden, width})};
}

}  // namespace

const gguf::Tensor* find_tensor(const gguf::Container& file, std::string_view name) {
    const gguf::Tensor* tensor = file.find(name);
    return tensor != nullptr ? tensor : file.find(early_name(std::string(name)));
}

LayerTensors find_layer(const Finder& find, const Config& config, int layer, int routes) {
    LayerTensors tensors;
    find_attention(find, config, config.layers[layer].ratio, tensors);
    find_experts(find, config, layer, routes, tensors);
    return tensors;
}

MixTensors find_output_mix(const Finder& find, std::string_view prefix, std::string_view norm, const Config& config) {
    const VectorRef weight = find.vector(norm, config.width);
    if (config.version == Version::V41) return {{}, {}, {}, weight};
    return find_mix(find.under(prefix), config.width, stream_count, 1, weight);
}

Tensors find_tensors(const gguf::Container& file, const Config& config, std::optional<int> routes) {
    Tensors tensors;
    const Finder find(file, tensors.list, find_tensor);
    tensors.plain_frequencies = find.constants(rope_frequencies(rotated_width, config.rope.base));
    tensors.yarn_frequencies =
        find.constants(yarn_frequencies(rotated_width, config.rope.compressed_base, config.rope.yarn));
    tensors.embedding = find.embedding("token_embd.weight", {config.width, config.vocabulary});
    for (int i = 0; i < std::ssize(config.layers); ++i)
        tensors.layers.push_back(
            find_layer(find.in_layer(i, fmt::format("blk.{}.", i)), config, i, routes.value_or(config.experts_used)));
    tensors.output_mix = find_output_mix(find, "output_hc_", "output_norm.weight", config);
    tensors.output = find.matrix("output.weight", {config.width, config.vocabulary});
    return tensors;
}

}  // namespace tandem::models::deepseek4
