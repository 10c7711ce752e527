#include "models/network.h"

#include <algorithm>
#include <array>

namespace tandem::models {

std::vector<Batch> Batch::within(int reach) const {
    const auto is_near = [reach](int lead) { return lead <= reach; };
    if (std::ranges::all_of(leads, is_near)) return {*this};
    std::vector<Batch> parts;
    for (auto begin = leads.begin(); (begin = std::find_if(begin, leads.end(), is_near)) != leads.end();) {
        const auto end = std::find_if_not(begin, leads.end(), is_near);
        const auto first = int(begin - leads.begin());
        parts.push_back({ops, owners, {rows.at + first, int(end - begin), rows.context}, first_row + first, mode});
        begin = end;
    }
    return parts;
}

ops::Multiply Batch::multiply_op(const ops::Activations& input, std::span<const ops::Product> products,
                                 ops::Dependency after) const {
    return {rows.count, input, products, mode != PrefillMode::Exact, after};
}

void Batch::multiply(const ops::Activations& input, std::initializer_list<ops::Product> products,
                     ops::Dependency after) const {
    std::array<ops::Product, ops::max_products> present{};
    size_t count = 0;
    for (const ops::Product& product : products)
        if (product.matrix.outputs > 0) present.at(count++) = product;
    if (count > 0) ops.run(multiply_op(input, {present.data(), count}, after));
}

void Batch::multiply_and_round(const ops::Activations& input, const ops::Product& product,
                               const ops::Activations& rounded, ops::Dependency after) const {
    ops::Multiply op = multiply_op(input, {&product, 1}, after);
    op.rounded = rounded;
    ops.run(op);
}

void Batch::multiply_exactly(const ops::Activations& input, std::initializer_list<ops::Product> products) const {
    Batch exact = *this;
    exact.mode = PrefillMode::Exact;
    exact.multiply(input, products);
}

const int32_t* Batch::predict(const ops::Activations& input, const ops::Matrix& router, ops::Route route,
                              const StepBuffers& step) const {
    route.logits = step.prediction.logits;
    route.chosen = step.prediction.chosen;
    route.weights = step.prediction.weights;
    multiply(input, {{router, route.logits}});
    ops.run(route);
    return route.chosen;
}

ops::RunExperts Batch::dispatch(int layer, const ops::RunExperts& routed, const experts::Predictor& predictor) const {
    return owners != nullptr ? owners->dispatch(ops, layer, routed, predictor) : routed;
}

void Batch::combine(int layer, const ops::RunExperts& routed) const {
    if (owners != nullptr) owners->combine(ops, layer, routed);
}

}  // namespace tandem::models
