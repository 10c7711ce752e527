#include "engine/worker_server.h"

#include <future>
#include <list>

#include "base/format.h"
#include "engine/devices.h"
#include "engine/internals.h"
#include "engine/owner_devices.h"

namespace tandem::engine {
namespace {

// Further connections are closed at once. One that does not prove the key ends within a few seconds.
constexpr size_t most_connections = 16;

experts::remote::Worker::Settings worker_settings(const ModelFile& opened, const Options& options) {
    check(options);
    check_worker_key(options.worker_key.value_or(""));
    const ModelFile file = options.rocmfp2 == RocmFp2Reading::Affine ? opened.as_affine() : opened;
    const models::Architecture& model = *file.contents().architecture;
    const ops::Machine machine = machine_for(options);
    const ops::DeviceHandle device = open_main(machine, options, model, model.routed_expert_bytes());
    Plan tuned;
    apply_tuning(device, options, tuned);
    if (const auto note = test_at_start(*device.backend(), model)) tuned.notes.push_back(*note);

    const Budget budget(machine, device.spec(), options.device_memory);
    experts::remote::Worker::Settings settings{
        .workload = models::workload_of(model, {}),
        .backend = device.backend(),
        .model = digest_for_workers(file),
        .key = *options.worker_key,
        .device = fmt::format("{}, {}", budget.device.id, budget.device.name),
        .memory = device.spec().is_host() ? std::min(budget.bytes, ops::pinnable(budget.free)) : budget.bytes,
        .expert_memory = budget.room.in_host_memory ? options.host_memory.value_or(UINT64_MAX) : UINT64_MAX,
        .read_rate = machine.read_rate(device)};
    settings.workload.file = std::make_shared<ModelFile>(file);
    if (options.log) settings.log = options.log;
    for (const std::string& note : tuned.notes) settings.log(note);
    settings.log(fmt::format("a worker on {}, with {} for experts", settings.device,
                             format_bytes(std::min(settings.memory, settings.expert_memory))));
    return settings;
}

}  // namespace

WorkerServer::WorkerServer(const ModelFile& file, const Options& options, const experts::remote::Address& address)
    : listener_(address), worker_(worker_settings(file, options)), log_(options.log) {}

void WorkerServer::run(const std::function<bool()>& stops) {
    std::list<std::future<void>> sessions;
    while (!stops()) {
        std::shared_ptr<experts::remote::Link> link;
        try {
            link = listener_.accept(std::chrono::milliseconds(100));
        } catch (const RunError& error) {
            if (log_) log_(fmt::format("a connection is refused: {}", error.what()));
        }
        sessions.remove_if([](const std::future<void>& session) {
            return session.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
        });
        if (!link || sessions.size() >= most_connections) continue;
        link->stops = stops;
        sessions.push_back(std::async(std::launch::async, [this, link = std::move(link)]() mutable {
            worker_.serve(*std::exchange(link, nullptr));
        }));
    }
}

}  // namespace tandem::engine
