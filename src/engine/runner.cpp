#include "engine/runner.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::engine {
namespace {

// Decode steps of up to this many rows have a graph each. Larger ones are padded to a multiple of it.
constexpr int bucket_rows = 8;

enum class Stage { Target, DrafterState, Draft, Timed };

// No graph has the key of a timed step with prompt rows.
constexpr int prompt_key = 0;

// The target's stage has a part for each stretch of layers between the host's inputs, and the others the drafting runs.
int key_of(Stage stage, int rows, int part_or_drafting = 0) {
    return (int(stage) * (max_decode_rows + 1) + part_or_drafting) * (max_decode_rows + 1) + rows;
}

bool is_prompt(const Run& run) { return run.kind != Run::Kind::Decode; }

// The first length beyond `length` at which a run, which begins at `begin`, needs a whole state.
int next_whole_length(const Run& run, int begin, int length) {
    const int end = begin + int(run.tokens.size());
    const bool has_logits = run.kind == Run::Kind::Decode || !run.scored.empty();
    if (has_logits) return length + 1;
    int whole_at = run.kind == Run::Kind::Chunk ? std::max(run.whole_at, end) : end;
    if (run.on_logits) whole_at = std::min(whole_at - 1, std::max(run.logits_from, length)) + 1;
    const auto snapshot = std::ranges::upper_bound(run.snapshots, length);
    return snapshot != run.snapshots.end() ? std::min(whole_at, *snapshot) : whole_at;
}

// Drafts are in no page, so penalties could not count them.
ops::RowSampling for_drafts(const ops::RowSampling& row) {
    const Sampling& of = row.settings;
    return {{of.seed, of.temperature, of.top_k, of.top_p, of.min_p}};
}

// Operations see one batch at a time, so a run must end where its batch does.
std::vector<ops::Row> cut_into_batches(std::vector<ops::Row> rows, int batch_rows) {
    for (int index = 0; index < std::ssize(rows); ++index) {
        ops::Row& row = rows[index];
        const int batch_begin = row.position - index % batch_rows;
        row.run_begin = std::max(row.run_begin, batch_begin);
        row.run_end = std::min(row.run_end, batch_begin + batch_rows);
    }
    return rows;
}

}  // namespace

Runner::Runner(models::Model& model)
    : model_(model),
      backend_(model.backend()),
      capacity_(model.capacity()),
      step_(model.step()),
      drafter_(model.network().drafter()),
      host_inputs_(model.network().host_inputs()),
      host_layers_(host_inputs_ != nullptr ? host_inputs_->layers() : std::span<const int>()),
      half_depth_(model.architecture().half_depth()),
      vocabulary_(model.architecture().dimensions().vocabulary),
      layers_(model.architecture().layers()),
      draft_block_(model.architecture().drafter().value_or(models::DrafterSizes{}).block),
      logits_(vocabulary_) {
    rows_.reserve(capacity_.step_rows());
}

int Runner::max_drafting_runs() const { return drafter_ != nullptr ? capacity_.drafted_runs(draft_block_) : 0; }

std::vector<RunResult> Runner::run(std::span<const Run> runs) {
    check(runs);
    std::vector<RunResult> results(runs.size());
    try {
        begin(runs, results);
        std::ranges::any_of(runs, is_prompt) ? run_with_prompts(runs, results) : run_decode();
        finish(runs, results);
    } catch (const std::exception& error) {
        // A sequence has its new tokens from the start of a step, and their state only at the end.
        for (const Run& run : runs) run.sequence->lose_state(error.what());
        throw;
    }
    return results;
}

