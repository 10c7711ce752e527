// The mixture of experts: choosing routes, and running them.
#include <algorithm>
#include <cmath>

#include "ops/core/checks.h"
#include "ops/core/reference/family.h"
#include "ops/core/reference/products.h"

namespace tandem::ops::reference {
namespace {

// ln(1 + e^z), in a form that cannot overflow.
float softplus(float z) { return std::max(z, 0.0F) + std::log1p(std::exp(-std::fabs(z))); }

void swiglu(Span out, View gate, View up, float clamp) {
    for (size_t i = 0; i < out.size(); ++i) {
        const float bounded_gate = std::min(gate[i], clamp);
        out[i] = bounded_gate * sigmoid(bounded_gate) * std::clamp(up[i], -clamp, clamp);
    }
}

std::vector<int> choose_experts(const Route& op, int token, View affinities) {
    if (op.table != nullptr) {
        const auto listed = part(op.table, token, op.used);
        return {listed.begin(), listed.end()};
    }
    Vector scores = copy_of(affinities);
    if (op.bias != nullptr) add_scaled(scores, 1, {op.bias, scores.size()});
    return best_of(scores, op.used);
}

void route_by_affinity(const Route& op, int row) {
    Vector affinities = copy_of(row_of(op.logits, row, op.experts));
    for (float& value : affinities) value = std::sqrt(softplus(value));
    const std::vector<int> chosen = choose_experts(op, op.rows.at[row].token, affinities);

    float sum = 0;
    for (const int expert : chosen) sum += affinities[expert];
    const float divisor = op.normalise ? std::max(sum, op.least_total) : 1;
    for (int k = 0; k < op.used; ++k) {
        part(op.chosen, row, op.used)[k] = chosen[k];
        part(op.weights, row, op.used)[k] = op.scale * affinities[chosen[k]] / divisor;
    }
}

void route_by_softmax(const Route& op, int row) {
    const View logits = row_of(op.logits, row, op.experts);
    const std::vector<int> chosen = best_of(logits, op.used);
    const Span weights = part(op.weights, row, op.used);
    for (int k = 0; k < op.used; ++k) {
        part(op.chosen, row, op.used)[k] = chosen[k];
        weights[k] = logits[chosen[k]];
    }
    softmax(weights);
    for (float& weight : weights) weight *= op.scale;
}

void run_expert(const RunExperts& op, int expert, std::span<const View> inputs, std::span<const Span> outputs) {
    const auto own = [&](const Matrix& all) {
        return Matrix{all.place_of(expert),    all.type, all.inputs, all.outputs, 1, all.role, nullptr,
                      all.codebooks_of(expert)};
    };
    std::vector<Vector> gates(inputs.size(), Vector(op.down.inputs));
    std::vector<Vector> ups = gates;
    std::vector<Vector> hidden = gates;
    apply(own(op.gate), inputs, std::vector<Span>(gates.begin(), gates.end()));
    apply(own(op.up), inputs, std::vector<Span>(ups.begin(), ups.end()));
    for (size_t i = 0; i < inputs.size(); ++i) swiglu(hidden[i], gates[i], ups[i], op.clamp);
    apply(own(op.down), std::vector<View>(hidden.begin(), hidden.end()), outputs);
}

}  // namespace

void route(const Route& op) {
    for (int row = 0; row < op.rows.count; ++row) {
        op.scoring == Scoring::Softmax ? route_by_softmax(op, row) : route_by_affinity(op, row);
        if (op.pads(row)) std::ranges::fill(part(op.chosen, row, op.used), no_expert);
    }
}

void activate(const Activate& op) {
    const int width = op.out.width;
    for (int row = 0; row < op.rows; ++row)
        swiglu(row_of(op.out, row), row_of(op.gate, row, width), row_of(op.up, row, width), op.clamp);
}

void run_experts(const RunExperts& op) {
    check_input("run_experts", op.input, op.gate, floats);
    for (int expert = 0; expert < op.gate.count; ++expert) {
        std::vector<View> inputs;
        std::vector<Span> outputs;
        for (int route = 0; route < op.rows * op.used; ++route) {
            if (op.chosen[route] != expert) continue;
            inputs.emplace_back(row_of(op.input, route / op.used));
            outputs.push_back(part(op.out, route, op.input.width));
        }
        if (!inputs.empty()) run_expert(op, expert, inputs, outputs);
    }
    if (op.beside != nullptr) multiply(*op.beside);
}

}  // namespace tandem::ops::reference
