#include "ops/deepseek/checks.h"
#include "base/error.h"
#include "ops/checks.h"
#include "ops/core/checks.h"

namespace tandem::ops::deepseek {

namespace {

void check_ratio(const char* operation, const Compressed& rows) {
    if (rows.ratio != 0 && rows.ratio != 4 && rows.ratio != page_tokens)
        refuse("{}: a compression ratio of {} is not supported", operation, rows.ratio);
}

void check_entries(const char* operation, std::span<const RingBuffer> rings) {
    for (const RingBuffer& ring : rings)
        if (ring.entry_bytes % 16 != 0)
            refuse("{}: entries of {} bytes are not supported", operation, ring.entry_bytes);
}

}  // namespace

void check(const MixStreams& op) {
    check_width("mix_streams", op.out.width);
    check_at_most("mix_streams", "a width of", op.out.width, max_norm_width);
    check_at_most("mix_streams", "a route count of", op.finished.routes_per_row, max_experts_used);
    for (const FloatRows& rows : {op.mean, op.collapsed})
        if (rows.data != nullptr) check_rows("mix_streams", rows, op.out.width);
    if (op.weights.outputs != stream_count && op.weights.outputs != stream_count + mixing_width)
        refuse("mix_streams: {} outputs are not supported", op.weights.outputs);
}

void check(const StoreKeys& op) {
    check_rows("store_keys", op.projected, head_width);
    check_ratio("store_keys", op.attention.out);
    check_ratio("store_keys", op.indexer.out);
}

void check(const SelectKeys& op) {
    check_rows("select_keys", op.queries, op.heads * index_width);
    check_rows("select_keys", op.head_weights, op.heads);
    if (op.keys.ratio != 4) refuse("select_keys: a compression ratio of {} is not supported", op.keys.ratio);
}

void check(const Attend& op) {
    check_rows("attend", op.queries, op.heads * head_width);
    check_ratio("attend", op.compressed);
    if (op.out.width != op.heads * head_width)
        refuse("attend: {} heads do not fill an output of width {}", op.heads, op.out.width);
    check_at_most("attend", "a window of", op.window_length, op.window.slots + int(!op.sees_run));
}

void check(const AppendKv& op) { check_entries("append_kv", op.rings); }
void check(const SnapshotKv& op) { check_entries("snapshot_kv", op.rings); }

}  // namespace tandem::ops::deepseek
