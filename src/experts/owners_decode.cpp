// A decode step: the owners meet main in their channels, and this thread only watches for one that fails or stalls.
#include <algorithm>

#include "experts/owners.h"
#include "ops/exchange/host/exchange.h"

namespace tandem::experts {
namespace {

using ops::is_raised;
using ops::raise_flag;
using std::chrono::milliseconds;

// One seat's part in one try at a step.
class Attempt {
public:
    Attempt(Seat& of_seat, size_t layers, milliseconds timeout)
        : seat(&of_seat), messages_(of_seat.channel().messages, layers), timeout_(timeout) {}

    void start(StepRows rows, int routes) {
        *seat->channel().broken = 0;
        for (ops::DispatchMessage& message : messages_) {
            message.posted = message.answered = 0;
            std::fill_n(message.sent, routes, ops::no_expert);  // an owner that gives up waiting then finds no work
        }
        if (seat->on_main_thread != nullptr) return;
        running_ = true;
        seat->thread.start([owner = seat->owner, rows] {
            try {
                owner->serve_step(rows);
            } catch (...) {
                raise_flag(*owner->channel().broken);
                throw;
            }
        });
    }

    bool ends_within(milliseconds time) {
        try {
            running_ = running_ && !seat->thread.ends_within(time);
        } catch (const ops::AbandonedWait&) {  // it only followed its flag
            running_ = false;
        } catch (const std::exception& error) {
            running_ = false;
            failure = error.what();
        }
        return !running_;
    }

    [[nodiscard]] milliseconds timeout() const { return timeout_; }
    [[nodiscard]] ptrdiff_t answered() const {
        return std::ranges::count_if(messages_,
                                     [](ops::DispatchMessage& message) { return is_raised(message.answered); });
    }
    [[nodiscard]] bool owes_an_answer() const {
        return std::ranges::any_of(messages_, [](ops::DispatchMessage& message) {
            return is_raised(message.posted) && !is_raised(message.answered);
        });
    }

    // Follows main's end of the step. A raised flag then means that main gave up on this owner, or that it failed.
    void note_lateness() { late = is_raised(*seat->channel().broken); }
    void stop() const {
        if (running_) raise_flag(*seat->channel().broken);
    }
    void finish() {
        if (!ends_within(late ? milliseconds(200) : timeout_))
            failure = fmt::format("it made no progress for {:.1f} s", double(timeout_.count()) / 1e3);
    }

