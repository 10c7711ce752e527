// accept, look_up and added logits: what a drafter needs beside the target's operations.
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
        std::vector<int32_t> drawn;
        for (int row = 0; row < 6; ++row) {
            rows.push_back({10 + row, 126 + row, 126, 132, nullptr, nullptr});
            drawn.push_back(row + 1 == kept ? 99 : 11 + row);  // later rows agree again, in vain
        }
        const Accept op{{stage.put(rows), 6, 132},      stage.put(drawn),         7, 5,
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

TEST_P(Operation, LookUpMatchesTheReference) {
    for (const TensorType type : weight_types) expect_like_reference(look_up_case(type), float_noise);
}

TEST_P(Operation, SampleDrawsFromTheSumOfTwoRowsOfLogits) {
    Stage stage(device(), 1, 0);
    const Row row{};
    const Sample op{
        {stage.put(std::vector{row}), 1, 1},    stage.put_rows({5, 0, 3, 1}, 4), 4,
        stage.put(std::vector<RowSampling>(1)), stage.put(std::vector{-1}),      stage.put(Floats{0, 5, 3, 1})};
    device().run(op);
    int32_t token = -1;
    device().download(&token, op.tokens, sizeof token);
    EXPECT_EQ(token, 2);
}

}  // namespace
}  // namespace tandem::test
