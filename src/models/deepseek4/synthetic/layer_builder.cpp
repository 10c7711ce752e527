#include "models/deepseek4/synthetic/layer_builder.h"

#include <algorithm>

#include "models/synthetic/numbers.h"

namespace tandem::models::deepseek4 {

using synthetic::random_routes;
using synthetic::word;

void LayerBuilder::embedding() {
    // A deep random network amplifies rounding noise until two correct engines disagree entirely. An embedding
    // that grows with depth makes each layer's share smaller, and prevents that.
    random("token_embd.weight", types_.embedding, {shape_.width, shape_.vocabulary},
           residual_unit * std::max(shape_.layers, 8U) / 8.0);
}

// Key norms set the spread of the attention scores. The rotated tail carries two thirds of the energy, so that
// position matters and FP8 rounding of the rest adds little noise.
void LayerBuilder::key_norm(const std::string& name, uint64_t size, double gain) {
    vector(name, size, gain * 0.25, [=](uint64_t i) { return i < size - rotated_width ? gain : gain * 4; });
}

// Each sublayer favours one stream to read and one to write, so the streams differ. The mixing matrix leans on a
// cyclic shift, so it differs from its transpose, and on one column, so Sinkhorn has work to do.
void LayerBuilder::hyper_connection(const std::string& prefix) {
    constexpr uint64_t mixes = 2 * streams + streams * streams;
    const uint64_t pick = word(key(prefix), 0), read = pick % streams, write = (pick >> 16) % streams;
    matrix(prefix + "_fn.weight", types_.mixing, {streams * shape_.width, mixes}, 1.0);
    vector(prefix + "_base.weight", mixes, 0.5, [=](uint64_t i) {
        if (i < streams) return i == read ? 1.5 : -1.5;
        if (i < 2 * streams) return i - streams == write ? 1.5 : -1.0;
        const uint64_t row = i / streams - 2, column = i % streams;
        return (column == (row + 1) % streams ? 3.5 : 0.0) + (column == read ? 3.0 : 0.0);
    });
    vector(prefix + "_scale.weight", 3, 0.05, [](uint64_t i) { return i == 0 ? 0.8 : i == 1 ? 0.4 : 0.6; });
}

void LayerBuilder::attention_with_window(const std::string& block, double query_gain, bool has_history) {
    const uint64_t width = shape_.width, rank = shape_.query_rank;
    const uint64_t queries = uint64_t{shape_.heads} * head_width;
    const uint64_t low_rank = uint64_t{shape_.output_groups} * shape_.output_rank;
    const double sink = shape_.window < 64 ? 3.0 : 4.5;  // near the log of the window's total weight
    norm(block + "attn_norm.weight", width);
    vector(block + "attn_sinks.weight", shape_.heads, 1.0, constant(sink));
    matrix(block + "attn_q_a.weight", types_.query_rank.value_or(types_.attention), {width, rank}, 2.0);
    norm(block + "attn_q_a_norm.weight", rank);
    matrix(block + "attn_q_b.weight", types_.attention, {rank, queries}, query_gain);
    matrix(block + "attn_kv.weight", types_.attention, {width, head_width}, 2.0);
    key_norm(block + "attn_kv_a_norm.weight", head_width, 0.75);
    matrix(block + "attn_output_a.weight", types_.attention, {queries / shape_.output_groups, low_rank}, 1.0);
    matrix(block + "attn_output_b.weight", types_.attention, {low_rank, width},
           residual_unit * (has_history ? 0.7 : 0.6));
}

void LayerBuilder::index_queries(const std::string& block) {
    matrix(block + "indexer.attn_q_b.weight", types_.index_queries,
           {shape_.query_rank, uint64_t{shape_.index_heads} * index_width}, 1.0);
    matrix(block + "indexer.proj.weight", types_.index_weights.value_or(types_.minor),
           {shape_.width, shape_.index_heads}, 1.0);
}

// A hot MLP drives its gate and up values into the clamp at 10; a cool one stays on the curved part of SiLU.
void LayerBuilder::mlp(const std::string& block, uint32_t layer, bool routed, bool hot) {
    const double drive = hot ? 7.0 : 1.5, hidden_rms = hot ? 26.5 : 1.55, gain = routed ? 0.45 : 0.3;
    const char* suffix = routed ? "_exps.weight" : "_shexp.weight";
    const gguf::TensorType in_type = routed ? types_.gate_and_up_of(layer) : types_.shared;
    const gguf::TensorType out_type = routed ? types_.down_of(layer) : types_.shared;
    Dims in = {shape_.width, shape_.expert_width}, out = {shape_.expert_width, shape_.width};
    if (routed) {
        in.push_back(shape_.experts);
        out.push_back(shape_.experts);
    }
    matrix(block + "ffn_gate" + suffix, in_type, in, drive);
    matrix(block + "ffn_up" + suffix, in_type, in, drive);
    matrix(block + "ffn_down" + suffix, out_type, out, residual_unit * gain / hidden_rms);
}

void LayerBuilder::feed_forward(const std::string& block, uint32_t layer) {
    norm(block + "ffn_norm.weight", shape_.width);
    matrix(block + "ffn_gate_inp.weight", types_.routers.value_or(types_.minor), {shape_.width, shape_.experts}, 1.5);
    if (layer < shape_.hash_layers) {
        const std::string name = block + "ffn_gate_tid2eid.weight";
        add(name, gguf::TensorType::I32, {Shape::experts_used, shape_.vocabulary},
            random_routes(key(name), Shape::experts_used, shape_.experts));
    } else {
        vector(block + "exp_probs_b.bias", shape_.experts, shape_.experts > 64 ? 0.2 : 0.5, constant(0.0));
    }
    mlp(block, layer, /*routed=*/false, /*hot=*/layer % 2 == 1);
    mlp(block, layer, /*routed=*/true, /*hot=*/layer % 2 == 0);
}

}  // namespace tandem::models::deepseek4
