#include "models/footprint.h"

#include "kv/state_pool.h"

namespace tandem::models {
namespace {

uint64_t weights_of_matrix(const gguf::Tensor& tensor) { return tensor.dims[0] * tensor.dims[1]; }

}  // namespace

Weights place_weights(const Architecture& model, const ops::DeviceSpec& device, ops::Arena& arena, bool divided) {
    return {model.weights(), device, arena, divided};
}

StepBuffers take_step_buffers(const Architecture& model, const ops::DeviceSpec& device, const Capacity& capacity,
                              ops::Arena& arena) {
    const size_t routes = size_t(capacity.step_rows()) * model.dimensions().experts_used;
    const size_t decode_routes = size_t(ops::max_decode_rows) * model.dimensions().experts_used;
    const int layers = model.layers() + model.drafter().value_or(DrafterSizes{}).layers;
    const int vocabulary = model.dimensions().vocabulary;
    const kv::StateSpec state = model.state(device);
    const size_t ring_stride = round_up<size_t>(state.ring_bytes(), 256);
    return {.rows = arena.take<ops::Row>(capacity.step_rows()),
            .settings = arena.take<StepSettings>(1),
            .drafts = arena.take<DraftSettings>(1),
            .tokens = arena.take<StepTokens>(1),
            .chosen = arena.take<int32_t>(routes * layers),
            .chosen_stride = routes,
            .prediction = {arena.take_rows(ops::max_decode_rows, model.dimensions().experts),
                           arena.take<int32_t>(decode_routes), arena.take<float>(decode_routes)},
            .logits = arena.take_rows(ops::max_decode_rows, vocabulary),
            .scores = arena.take<ops::RowScores>(ops::max_decode_rows),
            .biases = arena.take_rows(capacity.sequences, vocabulary),
            .allowed = arena.take<uint32_t>(divide_up(vocabulary, 32)),
            .snapshots = arena.take<ops::RingSnapshot>(capacity.snapshots()),
            .snapshot_rings = arena.take(capacity.snapshots() * ring_stride),
            .snapshot_stride = ring_stride,
            .padding_page = arena.take(state.page_bytes()),
            .padding_page_table = arena.take<std::byte*>(1)};
}

ops::Limits limits_of(const Architecture& model, const Capacity& capacity) {
    const Dimensions& sizes = model.dimensions();
    ops::Limits limits;
    limits.rows = capacity.batch_rows();
    limits.context = capacity.context;
    limits.width = sizes.width;
    limits.vocabulary = sizes.vocabulary;
    limits.experts_used = sizes.experts_used;
    limits.expert_width = sizes.expert_width;
    for (const WeightSpec& spec : model.weights()) {
        // A drafter may have more experts than a pruned target.
        if (spec.use == ops::Use::Experts) limits.experts = std::max(limits.experts, int(spec.tensor->dims[2]));
        const bool in_prefill = spec.layer != WeightSpec::no_layer && spec.layer < model.layers();
        if (capacity.approximate() && in_prefill && spec.use == ops::Use::Product)
            limits.approximate_weights = std::max(limits.approximate_weights, weights_of_matrix(*spec.tensor));
    }
    model.add_limits(limits);
    return limits;
}

experts::Workload workload_of(const Architecture& model, const Capacity& capacity) {
    experts::Workload workload;
    workload.layers = model.expert_layers();
    workload.prefill_layers = model.layers();
    workload.rows = capacity.batch_rows();
    workload.routes = model.dimensions().experts_used;
    workload.later_routes = model.drafter().value_or(DrafterSizes{}).experts_used;
    workload.shared_bytes = model.shared_expert().bytes;
    workload.shared_width = model.shared_expert().width;
    const double route_weights = 3.0 * model.dimensions().width * model.dimensions().expert_width;
    for (const WeightSpec& spec : model.weights())
        if (spec.layer == model.layers() - 1 && spec.use == ops::Use::Product) {
            workload.dense_work += double(weights_of_matrix(*spec.tensor)) / route_weights;
            workload.dense_bytes += spec.tensor->bytes;
        }
    return workload;
}

MemoryPlan plan_memory(const Architecture& model, const ops::DeviceSpec& device, const Capacity& capacity,
                       bool divided) {
    ops::Arena for_weights, for_work;
    const Weights weights = place_weights(model, device, for_weights, divided);
    const StepBuffers step = take_step_buffers(model, device, capacity, for_work);
    static_cast<void>(model.bind({weights, step, device, capacity, for_work}));
    return {for_weights.used(), kv::StatePool::bytes(model.state(device), capacity.pool_size()),
            for_work.used() + device.scratch_bytes(limits_of(model, capacity))};
}

}  // namespace tandem::models
