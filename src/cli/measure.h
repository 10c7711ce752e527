// The measurements of `tandem bench`. Every token is random, because a model's own output can loop and hit caches.
#pragma once

#include <random>
#include <vector>

#include "cli/commands.h"
#include "tandem/engine/engine.h"

namespace tandem::cli {

constexpr int decode_runs = 5;

struct StepResult {
    int rows = 0;
    bool drafts = false;
    double seconds = 0;           // for a whole step, as the median over the runs
    double distinct_experts = 0;  // the different experts that a layer read, on average
    int first_position = 0, end_position = 0;
    engine::OwnerActivity owners{};  // summed over the runs
    uint64_t swaps = 0;
    std::vector<engine::OperationTime> operations{};
};

struct ContextResult {
    int context = 0;
    double prefill_seconds = 0;
    engine::OwnerActivity prefill_owners{};  // in the last run
    uint64_t streamed_bytes = 0;
    int last_chunk = 0;  // in tokens
    std::vector<engine::OperationTime> last_chunk_operations{};
    std::vector<StepResult> steps{};              // one row first
    std::vector<StepResult> speculative_steps{};  // with the model's drafter, at each width
    uint64_t bytes_per_token = 0;

    [[nodiscard]] double prefill_rate() const { return context / prefill_seconds; }
    [[nodiscard]] double decode_rate() const { return 1 / steps.front().seconds; }
    [[nodiscard]] double decode_bytes_rate() const { return double(bytes_per_token) * decode_rate(); }
};

// The greatest length that the session will reach.
int64_t context_needed(const BenchArguments& arguments);

class Benchmark {
public:
    // Runs one prefill as a warm-up.
    Benchmark(engine::Engine& engine, const BenchArguments& arguments);

    // Fails if the last logits are not finite.
    ContextResult measure(int context);

private:
    std::vector<text::Token> random_tokens(int count);
    double prefill(int count);
    double step(int rows, bool drafts, const engine::LogitsCallback& on_logits = {});
    StepResult measure_steps(int rows, bool drafts);
    std::vector<engine::OperationTime> time_operations(int rows, bool drafts);

    engine::Engine& engine_;
    const BenchArguments& arguments_;
    engine::Session session_;
    std::mt19937_64 random_;
};

}  // namespace tandem::cli
