// Chooses the hot experts.
#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "engine/cold_planner.h"
#include "engine/internals.h"
#include "engine/planner.h"
#include "engine/saved_placement.h"

namespace tandem::engine {
namespace {

using experts::bytes_of;
using experts::Hotness;
using experts::Owners;

constexpr const char* saved_policy = "the placement that was saved with the cache";

experts::Workload workload_for(const PlanInputs& inputs, const Plan& plan) {
    return models::workload_of(inputs.model, capacity_of(plan));
}

// The main device's memory for experts, with `hot` of them in each layer.
uint64_t bytes_on_main(const experts::Workload& workload, int hot, int transit_slots) {
    experts::Assignment assignment;
    assignment.hot = top_of_each_layer(workload.zero_hotness(), hot);
    assignment.transit_slots = transit_slots;
    return Owners::bytes_on_main(workload, assignment);
}

uint64_t likely_cold_bytes(const PlanInputs& inputs, const Plan& plan) {
    const Options& options = inputs.options;
    const uint64_t room = options.hot_experts ? 0 : less(plan.budget_bytes, plan.total_bytes());
    const uint64_t all = inputs.model.routed_expert_bytes();
    return less(all - all / inputs.model.dimensions().experts * options.hot_experts.value_or(0), room);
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
          devices_(open_owner_devices(inputs, workload_, likely_cold_bytes(inputs, plan))),
          zeros_(workload_.zero_hotness()) {}

    PlannedOwners divide() {
        // A CPU that is its own disk tier has one cache for all experts.
        assignment_.adaptive = options_.placement == Placement::Adaptive && !devices_.empty();
        if (!tables_.decode && !tables_.prefill) learnt_ = read_saved_placement(inputs_, workload_, plan_.notes);
        assignment_.prior = tables_.decode.value_or(tables_.prefill.value_or(learnt_.value_or(zeros_)));
        if (options_.log) assignment_.log = options_.log;
        const bool may_stream = std::ranges::any_of(devices_, &OwnerDevice::is_cpu);
        ColdPlan cold = plan_with(may_stream);
        // Without a source, the transit slots serve better as hot experts.
        if (may_stream && !cold.has_source()) cold = plan_with(false);
        assignment_.shares = cold.shares;
        assignment_.standby = cold.standby;
        std::ranges::copy(cold.notes, std::back_inserter(plan_.notes));
        describe(std::move(cold.described));
        return {cold.devices, assignment_};
    }

private:
    ColdPlan plan_with(bool streams) {
        fill_main(streams);
        return plan_cold_experts(inputs_, workload_, assignment_,
                                 plan_.total_bytes() + Owners::bytes_on_main(workload_, assignment_), devices_);
    }

    [[nodiscard]] bool is_in_host_memory(const ops::DeviceSpec& device) const {
        return Budget(inputs_.machine, device, {}).room.in_host_memory;
    }

    [[nodiscard]] uint64_t room_on_main() const {
        if (devices_.empty()) return 0;
        uint64_t room = less(plan_.budget_bytes, plan_.total_bytes() + bytes_on_main(workload_, 0, 0));
        if (options_.device_memory || options_.hot_experts) return room;
        const bool in_host_memory = is_in_host_memory(inputs_.main.spec());
        // Host memory must also serve the other owners, or a disk tier that stands in for them.
        if (in_host_memory) return std::min(room, options_.host_memory.value_or(UINT64_MAX)) / 2;
        return room / (1 + std::ranges::count(devices_, plan_.device, &OwnerDevice::id));
    }

    // Prefill wants a transit slot for each cold expert of a layer that it `streams`, and gets up to half of the room
    // for them.
    void fill_main(bool streams) {
        const uint64_t room = room_on_main();
        const uint64_t slot_bytes = 2 * workload_.largest_expert();
        const uint64_t asked = bytes_of(top_of_each_layer(zeros_, options_.hot_experts.value_or(0)), expert_bytes_);
        const auto affordable = int(std::min<uint64_t>(
            (options_.hot_experts ? less(room, asked) : room / 2) / slot_bytes, workload_.most_experts()));
        const int for_swaps = assignment_.adaptive ? experts::LocalOwner::max_device_swaps : 0;
        assignment_.transit_slots = std::max(1, streams ? affordable : std::min(affordable, for_swaps));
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

    [[nodiscard]] double rate_of_the_others() const {
        double rate = 0;
        for (const OwnerDevice& device : devices_) rate += device.read_rate(inputs_.machine);
        return rate;
    }

    void choose_hot(uint64_t budget) {
        if (options_.hot_experts) {
            assignment_.hot = top_of_each_layer(assignment_.prior, *options_.hot_experts);
            policy_ = tables_.decode || tables_.prefill ? "the top of the hotness table"
                      : learnt_                         ? saved_policy
                                                        : "the lowest ids";
        } else if (tables_.decode && !devices_.empty()) {
            if (speed_ratio_ == 0) speed_ratio_ = inputs_.machine.read_rate(inputs_.main) / rate_of_the_others();
            const experts::PathCosts costs{workload_.shared_bytes, workload_.routes, speed_ratio_};
            assignment_.hot = by_hits_per_byte(tables_.prefill.value_or(*tables_.decode), expert_bytes_, budget,
                                               by_critical_path(*tables_.decode, expert_bytes_, budget, costs));
            policy_ = "the critical path in decode, then hits per byte";
        } else {
            assignment_.hot = by_hits_per_byte(assignment_.prior, expert_bytes_, budget);
            policy_ = tables_.prefill ? "hits per byte" : learnt_ ? saved_policy : "the lowest ids";
        }
    }

    void describe(std::vector<OwnerPlan> owners) {
        ExpertPlan& experts = plan_.experts.emplace();
        experts.device = owners.front().device;
        experts.device_name = owners.front().device_name;
        experts.holds = owners.front().holds;
        experts.placement = options_.placement;
        experts.policy = policy_;
        experts.experts = workload_.most_experts();
        for (const experts::ExpertLayer& layer : workload_.layers) experts.experts_in_layer.push_back(layer.experts());
        experts.hot = assignment_.hot;
        experts.expected_hot_share = hot_share(assignment_.prior, assignment_.hot);
        experts.transit_slots = assignment_.transit_slots;
        experts.hot_bytes = bytes_of(assignment_.hot, expert_bytes_);
        experts.transit_bytes = Owners::bytes_on_main(workload_, assignment_) - experts.hot_bytes;
        experts.cold_bytes = bytes_of(top_of_each_layer(zeros_, experts.experts), expert_bytes_) - experts.hot_bytes;
        for (const OwnerPlan& owner : owners) {
            experts.host_bytes += owner.host_bytes;
            experts.peer_bytes += owner.device_bytes;
        }
        experts.owners = std::move(owners);
    }

    const PlanInputs& inputs_;
    const Options& options_;
    const HotnessTables& tables_;
    Plan& plan_;
    experts::Workload workload_;
    std::vector<uint64_t> expert_bytes_;
    std::vector<OwnerDevice> devices_;
    Hotness zeros_;
    std::optional<Hotness> learnt_;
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

PlannedOwners divide_experts(const PlanInputs& inputs, const HotnessTables& tables, Plan& plan) {
    return ExpertPlanner(inputs, tables, plan).divide();
}

}  // namespace tandem::engine
