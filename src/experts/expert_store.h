// The experts that one owner holds, and the tables through which its kernels find them.
#pragma once

#include "experts/layout.h"
#include "ops/arena.h"

namespace tandem::experts {

using Places = std::array<const std::byte*, expert_parts>;  // of one expert

// Where one layer's experts are, kept on the host and in a back end's memory. Each owner has the codebooks of all
// experts, which are small, and finds them by the expert's id. So they need not move.
class PlaceTable {
public:
    PlaceTable(int experts, ops::Arena& arena);

    [[nodiscard]] Places of(int expert) const;
    // One for each expert; null for one that is absent.
    [[nodiscard]] std::span<const std::byte* const> present() const { return std::span(places_).first(experts_); }
    [[nodiscard]] const std::byte** on_device(int part) const { return on_device_ + ptrdiff_t(part) * experts_; }
    void set(int expert, const Places& places);
    // Of a table on the same back end.
    void copy_from(const PlaceTable& other);

    void reserve_books(const ExpertLayer& layer, ops::Arena& arena);
    void load_books(const ExpertLayer& layer, ops::Backend& backend) const;

    // Operations after this see the changes.
    void publish(ops::Backend& backend) const;
    // Makes an operation find the layer's experts here.
    void point(const ExpertLayer& layer, ops::RunExperts& op) const;

private:
    int experts_;
    std::vector<const std::byte*> places_;  // [part][expert]
    const std::byte** on_device_;
    std::array<quant::Codebooks*, expert_parts> codebooks_{};  // null unless the part's type is mixed
};

// Room for `count` experts of a layer. Each part's matrices lie side by side.
struct Slots {
    const ExpertLayer& layer;
    std::byte* base;
    int count;

    [[nodiscard]] std::byte* at(int slot, int part) const;
    [[nodiscard]] Places places(int slot) const { return {at(slot, 0), at(slot, 1), at(slot, 2)}; }
};

// For the parts of a slot, as opposed to those in a file's mapping.
inline std::byte* writable(const std::byte* place) { return const_cast<std::byte*>(place); }

class ExpertStore {
public:
    // Gives each of `held` a slot, reading none, and each layer a spare slot if asked.
    ExpertStore(const Workload& workload, const HotSets& held, bool spares, ops::Arena& arena);
    // Finds all experts in the file's mapping.
    ExpertStore(const Workload& workload, ops::Arena& arena);

    // Fills the slots and publishes the tables.
    void load(ops::Backend& backend, const device::Progress& progress) const;
    [[nodiscard]] uint64_t bytes_to_load() const;

    [[nodiscard]] const PlaceTable& table(int layer) const { return tables_[layer]; }
    PlaceTable& table(int layer) { return tables_[layer]; }
    Places& spare(int layer) { return spares_.at(layer); }

private:
    const Workload& workload_;
    HotSets held_;
    std::vector<PlaceTable> tables_;
    std::vector<Places> spares_;
};

}  // namespace tandem::experts
