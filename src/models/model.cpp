#include "models/model.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/watched_file.h"

namespace tandem::models {
namespace {

using ops::max_decode_rows;

// The keys of decode's graphs are positive.
constexpr int prefill_key = 0, draft_key = -1;

device::Memory allocate(const Architecture& model, ops::Backend& backend, const Capacity& capacity, bool divided) {
    const MemoryPlan plan = plan_memory(model, backend, capacity, divided);
    const ops::Limits limits = limits_of(model, capacity);
    backend.prepare(limits);
    return backend.allocate(plan.total() - backend.scratch_bytes(limits));
}

// Reports a stage of loading as the part of the whole between two fractions.
device::Progress stage_of(const device::Progress& progress, double from, double to) {
    return [=](uint64_t done, uint64_t total) {
        constexpr double whole = 1 << 20;
        if (!progress) return;
        if (to - from == 1) return progress(done, total);
        progress(uint64_t(whole * (from + (to - from) * double(done) / double(total))), uint64_t(whole));
    };
}

// The share of the file's bytes that are not routed experts.
double dense_share(const Architecture& model) {
    uint64_t total = 0;
    for (const WeightSpec& spec : model.weights()) total += spec.tensor != nullptr ? spec.tensor->bytes : 0;
    return 1 - double(model.routed_expert_bytes()) / double(total);
}

// Drafts are in no page, so penalties could not count them.
ops::RowSampling for_drafts(const ops::RowSampling& row) {
    const Sampling& of = row.settings;
    return {{of.seed, of.temperature, of.top_k, of.top_p, of.min_p}};
}

// A sequence has its new tokens from the start of a step, and their state only at the end.
template <class Step>
auto losing_state_on_failure(std::span<const Run> runs, const Step& step) {
    try {
        return step();
    } catch (const std::exception& error) {
        for (const Run& run : runs) run.sequence->lose_state(error.what());
        throw;
    }
}

}  // namespace

Model::Model(const Architecture& architecture, ops::Backend& backend, const Capacity& capacity,
             const device::Progress& progress, const std::optional<SecondOwner>& second)
    : sizes_(architecture.dimensions()),
      layers_(architecture.layers()),
      draft_block_(architecture.drafter().value_or(DrafterSizes{}).block),
      backend_(backend),
      capacity_(capacity),
      limits_(limits_of(architecture, capacity)),
      memory_(allocate(architecture, backend, capacity, second.has_value())),
      arena_(memory_.get()),
      weights_(place_weights(architecture, backend, arena_, second.has_value())),
      pool_(architecture.state(backend), capacity.pool_size(), backend, arena_),
      step_(take_step_buffers(architecture, capacity, arena_)),
      network_(architecture.bind({weights_, step_, backend, capacity_, arena_})),
      drafter_(network_->drafter()),
      mapped_files_(weights_.mapped_files()) {
    const double own_share = second ? dense_share(architecture) : 1;
    weights_.load(backend, stage_of(progress, 0, own_share));
    rows_.reserve(capacity.step_rows());
    if (drafter_ != nullptr)
        pool_.flush = [this] {
            drafter_->flush(backend_);
            check_files();
        };
    if (!second) return;
    experts::Workload workload = workload_of(architecture, capacity);
    workload.file = second->file;
    if (second->assignment.peer_holds == experts::PeerHolds::Mapping)
        for (const experts::ExpertLayer& layer : workload.layers)
            for (const gguf::Tensor* part : layer.parts) mapped_files_.insert(part->file);
    owners_ = std::make_unique<experts::TwoOwners>(workload, second->assignment, backend, second->backend,
                                                   stage_of(progress, own_share, 1));
}

void Model::check_files() const {
    for (const WatchedFile* file : mapped_files_) file->check_unchanged();
}

void Model::lend_backend(const std::function<void(ops::Backend&, const ops::Limits&)>& work) {
    try {
        work(backend_, limits_);
    } catch (...) {
        backend_.prepare(limits_);
        throw;
    }
    backend_.prepare(limits_);
    capture_decode(captured_rows_);
}

void Model::check_step(std::span<const Run> runs, int max_rows) const {
    size_t count = 0;
    int pages = 0;
    for (const Run& run : runs) {
        for (const int32_t token : run.tokens)
            if (token < 0 || token >= sizes_.vocabulary)
                refuse("token id {} is out of range: the vocabulary has {} tokens", token, sizes_.vocabulary);
        if (std::ranges::count(runs, run.sequence, &Run::sequence) > 1) refuse("a sequence has two runs in one step");
        run.sequence->check_room(run.tokens.size());
        count += run.tokens.size();
        pages += run.sequence->pages_for(int(run.tokens.size()));
    }
    if (count == 0 || count > size_t(max_rows)) refuse("a step takes 1 to {} rows, not {}", max_rows, count);
    if (pages > pool_.free_pages()) refuse("the context pool has no room for {} more tokens", count);
}

void Model::begin_step(std::span<const Run> runs) {
    rows_.clear();
    sampled_count_ = 0;
    drafted_ = false;
    for (const Run& run : runs) run.sequence->extend(run.tokens, rows_);
    // Operations see one batch at a time, so a run must end where its batch does.
    const int batch_rows = capacity_.batch_rows();
    for (int index = 0; index < std::ssize(rows_); ++index) {
        ops::Row& row = rows_[index];
        const int batch_begin = row.position - index % batch_rows;
        row.run_begin = std::max(row.run_begin, batch_begin);
        row.run_end = std::min(row.run_end, batch_begin + batch_rows);
    }
    backend_.upload(step_.rows, rows_.data(), rows_.size() * sizeof(ops::Row));
}

void Model::end_step() {
    for (int layer = 0; layer < std::ssize(hotness_.counts); ++layer) hotness_.add(layer, read_routes(layer));
}

void Model::count_routes() { hotness_ = {layers_, sizes_.experts}; }

Batch Model::batch_of(ops::Operations& ops, int first_row, int most_rows) const {
    const auto rows = std::span(rows_).subspan(first_row, std::min<size_t>(most_rows, rows_.size() - first_row));
    const int context = std::ranges::max(rows, {}, &ops::Row::run_end).run_end;
    return {ops, owners_.get(), {step_.rows + first_row, int(rows.size()), context}, first_row};
}

ops::Operations& Model::operations_for(int key) {
    if (!timing_) return backend_;
    ops::TimedOperations& timed = timed_.try_emplace(key, backend_).first->second;
    timed.begin();
    return timed;
}

int Model::decode_key(bool drafts) const {
    return int(rows_.size()) + max_decode_rows * (int(timing_) + 2 * int(drafts));
}

void Model::queue_head(const Batch& batch) {
    network_->compute_logits(batch);
    batch.ops.run(ops::Sample{batch.rows, step_.logits, sizes_.vocabulary, step_.sampling, step_.tokens->sampled});
}

void Model::queue_decode(bool drafts) {
    Batch batch = batch_of(operations_for(decode_key(drafts)), 0, max_decode_rows);
    // A graph must serve every position, and a GPU makes the same launches without one.
    if (!backend_.is_host()) batch.rows.context = capacity_.context;
    batch.drafts = drafts;
    network_->embed(batch);
    for (int layer = 0; layer < layers_; ++layer) network_->run_layer(batch, layer);
    queue_head(batch);
    if (!drafts) return;
    drafter_->after_decode(batch);
    drafter_->draft(batch);
}

void Model::capture_decode(int most_rows) {
    captured_rows_ = most_rows;
    for (rows_.assign(most_rows, {}); !rows_.empty(); rows_.pop_back())
        for (const bool drafts : {false, has_drafter()})
            backend_.capture(decode_key(drafts), [&] { queue_decode(drafts); });
}

std::span<const int32_t> Model::decode(std::span<const Run> runs, bool drafts) {
    if (drafts && (!has_drafter() || runs.size() != 1)) refuse("drafting needs a drafter, and one run in the step");
    check_step(runs, max_decode_rows);
    return losing_state_on_failure(runs, [&] { return run_decode(runs, drafts); });
}

std::span<const int32_t> Model::run_decode(std::span<const Run> runs, bool drafts) {
    begin_step(runs);
    if (has_drafter()) drafter_->before_decode(backend_, rows_, drafts);
    std::array<ops::RowSampling, max_decode_rows + 1> sampling;
    auto* next = sampling.data();
    for (const Run& run : runs) next = std::fill_n(next, run.tokens.size(), run.sampling);
    sampling.back() = for_drafts(sampling.front());
    backend_.upload(step_.sampling, sampling.data(), sizeof sampling);

    last_key_ = decode_key(drafts);
    run_step(last_key_, {int(rows_.size()), drafts ? draft_block_ : 0}, [&] { queue_decode(drafts); });
    end_step();
    sampled_first_ = 0;
    return read_sampled(int(rows_.size()));
}

void Model::draft(kv::Sequence& sequence, int32_t next, const ops::RowSampling& sampling) {
    if (!has_drafter() || next < 0 || next >= sizes_.vocabulary) refuse("cannot draft from token {}", next);
    const ops::RowSampling own = for_drafts(sampling);
    rows_.assign(1, sequence.last_row());
    drafter_->flush(backend_);
    backend_.upload(step_.rows, rows_.data(), sizeof rows_[0]);
    backend_.upload(step_.tokens->sampled, &next, sizeof next);
    backend_.upload(step_.sampling + max_decode_rows, &own, sizeof own);
    const auto operations = [this] {
        Batch batch = batch_of(backend_, 0, 1);
        batch.rows.context = capacity_.context;
        drafter_->draft(batch);
    };
    run_step(draft_key, {0, draft_block_}, operations);
    read_sampled(0);
}

void Model::run_step(int key, experts::StepRows rows, const std::function<void()>& operations) {
    const auto run = [&] { backend_.replay(key, operations); };
    backend_.capture(key, operations);
    owners_ ? owners_->decode(rows, run) : run();
    drafted_ = rows.later > 0;
}

std::span<const int32_t> Model::drafted() const {
    if (!drafted_) fail("the last step did not draft");
    return std::span(tokens_.chain).subspan(1, draft_block_);
}

std::vector<float> Model::confidences() const {
    return drafted().empty() ? std::vector<float>() : drafter_->confidences(tokens_);
}

std::vector<float> Model::read_draft_logits(int row) {
    if (row < 0 || row >= std::ssize(drafted())) refuse("there is no draft {}", row);
    std::vector<float> logits(sizes_.vocabulary);
    drafter_->read_logits(backend_, row, logits);
    return logits;
}

void Model::prefill(std::span<const Run> runs) {
    check_step(runs, capacity_.step_rows());
    losing_state_on_failure(runs, [&] { run_prefill(runs); });
}

void Model::run_prefill(std::span<const Run> runs) {
    begin_step(runs);
    if (has_drafter()) drafter_->before_prefill(backend_, rows_);
    last_key_ = prefill_key;
    const int rows = int(rows_.size()), batch_rows = capacity_.batch_rows();
    const auto run = [&] {
        ops::Operations& ops = operations_for(prefill_key);
        const auto batch_from = [&](int first_row) {
            Batch batch = batch_of(ops, first_row, batch_rows);
            batch.mode = capacity_.prefill;
            return batch;
        };
        for (int first = 0; first < rows; first += batch_rows) network_->embed(batch_from(first));
        for (int layer = 0; layer < layers_; ++layer)
            for (int first = 0; first < rows; first += batch_rows) network_->run_layer(batch_from(first), layer);
        if (has_drafter()) drafter_->after_prefill(ops);
    };
    owners_ ? owners_->prefill(rows, divide_up(rows, batch_rows), run) : run();
    backend_.wait();
    check_files();
    end_step();
}

std::span<const int32_t> Model::sample(int first_row, int count, const ops::RowSampling& sampling) {
    if (first_row < 0 || count < 1 || count > max_decode_rows || first_row + count > int(rows_.size()))
        refuse("cannot sample after {} rows from row {} of a step of {}", count, first_row, rows_.size());
    std::array<ops::RowSampling, max_decode_rows> for_rows;
    for_rows.fill(sampling);
    backend_.upload(step_.sampling, for_rows.data(), count * sizeof sampling);
    queue_head(batch_of(backend_, first_row, count));
    sampled_first_ = first_row;
    return read_sampled(count);
}

std::span<const int32_t> Model::read_sampled(int count) {
    backend_.download(&tokens_, step_.tokens, sizeof tokens_);
    check_files();
    sampled_count_ = count;
    return std::span(tokens_.sampled).first(count);
}

void Model::check_sampled(int row, size_t logits) const {
    if (row < 0 || row >= sampled_count_ || logits != size_t(sizes_.vocabulary))
        refuse("there are no {} logits for row {}", logits, row);
}

void Model::read_logits(int row, std::span<float> out) {
    check_sampled(row, out.size());
    backend_.download(out.data(), step_.logits.data + size_t(row) * step_.logits.stride, out.size_bytes());
}

int32_t Model::resample(int row, std::span<const float> logits) {
    check_sampled(row, logits.size());
    const ops::FloatRows place{step_.logits.data + size_t(row) * step_.logits.stride, step_.logits.stride};
    backend_.upload(place.data, logits.data(), logits.size_bytes());
    int32_t* sampled = step_.tokens->sampled + row;
    const ops::Rows one_row{step_.rows + sampled_first_ + row, 1, capacity_.context};
    backend_.run(ops::Sample{one_row, place, sizes_.vocabulary, step_.sampling + row, sampled});
    int32_t token = 0;
    backend_.download(&token, sampled, sizeof token);
    return token;
}

std::vector<int32_t> Model::read_routes(int layer) {
    std::vector<int32_t> routes(rows_.size() * sizes_.experts_used);
    backend_.download(routes.data(), step_.chosen_in(layer), routes.size() * sizeof(int32_t));
    return routes;
}

std::vector<OperationTime> Model::operation_times() const {
    if (!timing_ || !timed_.contains(last_key_)) fail("the last step was not timed");
    return timed_.at(last_key_).times(rows_);
}

}  // namespace tandem::models
