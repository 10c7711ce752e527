#include "ops/selftest/conformance.h"

#include <fmt/core.h>

#include <chrono>

#include "base/error.h"
#include "ops/backends/reference/reference.h"

namespace tandem::selftest {
namespace {

void compare_decode(Staged& ours, const Case& test, const Planes& whole) {
    const int rows = std::min(test.rows, 11);
    for (const int rows_per_call : {1, few_rows})
        ours.compare(fmt::format("calls of {} rows against one of {}", rows_per_call, test.rows),
                     ours.run({rows, rows_per_call}), whole);
}

}  // namespace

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

Conformance::Conformance(ops::Backend& target, const ops::Limits& prepared)
    : device(target), limits(prepared), reference_(ops::reference::make_backend({})) {
    device.prepare(limits);
    reference_->prepare(limits);
}

Outcome Conformance::conduct(const char* name, const std::function<void(Conformance&)>& cases) {
    const auto start = std::chrono::steady_clock::now();
    outcome_ = {name};
    try {
        cases(*this);
    } catch (const RunError& error) {
        outcome_.faults.emplace_back(error.what());
    }
    outcome_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return outcome_;
}

void Conformance::like_reference(const Case& test, Tolerance tolerance) {
    Staged ours = staged(test);
    ours.compare("against the reference", ours.run(), Staged(test, *reference_, on_fault()).run(), tolerance);
}

void Conformance::alike(const Case& test, const std::string& against, const Case& other) {
    Staged ours = staged(test);
    ours.compare(against, ours.run(), Staged(other, device, on_fault()).run());
}

void Conformance::in_any_batch(const Case& test, Tolerance tolerance) {
    Staged ours = staged(test);
    const Planes whole = ours.run();
    if (ours.compare("against the reference", whole, Staged(test, *reference_, on_fault()).run(), tolerance))
        compare_decode(ours, test, whole);
}

void Conformance::exactly(const Case& test, const Planes& want) {
    Staged ours = staged(test);
    const Planes whole = ours.run();
    if (ours.compare("against the written arithmetic", whole, want)) compare_decode(ours, test, whole);
}

FaultHandler Conformance::on_fault() {
    return [this](const std::string& fault) { outcome_.faults.push_back(fault); };
}

Staged Conformance::staged(const Case& test) {
    ++outcome_.cases;
    return {test, device, on_fault()};
}

}  // namespace tandem::selftest
