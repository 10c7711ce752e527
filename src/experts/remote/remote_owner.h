// An owner on another machine. Its thread watches the same kind of channel as a local owner's, and forwards each
// dispatch, so a step's graph knows nothing of the network.
#pragma once

#include "experts/owner.h"
#include "experts/remote/connection.h"

namespace tandem::experts::remote {

class RemoteOwner final : public PollingOwner {
public:
    RemoteOwner(const Workload& workload, const Share& share, unsigned input_forms);

    [[nodiscard]] uint64_t bytes_to_load() const override { return bytes_of(experts_, workload_.expert_bytes()); }
    void load(const device::Progress& progress) override;
    [[nodiscard]] OwnerCosts costs() override { return costs_; }
    void serve_batch(int layer, int rows, int step_rows) override;

    // No weights cross the network: each side reads the expert that it gets from its own file.
    [[nodiscard]] int max_swaps() const override { return max_remote_swaps; }
    [[nodiscard]] std::optional<Export> export_expert(int layer, int expert, int index) override;
    [[nodiscard]] Places import_buffer(int /*layer*/, int /*index*/) override { return {}; }
    void import_expert(int layer, int exported, int arrived, int index) override;

    [[nodiscard]] bool has_every_expert() const override { return false; }
    bool come_back(const HotSets& experts, const std::function<bool()>& stops) override;
    void add_to(OwnerReport& report) const override;

    // The worker reads these before its next layer, which a step waits for.
    static constexpr int max_remote_swaps = 4;

private:
    void serve_routes(int layer, std::span<const int32_t> routes, std::span<const int32_t> predicted) override;
    // Each gives the seconds that the round trip took beside the worker's computing. No routes need none.
    std::optional<double> forward(int layer, std::span<const int32_t> routes);
    double exchange_work(int layer, std::span<const int32_t> routes, int sent);

    std::shared_ptr<Connection> connection_;
    HotSets experts_;  // when it was last loaded
    unsigned input_forms_;
    OwnerCosts costs_{.is_remote = true};
    std::vector<Exchange> exchanges_;  // that the worker has not yet been told of
    device::Memory bounce_;            // for each swap of a round
    uint64_t round_trips_ = 0;
    double network_seconds_ = 0;
};

}  // namespace tandem::experts::remote
