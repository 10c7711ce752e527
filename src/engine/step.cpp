// One step of decode for several answers: verify their drafts, keep what the draws confirm, and draft again.
#include <algorithm>
#include <array>

#include "engine/answer.h"
#include "engine/stopwatch.h"

namespace tandem::engine {
namespace {

// Every answer gets one more row in turn.
Pace fixed_pace(std::span<const Draft* const> drafts, int width, int drafters) {
    Pace pace{.runs = int(drafts.size()), .drafting = drafters};
    for (int row = 1; row < width; ++row)
        for (size_t i = 0; i < drafts.size(); ++i)
            if (row <= std::ssize(drafts[i]->tokens) && pace.rows() < max_step_rows) ++pace.verified[i];
    return pace;
}

class Step {
public:
    Step(Runtime& runtime, std::span<const Speaker> speakers)
        : runtime_(runtime), model_(*runtime.model), speakers_(speakers) {}

    StepReport run() {
        choose_pace();
        const std::span<const Token> drawn = decode();
        int first_row = 0;
        StepReport report{.offered = pace_.rows() - pace_.runs};
        for (size_t i = 0; i < speakers_.size(); ++i) {
            const int gained = keep(speakers_[i], first_row, drawn.subspan(first_row, 1 + pace_.verified[i]));
            report.tokens += gained;
            report.accepted += std::max(gained - 1, 0);
            first_row += 1 + pace_.verified[i];
        }
        if (speakers_.size() > 1) pace_.drafting = draft_apart();
        runtime_.pacer.observe(pace_, report.tokens, seconds_);
        return report;
    }

private:
    [[nodiscard]] bool drafts_in_step() const { return speakers_.size() == 1 && pace_.drafting > 0; }

    void draft_for(const Speaker& speaker) {
        model_.draft(*speaker.sequence, speaker.answer->text.back(), speaker.answer->sampling);
        speaker.answer->draft = draft_of(model_);
    }

    void choose_pace() {
        const std::optional<int> fixed_width = runtime_.plan.draft_width;
        const int spare_rows = max_step_rows - int(speakers_.size());
        std::array<const Draft*, max_step_rows> all{};
        int drafters = 0;
        for (size_t i = 0; i < speakers_.size(); ++i) {
            Answer& answer = *speakers_[i].answer;
            if (answer.drafter && spare_rows > 0) answer.draft = answer.drafter(answer.text);
            if (answer.uses_model_drafter() && fixed_width && answer.steps == 0 && spare_rows > 0)
                draft_for(speakers_[i]);
            answer.draft.tokens.resize(std::min<size_t>(answer.draft.tokens.size(), answer.most_rows() - 1));
            drafters += int(answer.uses_model_drafter());
            all[i] = &answer.draft;
        }
        // A run of the drafter is worth its time only with a couple of rows to verify it in.
        drafters = std::min(drafters, divide_up(spare_rows, 2));
        const auto drafts = std::span(all).first(speakers_.size());
        pace_ = fixed_width ? fixed_pace(drafts, *fixed_width, drafters) : runtime_.pacer.choose(drafts, drafters);
    }

    std::span<const Token> decode() {
        std::array<models::Run, max_step_rows> runs{};
        Token* next = rows_.data();
        for (size_t i = 0; i < speakers_.size(); ++i) {
            const auto [answer, sequence] = speakers_[i];
            runs[i] = {sequence, {next, size_t(1 + pace_.verified[i])}, answer->sampling};
            *next++ = answer->text.back();
            next = std::copy_n(answer->draft.tokens.begin(), pace_.verified[i], next);
        }
        const Stopwatch clock;
        const std::span<const Token> drawn = model_.decode(std::span(runs).first(speakers_.size()), drafts_in_step());
        seconds_ = clock.seconds();
        return drawn;
    }

    // Gives the number of tokens that the answer gained.
    int keep(const Speaker& speaker, int first_row, std::span<const Token> drawn) {
        Answer& answer = *speaker.answer;
        const size_t before = answer.text.size();
        const int width = int(drawn.size());
        for (int row = 0; row < width && !answer.stop && rows_[first_row + row] == answer.text.back(); ++row)
            answer.take(first_row + row, drawn[row]);
        speaker.sequence->truncate(int(answer.text.size()) - 1);

        const auto gained = std::span(answer.text).subspan(before);
        runtime_.pacer.calibrate(answer.draft, gained);
        // The device drafted from its own draws, which a guide may have overruled.
        const bool follows_draws = std::ranges::equal(gained, drawn.first(gained.size()));
        answer.draft = drafts_in_step() && follows_draws ? draft_of(model_) : Draft();
        ++answer.steps;
        answer.drafts.steps += int(width > 1);
        answer.drafts.offered += width - 1;
        answer.drafts.accepted += std::max(int(gained.size()) - 1, 0);
        return int(gained.size());
    }

    // The drafter takes one sequence at a time, so the answers take turns. Gives the number that had one.
    int draft_apart() {
        const Stopwatch clock;
        int done = 0;
        for (size_t tried = 0; tried < speakers_.size() && done < pace_.drafting; ++tried) {
            const Speaker& speaker = speakers_[runtime_.drafting_turn++ % speakers_.size()];
            if (speaker.answer->stop || !speaker.answer->uses_model_drafter()) continue;
            draft_for(speaker);
            ++done;
        }
        seconds_ += clock.seconds();
        return done;
    }

    Runtime& runtime_;
    models::Model& model_;
    std::span<const Speaker> speakers_;
    Pace pace_;
    std::array<Token, max_step_rows> rows_{};
    double seconds_ = 0;  // of the device's work
};

}  // namespace

StepReport step_together(Runtime& runtime, std::span<const Speaker> speakers) { return Step(runtime, speakers).run(); }

}  // namespace tandem::engine
