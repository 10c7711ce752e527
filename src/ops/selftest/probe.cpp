#include "ops/selftest/probe.h"

#include "ops/core/cases/cases.h"

namespace tandem::selftest {
namespace {

ops::Limits probe_limits(ops::Limits model) {
    model.rows = Probe::max_rows;
    model.context = Probe::max_context;
    if (model.approximate_weights > 0) model.approximate_weights = case_approximate_weights;
    return model;
}

}  // namespace

Probe::Probe(ops::Backend& device, const ops::Limits& model) : limits(probe_limits(model)), device_(device) {
    device.prepare(limits);
}

void Probe::add(const Case& test) {
    Stage stage(device_, test.rows, ops::floats);
    const Call call = test.set_up(stage);
    const int decoded = std::min(test.rows, few_rows);
    for (const Batching batching : {Batching{test.rows, test.rows}, {decoded, decoded}, {1, 1}})
        for (const Plane& plane : stage.run(call, batching).planes) hash_.add(std::as_bytes(std::span(plane.values)));
}

}  // namespace tandem::selftest
