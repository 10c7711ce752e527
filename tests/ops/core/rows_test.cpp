// Tests of embed, look_up and quantise.
#include "ops/harness/operation.h"

namespace tandem::test {

namespace {

using namespace ops;

TEST_P(Operation, EmbedMatchesTheReference) {
    for (const TensorType type : weight_types) {
        expect_like_reference(embed_case(type, 4096, {{1048575, 1048576}}), {0});
        expect_like_reference(embed_case(type, 768, {{0, 3}, {120, 140}}), {0});
    }
}

TEST_P(Operation, QuantiseMatchesTheReference) {
    for (const bool normed : {false, true}) {
        for (const auto& [rows, width] : {std::pair{1, 1024}, {8, 256}, {3, 8192}, {21, 1280}})
            expect_like_reference(quantise_case(rows, width, normed), normed ? float_noise : Tolerance{0});
        expect_each_form_stands_alone(quantise_case(3, 1280, normed));
        expect_batching_changes_nothing(quantise_case(129, 768, normed));
    }
    expect_like_reference(quantise_case(2, 16384, false), {0});
}

TEST_P(Operation, LookUpMatchesTheReference) {
    for (const TensorType type : weight_types) expect_like_reference(look_up_case(type), float_noise);
}

TEST_P(Operation, EmbedScalesEveryCopy) {
    Random random(1);
    const Weights table = random_weights(random, TensorType::F32, 256, 4);
    Floats want;
    for (int copy = 0; copy < 2; ++copy)
        for (size_t i = 0; i < 256; ++i) want.push_back(12 * read_unaligned<float>(table.row(3) + i * sizeof(float)));
    const auto set_up = [&](Stage& stage) -> Call {
        // The row has no page, so the operation must not store its token.
        const Embed op{{stage.put(std::vector{Row{3, 0, 0, 1, nullptr, nullptr}}), 1, 1},
                       stage.put_matrix(table, Use::Lookup),
                       stage.output<float>("out", 512),
                       2,
                       12,
                       false};
        return [op, &stage](Slice) { stage.device.run(op); };
    };
    expect_bits({"embed", 1, set_up}, {{"out", 512, want}});
}

}  // namespace

}  // namespace tandem::test
