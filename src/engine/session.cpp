#include "engine/session.h"

#include <algorithm>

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

Generation Session::generate(std::span<const Token> prompt, const GenerateRequest& request) {
    if (request.max_tokens < 1) refuse("--max-tokens must be at least 1, not {}", request.max_tokens);
    const backend::Sampling sampling = for_device(request.sampling, int(prompt.size()));
    model::Model& model = *runtime_->model;

    Generation result;
    const Stopwatch prefill_clock;
    int last_rows = 0;
    result.prefill = run_chunks(prompt, {.on_chunk = request.on_chunk}, int(prompt.size()) - 1, last_rows);
    if (result.prefill.cancelled) return result;
    Token token = model.draw(last_rows - 1, 1, sampling).front();
    result.prefill.seconds = prefill_clock.seconds();

    const auto emit = [&]() -> std::optional<Stop> {
        result.tokens.push_back(token);
        const bool wanted = !request.on_token || request.on_token(token);
        if (token == request.end_token) return Stop::EndToken;
        if (!wanted) return Stop::Cancelled;
        if (std::ssize(result.tokens) == request.max_tokens) return Stop::MaxTokens;
        if (length() == runtime_->plan.context) return Stop::ContextFull;
        return std::nullopt;
    };
    std::optional<Stop> stop;
    while (!(stop = emit())) {
        const Stopwatch step_clock;
        const model::Run run{sequence_.get(), {&token, 1}, sampling};
        token = model.decode({&run, 1}).front();
        result.decode_seconds += step_clock.seconds();
        ++result.decode_steps;
    }
    result.stop = *stop;
    return result;
}

}  // namespace tandem::engine
