#include "experts/mover.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace tandem::experts {
namespace {

constexpr size_t experts_to_measure = 8;

}  // namespace

Mover::Mover(ops::Backend& main, ExpertStore& hot, Transit& transit, const Workload& workload, Roster& roster,
             LocalOwner* source)
    : main_(main),
      hot_(hot),
      transit_(transit),
      workload_(workload),
      roster_(roster),
      source_(source),
      copier_(main.open_copier()),
      cache_(transit, hot, workload) {}

Mover::~Mover() {
    try {
        copy_thread_.finish();
        copier_->wait();
    } catch (const std::exception&) {  // nobody wants those experts any more
    }
}

void Mover::add_copies(int layer, const Places& to, const Places& from) {
    for (int part = 0; part < expert_parts; ++part)
        copies_.push_back({writable(to[part]), from[part], workload_.layers[layer].part_bytes(part)});
}

void Mover::queue_copies() {
    for (const Copy& copy : std::exchange(copies_, {})) copier_->copy(copy.to, copy.from, copy.bytes);
}

void Mover::start_swap_copies() {
    copy_thread_.start([this] {
        for (const std::function<void()>& fill : std::exchange(fills_, {})) fill();
        queue_copies();
        copier_->wait();
    });
}

double Mover::measure_link(const std::function<bool(int layer)>& wanted) {
    double best = 0;
    for (int layer = 0, runs = 0; layer < std::ssize(workload_.layers) && runs < 3; ++layer) {
        if (!wanted(layer)) continue;
        std::vector<int> experts;
        for (int expert = 0; expert < workload_.layers[layer].experts() && experts.size() < experts_to_measure;
             ++expert)
            if (hot_.table(layer).present()[expert] == nullptr &&
                source_->store().table(layer).present()[expert] != nullptr)
                experts.push_back(expert);
        const auto start = std::chrono::steady_clock::now();
        prefetch(layer, experts);
        copy_thread_.finish();
        copier_->wait();
        const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
        if (prefetched_.empty()) continue;
        const double per_byte = took.count() / double(prefetched_.size() * workload_.layers[layer].expert_bytes());
        best = runs++ == 0 ? per_byte : std::min(best, per_byte);
    }
    return best;
}

Slots Mover::stream_slots(std::byte* area, std::span<const int> experts, size_t first_slot) const {
    return {workload_.layers[prefetched_layer_], area + first_slot * workload_.largest_expert(), int(experts.size())};
}

void Mover::add_streamed(std::span<const int> experts, size_t first_slot) {
    const Slots raw = stream_slots(transit_.raw, experts, first_slot);
    for (int slot = 0; slot < raw.count; ++slot)
        add_copies(prefetched_layer_, raw.places(slot), source_->store().table(prefetched_layer_).of(experts[slot]));
}

void Mover::prefetch(int layer, std::vector<int> experts) {
    prefetched_layer_ = layer;
    prefetched_ = std::move(experts);
    prefetched_.resize(std::min<size_t>(prefetched_.size(), cache_.free_slots()));
    if (prefetched_.empty()) return;
    add_streamed(prefetched_, 0);
    main_.wait();  // it may still be reading the area
    // Queueing blocks where the source is not pinned.
    copy_thread_.start([this] { queue_copies(); });
}

const PlaceTable& Mover::extend_prefetch(std::vector<int> experts) {
    following_ = std::move(experts);
    following_.resize(std::min(following_.size(), cache_.free_slots() - prefetched_.size()));
    if (prefetched_.empty() && following_.empty()) return hot_.table(prefetched_layer_);
    transit_.table.copy_from(hot_.table(prefetched_layer_));
    for (size_t first = 0; const std::vector<int>* group : {&prefetched_, &following_}) {
        const Slots ready = stream_slots(transit_.ready, *group, std::exchange(first, group->size()));
        for (int slot = 0; slot < ready.count; ++slot) transit_.table.set((*group)[slot], ready.places(slot));
    }
    return transit_.table;
}

// The CPU's experts now keep every core busy, and a thread that wakes may wait milliseconds for one. So this thread
// queues the rest itself, and sleeps only once.
void Mover::finish_prefetch() {
    if (prefetched_.empty() && following_.empty()) return;
    copy_thread_.finish();
    add_streamed(following_, prefetched_.size());
    queue_copies();
    copier_->wait();
    transit_.table.publish(main_);
    const ExpertLayer& layer = workload_.layers[prefetched_layer_];
    for (size_t first = 0; const std::vector<int>* group : {&prefetched_, &following_}) {
        const Slots raw = stream_slots(transit_.raw, *group, first),
                    ready = stream_slots(transit_.ready, *group, first);
        for (int part = 0; part < expert_parts && raw.count > 0; ++part)
            main_.arrange(layer.matrices(part, raw.at(0, part), raw.count), ready.at(0, part));
        first = group->size();
        streamed_bytes_ += group->size() * layer.expert_bytes();
    }
}