void Runner::check(std::span<const Run> runs) const {
    size_t rows = 0, snapshots = 0;
    int pages = 0, samples = 0, drafting = 0;
    for (const Run& run : runs) {
        for (const Token token : run.tokens)
            if (token < 0 || token >= vocabulary_)
                refuse("token id {} is out of range: the vocabulary has {} tokens", token, vocabulary_);
        if (std::ranges::count(runs, run.sequence, &Run::sequence) > 1) refuse("a sequence has two runs in one step");
        run.sequence->check_room(run.tokens.size());
        const int length = run.sequence->length();
        if (!run.sequence->can_be_whole_at(next_whole_length(run, length, length)))
            refuse("the sequence stopped in the middle of a prompt, whose prefill must be finished first");
        rows += run.tokens.size();
        pages += run.sequence->pages_for(int(run.tokens.size()));
        samples += run.samples();
        drafting += int(run.drafts);
        snapshots += run.snapshots.size();
    }
    const bool has_prompt = std::ranges::any_of(runs, is_prompt);
    const int max_rows = has_prompt ? capacity_.step_rows() : max_decode_rows;
    if (rows == 0 || rows > size_t(max_rows)) refuse("a step takes 1 to {} rows, not {}", max_rows, rows);
    if (pages > model_.pool().free_pages()) refuse("the context pool has no room for {} more tokens", rows);
    if (drafting > 0 && drafter_ == nullptr) refuse("drafting needs a drafter");
    const auto is_void = [](const Run& run) {
        return run.samples() > std::ssize(run.tokens) || (run.drafts && run.samples() == 0);
    };
    if (samples > max_decode_rows || drafting > max_drafting_runs() || snapshots > size_t(capacity_.snapshots()) ||
        std::ranges::any_of(runs, is_void))
        fail("a step cannot have {} samples, {} drafts and {} snapshots for these runs", samples, drafting, snapshots);
    if (has_prompt && capacity_.approximate() && runs.size() > 1)
        fail("an approximate chunk must be alone in its step");
}

void Runner::begin(std::span<const Run> runs, std::span<RunResult> results) {
    rows_.clear();
    token_runs_.clear();
    sampled_rows_.clear();
    drafting_ = 0;
    models::DraftSettings drafts;
    for (size_t i = 0; i < runs.size(); ++i) {
        const Run& run = runs[i];
        run.sequence->extend(run.tokens, rows_);
        token_runs_.push_back({run.sequence->tokens(), int(run.tokens.size()), run.upcoming});
        const int first_sample = results[i].first_sample = int(sampled_rows_.size());
        const int first_row = int(rows_.size()) - run.samples();
        for (int row = first_row; row < std::ssize(rows_); ++row) {
            settings_.sampling[sampled_rows_.size()] = run.sampling;
            sampled_rows_.push_back(row);
        }
        if (!run.drafts) continue;
        drafts.runs[drafting_] = {first_row, first_sample, run.samples()};
        drafts.sampling[drafting_++] = for_drafts(run.sampling);
    }
    if (host_inputs_ != nullptr) host_inputs_->begin_step(token_runs_);
    settings_.live_rows = int(rows_.size());
    std::ranges::fill(std::span(settings_.sampling).subspan(sampled_rows_.size()), ops::RowSampling{});
    backend_.upload(step_.settings, &settings_, sizeof settings_);
    if (drafting_ > 0) backend_.upload(step_.drafts, &drafts, sizeof drafts);
}

void Runner::finish(std::span<const Run> runs, std::span<RunResult> results) {
    const auto samples = int(sampled_rows_.size());
    if (const auto most = std::ranges::max(runs, {}, &Run::alternatives).alternatives; most && samples > 0) {
        queue_scores(0, samples, *most);
        backend_.download(scores_.data(), step_.scores, samples * sizeof scores_[0]);
    }
    backend_.download(&tokens_, step_.tokens, sizeof tokens_);
    model_.check_files();
    for (int layer = 0; layer < std::ssize(hotness_.counts); ++layer) hotness_.add(layer, read_routes(layer));

    for (int i = 0, drafted = 0; i < std::ssize(runs); ++i) {
        RunResult& result = results[i];
        result.sampled = std::span(tokens_.sampled).subspan(result.first_sample, runs[i].samples());
        if (runs[i].alternatives) result.scores = std::span(scores_).subspan(result.first_sample, runs[i].samples());
        if (runs[i].drafts) result.draft = draft_of(drafted++);
    }
}

