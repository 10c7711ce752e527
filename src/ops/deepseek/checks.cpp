#include "ops/deepseek/checks.h"
#include "base/error.h"
#include "ops/checks.h"
#include "ops/core/checks.h"

namespace tandem::ops::deepseek {

namespace {

void check_ratio(const char* operation, const Compressed& rows, std::initializer_list<int> supported) {
    if (std::ranges::count(supported, rows.ratio) == 0)
        refuse("{}: a compression ratio of {} is not supported", operation, rows.ratio);
}

void check_streams(const char* operation, int width, const SublayerOutput& finished = {}, const Taps& taps = {}) {
    check_width(operation, width);
    check_at_most(operation, "a width of", width, max_norm_width);
    check_at_most(operation, "a route count of", finished.routes_per_row, max_experts_used);
    for (const FloatRows& rows : {taps.mean, taps.collapsed})
        if (rows.data != nullptr) check_rows(operation, rows, width);
}

void check_entries(const char* operation, std::span<const RingBuffer> rings) {
    for (const RingBuffer& ring : rings)
        if (ring.entry_bytes % 16 != 0)
            refuse("{}: entries of {} bytes are not supported", operation, ring.entry_bytes);
}

}  // namespace

void check(const MixStreams& op) {
    check_streams("mix_streams", op.out.width, op.finished, op.taps);
    if (op.weights.outputs != stream_count && op.weights.outputs != stream_count + mixing_width)
        refuse("mix_streams: {} outputs are not supported", op.weights.outputs);
}

void check(const StoreKeys& op) {
    check_rows("store_keys", op.projected, head_width);
    for (const Compressed& rows : {op.attention.out, op.indexer.out})
        op.version == Version::V4 ? check_ratio("store_keys", rows, {0, 4, page_tokens})
                                  : check_ratio("store_keys", rows, {0});
}

void check(const SelectKeys& op) {
    check_rows("select_keys", op.queries, op.heads * index_width);
    check_rows("select_keys", op.head_weights, op.heads);
    check_ratio("select_keys", op.keys, {1, 2, 4});
    if (const Candidates& limit = op.candidates;
        limit.blocks != nullptr && (limit.count - 1) * limit.block_keys + 1 < op.top_k)
        refuse("select_keys: {} blocks of {} keys may not hold the best {}", limit.count, limit.block_keys, op.top_k);
}

void check(const Attend& op) {
    check_rows("attend", op.queries, op.heads * head_width);
    check_ratio("attend", op.compressed, {0, 1, 2, 4, page_tokens});
    if (op.out.width != op.heads * head_width)
        refuse("attend: {} heads do not fill an output of width {}", op.heads, op.out.width);
    check_at_most("attend", "a window of", op.window_length, op.window.slots + int(!op.sees_run));
}

void check(const AppendKv& op) { check_entries("append_kv", op.rings); }
void check(const SnapshotKv& op) { check_entries("snapshot_kv", op.rings); }

void check(const WeighStreams& op) {
    check_streams("weigh_streams", op.width);
    if (op.weights.outputs != coefficient_count)
        refuse("weigh_streams: {} outputs are not supported", op.weights.outputs);
}

void check(const MergeStreams& op) {
    check_streams("merge_streams", op.out.width, op.finished, op.taps);
    if (op.finished.exists() && op.coefficients == nullptr)
        refuse("merge_streams: a finished sublayer needs coefficients");
}

void check(const PoolRows& op) {
    check_ratio("pool_rows", op.out, {1, 2});
    if (op.latent.width != head_width) refuse("pool_rows: a latent of width {} is not supported", op.latent.width);
}

void check(const StoreIndexKeys& op) {
    check_rows("store_index_keys", op.projected, index_width);
    check_ratio("store_index_keys", op.out, {1, 2});
}

void check(const AddEngram& op) {
    check_streams("add_engram", op.width);
    check_rows("add_engram", op.projected, (stream_count + 1) * op.width);
}

}  // namespace tandem::ops::deepseek
