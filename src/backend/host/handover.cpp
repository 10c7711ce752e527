#include "backend/host/handover.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace tandem::backend {
namespace {

// Waits inside a step are shorter than this. After it, the waiting thread leaves its processor to others.
constexpr uint64_t spin_nanoseconds = 2'000'000;
// A longer gap between two looks means that the process was suspended, which is nobody's stall.
constexpr uint64_t longest_gap = 100'000'000;

uint64_t clock_nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

int divide_routes(const RouteDivision& division) {
    int kept = 0;
    for (int route = 0; route < division.routes; ++route) {
        const int32_t expert = division.chosen[route];
        const bool keeps = division.places[expert] != nullptr && kept < division.quota;
        division.kept[route] = keeps ? expert : no_expert;
        division.sent[route] = keeps ? no_expert : expert;
        kept += int(keeps);
    }
    return division.routes - kept;
}

void fork_on_host(const Fork& op) {
    if (divide_routes(op.division) > 0) {
        for (const Fork::Parcel& parcel : op.parcels) std::copy_n(parcel.from, parcel.bytes, parcel.to);
    } else {
        raise_flag(op.slip->answered);
    }
    std::copy_n(op.division.sent, op.division.routes, op.slip->sent);
    std::copy_n(op.division.chosen, op.division.routes, op.slip->chosen);
    raise_flag(op.slip->posted);
}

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

void copy_rows_on_host(const CopyRows& op) {
    for (size_t row = 0; row < size_t(op.rows); ++row)
        if (op.experts == nullptr || op.experts[row] != no_expert)
            std::copy_n(op.from + row * op.row_bytes, op.row_bytes, op.to + row * op.row_bytes);
}

}  // namespace tandem::backend
