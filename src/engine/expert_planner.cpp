// Chooses the hot experts, and where the others live.
#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "engine/devices.h"
#include "engine/internals.h"
#include "engine/planner.h"
#include "ops/backends/devices/choice.h"

namespace tandem::engine {
namespace {

using experts::bytes_of;
using experts::Hotness;
using experts::PeerHolds;
using experts::TwoOwners;

experts::Workload workload_for(const PlanInputs& inputs, const Plan& plan) {
    return models::workload_of(inputs.model, capacity_of(plan));
}

// The main device's memory for experts, with `hot` of them in each layer.
uint64_t bytes_on_main(const experts::Workload& workload, int hot, int transit_slots) {
    experts::Assignment assignment;
    assignment.hot = top_of_each_layer(workload.zero_hotness(), hot);
    assignment.transit_slots = transit_slots;
    return TwoOwners::bytes_on_main(workload, assignment);
}

ops::DeviceHandle open_second(const PlanInputs& inputs, const Plan& plan) {
    const Options& options = inputs.options;
    const uint64_t room = options.hot_experts ? 0 : less(plan.budget_bytes, plan.total_bytes());
    const uint64_t all = inputs.model.routed_expert_bytes();
    const uint64_t cold = less(all - all / inputs.model.dimensions().experts * options.hot_experts.value_or(0), room);
    const std::string id =
        options.expert_device == "auto" ? choose_second(inputs.machine, plan.device, cold) : options.expert_device;
    return inputs.machine.open(id, options.threads.value_or(0),
                               inputs.main.spec().is_host() ? device::cpu::CoreShare{1, 2} : device::cpu::CoreShare{});
}

class ExpertPlanner {
public:
    ExpertPlanner(const PlanInputs& inputs, const HotnessTables& tables, Plan& plan)
        : inputs_(inputs),
          options_(inputs.options),
          tables_(tables),
          plan_(plan),
          workload_(workload_for(inputs, plan)),
          expert_bytes_(workload_.expert_bytes()),
          peer_(open_second(inputs, plan)),
          of_peer_(inputs.machine, peer_.spec(), options_.expert_device_memory),
          one_memory_(
              of_peer_.device.id == plan.device ||
              (of_peer_.room.in_host_memory && Budget(inputs.machine, inputs.main.spec(), {}).room.in_host_memory)),
          zeros_(workload_.zero_hotness()) {}

    PlannedOwner divide() {
        assignment_.adaptive = options_.placement == Placement::Adaptive;
        assignment_.prior = tables_.decode.value_or(tables_.prefill.value_or(zeros_));
        fill_main();
        house_the_rest();
        describe();
        return {peer_, assignment_};
    }

private:
    // Prefill wants a transit slot for each cold expert of a layer, and gets up to half of the room for them.
    void fill_main() {
        uint64_t room = less(plan_.budget_bytes, plan_.total_bytes() + bytes_on_main(workload_, 0, 0));
        // Host memory must serve both, and a CPU needs some of it for the file's cache.
        if (one_memory_ && of_peer_.room.in_host_memory && !options_.device_memory && !options_.hot_experts) room /= 2;
        const uint64_t slot_bytes = 2 * workload_.largest_expert();
        const uint64_t asked = bytes_of(top_of_each_layer(zeros_, options_.hot_experts.value_or(0)), expert_bytes_);
        const auto affordable = int(std::min<uint64_t>(
            (options_.hot_experts ? less(room, asked) : room / 2) / slot_bytes, workload_.most_experts()));
        const int for_swaps = assignment_.adaptive ? experts::Peer::max_device_swaps : 0;
        assignment_.transit_slots = std::max(1, peer_.spec().is_host() ? affordable : std::min(affordable, for_swaps));
        // Slots that no layer needs become hot experts, which may free a few more.
        for (int round = 0; round < 3; ++round) {
            choose_hot(less(room, assignment_.transit_slots * slot_bytes));
            if (round == 2) break;
            int most_cold = 0;
            for (size_t layer = 0; layer < assignment_.hot.size(); ++layer)
                most_cold = std::max(most_cold, workload_.layers[layer].experts() - int(assignment_.hot[layer].size()));
            assignment_.transit_slots = std::clamp(most_cold, 1, assignment_.transit_slots);
        }
    }

    void choose_hot(uint64_t budget) {
        if (options_.hot_experts) {
            assignment_.hot = top_of_each_layer(assignment_.prior, *options_.hot_experts);
            policy_ = tables_.decode || tables_.prefill ? "the top of the hotness table" : "the lowest ids";
        } else if (tables_.decode) {
            if (speed_ratio_ == 0)
                speed_ratio_ = inputs_.machine.read_rate(inputs_.main) / inputs_.machine.read_rate(peer_);
            const experts::PathCosts costs{workload_.shared_bytes, workload_.routes, speed_ratio_};
            assignment_.hot = by_hits_per_byte(tables_.prefill.value_or(*tables_.decode), expert_bytes_, budget,
                                               by_critical_path(*tables_.decode, expert_bytes_, budget, costs));
            policy_ = "the critical path in decode, then hits per byte";
        } else {
            assignment_.hot = by_hits_per_byte(assignment_.prior, expert_bytes_, budget);
            policy_ = tables_.prefill ? "hits per byte" : "the lowest ids";
        }
    }

    [[nodiscard]] TwoOwners::Needs needs_if(PeerHolds holds) {
        assignment_.peer_holds = holds;
        return TwoOwners::needs(workload_, assignment_, peer_.spec());
    }

