// A step with prompt rows: this thread hands each batch's routes to the owners, and waits for them.
#include <algorithm>

#include "base/error.h"
#include "experts/owners.h"
#include "ops/exchange/host/exchange.h"

namespace tandem::experts {
namespace {

double seconds_now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void serve_timed(ExpertOwner& owner, int layer, int rows, int step_rows) {
    const double start = seconds_now();
    owner.serve_batch(layer, rows, step_rows);
    owner.channel().clocks[layer].peer_done = uint64_t(1e9 * (seconds_now() - start));
}

// Gives why the seat's batch failed, or nothing. It counts polls, so that a suspended process sees no stall.
std::string await_batch(Seat& seat, std::chrono::milliseconds timeout) {
    constexpr std::chrono::milliseconds poll{20};
    try {
        for (std::chrono::milliseconds idle{}; !seat.thread.ends_within(poll); idle += poll)
            if (idle > timeout) fail("it made no progress for {:.1f} s", double(timeout.count()) / 1e3);
    } catch (const std::exception& error) {
        return error.what();
    }
    return "";
}

}  // namespace

void Owners::prefill(std::span<const int> rows, int batch_rows, const std::function<void()>& step) {
    run_step(in_prefill_, [&] {
        mover_.settle_swaps(true);
        roster_.look_for_returns();
        prefill_ = {rows, batch_rows};
        size_t most_streamed = 0;
        for (int layer = 0; layer < std::ssize(rows); ++layer)
            most_streamed = std::max(most_streamed, worth_streaming(layer, mover_.cache().hot_only(layer)).size());
        // The routes may call for more experts than were expected.
        mover_.cache().free(int(most_streamed + most_streamed / 4), main_);
        if (!rows.empty()) prefetch(0);
        step();
        main_.wait();
        prefill_.reset();
    });
}

Rates Owners::prefill_rates(int layer) const {
    Rates rates = rates_;
    if (!pinned_.has(layer)) rates.link = unpinned_link_;
    return rates;
}

std::vector<int> Owners::worth_streaming(int layer, std::span<const std::byte* const> on_main) const {
    if (source_ == nullptr || source_->lost) return {};
    std::vector<int> cold;
    for (int expert = 0; expert < workload_.layers[layer].experts(); ++expert)
        if (on_main[expert] == nullptr && roster_.table(layer)[expert] == source_->index) cold.push_back(expert);
    const int rows = prefill_->rows[layer];
    return experts_to_stream(workload_, layer, prefill_rates(layer), rows, divide_up(rows, prefill_->batch_rows),
                             ranking_.shares(layer), std::move(cold));
}

// For a single batch, most of the link's share is chosen later, by the real routes.
void Owners::prefetch(int layer) {
    std::vector<int> experts = worth_streaming(layer, on_main_.hot.table(layer).present());
    const Rates rates = prefill_rates(layer);
    const int rows = prefill_->rows[layer];
    size_t ahead = experts.size();
    if (!experts.empty() && rows <= prefill_->batch_rows)
        ahead = std::min<size_t>(ahead, streamed_before_routes(workload_, layer, rates, rows));
    prefill_->held_back.assign(experts.begin() + ptrdiff_t(ahead), experts.end());
    experts.resize(ahead);
    mover_.prefetch(layer, std::move(experts));
    const uint64_t bytes = mover_.prefetched().size() * workload_.layers[layer].expert_bytes();
    prefill_->link_free = seconds_now() + rates.link * double(bytes);
}

std::vector<int> Owners::worth_following(int layer, int rows) {
    const Rates rates = prefill_rates(layer);
    if (source_ == nullptr || source_->lost || rates.link <= 0) return {};
    // More batches are to come, whose routes are unknown.
    if (rows < prefill_->rows[layer]) return prefill_->held_back;
    std::vector<int> routes_to(workload_.layers[layer].experts());
    for (const int32_t expert : std::span(chosen_).first(size_t(rows) * workload_.routes))
        if (expert != ops::no_expert && on_main_.hot.table(layer).present()[expert] == nullptr &&
            roster_.table(layer)[expert] == source_->index)
            ++routes_to[expert];
    for (const int expert : mover_.prefetched()) routes_to[expert] = 0;
    return experts_to_follow(workload_, layer, rates, rows, routes_to,
                             std::max(prefill_->link_free - seconds_now(), 0.0));
}

void Owners::finish_streaming(int layer) {
    const double start = seconds_now();
    mover_.finish_prefetch();
    main_waiting_ += seconds_now() - start;
    if (layer + 1 < std::ssize(prefill_->rows)) prefetch(layer + 1);
}

void Owners::dispatch_batch(int layer, const ops::RunExperts& op) {
    const int routes = op.rows * op.used;
    main_.download(chosen_.data(), op.chosen, routes * sizeof(int32_t));
    const bool first_batch = std::exchange(prefill_->layer, layer) != layer;
    if (first_batch) prefill_->table = &mover_.extend_prefetch(worth_following(layer, op.rows));
    int32_t* kept = roster_.active().front()->channel().kept;
    ops::divide_routes({routes, chosen_.data(), prefill_->table->present().data(), quota(op.rows), kept, sent_.data()});
    // An upload would queue behind the experts.
    main_.run(copy_of_routes(routes, kept, on_main_.kept));
    send_batch(layer, op, std::span(sent_).first(routes));
    count_main(in_prefill_, layer, std::span(chosen_).first(routes));
    if (first_batch) finish_streaming(layer);
}

// `routes` has no_expert for those that need no other owner.
void Owners::send_batch(int layer, const ops::RunExperts& op, std::span<const int32_t> routes) {
    const std::span<const uint8_t> table = roster_.table(layer);
    for (Seat* seat : roster_.active()) {
        const Channel& channel = seat->channel();
        int sent = 0;
        for (size_t route = 0; route < routes.size(); ++route) {
            const bool is_its = routes[route] != ops::no_expert && table[routes[route]] == seat->index;
            channel.sent[route] = is_its ? routes[route] : ops::no_expert;
            sent += int(is_its);
        }
        if (sent == 0) continue;
        main_.run(copy_of_routes(int(routes.size()), channel.sent, on_main_.sent[seat->index]));
        for_each_plane(op.input, channel.input, op.rows,
                       [&](const std::byte* from, std::byte* to, size_t size) { main_.download(to, from, size); });
        prefill_->busy.emplace_back(seat, timeout_for(*seat, sent));
        if (seat->on_main_thread == nullptr)
            seat->thread.start([owner = seat->owner, layer, rows = op.rows, step_rows = prefill_->rows[layer]] {
                serve_timed(*owner, layer, rows, step_rows);
            });
    }
}

// The step's earlier layers have changed the ring buffers, so only the routes of a lost owner are repeated.
void Owners::combine_batch(ops::Operations& ops, int layer, const ops::RunExperts& op) {
    const std::span orphans = std::span(sent_).first(size_t(op.rows) * op.used);
    while (!prefill_->busy.empty()) {
        main_.wait();
        const double start = seconds_now();
        for (const auto& [seat, timeout] : prefill_->busy)
            if (seat->on_main_thread != nullptr) serve_timed(*seat->owner, layer, op.rows, prefill_->rows[layer]);
        std::ranges::fill(orphans, ops::no_expert);
        std::vector<std::pair<Seat*, std::string>> failures;
        double longest = 0;
        for (const auto& [seat, timeout] : std::exchange(prefill_->busy, {})) {
            const std::span sent(seat->channel().sent, orphans.size());
            if (std::string cause = await_batch(*seat, timeout); !cause.empty()) {
                std::ranges::transform(sent, orphans, orphans.begin(), std::ranges::max);
                failures.emplace_back(seat, std::move(cause));
                seat->lost = true;
                continue;
            }
            count_sent(in_prefill_, *seat, layer, sent);
            const double busy = 1e-9 * double(seat->channel().clocks[layer].peer_done);
            seat->report.busy_seconds += busy;
            longest = std::max(longest, busy);
            ops.run(copy_of_vectors(int(sent.size()), op.input.width, seat->channel().outputs, op.out,
                                    on_main_.sent[seat->index]));
        }
        main_waiting_ += seconds_now() - start;
        in_prefill_.peer_busy += longest;
        if (failures.empty()) return;
        main_.wait();
        for (const auto& [seat, cause] : failures) roster_.lose(*seat, cause);
        send_batch(layer, op, orphans);
    }
}

}  // namespace tandem::experts
