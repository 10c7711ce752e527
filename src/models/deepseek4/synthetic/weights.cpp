#include "models/deepseek4/synthetic/weights.h"

#include <algorithm>
#include <string>

#include "models/synthetic/generator.h"
#include "models/synthetic/numbers.h"
#include "models/synthetic/random_blocks.h"

namespace tandem::models::synthetic {
namespace {

using enum gguf::TensorType;
using Dims = std::vector<uint64_t>;

// The unit of everything added to the residual streams. It keeps block scales clear of binary16 underflow.
constexpr double kResidual = 16.0;
constexpr uint64_t kStreams = Shape::kStreams;

auto constant(double value) {
    return [value](uint64_t) { return value; };
}

// Lists the tensors in the order of the file.
class Builder {
public:
    explicit Builder(const Shape& shape) : shape_(shape), types_(shape.types) {}

    std::vector<gguf::Tensor> build(const std::vector<bool>& special_tokens) && {
        // A deep random network amplifies rounding noise until two correct engines disagree entirely. An embedding
        // that grows with depth makes each layer's share smaller, and prevents that.
        random("token_embd.weight", types_.embedding, {shape_.width, shape_.vocabulary},
               kResidual * std::max(shape_.layers, 8U) / 8.0);
        for (uint32_t layer = 0; layer < shape_.layers; ++layer) {
            const std::string block = "blk." + std::to_string(layer) + ".";
            hyper_connection(block + "hc_attn");
            attention(block, Shape::ratio(layer));
            hyper_connection(block + "hc_ffn");
            feed_forward(block, layer);
        }
        head(special_tokens);
        return std::move(tensors_);
    }

private:
    [[nodiscard]] uint64_t key(const std::string& name) const { return stream_key(shape_.seed, name); }

    void add(const std::string& name, gguf::TensorType type, const Dims& dims, Generator generator) {
        tensors_.push_back(generated_tensor(name, type, dims, std::move(generator)));
    }

    void random(const std::string& name, gguf::TensorType type, const Dims& dims, double sigma) {
        if (gguf::codebook_levels(type) == 0) return add(name, type, dims, random_weights(type, key(name), sigma));
        add(name, type, dims, random_mixed_blocks(type, key(name), sigma, dims[0] * dims[1]));
        tensors_.back().codebooks = random_codebooks(type, key(name), dims.size() > 2 ? dims[2] : 1);
    }

    // Maps an input of RMS 1 to an output of RMS `gain`.
    void matrix(const std::string& name, gguf::TensorType type, const Dims& dims, double gain) {
        random(name, type, dims, gain / fixed_root(dims[0]));
    }

    void vector(const std::string& name, uint64_t size, double sigma, std::function<double(uint64_t)> mean) {
        add(name, F32, {size}, random_vector(key(name), sigma, std::move(mean)));
    }

    void norm(const std::string& name, uint64_t size) { vector(name, size, 0.25, constant(1.0)); }

    // Key norms set the spread of the attention scores. The rotated tail carries two thirds of the energy, so that
    // position matters and FP8 rounding of the rest adds little noise.
    void key_norm(const std::string& name, uint64_t size, double gain) {
        vector(name, size, gain * 0.25, [=](uint64_t i) { return i < size - Shape::kRope ? gain : gain * 4; });
    }

    // Each sublayer favours one stream to read and one to write, so the streams differ. The mixing matrix leans on a
    // cyclic shift, so it differs from its transpose, and on one column, so Sinkhorn has work to do.
    void hyper_connection(const std::string& prefix) {
        constexpr uint64_t kMixes = 2 * kStreams + kStreams * kStreams;
        const uint64_t pick = word(key(prefix), 0), read = pick % kStreams, write = (pick >> 16) % kStreams;
        matrix(prefix + "_fn.weight", types_.mixing, {kStreams * shape_.width, kMixes}, 1.0);
        vector(prefix + "_base.weight", kMixes, 0.5, [=](uint64_t i) {
            if (i < kStreams) return i == read ? 1.5 : -1.5;
            if (i < 2 * kStreams) return i - kStreams == write ? 1.5 : -1.0;
            const uint64_t row = i / kStreams - 2, column = i % kStreams;
            return (column == (row + 1) % kStreams ? 3.5 : 0.0) + (column == read ? 3.0 : 0.0);
        });
        vector(prefix + "_scale.weight", 3, 0.05, [](uint64_t i) { return i == 0 ? 0.8 : i == 1 ? 0.4 : 0.6; });
    }

