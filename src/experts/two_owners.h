// The routed experts of a model, divided between the main device and a second owner. "Main" is the main device, and
// holds the hot experts; the "peer" is the second owner, and holds the cold ones. A layer dispatches its routes, runs
// those that main keeps, and combines the outputs. Each route's vector is the same bytes whoever computes it.
//
// In decode, dispatch and combine are operations in the step's graph, and the host takes no part; main may fetch a few
// cold experts on demand. In prefill the host divides each batch's routes, while the next layer's cold experts cross
// the link.
#pragma once

#include "experts/expert_fetcher.h"
#include "tandem/base/activity.h"

namespace tandem::experts {

class TwoOwners {
public:
    // Memory in bytes. If the second owner is a CPU, all of its memory counts as `host`.
    struct Needs {
        uint64_t host = 0, peer = 0;
    };
    static Needs needs(const Workload& workload, const Assignment& assignment, const ops::DeviceSpec& peer);
    static uint64_t bytes_on_main(const Workload& workload, const Assignment& assignment);

    // Main must be prepared for the workload, and outlive this. Loads the experts, and measures the rates.
    TwoOwners(const Workload& workload, const Assignment& assignment, ops::Backend& main,
              std::shared_ptr<ops::Backend> peer, const device::Progress& progress);

    // Each runs `step`, in which every layer dispatches and combines, in order. In prefill a layer may do so for
    // several batches in turn. They fail within seconds if the second owner fails or stalls, and so does every later
    // step.
    void decode(StepRows rows, const std::function<void()>& step);
    void prefill(int rows, int batches, const std::function<void()>& step);

    // Sends the peer its routes, and gives the operation that main should run. It fills in the matrices of `op`.
    ops::RunExperts dispatch(ops::Operations& ops, int layer, ops::RunExperts op);
    // Waits for the peer's outputs. Afterwards `op.out` has every route's vector.
    void combine(ops::Operations& ops, int layer, const ops::RunExperts& op);

    [[nodiscard]] const OwnerActivity& decode_activity() const { return in_decode_; }
    [[nodiscard]] const OwnerActivity& prefill_activity() const { return in_prefill_; }
    [[nodiscard]] uint64_t swaps() const { return mover_.swaps(); }
    [[nodiscard]] uint64_t streamed_bytes() const { return mover_.streamed_bytes(); }
    [[nodiscard]] const Rates& rates() const { return rates_; }
    [[nodiscard]] const Workload& workload() const { return peer_->workload(); }
    [[nodiscard]] HotSets hot_sets() const;
    // Says what the driver refused to pin and what that costs. It is empty if nothing was refused.
    [[nodiscard]] const std::string& note() const { return note_; }

private:
    struct MainMemory {
        MainMemory(const Workload& workload, const Assignment& assignment, ops::Arena& arena);

        ExpertStore hot;
        Transit transit;
        int32_t *kept, *sent, *fetched;
    };
    struct Prefill {
        int rows, batches;
        int layer = -1;
        const PlaceTable* table = nullptr;
        std::optional<std::chrono::milliseconds> timeout{};  // set while the peer is computing a batch
    };

    void note_refused_pins();
    void run_step(OwnerActivity& activity, const std::function<void()>& work);
    void try_decode(StepRows rows, const std::function<void()>& step);
    void await_peer(std::chrono::milliseconds timeout);
    [[nodiscard]] std::chrono::milliseconds timeout_for(int routes) const;
    [[nodiscard]] int quota(int rows) const;
    void count(OwnerActivity& activity, int layer, std::span<const int32_t> chosen, std::span<const int32_t> sent);
    void prefetch(int layer);
    void dispatch_batch(int layer, const ops::RunExperts& op);

    ops::Backend& main_;
    bool adaptive_, from_disk_;
    std::chrono::milliseconds timeout_;
    std::shared_ptr<Peer> peer_;
    PinnedExperts pinned_;
    device::Memory memory_;
    ops::Arena arena_;
    MainMemory on_main_;
    Mover mover_;
    ExpertFetcher fetcher_;
    Ranking ranking_;
    Rates rates_;
    double unpinned_link_ = 0;  // in place of `rates_.link`, for the layers that are not pinned
    std::optional<Prefill> prefill_;
    std::vector<int32_t> chosen_;
    OwnerActivity in_decode_, in_prefill_;
    double main_waiting_ = 0;  // seconds of the current step
    std::string note_, failure_;
    WorkerThread peer_thread_;
};

}  // namespace tandem::experts
