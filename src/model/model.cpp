#include "model/model.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/forward.h"

namespace tandem::model {
namespace {

using backend::max_decode_rows;

constexpr int prefill_key = 0;

backend::Memory allocate(const Config& config, const Tensors& tensors, backend::Backend& backend,
                         const Capacity& capacity, bool with_experts) {
    const MemoryPlan plan = plan_memory(config, tensors, backend, capacity, with_experts);
    const backend::Limits limits = limits_of(config, tensors, capacity);
    backend.prepare(limits);
    return backend.allocate(plan.total() - backend.scratch_bytes(limits));
}

Weights load(const WeightLayout& layout, const backend::Progress& progress) {
    layout.load(progress);
    return layout.weights();
}

// Reports a stage of loading as the part of the whole between two fractions.
backend::Progress stage_of(const backend::Progress& progress, double from, double to) {
    return [=](uint64_t done, uint64_t total) {
        constexpr double whole = 1 << 20;
        if (!progress) return;
        if (to - from == 1) return progress(done, total);
        progress(uint64_t(whole * (from + (to - from) * double(done) / double(total))), uint64_t(whole));
    };
}

// Of the real model's bytes.
constexpr double dense_share = 0.1;

}  // namespace

Model::Model(const Config& config, const Tensors& tensors, backend::Backend& backend, const Capacity& capacity,
             const backend::Progress& progress, const std::optional<SecondOwner>& second)
    : config_(config),
      backend_(backend),
      capacity_(capacity),
      memory_(allocate(config, tensors, backend, capacity, !second)),
      arena_(memory_.get()),
      weights_(load(WeightLayout(config, tensors, backend, arena_, !second),
                    stage_of(progress, 0, second ? dense_share : 1))),
      pool_(config, backend, arena_, capacity.sequences, capacity.context),
      work_(config, weights_, backend, arena_, capacity) {
    rows_.reserve(capacity.step_rows());
    drawn_.reserve(max_decode_rows);
    if (!second) return;
    placement::Workload workload = workload_of(config, tensors, capacity);
    workload.file = second->file;
    owners_ = std::make_unique<placement::TwoOwners>(workload, second->layout, backend, second->backend,
                                                     stage_of(progress, dense_share, 1));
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
    // To the operations, a run ends where its batch does.
    const int batch_rows = capacity_.batch_rows();
    for (int index = 0; index < std::ssize(rows_); ++index) {
        backend::Row& row = rows_[index];
        const int batch_begin = row.position - index % batch_rows;
        row.run_begin = std::max(row.run_begin, batch_begin);
        row.run_end = std::min(row.run_end, batch_begin + batch_rows);
    }
    backend_.upload(work_.rows, rows_.data(), rows_.size() * sizeof(backend::Row));
}

void Model::end_step() {
    for (int layer = 0; layer < std::ssize(hotness_.counts); ++layer) hotness_.add(layer, read_routes(layer));
}

void Model::count_routes() { hotness_ = {int(config_.layers.size()), config_.experts}; }

Forward Model::forward(backend::Operations& ops, int first_row, int most_rows) const {
    const auto rows = std::span(rows_).subspan(first_row, std::min<size_t>(most_rows, rows_.size() - first_row));
    const Workspace work = work_.from_row(config_, first_row);
    const int context = std::ranges::max(rows, {}, &backend::Row::run_end).run_end;
    return {config_, weights_, pool_.layout(), ops, owners_.get(), work, {work.rows, int(rows.size()), context}};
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
    const auto operations = [this] {
        Forward step = forward(operations_for(last_key_), 0, max_decode_rows);
        if (backend_.records()) step.rows.context = capacity_.context;  // the recording must serve every position
        step.embed();
        for (size_t layer = 0; layer < config_.layers.size(); ++layer) step.run_layer(layer);
        step.run_head();
    };
    const auto run = [&] { backend_.replay(last_key_, operations); };
    backend_.record(last_key_, operations);
    owners_ ? owners_->decode(int(rows_.size()), run) : run();
    end_step();
    return read_drawn(int(rows_.size()));
}

void Model::prefill(std::span<const Run> runs) {
    begin_step(runs, capacity_.step_rows());
    last_key_ = prefill_key;
    const int rows = int(rows_.size()), batch_rows = capacity_.batch_rows();
    const auto run = [&] {
        backend::Operations& ops = operations_for(prefill_key);
        const auto batch = [&](int first_row) {
            Forward step = forward(ops, first_row, batch_rows);
            step.approximate = capacity_.approximate();
            step.selects = capacity_.prefill != PrefillMode::Dense;
            return step;
        };
        for (int first = 0; first < rows; first += batch_rows) batch(first).embed();
        for (size_t layer = 0; layer < config_.layers.size(); ++layer)
            for (int first = 0; first < rows; first += batch_rows) batch(first).run_layer(layer);
    };
    owners_ ? owners_->prefill(rows, divide_up(rows, batch_rows), run) : run();
    backend_.wait();
    end_step();
}

std::span<const int32_t> Model::draw(int first_row, int count, const backend::Sampling& sampling) {
    if (first_row < 0 || count < 1 || count > max_decode_rows || first_row + count > int(rows_.size()))
        refuse("cannot draw after {} rows from row {} of a step of {}", count, first_row, rows_.size());
    std::array<backend::Sampling, max_decode_rows> for_rows;
    for_rows.fill(sampling);
    backend_.upload(work_.sampling, for_rows.data(), count * sizeof sampling);
    forward(backend_, first_row, count).run_head();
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
    backend_.download(routes.data(), work_.chosen_in(layer), routes.size() * sizeof(int32_t));
    return routes;
}

std::vector<OperationTime> Model::operation_times() const {
    if (!timing_ || !timed_.contains(last_key_)) fail("the last step was not timed");
    return timed_.at(last_key_).times(rows_);
}

}  // namespace tandem::model
