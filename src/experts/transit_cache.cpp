#include "experts/transit_cache.h"

#include <algorithm>

namespace tandem::experts {
namespace {

// An expert that has hardly been chosen is not worth its time on the link.
constexpr float least_count = 2;

}  // namespace

int TransitCache::slot_of(int layer, int place) const {
    return transit_.slots - transit_.for_fetching - 1 - (place / 2 * int(held_.size()) + layer);
}

std::vector<const std::byte*> TransitCache::hot_only(int layer) const {
    const std::span<const std::byte* const> present = hot_.table(layer).present();
    std::vector<const std::byte*> places(present.begin(), present.end());
    for (const int expert : held_[layer])
        if (expert != none) places[expert] = nullptr;
    return places;
}

int TransitCache::free_slots() const {
    int first = transit_.slots;
    for (int layer = 0; layer < std::ssize(held_); ++layer)
        for (int place = 0; place < std::ssize(held_[layer]); ++place)
            if (held_[layer][place] != none) first = std::min(first, slot_of(layer, place));
    return first;
}

std::optional<TransitCache::Admission> TransitCache::best_admission(int layer, const Ranking& ranking,
                                                                    const PlaceTable& source) const {
    const auto count_of = [&](int expert) { return expert == none ? -1 : ranking.count(layer, expert); };
    int best = none;
    for (int expert = 0; expert < workload_.layers[layer].experts(); ++expert)
        if (hot_.table(layer).present()[expert] == nullptr && source.present()[expert] != nullptr &&
            count_of(expert) > count_of(best))
            best = expert;
    if (count_of(best) < least_count) return std::nullopt;

    const std::vector<int>& held = held_[layer];
    const auto worst = std::ranges::min_element(held, {}, count_of);
    // A round of swaps takes one of the first slots for each layer.
    const bool can_grow = slot_of(layer, int(held.size())) >= std::ssize(held_);
    if (can_grow && (held.empty() || *worst != none)) return Admission{layer, best, int(held.size())};
    if (held.empty() || (*worst != none && !ranking.leads(layer, best, *worst))) return std::nullopt;
    return Admission{layer, best, int(worst - held.begin())};
}

Places TransitCache::admit(const Admission& admission) {
    const auto [layer, expert, place] = admission;
    std::vector<int>& held = held_[layer];
    held.resize(std::max<size_t>(held.size(), place + 1), none);
    if (held[place] != none) hot_.table(layer).set(held[place], {});
    held[place] = expert;
    std::byte* area = place % 2 == 0 ? transit_.raw : transit_.ready;
    const Places places =
        Slots{workload_.layers[layer], area + slot_of(layer, place) * workload_.largest_expert(), 1}.places(0);
    hot_.table(layer).set(expert, places);
    return places;
}

void TransitCache::forget(int layer, int expert) { std::ranges::replace(held_[layer], expert, none); }

void TransitCache::free(int slots, ops::Backend& main) {
    for (int layer = 0; layer < std::ssize(held_); ++layer) {
        std::vector<int>& held = held_[layer];
        const size_t before = held.size();
        for (; !held.empty() && slot_of(layer, int(held.size()) - 1) < slots; held.pop_back())
            if (held.back() != none) hot_.table(layer).set(held.back(), {});
        if (held.size() != before) hot_.table(layer).publish(main);
    }
}

}  // namespace tandem::experts
