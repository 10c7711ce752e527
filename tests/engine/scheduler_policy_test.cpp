// Properties of the scheduling policy, on a simulated engine without a model.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <deque>
#include <numeric>
#include <set>

#include "base/portable.h"
#include "engine/policy.h"

namespace tandem::engine {
namespace {

constexpr int page = 4, context = 96;

int any_of(int least, int most) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1)); }

struct Simulated {
    int arrival, prompt, answer;
    int disk_steps;  // for which it waits for cached state
    std::set<int> snapshots{};
    int length = 0, generated = 0, times_passed = 0;
    int steps_unserved = 0;
    Delay delay{};

    [[nodiscard]] int pages() const { return divide_up(length, page); }
    [[nodiscard]] int prompt_rows() const { return generated > 0 || disk_steps > 0 ? 0 : prompt - length; }
};

// Applies the policy's decisions to random requests, and asserts what must hold after each.
class Simulation {
public:
    Simulation() : pool_(divide_up(context, page) + any_of(0, 60)) {
        const int places = any_of(1, 12), chunk = any_of(1, 40);
        budget_ = {places, std::max(chunk, 12), any_of(1, chunk), chunk, any_of(1, 4), any_of(0, 3) > 0};
        budget_.gathers = any_of(0, 1) > 0;
        for (int count = any_of(1, 60), arrival = 0; count > 0; --count) {
            arrival += any_of(0, 1) * any_of(0, 9);
            const int prompt = any_of(0, 2) == 0 ? any_of(1, context - 1) : any_of(1, 8);
            Simulated& request = future_.emplace_back(
                Simulated{arrival, prompt, any_of(1, context - prompt), any_of(0, 1) * any_of(0, 3)});
            for (int wanted = any_of(0, 5); wanted > 0; --wanted) request.snapshots.insert(any_of(1, prompt));
        }
    }

    // Progress: every step that is not waiting for the disk or an arrival computes a row, and none is computed twice.
    void run() {
        int steps_allowed = future_.back().arrival + 1;
        for (const Simulated& request : future_) steps_allowed += request.disk_steps + request.prompt + request.answer;
        for (int step = 0; !future_.empty() || !running_.empty() || !waiting_.empty(); ++step) {
            RC_ASSERT(step < steps_allowed);
            for (; !future_.empty() && future_.front().arrival <= step; future_.pop_front())
                waiting_.push_back(future_.front());
            apply(decide());
        }
    }

private:
    [[nodiscard]] int free_pages() const {
        int pages = pool_;
        for (const Simulated& request : running_) pages -= request.pages();
        return pages;
    }

    [[nodiscard]] QueueView view() const {
        QueueView view{.free_pages = free_pages(), .after_prompt = after_prompt_, .earliest_next = earliest_next_};
        for (const Simulated& request : running_) {
            const int end = request.generated > 0 ? request.length + 1 : request.prompt;
            QueueView::Running& seen = view.running.emplace_back(QueueView::Running{
                divide_up(end, page) - request.pages(), request.generated > 0, request.prompt_rows()});
            seen.has_begun = request.length > 0;
            seen.delay = request.delay;
            for (const int at : request.snapshots)
                if (at > request.length && at < request.length + seen.prompt_rows)
                    seen.snapshots.push_back(at - request.length);
        }
        for (const Simulated& request : waiting_)
            view.waiting.push_back({divide_up(request.prompt + request.generated, page) + 1, request.times_passed});
        return view;
    }

    Rows decide() {
        for (size_t decisions = 0;; ++decisions) {
            RC_ASSERT(decisions <= 2 * (running_.size() + waiting_.size()));
            const Decision decision = schedule(view(), budget_);
            if (const Rows* rows = std::get_if<Rows>(&decision)) return *rows;
            if (const Admit* next = std::get_if<Admit>(&decision)) {
                // Fairness: a request is overtaken a bounded number of times.
                for (size_t earlier = 0; earlier < next->index; ++earlier)
                    RC_ASSERT(++waiting_[earlier].times_passed <= max_times_passed);
                running_.push_back(waiting_[next->index]);
                waiting_.erase(waiting_.begin() + ptrdiff_t(next->index));
                RC_ASSERT(std::ssize(running_) <= budget_.places);
            } else {
                RC_ASSERT(running_.size() > 1U);
                running_.back().steps_unserved = 0;
                waiting_.push_front(running_.back());
                running_.pop_back();
            }
        }
    }

    void check_budget(const Rows& rows) const {
        int answers = 0, prompts = 0, prompt_rows = 0, snapshots = 0;
        for (size_t i = 0; i < running_.size(); ++i) {
            const Simulated& request = running_[i];
            RC_ASSERT(rows.of[i] >= 0 && rows.of[i] <= (request.generated > 0 ? 1 : request.prompt_rows()));
            if (rows.of[i] == 0) continue;
            (request.generated > 0 ? answers : prompts) += 1;
            if (request.generated > 0) continue;
            prompt_rows += rows.of[i];
            for (const int at : request.snapshots)
                snapshots += int(at > request.length && at < request.length + rows.of[i]);
        }
        RC_ASSERT(answers + prompt_rows <= budget_.step_rows && snapshots <= budget_.snapshots);
        RC_ASSERT(prompt_rows <= (answers > 0 ? budget_.mixed_rows : budget_.chunk_rows));
        RC_ASSERT(budget_.mixes || prompts == 0 || prompts + answers == 1);
    }

