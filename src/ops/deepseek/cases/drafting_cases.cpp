// The case of accept.
#include <fmt/core.h>
#include "ops/deepseek/cases/cases.h"

namespace tandem::selftest {

namespace {

using namespace ops;

Call set_up_accept(Stage& stage, const std::vector<int>& kept) {
    constexpr int verified = 6, block = 5;
    std::vector<Row> rows(1);
    std::vector<int32_t> sampled;
    std::vector<SampledRun> runs;
    for (const int count : kept) {
        runs.push_back({int(rows.size()), int(sampled.size()), verified});
        for (int row = 0; row < verified; ++row) {
            rows.push_back({10 + row, 126 + row, 126, 126 + verified, nullptr, nullptr});
            sampled.push_back(row + 1 == count ? 99 : 11 + row);
        }
    }
    const auto count = int(runs.size());
    const auto output_rows = [&](const char* name) {
        return reinterpret_cast<Row*>(stage.output<int32_t>(name, count * block * int(sizeof(Row) / sizeof(int32_t))));
    };
    const deepseek::Accept op{stage.put(rows),
                              stage.put(sampled),
                              stage.put(runs),
                              count,
                              7,
                              block,
                              output_rows("rows"),
                              output_rows("transposed"),
                              stage.output<int32_t>("anchors", count)};
    return [op, &stage](Slice) { stage.device.run(op); };
}

}  // namespace

Case accept_case(const std::vector<int>& kept) {
    return {fmt::format("accept, {} runs", kept.size()), 1, [=](Stage& stage) { return set_up_accept(stage, kept); }};
}

}  // namespace tandem::selftest
