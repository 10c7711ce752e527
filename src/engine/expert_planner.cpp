// Chooses the hot experts, and where the others live.
#include <algorithm>

#include "backend/devices/devices.h"
#include "base/error.h"
#include "base/format.h"
#include "engine/internals.h"
#include "engine/planner.h"

namespace tandem::engine {
namespace {

using placement::bytes_of;
using placement::Hotness;
using placement::PeerHolds;
using placement::TwoOwners;

// Left to the system and the user's other programs, because pinned memory cannot be given up.
constexpr uint64_t host_reserve = uint64_t{2} << 30;

placement::Workload workload_for(const Request& request, const Plan& plan) {
    return model::workload_of(request.config, request.tensors, capacity_of(plan));
}

// Of main's memory, with `hot` experts in each layer.
uint64_t bytes_on_main(const placement::Workload& workload, int hot, int transit_slots) {
    placement::Layout layout;
    layout.hot = top_of_each_layer(Hotness(int(workload.layers.size()), workload.experts()), hot);
    layout.transit_slots = transit_slots;
    return TwoOwners::bytes_on_main(workload, layout);
}

class ExpertPlanner {
public:
    ExpertPlanner(const Request& request, const Profiles& profiles, Plan& plan)
        : request_(request),
          options_(request.options),
          profiles_(profiles),
          plan_(plan),
          workload_(workload_for(request, plan)),
          expert_bytes_(workload_.expert_bytes()),
          peer_(backend::open_device(options_.expert_device == "auto" ? "cpu" : options_.expert_device,
                                     options_.threads.value_or(0),
                                     request.main.is_host() ? std::optional(1) : std::nullopt)),
          zeros_(int(workload_.layers.size()), workload_.experts()) {}

    model::SecondOwner divide() {
        layout_.adaptive = options_.placement == Placement::Adaptive;
        layout_.prior = profiles_.decode.value_or(profiles_.prefill.value_or(zeros_));
        fill_main();
        house_the_rest();
        describe();
        return {peer_, layout_};
    }

private:
    // Prefill wants a transit slot for each cold expert of a layer, and gets up to half of the room for them.
    void fill_main() {
        uint64_t room = less(plan_.budget_bytes, plan_.total_bytes() + bytes_on_main(workload_, 0, 0));
        // Two pools of threads share one memory.
        if (request_.main.is_host() && !options_.device_memory && !options_.hot_experts) room /= 2;
        const uint64_t slot_bytes = 2 * workload_.largest_expert();
        const uint64_t asked = bytes_of(top_of_each_layer(zeros_, options_.hot_experts.value_or(0)), expert_bytes_);
        const auto affordable = int(std::min<uint64_t>(
            (options_.hot_experts ? less(room, asked) : room / 2) / slot_bytes, workload_.experts()));
        const int for_swaps = layout_.adaptive ? placement::Peer::most_device_swaps : 0;
        layout_.transit_slots = std::max(1, peer_->is_host() ? affordable : std::min(affordable, for_swaps));
        // Slots that no layer needs become hot experts, which may free a few more.
        for (int round = 0; round < 3; ++round) {
            choose_hot(less(room, layout_.transit_slots * slot_bytes));
            if (round == 2) break;
            const auto fewest = int(std::ranges::min(layout_.hot, {}, &std::vector<int>::size).size());
            layout_.transit_slots = std::clamp(workload_.experts() - fewest, 1, layout_.transit_slots);
        }
    }

    void choose_hot(uint64_t budget) {
        if (options_.hot_experts) {
            layout_.hot = top_of_each_layer(layout_.prior, *options_.hot_experts);
            policy_ = profiles_.decode || profiles_.prefill ? "the top of the profile" : "the lowest ids";
        } else if (profiles_.decode) {
            if (speed_ratio_ == 0) speed_ratio_ = request_.main.measure_read_rate() / peer_->measure_read_rate();
            const placement::PathCosts costs{workload_.shared_bytes, workload_.routes, speed_ratio_};
            layout_.hot = by_hits_per_byte(profiles_.prefill.value_or(*profiles_.decode), expert_bytes_, budget,
                                           by_critical_path(*profiles_.decode, expert_bytes_, budget, costs));
            policy_ = "the critical path in decode, then hits per byte";
        } else {
            layout_.hot = by_hits_per_byte(layout_.prior, expert_bytes_, budget);
            policy_ = profiles_.prefill ? "hits per byte" : "the lowest ids";
        }
    }

