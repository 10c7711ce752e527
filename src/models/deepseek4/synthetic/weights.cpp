#include "models/deepseek4/synthetic/weights.h"

#include <algorithm>
#include <string>

#include "models/deepseek4/codebooks.h"
#include "models/deepseek4/synthetic/vocabulary.h"
#include "models/synthetic/builder.h"
#include "models/synthetic/numbers.h"

namespace tandem::models::deepseek4 {
namespace {

using enum gguf::TensorType;
using synthetic::random_routes;
using synthetic::word;

// The unit of everything added to the residual streams. It keeps block scales clear of binary16 underflow.
constexpr double residual_unit = 16.0;
constexpr uint64_t streams = stream_count;

auto constant(double value) {
    return [value](uint64_t) { return value; };
}

// Lists the tensors in the order of the file.
class Builder : synthetic::TensorBuilder {
public:
    explicit Builder(const Shape& shape) : TensorBuilder(shape.seed), shape_(shape), types_(shape.types) {}

    std::vector<gguf::Tensor> build(const std::vector<bool>& special_tokens) && {
        // A deep random network amplifies rounding noise until two correct engines disagree entirely. An embedding
        // that grows with depth makes each layer's share smaller, and prevents that.
        random("token_embd.weight", types_.embedding, {shape_.width, shape_.vocabulary},
               residual_unit * std::max(shape_.layers, 8U) / 8.0);
        for (uint32_t layer = 0; layer < shape_.layers; ++layer) {
            const std::string block = "blk." + std::to_string(layer) + ".";
            hyper_connection(block + "hc_attn");
            attention(block, Shape::ratio(layer));
            hyper_connection(block + "hc_ffn");
            feed_forward(block, layer);
        }
        output(special_tokens);
        return finish();
    }

private:
    // Key norms set the spread of the attention scores. The rotated tail carries two thirds of the energy, so that
    // position matters and FP8 rounding of the rest adds little noise.
    void key_norm(const std::string& name, uint64_t size, double gain) {
        vector(name, size, gain * 0.25, [=](uint64_t i) { return i < size - rotated_width ? gain : gain * 4; });
    }

    // Each sublayer favours one stream to read and one to write, so the streams differ. The mixing matrix leans on a
    // cyclic shift, so it differs from its transpose, and on one column, so Sinkhorn has work to do.
    void hyper_connection(const std::string& prefix) {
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

    void compressor(const std::string& prefix, uint32_t ratio, uint64_t pooled_width, double gain) {
        const uint64_t outputs = ratio == 4 ? 2 * pooled_width : pooled_width;
        random(prefix + "_ape.weight", types_.mixing, {outputs, ratio}, 1.5);
        matrix(prefix + "_kv.weight", types_.minor, {shape_.width, outputs}, 1.0);
        matrix(prefix + "_gate.weight", types_.minor, {shape_.width, outputs}, 1.0);
        key_norm(prefix + "_norm.weight", pooled_width, gain);
    }

    void attention(const std::string& block, uint32_t ratio) {
        const uint64_t width = shape_.width, rank = shape_.query_rank;
        const uint64_t queries = uint64_t{shape_.heads} * head_width;
        const uint64_t low_rank = uint64_t{shape_.output_groups} * shape_.output_rank;
        const double sink = shape_.window < 64 ? 3.0 : 4.5;  // near the log of the window's total weight
        norm(block + "attn_norm.weight", width);
        vector(block + "attn_sinks.weight", shape_.heads, 1.0, constant(sink));
        matrix(block + "attn_q_a.weight", types_.attention, {width, rank}, 2.0);
        norm(block + "attn_q_a_norm.weight", rank);
        matrix(block + "attn_q_b.weight", types_.attention, {rank, queries}, 0.5);
        matrix(block + "attn_kv.weight", types_.attention, {width, head_width}, 2.0);
        key_norm(block + "attn_kv_a_norm.weight", head_width, 0.75);
        matrix(block + "attn_output_a.weight", types_.attention, {queries / shape_.output_groups, low_rank}, 1.0);
        matrix(block + "attn_output_b.weight", types_.attention, {low_rank, width},
               residual_unit * (ratio != 0 ? 0.7 : 0.6));
        // Ratio-128 rows are few, so they get larger norms to win a share of the attention.
        if (ratio != 0) compressor(block + "attn_compressor", ratio, head_width, ratio == 4 ? 0.875 : 1.25);
        if (ratio == 4) {
            matrix(block + "indexer.attn_q_b.weight", types_.index_queries,
                   {rank, uint64_t{shape_.index_heads} * index_width}, 1.0);
            matrix(block + "indexer.proj.weight", types_.minor, {width, shape_.index_heads}, 1.0);
            compressor(block + "indexer_compressor", ratio, index_width, 1.0);
        }
    }

    // A hot MLP drives its gate and up values into the clamp at 10; a cool one stays on the curved part of SiLU.
    void mlp(const std::string& block, uint32_t layer, bool routed, bool hot) {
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

    void feed_forward(const std::string& block, uint32_t layer) {
        norm(block + "ffn_norm.weight", shape_.width);
        matrix(block + "ffn_gate_inp.weight", types_.minor, {shape_.width, shape_.experts}, 1.5);
        if (layer < Shape::hash_layers) {
            const std::string name = block + "ffn_gate_tid2eid.weight";
            add(name, I32, {Shape::experts_used, shape_.vocabulary},
                random_routes(key(name), Shape::experts_used, shape_.experts));
        } else {
            vector(block + "exp_probs_b.bias", shape_.experts, shape_.experts > 64 ? 0.2 : 0.5, constant(0.0));
        }
        mlp(block, layer, /*routed=*/false, /*hot=*/layer % 2 == 1);
        mlp(block, layer, /*routed=*/true, /*hot=*/layer % 2 == 0);
    }

    void output(const std::vector<bool>& special_tokens) {
        matrix("output_hc_fn.weight", types_.mixing, {streams * shape_.width, streams}, 1.0);
        vector("output_hc_base.weight", streams, 0.5, [](uint64_t i) { return i == 1 ? 1.0 : -1.0; });
        vector("output_hc_scale.weight", 1, 0.05, constant(1.3));
        norm("output_norm.weight", shape_.width);
        head("output.weight", types_.output, shape_.width, 3.0, special_tokens);
    }

    const Shape& shape_;
    const TypeMix& types_;
};

}  // namespace

gguf::Container make_synthetic_model(const SyntheticOptions& options) {
    Shape shape = shape_of(options);
    const synthetic::Vocabulary vocabulary =
        options.tokenizer ? synthetic::read_vocabulary(*options.tokenizer) : make_vocabulary(shape.vocabulary);
    shape.vocabulary = static_cast<uint32_t>(vocabulary.special.size());

    gguf::Container model;
    model.metadata = describe(shape);
    for (const auto& [key, value] : vocabulary.keys.entries()) model.metadata.set(key, value);
    model.tensors = Builder(shape).build(vocabulary.special);
    embed_codebooks(model);
    return model;
}

}  // namespace tandem::models::deepseek4
