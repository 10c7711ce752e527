#include "tandem/engine/session.h"

#include <algorithm>

#include "base/error.h"
#include "engine/answer.h"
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
        runtime_->prefill(*sequence_, prompt.subspan(begin, last_rows));
        if (request.on_logits) runtime_->report_chunk_logits(begin, request.logits_from, length(), request.on_logits);
        report.computed += last_rows;
        ++report.chunks;
        report.cancelled = request.on_chunk && !request.on_chunk(length(), total);
    }
    report.seconds = clock.seconds();
    return report;
}

std::span<const Token> Session::decode(std::span<const Token> tokens, const Sampling& sampling,
                                       const LogitsCallback& on_logits) {
    const int begin = length();
    const models::Run run{sequence_.get(), tokens, for_device(sampling, begin)};
    const std::span<const Token> drawn = runtime_->model->decode({&run, 1});
    if (on_logits) runtime_->report_logits(begin, int(tokens.size()), on_logits);
    return drawn;
}

std::span<const Token> Session::decode_and_draft(std::span<const Token> tokens, const Sampling& sampling,
                                                 Draft& draft) {
    const models::Run run{sequence_.get(), tokens, for_device(sampling, length())};
    const std::span<const Token> drawn = runtime_->model->decode({&run, 1}, true);
    draft = draft_of(*runtime_->model);
    return drawn;
}

Generation Session::generate(std::span<const Token> prompt, const GenerateRequest& request) {
    if (request.max_tokens < 1) refuse("--max-tokens must be at least 1, not {}", request.max_tokens);
    const Job job{.prompt = {prompt.begin(), prompt.end()},
                  .sampling = request.sampling,
                  .max_tokens = request.max_tokens,
                  .end_token = request.end_token};
    Generation result;
    TokenCollector collector(request, result.tokens);
    Answer answer(*runtime_, job, collector, request.drafter);

    const Stopwatch clock;
    int last_rows = 0;
    result.prefill = run_chunks(prompt, {.on_chunk = request.on_chunk}, int(prompt.size()) - 1, last_rows);
    if (result.prefill.cancelled) return result;
    answer.begin(last_rows - 1);
    result.prefill.seconds = clock.seconds() - collector.callback_seconds;

    const Speaker speaker{&answer, sequence_.get()};
    while (!answer.stop) step_together(*runtime_, {&speaker, 1});
    if (answer.failure) std::rethrow_exception(answer.failure);
    result.stop = *answer.stop;
    result.decode_steps = answer.steps;
    result.decode_seconds =
        answer.steps > 0 ? clock.seconds() - collector.callback_seconds - result.prefill.seconds : 0;
    result.draft = answer.drafts;
    return result;
}

}  // namespace tandem::engine
