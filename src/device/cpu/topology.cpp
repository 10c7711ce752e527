#include "device/cpu/topology.h"

#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>

#include "base/error.h"

namespace tandem::device::cpu {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

// The hardware, and the processors that the calling thread may use.
struct Hwloc {
    std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> topology{nullptr, hwloc_topology_destroy};
    Bitmap allowed{hwloc_bitmap_alloc(), hwloc_bitmap_free};

    Hwloc() {
        hwloc_topology_t found = nullptr;
        if (hwloc_topology_init(&found) != 0) fail("cannot read the processor's topology");
        topology.reset(found);
        // Otherwise discovery would move the calling thread to each processor in turn.
        hwloc_topology_set_flags(found, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
        if (hwloc_topology_load(found) != 0) fail("cannot read the processor's topology");
        if (hwloc_get_cpubind(found, allowed.get(), HWLOC_CPUBIND_THREAD) != 0) hwloc_bitmap_fill(allowed.get());
    }
};

std::string model_name(hwloc_topology_t topology) {
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char* name = package != nullptr ? hwloc_obj_get_info_by_name(package, "CPUModel") : nullptr;
    return name != nullptr ? name : "CPU";
}

// The processors of the kinds whose top frequency is well below the best. Cores of one design differ by a few percent.
Bitmap efficient_processors(hwloc_topology_t topology) {
    constexpr double least_share = 0.85;
    Bitmap efficient(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    const Bitmap of_kind(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    double best = 0;
    // hwloc lists the most powerful kind last.
    for (int kind = hwloc_cpukinds_get_nr(topology, 0) - 1; kind >= 0; --kind) {
        unsigned count = 0;
        hwloc_info_s* infos = nullptr;
        if (hwloc_cpukinds_get_info(topology, kind, of_kind.get(), nullptr, &count, &infos, 0) != 0) continue;
        for (const hwloc_info_s& info : std::span(infos, count)) {
            if (std::string_view(info.name) != "FrequencyMaxMHz") continue;
            best = std::max(best, std::atof(info.value));
            if (std::atof(info.value) < least_share * best)
                hwloc_bitmap_or(efficient.get(), efficient.get(), of_kind.get());
        }
    }
    return efficient;
}

// Cuts `pieces` into `count` runs, and joins each run.
std::vector<Processors> divide(const std::vector<Processors>& pieces, size_t count) {
    std::vector<Processors> places(count);
    for (size_t i = 0; i < pieces.size(); ++i) {
        Processors& place = places[i * count / pieces.size()];
        place.insert(place.end(), pieces[i].begin(), pieces[i].end());
    }
    return places;
}

}  // namespace

Topology find_topology() {
    const Hwloc hwloc;
    hwloc_topology_t topology = hwloc.topology.get();
    const Bitmap& allowed = hwloc.allowed;
    Topology found{model_name(topology), {}};
    const Bitmap efficient = efficient_processors(topology);
    hwloc_obj_t last_core = nullptr;
    for (hwloc_obj_t unit = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0); unit != nullptr;
         unit = unit->next_cousin) {
        if (hwloc_bitmap_isset(allowed.get(), unit->os_index) == 0) continue;
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, unit);
        auto& cores = hwloc_bitmap_isset(efficient.get(), unit->os_index) != 0 ? found.efficient_cores : found.cores;
        if (core == nullptr || core != last_core || cores.empty()) cores.emplace_back();
        cores.back().push_back(int(unit->os_index));
        last_core = core;
    }
    if (found.cores.empty()) std::swap(found.cores, found.efficient_cores);
    return found;
}

ThreadPlan plan_threads(const std::vector<Processors>& cores, std::optional<double> processor_limit, int threads) {
    if (threads < 0 || threads > max_threads)
        refuse("the thread count must be from 1 to {}, not {}", max_threads, threads);
    // The limit is rounded down, because a thread beyond it gets the whole process throttled.
    const auto paid = size_t(std::clamp(std::floor(processor_limit.value_or(max_threads)), 1.0, double(max_threads)));
    const size_t count = threads > 0 ? size_t(threads) : std::clamp(cores.size(), size_t{1}, paid);
    if (count <= cores.size()) return {divide(cores, count), count > paid};

    std::vector<Processors> singles;
    for (const Processors& core : cores)
        for (const int processor : core) singles.push_back({processor});
    if (count <= singles.size()) return {divide(singles, count), count > paid};
    return {std::vector<Processors>(count), true};
}

ThreadPlan plan_threads_by_kind(const Topology& topology, std::optional<double> processor_limit, int threads) {
    std::vector<Processors> all = topology.cores;
    all.insert(all.end(), topology.efficient_cores.begin(), topology.efficient_cores.end());
    ThreadPlan plan = plan_threads(all, processor_limit, threads);
    const size_t count = plan.places.size(), fast = std::min(count, topology.cores.size());
    if (count >= all.size()) return plan;
    plan.places = divide(topology.cores, fast);
    if (count > fast)
        std::ranges::copy(divide(topology.efficient_cores, count - fast), std::back_inserter(plan.places));
    return plan;
}

void pin_this_thread(const Processors& place) {
    if (place.empty()) return;
    std::vector<cpu_set_t> mask(*std::ranges::max_element(place) / CPU_SETSIZE + 1);
    const size_t bytes = mask.size() * sizeof(cpu_set_t);
    for (const int processor : place) CPU_SET_S(processor, bytes, mask.data());
    sched_setaffinity(0, bytes, mask.data());
}

void interleave_over_nodes(void* pages, size_t bytes) {
    static const Hwloc hwloc;
    hwloc_topology_t topology = hwloc.topology.get();
    const Bitmap nodes(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
    if (hwloc_get_membind(topology, nodes.get(), &policy, HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) != 0 ||
        policy != HWLOC_MEMBIND_FIRSTTOUCH)
        return;
    hwloc_cpuset_to_nodeset(topology, hwloc.allowed.get(), nodes.get());
    if (hwloc_bitmap_weight(nodes.get()) > 1)
        hwloc_set_area_membind(topology, pages, bytes, nodes.get(), HWLOC_MEMBIND_INTERLEAVE, HWLOC_MEMBIND_BYNODESET);
}

}  // namespace tandem::device::cpu
