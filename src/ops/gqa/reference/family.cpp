#include "ops/gqa/reference/family.h"

#include <algorithm>
#include <cmath>

#include "formats/quant/half.h"
#include "ops/core/reference/vectors.h"
#include "ops/gqa/operations.h"

namespace tandem::ops::gqa::reference {
namespace {

using namespace ops::reference;

Span entry_at(std::byte* entry, const KvCache& cache) {
    return {reinterpret_cast<float*>(entry), size_t(cache.head_width)};
}

View head_of(const FloatRows& rows, int row, int head, const KvCache& cache) {
    return part(rows.data + size_t(row) * rows.stride, head, cache.head_width);
}

void append_kv(const AppendKv& op, const Options& options) {
    for (int index = 0; index < op.rows.count; ++index) {
        const Row& row = op.rows.at[index];
        for (int head = 0; head < op.cache.heads; ++head) {
            const Span key = entry_at(op.cache.key(row, head, row.position), op.cache);
            const Span value = entry_at(op.cache.value(row, head, row.position), op.cache);
            std::ranges::copy(head_of(op.keys, index, head, op.cache), key.begin());
            std::ranges::copy(head_of(op.values, index, head, op.cache), value.begin());
            rotate(key, op.frequencies, row.position);
            if (!options.cache_rounding) continue;
            for (const Span entry : {key, value})
                for (float& x : entry) x = quant::half_to_float(quant::float_to_half(x));
        }
    }
}

// The sums over positions are doubles, because a float's error would grow with the context.
void attend_with_head(const Attend& op, int index, int head) {
    const Row& row = op.rows.at[index];
    const int kv_head = head / op.group();
    Vector query = copy_of(head_of(op.queries, index, head, op.cache));
    rotate(query, op.frequencies, row.position);

    Vector scores(row.position + 1);
    for (int position = 0; position <= row.position; ++position)
        scores[position] = op.scale * dot(query, entry_at(op.cache.key(row, kv_head, position), op.cache));
    const float largest = std::ranges::max(scores);

    double total = 0;
    std::vector<double> sums(query.size());
    for (int position = 0; position <= row.position; ++position) {
        const double weight = std::exp(scores[position] - largest);
        const View value = entry_at(op.cache.value(row, kv_head, position), op.cache);
        total += weight;
        for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * value[i];
    }
    const Span out = part(row_of(op.out, index).data(), head, sums.size());
    for (size_t i = 0; i < sums.size(); ++i) out[i] = float(sums[i] / total);
}

void attend(const Attend& op) {
    for_each_in_parallel(op.rows.count * op.heads,
                         [&](int task) { attend_with_head(op, task / op.heads, task % op.heads); });
}

}  // namespace

void add_kernels(KernelTable& table, const ops::reference::Options& options) {
    table.add<AppendKv>([options](const AppendKv& op) { append_kv(op, options); });
    table.add<Attend>(attend);
}

}  // namespace tandem::ops::gqa::reference
