// The case of snapshot_kv.
#include <fmt/core.h>

#include "ops/deepseek/cases/cases.h"

namespace tandem::selftest {
namespace {

// The case has one row, since a snapshot needs the whole step.
ops::deepseek::SnapshotKv snapshot_of(Stage& stage, const Step& step, const std::vector<int>& after) {
    constexpr int entry_floats = 8, entry_bytes = entry_floats * sizeof(float), long_ring = 20, short_ring = 3;
    constexpr int ring_bytes = (long_ring + short_ring) * entry_bytes;
    Random random(1);
    std::vector<ops::Row> rows;
    for (const auto [begin, end] : step) {
        auto* rings = reinterpret_cast<std::byte*>(stage.put(random.normals(ring_bytes / sizeof(float))));
        for (int position = begin; position < end; ++position)
            rows.push_back({0, position, begin, end, rings, nullptr});
    }
    std::vector<ops::RingSnapshot> snapshots;
    for (const int row : after)
        snapshots.push_back(
            {row, reinterpret_cast<std::byte*>(stage.output<uint8_t>(fmt::format("after row {}", row), ring_bytes))});
    const auto fresh = [&] {
        return reinterpret_cast<std::byte*>(stage.put(random.normals(rows.size() * entry_floats)));
    };
    return {{stage.put(rows), int(rows.size())},
            {stage.put(snapshots), int(snapshots.size())},
            {{fresh(), 0, entry_bytes, long_ring},
             {},
             {fresh(), size_t{long_ring} * entry_bytes, entry_bytes, short_ring}}};
}

}  // namespace

Case snapshot_case(const Step& step, const std::vector<int>& rows) {
    return {"snapshot_kv, " + describe(step), 1, [=](Stage& stage) -> Call {
                return [op = snapshot_of(stage, step, rows), &stage](Slice) { stage.device.run(op); };
            }};
}

}  // namespace tandem::selftest
