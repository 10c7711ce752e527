// Loading the owners, and what both kinds of step share.
#include "experts/owners.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "base/error.h"
#include "ops/core/checks.h"
#include "ops/exchange/host/exchange.h"

namespace tandem::experts {
namespace {

static_assert(ops::max_decode_rows * ops::max_experts_used <= ops::max_dispatched_routes);

// It is below any link's, so that a remote owner's own timeouts come first.
constexpr double slowest_network = 1e6;  // bytes a second

Seat* find_source(Roster& roster) {
    for (Seat& seat : roster.seats())
        if (const auto* local = dynamic_cast<const LocalOwner*>(seat.owner.get()); local != nullptr && local->is_host())
            return &seat;
    return nullptr;
}

LocalOwner* local_owner_of(const Seat* seat) {
    return seat != nullptr ? dynamic_cast<LocalOwner*>(seat->owner.get()) : nullptr;
}

}  // namespace

Owners::MainMemory::MainMemory(const Workload& workload, const Assignment& assignment, ops::Arena& arena)
    : hot(workload, assignment.hot, false, arena),
      transit(workload, assignment.transit_slots, arena),
      kept(arena.take<int32_t>(size_t(workload.rows) * workload.routes)),
      fetched(arena.take<int32_t>(ops::max_fetched + 1)),
      sent(max_owners + 1),
      table(arena.take<uint8_t>(Roster::table_bytes(workload))) {
    for (int32_t*& of_seat : sent) of_seat = arena.take<int32_t>(size_t(workload.rows) * workload.routes);
}

uint64_t Owners::bytes_on_main(const Workload& workload, const Assignment& assignment) {
    ops::Arena arena;
    const MainMemory memory(workload, assignment, arena);
    return arena.used();
}

Owners::Owners(Workload workload, const Assignment& assignment, ops::Backend& main, const device::Progress& progress)
    : workload_(std::move(workload)),
      main_(main),
      adaptive_(assignment.adaptive),
      timeout_(assignment.timeout),
      memory_(main.allocate(bytes_on_main(workload_, assignment))),
      arena_(memory_.get()),
      on_main_(workload_, assignment, arena_),
      roster_(workload_, assignment, main, on_main_.table),
      source_(find_source(roster_)),
      mover_(main, on_main_.hot, on_main_.transit, workload_, roster_, local_owner_of(source_)),
      ranking_(assignment.prior, workload_.routes),
      chosen_(size_t(workload_.rows) * workload_.routes),
      sent_(chosen_.size()) {
    load(progress, assignment);
    measure(assignment);
}

void Owners::load(const device::Progress& progress, const Assignment& assignment) {
    uint64_t loaded = 0, total = on_main_.hot.bytes_to_load();
    for (const Seat& seat : roster_.seats()) total += seat.owner->bytes_to_load();
    const auto so_far = [&](uint64_t done, uint64_t /*of*/) { progress(loaded + done, total); };
    on_main_.hot.load(main_, so_far);
    loaded = on_main_.hot.bytes_to_load();
    for (Seat& seat : roster_.seats()) {
        seat.owner->load(so_far);
        loaded += seat.owner->bytes_to_load();
        if (&seat != source_) seat.pin = main_.pin(seat.owner->channel_pages());
    }
    if (source_ == nullptr) return;
    // Pinning comes after loading, which faults the pages in on many threads. Pinning first would use only one.
    pinned_.pin_copy(main_, *local_owner_of(source_));
    // A GPU never pins a file on disk, since memory has no room for it.
    if (assignment.shares[source_->index].holds == Holds::Mapping && (main_.is_host() || workload_.is_resident()))
        pinned_.pin_mapping(main_, workload_);
}

void Owners::measure(const Assignment& assignment) {
    // An owner with no experts is taken to be like another.
    const std::optional<OwnerRates> of_main = measure_owner(main_, workload_, on_main_.hot);
    for (Seat& seat : roster_.seats()) seat.costs = seat.owner->costs();
    const std::optional<OwnerRates> of_peer = (source_ != nullptr ? *source_ : roster_.seats().front()).costs.rates;
    rates_ = {of_main.value_or(of_peer.value_or(OwnerRates{})), of_peer.value_or(of_main.value_or(OwnerRates{}))};
    if (source_ == nullptr) return;

    const double pinned_link = mover_.measure_link([this](int layer) { return pinned_.has(layer); });
    unpinned_link_ = mover_.measure_link([this](int layer) { return !pinned_.has(layer); });
    rates_.link = pinned_link > 0 ? pinned_link : unpinned_link_;
    fetcher_.emplace(main_, on_main_.hot, on_main_.transit, *local_owner_of(source_), pinned_, on_main_.fetched);
    rates_.fetching = fetcher_->start(rates_, assignment.fetch_quota);
    if (pinned_.refused_layers() == 0) return;
    note_ = fmt::format("the driver refused to pin the cold experts of {} of {} layers, so decode cannot fetch those",
                        pinned_.refused_layers(), workload_.layers.size());
    if (unpinned_link_ > 0) note_ += fmt::format(" and prefill copies them at {:.1f} GB/s", 1e-9 / unpinned_link_);
    if (unpinned_link_ > 0 && pinned_.has_any()) note_ += fmt::format(" instead of {:.1f}", 1e-9 / rates_.link);
}

HotSets Owners::hot_sets() const {
    HotSets hot = on_main_.hot.held();
    for (int layer = 0; layer < std::ssize(hot); ++layer) {
        const std::vector<const std::byte*> places = mover_.cache().hot_only(layer);
        std::erase_if(hot[layer], [&](int expert) { return places[expert] == nullptr; });
    }
    return hot;
}

std::vector<std::vector<uint8_t>> Owners::owner_table() const {
    std::vector<std::vector<uint8_t>> table;
    for (int layer = 0; layer < std::ssize(workload_.layers); ++layer) {
        const std::vector<const std::byte*> hot = mover_.cache().hot_only(layer);
        std::vector<uint8_t>& row = table.emplace_back();
        for (const uint8_t seat : roster_.table(layer)) row.push_back(hot[row.size()] != nullptr ? 0 : seat + 1);
    }
    return table;
}

std::vector<OwnerReport> Owners::reports() const {
    std::vector<OwnerReport> reports;
    for (const Seat& seat : roster_.seats()) reports.push_back(seat.report);
    return reports;
}

// Only a sole owner that has a copy of the hot experts can take a share of their routes.
int Owners::quota(int rows) const {
    const Seat& first = roster_.seats().front();
    const bool shares = roster_.seats().size() == 1 && first.owner->has_every_expert() && !first.costs.reads_disk;
    return shares ? main_quota(workload_, rates_, rows) : rows * workload_.routes;
}

std::chrono::milliseconds Owners::timeout_for(const Seat& seat, int routes) const {
    OwnerCosts costs = seat.costs;
    if (!costs.rates) costs.rates = rates_.peer;
    const std::chrono::milliseconds work = timeout_ + time_to_compute(workload_, costs, routes);
    if (!costs.is_remote) return work;
    const double moving = 2.0 * routes * workload_.width() * sizeof(float) / slowest_network;
    return 3 * work + time_to_read(workload_, seat.owner->max_swaps()) +
           std::chrono::milliseconds(int64_t(1e3 * moving));
}

void Owners::run_step(OwnerActivity& activity, const std::function<void()>& work) {
    if (!failure_.empty()) fail("{}", failure_);
    const auto start = std::chrono::steady_clock::now();
    try {
        work();
    } catch (const std::exception& error) {
        for (Seat& seat : roster_.seats()) ops::raise_flag(*seat.channel().broken);
        failure_ = fmt::format("the step with several owners failed: {}; load the model again", error.what());
        fail("{}", failure_);
    }
    for (Seat* seat : roster_.active()) seat->owner->add_to(seat->report);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    activity.seconds += seconds;
    activity.main_busy += seconds - std::exchange(main_waiting_, 0);
}

void Owners::count_main(OwnerActivity& activity, int layer, std::span<const int32_t> chosen) {
    ranking_.add(layer, chosen);
    activity.routes += chosen.size();
    activity.main_routes += chosen.size();
}

// Moves the routes that main did not keep from its count to the seat's.
void Owners::count_sent(OwnerActivity& activity, Seat& seat, int layer, std::span<const int32_t> sent) {
    std::bitset<ops::max_experts> read;
    for (const int32_t expert : sent)
        if (expert != ops::no_expert) read.set(expert);
    const auto routes = uint64_t(std::ssize(sent) - std::ranges::count(sent, ops::no_expert));
    activity.main_routes -= routes;
    activity.peer_bytes += read.count() * workload_.layers[layer].expert_bytes();
    seat.report.routes += routes;
}

ops::RunExperts Owners::dispatch(ops::Operations& ops, int layer, ops::RunExperts op, const Predictor& predictor) {
    if (prefill_) {
        dispatch_batch(layer, op);
        prefill_->table->point(workload_.layers[layer], op);
    } else {
        dispatch_in_graph(ops, layer, op, predictor);
    }
    op.chosen = on_main_.kept;
    return op;
}

void Owners::combine(ops::Operations& ops, int layer, const ops::RunExperts& op) {
    prefill_ ? combine_batch(ops, layer, op) : combine_in_graph(ops, layer, op);
}

}  // namespace tandem::experts