Draft Runner::draft_of(int run) const {
    Draft draft{.confidences = drafter_->confidences(tokens_, run)};
    for (int index = 1; index <= draft_block_; ++index) draft.tokens.push_back(tokens_.chain[index * drafting_ + run]);
    return draft;
}

void Runner::queue_scores(int first_sample, int count, int alternatives) const {
    backend_.run(ops::Score{count, step_.logits.from_row(first_sample), vocabulary_,
                            step_.tokens->sampled + first_sample, std::clamp(alternatives, 1, vocabulary_),
                            step_.scores + first_sample});
}

// A CPU has no graphs, and would only lose time to padding.
int Runner::padded(int rows) const {
    const bool pads = rows > bucket_rows && (!backend_.is_host() || backend_.captures_graphs());
    return pads ? round_up(rows, bucket_rows) : rows;
}

// The stages have a graph each, or there would be one for every pair of counts. With 0 rows, only the drafter runs.
std::vector<Runner::Graph> Runner::graphs_of(int rows, int drafting) const {
    const auto batch_for = [this, rows](ops::Operations& ops) {
        // A graph must serve every position, and a GPU makes the same launches without one.
        const bool knows_rows = backend_.is_host() && !rows_.empty();
        const int context = knows_rows ? std::ranges::max(rows_, {}, &ops::Row::run_end).run_end : capacity_.context;
        return models::Batch{.ops = ops,
                             .owners = model_.owners(),
                             .rows = {step_.rows, rows, context},
                             .live_rows = rows > bucket_rows ? &step_.settings->live_rows : nullptr};
    };
    const auto target = [=, this](int part) {
        const bool is_first = part == 0, is_last = part == std::ssize(host_layers_);
        const int begin = is_first ? 0 : host_layers_[part - 1], end = is_last ? layers_ : host_layers_[part];
        const auto queue = [=, this](ops::Operations& ops) {
            const models::Batch batch = batch_for(ops);
            if (is_first) model_.network().embed(batch);
            for (int layer = begin; layer < end; ++layer) model_.network().run_layer(batch, layer);
            if (!is_last) return;
            model_.network().compute_logits(batch, step_.logits);
            ops.run(
                ops::Sample{batch.rows, step_.logits, vocabulary_, step_.settings->sampling, step_.tokens->sampled});
        };
        return Graph{key_of(Stage::Target, rows, part), queue, std::vector(is_first ? 0 : 1, begin)};
    };
    const auto drafter_state = [=, this](ops::Operations& ops) { drafter_->after_decode(batch_for(ops)); };
    const auto draft = [=, this](ops::Operations& ops) { drafter_->draft(batch_for(ops), drafting); };

    std::vector<Graph> graphs;
    for (int part = 0; rows > 0 && part <= std::ssize(host_layers_); ++part) graphs.push_back(target(part));
    if (rows > 0 && drafting > 0) graphs.push_back({key_of(Stage::DrafterState, rows), drafter_state});
    if (drafting > 0) graphs.push_back({key_of(Stage::Draft, 0, drafting), draft});
    return graphs;
}

void Runner::capture(const Graph& graph) {
    backend_.capture(graph.key, [&] { graph.queue(backend_); });
}

void Runner::capture_graphs(int most_rows) {
    captured_rows_ = most_rows;
    for (int rows = 1; rows <= most_rows; ++rows)
        for (const Graph& graph : graphs_of(padded(rows), std::min(rows, max_drafting_runs()))) capture(graph);
}

void Runner::lend_backend(const std::function<void(ops::Backend&, const ops::Limits&)>& work) {
    const ops::Limits limits = models::limits_of(model_.architecture(), capacity_);
    try {
        work(backend_, limits);
    } catch (...) {
        backend_.prepare(limits);
        throw;
    }
    backend_.prepare(limits);
    capture_graphs(captured_rows_);
}

