// select_keys and attend, on histories that the test writes, so that every back end has the same keys.
#include <algorithm>

#include "backend/harness/keys.h"
#include "backend/harness/operation.h"
#include "backend/harness/sequences.h"
#include "backend/reference/rounding.h"
#include "backend/reference/vectors.h"

namespace tandem::test {
namespace {

using namespace backend;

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

struct SelectShape {
    int heads, top_k;
    Step step;
    int distinct_keys = 0;  // 0 is all; a few make most scores tie
    float weight_scale = 1;
    int context = 0;
};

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
    reference::hadamard(query);
    reference::rotate(query, frequencies, -position);
    return query;
}

Call set_up_select(Stage& stage, const SelectShape& shape) {
    const Compressed keys{Sequences::first_offset, stage.device.index_key_bytes(), 4};
    const Sequences& sequences = Sequences::on(stage, shape.step, {0, page_bytes(keys), shape.context});
    Random random(shape.heads + shape.top_k);
    write_history(sequences, keys, [&](int, std::span<std::byte> entry) {
        Random source(shape.distinct_keys > 0 ? random.below(shape.distinct_keys) : random.bits());
        write_index_key(source.activations(index_width), entry);
    });

    const std::vector<uint64_t> frequencies = rope_frequencies();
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
        stage.device.select_keys(op);
    };
}

Case select_case(const SelectShape& shape) {
    return {fmt::format("select_keys, {} heads, top {}, {}, {} distinct keys, weights near {}, context {}", shape.heads,
                        shape.top_k, describe(shape.step), shape.distinct_keys, shape.weight_scale, shape.context),
            row_count(shape.step), [shape](Stage& stage) { return set_up_select(stage, shape); }};
}

TEST_P(Operation, SelectKeysMatchesTheReference) {
    for (const SelectShape& shape : std::vector<SelectShape>{
             {8, 8, {{200, 201}}},
             {8, 8, {{0, 48}}},  // from no key at all, past top-k
             {16, 5, {{126, 130}, {700, 704}}},
             {20, 33, {{509, 520}}},
             {64, 512, {{2048, 2056}}},
             {64, 512, {{5000, 5001}, {90, 92}}},
             {.heads = 8, .top_k = 512, .step = {{2500, 2502}, {9, 12}}, .context = test_limits.context},
             {.heads = 16, .top_k = 100, .step = {{1500, 1504}}, .distinct_keys = 7},
             {.heads = 8, .top_k = 512, .step = {{6000, 6010}}, .distinct_keys = 3},
             {.heads = 8, .top_k = 40, .step = {{600, 603}}, .weight_scale = 0},  // zeros of both signs
         })
        expect_like_reference(select_case(shape), {0});
}

TEST_P(Operation, SelectKeysReachesTheLastPosition) {
    expect_like_reference(select_case({8, 512, {{1048575, 1048576}}}), {0});
}

TEST_P(Operation, SelectKeysIgnoresBatching) {
    expect_batching_changes_nothing(select_case({8, 16, {{400, 403}, {10, 307}}}));
    expect_batching_changes_nothing(select_case({64, 512, {{2400, is_quick() ? 2700 : 2410}}}));
    expect_batching_changes_nothing(select_case({.heads = 20, .top_k = 30, .step = {{500, 520}}, .distinct_keys = 9}));
    if (is_quick()) expect_batching_changes_nothing(select_case({8, 512, {{70000, 70003}, {1048560, 1048576}}}));
}

