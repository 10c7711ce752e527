#include "models/network.h"

#include <array>

namespace tandem::models {

void Batch::multiply(const ops::Activations& input, std::initializer_list<ops::Product> products,
                     ops::Dependency after) const {
    std::array<ops::Product, ops::max_products> present{};
    size_t count = 0;
    for (const ops::Product& product : products)
        if (product.matrix.outputs > 0) present.at(count++) = product;
    if (count > 0)
        ops.run(ops::Multiply{rows.count, input, {present.data(), count}, mode != PrefillMode::Exact, after});
}

void Batch::multiply_exactly(const ops::Activations& input, std::initializer_list<ops::Product> products) const {
    Batch exact = *this;
    exact.mode = PrefillMode::Exact;
    exact.multiply(input, products);
}

bool Batch::divides(int layer) const { return owners != nullptr && layer < std::ssize(owners->workload().layers); }

ops::RunExperts Batch::dispatch(int layer, const ops::RunExperts& routed) const {
    return divides(layer) ? owners->dispatch(ops, layer, routed) : routed;
}

void Batch::combine(int layer, const ops::RunExperts& routed) const {
    if (divides(layer)) owners->combine(ops, layer, routed);
}

}  // namespace tandem::models