    [[nodiscard]] TwoOwners::Needs needs_if(PeerHolds holds) {
        layout_.peer_holds = holds;
        return TwoOwners::needs(workload_, layout_, *peer_);
    }

    void house_the_rest() {
        const bool same_device = peer_->info().id == plan_.device;
        const uint64_t on_main = plan_.total_bytes() + TwoOwners::bytes_on_main(workload_, layout_);
        const Budget budget(*peer_, options_.expert_device_memory);
        const uint64_t free = less(budget.free, same_device ? on_main : 0);
        if (!peer_->is_host()) {
            const uint64_t room = std::min(budget.bytes, free);
            if (needs_if(PeerHolds::All).peer <= room) return;
            if (const uint64_t needed = needs_if(PeerHolds::Cold).peer; needed > room)
                refuse("the cold experts do not fit {}: they need {} and have {}; use --expert-device cpu",
                       peer_->info().id, format_bytes(needed), format_bytes(room));
            return;
        }

        const uint64_t room = std::min(budget.bytes, free - std::min(free / 8, host_reserve));
        const uint64_t needed = needs_if(PeerHolds::Cold).host;
        const bool mapped = workload_.layers[0].parts[0]->mapped != nullptr;
        // A copy is made so that it can be pinned and lie in huge pages. Without a GPU the mapping serves as well.
        if (needed <= room && !(mapped && request_.main.is_host())) return;
        if (!mapped)
            refuse(
                "the cold experts do not fit in host memory: they need {} and have {}; write the model to a file "
                "with `tandem synth`, which is mapped instead",
                format_bytes(needed), format_bytes(room));
        layout_.peer_holds = PeerHolds::Mapping;
        if (needed > room)
            plan_.notes.push_back(
                fmt::format("the cold experts need {} of host memory and have {}, so they stay mapped "
                            "from disk, which is slower",
                            format_bytes(needed), format_bytes(room)));
    }

    void describe() {
        const TwoOwners::Needs needs = TwoOwners::needs(workload_, layout_, *peer_);
        const backend::DeviceInfo device = peer_->info();
        ExpertPlan& experts = plan_.experts.emplace();
        experts.device = device.id;
        experts.device_name = device.name;
        experts.holds = layout_.peer_holds == PeerHolds::Cold  ? "cold"
                        : layout_.peer_holds == PeerHolds::All ? "all"
                                                               : "mapped";
        experts.placement = options_.placement;
        experts.policy = policy_;
        experts.experts = workload_.experts();
        experts.hot = layout_.hot;
        experts.expected_hot_share = hot_share(layout_.prior, layout_.hot);
        experts.transit_slots = layout_.transit_slots;
        experts.hot_bytes = bytes_of(layout_.hot, expert_bytes_);
        experts.transit_bytes = TwoOwners::bytes_on_main(workload_, layout_) - experts.hot_bytes;
        experts.cold_bytes = bytes_of(top_of_each_layer(zeros_, experts.experts), expert_bytes_) - experts.hot_bytes;
        experts.host_bytes = needs.host;
        experts.peer_bytes = needs.peer;
    }

    const Request& request_;
    const Options& options_;
    const Profiles& profiles_;
    Plan& plan_;
    placement::Workload workload_;
    std::vector<uint64_t> expert_bytes_;
    std::shared_ptr<backend::Backend> peer_;
    Hotness zeros_;
    placement::Layout layout_;
    std::string policy_;
    double speed_ratio_ = 0;
};

}  // namespace

Profiles::Profiles(const Request& request) {
    const auto read = [&](const std::string& path) {
        Hotness table = placement::read_hotness(path, int(request.config.target_layers()), request.config.experts);
        // A profile has no rows for a drafter, so its experts count as the last layer's average one.
        uint64_t mean = 0;
        for (const uint64_t count : table.counts.back()) mean += count / request.config.experts;
        table.counts.resize(request.config.layers.size(), std::vector(request.config.experts, mean));
        return table;
    };
    if (request.options.hotness) prefill = read(*request.options.hotness);
    if (request.options.decode_hotness) decode = read(*request.options.decode_hotness);
}

uint64_t least_for_experts(const Request& request, const Plan& plan) {
    return bytes_on_main(workload_for(request, plan), request.options.hot_experts.value_or(0), 1);
}

model::SecondOwner divide_experts(const Request& request, const Profiles& profiles, Plan& plan) {
    return ExpertPlanner(request, profiles, plan).divide();
}

}  // namespace tandem::engine
