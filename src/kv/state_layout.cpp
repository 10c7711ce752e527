#include "kv/state_layout.h"
#include "ops/deepseek/key_bytes.h"

namespace tandem::models {

StateLayout::StateLayout(const Config& config, const ops::Backend& backend)
    : page_bytes(ops::page_tokens * sizeof(int32_t)) {
    const auto ring = [&](int entry_bytes, int positions) {
        const ops::deepseek::RingBuffer recent{nullptr, ring_bytes, entry_bytes, positions + rollback_slack};
        ring_bytes += size_t(entry_bytes) * recent.slots;
        return recent;
    };
    const auto paged = [&](int entry_bytes, int ratio) {
        const ops::deepseek::Compressed rows{page_bytes, entry_bytes, ratio};
        page_bytes += round_up<size_t>(size_t(entry_bytes) * (ops::page_tokens / ratio), 16);
        return rows;
    };
    for (const LayerConfig& layer : config.layers) {
        // At ratio 4 a row pools two groups, and a position has channels for both.
        const int groups = layer.ratio == 4 ? 2 : 1;
        const auto projections = [&](int width) {
            return ring(2 * groups * width * int(sizeof(float)), groups * layer.ratio);
        };
        LayerState& state = layers.emplace_back();
        state.window = ring(ops::deepseek::key_bytes(backend), config.window);
        if (layer.ratio != 0) {
            state.projections = projections(ops::deepseek::head_width);
            state.keys = paged(ops::deepseek::key_bytes(backend), layer.ratio);
        }
        if (layer.ratio == 4) {
            state.index_projections = projections(ops::deepseek::index_width);
            state.index_keys = paged(ops::deepseek::index_key_bytes(backend), layer.ratio);
        }
    }
}

}  // namespace tandem::models
