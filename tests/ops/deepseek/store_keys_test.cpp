// Tests of store_keys and append_kv.
#include "ops/deepseek/operations.h"
#include "ops/harness/operation.h"
#include "ops/selftest/sequences.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace ops::deepseek;

TEST_P(Operation, StoreKeysMatchesTheReference) {
    for (const StoreShape& shape : std::vector<StoreShape>{
             {0, {{0, 1}}},
             {0, {{5, 8}, {1048570, 1048576}}},
             {4, {{3, 4}}},  // the first group has none before it
             {4, {{0, 8}}},
             {4, {{6, 9}, {127, 132}}},
             {4, {{250, 290}, {2, 13}}},
             {4, {{1048569, 1048576}}},
             {128, {{127, 128}}},
             {128, {{253, 257}, {382, 386}}},
             {128, {{0, 260}}},
             {128, {{1048500, 1048576}}},
         })
        expect_like_reference(store_case(shape), key_tolerance);
}

TEST_P(Operation, StoreKeysIgnoresBatching) {
    expect_batching_changes_nothing(store_case({4, {{126, 129}, {1, 298}}}));
    expect_batching_changes_nothing(store_case({128, {{254, 257}, {126, 423}}}));
}

// Entries whose every float names its row of the case and its column, so that a misplaced one explains itself.
Floats labelled_entries(int rows, int floats_per_entry) {
    Floats entries;
    for (int row = 0; row < rows; ++row)
        for (int column = 0; column < floats_per_entry; ++column) entries.push_back(float(row * 10000 + column));
    return entries;
}

void check_ring(const RingBuffer& ring, std::span<const Row> rows, Sequences::Snapshot& state, Result& result) {
    const size_t width = ring.entry_bytes / sizeof(float);
    const Floats entries = labelled_entries(int(rows.size()), int(width));
    Plane got{fmt::format("the ring of {} slots, by row of the step", ring.slots), width, entries};
    for (size_t index = 0; index < rows.size(); ++index) {
        const Row& row = rows[index];
        if (row.run_end - row.position > ring.slots) continue;
        const std::byte* slot = row.rings + ring.ring_offset + size_t(row.position % ring.slots) * ring.entry_bytes;
        std::memcpy(&got.values[index * width], state.take(slot, ring.entry_bytes).data(), ring.entry_bytes);
    }
    if (const std::string text = bit_difference(got, {got.name, width, entries}); !text.empty())
        result.faults.push_back(text);
}

Call set_up_append(Stage& stage, const Step& step, const std::array<int, 3>& slots) {
    constexpr std::array entry_bytes{592, 8192, 16};
    AppendKv whole{};
    size_t ring_end = Sequences::first_offset;
    for (size_t i = 0; i < slots.size(); ++i) {
        if (slots[i] == 0) continue;
        const Floats entries = labelled_entries(row_count(step), entry_bytes[i] / int(sizeof(float)));
        whole.rings[i] = {reinterpret_cast<std::byte*>(stage.put(entries)), ring_end, entry_bytes[i], slots[i]};
        ring_end += size_t(slots[i]) * entry_bytes[i];
    }
    const Sequences& sequences = Sequences::on(stage, step, {ring_end});
    stage.after_run([whole, &sequences](Batching, Result& result) {
        Sequences::Snapshot state(sequences);
        for (const RingBuffer& ring : whole.rings)
            if (ring.slots > 0) check_ring(ring, sequences.rows, state, result);
        state.expect_rest_unchanged(result);
    });
    return [whole, &stage, &sequences](Slice slice) {
        stage.device.run(AppendKv{sequences.on_device(slice), {whole.rings[0], whole.rings[1], whole.rings[2]}});
    };
}

TEST_P(Operation, AppendKvKeepsTheLastEntriesAndNothingElse) {
    for (const Step& step : {Step{{0, 1}}, Step{{133, 137}, {1048572, 1048576}}, Step{{7, 297}, {3, 13}}})
        for (const std::array<int, 3>& slots : {std::array{135, 11, 8}, std::array{32, 0, 0}, std::array{0, 3, 1}})
            results_of({"append_kv, " + describe(step), row_count(step),
                        [&](Stage& stage) { return set_up_append(stage, step, slots); }});
}

}  // namespace
}  // namespace tandem::test
