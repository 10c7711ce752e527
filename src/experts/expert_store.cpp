#include "experts/expert_store.h"

#include <deque>

#include "ops/codebooks.h"

namespace tandem::experts {
namespace {

// Presents one expert's matrix as an unmapped tensor, so that every back end copies it into the slot.
gguf::Tensor matrix_of(const ExpertLayer& layer, int part, int expert) {
    const gguf::Tensor* all = layer.parts[part];
    const uint64_t bytes = layer.part_bytes(part);
    const auto read = [all, first = expert * bytes](uint64_t offset, std::span<std::byte> out) {
        all->read(first + offset, out);
    };
    return {all->name, all->type, {all->dims[0], all->dims[1]}, bytes, nullptr, read};
}

}  // namespace

PlaceTable::PlaceTable(int experts, ops::Arena& arena)
    : experts_(experts),
      places_(size_t(expert_parts) * experts),
      on_device_(arena.take<const std::byte*>(places_.size())) {}

Places PlaceTable::of(int expert) const {
    return {places_[expert], places_[experts_ + expert], places_[2 * experts_ + expert]};
}

void PlaceTable::set(int expert, const Places& places) {
    for (int part = 0; part < expert_parts; ++part) places_[part * experts_ + expert] = places[part];
}

void PlaceTable::copy_from(const PlaceTable& other) {
    for (int expert = 0; expert < experts_; ++expert)
        set(expert, expert < other.experts_ ? other.of(expert) : Places{});
    codebooks_ = other.codebooks_;
}

void PlaceTable::reserve_codebooks(const ExpertLayer& layer, ops::Arena& arena) {
    for (int part = 0; part < expert_parts; ++part)
        if (gguf::codebook_levels(layer.parts[part]->type) > 0)
            codebooks_[part] = arena.take<quant::Codebooks>(experts_);
}

void PlaceTable::load_codebooks(const ExpertLayer& layer, ops::Backend& backend) const {
    for (int part = 0; part < expert_parts; ++part)
        if (codebooks_[part] != nullptr) ops::upload_codebooks(backend, *layer.parts[part], codebooks_[part]);
}

void PlaceTable::publish(ops::Backend& backend) const {
    backend.upload(on_device_, places_.data(), std::span(places_).size_bytes());
}

void PlaceTable::point(const ExpertLayer& layer, ops::RunExperts& op) const {
    const std::array matrices{&op.gate, &op.up, &op.down};
    for (int part = 0; part < expert_parts; ++part) {
        *matrices[part] = layer.matrices(part, nullptr, layer.experts());
        matrices[part]->places = on_device(part);
        matrices[part]->codebooks = codebooks_[part];
    }
    op.clamp = layer.clamp;
}

std::byte* Slots::at(int slot, int part) const {
    if (base == nullptr) return nullptr;  // memory is only being counted
    uint64_t offset = slot * layer.part_bytes(part);
    for (int earlier = 0; earlier < part; ++earlier) offset += count * layer.part_bytes(earlier);
    return base + offset;
}

ExpertStore::ExpertStore(const Workload& workload, const HotSets& held, bool spares, ops::Arena& arena,
                         size_t alignment)
    : workload_(workload), held_(held) {
    for (size_t i = 0; i < held.size(); ++i) {
        const ExpertLayer& layer = workload.layers[i];
        const auto count = int(held[i].size());
        arena.take(round_up(arena.used(), alignment) - arena.used());
        layer_offsets_.push_back(arena.used());
        const Slots slots{layer, arena.take((count + int(spares)) * layer.expert_bytes()), count + int(spares)};
        PlaceTable& table = tables_.emplace_back(layer.experts(), arena);
        table.reserve_codebooks(layer, arena);
        for (int slot = 0; slot < count; ++slot) table.set(held[i][slot], slots.places(slot));
        if (spares) spares_.push_back(slots.places(count));
    }
}

ExpertStore::ExpertStore(const Workload& workload, ops::Arena& arena) : workload_(workload) {
    for (const ExpertLayer& layer : workload.layers) {
        PlaceTable& table = tables_.emplace_back(layer.experts(), arena);
        table.reserve_codebooks(layer, arena);
        for (int expert = 0; expert < layer.experts(); ++expert) {
            const auto mapped = [&](int part) { return layer.parts[part]->mapped + expert * layer.part_bytes(part); };
            table.set(expert, {mapped(0), mapped(1), mapped(2)});
        }
    }
}

uint64_t ExpertStore::bytes_to_load() const { return bytes_of(held_, workload_.expert_bytes()); }

void ExpertStore::load(ops::Backend& backend, const device::Progress& progress) const {
    std::deque<gguf::Tensor> tensors;
    std::vector<ops::WeightLoad> loads;
    for (size_t layer = 0; layer < held_.size(); ++layer)
        for (int part = 0; part < expert_parts; ++part)
            for (const int expert : held_[layer])
                loads.push_back({&tensors.emplace_back(matrix_of(workload_.layers[layer], part, expert)),
                                 ops::Use::Experts, writable(tables_[layer].of(expert)[part])});
    backend.load(loads, progress);
    for (size_t layer = 0; layer < tables_.size(); ++layer) {
        tables_[layer].load_codebooks(workload_.layers[layer], backend);
        tables_[layer].publish(backend);
    }
    backend.wait();
}

void ExpertStore::replace(ops::Backend& backend, int layer, int released, int acquired) {
    PlaceTable& table = tables_[layer];
    const Places slot = table.of(released);
    table.set(released, {});
    std::array<gguf::Tensor, expert_parts> tensors;
    std::vector<ops::WeightLoad> loads;
    for (int part = 0; part < expert_parts; ++part) {
        tensors[part] = matrix_of(workload_.layers[layer], part, acquired);
        loads.push_back({&tensors[part], ops::Use::Experts, writable(slot[part])});
    }
    backend.load(loads, {});
    table.set(acquired, slot);
    table.publish(backend);
    backend.wait();
}

HotSets ExpertStore::held() const {
    HotSets held;
    for (const PlaceTable& table : tables_) {
        std::vector<int>& of_layer = held.emplace_back();
        for (int expert = 0; expert < std::ssize(table.present()); ++expert)
            if (table.present()[expert] != nullptr) of_layer.push_back(expert);
    }
    return held;
}

}  // namespace tandem::experts