    // Fairness: every answer and the earliest prompt are in each step. Where prompts have steps of their own, an answer
    // misses at most one in a row, and the earliest prompt three. Where they gather, a prompt may miss more before it
    // begins.
    void check_service(const Rows& rows) {
        bool is_earliest = true;
        for (size_t i = 0; i < running_.size(); ++i) {
            Simulated& request = running_[i];
            const bool is_due =
                request.generated > 0 || (request.prompt_rows() > 0 && std::exchange(is_earliest, false));
            request.steps_unserved = is_due && rows.of[i] == 0 ? request.steps_unserved + 1 : 0;
            const int gathering = budget_.gathers && request.length == 0 ? max_gathering_steps : 0;
            RC_ASSERT(request.steps_unserved <= (budget_.mixes ? gathering : request.generated > 0 ? 1 : 3));
        }
    }

    void apply(const Rows& rows) {
        RC_ASSERT(rows.of.size() == running_.size());
        check_budget(rows);
        check_service(rows);
        after_prompt_ = false;
        for (size_t i = 0; i < running_.size(); ++i)
            after_prompt_ = after_prompt_ || (rows.of[i] > 0 && running_[i].generated == 0);
        const int step_rows = std::accumulate(rows.of.begin(), rows.of.end(), 0);
        for (size_t i = 0; i < running_.size(); ++i) {
            Simulated& request = running_[i];
            if (!after_prompt_ && request.prompt_rows() > 0)
                request.delay = {request.delay.steps + 1, request.delay.rows + step_rows};
            request.length += rows.of[i];
            request.generated += int(rows.of[i] > 0 && request.length >= request.prompt);
            request.disk_steps = std::max(request.disk_steps - 1, 0);
        }
        if (after_prompt_) earliest_next_ = !earliest_next_;
        // Bounded memory: no step takes a page that the pool does not have.
        RC_ASSERT(free_pages() >= 0);
        std::erase_if(running_, [](const Simulated& request) { return request.generated == request.answer; });
    }

    int pool_;
    StepBudget budget_{};
    std::deque<Simulated> future_, waiting_;
    std::vector<Simulated> running_;
    bool after_prompt_ = false, earliest_next_ = false;
};

RC_GTEST_PROP(Policy, EveryRequestFinishesFairlyWithinTheBudgetAndThePool, ()) {
    for (int round = 0; round < 3; ++round) Simulation().run();
}

constexpr StepBudget budget{
    .places = 8, .step_rows = 512, .mixed_rows = 128, .chunk_rows = 512, .snapshots = 2, .mixes = true};

std::vector<int> rows_for(std::vector<QueueView::Running> running, bool gathers = false) {
    StepBudget chosen = budget;
    chosen.gathers = gathers;
    return std::get<Rows>(schedule({.running = std::move(running)}, chosen)).of;
}

TEST(Policy, ShortPromptsShareAStepWithEachOtherAndWithAnswers) {
    EXPECT_EQ(rows_for({{.answers = true}, {.prompt_rows = 40}, {.prompt_rows = 60}}), (std::vector{1, 40, 60}));
}

TEST(Policy, NewPromptsGatherUntilOneHasWaitedLongEnough) {
    const auto after = [](Delay delay, int prompt_rows = 40) {
        return rows_for({{.answers = true}, {.prompt_rows = prompt_rows, .delay = delay}, {.prompt_rows = 60}}, true);
    };
    EXPECT_EQ(after({15, 127}), (std::vector{1, 0, 0}));
    EXPECT_EQ(after({16, 16}), (std::vector{1, 40, 60}));
    EXPECT_EQ(after({2, 128}), (std::vector{1, 40, 60}));
    EXPECT_EQ(after({2, 2}, 3), (std::vector{1, 0, 0}));
    EXPECT_EQ(after({3, 3}, 3), (std::vector{1, 3, 60}));
}

TEST(Policy, NoPromptGathersWithoutAnswersOrInAFullStepOrBesideOneThatHasBegun) {
    EXPECT_EQ(rows_for({{.prompt_rows = 40}}, true), (std::vector{40}));
    EXPECT_EQ(rows_for({{.answers = true}, {.prompt_rows = 40}, {.prompt_rows = 88}}, true), (std::vector{1, 40, 88}));
    EXPECT_EQ(rows_for({{.answers = true}, {.prompt_rows = 40, .has_begun = true}, {.prompt_rows = 60}}, true),
              (std::vector{1, 40, 60}));
}

TEST(Policy, AShortPromptPassesALongOneWhichKeepsHalfTheRows) {
    EXPECT_EQ(rows_for({{.prompt_rows = 9000}, {.prompt_rows = 700}, {.prompt_rows = 30}}),
              (std::vector{256, 226, 30}));
    EXPECT_EQ(rows_for({{.prompt_rows = 9000}, {.prompt_rows = 30}}), (std::vector{482, 30}));
}

TEST(Policy, ARunEndsAtTheFirstSnapshotThatThereIsNoRoomFor) {
    EXPECT_EQ(rows_for({{.prompt_rows = 90, .snapshots = {10, 20, 30, 40}}, {.prompt_rows = 99, .snapshots = {50}}}),
              (std::vector{30, 50}));
}

TEST(Policy, ALargeRequestIsOvertakenOnlySoOften) {
    const auto decision_after = [](int times_passed) {
        return schedule({.running = {{.answers = true}}, .waiting = {{9, times_passed}, {1, 0}}, .free_pages = 5},
                        budget);
    };
    EXPECT_EQ(std::get<Admit>(decision_after(max_times_passed - 1)).index, 1U);
    EXPECT_TRUE(std::holds_alternative<Rows>(decision_after(max_times_passed)));
}

}  // namespace
}  // namespace tandem::engine
