#include "ops/selftest/selftest.h"
#include "ops/selftest/cases.h"

namespace tandem::selftest {

namespace {

// No case of the short form is larger.
constexpr int short_form_rows = 130, short_form_context = 2048;

std::vector<const Suite*> suites_for(const ops::Limits& model) {
    std::vector<const Suite*> suites{&core_suite};
    if (model.deepseek) suites.push_back(&deepseek_suite);
    if (model.gqa) suites.push_back(&gqa_suite);
    suites.push_back(&exchange_suite);
    return suites;
}

// Approximate products need the vendor's library, so only their own subject prepares for them.
ops::Limits exact_case_limits() {
    ops::Limits limits = case_limits;
    limits.approximate_weights = 0;
    return limits;
}

}  // namespace

void run_all(ops::Backend& device, const std::function<void(const Outcome&)>& report) {
    Conformance test(device, exact_case_limits());
    for (const Suite* suite : suites_for(case_limits))
        for (const Subject& subject : suite->subjects) report(test.conduct(subject.name, subject.cases));
}

Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types) {
    return run_short_form(device, types, case_limits);
}

Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types, const ops::Limits& model) {
    ops::Limits limits = exact_case_limits();
    limits.rows = short_form_rows;
    limits.context = short_form_context;
    return Conformance(device, limits).conduct("the short form", [&](Conformance& test) {
        for (const Suite* suite : suites_for(model)) suite->short_form(test, types);
    });
}

}  // namespace tandem::selftest
