// Runs cases on a device, and says where the results are not what they must be.
#pragma once

#include <optional>

#include "ops/selftest/case.h"
#include "ops/selftest/probe.h"

namespace tandem::selftest {

// The result of one operation, or a few that belong together.
struct Outcome {
    std::string name;
    int cases = 0;
    std::vector<std::string> faults{};  // each has a few lines
    std::string skipped{};              // the reason, if it was skipped
    double seconds = 0;
};

using FaultHandler = std::function<void(const std::string& fault)>;

// A case that is set up on one device. Stray writes and exceptions are faults, and the next case can still run.
class Staged {
public:
    // `forms` are those of the output activations; by default all that the device reads.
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

// The conformance test of one device against the reference. It collects the faults of the cases that it is given.
class Conformance {
public:
    // Prepares both back ends for the limits.
    Conformance(ops::Backend& target, const ops::Limits& prepared);

    ops::Backend& device;
    const ops::Limits limits;

    // Runs `cases`, and gives what they found. A failure of the device is a fault too.
    Outcome conduct(const char* name, const std::function<void(Conformance&)>& cases);
    void skip(std::string reason) { outcome_.skipped = std::move(reason); }

    void like_reference(const Case& test, Tolerance tolerance);
    // Requires the bytes that another case gives on the same device.
    void alike(const Case& test, const std::string& against, const Case& other);
    // These two also require that the kernels of decode give the bytes that those of prefill gave.
    void in_any_batch(const Case& test, Tolerance tolerance);
    void exactly(const Case& test, const Planes& want);

private:
    FaultHandler on_fault();
    Staged staged(const Case& test);

    std::unique_ptr<ops::Backend> reference_;
    Outcome outcome_;
};

// One line of the self-test's report.
struct Subject {
    const char* name;
    void (*cases)(Conformance& test);
};

// What a family adds to the self-test.
struct Suite {
    std::span<const Subject> subjects;
    // One small case for each kind of kernel. The last of the weight types is also tried as an expert.
    void (*short_form)(Conformance& test, std::span<const TensorType> types);
    // The kernels that a short text does not reach, at the model's sizes. It is null for a family that only copies.
    void (*probe)(Probe& probe, std::span<const TensorType> types) = nullptr;
};

}  // namespace tandem::selftest
