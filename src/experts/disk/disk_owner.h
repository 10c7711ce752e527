// The disk tier's owner: a CPU that computes experts from a bounded cache, and reads the others from the model's file.
//
// A layer's cached experts are computed while the absent ones are read, in as many waves as the cache's size needs. The
// next layer's reads start at the same time: in decode for its predicted routes, and in prefill for every expert that
// it is likely to use. A prediction only moves weights, and never decides a route.
#pragma once

#include "experts/disk/expert_cache.h"
#include "experts/owner.h"

namespace tandem::experts {

class DiskOwner final : public PollingOwner {
public:
    // A share without a back end computes on main's, which must then be a CPU and call it on its own thread.
    DiskOwner(const Workload& workload, const Share& share, const Hotness& prior, ops::Backend& main);

    [[nodiscard]] uint64_t bytes_to_load() const override;
    // Fills the cache with the experts that the prior ranks highest.
    void load(const device::Progress& progress) override;
    [[nodiscard]] OwnerCosts costs() override;

    [[nodiscard]] bool wants_predictions() const override { return true; }
    void serve_batch(int layer, int rows, int step_rows) override;

    [[nodiscard]] int max_swaps() const override;
    [[nodiscard]] std::optional<Export> export_expert(int layer, int expert, int index) override;
    [[nodiscard]] Places import_buffer(int layer, int index) override;
    void import_expert(int layer, int exported, int arrived, int index) override;

    [[nodiscard]] bool has_every_expert() const override { return true; }
    void reassign(const HotSets& experts) override;
    void add_to(OwnerReport& report) const override;

private:
    struct Needed {
        int expert, slot;
    };

    void serve_routes(int layer, std::span<const int32_t> routes, std::span<const int32_t> predicted) override;
    void judge_prediction(int layer, std::span<const int32_t> routes);
    // `next` are experts of the next layer to read ahead. `keeps` holds this layer's for its further batches.
    void compute(int layer, std::span<const int32_t> routes, std::span<const int> next, bool keeps);
    [[nodiscard]] std::vector<Needed> find_needed(int layer, std::span<const int32_t> routes);
    void request_absent(int layer, std::span<Needed> needed, bool keeps);
    void read_ahead(int layer, std::span<const int> experts);
    void run_wave(int layer, std::span<const int32_t> routes, std::span<const Needed> wave);
    void keep(int layer, int slot);
    [[nodiscard]] std::vector<std::pair<int, int>> first_contents() const;

    std::shared_ptr<ops::Backend> own_backend_;
    ops::Backend& backend_;
    std::vector<std::vector<bool>> owns_;  // [layer][expert]
    Ranking ranking_;
    ExpertCache cache_;
    device::Memory table_memory_;
    ops::Arena table_arena_;
    ExpertStore tables_;  // an entry is valid only for the wave that set it

    std::vector<std::pair<int, int>> kept_;        // the layer and slot of each pin that outlasts a wave
    std::vector<std::pair<int, int>> swap_slots_;  // of the exported and the arriving expert, for each swap of a round
    std::vector<int32_t> wave_routes_;

    int predicted_layer_ = -1;
    std::vector<int> predicted_, predicted_absent_;
    double precision_ = 1;  // the share of the predicted absent experts that were then used, lately
    DiskActivity activity_;
};

}  // namespace tandem::experts
