#include "model/model.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/forward.h"

namespace tandem::model {
namespace {

using backend::max_decode_rows;

constexpr int prefill_key = 0;

int max_rows(const Capacity& capacity) { return std::max(capacity.chunk, max_decode_rows); }

bool approximates(const Capacity& capacity) { return capacity.prefill != PrefillMode::Exact; }

// The layers' other dense matrices are no larger than these.
size_t most_dense_weights(const Tensors& tensors) {
    size_t most = 0;
    for (const LayerTensors& layer : tensors.layers)
        for (const TensorRef tensor : {layer.q_a, layer.q_b, layer.kv, layer.output_a, layer.output_b,
                                       layer.compressor.kv, layer.index_q_b, layer.router, layer.shared.gate})
            if (tensor != nullptr) most = std::max<size_t>(most, tensor->dims[0] * tensor->dims[1]);
    return most;
}

backend::Limits limits_of(const Config& config, const Tensors& tensors, const Capacity& capacity) {
    return {.rows = max_rows(capacity),
            .context = capacity.context,
            .width = config.width,
            .vocabulary = config.vocabulary,
            .heads = config.heads,
            .window = config.window,
            .index_heads = config.index_heads,
            .index_top_k = config.index_top_k,
            .experts = config.experts,
            .experts_used = config.experts_used,
            .expert_width = config.expert_width,
            .approximate_weights = approximates(capacity) ? most_dense_weights(tensors) : 0};
}

backend::Memory allocate(const Config& config, const Tensors& tensors, backend::Backend& backend,
                         const Capacity& capacity) {
    const MemoryPlan plan = plan_memory(config, tensors, backend, capacity);
    const backend::Limits limits = limits_of(config, tensors, capacity);
    backend.prepare(limits);
    return backend.allocate(plan.total() - backend.scratch_bytes(limits));
}

Weights load(const WeightLayout& layout, const backend::Progress& progress) {
    layout.load(progress ? progress : [](uint64_t, uint64_t) {});
    return layout.weights();
}

}  // namespace

MemoryPlan plan_memory(const Config& config, const Tensors& tensors, backend::Backend& backend,
                       const Capacity& capacity) {
    backend::Arena for_weights;
    backend::Arena for_state;
    backend::Arena for_work;
    const WeightLayout layout(config, tensors, backend, for_weights);
    const StatePool pool(config, backend, for_state, capacity.sequences, capacity.context);
    const Workspace work(config, layout.weights(), backend, for_work, max_rows(capacity), approximates(capacity));
    return {for_weights.used(), for_state.used(),
            for_work.used() + backend.scratch_bytes(limits_of(config, tensors, capacity))};
}

Model::Model(const Config& config, const Tensors& tensors, backend::Backend& backend, const Capacity& capacity,
             const backend::Progress& progress)
    : config_(config),
      backend_(backend),
      capacity_(capacity),
      memory_(allocate(config, tensors, backend, capacity)),
      arena_(memory_.get()),
      weights_(load(WeightLayout(config, tensors, backend, arena_), progress)),
      pool_(config, backend, arena_, capacity.sequences, capacity.context),
      work_(config, weights_, backend, arena_, max_rows(capacity), approximates(capacity)) {
    rows_.reserve(max_rows(capacity));
    drawn_.reserve(max_decode_rows);
}

void Model::begin_step(std::span<const Run> runs, int max_rows) {
    size_t count = 0;
    for (const Run& run : runs) {
        for (const int32_t token : run.tokens)
            if (token < 0 || token >= config_.vocabulary)
                refuse("token id {} is out of range: the vocabulary has {} tokens", token, config_.vocabulary);
        if (std::ranges::count(runs, run.sequence, &Run::sequence) > 1) refuse("a sequence has two runs in one step");
        run.sequence->check_room(run.tokens.size());
        count += run.tokens.size();
    }
    if (count == 0 || count > size_t(max_rows)) refuse("a step takes 1 to {} rows, not {}", max_rows, count);

    rows_.clear();
    drawn_.clear();
    for (const Run& run : runs) run.sequence->extend(run.tokens, rows_);
    backend_.upload(work_.rows, rows_.data(), rows_.size() * sizeof(backend::Row));
}

backend::Rows Model::step_rows() const {
    return {work_.rows, int(rows_.size()), std::ranges::max(rows_, {}, &backend::Row::run_end).run_end};
}

backend::Operations& Model::operations_for(int key) {
    if (!timing_) return backend_;
    TimedOperations& timed = timed_.try_emplace(key, backend_).first->second;
    timed.begin();
    return timed;
}

std::span<const int32_t> Model::decode(std::span<const Run> runs) {
    begin_step(runs, max_decode_rows);
    std::array<backend::Sampling, max_decode_rows> sampling;
    auto* next = sampling.data();
    for (const Run& run : runs) next = std::fill_n(next, run.tokens.size(), run.sampling);
    backend_.upload(work_.sampling, sampling.data(), rows_.size() * sizeof(backend::Sampling));

    last_key_ = int(rows_.size()) + (timing_ ? max_decode_rows : 0);
    backend_.replay(last_key_, [this] {
        backend::Rows rows = step_rows();
        if (backend_.records()) rows.context = capacity_.context;  // the recording must serve every position
        const Forward forward{config_, weights_, pool_.layout(), work_, operations_for(last_key_), rows};
        forward.run_layers();
        forward.run_head(0, rows.count);
    });
    return read_drawn(int(rows_.size()));
}

void Model::prefill(std::span<const Run> runs) {
    begin_step(runs, max_rows(capacity_));
    last_key_ = prefill_key;
    Forward forward{config_, weights_, pool_.layout(), work_, operations_for(prefill_key), step_rows()};
    forward.approximate = approximates(capacity_);
    forward.selects = capacity_.prefill != PrefillMode::Dense;
    forward.run_layers();
    backend_.wait();
}

std::span<const int32_t> Model::draw(int first_row, int count, const backend::Sampling& sampling) {
    if (first_row < 0 || count < 1 || count > max_decode_rows || first_row + count > int(rows_.size()))
        refuse("cannot draw after {} rows from row {} of a step of {}", count, first_row, rows_.size());
    std::array<backend::Sampling, max_decode_rows> for_rows;
    for_rows.fill(sampling);
    backend_.upload(work_.sampling, for_rows.data(), count * sizeof sampling);
    Forward{config_, weights_, pool_.layout(), work_, backend_, step_rows()}.run_head(first_row, count);
    return read_drawn(count);
}

std::span<const int32_t> Model::read_drawn(int count) {
    drawn_.resize(count);
    backend_.download(drawn_.data(), work_.drawn, count * sizeof(int32_t));
    return drawn_;
}

void Model::read_logits(int row, std::span<float> out) {
    if (row < 0 || row >= int(drawn_.size()) || out.size() != size_t(config_.vocabulary))
        refuse("there are no {} logits for row {}", out.size(), row);
    backend_.download(out.data(), work_.logits.data + size_t(row) * work_.logits.stride, out.size_bytes());
}

std::vector<int32_t> Model::read_routes(int layer) {
    std::vector<int32_t> routes(rows_.size() * config_.experts_used);
    backend_.download(routes.data(), work_.chosen.at(layer), routes.size() * sizeof(int32_t));
    return routes;
}

std::vector<OperationTime> Model::operation_times() const {
    if (!timing_ || !timed_.contains(last_key_)) fail("the last step was not timed");
    return timed_.at(last_key_).times(rows_);
}

}  // namespace tandem::model
