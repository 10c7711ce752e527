#include "models/model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "models/deepseek4/forward.h"
#include "ops/core/checks.h"

namespace tandem::models {
namespace {

using ops::max_decode_rows;

static_assert(max_experts <= ops::max_experts);

constexpr int prefill_key = 0, draft_key = -1;
constexpr int most_owed_taps = 64;

device::Memory allocate(const Config& config, const Tensors& tensors, ops::Backend& backend, const Capacity& capacity,
                        bool with_experts) {
    const MemoryPlan plan = plan_memory(config, tensors, backend, capacity, with_experts);
    const ops::Limits limits = limits_of(config, tensors, capacity);
    backend.prepare(limits);
    return backend.allocate(plan.total() - backend.scratch_bytes(limits));
}

Weights load(const WeightLayout& layout, const device::Progress& progress) {
    layout.load(progress);
    return layout.weights();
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

// Drafts are in no page, so penalties could not count them.
ops::RowSampling for_drafts(const ops::RowSampling& row) {
    const Sampling& of = row.settings;
    return {{of.seed, of.temperature, of.top_k, of.top_p, of.min_p}};
}

// Of the real model's bytes.
constexpr double dense_share = 0.1;

}  // namespace

Model::Model(const Config& config, const Tensors& tensors, ops::Backend& backend, const Capacity& capacity,
             const device::Progress& progress, const std::optional<SecondOwner>& second)
    : config_(config),
      backend_(backend),
      capacity_(capacity),
      memory_(allocate(config, tensors, backend, capacity, !second)),
      arena_(memory_.get()),
      weights_(load(WeightLayout(config, tensors, backend, arena_, !second),
                    stage_of(progress, 0, second ? dense_share : 1))),
      pool_(config, backend, arena_, capacity.sequences, capacity.context, capacity.pages()),
      work_(config, weights_, backend, arena_, capacity) {
    rows_.reserve(capacity.step_rows());
    pool_.settle = [this] { settle_taps(); };
    if (!second) return;
    experts::Workload workload = workload_of(config, tensors, capacity);
    workload.file = second->file;
    owners_ = std::make_unique<experts::TwoOwners>(workload, second->layout, backend, second->backend,
                                                   stage_of(progress, dense_share, 1));
}

void Model::begin_step(std::span<const Run> runs, int max_rows) {
    size_t count = 0;
    int pages = 0;
    for (const Run& run : runs) {
        for (const int32_t token : run.tokens)
            if (token < 0 || token >= config_.vocabulary)
                refuse("token id {} is out of range: the vocabulary has {} tokens", token, config_.vocabulary);
        if (std::ranges::count(runs, run.sequence, &Run::sequence) > 1) refuse("a sequence has two runs in one step");
        run.sequence->check_room(run.tokens.size());
        count += run.tokens.size();
        pages += run.sequence->pages_for(int(run.tokens.size()));
    }
    if (count == 0 || count > size_t(max_rows)) refuse("a step takes 1 to {} rows, not {}", max_rows, count);
    if (pages > pool_.free_pages()) refuse("the context pool has no room for {} more tokens", count);

    rows_.clear();
    drawn_count_ = 0;
    drafted_ = false;
    for (const Run& run : runs) run.sequence->extend(run.tokens, rows_);
    // To the operations, a run ends where its batch does.
    const int batch_rows = capacity_.batch_rows();
    for (int index = 0; index < std::ssize(rows_); ++index) {
        ops::Row& row = rows_[index];
        const int batch_begin = row.position - index % batch_rows;
        row.run_begin = std::max(row.run_begin, batch_begin);
        row.run_end = std::min(row.run_end, batch_begin + batch_rows);
    }
    backend_.upload(work_.rows, rows_.data(), rows_.size() * sizeof(ops::Row));
}

void Model::end_step() {
    for (int layer = 0; layer < std::ssize(hotness_.counts); ++layer) hotness_.add(layer, read_routes(layer));
}

void Model::count_routes() { hotness_ = {int(config_.target_layers()), config_.experts}; }

Forward Model::forward(ops::Operations& ops, int first_row, int most_rows) const {
    const auto rows = std::span(rows_).subspan(first_row, std::min<size_t>(most_rows, rows_.size() - first_row));
    const Workspace work = work_.from_row(config_, first_row);
    const int context = std::ranges::max(rows, {}, &ops::Row::run_end).run_end;
    return {config_, weights_, pool_.layout(), ops, owners_.get(), work, {work.rows, int(rows.size()), context}};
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

void Model::queue_decode(bool drafts) {
    Forward step = forward(operations_for(decode_key(drafts)), 0, max_decode_rows);
    if (backend_.captures_graphs()) step.rows.context = capacity_.context;  // the recording must serve every position
    step.taps_all = drafts;
    step.embed();
    for (size_t layer = 0; layer < config_.target_layers(); ++layer) step.run_layer(layer);
    step.run_head();
    if (!drafts) return;
    step.extend_drafter(step.rows);
    step.draft();
}

void Model::record_decode(int most_rows) {
    for (rows_.assign(most_rows, {}); !rows_.empty(); rows_.pop_back())
        for (const bool drafts : {false, config_.drafter.has_value()})
            backend_.capture(decode_key(drafts), [&] { queue_decode(drafts); });
}

std::span<const int32_t> Model::decode(std::span<const Run> runs, bool drafts) {
    if (drafts && (!config_.drafter || runs.size() != 1)) refuse("drafting needs a drafter, and one run in the step");
    begin_step(runs, max_decode_rows);
    if (config_.drafter) drafts ? settle_taps() : put_off_taps();
    std::array<ops::RowSampling, max_decode_rows + 1> sampling;
    auto* next = sampling.data();
    for (const Run& run : runs) next = std::fill_n(next, run.tokens.size(), run.sampling);
    sampling.back() = for_drafts(sampling.front());
    backend_.upload(work_.sampling, sampling.data(), sizeof sampling);

    last_key_ = decode_key(drafts);
    run_step(last_key_, {int(rows_.size()), drafts ? config_.drafter->block : 0}, [&] { queue_decode(drafts); });
    end_step();
    drawn_first_ = 0;
    return read_drawn(int(rows_.size()));
}

void Model::draft(Sequence& sequence, int32_t next, const ops::RowSampling& sampling) {
    if (!config_.drafter || next < 0 || next >= config_.vocabulary) refuse("cannot draft from token {}", next);
    const ops::RowSampling own = for_drafts(sampling);
    rows_.assign(1, sequence.last_row());
    settle_taps();
    backend_.upload(work_.rows, rows_.data(), sizeof rows_[0]);
    backend_.upload(work_.tokens->drawn, &next, sizeof next);
    backend_.upload(work_.sampling + max_decode_rows, &own, sizeof own);
    const auto operations = [this] {
        Forward step = forward(backend_, 0, 1);
        step.rows.context = capacity_.context;
        step.draft();
    };
    run_step(draft_key, {0, config_.drafter->block}, operations);
    read_drawn(0);
}

void Model::run_step(int key, experts::StepRows rows, const std::function<void()>& operations) {
    const auto run = [&] { backend_.replay(key, operations); };
    backend_.capture(key, operations);
    owners_ ? owners_->decode(rows, run) : run();
    drafted_ = rows.later > 0;
}

std::span<const int32_t> Model::drafted() const {
    if (!drafted_) fail("the last step did not draft");
    return std::span(tokens_.chain).subspan(1, config_.drafter->block);
}

std::vector<float> Model::confidences() const {
    std::vector<float> chances;
    for (size_t i = 0; i < drafted().size() && weights_.drafter.confidence.outputs > 0; ++i)
        chances.push_back(1 / (1 + std::exp(-tokens_.confidences[i][0] - weights_.drafter.confidence_bias)));
    return chances;
}

std::vector<float> Model::read_draft_logits(int row) {
    if (row < 0 || row >= std::ssize(drafted())) refuse("there is no draft {}", row);
    std::vector<float> logits(config_.vocabulary), added(logits.size());
    for (const auto& [to, from] :
         {std::pair(&logits, work_.draft.logits), std::pair(&added, work_.draft.markov_logits)})
        backend_.download(to->data(), from.data + size_t(row) * from.stride, to->size() * sizeof(float));
    std::ranges::transform(logits, added, logits.begin(), std::plus());
    return logits;
}

// The rings hold only the end of a run, so the drafter needs no other rows.
int Model::choose_tapped_rows() {
    std::vector<ops::Row> tapped;
    std::vector<int32_t> tap_of_row(rows_.size(), -1);
    for (size_t index = rows_.size(), from_end = 0; index-- > 0; ++from_end) {
        if (index + 1 < rows_.size() && rows_[index].rings != rows_[index + 1].rings) from_end = 0;
        if (from_end >= size_t(config_.window) + rollback_slack) continue;
        tap_of_row[index] = int32_t(tapped.size());
        tapped.push_back(rows_[index]);
    }
    backend_.upload(work_.draft.tapped, tapped.data(), std::span(tapped).size_bytes());
    backend_.upload(work_.draft.tap_of_row, tap_of_row.data(), std::span(tap_of_row).size_bytes());
    return int(tapped.size());
}

// A step that makes no drafts only collects its taps, so a paused drafter's projection is read once for many steps.
void Model::put_off_taps() {
    // Within a window, no two of them want the same slot of a ring.
    const auto room =
        size_t(std::min({config_.window, most_owed_taps, work_.draft.tapped_rows, capacity_.batch_rows()}));
    const auto is_rewritten = [&](const ops::Row& owed) {
        return std::ranges::any_of(
            rows_, [&](const ops::Row& row) { return row.rings == owed.rings && row.position <= owed.position; });
    };
    if (owed_.size() + rows_.size() > room || std::ranges::any_of(owed_, is_rewritten)) settle_taps();
    std::array<int32_t, max_decode_rows> tap_of_row{};
    std::iota(tap_of_row.begin(), tap_of_row.end(), int32_t(owed_.size()));
    backend_.upload(work_.draft.tap_of_row, tap_of_row.data(), sizeof tap_of_row);
    owed_.insert(owed_.end(), rows_.begin(), rows_.end());
}

void Model::settle_taps() {
    if (owed_.empty()) return;
    backend_.upload(work_.draft.tapped, owed_.data(), std::span(owed_).size_bytes());
    forward(backend_, 0, 1).extend_drafter({work_.draft.tapped, int(owed_.size()), capacity_.context});
    owed_.clear();
}

void Model::prefill(std::span<const Run> runs) {
    begin_step(runs, capacity_.step_rows());
    settle_taps();
    last_key_ = prefill_key;
    const int rows = int(rows_.size()), batch_rows = capacity_.batch_rows();
    const int tapped = config_.drafter ? choose_tapped_rows() : 0;
    const auto run = [&] {
        ops::Operations& ops = operations_for(prefill_key);
        const auto batch = [&](int first_row) {
            Forward step = forward(ops, first_row, batch_rows);
            step.approximate = capacity_.approximate();
            step.selects = capacity_.prefill != PrefillMode::Dense;
            step.taps_all = false;
            return step;
        };
        for (int first = 0; first < rows; first += batch_rows) batch(first).embed();
        for (size_t layer = 0; layer < config_.target_layers(); ++layer)
            for (int first = 0; first < rows; first += batch_rows) batch(first).run_layer(layer);
        if (tapped > 0) batch(0).extend_drafter({work_.draft.tapped, tapped, capacity_.context});
    };
    owners_ ? owners_->prefill(rows, divide_up(rows, batch_rows), run) : run();
    backend_.wait();
    end_step();
}

std::span<const int32_t> Model::draw(int first_row, int count, const ops::RowSampling& sampling) {
    if (first_row < 0 || count < 1 || count > max_decode_rows || first_row + count > int(rows_.size()))
        refuse("cannot draw after {} rows from row {} of a step of {}", count, first_row, rows_.size());
    std::array<ops::RowSampling, max_decode_rows> for_rows;
    for_rows.fill(sampling);
    backend_.upload(work_.sampling, for_rows.data(), count * sizeof sampling);
    forward(backend_, first_row, count).run_head();
    drawn_first_ = first_row;
    return read_drawn(count);
}

std::span<const int32_t> Model::read_drawn(int count) {
    drawn_count_ = count;
    backend_.download(&tokens_, work_.tokens, sizeof tokens_);
    return std::span(tokens_.drawn).first(count);
}

void Model::check_drawn(int row, size_t logits) const {
    if (row < 0 || row >= drawn_count_ || logits != size_t(config_.vocabulary))
        refuse("there are no {} logits for row {}", logits, row);
}

void Model::read_logits(int row, std::span<float> out) {
    check_drawn(row, out.size());
    backend_.download(out.data(), work_.logits.data + size_t(row) * work_.logits.stride, out.size_bytes());
}

int32_t Model::redraw(int row, std::span<const float> logits) {
    check_drawn(row, logits.size());
    const ops::FloatRows place{work_.logits.data + size_t(row) * work_.logits.stride, work_.logits.stride};
    backend_.upload(place.data, logits.data(), logits.size_bytes());
    int32_t* drawn = work_.tokens->drawn + row;
    backend_.run(ops::Sample{{work_.rows + drawn_first_ + row, 1, capacity_.context},
                             place,
                             config_.vocabulary,
                             work_.sampling + row,
                             drawn});
    int32_t token = 0;
    backend_.download(&token, drawn, sizeof token);
    return token;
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

}  // namespace tandem::models
