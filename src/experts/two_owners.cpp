#include "experts/two_owners.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "base/error.h"
#include "ops/core/checks.h"
#include "ops/exchange/host/exchange.h"

namespace tandem::experts {
namespace {

using namespace ops;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

static_assert(max_decode_rows * max_experts_used <= max_dispatched_routes);

constexpr double slowest_disk = 50e6;  // bytes a second

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

}  // namespace

TwoOwners::MainMemory::MainMemory(const Workload& workload, const Assignment& assignment, Arena& arena)
    : hot(workload, assignment.hot, false, arena),
      transit(workload, assignment.transit_slots, arena),
      kept(arena.take<int32_t>(size_t(workload.rows) * workload.routes)),
      sent(arena.take<int32_t>(size_t(workload.rows) * workload.routes)),
      fetched(arena.take<int32_t>(max_fetched)) {}

uint64_t TwoOwners::bytes_on_main(const Workload& workload, const Assignment& assignment) {
    Arena arena;
    const MainMemory memory(workload, assignment, arena);
    return arena.used();
}

TwoOwners::Needs TwoOwners::needs(const Workload& workload, const Assignment& assignment, const DeviceSpec& peer) {
    const Peer::Needs own = Peer::needs(workload, assignment, peer);
    const uint64_t scratch = peer.scratch_bytes(workload.limits());
    return {own.host + (peer.is_host() ? scratch : 0), peer.is_host() ? 0 : own.device + scratch};
}

TwoOwners::TwoOwners(const Workload& workload, const Assignment& assignment, Backend& main,
                     std::shared_ptr<Backend> peer, const Progress& progress)
    : main_(main),
      adaptive_(assignment.adaptive),
      from_disk_(assignment.peer_holds == PeerHolds::Mapping && !workload.is_resident()),
      timeout_(assignment.timeout),
      peer_(std::make_shared<Peer>(workload, assignment, std::move(peer))),
      memory_(main.allocate(bytes_on_main(workload, assignment))),
      arena_(memory_.get()),
      on_main_(peer_->workload(), assignment, arena_),
      mover_(main, on_main_.hot, on_main_.transit, *peer_),
      fetcher_(main, on_main_.hot, on_main_.transit, *peer_, pinned_, on_main_.fetched),
      ranking_(assignment.prior, workload.routes),
      chosen_(size_t(workload.rows) * workload.routes) {
    const uint64_t hot = on_main_.hot.bytes_to_load(), total = hot + peer_->bytes_to_load();
    const auto from = [&](uint64_t before) {
        return [&, before](uint64_t done, uint64_t) { progress(before + done, total); };
    };
    on_main_.hot.load(main, from(0));
    peer_->load(from(hot));
    // Pinning comes after loading, which faults the pages in on many threads. Pinning first would use only one.
    pinned_.pin_copy(main, *peer_);
    // A GPU never pins a file on disk, since memory has no room for it.
    if (assignment.peer_holds == PeerHolds::Mapping && (main.is_host() || !from_disk_))
        pinned_.pin_mapping(main, peer_->workload());

    // An owner with no experts is taken to be like the other.
    const auto of_main = measure_owner(main, peer_->workload(), on_main_.hot), of_peer = peer_->measure();
    const double pinned_link = mover_.measure_link([this](int layer) { return pinned_.has(layer); });
    unpinned_link_ = mover_.measure_link([this](int layer) { return !pinned_.has(layer); });
    rates_ = {of_main ? *of_main : of_peer.value(), of_peer ? *of_peer : of_main.value(),
              pinned_link > 0 ? pinned_link : unpinned_link_};
    rates_.fetching = fetcher_.start(rates_, assignment.fetch_quota);
    if (pinned_.refused_layers() > 0) note_refused_pins();
}

void TwoOwners::note_refused_pins() {
    note_ = fmt::format("the driver refused to pin the cold experts of {} of {} layers, so decode cannot fetch those",
                        pinned_.refused_layers(), workload().layers.size());
    if (unpinned_link_ > 0) note_ += fmt::format(" and prefill copies them at {:.1f} GB/s", 1e-9 / unpinned_link_);
    if (unpinned_link_ > 0 && pinned_.has_any()) note_ += fmt::format(" instead of {:.1f}", 1e-9 / rates_.link);
}

HotSets TwoOwners::hot_sets() const {
    HotSets hot(workload().layers.size());
    for (int layer = 0; layer < std::ssize(hot); ++layer)
        for (int expert = 0; expert < workload().layers[layer].experts(); ++expert)
            if (on_main_.hot.table(layer).present()[expert] != nullptr) hot[layer].push_back(expert);
    return hot;
}

int TwoOwners::quota(int rows) const {
    return peer_->holds_all() ? main_quota(workload(), rates_, rows) : rows * workload().routes;
}

milliseconds TwoOwners::timeout_for(int routes) const {
    const int experts = std::min(routes, workload().most_experts());
    const uint64_t bytes = workload().largest_expert();
    const double reading = from_disk_ ? double(experts * bytes) / slowest_disk : 0;
    return timeout_ + milliseconds(int64_t(1e3 * (10 * rates_.peer.seconds(experts, routes, bytes) + reading)));
}

// This counts polls instead of reading the clock, so that time for which the process is suspended is not a stall.
void TwoOwners::await_peer(milliseconds timeout) {
    constexpr milliseconds poll{20};
    const std::span messages(peer_->channel().messages, workload().layers.size());
    ptrdiff_t answered = 0;
    for (milliseconds idle{}; !peer_thread_.ends_within(poll); idle += poll) {
        // Once main has given up it runs on, and marks some messages as answered itself.
        const ptrdiff_t now =
            std::ranges::count_if(messages, [](DispatchMessage& message) { return is_raised(message.answered); });
        if (std::exchange(answered, now) != now && !is_raised(*peer_->channel().broken)) idle = {};
        if (idle > timeout) fail("it made no progress for {:.1f} s", double(timeout.count()) / 1e3);
    }
}

void TwoOwners::run_step(OwnerActivity& activity, const std::function<void()>& work) {
    if (!failure_.empty()) fail("{}", failure_);
    const Clock::time_point start = Clock::now();
    try {
        work();
    } catch (const std::exception& error) {
        raise_flag(*peer_->channel().broken);
        std::string cause = error.what();
        try {
            peer_thread_.ends_within(milliseconds(200));
        } catch (const AbandonedWait&) {  // the peer only reacted to the flag raised above
        } catch (const std::exception& of_peer) {
            cause = of_peer.what();
        }
        failure_ = fmt::format("the step with the second owner failed: {}; load the model again", cause);
        fail("{}", failure_);
    }
    const double seconds = seconds_since(start);
    activity.seconds += seconds;
    activity.main_busy += seconds - std::exchange(main_waiting_, 0);
}

void TwoOwners::count(OwnerActivity& activity, int layer, std::span<const int32_t> chosen,
                      std::span<const int32_t> sent) {
    ranking_.add(layer, chosen);
    std::bitset<max_experts> read;
    for (const int32_t expert : sent)
        if (expert != no_expert) read.set(expert);
    activity.routes += chosen.size();
    activity.main_routes += std::ranges::count(sent, no_expert);
    activity.peer_bytes += read.count() * workload().layers[layer].expert_bytes();
}

void TwoOwners::try_decode(StepRows rows, const std::function<void()>& step) {
    const Channel& channel = peer_->channel();
    *channel.broken = 0;
    for (DispatchMessage& message : std::span(channel.messages, workload().layers.size())) {
        message.posted = message.answered = 0;
        // An owner that gives up waiting then finds no work.
        std::fill_n(message.sent, std::max(rows.first, rows.later) * workload().routes, no_expert);
    }
    peer_thread_.start([peer = peer_, rows] {
        try {
            peer->serve_step(rows);
        } catch (...) {
            raise_flag(*peer->channel().broken);
            throw;
        }
    });
    step();
    try {
        await_peer(timeout_for(std::max(rows.first, rows.later) * workload().routes));
    } catch (const AbandonedWait&) {  // main gave up first, which the flag shows
    }
    main_.wait();
}

void TwoOwners::decode(StepRows rows, const std::function<void()>& step) {
    run_step(in_decode_, [&] {
        if (mover_.settle_swaps(false) && adaptive_) mover_.begin_swaps(ranking_);
        peer_->prepare_step(rows);
        const Channel& channel = peer_->channel();
        try_decode(rows, step);
        // A GPU gives up on a process that is suspended, too. State is addressed by position, so the step can repeat.
        if (is_raised(*channel.broken)) try_decode(rows, step);
        if (is_raised(*channel.broken)) fail("it answered too late, twice");

        for (int layer = 0; layer < std::ssize(workload().layers); ++layer) {
            const DispatchMessage& message = channel.messages[layer];
            const std::span with_padding(message.chosen, size_t(rows.of(workload(), layer)) * workload().routes);
            const auto routes = size_t(std::ranges::find(with_padding, no_expert) - with_padding.begin());
            if (routes == 0) continue;
            const Channel::Clocks& clocks = channel.clocks[layer];
            count(in_decode_, layer, {message.chosen, routes}, {message.sent, routes});
            const std::span<const std::byte* const> hot = on_main_.hot.table(layer).present();
            for (size_t route = 0; route < routes; ++route)
                in_decode_.borrowed_routes +=
                    int(message.sent[route] == no_expert && hot[message.chosen[route]] == nullptr);
            in_decode_.peer_busy += 1e-9 * double(clocks.peer_done - clocks.peer_wait[1]);
            main_waiting_ += 1e-9 * double(clocks.main_wait[1] - clocks.main_wait[0]);
        }
    });
}

void TwoOwners::prefetch(int layer) {
    Rates rates = rates_;
    if (!pinned_.has(layer)) rates.link = unpinned_link_;
    mover_.prefetch(layer, experts_to_stream(workload(), layer, rates, prefill_->rows, prefill_->batches,
                                             ranking_.shares(layer), on_main_.hot.table(layer).present()));
}

void TwoOwners::prefill(int rows, int batches, const std::function<void()>& step) {
    run_step(in_prefill_, [&] {
        mover_.settle_swaps(true);
        prefill_ = {rows, batches};
        prefetch(0);
        step();
        main_.wait();
        prefill_.reset();
    });
}

void TwoOwners::dispatch_batch(int layer, const RunExperts& op) {
    const Channel& channel = peer_->channel();
    const int routes = op.rows * op.used;
    main_.download(chosen_.data(), op.chosen, routes * sizeof(int32_t));
    const bool first_batch = std::exchange(prefill_->layer, layer) != layer;
    if (first_batch) {
        const Clock::time_point start = Clock::now();
        prefill_->table = &mover_.finish_prefetch();
        main_waiting_ += seconds_since(start);
    }
    const int sent = divide_routes(
        {routes, chosen_.data(), prefill_->table->present().data(), quota(op.rows), channel.kept, channel.sent});
    count(in_prefill_, layer, std::span(chosen_).first(routes), {channel.sent, size_t(routes)});
    if (first_batch && layer + 1 < workload().prefill_layers) prefetch(layer + 1);
    // An upload would queue behind the next layer's experts.
    main_.run(copy_of_routes(routes, channel.kept, on_main_.kept));
    if (sent == 0) return;

    main_.run(copy_of_routes(routes, channel.sent, on_main_.sent));
    for_each_plane(op.input, channel.input, op.rows,
                   [&](const std::byte* from, std::byte* to, size_t size) { main_.download(to, from, size); });
    prefill_->timeout = timeout_for(sent);
    peer_thread_.start([peer = peer_, layer, rows = op.rows] {
        const Clock::time_point start = Clock::now();
        peer->serve_batch(layer, rows);
        peer->channel().clocks[layer].peer_done = uint64_t(1e9 * seconds_since(start));
    });
}

RunExperts TwoOwners::dispatch(Operations& ops, int layer, RunExperts op) {
    if (prefill_) {
        dispatch_batch(layer, op);
        prefill_->table->point(workload().layers[layer], op);
    } else {
        on_main_.hot.table(layer).point(workload().layers[layer], op);
        Dispatch exchange{{op.rows * op.used, op.chosen, op.gate.places, quota(op.rows), on_main_.kept, on_main_.sent},
                          {},
                          &peer_->channel().messages[layer]};
        Dispatch::Payload* next = exchange.payloads;
        for_each_plane(op.input, peer_->channel().input, op.rows,
                       [&](const std::byte* from, std::byte* to, size_t bytes) {
                           *next++ = {from, to, bytes};
                       });
        fetcher_.plan(layer, op.rows, rates_, exchange.division);
        ops.run(exchange);
        fetcher_.fetch(ops, layer, exchange.division, op);
    }
    op.chosen = on_main_.kept;
    return op;
}

void TwoOwners::combine(Operations& ops, int layer, const RunExperts& op) {
    const Channel& channel = peer_->channel();
    const int routes = op.rows * op.used;
    if (prefill_) {
        if (!prefill_->timeout) return;
        main_.wait();
        const Clock::time_point start = Clock::now();
        await_peer(*std::exchange(prefill_->timeout, std::nullopt));
        main_waiting_ += seconds_since(start);
        in_prefill_.peer_busy += 1e-9 * double(channel.clocks[layer].peer_done);
    } else {
        const auto timeout = uint64_t(std::chrono::nanoseconds(timeout_for(routes)).count());
        ops.run(Await{&channel.messages[layer].answered, channel.broken, timeout, channel.clocks[layer].main_wait});
    }
    ops.run(copy_of_vectors(routes, op.input.width, channel.outputs, op.out, on_main_.sent));
}

}  // namespace tandem::experts
