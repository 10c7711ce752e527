#include "ops/exchange/host/exchange.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <thread>

#include "ops/exchange/checks.h"

namespace tandem::ops {
namespace {

// Waits inside a step are shorter than this. After it, the waiting thread leaves its processor to others.
constexpr uint64_t spin_nanoseconds = 2'000'000;
// A longer gap between two looks means that the process was suspended, which is nobody's stall.
constexpr uint64_t longest_gap = 100'000'000;

uint64_t clock_nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::span<const int32_t> choose_fetched(const RouteDivision& division) {
    if (division.fetched == nullptr) return {};
    const int32_t prefetched = expert_or_none(division.prefetched);
    int32_t lacking[max_dispatched_routes];
    int count = 0;
    for (const int32_t expert : std::span(division.chosen, division.routes))
        if (expert != no_expert && expert != prefetched && division.places[expert] == nullptr &&
            division.is_of(division.fetches_from, expert) && std::count(lacking, lacking + count, expert) == 0)
            lacking[count++] = expert;
    std::fill_n(division.fetched, max_fetched, no_expert);
    int32_t* next = division.fetched;
    if (prefetched != no_expert && std::count(division.chosen, division.chosen + division.routes, prefetched) > 0)
        *next++ = prefetched;
    return {division.fetched, std::copy_n(lacking, division.fetch_quota.by_lacking[count], next)};
}

void dispatch_on_host(const Dispatch& op) {
    if (divide_routes(op.division) > 0) {
        for (const Dispatch::Payload& payload : op.payloads) std::copy_n(payload.from, payload.bytes, payload.to);
    } else {
        raise_flag(op.message->answered);
    }
    std::copy_n(op.division.sent, op.division.routes, op.message->sent);
    std::copy_n(op.division.chosen, op.division.routes, op.message->chosen);
    if (op.predicted != nullptr) std::copy_n(op.predicted, op.division.routes, op.message->predicted);
    op.message->prefetched = expert_or_none(op.division.prefetched);
    raise_flag(op.message->posted);
}

void fetch_experts_on_host(const FetchExperts& op) {
    for (const FetchExperts::Part& part : op.parts) {
        const size_t bytes = part.source.file_bytes();
        std::copy_n(part.held, part.source.count, part.places);
        for (int slot = 0; slot < op.slots; ++slot) {
            if (op.experts[slot] == no_expert) continue;
            const bool has_come = slot == 0 && op.experts[slot] == expert_or_none(op.prefetched);
            std::copy_n(has_come ? part.raw : part.source.places[op.experts[slot]], bytes, part.ready + slot * bytes);
            part.places[op.experts[slot]] = part.ready + slot * bytes;
        }
    }
}

void prefetch_expert_on_host(const PrefetchExpert& op) {
    *op.expert = no_expert;
    for (int place = 0; place < op.rows * op.used && *op.expert == no_expert; ++place)
        if (const int32_t expert = op.candidate(place); expert != no_expert && op.held[expert] == nullptr)
            *op.expert = expert;
    if (*op.expert == no_expert) return;
    for (const PrefetchExpert::Part& part : op.parts)
        std::copy_n(part.source.places[*op.expert], part.source.file_bytes(), part.raw);
}

void copy_rows_on_host(const CopyRows& op) {
    for (size_t row = 0; row < size_t(op.rows); ++row)
        if (op.experts == nullptr || op.experts[row] != no_expert)
            std::copy_n(op.from + row * op.row_bytes, op.row_bytes, op.to + row * op.row_bytes);
}

}  // namespace

void await_on_host(const Await& op) {
    op.clock[0] = clock_nanoseconds();
    for (uint64_t last = op.clock[0], waited = 0; !is_raised(*op.flag);) {
        if (waited > op.patience) raise_flag(*op.broken);
        if (is_raised(*op.broken)) throw AbandonedWait();
        waited < spin_nanoseconds ? std::this_thread::yield()
                                  : std::this_thread::sleep_for(std::chrono::microseconds(50));
        const uint64_t now = clock_nanoseconds();
        waited += std::min(now - last, longest_gap);
        last = now;
    }
    op.clock[1] = clock_nanoseconds();
}

void raise_on_host(const Raise& op) {
    *op.clock = clock_nanoseconds();
    raise_flag(*op.flag);
}

int divide_routes(const RouteDivision& division) {
    const std::span<const int32_t> fetched = choose_fetched(division);
    int held = 0, sent = 0;
    for (int route = 0; route < division.routes; ++route) {
        const int32_t expert = division.chosen[route];
        const bool keeps =
            expert == no_expert ||
            (division.places[expert] != nullptr ? held++ < division.quota : std::ranges::count(fetched, expert) > 0);
        division.kept[route] = keeps ? expert : no_expert;
        const bool sends = !keeps && division.is_of(division.owner, expert);
        division.sent[route] = sends ? expert : no_expert;
        sent += int(sends);
    }
    return sent;
}

void add_exchange_host_kernels(KernelTable& table) {
    table.add_checked<Dispatch>(dispatch_on_host);
    table.add_checked<FetchExperts>(fetch_experts_on_host);
    table.add_checked<PrefetchExpert>(prefetch_expert_on_host);
    table.add_checked<CopyRows>(copy_rows_on_host);
    table.add<Await>(await_on_host);
    table.add<Raise>(raise_on_host);
}

}  // namespace tandem::ops