    Seat* seat;
    bool late = false;
    std::string failure;

private:
    std::span<ops::DispatchMessage> messages_;
    milliseconds timeout_;
    bool running_ = false;
};

// Sleeps while a GPU runs the step, and gives up on the owners that owe an answer when none makes progress. It counts
// polls instead of reading the clock, so that time for which the process is suspended is not a stall.
void watch(std::span<Attempt> attempts) {
    constexpr milliseconds poll{20};
    const milliseconds timeout = std::ranges::max(attempts, {}, &Attempt::timeout).timeout();
    ptrdiff_t answered = 0;
    for (milliseconds idle{}; !std::ranges::all_of(attempts, [&](Attempt& each) { return each.ends_within(poll); });) {
        ptrdiff_t now = 0;
        for (const Attempt& attempt : attempts) now += attempt.answered();
        idle = std::exchange(answered, now) != now ? milliseconds() : idle + poll;
        if (idle <= timeout) continue;
        for (const Attempt& attempt : attempts)
            if (attempt.owes_an_answer()) attempt.stop();
        return;
    }
}

}  // namespace

// Returns whether every owner answered in time. Those that failed or stalled are lost, and so are the late ones unless
// it `forgives`.
bool Owners::try_decode(StepRows rows, const std::function<void()>& step, bool forgives) {
    const int routes = std::max(rows.first, rows.later) * workload_.routes;
    std::vector<Attempt> attempts;
    for (Seat* seat : roster_.active())
        attempts.emplace_back(*seat, workload_.layers.size(), timeout_for(*seat, routes));
    for (Attempt& attempt : attempts) attempt.start(rows, routes);
    bool is_whole = true;
    try {
        step();
        watch(attempts);
    } catch (const ops::AbandonedWait&) {  // a CPU stops where it gives up, while a GPU runs on with wrong values
        is_whole = false;
    }
    main_.wait();
    for (Attempt& attempt : attempts) attempt.note_lateness();
    for (const Attempt& attempt : attempts) attempt.stop();
    for (Attempt& attempt : attempts) attempt.finish();
    for (Attempt& attempt : attempts) {
        if (attempt.failure.empty() && attempt.late && !forgives) attempt.failure = "it answered too late, twice";
        is_whole = is_whole && attempt.failure.empty() && !attempt.late;
        // No owner that failed may be chosen to stand in for another.
        attempt.seat->lost = !attempt.failure.empty();
    }
    for (const Attempt& attempt : attempts)
        if (!attempt.failure.empty()) roster_.lose(*attempt.seat, attempt.failure);
    return is_whole;
}

// State is addressed by position, so a step can be repeated.
bool Owners::decode(StepRows rows, const std::function<void()>& capture, const std::function<void()>& step) {
    int tries = 0;
    run_step(in_decode_, [&] {
        if (mover_.settle_swaps(false)) {
            roster_.look_for_returns();
            if (adaptive_) mover_.begin_swaps(ranking_);
        }
        // A GPU gives up on a process that is suspended, too, so the first delay is forgiven.
        for (;;) {
            const auto prepares = [&](Seat* seat) {
                return roster_.guarded(*seat, [&] { seat->owner->prepare_step(rows); });
            };
            if (!std::ranges::all_of(roster_.active(), prepares)) continue;
            const bool changed = roster_.take_change();
            if (changed) main_.forget_graphs();
            // Capturing may wait for the whole device, so it must be over before an owner starts to wait for this step.
            capture();
            if (try_decode(rows, step, tries++ == 0 || changed)) break;
        }
        count_decode(rows);
    });
    return tries > 1;
}

void Owners::count_decode(StepRows rows) {
    const std::vector<Seat*> seats = roster_.active();
    for (int layer = 0; layer < std::ssize(workload_.layers); ++layer) {
        const std::span with_padding(seats.front()->channel().messages[layer].chosen,
                                     size_t(rows.of(workload_, layer)) * workload_.routes_in(layer));
        const std::span chosen(with_padding.begin(), std::ranges::find(with_padding, ops::no_expert));
        if (chosen.empty()) continue;
        count_main(in_decode_, layer, chosen);
        // Every cold route is either sent or fetched.
        const std::span<const std::byte* const> hot = on_main_.hot.table(layer).present();
        for (const int32_t expert : chosen) in_decode_.borrowed_routes += uint64_t(hot[expert] == nullptr);
        if (const int32_t expert = seats.front()->channel().messages[layer].prefetched; expert != ops::no_expert) {
            ++in_decode_.prefetched_experts;
            in_decode_.prefetch_hits += uint64_t(std::ranges::count(chosen, expert) > 0);
        }
        double longest = 0;
        for (Seat* seat : seats) {
            const std::span sent(seat->channel().messages[layer].sent, chosen.size());
            count_sent(in_decode_, *seat, layer, sent);
            for (const int32_t expert : sent)
                in_decode_.borrowed_routes -= uint64_t(expert != ops::no_expert && hot[expert] == nullptr);
            const Channel::Clocks& clocks = seat->channel().clocks[layer];
            const double busy = 1e-9 * double(clocks.peer_done - clocks.peer_wait[1]);
            seat->report.busy_seconds += busy;
            longest = std::max(longest, busy);
            main_waiting_ +=
                seat->on_main_thread != nullptr ? busy : 1e-9 * double(clocks.main_wait[1] - clocks.main_wait[0]);
        }
        in_decode_.peer_busy += longest;
    }
}

// Each owner's dispatch divides the routes alike, and posts that owner's part.
void Owners::dispatch_in_graph(ops::Operations& ops, int layer, ops::RunExperts& op, const Predictor& predictor) {
    on_main_.hot.table(layer).point(workload_.layers[layer], op);
    ops::RouteDivision division{op.rows * op.used, op.chosen, op.gate.places, quota(op.rows), on_main_.kept, nullptr};
    if (roster_.seats().size() > 1) division.owners = roster_.table_on_main(layer);
    const bool fetches = fetcher_ && !source_->lost;
    const bool prefetched = std::exchange(prefetched_for_, -1) == layer;
    if (fetches) {
        division.fetches_from = source_->index;
        fetcher_->plan(layer, op.rows, rates_, prefetched, division);
    }
    const bool has_next = layer + 1 < workload_.prefill_layers;
    const int32_t* predicted = nullptr;
    if (has_next && std::ranges::any_of(roster_.active(), [](Seat* seat) { return seat->owner->wants_predictions(); }))
        predicted = predictor();
    for (const Seat* seat : roster_.active()) {
        ops::Dispatch exchange{division, {}, &seat->channel().messages[layer]};
        exchange.division.owner = seat->index;
        exchange.division.sent = on_main_.sent[seat->index];
        if (seat->owner->wants_predictions()) exchange.predicted = predicted;
        ops::Dispatch::Payload* next = exchange.payloads;
        for_each_plane(op.input, seat->channel().input, op.rows,
                       [&](const std::byte* from, std::byte* to, size_t bytes) {
                           *next++ = {from, to, bytes};
                       });
        ops.run(exchange);
    }
    if (!fetches) return;
    const bool prefetches = has_next && roster_.seats().size() == 1 && fetcher_->prefetches(layer + 1, op.rows, rates_);
    // Unless an owner needed it, the prediction comes after the dispatch, so that the CPU does not wait for it.
    if (prefetches && predicted == nullptr) predicted = predictor();
    fetcher_->fetch(ops, layer, division, op);
    if (!prefetches) return;
    fetcher_->prefetch(ops, layer + 1, op.rows, predicted);
    prefetched_for_ = layer + 1;
}

void Owners::combine_in_graph(ops::Operations& ops, int layer, const ops::RunExperts& op) {
    const int routes = op.rows * op.used;
    const std::vector<Seat*> seats = roster_.active();
    for (const Seat* seat : seats)
        if (seat->on_main_thread != nullptr) seat->on_main_thread->serve_layer(layer, op.rows);
    for (const Seat* seat : seats) {
        const Channel& channel = seat->channel();
        const auto timeout = uint64_t(std::chrono::nanoseconds(timeout_for(*seat, routes)).count());
        ops.run(
            ops::Await{&channel.messages[layer].answered, channel.broken, timeout, channel.clocks[layer].main_wait});
        ops.run(copy_of_vectors(routes, op.input.width, channel.outputs, op.out, on_main_.sent[seat->index]));
    }
}

}  // namespace tandem::experts
