// Tests of accept.
#include "ops/deepseek/operations.h"
#include "ops/harness/operation.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace ops::deepseek;

TEST_P(Operation, AcceptStartsTheBlockAfterTheConfirmedRows) {
    for (int kept = 1; kept <= 6; ++kept) {
        Stage stage(device(), 1, 0);
        std::vector<Row> rows;
        std::vector<int32_t> sampled;
        for (int row = 0; row < 6; ++row) {
            rows.push_back({10 + row, 126 + row, 126, 132, nullptr, nullptr});
            sampled.push_back(row + 1 == kept ? 99 : 11 + row);  // later rows agree again, in vain
        }
        const Accept op{{stage.put(rows), 6, 132},      stage.put(sampled),       7, 5,
                        stage.put(std::vector<Row>(5)), stage.put(std::vector{0})};
        device().run(op);
        int32_t anchor = 0;
        device().download(&anchor, op.anchor, sizeof anchor);
        device().download(rows.data(), op.out, 5 * sizeof(Row));
        EXPECT_EQ(anchor, 99);
        for (int j = 0; j < 5; ++j)
            EXPECT_EQ(std::tuple(rows[j].token, rows[j].position, rows[j].run_begin, rows[j].run_end),
                      std::tuple(j == 0 ? 99 : 7, 126 + kept + j, 126 + kept, 131 + kept));
    }
}

}  // namespace
}  // namespace tandem::test