void Runner::replay(int rows, int drafting) {
    std::vector<Graph> graphs = graphs_of(rows, drafting);
    if (timing_ && rows > 0) {
        // The timestamps of a step are numbered from its start, so a timed step is one graph.
        timed_key_ = key_of(Stage::Timed, rows, drafting);
        ops::TimedOperations& timed = timed_.try_emplace(timed_key_, backend_).first->second;
        graphs = {{timed_key_,
                   [&timed, stages = graphs](ops::Operations&) {
                       timed.begin();
                       for (const Graph& stage : stages) stage.queue(timed);
                   },
                   {host_layers_.begin(), host_layers_.end()}}};
    }
    const auto capture_all = [&] {
        for (const Graph& graph : graphs) capture(graph);
    };
    const auto replay_all = [&] {
        for (const Graph& graph : graphs) {
            for (const int layer : graph.host_layers) host_inputs_->supply(backend_, layer);
            backend_.replay(graph.key, [&] { graph.queue(backend_); });
        }
    };
    if (model_.owners() == nullptr) {
        capture_all();
        return replay_all();
    }
    const bool was_repeated = model_.owners()->decode({rows, drafting * draft_block_}, capture_all, replay_all);
    // A longer run overwrites entries of its ring buffers that its first rows read. No request of a server has one.
    const auto is_long = [](const ops::Row& row) { return row.run_end - row.run_begin > kv::rollback_slack; };
    if (was_repeated && rows > 0 && model_.pool().spec().ring_bytes() > 0 && std::ranges::any_of(rows_, is_long))
        fail("an owner was late or lost in a step with more than {} rows of one sequence, which cannot be repeated",
             kv::rollback_slack);
}

void Runner::run_decode() {
    if (drafter_ != nullptr) drafter_->before_decode(backend_, rows_, drafting_ > 0);
    std::array<ops::Row, max_decode_rows> all;
    const int live = int(rows_.size()), rows = padded(live);
    std::ranges::copy(rows_, all.begin());
    // The padding is one run, at the start of a sequence of its own.
    for (int position = 0; position < rows - live; ++position)
        all[live + position] = {0, position, 0, rows - live, step_.snapshot_rings, step_.padding_page_table};
    backend_.upload(step_.rows, all.data(), rows * sizeof all[0]);
    replay(rows, drafting_);
}

models::Batch Runner::batch_of(ops::Operations& ops, int first_row, int count) const {
    const int context =
        std::ranges::max(std::span(rows_).subspan(first_row, count), {}, &ops::Row::position).position + 1;
    return {ops, model_.owners(), {step_.rows + first_row, count, context}, first_row};
}

void Runner::run_with_prompts(std::span<const Run> runs, std::span<RunResult> results) {
    std::vector<ops::RingSnapshot> snapshots;
    for (size_t i = 0, end_row = 0; i < runs.size(); ++i) {
        end_row += runs[i].tokens.size();
        for (const int length : runs[i].snapshots) {
            std::byte* rings = step_.snapshot_rings + snapshots.size() * step_.snapshot_stride;
            snapshots.push_back({int(end_row) - 1 - (runs[i].sequence->length() - length), rings});
            results[i].snapshots.push_back(runs[i].sequence->at(length, rings));
        }
    }
    if (drafter_ != nullptr) drafter_->before_prefill(backend_, rows_, snapshots);
    find_leads(runs);
    run_layers(snapshots);
    for (size_t i = 0, first_row = 0; i < runs.size(); first_row += runs[i++].tokens.size())
        report_prompt(runs[i], int(first_row), results[i]);
    sample_in_ranges();
    if (drafting_ > 0) replay(0, drafting_);
}

// A count of routes needs every row in every layer.
void Runner::find_leads(std::span<const Run> runs) {
    leads_.clear();
    if (!half_depth_ || !hotness_.counts.empty()) return;
    for (const Run& run : runs) {
        const int end = run.sequence->length(), begin = end - int(run.tokens.size());
        for (int position = begin; position < end; ++position)
            leads_.push_back(models::HalfDepth::lead(position, next_whole_length(run, begin, position)));
        run.sequence->expect_whole_at(next_whole_length(run, begin, end - 1));
    }
}

