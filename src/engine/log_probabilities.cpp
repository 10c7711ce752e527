// The log-probabilities that a request can ask for, from one row of logits.
#include <algorithm>
#include <cmath>

#include "ops/core/sampling.h"
#include "tandem/engine/job.h"

namespace tandem::engine {

ScoredToken score(std::span<const float> logits, Token token, int alternatives) {
    using ops::finite_logit;
    // `best` is sorted by logit, with ties by id. It always keeps the largest, which the softmax subtracts.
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

}  // namespace tandem::engine