struct AttendShape {
    int heads, window, ratio;
    Step step;
    int top_k = 0;  // 0 attends to every visible row
    int context = 0;
    bool sees_run = false;
};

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
    const int key_bytes = stage.device.key_bytes();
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
    whole.top_k = shape.top_k > 0 ? shape.top_k : test_limits.index_top_k;
    whole.sees_run = shape.sees_run;
    whole.heads = shape.heads;
    whole.queries = stage.put_rows(random.activations(rows * shape.heads * head_width), shape.heads * head_width);
    // One sink outweighs all the keys, and one is nothing beside them.
    Floats sinks = random.normals(shape.heads, 2, 2);
    sinks.at(1) = 14;
    sinks.at(2) = -100;
    whole.sinks = stage.put(sinks);
    whole.frequencies = stage.put(rope_frequencies());
    whole.epsilon = 0.05F;
    whole.out = stage.output_operand(shape.heads * head_width);

    return [whole, &stage, &sequences](Slice slice) {
        Attend op = whole;
        op.rows = sequences.on_device(slice);
        op.queries = slice.of(op.queries);
        op.window = slice.of(op.window);
        op.selected = slice.of(op.selected, op.top_k);
        op.out = slice.of(op.out);
        stage.device.attend(op);
        stage.device.remember({op.rows, {op.window, {}, {}}});
    };
}

Case attend_case(const AttendShape& shape) {
    return {fmt::format("attend, {} heads, window {}, ratio {}, top {}, {}, context {}", shape.heads, shape.window,
                        shape.ratio, shape.top_k, describe(shape.step), shape.context),
            row_count(shape.step), [shape](Stage& stage) { return set_up_attend(stage, shape); }};
}

TEST_P(Operation, AttendMatchesTheReference) {
    // An error in a score is a relative error in its weight, and scores reach about 20. A GPU's binary16 query is off
    // by up to 2^-11, so a head is off by up to 1%. A missing key moves a typical head by several times that.
    const Tolerance tolerance{on_gpu() ? 20 * 0x1p-11 : 5 * float_noise.relative, head_width};
    for (const AttendShape& shape : std::vector<AttendShape>{
             {8, 32, 0, {{0, 1}}},
             {8, 32, 0, {{0, 45}}},  // a run longer than its ring
             {8, 128, 0, {{62, 66}, {268, 272}}},
             {20, 20, 4, {{2, 6}, {130, 133}}},
             {8, 32, 4, {{24, 44}}, 8},  // from fewer rows than top-k to more
             {8, 32, 128, {{125, 130}, {380, 386}}},
             {64, 128, 0, {{300, 301}}},
             {.heads = 8, .window = 32, .ratio = 0, .step = {{3, 8}}, .sees_run = true},
             {.heads = 64, .window = 128, .ratio = 0, .step = {{300, 305}}, .sees_run = true},
             {64, 128, 4, {{1000, 1001}, {20, 22}}},
             {64, 128, 4, {{3000, 3002}}, 512},
             {64, 128, 128, {{379, 388}}},
             {.heads = 8, .window = 128, .ratio = 128, .step = {{700, 702}}, .context = test_limits.context},
             {8, 128, 4, {{1048573, 1048576}, {40, 42}}, 512},
         })
        expect_like_reference(attend_case(shape), tolerance);
    // Most of these 8,192 compressed rows are one key, whose roundings in a running sum all go the same way.
    expect_like_reference(attend_case({8, 128, 128, {{1048574, 1048576}}}),
                          {tolerance.relative + 8192 * 0x1p-24, head_width});
    expect_each_form_stands_alone(attend_case({8, 32, 4, {{50, 53}}}));
    expect_each_form_stands_alone(attend_case({8, 32, 4, {{50, 60}}}));
}

TEST_P(Operation, AttendIgnoresBatching) {
    expect_batching_changes_nothing(attend_case({8, 16, 4, {{70, 73}, {0, 297}}, 8}));
    expect_batching_changes_nothing(attend_case({64, 128, 4, {{600, is_quick() ? 900 : 603}}, 70}));
    expect_batching_changes_nothing(attend_case({8, 128, 128, {{1000, 1003}, {250, is_quick() ? 400 : 260}}}));
    if (is_quick()) {
        expect_batching_changes_nothing(attend_case({64, 128, 4, {{2040, 2060}}, 512}));
        expect_batching_changes_nothing(attend_case({64, 128, 4, {{0, 130}}}));
        expect_batching_changes_nothing(attend_case({8, 128, 128, {{1048560, 1048576}}}));
    }
}

}  // namespace
}  // namespace tandem::test
