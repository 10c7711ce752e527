#include "engine/devices.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "device/profiles/profile.h"
#include "engine/owner_devices.h"
#include "ops/backends/devices/choice.h"
#include "ops/backends/reference/reference.h"
#include "ops/selftest/selftest.h"
#include "ops/tuning/tuning_table.h"

namespace tandem::engine {
namespace {

std::string first_line_of(const std::vector<std::string>& faults) {
    std::string line = faults.front().substr(0, faults.front().find('\n'));
    if (line.ends_with(':')) line.pop_back();
    return line;
}

}  // namespace

void apply_profile(const std::string& name, Options& options) {
    options.profile = std::make_shared<device::Profile>(device::read_profile(name));
    const device::Profile& profile = *options.profile;
    const auto take = [](auto& option, const auto& setting) {
        if (setting) option = *setting;
    };
    take(options.device, profile.device);
    take(options.expert_device, profile.expert_device);
    take(options.device_memory, profile.device_memory);
    take(options.expert_device_memory, profile.expert_device_memory);
    take(options.chunk, profile.chunk);
    take(options.max_context, profile.max_context);
    take(options.draft_width, profile.draft_width);
    take(options.hot_experts, profile.hot_experts);
    take(options.threads, profile.threads);
    take(options.hotness, profile.hotness);
    take(options.decode_hotness, profile.decode_hotness);
    if (profile.prefill) options.prefill = parse_prefill_mode(*profile.prefill);
    if (profile.placement) options.placement = parse_placement(*profile.placement);
}

ops::Machine machine_for(const Options& options) {
    if (options.plans_only && options.profile && !ops::has_devices_of(ops::present_gpus(), options.profile->devices))
        return ops::Machine(options.profile->devices);
    return ops::Machine(ops::GpuOptions{.graphs = options.graphs});
}

ops::DeviceHandle open_main(const ops::Machine& machine, const Options& options, const models::Architecture& model,
                            uint64_t weight_bytes) {
    if (options.reference) return ops::DeviceHandle(ops::reference::make_backend({options.cache_rounding}));
    const uint64_t least = weight_bytes - (options.expert_device == "none" ? 0 : model.routed_expert_bytes());
    const std::vector<std::string> others = named_owners(options);
    const std::string taken = others.empty() || is_worker(others.front()) ? "none" : others.front();
    const std::string id =
        options.device == "auto" ? choose_main(machine, {least, weight_bytes}, taken) : options.device;
    const bool splits_itself = options.hot_experts && options.expert_device == "auto";
    return machine.open(id, options.threads.value_or(0),
                        {0, 1 + int(splits_itself) + int(std::ranges::count(others, "cpu"))});
}

void apply_tuning(const ops::DeviceHandle& device, const Options& options, Plan& plan) {
    const device::DeviceInfo info = device.spec().info();
    const ops::Tuning tuning =
        ops::find_tuning(info, options.tuning, options.profile ? options.profile->tuning : std::nullopt);
    if (device.spec().is_host()) return;
    if (device.is_open()) device.backend()->choose_tiles(tuning.tiles);
    plan.tunings.push_back({info.id, ops::describe(tuning.tiles), tuning.source});
    for (const std::string& note : tuning.notes)
        if (std::ranges::count(plan.notes, note) == 0) plan.notes.push_back(note);
}

std::optional<std::string> test_at_start(ops::Backend& device, const models::Architecture& model) {
    if (device.is_host()) return std::nullopt;
    // Once is enough for a process that loads many models.
    static std::mutex mutex;
    static std::map<std::string, std::vector<std::string>> graph_faults;
    static std::set<std::tuple<std::string, selftest::Suites, std::vector<gguf::TensorType>>> passed;
    const std::lock_guard lock(mutex);
    const device::DeviceInfo info = device.info();

    // This comes first, because the short form uses graphs too.
    std::optional<std::string> note;
    if (device.captures_graphs()) {
        if (!graph_faults.contains(info.id)) graph_faults[info.id] = selftest::run_long_graph(device).faults;
        if (const std::vector<std::string>& faults = graph_faults[info.id]; !faults.empty()) {
            device.stop_capturing();
            note = fmt::format("{} ({}) fails the self-test of graphs ({}), so it runs as with --no-graphs", info.id,
                               info.name, first_line_of(faults));
        }
    }

    const std::vector<gguf::TensorType> types = model.matrix_types();
    ops::Limits limits;
    model.add_limits(limits);
    const selftest::Suites suites = selftest::suites_for(limits);
    if (passed.contains({info.id, suites, types})) return note;
    if (const std::vector<std::string> faults = selftest::run_short_form(device, types, suites).faults; !faults.empty())
        refuse(
            "{0} ({1}) fails its self-test ({2}); use another device, and report what `tandem selftest --device {0}` "
            "prints",
            info.id, info.name, first_line_of(faults));
    passed.insert({info.id, suites, types});
    return note;
}

}  // namespace tandem::engine
