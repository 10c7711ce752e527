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
Floats decisive_query(Random& random, const uint64_t* frequencies, int position) {
    constexpr float levels[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 5.6F};
    Floats query(index_width);
    for (size_t begin = 0; begin < query.size(); begin += 32) {
        const float scale = random.below(16) == 0 ? 8 : float(1 << random.below(2)) / 4;
        for (size_t i = 0; i < 32; ++i) {
            const float level = levels[i == 0 ? 6 : random.below(8)] + random.uniform(-0.2F, 0.2F);
            query[begin + i] = random.below(2) == 0 ? level * scale : -level * scale;
        }
    }
    deepseek::reference::hadamard(query);
    ops::reference::rotate(std::span(query).last(rotated_width), frequencies, -position);
    return query;
}

Call set_up_select(Stage& stage, const SelectShape& shape) {
    const Compressed keys{Sequences::first_offset, ops::deepseek::index_key_bytes(stage.device), 4};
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
            const Floats query = decisive_query(random, frequencies.data(), row.position);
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
        stage.output<int32_t>("selected", shape.top_k)};

    // What follows a short list is not defined.
    stage.after_run([whole, &sequences](Batching batching, Result& result) {
        for (int row = 0; row < batching.rows; ++row)
            for (int k = whole.keys.visible(sequences.rows[row].position); k < whole.top_k; ++k)
                result.planes.front().values[size_t(row) * whole.top_k + k] = -1;
    });
    return [whole, &stage, &sequences](Slice slice) {
        SelectKeys op = whole;
        op.rows = sequences.on_device(slice);
        op.queries = slice.of(op.queries);
        op.head_weights = slice.of(op.head_weights);
        op.selected = slice.of(op.selected, op.top_k);
        stage.device.run(op);
    };
}

void write_random_key(Random& random, std::span<std::byte> entry) { write_key(random.activations(head_width), entry); }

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
    const int key_bytes = ops::deepseek::key_bytes(stage.device);
    Attend whole{};
    whole.window = {nullptr, Sequences::first_offset, key_bytes, shape.window + 7};
    whole.window_length = shape.window;
    whole.compressed = {Sequences::first_offset, key_bytes, shape.ratio};
    const Sequences& sequences = Sequences::on(
        stage, shape.step, {size_t(key_bytes) * whole.window.slots, page_bytes(whole.compressed), shape.context});
    const size_t rows = sequences.rows.size();

    Random random(shape.heads + rows);
    for (const Row& start : sequences.starts())
        for (int position = std::max(0, start.position - shape.window + int(!shape.sees_run));
             position < start.position; ++position)
            write_random_key(random, {whole.window.ring_entry(start, position), size_t(key_bytes)});
    write_history(sequences, whole.compressed,
                  [&](int, std::span<std::byte> entry) { write_random_key(random, entry); });
    std::vector<std::byte> fresh(rows * key_bytes);
    for (size_t row = 0; row < rows; ++row)
        write_random_key(random, std::span(fresh).subspan(row * key_bytes, key_bytes));
    whole.window.fresh = stage.put(fresh);

    if (shape.top_k > 0) whole.selected = stage.put(random_selection(random, sequences, whole.compressed, shape.top_k));
    whole.top_k = shape.top_k > 0 ? shape.top_k : deepseek_case_limits.index_top_k;
    whole.sees_run = shape.sees_run;
    whole.heads = shape.heads;
    whole.queries = stage.put_rows(random.activations(rows * shape.heads * head_width), shape.heads * head_width);
    // One sink outweighs all the keys, and one is nothing beside them.
    Floats sinks = random.normals(std::max(shape.heads, 3), 2, 2);
    sinks.at(1) = 14;
    sinks.at(2) = -100;
    whole.sinks = stage.put(sinks);
    whole.frequencies = stage.put(rope_frequencies(rotated_width));
    whole.epsilon = 0.05F;
    whole.out = stage.output_activations(shape.heads * head_width);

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
