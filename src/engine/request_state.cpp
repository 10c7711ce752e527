#include "engine/request_state.h"

#include <algorithm>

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

Draft draft_of(const models::Model& model) {
    return {{model.drafted().begin(), model.drafted().end()}, model.confidences()};
}

RequestState::RequestState(Runtime& runtime, const Job& job, Listener& listener, Drafter given)
    : sampling(row_sampling(job.sampling, int(job.prompt.size()))),
      drafter(host_drafter(runtime, job, std::move(given))),
      tokens(job.prompt),
      runtime_(runtime),
      job_(job),
      listener_(listener) {}

int RequestState::max_rows() const {
    return std::min({runtime_.plan.context + 1 - int(tokens.size()), job_.max_tokens - generated(), max_draft_width});
}

bool RequestState::uses_model_drafter() const {
    return job_.speculates && !drafter && runtime_.architecture->drafter();
}

void RequestState::begin(int row) { append(0, runtime_.model->sample(row, 1, sampling).front()); }

// Sampling again uses the same noise, so the second result also depends only on the logits, the seed and the position.
ScoredToken RequestState::choose(int row, Token sampled) {
    models::Model& model = *runtime_.model;
    std::vector<float>& raw = runtime_.logits;
    const bool reads_logits = job_.alternatives || !job_.biases.empty();
    if (reads_logits) model.read_logits(row, raw);

    std::vector<float> steered;
    if (!job_.biases.empty()) {
        steered = raw;
        for (const TokenBias& bias : job_.biases) steered[bias.token] += bias.added;
        sampled = model.resample(row, steered);
    }
    if (job_.guide) {
        if (const std::optional<Token> kept = job_.guide->review(sampled)) {
            sampled = *kept;
        } else {
            if (!reads_logits) model.read_logits(row, raw);
            if (steered.empty()) steered = raw;
            job_.guide->mask(steered);
            sampled = model.resample(row, steered);
        }
        job_.guide->advance(sampled);
    }
    return job_.alternatives ? score(raw, sampled, *job_.alternatives) : ScoredToken{{sampled}};
}

void RequestState::append(int row, Token sampled) {
    try {
        const ScoredToken next = choose(row, sampled);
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
    } catch (...) {
        fail();
    }
}

void RequestState::fail() {
    failure = std::current_exception();
    stop = Stop::Cancelled;
}

}  // namespace tandem::engine
