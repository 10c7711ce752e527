#include "engine/decode_step.h"

#include <algorithm>
#include <array>

#include "engine/stopwatch.h"

namespace tandem::engine {
namespace {

// With a fixed width, the spare rows are dealt out to the requests round-robin.
DraftPlan fixed_width_plan(std::span<const Draft* const> drafts, int width, int drafters) {
    DraftPlan plan{.runs = int(drafts.size()), .drafting = drafters};
    for (int row = 1; row < width; ++row)
        for (size_t i = 0; i < drafts.size(); ++i)
            if (row <= std::ssize(drafts[i]->tokens) && plan.rows() < max_step_rows) ++plan.verified[i];
    return plan;
}

class DecodeStep {
public:
    DecodeStep(Runtime& runtime, std::span<const BatchEntry> batch)
        : runtime_(runtime), model_(*runtime.model), batch_(batch) {}

    StepReport run() {
        plan_drafts();
        const std::span<const Token> sampled = decode();
        int first_row = 0;
        StepReport report{.offered = draft_plan_.rows() - draft_plan_.runs};
        for (size_t i = 0; i < batch_.size(); ++i) {
            const int gained = keep(batch_[i], first_row, sampled.subspan(first_row, 1 + draft_plan_.verified[i]));
            report.tokens += gained;
            report.accepted += std::max(gained - 1, 0);
            first_row += 1 + draft_plan_.verified[i];
        }
        if (batch_.size() > 1) draft_plan_.drafting = draft_after_step();
        runtime_.draft_length.observe(draft_plan_, report.tokens, seconds_);
        return report;
    }

private:
    [[nodiscard]] bool drafts_in_step() const { return batch_.size() == 1 && draft_plan_.drafting > 0; }

    void draft_for(const BatchEntry& entry) {
        model_.draft(*entry.sequence, entry.request->tokens.back(), entry.request->sampling);
        entry.request->draft = draft_of(model_);
    }

    void plan_drafts() {
        const std::optional<int> fixed_width = runtime_.plan.draft_width;
        const int spare_rows = max_step_rows - int(batch_.size());
        std::array<const Draft*, max_step_rows> all{};
        int drafters = 0;
        for (size_t i = 0; i < batch_.size(); ++i) {
            RequestState& request = *batch_[i].request;
            if (request.drafter && spare_rows > 0) request.draft = request.drafter(request.tokens);
            if (request.uses_model_drafter() && fixed_width && request.steps == 0 && spare_rows > 0)
                draft_for(batch_[i]);
            request.draft.tokens.resize(std::min<size_t>(request.draft.tokens.size(), request.max_rows() - 1));
            drafters += int(request.uses_model_drafter());
            all[i] = &request.draft;
        }
        // A run of the drafter pays off only if there are about two spare rows to verify its tokens.
        drafters = std::min(drafters, divide_up(spare_rows, 2));
        const auto drafts = std::span(all).first(batch_.size());
        draft_plan_ = fixed_width ? fixed_width_plan(drafts, *fixed_width, drafters)
                                  : runtime_.draft_length.choose(drafts, drafters);
    }

    std::span<const Token> decode() {
        std::array<models::Run, max_step_rows> runs{};
        Token* next = rows_.data();
        for (size_t i = 0; i < batch_.size(); ++i) {
            const auto [request, sequence] = batch_[i];
            runs[i] = {sequence, {next, size_t(1 + draft_plan_.verified[i])}, request->sampling};
            *next++ = request->tokens.back();
            next = std::copy_n(request->draft.tokens.begin(), draft_plan_.verified[i], next);
        }
        const Stopwatch clock;
        const std::span<const Token> sampled = model_.decode(std::span(runs).first(batch_.size()), drafts_in_step());
        seconds_ = clock.seconds();
        return sampled;
    }

    // Accepts draft tokens while they match the sampled ones, and returns how many tokens the request gained.
    int keep(const BatchEntry& entry, int first_row, std::span<const Token> sampled) {
        RequestState& request = *entry.request;
        const size_t before = request.tokens.size();
        const int width = int(sampled.size());
        for (int row = 0; row < width && !request.stop && rows_[first_row + row] == request.tokens.back(); ++row)
            request.append(first_row + row, sampled[row]);
        entry.sequence->truncate(int(request.tokens.size()) - 1);

        const auto gained = std::span(request.tokens).subspan(before);
        runtime_.draft_length.calibrate(request.draft, gained);
        // The device drafted from its own samples, which a guide may have overruled.
        const bool follows_samples = std::ranges::equal(gained, sampled.first(gained.size()));
        request.draft = drafts_in_step() && follows_samples ? draft_of(model_) : Draft();
        ++request.steps;
        request.drafts.steps += int(width > 1);
        request.drafts.offered += width - 1;
        request.drafts.accepted += std::max(int(gained.size()) - 1, 0);
        return int(gained.size());
    }

    // The drafter takes one sequence at a time, so the requests are served round-robin. Returns how many were.
    int draft_after_step() {
        const Stopwatch clock;
        int done = 0;
        for (size_t tried = 0; tried < batch_.size() && done < draft_plan_.drafting; ++tried) {
            const BatchEntry& entry = batch_[runtime_.next_to_draft++ % batch_.size()];
            if (entry.request->stop || !entry.request->uses_model_drafter()) continue;
            draft_for(entry);
            ++done;
        }
        seconds_ += clock.seconds();
        return done;
    }

    Runtime& runtime_;
    models::Model& model_;
    std::span<const BatchEntry> batch_;
    DraftPlan draft_plan_;
    std::array<Token, max_step_rows> rows_{};
    double seconds_ = 0;  // spent on the device
};

}  // namespace

StepReport decode_step(Runtime& runtime, std::span<const BatchEntry> batch) { return DecodeStep(runtime, batch).run(); }

}  // namespace tandem::engine