Slots Mover::swap_slot(std::byte* area, int layer, int index) const {
    return {workload_.layers[layer], area + index * workload_.largest_expert(), 1};
}

void Mover::begin_swaps(const Ranking& ranking) {
    std::vector<Swap> wanted;
    for (int layer = 0; layer < std::ssize(workload_.layers); ++layer)
        if (const auto swap = ranking.best_swap(layer, cache_.hot_only(layer))) wanted.push_back(*swap);
    std::ranges::sort(wanted, std::greater(), &Swap::gain);
    for (const Swap& swap : wanted) {
        if (std::ssize(swaps_) >= transit_.slots - transit_.for_fetching) break;
        Seat& seat = roster_.home_of(swap.layer, swap.in);
        const auto index = int(std::ranges::count(swaps_, &seat, &Move::seat));
        if (!seat.lost && index < seat.owner->max_swaps()) begin_swap(swap, seat, index);
    }
    if (source_ != nullptr) begin_admissions(ranking);
    if (swaps_.empty() && admissions_.empty()) return;
    main_.wait();
    start_swap_copies();
}

// A swap may move the source's experts of its layer.
void Mover::begin_admissions(const Ranking& ranking) {
    for (int layer = 0; layer < std::ssize(workload_.layers); ++layer) {
        if (std::ranges::any_of(swaps_, [&](const Move& move) { return move.swap.layer == layer; })) continue;
        const PlaceTable& from = source_->store().table(layer);
        const auto admission = cache_.best_admission(layer, ranking, from);
        if (!admission) continue;
        const Slots arrival = swap_slot(transit_.raw, layer, int(swaps_.size() + admissions_.size()));
        add_copies(layer, arrival.places(0), from.of(admission->expert));
        admissions_.push_back(*admission);
    }
}

void Mover::settle_admissions() {
    for (int slot = int(swaps_.size()); const TransitCache::Admission& admission : std::exchange(admissions_, {})) {
        const Slots arrived = swap_slot(transit_.raw, admission.layer, slot++);
        const Places place = cache_.admit(admission);
        for (int part = 0; part < expert_parts; ++part)
            main_.arrange(arrived.layer.matrices(part, arrived.at(0, part), 1), writable(place[part]));
        hot_.table(admission.layer).publish(main_);
    }
}

void Mover::begin_swap(const Swap& swap, Seat& seat, int index) {
    std::optional<Export> exported;
    roster_.guarded(seat, [&] { exported = seat.owner->export_expert(swap.layer, swap.in, index); });
    if (!exported) return;
    const auto slot = int(swaps_.size());
    swaps_.push_back({swap, &seat, index});
    if (exported->fill) fills_.push_back(exported->fill);
    add_copies(swap.layer, swap_slot(transit_.raw, swap.layer, slot).places(0), exported->places);

    const Places buffer = seat.owner->import_buffer(swap.layer, index);
    if (buffer[0] == nullptr) return;
    const Slots leaving = swap_slot(transit_.ready, swap.layer, slot);
    const Places held = hot_.table(swap.layer).of(swap.out);
    for (int part = 0; part < expert_parts; ++part)
        main_.restore(leaving.layer.matrices(part, held[part], 1), leaving.at(0, part));
    add_copies(swap.layer, buffer, leaving.places(0));
}

bool Mover::settle_swaps(bool wait) {
    if (swaps_.empty() && admissions_.empty()) return true;
    if (wait) copy_thread_.finish();
    if (!copy_thread_.ends_within({})) return false;
    settle_admissions();
    for (int i = 0; i < std::ssize(swaps_); ++i) {
        const Move& move = swaps_[i];
        const Swap& swap = move.swap;
        const auto completes = [&] { move.seat->owner->import_expert(swap.layer, swap.in, swap.out, move.index); };
        // Main keeps what it had if the other owner has been lost meanwhile.
        if (move.seat->lost || !roster_.guarded(*move.seat, completes)) continue;
        PlaceTable& table = hot_.table(swap.layer);
        const Places slot = table.of(swap.out);
        const Slots arrived = swap_slot(transit_.raw, swap.layer, i);
        for (int part = 0; part < expert_parts; ++part)
            main_.arrange(arrived.layer.matrices(part, arrived.at(0, part), 1), writable(slot[part]));
        table.set(swap.out, {});
        table.set(swap.in, slot);
        cache_.forget(swap.layer, swap.in);
        table.publish(main_);
        roster_.swap(swap.layer, swap.in, swap.out);
        ++swaps_done_;
    }
    swaps_.clear();
    return true;
}

}  // namespace tandem::experts
