#include "engine/pacer.h"

#include <algorithm>
#include <utility>

namespace tandem::engine {
namespace {

// Of a plain step, until measured.
constexpr double cost_of_row = 0.2, cost_of_drafting = 0.3;
// Each step lends this much of itself to drafting, which bounds what a useless drafter can cost.
constexpr double allowance = 0.02;
constexpr double most_credit = 8;
// A confidence counts as this many trials, and a trial fades by this much with each later one in its bin.
constexpr double prior_trials = 1, fading = 0.97;

float confidence_of(const Draft& draft, size_t index) {
    const float given = index < draft.confidences.size() ? draft.confidences[index] : 0.5F;
    return given > 0 ? std::min(given, 0.999F) : 0;
}

}  // namespace

// A slow step is usually another program's doing, so it moves the estimate little.
void Pacer::Timing::add(double sample) {
    sample = std::max(sample, 1e-9);
    seconds =
        seconds == 0 ? sample : seconds + (sample < seconds ? 0.5 : 0.1) * (std::min(sample, 2 * seconds) - seconds);
}

double Pacer::calibrated(float confidence) const {
    const Bin& bin = bins_[std::min(size_t(confidence * float(bins_.size())), bins_.size() - 1)];
    return (bin.right + prior_trials * confidence) / (bin.tried + prior_trials);
}

double Pacer::seconds_for(Pace pace) const {
    const double plain = verifying_[1].seconds;
    double for_row = cost_of_row * plain;
    for (int width = 2; width <= max_draft_width; ++width)
        if (verifying_[width].seconds > 0) for_row = std::max(verifying_[width].seconds - plain, 0.0) / (width - 1);
    const double measured = verifying_[pace.width].seconds;
    const double drafting = drafting_.seconds > 0 ? drafting_.seconds : cost_of_drafting * plain;
    return (measured > 0 ? measured : plain + for_row * (pace.width - 1)) + (pace.drafts ? drafting : 0);
}

Pace Pacer::choose(const Draft& draft, bool has_drafter) const {
    if (verifying_[1].seconds == 0) return {};
    Pace best{1, has_drafter && credit_ > 0};
    double best_rate = 1 / seconds_for(best), survival = 1, expected = 1;
    for (int width = 2; width <= std::min(int(draft.tokens.size()) + 1, max_draft_width); ++width) {
        survival *= calibrated(confidence_of(draft, width - 2));
        expected += survival;
        const double rate = expected / seconds_for({width, best.drafts});
        if (rate <= best_rate) continue;
        best_rate = rate;
        best.width = width;
    }
    return best;
}

void Pacer::observe(const Draft& draft, Pace pace, std::span<const text::Token> drawn, int kept, double seconds) {
    // The last token drawn also tests a draft that was not verified, so even plain steps calibrate.
    for (size_t i = 0; i < std::min(size_t(kept), draft.tokens.size()); ++i) {
        Bin& bin = bins_[size_t(confidence_of(draft, i) * float(bins_.size()))];
        bin = {fading * bin.right + double(draft.tokens[i] == drawn[i]), fading * bin.tried + 1};
    }
    if (!std::exchange(warm_, true)) return;
    if (pace.drafts && pace.width == 1) {
        drafting_.add(seconds - verifying_[1].seconds);
    } else {
        verifying_[pace.width].add(seconds - (seconds_for(pace) - seconds_for({pace.width, false})));
    }
    credit_ = std::min(credit_ + allowance + kept - seconds_for(pace) / verifying_[1].seconds, most_credit);
}

}  // namespace tandem::engine
