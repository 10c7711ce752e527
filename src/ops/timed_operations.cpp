#include "ops/timed_operations.h"
#include <algorithm>
#include "base/error.h"

namespace tandem::ops {

void TimedOperations::begin() {
    calls_.clear();
    backend_.mark(0);
}

void TimedOperations::run_any(const AnyOperation& op) {
    backend_.run_any(op);
    Call& call = calls_.emplace_back(Call{std::string(op.name), op.traffic_of(op.arguments)});
    if (call.traffic.label != nullptr) call.name.append(" ").append(call.traffic.label);
    if (calls_.size() >= Backend::max_marks) refuse("a step has too many operations to time them one by one");
    backend_.mark(int(calls_.size()));
}

std::vector<OperationTime> TimedOperations::times(std::span<const Row> rows) const {
    const std::vector<double> marks = backend_.marks(int(calls_.size()) + 1);
    std::vector<OperationTime> times;
    for (size_t i = 0; i < calls_.size(); ++i) {
        const auto& [name, traffic] = calls_[i];
        auto time = std::ranges::find(times, name, &OperationTime::name);
        if (time == times.end()) time = times.insert(time, {name});
        ++time->calls;
        time->seconds += marks[i + 1] - marks[i];
        time->bytes += traffic.bytes;
        if (traffic.bytes_at)
            for (const Row& row : rows) time->bytes += traffic.bytes_at(row.position);
    }
    return times;
}

}  // namespace tandem::ops
