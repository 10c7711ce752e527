// All that the engine knows of a model. Each family implements it in a folder of its own, and registry.h finds that by
// a file's general.architecture.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "experts/workload.h"
#include "formats/gguf/container.h"
#include "kv/state_spec.h"
#include "models/half_depth.h"
#include "models/network.h"

namespace tandem::models {

// The sizes that every mixture-of-experts model has.
struct Dimensions {
    std::string name;
    int width = 0;
    int vocabulary = 0;
    int max_context = 0;
    int experts = 0;       // the most in any layer of the target
    int experts_used = 0;  // by a token in a layer
    int expert_width = 0;
};

struct DrafterSizes {
    std::string_view kind{};  // as a plan names it
    int layers = 0;           // they are numbered after the target's
    int block = 0;            // the tokens that one pass drafts
    int experts_used = 0;     // by a token in a layer
};

// It is zero for a model without one.
struct SharedExpert {
    int width = 0;
    uint64_t bytes = 0;  // in a layer
};

// One line of `tandem inspect`.
struct Fact {
    std::string label, text;
};

// What Architecture::bind connects a forward pass to. All of it outlives the Network, except the arena.
struct Binding {
    const Weights& weights;
    const StepBuffers& step;
    const ops::DeviceSpec& device;
    const Capacity& capacity;
    ops::Arena& arena;  // for the activations
};

// It points into the files that it was read from, which must outlive it.
class Architecture {
public:
    virtual ~Architecture() = default;

    [[nodiscard]] virtual const Dimensions& dimensions() const = 0;
    // A drafter's layers do not count.
    [[nodiscard]] virtual int layers() const = 0;
    [[nodiscard]] virtual std::vector<Fact> describe() const = 0;

    [[nodiscard]] virtual std::span<const WeightSpec> weights() const = 0;
    [[nodiscard]] virtual kv::StateSpec state(const ops::DeviceSpec& device) const = 0;
    // The routed experts of each layer, a drafter's included.
    [[nodiscard]] virtual std::vector<experts::ExpertLayer> expert_layers() const = 0;
    // Adds the sizes of the families of operations that the model uses beside the core.
    virtual void add_limits(ops::Limits& limits) const = 0;
    // It touches no device, so the planner calls it with an arena that only counts.
    [[nodiscard]] virtual std::unique_ptr<Network> bind(const Binding& binding) const = 0;

    [[nodiscard]] virtual SharedExpert shared_expert() const { return {}; }
    [[nodiscard]] virtual std::optional<DrafterSizes> drafter() const { return std::nullopt; }
    // For sparse attention: the first position at which a row attends to only a selection of its history.
    [[nodiscard]] virtual std::optional<int> first_selecting_position() const { return std::nullopt; }
    [[nodiscard]] virtual std::optional<HalfDepth> half_depth() const { return std::nullopt; }

    // The bytes of weights, as the file stores them, that decoding one token at a position reads.
    [[nodiscard]] uint64_t bytes_per_token(int position, int routes) const;
    [[nodiscard]] uint64_t routed_expert_bytes() const;
    // The types of the matrices that are multiplied. Those of the experts come last.
    [[nodiscard]] std::vector<gguf::TensorType> matrix_types() const;
};

// How the user's options change the model that a file holds.
struct Variant {
    const gguf::Container* drafter = nullptr;  // only for a family that has draft models
    std::optional<int> experts_used{};         // no more than the file's
};

}  // namespace tandem::models
