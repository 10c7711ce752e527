// The case of accept.
#include <fmt/core.h>
#include "ops/deepseek/cases/cases.h"

namespace tandem::selftest {

namespace {

using namespace ops;

Call set_up_accept(Stage& stage, int kept) {
    constexpr int verified = 6, block = 5;
    std::vector<Row> rows;
    std::vector<int32_t> sampled;
    for (int row = 0; row < verified; ++row) {
        rows.push_back({10 + row, 126 + row, 126, 126 + verified, nullptr, nullptr});
        sampled.push_back(row + 1 == kept ? 99 : 11 + row);
    }
    auto* out = reinterpret_cast<Row*>(stage.output<int32_t>("rows", block * sizeof(Row) / sizeof(int32_t)));
    const deepseek::Accept op{{stage.put(rows), verified, 132},  stage.put(sampled), 7, block, out,
                              stage.output<int32_t>("anchor", 1)};
    return [op, &stage](Slice) { stage.device.run(op); };
}

}  // namespace

Case accept_case(int kept) {
    return {fmt::format("accept, {} rows kept", kept), 1, [=](Stage& stage) { return set_up_accept(stage, kept); }};
}

}  // namespace tandem::selftest
