// embed, mix_streams and quantise.
#include "ops/deepseek/operations.h"
#include "ops/harness/operation.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace ops::deepseek;

TEST_P(Operation, EmbedMatchesTheReference) {
    for (const TensorType type : weight_types) {
        expect_like_reference(embed_case(type, 4096, {{1048575, 1048576}}), {0});
        expect_like_reference(embed_case(type, 768, {{0, 3}, {120, 140}}), {0});
    }
}

TEST_P(Operation, MixStreamsMatchesTheReference) {
    for (const MixShape& shape : std::vector<MixShape>{
             {1, 4096},
             {8, 4096, 6},
             {3, 256, 8},
             {21, 1280, 1},
             {.rows = 2, .width = 4096, .first = true},
             {.rows = 10, .width = 256, .first = true},
             {.rows = 5, .width = 4096, .routes = 6, .outputs = stream_count},
             {.rows = 12, .width = 768, .routes = 2, .outputs = stream_count},
             {.rows = 3, .width = 512, .routes = 6, .dense = false},
             {.rows = 5, .width = 768, .routes = 6, .for_drafter = true},
             {.rows = 4, .width = 512, .sinkhorn_rounds = 1},
             {.rows = 4, .width = 512, .sinkhorn_rounds = 2},
         })
        expect_like_reference(mix_case(shape), float_noise);
    expect_each_form_stands_alone(mix_case({3, 512, 2}));
}

TEST_P(Operation, MixStreamsIgnoresBatching) {
    expect_batching_changes_nothing(mix_case({300, 256, 3}));
    expect_batching_changes_nothing(mix_case({is_quick() ? 129 : 10, 4096, 6}));
    expect_batching_changes_nothing(mix_case({.rows = 20, .width = 768, .routes = 6, .outputs = stream_count}));
}

TEST_P(Operation, MakeOperandMatchesTheReference) {
    for (const bool normed : {false, true}) {
        for (const auto& [rows, width] : {std::pair{1, 1024}, {8, 256}, {3, 8192}, {21, 1280}})
            expect_like_reference(operand_case(rows, width, normed), normed ? float_noise : Tolerance{0});
        expect_each_form_stands_alone(operand_case(3, 1280, normed));
        expect_batching_changes_nothing(operand_case(129, 768, normed));
    }
    expect_like_reference(operand_case(2, 16384, false), {0});
}

}  // namespace
}  // namespace tandem::test
