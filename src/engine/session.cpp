#include "engine/session.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "engine/internals.h"
#include "engine/stopwatch.h"

namespace tandem::engine {
namespace {

backend::Sampling for_device(const Sampling& sampling, int answer_begin) {
    check(sampling);
    return {.seed = sampling.seed,
            .temperature = sampling.temperature,
            .top_k = sampling.top_k,
            .top_p = sampling.top_p,
            .min_p = sampling.min_p,
            .repeat_penalty = sampling.repeat_penalty,
            .presence_penalty = sampling.presence_penalty,
            .frequency_penalty = sampling.frequency_penalty,
            .penalty_begin = answer_begin};
}

Draft draft_of(const model::Model& model) {
    return {{model.drafted().begin(), model.drafted().end()}, model.confidences()};
}

int chunk_end(int begin, int limit, std::span<const int> cuts) {
    for (const int cut : cuts)
        if (cut > begin) limit = std::min(limit, cut);
    return limit;
}

}  // namespace

Session::Session(std::shared_ptr<Runtime> runtime)
    : runtime_(std::move(runtime)), sequence_(runtime_->loaded().new_sequence()) {}
Session::Session(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const Token> Session::tokens() const { return sequence_->tokens(); }
bool Session::can_truncate(int length) const { return sequence_->can_truncate(length); }
void Session::truncate(int length) { sequence_->truncate(length); }

PrefillReport Session::prefill(std::span<const Token> prompt, const PrefillRequest& request) {
    int last_rows = 0;
    const int needed_from = request.on_logits ? std::max(request.logits_from, 0) : int(prompt.size());
    return run_chunks(prompt, request, needed_from, last_rows);
}

PrefillReport Session::run_chunks(std::span<const Token> prompt, const PrefillRequest& request, int needed_from,
                                  int& last_rows) {
    runtime_->check_prompt(prompt);
    const Stopwatch clock;
    const auto total = int(prompt.size());
    const auto shared = int(std::ranges::mismatch(prompt, tokens()).in1 - prompt.begin());
    const int keep = std::min(shared, needed_from);
    truncate(can_truncate(keep) ? keep : 0);

    PrefillReport report{.reused = length()};
    while (length() < total && !report.cancelled) {
        const int begin = length();
        last_rows =
            chunk_end(begin, std::min(total, begin + runtime_->plan.chunk * runtime_->plan.batches), request.cuts) -
            begin;
        const model::Run run{sequence_.get(), prompt.subspan(begin, last_rows)};
        runtime_->model->prefill({&run, 1});
        if (request.on_logits) report_chunk_logits(begin, request);
        report.computed += last_rows;
        ++report.chunks;
        report.cancelled = request.on_chunk && !request.on_chunk(length(), total);
    }
    report.seconds = clock.seconds();
    return report;
}

void Session::report_chunk_logits(int chunk_begin, const PrefillRequest& request) {
    for (int position = std::max(chunk_begin, request.logits_from); position < length(); position += max_step_rows) {
        const int count = std::min(max_step_rows, length() - position);
        runtime_->model->draw(position - chunk_begin, count, {});
        report_logits(position, count, request.on_logits);
    }
}

void Session::report_logits(int first_position, int count, const LogitsCallback& on_logits) {
    for (int row = 0; row < count; ++row) {
        runtime_->model->read_logits(row, runtime_->logits);
        on_logits(first_position + row, runtime_->logits);
    }
}

std::span<const Token> Session::decode(std::span<const Token> tokens, const Sampling& sampling,
                                       const LogitsCallback& on_logits) {
    const int begin = length();
    const model::Run run{sequence_.get(), tokens, for_device(sampling, begin)};
    const std::span<const Token> drawn = runtime_->model->decode({&run, 1});
    if (on_logits) report_logits(begin, int(tokens.size()), on_logits);
    return drawn;
}

std::span<const Token> Session::decode_and_draft(std::span<const Token> tokens, const Sampling& sampling,
                                                 Draft& draft) {
    const model::Run run{sequence_.get(), tokens, for_device(sampling, length())};
    const std::span<const Token> drawn = runtime_->model->decode({&run, 1}, true);
    draft = draft_of(*runtime_->model);
    return drawn;
}

Generation Session::generate(std::span<const Token> prompt, const GenerateRequest& request) {
    if (request.max_tokens < 1) refuse("--max-tokens must be at least 1, not {}", request.max_tokens);
    const backend::Sampling sampling = for_device(request.sampling, int(prompt.size()));
    model::Model& model = *runtime_->model;

    Generation result;
    const Stopwatch prefill_clock;
    int last_rows = 0;
    result.prefill = run_chunks(prompt, {.on_chunk = request.on_chunk}, int(prompt.size()) - 1, last_rows);
    if (result.prefill.cancelled) return result;
    const Token token = model.draw(last_rows - 1, 1, sampling).front();
    result.prefill.seconds = prefill_clock.seconds();

    const Plan& plan = runtime_->plan;
    const Drafter drafter = request.drafter ? request.drafter : plan.draft == "ngram" ? draft_from_context : Drafter();
    std::vector<Token> text(prompt.begin(), prompt.end());
    const auto emit = [&](Token next) -> std::optional<Stop> {
        result.tokens.push_back(next);
        text.push_back(next);
        const bool wanted = !request.on_token || request.on_token(next);
        if (next == request.end_token) return Stop::EndToken;
        if (!wanted) return Stop::Cancelled;
        if (std::ssize(result.tokens) == request.max_tokens) return Stop::MaxTokens;
        if (std::ssize(text) > plan.context) return Stop::ContextFull;
        return std::nullopt;
    };
    Draft draft;
    std::optional<Stop> stop = emit(token);
    const bool own_drafter = !drafter && model.config().drafter;
    if (!stop && own_drafter && plan.draft_width) {
        const Stopwatch draft_clock;
        model.draft(*sequence_, token, sampling);
        draft = draft_of(model);
        result.decode_seconds += draft_clock.seconds();
    }
    while (!stop) {
        const Stopwatch step_clock;
        if (drafter) draft = drafter(text);
        const int room = std::min(plan.context - length(), request.max_tokens - int(result.tokens.size()));
        const auto confirmed = speculate(text.back(), draft, room, own_drafter, sampling, result);
        result.decode_seconds += step_clock.seconds();
        for (size_t i = 0; i < confirmed.size() && !stop; ++i) stop = emit(confirmed[i]);
    }
    truncate(int(text.size()) - 1);
    result.stop = *stop;
    return result;
}

std::span<const Token> Session::speculate(Token token, Draft& draft, int most_rows, bool own_drafter,
                                          const backend::Sampling& sampling, Generation& result) {
    const std::optional<int> fixed_width = runtime_->plan.draft_width;
    Pace pace = fixed_width ? Pace{*fixed_width, own_drafter} : runtime_->pacer.choose(draft, own_drafter);
    pace.width = std::min({pace.width, int(draft.tokens.size()) + 1, most_rows});
    std::array<Token, max_draft_width> rows{token};
    std::copy_n(draft.tokens.begin(), pace.width - 1, rows.begin() + 1);

    const Stopwatch clock;
    model::Model& model = *runtime_->model;
    const model::Run run{sequence_.get(), std::span(rows).first(pace.width), sampling};
    const std::span<const Token> drawn = model.decode({&run, 1}, pace.drafts);
    int kept = 1;
    while (kept < pace.width && rows[kept] == drawn[kept - 1]) ++kept;
    truncate(length() - pace.width + kept);
    if (!fixed_width) runtime_->pacer.observe(draft, pace, drawn, kept, clock.seconds());

    draft = pace.drafts ? draft_of(model) : Draft();
    ++result.decode_steps;
    result.draft.steps += int(pace.width > 1);
    result.draft.offered += pace.width - 1;
    result.draft.accepted += kept - 1;
    return drawn.first(kept);
}

}  // namespace tandem::engine
