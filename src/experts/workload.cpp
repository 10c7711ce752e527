#include "experts/workload.h"

#include <unistd.h>

#include <algorithm>

namespace tandem::experts {

int Workload::most_experts() const { return std::ranges::max(layers, {}, &ExpertLayer::experts).experts(); }

Hotness Workload::zero_hotness() const {
    Hotness zeros;
    for (const ExpertLayer& layer : layers) zeros.counts.emplace_back(layer.experts());
    return zeros;
}

std::vector<uint64_t> Workload::expert_bytes() const {
    std::vector<uint64_t> bytes;
    for (const ExpertLayer& layer : layers) bytes.push_back(layer.expert_bytes());
    return bytes;
}

uint64_t Workload::largest_expert() const { return std::ranges::max(expert_bytes()); }

bool Workload::is_resident() const {
    return std::ranges::all_of(
        layers, [](const ExpertLayer& layer) { return std::ranges::all_of(layer.parts, &gguf::Tensor::resident); });
}

std::vector<std::span<const std::byte>> Workload::mapped_pages() const {
    const auto page = uintptr_t(sysconf(_SC_PAGESIZE));
    std::vector<std::span<const std::byte>> tensors, runs;
    for (const ExpertLayer& layer : layers) {
        for (const gguf::Tensor* part : layer.parts) {
            const size_t before = reinterpret_cast<uintptr_t>(part->mapped) % page;
            tensors.emplace_back(part->mapped - before, round_up<size_t>(before + part->bytes, page));
        }
    }
    std::ranges::sort(tensors, {}, &std::span<const std::byte>::data);
    for (const std::span<const std::byte> pages : tensors) {
        const bool shares_a_page = !runs.empty() && pages.data() < runs.back().data() + runs.back().size();
        if (shares_a_page)
            runs.back() = {runs.back().data(), pages.data() + pages.size()};
        else
            runs.push_back(pages);
    }
    return runs;
}

ops::Limits Workload::limits() const {
    return {.rows = rows,
            .width = width(),
            .vocabulary = 1,
            .experts = most_experts(),
            .experts_used = routes,
            .expert_width = int(layers[0].parts[0]->dims[1])};
}

unsigned Workload::input_forms(const ops::DeviceSpec& backend) const {
    unsigned forms = 0;
    for (const ExpertLayer& layer : layers)
        for (const int part : {0, 1}) forms |= backend.forms_for(layer.parts[part]->type, ops::Use::Experts);
    return forms;
}

}  // namespace tandem::experts
