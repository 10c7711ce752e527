#include "ops/selftest/conformance.h"

#include <fmt/core.h>

namespace tandem::selftest {

Staged::Staged(const Case& test, ops::Backend& device, FaultHandler on_fault, std::optional<unsigned> forms)
    : test_(test), on_fault_(std::move(on_fault)), stage_(device, test.rows, forms.value_or(forms_in_use(device))) {}

Planes Staged::run(Batching batching) {
    const std::string label =
        fmt::format("{}; {} rows in calls of {}: ", test_.description, batching.rows, batching.rows_per_call);
    try {
        if (!call_) call_ = test_.set_up(stage_);
        Result result = stage_.run(call_, batching);
        for (const std::string& fault : result.faults) on_fault_(label + fault);
        return std::move(result.planes);
    } catch (const std::exception& error) {
        on_fault_(label + error.what());
        return {};
    }
}

bool Staged::compare(const std::string& against, const Planes& got, const Planes& want,
                     std::optional<Tolerance> tolerance) const {
    int compared = 0;
    bool alike = true;
    for (const Plane& plane : got) {
        const Plane* wanted = find_plane(want, plane.name);
        if (wanted == nullptr) continue;
        ++compared;
        const std::string text = tolerance ? excess_error(plane, *wanted, *tolerance) : bit_difference(plane, *wanted);
        if (text.empty()) continue;
        on_fault_(fmt::format("{}; {}:\n{}", test_.description, against, text));
        alike = false;
    }
    if (compared == 0) on_fault_(test_.description + ": nothing to compare");
    return alike && compared > 0;
}

}  // namespace tandem::selftest
