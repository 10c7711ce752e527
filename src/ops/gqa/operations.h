// Grouped-query attention over a paged KV cache, for any model with RoPE and heads of 64 or 128.
//
// rope(x, p) rotates each pair of adjacent values (2i, 2i + 1) of a head by p · frequencies[i]; see Rotation. That is
// the order in which llama.cpp's converter leaves the query and key weights.
#pragma once

#include <string_view>

#include "ops/activations.h"
#include "ops/device_spec.h"
#include "ops/gqa/limits.h"
#include "ops/rows.h"

namespace tandem::ops::gqa {

// One layer's part of every page: [head][keys, then values][page_tokens][head_width]. The fast back ends store
// binary16, and the reference stores floats.
struct KvCache {
    size_t page_offset = 0;
    int heads = 0;
    int head_width = 0;
    int entry_bytes = 0;  // of one head's key or value

    [[nodiscard]] TANDEM_PORTABLE int width() const { return heads * head_width; }
    [[nodiscard]] TANDEM_PORTABLE size_t plane_bytes() const { return size_t(page_tokens) * entry_bytes; }
    [[nodiscard]] TANDEM_PORTABLE size_t bytes() const { return 2 * heads * plane_bytes(); }  // in each page
    [[nodiscard]] TANDEM_PORTABLE size_t head_offset(int head) const { return page_offset + 2 * head * plane_bytes(); }
    TANDEM_PORTABLE std::byte* key(const Row& row, int head, int position) const {
        return row.pages[position / page_tokens] + head_offset(head) + size_t(position % page_tokens) * entry_bytes;
    }
    TANDEM_PORTABLE std::byte* value(const Row& row, int head, int position) const {
        return key(row, head, position) + plane_bytes();
    }
};

// The `entry_bytes` of a KvCache on this device.
inline int entry_bytes(const DeviceSpec& device, int head_width) {
    return head_width * int(device.float_state() ? sizeof(float) : sizeof(uint16_t));
}

// Writes binary16(rope(key, position)) and binary16(value) of each row to the cache. The rounding saturates.
struct AppendKv {
    static constexpr std::string_view name = "gqa append_kv";

    Rows rows;
    FloatRows keys, values;  // cache.heads · head_width wide
    const uint64_t* frequencies;
    KvCache cache;
};

// out_h = Σ_p softmax_p(scale · rope(query_h, position) · key_p) · value_p, over the positions up to the row's own.
// Query head h reads the cache's head h / (heads / cache.heads). The step's rows must have been appended already.
// Entries beyond a run's last position may hold anything. A captured graph must not write those before its first.
struct Attend {
    static constexpr std::string_view name = "gqa attend";

    Rows rows;
    FloatRows queries;  // heads · head_width wide
    int heads;
    const uint64_t* frequencies;
    float scale;
    KvCache cache;
    Activations out;

    // The query heads that share a KV head.
    [[nodiscard]] TANDEM_PORTABLE int group() const { return heads / cache.heads; }
    [[nodiscard]] uint64_t bytes_read_at(int position) const {
        return uint64_t(position + 1) * 2 * cache.heads * cache.entry_bytes;
    }
};

}  // namespace tandem::ops::gqa
