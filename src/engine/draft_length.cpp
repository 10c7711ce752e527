#include "engine/draft_length.h"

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
void AdaptiveDraftLength::Timing::add(double sample) {
    sample = std::max(sample, 1e-9);
    seconds =
        seconds == 0 ? sample : seconds + (sample < seconds ? 0.5 : 0.1) * (std::min(sample, 2 * seconds) - seconds);
}

double AdaptiveDraftLength::calibrated(float confidence) const {
    const Bin& bin = bins_[std::min(size_t(confidence * float(bins_.size())), bins_.size() - 1)];
    return (bin.right + prior_trials * confidence) / (bin.tried + prior_trials);
}

double AdaptiveDraftLength::drafting_seconds(const Pace& pace) const {
    return pace.drafting *
           (drafting_.seconds > 0 ? drafting_.seconds : cost_of_drafting * verifying_[pace.runs].seconds);
}

double AdaptiveDraftLength::seconds_for(const Pace& pace) const {
    const double plain = verifying_[pace.runs].seconds;
    double for_row = cost_of_row * plain / pace.runs;
    for (int rows = pace.runs + 1; rows <= max_step_rows; ++rows)
        if (verifying_[rows].seconds > 0)
            for_row = std::max(verifying_[rows].seconds - plain, 0.0) / (rows - pace.runs);
    const double measured = verifying_[pace.rows()].seconds;
    return (measured > 0 ? measured : plain + for_row * (pace.rows() - pace.runs)) + drafting_seconds(pace);
}

// Each further row goes to the draft that is likeliest to be kept.
Pace AdaptiveDraftLength::choose(std::span<const Draft* const> drafts, int drafters) const {
    Pace pace{.runs = int(drafts.size())};
    if (verifying_[pace.runs].seconds == 0) return pace;
    pace.drafting = credit_ > 0 ? drafters : 0;

    std::array<double, max_step_rows> survival{};  // of each answer's next draft
    const auto chance = [&](size_t run) {
        const auto index = size_t(pace.verified[run]);
        const bool exists = index < std::min<size_t>(drafts[run]->tokens.size(), max_draft_width - 1);
        return exists ? calibrated(confidence_of(*drafts[run], index)) : 0;
    };
    for (size_t run = 0; run < drafts.size(); ++run) survival[run] = chance(run);

    Pace best = pace;
    double expected = pace.runs, best_rate = expected / seconds_for(pace);
    while (pace.rows() < max_step_rows) {
        const size_t run = std::ranges::max_element(survival) - survival.begin();
        if (survival[run] <= 0) break;
        expected += survival[run];
        ++pace.verified[run];
        survival[run] *= chance(run);
        const double rate = expected / seconds_for(pace);
        if (rate <= best_rate) continue;
        best_rate = rate;
        best = pace;
    }
    return best;
}

// The last token gained also tests a draft that was not verified, so even plain steps calibrate.
void AdaptiveDraftLength::calibrate(const Draft& draft, std::span<const text::Token> gained) {
    for (size_t i = 0; i < std::min(gained.size(), draft.tokens.size()); ++i) {
        Bin& bin = bins_[size_t(confidence_of(draft, i) * float(bins_.size()))];
        bin = {fading * bin.right + double(draft.tokens[i] == gained[i]), fading * bin.tried + 1};
    }
}

void AdaptiveDraftLength::observe(const Pace& pace, int tokens, double seconds) {
    if (!std::exchange(warm_, true)) return;
    const Timing& plain = verifying_[pace.runs];
    if (plain.seconds == 0 && (pace.drafting > 0 || pace.rows() > pace.runs)) return;  // only at a fixed width
    if (pace.drafting > 0 && pace.rows() == pace.runs) {
        drafting_.add((seconds - plain.seconds) / pace.drafting);
    } else {
        verifying_[pace.rows()].add(seconds - drafting_seconds(pace));
    }
    const double saved = double(tokens) / pace.runs - seconds_for(pace) / plain.seconds;
    credit_ = std::min(credit_ + allowance + saved, most_credit);
}

}  // namespace tandem::engine
