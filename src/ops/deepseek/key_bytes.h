// The size of one entry of DeepSeek's KV cache on a device.
#pragma once

#include "ops/deepseek/packed_keys.h"
#include "ops/device_spec.h"

namespace tandem::ops::deepseek {

inline int key_bytes(const DeviceSpec& spec) {
    return spec.float_state() ? head_width * sizeof(float) : sizeof(PackedKey);
}

inline int index_key_bytes(const DeviceSpec& spec) {
    return spec.float_state() ? index_width * sizeof(float) : sizeof(PackedIndexKey);
}

}  // namespace tandem::ops::deepseek
