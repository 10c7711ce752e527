// The cases write the KV cache themselves, so that every back end attends to the same keys. All other bytes of the
// pages are NaN.
#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "formats/quant/half.h"
#include "ops/gqa/cases/cases.h"
#include "ops/gqa/operations.h"

namespace tandem::selftest {
namespace {

using ops::gqa::KvCache;

KvCache cache_on(const Stage& stage, int kv_heads, int head_width) {
    return {Sequences::first_offset, kv_heads, head_width, ops::gqa::entry_bytes(stage.device, head_width)};
}

bool holds_floats(const KvCache& cache) { return cache.entry_bytes == cache.head_width * int(sizeof(float)); }

void write_random_entry(Random& random, const KvCache& cache, std::byte* entry) {
    for (int i = 0; i < cache.head_width; ++i) {
        const uint16_t half = quant::float_to_half(random.normal());
        const float value = quant::half_to_float(half);
        if (holds_floats(cache))
            std::memcpy(entry + i * sizeof value, &value, sizeof value);
        else
            std::memcpy(entry + i * sizeof half, &half, sizeof half);
    }
}

void read_entry(const KvCache& cache, const std::vector<std::byte>& entry, Plane& to) {
    for (int i = 0; i < cache.head_width; ++i)
        to.values.push_back(holds_floats(cache)
                                ? read_unaligned<float>(&entry[i * sizeof(float)])
                                : quant::half_to_float(read_unaligned<uint16_t>(&entry[i * sizeof(uint16_t)])));
}

void read_appended(const KvCache& cache, const Sequences& sequences, int rows, const Plane& rounded_values,
                   Result& result) {
    Sequences::Snapshot pages(sequences);
    Plane keys{"cached keys", size_t(cache.width()), {}};
    Plane values{rounded_values.name, keys.width, {}};
    for (const ops::Row& row : std::span(sequences.rows).first(rows)) {
        for (int head = 0; head < cache.heads; ++head) {
            read_entry(cache, pages.take(cache.key(row, head, row.position), cache.entry_bytes), keys);
            read_entry(cache, pages.take(cache.value(row, head, row.position), cache.entry_bytes), values);
        }
    }
    pages.expect_rest_unchanged(result);
    if (const std::string difference = bit_difference(values, rounded_values); !difference.empty())
        result.faults.push_back("not the binary16 rounding of the input: " + difference);
    result.planes.push_back(std::move(keys));
}

Call set_up_gqa_append(Stage& stage, int kv_heads, int head_width, const Step& step) {
    const KvCache cache = cache_on(stage, kv_heads, head_width);
    const Sequences& sequences = Sequences::on(stage, step, {0, cache.bytes()});
    Random random(cache.width());
    Floats keys = random.activations(sequences.rows.size() * cache.width());
    Floats values = random.activations(keys.size());
    // The first row has values beyond binary16's range and among its subnormals.
    keys[2] = -1e6F;
    values[0] = 1e6F;
    values[1] = -65520;
    values[2] = 3e-7F;
    const ops::gqa::AppendKv whole{{},
                                   stage.put_rows(keys, cache.width()),
                                   stage.put_rows(values, cache.width()),
                                   stage.put(rope_frequencies(head_width)),
                                   cache};

    Plane rounded{"cached values", size_t(cache.width()), values};
    for (float& x : rounded.values) x = quant::half_to_float(quant::float_to_half(x));
    stage.after_run([cache, rounded, &sequences](Batching batching, Result& result) {
        read_appended(cache, sequences, batching.rows, rounded, result);
    });
    return [whole, &stage, &sequences](Slice slice) {
        ops::gqa::AppendKv op = whole;
        op.rows = sequences.on_device(slice);
        op.keys = slice.of(op.keys);
        op.values = slice.of(op.values);
        stage.device.run(op);
    };
}

Call set_up_gqa_attend(Stage& stage, const GqaShape& shape) {
    const KvCache cache = cache_on(stage, shape.kv_heads, shape.head_width);
    const Sequences& sequences = Sequences::on(stage, shape.step, {0, cache.bytes(), shape.context});
    Random random(shape.heads + sequences.rows.size());
    for (const ops::Row& start : sequences.starts()) {
        for (int position = 0; position < (shape.in_graph ? start.run_begin : start.run_end); ++position) {
            if (Sequences::is_alias(start, position)) continue;
            for (int head = 0; head < cache.heads; ++head) {
                write_random_entry(random, cache, cache.key(start, head, position));
                write_random_entry(random, cache, cache.value(start, head, position));
            }
        }
    }

    // The scale is not the usual 1 / sqrt(head_width), so that a kernel which assumes that one fails.
    const int width = shape.heads * shape.head_width;
    const ops::gqa::Attend whole{{},
                                 stage.put_rows(random.normals(sequences.rows.size() * width, 5), width),
                                 shape.heads,
                                 stage.put(rope_frequencies(shape.head_width)),
                                 shape.spread / 5 / std::sqrt(float(shape.head_width)),
                                 cache,
                                 stage.output_activations(width)};
    const ops::FloatRows fresh = stage.put_rows(random.normals(sequences.rows.size() * cache.width()), cache.width());
    return [whole, fresh, in_graph = shape.in_graph, &stage, &sequences](Slice slice) {
        ops::gqa::Attend op = whole;
        op.rows = sequences.on_device(slice);
        op.queries = slice.of(op.queries);
        op.out = slice.of(op.out);
        if (!in_graph) return stage.device.run(op);
        // The first attention only delays the append, so that a kernel which reads the step's keys too early finds NaN.
        stage.device.replay(0, [&] {
            stage.device.run(op);
            stage.device.run(ops::gqa::AppendKv{op.rows, slice.of(fresh), slice.of(fresh), op.frequencies, op.cache});
            stage.device.run(op);
        });
    };
}

}  // namespace

Case gqa_append_case(int kv_heads, int head_width, const Step& step) {
    return {fmt::format("gqa append_kv, {} heads of {}, {}", kv_heads, head_width, describe(step)), row_count(step),
            [=](Stage& stage) { return set_up_gqa_append(stage, kv_heads, head_width, step); }};
}

Case gqa_attend_case(const GqaShape& shape) {
    return {fmt::format("gqa attend, {} heads of {} on {} KV heads, {}, context {}, scores spread by {}", shape.heads,
                        shape.head_width, shape.kv_heads, describe(shape.step), shape.context, shape.spread),
            row_count(shape.step), [shape](Stage& stage) { return set_up_gqa_attend(stage, shape); }};
}

}  // namespace tandem::selftest
