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

ops::RunExperts Batch::dispatch(int layer, const ops::RunExperts& routed) const {
    return owners != nullptr ? owners->dispatch(ops, layer, routed) : routed;
}

void Batch::combine(int layer, const ops::RunExperts& routed) const {
    if (owners != nullptr) owners->combine(ops, layer, routed);
}

}  // namespace tandem::models
