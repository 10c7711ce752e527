#include "placement/layout.h"

#include <algorithm>

namespace tandem::placement {

std::vector<uint64_t> Workload::expert_bytes() const {
    std::vector<uint64_t> bytes;
    for (const ExpertLayer& layer : layers) bytes.push_back(layer.expert_bytes());
    return bytes;
}

uint64_t Workload::largest_expert() const { return std::ranges::max(expert_bytes()); }

backend::Limits Workload::limits() const {
    return {.rows = rows,
            .width = width(),
            .vocabulary = 1,
            .experts = experts(),
            .experts_used = routes,
            .expert_width = int(layers[0].parts[0]->dims[1])};
}

unsigned Workload::input_forms(const backend::Backend& backend) const {
    unsigned forms = 0;
    for (const ExpertLayer& layer : layers)
        for (const int part : {0, 1}) forms |= backend.forms_for(layer.parts[part]->type, backend::Use::Experts);
    return forms;
}

}  // namespace tandem::placement
