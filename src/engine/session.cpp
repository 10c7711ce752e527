#include "tandem/engine/session.h"

#include <algorithm>

#include "base/error.h"
#include "engine/open_cache.h"
#include "engine/scheduler_core.h"

namespace tandem::engine {
namespace {

class TokenCollector : public Listener {
public:
    explicit TokenCollector(const GenerateRequest& request) : request_(request) {}

    bool on_token(const ScoredToken& scored) override {
        tokens.push_back(scored.token);
        const Stopwatch clock;
        const bool wanted = !request_.on_token || request_.on_token(scored.token);
        (tokens.size() == 1 ? first_callback_seconds : later_callback_seconds) += clock.seconds();
        return wanted;
    }
    void on_end(const Outcome& /*outcome*/) override {}

    std::vector<Token> tokens;
    double first_callback_seconds = 0, later_callback_seconds = 0;

private:
    const GenerateRequest& request_;
};

}  // namespace

struct Session::Implementation {
    explicit Implementation(std::shared_ptr<Runtime> shared)
        : runtime(std::move(shared)), sequence(runtime->loaded().new_sequence()) {}

    // Runs the request to its end on this session's sequence. It computes at least the positions from `needed_from`.
    PrefillReport serve(const std::shared_ptr<ScheduledRequest>& request, PrefillRequest prefill,
                        int needed_from) const;
    RunResult step(std::span<const Token> tokens, const Sampling& sampling, bool drafts) const;

    std::shared_ptr<Runtime> runtime;
    std::shared_ptr<kv::Sequence> sequence;
};

PrefillReport Session::Implementation::serve(const std::shared_ptr<ScheduledRequest>& request, PrefillRequest prefill,
                                             int needed_from) const {
    const std::vector<Token>& prompt = request->job.prompt;
    runtime->check_prompt(prompt);
    const auto shared = int(std::ranges::mismatch(prompt, sequence->tokens()).in1 - prompt.begin());
    const int keep = std::min(shared, needed_from);
    // A cancelled half-depth prefill cannot be rolled back, but may be able to go on.
    const bool goes_on = !sequence->is_whole() && keep == sequence->length() &&
                         sequence->can_be_whole_at(std::min(needed_from, int(prompt.size()) - 1) + 1);
    if (!goes_on) sequence->truncate(sequence->can_truncate(keep) ? keep : 0);

    PrefillReport report;
    prefill.on_chunk = [&report, on_chunk = prefill.on_chunk](int done, int total) {
        ++report.chunks;
        report.cancelled = on_chunk && !on_chunk(done, total);
        return !report.cancelled;
    };
    request->prefill = std::move(prefill);
    request->sequence = sequence;
    if (!runtime->session_cache) runtime->session_cache = open_cache(*runtime, {}, {});
    SchedulerCore scheduler(*runtime, *runtime->session_cache, {}, [](ScheduledRequest&) {});
    scheduler.add(request);
    while (scheduler.advance(false)) {
    }
    if (request->state.failure) std::rethrow_exception(request->state.failure);
    report.reused = request->outcome.cached;
    report.computed = request->outcome.prefilled;
    report.seconds = request->outcome.queue_seconds + request->outcome.prefill_seconds;
    return report;
}

RunResult Session::Implementation::step(std::span<const Token> tokens, const Sampling& sampling, bool drafts) const {
    const Run run{.sequence = sequence.get(),
                  .tokens = tokens,
                  .sampling = row_sampling(sampling, sequence->length()),
                  .drafts = drafts};
    return std::move(runtime->runner->run({&run, 1}).front());
}

Session::Session(std::shared_ptr<Runtime> runtime) : self_(std::make_unique<Implementation>(std::move(runtime))) {}
Session::Session(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const Token> Session::tokens() const { return self_->sequence->tokens(); }
bool Session::can_truncate(int length) const { return self_->sequence->can_truncate(length); }
void Session::truncate(int length) { self_->sequence->truncate(length); }

PrefillReport Session::prefill(std::span<const Token> prompt, const PrefillRequest& request) {
    const GenerateRequest nothing;
    const auto scheduled = std::make_shared<ScheduledRequest>(
        *self_->runtime, Job{.prompt = {prompt.begin(), prompt.end()}, .uses_cache = false, .max_tokens = 0},
        std::make_shared<TokenCollector>(nothing));
    return self_->serve(scheduled, request, request.on_logits ? std::max(request.logits_from, 0) : int(prompt.size()));
}

std::span<const Token> Session::decode(std::span<const Token> tokens, const Sampling& sampling,
                                       const LogitsCallback& on_logits) {
    const int begin = length();
    const std::span<const Token> sampled = self_->step(tokens, sampling, false).sampled;
    for (int row = 0; row < std::ssize(sampled) && on_logits; ++row)
        on_logits(begin + row, self_->runtime->runner->read_logits(row));
    return sampled;
}

std::span<const Token> Session::decode_and_draft(std::span<const Token> tokens, const Sampling& sampling,
                                                 Draft& draft) {
    RunResult result = self_->step(tokens, sampling, true);
    draft = std::move(result.draft);
    return result.sampled;
}

Generation Session::generate(std::span<const Token> prompt, const GenerateRequest& request) {
    if (request.max_tokens < 1) refuse("--max-tokens must be at least 1, not {}", request.max_tokens);
    const auto collector = std::make_shared<TokenCollector>(request);
    Job job{.prompt = {prompt.begin(), prompt.end()},
            .shared_length = request.shared_length,
            .uses_cache = request.uses_cache,
            .sampling = request.sampling,
            .max_tokens = request.max_tokens,
            .end_token = request.end_token,
            .end_tokens = request.end_tokens,
            .message_starts = request.message_starts};
    const auto scheduled =
        std::make_shared<ScheduledRequest>(*self_->runtime, std::move(job), collector, request.drafter);
    PrefillReport prefill = self_->serve(scheduled, {.on_chunk = request.on_chunk}, int(prompt.size()) - 1);
    prefill.seconds -= collector->first_callback_seconds;
    const Outcome& outcome = scheduled->outcome;
    return {.tokens = std::move(collector->tokens),
            .stop = outcome.stop,
            .prefill = prefill,
            .decode_steps = outcome.decode_steps,
            .decode_seconds = outcome.decode_seconds - collector->later_callback_seconds,
            .draft = outcome.draft};
}

}  // namespace tandem::engine
