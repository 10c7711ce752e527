// The scheduling policy, as a pure function of the queue: admission, pre-emption and the rows of the next step.
#pragma once

#include <cstddef>
#include <variant>
#include <vector>

namespace tandem::engine {

// A request that is overtaken this often in the queue is not overtaken again.
constexpr int max_times_passed = 32;
// With StepBudget::gathers, a new prompt waits for others through at most this many decode steps, or rows in them.
constexpr int max_gathering_steps = 16, max_gathering_rows = 128;

// The decode steps that have run since a prompt became ready, and their rows, drafts included.
struct Delay {
    int steps = 0, rows = 0;
};

struct QueueView {
    struct Running {
        int pages = 0;                 // the free pages that the rest of its prompt needs, or its next decode step
        bool answers = false;          // it has generated a token
        int prompt_rows = 0;           // the most that it can take now. It is 0 while it waits for cached state
        std::vector<int> snapshots{};  // the counts of those rows after which it wants one, ascending
        bool has_begun = false;        // part of its prompt has been computed
        Delay delay{};
    };
    struct Waiting {
        int pages = 0;  // for all its tokens and its next step
        int times_passed = 0;
    };

    std::vector<Running> running{};  // in the order of admission
    std::vector<Waiting> waiting{};  // the first is next
    int free_pages = 0;
    // These two matter only where prompts have steps of their own.
    bool after_prompt = false;   // the last step was a prompt's
    bool earliest_next = false;  // the next such step is the earliest prompt's, and not the shortest's
};

struct StepBudget {
    int places;      // requests that may run at once. It is at most `step_rows`
    int step_rows;   // in a step that has prompt rows
    int mixed_rows;  // of prompts, in a step that has answers too
    int chunk_rows;  // of prompts, in any other. It is at most `step_rows`
    int snapshots;   // inside the runs of a step
    bool mixes;      // false gives each chunk a step of its own, and a size that depends on no other request
    // A step with prompt rows has a large fixed cost, so new prompts wait briefly to share one. It needs `mixes`.
    bool gathers = false;
};

// The latest running request must give up its pages.
struct Preempt {};
// The waiting request at this index starts to run, and passes those before it.
struct Admit {
    size_t index;
};
// The rows of each running request, without drafts. They are all 0 if no request is ready.
struct Rows {
    std::vector<int> of;
};
using Decision = std::variant<Preempt, Admit, Rows>;

// The caller applies a decision and asks again, until it gets the rows of a step.
Decision schedule(const QueueView& queue, const StepBudget& budget);

}  // namespace tandem::engine
