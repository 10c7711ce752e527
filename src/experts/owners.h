// The routed experts of a model, divided between the main device and other owners. "Main" holds the hot experts. A
// layer dispatches its other routes by the owner table, runs those that main keeps, and combines the outputs. Each
// route's vector is the same bytes whoever computes it, so work can move to another owner at any time.
//
// In decode, dispatch and combine are operations in the step's graph, and the engine's thread takes no part; main may
// fetch a few cold experts, on demand or by predicted routes. In prefill that thread divides each batch's routes, while
// cold experts cross the link.
#pragma once

#include "experts/expert_fetcher.h"

namespace tandem::experts {

// Runs the operations that guess the next layer's routes, and gives those in main's memory.
using Predictor = std::function<const int32_t*()>;

class Owners {
public:
    static uint64_t bytes_on_main(const Workload& workload, const Assignment& assignment);

    // Main must be prepared for the workload, and outlive this. Loads the experts, and measures the costs.
    Owners(Workload workload, const Assignment& assignment, ops::Backend& main, const device::Progress& progress);

    // Each runs `step`, in which every layer dispatches and combines, in order. In prefill a layer may do so for
    // several batches in turn. When an owner fails or stalls, its experts go to another: decode then captures its
    // graphs anew and repeats the step, and prefill repeats the batch's lost routes. If that is impossible they fail,
    // as does every later step.
    // `decode` returns whether it ran the step more than once.
    bool decode(StepRows rows, const std::function<void()>& capture, const std::function<void()>& step);
    // `prefill` takes the rows of each layer, as far as it has any.
    void prefill(std::span<const int> rows, int batch_rows, const std::function<void()>& step);

    // Sends the other owners their routes, and gives the operation that main should run. It fills in the matrices of
    // `op`. It calls `predictor` at most once, and only in decode for a layer that has a next one.
    ops::RunExperts dispatch(ops::Operations& ops, int layer, ops::RunExperts op, const Predictor& predictor);
    // Waits for their outputs. Afterwards `op.out` has every route's vector.
    void combine(ops::Operations& ops, int layer, const ops::RunExperts& op);

    [[nodiscard]] const OwnerActivity& decode_activity() const { return in_decode_; }
    [[nodiscard]] const OwnerActivity& prefill_activity() const { return in_prefill_; }
    [[nodiscard]] std::vector<OwnerReport> reports() const;
    [[nodiscard]] uint64_t swaps() const { return mover_.swaps(); }
    [[nodiscard]] uint64_t streamed_bytes() const { return mover_.streamed_bytes(); }
    // Of main, and of the first other owner or the one that main takes experts from.
    [[nodiscard]] const Rates& rates() const { return rates_; }
    [[nodiscard]] const Workload& workload() const { return workload_; }
    [[nodiscard]] const Ranking& ranking() const { return ranking_; }
    [[nodiscard]] HotSets hot_sets() const;
    // [layer][expert]: 0 for main, and from 1 the owner in `reports` that computes it now.
    [[nodiscard]] std::vector<std::vector<uint8_t>> owner_table() const;
    // Says what the driver refused to pin and what that costs. It is empty if nothing was refused.
    [[nodiscard]] const std::string& note() const { return note_; }

private:
    struct MainMemory {
        MainMemory(const Workload& workload, const Assignment& assignment, ops::Arena& arena);

        ExpertStore hot;
        Transit transit;
        int32_t *kept, *fetched;
        std::vector<int32_t*> sent;  // for each seat, the standby's too
        uint8_t* table;
    };
    struct Prefill {
        std::span<const int> rows;
        int batch_rows;
        int layer = -1;
        const PlaceTable* table = nullptr;
        std::vector<int> held_back{};  // planned experts that wait for the layer's routes
        double link_free = 0;          // when the experts under way should have come, in the steady clock's seconds
        std::vector<std::pair<Seat*, std::chrono::milliseconds>>
            busy{};  // the seats that have a batch, and their timeouts
    };

    void load(const device::Progress& progress, const Assignment& assignment);
    void measure(const Assignment& assignment);
    void run_step(OwnerActivity& activity, const std::function<void()>& work);
    [[nodiscard]] std::chrono::milliseconds timeout_for(const Seat& seat, int routes) const;
    [[nodiscard]] int quota(int rows) const;
    void count_main(OwnerActivity& activity, int layer, std::span<const int32_t> chosen);
    void count_sent(OwnerActivity& activity, Seat& seat, int layer, std::span<const int32_t> sent);

    // These are in owners_decode.cpp.
    [[nodiscard]] bool try_decode(StepRows rows, const std::function<void()>& step, bool forgives);
    void count_decode(StepRows rows);
    void dispatch_in_graph(ops::Operations& ops, int layer, ops::RunExperts& op, const Predictor& predictor);
    void combine_in_graph(ops::Operations& ops, int layer, const ops::RunExperts& op);

    // These are in owners_prefill.cpp.
    // `on_main` is null for the experts that main lacks.
    [[nodiscard]] std::vector<int> worth_streaming(int layer, std::span<const std::byte* const> on_main) const;
    [[nodiscard]] Rates prefill_rates(int layer) const;
    void prefetch(int layer);
    [[nodiscard]] std::vector<int> worth_following(int layer, int rows);
    void finish_streaming(int layer);
    void dispatch_batch(int layer, const ops::RunExperts& op);
    void send_batch(int layer, const ops::RunExperts& op, std::span<const int32_t> routes);
    void combine_batch(ops::Operations& ops, int layer, const ops::RunExperts& op);

    const Workload workload_;
    ops::Backend& main_;
    bool adaptive_;
    std::chrono::milliseconds timeout_;
    device::Memory memory_;
    ops::Arena arena_;
    MainMemory on_main_;
    Roster roster_;
    Seat* source_;  // the CPU whose experts lie in host memory, where main can stream and fetch them; or null
    PinnedExperts pinned_;
    Mover mover_;
    std::optional<ExpertFetcher> fetcher_;  // with a source
    Ranking ranking_;
    Rates rates_;
    double unpinned_link_ = 0;  // in place of `rates_.link`, for the layers that are not pinned
    std::optional<Prefill> prefill_;
    int prefetched_for_ = -1;  // the layer of a decode step for which the last dispatch prefetched
    std::vector<int32_t> chosen_, sent_;
    OwnerActivity in_decode_, in_prefill_;
    double main_waiting_ = 0;  // seconds of the current step
    std::string note_, failure_;
};

}  // namespace tandem::experts
