#include "engine/answer.h"

#include <algorithm>
#include <cmath>

namespace tandem::engine {
namespace {

Drafter host_drafter(const Runtime& runtime, const Job& job, Drafter given) {
    if (given) return given;
    return job.speculates && runtime.plan.draft == "ngram" ? draft_from_context : Drafter();
}

}  // namespace

ops::RowSampling for_device(const Sampling& sampling, int answer_begin) {
    check(sampling);
    return {sampling, answer_begin};
}

Draft draft_of(const models::Model& model) {
    return {{model.drafted().begin(), model.drafted().end()}, model.confidences()};
}

ScoredToken score(std::span<const float> logits, Token token, int alternatives) {
    using ops::finite_logit;
    // In order of logit, and ties by id. There is always one, the largest.
    std::vector<Likelihood> best;
    const auto kept = size_t(std::max(alternatives, 1));
    for (Token id = 0; id < std::ssize(logits); ++id) {
        const float logit = finite_logit(logits[id]);
        if (best.size() == kept && logit <= best.back().log_probability) continue;
        best.insert(std::ranges::upper_bound(best, logit, std::greater(), &Likelihood::log_probability), {id, logit});
        if (best.size() > kept) best.pop_back();
    }
    const float largest = best.front().log_probability;
    double total = 0;
    for (const float logit : logits) total += std::exp(finite_logit(logit) - largest);
    const auto normalised = [&](float logit) { return finite_logit(float(double(logit) - largest - std::log(total))); };

    best.resize(std::min(best.size(), size_t(alternatives)));
    for (Likelihood& each : best) each.log_probability = normalised(each.log_probability);
    return {{token, normalised(finite_logit(logits[token]))}, std::move(best)};
}

Answer::Answer(Runtime& runtime, const Job& job, Listener& listener, Drafter given)
    : sampling(for_device(job.sampling, int(job.prompt.size()))),
      drafter(host_drafter(runtime, job, std::move(given))),
      text(job.prompt),
      runtime_(runtime),
      job_(job),
      listener_(listener) {}

int Answer::most_rows() const {
    return std::min({runtime_.plan.context + 1 - int(text.size()), job_.max_tokens - generated(), max_draft_width});
}

bool Answer::uses_model_drafter() const { return job_.speculates && !drafter && runtime_.config.drafter; }

void Answer::begin(int row) { take(0, runtime_.model->draw(row, 1, sampling).front()); }

// A second draw has the same noise as the first, so it too depends only on the logits, the seed and the position.
ScoredToken Answer::choose(int row, Token drawn) {
    models::Model& model = *runtime_.model;
    std::vector<float>& raw = runtime_.logits;
    const bool reads_logits = job_.alternatives || !job_.biases.empty();
    if (reads_logits) model.read_logits(row, raw);

    std::vector<float> steered;
    if (!job_.biases.empty()) {
        steered = raw;
        for (const TokenBias& bias : job_.biases) steered[bias.token] += bias.added;
        drawn = model.redraw(row, steered);
    }
    if (job_.guide) {
        if (const std::optional<Token> kept = job_.guide->review(drawn)) {
            drawn = *kept;
        } else {
            if (!reads_logits) model.read_logits(row, raw);
            if (steered.empty()) steered = raw;
            job_.guide->mask(steered);
            drawn = model.redraw(row, steered);
        }
        job_.guide->advance(drawn);
    }
    return job_.alternatives ? score(raw, drawn, *job_.alternatives) : ScoredToken{{drawn}};
}

void Answer::take(int row, Token drawn) {
    try {
        const ScoredToken next = choose(row, drawn);
        text.push_back(next.token);
        const bool wanted = listener_.on_token(next);
        if (next.token == job_.end_token) {
            stop = Stop::EndToken;
        } else if (!wanted) {
            stop = Stop::Cancelled;
        } else if (generated() == job_.max_tokens) {
            stop = Stop::MaxTokens;
        } else if (std::ssize(text) > runtime_.plan.context) {
            stop = Stop::ContextFull;
        }
    } catch (...) {
        fail();
    }
}

void Answer::fail() {
    failure = std::current_exception();
    stop = Stop::Cancelled;
}

}  // namespace tandem::engine
