// The cases of select_keys and attend, on histories that the case writes, so that every back end has the same keys.
#include <fmt/core.h>

#include <algorithm>

#include "ops/core/reference/vectors.h"
#include "ops/deepseek/cases/cases.h"
#include "ops/deepseek/cases/keys.h"
#include "ops/deepseek/key_bytes.h"
#include "ops/deepseek/reference/rounding.h"

namespace tandem::selftest {
namespace {

using namespace ops;
using namespace ops::deepseek;

// Calls write(index, entry) for each compressed row that a sequence's last position sees.
void write_history(const Sequences& sequences, const Compressed& rows,
                   const std::function<void(int, std::span<std::byte>)>& write) {
    for (const Row& start : sequences.starts())
        for (int index = 0; index < rows.visible(start.run_end - 1); ++index)
            if (!Sequences::is_alias(start, index * rows.ratio))
                write(index, {rows.entry(start, index), size_t(rows.entry_bytes)});
}

size_t page_bytes(const Compressed& rows) {
    return rows.ratio == 0 ? 0 : size_t(rows.entry_bytes) * (page_tokens / rows.ratio);
}

// A query that RoPE and the Hadamard transform take well clear of every FP4 boundary. No float noise can then flip a
// code, so the selection must be exactly the reference's.
Floats decisive_query(Random& random, const uint64_t* frequencies, int position, Version version) {
    constexpr float levels[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 5.6F};
    Floats query(index_width);
    for (size_t begin = 0; begin < query.size(); begin += 32) {
        const float scale = random.below(16) == 0 ? 8 : float(1 << random.below(2)) / 4;
        for (size_t i = 0; i < 32; ++i) {
            const float level = levels[i == 0 ? 6 : random.below(8)] + random.uniform(-0.2F, 0.2F);
            query[begin + i] = random.below(2) == 0 ? level * scale : -level * scale;
        }
    }
    if (version == Version::V4) deepseek::reference::hadamard(query);
    ops::reference::rotate(std::span(query).last(rotated_width), frequencies, -position);
    return query;
}

Call set_up_select(Stage& stage, const SelectShape& shape) {
    const Compressed keys{Sequences::first_offset, ops::deepseek::index_key_bytes(stage.device), shape.ratio};
    const Version version = shape.ratio == 4 ? Version::V4 : Version::V41;
    const Sequences& sequences = Sequences::on(stage, shape.step, {0, page_bytes(keys), shape.context});
    Random random(shape.heads + shape.top_k);
    write_history(sequences, keys, [&](int, std::span<std::byte> entry) {
        Random source(shape.distinct_keys > 0 ? random.below(shape.distinct_keys) : random.bits());
        write_index_key(source.activations(index_width), entry);
    });

    const std::vector<uint64_t> frequencies = rope_frequencies(rotated_width);
    Floats queries;
    for (const Row& row : sequences.rows) {
        for (int head = 0; head < shape.heads; ++head) {
            const Floats query = decisive_query(random, frequencies.data(), row.position, version);
            queries.insert(queries.end(), query.begin(), query.end());
        }
    }
    const SelectKeys whole{
        {},
        stage.put_rows(queries, shape.heads * index_width),
        stage.put_rows(random.normals(sequences.rows.size() * shape.heads, shape.weight_scale), shape.heads),
        shape.heads,
        keys,
        stage.put(frequencies),
        shape.top_k,
        stage.output<int32_t>("selected", shape.top_k),
        version,
        {shape.candidate_blocks > 0 ? stage.put(std::vector<int32_t>(sequences.rows.size() * shape.candidate_blocks))
                                    : nullptr,
         shape.candidate_blocks, 8, true}};
    // The limited selection weighs the heads otherwise, so it would like keys that are no candidates.
    SelectKeys limited = whole;
    if (shape.candidate_blocks > 0) {
        limited.head_weights = stage.put_rows(random.normals(sequences.rows.size() * shape.heads), shape.heads);
        limited.selected = stage.output<int32_t>("selected among candidates", shape.top_k);
        limited.candidates.listed_here = false;
    }

    // What follows a short list is not defined.
    stage.after_run([whole, &sequences](Batching batching, Result& result) {
        for (int row = 0; row < batching.rows; ++row)
            for (int k = whole.keys.visible(sequences.rows[row].position); k < whole.top_k; ++k)
                for (Plane& plane : result.planes) plane.values[size_t(row) * whole.top_k + k] = -1;
    });
    return [whole, limited, &stage, &sequences](Slice slice) {
        const auto select = [&](SelectKeys op) {
            op.rows = sequences.on_device(slice);
            op.queries = slice.of(op.queries);
            op.head_weights = slice.of(op.head_weights);
            op.selected = slice.of(op.selected, op.top_k);
            op.candidates.blocks = slice.of(op.candidates.blocks, op.candidates.count);
            stage.device.run(op);
        };
        select(whole);
        if (limited.candidates.blocks != nullptr) select(limited);
    };
}

// Ascending lists with poison after them.
std::vector<int32_t> random_selection(Random& random, const Sequences& sequences, const Compressed& keys, int top_k) {
    std::vector<int32_t> selected(sequences.rows.size() * top_k, -1);
    for (size_t row = 0; row < sequences.rows.size(); ++row) {
        const int visible = keys.visible(sequences.rows[row].position);
        const int count = std::min(top_k, visible);
        const auto list = std::span(selected).subspan(row * top_k, count);
        for (int32_t& index : list) index = random.below(visible - count + 1);
        std::sort(list.begin(), list.end());
        for (int k = 0; k < count; ++k) list[k] += k;
    }
    return selected;
}

Call set_up_attend(Stage& stage, const AttendShape& shape) {
    const int key_bytes = window_key_bytes(stage.device, shape.version);
    const auto write_window = shape.version == Version::V4 ? write_key : write_window_key;
    const auto write_compressed = shape.version == Version::V4 ? write_key : write_compressed_row;
    Attend whole{};
    whole.version = shape.version;
    whole.window = {nullptr, Sequences::first_offset, key_bytes, shape.window + 7};
    whole.window_length = shape.window;
    whole.compressed = {Sequences::first_offset, compressed_key_bytes(stage.device, shape.version), shape.ratio};
    const Sequences& sequences = Sequences::on(
        stage, shape.step, {size_t(key_bytes) * whole.window.slots, page_bytes(whole.compressed), shape.context});
    const size_t rows = sequences.rows.size();

    Random random(shape.heads + rows);
    for (const Row& start : sequences.starts())
        for (int position = std::max(0, start.position - shape.window + int(!shape.sees_run));
             position < start.position; ++position)
            write_window(random.activations(head_width), {whole.window.ring_entry(start, position), size_t(key_bytes)});
    write_history(sequences, whole.compressed,
                  [&](int, std::span<std::byte> entry) { write_compressed(random.activations(head_width), entry); });
    std::vector<std::byte> fresh(rows * key_bytes);
    for (size_t row = 0; row < rows; ++row)
        write_window(random.activations(head_width), std::span(fresh).subspan(row * key_bytes, key_bytes));
    whole.window.fresh = stage.put(fresh);

    if (shape.top_k > 0) whole.selected = stage.put(random_selection(random, sequences, whole.compressed, shape.top_k));
    whole.top_k = shape.top_k > 0 ? shape.top_k : deepseek_case_limits.index_top_k;
    whole.sees_run = shape.sees_run;
    whole.heads = shape.heads;
    // Without a norm, larger queries would leave one key all the weight.
    const size_t query_values = rows * shape.heads * head_width;
    whole.queries = stage.put_rows(
        shape.version == Version::V4 ? random.activations(query_values) : random.normals(query_values, 0.7F),
        shape.heads * head_width);
    // One sink outweighs all the keys, and one is nothing beside them.
    Floats sinks = random.normals(std::max(shape.heads, 3), 2, 2);
    sinks.at(1) = 14;
    sinks.at(2) = -100;
    whole.sinks = stage.put(sinks);
    whole.frequencies = stage.put(rope_frequencies(rotated_width));
    whole.epsilon = 0.05F;
    whole.out = stage.output_activations(shape.heads * head_width);
    // The tolerance cannot tell whether the result was rounded. An E4M3 number has four significant bits.
    if (shape.version == Version::V41)
        stage.after_run([](Batching, Result& result) {
            if (!std::ranges::all_of(result.planes.front().values, [](float x) { return bits_of(x) << 12 == 0; }))
                result.faults.emplace_back("the result is not rounded to FP8");
        });

    return [whole, &stage, &sequences](Slice slice) {
        Attend op = whole;
        op.rows = sequences.on_device(slice);
        op.queries = slice.of(op.queries);
        op.window.fresh = op.window.fresh_entry(slice.first);
        op.selected = slice.of(op.selected, op.top_k);
        op.out = slice.of(op.out);
        stage.device.run(op);
        stage.device.run(AppendKv{op.rows, {op.window, {}, {}}});
    };
}

}  // namespace

Case select_case(const SelectShape& shape) {
    return {fmt::format("select_keys, {} heads, top {}, {}, {} distinct keys, weights near {}, context {}", shape.heads,
                        shape.top_k, describe(shape.step), shape.distinct_keys, shape.weight_scale, shape.context),
            row_count(shape.step), [shape](Stage& stage) { return set_up_select(stage, shape); }};
}

Case attend_case(const AttendShape& shape) {
    return {fmt::format("attend, {} heads, window {}, ratio {}, top {}, {}, context {}", shape.heads, shape.window,
                        shape.ratio, shape.top_k, describe(shape.step), shape.context),
            row_count(shape.step), [shape](Stage& stage) { return set_up_attend(stage, shape); }};
}

}  // namespace tandem::selftest
