#include "cli/measure.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "cli/terminal.h"

namespace tandem::cli {
namespace {

constexpr int warm_up_tokens = 256;
constexpr int warm_up_steps = 8;
constexpr int timed_steps = 9;

double median(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<int> row_counts(const BenchArguments& arguments) {
    std::vector<int> counts{1};
    std::ranges::copy_if(arguments.rows, std::back_inserter(counts), [](int rows) { return rows != 1; });
    return counts;
}

std::vector<int> draft_widths(const BenchArguments& arguments) {
    if (arguments.engine.draft == "none" || arguments.engine.draft == "ngram") return {};
    std::vector<int> widths;
    for (int width = 2; width <= engine::max_draft_width; ++width) widths.push_back(width);
    return widths;
}

// A step keeps only its first row, as after drafts that were all rejected, unless it is too wide to roll back.
int rows_kept(int rows) { return std::max(rows - engine::max_step_rows, 1); }

// Wider steps get shorter runs, so that the depth stays near the one asked for.
int steps_in_run(const BenchArguments& arguments, int rows) {
    return rows == 1 ? arguments.steps : std::max(1, arguments.steps / (rows > engine::max_step_rows ? rows : 4));
}

}  // namespace

int64_t context_needed(const BenchArguments& arguments) {
    int64_t needed = int64_t{std::ranges::max(arguments.contexts)} + engine::max_step_rows;
    std::vector<int> all = row_counts(arguments);
    std::ranges::copy(draft_widths(arguments), std::back_inserter(all));
    for (const int rows : all)
        needed += rows_kept(rows) * (warm_up_steps + int64_t{decode_runs} * steps_in_run(arguments, rows) +
                                     (arguments.per_op ? timed_steps : 0));
    return needed;
}

Benchmark::Benchmark(engine::Engine& engine, const BenchArguments& arguments)
    : engine_(engine), arguments_(arguments), session_(engine.open_session()), random_(arguments.seed) {
    prefill(std::min(warm_up_tokens, std::ranges::max(arguments.contexts)));
}

std::vector<text::Token> Benchmark::random_tokens(int count) {
    std::vector<text::Token> tokens(count);
    for (text::Token& token : tokens) token = text::Token(random_() % engine_.file().vocabulary());
    return tokens;
}

// Gives the time to first token, from an empty context.
double Benchmark::prefill(int count) {
    ProgressBar bar("prefill");
    bar.show(0, count);
    const auto show = [&](int done, int total) {
        bar.show(done, total);
        return true;
    };
    session_.truncate(0);
    return session_.generate(random_tokens(count), {.max_tokens = 1, .on_chunk = show}).prefill.seconds;
}

double Benchmark::step(int rows, bool drafts, const engine::LogitsCallback& on_logits) {
    const std::vector<text::Token> tokens = random_tokens(rows);
    const engine::Stopwatch clock;
    engine::Draft draft;
    drafts ? session_.decode_and_draft(tokens, {.seed = arguments_.seed}, draft)
           : session_.decode(tokens, {.seed = arguments_.seed}, on_logits);
    session_.truncate(session_.length() - rows + rows_kept(rows));
    return clock.seconds();
}

StepResult Benchmark::measure_steps(int rows, bool drafts) {
    ProgressBar bar("decode");
    StepResult result{.rows = rows, .drafts = drafts, .first_position = session_.length()};
    for (int i = 0; i < warm_up_steps; ++i) {
        step(rows, drafts);
        result.distinct_experts += engine_.distinct_experts() / warm_up_steps;
    }
    const int steps = steps_in_run(arguments_, rows);
    std::vector<double> runs(decode_runs);
    const engine::PlacementReport before = engine_.placement_report();
    for (int run = 0; run < decode_runs; ++run) {
        bar.show(run, decode_runs);
        for (int i = 0; i < steps; ++i) runs[run] += step(rows, drafts) / steps;
    }
    result.seconds = median(runs);
    result.owners = engine_.placement_report().decode.since(before.decode);
    result.swaps = engine_.placement_report().swaps - before.swaps;
    result.end_position = session_.length();
    if (arguments_.per_op) result.operations = time_operations(rows, drafts);
    return result;
}

std::vector<engine::OperationTime> Benchmark::time_operations(int rows, bool drafts) {
    engine_.time_operations(true);
    std::vector<std::vector<engine::OperationTime>> samples;
    for (int i = 0; i < timed_steps; ++i) {
        step(rows, drafts);
        samples.push_back(engine_.operation_times());
    }
    engine_.time_operations(false);

    // Samples are matched by name, because an operation may start to run only from some position.
    std::vector<engine::OperationTime> operations = samples.back();
    for (engine::OperationTime& operation : operations) {
        std::vector<double> seconds, bytes;
        for (const auto& sample : samples) {
            const auto same = std::ranges::find(sample, operation.name, &engine::OperationTime::name);
            if (same == sample.end()) continue;
            seconds.push_back(same->seconds);
            bytes.push_back(double(same->bytes));
        }
        operation.seconds = median(seconds);
        operation.bytes = uint64_t(median(bytes));
    }
    return operations;
}

ContextResult Benchmark::measure(int context) {
    const engine::Plan& plan = engine_.plan();
    ContextResult result{.context = context, .last_chunk = (context - 1) % (plan.chunk * plan.batches) + 1};
    std::vector<double> prefills;
    for (int run = 1; run <= arguments_.repeats; ++run) {
        engine_.time_operations(arguments_.per_op && run == arguments_.repeats);
        const engine::PlacementReport before = engine_.placement_report();
        prefills.push_back(prefill(context));
        result.prefill_owners = engine_.placement_report().prefill.since(before.prefill);
        result.streamed_bytes = engine_.placement_report().streamed_bytes - before.streamed_bytes;
    }
    result.prefill_seconds = median(prefills);
    if (arguments_.per_op) result.last_chunk_operations = engine_.operation_times();
    engine_.time_operations(false);

    for (const int rows : row_counts(arguments_)) result.steps.push_back(measure_steps(rows, false));
    for (const int rows : draft_widths(arguments_)) result.speculative_steps.push_back(measure_steps(rows, true));
    const StepResult& single = result.steps.front();
    result.bytes_per_token =
        engine_.file().bytes_per_token((single.first_position + single.end_position) / 2, plan.routes);
    step(1, false, [](int position, std::span<const float> logits) {
        if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
            fail("the logits at position {} are not finite, so the timings mean nothing", position);
    });
    return result;
}

}  // namespace tandem::cli
