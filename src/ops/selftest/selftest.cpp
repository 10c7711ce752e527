#include "ops/selftest/selftest.h"
#include "ops/selftest/cases.h"
#include "ops/selftest/long_graph.h"

namespace tandem::selftest {

namespace {

// No case of the short form is larger.
constexpr int short_form_rows = 130, short_form_context = 2048;

// Approximate products need the vendor's library, so only their own subject prepares for them.
ops::Limits exact_case_limits() {
    ops::Limits limits = case_limits;
    limits.approximate_weights = 0;
    return limits;
}

ops::Limits short_form_limits() {
    ops::Limits limits = exact_case_limits();
    limits.rows = short_form_rows;
    limits.context = short_form_context;
    return limits;
}

}  // namespace

Suites suites_for(const ops::Limits& model) {
    Suites suites{&core_suite};
    if (model.deepseek)
        suites.push_back(model.deepseek->version == Version::V4 ? &deepseek_suite : &deepseek_v41_suite);
    if (model.gqa) suites.push_back(&gqa_suite);
    suites.push_back(&exchange_suite);
    return suites;
}

Suites all_suites() { return {&core_suite, &deepseek_suite, &deepseek_v41_suite, &gqa_suite, &exchange_suite}; }

void run_all(ops::Backend& device, const std::function<void(const Outcome&)>& report) {
    Conformance test(device, exact_case_limits());
    for (const Suite* suite : all_suites())
        for (const Subject& subject : suite->subjects) report(test.conduct(subject.name, subject.cases));
    report(run_long_graph(device));
}

Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types, const Suites& suites) {
    return Conformance(device, short_form_limits()).conduct("the short form", [&](Conformance& test) {
        for (const Suite* suite : suites) suite->short_form(test, types);
    });
}

Outcome run_long_graph(ops::Backend& device) {
    return Conformance(device, short_form_limits()).conduct("a long graph", test_long_graph);
}

Digest probe_arithmetic(ops::Backend& device, const ops::Limits& model, std::span<const gguf::TensorType> types) {
    Probe probe(device, model);
    for (const Suite* suite : suites_for(model))
        if (suite->probe != nullptr) suite->probe(probe, types);
    return probe.finish();
}

}  // namespace tandem::selftest
