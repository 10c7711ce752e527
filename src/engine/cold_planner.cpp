#include "engine/cold_planner.h"

#include <algorithm>

#include "base/format.h"
#include "engine/internals.h"
#include "engine/shortage.h"
#include "experts/disk/expert_cache.h"
#include "experts/division.h"
#include "experts/remote/connection.h"
#include "ops/backends/cpu/cpu.h"

namespace tandem::engine {
namespace {

using experts::Holds;
using experts::LocalOwner;
using experts::Share;

// A main CPU uses its other weights where the file is mapped, so the page cache needs room for those.
uint64_t mapped_dense_bytes(const PlanInputs& inputs) {
    uint64_t bytes = 0;
    for (const models::WeightSpec& spec : inputs.model.weights())
        if (spec.tensor != nullptr && spec.tensor->mapped != nullptr && !spec.tensor->resident &&
            spec.use != ops::Use::Experts)
            bytes += spec.tensor->bytes;
    return inputs.main.spec().is_host() ? bytes : 0;
}

uint64_t least_cache_bytes(const experts::Workload& workload) {
    return workload.routes * experts::ExpertCache::slot_bytes(workload);
}

// A cache with a slot for each of so many bytes of experts.
uint64_t whole_cache_bytes(const experts::Workload& workload, uint64_t bytes) {
    return std::max(
        divide_up(bytes, std::ranges::min(workload.expert_bytes())) * experts::ExpertCache::slot_bytes(workload),
        least_cache_bytes(workload));
}

class ColdPlanner {
public:
    ColdPlanner(const PlanInputs& inputs, const experts::Workload& workload, const experts::Assignment& assignment,
                uint64_t on_main, std::vector<OwnerDevice> devices)
        : inputs_(inputs),
          options_(inputs.options),
          workload_(workload),
          assignment_(assignment),
          on_main_(on_main),
          devices_(std::move(devices)),
          expert_bytes_(workload.expert_bytes()),
          main_(inputs.machine, inputs.main.spec(), {}),
          is_mapped_(workload.layers[0].parts[0]->mapped != nullptr),
          host_free_(less(inputs.machine.host().free_bytes,
                          (main_.room.in_host_memory ? on_main : 0) + mapped_dense_bytes(inputs))),
          host_cap_(less(options_.host_memory.value_or(UINT64_MAX),
                         inputs.main.spec().is_host() ? bytes_of(assignment.hot) : 0)) {}

    ColdPlan plan() {
        std::vector<experts::Bidder> bidders;
        for (const OwnerDevice& device : devices_)
            bidders.push_back({devices_.size() > 1 ? device.read_rate(inputs_.machine) : 1,
                               less(room_of(device), overhead_of(device)),
                               device.worker ? workload_.prefill_layers : int(workload_.layers.size())});
        division_ = divide_cold_experts(assignment_.prior, assignment_.hot, expert_bytes_, bidders, workload_.routes);
        give_the_rest_to_a_cpu();
        drop_the_idle();
        // GPUs come first, since an integrated one takes host memory from the CPUs.
        plan_.shares.resize(devices_.size());
        plan_.described.resize(devices_.size());
        for (const bool cpus : {false, true})
            for (size_t index = 0; index < devices_.size(); ++index)
                if (devices_[index].is_cpu() == cpus) house(index);
        for (const OwnerDevice& device : devices_)
            if (device.local) plan_.devices.push_back(*device.local);
        plan_standby();
        return std::move(plan_);
    }

private:
    [[nodiscard]] uint64_t bytes_of(const experts::HotSets& sets) const {
        return experts::bytes_of(sets, expert_bytes_);
    }

    [[nodiscard]] uint64_t host_room() const {
        return std::min(less(ops::pinnable(host_free_), host_taken_), less(host_cap_, experts_on_host_));
    }

    // Owners that share a device have equal parts of it.
    [[nodiscard]] uint64_t room_of(const OwnerDevice& device) const {
        const uint64_t cap = options_.expert_device_memory.value_or(UINT64_MAX);
        if (device.worker) return std::min(device.worker->worker().room, cap);
        const auto sharing = uint64_t(std::ranges::count(devices_, device.id, &OwnerDevice::id));
        if (device.is_cpu()) return std::min(host_room() / sharing, cap);
        const Budget budget(inputs_.machine, device.local->spec(), options_.expert_device_memory);
        const bool with_main =
            device.id == main_.device.id || (budget.room.in_host_memory && main_.room.in_host_memory);
        const uint64_t free =
            std::min(less(budget.free, with_main ? on_main_ : 0), budget.room.in_host_memory ? host_cap_ : UINT64_MAX);
        return std::min(budget.bytes, free / sharing);
    }

