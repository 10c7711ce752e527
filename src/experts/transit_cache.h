// Only a long prompt needs the whole of the transit areas. Until one comes, their idle slots hold copies of the most
// used cold experts, which main then computes as hot ones. Their owner keeps them too, so dropping one costs nothing.
#pragma once

#include "experts/ranking.h"
#include "experts/transit.h"

namespace tandem::experts {

class TransitCache {
public:
    struct Admission {
        int layer, expert;
        int place;  // among the layer's
    };

    TransitCache(const Transit& transit, ExpertStore& hot, const Workload& workload)
        : transit_(transit), hot_(hot), workload_(workload), held_(workload.layers.size()) {}

    // Main's table of a layer without the copies.
    [[nodiscard]] std::vector<const std::byte*> hot_only(int layer) const;
    // The first slot of either area that holds a copy.
    [[nodiscard]] int free_slots() const;

    // The best of the experts that `source` has and main lacks, if it deserves a place.
    [[nodiscard]] std::optional<Admission> best_admission(int layer, const Ranking& ranking,
                                                          const PlaceTable& source) const;
    // Lists the expert in main's table in place of the place's last, and gives where it must be written. The caller
    // publishes the table.
    [[nodiscard]] Places admit(const Admission& admission);
    // For an expert that has become hot.
    void forget(int layer, int expert);
    // Drops the copies in the first slots of both areas.
    void free(int slots, ops::Backend& main);

private:
    static constexpr int none = -1;

    // A layer's first places lie at the end of the areas, which prefill needs last.
    [[nodiscard]] int slot_of(int layer, int place) const;

    const Transit& transit_;
    ExpertStore& hot_;
    const Workload& workload_;
    std::vector<std::vector<int>> held_;  // [layer][place]: an expert, or none
};

}  // namespace tandem::experts
