#include "models/deepseek4/weights.h"

#include <numeric>
#include <utility>

#include "formats/quant/dequantise.h"
#include "models/deepseek4/rope.h"
#include "ops/codebooks.h"
#include "ops/deepseek/operations.h"

namespace tandem::models {

using ops::Use;

WeightLayout::WeightLayout(const Config& config, const Tensors& tensors, ops::Backend& backend, ops::Arena& arena,
                           bool with_experts)
    : backend_(backend), arena_(arena), with_experts_(with_experts), routes_(config.experts_used) {
    const uint64_t* plain = frequencies(plain_frequencies(config.rope));
    const uint64_t* stretched = frequencies(yarn_frequencies(config.rope));
    weights_.embedding = matrix(tensors.embedding, "token_embd", Use::Lookup);
    for (size_t i = 0; i < tensors.layers.size(); ++i) {
        if (i == config.divided_layers()) with_experts_ = true;
        weights_.layers.push_back(layer(tensors.layers[i]));
        weights_.layers.back().frequencies = config.layers[i].ratio == 0 ? plain : stretched;
    }
    weights_.output_mix = mix(tensors.output_mix);
    weights_.output = matrix(tensors.output, "output");
    if (config.drafter) weights_.drafter = drafter(tensors.drafter);
}

DrafterWeights WeightLayout::drafter(const DrafterTensors& tensors) {
    return {
        matrix(tensors.projection, "draft projection"),
        tensors.embedding != nullptr ? matrix(tensors.embedding, "draft token_embd", Use::Lookup) : weights_.embedding,
        tensors.output != nullptr ? matrix(tensors.output, "draft output") : weights_.output,
        small(tensors.context_norm),
        mix(tensors.output_mix),
        matrix(tensors.markov_table, "markov_w1", Use::Lookup),
        matrix(tensors.markov_output, "markov_w2"),
        matrix(tensors.confidence, "confidence"),
        tensors.confidence_bias != nullptr ? quant::dequantise(*tensors.confidence_bias).front() : 0};
}

Matrix WeightLayout::matrix(TensorRef tensor, const char* role, Use use) {
    if (tensor == nullptr) return {};
    const auto dimension = [&](size_t i) { return i < tensor->dims.size() ? int(tensor->dims[i]) : 1; };
    Matrix result{tensor->mapped, tensor->type, dimension(0), dimension(1), dimension(2), role};
    if (use != Use::Experts) result.outputs *= std::exchange(result.count, 1);
    if (const size_t bytes = backend_.stored_bytes(*tensor, use); bytes > 0 && (with_experts_ || use != Use::Experts)) {
        matrices_.push_back({tensor, use, arena_.take(bytes)});
        result.data = matrices_.back().to;
    }
    if (gguf::codebook_levels(tensor->type) > 0 && (with_experts_ || use != Use::Experts)) {
        codebooks_.push_back({tensor, arena_.take<quant::Codebooks>(result.count)});
        result.codebooks = codebooks_.back().to;
    }
    return result;
}

// Vectors, tables and the hyper-connections' projections: float32 whatever the file's type, or int32.
template <class T>
const T* WeightLayout::small(TensorRef tensor) {
    if (tensor == nullptr) return nullptr;
    T* to = arena_.take<T>(std::accumulate(tensor->dims.begin(), tensor->dims.end(), size_t{1}, std::multiplies{}));
    small_.push_back({tensor, to});
    return to;
}

const uint64_t* WeightLayout::frequencies(std::vector<uint64_t> values) {
    auto* to = arena_.take<uint64_t>(values.size());
    frequencies_.push_back({std::move(values), to});
    return to;
}

ops::deepseek::MixWeights WeightLayout::mix(const MixTensors& tensors) {
    return {small(tensors.fn), small(tensors.base), small(tensors.scale), small(tensors.norm),
            int(tensors.base->dims[0])};
}

LayerWeights WeightLayout::layer(const LayerTensors& tensors) {
    const auto compressor = [&](const CompressorTensors& of, const char* kv, const char* gate) {
        return CompressorWeights{matrix(of.kv, kv), matrix(of.gate, gate), small(of.ape), small(of.norm)};
    };
    LayerWeights layer;
    layer.attention_mix = mix(tensors.attention_mix);
    layer.q_a = matrix(tensors.q_a, "attn_q_a");
    layer.kv = matrix(tensors.kv, "attn_kv");
    layer.compressor = compressor(tensors.compressor, "attn_compressor_kv", "attn_compressor_gate");
    layer.index_compressor = compressor(tensors.index_compressor, "indexer_compressor_kv", "indexer_compressor_gate");
    layer.index_proj = matrix(tensors.index_proj, "indexer.proj");
    layer.q_norm = small(tensors.q_a_norm);
    layer.kv_norm = small(tensors.kv_norm);
    layer.q_b = matrix(tensors.q_b, "attn_q_b");
    layer.index_q_b = matrix(tensors.index_q_b, "indexer.attn_q_b");
    layer.sinks = small(tensors.sinks);
    layer.output_a = matrix(tensors.output_a, "attn_output_a");
    layer.output_b = matrix(tensors.output_b, "attn_output_b");

    layer.ffn_mix = mix(tensors.ffn_mix);
    layer.router = matrix(tensors.router, "ffn_gate_inp");
    layer.router_bias = small(tensors.router_bias);
    layer.route_table = small<int32_t>(tensors.route_table);
    layer.shared = {matrix(tensors.shared.gate, "ffn_gate_shexp"), matrix(tensors.shared.up, "ffn_up_shexp"),
                    matrix(tensors.shared.down, "ffn_down_shexp")};
    layer.experts = {matrix(tensors.experts.gate, "ffn_gate_exps", Use::Experts),
                     matrix(tensors.experts.up, "ffn_up_exps", Use::Experts),
                     matrix(tensors.experts.down, "ffn_down_exps", Use::Experts)};
    return layer;
}

void WeightLayout::load(const device::Progress& progress) const {
    for (const auto& [values, to] : frequencies_) backend_.upload(to, values.data(), values.size() * sizeof values[0]);
    for (const auto& [tensor, to] : codebooks_) ops::upload_codebooks(backend_, *tensor, to);
    for (const auto& [tensor, to] : small_) {
        if (tensor->type == gguf::TensorType::I32) {
            std::vector<std::byte> bytes(tensor->bytes);
            tensor->read(0, bytes);
            // With fewer routes than the table lists, a token takes its first.
            const size_t listed = tensor->dims[0] * sizeof(int32_t), taken = routes_ * sizeof(int32_t);
            for (size_t row = 1; row < tensor->dims[1]; ++row)
                memmove(&bytes[row * taken], &bytes[row * listed], taken);
            backend_.upload(to, bytes.data(), tensor->dims[1] * taken);
        } else {
            const std::vector<float> values = quant::dequantise(*tensor);
            backend_.upload(to, values.data(), values.size() * sizeof(float));
        }
    }
    backend_.load(matrices_, progress);
}

}  // namespace tandem::models
