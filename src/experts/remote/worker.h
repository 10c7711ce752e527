// The worker's side of the protocol: it owns experts on its own device, from its own file, for one Tandem at a time.
// It checks every size and index that it is sent, and no message names a path.
#pragma once

#include <mutex>

#include "experts/local_owner.h"
#include "experts/remote/protocol.h"

namespace tandem::experts::remote {

constexpr int most_worker_rows = 16384;

class Worker {
public:
    struct Settings {
        Workload workload;  // with the model's own number of routes; its rows are the other side's choice
        std::shared_ptr<ops::Backend> backend;
        Digest model;
        std::string key;
        std::string device;                   // as the other side shows it
        uint64_t memory;                      // that the device may use
        uint64_t expert_memory = UINT64_MAX;  // a further cap, on the experts' weights alone
        double read_rate;
        std::function<void(std::string_view)> log = [](std::string_view) {};
    };

    explicit Worker(Settings settings) : settings_(std::move(settings)) {}

    // Serves one connection until it ends, and throws nothing that the other side caused. Several threads may call it.
    // The experts stay loaded afterwards, for when the same side comes back.
    void serve(Link& link);

private:
    class Session;

    Settings settings_;
    std::mutex owner_mutex_;  // held by the session that has loaded, for as long as it lasts
    std::unique_ptr<LocalOwner> owner_;
    OwnerRates rates_;

    std::mutex client_mutex_;
    std::optional<Digest> client_;        // whose session has or awaits the owner
    std::atomic<uint64_t> sessions_ = 0;  // counts those that took it, so that an earlier one sees that it must end
};

}  // namespace tandem::experts::remote
