// `tandem bench`: checks the arguments, and reports the measurements as text or JSON.
#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json_writer.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/measure.h"
#include "cli/terminal.h"
#include "server/owner_report.h"

namespace tandem::cli {
namespace {

using Operations = std::vector<engine::OperationTime>;

// The verify step whose time the JSON reports as `speculative_step_ms`.
constexpr int headline_width = 5;

struct Report {
    double read_rate = 0, peer_read_rate = 0;  // bytes a second
    double load_seconds = 0;
    uint64_t memory_before_load = 0, memory_before_runs = 0, memory_after_runs = 0;
    std::vector<ContextResult> results;
};

engine::Options sized_options(const BenchArguments& arguments, const engine::ModelFile& file) {
    if (const int rows = std::ranges::max(arguments.rows); rows > engine::max_decode_rows)
        refuse("--rows must be from 1 to {}, not {}", engine::max_decode_rows, rows);
    const int64_t needed = context_needed(arguments);
    engine::Options options = arguments.engine;
    if (needed > file.max_context())
        refuse("with its decode steps this needs a context of {}, but the model's is {}", needed, file.max_context());
    if (options.max_context && needed > *options.max_context)
        refuse("with its decode steps this needs a context of {}; raise --max-ctx or leave it out", needed);
    if (!options.max_context) options.max_context = int(needed);
    return options;
}

void print_operations(const std::string& title, const Operations& operations, double read_rate) {
    double total = 0;
    for (const engine::OperationTime& operation : operations) total += operation.seconds;
    print(fmt::format("  {:<30}{:>6}{:>10}{:>7}{:>10}{:>8}{:>9}\n", title, "calls", "ms", "time", "MB", "GB/s",
                      "of read"));
    for (const auto& [name, calls, seconds, bytes] : operations) {
        print(fmt::format("    {:<28}{:>6}{:>10.3f}{:>6.1f}%", name, calls, seconds * 1e3, 100 * seconds / total));
        const double rate = seconds > 0 ? double(bytes) / seconds : 0;
        if (bytes > 0)
            print(fmt::format("{:>10.1f}{:>8.1f}{:>8.1f}%", double(bytes) / 1e6, rate / 1e9, 100 * rate / read_rate));
        print("\n");
    }
    print(fmt::format("    {:<34}{:>10.3f}\n", "total", total * 1e3));
}

void print_heading(const engine::Engine& engine, const BenchArguments& arguments, const Report& report) {
    print(fmt::format("model   {}{}\n", without_controls(printable(engine.file().title())),
                      engine.file().synthetic() ? ": synthetic weights" : ""));
    print(fmt::format("device  {}{}\n", describe(engine.plan()),
                      arguments.engine.threads ? fmt::format(", {} threads", *arguments.engine.threads) : ""));
    print(fmt::format("        reads {:.1f} GB/s; loaded in {:.2f} s\n", report.read_rate / 1e9, report.load_seconds));
    if (engine.plan().experts) {
        const engine::PlacementReport placement = engine.placement_report();
        print(fmt::format("experts {}\n        the second owner reads {:.1f} GB/s; the link carries {:.1f} GB/s{}\n",
                          describe(*engine.plan().experts), report.peer_read_rate / 1e9, placement.link_rate / 1e9,
                          placement.borrowing_rate > 0 ? fmt::format(", and {:.1f} GB/s of experts fetched on demand",
                                                                     placement.borrowing_rate / 1e9)
                                                       : ""));
    }
    print(fmt::format(
        "method  random tokens; prefill: median of {}; decode: median of {} runs, each continuing the last\n",
        arguments.repeats, decode_runs));
}

double peer_rate(const engine::OwnerActivity& owners) {
    return owners.peer_busy > 0 ? double(owners.peer_bytes) / owners.peer_busy : 0;
}

std::string describe_owners(const engine::OwnerActivity& owners) {
    const std::string hits = owners.prefetched_experts > 0
                                 ? fmt::format("; {:.1f}% of prefetches hit", 100 * owners.prefetch_hit_share())
                                 : "";
    const std::string fetched = owners.borrowed_routes > 0
                                    ? fmt::format(" ({:.1f}% fetched{})", 100 * owners.borrowed_route_share(), hits)
                                    : "";
    return fmt::format("{:.1f}% of routes on main{}, busy {:.0f}%; second owner busy {:.0f}%",
                       100 * owners.main_route_share(), fetched, 100 * owners.main_busy / owners.seconds,
                       100 * owners.peer_busy / owners.seconds);
}

void print_owners(const ContextResult& result, double peer_read_rate) {
    print(fmt::format("  prefill: {}; {:.1f} GB streamed\n", describe_owners(result.prefill_owners),
                      double(result.streamed_bytes) / 1e9));
    for (const StepResult& step : result.steps)
        print(fmt::format("  {}-row steps: {} at {:.1f} GB/s, {:.1f}% of its read; {} swaps\n", step.rows,
                          describe_owners(step.owners), peer_rate(step.owners) / 1e9,
                          100 * peer_rate(step.owners) / peer_read_rate, step.swaps));
}

void print_result(const ContextResult& result, const Report& report) {
    const double read_rate = report.read_rate;
    print(fmt::format(
        "context {}: prefill {:.1f} tok/s, decode {:.2f} tok/s x {:.3f} GB = {:.1f} GB/s, {:.1f}% of read\n",
        result.context, result.prefill_rate(), result.decode_rate(), double(result.bytes_per_token) / 1e9,
        result.decode_bytes_rate() / 1e9, 100 * result.decode_bytes_rate() / read_rate));
    for (const StepResult& step : result.steps)
        print(fmt::format("  {}-row step {:.3f} ms, {:.1f} distinct experts a layer, positions {} to {}\n", step.rows,
                          step.seconds * 1e3, step.distinct_experts, step.first_position, step.end_position));
    for (const StepResult& step : result.speculative_steps) {
        print(fmt::format("  {}-row step with drafting {:.3f} ms\n", step.rows, step.seconds * 1e3));
        if (step.rows == headline_width && !step.operations.empty())
            print_operations("with drafting", step.operations, read_rate);
    }
    if (report.peer_read_rate > 0) print_owners(result, report.peer_read_rate);
    for (const StepResult& step : result.steps)
        if (!step.operations.empty())
            print_operations(fmt::format("{}-row step", step.rows), step.operations, read_rate);
    if (!result.last_chunk_operations.empty())
        print_operations(fmt::format("last chunk, {} tokens", result.last_chunk), result.last_chunk_operations,
                         read_rate);
}

std::vector<JsonObject> operations_json(const Operations& operations, double read_rate) {
    std::vector<JsonObject> list;
    for (const auto& [name, calls, seconds, bytes] : operations)
        list.emplace_back()
            .add("name", name)
            .add("calls", calls)
            .add("ms", seconds * 1e3)
            .add("bytes", bytes)
            .add("bandwidth_share", double(bytes) / seconds / read_rate);
    return list;
}

JsonObject owners_json(const engine::OwnerActivity& owners) {
    return JsonObject()
        .add("hot_route_share", owners.hot_route_share())
        .add("borrowed_route_share", owners.borrowed_route_share())
        .add("prefetched_experts", owners.prefetched_experts)
        .add("prefetch_hits", owners.prefetch_hits)
        .add("seconds", owners.seconds)
        .add("main_busy_s", owners.main_busy)
        .add("peer_busy_s", owners.peer_busy);
}

JsonObject all_owners_json(const ContextResult& result, double peer_read_rate) {
    JsonObject decode;
    for (const StepResult& step : result.steps)
        decode.add(std::to_string(step.rows), owners_json(step.owners)
                                                  .add("peer_gb_s", peer_rate(step.owners) / 1e9)
                                                  .add("peer_bandwidth_share", peer_rate(step.owners) / peer_read_rate)
                                                  .add("swaps", step.swaps));
    return JsonObject()
        .add("prefill", owners_json(result.prefill_owners).add("streamed_bytes", result.streamed_bytes))
        .add("decode", decode);
}

JsonObject result_json(const ContextResult& result, const Report& report) {
    const double read_rate = report.read_rate;
    JsonObject step_ms, experts, positions, step_operations;
    for (const StepResult& step : result.steps) {
        const std::string rows = std::to_string(step.rows);
        step_ms.add(rows, step.seconds * 1e3);
        experts.add(rows, step.distinct_experts);
        positions.add(rows, std::vector{step.first_position, step.end_position});
        step_operations.add(rows, operations_json(step.operations, read_rate));
    }
    JsonObject json;
    json.add("context", result.context)
        .add("prefill_tok_s", result.prefill_rate())
        .add("decode_tok_s", result.decode_rate())
        .add("step_ms", step_ms)
        .add("hot_route_share", result.steps.front().owners.hot_route_share())
        .add("distinct_experts", experts)
        .add("positions", positions)
        .add("bytes_per_token", result.bytes_per_token)
        .add("decode_gb_s", result.decode_bytes_rate() / 1e9)
        .add("bandwidth_share", result.decode_bytes_rate() / read_rate);
    JsonObject by_width;
    for (const StepResult& step : result.speculative_steps) {
        by_width.add(std::to_string(step.rows), step.seconds * 1e3);
        if (step.rows == headline_width) json.add("speculative_step_ms", step.seconds * 1e3);
    }
    if (!result.speculative_steps.empty()) json.add("speculative_step_ms_by_width", by_width);
    if (report.peer_read_rate > 0) json.add("owners", all_owners_json(result, report.peer_read_rate));
    if (!result.last_chunk_operations.empty())
        json.add("per_op", JsonObject()
                               .add("decode", step_operations)
                               .add("prefill", operations_json(result.last_chunk_operations, read_rate))
                               .add("prefill_tokens", result.last_chunk));
    return json;
}

JsonObject report_json(const engine::Engine& engine, const BenchArguments& arguments, const Report& report) {
    const engine::Plan& plan = engine.plan();
    JsonObject options;
    options.add("prefill", name_of(plan.prefill))
        .add("chunk", plan.chunk)
        .add("max_ctx", plan.context)
        .add("routes", plan.routes)
        .add("draft", plan.draft)
        .add("repeats", arguments.repeats)
        .add("steps", arguments.steps)
        .add("seed", arguments.seed);
    if (arguments.engine.threads) options.add("threads", *arguments.engine.threads);
    if (arguments.engine.device_memory) options.add("device_memory", *arguments.engine.device_memory);
    std::vector<JsonObject> results;
    for (const ContextResult& result : report.results) results.push_back(result_json(result, report));
    JsonObject json;
    json.add("model", without_controls(engine.file().title()))
        .add("synthetic", engine.file().synthetic())
        .add("device", plan.device)
        .add("device_name", plan.device_name)
        .add("options", options)
        .add("read_gb_s", report.read_rate / 1e9)
        .add("load_s", report.load_seconds)
        .add("memory", JsonObject()
                           .add("planned", plan.total_bytes())
                           .add("before_load", report.memory_before_load)
                           .add("before_runs", report.memory_before_runs)
                           .add("after_runs", report.memory_after_runs))
        .add("results", results);
    if (plan.experts)
        json.add("second_owner", JsonObject()
                                     .add("device", plan.experts->device)
                                     .add("device_name", plan.experts->device_name)
                                     .add("placement", name_of(plan.experts->placement))
                                     .add("hot_bytes", plan.experts->hot_bytes)
                                     .add("read_gb_s", report.peer_read_rate / 1e9)
                                     .add("link_gb_s", engine.placement_report().link_rate / 1e9)
                                     .add("borrowing_gb_s", engine.placement_report().borrowing_rate / 1e9)
                                     .add("shared_width", engine.placement_report().shared_peer_width));
    std::vector<JsonObject> owners;
    for (const OwnerReport& owner : engine.placement_report().owners) owners.push_back(server::owner_json(owner));
    if (!owners.empty()) json.add("owners", owners);
    return json;
}

void print_disk_and_network(const OwnerReport& owner) {
    const auto percent = [](uint64_t part, uint64_t whole) {
        return 100 * double(part) / double(std::max<uint64_t>(whole, 1));
    };
    if (const std::optional<DiskActivity>& disk = owner.disk)
        print(fmt::format(
            "disk    reads {:.2f} GB/s ({}); {:.1f} GB read in the runs, {:.1f} s waited for; {:.1f}% of experts were "
            "cached or on their way; {:.1f}% of routes were predicted\n",
            disk->read_rate / 1e9, disk->method, double(disk->read_bytes) / 1e9, disk->waiting_seconds,
            percent(disk->hits, disk->hits + disk->misses), percent(disk->predicted_routes, disk->predictable_routes)));
    if (owner.round_trips > 0)
        print(fmt::format("network {}: {} round trips in decode, each {:.0f} us beside the worker's computing\n",
                          owner.device, owner.round_trips, 1e6 * owner.network_seconds / double(owner.round_trips)));
    if (owner.losses > 0) print(fmt::format("lost    {} was lost {} times in the runs\n", owner.device, owner.losses));
}

}  // namespace

void bench(const BenchArguments& arguments) {
    const engine::ModelFile file(arguments.model);
    engine::Engine engine(file, sized_options(arguments, file));
    HotnessOutput hotness(arguments.engine, arguments.model);
    Report report;
    report.read_rate = engine.measure_read_rate();
    report.peer_read_rate = engine.measure_peer_read_rate();
    report.memory_before_load = engine.device_memory_in_use();
    report.load_seconds = load(engine);
    report.memory_before_runs = engine.device_memory_in_use();
    if (!arguments.json) print_heading(engine, arguments, report);

    Benchmark benchmark(engine, arguments);
    for (const int context : arguments.contexts) {
        report.results.push_back(benchmark.measure(context));
        if (!arguments.json) print_result(report.results.back(), report);
    }
    report.memory_after_runs = engine.device_memory_in_use();
    hotness.finish(engine);

    if (arguments.json) return print(report_json(engine, arguments, report).text() + "\n");
    for (const OwnerReport& owner : engine.placement_report().owners) print_disk_and_network(owner);
    if (engine.placement_report().shared_width > 0)
        print(fmt::format("shared  the stage planner would give the second owner {} of the shared expert's width\n",
                          engine.placement_report().shared_peer_width));
    print(fmt::format(
        "memory  {} MiB planned; the device had {} MiB in use before loading, {} before the runs, {} after\n",
        engine.plan().total_bytes() >> 20, report.memory_before_load >> 20, report.memory_before_runs >> 20,
        report.memory_after_runs >> 20));
}

}  // namespace tandem::cli
