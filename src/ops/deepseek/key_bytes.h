// The size of one entry of DeepSeek's KV cache on a device.
#pragma once

#include "ops/deepseek/packed_keys.h"
#include "ops/device_spec.h"

namespace tandem::ops::deepseek {

inline int window_key_bytes(const DeviceSpec& spec, Version version) {
    if (spec.float_state()) return head_width * sizeof(float);
    return version == Version::V4 ? sizeof(PackedKey) : sizeof(PackedWindowKey);
}

inline int compressed_key_bytes(const DeviceSpec& spec, Version version) {
    return version == Version::V4 || spec.float_state() ? window_key_bytes(spec, version) : int(sizeof(PackedRow));
}

inline int index_key_bytes(const DeviceSpec& spec) {
    return spec.float_state() ? index_width * sizeof(float) : sizeof(PackedIndexKey);
}

}  // namespace tandem::ops::deepseek
