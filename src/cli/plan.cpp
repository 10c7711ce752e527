// `tandem plan`
#include <algorithm>

#include "base/format.h"
#include "base/json_writer.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "engine/shortage.h"

namespace tandem::cli {
namespace {

constexpr int picture_width = 64;

void print_line(const std::string& what, uint64_t bytes, const std::string& remark = "") {
    print(fmt::format("  {:<22}{:>11}{}\n", what, format_bytes(bytes), remark.empty() ? "" : "  " + remark));
}

void print_main(const engine::Plan& plan) {
    print(fmt::format("{} ({})\n", plan.device, plan.device_name));
    print_line(plan.experts ? "dense weights" : "weights", plan.weight_bytes,
               plan.device == "cpu" ? "without those that stay mapped" : "");
    print_line(
        "KV cache", plan.state_bytes,
        fmt::format("{} tokens{}", plan.context, plan.sequences > 1 ? fmt::format(" x {}", plan.sequences) : ""));
    print_line(
        "scratch", plan.scratch_bytes,
        fmt::format("{} prefill, {} x {} tokens through a layer", name_of(plan.prefill), plan.batches, plan.chunk));
    if (plan.experts) {
        print_line("hot experts", plan.experts->hot_bytes);
        print_line("experts in transit", plan.experts->transit_bytes,
                   fmt::format("2 x {} slots", plan.experts->transit_slots));
    }
    print_line("total", plan.total_bytes(), "of " + format_bytes(plan.budget_bytes));
    if (plan.drafter_bytes > 0)
        print_line("the drafter", plan.drafter_bytes, "among the weights and experts; its layers come last");
    if (plan.reserve_bytes > 0) print_line("left to the driver", plan.reserve_bytes);
}

void print_owner(const engine::OwnerPlan& owner, const std::string& role) {
    print(fmt::format("\n{} ({}), {}\n", owner.device, owner.device_name, role));
    print_line("cold experts", owner.expert_bytes,
               owner.holds == "mapped"  ? "read where the file is mapped"
               : owner.holds == "all"   ? "with a copy of the hot ones"
               : owner.holds == "cache" ? "read from the file into a cache"
                                        : "");
    if (owner.device_bytes > 0) print_line("total on the device", owner.device_bytes);
    print_line("total on the host", owner.host_bytes);
}

void print_experts(const engine::ExpertPlan& experts) {
    // A sole other owner is drawn as dots, and several as their numbers.
    const bool is_sole = experts.owners.size() == 1;
    for (size_t index = 0; index < experts.owners.size(); ++index)
        print_owner(experts.owners[index], is_sole ? "the second owner" : fmt::format("owner {}", index + 2));

    print(fmt::format("\n{} placement, starting from {}: about {:.0f}% of routes are hot\n", name_of(experts.placement),
                      experts.policy, 100 * experts.expected_hot_share));
    print(fmt::format("  layer   hot  cold  # main, {}\n", is_sole ? ". second owner" : "others by their numbers"));
    for (size_t layer = 0; layer < experts.hot.size(); ++layer) {
        const size_t hot = experts.hot[layer].size(), all = experts.experts_in_layer[layer];
        std::string picture;
        size_t drawn = 0;
        const auto draw = [&](size_t count, char mark) {
            picture.resize(((drawn += count) * picture_width + all / 2) / all, mark);
        };
        draw(hot, '#');
        for (size_t index = 0; index < experts.owners.size(); ++index)
            draw(experts.owners[index].experts[layer].size(), is_sole ? '.' : char('2' + index));
        print(fmt::format("  {:>5}{:>6}{:>6}  {}\n", layer, hot, all - hot, picture));
    }
}

std::vector<JsonObject> planned_owners_json(const engine::ExpertPlan& experts) {
    std::vector<JsonObject> owners;
    for (const engine::OwnerPlan& owner : experts.owners)
        owners.emplace_back()
            .add("device", owner.device)
            .add("device_name", owner.device_name)
            .add("holds", owner.holds)
            .add("expert_bytes", owner.expert_bytes)
            .add("host_bytes", owner.host_bytes)
            .add("device_bytes", owner.device_bytes)
            .add("expert_ids", owner.experts);
    return owners;
}

JsonObject experts_json(const engine::ExpertPlan& experts) {
    std::vector<size_t> counts;
    for (const std::vector<int>& hot : experts.hot) counts.push_back(hot.size());
    return JsonObject()
        .add("device", experts.device)
        .add("device_name", experts.device_name)
        .add("holds", experts.holds)
        .add("placement", name_of(experts.placement))
        .add("policy", experts.policy)
        .add("experts", experts.experts)
        .add("experts_in_layer", experts.experts_in_layer)
        .add("expected_hot_route_share", experts.expected_hot_share)
        .add("transit_slots", experts.transit_slots)
        .add("cold_bytes", experts.cold_bytes)
        .add("host_bytes", experts.host_bytes)
        .add("device_bytes", experts.peer_bytes)
        .add("hot_counts", counts)
        .add("hot_expert_ids", experts.hot);
}

JsonObject plan_json(const engine::ModelFile& file, const engine::Plan& plan) {
    JsonObject json;
    json.add("model", without_controls(file.title()))
        .add("device", plan.device)
        .add("device_name", plan.device_name)
        .add("max_ctx", plan.context)
        .add("chunk", plan.chunk)
        .add("batches", plan.batches)
        .add("prefill", name_of(plan.prefill))
        .add("routes", plan.routes)
        .add("draft", plan.draft)
        .add("graphs", plan.graphs)
        .add("memory", JsonObject()
                           .add("weights", plan.weight_bytes)
                           .add("drafter_file", plan.drafter_bytes)
                           .add("caches", plan.state_bytes)
                           .add("scratch", plan.scratch_bytes)
                           .add("hot_experts", plan.experts ? plan.experts->hot_bytes : 0)
                           .add("transit", plan.experts ? plan.experts->transit_bytes : 0)
                           .add("total", plan.total_bytes())
                           .add("budget", plan.budget_bytes)
                           .add("driver", plan.reserve_bytes))
        .add("notes", plan.notes);
    if (!plan.profile.empty())
        json.add("profile", JsonObject()
                                .add("name", without_controls(plan.profile))
                                .add("sha256", plan.profile_sha256)
                                .add("described", plan.described));
    std::vector<JsonObject> tunings;
    for (const engine::DeviceTuning& tuning : plan.tunings)
        tunings.push_back(JsonObject()
                              .add("device", tuning.device)
                              .add("tiles", tuning.tiles)
                              .add("source", without_controls(tuning.source)));
    json.add("tuning", tunings);
    if (plan.experts)
        json.add("second_owner", experts_json(*plan.experts)).add("owners", planned_owners_json(*plan.experts));
    return json;
}

void print_plan(const engine::ModelFile& file, const engine::Plan& plan) {
    print(without_controls(printable(file.title())) + "\n\n");
    print_main(plan);
    if (plan.experts) print_experts(*plan.experts);
}

}  // namespace

void plan(const PlanArguments& arguments) {
    engine::Options options = arguments.engine;
    options.plans_only = true;
    const engine::ModelFile file(arguments.model);
    try {
        const engine::Engine engine(file, options);
        if (arguments.json) return print(plan_json(file, engine.plan()).text() + "\n");
        print_plan(file, engine.plan());
        for (const std::string& note : engine.plan().notes) log(note);
    } catch (const engine::Shortage& shortage) {
        if (arguments.json) {
            const JsonObject missing = JsonObject().add("device", shortage.device).add("bytes", shortage.missing);
            print(plan_json(file, shortage.plan).add("missing", missing).text() + "\n");
        } else {
            print_plan(file, shortage.plan);
            print_line("missing", shortage.missing,
                       shortage.device == "cpu" ? "of host memory" : "on " + shortage.device);
        }
        throw;
    }
}

}  // namespace tandem::cli
