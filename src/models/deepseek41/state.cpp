#include "models/deepseek41/state.h"

namespace tandem::models::deepseek41 {

deepseek4::State lay_out_state(const Config& config, const ops::DeviceSpec& device) {
    using namespace ops::deepseek;
    deepseek4::State state;
    state.spec.triangle = config.half_depth().triangle();
    Compressed keys, index_keys;
    for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
        const int ratio = config.layers[layer].ratio;
        deepseek4::LayerState& own = state.layers.emplace_back();
        own.window = state.add_ring("window", window_key_bytes(device, Version::V41), config.window);
        if (config.makes_rows(layer)) {
            // At ratio 1 no projection outlasts its step, so that ring buffer has no slots.
            own.projections.entry_bytes = ratio * head_width * int(sizeof(float));
            if (ratio == 2) own.projections = state.add_ring("projections", own.projections.entry_bytes, ratio, ratio);
            keys = state.add_paged("compressed keys", compressed_key_bytes(device, Version::V41), ratio);
            index_keys = state.add_paged("index keys", index_key_bytes(device), ratio);
        }
        if (ratio == 0) continue;
        own.keys = keys;
        own.index_keys = index_keys;
    }
    return state;
}

}  // namespace tandem::models::deepseek41
