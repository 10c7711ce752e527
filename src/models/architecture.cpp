#include "models/architecture.h"

namespace tandem::models {

uint64_t Architecture::bytes_per_token(int position, int routes) const {
    uint64_t total = 0;
    for (const WeightSpec& spec : weights()) {
        if (spec.read_from == WeightSpec::never || position < spec.read_from) continue;
        const gguf::Tensor& tensor = *spec.tensor;
        total += spec.use == ops::Use::Experts ? tensor.bytes / tensor.dims[2] * routes : tensor.bytes;
    }
    return total;
}

uint64_t Architecture::routed_expert_bytes() const {
    uint64_t total = 0;
    for (const WeightSpec& spec : weights()) total += spec.use == ops::Use::Experts ? spec.tensor->bytes : 0;
    return total;
}

std::vector<gguf::TensorType> Architecture::matrix_types() const {
    std::vector<gguf::TensorType> types;
    for (const ops::Use use : {ops::Use::Product, ops::Use::Experts}) {
        for (const WeightSpec& spec : weights()) {
            if (spec.use != use) continue;
            std::erase(types, spec.tensor->type);
            types.push_back(spec.tensor->type);
        }
    }
    return types;
}

}  // namespace tandem::models
