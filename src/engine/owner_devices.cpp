#include "engine/owner_devices.h"

#include <sstream>

#include "base/environment.h"
#include "base/format.h"
#include "engine/internals.h"
#include "experts/remote/connection.h"
#include "experts/remote/ucx.h"
#include "kv/model_digest.h"
#include "ops/backends/devices/choice.h"

namespace tandem::engine {
namespace {

OwnerDevice connect_worker(const PlanInputs& inputs, const experts::Workload& workload, const std::string& name,
                           const Digest& model) {
    namespace remote = experts::remote;
    const remote::Address address = remote::Address::parse(name);
    try {
        auto worker = std::make_shared<remote::Connection>(
            remote::Connection::Settings{[address] { return remote::connect(address); }, *inputs.options.worker_key,
                                         model, workload.rows, workload.routes});
        return {.id = address.text(), .title = printable(worker->worker().device.view()), .worker = worker};
    } catch (const RunError& error) {
        fail("cannot use the worker {}: {}", address.text(), error.what());
    }
}

}  // namespace

double OwnerDevice::read_rate(const ops::Machine& machine) const {
    return worker ? worker->worker().read_rate : machine.read_rate(*local);
}

bool is_worker(std::string_view name) { return name.find("://") != std::string_view::npos; }

void check_worker_key(std::string_view key) {
    if (key.size() < experts::remote::least_key_bytes)
        refuse("a worker's key must have at least {} characters; `openssl rand -hex 32` makes one",
               experts::remote::least_key_bytes);
}

std::vector<std::string> named_owners(const Options& options) {
    if (options.expert_device == "auto" || options.expert_device == "none") return {};
    std::vector<std::string> names;
    std::istringstream list(options.expert_device + ",");
    for (std::string name; std::getline(list >> std::ws, name, ',');) {
        if (name.empty() || name == "auto" || name == "none")
            refuse("--expert-device takes auto, none or a list of devices, not '{}'", printable(options.expert_device));
        if (is_worker(name)) {
            name = experts::remote::Address::parse(name).text();
            if (std::ranges::count(names, name) > 0) refuse("--expert-device names the worker {} twice", name);
            if (!options.worker_key) refuse("the worker {} needs --worker-key-file", name);
            check_worker_key(*options.worker_key);
        }
        names.push_back(name);
    }
    // One place is kept for a CPU that takes what the others have no room for.
    if (std::ssize(names) >= experts::max_owners)
        refuse("--expert-device takes at most {} owners, not {}", experts::max_owners - 1, names.size());
    return names;
}

Digest digest_for_workers(const ModelFile& file) {
    const std::filesystem::path notes = user_cache_folder().value_or("/nonexistent") / "tandem" / "digests";
    std::error_code read_only;  // the model is then read at every start
    std::filesystem::create_directories(notes, read_only);
    return kv::model_digest(file.contents().container, notes);
}

std::vector<OwnerDevice> open_owner_devices(const PlanInputs& inputs, const experts::Workload& workload,
                                            uint64_t cold_bytes) {
    const Options& options = inputs.options;
    const bool main_is_cpu = inputs.main.spec().is_host();
    std::vector<std::string> names = named_owners(options);
    if (names.empty() && (!main_is_cpu || options.hot_experts))
        names = choose_others(inputs.machine, inputs.main.spec().info().id, cold_bytes);
    names.resize(std::min<size_t>(names.size(), experts::max_owners - 1));

    const Digest model = std::ranges::any_of(names, is_worker) ? digest_for_workers(inputs.file) : Digest{};
    device::cpu::CoreShare cores{int(main_is_cpu), int(main_is_cpu) + int(std::ranges::count(names, "cpu"))};
    std::vector<OwnerDevice> devices;
    for (const std::string& name : names) {
        if (is_worker(name)) {
            devices.push_back(connect_worker(inputs, workload, name, model));
            continue;
        }
        const ops::DeviceHandle handle = inputs.machine.open(name, options.threads.value_or(0), cores);
        cores.index += int(name == "cpu");
        const device::DeviceInfo info = inputs.machine.info(handle.spec());
        devices.push_back({info.id, info.name, handle});
    }
    return devices;
}

OwnerDevice open_spare_cpu(const ops::Machine& machine, const ops::DeviceSpec& main, int threads) {
    if (main.is_host()) return {"cpu", machine.info(main).name};
    const ops::DeviceHandle handle = machine.open("cpu", threads);
    return {"cpu", machine.info(handle.spec()).name, handle};
}

}  // namespace tandem::engine