// Layers that no row needs are left off the end.
std::vector<int> Runner::rows_in_each_layer() const {
    std::vector<int> counts;
    for (int layer = 0; layer < layers_; ++layer) {
        const int reach = half_depth_ ? half_depth_->reach(layer) : INT_MAX;
        const auto skipping = std::ranges::count_if(leads_, [reach](int lead) { return lead > reach; });
        if (skipping < std::ssize(rows_)) counts.push_back(int(std::ssize(rows_) - skipping));
    }
    return counts;
}

// Every batch passes a layer before any starts the next, so that the layer's cold experts cross the link once.
void Runner::run_layers(std::span<const ops::RingSnapshot> snapshots) {
    const int rows = int(rows_.size()), batch_rows = capacity_.batches > 1 ? capacity_.chunk : capacity_.batch_rows();
    backend_.upload(step_.rows, cut_into_batches(rows_, batch_rows).data(), std::span(rows_).size_bytes());
    std::vector<ops::RingSnapshot> in_batches(snapshots.begin(), snapshots.end());
    for (ops::RingSnapshot& snapshot : in_batches) snapshot.row %= batch_rows;
    if (!snapshots.empty()) backend_.upload(step_.snapshots, in_batches.data(), snapshots.size_bytes());

    ops::TimedOperations& timed = timed_.try_emplace(timed_key_ = prompt_key, backend_).first->second;
    ops::Operations& ops = timing_ ? timed : static_cast<ops::Operations&>(backend_);
    std::vector<models::Batch> batches;
    for (int first = 0; first < rows; first += batch_rows) {
        const auto before = [&](int row) {
            return int(std::ranges::lower_bound(snapshots, row, {}, &ops::RingSnapshot::row) - snapshots.begin());
        };
        models::Batch& batch = batches.emplace_back(batch_of(ops, first, std::min(batch_rows, rows - first)));
        batch.mode = capacity_.prefill;
        if (!leads_.empty()) batch.leads = std::span(leads_).subspan(first, batch.rows.count);
        batch.snapshots = {step_.snapshots + before(first), before(first + batch_rows) - before(first)};
    }
    const auto run = [&] {
        if (timing_) timed.begin();
        for (const models::Batch& batch : batches) model_.network().embed(batch);
        for (int layer = 0; layer < layers_; ++layer) {
            if (std::ranges::count(host_layers_, layer) > 0) host_inputs_->supply(backend_, layer);
            for (const models::Batch& batch : batches) model_.network().run_layer(batch, layer);
        }
        if (drafter_ != nullptr) drafter_->after_prefill(ops);
    };
    model_.owners() != nullptr ? model_.owners()->prefill(rows_in_each_layer(), batch_rows, run) : run();
}

// Runs the output head for the rows of a prompt that are to be scored or shown, as many at a time as it has room for.
void Runner::report_prompt(const Run& run, int first_row, RunResult& result) {
    const int first_position = run.sequence->length() - int(run.tokens.size());
    const int begin = run.scored.empty() ? std::max(run.logits_from - first_position, 0) : 0;
    const auto end = int(run.on_logits ? run.tokens.size() : run.scored.size());
    for (int first = begin; first < end; first += max_decode_rows) {
        const int count = std::min(max_decode_rows, end - first);
        model_.network().compute_logits(batch_of(backend_, first_row + first, count), step_.logits);
        if (const int scored = std::min(count, int(run.scored.size()) - first); scored > 0) {
            const int alternatives = run.alternatives.value_or(0);
            backend_.upload(step_.tokens->sampled, &run.scored[first], scored * sizeof(Token));
            queue_scores(0, scored, alternatives);
            backend_.download(scores_.data(), step_.scores, scored * sizeof scores_[0]);
            for (int row = 0; row < scored; ++row)
                result.prompt_scores.push_back(
                    scored_token(scores_[row], run.scored[first + row], scores_[row].logit, alternatives));
        }
        for (int row = 0; row < count && run.on_logits; ++row) {
            backend_.download(logits_.data(), step_.logits.row(row), std::span(logits_).size_bytes());
            model_.check_files();
            if (const int position = first_position + first + row; position >= run.logits_from)
                run.on_logits(position, logits_);
        }
    }
}

