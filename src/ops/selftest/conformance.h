// Runs cases on a device, and says where the results are not what they must be.
#pragma once

#include <optional>

#include "ops/selftest/cases.h"

namespace tandem::selftest {

using FaultHandler = std::function<void(const std::string& fault)>;

// A case that is set up on one device. Stray writes and exceptions are faults, and the next case can still run.
class Staged {
public:
    // `forms` are those of the output operand; by default all that the device reads.
    Staged(const Case& test, ops::Backend& device, FaultHandler on_fault, std::optional<unsigned> forms = {});

    Planes run(Batching batching);
    Planes run() { return run({test_.rows, test_.rows}); }

    // Compares the planes that both have, bit for bit if there is no tolerance. False if they differ.
    bool compare(const std::string& against, const Planes& got, const Planes& want,
                 std::optional<Tolerance> tolerance = {}) const;

private:
    const Case& test_;
    FaultHandler on_fault_;
    Stage stage_;
    Call call_;
};

}  // namespace tandem::selftest