    void compressor(const std::string& prefix, uint32_t ratio, uint64_t head_width, double gain) {
        const uint64_t outputs = ratio == 4 ? 2 * head_width : head_width;
        random(prefix + "_ape.weight", types_.mixing, {outputs, ratio}, 1.5);
        matrix(prefix + "_kv.weight", types_.minor, {shape_.width, outputs}, 1.0);
        matrix(prefix + "_gate.weight", types_.minor, {shape_.width, outputs}, 1.0);
        key_norm(prefix + "_norm.weight", head_width, gain);
    }

    void attention(const std::string& block, uint32_t ratio) {
        const uint64_t width = shape_.width, rank = shape_.query_rank;
        const uint64_t queries = uint64_t{shape_.heads} * Shape::kHead;
        const uint64_t low_rank = uint64_t{shape_.output_groups} * shape_.output_rank;
        const double sink = shape_.window < 64 ? 3.0 : 4.5;  // near the log of the window's total weight
        norm(block + "attn_norm.weight", width);
        vector(block + "attn_sinks.weight", shape_.heads, 1.0, constant(sink));
        matrix(block + "attn_q_a.weight", types_.attention, {width, rank}, 2.0);
        norm(block + "attn_q_a_norm.weight", rank);
        matrix(block + "attn_q_b.weight", types_.attention, {rank, queries}, 0.5);
        matrix(block + "attn_kv.weight", types_.attention, {width, Shape::kHead}, 2.0);
        key_norm(block + "attn_kv_a_norm.weight", Shape::kHead, 0.75);
        matrix(block + "attn_output_a.weight", types_.attention, {queries / shape_.output_groups, low_rank}, 1.0);
        matrix(block + "attn_output_b.weight", types_.attention, {low_rank, width},
               kResidual * (ratio != 0 ? 0.7 : 0.6));
        // Ratio-128 rows are few, so they get larger norms to win a share of the attention.
        if (ratio != 0) compressor(block + "attn_compressor", ratio, Shape::kHead, ratio == 4 ? 0.875 : 1.25);
        if (ratio == 4) {
            matrix(block + "indexer.attn_q_b.weight", types_.index_queries,
                   {rank, uint64_t{shape_.index_heads} * Shape::index_head}, 1.0);
            matrix(block + "indexer.proj.weight", types_.minor, {width, shape_.index_heads}, 1.0);
            compressor(block + "indexer_compressor", ratio, Shape::index_head, 1.0);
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
        matrix(block + "ffn_down" + suffix, out_type, out, kResidual * gain / hidden_rms);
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

    void head(const std::vector<bool>& special_tokens) {
        matrix("output_hc_fn.weight", types_.mixing, {kStreams * shape_.width, kStreams}, 1.0);
        vector("output_hc_base.weight", kStreams, 0.5, [](uint64_t i) { return i == 1 ? 1.0 : -1.0; });
        vector("output_hc_scale.weight", 1, 0.05, constant(1.3));
        norm("output_norm.weight", shape_.width);
        Generator weights = random_weights(types_.output, key("output.weight"), 3.0 / fixed_root(shape_.width));
        add("output.weight", types_.output, {shape_.width, shape_.vocabulary},
            with_zero_rows(std::move(weights), gguf::row_bytes(types_.output, shape_.width), special_tokens));
    }

    const Shape& shape_;
    const TypeMix& types_;
    std::vector<gguf::Tensor> tensors_;
};

}  // namespace

std::vector<gguf::Tensor> make_weights(const Shape& shape, const std::vector<bool>& special_tokens) {
    return Builder(shape).build(special_tokens);
}

}  // namespace tandem::models::synthetic
