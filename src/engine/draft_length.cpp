#include "engine/draft_length.h"

#include <algorithm>
#include <utility>

namespace tandem::engine {
namespace {

// Until they are measured, a further row and a batch of the drafter are taken to cost these shares of a plain step.
constexpr double cost_of_row = 0.2, cost_of_drafting = 0.3;
// Drafting may waste at most this share of decode time. Beyond that it is suspended.
constexpr double allowance = 0.02;
// The credit is kept within this many plain steps of zero, so neither a good stretch nor a stall counts for long.
constexpr double max_credit = 8;
// A plan that seems slow is never chosen, and so never timed again. Its time is forgotten after this many steps.
constexpr int max_age = 512;
// The drafter's own confidence weighs as much as `prior_trials` observations. Each new observation in a bin multiplies
// the weight of the older ones by `decay`.
constexpr double prior_trials = 1, decay = 0.97;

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
    age = 0;
}

void AdaptiveDraftLength::Timing::grow_older() {
    if (++age > max_age) *this = {};
}

double AdaptiveDraftLength::calibrated(float confidence) const {
    const Bin& bin = bins_[std::min(size_t(confidence * float(bins_.size())), bins_.size() - 1)];
    return (bin.right + prior_trials * confidence) / (bin.tried + prior_trials);
}

double AdaptiveDraftLength::drafting_seconds(const DraftPlan& plan) const {
    if (plan.drafting == 0) return 0;
    const double measured = drafting_[plan.drafting].seconds;
    return measured > 0 ? measured : cost_of_drafting * verifying_[plan.runs].seconds;
}

double AdaptiveDraftLength::seconds_for(const DraftPlan& plan) const {
    const double plain = verifying_[plan.runs].seconds;
    double for_row = cost_of_row * plain / plan.runs;
    for (int rows = plan.runs + 1; rows <= max_decode_rows; ++rows)
        if (verifying_[rows].seconds > 0)
            for_row = std::max(verifying_[rows].seconds - plain, 0.0) / (rows - plan.runs);
    const double measured = verifying_[plan.rows()].seconds;
    return (measured > 0 ? measured : plain + for_row * (plan.rows() - plan.runs)) + drafting_seconds(plan);
}

// Each further row goes to the draft token that is likeliest to be accepted.
DraftPlan AdaptiveDraftLength::choose(std::span<const Draft* const> drafts, int drafters, int most_rows) const {
    DraftPlan plan{.runs = int(drafts.size())};
    if (verifying_[plan.runs].seconds == 0) return plan;
    plan.drafting = credit_ > 0 ? drafters : 0;

    std::array<double, max_decode_rows> survival{};  // the chance that each request's next draft token is accepted
    const auto chance = [&](size_t run) {
        const auto index = size_t(plan.verified[run]);
        const bool exists = index < std::min<size_t>(drafts[run]->tokens.size(), max_draft_width - 1);
        return exists ? calibrated(confidence_of(*drafts[run], index)) : 0;
    };
    for (size_t run = 0; run < drafts.size(); ++run) survival[run] = chance(run);

    DraftPlan best = plan;
    double expected = plan.runs, best_rate = expected / seconds_for(plan);
    while (plan.rows() < most_rows) {
        const size_t run = std::ranges::max_element(survival) - survival.begin();
        if (survival[run] <= 0) break;
        expected += survival[run];
        ++plan.verified[run];
        survival[run] *= chance(run);
        const double rate = expected / seconds_for(plan);
        if (rate <= best_rate) continue;
        best_rate = rate;
        best = plan;
    }
    return best;
}

// The last token gained also tests a draft that was not verified, so even plain steps calibrate.
void AdaptiveDraftLength::calibrate(const Draft& draft, std::span<const text::Token> gained) {
    for (size_t i = 0; i < std::min(gained.size(), draft.tokens.size()); ++i) {
        Bin& bin = bins_[size_t(confidence_of(draft, i) * float(bins_.size()))];
        bin = {decay * bin.right + double(draft.tokens[i] == gained[i]), decay * bin.tried + 1};
    }
}

void AdaptiveDraftLength::observe(const DraftPlan& plan, int tokens, double seconds) {
    if (!std::exchange(warm_, true)) return;
    const Timing& plain = verifying_[plan.runs];
    if (plain.seconds == 0 && (plan.drafting > 0 || plan.rows() > plan.runs)) return;  // only at a fixed width
    if (plan.drafting > 0 && plan.rows() == plan.runs) {
        drafting_[plan.drafting].add(seconds - plain.seconds);
    } else {
        verifying_[plan.rows()].add(seconds - drafting_seconds(plan));
    }
    const double saved = double(tokens) / plan.runs - seconds_for(plan) / plain.seconds;
    credit_ = std::clamp(credit_ + allowance + saved, -max_credit, max_credit);
    std::ranges::for_each(verifying_, &Timing::grow_older);
    std::ranges::for_each(drafting_, &Timing::grow_older);
}

}  // namespace tandem::engine
