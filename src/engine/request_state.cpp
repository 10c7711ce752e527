#include "engine/request_state.h"

#include <algorithm>
#include <cmath>

namespace tandem::engine {
namespace {

Drafter host_drafter(const Runtime& runtime, const Job& job, Drafter given) {
    if (given) return given;
    return job.speculates && runtime.plan.draft == "ngram" ? draft_from_context : Drafter();
}

}  // namespace

ops::RowSampling row_sampling(const Sampling& sampling, int output_begin) {
    check(sampling);
    return {sampling, output_begin};
}

RequestState::RequestState(Runtime& runtime, const Job& job, Listener& listener, Drafter given)
    : sampling(row_sampling(job.sampling, int(job.prompt.size()))),
      tokens(job.prompt),
      runtime_(runtime),
      job_(job),
      listener_(listener),
      drafter_(host_drafter(runtime, job, std::move(given))) {}

int RequestState::max_rows() const {
    return std::min({runtime_.plan.context + 1 - int(tokens.size()), job_.max_tokens - generated(), max_draft_width});
}

bool RequestState::uses_model_drafter() const {
    return job_.speculates && !drafter_ && runtime_.architecture->drafter();
}

void RequestState::draft_on_host() {
    if (drafter_) draft = drafter_(tokens);
}

std::vector<uint32_t> RequestState::mask_for(int sample) const {
    std::vector<uint32_t> allowed(divide_up(runtime_.file.vocabulary(), 32));
    if (job_.guide->mask_bits(allowed)) return allowed;
    // A guide that was written for 0.1 masks the logits themselves, and may read them.
    const std::span<float> logits = runtime_.runner->read_logits(sample);
    job_.guide->mask(logits);
    for (size_t token = 0; token < logits.size(); ++token)
        allowed[token / 32] |= uint32_t(logits[token] != -INFINITY) << (token % 32);
    return allowed;
}

ScoredToken RequestState::choose(const RunResult& result, int row) {
    Runner& runner = *runtime_.runner;
    const int sample = result.first_sample + row;
    Token token = result.sampled[row];
    if (job_.guide) {
        const std::optional<Token> kept = job_.guide->review(token);
        token = kept ? *kept : runner.resample(sample, mask_for(sample));
        job_.guide->advance(token);
    }
    if (!job_.alternatives) return {{token}};
    const ops::RowScores& scores = result.scores[row];
    return scored_token(scores, token, token == result.sampled[row] ? scores.logit : runner.logit_of(sample, token),
                        *job_.alternatives);
}

void RequestState::append(const RunResult& result, int row) {
    guarded([&] {
        const ScoredToken next = choose(result, row);
        tokens.push_back(next.token);
        const bool wanted = listener_.on_token(next);
        if (next.token == job_.end_token || std::ranges::count(job_.end_tokens, next.token) > 0) {
            stop = Stop::EndToken;
        } else if (!wanted) {
            stop = Stop::Cancelled;
        } else if (generated() == job_.max_tokens) {
            stop = Stop::MaxTokens;
        } else if (std::ssize(tokens) > runtime_.plan.context) {
            stop = Stop::ContextFull;
        }
    });
}

}  // namespace tandem::engine
