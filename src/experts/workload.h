// All that this folder knows of a model: its routed experts' tensors, and the size of the other work in a layer.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "experts/hotness.h"
#include "ops/backend.h"
#include "ops/core/operations.h"

namespace tandem::experts {

constexpr int expert_parts = 3;  // gate, up and down

struct ExpertLayer {
    std::array<const gguf::Tensor*, expert_parts> parts;  // each tensor holds all the layer's experts
    float clamp;                                          // passed on to ops::RunExperts

    [[nodiscard]] int experts() const { return int(parts[0]->dims[2]); }
    [[nodiscard]] uint64_t part_bytes(int part) const { return parts[part]->bytes / experts(); }
    [[nodiscard]] uint64_t expert_bytes() const { return part_bytes(0) + part_bytes(1) + part_bytes(2); }
    // Describes `count` of the part's matrices, which lie side by side from `data`.
    [[nodiscard]] ops::Matrix matrices(int part, const std::byte* data, int count) const {
        const gguf::Tensor& tensor = *parts[part];
        return {data, tensor.type, int(tensor.dims[0]), int(tensor.dims[1]), count, tensor.name.c_str()};
    }
};

struct Workload {
    std::vector<ExpertLayer> layers;
    std::shared_ptr<const void> file;  // keeps the tensors alive, even for an owner that has stalled
    int prefill_layers = 0;            // later layers, such as a drafter's, run only in some decode steps
    int rows = 0;                      // rows in the widest batch
    int routes = 0;                    // routed experts that a row uses
    // Main's other work in a layer. A model without a shared expert has 0 for its size.
    uint64_t shared_bytes = 0;
    int shared_width = 0;
    double dense_work = 0;     // a row's other arithmetic, counted in routes
    int later_routes = 0;      // routed experts that a row uses in the later layers, if that is fewer
    uint64_t dense_bytes = 0;  // all of a layer's other matrices, the shared expert's too

    [[nodiscard]] int width() const { return int(layers[0].parts[0]->dims[0]); }
    [[nodiscard]] int routes_in(int layer) const {
        return layer < prefill_layers || later_routes == 0 ? routes : later_routes;
    }
    // In a pruned model, and in its drafter, the layers have different numbers of experts.
    [[nodiscard]] int most_experts() const;
    // A table with a zero for each expert.
    [[nodiscard]] Hotness zero_hotness() const;
    [[nodiscard]] std::vector<uint64_t> expert_bytes() const;
    [[nodiscard]] uint64_t largest_expert() const;
    // Whether all experts are mapped from files that lie in memory, so that pinning them takes no more of it.
    [[nodiscard]] bool is_resident() const;
    // The whole pages in which the experts are mapped, as runs that share none.
    [[nodiscard]] std::vector<std::span<const std::byte>> mapped_pages() const;
    // The limits to prepare a back end for, if it runs only these experts.
    [[nodiscard]] ops::Limits limits() const;
    // The forms of quantised activations that the experts read on that back end.
    [[nodiscard]] unsigned input_forms(const ops::DeviceSpec& backend) const;
};

// The rows of a decode step, in the prefill layers and in those after. Layers with 0 do not run.
struct StepRows {
    int first = 0, later = 0;

    [[nodiscard]] int of(const Workload& workload, int layer) const {
        return layer < workload.prefill_layers ? first : later;
    }
};

}  // namespace tandem::experts
