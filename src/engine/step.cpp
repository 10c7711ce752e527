#include "engine/step.h"

#include <algorithm>

namespace tandem::engine {
namespace {

// With a fixed width, the spare rows are dealt out to the requests round-robin.
DraftPlan fixed_width_plan(std::span<const Draft* const> drafts, int width, int drafters, int most_rows) {
    DraftPlan plan{.runs = int(drafts.size()), .drafting = drafters};
    for (int row = 1; row < width; ++row)
        for (size_t i = 0; i < drafts.size(); ++i)
            if (row <= std::ssize(drafts[i]->tokens) && plan.rows() < most_rows) ++plan.verified[i];
    return plan;
}

// The answers' runs come first, so that their rows of logits are adjacent.
class Step {
public:
    Step(Runtime& runtime, std::span<const BatchEntry> batch) : runtime_(runtime), batch_(batch.begin(), batch.end()) {
        const auto prompts =
            std::stable_partition(batch_.begin(), batch_.end(), [](auto entry) { return entry.prompt_rows == 0; });
        answers_ = prompts - batch_.begin();
        for (const BatchEntry& entry : batch_) prompt_rows_ += entry.prompt_rows;
    }

    StepReport run() {
        plan_drafts();
        for (size_t i = 0; i < batch_.size(); ++i)
            runs_.push_back(i < answers_ ? run_of_answer(*batch_[i].request, plan_.verified[i])
                                         : run_of_prompt(batch_[i]));
        choose_drafting_runs();
        const Stopwatch clock;
        std::vector<RunResult> results = runtime_.runner->run(runs_);
        const double seconds = clock.seconds();

        // Every listener hears of its tokens before any snapshot is taken.
        report_.offered = plan_.rows() - plan_.runs;
        for (size_t i = 0; i < batch_.size(); ++i)
            i < answers_ ? verify(*batch_[i].request, runs_[i], results[i])
                         : after_chunk(batch_[i], runs_[i], results[i]);
        draft_again_where_overruled();
        for (size_t i = 0; i < batch_.size(); ++i) take_snapshots(batch_[i], results[i]);
        if (prompt_rows_ == 0) runtime_.draft_length.observe(plan_, report_.tokens, seconds);
        return report_;
    }

private:
    void plan_drafts() {
        const auto prompts = int(batch_.size() - answers_);
        const int most_rows =
            std::min(max_decode_rows - prompts, runtime_.model->capacity().step_rows() - prompt_rows_);
        std::vector<const Draft*> drafts;
        for (const BatchEntry& entry : std::span(batch_).first(answers_)) {
            RequestState& state = entry.request->state;
            if (std::ssize(batch_) < max_decode_rows) state.draft_on_host();
            state.draft.tokens.resize(std::min<size_t>(state.draft.tokens.size(), state.max_rows() - 1));
            drafts.push_back(&state.draft);
        }
        // A run of the drafter pays off only if there are about two spare rows to verify its tokens.
        const auto wanting = std::ranges::count_if(batch_, [](auto entry) { return wants_draft(entry); });
        const int drafters = std::min(
            {int(wanting), runtime_.runner->max_drafting_runs(), divide_up(max_decode_rows - int(batch_.size()), 2)});
        const std::optional<int> width = runtime_.plan.draft_width;
        plan_ = width ? fixed_width_plan(drafts, *width, drafters, most_rows)
                      : runtime_.draft_length.choose(drafts, drafters, most_rows);
    }

    static bool ends_prompt(const BatchEntry& entry) {
        const ScheduledRequest& request = *entry.request;
        return request.length() + entry.prompt_rows == request.prompt_length() && request.job.max_tokens > 0;
    }

    // A draft is of use only if at least two more tokens may follow the one that this step samples.
    static bool wants_draft(const BatchEntry& entry) {
        const RequestState& state = entry.request->state;
        return state.uses_model_drafter() && state.max_rows() > 2 && (entry.prompt_rows == 0 || ends_prompt(entry));
    }

    // Where the drafter cannot take every request, they take turns.
    void choose_drafting_runs() {
        for (size_t tried = 0, chosen = 0; tried < runs_.size() && int(chosen) < plan_.drafting; ++tried) {
            const size_t index = runtime_.next_to_draft++ % runs_.size();
            runs_[index].drafts = wants_draft(batch_[index]);
            chosen += size_t(runs_[index].drafts);
        }
    }

    Run run_of_answer(ScheduledRequest& request, int verified) {
        const std::span<Token> tokens = std::span(answer_rows_).subspan(answer_rows_used_, 1 + verified);
        answer_rows_used_ += tokens.size();
        tokens.front() = request.state.tokens.back();
        std::copy_n(request.state.draft.tokens.begin(), verified, tokens.begin() + 1);
        return {request.sequence.get(), tokens, Run::Kind::Decode, request.state.sampling, request.job.alternatives};
    }

