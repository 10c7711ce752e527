#include "experts/disk/expert_cache.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "device/cpu/pages.h"

namespace tandem::experts {
namespace {

std::vector<const gguf::Tensor*> tensors_of(const Workload& workload) {
    std::vector<const gguf::Tensor*> tensors;
    for (const ExpertLayer& layer : workload.layers)
        tensors.insert(tensors.end(), layer.parts.begin(), layer.parts.end());
    return tensors;
}

size_t room_before(const ExpertLayer& layer, int part) {
    size_t bytes = 0;
    for (int earlier = 0; earlier < part; ++earlier) bytes += DiskReader::room_for(layer.part_bytes(earlier));
    return bytes;
}

}  // namespace

size_t ExpertCache::slot_bytes(const Workload& workload) {
    size_t most = 0;
    for (const ExpertLayer& layer : workload.layers) most = std::max(most, room_before(layer, expert_parts));
    return most;
}

ExpertCache::ExpertCache(const Workload& workload, const Ranking& ranking, uint64_t bytes)
    : workload_(workload),
      ranking_(ranking),
      slot_bytes_(slot_bytes(workload)),
      slots_(bytes / slot_bytes_),
      memory_(device::cpu::allocate_pages(std::max<size_t>(slots_.size(), 1) * slot_bytes_)),
      reader_(tensors_of(workload)) {
    if (slots_.empty()) fail("the disk tier has no room for an expert");
    for (const ExpertLayer& layer : workload.layers) slot_of_.emplace_back(layer.experts(), none);
}

std::byte* ExpertCache::room_of(int slot, int layer, int part) const {
    return memory_.get() + slot * slot_bytes_ + room_before(workload_.layers[layer], part);
}

int ExpertCache::evict() {
    int victim = none;
    std::pair least{INT_MAX, INFINITY};
    for (int index = 0; index < capacity() && least.second >= 0; ++index) {
        const Slot& slot = slots_[index];
        if (slot.pins > 0 || slot.reads_left > 0) continue;
        const std::pair<int, float> worth{int(slot.layer >= first_spared_) + int(slot.layer == first_spared_),
                                          slot.layer == none ? -1 : ranking_.count(slot.layer, slot.expert)};
        if (worth >= least) continue;
        least = worth;
        victim = index;
    }
    if (victim != none) forget(victim);
    return victim;
}

void ExpertCache::forget(int slot) {
    Slot& old = slots_[slot];
    if (old.layer != none) slot_of_[old.layer][old.expert] = none;
    old.layer = old.expert = none;
}

int ExpertCache::request(int layer, int expert) {
    const int slot = evict();
    if (slot == none) return none;
    const ExpertLayer& of_layer = workload_.layers[layer];
    for (int part = 0; part < expert_parts; ++part) {
        const uint64_t bytes = of_layer.part_bytes(part);
        slots_[slot].places[part] =
            reader_.add(*of_layer.parts[part], expert * bytes, bytes, room_of(slot, layer, part), slot);
    }
    reader_.submit();
    slots_[slot].reads_left = expert_parts;
    reads_left_ += expert_parts;
    bytes_read_ += of_layer.expert_bytes();
    adopt(slot, layer, expert);
    return slot;
}

bool ExpertCache::collect(bool waits) {
    if (reads_left_ == 0) return false;
    for (const int slot : reader_.finished(waits)) {
        --slots_[slot].reads_left;
        --reads_left_;
    }
    return reads_left_ > 0;
}

int ExpertCache::reserve(int layer) {
    const int slot = evict();
    if (slot == none) return none;
    for (int part = 0; part < expert_parts; ++part) slots_[slot].places[part] = room_of(slot, layer, part);
    pin(slot);
    return slot;
}

void ExpertCache::adopt(int slot, int layer, int expert) {
    slots_[slot].layer = layer;
    slots_[slot].expert = expert;
    slot_of_[layer][expert] = slot;
}

}  // namespace tandem::experts
