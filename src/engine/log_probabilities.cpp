// The log-probabilities that a request can ask for.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/runner.h"
#include "ops/core/host/sampler.h"

namespace tandem::engine {

static_assert(max_alternatives <= ops::max_best_logits);

ScoredToken scored_token(const ops::RowScores& scores, Token token, float logit, int alternatives) {
    const double normaliser = scores.best_logits[0] + std::log(double(scores.mass) / ops::RowScores::unit_mass);
    const auto normalised = [&](float value) { return ops::finite_logit(float(value - normaliser)); };
    ScoredToken scored{{token, normalised(logit)}};
    for (int place = 0; place < alternatives; ++place)
        scored.alternatives.push_back({scores.best_tokens[place], normalised(scores.best_logits[place])});
    return scored;
}

ScoredToken score(std::span<const float> logits, Token token, int alternatives) {
    ops::RowScores scores{};
    ops::score_on_host(logits, token, 1, scores);
    ScoredToken scored = scored_token(scores, token, scores.logit, 0);
    // A caller may want more alternatives than a step lists.
    std::vector<Token> best(logits.size());
    std::iota(best.begin(), best.end(), 0);
    const auto listed = best.begin() + std::clamp<ptrdiff_t>(alternatives, 0, std::ssize(best));
    std::ranges::partial_sort(best, listed, {},
                              [&](Token id) { return std::pair(-ops::finite_logit(logits[id]), id); });
    for (const Token id : std::span(best.begin(), listed))
        scored.alternatives.push_back(scored_token(scores, id, ops::finite_logit(logits[id]), 0));
    return scored;
}

}  // namespace tandem::engine