    static Run run_of_prompt(const BatchEntry& entry) {
        ScheduledRequest& request = *entry.request;
        const std::span<const Token> prompt = request.job.prompt;
        const int begin = request.length(), end = begin + entry.prompt_rows;
        Run run{.sequence = request.sequence.get(),
                .tokens = prompt.subspan(begin, entry.prompt_rows),
                .kind = ends_prompt(entry) ? Run::Kind::LastChunk : Run::Kind::Chunk,
                .sampling = request.state.sampling,
                .alternatives = request.job.alternatives,
                .snapshots = request.snapshots->inside(begin, end),
                .logits_from = request.prefill.logits_from,
                .upcoming = prompt.subspan(end),
                .whole_at = request.snapshots->next_from(end)};
        if (request.job.scores_prompt)
            run.scored = prompt.first(std::min<size_t>(end + 1, prompt.size())).subspan(begin + 1);
        if (request.prefill.on_logits)
            run.on_logits = [&request](int position, std::span<const float> logits) {
                request.state.guarded([&] { request.prefill.on_logits(position, logits); });
            };
        return run;
    }

    // Accepts draft tokens while they match the sampled ones, and returns the tokens that the request gained.
    std::span<const Token> keep_tokens(RequestState& state, const Run& run, RunResult& result) {
        const size_t before = state.tokens.size();
        const std::span<const Token> inputs = run.tokens.last(result.sampled.size());
        for (int row = 0; row < std::ssize(inputs) && !state.stop && inputs[row] == state.tokens.back(); ++row)
            state.append(result, row);
        const auto gained = std::span(state.tokens).subspan(before);
        runtime_.draft_length.calibrate(state.draft, gained);
        state.draft = std::move(result.draft);
        // The device drafted from its own samples, which a guide may have overruled.
        if (run.drafts && !state.stop && !std::ranges::equal(gained, result.sampled.first(gained.size()))) {
            overruled_.push_back(&state);
            kept_.push_back({result.first_sample + int(gained.size()) - 1, gained.back()});
        }
        report_.tokens += int(gained.size());
        return gained;
    }

    void draft_again_where_overruled() {
        if (kept_.empty()) return;
        std::vector<Draft> drafts = runtime_.runner->draft_again(kept_);
        for (size_t i = 0; i < drafts.size(); ++i) overruled_[i]->draft = std::move(drafts[i]);
    }

    void verify(ScheduledRequest& request, const Run& run, RunResult& result) {
        RequestState& state = request.state;
        const int accepted = std::max(int(keep_tokens(state, run, result).size()) - 1, 0);
        request.sequence->truncate(int(state.tokens.size()) - 1);
        ++state.steps;
        state.drafts.steps += int(run.tokens.size() > 1);
        state.drafts.offered += int(run.tokens.size()) - 1;
        state.drafts.accepted += accepted;
        report_.accepted += accepted;
    }

    void after_chunk(const BatchEntry& entry, const Run& run, RunResult& result) {
        ScheduledRequest& request = *entry.request;
        RequestState& state = request.state;
        request.outcome.prefilled += entry.prompt_rows;
        for (const ScoredToken& scored : result.prompt_scores)
            state.guarded([&] { request.listener->on_prompt_token(scored); });
        state.guarded([&] {
            const ChunkCallback& on_chunk = request.prefill.on_chunk;
            if (on_chunk && !on_chunk(request.length(), request.prompt_length())) state.stop = Stop::Cancelled;
        });
        if (state.stop || request.length() < request.prompt_length()) return;
        if (run.kind == Run::Kind::Chunk) {
            state.stop = Stop::MaxTokens;
            return;
        }
        keep_tokens(state, run, result);
        request.first_token_at = request.clock.seconds();
    }

    static void take_snapshots(const BatchEntry& entry, const RunResult& result) {
        ScheduledRequest& request = *entry.request;
        kv::Sequence& sequence = *request.sequence;
        if (entry.prompt_rows == 0) {
            if (!request.state.failure) request.snapshots->after_decode(sequence);
            return;
        }
        request.snapshots->after_chunk(sequence, sequence.length() - entry.prompt_rows, result.snapshots);
        if (sequence.length() == request.prompt_length())
            request.snapshots->save(sequence, request.rebuilds ? request.rebuilds->mark : kv::Mark::Prompt);
    }

    Runtime& runtime_;
    std::vector<BatchEntry> batch_;
    size_t answers_ = 0;
    int prompt_rows_ = 0;
    DraftPlan plan_;
    std::vector<Run> runs_;
    std::array<Token, max_decode_rows> answer_rows_{};
    size_t answer_rows_used_ = 0;
    std::vector<RequestState*> overruled_;
    std::vector<Runner::Kept> kept_;  // for each of those
    StepReport report_;
};

}  // namespace

StepReport run_step(Runtime& runtime, std::span<const BatchEntry> batch) { return Step(runtime, batch).run(); }

}  // namespace tandem::engine
