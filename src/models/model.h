// A model loaded on a back end: its weights, the state of its sequences, and the memory of a step. engine::Runner runs
// the steps.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "kv/sequence.h"
#include "models/footprint.h"

namespace tandem::models {

// The owners of the routed experts that the main device does not hold.
struct OtherOwners {
    experts::Assignment assignment;
    std::shared_ptr<const void> file{};  // see Workload
};

// The architecture and the back end must outlive it, and it must outlive its sequences.
class Model {
public:
    Model(const Architecture& architecture, ops::Backend& backend, const Capacity& capacity,
          const device::Progress& progress, const std::optional<OtherOwners>& others = {});

    [[nodiscard]] std::unique_ptr<kv::Sequence> new_sequence() { return std::make_unique<kv::Sequence>(pool_); }
    // Fails if a file whose weights are used where they are mapped has changed. Every step does this before it returns.
    void check_files() const;

    [[nodiscard]] const Architecture& architecture() const { return architecture_; }
    [[nodiscard]] ops::Backend& backend() const { return backend_; }
    [[nodiscard]] const Capacity& capacity() const { return capacity_; }
    [[nodiscard]] const kv::StatePool& pool() const { return pool_; }
    [[nodiscard]] const StepBuffers& step() const { return step_; }
    [[nodiscard]] Network& network() const { return *network_; }
    // It is null with one owner.
    [[nodiscard]] experts::Owners* owners() const { return owners_.get(); }

private:
    const Architecture& architecture_;
    ops::Backend& backend_;
    Capacity capacity_;
    device::Memory memory_;
    ops::Arena arena_;
    Weights weights_;
    kv::StatePool pool_;
    StepBuffers step_;
    std::unique_ptr<Network> network_;
    std::unique_ptr<experts::Owners> owners_;
    std::set<const WatchedFile*> mapped_files_;
};

}  // namespace tandem::models
