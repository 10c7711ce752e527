#include "tandem/engine/session.h"

#include <algorithm>

#include "base/error.h"
#include "engine/decode_step.h"
#include "engine/stopwatch.h"

namespace tandem::engine {
namespace {

class TokenCollector : public Listener {
public:
    TokenCollector(const GenerateRequest& request, std::vector<Token>& tokens) : request_(request), tokens_(tokens) {}

    bool on_token(const ScoredToken& scored) override {
        tokens_.push_back(scored.token);
        const Stopwatch clock;
        const bool wanted = !request_.on_token || request_.on_token(scored.token);
        callback_seconds += clock.seconds();
        return wanted;
    }
    void on_end(const Outcome& /*outcome*/) override {}

    double callback_seconds = 0;

private:
    const GenerateRequest& request_;
    std::vector<Token>& tokens_;
};

int chunk_end(int begin, int limit, std::span<const int> cuts) {
    for (const int cut : cuts)
        if (cut > begin) limit = std::min(limit, cut);
    return limit;
}

}  // namespace

struct Session::Implementation {
    explicit Implementation(std::shared_ptr<Runtime> shared)
        : runtime(std::move(shared)), sequence(runtime->loaded().new_sequence()) {}

    // Computes at least the positions from `needed_from`, and sets `last_rows` to the size of the last chunk.
    PrefillReport run_chunks(std::span<const Token> prompt, const PrefillRequest& request, int needed_from,
                             int& last_rows);

    std::shared_ptr<Runtime> runtime;
    std::unique_ptr<kv::Sequence> sequence;
};

PrefillReport Session::Implementation::run_chunks(std::span<const Token> prompt, const PrefillRequest& request,
                                                  int needed_from, int& last_rows) {
    runtime->check_prompt(prompt);
    const Stopwatch clock;
    const auto total = int(prompt.size());
    const auto shared = int(std::ranges::mismatch(prompt, sequence->tokens()).in1 - prompt.begin());
    const int keep = std::min(shared, needed_from);
    sequence->truncate(sequence->can_truncate(keep) ? keep : 0);

    PrefillReport report{.reused = sequence->length()};
    while (sequence->length() < total && !report.cancelled) {
        const int begin = sequence->length();
        last_rows =
            chunk_end(begin, std::min(total, begin + runtime->plan.chunk * runtime->plan.batches), request.cuts) -
            begin;
        runtime->prefill(*sequence, prompt.subspan(begin, last_rows));
        if (request.on_logits)
            runtime->report_chunk_logits(begin, request.logits_from, sequence->length(), request.on_logits);
        report.computed += last_rows;
        ++report.chunks;
        report.cancelled = request.on_chunk && !request.on_chunk(sequence->length(), total);
    }
    report.seconds = clock.seconds();
    return report;
}

Session::Session(std::shared_ptr<Runtime> runtime) : self_(std::make_unique<Implementation>(std::move(runtime))) {}
Session::Session(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const Token> Session::tokens() const { return self_->sequence->tokens(); }
bool Session::can_truncate(int length) const { return self_->sequence->can_truncate(length); }
void Session::truncate(int length) { self_->sequence->truncate(length); }

PrefillReport Session::prefill(std::span<const Token> prompt, const PrefillRequest& request) {
    int last_rows = 0;
    const int needed_from = request.on_logits ? std::max(request.logits_from, 0) : int(prompt.size());
    return self_->run_chunks(prompt, request, needed_from, last_rows);
}

std::span<const Token> Session::decode(std::span<const Token> tokens, const Sampling& sampling,
                                       const LogitsCallback& on_logits) {
    const int begin = length();
    const models::Run run{self_->sequence.get(), tokens, row_sampling(sampling, begin)};
    const std::span<const Token> sampled = self_->runtime->model->decode({&run, 1});
    if (on_logits) self_->runtime->report_logits(begin, int(tokens.size()), on_logits);
    return sampled;
}

std::span<const Token> Session::decode_and_draft(std::span<const Token> tokens, const Sampling& sampling,
                                                 Draft& draft) {
    const models::Run run{self_->sequence.get(), tokens, row_sampling(sampling, length())};
    const std::span<const Token> sampled = self_->runtime->model->decode({&run, 1}, true);
    draft = draft_of(*self_->runtime->model);
    return sampled;
}

Generation Session::generate(std::span<const Token> prompt, const GenerateRequest& request) {
    if (request.max_tokens < 1) refuse("--max-tokens must be at least 1, not {}", request.max_tokens);
    const Job job{.prompt = {prompt.begin(), prompt.end()},
                  .sampling = request.sampling,
                  .max_tokens = request.max_tokens,
                  .end_token = request.end_token,
                  .end_tokens = request.end_tokens};
    Generation result;
    TokenCollector collector(request, result.tokens);
    RequestState state(*self_->runtime, job, collector, request.drafter);

    const Stopwatch clock;
    int last_rows = 0;
    result.prefill = self_->run_chunks(prompt, {.on_chunk = request.on_chunk}, int(prompt.size()) - 1, last_rows);
    if (result.prefill.cancelled) return result;
    state.begin(last_rows - 1);
    result.prefill.seconds = clock.seconds() - collector.callback_seconds;

    const BatchEntry entry{&state, self_->sequence.get()};
    while (!state.stop) decode_step(*self_->runtime, {&entry, 1});
    if (state.failure) std::rethrow_exception(state.failure);
    result.stop = *state.stop;
    result.decode_steps = state.steps;
    result.decode_seconds = state.steps > 0 ? clock.seconds() - collector.callback_seconds - result.prefill.seconds : 0;
    result.draft = state.drafts;
    return result;
}

}  // namespace tandem::engine
