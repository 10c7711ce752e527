#include "models/deepseek4/state.h"

namespace tandem::models::deepseek4 {

ops::deepseek::RingBuffer State::add_ring(const char* name, int entry_bytes, int positions, int group) {
    const kv::StateSpec::Part part = spec.add_ring(name, int(layers.size()) - 1, entry_bytes, positions, group);
    return {nullptr, part.offset, entry_bytes, part.slots};
}

ops::deepseek::Compressed State::add_paged(const char* name, int entry_bytes, int ratio) {
    return {spec.add_paged(name, int(layers.size()) - 1, entry_bytes, ratio).offset, entry_bytes, ratio};
}

State lay_out_state(const Config& config, const ops::DeviceSpec& device) {
    const int key_bytes = ops::deepseek::window_key_bytes(device, Version::V4);
    State state;
    for (const LayerConfig& layer : config.layers) {
        const int ratio = layer.ratio;
        // At ratio 4 a row pools two groups, and a position has channels for both.
        const int groups = ratio == 4 ? 2 : 1;
        const auto projections = [&](const char* name, int width) {
            return state.add_ring(name, 2 * groups * width * int(sizeof(float)), groups * ratio, ratio);
        };
        LayerState& own = state.layers.emplace_back();
        own.window = state.add_ring("window", key_bytes, config.window);
        if (ratio != 0) own.projections = projections("projections", head_width);
        if (ratio == 4) own.index_projections = projections("index projections", index_width);
        if (ratio != 0) own.keys = state.add_paged("compressed keys", key_bytes, ratio);
        if (ratio == 4) own.index_keys = state.add_paged("index keys", ops::deepseek::index_key_bytes(device), ratio);
    }
    return state;
}

}  // namespace tandem::models::deepseek4
