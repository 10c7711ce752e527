// The experts that one owner holds, and the tables through which its kernels find them.
#pragma once

#include "experts/hot_sets.h"
#include "experts/workload.h"
#include "ops/arena.h"

namespace tandem::experts {

using Places = std::array<const std::byte*, expert_parts>;  // the addresses of one expert's matrices

// Where one layer's experts are, kept on the host and in a back end's memory. Each owner has the codebooks of all
// experts, which are small, and finds them by the expert's id. So they need not move.
class PlaceTable {
public:
    PlaceTable(int experts, ops::Arena& arena);

    [[nodiscard]] Places of(int expert) const;
    // One address for each expert, which is null if this owner lacks it.
    [[nodiscard]] std::span<const std::byte* const> present() const { return std::span(places_).first(experts_); }
    [[nodiscard]] const std::byte** on_device(int part) const { return on_device_ + ptrdiff_t(part) * experts_; }
    void set(int expert, const Places& places);
    // The other table must be on the same back end.
    void copy_from(const PlaceTable& other);

    void reserve_codebooks(const ExpertLayer& layer, ops::Arena& arena);
    void load_codebooks(const ExpertLayer& layer, ops::Backend& backend) const;

    // Uploads the table, so that later operations see the changes.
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

// Only for addresses in a slot, never for those in a file's mapping.
inline std::byte* writable(const std::byte* place) { return const_cast<std::byte*>(place); }

class ExpertStore {
public:
    // Reserves a slot for each expert in `held`, and a spare slot in each layer if asked. It reads no weights. Each
    // layer's slots and table start at a multiple of `alignment` in the arena.
    ExpertStore(const Workload& workload, const HotSets& held, bool spares, ops::Arena& arena, size_t alignment = 1);
    // Finds all experts in the file's mapping.
    ExpertStore(const Workload& workload, ops::Arena& arena);

    // Fills the slots and publishes the tables.
    void load(ops::Backend& backend, const device::Progress& progress) const;
    [[nodiscard]] uint64_t bytes_to_load() const;
    // Reads an expert from the file into the slot of another.
    void replace(ops::Backend& backend, int layer, int released, int acquired);
    // The experts that it has now, in ascending order.
    [[nodiscard]] HotSets held() const;

    [[nodiscard]] const PlaceTable& table(int layer) const { return tables_[layer]; }
    PlaceTable& table(int layer) { return tables_[layer]; }
    // Where each layer starts in the arena. It is empty for experts in the file's mapping.
    [[nodiscard]] std::span<const size_t> layer_offsets() const { return layer_offsets_; }
    Places& spare(int layer) { return spares_.at(layer); }

private:
    const Workload& workload_;
    HotSets held_;
    std::vector<PlaceTable> tables_;
    std::vector<Places> spares_;
    std::vector<size_t> layer_offsets_;
};

}  // namespace tandem::experts
