#include "models/capacity.h"

#include "kv/sequence.h"
#include "models/deepseek4/workspace.h"

namespace tandem::models {
namespace {

uint64_t weights_of_matrix(TensorRef tensor) { return tensor != nullptr ? tensor->dims[0] * tensor->dims[1] : 0; }

std::vector<TensorRef> dense_matrices(const LayerTensors& layer) {
    return {layer.q_a,
            layer.q_b,
            layer.kv,
            layer.output_a,
            layer.output_b,
            layer.compressor.kv,
            layer.compressor.gate,
            layer.index_compressor.kv,
            layer.index_compressor.gate,
            layer.index_q_b,
            layer.index_proj,
            layer.router,
            layer.shared.gate,
            layer.shared.up,
            layer.shared.down};
}

}  // namespace

ops::Limits limits_of(const Config& config, const Tensors& tensors, const Capacity& capacity) {
    uint64_t largest_matrix = 0;
    for (const LayerTensors& layer : std::span(tensors.layers).first(config.target_layers()))
        for (const TensorRef matrix : dense_matrices(layer))
            largest_matrix = std::max(largest_matrix, weights_of_matrix(matrix));
    return {.rows = capacity.batch_rows(),
            .context = capacity.context,
            .width = config.width,
            .vocabulary = config.vocabulary,
            .experts = config.most_experts(),
            .experts_used = config.experts_used,
            .expert_width = config.expert_width,
            .approximate_weights = capacity.approximate() ? largest_matrix : 0,
            .deepseek = ops::deepseek::Limits{config.heads, config.window, config.index_heads, config.index_top_k}};
}

experts::Workload workload_of(const Config& config, const Tensors& tensors, const Capacity& capacity) {
    experts::Workload workload;
    for (size_t i = 0; i < config.divided_layers(); ++i) {
        const MlpTensors& experts = tensors.layers[i].experts;
        workload.layers.push_back({{experts.gate, experts.up, experts.down}, config.layers[i].expert_clamp});
    }
    workload.prefill_layers = int(config.target_layers());
    workload.rows = capacity.batch_rows();
    workload.routes = config.experts_used;
    const LayerTensors& layer = tensors.layers[config.target_layers() - 1];
    workload.shared_bytes = layer.shared.gate->bytes + layer.shared.up->bytes + layer.shared.down->bytes;
    workload.shared_width = int(layer.shared.gate->dims[1]);
    for (const TensorRef matrix : dense_matrices(layer))
        workload.dense_work += double(weights_of_matrix(matrix)) / double(3 * weights_of_matrix(layer.experts.gate));
    return workload;
}

MemoryPlan plan_memory(const Config& config, const Tensors& tensors, ops::Backend& backend, const Capacity& capacity,
                       bool with_experts) {
    ops::Arena for_weights;
    ops::Arena for_state;
    ops::Arena for_work;
    const WeightLayout layout(config, tensors, backend, for_weights, with_experts);
    const StatePool pool(config, backend, for_state, capacity.sequences, capacity.context, capacity.pages());
    const Workspace work(config, layout.weights(), backend, for_work, capacity);
    return {for_weights.used(), for_state.used(),
            for_work.used() + backend.scratch_bytes(limits_of(config, tensors, capacity))};
}

}  // namespace tandem::models
