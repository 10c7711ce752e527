#include "engine/policy.h"

#include <algorithm>
#include <optional>

namespace tandem::engine {
namespace {

// Admission is first come, first served. A request starts when its tokens fit beside the pages that the running ones
// are about to take. Until then, a bounded number of smaller requests may overtake it.
std::optional<Admit> next_to_admit(const QueueView& queue, const StepBudget& budget, int spare_pages) {
    if (std::ssize(queue.running) >= budget.places) return std::nullopt;
    for (size_t index = 0; index < queue.waiting.size(); ++index) {
        if (queue.running.empty() || queue.waiting[index].pages <= spare_pages) return Admit{index};
        if (queue.waiting[index].times_passed >= max_times_passed) break;
    }
    return std::nullopt;
}

// Deals a step's prompt rows, and the snapshots that they bring, out to the running requests.
class PromptRows {
public:
    PromptRows(const QueueView& queue, int rows, int snapshots, Rows& step)
        : queue_(queue), rows_(rows), snapshots_(snapshots), step_(step) {}

    // A snapshot at the end of a run is free, so a run ends at the first one that there is no room for.
    void grant(size_t index, int most) {
        const QueueView::Running& request = queue_.running[index];
        const auto inside = [&](int rows) {
            return int(std::ranges::lower_bound(request.snapshots, rows) - request.snapshots.begin());
        };
        const int before = step_.of[index], room = inside(before) + snapshots_;
        int rows = std::min(request.prompt_rows, before + std::min(most, rows_));
        if (inside(rows) > room) rows = request.snapshots[room];
        snapshots_ = room - inside(rows);
        rows_ -= rows - before;
        step_.of[index] = rows;
    }

private:
    const QueueView& queue_;
    int rows_, snapshots_;
    Rows& step_;
};

// Waiting pays only while the step has room for more prompts. A prompt of a few tokens reads few cold experts, so it
// waits for no more steps than it has tokens.
bool should_gather(const QueueView& queue, int room) {
    for (const QueueView::Running& request : queue.running) {
        if (request.prompt_rows == 0) continue;
        room -= request.prompt_rows;
        if (request.has_begun || room <= 0 || request.delay.rows >= max_gathering_rows ||
            request.delay.steps >= std::min(request.prompt_rows, max_gathering_steps))
            return false;
    }
    return true;
}

Rows next_step(const QueueView& queue, const StepBudget& budget) {
    Rows step{std::vector<int>(queue.running.size())};
    std::vector<size_t> prompts;
    int answers = 0;
    for (size_t index = 0; index < queue.running.size(); ++index) {
        answers += step.of[index] = int(queue.running[index].answers);
        if (queue.running[index].prompt_rows > 0) prompts.push_back(index);
    }
    if (prompts.empty()) return step;
    const size_t earliest = prompts.front();
    std::ranges::stable_sort(prompts, {}, [&](size_t index) { return queue.running[index].prompt_rows; });

    if (!budget.mixes) {
        // Answers alternate with chunks, and the earliest prompt with the shortest.
        if (answers > 0 && queue.after_prompt) return step;
        std::ranges::fill(step.of, 0);
        PromptRows(queue, budget.chunk_rows, budget.snapshots, step)
            .grant(queue.earliest_next ? earliest : prompts.front(), budget.chunk_rows);
        return step;
    }
    const int rows = answers > 0 ? std::min(budget.mixed_rows, budget.step_rows - answers) : budget.chunk_rows;
    // The answers decode meanwhile, so no device idles.
    if (budget.gathers && answers > 0 && should_gather(queue, rows)) return step;
    // The earliest prompt is sure of half the rows, so none starves. The rest go to the shortest, so they pass it.
    PromptRows dealer(queue, rows, budget.snapshots, step);
    dealer.grant(earliest, (rows + 1) / 2);
    for (const size_t index : prompts) dealer.grant(index, rows);
    return step;
}

}  // namespace

// The pool holds at least one whole context, so the earliest request always makes progress.
Decision schedule(const QueueView& queue, const StepBudget& budget) {
    int spare_pages = queue.free_pages;
    for (const QueueView::Running& request : queue.running) spare_pages -= request.pages;
    if (spare_pages < 0 && queue.running.size() > 1) return Preempt{};
    if (const std::optional<Admit> admit = next_to_admit(queue, budget, spare_pages)) return *admit;
    return next_step(queue, budget);
}

}  // namespace tandem::engine