    [[nodiscard]] LocalOwner::Needs needs_of(const OwnerDevice& device, const Share& share) const {
        return LocalOwner::needs(workload_, share, assignment_.adaptive, device.local->spec());
    }

    [[nodiscard]] uint64_t overhead_of(const OwnerDevice& device) const {
        if (!device.local) return 0;
        const LocalOwner::Needs needs =
            needs_of(device, {.name = "", .experts = experts::HotSets(workload_.layers.size())});
        const bool in_host_memory = Budget(inputs_.machine, device.local->spec(), {}).room.in_host_memory;
        return needs.device + (in_host_memory ? needs.host : 0);
    }

    void give_the_rest_to_a_cpu() {
        const uint64_t bytes = bytes_of(division_.left_over);
        if (bytes == 0) return;
        auto last = std::ssize(devices_) - 1;
        while (last >= 0 && !devices_[last].is_cpu()) --last;
        if (last < 0) {
            if (!devices_.empty())
                plan_.notes.push_back(
                    fmt::format("the CPU takes {} of experts that the other owners cannot", format_bytes(bytes)));
            last = std::ssize(devices_);
            devices_.push_back(open_spare_cpu(inputs_.machine, inputs_.main.spec(), options_.threads.value_or(0)));
            division_.shares.emplace_back(workload_.layers.size());
        }
        for (size_t layer = 0; layer < workload_.layers.size(); ++layer) {
            std::vector<int>& experts = division_.shares[last][layer];
            experts.insert(experts.end(), division_.left_over[layer].begin(), division_.left_over[layer].end());
            std::ranges::sort(experts);
        }
    }

    // Each owner costs a dispatch in every layer.
    void drop_the_idle() {
        for (auto index = std::ssize(devices_) - 1; index >= 0 && devices_.size() > 1; --index) {
            if (bytes_of(division_.shares[index]) > 0) continue;
            if (options_.expert_device != "auto")
                plan_.notes.push_back(
                    fmt::format("{} owns no experts, since it has no room or faster owners have", devices_[index].id));
            devices_.erase(devices_.begin() + index);
            division_.shares.erase(division_.shares.begin() + index);
        }
    }

    void house(size_t index) {
        const OwnerDevice& device = devices_[index];
        Share& share =
            plan_.shares[index] = {.name = device.id, .worker = device.worker, .experts = division_.shares[index]};
        if (device.local && device.local->is_open()) share.backend = device.local->backend();
        if (device.is_cpu())
            house_on_host(device, share);
        else if (device.local)
            house_on_gpu(device, share);

        LocalOwner::Needs needs{
            experts::PollingOwner::channel_bytes(workload_, workload_.input_forms(inputs_.main.spec())) +
            share.cache_bytes};
        if (device.local && share.holds != Holds::Cache) needs = needs_of(device, share);
        const bool in_host_memory =
            device.is_cpu() || (device.local && Budget(inputs_.machine, device.local->spec(), {}).room.in_host_memory);
        if (in_host_memory) {
            host_taken_ += needs.host + needs.device;
            experts_on_host_ += share.holds == Holds::Cache ? share.cache_bytes : bytes_of(share.experts);
        }
        constexpr std::array words{"cold", "all", "mapped", "cache"};
        plan_.described[index] = {
            device.id,  device.title, words[size_t(share.holds)], share.experts, bytes_of(share.experts),
            needs.host, needs.device};
    }

    // A copy of the hot experts is worth only memory that nothing else could use.
    void house_on_gpu(const OwnerDevice& device, Share& share) {
        const Budget budget(inputs_.machine, device.local->spec(), {});
        share.holds = Holds::All;
        if (devices_.size() > 1 || budget.room.in_host_memory || needs_of(device, share).device > room_of(device))
            share.holds = Holds::Cold;
        budget.note_pool(needs_of(device, share).device, plan_.notes);
    }

