// Passes operations to a back end, and takes a timestamp on the device after each.
#pragma once

#include <span>
#include <string>
#include <vector>
#include "ops/backend.h"
#include "ops/rows.h"
#include "tandem/base/activity.h"

namespace tandem::ops {

class TimedOperations final : public Operations {
public:
    explicit TimedOperations(Backend& backend) : backend_(backend) {}

    // Forgets the earlier calls.
    void begin();
    void run_any(const AnyOperation& op) override;
    // The calls since `begin`, as they last ran on `rows`, added up by name in order of first use.
    [[nodiscard]] std::vector<OperationTime> times(std::span<const Row> rows) const;

private:
    struct Call {
        std::string name;
        Traffic traffic;
    };

    Backend& backend_;
    std::vector<Call> calls_;
};

}  // namespace tandem::ops
