// Tests of accept.
#include "ops/deepseek/operations.h"
#include "ops/harness/operation.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace ops::deepseek;

TEST_P(Operation, AcceptStartsEachRunsBlockAfterItsConfirmedRows) {
    constexpr int run_count = 6, block = 5;
    Stage stage(device(), 1, 0);
    std::vector<Row> rows(3);  // of a prompt, which has no samples
    std::vector<int32_t> sampled;
    std::vector<SampledRun> runs;
    for (int kept = 1; kept <= run_count; ++kept) {
        runs.push_back({int(rows.size()), int(sampled.size()), 6});
        for (int row = 0; row < 6; ++row) {
            rows.push_back({10 + row, 126 + row, 126, 132, nullptr, nullptr});
            sampled.push_back(row + 1 == kept ? 90 + kept : 11 + row);  // later rows agree again, in vain
        }
    }
    std::vector<Row> out(size_t{run_count} * block), transposed(out.size());
    std::vector<int32_t> anchors(run_count);
    const Accept op{stage.put(rows), stage.put(sampled), stage.put(runs),       run_count,         7,
                    block,           stage.put(out),     stage.put(transposed), stage.put(anchors)};
    device().run(op);
    device().download(anchors.data(), op.anchors, std::span(anchors).size_bytes());
    device().download(out.data(), op.out, std::span(out).size_bytes());
    device().download(transposed.data(), op.transposed, std::span(transposed).size_bytes());
    const auto fields = [](const Row& row) { return std::tuple(row.token, row.position, row.run_begin, row.run_end); };
    for (int run = 0, kept = 1; run < run_count; ++run, ++kept) {
        EXPECT_EQ(anchors[run], 90 + kept);
        for (int j = 0; j < block; ++j) {
            EXPECT_EQ(fields(out[run * block + j]),
                      std::tuple(j == 0 ? 90 + kept : 7, 126 + kept + j, 126 + kept, 131 + kept));
            EXPECT_EQ(fields(transposed[j * run_count + run]), fields(out[run * block + j]));
        }
    }
}

}  // namespace
}  // namespace tandem::test