// The output head reads adjacent rows, so it runs once for each range of them.
void Runner::sample_in_ranges() {
    for (int first = 0, end = 0; first < std::ssize(sampled_rows_); first = end) {
        for (end = first + 1; end < std::ssize(sampled_rows_) && sampled_rows_[end] == sampled_rows_[end - 1] + 1;)
            ++end;
        const models::Batch batch = batch_of(backend_, sampled_rows_[first], end - first);
        model_.network().compute_logits(batch, step_.logits.from_row(first));
        backend_.run(ops::Sample{batch.rows, step_.logits.from_row(first), vocabulary_,
                                 step_.settings->sampling + first, step_.tokens->sampled + first});
    }
}

const float* Runner::store_biases(const kv::Sequence& sequence, std::span<const TokenBias> biases) {
    if (biases.empty()) return nullptr;
    std::ranges::fill(logits_, 0);
    for (const TokenBias& bias : biases) logits_[bias.token] += bias.added;
    backend_.upload(step_.biases.row(sequence.index()), logits_.data(), std::span(logits_).size_bytes());
    return step_.biases.row(sequence.index());
}

void Runner::check_sample(int sample) const {
    if (sample < 0 || sample >= std::ssize(sampled_rows_)) fail("the last step has no row {} of logits", sample);
}

// Sampling again uses the same noise, so the second result also depends only on the logits, the seed and the position.
Token Runner::resample(int sample, std::span<const uint32_t> allowed) {
    check_sample(sample);
    ops::RowSampling masked = settings_.sampling[sample];
    masked.allowed = step_.allowed;
    backend_.upload(step_.allowed, allowed.data(), allowed.first(divide_up(vocabulary_, 32)).size_bytes());
    backend_.upload(step_.settings->sampling + sample, &masked, sizeof masked);
    backend_.run(ops::Sample{{step_.rows + sampled_rows_[sample], 1, capacity_.context},
                             step_.logits.from_row(sample),
                             vocabulary_,
                             step_.settings->sampling + sample,
                             step_.tokens->sampled + sample});
    Token token = 0;
    backend_.download(&token, step_.tokens->sampled + sample, sizeof token);
    return token;
}

std::vector<Draft> Runner::draft_again(std::span<const Kept> kept) {
    if (std::ssize(kept) > drafting_) fail("only runs that have just drafted can draft again");
    models::DraftSettings settings;
    drafting_ = 0;
    for (const auto& [sample, token] : kept) {
        check_sample(sample);
        backend_.upload(step_.tokens->sampled + sample, &token, sizeof token);
        settings.runs[drafting_] = {sampled_rows_[sample], sample, 1};
        settings.sampling[drafting_++] = for_drafts(settings_.sampling[sample]);
    }
    backend_.upload(step_.drafts, &settings, sizeof settings);
    replay(0, drafting_);
    backend_.download(&tokens_, step_.tokens, sizeof tokens_);
    std::vector<Draft> drafts;
    for (int run = 0; run < drafting_; ++run) drafts.push_back(draft_of(run));
    return drafts;
}

float Runner::logit_of(int sample, Token token) const {
    check_sample(sample);
    if (token < 0 || token >= vocabulary_) fail("there is no logit for token {}", token);
    float logit = 0;
    backend_.download(&logit, step_.logits.row(sample) + token, sizeof logit);
    return ops::finite_logit(logit);
}

std::span<float> Runner::read_logits(int sample) {
    check_sample(sample);
    backend_.download(logits_.data(), step_.logits.row(sample), std::span(logits_).size_bytes());
    return logits_;
}

void Runner::count_routes() { hotness_ = {layers_, model_.architecture().dimensions().experts}; }

std::vector<int32_t> Runner::read_routes(int layer) const {
    std::vector<int32_t> routes(rows_.size() * model_.architecture().dimensions().experts_used);
    backend_.download(routes.data(), step_.chosen_in(layer), std::span(routes).size_bytes());
    return routes;
}

std::vector<OperationTime> Runner::operation_times() const {
    if (!timing_ || !timed_.contains(timed_key_)) fail("the last step was not timed");
    return timed_.at(timed_key_).times(rows_);
}

}  // namespace tandem::engine
