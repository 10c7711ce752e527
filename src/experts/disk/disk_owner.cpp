#include "experts/disk/disk_owner.h"

#include <algorithm>
#include <cmath>

namespace tandem::experts {
namespace {

// A wrong guess takes the disk's time from the right ones, so reading ahead stops while fewer than this share are
// right.
constexpr double least_precision = 0.4, precision_memory = 0.98;
// At most this share of the slots is pinned for later, and this share for swaps. The rest can always serve a wave.
constexpr int kept_share = 2, swap_share = 16;
constexpr int most_cache_swaps = 16;

size_t table_bytes(const Workload& workload) {
    ops::Arena counted;
    const ExpertStore tables(workload, HotSets(workload.layers.size()), false, counted);
    return counted.used();
}

double seconds_from(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

DiskOwner::DiskOwner(const Workload& workload, const Share& share, const Hotness& prior, ops::Backend& main)
    : PollingOwner(workload, workload.input_forms(main)),
      own_backend_(share.backend),
      backend_(own_backend_ ? *own_backend_ : main),
      ranking_(prior, workload.routes),
      cache_(workload_, ranking_, share.cache_bytes),
      table_memory_(backend_.allocate(table_bytes(workload))),
      table_arena_(table_memory_.get()),
      tables_(workload_, HotSets(workload.layers.size()), false, table_arena_),
      swap_slots_(most_cache_swaps) {
    if (own_backend_) backend_.prepare(workload_.limits());
    reassign(share.experts);
}

void DiskOwner::reassign(const HotSets& experts) {
    owns_.clear();
    for (size_t layer = 0; layer < experts.size(); ++layer) {
        std::vector<bool>& owns = owns_.emplace_back(workload_.layers[layer].experts());
        for (const int expert : experts[layer]) owns[expert] = true;
    }
}

// Gives layers and experts, in the file's order. Among equals the lower ids come first, so the layers get equal shares.
std::vector<std::pair<int, int>> DiskOwner::first_contents() const {
    std::vector<std::pair<int, int>> owned;
    for (int layer = 0; layer < std::ssize(owns_); ++layer)
        for (int expert = 0; expert < std::ssize(owns_[layer]); ++expert)
            if (owns_[layer][expert]) owned.emplace_back(layer, expert);
    std::ranges::stable_sort(
        owned, {}, [&](auto each) { return std::pair(-ranking_.count(each.first, each.second), each.second); });
    owned.resize(std::min<size_t>(owned.size(), cache_.capacity()));
    std::ranges::sort(owned);
    return owned;
}

uint64_t DiskOwner::bytes_to_load() const {
    uint64_t bytes = 0;
    for (const auto& [layer, expert] : first_contents()) bytes += workload_.layers[layer].expert_bytes();
    return bytes;
}

void DiskOwner::load(const device::Progress& progress) {
    tables_.load(backend_, {});
    constexpr size_t in_flight = 32;
    const uint64_t total = bytes_to_load();
    const auto start = std::chrono::steady_clock::now();
    std::vector<int> slots;
    for (const auto& [layer, expert] : first_contents()) {
        slots.push_back(cache_.request(layer, expert));
        tables_.table(layer).set(expert, cache_.places(slots.back()));
        while (slots.size() > in_flight && !cache_.is_ready(slots[slots.size() - 1 - in_flight])) cache_.collect(true);
        if (progress) progress(cache_.bytes_read(), total);
    }
    while (cache_.collect(true)) {
    }
    for (int layer = 0; layer < std::ssize(owns_); ++layer) tables_.table(layer).publish(backend_);
    activity_.method = cache_.method();
    activity_.read_rate = double(total) / std::max(seconds_from(start), 1e-9);
    activity_.loaded_bytes = total;
}

OwnerCosts DiskOwner::costs() { return {.rates = measure_owner(backend_, workload_, tables_), .reads_disk = true}; }

void DiskOwner::serve_routes(int layer, std::span<const int32_t> routes, std::span<const int32_t> predicted) {
    judge_prediction(layer, routes);
    predicted_layer_ = predicted.empty() ? -1 : layer + 1;
    predicted_.clear();
    predicted_absent_.clear();
    for (const int32_t expert : predicted) {
        if (expert == ops::no_expert || !owns_[layer + 1].at(expert) || std::ranges::count(predicted_, expert) > 0)
            continue;
        predicted_.push_back(expert);
        if (cache_.find(layer + 1, expert) == ExpertCache::none) predicted_absent_.push_back(expert);
    }
    compute(layer, routes, precision_ >= least_precision ? predicted_absent_ : std::span<const int>(), false);
}

void DiskOwner::judge_prediction(int layer, std::span<const int32_t> routes) {
    if (layer != predicted_layer_) return;
    for (const int32_t expert : routes) {
        activity_.predictable_routes += uint64_t(expert != ops::no_expert);
        activity_.predicted_routes += uint64_t(std::ranges::count(predicted_, expert));
    }
    for (const int expert : predicted_absent_)
        precision_ += (1 - precision_memory) * (double(std::ranges::count(routes, expert) > 0) - precision_);
}

void DiskOwner::serve_batch(int layer, int rows, int step_rows) {
    std::vector<int> next;
    if (layer + 1 < workload_.prefill_layers) {
        // The ranking sees only this owner's routes, and this batch shows what share of all routes those are.
        const std::span routes(channel().sent, size_t(rows) * workload_.routes_in(layer));
        const double expected = double(routes.size() - std::ranges::count(routes, ops::no_expert)) * step_rows / rows;
        const std::vector<double> shares = ranking_.shares(layer + 1);
        for (int expert = 0; expert < std::ssize(shares); ++expert)
            if (owns_[layer + 1][expert] && -std::expm1(-shares[expert] * expected) > 0.5) next.push_back(expert);
    }
    predicted_layer_ = -1;
    // A short prompt needs few of the later layers' experts, and evicts by frequency alone.
    const bool scans = step_rows * workload_.routes >= workload_.layers[layer].experts();
    cache_.spare_layers_from(scans ? layer + 1 : INT_MAX);
    compute(layer, {channel().sent, size_t(rows) * workload_.routes}, next, step_rows > rows);
    cache_.spare_layers_from(INT_MAX);
}

void DiskOwner::compute(int layer, std::span<const int32_t> routes, std::span<const int> next, bool keeps) {
    ranking_.add(layer, routes);
    std::vector<Needed> needed = find_needed(layer, routes);
    std::erase_if(kept_, [&](std::pair<int, int> kept) {
        const bool stays = keeps && (kept.first == layer || kept.first == layer + 1);
        if (!stays) cache_.unpin(kept.second);
        return !stays;
    });
    request_absent(layer, needed, keeps);
    if (!next.empty()) read_ahead(layer + 1, next);
    while (!needed.empty()) {
        const bool reads = cache_.collect(false);
        const auto wave = std::partition(needed.begin(), needed.end(), [&](Needed each) {
            return each.slot == ExpertCache::none || !cache_.is_ready(each.slot);
        });
        if (wave != needed.end()) {
            run_wave(layer, routes, {wave, needed.end()});
            needed.erase(wave, needed.end());
        } else if (reads) {
            const auto start = std::chrono::steady_clock::now();
            cache_.collect(true);
            activity_.waiting_seconds += seconds_from(start);
        }
        request_absent(layer, needed, keeps);
    }
}

// Pins the experts that are there, so that no read for this layer evicts another of them.
std::vector<DiskOwner::Needed> DiskOwner::find_needed(int layer, std::span<const int32_t> routes) {
    std::vector<Needed> needed;
    std::vector<bool> seen(owns_[layer].size());
    for (const int32_t expert : routes) {
        if (expert == ops::no_expert || seen.at(expert)) continue;
        seen[expert] = true;
        const int slot = needed.emplace_back(Needed{expert, cache_.find(layer, expert)}).slot;
        ++(slot != ExpertCache::none ? activity_.hits : activity_.misses);
        if (slot != ExpertCache::none) cache_.pin(slot);
    }
    return needed;
}

void DiskOwner::request_absent(int layer, std::span<Needed> needed, bool keeps) {
    for (Needed& each : needed) {
        if (each.slot != ExpertCache::none) continue;
        each.slot = cache_.request(layer, each.expert);
        if (each.slot == ExpertCache::none) return;
        cache_.pin(each.slot);
        if (keeps) keep(layer, each.slot);
    }
}

void DiskOwner::read_ahead(int layer, std::span<const int> experts) {
    for (const int expert : experts) {
        if (std::ssize(kept_) >= cache_.capacity() / kept_share) return;
        if (cache_.find(layer, expert) != ExpertCache::none) continue;
        const int slot = cache_.request(layer, expert);
        if (slot == ExpertCache::none) return;
        keep(layer, slot);
        ++activity_.reads_ahead;
    }
}

void DiskOwner::keep(int layer, int slot) {
    if (std::ssize(kept_) >= cache_.capacity() / kept_share) return;
    cache_.pin(slot);
    kept_.emplace_back(layer, slot);
}

void DiskOwner::run_wave(int layer, std::span<const int32_t> routes, std::span<const Needed> wave) {
    PlaceTable& table = tables_.table(layer);
    std::vector<bool> in_wave(owns_[layer].size());
    for (const auto& [expert, slot] : wave) {
        table.set(expert, cache_.places(slot));
        in_wave[expert] = true;
    }
    table.publish(backend_);
    wave_routes_.assign(routes.begin(), routes.end());
    std::ranges::replace_if(
        wave_routes_, [&](int32_t expert) { return expert >= 0 && !in_wave[expert]; }, ops::no_expert);

    ops::RunExperts op{};
    op.rows = int(routes.size()) / workload_.routes_in(layer);
    op.input = channel().input;
    op.chosen = wave_routes_.data();
    op.used = workload_.routes_in(layer);
    op.out = channel().outputs;
    table.point(workload_.layers[layer], op);
    backend_.run(op);
    for (const Needed& each : wave) cache_.unpin(each.slot);
}

int DiskOwner::max_swaps() const { return std::min(cache_.capacity() / swap_share, most_cache_swaps); }

// A swap reads nothing from the disk: main takes a cached expert, and its evicted one lands in a slot.
std::optional<Export> DiskOwner::export_expert(int layer, int expert, int index) {
    const int slot = cache_.find(layer, expert);
    if (slot == ExpertCache::none || !cache_.is_ready(slot)) return std::nullopt;
    cache_.pin(slot);
    swap_slots_[index] = {slot, cache_.reserve(layer)};
    return Export{cache_.places(slot)};
}

Places DiskOwner::import_buffer(int /*layer*/, int index) {
    const int slot = swap_slots_[index].second;
    return slot != ExpertCache::none ? cache_.places(slot) : Places{};
}

void DiskOwner::import_expert(int layer, int exported, int arrived, int index) {
    const auto [left, landed] = swap_slots_[index];
    cache_.unpin(left);
    cache_.forget(left);
    owns_[layer][exported] = false;
    owns_[layer][arrived] = true;
    if (landed == ExpertCache::none) return;
    cache_.unpin(landed);
    if (cache_.find(layer, arrived) == ExpertCache::none) cache_.adopt(landed, layer, arrived);
}

void DiskOwner::add_to(OwnerReport& report) const {
    report.disk = activity_;
    report.disk->read_bytes = cache_.bytes_read() - activity_.loaded_bytes;
}

}  // namespace tandem::experts
