// What placement knows of a model, and what a plan decides about its experts.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include "experts/hot_sets.h"
#include "ops/backend.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

constexpr int expert_parts = 3;  // gate, up and down

struct ExpertLayer {
    std::array<const gguf::Tensor*, expert_parts> parts;  // each with all the layer's experts
    float clamp;

    [[nodiscard]] int experts() const { return int(parts[0]->dims[2]); }
    [[nodiscard]] uint64_t part_bytes(int part) const { return parts[part]->bytes / experts(); }
    [[nodiscard]] uint64_t expert_bytes() const { return part_bytes(0) + part_bytes(1) + part_bytes(2); }
    // `count` of the part's matrices, side by side from `data`.
    [[nodiscard]] ops::Matrix matrices(int part, const std::byte* data, int count) const {
        const gguf::Tensor& tensor = *parts[part];
        return {data, tensor.type, int(tensor.dims[0]), int(tensor.dims[1]), count, tensor.name.c_str()};
    }
};

struct Workload {
    std::vector<ExpertLayer> layers;
    std::shared_ptr<const void> file;  // keeps the tensors alive, also for an owner that has stalled
    int prefill_layers = 0;            // those after them run only in some decode steps, with rows of their own
    int rows = 0;                      // of the widest batch
    int routes = 0;                    // of a row
    // What else main does in a layer.
    uint64_t shared_bytes = 0;
    int shared_width = 0;
    double dense_work = 0;  // the arithmetic of a row, in routes

    [[nodiscard]] int width() const { return int(layers[0].parts[0]->dims[0]); }
    [[nodiscard]] int experts() const { return layers[0].experts(); }
    [[nodiscard]] std::vector<uint64_t> expert_bytes() const;
    [[nodiscard]] uint64_t largest_expert() const;
    // Whether all experts are mapped from files that lie in memory, so that pinning them takes no more of it.
    [[nodiscard]] bool is_resident() const;
    // The whole pages in which the experts are mapped, as runs that share none.
    [[nodiscard]] std::vector<std::span<const std::byte>> mapped_pages() const;
    // For a back end that runs only these experts.
    [[nodiscard]] ops::Limits limits() const;
    // The set of Form that the experts read there.
    [[nodiscard]] unsigned input_forms(const ops::Backend& backend) const;
};

// The rows of a decode step, in the prefill layers and in those after. Layers with 0 do not run.
struct StepRows {
    int first = 0, later = 0;

    [[nodiscard]] int key() const { return first + (ops::max_decode_rows + 1) * later; }
    [[nodiscard]] int of(const Workload& workload, int layer) const {
        return layer < workload.prefill_layers ? first : later;
    }
};

enum class PeerHolds {
    Cold,     // one copy of what main lacks
    All,      // a copy of everything, so that it can take hot routes too
    Mapping,  // nothing of its own: a CPU reads the file where it is mapped
};

struct Layout {
    HotSets hot;
    PeerHolds peer_holds = PeerHolds::Cold;
    int transit_slots = 0;  // experts that each of main's two transit areas holds
    bool adaptive = true;
    Hotness prior;                             // zeros without a profile
    std::chrono::milliseconds patience{5000};  // with an owner that shows no progress, beyond what its work should take
    std::optional<ops::FetchQuota> loans{};    // in place of those that follow from the measured rates
};

}  // namespace tandem::experts