    void house_the_rest() {
        const uint64_t on_main = plan_.total_bytes() + TwoOwners::bytes_on_main(workload_, assignment_);
        const uint64_t free = less(of_peer_.free, one_memory_ ? on_main : 0);
        if (peer_.spec().is_host())
            house_on_host(std::min(of_peer_.bytes, ops::pinnable(free)));
        else
            house_on_gpu(std::min(of_peer_.bytes, free));
    }

    void house_on_gpu(uint64_t room) {
        const bool in_host_memory = of_peer_.room.in_host_memory;
        // A copy of the hot experts is worth only memory that nothing else could use.
        if (!in_host_memory && needs_if(PeerHolds::All).peer <= room) return;
        const TwoOwners::Needs needs = needs_if(PeerHolds::Cold);
        if (const uint64_t needed = needs.peer + (in_host_memory ? needs.host : 0); needed > room)
            refuse("the cold experts do not fit {}: they need {} and have {}; use --expert-device cpu",
                   of_peer_.device.id, format_bytes(needed), format_bytes(room));
        of_peer_.note_pool(needs.peer, plan_);
    }

    void house_on_host(uint64_t room) {
        const uint64_t needed = needs_if(PeerHolds::Cold).host;
        const bool mapped = workload_.layers[0].parts[0]->mapped != nullptr;
        // A copy is made so that it can be pinned and lie in huge pages. With no link to cross, the mapping serves as
        // well.
        if (needed <= room && !(mapped && one_memory_)) return;
        if (!mapped)
            refuse(
                "the cold experts do not fit in host memory: they need {} and have {}; write the model to a file "
                "with `tandem synth`, which is mapped instead",
                format_bytes(needed), format_bytes(room));
        assignment_.peer_holds = PeerHolds::Mapping;
        if (needed > room)
            plan_.notes.push_back(
                fmt::format("the cold experts need {} of host memory and have {}, so they stay mapped from {}",
                            format_bytes(needed), format_bytes(room),
                            workload_.is_resident() ? "the file, which lies in memory" : "disk, which is slower"));
    }

    void describe() {
        const TwoOwners::Needs needs = TwoOwners::needs(workload_, assignment_, peer_.spec());
        const device::DeviceInfo& device = of_peer_.device;
        ExpertPlan& experts = plan_.experts.emplace();
        experts.device = device.id;
        experts.device_name = device.name;
        experts.holds = assignment_.peer_holds == PeerHolds::Cold  ? "cold"
                        : assignment_.peer_holds == PeerHolds::All ? "all"
                                                                   : "mapped";
        experts.placement = options_.placement;
        experts.policy = policy_;
        experts.experts = workload_.most_experts();
        for (const experts::ExpertLayer& layer : workload_.layers) experts.experts_in_layer.push_back(layer.experts());
        experts.hot = assignment_.hot;
        experts.expected_hot_share = hot_share(assignment_.prior, assignment_.hot);
        experts.transit_slots = assignment_.transit_slots;
        experts.hot_bytes = bytes_of(assignment_.hot, expert_bytes_);
        experts.transit_bytes = TwoOwners::bytes_on_main(workload_, assignment_) - experts.hot_bytes;
        experts.cold_bytes = bytes_of(top_of_each_layer(zeros_, experts.experts), expert_bytes_) - experts.hot_bytes;
        experts.host_bytes = needs.host;
        experts.peer_bytes = needs.peer;
    }

    const PlanInputs& inputs_;
    const Options& options_;
    const HotnessTables& tables_;
    Plan& plan_;
    experts::Workload workload_;
    std::vector<uint64_t> expert_bytes_;
    ops::DeviceHandle peer_;
    Budget of_peer_;
    bool one_memory_;  // serves both owners
    Hotness zeros_;
    experts::Assignment assignment_;
    std::string policy_;
    double speed_ratio_ = 0;
};

}  // namespace

HotnessTables::HotnessTables(const PlanInputs& inputs) {
    const std::vector<experts::ExpertLayer> layers = inputs.model.expert_layers();
    const auto read = [&](const std::string& path) {
        Hotness table = experts::read_hotness(path, inputs.model.layers(), inputs.model.dimensions().experts);
        // The table is rectangular, so a pruned layer's row ends in zeros.
        for (size_t layer = 0; layer < table.counts.size(); ++layer) {
            std::vector<uint64_t>& row = table.counts[layer];
            const int count = layers[layer].experts();
            if (std::any_of(row.begin() + count, row.end(), [](uint64_t hits) { return hits > 0; }))
                refuse("{} counts experts that layer {} lacks: it has only {}", display_name(path), layer, count);
            row.resize(count);
        }
        // The table has no rows for a drafter, so its experts count as the last layer's average one.
        uint64_t mean = 0;
        for (const uint64_t hits : table.counts.back()) mean += hits / table.counts.back().size();
        while (table.counts.size() < layers.size())
            table.counts.emplace_back(layers[table.counts.size()].experts(), mean);
        return table;
    };
    if (inputs.options.hotness) prefill = read(*inputs.options.hotness);
    if (inputs.options.decode_hotness) decode = read(*inputs.options.decode_hotness);
}

uint64_t least_for_experts(const PlanInputs& inputs, const Plan& plan) {
    return bytes_on_main(workload_for(inputs, plan), inputs.options.hot_experts.value_or(0), 1);
}

PlannedOwner divide_experts(const PlanInputs& inputs, const HotnessTables& tables, Plan& plan) {
    return ExpertPlanner(inputs, tables, plan).divide();
}

}  // namespace tandem::engine