    void house_on_host(const OwnerDevice& device, Share& share) {
        const uint64_t room = std::min(host_room(), options_.expert_device_memory.value_or(UINT64_MAX));
        const uint64_t needed = device.local ? needs_of(device, share).host : bytes_of(share.experts);
        // A copy is made so that it can be pinned and lie in huge pages. With no link to cross, the mapping serves as
        // well.
        if (device.local && needed <= room) {
            if (is_mapped_ && main_.room.in_host_memory && !options_.host_memory) share.holds = Holds::Mapping;
            return;
        }
        if (needed > room && !options_.host_memory && !is_mapped_)
            throw Shortage(
                fmt::format(
                    "the cold experts do not fit in host memory: they need {} and have {}; write the model to a file "
                    "with `tandem synth`, which is read as needed",
                    format_bytes(needed), format_bytes(room)),
                "cpu", needed - room);
        const bool stays_mapped = device.local && workload_.is_resident() && !options_.host_memory;
        share.holds = stays_mapped ? Holds::Mapping : Holds::Cache;
        if (!stays_mapped) {
            if (room < least_cache_bytes(workload_))
                throw Shortage(
                    fmt::format(
                        "the disk tier needs at least {} of host memory, for one layer's routes, and has {}; {}",
                        format_bytes(least_cache_bytes(workload_)), format_bytes(room),
                        options_.host_memory ? "raise --host-memory" : "free some memory"),
                    "cpu", least_cache_bytes(workload_) - room);
            share.cache_bytes = std::min(room, whole_cache_bytes(workload_, bytes_of(share.experts)));
        }
        if (needed > room)
            plan_.notes.push_back(fmt::format("the cold experts need {} of host memory and have {}, so {}",
                                              format_bytes(needed), format_bytes(room),
                                              stays_mapped ? "they stay mapped from the file, which lies in memory"
                                                           : "the others are read from disk as they are needed"));
    }

    // It is made only when an owner is lost, so it takes what is free then.
    void plan_standby() {
        plan_.standby = [workload = workload_, cap = less(host_cap_, experts_on_host_),
                         threads = options_.threads.value_or(0),
                         has_own_threads = !inputs_.main.spec().is_host()](uint64_t bytes) {
            const uint64_t room = std::min(cap, ops::pinnable(ops::cpu::describe().free_bytes) / 2);
            return Share{
                .name = "disk",
                .backend = has_own_threads ? ops::open_device("cpu", threads) : nullptr,
                .holds = Holds::Cache,
                .cache_bytes = std::clamp(room, least_cache_bytes(workload), whole_cache_bytes(workload, bytes))};
        };
    }

    const PlanInputs& inputs_;
    const Options& options_;
    const experts::Workload& workload_;
    const experts::Assignment& assignment_;
    uint64_t on_main_;
    std::vector<OwnerDevice> devices_;
    std::vector<uint64_t> expert_bytes_;
    Budget main_;
    bool is_mapped_;
    uint64_t host_free_, host_cap_;
    uint64_t host_taken_ = 0, experts_on_host_ = 0;
    experts::Division division_;
    ColdPlan plan_;
};

}  // namespace

bool ColdPlan::has_source() const {
    return std::ranges::any_of(described,
                               [](const OwnerPlan& owner) { return owner.device == "cpu" && owner.holds != "cache"; });
}

ColdPlan plan_cold_experts(const PlanInputs& inputs, const experts::Workload& workload,
                           const experts::Assignment& assignment, uint64_t on_main, std::vector<OwnerDevice> devices) {
    return ColdPlanner(inputs, workload, assignment, on_main, std::move(devices)).plan();
}

bool is_short_of_host_memory(const PlanInputs& inputs) {
    const Options& options = inputs.options;
    if (!inputs.main.spec().is_host() || options.reference || options.expert_device == "none") return false;
    const uint64_t bytes = inputs.model.routed_expert_bytes();
    const gguf::Tensor& any = *inputs.model.expert_layers().front().parts[0];
    const bool pages_in = any.mapped != nullptr && !any.resident;
    return bytes > options.host_memory.value_or(UINT64_MAX) ||
           (pages_in && bytes + mapped_dense_bytes(inputs) > ops::pinnable(inputs.machine.host().free_bytes));
}

}  // namespace tandem::engine
