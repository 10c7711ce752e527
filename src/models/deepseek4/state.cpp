#include "models/deepseek4/state.h"

namespace tandem::models::deepseek4 {

State::State(const Config& config, const ops::DeviceSpec& device) {
    const int key_bytes = ops::deepseek::key_bytes(device);
    for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
        const int ratio = config.layers[layer].ratio;
        const auto ring = [&](const char* name, int entry_bytes, int positions, int group = 0) {
            const kv::StateSpec::Part part = spec.add_ring(name, layer, entry_bytes, positions, group);
            return ops::deepseek::RingBuffer{nullptr, part.offset, entry_bytes, part.slots};
        };
        const auto paged = [&](const char* name, int entry_bytes) {
            return ops::deepseek::Compressed{spec.add_paged(name, layer, entry_bytes, ratio).offset, entry_bytes,
                                             ratio};
        };
        // At ratio 4 a row pools two groups, and a position has channels for both.
        const int groups = ratio == 4 ? 2 : 1;
        const auto projections = [&](const char* name, int width) {
            return ring(name, 2 * groups * width * int(sizeof(float)), groups * ratio, ratio);
        };
        LayerState& state = layers.emplace_back();
        state.window = ring("window", key_bytes, config.window);
        if (ratio != 0) state.projections = projections("projections", head_width);
        if (ratio == 4) state.index_projections = projections("index projections", index_width);
        if (ratio != 0) state.keys = paged("compressed keys", key_bytes);
        if (ratio == 4) state.index_keys = paged("index keys", ops::deepseek::index_key_bytes(device));
    }
}

}  // namespace tandem::models::deepseek4
